"""Give each row that the screen has left in doubt its exact verdict."""

import math

import numpy as np

from deap_metric.kernels.knn import exact, quantisation, verdicts
from deap_metric.kernels.knn.boxes import fit_boxes
from deap_metric.kernels.knn.exact import Found, Probe, Space
from deap_metric.kernels.knn.memory import BOXED, DIAGONAL, Private, Shared
from deap_metric.kernels.knn.panels import NO_FOLD, PackedTable
from deap_metric.kernels.knn.projection import EXACT_TO_SINGLE
from deap_metric.kernels.knn.verdicts import CONTRAST, Ballot, Rule
from deap_metric.kernels.simd.jit import inline, routine
from deap_metric.kernels.simd.vector import LANES

# The float64 multiply-adds after which a call stops settling, so that Ctrl-C is heard.
_MOST_SETTLING = 2 * 10**9


@routine
def settle(
    table: PackedTable, rule: Rule, shared: Shared, private: Private, start: int, stop: int
) -> bool:
    """Settle the doubtful rows from `start` to `stop`, and tell whether there was time for all."""
    for row in range(start, stop):
        if math.isnan(shared.verdicts[row]) and table.scored[row]:
            if private.found.spent[0] > _MOST_SETTLING:
                return False
            if not shared.notes[BOXED]:
                fit_boxes(shared.cloud.tree)
                shared.notes[BOXED] = True
            _settle_row(table, rule, shared, private, row)
    return True


@inline
def _settle_row(table: PackedTable, rule: Rule, shared: Shared, private: Private, row: int) -> None:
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
            count = _nominate(table, rule, shared, private, row, np.int64(searched))
        voters = found.rows[:count], found.distances[:count]
        ballot = Ballot(*voters, members.labels[row], fold, private.votes)
        out[slot] = verdicts.exact_verdict(rule, members, ballot, fold == searched)


@inline
def _nominate(
    table: PackedTable, rule: Rule, shared: Shared, private: Private, row: int, fold: np.int64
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
    first, last = (starts[label], starts[label + 1]) if duel else (starts[0], starts[-1])
    spans = (first, last), (starts[0], first), (last, starts[-1])
    limits, total = (shared.limits[0, row], shared.limits[1, row]), 0
    for side in range(2 if duel else 1):
        k = verdicts.deciding_ranks(rule.k)[side] if duel else rule.k
        limit = limits[side] if duel else min(limits[0], limits[1])
        # The screen's limits hold for the fold that it ruled out, and for none.
        screened = fold == NO_FOLD or fold == folds[row]
        probe = Probe(fold, k, np.float64(limit) if screened else np.inf, growth, slack)
        found, count = exact.found_after(private.found, total), 0
        for part in range(side, 3 if side else 1):
            count = exact.gather(cloud.tree, folds, probe, private.walk, spans[part], found, count)
        total += _rank(table, rule, space, row, probe, found, exact.shortlist(probe, found, count))
    return total


@inline
def _rank(
    table: PackedTable, rule: Rule, space: Space, row: int, probe: Probe, found: Found, count: int
) -> int:
    """Rank the rows found, measuring no more of them in float64 than the verdict needs."""
    # Unless twins are merged, each row takes one place, and only the k-th distance matters.
    single = probe.fold != NO_FOLD and count >= probe.k
    for other in found.rows[:count]:
        single &= table.members.totals[other, 0] == 1
    kth = math.sqrt(found.least[probe.k - 1])
    error = probe.growth * kth + probe.slack
    rough = error < 0.01 * rule.width * kth if rule.verdict == CONTRAST else count == probe.k
    if single and rough:
        for place in range(count):
            found.distances[place] = (kth / EXACT_TO_SINGLE) ** 2
        return count
    floor = max(kth - 2.01 * error, 0.0) ** 2 if single else 0.0
    return exact.rank_exactly(space, table.exact[row], probe.k, found, count, floor)
