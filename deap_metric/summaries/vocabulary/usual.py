"""What is usual under given conditions, such as the stress that a steel bears at a temperature.

Everything here is a regression on one flexible basis of the given columns: cubic splines of each,
and products of coarser splines for each pair. What least squares leaves over is uncorrelated with
any function of that basis, so a column that only follows the given ones cannot explain it.

References
----------
T. Hastie, R. Tibshirani and J. Friedman (2009). The Elements of Statistical Learning, chapter 5:
regression splines and their tensor products.
R. D. Shah and J. Peters (2020). The hardness of conditional independence testing and the
generalised covariance measure. Annals of Statistics 48: why a test on residuals is still valid
when the regression is only roughly right.
"""

import copy
from collections.abc import Mapping
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.interpolate import BSpline

from deap_metric.errors import InputError
from deap_metric.summaries.vocabulary.columns import Column
from deap_metric.summaries.vocabulary.model import Variable
from deap_metric.summaries.vocabulary.terms import Floats, Term
from deap_metric.wording import quoted

Basis = NDArray[np.float32]

# Residuals are in units of the typical residual, so "higher" is half true at the usual value.
RESIDUAL_TERMS = Variable({"lower": Term("falling", -1, 1), "higher": Term("rising", -1, 1)})

_ROWS_PER_FUNCTION = 10
_MOST_PIECES, _MOST_FUNCTIONS, _MOST_CELLS = 10, 300, 200_000_000
_FEW_VALUES = 12
# The rarest categories get no indicator of their own, and so must be a small share of the rows.
_LEAST_COVERED = 0.9
# How many times finer the splines may be made, and the most of the variance that they may leave.
_REFINEMENTS, _WORTH_REFINING = (2, 4, 8), 0.95
_REWEIGHTINGS = 10
_ROWS_AT_ONCE = 32_768


