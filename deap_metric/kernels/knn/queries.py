"""The compiled search of an `Index`, for one query after another.

float32 finds the candidates among the projected rows, and float64 ranks them. Projecting rounds,
so wherever two distances are too close to call, M(a − b) measures them again, as in the fitness.
"""

import math
from typing import NamedTuple

import numpy as np

from deap_metric.kernels.knn import boxes, exact
from deap_metric.kernels.knn.exact import Found, Probe, Space, new_found
from deap_metric.kernels.knn.panels import STRIP, Doubles, Indices, Integers, Singles
from deap_metric.kernels.knn.projection import ROUNDING
from deap_metric.kernels.knn.quantisation import UNDERFLOW
from deap_metric.kernels.simd import tiles, vector
from deap_metric.kernels.simd.jit import inline, kernel, routine, summing
from deap_metric.kernels.simd.vector import LANES, ROWS, aligned, broadcast, load, select

# So many tiles of queries take turns on each panel while it is in the cache.
_TILES = 8
QUERIES_AT_ONCE = _TILES * ROWS
# A query keeps at most this many distances. Past that, each is the least of several rows'.
_MOST_SLOTS = 2**14
# A query is drawn in to this, in float32. Its slack then makes every row a candidate.
_FARTHEST = 2.0**58
# A distance that is less than this many times its rounding error is measured again.
_PRECISION = 1e6
# Up to this many candidates are put in order by counting, which takes no branch.
_MOST_COUNTED = 128


class Nearest(NamedTuple):
    """Each query's nearest points, in order, with all that tie for the last place."""

    counts: Indices  # (queries,): how many of the entries below each owns
    points: Indices
    distances: Doubles
    nearer: Indices  # the number of rows nearer than the entry
    tied: Indices  # the number of rows at its distance, its own among them


class Points(NamedTuple):
    """The distinct training rows."""

    tree: boxes.Tree
    folds: Integers
    sizes: Indices
    squares: Singles  # (padded points,): the squared length of each, and infinity for padding
    images: Doubles  # the projected rows
    rows: Space  # the rows and the matrix


class Queries(NamedTuple):
    """The rows to search around."""

    rows: Doubles
    images: Doubles
    errors: Doubles  # how far rounding may have moved a distance between images
    folds: Indices


class Room(NamedTuple):
    """The memory of one thread's searches."""

    walk: boxes.Walk
    found: Found
    rows: Indices  # (padded points,): a query's candidates...
    squares: Doubles  # ...and the squared distances of their images
    keys: Integers  # (2, _MOST_COUNTED), and...
    ranks: Integers  # ...(LANES,), for `_order`
    minima: Singles  # for `_reach`
    tile: Singles  # the queries that are measured together...
    measured: Singles  # ...and what `_measure_all` makes of them
    layout: tuple[int, int]  # the panels that share a slot of `measured`, and a query's slots


