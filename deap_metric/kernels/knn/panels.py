"""How rows lie in memory: in panels that a vector spans, with near rows side by side."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deap_metric.kernels.simd.jit import kernel, routine
from deap_metric.kernels.simd.vector import LANES, aligned, padded

Singles = NDArray[np.float32]
Doubles = NDArray[np.float64]
Integers = NDArray[np.int32]
Indices = NDArray[np.int64]
Span = tuple[int, int]  # the rows from a start to a stop

# The rows that a register tile spans. Arrays are padded to a multiple of it.
STRIP = 2 * LANES
# The exponent of a column that never varies, so low that its weights scale to zero.
CONSTANT = -5000

# As the fold of a query, this rules out no row.
NO_FOLD = -1
# Past this many, twins are quicker to count as one row than to rank one by one.
MANY_TWINS = 8

_BLOCK_CELLS = 2**18
_CENTRE_ROWS, _CENTRE_COLUMNS = 63, 32
_CROWDING = 2
_SPREAD_SAMPLE = 24


class Members(NamedTuple):
    """Whom each packed row stands for: one row of the data, or several twins of one class.

    A packed row whose twins lie in several folds is *mixed*, and has a *cell* for each fold.
    """

    labels: Integers  # (padded rows,): all zero for a numeric target
    folds: Integers  # (padded rows,): a mixed row has a negative number of its own
    totals: Doubles  # (rows, 2): the number of twins, and the sum of their targets
    cell_starts: Indices  # (rows + 1,)
    cell_folds: Integers  # (cells,): in order within each row
    cell_totals: Doubles  # (cells, 2)


class PackedTable(NamedTuple):
    """Rows sorted by class and then by place, with large groups of twins merged."""

    exact: Doubles  # (rows, features): each column divided by 2**exponent, which loses nothing
    exponents: Indices  # (features,)
    panels: Singles  # (panels, features, LANES): `exact`, centred
    members: Members
    # (padded rows,): what a list of neighbours records of a row, in the bits of `tag_mask`. That
    # is its class, or for a numeric target its position; for merged twins it is the mask itself.
    tags: Integers
    tag_mask: int
    entry_mask: int  # `tag_mask`, and bits above it that set the tags of one panel apart
    scored: NDArray[np.bool_]  # (padded rows,): the others serve only as neighbours
    class_starts: Indices  # (classes + 1,)


def pack(
    X: Doubles, targets: np.ndarray, folds: Indices, scored: NDArray[np.bool_]
) -> tuple[PackedTable, Indices]:
    """Lay out finite rows, and return with them the slot in which each one's verdict will lie.

    `targets` are floats, or classes from zero. The slots of cells follow those of the padded rows.
    """
    count, numeric = len(X), targets.dtype.kind == "f"
    labels = np.zeros(count, np.int64) if numeric else targets
    leaders = _merge_twins(X, labels)
    # Scored rows stay together, so that whole panels of the others can be skipped.
    runs = 2 * labels + (np.bincount(leaders, scored, count) > 0)
    order = np.flatnonzero(leaders == np.arange(count))
    order = order[np.argsort(runs[order], kind="stable")]
    run_starts = np.searchsorted(runs[order], np.arange(2 * labels.max() + 3))
    order_by_place(X, order, run_starts)

    highest, lowest = X.max(axis=0), X.min(axis=0)
    exponents = np.frexp(np.maximum(highest, -lowest))[1]
    exact = X[order]
    np.ldexp(exact, -exponents, out=exact)
    panels = aligned((padded(len(order), STRIP) // LANES, X.shape[1], LANES), np.float32)
    pack_panels(exact, centre_of(exact), 1.0, panels)

    positions, rows = np.arange(len(panels) * LANES), np.empty(count, np.int64)
    source, rows[order] = order.take(positions, mode="clip"), np.arange(len(order))
    members, slots = _members(rows[leaders], targets, folds, labels[source], folds[source])
    tags = positions if numeric else labels[source]
    tag_mask = (1 << int(tags.max() + 1).bit_length()) - 1
    tags = np.where(np.bincount(leaders)[source] > 1, tag_mask, tags)
    lanes = 1 if numeric else LANES
    table = PackedTable(
        exact,
        np.where(highest > lowest, exponents, CONSTANT).astype(np.int64),
        panels,
        members,
        (tags + positions % lanes * (tag_mask + 1)).astype(np.int32),
        tag_mask,
        (tag_mask + 1) * lanes - 1,
        (runs[source] % 2 == 1) & (positions < len(order)),
        run_starts[::2].copy(),
    )
    return table, slots


def _merge_twins(X: Doubles, labels: Indices) -> Indices:
    """Return the first of the twins that each row is merged with, or the row itself."""
    leaders = first_twins(np.column_stack([X, labels]))
    sizes = np.bincount(leaders)
    # The screen cannot judge a merged row or its neighbours, so a few twins are better left apart.
    crowded = 2 * np.count_nonzero(sizes) <= len(X)
    return np.where(crowded | (sizes[leaders] > MANY_TWINS), leaders, np.arange(len(X)))


def _members(
    rows: Indices, targets: np.ndarray, folds: Indices, labels: Indices, first_folds: Indices
) -> tuple[Members, Indices]:
    """Sum up the data's rows by the packed `rows` that they belong to, and by fold."""

    def totals(owners: Indices, values: np.ndarray) -> Doubles:
        return np.column_stack([np.bincount(owners), np.bincount(owners, values)]).astype(float)

    mixed = np.bincount(rows, folds != first_folds[rows], len(labels)) > 0
    shared, fold_count = mixed[rows], folds.max() + 1
    keys, cells = np.unique(rows[shared] * fold_count + folds[shared], return_inverse=True)
    slots = rows.copy()
    slots[shared] = len(labels) + cells
    members = Members(
        labels.astype(np.int32),
        np.where(mixed, NO_FOLD - 1 - np.arange(len(labels)), first_folds).astype(np.int32),
        totals(rows, targets),
        np.searchsorted(keys // fold_count, np.arange(rows.max() + 2)),
        (keys % fold_count).astype(np.int32),
        totals(cells, targets[shared]),
    )
    return members, slots


def blocks(X: Doubles) -> list[slice]:
    """Cut rows into blocks, so that a large table needs no temporary array of its own size."""
    size = max(64, _BLOCK_CELLS // X.shape[1])
    return [slice(first, first + size) for first in range(0, len(X), size)]


def hash_cells(X: Doubles) -> NDArray[np.uint64]:
    """Hash each value with its column. The sum of a row's hashes then hashes the row."""
    bits = (X + 0.0).view(np.uint64)  # Adding zero turns −0 into 0.
    bits ^= bits >> np.uint64(37)
    bits *= _multipliers(X.shape[1])
    return bits


@functools.cache
def _multipliers(count: int) -> NDArray[np.uint64]:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)


def first_twins(X: Doubles) -> Indices:
    """Return, for each row, the first row that equals it."""
    keys = np.concatenate([hash_cells(X[part]).sum(axis=1) for part in blocks(X)])
    _, firsts, patterns = np.unique(keys, return_index=True, return_inverse=True)
    leaders = firsts[patterns]
    # Should two different rows share a hash, the later one is left alone, which only costs time.
    later = np.flatnonzero(leaders != np.arange(len(X)))
    strays = later[(X[later] != X[leaders[later]]).any(axis=1)]
    leaders[strays] = strays
    return leaders


def centre_of(X: Doubles) -> Doubles:
    """Return a point amid the rows that no outlier can drag.

    Rounding errors grow with the distance from it. So it is the medians of a sample, unless the
    rows crowd far more closely round one of themselves, as when their sizes span many decades.
    """
    sample = X[:: -(-len(X) // _CENTRE_ROWS)]
    points = np.vstack([np.sort(sample, axis=0)[len(sample) // 2], sample])
    some = points[:, :: -(-X.shape[1] // _CENTRE_COLUMNS)]
    crowds = np.sort(np.abs(some[:, None] - some[1:]).sum(axis=2))[:, len(sample) // 4]
    return points[crowds.argmin() if _CROWDING * crowds.min() < crowds[0] else 0].copy()


@kernel
def pack_panels(X: Doubles, centre: Doubles, scale: float, panels: Singles) -> None:
    """Centre and scale the rows into `panels`. The last row fills the padding."""
    for panel in range(len(panels)):
        for feature in range(X.shape[1]):
            middle = centre[feature]
            for lane in range(LANES):
                row = np.uint64(min(panel * LANES + lane, len(X) - 1))
                panels[panel, feature, lane] = (X[row, feature] - middle) * scale


@kernel
def order_by_place(X: Doubles, order: Indices, run_starts: Indices) -> None:
    """Reorder each run of `order` as the leaves of a k-d tree, so that panels are compact."""
    keys = np.empty(len(order))
    pending = np.empty((128, 2), np.int64)
    for run in range(len(run_starts) - 1):
        pending[0, 0], pending[0, 1], count = run_starts[run], run_starts[run + 1], 1
        while count:
            count -= 1
            start, stop = pending[count, 0], pending[count, 1]
            if stop - start <= LANES:
                continue
            feature = _widest_feature(X, order, start, stop)
            for position in range(start, stop):
                keys[position] = X[order[position], feature]
            split = _aligned_split(start, stop)
            _partition(keys, order, start, stop - 1, split)
            pending[count, 1] = split
            pending[count + 1, 0], pending[count + 1, 1] = split, stop
            count += 2


@routine
def _aligned_split(start: int, stop: int) -> int:
    """Split near the middle, at an edge of the largest boxes that fit, so that none is cut."""
    size = LANES
    while size * LANES < stop - start:
        size *= LANES
    return (start + stop + size) // (2 * size) * size


@routine
def _widest_feature(X: Doubles, order: Indices, start: int, stop: int) -> int:
    step = max(1, (stop - start) // _SPREAD_SAMPLE)
    widest, widest_spread = 0, -1.0
    for feature in range(X.shape[1]):
        low, high = np.inf, -np.inf
        for position in range(start, stop, step):
            value = X[order[position], feature]
            low, high = min(low, value), max(high, value)
        if high - low > widest_spread:
            widest, widest_spread = feature, high - low
    return widest


@routine
def _partition(keys: Doubles, order: Indices, low: int, high: int, split: int) -> None:
    """Move the least keys of `low` to `high` before `split`, by Hoare's selection."""
    seed = 1
    while low < high:
        # A scattered pivot keeps sorted and periodic data from taking quadratic time.
        seed = seed * 48271 % 2147483647
        pivot, left, right = keys[low + seed % (high - low + 1)], low, high
        while left <= right:
            while keys[left] < pivot:
                left += 1
            while keys[right] > pivot:
                right -= 1
            if left <= right:
                keys[left], keys[right] = keys[right], keys[left]
                order[left], order[right] = order[right], order[left]
                left, right = left + 1, right - 1
        if right < split:
            low = left
        if split < left:
            high = right
