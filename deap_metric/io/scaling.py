"""Standardising that outliers cannot sway."""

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
    """Each feature's centre and weight, measured with wild values pulled in to `low` and `high`.

    A constant feature has the weight 0.
    """

    low: Matrix
    high: Matrix
    centre: Matrix
    weights: Matrix

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def measure(cls, X: Matrix) -> Self:
        """Measure the columns of `X`."""
        bottom, top = np.quantile(X, [_TAIL, 1 - _TAIL], axis=0, method="nearest")
        # Where the bulk is one value, the rest is all that the feature has to say.
        reach = np.where(top > bottom, _REACH * (top - bottom), np.inf)
        low, high = bottom - reach, top + reach
        tamed = X.clip(low, high)
        spreads = deviations(tamed)
        varies = spreads > np.finfo(float).tiny
        weights = np.divide(1.0, spreads, out=np.zeros_like(spreads), where=varies)
        return cls(low, high, tamed.mean(axis=0), weights)

    def standardise(self, X: Matrix) -> Matrix:
        """Centre and scale `X`."""
        with np.errstate(over="ignore", invalid="ignore"):
            rows = (X - self.centre) * self.weights
        require_standardised(rows)
        return rows

    def tame(self, X: Matrix) -> Matrix:
        """Standardise `X`, with wild values pulled in."""
        return self.standardise(X.clip(self.low, self.high))

    def on_standardised(self, matrix: Matrix) -> Matrix:
        """Rewrite a matrix for raw rows as one for standardised rows."""
        return np.divide(matrix, self.weights, out=np.zeros(matrix.shape), where=self.weights > 0)


def deviations(X: Matrix) -> Matrix:
    """Return each column's standard deviation: exactly 0 for a constant, and at any magnitude."""
    # Measured on [−1, 1], where squares neither overflow nor vanish. Powers of two scale exactly.
    _, exponents = np.frexp(np.abs(X).max(axis=0))
    scaled = np.ldexp(X, -exponents)
    scaled -= scaled[0].copy()
    return np.ldexp(scaled.std(axis=0), exponents)


def require_standardised(rows: Matrix, names: Sequence[str] | None = None) -> None:
    """Raise `InputError` if standardising overflowed in any column of `rows`."""
    finite = np.isfinite(rows).all(axis=0)
    if not finite.all():
        column = int(finite.argmin())
        raise InputError(
            f"Column {names[column] if names else column!r} holds values too large to standardise. "
            "If they stand for missing values, treat them as missing."
        )
