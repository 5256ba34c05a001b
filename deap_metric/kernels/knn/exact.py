"""The exact nearest rows to one point: float32 finds the candidates, and float64 ranks them."""

import math
from typing import Any, NamedTuple

import numpy as np

from deap_metric.kernels.knn import boxes
from deap_metric.kernels.knn.boxes import Tree, Walk
from deap_metric.kernels.knn.panels import Doubles, Indices, Integers, Singles, Span
from deap_metric.kernels.knn.projection import exact_distance
from deap_metric.kernels.simd import vector
from deap_metric.kernels.simd.jit import inline, routine
from deap_metric.kernels.simd.tiles import broadcast_tile, column_sum, load_tile, tile_of
from deap_metric.kernels.simd.vector import LANES, ROWS, broadcast, load, store

# Gathering and ranking one row costs about as much as this many multiply-adds.
_CALL_WORK = 200
_FIRST_AXES = 16


class Space(NamedTuple):
    """The rows to search, in float64."""

    exact: Doubles
    weights: Doubles  # see `exact_distance`
    diagonal: bool


class Probe(NamedTuple):
    """The point to search around. Its float32 image is in the walk."""

    fold: np.int64  # rows of this fold are passed over
    k: int
    limit: float  # a distance, in float32 units, that the k-th nearest is known not to exceed
    # A float32 distance is within growth * distance + slack of the true one.
    growth: float
    slack: float
    flag: int  # unless zero, only the panels with this bit in the walk's flags are in reach


class Found(NamedTuple):
    """The rows that a search has found. All distances are squared."""

    rows: Indices
    distances: Doubles
    least: Singles  # the k least float32 distances, in order
    lanes: Singles  # room for one vector
    image: Doubles  # room for one projected row
    spent: Indices  # (1,): the float64 multiply-adds so far
    measured: Indices  # (1,): the panels measured in float32 so far


def new_found(rows: int, rank: int, k: int) -> Found:
    """Allocate the results of searches among `rows` rows, for one thread."""
    least, lanes = np.empty(k, np.float32), np.empty(LANES, np.float32)
    image, counters = np.empty(rank), np.zeros((2, 1), np.int64)
    return Found(np.empty(rows, np.int64), np.empty(rows), least, lanes, image, *counters)


@inline
def found_after(found: Found, count: int) -> Found:
    """Return the room that is left for another search after the first `count` rows."""
    return Found(found.rows[count:], found.distances[count:], *found[2:])


@routine
def gather(
    tree: Tree, folds: Integers, probe: Probe, walk: Walk, span: Span, found: Found, count: int
) -> int:
    """Add to the `count` rows found those in a span that may be among the k nearest.

    Return the new count.
    """
    for place in range(0 if count else probe.k):
        found.least[place] = np.inf
    (start, stop), reach = span, _reach(probe, found)
    height = boxes.begin(tree, walk) if start < stop else 0
    while height:
        height -= 1
        if walk.gaps[np.uint64(height)] > reach:
            continue
        row, level, group, wanted = boxes.open_box(tree, walk, height, start, stop)
        flagged = _flagged(probe, walk, row) if probe.flag and not level else -1
        if not wanted & flagged:
            continue
        gaps = _gaps_to_boxes(tree, group, walk.point)
        wanted &= vector.bits(gaps <= broadcast(reach))
        if not wanted:
            continue
        store(walk.lanes, 0, gaps)
        if level:
            height = boxes.push(walk, height, wanted, row, level)
            continue
        # The nearest panel goes first, since what it holds shortens the reach for the others.
        nearest, wanted = boxes.least_lane(walk.lanes, wanted), wanted & flagged
        while wanted:
            panel = vector.lowest_bit(wanted & nearest or wanted)
            wanted ^= 1 << panel
            first = row + panel * LANES
            found.measured[0] += 1
            lanes = _measure_panel(tree, folds, probe, walk, first, reach, found.lanes)
            lanes &= boxes.lanes_between(start - first, stop - first) if lanes else 0
            while lanes:
                lane = vector.lowest_bit(boxes.least_lane(found.lanes, lanes))
                count = _add(found, count, probe.k, first + lane, found.lanes[np.uint64(lane)])
                reach = _reach(probe, found)
                lanes &= ~(1 << lane) & vector.bits(load(found.lanes, 0) <= broadcast(reach))
                wanted &= vector.bits(gaps <= broadcast(reach))
    return count


