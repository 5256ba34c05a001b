"""The individuals of the default search, and its operators."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from deap_metric.evolution.operators import FitnessMax
from deap_metric.evolution.seeding import paused_step, rng
from deap_metric.io.scaling import Matrix
from deap_metric.metric.search.fitness import HeldOutFitness
from deap_metric.metric.search.recipes import FOUNDERS, Recipe, bounded, perturbed
from deap_metric.parallel import serial_blas, thread_map
from deap_metric.storage import pack_array, unpack_array

# Mutants were bred to suit the held-out rows, so their scores flatter them.
_FOUNDER_PRIOR = 4


class Candidate(list[float]):
    """The five genes of a `Recipe`, and the `matrices` trained so far, one for each fold."""

    def __init__(self, genes: Iterable[float], matrices: Matrix, mutations: int = 0) -> None:
        super().__init__(genes)
        self.matrices, self.mutations = matrices, mutations
        self.fitness = FitnessMax()

    @property
    def recipe(self) -> Recipe:
        """The genes by name, within their bounds."""
        return bounded(self)

    def encode(self) -> dict[str, Any]:
        """Return what a checkpoint stores."""
        matrices = pack_array(self.matrices)
        return {"genes": list(self), "matrices": matrices, "mutations": self.mutations}

    @classmethod
    def decode(cls, stored: dict[str, Any]) -> Self:
        """Rebuild an individual from a checkpoint."""
        return cls(stored["genes"], unpack_array(stored["matrices"]), stored["mutations"])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Candidate):
            return False
        return super().__eq__(other) and np.array_equal(self.matrices, other.matrices)

    def __ne__(self, other: object) -> bool:
        return not self == other


def founder(fitness: HeldOutFitness, recipe: Recipe, steps: int) -> Candidate:
    """Return an individual whose matrices start from the recipe's whitening and take `steps`."""
    return Candidate(recipe, _trained(fitness, [None] * len(fitness.parts), recipe, steps))


def mut_descend(
    individual: Candidate, fitness: HeldOutFitness, steps: int, sigma: float, swap_rate: float
) -> tuple[Candidate]:
    """Perturb the recipe, then train the matrices further by it.

    With probability `swap_rate` the recipe is first swapped for a founder's, so a lineage can,
    say, drop useless features and then decorrelate the rest.
    """
    recipe = rng.choice(FOUNDERS) if rng.random() < swap_rate else individual.recipe
    individual[:] = recipe = perturbed(recipe, sigma)
    individual.matrices = _trained(fitness, list(individual.matrices), recipe, steps)
    individual.mutations += 1
    return (individual,)


def consensus(population: Sequence[Candidate], fitness: HeldOutFitness) -> Matrix:
    """Return each fold's mean matrix, in which an individual counts by its held-out fitness.

    The weight falls by a factor of e for each standard error below the best. So on a small table,
    where the best may just be lucky, many share in the result, and on a large one few.
    """
    scores = np.array([(one.fitness.values or fitness(one))[0] for one in population])
    best = scores.max()
    error = np.sqrt(max(best * (1 - best), 1e-4) / len(fitness.rows))
    priors = [1 if individual.mutations else _FOUNDER_PRIOR for individual in population]
    weights = priors * np.exp((scores - best) / error)
    return np.average([individual.matrices for individual in population], axis=0, weights=weights)


def _trained(
    fitness: HeldOutFitness, starts: Sequence[Matrix | None], recipe: Recipe, steps: int
) -> Matrix:
    # Seeds are drawn before the threads start, so their number cannot change the result.
    seeds = [rng.getrandbits(32) for _ in starts]

    def train(fold: int) -> Matrix:
        return fitness.parts[fold].train(starts[fold], recipe, steps, seeds[fold])

    with serial_blas(), paused_step():
        return np.array(thread_map(train, range(len(starts)), fitness.n_jobs))
