"""The compiled stages that take one matrix from a table to a verdict on each row."""

import numpy as np

from deap_metric.kernels.knn import (
    judging,
    projection,
    quantisation,
    rotation,
    screen,
    sweep,
    verdicts,
)
from deap_metric.kernels.knn.boxes import fit_boxes
from deap_metric.kernels.knn.memory import (
    BOXED,
    CLOSEST,
    DIAGONAL,
    LISTS,
    NEAR,
    SCAN,
    Private,
    Shared,
)
from deap_metric.kernels.knn.panels import NO_FOLD, Doubles, Indices, Integers, PackedTable
from deap_metric.kernels.knn.settling import settle
from deap_metric.kernels.knn.verdicts import ANYONE, CLASS, FOES, FRIENDS, HIT, Rule
from deap_metric.kernels.simd.jit import inline, kernel, routine
from deap_metric.kernels.simd.vector import LANES, take_number

PREPARE, SCAN_PAIRS, JUDGE, SETTLE, COLLECT = 1, 2, 4, 8, 16
ALL_STAGES = PREPARE | SCAN_PAIRS | JUDGE | SETTLE | COLLECT
# With `PREPARE`: unless that chooses `scan_near`, `run_sweep` will follow.
BEFORE_SWEEP = 32

# With fewer rows than this for each axis, and 16 more axes, boxes are not worth a trial.
_ROWS_PER_AXIS = 60
_TRIAL_PANELS = 6
# With more than this many for each axis, and 8 more, pruning gains more than coding directions.
_ROWS_PER_AXIS_FOR_DIRECTIONS = 500
# What each scan spends on two panels besides the multiply-adds, in units of one pair of axes.
_CLOSEST_COST, _LISTS_COST, _NEAR_COST = 2, 12, 12
# What `scan_near` spends on the boxes for one panel, in panels measured.
_WALK_COST = 15
# A sweep spends on one panel about as much as `scan_near` does to measure this many, and one in so
# many of all. Boxes seldom do better with fewer rows than this for each square of an axis.
_SWEEP_COST, _SWEEP_SHARE, _SWEEP_ROWS = 22, 64, 80


@kernel
def run_stages(
    table: PackedTable,
    rule: Rule,
    memory: tuple[Shared, Private],
    matrices: Doubles,
    queue: Indices,
    stages: int,
    span: tuple[int, int],
    slots: Indices,
    out: Doubles,
    taken: Indices,
) -> tuple[int, bool]:
    """Run `stages` for one matrix after another. The middle three cover the rows in `span`.

    ``queue[0]`` is the next matrix that no thread has taken. This thread lists its own in `taken`,
    and `COLLECT` copies each one's verdicts in `slots` to a row of `out`. Return how many it took,
    and whether `SETTLE` had time to finish the last. The stages share this entry, as numba would
    compile the routines anew into each further one.
    """
    (shared, private), (start, stop) = memory, span
    private.found.spent[0] = 0
    for done in range(len(taken)):
        taken[done] = index = take_number(queue)
        if index >= len(matrices):
            return done, True
        if stages & PREPARE:
            _prepare(table, rule, shared, private, matrices[index], stages)
        if stages & SCAN_PAIRS and shared.notes[SCAN] == CLOSEST:
            by_class = rule.verdict == CLASS
            screen.scan_closest(table, shared.cloud, start, stop, by_class, private.closest)
        if stages & SCAN_PAIRS and shared.notes[SCAN] == LISTS:
            friends = 0 if verdicts.by_vote(rule) else verdicts.deciding_ranks(rule.k)[0]
            screen.scan_lists(table, shared.cloud, friends, private.lists)
        if stages & JUDGE:
            _judge(table, rule, shared, private, start, stop)
        if stages & SETTLE and not settle(table, rule, shared, private, start, stop):
            return done + 1, False
        if stages & COLLECT:
            for row in range(len(slots)):
                out[done, row] = shared.verdicts[np.uint64(slots[row])]
    return len(taken), True


@kernel
def run_sweep(
    table: PackedTable, rule: Rule, shared: Shared, private: Private, memory: sweep.Sweep
) -> bool:
    """Do the work of `SCAN_PAIRS` by a sweep, and tell whether that succeeded.

    It is a kernel of its own, so that no one waits for it to compile without a long table.
    """
    rotation.to_principal_axes(shared.cloud, private.frame, shared.notes[DIAGONAL] != 0)
    _encode(table, rule, shared, False)
    if shared.cloud.directions[0]:
        return False
    accuracy = quantisation.read_accuracy(shared.notes)
    return sweep.scan(table, rule, shared.cloud, accuracy, memory, private.closest, private.lists)


