"""The genetic algorithm of López Díaz (2010), section 4.1."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deap_metric.evolution.loop import Evolution, evolve
from deap_metric.evolution.operators import cx_one_point, sel_tournament
from deap_metric.evolution.seeding import rng
from deap_metric.metric.axes import symmetric_form
from deap_metric.metric.genomes import MatrixGenome
from deap_metric.metric.problem import Budget, Learned, Problem
from deap_metric.metric.settings import GASettings, as_settings
from deap_metric.metric.toolbox import make_toolbox

__all__ = ["GASettings", "run_thesis_ga"]


def run_thesis_ga(
    X: ArrayLike,
    y: ArrayLike,
    genome: str = "full",
    settings: GASettings | None = None,
    *,
    k: int = 1,
    cv: Any = 10,
    groups: ArrayLike | None = None,
    objective: str = "hits",
    n_components: int | None = None,
    init: ArrayLike | Sequence[ArrayLike] | None = None,
    n_jobs: int | None = None,
    device: str = "cpu",
    **options: Any,
) -> Evolution:
    """Evolve a matrix as the thesis does, stopping early at a perfect score.

    Parents come from probabilistic tournaments, are crossed at one point and mutated by a normal
    step, and then compete with their offspring. The best is always kept.

    Parameters
    ----------
    X, y, genome, k, cv, groups, objective, n_components, init, n_jobs, device
        As for `make_toolbox`. X is not scaled.
    settings : GASettings, optional
    **options
        `patience`, `max_time`, `stats`, `callback`, `progress`, `checkpoint` and `random_state`,
        as for `evolve`.

    Returns
    -------
    Evolution
        `best.matrix` is the fittest matrix ever seen.
    """
    settings = as_settings(settings)
    toolbox = make_toolbox(
        X,
        y,
        genome,
        k=k,
        cv=cv,
        groups=groups,
        objective=objective,
        n_components=n_components,
        init=init,
        sigma=settings.sigma,
        indpb=settings.indpb,
        n_jobs=n_jobs,
        device=device,
    )
    # DEAP's own operators draw from the global generator, which a Dask worker's threads disturb.
    size, chance = settings.tournament_size, settings.win_probability
    toolbox.register("select", sel_tournament, size=size, win_probability=chance)
    toolbox.register("mate", cx_one_point)
    toolbox.register("mutate", mut_gaussian_vectorised, **toolbox.mutate.keywords)
    return evolve(
        toolbox,
        settings.generations,
        population_size=settings.population_size,
        cxpb=settings.cxpb,
        mutpb=settings.mutpb,
        target=toolbox.evaluate.func.perfect,
        **options,
    )


@dataclass(frozen=True)
class ThesisSearch:
    """The thesis's genetic algorithm for one genome, as a `Search`."""

    genome: str
    settings: GASettings

    def __call__(self, problem: Problem, budget: Budget) -> Learned:
        sizes = {"generations": budget.generations, "population_size": budget.population_size}
        run = run_thesis_ga(
            problem.rows,
            problem.targets,
            self.genome,
            replace(self.settings, **{name: n for name, n in sizes.items() if n is not None}),
            k=problem.k,
            cv=10 if problem.cv is None else problem.cv,
            groups=problem.groups,
            objective=problem.objective or "hits",
            n_components=problem.n_components,
            init=[symmetric_form(m) if self.genome == "symmetric" else m for m in problem.init],
            n_jobs=budget.n_jobs,
            device=budget.device,
            patience=budget.patience,
            max_time=budget.max_time,
            callback=budget.callback,
            progress=budget.progress,
            checkpoint=budget.checkpoint,
            random_state=budget.random_state,
        )
        return Learned(run.best.matrix, run.logbook, run.seconds)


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
