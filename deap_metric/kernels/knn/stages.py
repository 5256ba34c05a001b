"""The compiled stages that take one matrix from a table to a score for each row."""

import math
from typing import NamedTuple

import numpy as np

from deap_metric.kernels.knn.boxes import Route, Walk, fit_boxes, new_walk
from deap_metric.kernels.knn.exact import (
    Found,
    Probe,
    Space,
    gather,
    new_found,
    rank_exactly,
    shortlist,
)
from deap_metric.kernels.knn.layout import Doubles, Floats, Integers, Table, aligned
from deap_metric.kernels.knn.projection import (
    EXACT_TO_SINGLE,
    Cloud,
    new_cloud,
    project,
    set_weights,
)
from deap_metric.kernels.knn.quantisation import (
    FAR,
    Accuracy,
    distance_range,
    encode,
    read_accuracy,
    row_slack,
)
from deap_metric.kernels.knn.screen import (
    ANYONE,
    FOES,
    FRIENDS,
    label_mask,
    scan_near,
    scan_pairs,
    start_beyond,
)
from deap_metric.kernels.knn.verdicts import (
    DOUBTFUL,
    Rule,
    bounded_contrast,
    bounded_hit,
    bounded_vote,
    by_vote,
    contrast,
    deciding_ranks,
    exact_vote,
    row_score,
)
from deap_metric.kernels.simd.jit import inline, kernel, routine
from deap_metric.kernels.simd.vector import LANES, broadcast, store

PREPARE, SCAN_PAIRS, JUDGE, SETTLE, ADD_UP = 1, 2, 4, 8, 16
ALL_STAGES = PREPARE | SCAN_PAIRS | JUDGE | SETTLE | ADD_UP

# What `PREPARE` leaves in `Shared.notes` for later stages, after the fields of an Accuracy.
_DIAGONAL, BY_PAIRS, _BOXED = range(len(Accuracy._fields), len(Accuracy._fields) + 3)

# With fewer rows than this for each axis, boxes prune too little to be worth a trial.
_ROWS_PER_AXIS = 200
_TRIAL_PANELS = 6
# The float64 multiply-adds after which a call stops settling, so that Ctrl-C is heard.
_MOST_SETTLING = 2 * 10**9


class Shared(NamedTuple):
    """The memory for one matrix, which threads that split its rows share."""

    cloud: Cloud
    notes: Floats
    scores: Floats  # (padded rows,)
    limits: Floats  # (2, padded rows): for a doubtful row, how far to search for friends and foes


class Private(NamedTuple):
    """The memory of one thread."""

    closest: Integers  # (2, padded rows), for `scan_pairs`
    lists: Integers  # (k + 1, LANES), for `scan_near`
    walk: Walk
    found: Found
    votes: Integers  # (2, classes)


def new_memory(table: Table, rule: Rule, rank: int, matrix_rows: int) -> tuple[Shared, Private]:
    """Allocate all that one thread needs for matrices of one shape."""
    rows = len(table.labels)
    shared = Shared(
        new_cloud(table, rank, matrix_rows),
        np.zeros(_BOXED + 1, np.float32),
        np.zeros(rows, np.float32),
        np.zeros((2, rows), np.float32),
    )
    private = Private(
        aligned((2, rows), np.int32),
        aligned((rule.k + 1, LANES), np.int32),
        new_walk(rank),
        new_found(rows, rank, rule.k),
        np.zeros((2, len(table.class_starts) - 1), np.int32),
    )
    return shared, private


@kernel
def run_stages(
    table: Table,
    rule: Rule,
    shared: Shared,
    private: Private,
    matrices: Doubles,
    stages: int,
    start: int,
    stop: int,
    totals: Doubles,
) -> None:
    """Run `stages` for each matrix in turn. The middle three cover rows `start` to `stop`.

    `ADD_UP` writes each matrix's sum of scores in each class to `totals`, or NaN if `SETTLE` ran
    out of time and must be run again. This is the only entry, as numba would compile the routines
    anew into each further one.
    """
    private.found.spent[0] = 0
    for index in range(len(matrices)):
        if stages & PREPARE:
            _prepare(table, rule, shared, private, matrices[index], stages == ALL_STAGES)
        if stages & SCAN_PAIRS and shared.notes[BY_PAIRS]:
            for whom in range(2):
                for row in range(private.closest.shape[1]):
                    private.closest[whom, row] = FAR
            scan_pairs(table, shared.cloud, start, stop, private.closest)
        if stages & JUDGE:
            if shared.notes[BY_PAIRS]:
                friends, foes = private.closest[0, start:stop], private.closest[1, start:stop]
                _judge_friend_and_foe(rule, shared, start, friends, foes)
            else:
                _judge_panels(table, rule, shared, private, start, stop)
        if stages & SETTLE:
            _settle(table, rule, shared, private, start, stop)
        if stages & ADD_UP:
            _add_up(table, rule, shared.scores, totals[index])


