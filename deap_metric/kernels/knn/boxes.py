"""A tree of bounding boxes over panels, and the steps of a walk that skips those out of reach.

Each box has `LANES` children, so one vector measures the gap to all of them. A box at level l
covers ``LANES ** (l + 1)`` consecutive rows; level 0 is a panel. One tree bounds the float32
points, for `exact`, and another their int16 codes, for `screen`. Indices are often cast to
unsigned, which spares numba its test for negative ones.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from deap_metric.kernels.knn.panels import Indices, Integers, Singles
from deap_metric.kernels.simd import tiles, vector
from deap_metric.kernels.simd.jit import inline, routine
from deap_metric.kernels.simd.vector import LANES, ROWS, aligned, broadcast, load, padded, select

# Gaps along some axes still bound a distance, and further axes prune too little for their cost.
BOX_AXES = 20
LANE_BITS = LANES.bit_length() - 1
_MAX_LEVELS = 16


class Tree(NamedTuple):
    """Points and the boxes around them. A tree of codes has a pair of axes in each int32."""

    rank: int  # the number of axes
    points: Any  # (panels, axes, LANES); float32 axes are padded with zeros to a multiple of ROWS
    lows: Any  # (groups of sibling boxes, axes, LANES)
    highs: Any
    level_starts: Indices  # the first group of each level, then the number of groups


class Walk(NamedTuple):
    """The state of a walk around one point, or around all the points of a panel."""

    point: Singles  # padded like the tree's points
    reaches: Integers  # (LANES,): for a panel, how far each of its points looks
    # A stack of the boxes still to open: the first row, the level and the squared gap of each.
    rows: Indices
    levels: Indices
    gaps: Singles
    lanes: Singles  # the gaps of the group that was opened last
    flags: Integers  # for each panel, the bits of the probes that may reach it


def new_tree(panel_count: int, rank: int, dtype: DTypeLike = np.float32) -> Tree:
    """Allocate a tree of float32 points or int32 codes. Fill its `points`, then fit its boxes."""
    group_counts = [padded(panel_count, LANES) // LANES]
    while group_counts[-1] > 1:
        group_counts.append(padded(group_counts[-1], LANES) // LANES)
    axes, box_axes = padded(rank, ROWS), min(rank, BOX_AXES)
    if dtype == np.int32:
        axes, box_axes = (rank + 1) // 2, (box_axes + 1) // 2
    lows, highs = aligned((2, sum(group_counts), box_axes, LANES), dtype)
    # Unused places hold empty boxes, which add nothing to the box around them.
    lows[:], highs[:] = (0x7FFF7FFF, -0x7FFF8000) if dtype == np.int32 else (np.inf, -np.inf)
    points = aligned((panel_count, axes, LANES), dtype)
    return Tree(rank, points, lows, highs, np.cumsum([0, *group_counts]))


def new_walk(rank: int, flagged_panels: int = 0) -> Walk:
    """Allocate a walk, for one thread."""
    point, depth = np.zeros(padded(rank, ROWS), np.float32), _MAX_LEVELS * LANES
    rows, levels = np.empty((2, depth), np.int64)
    gaps, lanes = np.empty(depth, np.float32), np.empty(LANES, np.float32)
    flags = np.zeros(padded(flagged_panels, LANES), np.int32)
    return Walk(point, np.empty(LANES, np.int32), rows, levels, gaps, lanes, flags)


@routine
def fit_boxes(tree: Tree) -> None:
    """Fit every box to the tree's points."""
    starts = tree.level_starts
    for level in range(len(starts) - 1):
        lows, highs = (tree.lows, tree.highs) if level else (tree.points, tree.points)
        first, stop = (starts[level - 1], starts[level]) if level else (0, len(tree.points))
        for child in range(first, stop):
            parent, lane = (
                np.uint64(starts[level] + (child - first) // LANES),
                (child - first) % LANES,
            )
            for axis in range(tree.lows.shape[1]):
                offset = (child * lows.shape[1] + axis) * LANES
                low, high = tiles.span(load(lows, offset), load(highs, offset))
                tree.lows[parent, axis, lane], tree.highs[parent, axis, lane] = low, high


@inline
def begin(tree: Tree, walk: Walk) -> int:
    """Start a walk at the root, and return the height of its stack."""
    walk.rows[0], walk.levels[0], walk.gaps[0] = 0, len(tree.level_starts) - 1, -np.inf
    return 1


@inline
def open_box(
    tree: Tree, walk: Walk, place: int, start: int, stop: int
) -> tuple[int, int, int, int]:
    """Return a stacked box's first row, and its children's level and group.

    Last come the bits of those children that have rows in `start` to `stop`.
    """
    row, level = walk.rows[np.uint64(place)], walk.levels[np.uint64(place)] - 1
    shift = (level + 1) * LANE_BITS
    group = tree.level_starts[np.uint64(level)] + (row >> (shift + LANE_BITS))
    return row, level, group, lanes_between((start - row) >> shift, ((stop - 1 - row) >> shift) + 1)


@inline
def push(walk: Walk, height: int, wanted: int, row: int, level: int) -> int:
    """Stack the `wanted` boxes of the group at `row`, whose gaps are in the walk's lanes."""
    # The nearest box goes on top: what it holds shortens the reach for the others.
    nearest = least_lane(walk.lanes, wanted)
    while wanted:
        lane, place = vector.lowest_bit(wanted & ~nearest or nearest), np.uint64(height)
        wanted ^= 1 << lane
        walk.rows[place] = row + (lane << (level + 1) * LANE_BITS)
        walk.levels[place], walk.gaps[place] = level, walk.lanes[np.uint64(lane)]
        height += 1
    return height


@inline
def least_lane(values: Singles, wanted: int) -> int:
    """Return the bit of the one of the `wanted` lanes that has the least value."""
    gaps = select(vector.lanes_of(wanted), load(values, 0), broadcast(np.inf))
    nearest = vector.bits(gaps == broadcast(vector.reduce_min(gaps))) & wanted
    return nearest & -nearest


@inline
def lanes_between(first: int, stop: int) -> int:
    """Return the bits of lanes `first` to `stop`, either of which may lie outside the vector."""
    return ((1 << min(max(stop, 0), LANES)) - 1) & -(1 << min(max(first, 0), LANES))
