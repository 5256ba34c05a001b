import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from deap_metric import datasets
from deap_metric.summaries import summarize


def test_it_prints_the_library_s_summary_and_saves_the_run(shell):
    printed = shell("summarize diabetes_progression --target progression --rows 2 --out run").stdout
    summary = summarize(datasets.load("diabetes_progression"), "progression")
    assert printed.startswith(str(summary))
    assert len(pd.read_csv("run/rows.csv")) == len(summary.rows(1))
    assert summary[0].text in Path("run/report.html").read_text("utf-8")
    again = shell.json("summarize --config run/config.toml --vocabulary run/vocabulary.toml")
    assert again["sentences"] == summary.to_dict()["sentences"]


def test_columns_are_named_numbered_or_given_as_runs(shell, plants):
    found = shell.json("summarize plants.csv --target 5 --groups length..soil --ignore noise,soil")
    assert {name for one in found["sentences"] for name in one["filter"]} == {"length"}
    assert "Left out: name (names)." in found["notes"]
    assert "60 groups" in found["notes"][-1]


def test_no_groups_undoes_those_that_were_found(shell, plants):
    plants.assign(subject=plants.index % 6).to_csv("plants.csv", index=False)
    assert "--no-groups undoes that" in shell("summarize plants.csv --target kind").stdout
    assert "rows as independent" in shell("summarize plants.csv --target kind --no-groups").stdout


def test_a_question_uses_xfuzzy_s_types(shell, plants):
    Path("size.xfl").write_text("type Size [-5,15] { long xfl.slope(4, 0.5); }")
    line = "summarize plants.csv --vocabulary size.xfl --assign length=Size --quantifier most"
    found = shell.json(line, "--where", "length is long", "--summarizer", "kind is ?")
    assert [(one["summarizer"]["kind"], one["truth"]) for one in found["sentences"]] == [
        ("tall", 1),
        ("short", 0),
    ]


def test_an_interrupted_search_resumes_to_the_same_result(shell, plants, monkeypatch):
    line = "summarize plants.csv --target kind --method hybrid --generations 5"
    whole = shell.json(line)
    with monkeypatch.context() as patch:
        patch.setattr("deap_metric.summaries.search.methods.describe", lambda *_: Path("x").stat())
        shell.error(f"{line} --out cut")
    resumed = shell.json("summarize --resume cut")
    assert (resumed["sentences"], resumed["scored"]) == (whole["sentences"], whole["scored"])


def test_mistakes_get_a_message_and_leave_no_folder(shell, plants):
    assert 'Did you mean "kind"' in shell.error("summarize plants.csv --target knd")
    assert "--summarizer" in shell.error("summarize plants.csv --quantifier most")
    assert "five numbers" in shell.error("summarize plants.csv --weights a,b")
    assert "t-norm" in shell.error("summarize plants.csv --t-norm max")
    assert not list(Path().glob("runs/*"))


def test_the_report_can_be_skipped(shell, plants):
    shell("summarize plants.csv --target kind --no-report --out run")
    assert Path("run/summary.csv").exists()
    assert not Path("run/report.html").exists()


def test_a_run_folder_of_the_first_release_resumes(shell):
    saved = Path(__file__).parents[1] / "summaries" / "saved"
    shutil.copytree(saved, ".", dirs_exist_ok=True)
    found = shell.json("summarize --resume run-v1")
    assert (found["method"], list(found["sentences"][0]["filter"])) == ("hybrid", ["heat"])


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
def test_files_that_hold_rows_are_as_private_as_the_table(shell, plants):
    Path("plants.csv").chmod(0o600)
    shell("summarize plants.csv --target kind --rows 1 --out run")
    for name in ("rows.csv", "report.html"):
        assert Path("run", name).stat().st_mode & 0o77 == 0


def test_given_where_and_wording_reach_the_library(shell):
    line = "summarize diabetes_progression --given bmi --ignore age --language es --rank-by total"
    words = ["--subject", "pacientes", "--label", "bp=tensión (mmHg)", "--where", "age > 25"]
    found = shell.json(line, "--target", "progression > 150", *words)
    summary = summarize(
        datasets.load("diabetes_progression"),
        "progression > 150",
        given="bmi",
        where="age > 25",
        ignore="age",
        language="es",
        subject="pacientes",
        labels={"bp": "tensión (mmHg)"},
        rank_by="total",
    )
    assert found["sentences"] == summary.to_dict()["sentences"] != []
    assert (found["source"], found["given"]) == ("diabetes_progression", ["bmi"])
    assert "--given needs a --target" in shell.error("summarize diabetes_progression --given bmi")
