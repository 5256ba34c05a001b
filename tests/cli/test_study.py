import json
from pathlib import Path

import pandas as pd
import pytest

import deap_metric as dm
from deap_metric.metric.comparison import jobs

LINE = "study plants.csv iris --methods identity,full --seeds 2 --seed 5 --folds 2"
LINE += " --evaluations 60 --population 10"


def test_the_command_gives_the_librarys_study_and_a_papers_tables(shell, plants):
    printed = shell(f"{LINE} --out run").stdout
    options = {"evaluations": 60, "cv": 2, "settings": dm.GASettings(10)}
    expected = dm.study(["plants.csv", "iris"], "identity,full", [5, 6], **options)
    assert expected.caption in printed
    assert Path("run/table.tex").read_text() == expected.to_latex()
    assert Path("run/table.md").read_text(encoding="utf-8") == expected.to_markdown()
    assert list(pd.read_csv("run/results.csv")["score"]) == pytest.approx(
        list(expected.to_frame()["score"])
    )
    assert json.loads(Path("run/results.json").read_text())["seeds"] == [5, 6]
    assert "Mean ranks" in Path("run/report.html").read_text(encoding="utf-8")


def test_a_stopped_study_resumes_and_its_configuration_repeats_it(shell, plants, monkeypatch):
    record, saved = jobs.Job.record, []

    def fill_the_disk(job, *arguments):
        if len(saved) == 5:
            raise OSError(28, "No space left on device")
        saved.append(record(job, *arguments))

    with monkeypatch.context() as patch:
        patch.setattr(jobs.Job, "record", fill_the_disk)
        assert "--resume" in shell.error(f"{LINE} --out run --no-report")
    shell("study --resume run")
    shell("study --config run/config.toml --out again --no-report")
    assert Path("run/table.tex").read_text() == Path("again/table.tex").read_text()


def test_a_study_needs_a_table(shell):
    assert "Missing argument" in shell.error("study")
