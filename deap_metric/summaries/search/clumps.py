"""Groups whose columns have too few values to tell each group from every other.

No column then follows from the others. But when whole groups fall into the cells of a
cross-tabulation, its counts vary as many times more than chance as a group has rows. Columns that
are merely related do that to their tables of two, and far less to the table of them all.
"""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtr

_MOST_VALUES, _MOST_COLUMNS, _MOST_STARTS = 12, 64, 4
# Rows agree this often in an indicator of a rare category, which excludes its fellows by design.
_INDICATOR_CHANCE = 0.75
_MOST_CHANCE = 1 / 12
# Clumps in three columns cannot be told from one column that follows from the other two.
_FEWEST_COLUMNS, _FEWEST_CELLS = 4, 20
# A dispersion is Pearson's χ² over its degrees of freedom, and is 1 by chance.
_LEAST_DISPERSION, _LEAST_Z = 2.0, 4.0
# The tables of two may be this many times as dispersed as that of all.
_MOST_RATIO = 3.0
# The risk of missing real clumps because one table of two happens to be flat. With the fewest
# columns it is larger, since two of them may follow from the other two.
_RISK, _RISK_WITH_FEWEST = 0.01, 0.15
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
    promise = _z(statistics, freedom)
    np.fill_diagonal(promise, 0)
    # What exceeds chance grows with the rows.
    statistics = freedom + (statistics - freedom) * max(1, len(codes) / _ROWS_FOR_PAIRS)
    for _ in range(_MOST_STARTS):
        if promise.max() < _LEAST_Z:
            break
        key = _grow(columns, int(promise.max(axis=1).argmax()))
        enough = len(key) >= _FEWEST_COLUMNS and chance[places[key]].prod() <= _MOST_CHANCE
        among = np.ix_(key, key)
        if enough and _are_clumped(columns[key], statistics[among], freedom[among]):
            return sorted(places[key].tolist())
        promise[key], promise[:, key] = 0, 0
    return []


def _grow(columns: np.ndarray, start: int) -> list[int]:
    """Add to a key the column that its cells best tell, for as long as they tell any."""
    key, cells = [start], columns[start]
    while others := [place for place in range(len(columns)) if place not in key]:
        statistics, freedom = np.transpose([_chi_square(cells, columns[one]) for one in others])
        z = _z(statistics, freedom) * (statistics >= _LEAST_DISPERSION * freedom)
        if z.max() < _LEAST_Z:
            break
        key.append(others[z.argmax()])
        cells = pd.factorize(cells * _MOST_VALUES + columns[key[-1]])[0]
    return key


def _are_clumped(columns: np.ndarray, statistics: np.ndarray, freedom: np.ndarray) -> bool:
    """Tell whether all tables of these columns are dispersed alike. Those of two are given."""
    everyone = list(range(len(columns)))
    weights = np.random.default_rng(0).integers(1 << 48, size=len(columns))
    hashes = weights @ columns
    if len(np.unique(hashes)) < _FEWEST_CELLS:
        return False

    def beyond_pairs(kept: list[int]) -> tuple[float, float]:
        """What the others tell of the last column together, less what each tells alone."""
        *others, last = kept
        apart = np.setdiff1d(everyone, others)
        cells = pd.factorize(hashes - weights[apart] @ columns[apart])[0]
        whole, free = _chi_square(cells, columns[last])
        left = max(1, free - freedom[last, others].sum())
        return (whole - statistics[last, others].sum()) / left, left

    dispersion, left = beyond_pairs(everyone)
    pairs = np.triu_indices(len(columns), 1)
    least = max(_LEAST_DISPERSION, statistics[pairs].sum() / freedom[pairs].sum() / _MOST_RATIO)
    if dispersion < least or _z(dispersion * left, left) < _LEAST_Z:
        return False
    # A column that is worked out from others, as a BMI band is, disperses only its own tables.
    flatness = chdtr(freedom[pairs], statistics[pairs].clip(0) / dispersion)
    risk = _RISK if len(columns) > _FEWEST_COLUMNS else _RISK_WITH_FEWEST
    if flatness[freedom[pairs] > 1].min(initial=1) < risk / len(flatness):
        return False
    without_each = ([one for one in everyone if one != absent] for absent in everyone)
    return all(beyond_pairs(kept)[0] >= _LEAST_DISPERSION for kept in without_each)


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
