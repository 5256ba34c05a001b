"""Whether later rows have values like those of the training rows.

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


def _evenly_spaced(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return up to 2,000 of the rows, from all along the table."""
    return rows[:: -(-len(rows) // _ROWS_COMPARED)]


def column_quantiles(numbers: NDArray[np.float64], shares: Sequence[float]) -> NDArray[np.float64]:
    """Return quantiles of each column's known values, or NaN for a column that has none."""
    # `np.nanquantile` loops over the columns in Python.
    last = np.count_nonzero(~np.isnan(numbers), axis=0) - 1
    ranks = np.rint(np.outer(shares, last.clip(0))).astype(int)
    return np.take_along_axis(np.sort(numbers, axis=0), ranks, axis=0)


@np.errstate(over="ignore", invalid="ignore")
def measure_ranges(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return four rows: each column's least and greatest value, and a small and a large size.

    Sizes are those of the values other than zero. All are 0 for a column with no values.
    """
    sizes = np.abs(_evenly_spaced(numbers))
    sizes = column_quantiles(np.where(sizes > 0, sizes, np.nan), [_TAIL, 1 - _TAIL])
    return np.nan_to_num([np.fmin.reduce(numbers), np.fmax.reduce(numbers), *sizes])


@np.errstate(over="ignore", invalid="ignore")
def range_doubts(
    ranges: NDArray[np.float64], numbers: NDArray[np.float64], names: Sequence[str]
) -> list[str]:
    """Say which columns of `numbers` seem to have another unit, or a code for gaps."""
    low, high, small, large = ranges
    rows, span = _evenly_spaced(numbers), high - low
    sizes = np.abs(rows)
    if len(rows) < _ENOUGH_ROWS:
        far = (rows < low - 20 * span) | (rows > high + 20 * span)
        # Near zero, a small value is no surprise unless the training values all keep away from it.
        odd = far | ((sizes < small / 100) & (sizes > 0) & (low > small / 10))
        odd = odd.all(axis=0)
    else:
        far = (rows < low - span) | (rows > high + span)
        odd = (far | (sizes > 30 * large) | (sizes < small / 10)) & (sizes > 0)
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
