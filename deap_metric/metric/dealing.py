"""Deal rows into folds in their order, so that no row is tested on its own double."""

from typing import TYPE_CHECKING, Any

import numpy as np

from deap_metric.io.order import is_monotone, neighbours_are_alike
from deap_metric.io.scaling import Matrix
from deap_metric.metric.fitness.folds import Ids, fold_ids, strata_of
from deap_metric.metric.problem import Problem

if TYPE_CHECKING:
    from deap_metric.io.table import Table  # It needs pandas, which is slow to import.


def strata(data: "Table | Problem") -> Ids:
    """Return the classes of a table or a problem. A numeric target's rows are all one stratum."""
    return strata_of(data.targets)


def deal(table: "Table", order: np.ndarray, cv: Any) -> Ids:
    """Return the fold of each of a table's rows in `order`, for a count of folds or "loo".

    Groups stay whole. Without groups it is `deal_runs`.
    """
    if table.groups is not None:
        return fold_ids(strata(table)[order], cv, table.groups[order])
    return deal_runs(table.numbers[order], table.targets[order], table.replicates[order], cv)


def deal_runs(rows: Matrix, targets: np.ndarray, replicates: Ids, cv: Any) -> Ids:
    """Cut each class into runs of rows, in which each set of `replicates` stays whole.

    A numeric target is cut likewise, unless the rows are merely sorted by it.
    """
    labels = strata_of(targets)
    if targets.dtype.kind == "f" and _is_merely_sorted(rows, targets):
        # Runs would test each fold on values that its training rows lack.
        labels = np.unique(targets, return_inverse=True)[1]
    _, firsts, sets = np.unique(replicates, return_index=True, return_inverse=True)
    folds = np.empty(len(rows), np.int64)
    leaders = np.sort(firsts)
    folds[leaders] = fold_ids(labels[leaders], cv)
    return folds[firsts[sets]]


def _is_merely_sorted(rows: Matrix, numbers: Matrix) -> bool:
    """Tell rows sorted by their target from a rising time series, whose features drift too."""
    return bool(is_monotone(numbers)) and not neighbours_are_alike(rows)
