"""A tree of bounding boxes over panels, and a walk that visits only the panels within reach.

Each box has `LANES` children, so one vector measures the gap to all of them. A box at level l
covers ``LANES ** (l + 1)`` consecutive rows; level 0 is a panel.
"""

from typing import Any, NamedTuple

import numpy as np

from deap_metric.kernels.knn.panels import Indices, Singles
from deap_metric.kernels.simd import vector
from deap_metric.kernels.simd.jit import inline, routine
from deap_metric.kernels.simd.tiles import broadcast_tile, column_max, tile_of
from deap_metric.kernels.simd.vector import LANES, ROWS, broadcast, load, maximum, select, store

_LANE_BITS = LANES.bit_length() - 1
_MAX_LEVELS = 16
# Gaps along some axes still bound a distance, and further axes prune too little for their cost.
_MAX_AXES = 20
_LARGEST = np.finfo(np.float32).max


class Tree(NamedTuple):
    """Points and the boxes around them."""

    rank: int  # the number of axes
    points: Singles  # (panels, axes padded with zeros to a multiple of ROWS, LANES)
    lows: Singles  # (groups of sibling boxes, axes, LANES)
    highs: Singles
    level_starts: Indices  # the first group of each level, then the number of groups


class Walk(NamedTuple):
    """The state of a walk around one point, or around all the points of a panel."""

    point: Singles  # padded like the tree's points
    reaches: Singles  # (LANES,): for a panel, how far each of its points looks, squared
    # A stack of the boxes still to open: the first row, the level and the squared gap of each.
    rows: Indices
    levels: Indices
    gaps: Singles
    lanes: Singles  # room for one vector


class Route(NamedTuple):
    """Where a walk goes."""

    start: int  # only panels with rows in `start` to `stop`
    stop: int
    panel: int  # the first row of the panel to walk around, or -1 for the walk's own point


