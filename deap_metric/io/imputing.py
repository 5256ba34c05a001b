"""Predict a missing number from the other numbers in its row.

A learned distance leans on how columns vary together, and a median in one of them breaks that.
The columns are taken to be jointly normal, and a gap gets its conditional mean.

References
----------
Dempster, Laird and Rubin (1977). Maximum likelihood from incomplete data via the EM algorithm.
Journal of the Royal Statistical Society B 39, 1-38.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from deap_metric.io.ranges import column_quantiles, evenly_spaced
from deap_metric.io.scaling import Matrix, Scaling

MOST_COLUMNS = 128
_FEWEST_ROWS = 30
_TAIL = 0.02
_EM_STEPS = 4
_CELLS_AT_ONCE = 1 << 20


@dataclass(frozen=True, eq=False)
class Imputer:
    """A normal distribution of the columns, fitted to their winsorised values.

    Attributes
    ----------
    low, high : ndarray of shape (d,)
        The bounds of the values that predict, and of those predicted.
    centre, spreads : ndarray of shape (d,)
        A column with a spread of 0 takes no part.
    precision : ndarray of shape (d, d)
        The inverse of the standardised columns' covariance.
    """

    low: Matrix
    high: Matrix
    centre: Matrix
    spreads: Matrix
    precision: Matrix

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def fit(cls, numbers: Matrix) -> Self | None:
        """Fit rows that have NaN for gaps, unless they are too few or too wide."""
        rows = evenly_spaced(numbers)
        count, width = rows.shape
        if count < _FEWEST_ROWS or not 1 < width <= MOST_COLUMNS:
            return None
        bottom, middle, top = np.nan_to_num(column_quantiles(rows, [_TAIL, 0.5, 1 - _TAIL]))
        low = np.fmax(bottom - (top - bottom), np.fmin.reduce(rows))
        high = np.fmin(top + (top - bottom), np.fmax.reduce(rows))
        gaps = np.isnan(rows)
        scaling = Scaling.measure(np.where(gaps, middle, rows.clip(low, high)), winsorise=False)
        if not np.isfinite([low, high, scaling.centre, scaling.spreads]).all():
            return None
        imputer = cls(low, high, scaling.centre, scaling.spreads, np.eye(width))
        # The fewer rows a column has, the more its correlations are shrunk.
        ridge = np.diag(0.002 + 0.25 * width / (1 + count - gaps.sum(axis=0)))
        for _ in range(_EM_STEPS if gaps.any() else 1):
            filled = imputer._conditional_means(rows)
            imputer = replace(imputer, precision=np.linalg.inv(filled.T @ filled / count + ridge))
        return imputer

    def fill(self, numbers: Matrix) -> Matrix:
        """Return the rows with a prediction in each gap, within the bounds of its column."""
        gaps = np.isnan(numbers)
        rows, filled = gaps.any(axis=1), numbers.copy()
        means = self._conditional_means(numbers[rows]) * self.spreads + self.centre
        filled[gaps] = means.clip(self.low, self.high)[gaps[rows]]
        return filled

    def _conditional_means(self, rows: Matrix) -> Matrix:
        """Standardise the rows, and solve P[gaps, gaps] x = -P[gaps, known] row[known] for each."""
        scale = np.where(self.spreads > 0, self.spreads, np.inf)
        standard = np.nan_to_num((rows.clip(self.low, self.high) - self.centre) / scale)
        gaps = np.isnan(rows) & (self.spreads > 0)
        counts = gaps.sum(axis=1)
        # Rows with equally many gaps are solved together.
        for count in np.unique(counts[counts > 0]).tolist():
            alike = np.flatnonzero(counts == count)
            step = max(1, _CELLS_AT_ONCE // (count * rows.shape[1]))
            for block in np.split(alike, range(step, len(alike), step)):
                at = np.nonzero(gaps[block])[1].reshape(-1, count)
                standard[block[:, None], at] = self._solve(standard[block], at)
        return standard

    def _solve(self, known: Matrix, gaps: NDArray[np.intp]) -> Matrix:
        # Not by BLAS, whose rounding varies with a row's place: copies of a row must stay equal.
        pull = np.einsum("rgc,rc->rg", self.precision[gaps], known)
        among_gaps = self.precision[gaps[:, :, None], gaps[:, None, :]]
        return -np.linalg.solve(among_gaps, pull[:, :, None])[:, :, 0]
