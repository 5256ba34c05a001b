"""Project the rows under each matrix of a batch, and round the points to int16 codes."""

import math
from typing import Any

import numpy as np

from deap_metric.kernels.knn import projection, quantisation
from deap_metric.kernels.knn.gpu import device
from deap_metric.kernels.knn.gpu.device import BLOCK, WARP, cuda, device_function
from deap_metric.kernels.knn.panels import CONSTANT
from deap_metric.kernels.knn.projection import DIAGONAL_ERROR, EXACT_TO_SINGLE
from deap_metric.kernels.knn.quantisation import CODE_LENGTH, UNDERFLOW, Accuracy

# Each thread of `project` works out this many axes of this many rows, which lie a warp apart.
_AXES, _ROWS = 8, 4
BLOCK_AXES, BLOCK_ROWS = _AXES * BLOCK // WARP, _ROWS * WARP
_LOADS, _SUM_BLOCK = 8, 64
# What is noted of each matrix, for `accuracy_of`.
_LONGEST, _RADIUS, _TYPICAL, _RATIO, _LOW_RATIO, _MOVED, NOTES = range(7)
# The norms of a sample of rows are counted by their power of two.
_SAMPLE, _POWERS, _POWER_OF_ONE = 512, 128, 56

_scale_factors = device.on_device(projection.scale_factors)
_scaled = device.on_device(projection.scaled)
_error_weight = device.on_device(projection.error_weight)
_accuracy_of = device.on_device(quantisation.accuracy_of)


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
            largest = max(largest, abs(matrix[axis, feature]))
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
            weight = _scaled(matrix[first + axis, feature], factors) if axis < width else 0.0
            weights[index, feature, axis] = weight * EXACT_TO_SINGLE
            if axis < width:
                exact[index, feature, axis] = weight
        errors[index, feature] = _error_weight(weights[index], feature, _SUM_BLOCK)


@device.lean_kernel
def project(columns: Any, weights: Any, diagonal: Any, points: Any, notes: Any) -> None:
    """Fill `points` (matrices, axes, rows) from `columns` (features, rows), and clear the notes."""
    thread, matrix = cuda.threadIdx.x, cuda.blockIdx.z
    row, first = cuda.blockIdx.x * BLOCK_ROWS, cuda.blockIdx.y * BLOCK_AXES
    if row == 0 and first == 0 and thread < NOTES:
        notes[matrix, thread] = 0
    target = points[matrix, first : first + BLOCK_AXES]
    if diagonal[matrix]:
        for axis in range(BLOCK_AXES):
            feature = min(first + axis, len(columns) - 1)
            weight = weights[matrix, feature, 0] if feature == first + axis else np.float32(0)
            for near in range(thread, BLOCK_ROWS, BLOCK):
                target[axis, row + near] = weight * columns[feature, row + near]
        return

    values = cuda.shared.array((_SUM_BLOCK, BLOCK_ROWS), np.float32)
    factors = cuda.shared.array((_SUM_BLOCK, BLOCK_AXES), np.float32)
    for start in range(0, len(columns), _SUM_BLOCK):
        count = min(_SUM_BLOCK, len(columns) - start)
        cuda.syncthreads()
        _stage(columns, start, row, count, values)
        _stage(weights[matrix], start, first, count, factors)
        cuda.syncthreads()
        _multiply(values, factors, count, start > 0, target, row)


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
def quantise(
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
    _raise_note(own, _LOW_RATIO, error / (norm + own[_TYPICAL] * np.float32(quantisation.LOW_BASE)))


@device_function
def accuracy_of(notes: Any, rank: int, tag_mask: int) -> Accuracy:
    """Sum up the errors of one matrix from its notes."""
    lengths = notes[_RADIUS], notes[_TYPICAL], notes[_LONGEST]
    return _accuracy_of(rank, tag_mask, lengths, (notes[_RATIO], notes[_LOW_RATIO]), notes[_MOVED])


@device_function
def _stage(source: Any, top: int, left: int, count: int, staged: Any) -> None:
    """Copy `count` lines of a patch of `source` to shared memory, several loads at a time."""
    width, loaded = staged.shape[1], cuda.local.array(_LOADS, np.float32)
    place, stride = cuda.threadIdx.x % width, max(1, BLOCK // width)
    for column in range(place, width, BLOCK):
        for first in range(cuda.threadIdx.x // width, count, _LOADS * stride):
            for load in range(_LOADS):
                line = top + min(first + load * stride, count - 1)
                loaded[load] = source[np.uint32(line), np.uint32(left + column)]
            for load in range(_LOADS):
                staged[np.uint32(first + load * stride), np.uint32(column)] = loaded[load]


@device_function
def _multiply(values: Any, factors: Any, count: int, add: bool, target: Any, row: int) -> None:
    """Work out one thread's tile from `count` staged features, and write or `add` it."""
    lane, first = np.uint32(cuda.threadIdx.x % WARP), np.uint32(cuda.threadIdx.x // WARP * _AXES)
    sums = cuda.local.array((_AXES, _ROWS), np.float32)
    for axis in range(_AXES):
        for near in range(_ROWS):
            sums[axis, near] = 0
    for feature in range(count):
        line = np.uint32(feature)
        for axis in range(_AXES):
            for near in range(_ROWS):
                sums[axis, near] += factors[line, first + axis] * values[line, lane + near * WARP]
    for axis in range(_AXES):
        for near in range(_ROWS):
            place = first + axis, np.uint32(row + lane + near * WARP)
            target[place] = sums[axis, near] + (target[place] if add else np.float32(0))


@device_function
def _raise_note(notes: Any, field: int, value: np.float32) -> None:
    # Positive floats sort like their bits, and only integers have a quick atomic maximum.
    if value > notes[field]:
        cuda.atomic.max(notes.view(np.int32), field, np.float32(value).view(np.int32))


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
    steps = len(points) // device.STEP_AXES
    moved, length = np.float32(0), 0
    for step in range(steps):
        for group in range(2 * device.QUAD):
            high = low = 0
            for byte in range(4):
                scaled = points[step * device.STEP_AXES + 4 * group + byte, row] * scale
                code = round(scaled)
                moved += (scaled - np.float32(code)) * (scaled - np.float32(code))
                length += code * code
                # Both bytes are signed, so the high one rounds to the nearest 256.
                high |= ((code + 128) >> 8 & 255) << 8 * byte
                low |= (code & 255) << 8 * byte
            word = (
                device.first_word(row, steps)
                + step * device.STEP_WORDS
                + group // device.QUAD * WARP
                + group % device.QUAD
            )
            codes[word], codes[word + 2 * WARP] = high, low
    offsets[row] = (quantisation.TOUCHING - length) >> 1
    return math.sqrt(moved)
