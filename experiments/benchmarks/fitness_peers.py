"""Other ways to count the hits of k-NN under a population of matrices.

Each peer gets every fair advantage: folds split beforehand, float32 where it helps, all cores,
and no duty to be exact or to treat ties.
"""

from collections.abc import Callable
from functools import partial

import faiss
import numba
import numpy as np
import sklearn
from pykdtree.kdtree import KDTree
from sklearn.neighbors import NearestNeighbors

Search = Callable[[np.ndarray, np.ndarray, int], np.ndarray]
Scorer = Callable[[np.ndarray], np.ndarray]

# On more training rows than this, faiss leaves its fused 1-NN kernel for a far slower one.
FAISS_BLOCK = 9000
FAISS_THRESHOLD = faiss.cvar.distance_compute_blas_threshold
PYKDTREE_FEATURES = 127  # It refuses more.


def scikit_learn_search(train: np.ndarray, query: np.ndarray, k: int, algorithm: str) -> np.ndarray:
    # Brute force has threads of its own, and joblib's cost more than a small tree search.
    n_jobs = -1 if algorithm == "kd_tree" and len(query) >= 1000 else None
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        model = NearestNeighbors(n_neighbors=k, algorithm=algorithm, n_jobs=n_jobs).fit(train)
        return model.kneighbors(query, return_distance=False)


def faiss_search(train: np.ndarray, query: np.ndarray, k: int) -> np.ndarray:
    faiss.cvar.distance_compute_blas_threshold = FAISS_THRESHOLD
    return faiss.knn(query, train, k)[1]


def tuned_faiss_search(train: np.ndarray, query: np.ndarray, k: int) -> np.ndarray:
    """Steer faiss onto its fused 1-NN kernel, which by default it keeps for far more queries."""
    faiss.cvar.distance_compute_blas_threshold = 1
    if k > 1 or len(train) <= FAISS_BLOCK:
        return faiss.knn(query, train, k)[1]
    starts = np.arange(0, len(train), FAISS_BLOCK)
    found = [faiss.knn(query, train[start : start + FAISS_BLOCK], 1) for start in starts]
    distances, indices = (np.hstack(parts) for parts in zip(*found, strict=True))
    return np.take_along_axis(indices + starts, distances.argmin(axis=1)[:, None], axis=1)


def pykdtree_search(train: np.ndarray, query: np.ndarray, k: int) -> np.ndarray:
    return KDTree(train).query(query, k=k, sqr_dists=True)[1].reshape(-1, k)


def fold_by_fold(search: Search, X: np.ndarray, y: np.ndarray, folds: np.ndarray, k: int) -> Scorer:
    rows = X.astype(np.float32, order="C")
    splits = [(np.flatnonzero(folds != f), np.flatnonzero(folds == f)) for f in np.unique(folds)]

    def score(matrix: np.ndarray) -> int:
        projected = project(rows, matrix.astype(np.float32))
        return sum(
            count_wins(y[train][search(projected[train], projected[test], k)], y[test], y.max() + 1)
            for train, test in splits
        )

    return lambda matrices: np.array([score(matrix) for matrix in matrices])


def plain_loops(X: np.ndarray, y: np.ndarray, folds: np.ndarray, k: int) -> Scorer:
    rows = X.astype(np.float32, order="C")
    return lambda matrices: loop_hits(rows, y, folds, k, matrices.astype(np.float32))


@numba.njit(fastmath=True, cache=True)
def project(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    # numpy's BLAS would start a second pool of threads, which spins against the peer's own.
    projected = np.zeros((len(rows), len(matrix)), np.float32)
    for i in range(len(rows)):
        for axis in range(len(matrix)):
            total = np.float32(0)
            for feature in range(rows.shape[1]):
                total += rows[i, feature] * matrix[axis, feature]
            projected[i, axis] = total
    return projected


@numba.njit(cache=True)
def count_wins(voters: np.ndarray, truth: np.ndarray, class_count: int) -> int:
    wins, votes = 0, np.zeros(class_count, np.int64)
    for i in range(len(truth)):
        votes[:] = 0
        for label in voters[i]:
            votes[label] += 1
        wins += votes.argmax() == truth[i]
    return wins


@numba.njit(parallel=True, fastmath=True, cache=True)
def loop_hits(
    rows: np.ndarray, y: np.ndarray, folds: np.ndarray, k: int, matrices: np.ndarray
) -> np.ndarray:
    hits = np.zeros(len(matrices), np.int64)
    for m in numba.prange(len(matrices)):
        hits[m] = count_wins(loop_voters(project(rows, matrices[m]), y, folds, k), y, y.max() + 1)
    return hits


@numba.njit(fastmath=True, cache=True)
def loop_voters(points: np.ndarray, y: np.ndarray, folds: np.ndarray, k: int) -> np.ndarray:
    voters, nearest = np.zeros((len(y), k), np.int64), np.empty(k, np.float32)
    for i in range(len(y)):
        nearest[:] = 1e38
        for j in range(len(y)):
            if folds[i] == folds[j]:
                continue
            distance = np.float32(0)
            for axis in range(points.shape[1]):
                distance += (points[i, axis] - points[j, axis]) ** 2
            if distance < nearest[k - 1]:
                place = k - 1
                while place and nearest[place - 1] > distance:
                    nearest[place], voters[i, place] = nearest[place - 1], voters[i, place - 1]
                    place -= 1
                nearest[place], voters[i, place] = distance, y[j]
    return voters


PEERS: dict[str, Callable[..., Scorer]] = {
    "sklearn brute": partial(fold_by_fold, partial(scikit_learn_search, algorithm="brute")),
    "sklearn tree": partial(fold_by_fold, partial(scikit_learn_search, algorithm="kd_tree")),
    "faiss": partial(fold_by_fold, faiss_search),
    "faiss tuned": partial(fold_by_fold, tuned_faiss_search),
    "pykdtree": partial(fold_by_fold, pykdtree_search),
    "numba loops": plain_loops,
}
