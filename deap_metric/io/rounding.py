"""Find rows that are other rows written with fewer digits, as 5.12 is 5.1234.

A row can also round to its neighbour by chance. Then more rows just fail to, as they lie a few
units of the last digit away. Copies have no such near misses. Nor is a row rounded if it differs in
only a cell or two of many: that is one specimen tested for 1 hour and for 0.5.
"""

import numpy as np
from numpy.typing import NDArray

from deap_metric.io.copies import find_twins, first_linked

Rows = NDArray[np.float64]

_MOST_DECIMALS = 9
# Passing through float32 changes a number by less than this share.
_FLOAT32 = 2e-7
# A near miss is at most this many times as far as a rounding can be.
_NEAR = 5
_MATCHES_A_MISS, _FEWEST_VALUES, _MANY_VALUES = 4, 4, 20
# A row has this many forms at most. More rows at one place are a crowd.
_MOST_FORMS = 3
_SEARCHED_COLUMNS, _SAMPLED_ROWS = 8, 200
_PROBES, _ROWS_TO_PROBE_FROM = 24, 20_000


def find_roundings(rows: Rows) -> NDArray[np.int64]:
    """Return, for each row, the first of the rows that differ from it only by rounding, or itself.

    Rows that are merely equal are left to `find_copies`.

    Examples
    --------
    >>> find_roundings(np.array([[5.1234, 0.7391], [2.2718, 0.1414], [5.12, 0.74]])).tolist()
    [0, 1, 0]
    """
    own = np.arange(len(rows))
    columns = _finest_columns(rows)
    if not len(columns) or not _is_worth_searching(rows, columns):
        return own
    from scipy.spatial import KDTree  # It is slow to import, and seldom needed.

    firsts, patterns = np.unique(find_twins(rows), return_inverse=True)
    distinct = rows[firsts]
    points = np.nan_to_num(distinct[:, columns], posinf=0, neginf=0)
    points /= np.maximum(np.subtract(*np.quantile(points, [0.99, 0.01], axis=0)), 1e-9)
    # A copy is far nearer than any other row, so an approximate search finds it.
    ranks = [2, min(_MOST_FORMS + 1, len(points))]
    nearest, further = KDTree(points).query(points, ranks, eps=1)[1].T
    gaps = _gaps(distinct, distinct[nearest])
    crowded = (_gaps(distinct, distinct[further]) <= _NEAR) & (len(points) > _MOST_FORMS)
    matched = np.flatnonzero((gaps <= 1) & ~crowded)
    matched = matched[_lost_digits_throughout(distinct[matched], distinct[nearest[matched]])]
    # A cell that happens to end in zeros reaches far. Other rows that are as close are misses too.
    apart = np.abs(points - points[nearest]).max(axis=1)
    as_close = (apart > 0) & (apart <= 1.01 * np.median(apart[matched] if len(matched) else 0))
    misses = np.count_nonzero((gaps > 1) & ((gaps <= _NEAR) | as_close))
    # Rounding changes all sorts of values, and an experiment the same few settings over and over.
    changed = distinct[matched][np.abs(distinct[matched] - distinct[nearest[matched]]) > 0]
    variety = np.clip(len(changed) / 4, _FEWEST_VALUES, _MANY_VALUES)
    if len(matched) < _MATCHES_A_MISS * misses or len(np.unique(changed)) < variety:
        return own
    leaders = firsts[first_linked(len(points), matched, nearest[matched])]
    return np.where((leaders != firsts)[patterns], leaders[patterns], own)


def with_equal_targets(roundings: NDArray[np.int64], targets: np.ndarray) -> NDArray[np.int64]:
    """Keep those of `find_roundings` whose targets are also the same, but for rounding."""
    own = np.arange(len(roundings))
    if (roundings == own).all():
        return own
    column = np.asarray(targets, float)[:, None]
    return np.where(_gaps(column, column[roundings]) <= 1, roundings, own)


def made_equal(rows: Rows, targets: np.ndarray, roundings: NDArray[np.int64]) -> tuple[Rows, Rows]:
    """Give `roundings` the cells and the target of their first row, for `find_copies` to judge."""
    if (roundings == np.arange(len(rows))).all():
        return rows, targets
    return rows[roundings], targets[with_equal_targets(roundings, targets)]


