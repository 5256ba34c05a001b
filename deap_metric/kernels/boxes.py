"""A tree of bounding boxes over panels, and a walk that visits only the panels within reach.

Each box has `LANES` children, so one vector measures the gap to all of them. A box at level l
covers ``LANES ** (l + 1)`` consecutive rows; level 0 is a panel.
"""

from typing import NamedTuple

import numpy as np

from deap_metric.kernels.jit import inline, routine
from deap_metric.kernels.layout import Floats, Indices, aligned, padded
from deap_metric.kernels.vector import (
    LANES,
    ROWS,
    bits,
    broadcast,
    load,
    lowest_bit,
    maximum,
    multiply_add,
    reduce_max,
    reduce_min,
    store,
)

_LANE_BITS = LANES.bit_length() - 1
_MAX_LEVELS = 32
_LARGEST = np.finfo(np.float32).max


class Tree(NamedTuple):
    """Points and the boxes around them."""

    points: Floats  # (panels, axes padded with zeros to a multiple of ROWS, LANES)
    lows: Floats  # (groups of sibling boxes, axes, LANES)
    highs: Floats
    level_starts: Indices  # the first group of each level, then the number of groups


class Walk(NamedTuple):
    """The state of a walk towards the box from `low` to `high`, which may be a point."""

    low: Floats
    high: Floats
    boxes: Indices  # a stack of the boxes still to visit: first row * _MAX_LEVELS + level
    gaps: Floats  # the squared gap to each of them
    lanes: Floats  # room for one vector


def new_tree(panel_count: int, rank: int) -> Tree:
    """Allocate a tree. Fill its `points`, then call `fit_boxes`."""
    group_counts = [padded(panel_count, LANES) // LANES]
    while group_counts[-1] > 1:
        group_counts.append(padded(group_counts[-1], LANES) // LANES)
    shape = (sum(group_counts), rank, LANES)
    lows, highs = aligned(shape, np.float32), aligned(shape, np.float32)
    # Unused places hold empty boxes, which are infinitely far from everything.
    lows[:], highs[:] = np.inf, -np.inf
    points = aligned((panel_count, padded(rank, ROWS), LANES), np.float32)
    return Tree(points, lows, highs, np.cumsum([0, *group_counts]))


def new_walk(rank: int) -> Walk:
    """Allocate a walk, for one thread."""
    low, high = np.zeros((2, padded(rank, ROWS)), np.float32)
    depth = _MAX_LEVELS * LANES
    boxes, gaps = np.empty(depth, np.int64), np.empty(depth, np.float32)
    return Walk(low, high, boxes, gaps, np.empty(LANES, np.float32))


@routine
def fit_boxes(tree: Tree) -> None:
    """Fit every box to the tree's points."""
    starts = tree.level_starts
    _enclose(tree, tree.points, tree.points, starts[0], len(tree.points), starts[0])
    for level in range(1, len(starts) - 1):
        _enclose(tree, tree.lows, tree.highs, starts[level - 1], starts[level], starts[level])


@routine
def _enclose(tree: Tree, lows: Floats, highs: Floats, start: int, stop: int, group: int) -> None:
    for child in range(start, stop):
        parent, lane = group + (child - start) // LANES, (child - start) % LANES
        for axis in range(tree.lows.shape[1]):
            offset = (child * lows.shape[1] + axis) * LANES
            tree.lows[parent, axis, lane] = reduce_min(load(lows, offset))
            tree.highs[parent, axis, lane] = reduce_max(load(highs, offset))


@inline
def begin(tree: Tree, walk: Walk) -> int:
    """Start a walk at the root, and return the height of its stack."""
    walk.boxes[0], walk.gaps[0] = len(tree.level_starts) - 1, 0
    return 1


@inline
def next_panel(
    tree: Tree, walk: Walk, height: int, start: int, stop: int, reach: np.float32
) -> tuple[int, int]:
    """Find another panel with rows in `start` to `stop` that lies within the squared `reach`.

    Return its first row, or -1 if there is none, and the new height of the stack.
    """
    while height:
        height -= 1
        if walk.gaps[height] <= reach:
            row, level = walk.boxes[height] // _MAX_LEVELS, walk.boxes[height] % _MAX_LEVELS
            if level == 0:
                return row, height
            height = _push_children(tree, walk, height, row, level, start, stop, reach)
    return -1, 0


@inline
def lanes_between(first: int, stop: int) -> int:
    """Return the bits of lanes `first` to `stop`, either of which may lie outside the vector."""
    return ((1 << min(max(stop, 0), LANES)) - 1) & -(1 << min(max(first, 0), LANES))


@inline
def _push_children(
    tree: Tree, walk: Walk, height: int, row: int, level: int, start: int, stop: int, reach: float
) -> int:
    shift, rank = level * _LANE_BITS, tree.lows.shape[1]
    group = tree.level_starts[level - 1] + (row >> (shift + _LANE_BITS))
    gaps = zero = broadcast(0)
    for axis in range(rank):
        offset = (group * rank + axis) * LANES
        above = load(tree.lows, offset) - broadcast(walk.high[axis])
        below = broadcast(walk.low[axis]) - load(tree.highs, offset)
        gap = maximum(maximum(above, below), zero)
        gaps = multiply_add(gap, gap, gaps)
    store(walk.lanes, 0, gaps)

    wanted = bits(gaps <= broadcast(min(reach, _LARGEST)))
    wanted &= lanes_between((start - row) >> shift, ((stop - 1 - row) >> shift) + 1)
    nearest, least = height, _LARGEST
    while wanted:
        lane = lowest_bit(wanted)
        wanted &= wanted - 1
        walk.boxes[height] = (row + (lane << shift)) * _MAX_LEVELS + level - 1
        walk.gaps[height] = walk.lanes[lane]
        nearest = height if walk.lanes[lane] < least else nearest
        least = min(least, walk.lanes[lane])
        height += 1
    if nearest < height:
        # The nearest child goes on top: what it holds shortens the reach for the others.
        top = height - 1
        walk.boxes[nearest], walk.boxes[top] = walk.boxes[top], walk.boxes[nearest]
        walk.gaps[nearest], walk.gaps[top] = walk.gaps[top], walk.gaps[nearest]
    return height
