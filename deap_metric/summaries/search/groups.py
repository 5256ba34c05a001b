"""Groups of rows that are not independent, such as the tests of one steel.

A test that took their rows as independent would count the same evidence many times.
"""

import math

import numpy as np
import pandas as pd

from deap_metric.errors import InputError
from deap_metric.kernels.fuzzy.sentences import Indices
from deap_metric.summaries.search.clumps import find_clumped_columns
from deap_metric.summaries.vocabulary.memberships import FuzzyTable

# With a smaller share of repeated rows than this, taking them as independent changes no test.
_LEAST_REPEATS = 0.1
# Agreement is Cohen's kappa, over pairs of rows in one group. A column is constant within the
# groups above the first figure, and varies freely below the second.
_CONSTANT, _FREE = 0.9, 0.3
# How seldom two unrelated rows must agree in all the constant columns, and in one of many values.
_MOST_CHANCE, _MANY_VALUES_CHANCE = 1 / 50, 1 / 10
# Columns whose ranks correlate this well, such as minutes and their price, are one measurement.
_SAME_RANKS = 0.99
_MOST_STARTS, _MOST_KEY_COLUMNS, _MOST_PAIRS = 8, 12, 4_000


def group_numbers(table: FuzzyTable, names: list[str]) -> Indices:
    """Return each row's group by its values in `names`, or no entries for no columns."""
    if not names:
        return np.empty(0, np.int32)
    keys = pd.DataFrame({name: table.series(name).to_numpy() for name in names})
    # Rows that lack a key form one group, which errs on the side of caution.
    numbers = keys.groupby(names, dropna=False, sort=False).ngroup().to_numpy(np.int32)
    if numbers.max() == 0:
        raise InputError(f"All rows are in one group by {', '.join(names)}. Choose other groups.")
    return numbers


def find_group_columns(table: FuzzyTable, names: list[str], rows: np.ndarray) -> list[str]:
    """Return those of `names` that describe a unit with several `rows`, as alloys do a steel.

    The sign is a functional dependency: rows that agree in a few key columns also agree in others
    that have many values. Rows that repeat by chance or by design show none. Failing that, the sign
    is rows that come in clumps.
    """
    rows = np.random.default_rng(0).permutation(rows)
    ranks: dict[str, np.ndarray] = {}
    for name in names:
        values, codes = np.unique(table.column(name).numbers[rows], return_inverse=True)
        if 1 < len(values) <= (1 - _LEAST_REPEATS) * len(rows):
            ranks[name] = codes.astype(np.int32)
    if len(ranks) < 2:
        return []
    codes = np.column_stack(list(ranks.values()))
    chance = np.array([np.sum((np.bincount(one) / len(rows)) ** 2) for one in ranks.values()])
    found = (_grow_key(codes, chance, start) for start in np.argsort(chance)[:_MOST_STARTS])
    # A key that takes in a column which varies within the units would split them.
    _, columns = min(filter(None, found), default=(0, []))
    return [list(ranks)[place] for place in columns or find_clumped_columns(codes, chance)]


def _grow_key(codes: np.ndarray, chance: np.ndarray, start: int) -> tuple[int, list[int]] | None:
    """Add columns to a key until others are constant within its groups.

    Parameters
    ----------
    codes : ndarray of shape (rows, columns)
    chance : ndarray
        For each column, how often two unrelated rows agree in it.
    start : int
        The key's first column.

    Returns
    -------
    tuple or None
        The number of groups, and the key with its constant columns. None if there is no such key.
    """
    in_key, groups = np.arange(len(chance)) == start, codes[:, start].astype(np.int64)
    centred = codes[:_MOST_PAIRS] - codes[:_MOST_PAIRS].mean(axis=0)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
    for _ in range(_MOST_KEY_COLUMNS):
        order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
        pairs = np.flatnonzero(np.diff(groups[order]) == 0)
        if len(pairs) < _LEAST_REPEATS * len(groups):
            return None
        pairs = pairs[:: 1 + len(pairs) // _MOST_PAIRS]
        first, second = order[pairs], order[pairs + 1]
        # Each group weighs the same, or the many rows that are blank or zero would decide.
        weights = 1 / (sizes[groups[first]] - 1)
        agreement = np.average(codes[first] == codes[second], axis=0, weights=weights)
        others = np.abs(centred[:, in_key].T @ centred).max(axis=0) < _SAME_RANKS
        others &= ~in_key
        kappa = (agreement - chance) / (1 - chance) * others
        constant = kappa >= _CONSTANT
        # Symptoms with few values cluster by disease too, but then some columns agree only partly.
        has_many_values = chance[constant].min(initial=1) <= _MANY_VALUES_CHANCE
        is_clear = has_many_values or (kappa[~constant] < _FREE).all()
        if is_clear and math.prod(chance[constant].tolist()) <= _MOST_CHANCE:
            return len(sizes), np.flatnonzero(in_key | constant).tolist()
        # The next column is the one in which the pairs agree furthest beyond chance.
        excess = kappa * np.sqrt((1 - chance) / chance) * ~constant
        if excess.max() <= 0:
            return None
        in_key[best := excess.argmax()] = True
        groups = pd.factorize(groups * len(groups) + codes[:, best])[0]
    return None


def intraclass_correlation(outcome: np.ndarray, groups: Indices) -> float:
    """Return the share of an outcome's variance that lies between groups."""
    sizes = np.bincount(groups)
    freedom = len(outcome) - np.count_nonzero(sizes)
    if freedom == 0 or outcome.var() == 0:
        return 0.0
    means = np.bincount(groups, outcome) / np.maximum(sizes, 1)
    within = np.sum((outcome - means[groups]) ** 2) / freedom
    return max(0.0, float(1 - within / outcome.var()))