class Usual:
    """Regressions on the given columns, which must have no missing values.

    A column that is constant within `groups` has one observation a group. Its basis is sized by
    those, or the fit would pass through every group and leave nothing to explain.
    """

    def __init__(self, columns: Mapping[str, Column], groups: np.ndarray | None = None) -> None:
        self._given = given = list(columns.values())
        rows = len(given[0].known)
        self._most = min(rows // _ROWS_PER_FUNCTION, _MOST_FUNCTIONS, _MOST_CELLS // rows)
        self._observations = [_observations(column, groups) for column in given]
        room = np.minimum(self._most, np.array(self._observations) // _ROWS_PER_FUNCTION)
        self._pieces = np.clip(room // (3 * len(given)), 1, _MOST_PIECES).tolist()
        blocks = [
            _expanded(column, pieces, 3, max(_FEW_VALUES, rows // 5))
            for column, pieces in zip(given, self._pieces, strict=True)
        ]
        for name, block in zip(columns, blocks, strict=True):
            if block.any(axis=1).mean() < _LEAST_COVERED:
                raise InputError(
                    f"Column {quoted(name)} has too many different values, and too few rows of "
                    "each, to be held fixed. Merge its categories, or give it as a number."
                )
        coarse = [
            _expanded(column, min(2, pieces), 2, _FEW_VALUES)
            for column, pieces in zip(given, self._pieces, strict=True)
        ]
        for a, b in combinations(range(len(given)), 2):
            products = coarse[a].shape[1] * coarse[b].shape[1]
            width = sum(block.shape[1] for block in blocks) + products
            if width <= self._most and products <= max(room[a], room[b]):
                blocks.append((coarse[a][:, :, None] * coarse[b][:, None, :]).reshape(rows, -1))
        self._basis = np.hstack(blocks)

    def refine(self, target: Column) -> None:
        """Add finer splines of each given column along which `target` has finer detail.

        The seasons of several years are such detail, if the day is given. Left in the residuals,
        it would be put down to any column that follows the seasons too.
        """
        rows = _thinned(np.flatnonzero(target.known))
        ranks, weights = pd.Series(target.numbers[rows]).rank().to_numpy(), np.ones(len(rows))

        def unexplained(observations: int, *blocks: Basis) -> float:
            """Return the variance that a fit leaves, times the BIC's penalty for its functions."""
            basis = np.hstack([self._basis[rows], *blocks])
            left = np.var(ranks - _fitted(basis, ranks, weights))
            added = basis.shape[1] - self._basis.shape[1]
            return float(left * observations ** (added / observations))

        for column, pieces, count in zip(
            self._given, self._pieces, self._observations, strict=True
        ):
            count = min(count, len(rows))
            room = min(self._most, count // _ROWS_PER_FUNCTION) - self._basis.shape[1]
            finer = [pieces * times for times in _REFINEMENTS if pieces * times < room]
            if column.variable.is_categorical or not finer:
                continue
            few = column.take(rows)
            left = {more: unexplained(count, _expanded(few, more, 3, more)) for more in finer}
            best = min(left, key=left.__getitem__)
            if left[best] < _WORTH_REFINING * unexplained(count):
                self._basis = np.hstack([self._basis, _expanded(column, best, 3, best)])

    def take(self, rows: np.ndarray) -> Self:
        """Return the same regressions on the rows at these positions."""
        taken = copy.copy(self)
        taken._basis = self._basis[rows]
        return taken

    def mean(self, values: np.ndarray, weights: np.ndarray) -> Floats:
        """Return the usual mean of `values` for each row, fitted with a weight for each."""
        return _fitted(self._with_link(values, weights), values, weights)

    def explained(self, column: Column) -> float:
        """Return the share of a column's variation, as its terms see it, that is usual."""
        rows = _thinned(np.flatnonzero(column.known))
        basis, column = self._basis[rows], column.take(rows)
        terms = list(column.variable.terms.values())[:_FEW_VALUES]
        degrees = np.column_stack(list(map(column.membership, terms)))
        left = np.var(degrees - _fitted(basis, degrees, column.known), axis=0).sum()
        total = np.var(degrees, axis=0).sum()
        # A fit of many functions to few rows explains some of anything.
        left *= len(rows) / max(1, len(rows) - basis.shape[1])
        return 1 - left / total if total else 0.0

    def residuals(self, column: Column) -> Column:
        """Return a column of numbers as residuals: its rows' differences from the usual value.

        The usual value is the median under the row's conditions, so that about half of the rows
        lie on each side whatever the skew. Residuals are divided by their typical size under
        those conditions, or the rows whose values spread most would decide everything.
        """
        known, values = column.known, np.where(column.known, column.numbers, 0.0)
        # Differences this small are rounding, not residuals.
        least = 1e-6 * values[known].std() or 1.0
        basis, usual = self._basis, np.median(values[known])
        for step in range(_REWEIGHTINGS):
            # Least squares, weighted by one over the last errors, tends to least absolute errors.
            errors = np.abs(values - usual)
            floor = max(np.median(errors[known]) / (5 if step else 0.5), least)
            weights = known * floor / np.maximum(errors, floor)
            if step == _REWEIGHTINGS // 2:
                basis = self._with_link(values, weights)
            usual = _fitted(basis, values, weights)
        errors = np.abs(values - usual)
        spread = np.exp(_fitted(basis, np.log(errors + floor), known))
        scaled = np.where(errors > 10 * least, (values - usual) / spread, 0.0)
        scaled /= np.median(np.abs(scaled[known])) or 1.0
        return Column(RESIDUAL_TERMS, np.where(known, scaled, np.nan), known, usual)

    def _with_link(self, values: np.ndarray, weights: np.ndarray) -> Basis:
        """Add splines of a first fit, which catch effects that multiply or level off."""
        first = _fitted(self._basis, values, weights)
        return np.hstack([self._basis, _splines(first, max(1, max(self._pieces) // 2), 3)])


def _observations(column: Column, groups: np.ndarray | None) -> int:
    """Count a column's rows, taking those with the same group and value as one."""
    if groups is None or not len(groups):
        return len(column.known)
    return len(pd.DataFrame({"group": groups, "value": column.numbers}).drop_duplicates())


def _thinned(rows: np.ndarray) -> np.ndarray:
    """Thin the rows of a long table to as many as settle a share of variance."""
    return rows[:: 1 + len(rows) // _ROWS_AT_ONCE]


def _expanded(column: Column, pieces: int, degree: int, most_categories: int) -> Basis:
    """Return splines of a column, or indicators if it holds categories or only a few numbers."""
    values, counts = np.unique(column.numbers, return_counts=True)
    if column.variable.is_categorical or len(values) <= pieces + degree:
        common = values[np.argsort(-counts, kind="stable")[: min(most_categories, _MOST_FUNCTIONS)]]
        return (column.numbers[:, None] == common).astype(np.float32)
    numbers = column.numbers
    if values[0] >= 0:
        # Times and amounts span decades, and their effects are smooth in the logarithm.
        logarithms = np.log(numbers + values[1] * (values[0] == 0))
        numbers = min(numbers, logarithms, key=_skew)
    return _splines(numbers, pieces, degree)


def _skew(values: Floats) -> float:
    centred = values / np.abs(values).max()
    centred -= centred.mean()
    return abs(np.mean(centred**3)) / centred.std() ** 3


def _splines(values: Floats, pieces: int, degree: int) -> Basis:
    """Return B-splines whose pieces hold about as many rows each."""
    knots = np.unique(np.quantile(values, np.linspace(0, 1, pieces + 1)))
    if len(knots) < 2:
        return np.ones((len(values), 1), np.float32)
    design = BSpline.design_matrix(values, np.pad(knots, degree, "edge"), degree)
    return design.astype(np.float32).toarray()


def _fitted(basis: Basis, values: np.ndarray, weights: np.ndarray) -> Floats:
    """Return the weighted least-squares fit of `values`, or of each of their columns."""
    # Blocks of rows bound the memory.
    blocks = [slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(basis), _ROWS_AT_ONCE)]
    mean = np.average(values, axis=0, weights=np.asarray(weights, float))
    gram, moments = np.zeros((basis.shape[1],) * 2), np.zeros(basis.shape[1:] + values.shape[1:])
    for rows in blocks:
        weighted = basis[rows].T * np.asarray(weights[rows], float)
        gram += weighted @ basis[rows]
        moments += weighted @ (values[rows] - mean)
    # Each block of the basis sums to 1, so the system is singular without a slight ridge.
    gram += np.eye(len(gram)) * (1e-9 * gram.diagonal().mean() + 1e-12)
    coefficients = np.linalg.solve(gram, moments)
    return mean + np.concatenate([basis[rows] @ coefficients for rows in blocks])
