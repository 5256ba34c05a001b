"""The exact nearest training rows to new rows, for predictions.

float32 finds the candidates and float64 ranks them. Long, narrow data is searched through boxes,
a query at a time. Elsewhere boxes prune little, and a tile of queries measures every row.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from deap_metric.errors import InputError
from deap_metric.kernels.knn.boxes import Route, Tree, Walk, fit_boxes, new_tree, new_walk
from deap_metric.kernels.knn.exact import (
    Found,
    Probe,
    Space,
    gather,
    new_found,
    rank_exactly,
    reach_of,
    shortlist,
)
from deap_metric.kernels.knn.layout import (
    STRIP,
    Doubles,
    Floats,
    Indices,
    Integers,
    aligned,
    centre_of,
    order_by_place,
    pack_panels,
    padded,
)
from deap_metric.kernels.knn.projection import (
    EXACT_SCALE,
    EXACT_TO_SINGLE,
    ROUNDING,
    exact_distance,
)
from deap_metric.kernels.knn.quantisation import UNDERFLOW
from deap_metric.kernels.simd.jit import inline, kernel
from deap_metric.kernels.simd.tiles import broadcast_tile, store_tile, tile_of
from deap_metric.kernels.simd.vector import (
    LANES,
    ROWS,
    bits,
    broadcast,
    load,
    lowest_bit,
    minimum,
    multiply_add,
    reduce_min,
    select,
    store,
)
from deap_metric.parallel import task_size, thread_count, thread_map

# Boxes pay with more than this many times 2**features rows, and more queries than it takes to
# make up for ordering the rows.
_ROWS_PER_CELL = 500
_QUERIES_WORTH_ORDERING = 2000
# Tiles of queries take turns on a block of training rows that stays in cache.
_BLOCK_BYTES = 256 * 1024
# Data whose exponent lies beyond this is rescaled first, or its weights would overflow.
_MOST_EXPONENT = 500


class _Index(NamedTuple):
    tree: Tree
    space: Space
    centre: Doubles
    scale: float  # from the rows' units to the points'


class _Answers(NamedTuple):
    queries: Doubles
    distances: Doubles  # (queries, k), squared and scaled by the space's weights
    indices: Indices


class Index:
    """The distinct rows of a table under one matrix, ready for searches.

    Attributes
    ----------
    point_of : ndarray of shape (rows,)
        The number of each row's point. Rows that differ only where M is zero share one.
    sizes : ndarray of shape (points,)
        The number of rows at each point.
    """

    def __init__(self, rows: Doubles, matrix: Doubles | None, n_jobs: int | None = None) -> None:
        self.matrix = np.ones(rows.shape[1]) if matrix is None else matrix
        used = np.atleast_2d(self.matrix).any(axis=0)
        keys = np.ascontiguousarray(rows * used + 0.0).view(f"V{8 * rows.shape[1]}").ravel()
        _, firsts, self.point_of, self.sizes = np.unique(keys, True, True, True)
        self.rows, self.n_jobs = rows[firsts], n_jobs
        self.centre = centre_of(self.rows)
        self.points = self._project(self.rows - self.centre)

    def _project(self, rows: Doubles) -> Doubles:
        return rows * self.matrix if self.matrix.ndim == 1 else rows @ self.matrix.T

    def nearest(self, queries: Doubles, k: int) -> tuple[Any, ...]:
        """Find the points of each query's `k` nearest rows, and all that tie with the last."""
        images, todo = self._project(queries - self.centre), np.arange(len(queries))
        slack = 1e-11 * np.linalg.norm(images, axis=1)
        parts, count = [(todo[:0], todo[:0], slack[:0])], k + 1
        while len(todo):
            count = min(count, len(self.points))
            found, points = kneighbors(self.points, images[todo], count, self.n_jobs)
            last = np.minimum((self.sizes[points].cumsum(axis=1) < k).sum(axis=1), count - 1)
            reach = found[np.arange(len(todo)), last] * (1 + 1e-11) + slack[todo]
            done = (found[:, -1] > reach) | (count == len(self.points))
            near = np.diff(found, axis=1) <= 1e-11 * found[:, 1:] + slack[todo, None]
            close = np.pad(near, ((0, 0), (1, 0))) | np.pad(near, ((0, 0), (0, 1)))
            kept = (found <= reach[:, None]) & done[:, None]
            i, j = np.nonzero((close | (found <= slack[todo, None])) & kept)
            gaps, total = queries[todo[i]] - self.rows[points[i, j]], np.zeros(len(i))
            for axis, row in enumerate(self.matrix):
                terms = gaps * row if row.ndim else gaps[:, axis, None] * row
                total += terms.cumsum(axis=1)[:, -1] ** 2
            found[i, j] = np.sqrt(total)
            parts.append((todo[np.nonzero(kept)[0]], points[kept], found[kept]))
            todo, count = todo[~done], 4 * count
        owners, points, found = map(np.concatenate, zip(*parts, strict=True))
        order = np.lexsort((found, owners))
        owners, points, found = owners[order], points[order], found[order]
        starts = np.searchsorted(owners, np.arange(len(queries) + 1))
        opens = (np.diff(owners, prepend=-1) != 0) | (np.diff(found, prepend=-1) != 0)
        before = np.concatenate([[0], self.sizes[points].cumsum()])
        bounds, shells = before[np.append(opens, True)], opens.cumsum() - 1
        return (
            starts,
            points,
            found,
            bounds[shells] - before[starts[owners]],
            np.diff(bounds)[shells],
        )


