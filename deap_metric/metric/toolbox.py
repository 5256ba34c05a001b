"""A plain DEAP toolbox that evolves a distance matrix."""

import copy
import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from deap import base, tools
from numpy.typing import ArrayLike

from deap_metric.checks import as_features, check_number
from deap_metric.errors import InputError
from deap_metric.evolution.batching import RememberingMap, batch_map
from deap_metric.evolution.fronts import sel_nsga2
from deap_metric.evolution.operators import Individual, cx_one_point, sel_tournament
from deap_metric.evolution.seeding import resolve_seed, seeded
from deap_metric.metric.fitness import KNNFitness
from deap_metric.metric.genomes import MatrixGenome, matrix_of
from deap_metric.metric.population import Species, trial_genes
from deap_metric.metric.problem import Budget, Learned, Problem
from deap_metric.metric.settings import GASettings
from deap_metric.wording import listed

_PROBLEM_OPTIONS = ("k", "cv", "groups", "objective", "n_components")
# The small whole numbers of a toy example look like row numbers.
_FEWEST_ROWS_JUDGED = 20


def make_toolbox(
    X: ArrayLike | None = None,
    y: Any = None,
    genome: str | None = None,
    *,
    k: int = 1,
    cv: Any = 10,
    groups: ArrayLike | None = None,
    objective: Any = "hits",
    n_components: int | None = None,
    init: ArrayLike | Sequence[ArrayLike] | None = None,
    individual: type | None = None,
    decode: Callable[[np.ndarray], ArrayLike] | None = None,
    n_genes: int | None = None,
    fitness: Callable[[Individual], Any] | None = None,
    fitness_weights: Sequence[float] | None = None,
    tournament_size: int = 2,
    win_probability: float = 1.0,
    sigma: float = 0.5,
    indpb: float | None = None,
    n_jobs: int | None = None,
    device: str = "cpu",
) -> base.Toolbox:
    """Return a DEAP toolbox that evolves a matrix M, for k-NN with the distance |M(a − b)|.

    It has `individual`, `population`, `evaluate`, `map`, `clone`, `select`, `mate` and `mutate`.
    Anything can be registered over them. M acts on X as it is given.

    Parameters
    ----------
    X : array or DataFrame of shape (rows, features)
        Finite numbers. M has a column for each of its columns, so none is dropped or encoded,
        and a frame with a column of row numbers or other identifiers is refused.
        It may be left out if both `decode` and `fitness` are given.
    y : array of shape (rows,)
        Classes, or with an objective such as "r2" numbers. Not used if `fitness` is given.
    genome : {"diagonal", "symmetric", "full"}, optional
        By default the genome that `individual` derives from, or else "full".
    k, cv, groups, objective, n_jobs, device
        As for `KNNFitness`, which is the toolbox's `evaluate`. With a list of objectives,
        individuals have a fitness for them all, and `select` is NSGA-II's.
    n_components : int, optional
        The number of rows of a full matrix, to reduce dimension.
    init : matrix or sequence of matrices, optional
        They join the identity and the diagonal that standardises X in the first population.
        One with entries outside [−1, 1] is scaled down, which changes no neighbour.
        With `n_genes` it holds genes instead.
    individual : type, optional
        A class made with `deap.creator`, from one of the genomes or from a list or an array.
        If it has a `matrix` of its own, that is what is scored.
    decode : callable, optional
        An encoding of your own, in place of `genome`. It takes an array of `n_genes` genes in
        [−1, 1], and returns a matrix (r, features), or the entries of a diagonal one.
    n_genes : int, optional
        The number of genes for `decode`, or for an `individual` with a `matrix` of its own.
    fitness : callable, optional
        A fitness of your own, in place of `KNNFitness`. It takes an individual, which has a
        `matrix`, and returns a number or a tuple. It is called once here, to count the objectives.
        If it has a method `batch(individuals)`, that scores each generation.
    fitness_weights : sequence of float, optional
        DEAP's weights: 1 for each objective to maximise, −1 to minimise. By default those of
        `individual`, or else all 1.
    tournament_size : int, default 2
    win_probability : float, default 1
        The probability that the fittest entrant wins. At 1 this is DEAP's `selTournament`;
        0.7 is the thesis's tournament.
    sigma : float, default 0.5
        The standard deviation of `mutGaussian`, after which genes are clipped to [−1, 1].
    indpb : float, optional
        The probability that a mutation changes a gene. By default max(0.1, 1 / genes).

    Returns
    -------
    deap.base.Toolbox

    Examples
    --------
    >>> X, y = [[0, 0], [0, 9], [1, 1], [1, 8]], [0, 0, 1, 1]
    >>> toolbox = make_toolbox(X, y, genome="diagonal", cv="loo")
    >>> toolbox.evaluate(toolbox.individual([1.0, 0.0]))
    (4,)
    """
    settings = GASettings(
        sigma=sigma, indpb=indpb, tournament_size=tournament_size, win_probability=win_probability
    )
    if X is None and not (n_genes and fitness):
        raise InputError("X is missing. Give the rows, or else decode, n_genes and fitness.")
    rows: Any = None if X is None else as_features(X)
    features = None if rows is None else rows.shape[1]
    if decode is None and n_genes is None:
        species = Species.choose(genome, rows.shape[1], n_components, individual)
    else:
        _refuse_unused(
            "decode or n_genes", genome=(genome, None), n_components=(n_components, None)
        )
        species = Species.decoded(decode, n_genes, features, individual)
    if fitness is None:
        problem = Problem.of(rows, y, groups=groups, cv=cv, k=k, objective=objective)
        _refuse_identifiers(X, problem)
        fitness = KNNFitness.from_problem(problem, Budget(n_jobs=n_jobs, device=device))
    else:
        unused = {"k": (k, 1), "cv": (cv, 10), "groups": (groups, None), "device": (device, "cpu")}
        _refuse_unused("fitness", objective=(objective, "hits"), **unused)
    starts = species.starting_genes(rows, init)
    return build_toolbox(fitness, species, starts, settings, fitness_weights)


