"""k-NN under an evolved metric, as a scikit-learn classifier."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import compute_class_weight

from deap_metric.errors import InputError, option
from deap_metric.io.scaling import Matrix
from deap_metric.metric.estimators.neighbours import EvolvedKNN
from deap_metric.metric.fitness.vote import winners
from deap_metric.metric.problem import Budget, Learned, Problem, Search


@dataclass(eq=False, repr=False)
class EvolvedKNNClassifier(ClassifierMixin, EvolvedKNN):
    """Classify by the nearest training rows under an evolved metric.

    By default a committee of evolved distances solves for the neighbours' weights, and gives
    calibrated probabilities. With a number for `n_neighbors` or `n_components`, a name for
    `weights`, another `genome` or fewer than 30 rows, it is plain k-NN under `components_`, and
    what is left at "auto" is chosen on held-out rows. Copies of a row count once, unless
    `n_neighbors` is a number.

    Parameters
    ----------
    n_neighbors : int or "auto", default "auto"
    weights : {"auto", "uniform", "distance", "linear", "quadratic"}, default "auto"
        "linear" falls from 1 at the query to 0 at the first row left out, and "quadratic" is its
        square. For plain k-NN, "auto" chooses between those two.
    class_weight : dict or "balanced", optional
        How much a row of each class counts, in the search and in the vote. "balanced" makes all
        classes count alike.
    **others
        As for `EvolvedMetric`, whose methods and attributes it has too.

    Attributes
    ----------
    classes_, class_sizes_ : ndarray
    n_neighbors_ : int
        For a committee, only how many rows `kneighbors` lists.
    weights_ : str
        "solved" for a committee.
    predictor_ : Committee or PlainKNN
        The encoded training rows, and how they predict.
    train_positions_ : ndarray
        The position in the training table of each of the predictor's rows.
    copies_ : ndarray of shape (copies, 2)
        The position of each row that was left out as a copy, and that of its original.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> EvolvedKNNClassifier(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    _: KW_ONLY
    class_weight: dict[Any, float] | str | None = None

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class. A tied vote goes to the commoner class."""
        positions = self.most_probable(self.predict_proba(X))
        return self.classes_[positions]

    def predict_proba(self, X: Any) -> Matrix:
        """Return each row's probability of each of `classes_`."""
        queries = self._encode(X)
        return self.predictor_.predict(queries, self.n_jobs)

    def most_probable(self, probabilities: Matrix) -> np.ndarray:
        """Return the position among `classes_` of what `predict` makes of these probabilities."""
        return winners(probabilities, self.class_sizes_)

    def _task(self) -> str:
        return "classification"

    def _as_labels(self, targets: np.ndarray) -> np.ndarray:
        return self.classes_[targets]

    def _learn(self, search: Search, problem: Problem, budget: Budget) -> Learned:
        if self.class_weight is not None:
            weights = self._class_weights(problem)[problem.targets]
            problem = replace(
                problem, weights=weights * (1 if problem.weights is None else problem.weights)
            )
        learned = super()._learn(search, problem, budget)
        weights = None if problem.weights is None else problem.weights[self.train_positions_]
        self.class_sizes_ = np.bincount(self.predictor_.targets, weights)
        return learned

    def _class_weights(self, problem: Problem) -> Matrix:
        counted = np.unique(problem.originals) if self.n_neighbors == "auto" else slice(None)
        labels = self.classes_[problem.targets[counted]]
        try:
            weights = compute_class_weight(self.class_weight, classes=self.classes_, y=labels)
            if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
                raise ValueError("A weight is negative, or all are zero.")
        except (TypeError, ValueError) as error:
            raise InputError(
                f'{option("class_weight")} is {self.class_weight!r}. Give "balanced", or a dict '
                f"from classes to weights. {error}"
            ) from error
        return weights
