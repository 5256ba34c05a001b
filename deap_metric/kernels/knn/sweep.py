"""The scan for long tables, which rules out most pairs by one axis and most others by a few.

1. A look at the rows beside it gives each row a first reach, which shrinks as nearer ones turn up.
2. The rows are sorted into `bands`, longest reach first. A strip of rows then meets only later
   rows, so each pair is met once, and of those only the ones that the first axis leaves in reach.
3. Tiles measure them along the leading axes, which `rotation` has made the widest. That bounds a
   distance from below, and a row that may still reach a panel is a *candidate* for it. Where
   the reach is long, `coarse` codes do this at half the cost.
4. Candidates are measured along all axes, and the pairs within reach enter both rows' lists.

Each step lists its results for the next without a branch, as a processor could not predict those.
"""

from typing import NamedTuple

import numpy as np

from deap_metric.kernels.knn import bands as banding
from deap_metric.kernels.knn import coarse, screen
from deap_metric.kernels.knn.bands import NO_REACH, Bands, new_bands
from deap_metric.kernels.knn.boxes import LANE_BITS
from deap_metric.kernels.knn.coarse import Coarse
from deap_metric.kernels.knn.panels import STRIP, Integers, PackedTable, Span
from deap_metric.kernels.knn.projection import Cloud
from deap_metric.kernels.knn.quantisation import CODE_LENGTH, FAR, TOUCHING, Accuracy, row_slack
from deap_metric.kernels.knn.verdicts import CLASS, Rule
from deap_metric.kernels.simd import tiles, vector
from deap_metric.kernels.simd.jit import inline, routine
from deap_metric.kernels.simd.vector import (
    LANES,
    aligned,
    broadcast,
    broadcast_at,
    load,
    maximum,
    minimum,
    store,
)

# A first reach comes from the rows in a block of this many panels, or of twice that if k > 1.
_BLOCK = 128 // LANES
# A false candidate costs about as much as this many more pairs of axes for a strip and a panel.
_FALSE_CANDIDATE = 9
# The processor cycles for a candidate, besides one for each pair of axes, and for a pair entered.
_CANDIDATE_CYCLES, _ENTRY_CYCLES = 25, 50
# And those that the other scans spend on a row and a panel for each neighbour, besides measuring.
_TILE_CYCLES = 2


class Sweep(NamedTuple):
    """The memory of a sweep. The last four hold what one strip finds in one band."""

    most_cycles: int  # what measuring all pairs in tiles would take
    bands: Bands
    coarse: Coarse
    reaches: Integers  # (padded rows,): in the table's order
    lists: Integers  # (padded rows, LANES) in the bands' order, if k > 1
    flagged: Integers  # (panels, 2): a panel, and the bits of the strip's rows that may reach it
    candidates: Integers  # each is STRIP times a panel, plus a row of the strip
    measured: Integers  # (candidates, LANES): their closeness to each row of the panel
    pairs: Integers  # the places in `measured` that are within reach


def new_sweep(rows: int, rank: int, k: int) -> Sweep:
    """Allocate a sweep of a number of padded rows, for a `k` below `LANES`."""
    bands = new_bands(rows, rank)
    # A list may be written to one place past its end.
    panels = bands.size // LANES + 1
    return Sweep(
        rows * rows // (2 * LANES) * (rank // 4 + _TILE_CYCLES * k),
        bands,
        coarse.new_coarse(rows, rank),
        aligned((rows,), np.int32),
        aligned((rows if k > 1 else 0, LANES), np.int32),
        np.empty((panels, 2), np.uint32),
        np.empty(panels * STRIP, np.int32),
        aligned((panels * STRIP * LANES,), np.int32),
        np.empty(panels * STRIP * LANES, np.int32),
    )


