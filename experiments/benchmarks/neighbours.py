"""Time our exact neighbour search, as `kneighbors` uses it, beside scikit-learn's.

    python experiments/benchmarks/neighbours.py

Ours includes building its index, as scikit-learn's includes `fit`.
"""

import time
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.datasets import make_classification
from sklearn.neighbors import NearestNeighbors

from deap_metric.metric.fitness.vote import Vote

# Training rows, features, queries and k.
CASES = [
    (100, 8, 100, 5),
    (10_000, 16, 1, 5),
    (10_000, 16, 2_000, 5),
    (2_000, 15, 20_000, 15),
    (100_000, 3, 20_000, 5),
    (3_500, 96, 2_000, 5),
    (5_000, 784, 500, 5),
]


def scikit_learn(train: np.ndarray, query: np.ndarray, k: int, algorithm: str) -> tuple:
    n_jobs = -1 if len(query) > 1000 else None
    return (
        NearestNeighbors(n_neighbors=k, algorithm=algorithm, n_jobs=n_jobs)
        .fit(train)
        .kneighbors(query)
    )


def kneighbors(train: np.ndarray, query: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    return Vote(train, np.zeros(len(train), int)).neighbours(query, k).nearest(k)


def milliseconds(search: Callable[[], tuple]) -> float:
    time.sleep(0.15)  # The last contender's threads may still be spinning.
    return 1000 * min(timeit.repeat(search, number=1, repeat=4))


def main() -> None:
    print("| training rows × features | queries | k | scikit-learn, ms | ours, ms | lead |")
    for rows, features, queries, k in CASES:
        X, _ = make_classification(
            rows + queries,
            features,
            n_informative=max(2, features // 2),
            n_redundant=0,
            random_state=0,
        )
        peer = partial(scikit_learn, algorithm="kd_tree" if features < 8 else "brute")
        searches = [partial(search, X[:rows], X[rows:], k) for search in (peer, kneighbors)]
        np.testing.assert_allclose(searches[0]()[0], searches[1]()[0])
        theirs, ours = map(milliseconds, searches)
        cells = f"{rows:,} × {features} | {queries:,} | {k} | {theirs:.3g} | {ours:.3g}"
        print(f"| {cells} | {theirs / ours:.1f}× |")


if __name__ == "__main__":
    main()
