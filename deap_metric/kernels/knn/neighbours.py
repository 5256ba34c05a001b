"""The exact nearest training rows to new rows, for predictions.

float32 finds the candidates among the projected rows, and float64 ranks them. Projecting rounds,
so wherever two distances are too close to call, M(a − b) measures them again, as in the fitness.

A few queries walk a tree of boxes, and so do many if a trial shows that the boxes prune well.
Otherwise tiles of queries measure every row.
"""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

from deap_metric.kernels.knn import boxes, exact, panels
from deap_metric.kernels.knn.exact import Found, Probe, Space, new_found
from deap_metric.kernels.knn.panels import NO_FOLD, STRIP, Doubles, Indices, Integers, Singles
from deap_metric.kernels.knn.projection import ROUNDING
from deap_metric.kernels.knn.quantisation import UNDERFLOW
from deap_metric.kernels.simd import tiles, vector
from deap_metric.kernels.simd.jit import inline, kernel, routine
from deap_metric.kernels.simd.vector import LANES, ROWS, broadcast, load
from deap_metric.parallel import serial_blas, task_size, thread_count, thread_map

# Rows are sorted by place if they are this many, with this few axes.
_LEAST_ROWS_TO_SORT, _MOST_AXES_TO_SORT = 2000, 24
# Boxes beat tiles if they leave less than this share of the rows to measure.
_SHARE_FOR_BOXES = 0.1
_TRIAL_QUERIES = 8
# For fewer multiply-adds than this BLAS starts no threads.
_BLAS_WORK = 2**18
# So many tiles of queries take turns on each panel while it is in the cache.
_TILES = 8
# A query keeps at most this many distances. Past that, each is the least of several rows'.
_MOST_SLOTS = 2**14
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
    squares: Singles  # (padded points,): the squared length of each, and infinity for padding
    images: Doubles  # the projected rows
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
        matrix = matrix[..., self._columns]
        rows = rows.copy() if used.all() else rows.take(self._columns, axis=1) * used.any()
        leaders = panels.first_twins(rows if folds is None else np.column_stack([rows, folds]))
        order = np.flatnonzero(leaders == np.arange(len(rows)))
        sortable = len(order) >= _LEAST_ROWS_TO_SORT and len(matrix) <= _MOST_AXES_TO_SORT

        # Scaling by powers of two loses nothing, and keeps any square within range.
        self._shift = -_exponent(rows)
        np.ldexp(rows, self._shift, out=rows)
        self._centre, shift = panels.centre_of(rows), -_exponent(matrix)
        self._weights = np.ldexp(matrix.T, shift, order="C")
        # A sum of n products is off by at most n roundings of the sum of their sizes.
        roundings = (len(self._weights) + len(matrix) + 8) * 2.0**-51
        self._drifts = roundings * np.abs(self._weights).reshape(rows.shape[1], -1).sum(axis=1)
        images, errors = np.empty((len(rows), len(matrix))), np.empty(len(rows))
        with self._quiet_blas(len(rows)):
            for part in panels.blocks(rows):
                images[part], errors[part] = self._project(rows[part])
        top = _TOP_EXPONENT - _exponent(images, errors.max())
        self._weights, images = np.ldexp(self._weights, top), np.ldexp(images, top, out=images)
        self._drifts = np.ldexp(self._drifts, top)
        self._error, self._unit = math.ldexp(errors.max(), top), -(self._shift + shift + top)

        if sortable:
            panels.order_by_place(images, order, np.array([0, len(order)]))
        if sortable or len(order) < len(rows):
            rows = rows[order]
            images = images[order]
        count = vector.padded(len(order), STRIP)
        places = np.empty(len(leaders), np.int64)
        places[order] = np.arange(len(order))
        self.point_of = places[leaders]
        self.sizes = np.bincount(self.point_of)
        tree = boxes.new_tree(count // LANES, images.shape[1])
        panels.pack_panels(images, np.zeros(tree.rank), 1.0, tree.points)
        _fit_boxes(tree)
        squares = np.einsum("pal,pal->pl", tree.points, tree.points).ravel()
        squares[len(order) :] = np.inf
        point_folds = np.zeros(count, np.int32)
        point_folds[: len(order)] = 0 if folds is None else folds[order]
        self._points = _Points(
            tree,
            point_folds,
            self.sizes,
            squares,
            images,
            Space(rows, self._weights.reshape(len(self._columns), -1), matrix.ndim == 1),
        )

        self._spare: list[tuple[boxes.Walk, Found, Indices]] = []
        self._by_boxes = folds is not None or (sortable and self._boxes_prune())

    def nearest(
        self, queries: Doubles, k: int, folds: Indices | None = None, n_jobs: int | None = None
    ) -> Nearest:
        """Find the points of each query's `k` nearest rows, and all that tie with the last."""
        if len(queries) < ROWS // 2:
            return self._find(queries, k, folds, by_tiles=False)
        (count, rank), threads = self._points.images.shape, thread_count(n_jobs)
        size = task_size(len(queries), 2 * count * rank + 5000 * k, threads)
        size = vector.padded(size, _TILES * ROWS)

        def search(first: int) -> Nearest:
            part = slice(first, first + size)
            own_folds = None if folds is None else folds[part]
            return self._find(queries[part], k, own_folds, by_tiles=not self._by_boxes)

        with self._quiet_blas(len(queries)):
            parts = thread_map(search, range(0, len(queries), size), threads)
        return Nearest._make(map(np.concatenate, zip(*parts, strict=True)))

    def _find(self, queries: Doubles, k: int, folds: Indices | None, by_tiles: bool) -> Nearest:
        rows = np.ldexp(queries.take(self._columns, axis=1), self._shift, dtype=np.float64)
        np.minimum(np.maximum(rows, -_HORIZON, out=rows), _HORIZON, out=rows)
        found = self._search(self._as_queries(rows, folds), k, by_tiles)
        np.ldexp(found.distances, self._unit, out=found.distances)
        return found

    def _search(self, queries: _Queries, k: int, by_tiles: bool) -> Nearest:
        # Allocating takes longer than one search, so memory is kept for the next.
        try:
            memory = self._spare.pop()
        except IndexError:
            memory = None
        if memory is None or len(memory[1].least) < k:
            count, rank = self._points.images.shape
            memory = boxes.new_walk(rank), new_found(count, rank, k), np.empty(count, np.int64)
        found = Nearest(*_answer(self._points, queries, k, by_tiles, *memory))
        self._spare.append(memory)
        return found

    def _quiet_blas(self, rows: int) -> AbstractContextManager[None]:
        """Keep BLAS from starting threads to project so many rows: they would spin against ours."""
        return serial_blas() if rows * self._weights.size > _BLAS_WORK else nullcontext()

    def _boxes_prune(self) -> bool:
        """Search round a few of the rows themselves, and see how many others that measures."""
        rows, count = self._points.rows.exact, len(self.sizes)
        trial = self._as_queries(rows[count // 16 :: count // _TRIAL_QUERIES].copy(), None)
        self._search(trial, 8, by_tiles=False)
        measured = self._spare[0][1].measured[0] * LANES
        return bool(measured < _SHARE_FOR_BOXES * count * len(trial.rows))

    def _as_queries(self, rows: Doubles, folds: Indices | None) -> _Queries:
        images, errors = self._project(rows)
        errors += self._error
        return _Queries(
            rows, images, errors, np.full(len(rows), NO_FOLD) if folds is None else folds
        )

    def _project(self, rows: Doubles) -> tuple[Doubles, Doubles]:
        """Return the rows' images, and for each a bound on its rounding error."""
        weights, centred = self._weights, rows - self._centre
        images = centred * weights if weights.ndim == 1 else centred @ weights
        return images, np.abs(centred, out=centred) @ self._drifts


def _exponent(values: Doubles, least: float = 0) -> int:
    return math.frexp(max(values.max(), -values.min(), least))[1]


@kernel
def _fit_boxes(tree: boxes.Tree) -> None:
    boxes.fit_boxes(tree)


@kernel
def tally(
    counts: Indices,
    points: Indices,
    votes: Doubles,
    starts: Indices,
    columns: Indices,
    values: Doubles,
    out: Doubles,
) -> None:
    """Add up, for each query, its entries' `votes` times their points' rows of a CSR array."""
    first = 0
    for query in range(len(counts)):
        for entry in range(first, first + counts[query]):
            for place in range(starts[points[entry]], starts[points[entry] + 1]):
                out[query, columns[place]] += votes[entry] * values[place]
        first += counts[query]


@kernel
def _answer(
    points: _Points,
    queries: _Queries,
    k: int,
    by_tiles: bool,
    walk: boxes.Walk,
    found: Found,
    spare: Indices,
) -> tuple[np.ndarray, ...]:
    """Return the fields of `Nearest`."""
    total, (count, rank), strips = 0, queries.images.shape, len(points.squares) // STRIP
    counts, distances = np.empty(count, np.int64), np.empty(count * k)
    entries, depth = np.empty((3, count * k), np.int64), 1 + len(points.squares) // _MOST_SLOTS
    slots = 2 * ((strips + depth - 1) // depth) if by_tiles else 0
    measured = np.empty(_TILES * slots * ROWS * LANES, np.float32)
    tile = np.empty(_TILES * ROWS * rank if by_tiles else 0, np.float32)
    minima = np.empty((2 * k // LANES + 1) * LANES, np.float32)
    for query in range(count):
        member = query % (_TILES * ROWS)
        if by_tiles and not member:
            _measure_all(
                points, queries.images[query : query + _TILES * ROWS], depth, tile, measured
            )
        length = _aim(queries.images[query], walk.point)
        slack = 4 * ROUNDING * length + UNDERFLOW + 2 * queries.errors[query]
        probe = Probe(queries.folds[query], k, np.inf, (rank + 16) * ROUNDING, slack, 0)
        if by_tiles:
            own = measured[(member // ROWS * slots * ROWS + member % ROWS) * LANES :]
            reach = _reach(own, slots, probe, walk.point, minima)
            size = _take_within(own, slots, depth, reach, len(points.sizes), found)
        else:
            span = 0, len(points.sizes)
            size = exact.gather(points.tree, points.folds, probe, walk, span, found, 0)
            size = exact.shortlist(probe, found, size)
        size = _rank(points, queries, query, k, found, spare, size)
        if total + size > len(distances):  # Ties take more room than k entries a query.
            more_entries, more = (
                np.empty((3, 2 * (total + size)), np.int64),
                np.empty(2 * (total + size)),
            )
            for place in range(total):
                more[place] = distances[place]
                for field in range(3):
                    more_entries[field, place] = entries[field, place]
            entries, distances = more_entries, more
        counts[query] = _list(points.sizes, found, size, k, total, entries, distances)
        total += counts[query]
    return counts, entries[0][:total], distances[:total], entries[1][:total], entries[2][:total]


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
def _measure_all(points: _Points, images: Doubles, depth: int, tile: Singles, out: Singles) -> None:
    """Fill `out` (tiles, slots, ROWS, LANES) with |x|² − 2 q·x for queries q and points x.

    That is a squared distance less |q|², at half the work. A slot has the least of `depth` panels.
    """
    panels, (count, rank) = points.tree.points, images.shape
    size, slots = panels.shape[1] * LANES, len(out) // (_TILES * ROWS * LANES)
    for member in range(_TILES * ROWS):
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
            ranks = ranks + vector.select(broadcast(other) <= least, one, zero)
        bound = vector.minimum(bound, vector.select(ranks >= broadcast(probe.k), least, infinity))

    # At a distance d the products are off by at most γ (2 |q| + d)², and so by 8 γ |q|² + 2 γ d².
    square, gamma = 0.0, 2 * probe.growth
    for coordinate in point:
        square += np.float64(coordinate) ** 2
    kth = max(vector.reduce_min(bound) + square * (1 + 8 * gamma), 0.0) / max(1 - 2 * gamma, 0.0)
    return exact.reach_of(probe, np.float32(kth)) * (1 + 2 * gamma) - square * (1 - 8 * gamma)


@routine
def _take_within(
    measured: Singles, slots: int, depth: int, reach: float, rows: int, found: Found
) -> int:
    """Find the points of all the slots within a query's reach, and return their count."""
    count = 0
    for slot in range(slots):
        lanes = vector.bits(load(measured, slot * ROWS * LANES) <= broadcast(reach))
        while lanes:
            first = (slot // 2 * depth * 2 + slot % 2) * LANES + vector.lowest_bit(lanes)
            for row in range(first, min(first + depth * STRIP, rows), STRIP):
                found.rows[count], count = row, count + 1
            lanes &= lanes - 1
    return count


@routine
def _rank(
    points: _Points, queries: _Queries, query: int, k: int, found: Found, spare: Indices, count: int
) -> int:
    """Order the `count` candidates found, keep the nearest, and return how many those are."""
    kept, image = 0, queries.images[query]
    for place in range(count):
        row = spare[place] = found.rows[place]
        square = _squared_distance(image, points.images[row])
        kept = exact.keep(found.rows, found.distances, kept, k + 1, row, square)
    last = _PRECISION * queries.errors[query]
    for place in range(kept):
        distance = math.sqrt(found.distances[place])
        if distance - last <= 2 * queries.errors[query]:
            for other in range(count):
                found.rows[other] = spare[other]
            return exact.rank_exactly(points.rows, queries.rows[query], k, found, count, -np.inf)
        last = distance
    return kept


@inline
def _squared_distance(a: Doubles, b: Doubles) -> float:
    """Sum in four strands, as a single sum would wait for itself."""
    first = second = third = fourth = 0.0
    for quad in range(len(a) // 4):
        x, y = a[4 * quad :], b[4 * quad :]
        first, second = first + (x[0] - y[0]) ** 2, second + (x[1] - y[1]) ** 2
        third, fourth = third + (x[2] - y[2]) ** 2, fourth + (x[3] - y[3]) ** 2
    for axis in range(len(a) & -4, len(a)):
        first += (a[axis] - b[axis]) ** 2
    return first + second + third + fourth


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
