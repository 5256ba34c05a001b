"""The default learner on long, wide and time-ordered data.

python experiments/benchmarks/scale.py long | wide | rotated
python experiments/benchmarks/scale.py letter LETTER.csv
python experiments/benchmarks/scale.py eeg RECORDING1.csv RECORDING2.csv RECORDING3.csv

Run one case a process: the memory shown is the process's peak so far (Linux and macOS).
"""

import argparse
import resource
import sys
import time

import numpy as np
import pandas as pd
from protocol import Split
from scipy.stats import ortho_group
from sklearn.datasets import make_classification
from sklearn.neighbors import NeighborhoodComponentsAnalysis

import deap_metric as dm


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def report(name: str, learner: object, split: Split, **fit_options: object) -> None:
    started = time.perf_counter()
    matrix = learner.fit(split.X, split.y, **fit_options).components_
    seconds = time.perf_counter() - started
    megabytes = peak_megabytes()
    print(f"{name}: {split.accuracy(matrix):.1f}% in {seconds:.1f} s, {megabytes:,.0f} MB")


def against_euclidean(split: Split) -> None:
    for seed in range(3):
        report(f"EvolvedMetric, seed {seed}", dm.EvolvedMetric(random_state=seed), split)
    print(f"Euclidean: {split.accuracy(np.eye(split.X.shape[1])):.1f}%")


def generated(rows: int, features: int, classes: int, test_rows: int = 1000) -> Split:
    X, y = make_classification(
        rows + test_rows, features, n_informative=10, n_classes=classes, random_state=0
    )
    return Split(X[:rows], y[:rows], X[rows:], y[rows:])


def long() -> None:
    split = generated(1_000_000, 20, classes=4, test_rows=5000)
    model, started = dm.EvolvedKNNClassifier(random_state=0), time.perf_counter()
    model.fit(split.X, split.y)
    seconds, accuracy = time.perf_counter() - started, model.score(split.X_test, split.y_test)
    print(f"Classifier: {accuracy:.1%} in {seconds:.1f} s, {peak_megabytes():,.0f} MB")


def wide() -> None:
    split = generated(500, 5000, classes=2)
    against_euclidean(split)
    report("NCA, 100 components", NeighborhoodComponentsAnalysis(100, random_state=0), split)


def letter(path: str) -> None:
    table = pd.read_csv(path)
    split = Split.standardised(table[:10_000], table[-4000:])
    against_euclidean(split)
    report("NCA", NeighborhoodComponentsAnalysis(random_state=0), split)


def eeg(*paths: str) -> None:
    *seen, unseen = map(dm.read_table, paths)
    split = Split.standardised(pd.concat(seen), unseen)
    recordings = np.repeat(range(len(seen)), list(map(len, seen)))
    against_euclidean(split)
    for seed in range(3):
        learner = dm.EvolvedMetric(random_state=seed)
        report(f"With groups, seed {seed}", learner, split, groups=recordings)
    for name, groups in (("without", None), ("with", recordings)):
        model = dm.EvolvedKNNClassifier(random_state=0).fit(split.X, split.y, groups=groups)
        print(f"Classifier {name} groups: {model.score(split.X_test, split.y_test):.1%}")
    print(f"Euclidean, k = 64: {split.accuracy(np.eye(split.X.shape[1]), 64):.1f}%")


def rotated() -> None:
    """The thesis's rotated random domain, with more noise features and a random rotation."""
    print("| Noise features | Euclidean | `EvolvedMetric` | Classifier |\n|---|---|---|---|")
    for noise in (2, 3, 4, 6, 8, 16):
        scores = []
        for seed in range(5):
            rng = np.random.default_rng(seed)
            X = rng.uniform(0, [1, 1, *[100] * noise], (1300, 2 + noise))
            y, X = X[:, 0] < X[:, 1], X @ ortho_group.rvs(2 + noise, random_state=rng)
            split = Split(X[:300], y[:300], X[300:], y[300:])
            matrix = dm.EvolvedMetric(random_state=seed).fit(split.X, split.y).components_
            model = dm.EvolvedKNNClassifier(random_state=seed).fit(split.X, split.y)
            linear = map(split.accuracy, (np.eye(2 + noise), matrix))
            scores.append([*linear, 100 * model.score(split.X_test, split.y_test)])
        print(f"| {noise} |", *(f"{mean:.1f} |" for mean in np.mean(scores, axis=0)))


def main() -> None:
    cases = {case.__name__: case for case in (long, wide, letter, eeg, rotated)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("paths", nargs="*")
    arguments = parser.parse_args()
    dm.EvolvedKNNClassifier().fit(*dm.datasets.random())  # Compiles.
    cases[arguments.case](*arguments.paths)


if __name__ == "__main__":
    main()
