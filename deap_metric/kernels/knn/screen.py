"""The two scans that measure int16 distances in register tiles. Nearly all time is spent here."""

from typing import Any

import numpy as np

from deap_metric.kernels.knn.boxes import Route, Walk, begin, next_panels
from deap_metric.kernels.knn.layout import STRIP, Integers, Table
from deap_metric.kernels.knn.projection import Cloud
from deap_metric.kernels.knn.quantisation import FAR, TOUCHING, Accuracy
from deap_metric.kernels.simd.jit import inline, routine
from deap_metric.kernels.simd.tiles import (
    broadcast_tile,
    column_max,
    dot_add,
    raise_to_row_max,
    sift,
    tile_of,
)
from deap_metric.kernels.simd.vector import (
    LANES,
    ROWS,
    bits,
    broadcast,
    load,
    lowest_bit,
    maximum,
    reduce_max,
    select,
    store,
    to_floats,
)

# Whom a scan looks for, among the rows of other folds.
FRIENDS, FOES, ANYONE = np.arange(3)

_INFINITY = np.float32(np.inf)

# The codes that one pass of tiles streams past, which should stay in the second-level cache.
_CACHED_BYTES = 192 * 1024


@routine
def scan_pairs(table: Table, cloud: Cloud, start: int, stop: int, closest: Integers) -> None:
    """Measure each pair once, for both its rows: rows `start` to `stop` with all later ones.

    Raise ``closest[FRIENDS]`` and ``closest[FOES]`` to each row's nearest friend and foe.
    """
    rows = len(table.exact)
    span = max(1, _CACHED_BYTES // (4 * cloud.codes.shape[1] * STRIP)) * STRIP
    for left in range(start // STRIP * STRIP, rows, span):
        right = min(left + span, rows)
        for row in range(start, min(stop, right), ROWS):
            first_foe = table.class_starts[table.labels[row] + 1]
            friends_end = table.class_starts[table.labels[row + ROWS - 1] + 1]
            _raise_closest(
                table, cloud, row, max(left, row), min(right, friends_end), FRIENDS, closest
            )
            _raise_closest(table, cloud, row, max(left, first_foe), right, FOES, closest)


@routine
def scan_near(
    table: Table,
    cloud: Cloud,
    accuracy: Accuracy,
    walk: Walk,
    route: Route,
    whom: int,
    best: Integers,
) -> int:
    """Add the rows on a route to the lists of its panel's rows, and count the panels measured.

    `best` has a vector for each place in the lists, closest first. With `ANYONE`, the low bits
    of an entry are its label.
    """
    tree, row = cloud.tree, route.panel
    tag_mask = label_mask(table) if whom == ANYONE else 0
    height, measured = begin(tree, walk), 0
    while route.start < route.stop:
        reach = _reaches(cloud, accuracy, row, best, walk)
        group, wanted, height = next_panels(tree, walk, route, height, reach)
        if not wanted:
            break
        while wanted:
            other = group + lowest_bit(wanted) * LANES
            wanted &= wanted - 1
            _insert_panel(table, cloud, row, other, whom, tag_mask, best)
            measured += 1
    return measured


@inline
def start_beyond(closest: Integers, best: Integers) -> None:
    """Start one-place lists a little farther out than `closest`, so that no scan looks beyond."""
    for lane in range(LANES):
        half_square = TOUCHING - closest[lane]
        best[lane] = max(closest[lane] - half_square // 10 - 500, FAR)


@inline
def label_mask(table: Table) -> int:
    """Return the low bits that can hold any label."""
    mask = 1
    while mask < len(table.class_starts) - 2:
        mask += mask + 1
    return mask


@inline
def _offsets(table: Table, cloud: Cloud, rows: int, panel: int, whom: int) -> Any:
    """Start a tile of closeness, ruling out pairs that share a fold or are not of kind `whom`."""
    zero = broadcast(np.int32(0))
    tile = broadcast_tile(cloud.offsets, rows) + load(cloud.offsets, panel)
    tile = select(broadcast_tile(table.folds, rows) != load(table.folds, panel), tile, zero)
    if whom == ANYONE:
        return tile
    same = broadcast_tile(table.labels, rows) == load(table.labels, panel)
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
        a = dot_add(broadcast_tile(codes, rows_a + pair), load(codes, panel_a + pair), a)
        b = dot_add(broadcast_tile(codes, rows_b + pair), load(codes, panel_b + pair), b)
        pair += LANES
        if pair == pairs * LANES:
            return a, b


@inline
def _raise_closest(
    table: Table, cloud: Cloud, row: int, start: int, stop: int, whom: int, closest: Integers
) -> None:
    """Measure the tile of rows at `row` against the rows `start` to `stop` of kind `whom`."""
    if start >= stop:
        return
    # Rows are sorted by class, so only the strips at the edge of one need their labels compared.
    first, last = table.labels[row], table.labels[row + ROWS - 1]
    if whom == FRIENDS:
        plain_start, plain_stop = table.class_starts[last], table.class_starts[first + 1]
        plain_stop = plain_stop if first == last else 0
    else:
        plain_start, plain_stop = table.class_starts[last + 1], stop + STRIP
    base, left, nearest = whom * closest.shape[1], start & -STRIP, tile_of(broadcast(FAR))
    while left < stop:
        if plain_start <= left <= plain_stop - STRIP:
            end = min(stop, plain_stop & -STRIP)
            while left < end:
                nearest = _raise_strip(table, cloud, row, left, ANYONE, nearest, closest, base)
                left += STRIP
        else:
            nearest = _raise_strip(table, cloud, row, left, whom, nearest, closest, base)
            left += STRIP
    raise_to_row_max(closest, base + row, nearest)


@inline
def _raise_strip(
    table: Table,
    cloud: Cloud,
    row: int,
    left: int,
    whom: int,
    nearest: Any,
    closest: Integers,
    base: int,
) -> Any:
    right = left + LANES
    a, b = _offsets(table, cloud, row, left, whom), _offsets(table, cloud, row, right, whom)
    a, b = _add_dots(cloud.codes, a, row, left, b, row, right)
    store(closest, base + left, maximum(load(closest, base + left), column_max(a)))
    store(closest, base + right, maximum(load(closest, base + right), column_max(b)))
    return maximum(nearest, maximum(a, b))


@inline
def _insert_panel(
    table: Table, cloud: Cloud, row: int, other: int, whom: int, tag_mask: int, best: Integers
) -> None:
    """Merge the panel at `other` into the lists of the panel at `row`."""
    lower = other + ROWS
    a, b = _offsets(table, cloud, other, row, whom), _offsets(table, cloud, lower, row, whom)
    a, b = _add_dots(cloud.codes, a, other, row, b, lower, row)
    closest, last = column_max(maximum(a, b)), load(best, (len(best) - 1) * LANES)
    if len(best) == 1:
        store(best, 0, maximum(closest, last))
    if len(best) == 1 or not bits(closest > last):
        return
    mask, rest = broadcast(np.int32(tag_mask)), broadcast(np.int32(~tag_mask))
    a = a & rest | broadcast_tile(table.labels, other) & mask
    b = b & rest | broadcast_tile(table.labels, lower) & mask
    for place in range(len(best)):
        held, a = sift(load(best, place * LANES), a)
        held, b = sift(held, b)
        store(best, place * LANES, held)


@inline
def _reaches(cloud: Cloud, accuracy: Accuracy, row: int, best: Integers, walk: Walk) -> np.float32:
    """Let each row of a panel look only as far as the end of its list; return the farthest."""
    last, unit = load(best, (len(best) - 1) * LANES), broadcast(accuracy.unit)
    halves = to_floats(broadcast(TOUCHING) - last)
    reaches = (halves + halves + broadcast(accuracy.blur)) * unit * unit
    reaches = select(last > broadcast(FAR), reaches, broadcast(_INFINITY))
    # Padding rows find nobody, and must not hold the reach open.
    reaches = select(load(cloud.offsets, row) > broadcast(np.int32(0)), reaches, broadcast(0))
    store(walk.reaches, 0, reaches)
    return reduce_max(reaches)
