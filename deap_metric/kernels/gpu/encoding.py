"""Project the rows under each matrix of a batch, and round the points to int16 codes."""

import math
from typing import Any

import numpy as np
from numba import cuda

from deap_metric.kernels import projection, rounding
from deap_metric.kernels.gpu.device import (
    QUAD,
    STEP_AXES,
    STEP_WORDS,
    WARP,
    device_function,
    first_word,
    lean_kernel,
    on_device,
)
from deap_metric.kernels.layout import CONSTANT
from deap_metric.kernels.projection import DIAGONAL_ERROR, EXACT_TO_SINGLE, SUM_BLOCK
from deap_metric.kernels.rounding import CODE_LENGTH, LOW_BASE, TOUCHING, UNDERFLOW, Accuracy

# Each thread of `project` works out this many axes of this many rows, which lie a warp apart.
THREAD_AXES, THREAD_ROWS = 8, 4
# What is noted of each matrix, for `accuracy_of`.
_LONGEST, _RADIUS, _TYPICAL, _RATIO, _LOW_RATIO, _MOVED, NOTES = range(7)
# The norms of a sample of rows are counted by their power of two.
_SAMPLE, _POWERS, _POWER_OF_ONE = 512, 128, 56

_scale_factors, _scaled = on_device(projection.scale_factors), on_device(projection.scaled)
_error_weight, _accuracy_of = on_device(projection.error_weight), on_device(rounding.accuracy_of)


@cuda.jit
def weigh(
    matrices: Any, exponents: Any, rank: int, exact: Any, weights: Any, errors: Any, diagonal: Any
) -> None:
    """Scale one matrix in each block as `set_weights` does, and fill the last four arrays."""
    index, thread, threads = cuda.blockIdx.x, cuda.threadIdx.x, cuda.blockDim.x
    matrix, top = matrices[index], cuda.shared.array(1, np.int32)
    rows, features = matrix.shape
    if thread == 0:
        top[0], diagonal[index] = CONSTANT, rank == features
    cuda.syncthreads()
    for feature in range(thread, features, threads):
        largest, off_diagonal = 0.0, False
        for axis in range(rows):
            largest = max(largest, abs(_finite(matrix[axis, feature])))
            off_diagonal |= (matrix[axis, feature] != 0) & (axis != feature)
        if off_diagonal and rows == rank:
            diagonal[index] = False
        if largest > 0:
            cuda.atomic.max(top, 0, math.frexp(largest)[1] + exponents[feature])
    cuda.syncthreads()
    for feature in range(thread, features, threads):
        factors = _scale_factors(exponents[feature] - top[0])
        first, width = (min(feature, rows - 1), 1) if diagonal[index] else (0, rows)
        for axis in range(weights.shape[2]):
            weight = (
                _scaled(_finite(matrix[first + axis, feature]), factors) if axis < width else 0.0
            )
            weights[index, feature, axis] = weight * EXACT_TO_SINGLE
            if axis < width:
                exact[index, feature, axis] = weight
        errors[index, feature] = _error_weight(weights[index], feature)


@lean_kernel
def project(columns: Any, weights: Any, diagonal: Any, points: Any, notes: Any) -> None:
    """Fill `points` (matrices, axes, rows) from `columns` (features, rows), and clear the notes."""
    thread, first, matrix = cuda.grid(3)
    row, first = thread // WARP * WARP * THREAD_ROWS + thread % WARP, first * THREAD_AXES
    if first == 0 and thread < NOTES:
        notes[matrix, thread] = 0
    sums = cuda.local.array((THREAD_AXES, THREAD_ROWS), np.float32)
    for start in range(0, 1 if diagonal[matrix] else len(columns), SUM_BLOCK):
        for axis in range(THREAD_AXES):
            for near in range(THREAD_ROWS):
                sums[axis, near] = 0
                if diagonal[matrix] and first + axis < len(columns):
                    value = columns[first + axis, row + near * WARP]
                    sums[axis, near] = value * weights[matrix, first + axis, 0]
        for feature in range(
            start, 0 if diagonal[matrix] else min(start + SUM_BLOCK, len(columns))
        ):
            values, column = columns[np.uint64(feature), row:], weights[matrix, feature, first:]
            for axis in range(THREAD_AXES):
                for near in range(THREAD_ROWS):
                    sums[axis, near] += column[axis] * values[near * WARP]
        for axis in range(THREAD_AXES):
            target = points[matrix, first + axis, row:]
            for near in range(THREAD_ROWS):
                earlier = target[near * WARP] if start else np.float32(0)
                target[near * WARP] = earlier + sums[axis, near]


