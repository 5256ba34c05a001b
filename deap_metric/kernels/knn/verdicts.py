"""The verdict on a row: from bounds on its distances if they suffice, and else from exact ones.

The tie rule is that of `metric.fitness.vote`. Rows nearer than the k-th distance have a vote each,
and all rows at that distance share the remaining votes equally.

A verdict is NaN, or *doubtful*, while the exact distances could still change it. The GPU compiles
these same routines.
"""

import math
from typing import NamedTuple

import numpy as np

from deap_metric.kernels.knn.panels import Doubles, Indices, Integers, Members
from deap_metric.kernels.knn.quantisation import Accuracy, distance_range
from deap_metric.kernels.simd.jit import inline

Range = tuple[np.float32, np.float32]

# What a verdict is: 1 if the row's class wins outright and else 0; its `contrast`; the class that
# wins; the mean of its neighbours' targets; or the squared error of the shares of the vote.
# From CLASS on they need a vote even at k = 1, and from MEAN on its every share.
HIT, CONTRAST, CLASS, MEAN, BRIER = range(5)
# Whom a search looks for, among the rows of other folds.
FRIENDS, FOES, ANYONE = range(3)
DOUBTFUL = np.float32(np.nan)
# Bounds suffice for a margin when they fix (foe − friend) / (foe + friend) to this share of the
# sigmoid's width at worst. The usual error is tens of times less.
_MARGIN_TOLERANCE = 0.2
_ZERO, _ONE = np.float32(0), np.float32(1)


class Rule(NamedTuple):
    """How a row is judged."""

    k: int
    verdict: int  # one of those above
    width: float  # of the margin's sigmoid, which sets how precise a contrast must be
    class_sizes: Integers  # (folds, classes), for CLASS: the rows of each class outside each fold


class Ballot(NamedTuple):
    """The packed rows that may vote on one row, nearest first, or friends and then foes so."""

    rows: Indices
    distances: Doubles  # squared
    label: np.int32  # of the row that is judged
    fold: np.int32
    votes: Doubles  # (classes,): room for counting


@inline
def by_vote(rule: Rule) -> bool:
    """Tell whether a verdict needs k rows of any class, and not just one friend and one foe."""
    return rule.verdict >= CLASS or (rule.verdict == HIT and rule.k > 1)


@inline
def needs_tags(rule: Rule) -> bool:
    """Tell whether the lists of closest rows must record who those are."""
    return rule.k > 1 or rule.verdict >= CLASS


@inline
def deciding_ranks(k: int) -> tuple[int, int]:
    """Return which friend must be nearer than which foe for friends to hold most of k votes."""
    return k // 2 + 1, (k + 1) // 2


@inline
def bounded_duel(verdict: int, width: float, friend: Range, foe: Range) -> np.float32:
    """Judge a row from the ranges of its deciding friend and foe."""
    spread = (friend[1] - friend[0]) + (foe[1] - foe[0])
    precise = spread < np.float32(_MARGIN_TOLERANCE * width) * (friend[0] + foe[0])
    middle = foe[0] + foe[1]
    estimate = middle / (middle + friend[0] + friend[1])
    hit = _ONE if friend[1] < foe[0] else _ZERO if foe[1] < friend[0] else DOUBTFUL
    smooth = _ZERO if friend[0] == np.inf else estimate if precise else DOUBTFUL
    return hit if verdict == HIT else smooth


@inline
def hides_twins(closest: Integers, mask: int, friend_places: int) -> bool:
    """Tell whether merged twins precede the last friend or foe of a list, and so upset its rank."""
    hidden = False
    for place in range(len(closest) - 1):
        hidden |= place != friend_places - 1 and closest[place] & mask == mask
    return hidden


@inline
def sure_voters(closest: Integers, mask: int, norm: np.float32, accuracy: Accuracy) -> int:
    """Count the rows at the head of a list of the k + 1 closest that surely have a vote each."""
    sure = 0
    while sure < len(closest) - 1 and closest[sure] & mask != mask:
        sure += 1
    outsider = distance_range(closest[sure], norm, accuracy)[0]
    while sure and not distance_range(closest[sure - 1], norm, accuracy)[1] < outsider:
        sure -= 1
    return sure


@inline
def bounded_vote(
    rule: Rule, members: Members, row: int, closest: Integers, mask: int, sure: int
) -> float:
    """Judge a row from the tags of its `sure_voters`, however the other votes may fall."""
    open_votes, total = rule.k - sure, 0.0
    if rule.verdict == MEAN:
        for place in range(sure):
            total += members.totals[closest[place] & mask, 1]
        return np.nan if open_votes else total / rule.k
    label, standing = members.labels[row], (-1, 0.0, 0.0, 0.0)
    for place in range(sure):
        voter, votes = np.int64(closest[place] & mask), 0
        for other in range(sure):
            votes += closest[other] & mask == voter
        standing = _count(rule, standing, voter, float(votes), label, members.folds[row])
        total += votes
    if rule.verdict == BRIER:
        return np.nan if open_votes else _brier(standing[3], total, rule.k)
    return _outcome(rule, standing, label, open_votes)


