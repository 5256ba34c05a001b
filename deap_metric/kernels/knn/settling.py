"""Give each row that the screen has left in doubt its exact verdict."""

import math

import numpy as np

from deap_metric.kernels.knn import exact, quantisation, screen, verdicts
from deap_metric.kernels.knn.boxes import fit_boxes
from deap_metric.kernels.knn.exact import Found, Probe, Space
from deap_metric.kernels.knn.memory import BOXED, DIAGONAL, NEAR, SCAN, Private, Shared
from deap_metric.kernels.knn.panels import NO_FOLD, STRIP, Integers, PackedTable
from deap_metric.kernels.knn.projection import EXACT_TO_SINGLE
from deap_metric.kernels.knn.verdicts import CONTRAST, MEAN, Ballot, Rule
from deap_metric.kernels.simd.jit import inline, routine
from deap_metric.kernels.simd.vector import LANES, bits, load

# The float64 multiply-adds after which a call stops settling, so that Ctrl-C is heard.
_MOST_SETTLING = 2 * 10**9
# Flags pay for at least this many rows, if no more than one row in so many is doubtful.
_LEAST_TO_FLAG, _ROWS_PER_DOUBT = 6, 4


@routine
def settle(
    table: PackedTable, rule: Rule, shared: Shared, private: Private, start: int, stop: int
) -> bool:
    """Settle the doubtful rows from `start` to `stop`, and tell whether there was time for all."""
    doubtful, count = 0, 0
    for row in range(start, stop):
        doubtful += _in_doubt(table, shared, row)
    if doubtful and not shared.notes[BOXED]:
        fit_boxes(shared.cloud.tree)
        shared.notes[BOXED] = True
    # Codes narrow a search quicker than boxes do, unless those prune well or codes are too coarse.
    flagging = shared.notes[SCAN] != NEAR and doubtful * _ROWS_PER_DOUBT < stop - start
    flagging &= not shared.cloud.directions[0]
    for row in range(start, stop if doubtful else start):
        if not _in_doubt(table, shared, row):
            continue
        private.doubts[0, count], count, doubtful = row, count + 1, doubtful - 1
        if count < STRIP and doubtful:
            continue
        flagged = flagging and count >= _LEAST_TO_FLAG
        if flagged:
            _flag_panels(rule, shared, private, count)
        for place in range(count):
            if private.found.spent[0] > _MOST_SETTLING:
                return False
            _settle_row(table, rule, shared, private, private.doubts[0, place], flagged << place)
        count = 0
    return True


@inline
def _in_doubt(table: PackedTable, shared: Shared, row: int) -> bool:
    return math.isnan(shared.verdicts[np.uint64(row)]) & table.scored[np.uint64(row)]


