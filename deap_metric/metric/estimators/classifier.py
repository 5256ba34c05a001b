"""k-NN under an evolved metric, as a scikit-learn classifier."""

from collections.abc import Iterator
from copy import copy
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from deap_metric.checks import check_choice, check_count
from deap_metric.io.scaling import Matrix
from deap_metric.kernels.knn.neighbours import kneighbors
from deap_metric.metric.estimators.old_vote import (
    CANDIDATE_KS,
    CANDIDATE_WEIGHTS,
    WEIGHTS,
    Neighbours,
    Trial,
    best_vote,
)
from deap_metric.metric.estimators.transformer import EvolvedMetric, Learned
from deap_metric.metric.search.fitness import class_weights
from deap_metric.metric.search.splits import folds_and_blocks

_QUERIES_AT_ONCE = 2**17
# With more rows the folds' matrices agree, and sharing the vote only slows predictions.
_MOST_ROWS_TO_SHARE = 1000


@dataclass(eq=False, repr=False)
class EvolvedKNNClassifier(ClassifierMixin, EvolvedMetric):
    """Classify by k-NN under an evolved metric. Features need no scaling.

    By default k and the weights are chosen on rows that the matrices were not trained on. On up
    to 1,000 rows the search's matrices, one a fold, then share the vote. Otherwise, or with a
    number for `n_neighbors`, it is plain k-NN under `components_`.

    Parameters
    ----------
    n_neighbors : int or "auto", default "auto"
    weights : {"auto", "uniform", "distance", "linear", "quadratic"}, default "auto"
        "linear" falls from 1 at the query to 0 at the first row left out, and "quadratic" is its
        square. "auto" chooses between those two.
    **others
        As for `EvolvedMetric`, whose methods and attributes it has too.

    Attributes
    ----------
    classes_ : ndarray
    n_neighbors_ : int
    weights_ : str
    voters_ : ndarray of shape (voters, n_components, n_features)
        The matrices that share the vote.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> EvolvedKNNClassifier(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    _: KW_ONLY
    n_neighbors: int | str = "auto"
    weights: str = "auto"

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each row's class."""
        shares = self.predict_proba(X)
        return self.classes_[shares.argmax(axis=1)]

    def predict_proba(self, X: ArrayLike) -> Matrix:
        """Return each row's share of the vote for each of `classes_`."""
        X = self._check_rows(X)
        k, shares = self.n_neighbors_, np.zeros((len(X), len(self.classes_)))
        for matrix in self.voters_:
            train = self.train_rows_ @ matrix.T
            for batch in gen_batches(len(X), _QUERIES_AT_ONCE):
                queries = X[batch] @ matrix.T
                found = Neighbours.find(train, self.train_labels_, queries, k, self.n_jobs)
                shares[batch] += found.shares(k, self.weights_, len(self.classes_))
        return shares / len(self.voters_)

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[Matrix, np.ndarray] | np.ndarray:
        """Find the nearest training rows under `components_`.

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
        k = self.n_neighbors_ if n_neighbors is None else n_neighbors
        train = self.train_rows_ @ self.components_.T
        check_count("n_neighbors", k, 1, len(train) - (X is None))
        if X is None:
            own = np.argsort(self.train_order_)
            distances, found = kneighbors(train, train[own], k + 1, self.n_jobs)
            others = np.argsort(found == own[:, None], axis=1, kind="stable")[:, :k]
            distances = np.take_along_axis(distances, others, axis=1)
            found = np.take_along_axis(found, others, axis=1)
        else:
            queries = self._check_rows(X) @ self.components_.T
            distances, found = kneighbors(train, queries, k, self.n_jobs)
        indices = self.train_order_[found]
        return (distances, indices) if return_distance else indices

    def _learn(self, X: Any, y: Any, groups: Any) -> None:
        X, labels, classes = self._check_training(X, y)
        ks, weights = self._candidate_votes(len(X))
        order = _tie_order(len(X))
        must_choose = len(ks) * len(weights) > 1
        if must_choose and self.genome != "auto":
            learned = self._search_with_rows_held_out(X, labels, groups, ks[0])
        else:
            learned = self._search(X, labels, groups, ks[0])
        vote = ks[0], weights[0]
        if must_choose:
            trials = self._trials(learned, X, labels, ks[-1])
            vote = best_vote(trials, ks, weights, len(classes))

        self._adopt(learned, X)
        self.n_neighbors_, self.weights_ = vote
        shared = (
            self.genome == "auto" and self.n_neighbors == "auto" and len(X) <= _MOST_ROWS_TO_SHARE
        )
        self.voters_: Any = learned.by_fold if shared else learned.matrix[None]
        self.classes_ = classes
        self.train_order_, self.train_rows_, self.train_labels_ = order, X[order], labels[order]

    def _candidate_votes(self, row_count: int) -> tuple[list[int], tuple[str, ...]]:
        check_choice("weights", self.weights, ("auto", *WEIGHTS))
        if self.n_neighbors == "auto":
            ks = [k for k in CANDIDATE_KS if k <= row_count // 2]
        else:
            check_count("n_neighbors", self.n_neighbors, 1, row_count)
            ks = [int(self.n_neighbors)]
        if self.weights != "auto":
            return ks, (self.weights,)
        return ks, (CANDIDATE_WEIGHTS if ks[-1] > 1 else ("uniform",))

    def _search_with_rows_held_out(
        self, X: Matrix, labels: np.ndarray, groups: Any, k: int
    ) -> Learned:
        """Run the thesis's search on all rows, and once more without one fold, to try votes on."""
        learned = self._search(X, labels, groups, k)
        # A count says nothing of which rows belong together, and an iterator is now used up.
        cv = None if isinstance(self.cv, Integral | str | Iterator) else self.cv
        folds, blocks = folds_and_blocks(labels, cv, groups)
        kept = folds != 0
        if np.ptp(labels[kept]) == 0:  # One class is nothing to search on.
            by_fold = learned.matrix
        else:
            rehearsal = copy(self).set_params(cv=None, callback=None, checkpoint=None)
            apart = blocks[kept] if np.ptp(blocks[kept]) else None
            affordable = min(k, int(kept.sum()) // 2)
            by_fold = rehearsal._search(X[kept], labels[kept], apart, affordable).matrix
        return learned._replace(by_fold=by_fold[None], rows=np.arange(len(X)), folds=folds)

    def _trials(self, learned: Learned, X: Matrix, labels: np.ndarray, k: int) -> list[Trial]:
        """Find the neighbours of each fold's rows, under the matrix that never saw them."""
        assert (
            learned.by_fold is not None and learned.rows is not None and learned.folds is not None
        )
        order = _tie_order(len(learned.rows))
        rows, folds = learned.rows[order], learned.folds[order]
        X, labels = X[rows], labels[rows]
        importance = class_weights(labels, self.objective)
        trials = []
        for fold, matrix in enumerate(learned.by_fold):
            points, held = X @ matrix.T, folds == fold
            found = Neighbours.find(points[~held], labels[~held], points[held], k, self.n_jobs)
            trials.append(Trial(found, labels[held], importance[held]))
        return trials


def _tie_order(row_count: int) -> np.ndarray:
    """Return the order in which equally near rows vote.

    In the order of a table sorted by class, the first class would win every tie.
    """
    return np.random.default_rng(0).permutation(row_count)
