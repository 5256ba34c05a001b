"""What the classifier and the regressor share: training rows, and their part in a prediction."""

from dataclasses import KW_ONLY, dataclass, replace
from itertools import pairwise, product
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from deap_metric.checks import check_choice, check_count
from deap_metric.io.scaling import Matrix
from deap_metric.io.table import Table
from deap_metric.metric.estimators.predictors import Predictor, choose_knn, rehearse
from deap_metric.metric.estimators.transformer import EvolvedMetric
from deap_metric.metric.fitness.vote import WEIGHTS
from deap_metric.metric.problem import Budget, Learned, Problem, Search
from deap_metric.metric.search.committee import evolve_committee
from deap_metric.metric.search.splits import without_copies

_CANDIDATE_KS = (1, 2, 3, 5, 8, 12, 20, 32, 64)
# With fewer rows, the held-out folds cannot tell a committee how far to trust its members.
_FEWEST_ROWS_TO_SOLVE = 30
# For each of these, every member of a committee holds a share for each row of a cell.
_QUERIES_EXPLAINED = 4096


@dataclass(eq=False, repr=False)
class EvolvedKNN(EvolvedMetric):
    """The base of `EvolvedKNNClassifier` and `EvolvedKNNRegressor`, which explain its fields."""

    _: KW_ONLY
    n_neighbors: int | str = "auto"
    weights: str = "auto"

    @classmethod
    def from_matrix(
        cls, matrix: Any, n_neighbors: int | str = 1, weights: str = "uniform", **parameters: Any
    ) -> Self:
        """Return an unfitted k-NN whose `fit` keeps a matrix as it is, and takes in the rows.

        Parameters
        ----------
        matrix : array of shape (r, d), or any individual that a toolbox evolved
            M, for the rows that `fit` will be given, in their units. A vector is a diagonal.
        n_neighbors, weights, **parameters
            As for the class. The defaults vote as `KNNFitness` does.
        """
        return super().from_matrix(matrix, n_neighbors=n_neighbors, weights=weights, **parameters)

    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[Matrix, np.ndarray] | np.ndarray:
        """Find the nearest training rows under the distance that votes.

        Parameters
        ----------
        X : array-like, optional
            By default the training rows, none of which is then its own neighbour.
        n_neighbors : int, default `n_neighbors_`
        return_distance : bool, default True

        Returns
        -------
        distances, indices : ndarray of shape (n, n_neighbors)
            Nearest first. Without `return_distance`, the indices alone.
        """
        check_is_fitted(self)
        predictor, k = self.predictor_, self.n_neighbors_ if n_neighbors is None else n_neighbors
        check_count("n_neighbors", k, 1, len(predictor.rows) - (X is None))
        if X is None:
            originals = np.empty(len(predictor.rows) + len(self.copies_), np.intp)
            originals[self.train_positions_] = self.train_positions_
            originals[self.copies_[:, 0]] = self.copies_[:, 1]
            own = np.searchsorted(self.train_positions_, originals)
            distances, found = predictor.nearest(predictor.rows[own], k + 1, self.n_jobs)
            others = np.argsort(found == own[:, None], axis=1, kind="stable")[:, :k]
            distances, found = (np.take_along_axis(a, others, axis=1) for a in (distances, found))
        else:
            distances, found = predictor.nearest(self._encode(X), k, self.n_jobs)
        indices = self.train_positions_[found]
        return (distances, indices) if return_distance else indices

    def explain(self, X: Any, top: int | None = None) -> pd.DataFrame:
        """List the training rows behind each prediction, the weightiest first.

        A row's shares sum to 1. A regressor predicts the sum of share × target, and a classifier
        the target whose shares add up to most. Those sums are the probabilities of plain k-NN.
        A committee's shares may be negative, and its probabilities are the softmax of the sums
        times ``predictor_.sharpness``.

        Parameters
        ----------
        X : array or frame
        top : int, optional
            How many training rows to list for each row. By default all that have a share,
            which for a committee is up to a few thousand.

        Returns
        -------
        pandas.DataFrame
            With the columns `row` and `neighbour`, which are positions in `X` and in the training
            table, and the neighbour's `distance`, `target` and `share`. If the training frame had
            an index of its own, `index` gives the neighbour's label in it.
        """
        queries = self._encode(X)
        if top is not None:
            check_count("top", top)
        # A committee solves a cell again in each batch that needs it, so like rows go together.
        order = np.argsort(queries @ self.components_[0], kind="stable")
        parts = []
        for batch in gen_batches(len(queries), _QUERIES_EXPLAINED):
            waiting = order[batch]
            for run in self.predictor_.shares(queries[waiting], self.n_jobs):
                asking, waiting = np.split(waiting, [run.shape[0]])
                parts.append(self._explain(queries, asking, run, top))
        pairs = [np.concatenate(values) for values in zip(*parts, strict=True)]
        rows, found, distances, shares = pairs
        listing = np.lexsort((distances, -np.abs(shares).round(12), rows))
        rows, found, distances, shares = (values[listing] for values in pairs)
        columns = {"row": rows, "neighbour": self.train_positions_[found]}
        if self.train_index_ is not None:
            columns["index"] = self.train_index_[found]
        targets = self._as_labels(self.predictor_.targets[found])
        return pd.DataFrame({**columns, "distance": distances, "target": targets, "share": shares})

    def _explain(
        self, queries: Matrix, asking: np.ndarray, shares: csr_array, top: int | None
    ) -> list[np.ndarray]:
        """Return the query, the training row, the distance and the share of each listed pair."""
        shares.eliminate_zeros()
        kept = []
        for start, end in pairwise(shares.indptr):
            sizes = np.abs(shares.data[start:end])
            least = np.partition(sizes, -top)[-top] if top and top < len(sizes) else 0
            large = start + np.flatnonzero(sizes >= least)
            kept.append(large[np.lexsort((shares.indices[large], -sizes[large - start]))][:top])
        counts, entries = np.array(list(map(len, kept))), np.concatenate(kept)
        # Lists differ in length, so the short ones are padded with the first training row.
        listed = np.arange(counts.max()) < counts[:, None]
        padded = np.zeros(listed.shape, np.intp)
        padded[listed] = shares.indices[entries]
        distances = self.predictor_.distances(queries[asking], padded)[listed]
        return [asking.repeat(counts), padded[listed], distances, shares.data[entries]]

    def _wants_committee(self) -> bool:
        """Whoever fixes the vote or the dimension asks for plain k-NN."""
        return self.n_neighbors == self.weights == "auto" and self.n_components is None

    def _as_labels(self, targets: np.ndarray) -> np.ndarray:
        """Return the predictor's targets as the user gave them."""
        return targets

    def _fit(self, table: Table, sample_weight: Any) -> None:
        check_choice("weights", self.weights, ("auto", *WEIGHTS))
        super()._fit(table, sample_weight)
        index = getattr(table.features, "index", None)
        self.train_index_: np.ndarray | None = None
        if index is not None and not index.equals(pd.RangeIndex(len(table))):
            labels = index if index.dtype.kind in "iuf" else index.map(str)
            self.train_index_ = labels.to_numpy()[self.train_positions_]

    def _learn(self, search: Search, problem: Problem, budget: Budget) -> Learned:
        # A k that the user gave counts rows as they stand, like scikit-learn's.
        chooses_k = self.n_neighbors == "auto"
        positions, held = (
            without_copies(problem) if chooses_k else (np.arange(len(problem.rows)), problem)
        )
        voters = int(np.count_nonzero(held.importance))
        check_count("n_neighbors", problem.k, 1, voters)
        ks = [k for k in _CANDIDATE_KS if k <= max(1, voters // 2)] if chooses_k else [problem.k]
        weightings = ("linear", "quadratic") if ks[-1] > 1 else ("uniform",)
        votes = list(product(ks, weightings if self.weights == "auto" else [self.weights]))

        learned = search(problem, budget)
        by_fold = learned.by_fold
        if by_fold is None and (len(votes) > 1 or problem.numeric):
            by_fold = rehearse(search, problem, budget)
        if by_fold is not None:
            by_fold = by_fold._replace(rows=np.searchsorted(positions, by_fold.rows))
        on_held = replace(learned, by_fold=by_fold)
        # A search that holds out no folds was asked for its kind of matrix, and so for plain k-NN.
        solves = self._wants_committee() and learned.by_fold and voters >= _FEWEST_ROWS_TO_SOLVE
        self.predictor_: Predictor = (
            evolve_committee(held, budget, on_held)
            if solves
            else choose_knn(held, budget, on_held, votes)
        )
        self.n_neighbors_, self.weights_ = self.predictor_.k, self.predictor_.weighting
        copies = np.delete(np.arange(len(problem.rows)), positions)
        self.train_positions_, self.copies_ = positions, np.c_[copies, problem.originals[copies]]
        return learned
