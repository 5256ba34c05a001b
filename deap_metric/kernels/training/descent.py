"""Stochastic gradient steps that bring rows nearer to their own class.

Each step draws reference rows, and some of them as anchors. An anchor picks a reference from
another block with odds ``(softness + squared distance) ** -8``, and loses ``-log(p + 0.1)``,
where p is the chance that it picks its own class. The 0.1 keeps hopeless rows from steering.

The projected rows are held at unit mean square. Free to grow, as in NCA, the matrix would sharpen
the odds until it had learnt the training rows by heart.
"""

import numpy as np
from numpy.typing import NDArray

from deap_metric.kernels.simd.jit import kernel
from deap_metric.kernels.simd.vector import (
    LANES,
    broadcast,
    load,
    maximum,
    reduce_max,
    reduce_sum,
    select,
    store,
)

Floats = NDArray[np.float32]

_HOPELESS = 0.1
_MOMENTUM = 0.7
_STEPS_REMEMBERED = 10
# Its eighth power is negligible, yet far above the subnormal numbers that slow a processor.
_LEAST_CLOSENESS = 2.0**-7
_TINY = 1e-20


@kernel
def descend(
    rows: Floats,
    tags: Floats,
    matrix: Floats,
    steps: int,
    anchor_count: int,
    reference_count: int,
    turn: float,
    stretch: float,
    softness: float,
    dropout: float,
    seed: int,
) -> Floats:
    """Return the mean matrix over the second half of `steps` steps from `matrix`.

    `tags` has three rows: each row's class, block and weight. A step moves the whole matrix by the
    share `turn` of its size, and rescales its columns by about the share `stretch`. It hides each
    feature with probability `dropout`.
    """
    np.random.seed(seed)  # numba's generator, of which each thread has its own
    width = rows.shape[1]
    padded = -(-reference_count // LANES) * LANES
    order = np.arange(len(rows))
    sample, sample_tags = np.zeros((padded, width), np.float32), np.zeros((3, padded), np.float32)
    slopes = np.empty((anchor_count, padded), np.float32)
    matrix, total = matrix.copy(), np.zeros_like(matrix)
    turning, stretching = np.zeros_like(matrix), np.zeros(width, np.float32)
    mean_squares = np.zeros(2)
    for step in range(steps):
        _draw(rows, tags, order, reference_count, dropout, sample, sample_tags)
        gradient = _gradient(sample, sample_tags, reference_count, matrix, softness, slopes)
        _move(matrix, gradient, turning, stretching, mean_squares, step, turn, stretch)
        if step >= steps // 2:
            for i in range(len(matrix)):
                for j in range(width):
                    total[i, j] += matrix[i, j] / (steps - steps // 2)
    return total


@kernel
def _draw(
    rows: Floats,
    tags: Floats,
    order: NDArray[np.intp],
    count: int,
    dropout: float,
    sample: Floats,
    sample_tags: Floats,
) -> None:
    """Copy `count` rows, drawn without replacement, into `sample`."""
    shown = np.empty(rows.shape[1], np.float32)
    for j in range(len(shown)):
        shown[j] = np.random.random() >= dropout
    for i in range(count):
        drawn = i + int(np.random.random() * (len(order) - i))
        order[i], order[drawn] = order[drawn], order[i]
        source = order[i]
        for j in range(len(shown)):
            sample[i, j] = rows[source, j] * shown[j]
        for tag in range(3):
            sample_tags[tag, i] = tags[tag, source]


@kernel
def _gradient(
    sample: Floats, tags: Floats, count: int, matrix: Floats, softness: float, slopes: Floats
) -> Floats:
    """Rescale `matrix` to unit mean square, and return the loss's gradient up to a factor."""
    # A row for each axis, so that the loops below run along the long side.
    points = np.dot(matrix, sample.T)
    axes, padded = points.shape
    norms = np.zeros(padded, np.float32)
    for axis in range(axes):
        for j in range(padded):
            norms[j] += points[axis, j] * points[axis, j]
    mean_square = np.float32(norms.sum() / count)
    if mean_square < 1e-12:
        return np.zeros_like(matrix)
    norms[count:] = np.inf

    anchor_count = len(slopes)
    anchors = np.empty((axes, anchor_count), np.float32)
    for axis in range(axes):
        for i in range(anchor_count):
            anchors[axis, i] = points[axis, i]
    np.dot(anchors.T, points, slopes)
    pulls = _slopes(slopes, norms, tags, np.float32(softness) * mean_square)

    forces, on_anchors = np.dot(anchors, slopes), np.dot(points, slopes.T)
    outward = broadcast(0.0)
    for axis in range(axes):
        for i in range(anchor_count):
            forces[axis, i] += on_anchors[axis, i]
        for j in range(0, padded, LANES):
            point = load(points, axis * padded + j)
            force = point * load(pulls, j) - load(forces, axis * padded + j)
            store(forces, axis * padded + j, force)
            outward = outward + force * point
    # The rescaling undoes whatever would only grow or shrink the points.
    growth = np.float32(reduce_sum(outward) / (mean_square * count))
    size = np.float32(np.sqrt(mean_square))
    for axis in range(axes):
        for j in range(padded):
            forces[axis, j] = (forces[axis, j] - growth * points[axis, j]) * size
        for j in range(matrix.shape[1]):
            matrix[axis, j] /= size
    return np.dot(forces, sample)


@kernel
def _slopes(products: Floats, norms: Floats, tags: Floats, softness: float) -> Floats:
    """Turn dot products, in place, into the loss's slope along each squared distance.

    Returns each point's summed slopes, as a reference and as an anchor.
    """
    anchor_count, padded = products.shape
    pulls = np.zeros(padded, np.float32)
    odds = np.empty(padded, np.float32)
    zero, one, floor = broadcast(0.0), broadcast(1.0), broadcast(softness)
    for i in range(anchor_count):
        start, label, block = i * padded, broadcast(tags[0, i]), broadcast(tags[1, i])
        offset, closest = broadcast(norms[i] + softness), broadcast(_TINY)
        for j in range(0, padded, LANES):
            product = load(products, start + j)
            distance = maximum(offset + load(norms, j) - product - product, floor)
            closeness = select(load(tags, padded + j) == block, zero, one / distance)
            store(products, start + j, closeness)
            closest = maximum(closest, closeness)

        scale, all_odds, own_odds = broadcast(1 / reduce_max(closest)), zero, zero
        for j in range(0, padded, LANES):
            power = maximum(load(products, start + j) * scale, broadcast(_LEAST_CLOSENESS))
            for _ in range(3):
                power = power * power
            store(odds, j, power)
            all_odds = all_odds + power
            own_odds = own_odds + select(load(tags, j) == label, power, zero)

        total = reduce_sum(all_odds)
        chance = reduce_sum(own_odds) / total
        # A settled row has no slope to speak of, and its products would be subnormal.
        gain = tags[2, i] / ((chance + _HOPELESS) * total) if 1e-6 < chance < 1 - 1e-6 else 0.0
        attraction, repulsion = broadcast(gain * (1 - chance)), broadcast(-gain * chance)
        pull = zero
        for j in range(0, padded, LANES):
            slope = select(load(tags, j) == label, attraction, repulsion)
            slope = slope * load(odds, j) * load(products, start + j)
            store(products, start + j, slope)
            store(pulls, j, load(pulls, j) + slope)
            pull = pull + slope
        pulls[i] += reduce_sum(pull)
    return pulls


@kernel
def _move(
    matrix: Floats,
    gradient: Floats,
    turning: Floats,
    stretching: Floats,
    mean_squares: NDArray[np.float64],
    step: int,
    turn: float,
    stretch: float,
) -> None:
    """Take one step with momentum, measured against the recent gradients' size.

    The matrix is seen as unit columns times their lengths, so a feature that has been turned down
    is slow to come back.
    """
    axes, width = matrix.shape
    lengths, along = np.zeros(width, np.float32), np.zeros(width, np.float32)
    squares = np.zeros(width, np.float32)
    for i in range(axes):
        for j in range(width):
            lengths[j] += matrix[i, j] * matrix[i, j]
            along[j] += matrix[i, j] * gradient[i, j]
            squares[j] += gradient[i, j] * gradient[i, j]
    turn_square = stretch_square = 0.0
    for j in range(width):
        turn_square += squares[j] * lengths[j] / width
        stretch_square += along[j] * along[j] / width
    remembered = min(step + 1, _STEPS_REMEMBERED)
    mean_squares[0] += (turn_square - mean_squares[0]) / remembered
    mean_squares[1] += (stretch_square - mean_squares[1]) / remembered

    kept, fresh = np.float32(_MOMENTUM), np.float32(1 - _MOMENTUM)
    factors = np.empty(width, np.float32)
    for j in range(width):
        stretching[j] = kept * stretching[j] + fresh * along[j]
        factors[j] = np.exp(-stretch * stretching[j] / np.sqrt(mean_squares[1] + _TINY))
        lengths[j] = np.sqrt(lengths[j])
    rate = np.float32(turn / np.sqrt(mean_squares[0] + _TINY))
    for i in range(axes):
        for j in range(width):
            turning[i, j] = kept * turning[i, j] + fresh * gradient[i, j] * lengths[j]
            matrix[i, j] = (matrix[i, j] - rate * turning[i, j] * lengths[j]) * factors[j]