@inline
def _prepare(
    table: PackedTable, rule: Rule, shared: Shared, private: Private, matrix: Doubles, stages: int
) -> None:
    """Project and quantise the table, and choose a scan."""
    sweeps = (stages & BEFORE_SWEEP) > 0
    alone = sweeps or stages == ALL_STAGES
    cloud, notes, rows = shared.cloud, shared.notes, len(table.exact)
    rank, pairs, count = cloud.tree.rank, cloud.coded.points.shape[1], (rows + LANES - 1) // LANES
    # Threads cannot share `scan_lists`. `scan_near` gives the very same lists.
    scan = CLOSEST if len(private.closest) else LISTS if alone and len(private.lists) > 1 else NEAR
    # `scan_near` pays if, for each panel that is scored, it measures fewer than this many others.
    scored = 0
    for panel in range(count):
        scored += _any_scored(table, panel * LANES)
    extra = _CLOSEST_COST if scan == CLOSEST else _LISTS_COST
    near_cost = 1.3 * pairs + _NEAR_COST + extra / 2
    budget = count * count / 2 * (pairs + extra) / (scored * near_cost) - _WALK_COST
    scan, long = NEAR if budget >= count else scan, rows >= _ROWS_PER_AXIS * (rank + 16)

    if sweeps:
        scan = CLOSEST if len(private.closest) else LISTS
        budget = min(budget, count * (count / _SWEEP_SHARE + _SWEEP_COST) / scored)
        long &= rows * count >= _SWEEP_ROWS * rank * rank * scored

    notes[DIAGONAL] = diagonal = projection.set_weights(table, matrix, rank, cloud.exact_weights)
    notes[SCAN], notes[BOXED] = scan, not alone
    if sweeps and not long:
        return
    if long and not diagonal:
        rotation.to_triangle(cloud, private.frame)
    else:
        projection.round_weights(cloud.exact_weights, cloud.weights)
    _encode(table, rule, shared, diagonal)
    # A thread that is alone can put off the points' boxes until a row is doubtful.
    if not alone:
        fit_boxes(cloud.tree)
    long &= not cloud.directions[0]
    if long or scan == NEAR:
        fit_boxes(cloud.coded)
    if long and scan != NEAR and _boxes_pay(table, rule, shared, private, budget):
        notes[SCAN] = NEAR


@inline
def _encode(table: PackedTable, rule: Rule, shared: Shared, diagonal: bool) -> None:
    """Project and quantise the table by the cloud's weights, and note the accuracy."""
    projection.project(table, shared.cloud, diagonal)
    one_scale = len(table.exact) > _ROWS_PER_AXIS_FOR_DIRECTIONS * (shared.cloud.tree.rank + 8)
    tag_mask = table.entry_mask * verdicts.needs_tags(rule)
    accuracy = quantisation.quantise(shared.cloud, len(table.exact), tag_mask, one_scale)
    for field in range(len(accuracy)):
        shared.notes[field] = accuracy[field]


@inline
def _boxes_pay(
    table: PackedTable, rule: Rule, shared: Shared, private: Private, budget: float
) -> bool:
    """Tell from a few panels whether `scan_near` stays within its `budget`.

    Work is counted, not timed, so that a matrix always takes the same path.
    """
    count, measured = (len(table.exact) + LANES - 1) // LANES, 0
    for trial in range(_TRIAL_PANELS):
        row = (2 * trial + 1) * count // (2 * _TRIAL_PANELS) * LANES
        measured += _list_near(table, rule, shared, private, row)
        if measured > budget * min(trial + 2.5, _TRIAL_PANELS):
            return False
    return True


@inline
def _any_scored(table: PackedTable, first: int) -> bool:
    scored = False
    for row in range(first, first + LANES):
        scored |= table.scored[row]
    return scored


@routine
def _list_near(table: PackedTable, rule: Rule, shared: Shared, private: Private, row: int) -> int:
    """List a panel's closest friends and then foes, or for a vote its k + 1 closest rows."""
    starts = table.class_starts
    lists, voting, rows = private.lists[0], verdicts.by_vote(rule), starts[-1]
    friends = len(lists) if voting else verdicts.deciding_ranks(rule.k)[0]
    first, last = table.members.labels[row], table.members.labels[row + LANES - 1]
    # The foes' two spans skip a lone class. They must share no panel, or it would count twice.
    before = (starts[first] + LANES - 1) & -LANES if first == last else 0
    after = max(starts[last + 1] & -LANES, before) if first == last else 0
    own = (0, rows) if voting else (starts[first], starts[last + 1])
    spans, measured = (own, (0, before), (after, rows)), 0
    screen.clear(lists)
    for part in range(1 if voting else 3):
        if part == 1 and rule.verdict == HIT:
            screen.start_beyond(lists[0], lists[1])  # Any foe beyond the friend is as good.
        whom = ANYONE if voting else FOES if part else FRIENDS
        best: Integers = lists[friends:] if part else lists[:friends]
        measured += screen.scan_near(
            table, shared.cloud, private.walk, row, spans[part], whom, best
        )
    return measured


@inline
def _judge(
    table: PackedTable, rule: Rule, shared: Shared, private: Private, start: int, stop: int
) -> None:
    scan, closest = shared.notes[SCAN], private.closest
    if scan == CLOSEST and rule.verdict != CLASS:
        friends, foes = closest[0, start:stop], closest[1, start:stop]
        judging.judge_duels(rule.verdict, rule.width, shared, start, friends, foes)
    else:
        for first in range(start, stop, LANES):
            if not _any_scored(table, first):
                continue
            lists = private.lists[first // LANES if scan == LISTS else 0]
            if scan == NEAR:
                _list_near(table, rule, shared, private, first)
            elif scan == CLOSEST:
                screen.two_closest_classes(closest, first, table.tag_mask, lists)
            judging.judge_panel(table, rule, shared, first, lists, private.walk.lanes)
    # A mixed row's neighbours differ from fold to fold, which the screen knows nothing of.
    for row in range(start, stop if len(table.members.cell_folds) else start):
        if table.members.folds[row] < NO_FOLD:
            shared.verdicts[row] = np.nan
