"""Deal a table's rows into folds in their order, so that no row is tested on its own double."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from deap_metric.io.table import Table
from deap_metric.metric.fitness.folds import fold_ids

# A random walk moves this many times as far, squared, in this many rows as in one.
_LAG = 4


def strata(table: Table) -> NDArray[np.int64]:
    """Return the classes. The rows of a numeric target are all of one stratum."""
    return np.zeros(len(table), np.int64) if table.schema.task == "regression" else table.targets


def deal(table: Table, order: NDArray[np.intp], cv: Any) -> NDArray[np.int64]:
    """Return the fold of each row in `order`, for a count of folds or "loo".

    Groups stay whole, and without groups so do sets of replicates. Each class is cut into runs of
    rows. So is a numeric target, unless the table is merely sorted by it.
    """
    labels = strata(table)[order]
    if table.groups is not None:
        return fold_ids(labels, cv, table.groups[order])
    if table.schema.task == "regression" and _is_merely_sorted(table, order):
        # Runs would test each fold on values that its training rows lack.
        labels = np.unique(table.labels[order], return_inverse=True)[1]
    _, firsts, sets = np.unique(table.replicates[order], return_index=True, return_inverse=True)
    folds = np.empty(len(order), np.int64)
    leaders = np.sort(firsts)
    folds[leaders] = fold_ids(labels[leaders], cv)
    return folds[firsts[sets]]


def _is_merely_sorted(table: Table, order: NDArray[np.intp]) -> bool:
    """Tell rows sorted by their target from a rising time series, whose features drift too."""
    steps = np.diff(table.labels[order])
    if len(order) <= _LAG or not ((steps >= 0).all() or (steps <= 0).all()):
        return False
    rows = table.numbers[order]
    near, far = (np.nansum(np.square(rows[lag:] - rows[:-lag]), axis=0) for lag in (1, _LAG))
    return 2 * np.count_nonzero(far > _LAG / 2 * near) < max(1, np.count_nonzero(near))
