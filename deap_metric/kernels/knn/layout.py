"""How rows lie in memory: in panels that a vector spans, with near rows side by side."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from deap_metric.kernels.simd.jit import kernel, routine
from deap_metric.kernels.simd.vector import LANES

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Integers = NDArray[np.int32]
Indices = NDArray[np.int64]

# The rows that a register tile spans. Arrays are padded to a multiple of it.
STRIP = 2 * LANES
# The exponent of a column that never varies, so low that its weights scale to zero.
CONSTANT = -5000

_CENTRE_SAMPLE = 63
_SPREAD_SAMPLE = 24


class Table(NamedTuple):
    """Labelled rows, sorted by class and then by place."""

    exact: Doubles  # (rows, features): each column divided by 2**exponent, which loses nothing
    exponents: Indices  # (features,)
    panels: Floats  # (panels, features, LANES): `exact`, centred
    labels: Integers  # (padded rows,)
    folds: Integers  # (padded rows,)
    scored: NDArray[np.bool_]  # (padded rows,): the others serve only as neighbours
    class_starts: Indices  # (classes + 1,)


def arrange(X: Doubles, labels: Indices, folds: Indices, scored: NDArray[np.bool_]) -> Table:
    """Lay out finite rows whose `labels` count up from zero without a gap."""
    # Scored rows stay together, so that whole panels of the others can be skipped.
    runs = 2 * labels + scored
    order = np.argsort(runs, kind="stable")
    run_starts = np.concatenate(
        [[0], np.cumsum(np.bincount(runs, minlength=runs.max() // 2 * 2 + 2))]
    )
    order_by_place(X, order, run_starts)

    highest, lowest = X.max(axis=0), X.min(axis=0)
    exponents = np.frexp(np.maximum(highest, -lowest))[1]
    exact = X[order]
    np.ldexp(exact, -exponents, out=exact)
    panels = aligned((padded(len(X), STRIP) // LANES, X.shape[1], LANES), np.float32)
    pack_panels(exact, centre_of(exact), 1.0, panels)

    positions = np.arange(len(panels) * LANES)
    source = order.take(positions, mode="clip")
    return Table(
        exact,
        np.where(highest > lowest, exponents, CONSTANT).astype(np.int64),
        panels,
        labels[source].astype(np.int32),
        folds[source].astype(np.int32),
        scored[source] & (positions < len(X)),
        run_starts[::2].copy(),
    )


def padded(count: int, multiple: int) -> int:
    """Round `count` up to a multiple."""
    return -(-count // multiple) * multiple


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Allocate zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    block = np.zeros(size + 64, np.uint8)
    start = -block.ctypes.data % 64
    return block[start : start + size].view(dtype).reshape(shape)


def centre_of(X: Doubles) -> Doubles:
    """Return a point amid the rows that no outlier can drag: the medians of a sample."""
    sample = np.sort(X[:: max(1, len(X) // _CENTRE_SAMPLE)], axis=0)
    return sample[len(sample) // 2].copy()


@kernel
def pack_panels(X: Doubles, centre: Doubles, scale: float, panels: Floats) -> None:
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
