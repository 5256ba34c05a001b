"""A plain DEAP toolbox that evolves a distance matrix."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from deap import base, tools
from numpy.typing import ArrayLike

from deap_metric.evolution.batching import RememberingMap
from deap_metric.evolution.operators import Individual, cx_one_point, sel_tournament
from deap_metric.metric.fitness import KNNFitness
from deap_metric.metric.genomes import MatrixGenome, genome_key
from deap_metric.metric.population import Species, first_population, new_individual, starting_genes
from deap_metric.metric.settings import check_operator_settings


def make_toolbox(
    X: ArrayLike,
    y: ArrayLike,
    genome: str | None = None,
    *,
    k: int = 1,
    cv: Any = 10,
    groups: ArrayLike | None = None,
    objective: str = "hits",
    n_components: int | None = None,
    init: ArrayLike | Sequence[ArrayLike] | None = None,
    individual: type | None = None,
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
    X : array of shape (rows, features)
    y : array of shape (rows,)
    genome : {"diagonal", "symmetric", "full"}, optional
        By default the genome that `individual` derives from, or else "full".
    k, cv, groups, objective, n_jobs, device
        As for `KNNFitness`, which is the toolbox's `evaluate`.
    n_components : int, optional
        The number of rows of a full matrix, to reduce dimension.
    init : matrix or sequence of matrices, optional
        They join the identity and the diagonal that standardises X in the first population.
        One with entries outside [−1, 1] is scaled down, which changes no neighbour.
    individual : type, optional
        A class made with `deap.creator`, from one of the genomes or from a list or an array.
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
    check_operator_settings(sigma, indpb, tournament_size, win_probability)
    fitness = KNNFitness(
        X, y, k=k, cv=cv, groups=groups, objective=objective, n_jobs=n_jobs, device=device
    )
    rows = np.asarray(X, dtype=np.float64)
    species = Species.choose(genome, rows.shape[1], n_components, individual)
    has_matrix = issubclass(species.individual_class, MatrixGenome)
    evaluator = fitness if has_matrix else GeneFitness(fitness, species)

    toolbox = base.Toolbox()
    toolbox.register("individual", new_individual, species)
    toolbox.register("population", first_population, species, starting_genes(species, rows, init))
    toolbox.register("evaluate", evaluator)
    toolbox.register("map", RememberingMap(evaluator, genome_key))
    toolbox.register("clone", clone)
    if win_probability == 1:
        toolbox.register("select", tools.selTournament, tournsize=tournament_size)
    else:
        toolbox.register(
            "select", sel_tournament, size=tournament_size, win_probability=win_probability
        )
    breaks_deaps = species.gene_count == 1 or issubclass(species.individual_class, np.ndarray)
    toolbox.register("mate", cx_one_point if breaks_deaps else tools.cxOnePoint)
    indpb = max(0.1, 1 / species.gene_count) if indpb is None else indpb
    toolbox.register("mutate", mut_gaussian_clipped, mu=0.0, sigma=sigma, indpb=indpb)
    return toolbox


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
    """A `KNNFitness` for individuals that are bare genes, such as a list made with `creator`."""

    fitness: KNNFitness
    species: Species

    def __call__(self, genes: Individual) -> tuple[float, ...]:
        return self.fitness(self.species.as_genome(genes))

    def batch(self, individuals: Sequence[Individual]) -> list[Any]:
        """Score all individuals in one call."""
        return self.fitness.batch([self.species.as_genome(genes) for genes in individuals])
