"""Count how often `compare`, `study` and `select` claim a gain where there is none.

python experiments/benchmarks/false_alarms.py twins [--runs 100]
python experiments/benchmarks/false_alarms.py noise [--runs 100]
python experiments/benchmarks/false_alarms.py order [--runs 100]

`twins` studies one method under three names. `noise` gives all three a target that has nothing to
do with the features. `order` counts how often the interval on a test set in time order misses the
accuracy on all new rows.
"""

import argparse
import warnings

import numpy as np
from scipy.signal import lfilter

import deap_metric as dm

TABLES, SEEDS = 4, 5
ROWS, FEATURES = 150, 6
SHORT = {"settings": dm.GASettings(10, 5), "n_jobs": 1}


def draw(rng: np.random.Generator, test_set: bool) -> dict:
    """Return a table in which two of six features tell the class, through noise."""
    X = rng.normal(size=(180, FEATURES))
    y = X[:, 0] + X[:, 1] + rng.normal(size=180) > 0
    return {"X": X[:90], "y": y[:90], "test": (X[90:], y[90:]) if test_set else None}


def twin_alarms(number: int, test_set: bool) -> list[bool]:
    """Run one study, and say which of its tests find a difference."""
    rng = np.random.default_rng(number)
    tables = {f"table {at}": draw(rng, test_set) for at in range(TABLES)}
    seeds = range(SEEDS * number, SEEDS * (number + 1))
    methods = dict.fromkeys(("one", "two", "three"), "full")
    study = dm.study(tables, methods, seeds, evaluations=30, cv=3, **SHORT)
    held_out, fitness = (
        bool((study.tests(measure=measure)["p_holm"] < 0.05).any())
        for measure in ("score", "training_fitness")
    )
    by_rank = study.ranking.alike != [list(study.ranking.ranks.index)]
    return [held_out, by_rank, held_out or by_rank, fitness]


def noise(rng: np.random.Generator) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    X, y = rng.normal(size=(ROWS, FEATURES)), rng.random(ROWS) < 0.5
    drifting = lfilter([1], [1, -0.95], rng.normal(size=(ROWS, FEATURES + 1)), axis=0)
    return {
        "Plain": (X, y),
        "Each row three times": (np.tile(X, (3, 1)), np.tile(y, 3)),
        "Binary features": (X > 0, y),
        "Sorted by class": (X, np.sort(y)),
        "A class of 6%": (X, rng.permutation(ROWS) < 0.06 * ROWS),
        "Features and class drift in time": (
            drifting[:, 1:],
            drifting[:, 0] > np.median(drifting[:, 0]),
        ),
        "A number to predict": (X, rng.normal(size=ROWS)),
    }


def noise_alarms(X: np.ndarray, y: np.ndarray, seed: int) -> list[bool]:
    """Say whether each of `compare`, `study` and `select` claims a gain."""
    comparison = dm.compare(X, y, "diagonal,full,auto", random_state=seed, **SHORT)
    best = max(comparison.results.values(), key=lambda result: result.score)
    study = dm.study({"noise": (X, y)}, "identity,diagonal", 3, evaluations=None, **SHORT)
    (test,) = study.tests().itertuples()
    selector = dm.EvolvedFeatureSelector(3, n_jobs=1, random_state=seed).fit(X, y)
    chosen = selector.held_out().iloc[-1]
    return [
        best.difference_interval[0] > 0,
        best.interval[0] > best.guess,
        test.p_holm < 0.05 and test.difference > 0,
        chosen["low"] > chosen["guess"],
    ]


def misses_in_order(number: int, memory: float) -> list[bool]:
    """Say whether the intervals of an accuracy and of a gain miss their values on all new rows."""
    rng = np.random.default_rng(number)
    training, new, shocks = (rng.normal(size=(rows, FEATURES + 1)) for rows in (300, 20_000, 1_100))
    series = lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=0)[500:]
    (X, y), *tests = ((d[:, 1:], d[:, 0] + 1.5 * d[:, 1] > 0) for d in (training, new, series))
    truth, found = (
        dm.compare(X, y, "diagonal", test=test, random_state=number, **SHORT)["diagonal"]
        for test in tests
    )
    pairs = (found.interval, truth.score), (found.difference_interval, truth.difference)
    return [not low <= value <= high for (low, high), value in pairs]


def print_table(columns: list[str], rows: dict[str, list[list[bool]]]) -> None:
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for name, alarms in rows.items():
        print(f"| {name} | " + " | ".join(f"{rate:.1%}" for rate in np.mean(alarms, axis=0)) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kind", choices=("twins", "noise", "order"))
    parser.add_argument("--runs", type=int, default=100)
    arguments = parser.parse_args()
    runs = range(arguments.runs)
    if arguments.kind == "twins":
        print_table(
            ["Held out", "An arrow in the table", "Ranks differ", "Either", "Training fitness"],
            {
                name: [twin_alarms(number, test_set) for number in runs]
                for name, test_set in (("Three folds", False), ("A test set", True))
            },
        )
        return
    if arguments.kind == "order":
        print_table(
            ["Correlation of neighbours", "Accuracy", "Gain on Euclidean"],
            {str(m): [misses_in_order(number, m) for number in runs] for m in (0, 0.8, 0.95, 0.99)},
        )
        return
    warnings.simplefilter("ignore")
    tables = [noise(np.random.default_rng(number)) for number in runs]
    claims = ["`compare`: beats Euclidean", "beats guessing", "`study`", "`select`"]
    print_table(
        ["Noise", *claims],
        {name: [noise_alarms(*tables[n][name], n) for n in runs] for name in tables[0]},
    )


if __name__ == "__main__":
    main()
