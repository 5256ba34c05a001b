"""How much evidence the tested rows are, when they come in time order or in groups."""

import math
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deap_metric.io.order import (
    autocorrelations,
    bartlett_factor,
    is_monotone,
    neighbours_are_alike,
)
from deap_metric.io.table import Table

_MOST_BLOCKS, _FEWEST_BLOCKS = 20, 4
# A block must hold this many independent rows to have little in common with the next.
_ROWS_A_BLOCK = 8
_MOST_COLUMNS, _ROWS_FOR_QUANTILES = 16, 2_000


class Dependence(NamedTuple):
    """What intervals must know of some rows.

    Attributes
    ----------
    blocks : ndarray of int
        Each row's block for the jackknife. Rows of different blocks are about independent.
    found : bool
        Whether the rows within a block depend on each other.
    rows_as_one : float
        How many rows count as one, for the question of whether the features tell the target.
    """

    blocks: NDArray[np.intp]
    found: bool = False
    rows_as_one: float = 1.0

    @classmethod
    def none(cls, count: int) -> Self:
        """Take `count` rows to be independent."""
        return cls(_runs(count, _MOST_BLOCKS))

    @classmethod
    def among(cls, table: Table, rows: NDArray[np.intp], stratified: bool) -> Self:
        """Go by the groups of a table's `rows`, or if they are too few by the order of the rows.

        In `stratified` folds, runs of one class are no dependence unless the features drift too.
        """
        if table.groups is not None:
            groups, names = pd.factorize(table.groups[rows])
            if len(names) >= _FEWEST_BLOCKS:
                return cls(_runs(len(names), _MOST_BLOCKS)[groups], True)
        targets, features = table.targets[rows], _features(table, rows)
        if table.schema.task == "regression":
            series, is_sorted = targets[:, None], is_monotone(targets[:, None]).item()
            within = features
        else:
            sizes = np.bincount(targets)
            series = targets[:, None] == np.argsort(-sizes)[:_MOST_COLUMNS]
            is_sorted = bool(np.count_nonzero(np.diff(targets)) < np.count_nonzero(sizes))
            # Rows of one class are alike for that reason alone.
            within = features - features.groupby(targets).transform("mean")
        series = series - series.mean(axis=0)
        drifts = neighbours_are_alike(within.to_numpy())
        if not drifts and (stratified or is_sorted or not neighbours_are_alike(series)):
            return cls.none(len(rows))
        other = (within if is_sorted else features).to_numpy() if drifts else series
        factor = bartlett_factor(autocorrelations(series), autocorrelations(other))
        count = np.clip(len(rows) // (factor * _ROWS_A_BLOCK), _FEWEST_BLOCKS, _MOST_BLOCKS)
        return cls(_runs(len(rows), int(count)), True, factor if drifts else 1.0)


def _features(table: Table, rows: NDArray[np.intp]) -> pd.DataFrame:
    """Return some columns, winsorised and standardised, but none by which the rows are sorted."""
    numbers = table.numbers[rows, :: math.ceil(table.numbers.shape[1] / _MOST_COLUMNS)]
    frame = pd.DataFrame(numbers[:, ~is_monotone(numbers)])
    sample = frame[:: 1 + len(rows) // _ROWS_FOR_QUANTILES]
    frame = frame.clip(sample.quantile(0.01), sample.quantile(0.99), axis=1)
    frame /= frame.abs().max()  # Or squares might overflow.
    return ((frame - frame.mean()) / frame.std()).fillna(0)


def _runs(length: int, count: int) -> NDArray[np.intp]:
    return np.arange(length) * count // length
