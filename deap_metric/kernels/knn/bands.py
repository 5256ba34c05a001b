"""Sort a cloud's codes for a `sweep`: into bands by reach, and each band along the first axis.

A row's *reach* is a distance within which its k nearest are known to lie. It is kept as the
closeness at that distance, so a longer reach is a lower number.
"""

import math
from typing import NamedTuple

import numpy as np

from deap_metric.kernels.knn.boxes import LANE_BITS
from deap_metric.kernels.knn.panels import STRIP, Doubles, Integers, PackedTable, Span
from deap_metric.kernels.knn.projection import Cloud
from deap_metric.kernels.knn.quantisation import TOUCHING
from deap_metric.kernels.simd import tiles, vector
from deap_metric.kernels.simd.jit import inline, routine
from deap_metric.kernels.simd.vector import LANES, aligned, broadcast, load, padded, store

NO_REACH = np.int32(TOUCHING + 8)
_BANDS = 10
# Reaches are ranked by the exponent and the first five bits of their squares as float32.
_REACH_KEYS, _DROPPED_BITS, _BITS_OF_ONE = 1024, 18, 127 << 23


class Bands(NamedTuple):
    """The padded rows of a table, in sorted order."""

    size: int  # the rows in one band, and the steps into which it cuts the first axis
    rows: Integers  # the position of each in the table
    codes: Integers  # (panels, pairs of axes, LANES)
    offsets: Integers  # (pairs of axes, rows): for a closeness along the axes up to that pair
    folds: Integers
    tags: Integers
    reaches: Integers
    panel_reaches: Integers  # the longest in each panel, before any has shrunk
    band_reaches: Integers  # the same for each band
    starts: Integers  # the first row at each step of each band
    axis: Doubles  # the lowest code on the first axis, and the steps in one unit of it


def new_bands(rows: int, rank: int) -> Bands:
    """Allocate bands for a number of padded rows."""
    size, pairs = padded(rows // _BANDS + 1, STRIP), (rank + 1) // 2
    codes, offsets = aligned((rows // LANES, pairs, LANES), np.int32), aligned((pairs, rows), "i4")
    order, folds, tags, reaches = aligned((4, rows), np.int32)
    panels = padded(rows // LANES, LANES)
    longest = np.full(panels, NO_REACH), np.empty(-(-rows // size), np.int32)
    starts = np.empty(max(rows + size, _REACH_KEYS) + 1, np.int32)
    return Bands(size, order, codes, offsets, folds, tags, reaches, *longest, starts, np.empty(2))


@routine
def sort(table: PackedTable, cloud: Cloud, reaches: Integers, tags: Integers, out: Bands) -> None:
    """Fill the bands from a cloud, and from `reaches` and `tags` in the table's order."""
    _order(cloud.coded.points, reaches, out)
    rows, pairs = len(out.rows), out.codes.shape[1]
    for row in range(rows):
        source = np.uint32(out.rows[row])
        out.folds[row], out.tags[row] = table.members.folds[source], tags[source]
        out.reaches[row], out.offsets[pairs - 1, row] = reaches[source], cloud.offsets[source]
        codes = cloud.coded.points[source >> LANE_BITS]
        for pair in range(pairs):
            out.codes[row >> LANE_BITS, pair, row % LANES] = codes[pair, source % LANES]
    for panel in range(len(out.codes)):
        row, length = panel * LANES, broadcast(np.int32(0))
        for pair in range(pairs - 1):
            code = load(out.codes, (panel * pairs + pair) * LANES)
            length = tiles.dot_add(code, code, length)
            offsets = (broadcast(TOUCHING) - length) >> broadcast(np.int32(1))
            store(out.offsets, pair * rows + row, offsets)
        out.panel_reaches[panel] = reach = vector.reduce_min(load(out.reaches, row))
        band, within = divmod(row, out.size)
        out.band_reaches[band] = min(out.band_reaches[band], reach) if within else reach


@inline
def extent(bands: Bands, strip: int) -> tuple[int, int]:
    """Return the least and the greatest code that the rows of a strip have on the first axis."""
    low = high = _first_code(bands.codes, strip)
    for row in range(strip, strip + STRIP):
        low, high = (
            min(low, _first_code(bands.codes, row)),
            max(high, _first_code(bands.codes, row)),
        )
    return low, high


@inline
def window(bands: Bands, band: int, ends: tuple[int, int], reach: int) -> Span:
    """Return the rows of a band that the first axis leaves within `reach` of a strip's `ends`."""
    radius, (lowest, steps) = math.sqrt(2.0 * (NO_REACH - reach)), (bands.axis[0], bands.axis[1])
    first = np.int64(max((ends[0] - radius - lowest) * steps, 0.0))
    last = np.int64(min((ends[1] + radius - lowest) * steps, bands.size - 1.0))
    starts = bands.starts[band * bands.size :]
    return starts[np.uint64(first)], starts[np.uint64(last + 1)]


@inline
def _first_code(codes: Integers, row: int) -> int:
    return int(np.int16(codes[np.uint64(row >> LANE_BITS), 0, row & (LANES - 1)]))


@inline
def _order(codes: Integers, reaches: Integers, out: Bands) -> None:
    rows, keys, lowest, highest = len(out.rows), out.tags, 0, 0
    for row in range(rows):
        bits = np.float32(NO_REACH + 1 - reaches[row]).view(np.int32)
        keys[row] = _REACH_KEYS - 1 - ((bits - _BITS_OF_ONE) >> _DROPPED_BITS)
        lowest, highest = (
            min(lowest, _first_code(codes, row)),
            max(highest, _first_code(codes, row)),
        )
    _rank(keys, out.starts[:_REACH_KEYS])
    out.axis[0], out.axis[1] = lowest, out.size / (highest - lowest + 1)
    steps, share = out.axis[1], 1 / out.size
    for row in range(rows):
        band, step = (keys[row] + 0.5) * share, (_first_code(codes, row) - lowest) * steps
        keys[row] = np.int32(band) * out.size + np.int32(step)
    _rank(keys, out.starts[: rows + out.size + 1])
    for row in range(rows):
        out.rows[np.uint32(keys[row])] = row


@routine
def _rank(keys: Integers, starts: Integers) -> None:
    """Replace each key by its place in a counting sort, and note the first place of each key."""
    for key in range(len(starts)):
        starts[key] = 0
    for key in keys:
        starts[np.uint32(key)] += 1
    total = 0
    for key in range(len(starts)):
        starts[key] = total = total + starts[key]
    for row in range(len(keys)):
        place = np.uint32(keys[row])
        starts[place] = keys[row] = starts[place] - 1
