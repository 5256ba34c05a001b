"""Stochastic gradient steps that bring rows nearer to those with their own target.

Each step draws reference rows, and some of them as anchors. An anchor picks a reference from
another block with odds ``(softness + squared distance) ** -8``, and loses ``-log(p + 0.1)``,
where p is the chance that it picks its own class. The 0.1 keeps hopeless rows from steering.
For a numeric target it loses the Huber loss of the error in the value that it expects to pick.

The projected rows are held at unit mean square. Free to grow, as in NCA, the matrix would sharpen
the odds until it had learnt the training rows by heart.

References
----------
Goldberger, Roweis, Hinton and Salakhutdinov (2004). Neighbourhood components analysis.
Weinberger and Tesauro (2007). Metric learning for kernel regression.
Salimans and Kingma (2016). Weight normalization, for steps on directions and lengths apart.
Polyak and Juditsky (1992). Acceleration of stochastic approximation by averaging.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deap_metric.kernels.simd import vector
from deap_metric.kernels.simd.jit import kernel, routine, subkernel
from deap_metric.kernels.simd.vector import LANES, broadcast, load, maximum, select, store

Singles = NDArray[np.float32]

_HOPELESS = 0.1
# In standard deviations of the target. A greater error pulls no harder.
_HUBER = 1.0
_MOMENTUM = 0.7
_STEPS_REMEMBERED = 10
# Its eighth power is negligible, yet far above the subnormal numbers that slow a processor.
_LEAST_CLOSENESS = 2.0**-7
_TINY = 1e-20


class Examples(NamedTuple):
    """Rows, with each one's class, value, weight, and the block from which it may not learn.

    For classes, every value is 1. For a `numeric` target, all rows are of one class.
    """

    rows: Singles
    labels: NDArray[np.int32]
    blocks: NDArray[np.int32]
    values: Singles
    weights: Singles
    numeric: bool


class Schedule(NamedTuple):
    """How many steps to take, and how many anchors and reference rows each one draws."""

    steps: int
    anchors: int
    references: int
    seed: int


class Recipe(NamedTuple):
    """Five numbers that steer the steps. They are the genes of the default search.

    Attributes
    ----------
    shrinkage : float
        Steps are taken on rows whitened by their within-class covariance plus this share of its
        mean eigenvalue. Near 0 that undoes any correlation; far above 1 it does nothing.
    learning_rate : float
        How far a step moves the whole matrix, as a share of its size.
    scale_learning_rate : float
        How far a step rescales each feature's column.
    softness : float
        The squared distance, as a share of the total variance, within which rows count alike.
    dropout : float
        The probability that a step hides a feature.
    """

    shrinkage: float
    learning_rate: float
    scale_learning_rate: float
    softness: float
    dropout: float


class _Work(NamedTuple):
    """The arrays that a step fills. Points have a row for each axis, so that loops run along them.

    They are made in Python, since numba takes longer to compile an allocation than a loop.
    """

    points: Singles  # (axes, references), padded
    forces: Singles  # the gradient along the points
    anchors: Singles  # (axes, anchors): the first of the points
    on_anchors: Singles  # what the forces gain from those points' part as anchors
    slopes: Singles  # (anchors, references)
    by_point: Singles  # three rows of a number for each point
    by_feature: Singles  # four rows of a number for each feature
    gradient: Singles  # along the matrix

    @classmethod
    def of(cls, matrix: Singles, anchors: int, references: int) -> "_Work":
        axes, width = matrix.shape
        shapes = [(axes, references)] * 2 + [(axes, anchors)] * 2
        shapes += [(anchors, references), (3, references), (4, width), (axes, width)]
        return cls(*(np.zeros(shape, np.float32) for shape in shapes))


def descend(examples: Examples, matrix: Singles, recipe: Recipe, schedule: Schedule) -> Singles:
    """Take steps from `matrix` on rows already whitened, and return the second half's mean."""
    padded = vector.padded(schedule.references, LANES)
    sample = Examples._make(
        [*(np.zeros((padded, *of.shape[1:]), of.dtype) for of in examples[:-1]), examples.numeric]
    )
    order, work = np.arange(len(examples.rows)), _Work.of(matrix, schedule.anchors, padded)
    history = np.zeros_like(matrix), np.zeros_like(matrix[0]), np.zeros(2)
    mean = np.zeros_like(matrix)
    _take_steps(examples, order, sample, matrix.copy(), recipe, schedule, work, history, mean)
    return mean


