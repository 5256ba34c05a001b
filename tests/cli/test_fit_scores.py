import stat
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score
from sklearn.model_selection import cross_val_predict

import deap_metric as dm


@pytest.fixture
def noise(shell):
    """Write noise in which one row in 25 is of a rare class, as train.csv and test.csv."""
    table = pd.DataFrame(np.random.default_rng(0).normal(50, 5, (400, 3)), columns=list("abc"))
    table["kind"] = np.where(np.arange(400) % 25, "usual", "rare")
    table[:200].to_csv("train.csv", index=False)
    table[200:].to_csv("test.csv", index=False)
    return table


def test_a_class_that_is_never_found_shows_wherever_an_accuracy_does(shell, noise):
    printed = shell("fit train.csv --test test.csv -k 15 --weights uniform --out run").stdout
    page = Path("run/report.html").read_text(encoding="utf-8").replace("&#34;", '"')
    for text in (printed, page, shell("predict run test.csv").stderr):
        assert "96.0%, against 96.0% for guessing" in text
        assert "Balanced accuracy: 50.0%" in text and '"rare" 0.0%' in text
    assert shell.json("fit --resume run")["held_out"]["recall"] == {"rare": 0, "usual": 1}


def test_without_a_test_table_the_same_fit_is_cross_validated(shell):
    result = shell.json("fit wine --genome diagonal --generations 2 -k 3 --no-report")
    wine = dm.datasets.load("wine")
    X, y = wine.iloc[:, :-1], wine["class"]
    model = dm.EvolvedKNNClassifier("diagonal", generations=2, n_neighbors=3, random_state=0)
    predicted = cross_val_predict(model, X, y, cv=5)
    assert result["held_out"]["accuracy"] == pytest.approx(np.mean(predicted == y))
    assert list(result["held_out"]["recall"].values()) == list(
        recall_score(y, predicted, average=None)
    )
    assert shell.json("fit wine --no-validate --generations 0 --no-report")["held_out"] is None


def test_a_table_too_small_to_split_still_gives_a_model(shell):
    Path("tiny.csv").write_text("a,b,kind\n0.1,3,x\n0.5,2,x\n0.3,7,x\n0.9,1,y\n")
    assert "not measured" in shell("fit tiny.csv -k 1 --no-report --out run").stdout
    assert Path("run/model.json").exists()


def test_a_test_table_in_other_units_or_with_training_rows_is_pointed_out(shell, noise):
    line = "fit train.csv --test odd.csv --generations 0 --no-report"
    noise[200:].assign(a=noise["a"] / 1000).to_csv("odd.csv", index=False)
    assert 'values of "a" lie far outside' in shell(line).stderr
    noise[200:].assign(b=noise["b"].where(noise.index % 4 > 0, -999)).to_csv("odd.csv", index=False)
    assert "-999" in shell(line).stderr
    noise[150:].to_csv("odd.csv", index=False)
    result = shell(line)
    assert "50 of 250" in result.stderr and "a test set of 200 rows" in result.stdout


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_what_holds_rows_is_no_more_readable_than_their_table(shell, noise):
    Path("train.csv").chmod(0o600)
    printed = shell(
        "fit train.csv --generations 0 --no-validate --model copy.json --out run"
    ).stdout
    shell("transform copy.json train.csv -o points.csv")
    for name in ("copy.json", "run/model.json", "run/report.html", "points.csv"):
        assert stat.S_IMODE(Path(name).stat().st_mode) == 0o600
    assert "holds the training rows" in printed


def test_a_file_sorted_by_a_feature_is_pointed_out_and_shuffle_says_so(shell):
    table = pd.DataFrame(np.random.default_rng(0).uniform(0, 20, (400, 1)), columns=["a"])
    table = table.assign(kind=table["a"] // 1 % 2).sort_values("a")
    table.to_csv("sorted.csv", index=False)
    fit = "fit sorted.csv -k 1 --generations 0 --no-report"
    assert "if the file is merely sorted, shuffle" in shell(fit).stderr
    shuffled = shell.json(f"{fit} --shuffle")
    assert shuffled["validation"] == "on 5 shuffled folds"
    assert shuffled["held_out"]["accuracy"] > 0.9
