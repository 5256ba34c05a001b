"""What a row scores: from bounds on its distances if they suffice, and else from exact ones.

A verdict from bounds is `DOUBTFUL` when the exact distances could change it.
"""

import math
from typing import NamedTuple

import numpy as np

from deap_metric.kernels.knn.layout import Doubles, Indices, Integers
from deap_metric.kernels.knn.quantisation import Accuracy, distance_range
from deap_metric.kernels.simd.jit import inline

Range = tuple[np.float32, np.float32]

DOUBTFUL = np.float32(-1)
# Bounds suffice for a margin when they fix (foe − friend) / (foe + friend) to this share of the
# sigmoid's width at worst. The usual error is tens of times less.
_MARGIN_TOLERANCE = 0.2
_MISS, _HIT = np.float32(0), np.float32(1)


class Rule(NamedTuple):
    """How a row is scored."""

    k: int
    smooth: bool  # a margin, in place of a hit or a miss
    width: float  # of the margin's sigmoid


@inline
def by_vote(rule: Rule) -> bool:
    """Tell whether a score needs the labels of k rows, and not just one friend and one foe."""
    return rule.k > 1 and not rule.smooth


@inline
def bounded_hit(friend: Range, foe: Range) -> np.float32:
    """Judge a row under 1-NN from the ranges of its nearest friend and foe."""
    # A tie is a miss, or the zero matrix would score 100%.
    return _HIT if friend[1] < foe[0] else _MISS if foe[1] <= friend[0] else DOUBTFUL


@inline
def bounded_vote(
    closest: Integers, label: int, mask: int, norm: np.float32, accuracy: Accuracy
) -> np.float32:
    """Judge a row from the closeness of its k + 1 closest rows, whose `mask` bits are labels."""
    k = sure = len(closest) - 1
    outsider = distance_range(closest[k], norm, accuracy)[0]
    while sure and not distance_range(closest[sure - 1], norm, accuracy)[1] < outsider:
        sure -= 1
    own = rival = 0
    for place in range(sure):
        voter, votes = closest[place] & mask, 0
        for other in range(place, sure):
            votes += closest[other] & mask == voter
        own += voter == label
        rival = max(rival, 0 if voter == label else votes)
    open_votes = k - sure
    return _HIT if own > rival + open_votes else _MISS if own + open_votes <= rival else DOUBTFUL


@inline
def bounded_contrast(friend: Range, foe: Range, width: float) -> np.float32:
    """Return a row's `contrast` from the ranges of its deciding friend and foe."""
    spread = (friend[1] - friend[0]) + (foe[1] - foe[0])
    precise = spread <= np.float32(_MARGIN_TOLERANCE * width) * (friend[0] + foe[0])
    middle = foe[0] + foe[1]
    estimate = middle / (middle + friend[0] + friend[1])
    return _MISS if friend[0] == np.inf else estimate if precise else DOUBTFUL


@inline
def contrast(friend: float, foe: float) -> float:
    """Return foe / (foe + friend). Like any tie, two rows at distance zero count against it."""
    if foe == 0 or friend == np.inf:
        return 0.0
    return 1.0 if foe == np.inf else foe / (foe + friend)


@inline
def _sigmoid(contrast: float, width: float) -> float:
    """Return the sigmoid of (foe − friend) / (foe + friend) / width."""
    return 1 / (1 + math.exp((1 - 2 * contrast) / width))


@inline
def deciding_ranks(k: int) -> tuple[int, int]:
    """Return which friend must be nearer than which foe for friends to hold most of k votes."""
    return k // 2 + 1, (k + 1) // 2


@inline
def exact_vote(
    rows: Indices,
    distances: Doubles,
    count: int,
    k: int,
    labels: Integers,
    label: int,
    votes: Integers,
) -> bool:
    """Tell whether `label` wins however the ties for the last places are broken.

    `votes` is two rows of zeros, a column for each class, and is left so.
    """
    seats, tied_foes = k, 0
    for place in range(count):
        voter = labels[rows[place]]
        tied = int(count > k and distances[place] == distances[k - 1])
        votes[tied, voter] += 1
        seats -= 1 - tied
        tied_foes += tied * (voter != label)
    own, rival = votes[0, label] + max(seats - tied_foes, 0), 0
    for place in range(count):
        voter = labels[rows[place]]
        if voter != label:
            rival = max(rival, votes[0, voter] + min(seats, votes[1, voter]))
        votes[0, voter] = votes[1, voter] = 0
    return own > rival


@inline
def row_score(verdict: np.float32, smooth: bool, width: float) -> float:
    """Return what a row adds to the objective: 0 or 1, a margin between, or NaN if doubtful."""
    if verdict == DOUBTFUL:
        return np.nan
    if not smooth:
        return np.float64(verdict)
    # The sigmoid is stretched to run from exactly 0 to exactly 1.
    least, most = _sigmoid(0.0, width), _sigmoid(1.0, width)
    return (_sigmoid(np.float64(verdict), width) - least) / (most - least)
