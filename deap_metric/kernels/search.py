"""The exact nearest rows to one point: float32 finds the candidates, and float64 ranks them."""

import math
from typing import NamedTuple

import numpy as np

from deap_metric.kernels.boxes import Tree, Walk, begin, lanes_between, next_panel
from deap_metric.kernels.jit import inline, routine
from deap_metric.kernels.layout import Doubles, Indices, Integers
from deap_metric.kernels.projection import EXACT_TO_SINGLE, exact_distance
from deap_metric.kernels.tiles import broadcast_tile, column_sum, load_tile, tile_of
from deap_metric.kernels.vector import (
    LANES,
    ROWS,
    bits,
    broadcast,
    load,
    lowest_bit,
    multiply_add,
    store,
)


class Space(NamedTuple):
    """The rows to search, and how to measure them."""

    tree: Tree
    folds: Integers  # by position in the tree
    exact: Doubles
    weights: Doubles  # see `exact_distance`
    diagonal: bool


class Probe(NamedTuple):
    """The point to search around. Its float32 image is in the walk."""

    exact: Doubles
    fold: np.int32  # rows of this fold are passed over
    k: int
    zeros_suffice: bool  # stop at k rows at distance zero, though more may tie with them
    # A float32 distance is within growth * distance + slack of the true one.
    growth: float
    slack: float


class Found(NamedTuple):
    """The k nearest rows so far, in order, and then every row that ties with the last."""

    distances: Doubles  # squared
    rows: Indices
    image: Doubles  # room for one projected row


def new_found(rows: int, rank: int) -> Found:
    """Allocate the results of searches among `rows` rows, for one thread."""
    return Found(np.empty(rows + 1), np.empty(rows + 1, np.int64), np.empty(rank))


@routine
def search(
    space: Space,
    probe: Probe,
    walk: Walk,
    start: int,
    stop: int,
    limit: float,
    found: Found,
    count: int,
) -> int:
    """Add rows `start` to `stop` to the `count` rows found so far, and return the new count.

    `limit` is a distance, in float32 units, that the k-th nearest row is known not to exceed.
    """
    reach = _reach(probe, limit, found, count)
    height, zeros = begin(space.tree, walk), 0
    while start < stop:
        first, height = next_panel(space.tree, walk, height, start, stop, reach)
        if first < 0:
            break
        lanes = _measure_panel(space, probe, walk, first, reach)
        lanes &= lanes_between(start - first, stop - first)
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            if walk.lanes[lane] > reach:
                continue
            other = space.exact[first + lane]
            distance = exact_distance(
                probe.exact, other, space.weights, space.diagonal, found.image
            )
            count = insert(found, count, probe.k, distance, first + lane)
            zeros += distance == 0
            if probe.zeros_suffice and zeros == probe.k:
                return count
            reach = _reach(probe, limit, found, count)
    return count


@inline
def insert(found: Found, count: int, k: int, distance: float, row: int) -> int:
    """Put a row among the `count` found, if it belongs there, and return the new count."""
    distances, rows = found.distances, found.rows
    if count >= k and distance > distances[k - 1]:
        return count
    place = count
    while place and distances[place - 1] > distance:
        distances[place], rows[place] = distances[place - 1], rows[place - 1]
        place -= 1
    distances[place], rows[place] = distance, row
    return k if count >= k and distances[k] > distances[k - 1] else count + 1


@inline
def _reach(probe: Probe, limit: float, found: Found, count: int) -> np.float32:
    """Return the squared float32 distance beyond which no row can be among the nearest."""
    if count >= probe.k:
        limit = min(limit, math.sqrt(found.distances[probe.k - 1]) * EXACT_TO_SINGLE)
    reach = (limit + probe.slack) / (1 - probe.growth) if probe.growth < 1 else np.inf
    return np.float32(reach * reach)


@inline
def _measure_panel(space: Space, probe: Probe, walk: Walk, first: int, reach: float) -> int:
    """Put a panel's squared distances in the walk's lanes, and return the lanes within reach."""
    points = space.tree.points
    squares = tile_of(broadcast(0))
    for group in range(points.shape[1] // ROWS):
        offset = first * points.shape[1] + group * ROWS * LANES
        difference = load_tile(points, offset) - broadcast_tile(walk.low, group * ROWS)
        squares = multiply_add(difference, difference, squares)
    distances = column_sum(squares)
    store(walk.lanes, 0, distances)
    apart = load(space.folds, first) != broadcast(probe.fold)
    return bits(apart & (distances <= broadcast(reach)))
