"""The toolbox of the default search."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from deap import algorithms, base, tools
from numpy.typing import ArrayLike

from deap_metric.evolution.batching import batch_map
from deap_metric.evolution.operators import sel_fittest, sel_tournament
from deap_metric.io.scaling import Matrix
from deap_metric.metric.population import starting_matrices
from deap_metric.metric.problem import Budget, FoldMatrices, Learned, Problem
from deap_metric.metric.search.candidates import Candidate, consensus, founder, mut_descend
from deap_metric.metric.search.fitness import HeldOutFitness
from deap_metric.metric.search.recipes import FOUNDERS, perturbed
from deap_metric.parallel import serial_blas
from deap_metric.storage.identity import digest

POPULATION_SIZE = 1 + len(FOUNDERS)
GENERATIONS = 4

FOUNDER_STEPS = 30
MUTATION_STEPS = 20
_SIGMA = 0.5
_SWAP_RATE = 0.5


def make_search_toolbox(
    X: ArrayLike,
    y: ArrayLike,
    *,
    k: int = 1,
    cv: Any = None,
    groups: ArrayLike | None = None,
    objective: str = "margin",
    n_components: int | None = None,
    init: ArrayLike | Sequence[ArrayLike] | None = None,
    n_jobs: int | None = None,
    device: str = "cpu",
) -> base.Toolbox:
    """Return the toolbox behind `EvolvedMetric`, for `evolve` or for DEAP's own loops.

    Parameters
    ----------
    X : array-like of shape (n, d)
        Raw features.
    y : array-like of shape (n,)
    k : int, default 1
        The neighbours that vote in the fitness.
    cv : int, splitter or array of fold ids, default 4
        An individual holds a matrix for each fold. More than 20 given folds are dealt into four.
    groups : array-like of shape (n,), optional
        Rows of one group neither train nor test one another.
    objective : {"margin", "hits", "balanced"}, default "margin"
    n_components : int, optional
        The rank of the matrices.
    init : matrix or list of matrices, optional
        Matrices for raw rows, which join the first population.
    n_jobs : int, optional
        Threads, each working on a fold. By default all cores.
    device : {"cpu", "cuda"}, default "cpu"
        Where the fitness is scored.

    Returns
    -------
    deap.base.Toolbox
        With `population`, `evaluate`, `map`, `clone`, `select`, `mate` and `mutate`, and with
        `matrix(population)`, which gives the `consensus` as one matrix for raw rows.

    Examples
    --------
    >>> from deap import algorithms
    >>> from sklearn.datasets import load_wine
    >>> toolbox = make_search_toolbox(*load_wine(return_X_y=True))
    >>> population, log = algorithms.eaMuPlusLambda(
    ...     toolbox.population(n=9), toolbox, 9, 4, cxpb=0, mutpb=1, ngen=3, verbose=False
    ... )
    >>> toolbox.matrix(population).shape
    (13, 13)
    """
    fitness = HeldOutFitness(X, y, k, cv, groups, objective, n_components, n_jobs, device)
    toolbox = base.Toolbox()
    toolbox.register("population", _first_population, fitness, _starts(fitness, init))
    toolbox.register("evaluate", fitness)
    toolbox.register("map", batch_map)
    toolbox.register("select", sel_tournament, size=4, win_probability=1)
    toolbox.register("mate", tools.cxUniform, indpb=0.5)
    toolbox.register(
        "mutate",
        mut_descend,
        fitness=fitness,
        steps=MUTATION_STEPS,
        sigma=_SIGMA,
        swap_rate=_SWAP_RATE,
    )
    toolbox.register("vary", _offspring, toolbox=toolbox)
    toolbox.register("survive", _survivors)
    toolbox.register("matrix", _result, fitness=fitness)
    toolbox.register("encode", Candidate.encode)
    toolbox.register("decode", Candidate.decode)
    return toolbox


def default_search(problem: Problem, budget: Budget) -> Learned:
    """Evolve the default toolbox: the `Search` that is called "auto"."""
    toolbox = make_search_toolbox(
        problem.rows,
        problem.targets,
        k=problem.k,
        cv=problem.cv,
        groups=problem.groups,
        objective=problem.objective or "margin",
        n_components=problem.n_components,
        init=problem.init,
        n_jobs=budget.n_jobs,
        device=budget.device,
    )
    fitness = toolbox.evaluate.func
    fingerprint = budget.checkpoint and {
        "the data": digest([problem.rows, problem.targets, fitness.folds]),
        "k": problem.k,
        "objective": problem.objective,
        "n_components": problem.n_components,
        "init": digest(list(problem.init)),
    }
    with serial_blas():
        run = budget.evolve(toolbox, GENERATIONS, POPULATION_SIZE, fingerprint=fingerprint)
        toolbox.unregister("vary")  # It points back at the toolbox, and would keep the rows alive.
        best = consensus(run.population, fitness)
        by_fold = FoldMatrices(fitness.fold_matrices(best), fitness.rows, fitness.folds)
        return Learned(fitness.matrix(best), run.logbook, run.seconds, by_fold)


def _result(population: Sequence[Candidate], fitness: HeldOutFitness) -> Matrix:
    return fitness.matrix(consensus(population, fitness))


def _starts(fitness: HeldOutFitness, init: object) -> list[Matrix]:
    """Return the user's matrices and the one that standardises, as individuals hold them."""
    supplied = starting_matrices(init, len(fitness.scaling.weights))
    euclidean = np.array([part.normalise(np.eye(len(part.basis))) for part in fitness.parts])
    return [*map(fitness.on_parts, supplied), euclidean]


def _first_population(fitness: HeldOutFitness, starts: list[Matrix], n: int) -> list[Candidate]:
    """Return the starting matrices as they are, then the founders, then variations of those."""
    population = [Candidate(FOUNDERS[0], matrices) for matrices in starts[:n]]
    for position in range(n - len(population)):
        recipe = FOUNDERS[position % len(FOUNDERS)]
        if position >= len(FOUNDERS):
            recipe = perturbed(recipe, _SIGMA)
        population.append(founder(fitness, recipe, FOUNDER_STEPS))
    return population


def _offspring(population: Sequence[Candidate], toolbox: base.Toolbox) -> list[Candidate]:
    """Breed half as many mutants as there are founders. Crossover adds no accuracy."""
    size = len(_founders(population) or population)
    parents = toolbox.select(sel_fittest(population, size), max(1, size // 2))
    return algorithms.varAnd(parents, toolbox, cxpb=0, mutpb=1)


def _survivors(individuals: Sequence[Candidate], k: int) -> list[Candidate]:
    """Keep the founders, who share in the result, and as many of the fittest mutants."""
    founders = _founders(individuals)
    mutants = [individual for individual in individuals if individual.mutations]
    return founders + sel_fittest(mutants, len(founders) or k)


def _founders(population: Sequence[Candidate]) -> list[Candidate]:
    return [individual for individual in population if not individual.mutations]
