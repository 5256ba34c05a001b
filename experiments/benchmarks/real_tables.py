"""The classifier and the regressor beside CatBoost and a forest, on tables as people keep them.

python experiments/benchmarks/real_tables.py MIXED/*.csv
python experiments/benchmarks/real_tables.py REGRESSION/*.csv --task regression
python experiments/benchmarks/real_tables.py LARGE/*.csv --holdout
python experiments/benchmarks/real_tables.py MIXED/*.csv --methods Euclidean NCA EvolvedMetric

Each file has a header, and its target last. Peers run at their defaults, on one-hot columns.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split
from sklearn.neighbors import KNeighborsClassifier, NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import deap_metric as dm


class Part(NamedTuple):
    """A table's features and targets, and the positions of its training and test rows."""

    X: pd.DataFrame
    y: np.ndarray
    train: np.ndarray
    test: np.ndarray


def parser(description: str) -> argparse.ArgumentParser:
    """Return the options that say which tables to split, and how."""
    options = argparse.ArgumentParser(description=description)
    options.add_argument("files", type=Path, nargs="+")
    options.add_argument(
        "--task", choices=["classification", "regression"], default="classification"
    )
    options.add_argument("--holdout", action="store_true", help="one split of 3 to 1, not 3 folds")
    options.add_argument("--shuffle", type=int, default=0, help="the seed of the split")
    options.add_argument("--seed", type=int, default=0, help="the seed of the learners")
    return options


def parts(path: Path, arguments: argparse.Namespace) -> Iterator[Part]:
    """Split a table into three shuffled folds, or without its duplicates into 75% and 25%."""
    table = pd.read_csv(path).drop_duplicates() if arguments.holdout else pd.read_csv(path)
    numeric = arguments.task == "regression"
    X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy(float if numeric else str)
    seed = arguments.shuffle
    if arguments.holdout:
        rows, strata = np.arange(len(y)), None if numeric else y
        splits = [train_test_split(rows, test_size=0.25, random_state=seed, stratify=strata)]
    else:
        splits = (KFold if numeric else StratifiedKFold)(3, shuffle=True, random_state=seed).split(
            X, y
        )
    return (Part(X, y, train, test) for train, test in splits)


def scores(predictions: np.ndarray, truth: np.ndarray, classes: Any) -> dict[str, float]:
    """Return R², or from probabilities the accuracy, the Brier score and the log loss."""
    if classes is None:
        return {"score": 100 * r2_score(truth, predictions)}
    right = truth[:, None] == np.asarray(classes)
    return {
        "score": 100 * np.mean(np.asarray(classes)[predictions.argmax(axis=1)] == truth),
        "Brier": 100 * np.square(predictions - right).sum(axis=1).mean(),
        "log loss": -np.log((predictions * right).sum(axis=1).clip(1e-6)).mean(),
    }


def contestants(part: Part, arguments: argparse.Namespace) -> dict[str, tuple[Any, Any]]:
    """Return each learner, with the features in the form that it takes."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    one_hot = pd.get_dummies(part.X, dtype=float).astype(float)
    one_hot.columns = range(one_hot.shape[1])
    filled = one_hot.fillna(one_hot.iloc[part.train].median()).fillna(0)
    ours, boosting, forest = (
        (dm.EvolvedKNNRegressor, CatBoostRegressor, RandomForestRegressor)
        if arguments.task == "regression"
        else (dm.EvolvedKNNClassifier, CatBoostClassifier, RandomForestClassifier)
    )
    seed = arguments.seed
    nca, nearest = NeighborhoodComponentsAnalysis(random_state=seed), KNeighborsClassifier(1)
    return {
        "Euclidean": (make_pipeline(StandardScaler(), nearest), filled),
        "NCA": (make_pipeline(StandardScaler(), nca, nearest), filled),
        "EvolvedMetric": (make_pipeline(dm.EvolvedMetric(random_state=seed), nearest), part.X),
        "ours": (ours(random_state=seed), part.X),
        "CatBoost": (boosting(random_state=seed, verbose=0, allow_writing_files=False), one_hot),
        "forest": (forest(random_state=seed, n_jobs=-1), filled),
    }


def measure(model: Any, X: pd.DataFrame, part: Part, numeric: bool) -> dict[str, float]:
    """Fit a model and predict the test rows."""
    time.sleep(0.1)  # The last library's idle threads spin for a while.
    started = time.perf_counter()
    model.fit(X.iloc[part.train], part.y[part.train])
    fitted, rows, truth = time.perf_counter(), X.iloc[part.test], part.y[part.test]
    predictions = model.predict(rows) if numeric else model.predict_proba(rows)
    record = {"fit, s": fitted - started, "predict, s": time.perf_counter() - fitted}
    if hasattr(model, "predict_interval"):
        low, high = model.predict_interval(rows, 0.9).T
        record["in 90% interval"] = 100 * np.mean((low <= truth) & (truth <= high))
    return scores(predictions, truth, None if numeric else model.classes_) | record


def with_means(by_table: pd.DataFrame) -> pd.DataFrame:
    """Append the means. Every third table by name played no part in tuning, and is marked †."""
    aside = np.arange(len(by_table)) % 3 == 2
    groups = {"tuned on": by_table[~aside], "set aside †": by_table[aside], "all": by_table}
    means = {f"Mean, {name} ({len(rows)})": rows.mean() for name, rows in groups.items()}
    marked = by_table.set_axis(by_table.index + np.where(aside, " †", ""))
    return pd.concat([marked, pd.DataFrame(means).T])


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--methods", nargs="+", default=["ours", "CatBoost", "forest"])
    arguments = options.parse_args()
    numeric, records = arguments.task == "regression", []
    compiling = dm.EvolvedKNNRegressor() if numeric else dm.EvolvedKNNClassifier()
    compiling.fit(np.random.default_rng(0).normal(size=(60, 3)), np.arange(60) % 2)
    for path in arguments.files:
        for part in parts(path, arguments):
            about = {"table": path.stem, "two classes": len(set(part.y)) == 2}
            for name, (model, X) in contestants(part, arguments).items():
                if name in arguments.methods:
                    records.append(about | {"method": name} | measure(model, X, part, numeric))

    frame = pd.DataFrame(records)
    results = frame.drop(columns="two classes").groupby(["table", "method"]).mean().unstack()
    results = results.dropna(axis="columns", how="all")
    results.columns = [f"{method}, {figure}" for figure, method in results.columns]
    print(with_means(results).to_markdown(floatfmt=".2f"))
    if {"ours", "CatBoost"} <= set(arguments.methods):
        lead = (results["ours, score"] - results["CatBoost, score"]).round(6)
        print(f"\nAhead of CatBoost on {sum(lead > 0)} of {len(lead)}, level on {sum(lead == 0)}.")
        print(f"Least lead: {lead.min():.2f}, on {lead.idxmin()}.")
        for name, rows in {"all": frame, "two-class": frame[frame["two classes"]]}.items():
            if len(rows):
                seconds = rows.groupby("method")["fit, s"].sum()
                ours, theirs = seconds["ours"], seconds["CatBoost"]
                print(f"Fitting {name} tables: {ours:.1f} s, {ours / theirs:.2f} of CatBoost's.")


if __name__ == "__main__":
    main()
