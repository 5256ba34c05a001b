"""How neighbours vote, and the choice of k and weights on held-out rows."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from deap_metric.io.scaling import Matrix
from deap_metric.kernels.knn.neighbours import kneighbors

CANDIDATE_KS = (1, 2, 3, 5, 8, 12, 20, 32, 64)
CANDIDATE_WEIGHTS = ("linear", "quadratic")


def _inverse(distances: Matrix, edge: Matrix) -> Matrix:
    """Weigh by 1 / distance. As in scikit-learn, exact matches then take the whole vote."""
    return np.divide(distances[:, :1], distances, out=np.ones_like(distances), where=distances > 0)


def _linear(distances: Matrix, edge: Matrix) -> Matrix:
    """Weigh from 1 at the query to 0 at the first row left out, and alike if all are tied."""
    return 1 + 1e-5 - np.divide(distances, edge, out=np.zeros_like(distances), where=edge > 0)


WEIGHTS: dict[str, Callable[[Matrix, Matrix], Matrix]] = {
    "uniform": lambda distances, edge: np.ones_like(distances),
    "distance": _inverse,
    "linear": _linear,
    "quadratic": lambda distances, edge: _linear(distances, edge) ** 2,
}


class Neighbours(NamedTuple):
    """The distances and classes of each query's nearest rows, nearest first."""

    distances: Matrix
    labels: np.ndarray

    @classmethod
    def find(
        cls, train: Matrix, labels: np.ndarray, queries: Matrix, k: int, n_jobs: int | None
    ) -> "Neighbours":
        """Find enough neighbours for a vote among `k`, on rows already projected."""
        distances, positions = kneighbors(train, queries, min(k + 1, len(train)), n_jobs)
        return cls(distances, labels[positions])

    def shares(self, k: int, weights: str, class_count: int) -> Matrix:
        """Return each query's share of the vote for each class."""
        queries, found = self.distances.shape
        edge = self.distances[:, min(k, found - 1), None]
        votes = WEIGHTS[weights](self.distances[:, :k], edge)
        cells = self.labels[:, :k] + class_count * np.arange(queries)[:, None]
        totals = np.bincount(cells.ravel(), votes.ravel(), queries * class_count)
        return totals.reshape(queries, class_count) / votes.sum(axis=1, keepdims=True)


class Trial(NamedTuple):
    """Held-out rows: their neighbours, their true classes, and how much each counts."""

    neighbours: Neighbours
    labels: np.ndarray
    importance: Matrix


def best_vote(
    trials: Sequence[Trial], ks: Sequence[int], weights: Sequence[str], class_count: int
) -> tuple[int, str]:
    """Return the k and weights that classify most held-out rows; of equals, the best calibrated."""

    def merit(vote: tuple[int, str]) -> tuple[float, float]:
        hits = brier = 0.0
        for neighbours, labels, importance in trials:
            shares = neighbours.shares(*vote, class_count)
            hits += importance @ (shares.argmax(axis=1) == labels)
            shares[np.arange(len(labels)), labels] -= 1
            brier += importance @ np.square(shares).sum(axis=1)
        return round(hits, 6), -brier

    return max(product(ks, weights), key=merit)
