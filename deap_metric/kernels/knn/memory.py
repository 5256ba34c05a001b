"""The arrays in which a matrix is scored. They are allocated once, and reused for the next."""

from typing import NamedTuple

import numpy as np

from deap_metric.kernels.knn.boxes import Walk, new_walk
from deap_metric.kernels.knn.exact import Found, new_found
from deap_metric.kernels.knn.panels import STRIP, Doubles, Integers, PackedTable, Singles
from deap_metric.kernels.knn.projection import Cloud, new_cloud
from deap_metric.kernels.knn.quantisation import Accuracy
from deap_metric.kernels.knn.rotation import Frame, new_frame
from deap_metric.kernels.knn.sweep import Sweep, new_sweep
from deap_metric.kernels.knn.verdicts import CLASS, CONTRAST, MEAN, Rule
from deap_metric.kernels.simd.vector import LANES, aligned

# What the first stage leaves in `Shared.notes` for later ones, after the fields of an Accuracy:
# whether the matrix is diagonal, which scan it takes, and whether its boxes have been fitted.
DIAGONAL, SCAN, BOXED = range(len(Accuracy._fields), len(Accuracy._fields) + 3)
NEAR, CLOSEST, LISTS = range(3)

# `scan_closest` can tell classes apart if they are this few, and on average this large.
_MOST_CLASSES, _LEAST_CLASS_SIZE = 128, 2 * LANES
# `scan_lists` and a sweep run in one call, which Ctrl-C must wait for. This many multiply-adds take
# well under a second.
_MOST_WORK_ALONE = 6e10
# A sweep pays from this many panels if k is 1, and else from this many. Rotating the matrix for it
# must be cheap too, which takes this many rows for each feature.
_SWEEP_PANELS, _SWEEP_PANELS_FOR_LISTS, _SWEEP_ROWS_PER_FEATURE = 260, 280, 32


class Shared(NamedTuple):
    """The memory for one matrix, which threads that split its rows share."""

    cloud: Cloud
    notes: Singles
    verdicts: Doubles  # (slots,)
    limits: Singles  # (2, padded rows): how far a doubtful row must search for friends and foes


class Private(NamedTuple):
    """The memory of one thread."""

    closest: Integers  # (2 or classes, padded rows) if `scan_closest` can serve, or else empty
    lists: Integers  # (panels if `scan_lists` can serve or else 1, k + 1, LANES)
    walk: Walk
    found: Found
    votes: Doubles  # (classes,)
    voters: Integers  # (k,)
    doubts: Integers  # (2, STRIP): rows to settle together, and the closeness that each looks for
    strip: Integers  # (2, pairs of axes, LANES): their codes
    frame: Frame


Memory = tuple[Shared, Private, Sweep | None]


def sweep_pays(table: PackedTable, rule: Rule, rank: int) -> bool:
    """Tell whether a thread that is alone on a matrix should sweep it."""
    rows, by_closest = len(table.tags), _kinds_of_closest(table, rule) > 0
    return (
        rows >= LANES * (_SWEEP_PANELS if by_closest else _SWEEP_PANELS_FOR_LISTS)
        and rows >= _SWEEP_ROWS_PER_FEATURE * max(rank, table.exact.shape[1])
        and (by_closest or 1 < rule.k < LANES)
        # A contrast needs the far side too, and the last bit of a mean would depend on the scan.
        and rule.verdict not in (CONTRAST, MEAN)
        and _is_brief(table, rule, rank)
    )


def new_memory(table: PackedTable, rule: Rule, rank: int, matrix_rows: int) -> Memory:
    """Allocate all that one thread needs for matrices of one shape."""
    rows, classes = len(table.tags), len(table.class_starts) - 1
    kinds, sweeps = _kinds_of_closest(table, rule), sweep_pays(table, rule, rank)
    panels = rows // LANES if not kinds and _is_brief(table, rule, rank) else 1
    rotated_rows = rank if sweeps else matrix_rows
    shared = Shared(
        new_cloud(table, rank, matrix_rows, rotated_rows),
        np.zeros(BOXED + 1, np.float32),
        np.zeros(rows + len(table.members.cell_folds)),
        np.zeros((2, rows), np.float32),
    )
    private = Private(
        aligned((kinds, rows), np.int32),
        aligned((panels, rule.k + 1, LANES), np.int32),
        new_walk(rank, rows // LANES),
        new_found(rows, rank, rule.k),
        np.zeros(classes),
        np.zeros(rule.k, np.int32),
        aligned((2, STRIP), np.int32),
        aligned((2, (rank + 1) // 2, LANES), np.int32),
        new_frame(table, rotated_rows, sweeps),
    )
    return shared, private, new_sweep(rows, rank, rule.k) if sweeps else None


def _kinds_of_closest(table: PackedTable, rule: Rule) -> int:
    """Return the number of closest rows that `scan_closest` would keep, or 0 if it cannot serve."""
    if rule.k > 1 or rule.verdict >= MEAN:
        return 0
    classes = len(table.class_starts) - 1
    few_classes = classes <= min(_MOST_CLASSES, max(2, len(table.exact) // _LEAST_CLASS_SIZE))
    return 2 if rule.verdict != CLASS else classes if few_classes else 0


def _is_brief(table: PackedTable, rule: Rule, rank: int) -> bool:
    return len(table.tags) ** 2 * (rank + 8 * rule.k) <= _MOST_WORK_ALONE
