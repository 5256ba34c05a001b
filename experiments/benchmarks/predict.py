"""Time a fitted model's `predict` beside scikit-learn's k-NN, for one row and for a batch.

    python experiments/benchmarks/predict.py [--rows 800 10000] [--default-model]

scikit-learn gets the rows as our model projects them, so that both search the same space, and the
quickest of its algorithms and thread counts. Ours includes encoding and projecting the queries.
"""

import argparse
import itertools
import time
from collections.abc import Callable

import numpy as np
from sklearn.datasets import make_classification
from sklearn.neighbors import KNeighborsClassifier

from deap_metric import EvolvedKNNClassifier

K, BATCH, SECONDS = 15, 1000, 0.15


def milliseconds(predict: Callable[[np.ndarray], np.ndarray], parts: list[np.ndarray]) -> float:
    """Return the median time of a call, each on other queries, after a first that is not timed."""
    predict(parts[0][:1])
    time.sleep(0.15)  # The last contender's threads may still be spinning.
    times: list[float] = []
    for part in itertools.cycle(parts):
        start = time.perf_counter()
        predict(part)
        times.append(time.perf_counter() - start)
        if sum(times) > SECONDS:
            return 1000 * float(np.median(times))
    raise ValueError("There are no queries.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[800, 10_000, 100_000, 1_000_000])
    parser.add_argument("--features", type=int, nargs="+", default=[4, 16])
    parser.add_argument("--default-model", action="store_true", help="time the committee too")
    arguments = parser.parse_args()
    print("| rows × features | queries | scikit-learn, ms | plain k-NN, ms | lead | default, ms |")
    for rows, features in itertools.product(arguments.rows, arguments.features):
        options = {"n_informative": max(2, features // 2), "n_redundant": 0, "random_state": 0}
        X, y = make_classification(rows + BATCH, features, **options)
        train, labels, queries = X[:rows], y[:rows], X[rows:]
        ours = EvolvedKNNClassifier(n_neighbors=K, random_state=0).fit(train, labels)
        default = arguments.default_model and EvolvedKNNClassifier(random_state=0).fit(
            train, labels
        )
        points, images = ours.transform(train), ours.transform(queries)
        peers = [
            KNeighborsClassifier(K, algorithm=algorithm).fit(points, labels)
            for algorithm in ("brute", "kd_tree")
        ]
        distances = peers[1].kneighbors(images[:5])[0], ours.kneighbors(queries[:5])[0]
        np.testing.assert_allclose(*distances)
        for size in 1, BATCH:
            parts, image_parts = (np.split(array, BATCH // size) for array in (queries, images))
            theirs = min(
                milliseconds(peer.set_params(n_jobs=n_jobs).predict, image_parts)
                for peer, n_jobs in zip([*peers, peers[1]], (None, None, -1), strict=True)
            )
            plain = milliseconds(ours.predict, parts)
            committee = f"{milliseconds(default.predict, parts):.3g}" if default else ""
            cells = f"{theirs:.3g} | {plain:.3g} | {theirs / plain:.1f}× | {committee}"
            print(f"| {rows:,} × {features} | {size:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
