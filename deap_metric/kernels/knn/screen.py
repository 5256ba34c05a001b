"""Three scans that measure int16 distances in register tiles, and the steps that others share."""

from typing import Any

import numpy as np

from deap_metric.kernels.knn import boxes
from deap_metric.kernels.knn.boxes import Tree, Walk
from deap_metric.kernels.knn.panels import STRIP, Integers, PackedTable, Span
from deap_metric.kernels.knn.projection import Cloud
from deap_metric.kernels.knn.quantisation import FAR, TOUCHING, with_lengths
from deap_metric.kernels.knn.verdicts import ANYONE, FOES, FRIENDS
from deap_metric.kernels.simd import tiles, vector
from deap_metric.kernels.simd.jit import inline, routine
from deap_metric.kernels.simd.tiles import broadcast_tile, column_max
from deap_metric.kernels.simd.vector import LANES, ROWS, broadcast, load, maximum, select, store

# The pairs that a scan wants: those of two given classes, or (−1, FRIENDS, FOES or ANYONE).
Kind = tuple[int, int]

# Squared distances between codes reach past 2**31, so they are counted up from here.
_LEAST = np.int32(-(2**31))
_GREATEST = np.int32(2**31 - 1)

# The codes that one pass of tiles streams past, which should stay in the second-level cache.
_CACHED_BYTES = 192 * 1024


