"""Apply one matrix to a table: in float32 for all rows, and in float64 for one pair."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deap_metric.kernels.knn.boxes import Tree, new_tree
from deap_metric.kernels.knn.panels import CONSTANT, Doubles, Integers, PackedTable, Singles
from deap_metric.kernels.simd import vector
from deap_metric.kernels.simd.jit import inline, routine
from deap_metric.kernels.simd.tiles import broadcast_tile, load_tile, store_tile, tile_of
from deap_metric.kernels.simd.vector import (
    LANES,
    ROWS,
    aligned,
    broadcast,
    load,
    padded,
    store,
)

ROUNDING = 2.0**-24
DIAGONAL_ERROR = np.float32(5 * ROUNDING)  # as a share of a point's norm
# Each matrix is scaled by a power of two, so that squared distances sit high in the range of
# their type without overflowing: its largest weight is near 2**30 in float32, 2**470 in float64.
_EXACT_EXPONENT = 470
EXACT_TO_SINGLE = 2.0 ** (30 - _EXACT_EXPONENT)


class Cloud(NamedTuple):
    """A table as one matrix sees it. The arrays are reused from one matrix to the next."""

    exact_weights: Doubles  # (features, axes): the matrix, transposed and scaled
    weights: Singles  # the same, rotated and padded; a diagonal lies in the first column
    tree: Tree
    norms: Singles  # (padded rows,): the length of each point
    errors: Singles  # (padded rows,): how far rounding may have moved it
    coded: Tree  # the points, rounded to int16
    offsets: Integers  # (padded rows,): each code's own share of a closeness
    directions: NDArray[np.bool_]  # (1,): whether the codes hold only each point's direction


def new_cloud(table: PackedTable, rank: int, matrix_rows: int, rotated_rows: int) -> Cloud:
    """Allocate a cloud for matrices of `rank` axes. A diagonal has one row until it is rotated."""
    panel_count, features, _ = table.panels.shape
    tree = new_tree(panel_count, rank)
    return Cloud(
        np.zeros((features, matrix_rows)),
        np.zeros((features, padded(rotated_rows, ROWS)), np.float32),
        tree,
        aligned((panel_count * LANES,), np.float32),
        aligned((panel_count * LANES,), np.float32),
        new_tree(panel_count, rank, np.int32),
        aligned((panel_count * LANES,), np.int32),
        np.zeros(1, np.bool_),
    )


@routine
def set_weights(table: PackedTable, matrix: Doubles, rank: int, exact_weights: Doubles) -> bool:
    """Scale `matrix` to act on the table's scaled columns, and tell whether it is diagonal.

    A matrix of one row stands for a diagonal when `rank` is greater.
    """
    rows, features = matrix.shape
    diagonal = rows < rank or _is_diagonal(matrix)
    width = 1 if diagonal else rows
    top = CONSTANT
    for feature in range(features):
        first, largest = feature if diagonal and rows > 1 else 0, 0.0
        for axis in range(width):
            exact_weights[feature, axis] = matrix[first + axis, feature]
            largest = max(largest, abs(matrix[first + axis, feature]))
        if largest > 0:
            top = max(top, math.frexp(largest)[1] + table.exponents[feature])
    for feature in range(features):
        factors = scale_factors(table.exponents[feature] - top)
        for axis in range(width):
            exact_weights[feature, axis] = scaled(exact_weights[feature, axis], factors)
    return diagonal


@inline
def scale_factors(exponent: int) -> tuple[float, float]:
    """Split the scale of a column, given its exponent less the top one, for `scaled`."""
    # The whole power of two may lie outside the range of a float64.
    shift = min(int(exponent) + _EXACT_EXPONENT, 3000)
    return math.ldexp(1.0, shift // 3), math.ldexp(1.0, shift - shift // 3 * 2)


@inline
def scaled(weight: float, factors: tuple[float, float]) -> float:
    """Scale a weight by a power of two, which loses nothing."""
    return weight * factors[0] * factors[0] * factors[1]


@routine
def round_weights(exact: Doubles, weights: Singles) -> None:
    """Round the features' rows of `exact` to float32, in the units of the points."""
    for feature in range(len(weights)):
        for axis in range(exact.shape[1]):
            weights[feature, axis] = exact[feature, axis] * EXACT_TO_SINGLE


@routine
def project(table: PackedTable, cloud: Cloud, diagonal: bool) -> None:
    """Fill the cloud's points, their norms and their errors, from its float32 weights."""
    if diagonal:
        _scale(table.panels, cloud)
    else:
        multiply(table.panels, cloud.weights, cloud.tree.points)
    _measure(cloud.tree.points, cloud.tree.rank, cloud.norms)
    if diagonal:
        for row in range(len(cloud.norms)):
            cloud.errors[row] = DIAGONAL_ERROR * cloud.norms[row]
    else:
        _bound_errors(table.panels, cloud.weights, cloud.errors)


@inline
def _sum_block(features: int) -> int:
    """Return how many features to sum at a time. Near √features the error bound is tightest."""
    return features if features <= 32 else 16 if features <= 400 else 64


