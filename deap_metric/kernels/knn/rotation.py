"""Rotate a matrix's axes to suit a scan. No distance changes, but fewer need measuring.

Both rotations are Householder's QR. They work on a `Frame`, whose rows are the axes.
"""

import math
from typing import NamedTuple

import numpy as np

from deap_metric.kernels.knn import projection
from deap_metric.kernels.knn.boxes import BOX_AXES
from deap_metric.kernels.knn.panels import STRIP, Doubles, PackedTable, Singles
from deap_metric.kernels.knn.projection import Cloud
from deap_metric.kernels.simd import tiles, vector
from deap_metric.kernels.simd.jit import inline, routine
from deap_metric.kernels.simd.vector import LANES, ROWS, aligned, broadcast, load, padded

_MOST_SAMPLE = 384
# A sweep seldom uses more than half the axes and this many, so the rest are left as they fall.
_MORE_PIVOTS = 6
# Covariances are below 2**100, so this many products, and a square, stay within float64.
_POWER_STEPS = 3
_LEAST_SQUARE = 2.0**-500  # of a vector that is safe to divide by


class Frame(NamedTuple):
    """The memory of a rotation."""

    axes: Doubles  # (axes, features + axes): the matrix, and then a covariance of its points
    mirror: Doubles  # (axes,)
    sums: Doubles  # (features + axes,)
    sample: Singles  # (panels, features, LANES): rows from all over the table
    points: Singles  # (panels, padded axes, LANES): the sample, projected


def new_frame(table: PackedTable, rank: int, sampled: bool) -> Frame:
    """Allocate a frame. It must be `sampled` for `to_principal_axes`."""
    rows, features = table.exact.shape
    count = padded(min(_MOST_SAMPLE, rows // 4 + 1), STRIP) if sampled else 0
    panels, lanes = np.divmod(np.linspace(0, rows - 1, count).astype(int), LANES)
    sample = aligned((count // LANES, features, LANES), np.float32)
    sample[:] = table.panels[panels, :, lanes].reshape(-1, LANES, features).swapaxes(1, 2)
    sample -= sample.mean(axis=(0, 2), keepdims=True) if sampled else 0
    points = aligned((count // LANES, padded(rank, ROWS), LANES), np.float32)
    width = features + (rank if sampled else 0)
    return Frame(np.empty((rank, width)), np.empty(rank), np.empty(width), sample, points)


@routine
def to_triangle(cloud: Cloud, frame: Frame) -> None:
    """Make the cloud's weights triangular.

    Panels, which are boxes in the table's own axes, are then sheared less, and so fit in far
    smaller boxes.
    """
    _load(cloud, frame, False)
    for pivot in range(min(len(cloud.weights), len(frame.axes), BOX_AXES)):
        _aim(frame, pivot, pivot)
        _reflect(frame, pivot, len(cloud.weights))
    projection.round_weights(frame.axes.T, cloud.weights)


@routine
def to_principal_axes(cloud: Cloud, frame: Frame, diagonal: bool) -> None:
    """Turn the cloud's weights so that its points spread most along the first axes.

    QR with pivoting of their covariance comes close to its eigenvectors, at far less cost.
    """
    features, axes = len(cloud.weights), frame.axes
    _load(cloud, frame, diagonal)
    projection.round_weights(axes.T, cloud.weights)
    projection.multiply(frame.sample, cloud.weights, frame.points)
    _covary(frame.points, axes, features)
    for pivot in range(min(len(axes) // 2 + _MORE_PIVOTS, len(axes))):
        _aim(frame, pivot, features + _longest_column(frame, pivot, features))
        # The first axis matters most, so it gets a few steps of the power method.
        for _ in range(0 if pivot else _POWER_STEPS):
            _combine(frame, pivot, axes.shape[1])
            for axis in range(len(axes)):
                frame.mirror[axis] = frame.sums[features + axis]
        _reflect(frame, pivot, axes.shape[1])
    projection.round_weights(axes.T, cloud.weights)


@inline
def _longest_column(frame: Frame, pivot: int, features: int) -> int:
    count, squares, longest = len(frame.axes), frame.sums, 0
    for column in range(count):
        squares[column] = 0
    for axis in range(pivot, count):
        covariances = frame.axes[axis][features:]
        for column in range(count):
            squares[column] += covariances[column] * covariances[column]
    for column in range(count):
        longest = column if squares[column] > squares[longest] else longest
    return longest


@inline
def _aim(frame: Frame, pivot: int, column: int) -> None:
    for axis in range(pivot, len(frame.axes)):
        frame.mirror[axis] = frame.axes[axis, column]


@routine
def _load(cloud: Cloud, frame: Frame, diagonal: bool) -> None:
    """Write the matrix in full. A diagonal's features of no weight take no axis."""
    weights, used = cloud.exact_weights, 0
    for feature in range(len(weights)):
        for axis in range(len(frame.axes)):
            frame.axes[axis, feature] = 0 if diagonal else weights[feature, axis]
        if diagonal and weights[feature, 0] != 0:
            frame.axes[used, feature], used = weights[feature, 0], used + 1


@inline
def _covary(points: Singles, axes: Doubles, features: int) -> None:
    size, room = points.shape[1] * LANES, np.uint64(features)
    for first in range(0, len(axes), ROWS):
        for axis in range(first, len(axes)):
            totals = tiles.tile_of(broadcast(0))
            for panel in range(0, points.size, size):
                theirs = tiles.load_tile(points, panel + first * LANES)
                totals = vector.multiply_add(load(points, panel + axis * LANES), theirs, totals)
            sums = tiles.row_sums(totals)
            for row in range(min(ROWS, len(axes) - first)):
                other = np.uint64(first + row)
                axes[axis, room + other] = axes[other, features + axis] = sums[row]


@routine
def _combine(frame: Frame, pivot: int, width: int) -> None:
    """Sum the axes from `pivot` on, each times its share in the mirror."""
    sums = frame.sums
    for place in range(width):
        sums[place] = 0
    for axis in range(pivot, len(frame.axes)):
        row, share = frame.axes[axis], frame.mirror[axis]
        for place in range(width):
            sums[place] += share * row[place]


@routine
def _reflect(frame: Frame, pivot: int, width: int) -> None:
    """Reflect the axes from `pivot` on, so that the vector in `mirror` lies along the first."""
    axes, mirror, sums, square = frame.axes, frame.mirror, frame.sums, 0.0
    for axis in range(pivot, len(axes)):
        square += mirror[axis] * mirror[axis]
    if not _LEAST_SQUARE < square < np.inf:
        return
    length = math.sqrt(square)
    scale = 1 / math.sqrt(square + length * abs(mirror[pivot]))
    mirror[pivot] += math.copysign(length, mirror[pivot])
    for axis in range(pivot, len(axes)):
        mirror[axis] *= scale
    _combine(frame, pivot, width)
    for axis in range(pivot, len(axes)):
        row, share = axes[axis], mirror[axis]
        for place in range(width):
            row[place] -= share * sums[place]
