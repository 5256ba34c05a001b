"""The exact nearest training rows to new rows, for predictions.

A few queries walk a tree of boxes, and so do many if a trial shows that the boxes prune well.
Otherwise tiles of queries measure every row. `queries` holds the compiled part.
"""

import math
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from deap_metric.kernels.knn import boxes, panels
from deap_metric.kernels.knn.exact import Space
from deap_metric.kernels.knn.panels import NO_FOLD, STRIP, Doubles, Indices
from deap_metric.kernels.knn.queries import (
    QUERIES_AT_ONCE,
    Nearest,
    Points,
    Queries,
    Room,
    new_room,
    search,
)
from deap_metric.kernels.simd import vector
from deap_metric.kernels.simd.jit import kernel
from deap_metric.kernels.simd.vector import LANES, ROWS
from deap_metric.parallel import serial_blas, task_size, thread_count, thread_map

# Rows are sorted by place if they are this many, with this few axes.
_LEAST_ROWS_TO_SORT, _MOST_AXES_TO_SORT = 2000, 24
# Boxes beat tiles if they leave less than this share of the rows to measure.
_SHARE_FOR_BOXES = 0.1
_TRIAL_QUERIES = 8
# For fewer multiply-adds than this BLAS starts no threads.
_BLAS_WORK = 2**18
# The largest coordinate is scaled to this power of two, so that its square fits in a float32.
_TOP_EXPONENT = 30
# From this far, all rows tie even in float64. Drawing a query in to it keeps its distances finite.
_HORIZON = 2.0**200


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
        self._points = Points(
            tree,
            point_folds,
            self.sizes,
            squares,
            images,
            Space(rows, self._weights.reshape(len(self._columns), -1), matrix.ndim == 1),
        )

        self._spare: list[Room] = []
        self._by_boxes = folds is not None or (sortable and self._boxes_prune())

    def nearest(
        self, queries: Doubles, k: int, folds: Indices | None = None, n_jobs: int | None = None
    ) -> Nearest:
        """Find the points of each query's `k` nearest rows, and all that tie with the last."""
        if len(queries) < ROWS // 2:
            return self._find(queries, k, folds, by_tiles=False)
        (count, rank), threads = self._points.images.shape, thread_count(n_jobs)
        size = task_size(len(queries), 2 * count * rank + 5000 * k, threads)
        size = vector.padded(size, QUERIES_AT_ONCE)

        def find(first: int) -> Nearest:
            part = slice(first, first + size)
            own_folds = None if folds is None else folds[part]
            return self._find(queries[part], k, own_folds, by_tiles=not self._by_boxes)

        with self._quiet_blas(len(queries)):
            parts = thread_map(find, range(0, len(queries), size), threads)
        return Nearest._make(map(np.concatenate, zip(*parts, strict=True)))

    def _find(self, queries: Doubles, k: int, folds: Indices | None, by_tiles: bool) -> Nearest:
        rows = np.ldexp(queries.take(self._columns, axis=1), self._shift, dtype=np.float64)
        np.minimum(np.maximum(rows, -_HORIZON, out=rows), _HORIZON, out=rows)
        found = self._search(self._as_queries(rows, folds), k, by_tiles)
        np.ldexp(found.distances, self._unit, out=found.distances)
        return found

    def _search(self, queries: Queries, k: int, by_tiles: bool) -> Nearest:
        # Allocating takes longer than one search, so memory is kept for the next.
        try:
            room = self._spare.pop()
        except IndexError:
            room = None
        if room is None or len(room.found.least) < k:
            room = new_room(self._points, k)
        found = search(self._points, queries, k, by_tiles, room)
        self._spare.append(room)
        return found

    def _quiet_blas(self, rows: int) -> AbstractContextManager[None]:
        """Keep BLAS from starting threads to project so many rows: they would spin against ours."""
        return serial_blas() if rows * self._weights.size > _BLAS_WORK else nullcontext()

    def _boxes_prune(self) -> bool:
        """Search round a few of the rows themselves, and see how many others that measures."""
        rows, count = self._points.rows.exact, len(self.sizes)
        trial = self._as_queries(rows[count // 16 :: count // _TRIAL_QUERIES].copy(), None)
        self._search(trial, 8, by_tiles=False)
        measured = self._spare[0].found.measured[0] * LANES
        return bool(measured < _SHARE_FOR_BOXES * count * len(trial.rows))

    def _as_queries(self, rows: Doubles, folds: Indices | None) -> Queries:
        images, errors = self._project(rows)
        errors += self._error
        return Queries(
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
