"""Similarities between points, and the gradient of kriging's held-out loss.

Kriging predicts a weighted sum of training targets, as k-NN does, but its weights solve a ridge
system in the rows' similarities, so rows that repeat each other share one vote.

Points are float32 with a row for each axis, and a column for each point.

References
----------
C. Rasmussen and C. Williams (2006), *Gaussian Processes for Machine Learning*, sections 4.2 (the
Matérn family) and 5.4.2 (leave-one-out predictions from one inverse).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deap_metric.kernels.simd.jit import inline, kernel, subkernel
from deap_metric.kernels.simd.vector import (
    LANES,
    absolute,
    broadcast,
    broadcast_at,
    load,
    multiply_add,
    select,
    store,
)
from deap_metric.kernels.training.descent import Singles

# Points to be measured against are padded to a multiple of this on every processor.
PADDING = 64

# Below this ridge, float32 cannot solve the system.
LEAST_RIDGE = 1e-4
# Rows whose own class gets less than this probability are taken for mislabelled, and count less.
HOPELESS = 0.02

_ONE, _SIXTEENTH = np.float32(1), np.float32(1 / 16)


class Form(NamedTuple):
    """How the differences between two points become a similarity."""

    manhattan: bool  # or else Euclidean
    smoothness: float  # from 0, a sharp peak at distance zero, to 1, a rounded one


class Batch(NamedTuple):
    """Rows that predict each other. A row of weight 0 is padding."""

    targets: Singles  # (rows, 1) standardised numbers, or (rows, classes) indicators
    weights: Singles
    blocks: NDArray[np.int64]  # rows of one block may not predict each other


@kernel
def distances(queries: Singles, points: Singles, manhattan: bool, upper: bool) -> Singles:
    """Return the distance from each query to each of `points`, which are padded.

    With `upper`, what lies below the diagonal may be left unset.
    """
    (axes, count), asking, width = points.shape, queries.shape[1], 4 * LANES
    result = np.empty((asking, count), np.float32)
    # Both sides are copied into the order in which they are read. A column of the originals has
    # its numbers so far apart that they compete for the same few places in the cache.
    by_query, tile = np.empty((asking, axes), np.float32), np.empty((axes, width), np.float32)
    for query in range(asking):
        for axis in range(axes):
            by_query[query, axis] = queries[axis, query]
    for first in range(0, count, width):
        for axis in range(axes):
            _store_four(tile, axis * width, _load_four(points, axis * count + first))
        # Two queries share each load of the points.
        for one in range(0, min(first + width, asking) if upper else asking, 2):
            other = min(one + 1, asking - 1)
            ones = others = broadcast(0), broadcast(0), broadcast(0), broadcast(0)
            for axis in range(axes):
                four = _load_four(tile, axis * width)
                ones = _add_gaps(broadcast_at(by_query, one * axes + axis), four, manhattan, ones)
                others = _add_gaps(
                    broadcast_at(by_query, other * axes + axis), four, manhattan, others
                )
            _store_four(result, one * count + first, ones)
            _store_four(result, other * count + first, others)
    if not manhattan:
        for query in range(asking):
            row = result[query][_first_column(query, upper) :]
            for point in range(len(row)):
                row[point] = np.sqrt(row[point])
    return result


@kernel
def similarities(queries: Singles, points: Singles, form: Form, upper: bool) -> Singles:
    """Return the similarity, from 1 down to 0, of the pairs that `distances` measures."""
    result = distances(queries, points, form.manhattan, upper)
    smoothness = np.float32(form.smoothness)
    for query in range(len(result)):
        row = result[query][_first_column(query, upper) :]
        for point in range(len(row)):
            row[point] = _similarity(row[point], smoothness)[0]
    return result


@subkernel
def held_out_gradient(
    points: Singles, batch: Batch, form: Form, ridge: float, sharpness: float
) -> tuple[Singles, float, float]:
    """Predict each block of a batch from the others, and return the gradient of the loss.

    The loss is the logarithm of the squared error for numbers. For classes it is the log loss of
    the softmax of `sharpness` times the prediction.

    Returns the gradient along the points, the ridge's logarithm and the sharpness's logarithm.
    """
    count, smoothness = points.shape[1], np.float32(form.smoothness)
    precision = distances(points, points, form.manhattan, np.bool_(False))
    slopes = np.empty_like(precision)
    for i in range(count):
        for j in range(count):
            distance = precision[i, j]
            precision[i, j], slope = _similarity(distance, smoothness)
            # A Euclidean distance grows along each difference divided by itself.
            slopes[i, j] = slope if form.manhattan else slope / max(distance, np.float32(1e-3))
        precision[i, i] += ridge / max(batch.weights[i], 1e-6)
    precision = _inverse(precision)
    _free_the_mean(precision)

    # A block's errors are its own part of the precision, inverted, times its coefficients.
    within = precision.copy()
    _keep_blocks(within, batch.blocks)
    within = _inverse(within)
    coefficients = np.dot(precision, batch.targets)
    errors = np.dot(within, coefficients)
    pulls, along_sharpness = _loss_gradient(errors, batch, sharpness)

    # The chain rule through both inverses gives the gradient along each similarity.
    pulls = np.dot(within, pulls)
    shared = np.dot(pulls, errors.T)
    _keep_blocks(shared, batch.blocks)
    gains = np.dot(np.dot(precision, shared), precision)
    losses = np.dot(np.dot(precision, pulls), coefficients.T)
    along_ridge = 0.0
    for i in range(count):
        along_ridge += (gains[i, i] - losses[i, i]) * ridge / max(batch.weights[i], 1e-6)
        for j in range(count):
            slopes[i, j] *= gains[i, j] + gains[j, i] - losses[i, j] - losses[j, i]
    return _along_points(points, slopes, form.manhattan), along_ridge, along_sharpness


@inline
def _first_column(row: int, upper: bool) -> int:
    """Start at a whole vector, or the compiler's loop would end on single numbers."""
    return row - row % LANES if upper else 0