def build_toolbox(
    fitness: Any,
    species: Species,
    starts: list[np.ndarray],
    settings: GASettings,
    weights: Sequence[float] | None = None,
) -> base.Toolbox:
    """Return the toolbox of `make_toolbox` from its parts. `starts` are the first genes."""
    if not callable(fitness):
        raise InputError(f"fitness is {fitness!r}. Give a function of an individual.")
    # Only our own fitness is known to depend on the matrix alone, and so may be remembered.
    is_ours = type(fitness) is KNNFitness
    trial = species.individual(trial_genes(species.gene_count))
    scores = fitness.perfect if is_ours else fitness(species.as_genome(trial))
    species = _with_weights(species, np.size(scores), weights)
    fits_deap = not species.is_bare and (is_ours or np.ndim(scores) == 1)
    evaluator = fitness if fits_deap else GeneFitness(fitness, species)
    scoring_map = RememberingMap(evaluator, species.key) if is_ours else batch_map

    toolbox = base.Toolbox()
    toolbox.register("individual", species.individual)
    toolbox.register("population", species.population, starts)
    toolbox.register("evaluate", evaluator)
    if species.is_bare or species.shape[0] != species.shape[1]:
        toolbox.register("map", _labelling_map, species, scoring_map)
    else:
        toolbox.register("map", scoring_map)
    toolbox.register("clone", clone)
    size, chance = settings.tournament_size, settings.win_probability
    if len(species.fitness_weights or ()) > 1:
        toolbox.register("select", sel_nsga2)
    elif chance == 1:
        toolbox.register("select", tools.selTournament, tournsize=size)
    else:
        toolbox.register("select", sel_tournament, size=size, win_probability=chance)
    # DEAP's crossover fails on one gene, and corrupts NumPy arrays.
    is_unsafe = species.gene_count == 1 or issubclass(species.individual_class, np.ndarray)
    toolbox.register("mate", cx_one_point if is_unsafe else tools.cxOnePoint)
    indpb = max(0.1, 1 / species.gene_count) if settings.indpb is None else settings.indpb
    toolbox.register("mutate", mut_gaussian_clipped, mu=0.0, sigma=settings.sigma, indpb=indpb)
    return toolbox


