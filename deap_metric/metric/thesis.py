"""The genetic algorithm of López Díaz (2010), section 4.1."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deap_metric.evolution.operators import cx_one_point, sel_tournament
from deap_metric.evolution.seeding import rng
from deap_metric.evolution.state import Evolution
from deap_metric.metric.axes import symmetric_form
from deap_metric.metric.fitness import KNNFitness
from deap_metric.metric.genomes import DiagonalMatrix, MatrixGenome
from deap_metric.metric.population import Species
from deap_metric.metric.problem import Budget, Learned, Problem
from deap_metric.metric.settings import GASettings, as_settings
from deap_metric.metric.toolbox import build_toolbox


@dataclass(frozen=True)
class ThesisSearch:
    """The thesis's genetic algorithm for one genome, as a `Search`.

    Parents come from probabilistic tournaments, are crossed at one point and mutated by a normal
    step, and then compete with their offspring. The best is always kept, and a perfect score ends
    the run.

    References
    ----------
    López Díaz (2010), section 4.1.
    """

    genome: str
    settings: GASettings

    def __call__(self, problem: Problem, budget: Budget) -> Learned:
        if self.genome == "symmetric":
            problem = replace(problem, init=tuple(map(symmetric_form, problem.init)))
        first = problem.originals == np.arange(len(problem.rows))
        if problem.weights is None and not first.all():  # Copies of a row count once.
            problem = replace(problem, weights=first * 1.0)
        run = self.evolve(problem, budget)
        # Written out, the diagonal of a wide table would take gigabytes.
        matrix = np.array(run.best) if isinstance(run.best, DiagonalMatrix) else run.best.matrix
        return Learned(matrix, run.logbook, run.seconds)

    def evolve(self, problem: Problem, budget: Budget, **options: Any) -> Evolution:
        """Run the algorithm, with any further `options` of `evolve`, and return the whole run."""
        settings = self.settings
        species = Species.choose(self.genome, problem.rows.shape[1], problem.n_components, None)
        fitness = KNNFitness.from_problem(problem, budget)
        starts = species.starting_genes(problem.rows, problem.init)
        toolbox = build_toolbox(fitness, species, starts, settings)
        # DEAP's operators draw from the global generator, which a Dask worker's threads disturb.
        size, chance = settings.tournament_size, settings.win_probability
        toolbox.register("select", sel_tournament, size=size, win_probability=chance)
        toolbox.register("mate", cx_one_point)
        toolbox.register("mutate", mut_gaussian_vectorised, **toolbox.mutate.keywords)
        options |= {"cxpb": settings.cxpb, "mutpb": settings.mutpb}
        # With several objectives, a perfect first one is not the end.
        options.setdefault("target", None if np.ndim(fitness.perfect) else fitness.perfect)
        return budget.evolve(toolbox, settings.generations, settings.population_size, **options)


def run_thesis_ga(
    X: ArrayLike,
    y: ArrayLike,
    genome: str = "full",
    settings: GASettings | None = None,
    **options: Any,
) -> Evolution:
    """Evolve a matrix as the thesis does, stopping early at a perfect score.

    Parameters
    ----------
    X, y, genome
        As for `make_toolbox`. X is not scaled.
    settings : GASettings, optional
    **options
        `k`, `cv`, `groups`, `objective`, `n_components`, `init`, `n_jobs` and `device`, as for
        `make_toolbox`. `patience`, `max_time`, `stats`, `callback`, `progress`, `checkpoint` and
        `random_state`, as for `evolve`.

    Returns
    -------
    Evolution
        `best.matrix` is the fittest matrix ever seen.
    """
    problem, budget = Problem.of(X, y, **_take(options, Problem)), Budget(**_take(options, Budget))
    return ThesisSearch(genome, as_settings(settings)).evolve(problem, budget, **options)


def _take(options: dict[str, Any], kind: type) -> dict[str, Any]:
    """Remove and return those of `options` that are fields of the dataclass `kind`."""
    return {field.name: options.pop(field.name) for field in fields(kind) if field.name in options}


def mut_gaussian_vectorised(
    individual: MatrixGenome, mu: float, sigma: float, indpb: float
) -> tuple[MatrixGenome]:
    """Mutate as the toolbox does, in distribution, but without a Python step for each gene.

    On a large matrix that loop takes as long as scoring.
    """
    genes, generator = np.frombuffer(individual), rng.numpy()
    (chosen,) = (generator.random(len(genes)) < indpb).nonzero()
    moved = genes[chosen] + generator.normal(mu, sigma, len(chosen))
    genes[chosen] = np.minimum(np.maximum(moved, -1.0), 1.0)
    return (individual,)