@inline
def _add_gaps(here: Any, points: Any, manhattan: bool, totals: Any) -> Any:
    return (
        _add_gap(here - points[0], manhattan, totals[0]),
        _add_gap(here - points[1], manhattan, totals[1]),
        _add_gap(here - points[2], manhattan, totals[2]),
        _add_gap(here - points[3], manhattan, totals[3]),
    )


@inline
def _add_gap(difference: Any, manhattan: bool, total: Any) -> Any:
    if manhattan:
        return total + absolute(difference)
    return multiply_add(difference, difference, total)


@inline
def _similarity(distance: np.float32, smoothness: np.float32) -> tuple[np.float32, np.float32]:
    """Return a similarity, and its slope along the distance.

    It is close to exp(−d) (1 + smoothness d), a blend of Matérn's kernels of order 1/2 and 3/2.
    Averaging those over a Gamma distribution of widths keeps the system solvable, and turns the
    exponential into (1 + d / 16)⁻¹⁶, which takes four multiplications.
    """
    base = _ONE / (_ONE + distance * _SIXTEENTH)
    power = base * base
    power *= power
    power *= power
    # The floor keeps far rows from becoming subnormal numbers, which slow a processor.
    power = power * power if power > np.float32(1e-4) else np.float32(1e-8)
    rounding = smoothness * distance * base
    slope = (smoothness - _ONE - rounding * (_ONE + _SIXTEENTH)) * power * base
    return power * (_ONE + rounding), slope


