"""Held-out accuracy and time of the default learner and its peers, as a `dm.study`.

python experiments/benchmarks/accuracy.py FOLDER_OF_CSV_FILES
"""

import tempfile

import pandas as pd
from protocol import folds, parse_arguments, tables, with_means
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier, NeighborhoodComponentsAnalysis
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

import deap_metric as dm

VOTES = {"knn__n_neighbors": [1, 3, 5, 9, 15, 25], "knn__weights": ["uniform", "distance"]}


def with_knn(metric: object, memory: str | None = None) -> Pipeline:
    """Follow a metric by scikit-learn's 1-NN, so that no code of ours judges it."""
    return Pipeline([("metric", metric), ("knn", KNeighborsClassifier(1))], memory=memory)


def main() -> None:
    arguments = parse_arguments(__doc__)
    data = {
        name: (t.iloc[:, :-1].to_numpy(float), t.iloc[:, -1].to_numpy(str))
        for name, t in tables(arguments.folder)
    }
    dm.EvolvedKNNClassifier().fit(*dm.datasets.random())  # Compiles.
    nca = NeighborhoodComponentsAnalysis(random_state=0)
    with tempfile.TemporaryDirectory() as cache:  # So that NCA is fitted once for all the votes.
        inner = StratifiedKFold(3, shuffle=True, random_state=0)
        unseeded = {
            "Euclidean": KNeighborsClassifier(1),
            "NCA": with_knn(nca),
            "NCA, k tuned": GridSearchCV(with_knn(nca, cache), VOTES, cv=inner),
            "SVM": SVC(),
        }
        seeded = {
            "EvolvedMetric": with_knn(dm.EvolvedMetric()),
            "Forest": RandomForestClassifier(),
            "EvolvedKNNClassifier": dm.EvolvedKNNClassifier(),
        }
        runs = pd.concat(
            dm.study(data, methods, seeds, cv=folds(), n_jobs=1, progress=True).runs_frame()
            for methods, seeds in ((unseeded, 1), (seeded, arguments.seeds))
        )
    runs["score"] *= 100
    by_table = runs.pivot_table("score", "table", "method").rename_axis(columns=None)
    order = ["Euclidean", "NCA", "EvolvedMetric", "NCA, k tuned", "Forest", "SVM"]
    print(with_means(by_table[[*order, "EvolvedKNNClassifier"]]).to_markdown(floatfmt=".1f"))

    ours = by_table["EvolvedMetric"]
    lead, gain = ours - by_table["NCA"], ours - by_table["Euclidean"]
    print(f"\nLead over NCA: {lead.mean():.2f}; wins on {(lead > 0).sum()} of {len(lead)} tables")
    print(f"Least gain over Euclidean: {gain.min():.2f}, on {gain.idxmin()}")
    by_seed = runs.pivot_table("score", "seed", "method")[["EvolvedMetric", "EvolvedKNNClassifier"]]
    print(f"Means by seed: {by_seed.round(2).to_dict('list')}")
    seconds = runs.pivot_table("seconds", "table", "method").sum() / folds().n_splits
    print(
        f"One fit of each table, on one core: {seconds['EvolvedMetric']:.2f} s, "
        f"NCA {seconds['NCA']:.2f} s"
    )


if __name__ == "__main__":
    main()