@routine
def scan_closest(
    table: PackedTable, cloud: Cloud, start: int, stop: int, by_class: bool, closest: Integers
) -> None:
    """Measure each pair once, for both its rows: rows `start` to `stop` with all later ones.

    Raise ``closest[FRIENDS]`` and ``closest[FOES]`` to each row's nearest friend and foe. Or,
    `by_class`, raise ``closest[c]`` to its nearest row of each class c.
    """
    rows, labels, starts = len(table.exact), table.members.labels, table.class_starts
    clear(closest)
    span = max(1, _CACHED_BYTES // (4 * cloud.coded.points.shape[1] * STRIP)) * STRIP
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
def scan_lists(table: PackedTable, cloud: Cloud, friends: int, lists: Integers) -> None:
    """Measure each pair once, and fill the lists of every panel as `scan_near` fills one's.

    The first `friends` places list friends and the rest foes, or with none all list anyone.
    """
    labels, count = table.members.labels, (len(table.exact) + LANES - 1) // LANES
    clear(lists)
    # In this order a list meets its nearest panels first, and then seldom changes.
    for panel in range(count - 1, -1, -1):
        row = panel * LANES
        for other in range(row, count * LANES, LANES):
            any_friend = labels[row + LANES - 1] == labels[other] or other == row
            any_foe = labels[row] != labels[other + LANES - 1]
            for whom in range(FRIENDS, FOES + 1) if friends else range(ANYONE, ANYONE + 1):
                if (whom == FRIENDS and not any_friend) or (whom == FOES and not any_foe):
                    continue
                low, high = (0, friends) if whom == FRIENDS else (friends, lists.shape[1])
                a, b = _measure(table, cloud, row, other, whom)
                a, b = _insert(table, other, a, b, lists[panel, low:high])
                if other != row:
                    a, b = tiles.transpose(a, b)
                    _insert(table, row, a, b, lists[other // LANES, low:high])


@routine
def scan_near(
    table: PackedTable, cloud: Cloud, walk: Walk, home: int, span: Span, whom: int, best: Integers
) -> int:
    """Add the rows in a span to the lists of the panel at `home`, and count the panels measured.

    `best` has a vector for each place in the lists, closest first. Where there are several, the
    low bits of an entry are its row's tag.
    """
    tree, (start, stop), measured = cloud.coded, span, 0
    height, reach = (
        boxes.begin(tree, walk) if start < stop else 0,
        _reach(table, cloud, home, best, walk),
    )
    while height:
        height -= 1
        if walk.gaps[np.uint64(height)] > reach:
            continue
        row, level, group, wanted = boxes.open_box(tree, walk, height, start, stop)
        wanted &= _boxes_reached(tree, group, home, walk)
        if not wanted:
            continue
        place = (home - row) >> (level + 1) * boxes.LANE_BITS
        if 0 <= place < LANES:
            walk.lanes[np.uint64(place)] = -np.inf  # Start at home.
        if level:
            height = boxes.push(walk, height, wanted, row, level)
            continue
        # No box can be ruled out until the lists are full, so then the nearest panel goes first.
        while wanted:
            chosen = boxes.least_lane(walk.lanes, wanted) if reach >= _GREATEST else wanted
            wanted ^= chosen
            while chosen:
                other, chosen = row + vector.lowest_bit(chosen) * LANES, chosen & (chosen - 1)
                a, b = _measure(table, cloud, home, other, whom)
                _insert(table, other, a, b, best)
                measured += 1
            reach = _reach(table, cloud, home, best, walk)
            wanted &= (
                _boxes_reached(tree, group, home, walk) if wanted and reach < _GREATEST else -1
            )
    return measured


@inline
def enter_panel(table: PackedTable, cloud: Cloud, home: int, other: int, best: Integers) -> None:
    """Add the rows of the panel at `other` to the lists of the panel at `home`."""
    a, b = _measure(table, cloud, home, other, ANYONE)
    _insert(table, other, a, b, best)


@inline
def closest_in_panel(
    strip: Integers, codes: Integers, offsets: Integers, panel: int, pairs: int, of_bytes: bool
) -> Any:
    """Measure the codes of a strip, in two panels, against a panel by the first `pairs` of axes.

    Codes `of_bytes` have four axes in place of each pair.
    Return the greatest closeness of each of the strip's rows, less its own offset, in two vectors.
    """
    size, last = codes.shape[1] * LANES, (pairs - 1) * LANES
    left = right = broadcast(_LEAST)
    for half in range(0, LANES, ROWS):
        a = b = broadcast_tile(offsets, panel * LANES + half)
        pair = 0
        while True:
            theirs = broadcast_tile(codes, panel * size + half + pair)
            x, y = load(strip, pair), load(strip, size + pair)
            if of_bytes:
                a, b = tiles.byte_dot_add(x, theirs, a), tiles.byte_dot_add(y, theirs, b)
            else:
                a, b = tiles.dot_add(theirs, x, a), tiles.dot_add(theirs, y, b)
            if pair == last:
                break
            pair += LANES
        left, right = maximum(left, column_max(a)), maximum(right, column_max(b))
    return left, right


@inline
def code_of(row: int, pairs: int) -> int:
    """Return the flat offset of a row's first pair of codes."""
    return (row & -LANES) * pairs + (row & (LANES - 1))


@inline
def clear(lists: Integers) -> None:
    """Fill lists with nobody."""
    for place in range(0, lists.size, LANES):
        store(lists, place, broadcast(FAR))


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
def _offsets(table: PackedTable, cloud: Cloud, rows: int, panel: int) -> Any:
    """Start a tile of closeness, ruling out pairs that share a fold."""
    tile, folds = (
        broadcast_tile(cloud.offsets, rows) + load(cloud.offsets, panel),
        table.members.folds,
    )
    return select(broadcast_tile(folds, rows) != load(folds, panel), tile, broadcast(np.int32(0)))


@inline
def _of_kind(table: PackedTable, rows: int, panel: int, kind: Kind, tile: Any) -> Any:
    """Rule out the pairs of a tile that are not of a `kind`."""
    (own, whom), zero = kind, broadcast(np.int32(0))
    ours, theirs = broadcast_tile(table.members.labels, rows), load(table.members.labels, panel)
    if own >= 0:
        wanted = (ours == broadcast(np.int32(own))) & (theirs == broadcast(np.int32(whom)))
        return select(wanted, tile, zero)
    same = ours == theirs
    return select(same, tile, zero) if whom == FRIENDS else select(same, zero, tile)


@inline
def _two_tiles(
    table: PackedTable, cloud: Cloud, rows_a: int, panel_a: int, rows_b: int, panel_b: int
) -> Any:
    """Return two tiles, each with the closeness of `ROWS` rows to the rows of a panel."""
    a, b = _offsets(table, cloud, rows_a, panel_a), _offsets(table, cloud, rows_b, panel_b)
    codes, pairs, pair = cloud.coded.points, cloud.coded.points.shape[1], 0
    ours_a, theirs_a = code_of(rows_a, pairs), panel_a * pairs
    ours_b, theirs_b = code_of(rows_b, pairs), panel_b * pairs
    while True:  # There is always a first pair, and a loop that may not run costs registers.
        a = tiles.dot_add(broadcast_tile(codes, ours_a + pair), load(codes, theirs_a + pair), a)
        b = tiles.dot_add(broadcast_tile(codes, ours_b + pair), load(codes, theirs_b + pair), b)
        pair += LANES
        if pair == pairs * LANES:
            break
    if vector.seldom(cloud.directions[0]):
        return with_lengths(cloud, rows_a, panel_a, a), with_lengths(cloud, rows_b, panel_b, b)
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
    a, b = _two_tiles(table, cloud, row, left, row, right)
    if kind[0] >= 0 or kind[1] != ANYONE:
        a, b = _of_kind(table, row, left, kind, a), _of_kind(table, row, right, kind, b)
    store(theirs, left, maximum(load(theirs, left), column_max(a)))
    store(theirs, right, maximum(load(theirs, right), column_max(b)))
    return maximum(nearest, maximum(a, b))


@inline
def _measure(table: PackedTable, cloud: Cloud, row: int, other: int, whom: int) -> Any:
    """Return two tiles, with a row for each of the panel at `other` and a lane for `row`'s."""
    lower, labels = other + ROWS, table.members.labels
    a, b = _two_tiles(table, cloud, other, row, lower, row)
    if whom == ANYONE:
        return a, b
    # Rows are sorted by class, so the ends of two panels tell if all their pairs are of one kind.
    first, last = np.uint64(min(row, other)), np.uint64(max(row, other))
    all_friends = labels[first] == labels[last + np.uint64(LANES - 1)]
    all_foes = labels[first + np.uint64(LANES - 1)] < labels[last]
    if all_friends if whom == FRIENDS else all_foes:
        return a, b
    kind = -1, whom
    return _of_kind(table, other, row, kind, a), _of_kind(table, lower, row, kind, b)


@inline
def _insert(table: PackedTable, other: int, a: Any, b: Any, best: Integers) -> Any:
    """Merge the tiles that `_measure` made of the panel at `other` into lists, and return them."""
    closest, last = column_max(maximum(a, b)), load(best, (len(best) - 1) * LANES)
    mask, rest = broadcast(np.int32(table.entry_mask)), broadcast(np.int32(~table.entry_mask))
    if len(best) == 1:
        store(best, 0, maximum(closest, last))
    if len(best) == 1 or not vector.bits((closest | mask) > last):
        return a, b
    a = a & rest | broadcast_tile(table.tags, other)
    b = b & rest | broadcast_tile(table.tags, other + ROWS)
    closest = column_max(maximum(a, b))
    # Each round enters the closest row that is left in each lane. Most panels need only one.
    for _ in range(LANES):
        entry = closest
        for place in range(len(best)):
            held = load(best, place * LANES)
            last, entry = maximum(held, entry), vector.minimum(held, entry)
            store(best, place * LANES, last)
        # Less this, all that has been entered wraps round to below all that is left.
        shift = maximum(closest, broadcast(FAR)) + broadcast(_LEAST)
        closest = column_max(maximum(a - shift, b - shift)) + shift
        if not vector.bits(closest > last):
            break
    return a, b


@inline
def _reach(table: PackedTable, cloud: Cloud, row: int, best: Integers, walk: Walk) -> np.float32:
    """Let each row of a panel look only as far as the end of its list; return the farthest."""
    last, least = load(best, (len(best) - 1) * LANES), broadcast(_LEAST)
    halves = broadcast(np.int32(TOUCHING + (table.entry_mask if len(best) > 1 else 0))) - last
    # Boxes of directions say nothing of distances.
    full = last > broadcast(_GREATEST if cloud.directions[0] else FAR)
    reaches = select(full, least + halves + halves, broadcast(_GREATEST))
    # Padding rows find nobody, and must not hold the reach open.
    reaches = select(load(cloud.offsets, row) > broadcast(np.int32(0)), reaches, least)
    store(walk.reaches, 0, reaches)
    return np.float32(vector.reduce_max(reaches))


@inline
def _boxes_reached(tree: Tree, group: int, panel: int, walk: Walk) -> int:
    """Return the bits of a group's boxes that some row of a panel reaches, and note their gaps."""
    pairs, unreached = tree.lows.shape[1], broadcast(_GREATEST)
    least = unreached
    for lane in range(0, LANES, ROWS):
        gaps, first = tiles.tile_of(broadcast(_LEAST)), panel * tree.points.shape[1] + lane
        for pair in range(pairs):
            codes, offset = (
                broadcast_tile(tree.points, first + pair * LANES),
                (group * pairs + pair) * LANES,
            )
            gap = tiles.gap_to(codes, load(tree.lows, offset), load(tree.highs, offset))
            gaps = tiles.dot_add(gap, gap, gaps)
        reached = gaps <= broadcast_tile(walk.reaches, lane)
        least = vector.minimum(least, tiles.column_min(select(reached, gaps, unreached)))
    store(walk.lanes, 0, vector.to_floats(least))
    return vector.bits(least < unreached)
