"""A rising curve for each feature, and the gradient steps that bend the curves.

A curve is straight between knots. The segments of all curves lie end to end in one array, and a
curve is known by how far it rises over each. A steep segment tells rows apart, as a tree's
threshold does, and a flat one ignores their difference.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deap_metric.kernels.simd.jit import kernel, routine, subkernel
from deap_metric.kernels.training.kriging import (
    LEAST_RIDGE,
    PADDING,
    Batch,
    Form,
    Singles,
    held_out_gradient,
)

_ROWS_AT_ONCE = 16
_MOMENTUM = 0.7
_STEPS_REMEMBERED = 10
# The learning rates of the width, the ridge and the sharpness, each on a logarithmic scale.
_WIDTH_RATE, _RIDGE_RATE, _SHARPNESS_RATE = 0.1, 0.3, 0.1
_LARGEST_RIDGE = 100.0


class Places(NamedTuple):
    """Where each cell of a table lies on its feature's curve."""

    segments: NDArray[np.int32]  # (rows, features)
    fractions: Singles  # (rows, features): how far along that segment
    starts: NDArray[np.int64]  # (features + 1,): the first segment of each curve


class Parameters(NamedTuple):
    """What the steps change, in place."""

    rises: Singles  # (segments,)
    mixing: Singles  # (axes, features), applied after the curves; or empty
    scalars: NDArray[np.float64]  # the ridge and the sharpness


class Schedule(NamedTuple):
    """How to take the steps."""

    steps: int
    batch_size: int
    scale_rate: float  # the learning rate of a whole curve's height
    bend_rate: float  # of each segment
    mixing_rate: float
    seed: int


@kernel
def locate(rows: NDArray[np.float64], knots: NDArray[np.float64], places: Places) -> None:
    """Fill `places`. `knots` holds both ends of each segment. Curves are flat beyond their ends."""
    segments, fractions, starts = places
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        last = min(first + _ROWS_AT_ONCE, len(rows))
        for feature in range(rows.shape[1]):
            for row in range(first, last):
                segments[row, feature] = starts[feature]
            # Several rows take each step of the bisection together, so that none waits for a load.
            span = starts[feature + 1] - starts[feature]
            while span > 1:
                half = span // 2
                for row in range(first, last):
                    middle = np.uint32(segments[row, feature] + half)
                    segments[row, feature] += half * (knots[middle, 0] <= rows[row, feature])
                span -= half
            for row in range(first, last):
                segment = np.uint32(segments[row, feature])
                low, high = knots[segment, 0], knots[segment, 1]
                fraction = (rows[row, feature] - low) / (high - low)
                fractions[row, feature] = min(fraction, 1.0) if fraction > 0 else 0.0


@kernel
def heights(places: Places, rows: NDArray[np.int64], rises: Singles) -> Singles:
    """Return the height of some rows on each curve, as points."""
    features, bases = len(places.starts) - 1, np.empty_like(rises)
    for feature in range(features):
        height = 0.0
        for segment in range(places.starts[feature], places.starts[feature + 1]):
            bases[segment] = height
            height += rises[segment]
    points = np.empty((features, len(rows)), np.float32)
    # A few rows at a time, so that each line of the cache is written whole.
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        for feature in range(features):
            for point in range(first, min(first + _ROWS_AT_ONCE, len(rows))):
                row = np.uint64(rows[point])
                own = np.uint32(places.segments[row, feature])
                points[feature, point] = bases[own] + places.fractions[row, feature] * rises[own]
    return points


