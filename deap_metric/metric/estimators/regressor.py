"""k-NN under an evolved metric, as a scikit-learn regressor."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import RegressorMixin

from deap_metric.checks import check_number
from deap_metric.io.scaling import Matrix
from deap_metric.metric.estimators.neighbours import EvolvedKNN


@dataclass(eq=False, repr=False)
class EvolvedKNNRegressor(RegressorMixin, EvolvedKNN):
    """Predict a number from the nearest training rows under an evolved metric.

    Parameters
    ----------
    n_neighbors, weights
        As for `EvolvedKNNClassifier`.
    objective : {"r2", "mae"}, default "r2"
        What the linear map and a plain vote aim for. A committee always lowers the squared error.
    **others
        As for `EvolvedMetric`, whose methods and attributes it has too.

    Attributes
    ----------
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
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(400, random_state=0)
    >>> model = EvolvedKNNRegressor(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.75
    True
    >>> model.predict_interval(X[1::2]).shape
    (200, 2)
    """

    def predict(self, X: Any) -> Matrix:
        """Return a number for each row."""
        queries = self._encode(X)
        return self.predictor_.predict(queries, self.n_jobs)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Matrix:
        """Return a lower and an upper bound for each row, as an array of shape (n, 2).

        They hold the share `coverage` of new rows that are like the training rows. They come from
        the errors on rows that were held out in training.
        """
        queries = self._encode(X)
        check_number("coverage", coverage, 0.01, 0.999)
        return self.predictor_.interval(queries, coverage, self.n_jobs)

    def _task(self) -> str:
        return "regression"
