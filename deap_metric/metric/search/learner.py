"""The toolbox of the default search."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from deap import base, tools
from numpy.typing import ArrayLike

from deap_metric.evolution.batching import batch_map
from deap_metric.evolution.operators import sel_tournament
from deap_metric.metric.dealing import strata
from deap_metric.metric.problem import Budget, FoldMatrices, Learned, Problem
from deap_metric.metric.search import candidates
from deap_metric.metric.search.held_out import HeldOutFitness
from deap_metric.metric.search.splits import folds_and_blocks, runs, sampled
from deap_metric.parallel import serial_blas
from deap_metric.storage.identity import digest

GENERATIONS, POPULATION_SIZE = 4, 1 + len(candidates.FOUNDERS)


def make_search_toolbox(
    X: ArrayLike,
    y: ArrayLike,
    *,
    k: int = 1,
    cv: Any = None,
    groups: ArrayLike | None = None,
    objective: Any = "margin",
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
    objective : str, cost matrix or callable, default "margin"
        As for `KNNFitness`. With "r2" or "mae", `y` is a number to predict.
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
    problem = Problem.of(
        X, y, groups=groups, cv=cv, k=k, objective=objective, n_components=n_components, init=init
    )
    return _toolbox(problem, Budget(n_jobs=n_jobs, device=device))


def _toolbox(problem: Problem, budget: Budget) -> base.Toolbox:
    fitness = HeldOutFitness(problem, budget)
    euclidean = [fold.normalise(np.diag(fold.start)) for fold in fitness.training_folds]
    starts = [*map(fitness.on_folds, problem.init), np.array(euclidean)]
    toolbox = base.Toolbox()
    toolbox.register("population", candidates.first_population, fitness, starts)
    toolbox.register("evaluate", fitness)
    toolbox.register("map", batch_map)
    toolbox.register("select", sel_tournament, size=4, win_probability=1)
    toolbox.register("mate", tools.cxUniform, indpb=0.5)
    toolbox.register("mutate", candidates.mut_descend, fitness=fitness)
    toolbox.register("vary", candidates.offspring, toolbox=toolbox)
    toolbox.register("survive", candidates.survivors)
    toolbox.register("matrix", candidates.result, fitness=fitness)
    toolbox.register("encode", candidates.Candidate.encode)
    toolbox.register("decode", candidates.Candidate.decode)
    return toolbox


def default_search(problem: Problem, budget: Budget, generations: int = GENERATIONS) -> Learned:
    """Evolve the default toolbox: the `Search` that is called "auto"."""
    toolbox = _toolbox(problem, budget)
    fitness = toolbox.evaluate.func
    fingerprint = _fingerprint(problem) if budget.checkpoint else None
    with serial_blas():
        run = budget.evolve(toolbox, generations, POPULATION_SIZE, fingerprint=fingerprint)
        toolbox.unregister("vary")  # It points back at the toolbox, and would keep the rows alive.
        best = candidates.consensus(run.population, fitness)
        by_fold = FoldMatrices(fitness.fold_matrices(best), fitness.rows, fitness.folds)
        return Learned(fitness.matrix(best), run.logbook, run.seconds, by_fold)


def _fingerprint(problem: Problem) -> dict[str, Any]:
    """Describe the problem, so that a checkpoint can refuse another."""
    # `cv` and `groups` are known by the folds that they make of the whole table.
    labels = strata(problem)
    folds, _ = folds_and_blocks(labels, problem.cv, problem.groups, partial(runs, labels))
    data = digest([problem.rows, problem.targets, folds[sampled(labels)]])
    options = {name: getattr(problem, name) for name in ("k", "objective", "n_components")}
    return {
        "the data": data,
        "weights": problem.weights,
        **options,
        "init": digest(list(problem.init)),
    }