def kneighbors(
    train: ArrayLike, query: ArrayLike, k: int, n_jobs: int | None = None
) -> tuple[Doubles, Indices]:
    """Find the `k` nearest rows of `train` to each row of `query`, by Euclidean distance.

    Returns
    -------
    distances, indices : ndarray of shape (queries, k)
        Nearest first, exact in float64. Of rows that tie, the lower index comes first.
    """
    known, new = (np.require(rows, np.float64, ["C", "W", "A"]) for rows in (train, query))
    exponent = _check(known, new, k)
    if abs(exponent) > _MOST_EXPONENT:
        distances, indices = kneighbors(
            np.ldexp(known, -exponent), np.ldexp(new, -exponent), k, n_jobs
        )
        return np.ldexp(distances, exponent), indices

    (rows, features), threads = known.shape, thread_count(n_jobs)
    by_boxes = rows > _ROWS_PER_CELL << features and len(new) >= _QUERIES_WORTH_ORDERING
    order, weight = np.arange(rows), math.ldexp(EXACT_SCALE, -exponent)
    if by_boxes:
        order_by_place(known, order, np.array([0, rows]))
        known = known[order]
    index = _index(known, weight, by_boxes, threads)
    answers = _Answers(new, np.full((len(new), k), np.inf), np.zeros((len(new), k), np.int64))
    folds = np.zeros(padded(rows, STRIP), np.int32)
    block = padded(min(rows, _BLOCK_BYTES // (4 * (features + ROWS)) + 4 * k), STRIP)
    size = padded(task_size(len(new), 2 * rows * features + 5000 * k, threads), ROWS)

    def answer(first: int) -> None:
        part = _Answers._make(array[first : first + size] for array in answers)
        if by_boxes:
            _answer_by_boxes(
                index, folds, order, part, new_walk(features), new_found(rows, features, k)
            )
        else:
            _answer_by_tiles(index, part, aligned((block // LANES, ROWS, LANES), np.float32))

    thread_map(answer, range(0, len(new), size), threads)
    return np.sqrt(answers.distances) / weight, answers.indices


def _check(known: Doubles, new: Doubles, k: int) -> int:
    """Refuse what the kernel cannot take, and return the exponent of the largest value."""
    if known.ndim != 2 or new.ndim != 2 or known.shape[1] != new.shape[1] or not known.size:
        raise InputError(
            f"The training rows have shape {known.shape} and the queries {new.shape}. "
            "Give two tables with the same columns."
        )
    if not 1 <= k <= len(known):
        raise InputError(f"k is {k}, with {len(known)} training rows. Give 1 to {len(known)}.")
    largest = np.abs([known.min(), known.max(), new.min(initial=0), new.max(initial=0)]).max()
    if not np.isfinite(largest):
        raise InputError("The rows hold NaN or infinity, which have no distance. Impute them.")
    return math.frexp(largest)[1]


def _index(known: Doubles, weight: float, by_boxes: bool, threads: int) -> _Index:
    rows, features = known.shape
    tree, centre = new_tree(padded(rows, STRIP) // LANES, features), centre_of(known)
    scale, size = weight * EXACT_TO_SINGLE, padded(task_size(rows, 200 * features, threads), STRIP)

    def pack(first: int) -> None:
        panels = tree.points[first // LANES : (first + size) // LANES]
        pack_panels(known[first : first + size], centre, scale, panels)

    thread_map(pack, range(0, rows, size), threads)
    if by_boxes:
        _fit_boxes(tree)
    else:
        padding = np.arange(rows, padded(rows, STRIP))
        tree.points[padding // LANES, 0, padding % LANES] = np.inf
    space = Space(known, np.full((features, 1), weight), diagonal=True)
    return _Index(tree, space, centre, scale)


@kernel
def _fit_boxes(tree: Tree) -> None:
    fit_boxes(tree)


@kernel
def _answer_by_boxes(
    index: _Index, folds: Integers, order: Indices, answers: _Answers, walk: Walk, found: Found
) -> None:
    route, k = Route(0, len(order), -1), answers.distances.shape[1]
    for query in range(len(answers.queries)):
        row = answers.queries[query]
        growth, slack = _aim(index, row, walk.point)
        probe = Probe(row, np.int32(-1), k, np.inf, np.bool_(False), growth, slack)
        count = gather(index.tree, folds, index.space, probe, walk, route, found, np.int64(0))
        for place in range(
            rank_exactly(index.space, row, k, found, shortlist(probe, found, count))
        ):
            _keep(answers, query, found.distances[place], order[found.rows[place]])


@kernel
def _answer_by_tiles(index: _Index, answers: _Answers, measured: Floats) -> None:
    (count, features), k = answers.queries.shape, answers.distances.shape[1]
    tiles = np.zeros(((count + ROWS - 1) // ROWS, features, ROWS), np.float32)
    bounds, minima = np.empty((count, 2)), np.empty((2 * k // LANES + 1) * LANES, np.float32)
    for query in range(count):
        bounds[query, 0], bounds[query, 1] = _aim(
            index, answers.queries[query], tiles[query // ROWS, :, query % ROWS]
        )
    for start in range(0, len(index.tree.points), len(measured)):
        block = measured[: len(index.tree.points) - start]
        for query in range(count):
            if query % ROWS == 0:
                _measure_block(index.tree.points, start, tiles[query // ROWS], block)
            growth, slack = bounds[query, 0], bounds[query, 1]
            limit = math.sqrt(answers.distances[query, k - 1]) * EXACT_TO_SINGLE
            if start == 0:
                limit = math.sqrt(_kth_bound(block, query % ROWS, k, minima)) * (1 + growth) + slack
            _take_within(index.space, answers, query, block, start, reach_of(limit, growth, slack))


@inline
def _aim(index: _Index, query: Doubles, point: Floats) -> tuple[float, float]:
    """Write a query's float32 point, and return the growth and slack of its distances."""
    squares = 0.0
    for feature in range(len(query)):
        point[feature] = centred = (query[feature] - index.centre[feature]) * index.scale
        squares += centred * centred
    return (len(query) + 16) * ROUNDING, 4 * ROUNDING * math.sqrt(squares) + UNDERFLOW


@inline
def _measure_block(points: Floats, start: int, tile: Floats, block: Floats) -> None:
    """Fill `block` with the squared distances from a tile of queries to the panels at `start`."""
    size = points.shape[1] * LANES
    for panel in range(0, len(block), 2):
        left = right = tile_of(broadcast(0))
        for feature in range(len(tile)):
            queries, source = (
                broadcast_tile(tile, feature * ROWS),
                (start + panel) * size + feature * LANES,
            )
            a, b = queries - load(points, source), queries - load(points, source + size)
            left, right = multiply_add(a, a, left), multiply_add(b, b, right)
        store_tile(block, panel * ROWS * LANES, left)
        store_tile(block, (panel + 1) * ROWS * LANES, right)


@inline
def _kth_bound(block: Floats, member: int, k: int, minima: Floats) -> float:
    """Bound a query's k-th least distance by the k-th least of the minima of 2k or more groups."""
    vectors, one, zero = len(minima) // LANES, broadcast(1), broadcast(0)
    bound = infinity = broadcast(np.inf)
    for vector in range(vectors):
        least = infinity
        for panel in range(vector, len(block), vectors):
            least = minimum(least, load(block, (panel * ROWS + member) * LANES))
        store(minima, vector * LANES, least)
    for vector in range(vectors):
        least, ranks = load(minima, vector * LANES), zero
        for other in range(len(minima)):
            ranks = ranks + select(broadcast(minima[other]) <= least, one, zero)
        bound = minimum(bound, select(ranks >= broadcast(k), least, infinity))
    return reduce_min(bound)


@inline
def _take_within(
    space: Space, answers: _Answers, query: int, block: Floats, start: int, reach: np.float32
) -> None:
    """Measure exactly, and keep if they belong, the rows of a block within the squared `reach`."""
    point = answers.queries[query]
    for panel in range(len(block)):
        lanes = bits(load(block, (panel * ROWS + query % ROWS) * LANES) <= broadcast(reach))
        while lanes:
            row = (start + panel) * LANES + lowest_bit(lanes)
            lanes &= lanes - 1
            if row < len(space.exact):
                distance = exact_distance(point, space.exact[row], space.weights, True, point)
                _keep(answers, query, distance, row)


@inline
def _keep(answers: _Answers, query: int, distance: float, index: int) -> None:
    """Insert a row into a query's list, which is ordered by distance and then by index."""
    distances, indices = answers.distances[query], answers.indices[query]
    place = len(distances)
    while place and (
        distances[place - 1] > distance
        or (distances[place - 1] == distance and indices[place - 1] > index)
    ):
        place -= 1
        if place + 1 < len(distances):
            distances[place + 1], indices[place + 1] = distances[place], indices[place]
    if place < len(distances):
        distances[place], indices[place] = distance, index
