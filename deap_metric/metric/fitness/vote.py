"""The vote of the nearest rows, which turns a distance into a prediction.

Rows nearer than the k-th distance have a vote each. All rows at that distance share the remaining
votes equally, so no result depends on the order of the rows. A tied vote goes to the commoner
class, and between equally common classes to the lower number.
"""

from collections.abc import Callable
from copy import copy
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from deap_metric.checks import check_count
from deap_metric.kernels.knn.neighbours import Index
from deap_metric.kernels.knn.panels import Doubles, Indices
from deap_metric.kernels.knn.queries import Nearest
from deap_metric.kernels.knn.tally import tally

# Sums of fractions that are equal on paper differ by less than this.
_TIED = 1e-12
_QUERIES_AT_ONCE = 2**12


def _inverse(distances: Doubles, nearest: Doubles, edge: Doubles) -> Doubles:
    """Weigh by 1 / distance. As in scikit-learn, exact matches then take the whole vote."""
    return np.divide(nearest, distances, out=np.ones_like(distances), where=distances > 0)


def _linear(distances: Doubles, nearest: Doubles, edge: Doubles) -> Doubles:
    """Weigh from 1 at the query to 0 at the first row left out, and alike if all are tied."""
    return 1 + 1e-5 - np.divide(distances, edge, out=np.zeros_like(distances), where=edge > 0)


WEIGHTS: dict[str, Callable[[Doubles, Doubles, Doubles], Doubles]] = {
    "uniform": lambda distances, nearest, edge: np.ones_like(distances),
    "distance": _inverse,
    "linear": _linear,
    "quadratic": lambda distances, nearest, edge: _linear(distances, nearest, edge) ** 2,
}


class Vote:
    """Training rows under one distance, indexed once so that each later query is cheap.

    Parameters
    ----------
    rows : ndarray of shape (n, d)
    targets : ndarray of shape (n,)
        Integers from zero for classes, or floats for a number to predict.
    matrix : ndarray of shape (r, d) or (d,), optional
        M in the distance |M(a − b)|. A vector stands for a diagonal, and None for the identity.
    weights : ndarray of shape (n,), optional
        Each row's vote is multiplied by its weight. A row of weight zero is no neighbour.
    class_count : int, optional
        The number of classes, if the last ones may be missing from `targets`.
    folds : ndarray of shape (n,), optional
        The fold of each row, so that `neighbours` can pass over one.
    n_jobs : int, optional

    Examples
    --------
    >>> vote = Vote(np.array([[0.0], [2], [2], [2]]), np.array([0, 1, 1, 0]))
    >>> vote.shares(np.array([[0.5]]), k=2).round(2)
    array([[0.67, 0.33]])
    """

    def __init__(
        self,
        rows: Doubles,
        targets: np.ndarray,
        matrix: Doubles | None = None,
        weights: Doubles | None = None,
        *,
        class_count: int | None = None,
        folds: Indices | None = None,
        n_jobs: int | None = None,
    ) -> None:
        count = len(rows)
        weights = np.ones(count) if weights is None else weights
        voters = np.flatnonzero(weights)
        rows = np.asarray(rows if len(voters) == count else rows[voters], np.float64)
        matrix = np.ones(rows.shape[1]) if matrix is None else np.asarray(matrix, np.float64)
        self.index = Index(rows, matrix, None if folds is None else folds[voters])
        # Twins are one point of the index. This says which rows each point stands for.
        self.members = csr_array(
            (weights[voters], (self.index.point_of, voters)), (len(self.index.sizes), count)
        )
        self.numeric, self.n_jobs = targets.dtype.kind == "f", n_jobs
        # What each point adds to the totals: its rows' weights by class, or their weighted targets
        # and their weights.
        if self.numeric:
            columns = csr_array(np.column_stack([targets.astype(np.float64), np.ones(count)]))
        else:
            shape = count, class_count or int(targets.max()) + 1
            columns = csr_array((np.ones(count), targets, np.arange(count + 1)), shape)
            self.class_sizes = weights @ columns
        tallies = self.members @ columns
        self.tallies = (
            tallies.indptr.astype(np.int64),
            tallies.indices.astype(np.int64),
            tallies.data,
        )
        self.width = tallies.shape[1]

    def on_threads(self, n_jobs: int | None) -> "Vote":
        """Return the same vote, sharing this index, for searches on `n_jobs` threads."""
        vote = copy(self)
        vote.n_jobs = n_jobs
        return vote

    def neighbours(self, queries: Doubles, k: int, folds: Indices | None = None) -> "Neighbours":
        """Search once, for votes among any number of neighbours up to `k`."""
        check_count("k", k, 1, len(self.index.point_of))
        # Some weightings need the distance of the first row left out.
        return Neighbours(self, self.index.nearest(queries, k + 1, folds, self.n_jobs))

    def shares(self, queries: Doubles, k: int, weighting: str = "uniform") -> Doubles:
        """Return `Neighbours.shares` for any number of queries, in bounded memory."""
        return self._in_batches(Neighbours.shares, queries, k, weighting)

    def predict(self, queries: Doubles, k: int, weighting: str = "uniform") -> np.ndarray:
        """Return `Neighbours.predict` for any number of queries, in bounded memory."""
        return self._in_batches(Neighbours.predict, queries, k, weighting)

    def _in_batches(
        self, answer: Callable[..., np.ndarray], queries: Doubles, k: int, weighting: str
    ) -> np.ndarray:
        batches = (
            queries[at : at + _QUERIES_AT_ONCE]
            for at in range(0, len(queries) or 1, _QUERIES_AT_ONCE)
        )
        return np.concatenate([answer(self.neighbours(b, k), k, weighting) for b in batches])


