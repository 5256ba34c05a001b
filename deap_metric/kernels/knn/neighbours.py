"""The exact nearest training rows to new rows, for predictions.

float32 finds the candidates among the projected rows, and float64 ranks them. Projecting rounds,
so wherever two distances are too close to call, M(a − b) measures them again, as in the fitness.

A few queries, or those of long and narrow data, walk a tree of boxes. Elsewhere boxes prune
little, and a tile of queries measures every row.
"""

import math
from typing import NamedTuple

import numpy as np

from deap_metric.kernels.knn import boxes, exact, panels
from deap_metric.kernels.knn.exact import Found, Probe, Space
from deap_metric.kernels.knn.panels import NO_FOLD, STRIP, Doubles, Indices, Integers, Singles
from deap_metric.kernels.knn.projection import ROUNDING
from deap_metric.kernels.knn.quantisation import UNDERFLOW
from deap_metric.kernels.simd import tiles, vector
from deap_metric.kernels.simd.jit import inline, kernel, routine
from deap_metric.kernels.simd.vector import LANES, ROWS, broadcast, load
from deap_metric.parallel import task_size, thread_count, thread_map

# Boxes prune well with more than this many times 2**axes rows.
_ROWS_PER_CELL = 500
# The largest coordinate is scaled to this power of two, so that its square fits in a float32.
_TOP_EXPONENT = 30
# A query is drawn in to this, in float32. Its slack then makes every row a candidate.
_FARTHEST = 2.0**58
# From this far, all rows tie even in float64. Drawing a query in to it keeps its distances finite.
_HORIZON = 2.0**200
# A distance that is less than this many times its rounding error is measured again.
_PRECISION = 1e6


class Nearest(NamedTuple):
    """Each query's nearest points, in order, with all that tie for the last place."""

    counts: Indices  # (queries,): how many of the entries below each owns
    points: Indices
    distances: Doubles
    nearer: Indices  # the number of rows nearer than the entry
    tied: Indices  # the number of rows at its distance, its own among them


class _Points(NamedTuple):
    tree: boxes.Tree
    folds: Integers
    sizes: Indices
    images: Space  # the projected rows
    rows: Space  # the rows and the matrix


class _Queries(NamedTuple):
    rows: Doubles
    images: Doubles
    errors: Doubles  # how far rounding may have moved a distance between images
    folds: Indices