def new_tree(panel_count: int, rank: int) -> Tree:
    """Allocate a tree. Fill its `points`, then call `fit_boxes`."""
    group_counts = [vector.padded(panel_count, LANES) // LANES]
    while group_counts[-1] > 1:
        group_counts.append(vector.padded(group_counts[-1], LANES) // LANES)
    shape = (sum(group_counts), min(rank, _MAX_AXES), LANES)
    lows, highs = vector.aligned(shape, np.float32), vector.aligned(shape, np.float32)
    # Unused places hold empty boxes, which are infinitely far from everything.
    lows[:], highs[:] = np.inf, -np.inf
    points = vector.aligned((panel_count, vector.padded(rank, ROWS), LANES), np.float32)
    return Tree(rank, points, lows, highs, np.cumsum([0, *group_counts]))


def new_walk(rank: int) -> Walk:
    """Allocate a walk, for one thread."""
    point = np.zeros(vector.padded(rank, ROWS), np.float32)
    reaches, lanes = vector.aligned((2, LANES), np.float32)
    depth = _MAX_LEVELS * LANES
    rows, levels = np.empty((2, depth), np.int64)
    return Walk(point, reaches, rows, levels, np.empty(depth, np.float32), lanes)


@routine
def fit_boxes(tree: Tree) -> None:
    """Fit every box to the tree's points."""
    starts = tree.level_starts
    _enclose(tree, tree.points, tree.points, starts[0], len(tree.points), starts[0])
    for level in range(1, len(starts) - 1):
        _enclose(tree, tree.lows, tree.highs, starts[level - 1], starts[level], starts[level])


@routine
def _enclose(tree: Tree, lows: Singles, highs: Singles, start: int, stop: int, group: int) -> None:
    for child in range(start, stop):
        parent, lane = group + (child - start) // LANES, (child - start) % LANES
        for axis in range(tree.lows.shape[1]):
            offset = (child * lows.shape[1] + axis) * LANES
            tree.lows[parent, axis, lane] = vector.reduce_min(load(lows, offset))
            tree.highs[parent, axis, lane] = vector.reduce_max(load(highs, offset))


@inline
def begin(tree: Tree, walk: Walk) -> int:
    """Start a walk at the root, and return the height of its stack."""
    walk.rows[0], walk.levels[0], walk.gaps[0] = 0, len(tree.level_starts) - 1, 0
    return 1


@inline
def next_panels(
    tree: Tree, walk: Walk, route: Route, height: int, reach: np.float32
) -> tuple[int, int, int]:
    """Find another group of sibling panels with some that lie within the squared `reach`.

    Return the group's first row, the bits of those panels (zero when the walk is over), and the
    new height of the stack. The panels' squared gaps are left in the walk's lanes.
    """
    while height:
        height -= 1
        if walk.gaps[height] > reach:
            continue
        row, level = walk.rows[height], walk.levels[height] - 1
        shift = (level + 1) * _LANE_BITS
        group = tree.level_starts[level] + (row >> (shift + _LANE_BITS))
        if route.panel < 0:
            gaps = _gaps_to_point(tree, group, walk.point)
        else:
            gaps = _gaps_to_panel(tree, group, route.panel, walk.reaches)
        store(walk.lanes, 0, gaps)
        first, last = (route.start - row) >> shift, (route.stop - 1 - row) >> shift
        wanted = vector.bits(gaps <= broadcast(min(reach, _LARGEST))) & lanes_between(
            first, last + 1
        )
        if level == 0 and wanted:
            return row, wanted, height
        if row <= route.panel < row + (LANES << shift):
            walk.lanes[(route.panel - row) >> shift] = -1  # Start at home.
        height = _push(walk, height, wanted, row, level)
    return 0, 0, 0


@inline
def nearest_lane(walk: Walk, wanted: int) -> int:
    """Return the one of the `wanted` boxes with the least gap in the walk's lanes."""
    gaps = load(walk.lanes, 0)
    return vector.lowest_bit(
        vector.bits(gaps == broadcast(vector.reduce_min(gaps))) & wanted or wanted
    )


@inline
def lanes_between(first: int, stop: int) -> int:
    """Return the bits of lanes `first` to `stop`, either of which may lie outside the vector."""
    return ((1 << min(max(stop, 0), LANES)) - 1) & -(1 << min(max(first, 0), LANES))


@inline
def _add_gap(point: Any, low: Any, high: Any, squares: Any) -> Any:
    gap = point - vector.minimum(maximum(point, low), high)
    return vector.multiply_add(gap, gap, squares)


@inline
def _gaps_to_point(tree: Tree, group: int, point: Singles) -> Any:
    """Return the squared gap from a point to each box of a group."""
    gaps, axes = broadcast(0), tree.lows.shape[1]
    for axis in range(axes):
        offset = (group * axes + axis) * LANES
        low, high = load(tree.lows, offset), load(tree.highs, offset)
        gaps = _add_gap(broadcast(point[axis]), low, high, gaps)
    return gaps


@inline
def _gaps_to_panel(tree: Tree, group: int, panel: int, reaches: Singles) -> Any:
    """Return each box's least squared gap to the points of a panel that reach it, or infinity."""
    zero, axes = broadcast(0), tree.lows.shape[1]
    least = unreached = broadcast(-np.inf)
    for lane in range(0, LANES, ROWS):
        gaps = tile_of(zero)
        for axis in range(axes):
            offset = (group * axes + axis) * LANES
            points = broadcast_tile(tree.points, panel * tree.points.shape[1] + axis * LANES + lane)
            gaps = _add_gap(points, load(tree.lows, offset), load(tree.highs, offset), gaps)
        reached = gaps <= broadcast_tile(reaches, lane)
        least = maximum(least, column_max(select(reached, zero - gaps, unreached)))
    return zero - least


@inline
def _push(walk: Walk, height: int, wanted: int, row: int, level: int) -> int:
    """Stack the `wanted` boxes of the group at `row`, whose gaps are in the walk's lanes."""
    if not wanted:
        return height
    # The nearest box goes on top: what it holds shortens the reach for the others.
    nearest = 1 << nearest_lane(walk, wanted)
    while wanted:
        lane = vector.lowest_bit(wanted & ~nearest or nearest)
        wanted ^= 1 << lane
        walk.rows[height] = row + (lane << (level + 1) * _LANE_BITS)
        walk.levels[height], walk.gaps[height] = level, walk.lanes[lane]
        height += 1
    return height