@inline
def _prepare(
    table: Table, rule: Rule, shared: Shared, private: Private, matrix: Doubles, alone: bool
) -> None:
    """Project and encode the table, and choose between the two scans."""
    cloud, notes, rows = shared.cloud, shared.notes, len(table.exact)
    rank = cloud.tree.rank
    diagonal = set_weights(table, matrix, rank, cloud.exact_weights)
    long = rows >= _ROWS_PER_AXIS * (rank + 4)
    project(table, cloud, diagonal, long)
    accuracy = encode(cloud, rows, label_mask(table) if by_vote(rule) else 0)
    for field in range(len(accuracy)):
        notes[field] = accuracy[field]

    try_boxes = rule.k > 1 or long
    # A thread that is alone can put off the boxes until a row is doubtful, which may be never.
    notes[_DIAGONAL], notes[_BOXED] = diagonal, try_boxes or not alone
    if notes[_BOXED]:
        fit_boxes(cloud.tree)
    notes[BY_PAIRS] = rule.k == 1 and not (try_boxes and _boxes_pay(table, rule, shared, private))


@inline
def _boxes_pay(table: Table, rule: Rule, shared: Shared, private: Private) -> bool:
    """Tell from a few panels whether `scan_near` beats `scan_pairs`.

    Work is counted, not timed, so that a matrix always takes the same path.
    """
    panels, pairs = (len(table.exact) + LANES - 1) // LANES, shared.cloud.codes.shape[1]
    scored = 0
    for panel in range(panels):
        scored += _any_scored(table, panel * LANES)
    # Costs are in multiply-adds of a pair of axes, with what each scan spends around them.
    budget, measured = panels * panels / 2 * (pairs + 2) / (pairs + 16) / scored, 0
    for trial in range(_TRIAL_PANELS):
        row = (2 * trial + 1) * panels // (2 * _TRIAL_PANELS) * LANES
        measured += _list_neighbours(table, rule, shared, private, row)
        if measured > budget * min(trial + 2, _TRIAL_PANELS):
            return False
    return True


@inline
def _any_scored(table: Table, first: int) -> bool:
    scored = False
    for row in range(first, first + LANES):
        scored |= table.scored[row]
    return scored


@routine
def _list_neighbours(table: Table, rule: Rule, shared: Shared, private: Private, row: int) -> int:
    """List a panel's closest friends and then foes, or for a vote its k + 1 closest rows."""
    cloud, accuracy, walk, lists = (
        shared.cloud,
        read_accuracy(shared.notes),
        private.walk,
        private.lists,
    )
    for place in range(len(lists)):
        store(lists, place * LANES, broadcast(FAR))
    starts = table.class_starts
    zero, rows = starts[0], starts[-1]
    if by_vote(rule):
        return scan_near(table, cloud, accuracy, walk, Route(zero, rows, row), ANYONE, lists)

    first, last, friends = (
        table.labels[row],
        table.labels[row + LANES - 1],
        deciding_ranks(rule.k)[0],
    )
    route = Route(starts[first], starts[last + 1], row)
    measured = scan_near(table, cloud, accuracy, walk, route, FRIENDS, lists[:friends])
    if not rule.smooth:
        start_beyond(lists[0], lists[1])  # Any foe beyond the friend gives the same verdict.
    # The two routes skip a lone class. They must share no panel, or its rows would count twice.
    before = (starts[first] + LANES - 1) & -LANES if first == last else zero
    after = max(starts[last + 1] & -LANES, before) if first == last else zero
    for route in Route(zero, before, row), Route(after, rows, row):
        measured += scan_near(table, cloud, accuracy, walk, route, FOES, lists[friends:])
    return measured


@routine
def _judge_friend_and_foe(
    rule: Rule, shared: Shared, start: int, friends: Integers, foes: Integers
) -> None:
    accuracy, stop = read_accuracy(shared.notes), start + len(friends)
    norms, scores = shared.cloud.norms[start:stop], shared.scores[start:stop]
    friend_limits, foe_limits = shared.limits[0, start:stop], shared.limits[1, start:stop]
    for row in range(len(friends)):
        friend = distance_range(friends[row], norms[row], accuracy)
        foe = distance_range(foes[row], norms[row], accuracy)
        hit, smooth = bounded_hit(friend, foe), bounded_contrast(friend, foe, rule.width)
        scores[row] = smooth if rule.smooth else hit
        friend_limits[row], foe_limits[row] = friend[1], foe[1]