@inline
def error_weight(weights: Singles, feature: int, block: int) -> float:
    """Return γ ‖M_c‖. A point is off by at most Σ γ ‖M_c‖ |x_c|, as γ counts a sum's roundings."""
    squares = 0.0
    for axis in range(weights.shape[1]):
        squares += np.float64(weights[feature, axis]) ** 2
    roundings = min(len(weights), block) + len(weights) // block + 4
    return roundings * ROUNDING * math.sqrt(squares)


@inline
def exact_distance(
    a: Doubles, b: Doubles, weights: Doubles, diagonal: bool, image: Doubles
) -> float:
    """Return the squared length of M(a − b) in float64. `image` is room for M(a − b)."""
    total = 0.0
    if diagonal:
        for feature in range(len(a)):
            difference = (a[feature] - b[feature]) * weights[feature, 0]
            total += times(difference, difference)
        return total
    for axis in range(len(image)):
        image[axis] = 0
    # Four features at a time take a quarter of the passes, and are added in the same order.
    whole = len(a) & -4
    for first in range(0, whole, 4):
        d0, d1 = a[first] - b[first], a[first + 1] - b[first + 1]
        d2, d3 = a[first + 2] - b[first + 2], a[first + 3] - b[first + 3]
        w0, w1, w2, w3 = weights[first], weights[first + 1], weights[first + 2], weights[first + 3]
        for axis in range(len(image) if d0 != 0 or d1 != 0 or d2 != 0 or d3 != 0 else 0):
            half = image[axis] + times(d0, w0[axis]) + times(d1, w1[axis])
            image[axis] = half + times(d2, w2[axis]) + times(d3, w3[axis])
    for feature in range(whole, len(a)):
        for axis in range(len(image)):
            image[axis] += times(a[feature] - b[feature], weights[feature, axis])
    for axis in range(len(image)):
        total += times(image[axis], image[axis])
    return total


@inline
def times(a: float, b: float) -> float:
    """Multiply and round. A GPU would fuse ``a * b`` into the sum, and so break ties its way."""
    return a * b


@inline
def _is_diagonal(matrix: Doubles) -> bool:
    for row in range(len(matrix)):
        for column in range(matrix.shape[1]):
            if row != column and matrix[row, column] != 0:
                return False
    return len(matrix) == matrix.shape[1]


@inline
def _scale(panels: Singles, cloud: Cloud) -> None:
    """Apply a diagonal. Features of no weight take no axis, so there may be fewer axes."""
    features, points, axis = panels.shape[1], cloud.tree.points, 0
    for feature in range(features):
        if cloud.exact_weights[feature, 0] != 0:
            weight = broadcast(cloud.weights[feature, 0])
            for panel in range(len(panels)):
                point = load(panels, (panel * features + feature) * LANES) * weight
                store(points, (panel * points.shape[1] + axis) * LANES, point)
            axis += 1
    for panel in range(len(panels)):
        for unused in range(axis, cloud.tree.rank):
            store(points, (panel * points.shape[1] + unused) * LANES, broadcast(0))


@routine
def multiply(panels: Singles, weights: Singles, points: Singles) -> None:
    """Project an even number of panels."""
    (features, axes), block = weights.shape, _sum_block(len(weights))
    for panel in range(0, len(panels), 2):
        for start in range(0, features, block):
            for axis in range(0, axes, ROWS):
                left = right = tile_of(broadcast(0))
                for feature in range(start, min(start + block, features)):
                    source = (panel * features + feature) * LANES
                    column = broadcast_tile(weights, feature * axes + axis)
                    left = vector.multiply_add(column, load(panels, source), left)
                    right = vector.multiply_add(
                        column, load(panels, source + features * LANES), right
                    )
                target = (panel * axes + axis) * LANES
                if start:
                    left = left + load_tile(points, target)
                    right = right + load_tile(points, target + axes * LANES)
                store_tile(points, target, left)
                store_tile(points, target + axes * LANES, right)


@inline
def _measure(points: Singles, rank: int, norms: Singles) -> None:
    for panel in range(len(points)):
        total = broadcast(0)
        for axis in range(rank):
            coordinate = load(points, (panel * points.shape[1] + axis) * LANES)
            total = vector.multiply_add(coordinate, coordinate, total)
        store(norms, panel * LANES, total)
    for row in range(len(norms)):
        norms[row] = np.sqrt(norms[row])


@inline
def _bound_errors(panels: Singles, weights: Singles, errors: Singles) -> None:
    features, block = len(weights), _sum_block(len(weights))
    for panel in range(len(panels)):
        store(errors, panel * LANES, broadcast(0))
    for feature in range(features):
        length = broadcast(error_weight(weights, feature, block))
        for panel in range(len(panels)):
            x = load(panels, (panel * features + feature) * LANES)
            total = vector.multiply_add(vector.absolute(x), length, load(errors, panel * LANES))
            store(errors, panel * LANES, total)