@subkernel
def _inverse(matrix: Singles) -> Singles:
    """Invert a positive definite matrix, by Cholesky's method. At this size it beats LAPACK.

    The identity stands to the right of the matrix, and elimination turns it into L⁻¹.
    """
    count = len(matrix)
    rows = np.zeros((count, 2 * count), np.float32)
    for i in range(count):
        for j in range(count):
            rows[i, j] = matrix[i, j]
        rows[i, count + i] = 1
        for first in range(i - i % (4 * LANES), count + i + 1, 4 * LANES):
            place = 2 * count * i + first
            a, b, c, d = _load_four(rows, place)
            for above in range(max(first - count, 0), i):
                if rows[above, i] != 0:  # Most are zero between blocks.
                    factor, source = broadcast(-rows[above, i]), 2 * count * above + first
                    a = multiply_add(factor, load(rows, source), a)
                    b = multiply_add(factor, load(rows, source + LANES), b)
                    c = multiply_add(factor, load(rows, source + 2 * LANES), c)
                    d = multiply_add(factor, load(rows, source + 3 * LANES), d)
            _store_four(rows, place, (a, b, c, d))
        scale = _ONE / np.sqrt(rows[i, i])
        for j in range(2 * count):
            rows[i, j] *= scale
    lower = np.empty_like(matrix)
    for i in range(count):
        for j in range(count):
            lower[i, j] = rows[i, count + j]
    return np.dot(lower.T, lower)


@inline
def _load_four(array: Singles, place: int) -> Any:
    a, b = load(array, place), load(array, place + LANES)
    return a, b, load(array, place + 2 * LANES), load(array, place + 3 * LANES)


@inline
def _store_four(array: Singles, place: int, vectors: Any) -> None:
    store(array, place, vectors[0])
    store(array, place + LANES, vectors[1])
    store(array, place + 2 * LANES, vectors[2])
    store(array, place + 3 * LANES, vectors[3])


@subkernel
def _free_the_mean(precision: Singles) -> None:
    """Let the mean be estimated too, so that each prediction's weights sum to 1."""
    sums = np.dot(precision, np.ones(len(precision), np.float32))
    total = np.float32(sums.sum())
    for i in range(len(sums)):
        share = sums[i] / total
        for j in range(len(sums)):
            precision[i, j] -= share * sums[j]


@inline
def _keep_blocks(matrix: Singles, blocks: NDArray[np.int64]) -> None:
    for i in range(len(blocks)):
        for j in range(len(blocks)):
            matrix[i, j] = matrix[i, j] if blocks[i] == blocks[j] else np.float32(0)


@subkernel
def _loss_gradient(errors: Singles, batch: Batch, sharpness: float) -> tuple[Singles, float]:
    """Return the loss's gradient along the errors, and along the sharpness's logarithm."""
    (count, outputs), targets = errors.shape, batch.targets
    pulls, along_sharpness = np.empty_like(errors), 0.0
    if outputs == 1:
        squares = 1e-12
        for i in range(count):
            squares += batch.weights[i] * errors[i, 0] ** 2
        for i in range(count):
            pulls[i, 0] = batch.weights[i] * errors[i, 0] * count / squares
        return pulls, along_sharpness
    odds = np.empty(outputs)
    for i in range(count):
        total = own = 0.0
        for c in range(outputs):
            odds[c] = np.exp(min(max(sharpness * (targets[i, c] - errors[i, c]), -200), 200))
            total, own = total + odds[c], own + odds[c] * targets[i, c]
        gain = sharpness * batch.weights[i] * own / (own + HOPELESS * total)
        for c in range(outputs):
            pulls[i, c] = gain * (targets[i, c] - odds[c] / total)
            along_sharpness -= pulls[i, c] * (targets[i, c] - errors[i, c])
    return pulls, along_sharpness


@subkernel
def _along_points(points: Singles, slopes: Singles, manhattan: bool) -> Singles:
    """Turn the gradient along each pair's distance into that along each coordinate."""
    (axes, count), gradient, zero = points.shape, np.empty_like(points), broadcast(0)
    for axis in range(axes):
        for first in range(0, count, LANES):
            here, total = load(points, axis * count + first), zero
            for other in range(count):
                slope = load(slopes, other * count + first)
                difference = here - broadcast(points[axis, other])
                if manhattan:
                    ahead = select(difference > zero, slope, zero)
                    total = total + (ahead - select(difference < zero, slope, zero))
                else:
                    total = multiply_add(difference, slope, total)
            store(gradient, axis * count + first, total)
    return gradient
