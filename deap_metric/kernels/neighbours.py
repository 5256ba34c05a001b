"""The exact nearest training rows to new rows, for predictions."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from deap_metric.errors import InputError
from deap_metric.kernels.boxes import Route, Tree, Walk, fit_boxes, new_tree, new_walk
from deap_metric.kernels.jit import inline, kernel
from deap_metric.kernels.layout import (
    Doubles,
    Indices,
    Integers,
    centre_of,
    order_by_place,
    pack_panels,
    padded,
)
from deap_metric.kernels.projection import EXACT_SCALE, EXACT_TO_SINGLE, ROUNDING
from deap_metric.kernels.rounding import UNDERFLOW
from deap_metric.kernels.search import (
    Found,
    Probe,
    Space,
    gather,
    new_found,
    rank_exactly,
    shortlist,
)
from deap_metric.kernels.threads import task_size, thread_count, thread_map
from deap_metric.kernels.vector import LANES

_SINGLE_SCALE = EXACT_SCALE * EXACT_TO_SINGLE
# Ordering the training rows by place costs about as much as this many unpruned searches.
_QUERIES_WORTH_ORDERING = 100
# Boxes prune little beyond this many features, so queries take turns on blocks that stay in cache.
_WIDE = 24
_BLOCK_BYTES = 384 * 1024


class _Index(NamedTuple):
    tree: Tree
    space: Space
    folds: Integers  # all zero, and no query's
    order: Indices  # the original index of each row
    centre: Doubles


def kneighbors(
    train: ArrayLike, query: ArrayLike, k: int, n_jobs: int | None = None
) -> tuple[Doubles, Indices]:
    """Find the `k` nearest rows of `train` to each row of `query`, by Euclidean distance.

    Returns
    -------
    distances, indices : ndarray of shape (queries, k)
        Nearest first, exact in float64. Of rows that tie, the lower index comes first.
    """
    known, new = np.asarray(train, np.float64), np.asarray(query, np.float64)
    exponent = _check(known, new, k)
    order = np.arange(len(known))
    # Scaling by a power of two loses nothing, and keeps squares in range.
    known, new = (np.ldexp(rows, -exponent, order="C") for rows in (known, new))
    if len(new) >= _QUERIES_WORTH_ORDERING:
        order_by_place(known, order, np.array([0, len(known)]))
        known = known[order]
    centre = centre_of(known)
    tree = new_tree(padded(len(known), LANES) // LANES, known.shape[1])
    pack_panels(known, centre, _SINGLE_SCALE, tree.points)
    _fit_boxes(tree)
    space = Space(known, np.full((known.shape[1], 1), EXACT_SCALE), diagonal=True)
    index = _Index(tree, space, np.zeros(len(tree.points) * LANES, np.int32), order, centre)

    distances, indices = np.full((len(new), k), np.inf), np.zeros((len(new), k), np.int64)
    features, threads = known.shape[1], thread_count(n_jobs)
    block = len(known) if features < _WIDE else padded(_BLOCK_BYTES // (4 * features) + k, LANES)
    size = task_size(len(new), 8 * len(known) * features + 20_000 * k, threads)

    def answer(first: int) -> None:
        part = slice(first, first + size)
        scratch = new_walk(features), new_found(len(known), features, k)
        _answer(index, block, new[part], *scratch, distances[part], indices[part])

    thread_map(answer, range(0, len(new), size), threads)
    return np.ldexp(np.sqrt(distances) / EXACT_SCALE, exponent), indices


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
        raise InputError(
            "The rows hold NaN or infinity, which have no distance. Impute or rescale."
        )
    return math.frexp(largest)[1]


@kernel
def _fit_boxes(tree: Tree) -> None:
    fit_boxes(tree)


@kernel
def _answer(
    index: _Index,
    block: int,
    queries: Doubles,
    walk: Walk,
    found: Found,
    distances: Doubles,
    indices: Indices,
) -> None:
    tree, space, folds, order, centre = index
    k, growth = distances.shape[1], (len(centre) + 16) * ROUNDING
    for start in range(0, len(order), block):
        route = Route(start, min(start + block, len(order)), -1)
        for query in range(len(queries)):
            slack = 4 * ROUNDING * _aim(walk, queries[query], centre) + UNDERFLOW
            limit = math.sqrt(distances[query, k - 1]) * EXACT_TO_SINGLE
            probe = Probe(queries[query], np.int32(-1), k, limit, np.bool_(False), growth, slack)
            count = gather(tree, folds, space, probe, walk, route, found, np.int64(0))
            count = rank_exactly(space, probe.exact, k, found, shortlist(probe, found, count))
            for place in range(count):
                row = order[found.rows[place]]
                _keep(distances[query], indices[query], found.distances[place], row)


@inline
def _aim(walk: Walk, query: Doubles, centre: Doubles) -> float:
    """Point the walk at a query, and return the query's distance from the centre."""
    squares = 0.0
    for feature in range(len(query)):
        centred = (query[feature] - centre[feature]) * _SINGLE_SCALE
        walk.point[feature] = centred
        squares += centred * centred
    return math.sqrt(squares)


@inline
def _keep(distances: Doubles, indices: Indices, distance: float, index: int) -> None:
    """Insert a row into a full list that is ordered by distance and then by index."""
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
