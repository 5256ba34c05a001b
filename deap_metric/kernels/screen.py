"""The two scans that measure int16 distances in register tiles. Nearly all time is spent here."""

from typing import Any

import numpy as np

from deap_metric.kernels.boxes import Walk, begin, next_panel
from deap_metric.kernels.jit import inline, routine
from deap_metric.kernels.layout import STRIP, Integers, Table
from deap_metric.kernels.projection import Cloud
from deap_metric.kernels.rounding import FAR, Accuracy
from deap_metric.kernels.tiles import (
    broadcast_tile,
    column_max,
    dot_add,
    raise_to_row_max,
    sift,
    tile_of,
)
from deap_metric.kernels.vector import (
    LANES,
    ROWS,
    bits,
    broadcast,
    load,
    maximum,
    reduce_min,
    select,
    store,
)

# Whom a scan looks for, among the rows of other folds.
FRIENDS, FOES, ANYONE = np.arange(3)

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
    table: Table, cloud: Cloud, accuracy: Accuracy, walk: Walk, row: int, whom: int, best: Integers
) -> int:
    """List the closest rows to each row of the panel at `row`, and count the panels measured.

    `best` has a vector for each place in the lists. With `ANYONE`, the low bits of an entry are
    its label.
    """
    labels, tree = table.labels, cloud.tree
    for place in range(len(best)):
        store(best, place * LANES, broadcast(FAR))
    for axis in range(tree.lows.shape[1]):
        walk.low[axis] = tree.lows[row // LANES // LANES, axis, row // LANES % LANES]
        walk.high[axis] = tree.highs[row // LANES // LANES, axis, row // LANES % LANES]
    start, stop = 0, len(table.exact)
    if whom == FRIENDS:
        start, stop = (
            table.class_starts[labels[row]],
            table.class_starts[labels[row + LANES - 1] + 1],
        )

    # Padding rows find nobody, and must not hold the reach open.
    real = load(cloud.offsets, row) > broadcast(FAR)
    tag_mask = np.int32(label_mask(table) if whom == ANYONE else 0)
    other, height, reach, measured = row, begin(tree, walk), np.float32(np.inf), 0
    while other >= 0:
        one_class = labels[min(row, other)] == labels[max(row, other) + LANES - 1]
        if not (whom == FOES and one_class):
            measured += 1
            if _insert_panel(table, cloud, row, other, whom, tag_mask, best):
                last = load(best, (len(best) - 1) * LANES)
                worst = reduce_min(select(real, last, broadcast(np.int32(0))))
                squared = (accuracy.blur - 2.0 * worst) * np.float64(accuracy.unit) ** 2
                reach = np.float32(squared if worst > FAR else np.inf)
        other = row  # The panel itself came first, as it is likely to be near.
        while other == row:
            other, height = next_panel(tree, walk, height, start, stop, reach)
    return measured


@inline
def label_mask(table: Table) -> int:
    """Return the low bits that can hold any label."""
    mask = 1
    while mask < len(table.class_starts) - 2:
        mask += mask + 1
    return mask


@inline
def _closeness(cloud: Cloud, rows_a: int, panel_a: int, rows_b: int, panel_b: int) -> Any:
    """Return two tiles, each of the closeness of `ROWS` rows to the rows of a panel."""
    codes, offsets, size = cloud.codes, cloud.offsets, cloud.codes.shape[1] * LANES
    a = broadcast_tile(offsets, rows_a) + load(offsets, panel_a)
    b = broadcast_tile(offsets, rows_b) + load(offsets, panel_b)
    rows_a, panel_a = rows_a // LANES * size + rows_a % LANES, panel_a // LANES * size
    rows_b, panel_b = rows_b // LANES * size + rows_b % LANES, panel_b // LANES * size
    for step in range(cloud.codes.shape[1]):
        pair = step * LANES
        a = dot_add(broadcast_tile(codes, rows_a + pair), load(codes, panel_a + pair), a)
        b = dot_add(broadcast_tile(codes, rows_b + pair), load(codes, panel_b + pair), b)
    return a, b


@inline
def _among(table: Table, tile: Any, rows: int, panel: int, whom: int) -> Any:
    """Send to `FAR` the pairs that share a fold, or that are not of the kind `whom`."""
    far = broadcast(FAR)
    if whom != ANYONE:
        same = broadcast_tile(table.labels, rows) == load(table.labels, panel)
        tile = select(same, tile, far) if whom == FRIENDS else select(same, far, tile)
    return select(broadcast_tile(table.folds, rows) != load(table.folds, panel), tile, far)


@routine
def _raise_closest(
    table: Table, cloud: Cloud, row: int, start: int, stop: int, whom: int, closest: Integers
) -> None:
    if start >= stop:
        return
    labels, base = table.labels, whom * closest.shape[1]
    own = labels[row] if labels[row] == labels[row + ROWS - 1] else -1
    nearest = tile_of(broadcast(FAR))
    for strip in range(start // STRIP, (stop + STRIP - 1) // STRIP):
        left, right = strip * STRIP, strip * STRIP + LANES
        a, b = _closeness(cloud, row, left, row, right)
        # Rows are sorted by class, so only strips at the edge of one need their labels compared.
        if whom == FRIENDS:
            sorted_out = labels[left] == own and labels[right + LANES - 1] == own
        else:
            sorted_out = labels[left] > labels[row + ROWS - 1]
        kind = ANYONE if sorted_out else whom
        a, b = _among(table, a, row, left, kind), _among(table, b, row, right, kind)
        nearest = maximum(nearest, maximum(a, b))
        store(closest, base + left, maximum(load(closest, base + left), column_max(a)))
        store(closest, base + right, maximum(load(closest, base + right), column_max(b)))
    raise_to_row_max(closest, base + row, nearest)


@inline
def _insert_panel(
    table: Table, cloud: Cloud, row: int, other: int, whom: int, tag_mask: int, best: Integers
) -> bool:
    """Merge the panel at `other` into the lists of the panel at `row`; tell if any changed."""
    a, b = _closeness(cloud, other, row, other + ROWS, row)
    last = load(best, (len(best) - 1) * LANES)
    if not bits(column_max(maximum(a, b)) > last):
        return False
    mask, rest = broadcast(np.int32(tag_mask)), broadcast(np.int32(~tag_mask))
    a = a & rest | broadcast_tile(table.labels, other) & mask
    b = b & rest | broadcast_tile(table.labels, other + ROWS) & mask
    a, b = _among(table, a, other, row, whom), _among(table, b, other + ROWS, row, whom)
    if not bits(column_max(maximum(a, b)) > last):
        return False
    for place in range(len(best)):
        held, a = sift(load(best, place * LANES), a)
        held, b = sift(held, b)
        store(best, place * LANES, held)
    return True