@inline
def _flagged(probe: Probe, walk: Walk, row: int) -> int:
    """Return the bits of the panels from `row` on that have the probe's flag."""
    flags = load(walk.flags, row >> boxes.LANE_BITS) & broadcast(np.int32(probe.flag))
    return vector.bits(flags != broadcast(np.int32(0)))


@inline
def _gaps_to_boxes(tree: Tree, group: int, point: Singles) -> Any:
    """Return the squared gap from a point to each box of a group."""
    gaps, axes = broadcast(0), tree.lows.shape[1]
    for axis in range(axes):
        offset, x = (group * axes + axis) * LANES, broadcast(point[axis])
        gap = x - vector.minimum(
            vector.maximum(x, load(tree.lows, offset)), load(tree.highs, offset)
        )
        gaps = vector.multiply_add(gap, gap, gaps)
    return gaps


@inline
def shortlist(probe: Probe, found: Found, count: int) -> int:
    """Drop the rows that later finds have put out of the running, and return the new count."""
    reach, kept = _reach(probe, found), 0
    for place in range(count):
        found.rows[kept], found.distances[kept] = found.rows[place], found.distances[place]
        kept += found.distances[place] <= reach
    return kept


@routine
def rank_exactly(
    space: Space, point: Doubles, k: int, found: Found, count: int, floor: float
) -> int:
    """Measure the `count` rows found in float64, and `keep` the nearest. Return the new count.

    Rows whose float32 distance is below `floor` are not worth measuring, and are put at zero.
    """
    kept = 0
    found.spent[0] += count * (
        len(point) * (1 if space.diagonal else len(found.image)) + _CALL_WORK
    )
    for place in range(count):
        row, distance = found.rows[place], 0.0
        if not found.distances[place] < floor:
            other = space.exact[row]
            distance = exact_distance(point, other, space.weights, space.diagonal, found.image)
        kept = keep(found.rows, found.distances, kept, k, row, distance)
    return kept


@inline
def keep(rows: Indices, distances: Doubles, count: int, k: int, row: int, distance: float) -> int:
    """Offer a row to a list of the k nearest, in order, and then all that tie with the last.

    Return the new count.
    """
    if count >= k and distance > distances[k - 1]:
        return count
    place = count
    while place and distances[place - 1] > distance:
        distances[place], rows[place] = distances[place - 1], rows[place - 1]
        place -= 1
    distances[place], rows[place] = distance, row
    return k if count >= k and distances[k] > distances[k - 1] else count + 1


@inline
def _add(found: Found, count: int, k: int, row: int, distance: np.float32) -> int:
    found.rows[count], found.distances[count] = row, distance
    if distance < found.least[k - 1]:
        place = k - 1
        while place and found.least[place - 1] > distance:
            found.least[place] = found.least[place - 1]
            place -= 1
        found.least[place] = distance
    return count + 1


@inline
def reach_of(probe: Probe, kth: np.float32) -> np.float32:
    """Return the squared float32 distance beyond which no row can be among the k nearest.

    `kth` is a squared float32 distance within which k rows are known to lie.
    """
    limit = min(probe.limit, math.sqrt(kth) * (1 + probe.growth) + probe.slack)
    reach = (limit + probe.slack) / (1 - probe.growth) if probe.growth < 1 else np.inf
    return np.float32(reach * reach)


@inline
def _reach(probe: Probe, found: Found) -> np.float32:
    return reach_of(probe, found.least[probe.k - 1])


@inline
def _measure_panel(
    tree: Tree, folds: Integers, probe: Probe, walk: Walk, first: int, reach: float, out: Singles
) -> int:
    """Write a panel's squared distances to `out`, and return the lanes within reach."""
    points = tree.points
    squares = tile_of(broadcast(0))
    for group in range(points.shape[1] // ROWS):
        offset = first * points.shape[1] + group * ROWS * LANES
        difference = load_tile(points, offset) - broadcast_tile(walk.point, group * ROWS)
        squares = vector.multiply_add(difference, difference, squares)
        # Where neighbours are much nearer than most rows, some axes show it as well as all.
        halfway = (group + 1) * ROWS == _FIRST_AXES < points.shape[1] - ROWS
        if halfway and not vector.bits(column_sum(squares) <= broadcast(reach)):
            return 0
    distances = column_sum(squares)
    store(out, 0, distances)
    apart = load(folds, first) != broadcast(np.int32(probe.fold))
    return vector.bits(apart & (distances <= broadcast(reach)))
