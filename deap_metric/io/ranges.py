"""Values that cannot be taken at their word: codes for gaps, and later rows in another unit.

Grams where training had kilograms, or -999 for a gap, spoil predictions and raise no error.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from deap_metric.wording import listed

_ROWS_COMPARED = 2_000
# Fewer rows than this may all be unusual by chance.
_ENOUGH_ROWS = 5
_TAIL = 0.02
# The usual codes for a gap. Any other value must lie five times as far out to count as one.
_NINES = [10**digits - last for digits in range(2, 10) for last in (1, 0.1, 0.01)]
_MOST_CODES = 4
_FEW_LEVELS = 10


def evenly_spaced(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return up to 2,000 of the rows, from all along the table."""
    return rows[:: -(-len(rows) // _ROWS_COMPARED)]


def column_quantiles(numbers: NDArray[np.float64], shares: Sequence[float]) -> NDArray[np.float64]:
    """Return quantiles of each column's known values, or NaN for a column that has none."""
    # `np.nanquantile` loops over the columns in Python.
    last = np.count_nonzero(~np.isnan(numbers), axis=0) - 1
    ranks = np.rint(np.outer(shares, last.clip(0))).astype(int)
    return np.take_along_axis(np.sort(numbers, axis=0), ranks, axis=0)


@np.errstate(over="ignore", invalid="ignore")
def find_gap_codes(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Find values such as -999, which repeat and lie far outside all the rest of a column.

    Returns
    -------
    ndarray of shape (codes, columns)
        Each code in the columns where it is far out, whether or not it occurs there, and NaN in
        the others.

    Examples
    --------
    >>> find_gap_codes(np.array([[1, 5], [2, -2000], [-999, 3000], [-999, 7], [3, 1.0]]))
    array([[-999.,   nan]])
    """
    rows = evenly_spaced(numbers)
    ends = np.array([np.fmin.reduce(rows), np.fmax.reduce(rows)])
    counts = (rows == ends[:, None]).sum(axis=1)
    nines = np.isin(np.abs(ends), _NINES)
    # A spike of zeros is a measurement, and so is a level that much of its column has.
    suspects = nines | ((counts > 1) & (3 * counts < len(rows)) & (ends != 0))
    rest = np.where(((rows == ends[:, None]) & suspects[:, None]).any(axis=0), np.nan, rows)
    # An end that is not far out belongs to the rest, so each is judged with the other in place.
    others = np.where(nines, np.nan, ends)[::-1]
    low, high = np.fmin(np.fmin.reduce(rest), others), np.fmax(np.fmax.reduce(rest), others)
    suspects &= _far_out(ends, low, high)
    if not suspects.any():
        return np.empty((0, rows.shape[1]))
    # Among a few levels, such as 1, 10, 100 and 1000, the last is far out too.
    suspects &= nines | ((np.diff(np.sort(rest, axis=0), axis=0) > 0).sum(axis=0) >= _FEW_LEVELS)
    values, columns = np.unique(ends[suspects], return_inverse=True)
    totals = np.bincount(columns, counts[suspects])
    codes = values[totals > 1][np.argsort(-totals[totals > 1])][:_MOST_CODES, None]
    rest = np.where(np.isin(rows, codes), np.nan, rows)
    return np.where(_far_out(codes, np.fmin.reduce(rest), np.fmax.reduce(rest)), codes, np.nan)


@np.errstate(over="ignore", invalid="ignore")
def without_new_codes(
    ranges: NDArray[np.float64], numbers: NDArray[np.float64], names: Sequence[str]
) -> tuple[NDArray[np.float64], list[str]]:
    """Make gaps of -99, -999 and the like in later rows, where they are far out, and say so.

    Each cell is judged alone. Positive nines stay, since 999 may be a new highest price.
    """
    if not (numbers <= -min(_NINES)).any():
        return numbers, []
    coded = np.isin(-numbers, _NINES) & _far_out(numbers, ranges[0], ranges[1])
    notes = [
        f"Took {code:g} in {listed(np.array(names)[(coded & (numbers == code)).any(axis=0)])} for "
        "a missing value, since it lies far from the training table's values."
        for code in np.unique(numbers[coded])
    ]
    return np.where(coded, np.nan, numbers), notes


def _far_out(codes: np.ndarray, low: np.ndarray, high: np.ndarray) -> NDArray[np.bool_]:
    nines = np.isin(np.abs(codes), _NINES)
    far = np.maximum(low - codes, codes - high) > np.where(nines, 1, 5) * (high - low)
    return (far | (nines & (codes < 0) & (low >= 0))) & (high > low)


@np.errstate(over="ignore", invalid="ignore")
def measure_ranges(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return four rows: each column's least and greatest value, and a small and a large size.

    Sizes are those of the values other than zero. All are 0 for a column with no values.
    """
    sizes = np.abs(evenly_spaced(numbers))
    sizes = column_quantiles(np.where(sizes > 0, sizes, np.nan), [_TAIL, 1 - _TAIL])
    return np.nan_to_num([np.fmin.reduce(numbers), np.fmax.reduce(numbers), *sizes])


@np.errstate(over="ignore", invalid="ignore")
def range_doubts(
    ranges: NDArray[np.float64], numbers: NDArray[np.float64], names: Sequence[str]
) -> list[str]:
    """Say which columns of `numbers` seem to have another unit, or a code for gaps."""
    low, high, small, large = ranges
    # NumPy counts down a column several times as fast if its cells lie together.
    rows, span = np.asfortranarray(evenly_spaced(numbers)), high - low
    sizes = np.abs(rows)
    if len(rows) < _ENOUGH_ROWS:
        far = (rows < low - 20 * span) | (rows > high + 20 * span)
        # Near zero, a small value is no surprise unless the training values all keep away from it.
        odd = far | ((sizes < small / 100) & (sizes > 0) & (low > small / 10))
        odd = odd.all(axis=0)
    else:
        far = (rows < low - span) | (rows > high + span)
        odd = (far | (sizes > 30 * large) | (sizes < small / 3)) & (sizes > 0)
        odd = odd.sum(axis=0) >= np.maximum(_ENOUGH_ROWS, 0.6 * (sizes > 0).sum(axis=0))
        odd |= 2 * far.sum(axis=0) > len(rows)
    odd &= span > 0
    doubts = []
    if odd.any():
        doubts.append(
            f"Most values of {listed(np.array(names)[odd])} lie far outside those of the training "
            "table. Check that both tables use the same units."
        )
    if len(rows) < _ENOUGH_ROWS:
        return doubts
    # A code may be near in a wide column, as -999 is among incomes, but then its sign is new.
    outside = (far | ((rows <= -1) & (low >= 0))) & ~odd & (span > 0)
    often = max(3, _TAIL * len(rows))
    coded: dict[float, list[str]] = {}
    for column in np.flatnonzero(outside.sum(axis=0) >= often).tolist():
        values, counts = np.unique(rows[outside[:, column], column], return_counts=True)
        if counts.max() >= often:
            coded.setdefault(values[counts.argmax()], []).append(names[column])
    return doubts + [
        f"Many rows have {code:g} in {listed(columns)}, far from the training table's values. "
        "If it stands for a missing value, leave those cells empty."
        for code, columns in coded.items()
    ]
