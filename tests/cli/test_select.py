from pathlib import Path

import pandas as pd
import pytest

import deap_metric as dm


def test_select_prints_the_front_and_leaves_files_that_the_other_commands_take(shell, plants):
    printed = shell("select plants.csv --out run").stdout
    assert "Chose 1 of 3 features: length." in printed
    assert "50.0% for guessing the commonest class" in printed
    assert pd.read_csv("run/selected.csv").equals(plants[["length", "kind"]])
    assert pd.read_csv("run/frequencies.csv")["frequency"].tolist() == [1, 0, 0]
    assert pd.read_csv("run/front.csv")["held_out"][0] == 1
    assert "Chose 1 of 3" in Path("run/report.html").read_text("utf-8")
    assert dm.load("run").transform(plants).columns.tolist() == ["length"]
    assert "selected.csv" in shell.error("predict run plants.csv")


def test_costs_are_given_by_name_and_the_configuration_repeats_the_run(shell, plants):
    first = shell.json("select plants.csv --cost length=7.5 --max-cost 2 --no-report --out run")
    assert "length" not in first["chosen"]
    again = shell.json("select --config run/config.toml")
    assert again["front"] == first["front"]


def test_a_test_table_judges_the_front_itself(shell, plants):
    swapped = plants.assign(length=10.001 - plants["length"])
    swapped.to_csv("swapped.csv", index=False)
    (single,) = shell.json("select plants.csv --test swapped.csv --max-features 1")["front"]
    assert (single["training"], single["held_out"]) == (1, 0)


def test_a_number_is_scored_by_r2(shell):
    results = shell.json("select diabetes_progression --max-features 3 --no-report")
    assert results["task"] == "regression"
    assert 0.2 < results["front"][-1]["held_out"] < 0.6


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--cost length", "a name and a cost"),
        ("--cost length=nan", "a name and a cost"),
        ("--cost lenght=1", "length"),
        ("--max-cost 0.5", "--max-cost is 0.5"),
    ],
)
def test_bad_options_are_refused_and_leave_no_folder(shell, plants, words, message):
    assert message in shell.error(f"select plants.csv --out run {words}")
    assert not Path("run").exists()
