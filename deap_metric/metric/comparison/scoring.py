"""What a method predicted, and the score that a comparison ranks it by."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np

from deap_metric.errors import InputError, option
from deap_metric.metric.comparison.scores import amount
from deap_metric.wording import suggestion

Responses = dict[str, np.ndarray]
"""The output for some rows of "predict", and perhaps "predict_proba" or "decision_function"."""

# The objectives' short names, where scikit-learn has a longer one.
_LONG_NAMES = {
    "balanced": "balanced_accuracy",
    "mcc": "matthews_corrcoef",
    "mae": "neg_mean_absolute_error",
}
_LABELS = {"r2": "R²", "neg_mean_absolute_error": "negated MAE", "matthews_corrcoef": "MCC"}
_UNBOUNDED = ("neg_", "positive_likelihood", "mutual_info")


@dataclass(frozen=True, eq=False)
class Predictions:
    """Test rows' true targets, and a method's responses to them.

    Attributes
    ----------
    truth : ndarray
        Positions in `classes`, as the predictions are, or numbers.
    responses : dict
    classes : ndarray
        Empty for a number to predict.
    """

    truth: np.ndarray
    responses: Responses
    classes: np.ndarray

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put the rows of several folds one after another."""
        first, truth = parts[0], np.concatenate([part.truth for part in parts])
        joined = {key: np.concatenate([p.responses[key] for p in parts]) for key in first.responses}
        return cls(truth, joined, first.classes)

    def take(self, rows: np.ndarray) -> Self:
        """Return the rows that a mask or positions select."""
        responses = {key: values[rows] for key, values in self.responses.items()}
        return replace(self, truth=self.truth[rows], responses=responses)

    @property
    def predicted(self) -> np.ndarray:
        """Each row's predicted class or number."""
        return self.responses["predict"]

    @property
    def correct(self) -> np.ndarray:
        """Whether each row's class was predicted."""
        return self.predicted == self.truth

    @property
    def losses(self) -> np.ndarray:
        """Each row's loss, of which the mean is 1 less the accuracy or R²."""
        if len(self.classes):
            return 1.0 - self.correct
        return np.square(self.predicted - self.truth) / (self.truth.var() or math.nan)


@dataclass(frozen=True)
class Scoring:
    """A score for predictions, of which more is better.

    Attributes
    ----------
    name : str
    scorer : callable or None
        A scikit-learn scorer. None stands for accuracy or R², which need no slow import.
    is_share : bool
        Whether the score is at most 1, and so is shown in percent.
    """

    name: str
    scorer: Callable[..., float] | None = None
    is_share: bool = True

    @classmethod
    def of(cls, scoring: Any, numeric: bool) -> Self:
        """Read what a user gave as `scoring`, for a number to predict or for classes."""
        default = "r2" if numeric else "accuracy"
        if scoring is None or (isinstance(scoring, str) and scoring == default):
            return cls(default)
        from sklearn import metrics

        if callable(scoring):
            name = getattr(scoring, "__name__", "score")
            parameters = inspect.signature(scoring).parameters.values()
            needed = [p for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
            # A scorer takes an estimator, X and y. A metric takes the true and predicted targets.
            return cls(name, metrics.make_scorer(scoring) if len(needed) == 2 else scoring, False)
        if scoring == "kappa":
            return cls("kappa", metrics.make_scorer(metrics.cohen_kappa_score))
        name, known = _LONG_NAMES.get(str(scoring), str(scoring)), metrics.get_scorer_names()
        if name not in known:
            raise InputError(
                f"{option('scoring')} is {scoring!r}. Give the name of one of scikit-learn's "
                f"scorers, such as f1_macro, roc_auc or r2. {suggestion(name, known)}".rstrip()
            )
        return cls(name, metrics.get_scorer(name), not name.startswith(_UNBOUNDED))

    def __call__(self, predictions: Predictions) -> float:
        """Score some rows. The result is NaN where they are too few, or lack a class it needs."""
        if self.scorer and len(predictions.truth) == 1:
            return math.nan
        try:
            return self.strictly(predictions)
        except InputError:
            return math.nan

    def over_folds(self, folds: Sequence[Predictions]) -> float:
        """Return the mean of the folds' scores, or if some fold has none, the score of all rows."""
        mean = float(np.mean([self(fold) for fold in folds]))
        return self.strictly(Predictions.join(folds)) if math.isnan(mean) else mean

    def strictly(self, predictions: Predictions) -> float:
        """Score some rows, or raise `InputError` with the scorer's reason."""
        truth, classes = predictions.truth, predictions.classes
        if self.scorer is None:
            return float(
                predictions.correct.mean() if len(classes) else 1 - predictions.losses.mean()
            )
        labels = classes[truth] if len(classes) else truth
        try:
            return float(self.scorer(_replay(predictions), np.zeros((len(truth), 1)), labels))
        except (ValueError, AttributeError) as error:
            raise InputError(
                f"{self.label} cannot score these predictions: {str(error).rstrip('.')}. "
                f"Choose another {option('scoring')}."
            ) from error

    @property
    def label(self) -> str:
        """The score's name in a table or a plot."""
        return _LABELS.get(self.name, self.name.replace("_", " "))

    @property
    def unit(self) -> int:
        """What a score is multiplied by to be shown."""
        return 100 if self.is_share else 1

    def text(self, score: float, sign: str = "") -> str:
        """Write a score, or with `sign` "+" a difference."""
        return format(100 * score, f"{sign}z.1f") if self.is_share else amount(score, sign)

    def stated(self, score: float) -> str:
        """Write a score for a sentence, with its percent sign if it is a share."""
        return self.text(score) + ("%" if self.is_share else "")


def _replay(predictions: Predictions) -> Any:
    """Return a stand-in for the fitted model, which gives a scorer the responses on record."""
    classes, responses = predictions.classes, dict(predictions.responses)
    model = _stand_in(numeric=not len(classes))()
    if len(classes):
        model.classes_, responses["predict"] = classes, classes[predictions.predicted]
    for name, values in responses.items():
        setattr(model, name, _answering(name, values))
    return model


def _answering(name: str, values: np.ndarray) -> Callable[[Any], np.ndarray]:
    def answer(X: Any) -> np.ndarray:
        return values

    answer.__name__ = name  # A scorer tells probabilities from labels by the method's name.
    return answer


@cache
def _stand_in(numeric: bool) -> type:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

    return type("Model", (RegressorMixin if numeric else ClassifierMixin, BaseEstimator), {})