@routine
def _flag_panels(rule: Rule, shared: Shared, private: Private, count: int) -> None:
    """Measure the codes of some doubtful rows together, and flag the panels within their limits."""
    cloud, accuracy = shared.cloud, quantisation.read_accuracy(shared.notes)
    codes, (rows, bars) = cloud.coded.points, (private.doubts[0], private.doubts[1])
    for place in range(count):
        row = rows[place]
        friend, foe = shared.limits[0, row], shared.limits[1, row]
        limit = max(friend, foe) if rule.verdict == CONTRAST else min(friend, foe)
        # A little more covers all that float32 would find, so flags change no bit of a result.
        limit *= np.float32(1.001)
        bars[place] = quantisation.closeness_at(limit, cloud.norms[row], accuracy)
        bars[place] -= cloud.offsets[row]
        for pair in range(codes.shape[1]):
            code = codes[row // LANES, pair, row % LANES]
            private.strip[place // LANES, pair, place % LANES] = code
    for panel in range(len(codes)):
        pairs = codes.shape[1]
        a, b = screen.closest_in_panel(private.strip, codes, cloud.offsets, panel, pairs, False)
        private.walk.flags[panel] = bits(a > load(bars, 0)) | bits(b > load(bars, LANES)) << LANES


@inline
def _settle_row(
    table: PackedTable, rule: Rule, shared: Shared, private: Private, row: int, flag: int
) -> None:
    members, found, out = table.members, private.found, shared.verdicts
    for axis in range(len(private.walk.point)):
        private.walk.point[axis] = shared.cloud.tree.points[row // LANES, axis, row % LANES]
    first, cells = members.cell_starts[row], members.cell_starts[row + 1] - members.cell_starts[row]
    searched = np.int32(NO_FOLD) if cells else members.folds[row]
    # A row takes one search. For a mixed row that is among all folds, and serves most of its
    # cells. Each cell that it leaves in doubt then gets a search of its own.
    out[row], count = 0, 0
    for turn in range(2 * cells or 1):
        cell = first + (turn if turn < cells else turn - cells)
        slot, fold = (
            (len(table.tags) + cell, members.cell_folds[cell]) if cells else (row, searched)
        )
        if turn >= cells > 0:
            if not math.isnan(out[slot]):
                continue
            searched = fold
        if turn == 0 or turn >= cells:
            count = _nominate(table, rule, shared, private, row, np.int64(searched), flag)
        voters = found.rows[:count], found.distances[:count]
        ballot = Ballot(*voters, members.labels[row], fold, private.votes)
        out[slot] = verdicts.exact_verdict(rule, members, ballot, fold == searched)


@inline
def _nominate(
    table: PackedTable,
    rule: Rule,
    shared: Shared,
    private: Private,
    row: int,
    fold: np.int64,
    flag: int,
) -> int:
    """Find and rank the rows outside a fold that decide a row's verdict, and return their count."""
    cloud, starts, folds = shared.cloud, table.class_starts, table.members.folds
    accuracy, duel = quantisation.read_accuracy(shared.notes), rule.verdict == CONTRAST
    space = Space(table.exact, cloud.exact_weights, shared.notes[DIAGONAL] != 0)
    growth = np.float64(accuracy.growth)
    slack = np.float64(quantisation.row_slack(cloud.norms[row], accuracy))
    # A vote is one search of all rows. A contrast is one of the friends, and one of the foes,
    # which lie before and after them.
    label = table.members.labels[row]
    first, last = (starts[label], starts[label + 1]) if duel else (0, starts[-1])
    spans = (first, last), (0, first), (last, starts[-1])
    limits, total = (shared.limits[0, row], shared.limits[1, row]), 0
    for side in range(2 if duel else 1):
        k = verdicts.deciding_ranks(rule.k)[side] if duel else rule.k
        limit = limits[side] if duel else min(limits[0], limits[1])
        # The screen's limits hold for the fold that it ruled out, and for none.
        screened = fold == NO_FOLD or fold == folds[row]
        bounds = np.float64(limit) if screened else np.inf, growth, slack
        probe = Probe(fold, k, *bounds, flag * screened)
        found, count = exact.found_after(private.found, total), 0
        for part in range(side, 3 if side else 1):
            count = exact.gather(cloud.tree, folds, probe, private.walk, spans[part], found, count)
        count = exact.shortlist(probe, found, count)
        total += _rank(table, rule, space, row, probe, found, count, private.voters)
    return total


@inline
def _rank(
    table: PackedTable,
    rule: Rule,
    space: Space,
    row: int,
    probe: Probe,
    found: Found,
    count: int,
    voters: Integers,
) -> int:
    """Rank the rows found, measuring no more of them in float64 than the verdict needs."""
    # Unless twins are merged, each row takes one place, and only the k-th distance matters.
    single = probe.fold != NO_FOLD and count >= probe.k
    for other in found.rows[:count]:
        single &= table.members.totals[other, 0] == 1
    kth = math.sqrt(found.least[probe.k - 1])
    error = probe.growth * kth + probe.slack
    floor = max(kth - 2.01 * error, 0.0) ** 2 if single else 0.0
    if rule.verdict == CONTRAST:
        rough = single and error < 0.01 * rule.width * kth
    else:
        rough = single and (
            count == probe.k or _decided(table, rule, row, found, count, floor, voters)
        )
    if not rough:
        return exact.rank_exactly(space, table.exact[row], probe.k, found, count, floor)
    # Any order of the rows near the k-th distance gives the same verdict, so float32's will do.
    kept = 0
    for place in range(count):
        distance = 0.0 if found.distances[place] < floor else (kth / EXACT_TO_SINGLE) ** 2
        kept = exact.keep(found.rows, found.distances, kept, count, found.rows[place], distance)
    return count


@inline
def _decided(
    table: PackedTable,
    rule: Rule,
    row: int,
    found: Found,
    count: int,
    floor: float,
    voters: Integers,
) -> bool:
    """Tell whether the rows nearer than `floor` decide a vote, or the others are of one class."""
    if rule.verdict == MEAN:
        return False
    sure, rest, unanimous = 0, -1, True
    for place in range(count):
        label = int(table.members.labels[found.rows[place]])
        if found.distances[place] < floor:
            voters[sure], sure = label, sure + 1
        else:
            unanimous, rest = unanimous and (rest < 0 or rest == label), label
    return unanimous or not math.isnan(
        verdicts.bounded_vote(rule, table.members, row, voters, table.tag_mask, sure)
    )