@kernel
def _take_steps(
    examples: Examples,
    order: NDArray[np.intp],
    sample: Examples,
    matrix: Singles,
    recipe: Recipe,
    schedule: Schedule,
    work: _Work,
    history: tuple,
    mean: Singles,
) -> None:
    steps, _, references, seed = schedule
    np.random.seed(seed)  # numba's generator, of which each thread has its own
    for step in range(steps):
        _draw(examples, order, references, recipe.dropout, work.by_feature[0], sample)
        _gradient(sample, references, matrix, recipe.softness, work)
        _move(matrix, work, history, step, recipe)
        if step >= steps // 2:
            for i in range(len(matrix)):
                for j in range(matrix.shape[1]):
                    mean[i, j] += matrix[i, j] / (steps - steps // 2)


@routine
def _draw(
    examples: Examples,
    order: NDArray[np.intp],
    count: int,
    dropout: float,
    shown: Singles,
    sample: Examples,
) -> None:
    """Copy `count` examples, drawn without replacement, into `sample`, with features hidden."""
    for j in range(len(shown)):
        shown[j] = np.random.random() >= dropout
    for i in range(count):
        drawn = i + int(np.random.random() * (len(order) - i))
        order[i], order[drawn] = order[drawn], order[i]
        source = order[i]
        for j in range(len(shown)):
            sample.rows[i, j] = examples.rows[source, j] * shown[j]
        sample.labels[i], sample.blocks[i] = examples.labels[source], examples.blocks[source]
        sample.values[i], sample.weights[i] = examples.values[source], examples.weights[source]


@subkernel
def _gradient(sample: Examples, count: int, matrix: Singles, softness: float, work: _Work) -> None:
    """Rescale `matrix` to unit mean square, and find the loss's gradient up to a factor."""
    points, forces, anchors, on_anchors, slopes, by_point, _, gradient = work
    norms, pulls, odds = by_point[0], by_point[1], by_point[2]
    (axes, padded), anchor_count = points.shape, len(slopes)
    np.dot(matrix, sample.rows.T, points)
    for j in range(padded):
        norms[j], pulls[j] = 0 if j < count else np.inf, 0
    for axis in range(axes):
        for j in range(padded):
            norms[j] += points[axis, j] * points[axis, j]
    total = np.float32(0)
    for j in range(count):
        total += norms[j]
    mean_square = np.float32(total / count)
    if mean_square < 1e-12:
        for axis in range(axes):
            for j in range(matrix.shape[1]):
                gradient[axis, j] = 0
        return

    for axis in range(axes):
        for i in range(anchor_count):
            anchors[axis, i] = points[axis, i]
    np.dot(anchors.T, points, slopes)
    _slopes(slopes, norms, sample, np.float32(softness) * mean_square, odds, pulls)

    np.dot(anchors, slopes, forces)
    np.dot(points, slopes.T, on_anchors)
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
    growth = np.float32(vector.reduce_sum(outward) / (mean_square * count))
    size = np.float32(np.sqrt(mean_square))
    for axis in range(axes):
        for j in range(padded):
            forces[axis, j] = (forces[axis, j] - growth * points[axis, j]) * size
        for j in range(matrix.shape[1]):
            matrix[axis, j] /= size
    np.dot(forces, sample.rows, gradient)


@routine
def _slopes(
    products: Singles,
    norms: Singles,
    sample: Examples,
    softness: float,
    odds: Singles,
    pulls: Singles,
) -> None:
    """Turn dot products, in place, into the loss's slope along each squared distance.

    Each point's slopes, as a reference and as an anchor, are added up in `pulls`.
    """
    anchor_count, padded = products.shape
    _, labels, blocks, values, weights, numeric = sample
    zero, one, floor = broadcast(0.0), broadcast(1.0), broadcast(softness)
    for i in range(anchor_count):
        start, label, block = i * padded, broadcast(labels[i]), broadcast(blocks[i])
        offset, closest = broadcast(norms[i] + softness), broadcast(_TINY)
        for j in range(0, padded, LANES):
            product = load(products, start + j)
            distance = maximum(offset + load(norms, j) - product - product, floor)
            closeness = select(load(blocks, j) == block, zero, one / distance)
            store(products, start + j, closeness)
            closest = maximum(closest, closeness)

        scale, all_odds, own_odds = broadcast(1 / vector.reduce_max(closest)), zero, zero
        for j in range(0, padded, LANES):
            power = maximum(load(products, start + j) * scale, broadcast(_LEAST_CLOSENESS))
            for _ in range(3):
                power = power * power
            store(odds, j, power)
            all_odds = all_odds + power
            own_odds = own_odds + select(load(labels, j) == label, power * load(values, j), zero)

        total = vector.reduce_sum(all_odds)
        expected = vector.reduce_sum(own_odds) / total
        if numeric:
            gain = min(max(values[i] - expected, -_HUBER), _HUBER)
        else:
            # A settled row has no slope to speak of, and its products would be subnormal.
            gain = 1 / (expected + _HOPELESS) if 1e-6 < expected < 1 - 1e-6 else 0.0
        scale, pull = broadcast(gain * weights[i] / total), zero
        for j in range(0, padded, LANES):
            excess = select(load(labels, j) == label, load(values, j), zero) - broadcast(expected)
            slope = scale * excess * load(odds, j) * load(products, start + j)
            store(products, start + j, slope)
            store(pulls, j, load(pulls, j) + slope)
            pull = pull + slope
        pulls[i] += vector.reduce_sum(pull)


@routine
def _move(matrix: Singles, work: _Work, history: tuple, step: int, recipe: Recipe) -> None:
    """Take one step with momentum, measured against the recent gradients' size.

    The matrix is seen as unit columns times their lengths, so a feature that has been turned down
    is slow to come back. `history` holds the momentum of the entries and of the columns' lengths,
    and the recent mean square of each one's gradient.
    """
    momentum, scale_momentum, mean_squares = history
    (axes, width), gradient, sums = matrix.shape, work.gradient, work.by_feature
    lengths, along, squares, factors = sums[0], sums[1], sums[2], sums[3]
    for j in range(width):
        lengths[j] = along[j] = squares[j] = 0
    for i in range(axes):
        for j in range(width):
            lengths[j] += matrix[i, j] * matrix[i, j]
            along[j] += matrix[i, j] * gradient[i, j]
            squares[j] += gradient[i, j] * gradient[i, j]
    entry_square = scale_square = 0.0
    for j in range(width):
        entry_square += squares[j] * lengths[j] / width
        scale_square += along[j] * along[j] / width
    remembered = min(step + 1, _STEPS_REMEMBERED)
    mean_squares[0] += (entry_square - mean_squares[0]) / remembered
    mean_squares[1] += (scale_square - mean_squares[1]) / remembered

    kept, fresh = np.float32(_MOMENTUM), np.float32(1 - _MOMENTUM)
    scale_rate = recipe.scale_learning_rate / np.sqrt(mean_squares[1] + _TINY)
    for j in range(width):
        scale_momentum[j] = kept * scale_momentum[j] + fresh * along[j]
        factors[j] = np.exp(-scale_rate * scale_momentum[j])
        lengths[j] = np.sqrt(lengths[j])
    rate = np.float32(recipe.learning_rate / np.sqrt(mean_squares[0] + _TINY))
    for i in range(axes):
        for j in range(width):
            momentum[i, j] = kept * momentum[i, j] + fresh * gradient[i, j] * lengths[j]
            matrix[i, j] = (matrix[i, j] - rate * momentum[i, j] * lengths[j]) * factors[j]