@np.errstate(invalid="ignore", over="ignore")
def _lost_digits_throughout(first: Rows, second: Rows) -> NDArray[np.bool_]:
    """Tell for each pair whether two cells or more differ, and half of those with a fraction."""
    changed = np.count_nonzero(np.abs(first - second) > 0, axis=1)
    fractions = np.count_nonzero((np.floor(first) < first) | (np.floor(second) < second), axis=1)
    return (changed > 1) & (2 * changed >= fractions)


def _finest_columns(rows: Rows) -> NDArray[np.intp]:
    """Return the columns that best tell rows apart, or none if no cell has a digit to lose."""
    sample = np.sort(rows[:: 1 + len(rows) // _SAMPLED_ROWS], axis=0)
    fractional = (np.floor(sample) < sample).any(axis=0)
    values = np.count_nonzero(sample[1:] > sample[:-1], axis=0)
    return np.lexsort([-values, ~fractional])[: _SEARCHED_COLUMNS * fractional.any()]


@np.errstate(invalid="ignore", over="ignore")
def _is_worth_searching(rows: Rows, columns: NDArray[np.intp]) -> bool:
    """Try the rows that lack the most digits, which spares most tables the search of all rows."""
    step = 1 + len(rows) // _ROWS_TO_PROBE_FROM
    sample, cells = rows[::step, columns], rows.T[columns]
    units = _last_digits(sample)
    by_cell = np.log(units / units.min(axis=0)) * (np.abs(sample) > 0)
    lost = by_cell.sum(axis=1)
    # By chance, cells end in zeros one by one. Many rows that do so throughout are another source.
    if lost.var() > (1.1 + 5 / np.sqrt(len(sample))) * by_cell.var(axis=0).sum():
        return True
    # Other rows are tried too, since a number that passed through float32 has lost no digit.
    spread = np.arange(len(sample))[:: 1 + len(sample) // _PROBES]
    probes = np.union1d(np.argsort(-lost)[:_PROBES], spread)
    for probe, reach in zip(probes, _reach(sample[probes]), strict=True):
        close = np.flatnonzero(~(np.abs(cells[0] - sample[probe, 0]) > reach[0]))
        if len(close) > 1:
            close = close[~(np.abs(cells[:, close].T - sample[probe]) > reach).any(axis=1)]
        if len(close) > 1:
            gaps = _gaps(rows[[probe * step]], rows[close[:_SAMPLED_ROWS]])
            if ((gaps > 0) & (gaps <= 1)).any():
                return True
    return False


@np.errstate(all="ignore")
def _gaps(first: Rows, second: Rows) -> NDArray[np.float64]:
    """Return how far the rows of each pair are apart. Up to 1, one is the other rounded."""
    same = (first == second) | (np.isnan(first) & np.isnan(second))
    apart = np.where(same, 0, np.abs(first - second))
    # Either row may be the rounded one, but the same in all its cells.
    either = [np.where(same, 0, apart / _reach(one)).max(axis=1) for one in (first, second)]
    return np.nan_to_num(np.minimum(*either), nan=np.inf)


def _reach(rows: Rows) -> Rows:
    """Return how far from each cell a number may have been before it was rounded."""
    units, is_zero = _last_digits(rows), rows == 0
    # A zero shows no digits, and is far more often exact than rounded from 0.4.
    finest = np.where(is_zero.all(axis=1), 0, units.min(axis=1))
    units = np.where(is_zero, finest[:, None], units)
    fractions = np.where(np.floor(rows) < rows, np.abs(rows), 0)
    return units / 2 * (1 + 1e-6) + _FLOAT32 * fractions


@np.errstate(invalid="ignore", over="ignore")
def _last_digits(cells: Rows) -> Rows:
    """Return the unit of each cell's last digit: 0.01 for 5.12, and 1 for a whole number."""
    decimals = np.zeros(cells.shape, np.int8)
    for places in range(_MOST_DECIMALS):
        if not (longer := np.abs(cells.round(places) - cells) > 0).any():
            break
        decimals += longer
    return np.logspace(0, -_MOST_DECIMALS, _MOST_DECIMALS + 1, dtype=float)[decimals]
