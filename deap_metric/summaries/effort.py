"""Where the default search spends its work.

Work is counted in cells read, not in seconds, so that a seed gives one result on any machine.
Two cores read ten to a hundred billion cells a second.
"""

from itertools import accumulate

import numpy as np
from scipy.special import expit, logit

from deap_metric.errors import InputError
from deap_metric.summaries.scoring import Scorer
from deap_metric.summaries.space import SentenceSpace

_SMALL_WORK, _DEFAULT_WORK, _MOST_WORK = 5e10, 4e11, 1e13
_FOLLOWED_FILTERS = 15_000


def exhaustive_depth(space: SentenceSpace, method: str) -> int:
    """Return the length up to which every filter is to be scored."""
    work = [count * _cost(space) for count in space.filter_counts]
    if method == "auto":
        affordable = sum(cost <= _SMALL_WORK for cost in accumulate(work[1:]))
        return min(max(affordable, 1), space.max_predicates)
    if method == "exhaustive" and sum(work) > _MOST_WORK:
        raise InputError(
            f"Scoring all {space.possible:,} sentences would take too long. "
            "Allow fewer predicates, or use the hybrid search."
        )
    return space.max_predicates if method == "exhaustive" else 0


def follow_synergy(scorer: Scorer, depth: int) -> None:
    """Extend the filters whose share most exceeds what their predicates promise one by one.

    Such a filter may be too weak for any summary, yet one predicate short of a sharp rule.
    """
    space = scorer.space
    base = logit(space.base_rates.clip(0.001, 0.999))
    gains = logit(scorer.single_shares.clip(0.001, 0.999)) - base
    for length in range(depth, space.max_predicates):
        found = sorted(one for one in scorer.scores if len(one.filter) == length)
        if not found:
            return
        _, shares, supports = np.array([scorer.scores[one] for one in found]).T
        claims = np.array([one.summarizer for one in found])
        promised = gains[np.array([one.filter for one in found]), claims[:, None]].sum(axis=1)
        synergy = (shares - expit(base[claims] + promised)) * np.sqrt(supports)
        stems = dict.fromkeys(found[i].filter for i in np.argsort(-synergy, kind="stable"))
        affordable = min(_FOLLOWED_FILTERS, _SMALL_WORK / _cost(space))
        count = max(1, int(affordable / len(space.predicates)))
        scorer.sentences(one for stem in list(stems)[:count] for one in space.extensions(stem))


def is_spent(scorer: Scorer) -> bool:
    """Tell whether the genetic search has done all the work that it may by default."""
    return len(scorer.visited) * _cost(scorer.space) >= _DEFAULT_WORK


def _cost(space: SentenceSpace) -> int:
    """Return the work of one filter. What happens outside the kernels is worth 500 rows."""
    return (len(space.table) + 500) * (len(space.outcomes) + 4)