class Neighbours:
    """The nearest points of each query, with all that tie for the last place.

    Every method takes a `k` no greater than that of the search, and a `weighting` from `WEIGHTS`.
    """

    def __init__(self, vote: Vote, found: Nearest) -> None:
        self.vote = vote
        self.counts, self.points, self.distances, self.nearer, self.tied = found

    def shares(self, k: int, weighting: str = "uniform") -> Doubles:
        """Return each class's share of the vote, in an array (queries, classes)."""
        totals = self._totals(k, weighting)
        return totals / totals.sum(axis=1, keepdims=True)

    def predict(self, k: int, weighting: str = "uniform") -> np.ndarray:
        """Return each query's class, or for a numeric target its neighbours' weighted mean."""
        if not self.vote.numeric:
            return winners(self.shares(k, weighting), self.vote.class_sizes)
        sums, weights = self._totals(k, weighting).T
        return sums / weights

    def row_shares(self, k: int, weighting: str = "uniform") -> csr_array:
        """Return each training row's share of the vote, in a sparse array (queries, rows)."""
        starts, shape = (
            np.append(self._firsts, len(self.points)),
            (len(self.counts), len(self.vote.index.sizes)),
        )
        shares = (
            csr_array((self._votes(k, weighting), self.points, starts), shape) @ self.vote.members
        )
        shares.data /= np.repeat(shares.sum(axis=1), np.diff(shares.indptr))
        return shares

    def nearest(self, k: int) -> tuple[Doubles, Indices]:
        """Return the distances and numbers of exactly `k` rows, as arrays (queries, k).

        Of rows that tie for the last place, those with the lowest numbers are listed.
        """
        members = self.vote.members
        # No point supplies more than k rows, however many twins it stands for.
        sizes = np.minimum(self.vote.index.sizes[self.points], np.maximum(k - self.nearer, 0))
        entries = np.repeat(np.arange(len(sizes)), sizes)
        places = np.arange(len(entries)) - (np.cumsum(sizes) - sizes)[entries]
        rows = members.indices[members.indptr[self.points[entries]] + places]
        owners = self._owners[entries]
        # The entries come in order, so only rows that tie need sorting.
        order, tied = np.arange(len(entries)), np.flatnonzero(self.tied[entries] > 1)
        order[tied] = tied[np.lexsort((rows[tied], self.nearer[entries[tied]], owners[tied]))]
        firsts = np.searchsorted(owners, np.arange(len(self.counts)))
        listed = order[firsts[:, None] + np.arange(k)]
        return self.distances[entries[listed]], rows[listed].astype(np.int64)

    @cached_property
    def _owners(self) -> Indices:
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @cached_property
    def _firsts(self) -> Indices:
        return self.counts.cumsum() - self.counts

    def _totals(self, k: int, weighting: str) -> Doubles:
        totals = np.zeros((len(self.counts), self.vote.width))
        tally(self.counts, self.points, self._votes(k, weighting), *self.vote.tallies, totals)
        return totals

    def _votes(self, k: int, weighting: str) -> Doubles:
        """Return the vote of one row of each entry."""
        votes = np.minimum(np.maximum(k - self.nearer, 0) / self.tied, 1)
        if weighting != "uniform":
            distances, firsts, owners = self.distances, self._firsts, self._owners
            edges = np.maximum.reduceat(np.where(self.nearer <= k, distances, 0), firsts)
            votes *= WEIGHTS[weighting](distances, distances[firsts][owners], edges[owners])
        return votes


def conformal_bound(errors: Doubles, coverage: float) -> float:
    """Return what a new error stays within with probability `coverage`, given sorted ones."""
    return errors[min(len(errors), int(np.ceil((len(errors) + 1) * coverage))) - 1]


def winners(shares: Doubles, class_sizes: NDArray[np.number]) -> Indices:
    """Return the class with the greatest share in each row; of tied classes, the commonest."""
    leading = shares >= shares.max(axis=1, keepdims=True) - _TIED
    return np.where(leading, class_sizes, -1).argmax(axis=1)
