"""An accuracy or an error, with the figures that show whether it is any good."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from deap_metric.wording import quoted

MOST_CLASSES_SHOWN = 12


@dataclass(frozen=True)
class Scores:
    """How well some rows were classified. All figures are shares, from 0 to 1.

    Attributes
    ----------
    accuracy : float
    commonest_share : float
        The share of the rows in their commonest class: the accuracy of always guessing it.
    balanced_accuracy : float
        The mean of `recall`, in which a rare class counts as much as a common one.
    recall : dict of str to float
        For each class, the share of its rows that were classified correctly.
    """

    accuracy: float
    commonest_share: float
    balanced_accuracy: float
    recall: dict[str, float]

    @classmethod
    def of(cls, labels: ArrayLike, correct: ArrayLike) -> Self:
        """Score rows by their true labels, and by whether each was predicted correctly."""
        classes, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        hits = np.bincount(codes, correct)
        recall = hits / sizes
        return cls(
            accuracy=float(hits.sum() / len(codes)),
            commonest_share=float(sizes.max() / len(codes)),
            balanced_accuracy=float(recall.mean()),
            recall=dict(zip(map(str, classes), recall.tolist(), strict=True)),
        )

    def __str__(self) -> str:
        if len(self.recall) == 1:  # Guessing that class would be perfect, which says nothing.
            return f"{self.accuracy:.1%}."
        hardest = sorted(self.recall, key=self.recall.__getitem__)[:MOST_CLASSES_SHOWN]
        recalls = ", ".join(f"{quoted(name)} {self.recall[name]:.1%}" for name in hardest)
        return (
            f"{self.accuracy:.1%}, against {self.commonest_share:.1%} for guessing the commonest "
            f"class.\nBalanced accuracy: {self.balanced_accuracy:.1%}. "
            f"Recall, lowest first: {recalls}."
        )


@dataclass(frozen=True)
class Errors:
    """How well a number was predicted for some rows.

    Attributes
    ----------
    r2 : float
        The share of the variance that is explained: 0 for guessing the mean, and less for worse.
        NaN if all the true numbers are equal.
    mae : float
        The mean absolute error, in the target's units.
    guess_mae : float
        That of always guessing the rows' median, which no other constant beats.
    """

    r2: float
    mae: float
    guess_mae: float

    @classmethod
    def of(cls, truth: ArrayLike, predicted: ArrayLike) -> Self:
        """Score rows by their true and their predicted numbers."""
        numbers = np.asarray(truth, dtype=float)
        errors = np.asarray(predicted, dtype=float) - numbers
        return cls(
            r2=float(1 - np.square(errors).mean() / (numbers.var() or math.nan)),
            mae=float(np.abs(errors).mean()),
            guess_mae=float(np.abs(numbers - np.median(numbers)).mean()),
        )

    def __str__(self) -> str:
        if math.isnan(self.r2):
            return f"a mean absolute error of {amount(self.mae)}."
        return (
            f"R² {self.r2:.1%}, and a mean absolute error of {amount(self.mae)} against "
            f"{amount(self.guess_mae)} for guessing the median."
        )


def amount(number: float, sign: str = "") -> str:
    """Write a number in a target's units: to four digits, but a price or a count in full."""
    return format(number, f"{sign},.0f" if 1_000 <= abs(number) < 1e12 else f"{sign}z.4g")
