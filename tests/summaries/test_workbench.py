"""The workbench, driven through its widgets. test_browser.py drives it through a page."""

import io

import pandas as pd
import pytest

from deap_metric.summaries import Workbench, make_vocabulary, summarize
from deap_metric.summaries.vocabulary.files import parse_toml
from deap_metric.summaries.workbench import model

OVEN = b"operatorset a { and xfl.prod(); } type T [0,999] { hot xfl.slope(850,0.01); }"


@pytest.fixture
def bench(steels, monkeypatch):
    monkeypatch.setattr(model, "inline_figure", lambda figure, caption: caption)
    return Workbench(steels)


def test_a_run_gives_the_library_s_summary(steels):
    bench = Workbench(steels.rename(columns={"heat": "<i>"}))
    bench.run.start.click()
    assert str(bench.summary) == str(summarize(bench.frame, "stress"))
    for shown in (bench.results.sentences.value, bench.results.rows.value):
        assert "&lt;i&gt;" in shown
        assert "<i>" not in shown
    saved = pd.read_csv(io.BytesIO(bench.results.save_rows.make()))
    assert saved.hours.tolist() == pytest.approx(steels.hours[saved.row - 1].tolist())


def test_every_setting_reaches_the_search(bench, steels):
    chosen = {"given": ["heat"], "where": "hours > 50", "language": "es", "rank_by": "total"}
    typed = {"outcome": "stress < 150", "labels": "alloy = aleación", "weights": "0,0,1,0,0"}
    for name, value in (chosen | typed).items():
        bench.run.settings[name].value = value
    bench.run.start.click()
    chosen |= {"labels": {"alloy": "aleación"}, "weights": [0, 0, 1, 0, 0]}
    expected = summarize(steels, "stress < 150", vocabulary=bench.vocabulary, **chosen)
    assert str(bench.summary) == str(expected)
    assert "aleación" in expected[0].text


def test_a_file_adds_to_the_edits_and_can_be_undone(bench):
    bench.model.terms.value = "cool=falling(.5, 825)"
    bench.model.quantifiers.value += "\nabout 5 = triangle(3, 5, 7) rows"
    edited = bench.vocabulary
    bench.model.upload.load("oven.xfl", OVEN)
    assert "changed from min to prod" in bench.status.value
    assert bench.vocabulary.variables == edited.variables
    assert bench.vocabulary.quantifiers["about 5"].absolute
    bench.model.type.value = "T"
    assert bench.vocabulary.variables["heat"].domain == (0, 999)
    bench.model.undo.click()
    bench.model.undo.click()
    assert bench.vocabulary == edited
    assert bench.model.t_norm.value == "min"


def test_a_file_s_quantifiers_replace_the_defaults_but_not_the_user_s(bench):
    bench.model.quantifiers.value += "\nmany = rising(0.2, 0.5)"
    bench.model.upload.load("q.toml", b'[quantifiers]\nall = "rising(0.9, 1)"')
    assert list(bench.vocabulary.quantifiers) == ["many", "all"]


@pytest.mark.parametrize(
    ("box", "text", "reason"),
    [
        ("terms", "hot = triangle(3, 2, 1)", "is not valid"),
        ("terms", " = rising(1, 2)", "no name"),
        ("terms", "a = rising(1, 2)\na = rising(2, 3)", "Line 2: &#34;a&#34; is defined twice"),
        ("terms", "", "Nothing is defined"),
        ("terms", 'a = category("x")', "none of these categories"),
        ("quantifiers", "most = rising(60, 80)", "write 60% as 0.6"),
        ("quantifiers", "few = falling(10, 30)", "every share"),
    ],
)
def test_text_that_cannot_be_read_is_kept_and_blocks_the_search(bench, box, text, reason):
    words = bench.vocabulary
    getattr(bench.model, box).value = text
    bench.model.column.value = "hours"
    bench.run.start.click()
    assert reason in bench.status.value
    assert (bench.summary, bench.vocabulary) == (None, words)
    bench.model.column.value = "heat"
    assert getattr(bench.model, box).value == text
    getattr(bench.model, f"reset_{box}").click()
    bench.run.start.click()
    assert bench.summary


def test_apply_does_not_freeze_the_default_terms(bench, steels):
    bench.model.apply.click()
    bench.model.count.value = 5
    assert bench.vocabulary == make_vocabulary(steels, 5)


def test_edits_wait_for_a_table_that_they_suit(bench, steels):
    bench.model.terms.value = "cool = falling(700, 825)"
    other = steels.assign(heat=["hot", "cold"] * 300)
    bench.upload.load("other.csv", other.to_csv(index=False).encode())
    assert "set aside" in bench.status.value
    assert bench.model.terms.value.startswith('cold = category("cold")')
    assert "hours" in parse_toml(bench.model._saved()).variables
    bench.upload.load("steels.csv", steels.to_csv(index=False).encode())
    assert bench.model.terms.value == "cool = falling(700.0, 825.0)"


def test_a_file_that_cannot_be_read_changes_nothing_and_shows_no_server_path(bench, steels):
    for upload, name in [(bench.upload, "empty.csv"), (bench.model.upload, "empty.xfl")]:
        upload.load(name, b"")
        assert f">{name}" in bench.status.value
    assert bench.frame.equals(steels)


def test_a_table_with_no_column_to_describe_still_loads(bench):
    bench.upload.load("flat.csv", b"a,b\n1,2\n1,2\n")
    bench.run.start.click()
    assert "too few rows or columns" in str(bench.summary)


def test_a_column_of_subjects_gives_the_groups_under_given_too(steels):
    steels = steels.sort_values("stress")
    weak = steels.pop("stress") < 200
    bench = Workbench(steels.assign(batch=[f"melt-{row // 6}" for row in range(600)], weak=weak))
    bench.run.settings["given"].value = ["hours"]
    bench.run.start.click()
    assert "Left out: batch (subjects)." in bench.summary.notes
