"""Give rows the verdicts that the screen's bounds prove, and limits for settling the others."""

import numpy as np

from deap_metric.kernels.knn import verdicts
from deap_metric.kernels.knn.memory import Shared
from deap_metric.kernels.knn.panels import Integers, PackedTable, Singles
from deap_metric.kernels.knn.quantisation import distance_range, read_accuracy
from deap_metric.kernels.knn.verdicts import CLASS, HIT, MEAN, Rule
from deap_metric.kernels.simd import vector
from deap_metric.kernels.simd.jit import inline, routine
from deap_metric.kernels.simd.vector import LANES, broadcast, load, maximum, select


@routine
def judge_duels(
    verdict: int, width: float, shared: Shared, start: int, friends: Integers, foes: Integers
) -> None:
    """Judge the rows from `start` by the closeness of their deciding friend and foe."""
    accuracy, stop = read_accuracy(shared.notes), start + len(friends)
    norms, out = shared.cloud.norms[start:stop], shared.verdicts[start:stop]
    friend_limits, foe_limits = shared.limits[0, start:stop], shared.limits[1, start:stop]
    for row in range(len(friends)):
        friend = distance_range(friends[row], norms[row], accuracy)
        foe = distance_range(foes[row], norms[row], accuracy)
        out[row] = verdicts.bounded_duel(verdict, width, friend, foe)
        friend_limits[row], foe_limits[row] = friend[1], foe[1]


@routine
def judge_panel(
    table: PackedTable, rule: Rule, shared: Shared, first: int, lists: Integers, room: Singles
) -> None:
    """Judge the panel at `first` by its lists, which have a vector for each place."""
    mask, out = table.tag_mask, shared.verdicts[first : first + LANES]
    if not verdicts.by_vote(rule):
        friends = verdicts.deciding_ranks(rule.k)[0]
        judge_duels(rule.verdict, rule.width, shared, first, lists[friends - 1], lists[rule.k])
        for lane in range(LANES if rule.k > 1 else 0):
            if verdicts.hides_twins(lists[:, lane], mask, friends):
                out[lane] = np.nan
        return
    # A duel between the k-th row and the next tells whether the first k surely are the voters.
    judge_duels(HIT, rule.width, shared, first, lists[rule.k - 1], lists[rule.k])
    for lane in range(LANES):
        room[lane] = out[lane]
    pending, accuracy = _count_votes(table, rule, first, lists, room), read_accuracy(shared.notes)
    for lane in range(LANES):
        out[lane] = room[lane]
    while pending:
        lane, pending = vector.lowest_bit(pending), pending & (pending - 1)
        row, closest = first + lane, lists[:, lane]
        sure = verdicts.sure_voters(closest, mask, shared.cloud.norms[row], accuracy)
        out[lane] = verdicts.bounded_vote(rule, table.members, row, closest, mask, sure)


@inline
def _count_votes(table: PackedTable, rule: Rule, first: int, lists: Integers, sure: Singles) -> int:
    """Count the plain votes of a whole panel at once, and return the bits of the other rows.

    `sure` comes in as 1 where the voters are sure, and leaves with the verdicts. A vote is plain if
    they are, none of them is merged, and no tie between classes needs breaking.
    """
    if rule.verdict >= MEAN:
        return (1 << LANES) - 1
    zero, one, mask = (
        broadcast(np.int32(0)),
        broadcast(np.int32(1)),
        broadcast(np.int32(table.tag_mask)),
    )
    label, leader = load(table.members.labels, first), zero - one
    own = rival = most = second = merged = zero
    for place in range(rule.k):
        voter, votes = load(lists, place * LANES) & mask, zero
        # Only a class's first voter sees all its votes, but only the greatest count matters.
        for other in range(place, rule.k):
            votes = votes + select((load(lists, other * LANES) & mask) == voter, one, zero)
        merged = select(voter == mask, one, merged)
        own = maximum(own, select(voter == label, votes, zero))
        rival = maximum(rival, select(voter == label, zero, votes))
        second = select(voter == leader, second, maximum(second, vector.minimum(most, votes)))
        leader, most = select(votes > most, voter, leader), maximum(most, votes)
    plain, result = (
        (merged == zero) & (load(sure, 0) == broadcast(1)),
        select(own > rival, one, zero),
    )
    if rule.verdict == CLASS:
        plain, result = plain & (most > second), leader
    vector.store(sure, 0, vector.to_floats(result))
    return ~vector.bits(plain) & ((1 << LANES) - 1)
