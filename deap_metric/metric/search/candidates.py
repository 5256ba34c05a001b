"""The individuals of the default search, and its operators."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, Self

import numpy as np
from deap import algorithms, base

from deap_metric.evolution.operators import FitnessMax, sel_fittest
from deap_metric.evolution.seeding import paused_step, rng
from deap_metric.io.scaling import Matrix
from deap_metric.kernels.training.descent import Recipe
from deap_metric.metric.search.held_out import HeldOutFitness
from deap_metric.parallel import serial_blas, thread_map
from deap_metric.storage import pack_array, unpack_array

# Each suits another kind of table, and held-out rows decide which kind this is.
FOUNDERS = (
    Recipe(3.0, 0.1, 0.03, 0.5, 0.0),  # smooth classes
    Recipe(1e3, 0.05, 0.003, 0.05, 0.1),  # many weak features
    Recipe(1e3, 0.02, 0.14, 0.1, 0.05),  # useless features
    Recipe(1e-6, 0.25, 0.01, 1.5, 0.0),  # a plain boundary under noise that many features share
    Recipe(0.3, 0.07, 0.003, 0.01, 0.1),  # fine structure
    Recipe(1.0, 0.05, 0.14, 1.5, 0.0),  # noisy labels
    Recipe(1e-6, 0.03, 0.1, 0.03, 0.0),  # a faint signal between near copies of a feature
    Recipe(1e3, 0.03, 0.001, 0.02, 0.0),  # nearly Euclidean
)

FOUNDER_STEPS, MUTATION_STEPS = 30, 20

LEAST = Recipe(1e-9, 1e-3, 1e-3, 1e-3, 0.0)
MOST = Recipe(1e3, 0.5, 0.5, 4.0, 0.3)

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
        """The genes by name. They are clipped here, so DEAP's own operators may change them."""
        return Recipe(*np.clip(self, LEAST, MOST).tolist())

    def encode(self) -> dict[str, Any]:
        """Return what a checkpoint stores."""
        matrices = pack_array(self.matrices)
        return {"genes": list(self), "matrices": matrices, "mutations": self.mutations}

    @classmethod
    def decode(cls, stored: dict[str, Any]) -> Self:
        """Rebuild an individual from a checkpoint."""
        return cls(stored["genes"], unpack_array(stored["matrices"]), stored["mutations"])


def perturbed(recipe: Recipe, sigma: float = 0.5) -> Recipe:
    """Multiply each gene by a log-normal factor."""
    genes = [gene * rng.lognormvariate(0, sigma) for gene in recipe]
    return Recipe(*np.clip(genes, LEAST, MOST).tolist())


def first_population(fitness: HeldOutFitness, starts: list[Matrix], n: int) -> list[Candidate]:
    """Return the starting matrices as they are, then the founders, then variations of those."""
    population = [Candidate(FOUNDERS[0], matrices) for matrices in starts[:n]]
    for position in range(n - len(population)):
        recipe = FOUNDERS[position % len(FOUNDERS)]
        if position >= len(FOUNDERS):
            recipe = perturbed(recipe)
        population.append(founder(fitness, recipe))
    return population


def founder(fitness: HeldOutFitness, recipe: Recipe, steps: int = FOUNDER_STEPS) -> Candidate:
    """Return an individual whose matrices start from the recipe's whitening and take `steps`."""
    return Candidate(recipe, _trained(fitness, [None] * len(fitness.training_folds), recipe, steps))


def mut_descend(
    individual: Candidate,
    fitness: HeldOutFitness,
    steps: int = MUTATION_STEPS,
    swap_rate: float = 0.5,
) -> tuple[Candidate]:
    """Perturb the recipe, then train the matrices further by it.

    With probability `swap_rate` the recipe is first swapped for a founder's, so a lineage can,
    say, drop useless features and then decorrelate the rest.
    """
    recipe = rng.choice(FOUNDERS) if rng.random() < swap_rate else individual.recipe
    individual[:] = recipe = perturbed(recipe)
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
    priors = [1 if individual.mutations else _FOUNDER_PRIOR for individual in population]
    weights = priors * np.exp((scores - best) / fitness.standard_error(best))
    shares = zip(weights / weights.sum(), population, strict=True)
    return reduce(np.add, (share * individual.matrices for share, individual in shares))


def _trained(
    fitness: HeldOutFitness, starts: Sequence[Matrix | None], recipe: Recipe, steps: int
) -> Matrix:
    # Seeds are drawn before the threads start, so their number cannot change the result.
    seeds = [rng.getrandbits(32) for _ in starts]

    def train(fold: int) -> Matrix:
        return fitness.training_folds[fold].train(starts[fold], recipe, steps, seeds[fold])

    with serial_blas(), paused_step():
        return np.array(thread_map(train, range(len(starts)), fitness.n_jobs))


def result(population: Sequence[Candidate], fitness: HeldOutFitness) -> Matrix:
    """Return the `consensus` as one matrix for raw rows."""
    return fitness.matrix(consensus(population, fitness))


def offspring(population: Sequence[Candidate], toolbox: base.Toolbox) -> list[Candidate]:
    """Breed half as many mutants as there are founders. Crossover adds no accuracy."""
    size = len(_founders(population) or population)
    parents = toolbox.select(sel_fittest(population, size), max(1, size // 2))
    return algorithms.varAnd(parents, toolbox, cxpb=0, mutpb=1)


def survivors(individuals: Sequence[Candidate], k: int) -> list[Candidate]:
    """Keep the founders, who share in the result, and as many of the fittest mutants."""
    founders = _founders(individuals)
    mutants = [individual for individual in individuals if individual.mutations]
    return founders + sel_fittest(mutants, len(founders) or k)


def _founders(population: Sequence[Candidate]) -> list[Candidate]:
    return [individual for individual in population if not individual.mutations]
