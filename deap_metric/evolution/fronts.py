"""Several objectives: fronts, NSGA-II's selections, and the hypervolume.

One individual dominates another if it is as good in every objective and better in one. The first
front is those that none dominates, the second those that only the first dominates, and so on.

References
----------
Deb, Pratap, Agarwal and Meyarivan (2002). A fast and elitist multiobjective genetic algorithm:
NSGA-II.
"""

from collections.abc import Sequence
from itertools import compress

import moocore
import numpy as np
from deap import tools
from numpy.typing import NDArray

from deap_metric.evolution.operators import Individual, by_fitness
from deap_metric.evolution.seeding import rng

MAX_FRONT = 1_000
# The work of an exact hypervolume grows exponentially with the number of objectives.
_MOST_EXACT_OBJECTIVES = 4
_DIRECTIONS_SAMPLED = 2**12
_REFERENCE_MARGIN = 0.1


def has_several_objectives(individuals: Sequence[Individual]) -> bool:
    """Tell whether these individuals' fitness has more than one objective."""
    return len(individuals[0].fitness.weights) > 1


def assign_fronts(individuals: Sequence[Individual]) -> None:
    """Give each fitness the number of its `front`, and its `crowding_dist` within that."""
    fronts: dict[int, list[Individual]] = {}
    numbers = moocore.pareto_rank(_losses(individuals)).tolist()
    for individual, number in zip(individuals, numbers, strict=True):
        individual.fitness.front = number
        fronts.setdefault(number, []).append(individual)
    for front in fronts.values():
        tools.emo.assignCrowdingDist(front)


def sel_crowded(individuals: Sequence[Individual], k: int) -> list[Individual]:
    """Select `k` parents by NSGA-II's tournaments of two.

    The entrant on the earlier front wins, and on one front the less crowded does. Unlike DEAP's
    `selTournamentDCD`, it takes a population of any size.
    """
    assign_fronts(individuals)
    return [min(rng.choices(individuals, k=2), key=_standing) for _ in range(k)]


def sel_nsga2(individuals: Sequence[Individual], k: int) -> list[Individual]:
    """Select `k` survivors as DEAP's `selNSGA2` does, but with the fronts sorted in C.

    `eaSimple` asks for as many as there are, where that would choose nothing. It wants parents,
    and gets them from `sel_crowded`.
    """
    if k >= len(individuals):
        return sel_crowded(individuals, k)
    assign_fronts(individuals)
    return sorted(individuals, key=_standing)[:k]


def first_front(individuals: Sequence[Individual]) -> list[Individual]:
    """Return those that none dominates, best first in the first objective.

    Of individuals with equal scores, the earliest stands for all. Past `MAX_FRONT`, the most
    crowded are left out.
    """
    distinct = {by_fitness(individual): individual for individual in reversed(individuals)}
    rivals = list(distinct.values())
    front = list(compress(rivals, moocore.is_nondominated(_losses(rivals))))
    kept = sel_nsga2(front, MAX_FRONT) if len(front) > MAX_FRONT else front
    return sorted(kept, key=by_fitness, reverse=True)


def reference_beyond(individuals: Sequence[Individual]) -> list[float]:
    """Return a point that is worse than all `individuals` by a tenth of each objective's range."""
    values = np.array([individual.fitness.values for individual in individuals])
    signs = np.sign(individuals[0].fitness.weights)
    gains = values[np.isfinite(values).all(axis=1)] * signs
    gains = gains if len(gains) else np.zeros((1, len(signs)))
    ranges = np.ptp(gains, axis=0)
    margins = _REFERENCE_MARGIN * np.where(ranges > 0, ranges, 1.0)
    return ((gains.min(axis=0) - margins) * signs).tolist()


def leads(individuals: Sequence[Individual], reference: Sequence[float]) -> NDArray[np.float64]:
    """Return by how much each individual beats `reference`, in each objective's own units."""
    values = np.array([individual.fitness.values for individual in individuals])
    return (values - reference) * np.sign(individuals[0].fitness.weights)


def hypervolume(individuals: Sequence[Individual], reference: Sequence[float]) -> float:
    """Return the volume of the scores that `individuals` dominate and that beat `reference`.

    With more than four objectives it is an estimate, which is the same for the same scores.
    """
    ahead = leads(individuals, reference)
    losses, origin = -ahead[(ahead > 0).all(axis=1)], np.zeros(len(reference))
    if not len(losses):
        return 0.0
    if len(origin) <= _MOST_EXACT_OBJECTIVES:
        return float(moocore.hypervolume(losses, ref=origin))
    return float(
        moocore.hv_approx(losses, origin, nsamples=_DIRECTIONS_SAMPLED, method="DZ2019-HW")
    )


def _standing(individual: Individual) -> tuple[int, float]:
    return individual.fitness.front, -individual.fitness.crowding_dist


def _losses(individuals: Sequence[Individual]) -> NDArray[np.float64]:
    """Return the scores as moocore takes them: finite, and lower is better."""
    return -np.nan_to_num(np.array(list(map(by_fitness, individuals)), dtype=np.float64))
