import json
from pathlib import Path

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
    core = rows.heat[rows.in_filter >= 0.5]
    assert statement.ranges["high heat"] == f"{core.min():.4g} to {core.max():.4g}"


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


def test_json_keeps_every_field_of_its_first_version(steels):
    old = json.loads(Path(__file__).parent.joinpath("saved", "summary-v1.json").read_text("utf-8"))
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