@inline
def exact_verdict(rule: Rule, members: Members, ballot: Ballot, complete: bool) -> float:
    """Judge a row from exact distances. Unless the ballot is `complete`, it may be too short."""
    if rule.verdict == CONTRAST:
        friend_rank, foe_rank = deciding_ranks(rule.k)
        friend = _last_place(members, ballot, friend_rank, FRIENDS)[0]
        foe = _last_place(members, ballot, foe_rank, FOES)[0]
        if friend + foe == np.inf and not complete:
            return np.nan
        if friend + foe > 0:
            return contrast(math.sqrt(friend), math.sqrt(foe))
        # Among twins distances say nothing, so their numbers stand in.
        edge, seats, tied = 0.0, 1.0, 1.0
    else:
        edge, seats, tied = _last_place(members, ballot, rule.k, ANYONE)
        if edge == np.inf:
            return np.nan

    # Votes are counted in units of 1 / tied, so that they are whole and compare exactly.
    total = 0.0
    for row in ballot.rows:
        ballot.votes[members.labels[row]] = 0
    for place in range(len(ballot.rows)):
        row, distance = ballot.rows[place], ballot.distances[place]
        count, targets = _outside_fold(members, row, ballot.fold)
        share = tied if distance < edge else seats if distance == edge else 0.0
        ballot.votes[members.labels[row]] += share * count
        total += share * targets
    if rule.verdict == MEAN:
        return total / (tied * rule.k)
    standing, squares = (-1, 0.0, 0.0, 0.0), 0.0
    for row in ballot.rows:
        voter = np.int64(members.labels[row])
        votes, ballot.votes[voter] = ballot.votes[voter], 0  # Each class is entered once.
        if votes:
            standing = _count(rule, standing, voter, votes, ballot.label, ballot.fold)
            squares += votes * votes
    if rule.verdict == BRIER:
        return _brier(standing[3], squares, tied * rule.k)
    return _outcome(rule, standing, ballot.label, 0)


@inline
def contrast(friend: float, foe: float) -> float:
    """Return foe / (foe + friend), for distances that are not both zero."""
    return 0.0 if friend == np.inf else 1.0 if foe == np.inf else foe / (foe + friend)


@inline
def _brier(own: float, squares: float, total: float) -> float:
    """Return Σ (share − truth)² from the own class's votes, Σ votes² and Σ votes."""
    return (squares - 2 * own * total + total * total) / (total * total)


# The leading class, its votes, the votes of the runner-up, and those of the judged row's class.
Standing = tuple[int, float, float, float]


@inline
def _count(
    rule: Rule, standing: Standing, voter: int, votes: float, label: int, fold: int
) -> Standing:
    """Enter the votes of one class, which may have been entered before."""
    leader, most, second, own = standing
    own = votes if voter == label else own
    leads = votes > most
    if rule.verdict == CLASS and votes == most and leader >= 0:
        lead = rule.class_sizes[fold, voter] - rule.class_sizes[fold, leader]
        leads = lead > 0 or (lead == 0 and voter < leader)
    if leads:
        return voter, votes, most, own
    return leader, most, second if voter == leader else max(second, votes), own


@inline
def _outcome(rule: Rule, standing: Standing, label: int, open_votes: int) -> float:
    leader, most, second, own = standing
    if rule.verdict == CLASS:
        return float(leader) if most > second + open_votes or not open_votes else np.nan
    rival = second if leader == label else most
    if rule.verdict == CONTRAST:
        return own / (own + rival)
    # A tied vote is a miss.
    return 1.0 if own > rival + open_votes else 0.0 if own + open_votes <= rival else np.nan


@inline
def _last_place(members: Members, ballot: Ballot, k: int, whom: int) -> tuple[float, float, float]:
    """Return the k-th distance, the votes left for the rows at it, and how many those rows are."""
    edge, seats, tied = -1.0, float(k), 0.0
    for place in range(len(ballot.rows)):
        row = ballot.rows[place]
        if whom != ANYONE and (members.labels[row] == ballot.label) != (whom == FRIENDS):
            continue
        if ballot.distances[place] != edge:
            if tied >= seats:
                break
            edge, seats, tied = ballot.distances[place], seats - tied, 0.0
        tied += _outside_fold(members, row, ballot.fold)[0]
    return edge if tied >= seats else np.inf, seats, tied


@inline
def _outside_fold(members: Members, row: int, fold: int) -> tuple[float, float]:
    """Return how many of a packed row's twins lie outside a fold, and the sum of their targets."""
    if members.folds[row] == fold:
        return 0.0, 0.0
    count, targets = members.totals[row, 0], members.totals[row, 1]
    low, high = members.cell_starts[row], members.cell_starts[row + 1]
    while low < high:
        cell = (low + high) >> 1
        if members.cell_folds[cell] == fold:
            return count - members.cell_totals[cell, 0], targets - members.cell_totals[cell, 1]
        low, high = (cell + 1, high) if members.cell_folds[cell] < fold else (low, cell)
    return count, targets