@inline
def _judge_panels(
    table: Table, rule: Rule, shared: Shared, private: Private, start: int, stop: int
) -> None:
    accuracy, mask, lists = read_accuracy(shared.notes), label_mask(table), private.lists
    for first in range(start, stop, LANES):
        if not _any_scored(table, first):
            continue
        _list_neighbours(table, rule, shared, private, first)
        if not by_vote(rule):
            friend = deciding_ranks(rule.k)[0] - 1
            _judge_friend_and_foe(rule, shared, first, lists[friend], lists[rule.k])
            continue
        for row in range(first, first + LANES):
            closest, norm = lists[:, row - first], shared.cloud.norms[row]
            shared.scores[row] = bounded_vote(closest, table.labels[row], mask, norm, accuracy)
            if shared.scores[row] == DOUBTFUL:
                limit = distance_range(closest[rule.k - 1], norm, accuracy)[1]
                shared.limits[0, row] = shared.limits[1, row] = limit


@inline
def _settle(
    table: Table, rule: Rule, shared: Shared, private: Private, start: int, stop: int
) -> None:
    """Give each doubtful row its exact score."""
    for row in range(start, stop):
        if shared.scores[row] == DOUBTFUL and table.scored[row]:
            if private.found.spent[0] > _MOST_SETTLING:
                return
            if not shared.notes[_BOXED]:
                fit_boxes(shared.cloud.tree)
                shared.notes[_BOXED] = True
            shared.scores[row] = _exact_score(table, rule, shared, private, row)


@routine
def _exact_score(table: Table, rule: Rule, shared: Shared, private: Private, row: int) -> float:
    cloud, found, label = shared.cloud, private.found, table.labels[row]
    for axis in range(len(private.walk.point)):
        private.walk.point[axis] = cloud.tree.points[row // LANES, axis, row % LANES]
    space = Space(table.exact, cloud.exact_weights, shared.notes[_DIAGONAL] != 0)
    first, last = table.class_starts[label], table.class_starts[label + 1]
    friends = Route(first, last, -1)
    foes = Route(table.class_starts[0], first, -1), Route(last, len(table.exact), -1)
    near, far, count = shared.limits[0, row], shared.limits[1, row], 0

    friend_rank, foe_rank = deciding_ranks(rule.k) if rule.smooth else (rule.k, rule.k)
    probe = _probe(table, shared, row, friend_rank, near if rule.smooth else min(near, far))
    count = gather(cloud.tree, table.folds, space, probe, private.walk, friends, found, count)
    if rule.smooth:
        friend = _kth_distance(space, probe, found, count, rule.width)
        probe, count = _probe(table, shared, row, foe_rank, far), 0
    for route in foes:
        count = gather(cloud.tree, table.folds, space, probe, private.walk, route, found, count)
    if rule.smooth:
        return contrast(friend, _kth_distance(space, probe, found, count, rule.width))
    count = shortlist(probe, found, count)
    if count > rule.k:
        count = rank_exactly(space, probe.exact, probe.k, found, count)
    won = exact_vote(found.rows, found.distances, count, rule.k, table.labels, label, private.votes)
    return 1.0 if won else 0.0


@inline
def _probe(table: Table, shared: Shared, row: int, k: int, limit: np.float32) -> Probe:
    accuracy = read_accuracy(shared.notes)
    growth, slack = accuracy.growth, row_slack(shared.cloud.norms[row], accuracy)
    bounds = np.float64(growth), np.float64(slack)
    return Probe(table.exact[row], table.folds[row], k, np.float64(limit), np.bool_(True), *bounds)


@routine
def _kth_distance(space: Space, probe: Probe, found: Found, count: int, width: float) -> float:
    """Return the distance of the k-th row found, precisely enough for a margin of `width`."""
    distance = math.sqrt(found.least[probe.k - 1])
    if count < probe.k or probe.growth * distance + probe.slack < 0.01 * width * distance:
        return distance
    rank_exactly(space, probe.exact, probe.k, found, shortlist(probe, found, count))
    return math.sqrt(found.distances[probe.k - 1]) * EXACT_TO_SINGLE


@inline
def _add_up(table: Table, rule: Rule, scores: Floats, totals: Doubles) -> None:
    for label in range(len(totals)):
        total = 0.0
        for row in range(table.class_starts[label], table.class_starts[label + 1]):
            if table.scored[row]:
                total += row_score(scores[row], rule.smooth, rule.width)
        totals[label] = total
