"""Round a cloud to int16, and bound what every rounding so far has done to a distance.

All points usually share one scale. Where their lengths span decades, that would round the short
ones to nothing. Each code then holds only its point's *direction*, and `with_lengths` turns the
chord between two directions into the distance between their points.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from deap_metric.kernels.knn.panels import Singles
from deap_metric.kernels.knn.projection import ROUNDING, Cloud
from deap_metric.kernels.simd import vector
from deap_metric.kernels.simd.jit import inline, routine
from deap_metric.kernels.simd.tiles import broadcast_tile, dot_add, pack_pairs
from deap_metric.kernels.simd.vector import LANES, ROWS, broadcast, load, maximum, select, store

# The closeness of two codes is TOUCHING less half their squared distance: their dot product plus
# an offset for each. No code is much longer than CODE_LENGTH, so that stays above FAR, whereas a
# bare dot product stays below it. A scan rules out a pair by leaving out its offsets.
CODE_LENGTH = 26000
TOUCHING = np.int32(2_100_000_000)
FAR = np.int32(700_000_000)

# Below this, squares of float32 coordinates underflow.
UNDERFLOW = 2.0**-55
# Adding and subtracting this rounds a float32 to a whole number on any processor.
_ROUNDER = 1.5 * 2**23
# A point this many times longer than the mean is an outlier, and does not set the scale.
_OUTLIER = 12
LOW_BASE = 2.0**-10
# Directions are coded if one point in so many is this many times shorter than the radius.
_POINTS_PER_SHORT, _SHORT = 3, 48

_ZERO, _ONE, _INFINITY = np.float32(0), np.float32(1), np.float32(np.inf)


class Accuracy(NamedTuple):
    """What is known of the errors in one cloud, in the units of its float32 points."""

    unit: np.float32  # the length of one step of a code
    blur: np.float32  # the error of a squared distance: in steps, or for directions as a share
    noise: np.float32  # codes are no further than this from their points' distance...
    sphere: np.float32  # ...inside this radius. Outliers were pulled in, so they seem too near
    # Points are within growth * (distance + 2 * norm of either) + floor of the true distance.
    growth: np.float32
    floor: np.float32
    # Zero, or the noise of directions, as a share of distance + 2 * norm of either point.
    skew: np.float32


@routine
def quantise(cloud: Cloud, rows: int, tag_mask: int, one_scale: bool) -> Accuracy:
    """Fill the codes and offsets of a projected cloud, whose first `rows` rows are real.

    With `one_scale` it never codes directions, by which no scan can rule out pairs early.
    """
    radius, typical, longest = _radius(cloud.norms)
    short, limit = 0, np.float32(radius / _SHORT)
    for row in range(0 if one_scale else rows):
        short += cloud.norms[row] < limit
    cloud.directions[0] = directions = _POINTS_PER_SHORT * short > rows
    moved = _round_points(cloud, UNDERFLOW if directions else radius)
    for row in range(len(cloud.offsets)):
        cloud.offsets[row] = (TOUCHING - cloud.offsets[row]) >> 1
    for row in range(rows, len(cloud.offsets)):
        cloud.offsets[row] = -TOUCHING // 2
        for pair in range(cloud.coded.points.shape[1]):
            cloud.coded.points[row // LANES, pair, row % LANES] = 0

    ratios = _error_ratio(cloud, typical), _error_ratio(cloud, typical * LOW_BASE)
    shared = accuracy_of(cloud.tree.rank, tag_mask, (radius, typical, longest), ratios, moved)
    if not directions:
        return shared
    # Offsets are rounded down, which changes a chord as moving each code by 0.71 would. The last
    # term is the error of a norm, which sums a square for each axis.
    skew = 1.01 * ((moved + 0.72) / CODE_LENGTH + (cloud.tree.rank + 8) * ROUNDING)
    blur, noise = np.float32((shared.blur + 4) * 2.0**-23), np.float32(2 * UNDERFLOW)
    return Accuracy(_ONE, blur, noise, _INFINITY, shared.growth, shared.floor, np.float32(skew))


@inline
def with_lengths(cloud: Cloud, rows: int, panel: int, tile: Any) -> Any:
    """Turn a tile's closeness of directions into one of points, keeping out the pairs ruled out.

    |a − b|² is (|a| − |b|)² + |a| |b| chord². Half its bits count down from `TOUCHING`, and so keep
    their precision at any size.
    """
    ours, theirs, top = (
        broadcast_tile(cloud.norms, rows),
        load(cloud.norms, panel),
        broadcast(TOUCHING),
    )
    halves = vector.to_floats(maximum(top - tile, broadcast(np.int32(0))))
    # In this order a pair rounds alike from either side, so all scans give the same bits.
    across, along = ours * theirs * (halves * broadcast(2 / CODE_LENGTH**2)), ours - theirs
    bits = vector.bits_of_floats(vector.multiply_add(along, along, across))
    return select(tile > broadcast(FAR), top - (bits >> broadcast(np.int32(1))), tile)


@inline
def accuracy_of(
    rank: int,
    tag_mask: int,
    lengths: tuple[float, float, float],
    ratios: tuple[float, float],
    moved: float,
) -> Accuracy:
    """Sum up the errors in a cloud.

    `lengths` are the radius that codes span, a typical norm and the longest. `ratios` are the
    greatest error / (norm + base), for the typical norm as base and for `LOW_BASE` of it: with
    those, a row need not know its neighbour's error. No code was `moved` further by rounding.
    """
    radius, typical, longest = lengths
    # The low base is the better for rows near the centre, unless it raises the ratio.
    low = ratios[1] <= 2 * ratios[0]
    ratio, base = (ratios[1], typical * LOW_BASE) if low else (ratios[0], typical)
    # A float32 distance is summed in `ROWS` strands, and the gap to a box over at most 20 axes.
    growth = 1.01 * ratio + (rank // ROWS + 24) * ROUNDING
    return Accuracy(
        np.float32(radius / CODE_LENGTH),
        np.float32(2 + 2 * tag_mask),  # Halving two squared lengths, and writing a tag in.
        np.float32((2.001 * moved + 0.02) * radius / CODE_LENGTH),
        np.float32(0.99 * radius if longest > radius else np.inf),
        np.float32(growth),
        np.float32(2 * growth * base + UNDERFLOW),
        _ZERO,
    )


@inline
def read_accuracy(notes: Singles) -> Accuracy:
    """Read an accuracy from the start of an array, where it waits between kernels."""
    return Accuracy(notes[0], notes[1], notes[2], notes[3], notes[4], notes[5], notes[6])


@inline
def distance_range(
    closeness: np.int32, norm: np.float32, accuracy: Accuracy
) -> tuple[np.float32, np.float32]:
    """Bound the true distance from a point of length `norm` to one at a given `closeness`."""
    half = np.int32(TOUCHING - closeness)
    # A tag can lift a closeness past `TOUCHING`.
    bits = np.int32(half + half if half > 0 else 0)
    plain, from_bits = np.float32(2) * np.float32(half), np.int32(bits).view(np.float32)
    squared = from_bits if accuracy.skew else plain
    blur = accuracy.blur * (squared if accuracy.skew else _ONE)
    high = math.sqrt(_positive(squared + blur)) * accuracy.unit
    noise = accuracy.noise + accuracy.skew * (norm + norm + high)
    low, high = math.sqrt(_positive(squared - blur)) * accuracy.unit - noise, high + noise
    high = high if norm + high < accuracy.sphere else _INFINITY
    slack = row_slack(norm, accuracy)
    low = _positive(_positive(low) * (_ONE - accuracy.growth) - slack)
    high = high * (_ONE + accuracy.growth) + slack
    return (low, high) if closeness > FAR else (_INFINITY, _INFINITY)


@inline
def closeness_at(limit: np.float32, norm: np.float32, accuracy: Accuracy) -> int:
    """Return a closeness that every row within the true distance `limit` exceeds."""
    if accuracy.growth >= 1:
        return int(FAR)
    reach = (np.float64(limit) + row_slack(norm, accuracy)) / (1 - accuracy.growth)
    steps = 1.000001 * (reach + accuracy.noise) / accuracy.unit
    return int(max(TOUCHING - steps * steps / 2 - 2, FAR))


@inline
def row_slack(norm: np.float32, accuracy: Accuracy) -> np.float32:
    """Return the part of the error that all float32 distances from one point share."""
    return (norm + norm) * accuracy.growth + accuracy.floor


@inline
def round_pair(x: Any, y: Any, moved: Any) -> Any:
    """Return two axes as a pair of int16, and add the squares of their rounding to `moved`."""
    rounder = broadcast(_ROUNDER)
    whole_x, whole_y = x + rounder - rounder, y + rounder - rounder
    x, y = x - whole_x, y - whole_y
    return pack_pairs(whole_x, whole_y), moved + vector.multiply_add(x, x, y * y)


@inline
def _positive(value: np.float32) -> np.float32:
    # numba's own `max` keeps the loop around it from being vectorised.
    return value if value > _ZERO else _ZERO


@inline
def _error_ratio(cloud: Cloud, base: float) -> float:
    ratios = broadcast(0)
    for row in range(0, len(cloud.norms), LANES):
        ratios = maximum(
            ratios, load(cloud.errors, row) / (load(cloud.norms, row) + broadcast(base))
        )
    return vector.reduce_max(ratios)


@inline
def _radius(norms: Singles) -> tuple[float, float, float]:
    """Return the radius that codes must span, the mean norm inside it, and the longest norm."""
    zero = greatest = broadcast(0)
    for row in range(0, len(norms), LANES):
        greatest = maximum(greatest, load(norms, row))
    longest = max(np.float64(vector.reduce_max(greatest)), UNDERFLOW)
    radius = typical = longest
    for _ in range(8):
        totals = zero
        for row in range(0, len(norms), LANES):
            norm = load(norms, row)
            totals = totals + select(norm <= broadcast(radius), norm, zero)
        mean = np.float64(vector.reduce_sum(totals)) / len(norms)
        if mean < UNDERFLOW:
            break
        typical = mean
        if radius <= 2 * _OUTLIER * mean:
            break
        radius = _OUTLIER * mean
    return radius, typical, longest


@inline
def _round_points(cloud: Cloud, radius: float) -> float:
    """Write the codes and their squared lengths, and return the longest rounding step."""
    points, pairs = cloud.tree.points, cloud.coded.points.shape[1]
    worst = broadcast(0)
    for panel in range(len(points)):
        scale = broadcast(CODE_LENGTH) / maximum(
            load(cloud.norms, panel * LANES), broadcast(radius)
        )
        moved, length = broadcast(0), broadcast(np.int32(0))
        for pair in range(pairs):
            source = (panel * points.shape[1] + 2 * pair) * LANES
            x, y = load(points, source) * scale, load(points, source + LANES) * scale
            code, moved = round_pair(x, y, moved)
            length = dot_add(code, code, length)
            store(cloud.coded.points, (panel * pairs + pair) * LANES, code)
        store(cloud.offsets, panel * LANES, length)
        worst = maximum(worst, moved)
    return math.sqrt(vector.reduce_max(worst))
