"""Find rows that are all but equal: one has a cell blank, or all their numbers differ by a hair.

They may be two observations, so both are kept as they are, but neither may vouch for the other.
Where rows come that close by chance, more of them come a little less close.
"""

import numpy as np
from numpy.typing import NDArray

from deap_metric.io.copies import find_copies, first_linked
from deap_metric.io.ranges import column_quantiles, evenly_spaced

Rows = NDArray[np.float64]
Positions = NDArray[np.int64]

# As shares of a column's spread: how far apart a match and a near miss may be in it.
_MATCH, _NEAR_MISS = 0.01, 0.05
_MATCHES_A_MISS = 4
# Agreeing tells something only in a fine column, which has this many values or one for every
# other row. Two such columns must be known in both rows.
_FINE_VALUES, _FEWEST_FINE = 50, 2
# Rows are sorted by each of this many fine columns, and compared with this many that follow.
_SORTINGS, _FOLLOWERS = 3, 3
# More rows at one place are a cluster.
_LARGEST_SET = 12


def find_replicates(rows: Rows) -> Positions:
    """Return, for each row, the first of the rows that equal it beyond chance, or all but do."""
    return join_near_copies(rows, find_copies(rows))


def join_near_copies(rows: Rows, leaders: Positions) -> Positions:
    """Return the first row of each row's set, once near copies have joined the sets of `leaders`.

    Examples
    --------
    >>> rows = np.array([[0.31, 5.7, 11], [0.82, 1.3, 45], [0.31, np.nan, 11], [0.55, 2.9, 30]])
    >>> join_near_copies(rows, np.arange(4)).tolist()
    [0, 1, 0, 3]
    """
    first, second = _close_pairs(rows)
    if not len(first):
        return leaders
    firsts = first_linked(len(rows), leaders[first], leaders[second])
    small = np.bincount(firsts)[firsts] <= _LARGEST_SET
    return np.where(small, firsts, np.arange(len(rows)))[leaders]


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def _close_pairs(rows: Rows) -> tuple[Positions, Positions]:
    """Return the pairs of near copies, or none if chance would explain them."""
    sample = evenly_spaced(rows)
    values = 1 + np.count_nonzero(np.diff(np.sort(sample, axis=0), axis=0) > 0, axis=0)
    columns, fine = np.argsort(-values, kind="stable"), values >= min(_FINE_VALUES, len(rows) / 2)
    if np.count_nonzero(fine) < _FEWEST_FINE:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    spreads = np.subtract(*column_quantiles(sample, [0.9, 0.1]))
    keys = columns[: min(_SORTINGS, np.count_nonzero(fine))]
    orders = [np.lexsort(rows.T[[keys[at - 1], key]]) for at, key in enumerate(keys)]
    lags = range(1, _FOLLOWERS + 1)
    first = np.concatenate([order[:-lag] for order in orders for lag in lags])
    second = np.concatenate([order[lag:] for order in orders for lag in lags])
    apart, known, differ = np.zeros(len(first)), np.zeros(len(first)), np.zeros(len(first), bool)
    for column in columns:
        a, b = rows[first, column], rows[second, column]
        apart = np.fmax(apart, np.abs(a - b) / spreads[column])
        known += fine[column] & ~np.isnan(a - b)
        differ |= (a != b) & ~(np.isnan(a) & np.isnan(b))
        near = apart <= _NEAR_MISS
        first, second, apart, known, differ = (
            part[near] for part in (first, second, apart, known, differ)
        )
        if not len(first):
            break
    # Rows that are quite equal are left to `find_copies`.
    telling = differ & (known >= _FEWEST_FINE)
    matched = telling & (apart <= _MATCH)
    matched &= matched.sum() >= _MATCHES_A_MISS * (telling & ~matched).sum()
    return first[matched], second[matched]
