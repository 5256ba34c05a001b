import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from deap_metric.errors import InputError
from deap_metric.summaries import plot, query, summarize


def test_the_rows_behind_a_sentence_bear_out_its_figures_and_ranges(steels):
    summary = query(steels.set_index(steels.index // 2), "stress is low", "heat is high")
    rows, statement = summary.rows(0), summary[0]
    both = rows[["in_filter", "in_summarizer"]].min(axis=1)
    assert rows.in_filter.sum() == pytest.approx(statement.measures.rows)
    assert both.sum() / rows.in_filter.sum() == pytest.approx(statement.measures.share)
    least, greatest = map(float, statement.ranges["high heat"].split(" to "))
    assert rows.in_ranges.sum() == steels.heat.between(least, greatest).sum()
    assert rows.in_ranges.sum() == statement.measures.plain_rows


def test_printed_ranges_select_the_plain_count_even_among_close_values():
    frame = pd.DataFrame(np.random.default_rng(0).lognormal(3, 2, (30_000, 2)), columns=["a", "b"])
    for statement in query(frame, "b is ?", "a is ?"):
        first, second = (
            frame[term[-1]].between(*map(float, span.split(" to ")))
            for term, span in statement.ranges.items()
        )
        m = statement.measures
        assert (m.plain_rows, m.plain_matches) == (first.sum(), (first & second).sum())


@pytest.mark.parametrize(
    ("matches", "text"), [(9_999, "99.99%"), (9_950, "99.5%"), (1, "0.01%"), (10_000, "100%")]
)
def test_nearly_all_is_not_all_and_a_few_are_not_none(matches, text):
    frame = pd.DataFrame({"a": np.where(np.arange(10_000) < matches, "x", "y")})
    assert f"    {text} of 10,000 parts" in str(query(frame, "a is x", subject="parts"))


def test_the_rows_behind_few_are_typical_and_numbered_as_in_the_whole_table(steels):
    summary = query(steels, "stress is high", "heat is high", "few")
    assert summary.rows(0, 10).in_summarizer.max() == 0
    restricted = summarize(steels, "stress", where="alloy is tough")
    rows = restricted.numbered_rows(0)
    assert rows.heat.tolist() == steels.heat[rows.index - 1].tolist()
    caption, cells = restricted.examples(0, 10)
    assert caption == f"Typical rows: 10 of {len(rows)}"
    assert cells.Row.tolist() == list(map(str, rows.index[:10]))


def test_the_page_names_its_table_and_shows_odd_names_as_text(steels):
    frame = steels.rename(columns={"heat": "حرارة", "stress": "a\x1b[2Jb"})
    page = summarize(frame, "a\x1b[2Jb", size=2, source="steels.csv").to_html()
    assert "<h1>Linguistic summary of steels.csv</h1>" in page
    assert "\N{FIRST STRONG ISOLATE}حرارة\N{POP DIRECTIONAL ISOLATE}" in page
    assert "<bdi>حرارة</bdi>" in page
    assert "\x1b" not in page


def test_a_range_keeps_its_digits_under_a_large_offset(steels):
    ranges = query(steels.eval("heat = 1e6 + heat / 1000"), "heat is low")[0].ranges
    assert ranges["low heat"].startswith("1000000.7")


def test_a_column_that_picks_the_same_rows_is_named_not_repeated(steels):
    summary = summarize(steels.eval("glow = heat + 5 * noise0"), "stress")
    assert {*summary[0].columns, summary[0].alike[0].split()[1]} == {"heat", "glow", "stress"}


def test_saved_files_hold_the_summary_and_keep_text_as_text(steels, tmp_path):
    name = "<script>$x_$"
    summary = summarize(steels.rename(columns={"heat": name}), "stress", size=3, subject="<b>")
    for suffix in ("csv", "json", "html"):
        summary.save(tmp_path / f"summary.{suffix}")
    table = pd.read_csv(tmp_path / "summary.csv")
    assert table.sentence.tolist() == [statement.text for statement in summary]
    assert json.loads(table["filter"][0]) == summary.to_frame()["filter"][0]
    page = (tmp_path / "summary.html").read_text("utf-8")
    assert "&lt;script&gt;$x_$" in page
    assert "<script" not in page
    assert "<b>" not in page
    with pytest.raises(InputError, match=r"\.csv, \.json or \.html"):
        summary.save(tmp_path / "summary.txt")


@pytest.mark.parametrize("sample", ["summary-v1.json", "summary-v2.json"])
def test_json_keeps_every_field_of_each_version(steels, sample):
    old = json.loads(Path(__file__).parent.joinpath("saved", sample).read_text("utf-8"))
    new = json.loads(summarize(steels, "stress").to_json())
    assert new.keys() >= old.keys()
    assert new["sentences"][0].keys() >= old["sentences"][0].keys()


def test_plots_show_the_terms_and_the_shares(steels):
    ax = plot.terms(steels, "heat", ax=Figure().add_subplot())
    assert [line.get_label() for line in ax.lines] == ["low", "medium", "high"]
    ax = plot.terms(steels, "alloy", ax=Figure().add_subplot())
    assert sum(bar.get_width() for bar in ax.patches) == len(steels)
    summary = summarize(steels, "stress")
    points = plot.shares(summary, Figure().add_subplot()).collections[-1].get_offsets()
    assert points[:, 0].tolist() == summary.to_frame().share.tolist()