@cuda.jit
def measure(points: Any, norms: Any, notes: Any) -> None:
    """Fill the norms, and note the longest."""
    row, matrix = cuda.grid(2)
    squares = np.float32(0)
    for axis in range(points.shape[1]):
        squares += points[matrix, axis, row] * points[matrix, axis, row]
    norms[matrix, row] = math.sqrt(squares)
    _raise_note(notes[matrix], _LONGEST, norms[matrix, row])


@cuda.jit
def choose_radius(norms: Any, rows: int, notes: Any) -> None:
    """Note a typical norm of one matrix in each block, and a radius that no outlier sets."""
    matrix, thread, threads = cuda.blockIdx.x, cuda.threadIdx.x, cuda.blockDim.x
    counts, stride = cuda.shared.array(_POWERS, np.int32), 1 + rows // _SAMPLE
    for power in range(thread, _POWERS, threads):
        counts[power] = 0
    cuda.syncthreads()
    for row in range(thread * stride, rows, threads * stride):
        if norms[matrix, row] > UNDERFLOW:
            cuda.atomic.add(counts, int(math.log2(norms[matrix, row]) + _POWER_OF_ONE), 1)
    cuda.syncthreads()
    if thread == 0:
        longest = max(notes[matrix, _LONGEST], UNDERFLOW)
        notes[matrix, _RADIUS] = min(longest, 4 * _quantile(counts, 0.98))
        notes[matrix, _TYPICAL] = _quantile(counts, 0.5)


@cuda.jit
def encode(
    columns: Any,
    error_weights: Any,
    diagonal: Any,
    points: Any,
    norms: Any,
    notes: Any,
    codes: Any,
    offsets: Any,
) -> None:
    """Fill the codes and offsets, and note the worst errors."""
    row, matrix = cuda.grid(2)
    norm, own = norms[matrix, row], notes[matrix]
    error = DIAGONAL_ERROR * norm if diagonal[matrix] else np.float32(0)
    for feature in range(0 if diagonal[matrix] else len(columns)):
        error += abs(columns[feature, row]) * error_weights[matrix, feature]
    scale = np.float32(CODE_LENGTH) / max(norm, own[_RADIUS])
    _raise_note(
        own, _MOVED, _round_point(points[matrix], row, scale, codes[matrix], offsets[matrix])
    )
    _raise_note(own, _RATIO, error / (norm + own[_TYPICAL]))
    _raise_note(own, _LOW_RATIO, error / (norm + own[_TYPICAL] * np.float32(LOW_BASE)))


@device_function
def accuracy_of(notes: Any, rank: int, tag_mask: int) -> Accuracy:
    """Sum up the errors of one matrix from its notes."""
    lengths = notes[_RADIUS], notes[_TYPICAL], notes[_LONGEST]
    return _accuracy_of(rank, tag_mask, lengths, (notes[_RATIO], notes[_LOW_RATIO]), notes[_MOVED])


@device_function
def _finite(weight: float) -> float:
    # The host refuses such a matrix, but only once the card is at work on it.
    return weight if math.isfinite(weight) else 0.0


@device_function
def _raise_note(notes: Any, field: int, value: np.float32) -> None:
    if value > notes[field]:
        cuda.atomic.max(notes, field, value)


@device_function
def _quantile(counts: Any, share: float) -> float:
    """Return a power of two that a `share` of the nonzero norms lie below."""
    total = below = power = 0
    for count in counts:
        total += count
    while below < share * total:
        below += counts[power]
        power += 1
    return 2.0 ** (power - _POWER_OF_ONE) if total else UNDERFLOW


@device_function
def _round_point(points: Any, row: int, scale: np.float32, codes: Any, offsets: Any) -> float:
    """Write one row's codes and offset, and return how far rounding moved it."""
    steps = len(points) // STEP_AXES
    moved, length = np.float32(0), 0
    for step in range(steps):
        for group in range(2 * QUAD):
            high = low = 0
            for byte in range(4):
                scaled = points[step * STEP_AXES + 4 * group + byte, row] * scale
                code = round(scaled)
                moved += (scaled - np.float32(code)) * (scaled - np.float32(code))
                length += code * code
                # Both bytes are signed, so the high one rounds to the nearest 256.
                high |= ((code + 128) >> 8 & 255) << 8 * byte
                low |= (code & 255) << 8 * byte
            word = first_word(row, steps) + step * STEP_WORDS + group // QUAD * WARP + group % QUAD
            codes[word], codes[word + 2 * WARP] = high, low
    offsets[row] = (TOUCHING - length) >> 1
    return math.sqrt(moved)
