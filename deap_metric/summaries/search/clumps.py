"""Groups whose columns have too few values to tell each group from every other.

No column then follows from the others. But when whole groups fall into the cells of a
cross-tabulation, its counts vary as many times more than chance as a group has rows. Columns that
are merely related do that to their tables of two, and far less to the table of them all.
"""

import math
from typing import Any

import numpy as np
import pandas as pd

_MOST_VALUES, _MOST_COLUMNS, _MOST_STARTS = 12, 64, 4
# Rows agree this often in an indicator of a rare category, which excludes its fellows by design.
_INDICATOR_CHANCE = 0.75
_MOST_CHANCE = 1 / 12
# A dispersion is Pearson's χ² over its degrees of freedom, and is 1 by chance.
_LEAST_DISPERSION, _LEAST_Z = 2.0, 4.0
# The tables of two may be this many times as dispersed as that of all.
_MOST_RATIO = 3.0
_ROWS_FOR_PAIRS = 8_192


def find_clumped_columns(codes: np.ndarray, chance: np.ndarray) -> list[int]:
    """Return the positions of the columns in whose cells rows come in clumps, if there are any.

    Parameters
    ----------
    codes : ndarray of shape (rows, columns)
        Integers from zero, with the rows in random order.
    chance : ndarray
        For each column, how often two unrelated rows agree in it.
    """
    few = (codes.max(axis=0) < _MOST_VALUES) & (chance < _INDICATOR_CHANCE)
    places = np.flatnonzero(few)[:_MOST_COLUMNS]
    if math.prod(chance[places].tolist()) > _MOST_CHANCE:
        return []
    columns = np.ascontiguousarray(codes[:, places].T, np.int64)
    statistics, freedom = _tables_of_two(columns[:, :_ROWS_FOR_PAIRS])
    # What exceeds chance grows with the rows.
    excess = (statistics - freedom) * max(1, len(codes) / _ROWS_FOR_PAIRS)
    promise = _z(statistics, freedom)
    np.fill_diagonal(promise, 0)
    for _ in range(_MOST_STARTS):
        if promise.max() < _LEAST_Z:
            break
        key, cells = _grow(columns, int(promise.max(axis=1).argmax()))
        pairs = tuple(np.take(key, np.triu_indices(len(key), 1)))
        if len(key) > 2 and math.prod(chance[places[key]].tolist()) <= _MOST_CHANCE:
            of_pairs = 1 + excess[pairs].sum() / freedom[pairs].sum()
            # What the cells tell of the last column, beyond what each of the others tells alone.
            *others, last = key
            of_all, freedom_left = _chi_square(cells, columns[last])
            of_all -= (excess + freedom)[last, others].sum()
            freedom_left = max(1, freedom_left - freedom[last, others].sum())
            least = max(_LEAST_DISPERSION, of_pairs / _MOST_RATIO)
            if of_all >= least * freedom_left and _z(of_all, freedom_left) >= _LEAST_Z:
                return sorted(places[key].tolist())
        promise[key], promise[:, key] = 0, 0
    return []


def _grow(columns: np.ndarray, start: int) -> tuple[list[int], np.ndarray]:
    """Add to a key the column that its cells best tell, for as long as they tell any.

    Return the key, and each row's cell in all its columns but the last.
    """
    key, cells = [start], columns[start]
    before = cells
    while others := [place for place in range(len(columns)) if place not in key]:
        statistics, freedom = np.transpose([_chi_square(cells, columns[one]) for one in others])
        z = _z(statistics, freedom) * (statistics >= _LEAST_DISPERSION * freedom)
        if z.max() < _LEAST_Z:
            break
        key.append(others[z.argmax()])
        before, cells = cells, pd.factorize(cells * _MOST_VALUES + columns[key[-1]])[0]
    return key, before


def _chi_square(cells: np.ndarray, column: np.ndarray) -> tuple[float, int]:
    """Return Pearson's χ² of cells by a column's values, and its degrees of freedom."""
    shape = cells.max() + 1, column.max() + 1
    counts = np.bincount(cells * shape[1] + column, minlength=math.prod(shape)).reshape(shape)
    ratios = counts**2 / np.outer(counts.sum(axis=1), counts.sum(axis=0))
    return len(cells) * (ratios.sum() - 1), (shape[0] - 1) * (shape[1] - 1)


def _tables_of_two(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `_chi_square` for every pair of columns, from one product of their indicators."""
    indicators = [column == np.unique(column)[:, None] for column in columns]
    levels = np.array(list(map(len, indicators)))
    stacked, starts = np.concatenate(indicators, dtype=np.float32), levels.cumsum() - levels
    counts = (stacked @ stacked.T).astype(float)
    ratios = counts**2 / np.outer(counts.diagonal(), counts.diagonal())
    sums = np.add.reduceat(np.add.reduceat(ratios, starts), starts, axis=1)
    return columns.shape[1] * (sums - 1), np.maximum(np.outer(levels - 1, levels - 1), 1)


def _z(statistics: Any, freedom: Any) -> Any:
    """Turn χ² into a standard score, by Wilson and Hilferty's cube root."""
    variance = 2 / (9 * freedom)
    return (np.cbrt(statistics / freedom) - 1 + variance) / np.sqrt(variance)