@routine
def scan(
    table: PackedTable,
    rule: Rule,
    cloud: Cloud,
    accuracy: Accuracy,
    sweep: Sweep,
    closest: Integers,
    lists: Integers,
) -> bool:
    """Fill `closest` as `scan_closest` would, or if it is empty, `lists` as `scan_lists` would.

    Whatever lies beyond a row's k nearest is put at the end of its reach. Return False if so many
    pairs are within reach, as among ties, that measuring them all in tiles would be quicker.
    """
    bands, rows, pairs = sweep.bands, len(sweep.reaches), sweep.bands.codes.shape[1]
    margin = _margin(accuracy)
    _first_reaches(table, cloud, margin, lists[0, : rule.k], sweep.reaches)
    tags = table.members.labels if len(closest) else table.tags
    banding.sort(table, cloud, sweep.reaches, tags, bands)
    coarse.fill(bands, sweep.coarse)
    screen.clear(closest)
    screen.clear(sweep.lists)
    cycles_left = sweep.most_cycles
    level = 0.7 * pairs + 1  # The pairs of axes that count as leading, before rounding down.
    for strip in range(0, rows, STRIP):
        leading, ends, met, wasted = min(int(level), pairs), banding.extent(bands, strip), 0, 0
        of_bytes = coarse.pays(sweep.coarse, bands.band_reaches[strip // bands.size])
        for band in range(strip // bands.size, len(bands.band_reaches)):
            reaches = minimum(load(bands.reaches, strip), load(bands.reaches, strip + LANES))
            reach = min(vector.reduce_min(reaches), bands.band_reaches[np.uint64(band)])
            start, stop = banding.window(bands, band, ends, reach)
            panels = max(start, strip) >> LANE_BITS, (stop + LANES - 1) >> LANE_BITS
            if of_bytes:  # With a constant, each call compiles to a loop of its own.
                candidates = _find_candidates(sweep, strip, panels, leading, True)
            else:
                candidates = _find_candidates(sweep, strip, panels, leading, False)
            _measure_candidates(sweep, strip, candidates)
            found = _pairs_within_reach(sweep, strip, candidates)
            for place in sweep.pairs[:found]:
                row, first = _row_and_panel(sweep, strip, place >> LANE_BITS)
                other, closeness = first + (place & (LANES - 1)), sweep.measured[np.uint32(place)]
                _enter(table, rule, sweep, (row, other), closeness, margin, closest)
                _enter(table, rule, sweep, (other, row), closeness, margin, closest)
            met, wasted = met + max(panels[1] - panels[0], 0), wasted + candidates - found
            cycles_left -= candidates * (_CANDIDATE_CYCLES + pairs) + found * _ENTRY_CYCLES
        if cycles_left < 0:
            return False
        # The next strip gets more leading axes, or fewer, to keep the two costs in balance.
        excess = _FALSE_CANDIDATE * (1 + of_bytes) * wasted / (met * leading + 1) - 1
        level = min(max(level + pairs / 32 * min(max(excess, -1), 8), 2), pairs + 1)
    _unsort(sweep, closest, lists)
    return True


@inline
def _margin(accuracy: Accuracy) -> int:
    """Return the part of `_beyond`'s step that is the same for all distances.

    Two distances with an error e each are told apart if they differ by 2e. For any d, half the
    square of d + 2e exceeds half that of d by at most a 128th of it, plus 258 e².
    """
    slack = row_slack(np.float32(CODE_LENGTH) * accuracy.unit, accuracy)
    error = 1.04 * (accuracy.noise + slack) / accuracy.unit
    return int(min(258 * error * error + 2 * accuracy.blur, FAR))


@inline
def _beyond(closeness: int, margin: int) -> np.int32:
    """Return a reach so far past a closeness that the bounds on the two do not overlap."""
    return np.int32(max(closeness - ((TOUCHING - closeness) >> 7) - margin, FAR))


@inline
def _first_reaches(
    table: PackedTable, cloud: Cloud, margin: int, best: Integers, reaches: Integers
) -> None:
    count, block = len(reaches) // LANES, _BLOCK if len(best) == 1 else 2 * _BLOCK
    for panel in range(count):
        screen.clear(best)
        first = max(min(panel & -block, count - block), 0)
        for turn in range(block):
            other = first + ((panel - first) ^ turn)  # The nearest come first.
            if other < count:
                screen.enter_panel(table, cloud, panel * LANES, other * LANES, best)
        store(reaches, panel * LANES, load(best, (len(best) - 1) * LANES))
    for row in range(len(reaches)):
        reaches[row] = _beyond(reaches[row], margin) if table.scored[row] else NO_REACH


@inline
def _find_candidates(sweep: Sweep, strip: int, panels: Span, leading: int, of_bytes: bool) -> int:
    """Measure a strip against some panels by `leading` pairs of axes, and count the candidates."""
    bands, rough, count, total = sweep.bands, sweep.coarse, 0, 0
    reaches = load(bands.reaches, strip), load(bands.reaches, strip + LANES)
    if of_bytes:
        leading = (leading + 1) // 2
        ours, own_codes, codes = coarse.take_strip(rough, strip, leading), rough.strip, rough.codes
        offsets, panel_reaches = rough.offsets[leading - 1], rough.panel_reaches
        reaches = coarse.in_bytes(rough, reaches[0]), coarse.in_bytes(rough, reaches[1])
    else:
        own_codes, codes = bands.codes[strip >> LANE_BITS :], bands.codes
        offsets, panel_reaches = bands.offsets[leading - 1], bands.panel_reaches
        rounding = broadcast(np.int32(2))  # Offsets are rounded down.
        ours = load(offsets, strip) + rounding, load(offsets, strip + LANES) + rounding
    for panel in range(panels[0], panels[1]):
        left, right = screen.closest_in_panel(own_codes, codes, offsets, panel, leading, of_bytes)
        longest = broadcast_at(panel_reaches, panel)
        lanes = vector.bits(left + ours[0] > minimum(reaches[0], longest))
        lanes |= vector.bits(right + ours[1] > minimum(reaches[1], longest)) << LANES
        sweep.flagged[np.uint64(count), 0], sweep.flagged[np.uint64(count), 1] = panel, lanes
        count += lanes != 0
    for place in range(count):
        first, lanes = np.int64(sweep.flagged[place, 0]) * STRIP, np.int64(sweep.flagged[place, 1])
        total = _append(sweep.candidates, total, first, lanes, 4)
    return total


@inline
def _append(out: Integers, count: int, first: int, lanes: int, usual: int) -> int:
    """List `first` plus each of some `lanes`. Up to the `usual` number of them take no branch."""
    while True:
        for _ in range(usual):
            out[np.uint64(count)] = first + vector.lowest_bit(lanes | 1 << STRIP)
            count, lanes = count + (lanes != 0), lanes & (lanes - 1)
        if not lanes:
            return count


@inline
def _row_and_panel(sweep: Sweep, strip: int, candidate: int) -> tuple[int, int]:
    """Return a candidate's row, and the first row of its panel."""
    both = int(sweep.candidates[np.uint64(candidate)])
    return strip + (both & (STRIP - 1)), (both & -STRIP) >> 1


@inline
def _measure_candidates(sweep: Sweep, strip: int, count: int) -> None:
    """Measure candidates along all axes, two at a time so that neither sum waits for itself."""
    codes, offsets, pairs = sweep.bands.codes, sweep.bands.offsets[-1], sweep.bands.codes.shape[1]
    for place in range(0, count, 2):
        row_a, first_a = _row_and_panel(sweep, strip, place)
        row_b, first_b = _row_and_panel(sweep, strip, min(place + 1, count - 1))
        a = load(offsets, first_a) + broadcast_at(offsets, row_a)
        b = load(offsets, first_b) + broadcast_at(offsets, row_b)
        row_a, row_b = screen.code_of(row_a, pairs), screen.code_of(row_b, pairs)
        for pair in range(0, pairs * LANES, LANES):
            ours = broadcast_at(codes, row_a + pair), broadcast_at(codes, row_b + pair)
            a = tiles.dot_add(ours[0], load(codes, first_a * pairs + pair), a)
            b = tiles.dot_add(ours[1], load(codes, first_b * pairs + pair), b)
        store(sweep.measured, place * LANES, a)
        store(sweep.measured, (place + 1) * LANES, b)


@inline
def _pairs_within_reach(sweep: Sweep, strip: int, count: int) -> int:
    reaches, folds, total = sweep.bands.reaches, sweep.bands.folds, 0
    for place in range(count):
        row, first = _row_and_panel(sweep, strip, place)
        either = minimum(load(reaches, first), broadcast_at(reaches, row))
        apart = load(folds, first) != broadcast_at(folds, row)
        lanes = vector.bits((load(sweep.measured, place * LANES) > either) & apart)
        later = -(1 << max(row - first, 0))
        total = _append(sweep.pairs, total, place * LANES, lanes & later, 2)
    return total


@inline
def _enter(
    table: PackedTable,
    rule: Rule,
    sweep: Sweep,
    pair: tuple[int, int],
    closeness: int,
    margin: int,
    closest: Integers,
) -> None:
    """Offer the second row of a pair to the first, and shrink the first one's reach."""
    bands, row, tag = sweep.bands, np.uint64(pair[0]), sweep.bands.tags[np.uint64(pair[1])]
    if len(closest):
        kind = np.uint64(tag if rule.verdict == CLASS else tag != bands.tags[row])
        source = np.uint64(bands.rows[row])
        closest[kind, source] = max(closest[kind, source], closeness)
    else:
        entry = broadcast(np.int32(closeness & ~table.entry_mask | tag))
        held = load(sweep.lists, pair[0] * LANES)
        entry = minimum(entry, vector.shift_in(entry, held))
        store(sweep.lists, pair[0] * LANES, maximum(held, entry))
        closeness = sweep.lists[row, np.uint64(rule.k - 1)]
    bands.reaches[row] = max(bands.reaches[row], _beyond(closeness, margin))


@inline
def _unsort(sweep: Sweep, closest: Integers, lists: Integers) -> None:
    """Put the results in the table's order, with the rows not found at the end of the reach."""
    bands, last = sweep.bands, lists.shape[1] - 1
    for row in range(len(bands.rows)):
        sweep.reaches[np.uint32(bands.rows[row])] = bands.reaches[row]
    for kind in range(len(closest)):
        for row in range(len(bands.rows)):
            closest[kind, row] = max(closest[kind, row], sweep.reaches[row])
    for row in range(len(sweep.lists)):
        source = np.uint32(bands.rows[row])
        sweep.lists[row, last] = max(sweep.lists[row, last], bands.reaches[row])
        for place in range(last + 1):
            lists[source >> LANE_BITS, place, source % LANES] = sweep.lists[row, place]
