import json
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from deap_metric import InputError, datasets
from deap_metric.metric import comparison
from deap_metric.metric.settings import GASettings

EUCLIDEAN = "--genomes identity --no-report"
SHORT = "--generations 4 --population 8 --folds 3"


@pytest.mark.parametrize(("k", "scale"), [(1, True), (1, False), (3, True)])
def test_the_identity_scores_what_scikit_learn_does(shell, k, scale):
    result = shell.json(f"compare wine {EUCLIDEAN} -k {k}", "--scale" if scale else "--no-scale")
    knn = make_pipeline(StandardScaler(with_std=scale), KNeighborsClassifier(k))
    expected = cross_val_score(knn, *load_wine(return_X_y=True)).mean()
    assert (result["rows"], result["features"], result["classes"]) == (178, 13, 3)
    assert result["results"]["identity"]["accuracy"] == pytest.approx(expected)


def test_a_test_file_is_matched_by_name(shell):
    train, test = datasets.load("random", 0), datasets.load("random", 1)
    train.to_csv("train.csv", index=False)
    test.iloc[:, ::-1].to_csv("test.csv", index=False)
    result = shell.json(f"compare train.csv --test test.csv --no-scale {EUCLIDEAN}")
    knn = KNeighborsClassifier(1).fit(train.iloc[:, :-1], train["class"])
    expected = knn.score(test.iloc[:, :-1], test["class"])
    assert result["results"]["identity"]["accuracy"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("shape", "slow"),
    [
        ((60, 4), ""),
        ((20, 600), "full"),
        ((30_000, 2), "diagonal, symmetric, full"),
        ((20, 2_001), "diagonal, symmetric, full"),
    ],
)
def test_the_default_genomes_suit_the_size_of_the_table(shell, monkeypatch, shape, slow):
    def stop(table, methods, **options):
        raise InputError(f"Asked for {methods[1:-1] or methods}")

    monkeypatch.setattr(comparison, "compare", stop)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=shape)).add_prefix("x")
    table.assign(kind=np.arange(shape[0]) % 2).to_csv("table.csv", index=False)
    message = shell.error("compare table.csv")
    assert f"Asked for {[g for g in comparison.plan.DEFAULT_GENOMES if g not in slow]}" in message
    assert (f"of this size: {slow}" in message) == bool(slow)
    assert "Asked for ['full']" in shell.error("compare table.csv --genomes full")


def test_compiling_is_announced_once(shell, monkeypatch):
    def compile_twice(*arguments, **options):
        with ThreadPoolExecutor() as pool:
            raise InputError(list(pool.map(numba.njit(lambda x: x), [1, 1.5])))

    monkeypatch.setattr(comparison, "compare", compile_twice)
    assert shell.error("compare wine").count("Compiling") == 1
    assert "Compiling" not in shell.error("compare wine --quiet")


def test_every_option_reaches_the_library(shell, plants, monkeypatch):
    calls, compare = [], comparison.compare
    monkeypatch.setattr(
        comparison, "compare", lambda *a, **kw: calls.append((a, kw)) or compare(*a, **kw)
    )
    plants.assign(plot=np.arange(60) // 6).to_csv("plots.csv", index=False)
    shell(
        "compare plots.csv --target kind --groups plot --ignore soil --genomes full,diagonal -k 3 "
        "--folds 2 --shuffle --generations 2 --population 6 --objective margin --inner-folds 4 "
        "--sigma 0.2 --crossover-rate 0.1 --mutation-rate 0.9 --gene-rate 0.3 --tournament-size 3 "
        "--win-probability 0.8 --patience 7 --max-time 60 --seed 5 --jobs 1 --no-report"
    )
    [((table,), passed)] = calls
    assert (list(table.features), passed["methods"]) == (["length", "noise"], ["full", "diagonal"])
    assert passed["settings"] == GASettings(6, 2, 0.1, 0.9, 0.2, 0.3, 3, 0.8)
    assert len(set(table.groups)) == 10
    expected = {"k": 3, "cv": 2, "shuffle": True, "objective": "margin", "inner_cv": 4}
    expected |= {"patience": 7, "max_time": 60, "random_state": 5, "n_jobs": 1}
    assert {name: passed[name] for name in expected} == expected


def test_a_column_whose_name_has_a_comma_can_be_ignored(shell, plants):
    plants.rename(columns={"noise": "noise, dB"}).to_csv("units.csv", index=False)
    assert shell.json(f"compare units.csv {EUCLIDEAN} --ignore", "noise, dB")["features"] == 2
    assert shell.json(f"compare units.csv {EUCLIDEAN} --ignore 3,soil")["features"] == 1


def test_a_run_leaves_traces_matrices_results_and_a_report(shell):
    printed = shell(f"compare random --genomes identity,full {SHORT} --no-scale")
    [folder] = Path("runs").iterdir()
    results = json.loads((folder / "results.json").read_text())["results"]
    table = pd.read_csv(folder / "results.csv", index_col="genome")
    assert table.accuracy.to_dict() == pytest.approx({g: r["accuracy"] for g, r in results.items()})
    assert f"{100 * results['full']['accuracy']:.1f}" in printed.stdout
    assert "300 rows, 4 features" in printed.stderr
    trace = pd.read_csv(folder / "trace.csv")
    assert list(zip(trace.fold, trace.gen, strict=True)) == list(np.ndindex(3, 5))
    assert "<html" in (folder / "report.html").read_text(encoding="utf-8")

    data = datasets.load("random")
    X, y = data.iloc[:, :-1].to_numpy(), data["class"].to_numpy()
    for fold, (train, test) in enumerate(StratifiedKFold(3).split(X, y)):
        mapped = X @ pd.read_csv(folder / f"matrices/full-fold-{fold}.csv").to_numpy().T
        score = KNeighborsClassifier(1).fit(mapped[train], y[train]).score(mapped[test], y[test])
        assert score == pytest.approx(results["full"]["fold_accuracies"][fold])


def test_the_saved_configuration_repeats_the_run_from_anywhere(shell, plants, monkeypatch):
    shell(f"compare plants.csv --genomes full {SHORT} --shuffle --seed 7 --no-report --out first")
    config = Path("first/config.toml").absolute()
    assert tomllib.loads(config.read_text())["seed"] == 7
    monkeypatch.chdir("first")
    shell("compare --no-report --out again --config", config)
    shell("compare --no-report --out other --seed 8 --config", config)
    first, again, other = (Path(run, "trace.csv").read_text() for run in (".", "again", "other"))
    assert first == again != other


def test_the_default_table_has_the_guess_and_the_model_that_fit_would_save(shell):
    results = shell.json(f"compare iris {SHORT} --no-report")["results"]
    assert list(results) == ["guess", "identity", "diagonal", "symmetric", "full", "auto", "model"]
    assert results["guess"]["accuracy"] == pytest.approx(1 / 3, abs=0.02)
    assert results["model"]["accuracy"] > 0.9


def test_a_number_is_told_from_its_values_unless_the_task_is_given(shell):
    line = f"compare diabetes_progression --methods identity,diagonal,boosting {SHORT}"
    result = shell(f"{line} --out run")
    assert "a number to predict" in result.stderr and "held-out R²" in result.stdout
    assert "for guessing the median" in Path("run/report.html").read_text(encoding="utf-8")
    assert (
        shell.json(f"compare diabetes_progression {EUCLIDEAN} --scoring mae")["results"][
            "identity"
        ]["score"]
        < -40
    )
    assert (
        shell.json(f"compare diabetes_progression {EUCLIDEAN} --task classification")["classes"]
        == 214
    )
