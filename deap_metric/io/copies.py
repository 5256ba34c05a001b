"""Tell copies of a row, which are one observation, from twins that arise by chance."""

import numpy as np
from numpy.typing import NDArray

# Twins are copies if the table is expected to hold fewer chance twins of their row than this.
_EXPECTED_TWINS = 0.01


def find_copies(rows: NDArray[np.float64]) -> NDArray[np.int64]:
    """Return, for each row, the position of the first row that it is a copy of, or its own."""
    _, firsts, patterns = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    if len(firsts) == len(rows):
        return np.arange(len(rows))
    log_chances = np.zeros(len(firsts))
    for column in rows[firsts].T:
        _, values, counts = np.unique(column, return_inverse=True, return_counts=True)
        log_chances += np.log(counts[values] / len(column))
    copied = log_chances < np.log(_EXPECTED_TWINS / len(rows))
    return np.where(copied[patterns], firsts[patterns], np.arange(len(rows)))
