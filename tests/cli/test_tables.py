import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from deap_metric.cli import main

COMPARE = "compare --genomes identity --no-report"


def test_a_table_may_come_from_standard_input(shell, plants, tmp_path):
    piped = plants.to_csv(index=False)
    result = CliRunner().invoke(main, [*COMPARE.split(), "-", "--out", "run"], input=piped)
    assert "standard input: 60 rows" in result.stderr
    assert not (tmp_path / "run" / "results.json").stat().st_mode & 0o077


def test_two_sheets_of_a_workbook_train_and_test(shell, plants):
    with pd.ExcelWriter("plants.xlsx") as book:
        plants[:20].to_excel(book, sheet_name="Old", index=False)
        plants[20:].to_excel(book, sheet_name="New", index=False)
    both = f"{COMPARE} plants.xlsx --test plants.xlsx --sheet old"
    said = shell(f"{both} --test-sheet new").stderr
    assert said.index("20 rows") < said.index("40 rows")
    assert "--test is the training table" in shell.error(both)


def test_advice_names_flags_and_ranges_name_columns(shell, plants):
    said = shell(f"{COMPARE} plants.csv --ignore noise..soil").stderr
    assert "1 feature" in said
    assert "which --keep brings back" in said
    plants.rename(columns={"soil": "class"}).to_csv("plants.csv", index=False)
    assert '--target "class" or --target "kind"' in shell.error(f"{COMPARE} plants.csv")


def test_copied_columns_stay_beside_their_predictions(shell, plants, tmp_path):
    shell("fit plants.csv --genome diagonal --generations 1 --no-report --no-validate --out run")
    (tmp_path / "new.csv").write_text("name,length,noise,soil\na,0,1,clay\n,,,\nTotal,10,1,sand\n")
    rows = pd.read_csv(io.StringIO(shell("predict run new.csv --copy name").stdout))
    assert rows["name"].fillna("").tolist() == ["a", "", "Total"]
    assert rows.iloc[[0, 2], 1].tolist() == ["short", "tall"]


def test_a_run_of_the_first_release_resumes_with_the_columns_that_it_had(shell, tmp_path):
    # That release kept the subject and the job number, dropped the rank, and took no notice of
    # a column called class.
    saved = Path(__file__).parent / "saved"
    shutil.copytree(saved / "roles-1", "run")
    [search] = Path("run/checkpoints").glob("*search")
    before = [record["avg"] for record in json.loads(search.read_text())["logbook"]]
    shell("fit --resume run", saved / "visits.csv")
    assert list(pd.read_csv("run/trace.csv")["avg"][: len(before)]) == pytest.approx(before)
    features = pd.read_csv("run/importances.csv").iloc[:, 0]
    assert set(features) == {"subject", "job_number", "class", "mass"}


@pytest.mark.parametrize(("column", "options"), [("subject", ""), ("plot", "--groups plot")])
def test_groups_that_both_files_hold_are_not_scored(shell, plants, column, options):
    table = plants.drop(columns="name")
    table.insert(0, column, [f"P{row % 20}" for row in range(60)])
    table[:30].rename(columns=str.upper).assign(LENGTH=table["length"] + 0.3).to_csv("test.csv")
    pd.concat([table[:15], table[20:35]]).to_csv("train.csv", index=False)
    line = f"{COMPARE} train.csv --test test.csv"
    assert shell.json(f"{line} {options}")["validation"] == "a test set of 5 rows"
    assert shell.json(f"{line} --ignore {column}")["validation"] == "a test set of 30 rows"
