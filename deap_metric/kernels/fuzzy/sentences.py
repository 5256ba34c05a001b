"""Sums over the rows of a table, from which every measure of a sentence follows.

Memberships lie in a float32 matrix with one line for each predicate. Line `EVERY_ROW` is all ones,
and pads short filters. Lines are padded with zeros to whole vectors, which no t-norm counts.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from deap_metric.kernels.simd import vector
from deap_metric.kernels.simd.jit import kernel
from deap_metric.kernels.simd.vector import LANES, broadcast, load, reduce_sum, store

Lines = NDArray[np.float32]
Indices = NDArray[np.int32]

EVERY_ROW = 0
NORM_CODES = {"min": 0, "prod": 1, "bounded_prod": 2, "drastic_prod": 3}
# Predicates that the inner loop joins in registers. Filters are padded to at least this width.
WIDTH = 4
# Rows summed in float32 at a time: few enough to stay in the first cache and to round little.
BLOCK = 1024
_TILE = 4


def zero_lines(count: int, rows: int) -> Lines:
    """Allocate `count` lines for `rows` rows, each starting on a cache line."""
    return vector.aligned((count, vector.padded(rows, 16)), np.float32)


@kernel
def _t_norm(a: Any, b: Any, norm: int) -> Any:
    if norm == 0:
        return vector.minimum(a, b)
    if norm == 1:
        return a * b
    zero, one = broadcast(0), broadcast(1)
    if norm == 2:
        return vector.maximum(a + b - one, zero)
    return vector.select(vector.maximum(a, b) >= one, vector.minimum(a, b), zero)


@kernel
def _conjunction(
    lines: Lines, predicates: Indices, norm: int, start: int, stop: int, out: Lines, at: int
) -> None:
    """Write the conjunction of `predicates` over rows `start:stop` to `out`, from `at`."""
    for row in range(start, stop, LANES):
        value = load(lines, predicates[0] * lines.shape[1] + row)
        for position in range(1, len(predicates)):
            value = _t_norm(value, load(lines, predicates[position] * lines.shape[1] + row), norm)
        store(out, at + row - start, value)


@kernel
def filter_rows(lines: Lines, filters: Indices, norm: int, out: Lines) -> None:
    """Fill each line of `out` with the membership of every row in one filter."""
    length = lines.shape[1]
    for index in range(len(filters)):
        _conjunction(lines, filters[index], norm, 0, length, out, index * length)


@kernel
def joint_sums(
    lines: Lines, filters: Indices, norm: int, others: Lines, other_norm: int
) -> NDArray[np.float64]:
    """Sum, for each filter and each line of `others`, the t-norm of the two over all rows.

    `norm` joins a filter's predicates, and `other_norm` joins the filter with the other line.
    A block of rows skips the lines that are zero throughout it, so sorted rows are quicker.
    """
    length = lines.shape[1]
    # The last column takes the sums of the repeats that fill a tile.
    sums = np.zeros((len(filters), len(others) + 1))
    tail = np.empty((1, BLOCK), np.float32)
    blocks = -(-length // BLOCK)
    step = -(-length // (blocks * LANES)) * LANES
    for start in range(0, length, step):
        count = min(step, length - start)
        places, offsets = _tiles(others, start, start + count)
        for index in range(len(filters)):
            a = filters[index, 0] * length + start
            b = filters[index, 1] * length + start
            c = filters[index, 2] * length + start
            source, d = lines, filters[index, 3] * length + start
            if filters.shape[1] > WIDTH:
                _conjunction(lines, filters[index, 3:], norm, start, start + count, tail, 0)
                source, d = tail, 0
            for tile in range(0, len(places), _TILE):
                w, x, y, z = offsets[tile], offsets[tile + 1], offsets[tile + 2], offsets[tile + 3]
                at = (a, b, c, d, w, x, y, z)
                if norm == other_norm == 0:  # Constants compile to a loop with no branches.
                    found = _tile_sums(lines, source, others, at, count, 0, 0)
                else:
                    found = _tile_sums(lines, source, others, at, count, norm, other_norm)
                for slot in range(_TILE):
                    sums[index, places[tile + slot]] += found[slot]
    return sums[:, : len(others)]


@kernel
def _tiles(others: Lines, start: int, stop: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """List the lines that are not zero over rows `start:stop`, and where those rows lie."""
    places = np.full(len(others) + _TILE, len(others))
    offsets = np.full(len(others) + _TILE, start)
    count = 0
    for line in range(len(others)):
        for row in range(start, stop, LANES):
            if vector.bits(load(others, line * others.shape[1] + row) > broadcast(0)):
                places[count], offsets[count] = line, line * others.shape[1] + start
                count += 1
                break
    return places[: -(-count // _TILE) * _TILE], offsets


@kernel
def _tile_sums(
    lines: Lines,
    source: Lines,
    others: Lines,
    at: tuple[int, ...],
    count: int,
    norm: int,
    other_norm: int,
) -> tuple[float, float, float, float]:
    """Sum four predicates' conjunction with each of four other lines, all found by `at`."""
    a, b, c, d, w, x, y, z = at
    sum_w = sum_x = sum_y = sum_z = broadcast(0)
    for row in range(0, count, LANES):
        left = _t_norm(load(lines, a + row), load(lines, b + row), norm)
        right = _t_norm(load(lines, c + row), load(source, d + row), norm)
        inside = _t_norm(left, right, norm)
        sum_w = sum_w + _t_norm(inside, load(others, w + row), other_norm)
        sum_x = sum_x + _t_norm(inside, load(others, x + row), other_norm)
        sum_y = sum_y + _t_norm(inside, load(others, y + row), other_norm)
        sum_z = sum_z + _t_norm(inside, load(others, z + row), other_norm)
    return reduce_sum(sum_w), reduce_sum(sum_x), reduce_sum(sum_y), reduce_sum(sum_z)
