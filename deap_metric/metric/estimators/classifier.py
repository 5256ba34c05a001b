"""k-NN under an evolved metric, as a scikit-learn classifier."""

from dataclasses import KW_ONLY, dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from deap_metric.checks import check_choice, check_count
from deap_metric.io.scaling import Matrix
from deap_metric.metric.estimators.predictors import PlainKNN, best_vote, rehearse
from deap_metric.metric.estimators.transformer import EvolvedMetric
from deap_metric.metric.fitness.vote import WEIGHTS, winners
from deap_metric.metric.problem import Budget, Learned, Problem, Search

_CANDIDATE_KS = (1, 2, 3, 5, 8, 12, 20, 32, 64)
# With more rows the folds' matrices agree, and sharing the vote only slows predictions.
_MOST_ROWS_TO_SHARE = 1000


@dataclass(eq=False, repr=False)
class EvolvedKNNClassifier(ClassifierMixin, EvolvedMetric):
    """Classify by k-NN under an evolved metric. Features need no scaling.

    By default k and the weights are chosen on rows that the matrices were not trained on. On up
    to 1,000 rows the search's matrices, one a fold, then share the vote. Otherwise, or with a
    number for `n_neighbors`, it is plain k-NN under `components_`. Copies of a row count once,
    unless `n_neighbors` is a number.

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
    classes_, class_sizes_ : ndarray
    n_neighbors_ : int
    weights_ : str
    predictor_ : PlainKNN
        The encoded training rows, and how they vote.
    train_positions_ : ndarray of shape (n_samples,)
        Where each training row is among the predictor's. Copies of a row share one position.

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
        """Return each row's class. A tied vote goes to the commoner class."""
        positions = self.most_probable(self.predict_proba(X))
        return self.classes_[positions]

    def most_probable(self, probabilities: Matrix) -> np.ndarray:
        """Return the position among `classes_` of what `predict` makes of these probabilities."""
        return winners(probabilities, self.class_sizes_)

    def predict_proba(self, X: ArrayLike) -> Matrix:
        """Return each row's share of the vote for each of `classes_`."""
        queries = self._encode(X)
        return self.predictor_.predict(queries, self.n_jobs)

    def kneighbors(
        self,
        X: ArrayLike | None = None,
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
            own = self.train_positions_
            distances, found = predictor.nearest(predictor.rows[own], k + 1, self.n_jobs)
            others = np.argsort(found == own[:, None], axis=1, kind="stable")[:, :k]
            distances, found = (np.take_along_axis(a, others, axis=1) for a in (distances, found))
        else:
            distances, found = predictor.nearest(self._encode(X), k, self.n_jobs)
        indices = np.unique(self.train_positions_, return_index=True)[1][found]
        return (distances, indices) if return_distance else indices

    def _learn(self, search: Search, problem: Problem, budget: Budget) -> Learned:
        check_choice("weights", self.weights, ("auto", *WEIGHTS))
        # A k that the user gave counts rows as they stand, like scikit-learn's.
        chooses_k = self.n_neighbors == "auto"
        originals = problem.originals if chooses_k else np.arange(len(problem.rows))
        kept, self.train_positions_ = np.unique(originals, return_inverse=True)
        check_count("n_neighbors", problem.k, 1, len(kept))
        ks = [k for k in _CANDIDATE_KS if k <= len(kept) // 2] if chooses_k else [problem.k]
        weightings = ("linear", "quadratic") if ks[-1] > 1 else ("uniform",)
        votes = list(product(ks, weightings if self.weights == "auto" else [self.weights]))

        learned = search(problem, budget)
        vote, voters = votes[0], learned.matrix[None]
        if len(votes) > 1:
            by_fold = learned.by_fold or rehearse(search, problem, budget)
            vote = best_vote(problem, by_fold, votes, self.n_jobs)
        if learned.by_fold and chooses_k and len(kept) <= _MOST_ROWS_TO_SHARE:
            voters = learned.by_fold.matrices
        self.n_neighbors_, self.weights_ = vote
        self.class_sizes_ = np.bincount(problem.targets[kept])
        self.predictor_ = PlainKNN(problem.rows[kept], problem.targets[kept], voters, *vote)
        return learned
