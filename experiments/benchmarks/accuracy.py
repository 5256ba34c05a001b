"""Held-out accuracy and fitting time of the default learner and its peers.

python experiments/benchmarks/accuracy.py FOLDER_OF_CSV_FILES
"""

import time

import numpy as np
import pandas as pd
from protocol import Split, parse_arguments, splits, with_means
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.svm import SVC

import deap_metric as dm

VOTES = [(k, weights) for k in (1, 3, 5, 9, 15, 25) for weights in ("uniform", "distance")]


def tuned_vote(split: Split) -> tuple[int, str]:
    """Choose NCA's k and weights by 3-fold cross-validation, refitting NCA in each fold."""
    scores = np.zeros(len(VOTES))
    for train, test in StratifiedKFold(3, shuffle=True, random_state=0).split(split.X, split.y):
        inner = Split(split.X[train], split.y[train], split.X[test], split.y[test])
        matrix = NeighborhoodComponentsAnalysis(random_state=0).fit(inner.X, inner.y).components_
        scores += [inner.accuracy(matrix, min(k, len(train)), weights) for k, weights in VOTES]
    return VOTES[scores.argmax()]


def timed_matrix(learner: object, split: Split) -> tuple[np.ndarray, float]:
    """Fit a metric, and return its matrix and the seconds that took."""
    time.sleep(0.1)  # The last library's idle threads spin for a while.
    started = time.perf_counter()
    matrix = learner.fit(split.X, split.y).components_
    return matrix, time.perf_counter() - started


def measure(split: Split, seeds: range) -> list[dict[str, float]]:
    """Return a record for each seed. Methods that draw no random numbers run once."""

    def score(classifier: object) -> float:
        return 100 * classifier.fit(split.X, split.y).score(split.X_test, split.y_test)

    nca, nca_seconds = timed_matrix(NeighborhoodComponentsAnalysis(random_state=0), split)
    fixed = {
        "Euclidean": split.accuracy(np.eye(split.X.shape[1])),
        "NCA": split.accuracy(nca),
        "NCA, k tuned": split.accuracy(nca, *tuned_vote(split)),
        "SVM": score(SVC()),
        "NCA, s": nca_seconds,
    }
    records = []
    for seed in seeds:
        ours, seconds = timed_matrix(dm.EvolvedMetric(random_state=seed), split)
        seeded = {
            "EvolvedMetric": split.accuracy(ours),
            "EvolvedKNNClassifier": score(dm.EvolvedKNNClassifier(random_state=seed)),
            "Forest": score(RandomForestClassifier(random_state=seed)),
            "EvolvedMetric, s": seconds,
        }
        records.append(fixed | seeded | {"seed": seed})
    return records


def main() -> None:
    arguments = parse_arguments(__doc__)

    dm.EvolvedKNNClassifier().fit(np.eye(8), np.arange(8) % 2)  # compiles
    results = pd.DataFrame(
        {"table": name} | record
        for name, split in splits(arguments.folder)
        for record in measure(split, range(arguments.seeds))
    )
    by_table = results.groupby("table").mean()
    methods = ["Euclidean", "NCA", "EvolvedMetric", "NCA, k tuned", "Forest", "SVM"]
    print(with_means(by_table[[*methods, "EvolvedKNNClassifier"]]).to_markdown(floatfmt=".1f"))

    ours = by_table["EvolvedMetric"]
    lead, gain = ours - by_table["NCA"], ours - by_table["Euclidean"]
    print(f"\nLead over NCA: {lead.mean():.2f}; wins on {(lead > 0).sum()} of {len(lead)} tables")
    print(f"Least gain over Euclidean: {gain.min():.2f}, on {gain.idxmin()}")
    by_seed = results.groupby("seed")[["EvolvedMetric", "EvolvedKNNClassifier"]].mean()
    print(f"Means by seed: {by_seed.round(2).to_dict('list')}")
    seconds, nca_seconds = by_table["EvolvedMetric, s"].sum(), by_table["NCA, s"].sum()
    print(f"One fit of each table: {seconds:.2f} s, NCA {nca_seconds:.2f} s")


if __name__ == "__main__":
    main()
