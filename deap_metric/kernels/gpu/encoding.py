"""Project the rows under each matrix of a batch, and round the points to int16 codes."""

import math
from typing import Any

import numpy as np
from numba import cuda

from deap_metric.kernels import rounding
from deap_metric.kernels.gpu.device import (
    QUAD,
    STEP_AXES,
    STEP_WORDS,
    WARP,
    device_function,
    first_word,
    on_device,
)
from deap_metric.kernels.projection import BLOCK, DIAGONAL_ERROR
from deap_metric.kernels.rounding import CODE_LENGTH, LOW_BASE, TOUCHING, UNDERFLOW

# Each thread of `project` works out this many axes of this many rows, which lie a warp apart.
THREAD_AXES, THREAD_ROWS = 8, 4
# Norms are counted by their power of two. Integer counts add up alike in any order of threads.
_POWERS, _POWER_OF_ONE = 128, 56
_LONGEST, _MOVED, _RATIO, _LOW_RATIO = range(4)

_accuracy_of = on_device(rounding.accuracy_of)


@cuda.jit
def project(columns: Any, weights: Any, diagonal: Any, points: Any) -> None:
    """Fill `points` (matrices, axes, rows) from `columns` (features, rows)."""
    thread, first, matrix = cuda.grid(3)
    row, first = thread // WARP * WARP * THREAD_ROWS + thread % WARP, first * THREAD_AXES
    if row >= columns.shape[1]:
        return
    if diagonal[matrix]:
        for axis in range(first, first + THREAD_AXES):
            for near in range(row, row + WARP * THREAD_ROWS, WARP):
                real = axis < len(columns)
                points[matrix, axis, near] = (
                    columns[axis, near] * weights[matrix, axis, 0] if real else 0
                )
        return
    sums = cuda.local.array((THREAD_AXES, THREAD_ROWS), np.float32)
    for start in range(0, len(columns), BLOCK):
        for axis in range(THREAD_AXES):
            for near in range(THREAD_ROWS):
                sums[axis, near] = 0
        for feature in range(start, min(start + BLOCK, len(columns))):
            values, column = columns[np.uint64(feature), row:], weights[matrix, feature, first:]
            for axis in range(THREAD_AXES):
                for near in range(THREAD_ROWS):
                    sums[axis, near] += column[axis] * values[near * WARP]
        for axis in range(THREAD_AXES):
            for near in range(THREAD_ROWS):
                earlier = (
                    points[matrix, first + axis, row + near * WARP] if start else np.float32(0)
                )
                points[matrix, first + axis, row + near * WARP] = earlier + sums[axis, near]


@cuda.jit
def encode(
    columns: Any,
    error_weights: Any,
    diagonal: Any,
    points: Any,
    tag_mask: int,
    norms: Any,
    codes: Any,
    offsets: Any,
    notes: Any,
) -> None:
    """Fill one matrix's norms, codes, offsets and accuracy in each block."""
    matrix, thread, threads = cuda.blockIdx.x, cuda.threadIdx.x, cuda.blockDim.x
    counts, greatest = cuda.shared.array(_POWERS, np.int32), cuda.shared.array(4, np.float32)
    for power in range(thread, _POWERS, threads):
        counts[power] = greatest[power % 4] = 0
    cuda.syncthreads()
    _measure(points[matrix], norms[matrix], counts, greatest)
    cuda.syncthreads()

    longest = max(greatest[_LONGEST], UNDERFLOW)
    typical, radius = _quantile(counts, 0.5), min(longest, 4 * _quantile(counts, 0.98))
    moved = ratio = low_ratio = 0.0
    for row in range(thread, norms.shape[1], threads):
        norm = norms[matrix, row]
        error = (
            DIAGONAL_ERROR * norm
            if diagonal[matrix]
            else _error(columns, error_weights[matrix], row)
        )
        ratio = max(ratio, error / (norm + typical))
        low_ratio = max(low_ratio, error / (norm + typical * LOW_BASE))
        scale = np.float32(CODE_LENGTH / max(norm, radius))
        moved = max(moved, _round_point(points[matrix], row, scale, codes[matrix], offsets[matrix]))
    cuda.atomic.max(greatest, _MOVED, np.float32(moved))
    cuda.atomic.max(greatest, _RATIO, np.float32(ratio))
    cuda.atomic.max(greatest, _LOW_RATIO, np.float32(low_ratio))
    cuda.syncthreads()

    if thread == 0:
        lengths, ratios = (radius, typical, longest), (greatest[_RATIO], greatest[_LOW_RATIO])
        accuracy = _accuracy_of(points.shape[1], tag_mask, lengths, ratios, greatest[_MOVED])
        for field in range(len(accuracy)):
            notes[matrix, field] = accuracy[field]


@device_function
def _measure(points: Any, norms: Any, counts: Any, greatest: Any) -> None:
    longest = np.float32(0)
    for row in range(cuda.threadIdx.x, len(norms), cuda.blockDim.x):
        squares = np.float32(0)
        for axis in range(len(points)):
            squares += points[axis, row] * points[axis, row]
        norms[row] = norm = np.float32(math.sqrt(squares))
        longest = max(longest, norm)
        if norm > UNDERFLOW:
            cuda.atomic.add(counts, int(math.log2(norm) + _POWER_OF_ONE), 1)
    cuda.atomic.max(greatest, _LONGEST, longest)


@device_function
def _quantile(counts: Any, share: float) -> float:
    """Return a power of two that a `share` of the nonzero norms lie below."""
    total = below = power = 0
    for count in counts:
        total += count
    while below < share * total:
        below += counts[power]
        power += 1
    return 2.0 ** (power - _POWER_OF_ONE)


@device_function
def _error(columns: Any, error_weights: Any, row: int) -> np.float32:
    error = np.float32(0)
    for feature in range(len(columns)):
        error += abs(columns[feature, row]) * error_weights[feature]
    return error


@device_function
def _round_point(points: Any, row: int, scale: np.float32, codes: Any, offsets: Any) -> float:
    """Write one row's codes and offset, and return how far rounding moved it."""
    steps = len(points) // STEP_AXES
    moved, length = np.float32(0), 0
    for step in range(steps):
        for place in range(QUAD):
            high = low = 0
            for byte in range(4):
                scaled = points[step * STEP_AXES + 4 * place + byte, row] * scale
                code = round(scaled)
                moved += (scaled - np.float32(code)) * (scaled - np.float32(code))
                length += code * code
                # Both bytes are signed, so the high one rounds to the nearest 256.
                high |= ((code + 128) >> 8 & 255) << 8 * byte
                low |= (code & 255) << 8 * byte
            word = first_word(row, steps) + step * STEP_WORDS + place
            codes[word], codes[word + WARP] = high, low
    offsets[row] = (TOUCHING - length) >> 1
    return math.sqrt(moved)