class Index:
    """The distinct rows of a table under one matrix, ready for any number of searches.

    Parameters
    ----------
    rows : ndarray of shape (n, d)
    matrix : ndarray of shape (r, d) or (d,)
    folds : ndarray of shape (n,), optional
        A search can then pass over one fold for each query.

    Attributes
    ----------
    point_of : ndarray of shape (n,)
        The number of each row's point. Rows that differ only where M is zero share one.
    sizes : ndarray of shape (points,)
        The number of rows at each point.
    """

    def __init__(self, rows: Doubles, matrix: Doubles, folds: Indices | None = None) -> None:
        used = np.atleast_2d(matrix).any(axis=0)
        self._columns = np.flatnonzero(used) if used.any() else np.zeros(1, np.int64)
        rows, matrix = rows.take(self._columns, axis=1), matrix[..., self._columns]
        rows *= used.any()
        leaders = panels.first_twins(rows if folds is None else np.column_stack([rows, folds]))
        order = np.flatnonzero(leaders == np.arange(len(rows)))
        self._by_boxes = len(order) > _ROWS_PER_CELL << len(matrix)

        # Scaling by powers of two loses nothing, and keeps any square within range.
        self._shift = -_exponent(rows)
        np.ldexp(rows, self._shift, out=rows)
        self._centre, shift = panels.centre_of(rows), -_exponent(matrix)
        self._weights = np.ldexp(matrix.T, shift, order="C")
        images, errors = self._project(rows)
        top = _TOP_EXPONENT - _exponent(images, errors.max())
        self._weights, images = np.ldexp(self._weights, top), np.ldexp(images, top, out=images)
        self._error, self._unit = math.ldexp(errors.max(), top), -(self._shift + shift + top)

        if self._by_boxes:
            panels.order_by_place(images, order, np.array([0, len(order)]))
        rows, images, count = rows[order], images[order], vector.padded(len(order), STRIP)
        places = np.empty(len(leaders), np.int64)
        places[order] = np.arange(len(order))
        self.point_of = places[leaders]
        self.sizes = np.bincount(self.point_of)
        tree = boxes.new_tree(count // LANES, images.shape[1])
        panels.pack_panels(images, np.zeros(tree.rank), 1.0, tree.points)
        _fit_boxes(tree)
        self._points = _Points(
            tree,
            np.resize(0 if folds is None else folds[order], count).astype(np.int32),
            self.sizes,
            Space(images, np.ones((tree.rank, 1)), diagonal=True),
            Space(rows, self._weights.reshape(len(self._columns), -1), matrix.ndim == 1),
        )

    def nearest(
        self, queries: Doubles, k: int, folds: Indices | None = None, n_jobs: int | None = None
    ) -> Nearest:
        """Find the points of each query's `k` nearest rows, and all that tie with the last."""
        rows = np.ldexp(queries.take(self._columns, axis=1), self._shift, dtype=np.float64)
        images, errors = self._project(rows.clip(-_HORIZON, _HORIZON, out=rows))
        by_tiles = folds is None and not self._by_boxes and len(rows) >= ROWS // 2
        folds = np.full(len(rows), NO_FOLD) if folds is None else folds
        everyone = _Queries(rows, images, errors + self._error, folds)
        count, rank, threads = len(self.sizes), images.shape[1], thread_count(n_jobs)
        size = vector.padded(task_size(len(rows), 2 * count * rank + 5000 * k, threads), ROWS)

        def answer(first: int) -> Nearest:
            part = _Queries._make(array[first : first + size] for array in everyone)
            memory = boxes.new_walk(rank), *(exact.new_found(count, rank, k + 1) for _ in range(2))
            measured = np.empty((len(self._points.tree.points) * by_tiles, ROWS, LANES), np.float32)
            return Nearest(*_answer(self._points, part, k, *memory, measured))

        parts = thread_map(answer, range(0, len(rows) or 1, size), threads)
        found = Nearest._make(map(np.concatenate, zip(*parts, strict=True)))
        np.ldexp(found.distances, self._unit, out=found.distances)
        return found

    def _project(self, rows: Doubles) -> tuple[Doubles, Doubles]:
        """Return the rows' images, and for each a bound on its rounding error."""
        weights, centred = self._weights, rows - self._centre
        lengths = np.abs(weights).reshape(len(weights), -1).sum(axis=1)
        errors = np.abs(centred) @ lengths * ((len(weights) + weights.shape[-1] + 8) * 2.0**-51)
        return centred * weights if weights.ndim == 1 else centred @ weights, errors


def _exponent(values: Doubles, least: float = 0) -> int:
    return math.frexp(max(values.max(), -values.min(), least))[1]


@kernel
def _fit_boxes(tree: boxes.Tree) -> None:
    boxes.fit_boxes(tree)


@kernel
def _answer(
    points: _Points,
    queries: _Queries,
    k: int,
    walk: boxes.Walk,
    found: Found,
    spare: Found,
    measured: Singles,
) -> tuple[np.ndarray, ...]:
    """Return the fields of `Nearest`. With room in `measured`, the queries go by tiles."""
    total, (count, rank) = 0, queries.images.shape
    counts, entries = np.empty(count, np.int64), np.empty((count * k, 3), np.int64)
    distances, tile = np.empty(count * k), np.empty((rank, ROWS), np.float32)
    minima = np.empty((2 * k // LANES + 1) * LANES, np.float32)
    for query in range(count):
        length = _aim(queries.images[query], walk.point)
        slack = 4 * ROUNDING * length + UNDERFLOW + 2 * queries.errors[query]
        probe = Probe(queries.folds[query], k, np.inf, (rank + 16) * ROUNDING, slack)
        if len(measured):
            for member in range(0 if query % ROWS else ROWS):
                _aim(queries.images[min(query + member, count - 1)], tile[:, member])
            if query % ROWS == 0:
                _measure_all(points.tree.points, len(points.sizes), tile, measured)
            size = _take_nearest(measured, query % ROWS, probe, minima, found)
        else:
            span = np.int64(0), len(points.sizes)
            size = exact.gather(points.tree, points.folds, probe, walk, span, found, np.int64(0))
            size = exact.shortlist(probe, found, size)
        size = _rank(points, queries, query, k, found, spare, size)
        if total + size > len(distances):  # Ties take more room than k entries a query.
            entries = _enlarged(entries, total + size)
            distances = _enlarged(distances, total + size)
        counts[query] = _list(points.sizes, found, size, k, entries[total:], distances[total:])
        total += counts[query]
    return counts, entries[:total, 0], distances[:total], entries[:total, 1], entries[:total, 2]


@kernel
def _enlarged(array: np.ndarray, least: int) -> np.ndarray:
    larger = np.empty((2 * least, *array.shape[1:]), array.dtype)
    for place in range(array.size):
        larger.flat[place] = array.flat[place]
    return larger


@inline
def _aim(image: Doubles, point: Singles) -> float:
    """Write a query's float32 point, and return its length."""
    squares = 0.0
    for axis in range(len(image)):
        point[axis] = min(max(image[axis], -_FARTHEST), _FARTHEST)
        squares += image[axis] * image[axis]
    return math.sqrt(squares)


@routine
def _measure_all(points: Singles, count: int, tile: Singles, out: Singles) -> None:
    """Fill `out` with the squared distances from a tile of queries to `count` points."""
    size = points.shape[1] * LANES
    for panel in range(0, len(points), 2):
        left = right = tiles.tile_of(broadcast(0))
        for axis in range(len(tile)):
            queries, source = tiles.broadcast_tile(tile, axis * ROWS), panel * size + axis * LANES
            a, b = queries - load(points, source), queries - load(points, source + size)
            left, right = vector.multiply_add(a, a, left), vector.multiply_add(b, b, right)
        tiles.store_tile(out, panel * ROWS * LANES, left)
        tiles.store_tile(out, (panel + 1) * ROWS * LANES, right)
    for padding in range(count, len(points) * LANES):
        for member in range(ROWS):
            out[padding // LANES, member, padding % LANES] = np.nan


@routine
def _take_nearest(
    measured: Singles, member: int, probe: Probe, minima: Singles, found: Found
) -> int:
    """Find the points that may be among the k nearest to one query of a tile, and count them."""
    # The k-th least of the minima of 2k or more groups bounds the k-th least distance.
    groups, one, zero = len(minima) // LANES, broadcast(1), broadcast(0)
    bound = infinity = broadcast(np.inf)
    for group in range(groups):
        least = infinity
        for panel in range(group, len(measured), groups):
            least = vector.minimum(load(measured, (panel * ROWS + member) * LANES), least)
        vector.store(minima, group * LANES, least)
    for group in range(groups):
        least, ranks = load(minima, group * LANES), zero
        for other in range(len(minima)):
            ranks = ranks + vector.select(broadcast(minima[other]) <= least, one, zero)
        bound = vector.minimum(bound, vector.select(ranks >= broadcast(probe.k), least, infinity))

    reach, count = broadcast(exact.reach_of(probe, vector.reduce_min(bound))), 0
    for panel in range(len(measured)):
        lanes = vector.bits(load(measured, (panel * ROWS + member) * LANES) <= reach)
        while lanes:
            found.rows[count] = panel * LANES + vector.lowest_bit(lanes)
            lanes, count = lanes & (lanes - 1), count + 1
    return count


@routine
def _rank(
    points: _Points, queries: _Queries, query: int, k: int, found: Found, spare: Found, count: int
) -> int:
    """Order the `count` candidates found, keep the nearest, and return how many those are."""
    for place in range(count):
        spare.rows[place] = found.rows[place]
    kept = exact.rank_exactly(points.images, queries.images[query], k + 1, found, count, -np.inf)
    last = _PRECISION * queries.errors[query]
    for place in range(kept):
        distance = math.sqrt(found.distances[place])
        if distance - last <= 2 * queries.errors[query]:
            for other in range(count):
                found.rows[other] = spare.rows[other]
            return exact.rank_exactly(points.rows, queries.rows[query], k, found, count, -np.inf)
        last = distance
    return kept


@routine
def _list(sizes: Indices, found: Found, count: int, k: int, entries: Indices, out: Doubles) -> int:
    """Write the points found, a distance at a time, until they hold `k` rows. Return how many."""
    start = stop = nearer = 0
    while start < count and nearer < k:
        tied = 0
        while stop < count and found.distances[stop] == found.distances[start]:
            tied, stop = tied + sizes[found.rows[stop]], stop + 1
        for place in range(start, stop):
            entries[place, 0], out[place] = found.rows[place], math.sqrt(found.distances[place])
            entries[place, 1], entries[place, 2] = nearer, tied
        start, nearer = stop, nearer + tied
    return stop