@dataclass(frozen=True)
class ToolboxSearch:
    """Any function from rows and targets to a toolbox, as a `Search`.

    What it learns is `toolbox.matrix(population)` if that is registered, and otherwise the matrix
    of the best individual. `settings` gives the rates, and the sizes that the budget leaves open.
    If the function has parameters called `k`, `cv`, `groups`, `objective`, `n_components`, `n_jobs`
    or `device`, it is given those that the problem and the budget settle.
    """

    make: Callable[..., base.Toolbox]
    settings: GASettings

    def __call__(self, problem: Problem, budget: Budget) -> Learned:
        known = {name: getattr(problem, name) for name in _PROBLEM_OPTIONS}
        known |= {"n_jobs": budget.n_jobs, "device": budget.device}
        # What a `functools.partial` has already bound is the user's choice, and stays.
        wanted = inspect.signature(self.make).parameters.keys() - getattr(self.make, "keywords", ())
        options = {name: known[name] for name in wanted & known.keys() if known[name] is not None}
        # Making a toolbox may draw random numbers, as for a strategy's first centre.
        with seeded(resolve_seed(budget.random_state), "toolbox"):
            toolbox = self.make(problem.rows, problem.targets, **options)
        if not isinstance(toolbox, base.Toolbox):
            raise InputError(f"{self.make!r} returned {toolbox!r}. Return a DEAP toolbox.")
        sizes = self.settings.generations, self.settings.population_size
        run = budget.evolve(toolbox, *sizes, cxpb=self.settings.cxpb, mutpb=self.settings.mutpb)
        matrix = (
            toolbox.matrix(run.population) if hasattr(toolbox, "matrix") else matrix_of(run.best)
        )
        return Learned(matrix, run.logbook, run.seconds)


def clone(individual: Individual) -> Individual:
    """Return a deep copy, sparing a genome the bookkeeping of `copy.deepcopy`."""
    if isinstance(individual, MatrixGenome):
        return individual.__deepcopy__({})
    return copy.deepcopy(individual)


def mut_gaussian_clipped(
    individual: Individual, mu: float, sigma: float, indpb: float
) -> tuple[Individual]:
    """Apply DEAP's `mutGaussian`, then clip the genes to [−1, 1]."""
    tools.mutGaussian(individual, mu, sigma, indpb)
    for position in np.flatnonzero(np.abs(individual) > 1).tolist():
        individual[position] = 1.0 if individual[position] > 0 else -1.0
    return (individual,)


@dataclass(frozen=True)
class GeneFitness:
    """Stands between DEAP and a fitness that needs a `matrix`, or that returns a bare number."""

    fitness: Any
    species: Species

    def __call__(self, individual: Individual) -> tuple[float, ...]:
        return _as_tuple(self.fitness(self.species.as_genome(individual)))

    def batch(self, individuals: Sequence[Individual]) -> list[tuple[float, ...]]:
        """Score all individuals, in one call if the fitness can."""
        scores = batch_map(self.fitness, map(self.species.as_genome, individuals))
        return list(map(_as_tuple, scores))


def _as_tuple(scores: Any) -> tuple[float, ...]:
    return tuple(scores) if isinstance(scores, tuple | list) or np.ndim(scores) else (scores,)


def _labelling_map(
    species: Species, scoring_map: Callable, function: Callable, *iterables: Iterable[Any]
) -> list[Any]:
    """Map, having labelled any individuals that were made by their bare class, as CMA-ES does."""

    def label(item: Any) -> Any:
        return species.label(item) if hasattr(item, "fitness") else item

    return scoring_map(function, *(map(label, items) for items in iterables))


def _with_weights(species: Species, objectives: int, given: Sequence[float] | None) -> Species:
    """Give individuals a weight for each objective, unless their class already has them."""
    if given is None:
        own = species.individual_class([0.0]).fitness.weights
        # More weights than objectives are for an `evaluate` that the user will register.
        return (
            species
            if len(own) >= objectives
            else replace(species, fitness_weights=(1.0,) * objectives)
        )
    if np.ndim(given) != 1 or len(given) < objectives or 0 in given:
        raise InputError(
            f"fitness_weights is {given!r}. Give 1 or -1 for each of {objectives} objectives."
        )
    for weight in given:
        check_number("A weight in fitness_weights", weight, -math.inf)
    return replace(species, fitness_weights=tuple(map(float, given)))


def _refuse_unused(replacement: str, **values_and_defaults: tuple[Any, Any]) -> None:
    for name, (value, default) in values_and_defaults.items():
        if type(value) is not type(default) or value != default:
            raise InputError(f"{name} would have no effect beside {replacement}. Leave it out.")


def _refuse_identifiers(X: Any, problem: Problem) -> None:
    """M must fit X as it is given, so such a column cannot be left out as it is elsewhere."""
    if not hasattr(X, "columns") or len(X) < _FEWEST_ROWS_JUDGED:
        return
    # These import pandas, which a toolbox for arrays does without.
    from deap_metric.io.columns import as_columns
    from deap_metric.io.identifiers import find_identifiers

    if found := find_identifiers(as_columns(X), problem.targets):
        raise InputError(
            f"X seems to hold identifiers, in {listed(found)}, from which a search would learn the "
            "order of the rows. Drop them, or give X as an array if they are real features."
        )
