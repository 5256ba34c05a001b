"""The two scans that measure int16 distances in register tiles. Nearly all time is spent here."""

from typing import Any

import numpy as np

from deap_metric.kernels.knn.boxes import Route, Walk, begin, next_panels
from deap_metric.kernels.knn.panels import STRIP, Integers, PackedTable
from deap_metric.kernels.knn.projection import Cloud
from deap_metric.kernels.knn.quantisation import FAR, TOUCHING, Accuracy
from deap_metric.kernels.knn.verdicts import ANYONE, FRIENDS
from deap_metric.kernels.simd import tiles, vector
from deap_metric.kernels.simd.jit import inline, routine
from deap_metric.kernels.simd.tiles import broadcast_tile, column_max
from deap_metric.kernels.simd.vector import LANES, ROWS, broadcast, load, maximum, select, store

Span = tuple[int, int]
# The pairs that a scan wants: those of two given classes, or (−1, FRIENDS, FOES or ANYONE).
Kind = tuple[int, int]

_INFINITY = np.float32(np.inf)

# The codes that one pass of tiles streams past, which should stay in the second-level cache.
_CACHED_BYTES = 192 * 1024


@routine
def scan_pairs(
    table: PackedTable, cloud: Cloud, start: int, stop: int, by_class: bool, closest: Integers
) -> None:
    """Measure each pair once, for both its rows: rows `start` to `stop` with all later ones.

    Raise ``closest[FRIENDS]`` and ``closest[FOES]`` to each row's nearest friend and foe. Or,
    `by_class`, raise ``closest[c]`` to its nearest row of each class c.
    """
    rows, labels, starts = len(table.exact), table.members.labels, table.class_starts
    span = max(1, _CACHED_BYTES // (4 * cloud.codes.shape[1] * STRIP)) * STRIP
    for left in range(start // STRIP * STRIP, rows, span):
        right = min(left + span, rows)
        for row in range(start, min(stop, right), ROWS):
            first, last = np.int64(labels[row]), np.int64(labels[row + ROWS - 1])
            low = max(left, row)
            for own in range(first, last + 1) if by_class else range(-1, 0):
                for other in range(own, len(starts) - 1) if by_class else range(2):
                    if by_class:
                        others = starts[other], starts[other + 1]
                        plain = others if first == last else (0, 0)
                    elif other == FRIENDS:
                        others, plain = (low, starts[last + 1]), (starts[last], starts[first + 1])
                    else:
                        others, plain = (starts[first + 1], rows), (starts[last + 1], rows + STRIP)
                    others = max(low, others[0]), min(right, others[1])
                    _raise_closest(table, cloud, row, others, plain, (own, other), closest)


@routine
def scan_near(
    table: PackedTable,
    cloud: Cloud,
    accuracy: Accuracy,
    walk: Walk,
    route: Route,
    whom: int,
    best: Integers,
) -> int:
    """Add the rows on a route to the lists of its panel's rows, and count the panels measured.

    `best` has a vector for each place in the lists, closest first. Where there are several, the
    low vector.bits of an entry are its row's tag.
    """
    tree, row = cloud.tree, route.panel
    height, measured = begin(tree, walk), 0
    while route.start < route.stop:
        reach = _reaches(cloud, accuracy, row, best, walk)
        group, wanted, height = next_panels(tree, walk, route, height, reach)
        if not wanted:
            break
        while wanted:
            other = group + vector.lowest_bit(wanted) * LANES
            wanted &= wanted - 1
            _insert_panel(table, cloud, row, other, whom, best)
            measured += 1
    return measured


@inline
def start_beyond(closest: Integers, best: Integers) -> None:
    """Start one-place lists a little farther out than `closest`, so that no scan looks beyond."""
    for lane in range(LANES):
        half_square = TOUCHING - closest[lane]
        best[lane] = max(closest[lane] - half_square // 10 - 500, FAR)


@inline
def two_closest_classes(closest: Integers, row: int, tag_mask: int, best: Integers) -> None:
    """Turn a panel's closeness to each class into lists of two places, tagged with the class."""
    first = second = broadcast(FAR)
    for label in range(len(closest)):
        entry = load(closest[label], row) & broadcast(np.int32(~tag_mask))
        entry = entry | broadcast(np.int32(label))
        first, second = maximum(first, entry), maximum(second, vector.minimum(first, entry))
    store(best, 0, first)
    store(best, LANES, second)


@inline
def _offsets(table: PackedTable, cloud: Cloud, rows: int, panel: int, kind: Kind) -> Any:
    """Start a tile of closeness, ruling out pairs that share a fold or are not of a `kind`."""
    zero, folds, labels = broadcast(np.int32(0)), table.members.folds, table.members.labels
    tile = broadcast_tile(cloud.offsets, rows) + load(cloud.offsets, panel)
    tile = select(broadcast_tile(folds, rows) != load(folds, panel), tile, zero)
    own, whom = kind
    if own < 0 and whom == ANYONE:
        return tile
    ours, theirs = broadcast_tile(labels, rows), load(labels, panel)
    if own >= 0:
        wanted = (ours == broadcast(np.int32(own))) & (theirs == broadcast(np.int32(whom)))
        return select(wanted, tile, zero)
    same = ours == theirs
    return select(same, tile, zero) if whom == FRIENDS else select(same, zero, tile)


@inline
def _add_dots(
    codes: Integers, a: Any, rows_a: int, panel_a: int, b: Any, rows_b: int, panel_b: int
) -> Any:
    """Add to each of two tiles the dot products of `ROWS` codes with the codes of a panel."""
    pairs = codes.shape[1]
    rows_a, panel_a = (rows_a & -LANES) * pairs + rows_a % LANES, panel_a * pairs
    rows_b, panel_b = (rows_b & -LANES) * pairs + rows_b % LANES, panel_b * pairs
    pair = 0
    while True:  # There is always a first pair, and a loop that may not run costs registers.
        a = tiles.dot_add(broadcast_tile(codes, rows_a + pair), load(codes, panel_a + pair), a)
        b = tiles.dot_add(broadcast_tile(codes, rows_b + pair), load(codes, panel_b + pair), b)
        pair += LANES
        if pair == pairs * LANES:
            return a, b


@inline
def _raise_closest(
    table: PackedTable,
    cloud: Cloud,
    row: int,
    others: Span,
    plain: Span,
    kind: Kind,
    closest: Integers,
) -> None:
    """Measure the tile of rows at `row` against those `others` that are of a `kind`.

    Rows are sorted by class, so all within `plain` are of it, and their labels need no comparing.
    """
    left, stop = others
    if left >= stop:
        return
    left, nearest = left & -STRIP, tiles.tile_of(broadcast(FAR))
    theirs = closest[kind[1] if kind[0] < 0 else kind[0]]
    while left < stop:
        if plain[0] <= left <= plain[1] - STRIP:
            end = min(stop, plain[1] & -STRIP)
            while left < end:
                nearest = _raise_strip(table, cloud, row, left, (-1, ANYONE), nearest, theirs)
                left += STRIP
        else:
            nearest = _raise_strip(table, cloud, row, left, kind, nearest, theirs)
            left += STRIP
    tiles.raise_to_row_max(closest[kind[1]], row, nearest)


@inline
def _raise_strip(
    table: PackedTable,
    cloud: Cloud,
    row: int,
    left: int,
    kind: Kind,
    nearest: Any,
    theirs: Integers,
) -> Any:
    right = left + LANES
    a, b = _offsets(table, cloud, row, left, kind), _offsets(table, cloud, row, right, kind)
    a, b = _add_dots(cloud.codes, a, row, left, b, row, right)
    store(theirs, left, maximum(load(theirs, left), column_max(a)))
    store(theirs, right, maximum(load(theirs, right), column_max(b)))
    return maximum(nearest, maximum(a, b))


@inline
def _insert_panel(
    table: PackedTable, cloud: Cloud, row: int, other: int, whom: int, best: Integers
) -> None:
    """Merge the panel at `other` into the lists of the panel at `row`."""
    lower, kind = other + ROWS, (-1, whom)
    a, b = _offsets(table, cloud, other, row, kind), _offsets(table, cloud, lower, row, kind)
    a, b = _add_dots(cloud.codes, a, other, row, b, lower, row)
    closest, last = column_max(maximum(a, b)), load(best, (len(best) - 1) * LANES)
    if len(best) == 1:
        store(best, 0, maximum(closest, last))
    if len(best) == 1 or not vector.bits(closest > last):
        return
    mask, rest = broadcast(np.int32(table.tag_mask)), broadcast(np.int32(~table.tag_mask))
    a = a & rest | broadcast_tile(table.tags, other) & mask
    b = b & rest | broadcast_tile(table.tags, lower) & mask
    for place in range(len(best)):
        held, a = tiles.sift(load(best, place * LANES), a)
        held, b = tiles.sift(held, b)
        store(best, place * LANES, held)


@inline
def _reaches(cloud: Cloud, accuracy: Accuracy, row: int, best: Integers, walk: Walk) -> np.float32:
    """Let each row of a panel look only as far as the end of its list; return the farthest."""
    last, unit = load(best, (len(best) - 1) * LANES), broadcast(accuracy.unit)
    halves = vector.to_floats(broadcast(TOUCHING) - last)
    reaches = (halves + halves + broadcast(accuracy.blur)) * unit * unit
    reaches = select(last > broadcast(FAR), reaches, broadcast(_INFINITY))
    # Padding rows find nobody, and must not hold the reach open.
    reaches = select(load(cloud.offsets, row) > broadcast(np.int32(0)), reaches, broadcast(0))
    store(walk.reaches, 0, reaches)
    return vector.reduce_max(reaches)
