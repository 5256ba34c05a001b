"""The compiled stages that take one matrix from a table to a score for each row."""

import math
from typing import NamedTuple

import numpy as np

from deap_metric.kernels.knn import exact, panels, projection, quantisation, verdicts
from deap_metric.kernels.knn.boxes import Route, Walk, fit_boxes, new_walk
from deap_metric.kernels.knn.exact import Found, Probe, Space
from deap_metric.kernels.knn.panels import NO_FOLD, Doubles, Indices, Integers, PackedTable
from deap_metric.kernels.knn.quantisation import FAR, Accuracy, distance_range, read_accuracy
from deap_metric.kernels.knn.screen import scan_near, scan_pairs, start_beyond, two_closest_classes
from deap_metric.kernels.knn.verdicts import CLASS, CONTRAST, HIT, Ballot, Rule
from deap_metric.kernels.simd.jit import inline, kernel, routine
from deap_metric.kernels.simd.vector import LANES, aligned, broadcast, store

PREPARE, SCAN_PAIRS, JUDGE, SETTLE, COLLECT = 1, 2, 4, 8, 16
ALL_STAGES = PREPARE | SCAN_PAIRS | JUDGE | SETTLE | COLLECT

# What `PREPARE` leaves in `Shared.notes` for later stages, after the fields of an Accuracy.
_DIAGONAL, BY_PAIRS, _BOXED = range(len(Accuracy._fields), len(Accuracy._fields) + 3)

# With fewer rows than this for each axis, boxes prune too little to be worth a trial.
_ROWS_PER_AXIS = 200
_TRIAL_PANELS = 6
# A scan of pairs can tell classes apart if they are this few, and on average this large.
_MOST_CLASSES, _LEAST_CLASS_SIZE = 128, 2 * LANES
# The float64 multiply-adds after which a call stops settling, so that Ctrl-C is heard.
_MOST_SETTLING = 2 * 10**9


class Shared(NamedTuple):
    """The memory for one matrix, which threads that split its rows share."""

    cloud: projection.Cloud
    notes: panels.Singles
    verdicts: Doubles  # (slots,)
    limits: (
        panels.Singles
    )  # (2, padded rows): for a doubtful row, how far to search for friends and foes


class Private(NamedTuple):
    """The memory of one thread."""

    closest: Integers  # (2 or classes, padded rows), for `scan_pairs`
    lists: Integers  # (k + 1, LANES), for `scan_near`
    walk: Walk
    found: Found
    votes: Doubles  # (classes,)


def new_memory(
    table: PackedTable, rule: Rule, rank: int, matrix_rows: int
) -> tuple[Shared, Private]:
    """Allocate all that one thread needs for matrices of one shape."""
    rows, classes = len(table.tags), len(table.class_starts) - 1
    by_class = rule.verdict == CLASS and _by_pairs.py_func(table, rule)
    shared = Shared(
        projection.new_cloud(table, rank, matrix_rows),
        np.zeros(_BOXED + 1, np.float32),
        np.zeros(rows + len(table.members.cell_folds)),
        np.zeros((2, rows), np.float32),
    )
    private = Private(
        aligned((classes if by_class else 2, rows), np.int32),
        aligned((rule.k + 1, LANES), np.int32),
        new_walk(rank),
        exact.new_found(rows, rank, rule.k),
        np.zeros(classes),
    )
    return shared, private


@kernel
def run_stages(
    table: PackedTable,
    rule: Rule,
    memory: tuple[Shared, Private],
    matrices: Doubles,
    stages: int,
    span: tuple[int, int],
    slots: Indices,
    out: Doubles,
) -> int:
    """Run `stages` for each matrix in turn. The middle three cover the rows in `span`.

    `COLLECT` copies the verdicts in `slots` to the matrix's row of `out`. Return the number of
    matrices finished, which is fewer than all if `SETTLE` ran out of time. This is the only entry,
    as numba would compile the routines anew into each further one.
    """
    (shared, private), (start, stop) = memory, span
    private.found.spent[0] = 0
    for index in range(len(matrices)):
        if stages & PREPARE:
            _prepare(table, rule, shared, private, matrices[index], stages == ALL_STAGES)
        if stages & SCAN_PAIRS and shared.notes[BY_PAIRS]:
            for place in range(0, private.closest.size, LANES):
                store(private.closest, place, broadcast(FAR))
            scan_pairs(table, shared.cloud, start, stop, rule.verdict == CLASS, private.closest)
        if stages & JUDGE:
            _judge(table, rule, shared, private, start, stop)
        if stages & SETTLE and not _settle(table, rule, shared, private, start, stop):
            return index
        if stages & COLLECT:
            for row in range(len(slots)):
                out[index, row] = shared.verdicts[np.uint64(slots[row])]
    return len(matrices)


