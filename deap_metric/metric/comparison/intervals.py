"""95% intervals for a held-out score, and for its paired difference between two methods.

Two things make a score uncertain: how few the test rows are, and how much the folds disagree.
Each gives an interval, and the one reported spans both. A row that repeated folds test several
times is still one row, and counts by its mean outcome. Accuracy has formulas for the rows. Any
other score is jackknifed: it is computed again without each of some blocks of consecutive rows.
So is accuracy if the rows depend on each other, which `dependence` finds out.

References
----------
Wilson (1927). Probable inference, the law of succession, and statistical inference.
Agresti and Min (2005). Simple improved confidence intervals for comparing matched proportions.
Nadeau and Bengio (2003). Inference for the generalization error.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri, stdtrit

Interval = tuple[float, float]
Outcomes = Sequence[NDArray[np.bool_]]
"""For each fold, whether each of its test rows was predicted correctly."""

_Z = float(ndtri(0.975))


class Estimate(NamedTuple):
    """A mean, its standard error, and the degrees of freedom of its t distribution."""

    mean: float
    error: float
    freedom: float

    @classmethod
    def over_folds(cls, scores: ArrayLike, test_to_train: float) -> Self:
        """Estimate from folds, with Nadeau and Bengio's correction for their shared rows.

        With a `test_to_train` of 0, the scores are taken to be independent.
        """
        values = np.ravel(scores)
        if len(values) < 2:
            return cls(float(values[0]), 0.0, 0)
        variance = values.var(ddof=1) * (1 / len(values) + test_to_train)
        return cls(float(values.mean()), math.sqrt(variance), len(values) - 1)

    @classmethod
    def over_blocks(cls, score: float, without_each: np.ndarray) -> Self:
        """Estimate by the jackknife, from the score and from its value without each block."""
        values = without_each[np.isfinite(without_each)]
        freedom = max(0, len(values) - 1)
        return cls(score, math.sqrt(values.var() * freedom) if freedom else math.inf, freedom)

    def with_error_of(self, other: "Estimate") -> Self:
        """Add an independent error, with Welch and Satterthwaite's degrees of freedom."""
        variance = self.error**2 + other.error**2
        parts = sum(part.error**4 / part.freedom for part in (self, other) if part.freedom)
        freedom = variance**2 / parts if parts and self.freedom else self.freedom
        return self._replace(error=math.sqrt(variance), freedom=freedom)

    @property
    def interval(self) -> Interval:
        """The 95% interval."""
        margin = float(stdtrit(max(1, self.freedom), 0.975)) * self.error
        return self.mean - margin, self.mean + margin


def accuracy_interval(outcomes: Outcomes, rows: float, test_to_train: float) -> Interval:
    """Span Wilson's interval over the distinct test `rows` and the t interval over the folds."""
    hits = rows * float(np.concatenate(outcomes).mean())
    centre = (hits + _Z**2 / 2) / (rows + _Z**2)
    margin = _Z * math.sqrt(hits * (1 - hits / rows) + _Z**2 / 4) / (rows + _Z**2)
    scores = [correct.mean() for correct in outcomes]
    low, high = span((centre - margin, centre + margin), scores, test_to_train)
    return max(low, 0.0), min(high, 1.0)


def difference_interval(
    outcomes: Outcomes, baseline: Outcomes, rows: int, test_to_train: float
) -> Interval:
    """Span Agresti and Min's interval over the test `rows` and the t interval over the folds."""
    changes = [a.astype(np.int8) - b for a, b in zip(outcomes, baseline, strict=True)]
    pooled = np.concatenate(changes)
    # Half a row is added to each of the four cells, so agreement on a few rows is not certainty.
    gains, losses = (rows * float(np.mean(pooled == sign)) + 0.5 for sign in (1, -1))
    total = rows + 2
    centre = (gains - losses) / total
    margin = _Z * math.sqrt(gains + losses - (gains - losses) ** 2 / total) / total
    scores = [change.mean() for change in changes]
    low, high = span((centre - margin, centre + margin), scores, test_to_train)
    return max(low, -1.0), min(high, 1.0)


def span(by_rows: Interval, scores: ArrayLike, test_to_train: float) -> Interval:
    """Widen an interval over the rows to hold that over the folds, if each fold has a score."""
    low, high = Estimate.over_folds(scores, test_to_train).interval
    return float(np.fmin(by_rows[0], low)), float(np.fmax(by_rows[1], high))
