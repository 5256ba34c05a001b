"""The one way to standardise features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from deap_metric.errors import InputError

Matrix = NDArray[np.float64]

_TAIL = 0.02
# How far outside the bulk of a column a value may lie, in widths of that bulk.
_REACH = 10.0


@dataclass(frozen=True)
class Scaling:
    """Each feature's mean and standard deviation.

    Attributes
    ----------
    low, high : ndarray of shape (d,)
        The bounds to which outliers were pulled in before measuring.
    centre : ndarray of shape (d,)
    spreads : ndarray of shape (d,)
        Exactly 0 for a constant feature, which standardises to 0 in any row.
    """

    low: Matrix
    high: Matrix
    centre: Matrix
    spreads: Matrix

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def measure(cls, X: Matrix, *, winsorise: bool = True) -> Self:
        """Measure the columns of `X`. With `winsorise`, a few wild values cannot sway them."""
        high = np.full(X.shape[1], np.inf)
        low = -high
        if winsorise:
            bottom, top = np.quantile(X, [_TAIL, 1 - _TAIL], axis=0, method="nearest")
            # Where the bulk is one value, the rest is all that the feature has to say.
            reach = np.where(top > bottom, _REACH * (top - bottom), np.inf)
            low, high = bottom - reach, top + reach
            X = X.clip(low, high)
        spreads = _deviations(X)
        return cls(low, high, X.mean(axis=0), spreads * (spreads > np.finfo(float).tiny))

    @property
    def weights(self) -> Matrix:
        """The diagonal matrix that standardises: 1 / spread, or 0 for a constant feature."""
        return (self.spreads > 0) / np.where(self.spreads > 0, self.spreads, 1.0)

    @np.errstate(over="ignore", invalid="ignore")
    def standardise(self, X: Matrix, names: Sequence[str] | None = None) -> Matrix:
        """Centre and scale `X`, whose columns an error calls `names`."""
        rows = (X - self.centre) / np.where(self.spreads > 0, self.spreads, np.inf)
        if not (finite := np.isfinite(rows).all(axis=0)).all():
            column = int(finite.argmin())
            raise InputError(
                f"Column {names[column] if names else column!r} holds values too large to "
                "standardise. If they stand for missing values, treat them as missing."
            )
        return rows

    def winsorise(self, X: Matrix) -> Matrix:
        """Standardise `X`, with outliers pulled in to `low` and `high`."""
        return self.standardise(X.clip(self.low, self.high))

    def on_standardised(self, matrix: Matrix) -> Matrix:
        """Rewrite a matrix for raw rows as one for standardised rows."""
        return matrix * self.spreads


def _deviations(X: Matrix) -> Matrix:
    """Return each column's standard deviation: exactly 0 for a constant, and at any magnitude."""
    # Measured on [−1, 1], where squares neither overflow nor vanish. Powers of two scale exactly.
    _, exponents = np.frexp(np.abs(X).max(axis=0))
    scaled = np.ldexp(X, -exponents)
    scaled -= scaled[0].copy()
    return np.ldexp(scaled.std(axis=0), exponents)
