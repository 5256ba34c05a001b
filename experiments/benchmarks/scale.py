"""The default learner on long, wide and time-ordered data.

python experiments/benchmarks/scale.py long | wide | predict
python experiments/benchmarks/scale.py letter LETTER.csv
python experiments/benchmarks/scale.py eeg RECORDING1.csv RECORDING2.csv RECORDING3.csv

Run one case a process: the memory shown is the process's peak so far (Linux and macOS).
"""

import argparse
import resource
import sys
import time
import timeit

import numpy as np
import pandas as pd
from protocol import Split
from sklearn.datasets import make_classification
from sklearn.neighbors import KNeighborsClassifier, NeighborhoodComponentsAnalysis

import deap_metric as dm


def report(name: str, learner: object, split: Split, **fit_options: object) -> None:
    started = time.perf_counter()
    matrix = learner.fit(split.X, split.y, **fit_options).components_
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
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
    against_euclidean(generated(1_000_000, 20, classes=4))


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
        accuracy, k = 100 * model.score(split.X_test, split.y_test), model.n_neighbors_
        euclidean = split.accuracy(np.eye(split.X.shape[1]), k)
        print(f"Classifier {name} groups: {accuracy:.1f}%; Euclidean, k = {k}: {euclidean:.1f}%")


def predict() -> None:
    for rows, features, classes in (
        (100, 12, 2),
        (1000, 30, 5),
        (10_000, 16, 100),
        (50_000, 60, 2),
    ):
        split = generated(rows, features, classes, test_rows=rows // 4)
        ours = dm.EvolvedKNNClassifier(random_state=0).fit(split.X, split.y)
        k = ours.n_neighbors_
        peer = KNeighborsClassifier(k, weights="distance").fit(split.X, split.y)
        models = {"EvolvedKNNClassifier": ours, "scikit-learn": peer}
        for name, model in models.items():
            runs = timeit.repeat(lambda m=model, X=split.X_test: m.predict(X), number=1, repeat=7)
            print(f"{rows:,} x {features}, k = {k}, {name}: {1000 * min(runs):.1f} ms")


def main() -> None:
    cases = {case.__name__: case for case in (long, wide, letter, eeg, predict)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("paths", nargs="*")
    arguments = parser.parse_args()
    dm.EvolvedMetric().fit(np.eye(8), np.arange(8) % 2)  # compiles
    cases[arguments.case](*arguments.paths)


if __name__ == "__main__":
    main()