@kernel
def train(
    places: Places,
    table: Batch,
    cells: NDArray[np.int64],
    form: Form,
    schedule: Schedule,
    parameters: Parameters,
) -> None:
    """Lower the held-out loss of kriging among random batches of a table's rows.

    Each row of `cells` lists positions in the table, and each batch is drawn from one of them.
    """
    np.random.seed(schedule.seed)  # numba's generator, of which each thread has its own
    rises, mixing, scalars = parameters
    features, starts = len(places.starts) - 1, places.starts
    size = min(schedule.batch_size, cells.shape[1])
    padded = -(-size // PADDING) * PADDING
    drawn = np.zeros(padded, np.int64)
    targets = np.zeros((padded, table.targets.shape[1]), np.float32)
    batch = Batch(targets, np.zeros(padded, np.float32), np.arange(-padded, 0))
    # For each group of parameters: its gradient, the running mean, and the running mean square.
    bends, scales = np.zeros((3, len(rises)), np.float32), np.zeros((3, features), np.float32)
    turns = np.zeros((3, mixing.size if schedule.mixing_rate else 0), np.float32)
    width, ridge = np.zeros((3, 1), np.float32), np.zeros((3, 1), np.float32)
    sharpness = np.zeros((3, 1), np.float32)
    for step in range(schedule.steps):
        _draw(table, cells[int(np.random.random() * len(cells))], size, drawn, batch)
        if batch.blocks[:size].min() == batch.blocks[:size].max():
            continue  # One block has nobody to learn from.
        unmixed = heights(places, drawn, rises)
        points = np.dot(mixing, unmixed) if mixing.size else unmixed
        gradient, along_ridge, along_sharpness = held_out_gradient(
            points, batch, form, scalars[0], scalars[1]
        )
        if not np.isfinite(along_ridge):
            scalars[0] *= 3  # The system was too near singular for float32.
            continue

        rate = min(1.0, 2 * (1 - step / schedule.steps))
        along_heights = np.dot(mixing.T, gradient) if mixing.size else gradient
        if turns.size:
            np.dot(gradient, unmixed.T, turns[0].reshape(mixing.shape))
            _descent(turns, step, rate * schedule.mixing_rate / np.sqrt(features), False)
            for entry in range(mixing.size):
                mixing[entry // features, entry % features] += turns[0, entry]
        _along_rises(places, drawn, rises, along_heights, bends[0], scales[0])
        width[0, 0], ridge[0, 0], sharpness[0, 0] = scales[0].sum(), along_ridge, along_sharpness
        _descent(bends, step, rate * schedule.bend_rate, True)
        _descent(scales, step, rate * schedule.scale_rate, True)
        _descent(width, step, rate * _WIDTH_RATE, False)
        _descent(ridge, step, rate * _RIDGE_RATE, False)
        _descent(sharpness, step, rate * _SHARPNESS_RATE, False)
        for feature in range(features):
            for segment in range(starts[feature], starts[feature + 1]):
                rises[segment] *= np.exp(bends[0, segment] + scales[0, feature] + width[0, 0])
        scalars[0] = min(max(scalars[0] * np.exp(ridge[0, 0]), LEAST_RIDGE), _LARGEST_RIDGE)
        scalars[1] *= np.exp(sharpness[0, 0])


@routine
def _draw(
    table: Batch, order: NDArray[np.int64], size: int, drawn: NDArray[np.int64], batch: Batch
) -> None:
    """Fill `drawn` and `batch` with `size` rows of `order`, which is shuffled on the way."""
    for i in range(size):
        other = i + int(np.random.random() * (len(order) - i))
        order[i], order[other] = order[other], order[i]
        drawn[i] = row = order[i]
        batch.weights[i], batch.blocks[i] = table.weights[row], table.blocks[row]
        for output in range(table.targets.shape[1]):
            batch.targets[i, output] = table.targets[row, output]


@subkernel
def _along_rises(
    places: Places,
    rows: NDArray[np.int64],
    rises: Singles,
    gradient: Singles,
    bends: Singles,
    scales: Singles,
) -> None:
    """Turn the gradient along the heights into that along the logarithms of rises and curves."""
    within, partial = np.zeros_like(rises), np.zeros_like(rises)
    for point in range(len(rows)):
        for feature in range(len(gradient)):
            segment = places.segments[rows[point], feature]
            within[segment] += gradient[feature, point]
            partial[segment] += gradient[feature, point] * places.fractions[rows[point], feature]
    for feature in range(len(gradient)):
        first, last = places.starts[feature], places.starts[feature + 1] - 1
        # A segment lifts the rows above it by all its rise, and its own rows by a part.
        above = total = 0.0
        for segment in range(last, first - 1, -1):
            partial[segment] = (partial[segment] + above) * rises[segment]
            above, total = above + within[segment], total + partial[segment]
        scales[feature] = total
        # Neighbouring segments move together, since each holds too few rows to go by.
        for segment in range(first, last + 1):
            beside = partial[max(segment - 1, first)] + partial[min(segment + 1, last)]
            bends[segment] = 0.4 * partial[segment] + 0.3 * beside if first < last else 0.0


@routine
def _descent(state: Singles, step: int, rate: float, individual: bool) -> None:
    """Replace the gradient in ``state[0]`` with a step against it, much as Adam does.

    Adam measures each entry against its own recent size, which would move a parameter that
    hardly matters as far as any other. Here the measure is the size of the whole gradient, or if
    `individual` a geometric mean of the two in which the entry's own size counts three times.
    """
    memory, overall = np.float32(1 / min(step + 1, _STEPS_REMEMBERED)), 1e-20
    for i in range(state.shape[1]):
        state[1, i] += np.float32(1 - _MOMENTUM) * (state[0, i] - state[1, i])
        state[2, i] += memory * (state[0, i] * state[0, i] - state[2, i])
        overall += state[2, i] / state.shape[1]
    common = np.float32(np.sqrt(overall))
    for i in range(state.shape[1]):
        own = np.sqrt(state[2, i]) + np.float32(1e-6) * common if individual else common
        state[0, i] = np.float32(-rate) * state[1, i] / (own * np.sqrt(np.sqrt(common / own)))