@inline
def _by_pairs(table: PackedTable, rule: Rule) -> bool:
    """Tell whether `scan_pairs` finds all that a verdict needs."""
    most = min(_MOST_CLASSES, len(table.exact) // _LEAST_CLASS_SIZE)
    few_classes = rule.verdict == CLASS and len(table.class_starts) - 1 <= most
    return rule.k == 1 and (rule.verdict < CLASS or few_classes)


@inline
def _prepare(
    table: PackedTable, rule: Rule, shared: Shared, private: Private, matrix: Doubles, alone: bool
) -> None:
    """Project and quantise the table, and choose between the two scans."""
    cloud, notes, rows = shared.cloud, shared.notes, len(table.exact)
    rank, pairs = cloud.tree.rank, _by_pairs(table, rule)
    diagonal = projection.set_weights(table, matrix, rank, cloud.exact_weights)
    long = rows >= _ROWS_PER_AXIS * (rank + 4)
    projection.project(table, cloud, diagonal, long)
    accuracy = quantisation.quantise(cloud, rows, table.tag_mask * verdicts.needs_tags(rule))
    for field in range(len(accuracy)):
        notes[field] = accuracy[field]

    # A thread that is alone can put off the boxes until a row is doubtful, which may be never.
    notes[_DIAGONAL], notes[_BOXED] = diagonal, long or not (pairs and alone)
    if notes[_BOXED]:
        fit_boxes(cloud.tree)
    notes[BY_PAIRS] = pairs and not (long and _boxes_pay(table, rule, shared, private))


@inline
def _boxes_pay(table: PackedTable, rule: Rule, shared: Shared, private: Private) -> bool:
    """Tell from a few panels whether `scan_near` beats `scan_pairs`.

    Work is counted, not timed, so that a matrix always takes the same path.
    """
    count, pairs = (len(table.exact) + LANES - 1) // LANES, shared.cloud.codes.shape[1]
    scored = 0
    for panel in range(count):
        scored += _any_scored(table, panel * LANES)
    # Costs are in multiply-adds of a pair of axes, with what each scan spends around them.
    budget, measured = count * count / 2 * (pairs + 2) / (pairs + 16) / scored, 0
    for trial in range(_TRIAL_PANELS):
        row = (2 * trial + 1) * count // (2 * _TRIAL_PANELS) * LANES
        measured += _list_neighbours(table, rule, shared, private, row)
        if measured > budget * min(trial + 2, _TRIAL_PANELS):
            return False
    return True


@inline
def _any_scored(table: PackedTable, first: int) -> bool:
    scored = False
    for row in range(first, first + LANES):
        scored |= table.scored[row]
    return scored


@routine
def _list_neighbours(
    table: PackedTable, rule: Rule, shared: Shared, private: Private, row: int
) -> int:
    """List a panel's closest friends and then foes, or for a vote its k + 1 closest rows."""
    cloud, walk, lists = shared.cloud, private.walk, private.lists
    accuracy, starts = read_accuracy(shared.notes), table.class_starts
    for place in range(len(lists)):
        store(lists, place * LANES, broadcast(FAR))
    zero, rows = starts[0], starts[-1]
    if verdicts.by_vote(rule):
        return scan_near(
            table, cloud, accuracy, walk, Route(zero, rows, row), verdicts.ANYONE, lists
        )

    first, last = table.members.labels[row], table.members.labels[row + LANES - 1]
    route, friends = Route(starts[first], starts[last + 1], row), verdicts.deciding_ranks(rule.k)[0]
    measured = scan_near(table, cloud, accuracy, walk, route, verdicts.FRIENDS, lists[:friends])
    if rule.verdict == HIT:
        start_beyond(lists[0], lists[1])  # Any foe beyond the friend gives the same verdict.
    # The two routes skip a lone class. They must share no panel, or its rows would count twice.
    before = (starts[first] + LANES - 1) & -LANES if first == last else zero
    after = max(starts[last + 1] & -LANES, before) if first == last else zero
    for route in Route(zero, before, row), Route(after, rows, row):
        measured += scan_near(table, cloud, accuracy, walk, route, verdicts.FOES, lists[friends:])
    return measured


@inline
def _judge(
    table: PackedTable, rule: Rule, shared: Shared, private: Private, start: int, stop: int
) -> None:
    """Give each row the verdict that its bounds prove, and limits for settling it otherwise."""
    closest, lists = private.closest, private.lists
    if not shared.notes[BY_PAIRS]:
        for first in range(start, stop, LANES):
            if _any_scored(table, first):
                _list_neighbours(table, rule, shared, private, first)
                if verdicts.by_vote(rule):
                    _judge_votes(table, rule, shared, first, lists)
                else:
                    friends = verdicts.deciding_ranks(rule.k)[0]
                    _judge_duels(rule, shared, first, lists[friends - 1], lists[rule.k])
                    for lane in range(LANES if rule.k > 1 else 0):
                        if verdicts.hides_twins(lists[:, lane], table.tag_mask, friends):
                            shared.verdicts[first + lane] = np.nan
    elif rule.verdict == CLASS:
        for first in range(start, stop, LANES):
            two_closest_classes(closest, first, table.tag_mask, lists)
            _judge_votes(table, rule, shared, first, lists)
    else:
        _judge_duels(rule, shared, start, closest[0, start:stop], closest[1, start:stop])
    # A mixed row's neighbours differ from fold to fold, which the screen knows nothing of.
    for row in range(start, stop if len(table.members.cell_folds) else start):
        if table.members.folds[row] < NO_FOLD:
            shared.verdicts[row] = np.nan


@routine
def _judge_duels(rule: Rule, shared: Shared, start: int, friends: Integers, foes: Integers) -> None:
    accuracy, stop = read_accuracy(shared.notes), start + len(friends)
    norms, out = shared.cloud.norms[start:stop], shared.verdicts[start:stop]
    friend_limits, foe_limits = shared.limits[0, start:stop], shared.limits[1, start:stop]
    for row in range(len(friends)):
        friend = distance_range(friends[row], norms[row], accuracy)
        foe = distance_range(foes[row], norms[row], accuracy)
        out[row] = verdicts.bounded_duel(rule, friend, foe)
        friend_limits[row], foe_limits[row] = friend[1], foe[1]


@routine
def _judge_votes(
    table: PackedTable, rule: Rule, shared: Shared, first: int, lists: Integers
) -> None:
    accuracy, mask = read_accuracy(shared.notes), table.tag_mask
    for row in range(first, min(first + LANES, len(table.exact))):
        closest, norm = lists[:, row - first], shared.cloud.norms[row]
        sure = verdicts.sure_voters(closest, mask, norm, accuracy)
        shared.verdicts[row] = verdicts.bounded_vote(rule, table.members, row, closest, mask, sure)
        if math.isnan(shared.verdicts[row]):
            limit = distance_range(closest[rule.k - 1], norm, accuracy)[1]
            shared.limits[0, row] = shared.limits[1, row] = limit


@inline
def _settle(
    table: PackedTable, rule: Rule, shared: Shared, private: Private, start: int, stop: int
) -> bool:
    """Give each doubtful row its exact verdict, and tell whether there was time for all."""
    for row in range(start, stop):
        if math.isnan(shared.verdicts[row]) and table.scored[row]:
            if private.found.spent[0] > _MOST_SETTLING:
                return False
            if not shared.notes[_BOXED]:
                fit_boxes(shared.cloud.tree)
                shared.notes[_BOXED] = True
            _settle_row(table, rule, shared, private, row)
    return True


@routine
def _settle_row(table: PackedTable, rule: Rule, shared: Shared, private: Private, row: int) -> None:
    members, found, out = table.members, private.found, shared.verdicts
    for axis in range(len(private.walk.point)):
        private.walk.point[axis] = shared.cloud.tree.points[row // LANES, axis, row % LANES]
    label, cells = members.labels[row], out[len(table.tags) :]
    start, stop = members.cell_starts[row], members.cell_starts[row + 1]
    fold = np.int32(NO_FOLD) if start < stop else members.folds[row]
    count = _nominate(table, rule, shared, private, row, fold)
    ballot = Ballot(found.rows[:count], found.distances[:count], label, fold, private.votes)
    out[row] = 0 if start < stop else _verdict(rule, members, ballot, fold)
    # For a mixed row, one search among all folds serves most cells. The rest get their own.
    for cell in range(start, stop):
        cells[cell] = _verdict(rule, members, ballot, members.cell_folds[cell])
    for cell in range(start, stop):
        if math.isnan(cells[cell]):
            fold = members.cell_folds[cell]
            count = _nominate(table, rule, shared, private, row, fold)
            ballot = Ballot(found.rows[:count], found.distances[:count], label, fold, private.votes)
            cells[cell] = _verdict(rule, members, ballot, fold)


@routine
def _verdict(rule: Rule, members: panels.Members, ballot: Ballot, fold: np.int32) -> float:
    """Judge a row of `fold` from a ballot that was drawn up for that fold, or for none."""
    own = Ballot(ballot.rows, ballot.distances, ballot.label, fold, ballot.votes)
    return verdicts.exact_verdict(rule, members, own, fold == ballot.fold)


@routine
def _nominate(
    table: PackedTable, rule: Rule, shared: Shared, private: Private, row: int, fold: int
) -> int:
    """Find and rank the rows outside a fold that decide a row's verdict, and return their count."""
    cloud, accuracy, starts = shared.cloud, read_accuracy(shared.notes), table.class_starts
    space = Space(table.exact, cloud.exact_weights, shared.notes[_DIAGONAL] != 0)
    label, duel = table.members.labels[row], rule.verdict == CONTRAST
    # Friends come first, since they are likely to be near and so to shorten the reach.
    first, last = starts[label], starts[label + 1]
    routes = Route(first, last, -1), Route(starts[0], first, -1), Route(last, starts[-1], -1)
    growth = np.float64(accuracy.growth)
    slack = np.float64(quantisation.row_slack(cloud.norms[row], accuracy))
    limits = shared.limits[0, row], shared.limits[1, row]
    total = 0
    for side in range(2 if duel else 1):
        k = verdicts.deciding_ranks(rule.k)[side] if duel else rule.k
        limit = limits[side] if duel else min(limits[0], limits[1])
        # The screen's limits hold for the fold that it ruled out, and for none.
        screened = fold == NO_FOLD or fold == table.members.folds[row]
        probe = Probe(np.int64(fold), k, np.float64(limit) if screened else np.inf, growth, slack)
        found, count = exact.found_after(private.found, total), 0
        for part in range(side, 1 if duel and not side else 3):
            walk, route = private.walk, routes[part]
            count = exact.gather(cloud.tree, table.members.folds, probe, walk, route, found, count)
        count = exact.shortlist(probe, found, count)
        if not _rank_roughly(table, rule, probe, found, count):
            count = exact.rank_exactly(space, table.exact[row], k, found, count)
        total += count
    return total


@inline
def _rank_roughly(table: PackedTable, rule: Rule, probe: Probe, found: Found, count: int) -> bool:
    """Put the rows found at their k-th float32 distance, if that cannot change the verdict."""
    distance, rough = math.sqrt(found.least[probe.k - 1]), count == probe.k
    if rule.verdict == CONTRAST:
        error = probe.growth * distance + probe.slack
        rough = count >= probe.k and error < 0.01 * rule.width * distance
    for place in range(count):
        rough &= table.tags[found.rows[place]] != table.tag_mask
        found.distances[place] = (distance / projection.EXACT_TO_SINGLE) ** 2
    return rough and probe.fold != NO_FOLD