def new_room(points: Points, k: int) -> Room:
    """Allocate the memory for searches of `k` neighbours."""
    count, rank = len(points.squares), points.tree.rank
    depth = 1 + count // _MOST_SLOTS
    slots = 2 * math.ceil(count // STRIP / depth)
    return Room(
        boxes.new_walk(rank),
        new_found(count, rank, k),
        np.empty(count, np.int64),
        np.empty(count),
        aligned((2, _MOST_COUNTED), np.int32),
        aligned((LANES,), np.int32),
        aligned(((2 * k // LANES + 1) * LANES,), np.float32),
        aligned((QUERIES_AT_ONCE * rank,), np.float32),
        aligned((QUERIES_AT_ONCE * slots * LANES,), np.float32),
        (depth, slots),
    )


def search(points: Points, queries: Queries, k: int, by_tiles: bool, room: Room) -> Nearest:
    """Find each query's `k` nearest, by measuring all points in tiles or by walking the boxes."""
    counts, done, total = np.empty(len(queries.rows), np.int64), 0, 0
    distances = np.empty(len(counts) * k + 1)  # A query is ranked to one place more.
    entries = np.empty((3, len(distances)), np.int64)
    while True:
        out = counts, entries, distances
        done, total = _answer(points, queries, k, by_tiles, room, out, done, total)
        if done == len(counts):
            found, nearer, tied = entries[:, :total]
            return Nearest(counts, found, distances[:total], nearer, tied)
        # Ties take more room than k entries a query.
        entries, distances = np.tile(entries, 2), np.tile(distances, 2)


@kernel
def _answer(
    points: Points,
    queries: Queries,
    k: int,
    by_tiles: bool,
    room: Room,
    out: tuple[Indices, Indices, Doubles],
    first: int,
    total: int,
) -> tuple[int, int]:
    """Fill `out` from query `first` and entry `total` on, and return how far both have come."""
    (counts, entries, distances), found, walk = out, room.found, room.walk
    slots, growth = room.layout[1], (points.tree.rank + 16) * ROUNDING
    for query in range(first, len(counts)):
        member = (query - first) % QUERIES_AT_ONCE
        if by_tiles and not member:
            images = queries.images[query : query + QUERIES_AT_ONCE]
            _measure_all(points, images, room)
        length = _aim(queries.images[query], walk.point)
        slack = 4 * ROUNDING * length + UNDERFLOW + 2 * queries.errors[query]
        probe = Probe(queries.folds[query], k, np.inf, growth, slack, 0)
        if by_tiles:
            own = room.measured[(member // ROWS * slots * ROWS + member % ROWS) * LANES :]
            reach = _reach(own, slots, probe, walk.point, room.minima)
            size = _take_within(own, reach, len(points.sizes), room)
        else:
            span = 0, len(points.sizes)
            size = exact.gather(points.tree, points.folds, probe, walk, span, found, 0)
            size = exact.shortlist(probe, found, size)
        size = _rank(points, queries, query, k, room, size)
        if total + size > len(distances):
            return query, total
        counts[query] = _list(points.sizes, found, size, k, total, entries, distances)
        total += counts[query]
    return len(counts), total


@inline
def _single(coordinate: float) -> np.float32:
    return np.float32(min(max(coordinate, -_FARTHEST), _FARTHEST))


@inline
def _aim(image: Doubles, point: Singles) -> float:
    """Write a query's float32 point, and return its length."""
    squares = 0.0
    for axis in range(len(image)):
        point[axis] = _single(image[axis])
        squares += image[axis] * image[axis]
    return math.sqrt(squares)


@routine
def _measure_all(points: Points, images: Doubles, room: Room) -> None:
    """Fill `measured` (tiles, slots, ROWS, LANES) with |x|² − 2 q·x for queries q and points x.

    That is a squared distance less |q|², at half the work. A slot has the least of `depth` panels.
    """
    panels, (count, rank) = points.tree.points, images.shape
    size, (depth, slots), tile, out = panels.shape[1] * LANES, room.layout, room.tile, room.measured
    for member in range(QUERIES_AT_ONCE):
        for axis in range(rank):
            place = (member // ROWS * rank + axis) * ROWS + member % ROWS
            tile[place] = -2 * _single(images[min(member, count - 1), axis])
    for panel in range(0, len(panels), 2):
        for part in range((count + ROWS - 1) // ROWS):
            left = tiles.tile_of(load(points.squares, panel * LANES))
            right = tiles.tile_of(load(points.squares, (panel + 1) * LANES))
            for axis in range(rank):
                queries = tiles.broadcast_tile(tile, (part * rank + axis) * ROWS)
                source = panel * size + axis * LANES
                left = vector.multiply_add(queries, load(panels, source), left)
                right = vector.multiply_add(queries, load(panels, source + size), right)
            target = (part * slots + panel // 2 // depth * 2) * ROWS * LANES
            if panel // 2 % depth:
                left = vector.minimum(left, tiles.load_tile(out, target))
                right = vector.minimum(right, tiles.load_tile(out, target + ROWS * LANES))
            tiles.store_tile(out, target, left)
            tiles.store_tile(out, target + ROWS * LANES, right)


@routine
def _reach(measured: Singles, slots: int, probe: Probe, point: Singles, minima: Singles) -> float:
    """Return the value of `_measure_all` beyond which no point is among a query's k nearest."""
    # The k-th least of the minima of 2k or more groups bounds the k-th least value.
    groups, one, zero = len(minima) // LANES, broadcast(1), broadcast(0)
    bound = infinity = broadcast(np.inf)
    for group in range(groups):
        least = infinity
        for slot in range(group, slots, groups):
            least = vector.minimum(load(measured, slot * ROWS * LANES), least)
        vector.store(minima, group * LANES, least)
    for group in range(groups):
        least, ranks = load(minima, group * LANES), zero
        for other in minima:
            ranks = ranks + select(broadcast(other) <= least, one, zero)
        bound = vector.minimum(bound, select(ranks >= broadcast(probe.k), least, infinity))

    # At a distance d the products are off by at most γ (2 |q| + d)², and so by 8 γ |q|² + 2 γ d².
    square, gamma = 0.0, 2 * probe.growth
    for coordinate in point:
        square += np.float64(coordinate) ** 2
    kth = max(vector.reduce_min(bound) + square * (1 + 8 * gamma), 0.0) / max(1 - 2 * gamma, 0.0)
    return exact.reach_of(probe, np.float32(kth)) * (1 + 2 * gamma) - square * (1 - 8 * gamma)


@routine
def _take_within(measured: Singles, reach: float, rows: int, room: Room) -> int:
    """Find the points of all the slots within a query's reach, and return their count."""
    # Which slots have any is past predicting, so they are first listed without a branch.
    (depth, slots), flagged, count = room.layout, 0, 0
    for slot in range(slots):
        lanes = vector.bits(load(measured, slot * ROWS * LANES) <= broadcast(reach))
        room.rows[np.uint64(flagged)] = (slot >> 1) * depth * 2 + (slot & 1) << LANES | lanes
        flagged += lanes != 0
    for place in range(flagged):
        panel, lanes = room.rows[place] >> LANES, room.rows[place] & (1 << LANES) - 1
        while lanes:
            row, layers = panel * LANES + vector.lowest_bit(lanes), depth
            while layers and row < rows:
                room.found.rows[np.uint64(count)] = row
                count, row, layers = count + 1, row + STRIP, layers - 1
            lanes &= lanes - 1
    return count


@routine
def _rank(points: Points, queries: Queries, query: int, k: int, room: Room, count: int) -> int:
    """Order the `count` candidates found, keep the nearest, and return how many those are."""
    found, kept, image = room.found, 0, queries.images[query]
    for place in range(count):
        room.rows[place] = row = found.rows[place]
        room.squares[place] = _squared_distance(image, points.images[np.uint64(row)])
    if count <= _MOST_COUNTED:
        _order(room, count)
    for turn in range(count):
        nearest = np.uint64(room.keys[1, turn] if count <= _MOST_COUNTED else turn)
        row, square = room.rows[nearest], room.squares[nearest]
        kept = exact.keep(found.rows, found.distances, kept, k + 1, row, square)
    last = _PRECISION * queries.errors[query]
    for place in range(kept):
        distance = math.sqrt(found.distances[place])
        if distance - last <= 2 * queries.errors[query]:
            for other in range(count):
                found.rows[other] = room.rows[other]
            return exact.rank_exactly(points.rows, queries.rows[query], k, found, count, -np.inf)
        last = distance
    return kept


@inline
def _order(room: Room, count: int) -> None:
    """List the candidates' places in ``keys[1]``, so nearly in order that `keep` moves few."""
    keys = room.keys
    for place in range(count):
        keys[0, place] = np.float32(room.squares[place]).view(np.int32) & -_MOST_COUNTED | place
    zero, one = broadcast(np.int32(0)), broadcast(np.int32(1))
    for first in range(0, count, LANES):
        ours, ranks = load(keys, first), zero
        for other in range(count):
            ranks = ranks + select(vector.broadcast_at(keys, other) < ours, one, zero)
        vector.store(room.ranks, 0, ranks)
        for lane in range(min(LANES, count - first)):
            keys[1, np.uint32(room.ranks[lane])] = first + lane


@summing
def _squared_distance(a: Doubles, b: Doubles) -> float:
    total = 0.0
    for axis in range(len(a)):
        total += (a[axis] - b[axis]) * (a[axis] - b[axis])
    return total


@routine
def _list(
    sizes: Indices, found: Found, count: int, k: int, first: int, entries: Indices, out: Doubles
) -> int:
    """From `first` on, write the points found until they hold `k` rows, and return how many."""
    start = stop = nearer = 0
    while start < count and nearer < k:
        tied = 0
        while stop < count and found.distances[stop] == found.distances[start]:
            tied, stop = tied + sizes[found.rows[stop]], stop + 1
        for place in range(start, stop):
            entries[0, first + place], entries[1, first + place] = found.rows[place], nearer
            entries[2, first + place], out[first + place] = tied, math.sqrt(found.distances[place])
        start, nearer = stop, nearer + tied
    return stop
