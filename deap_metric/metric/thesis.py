"""The genetic algorithm of López Díaz (2010), section 4.1."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from ..evolution.loop import Evolution, evolve
from .settings import GASettings
from .toolbox import make_toolbox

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
    settings = settings or GASettings()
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
        tournament_size=settings.tournament_size,
        win_probability=settings.win_probability,
        sigma=settings.sigma,
        indpb=settings.indpb,
        n_jobs=n_jobs,
        device=device,
    )
    return evolve(
        toolbox,
        settings.generations,
        population_size=settings.population_size,
        cxpb=settings.cxpb,
        mutpb=settings.mutpb,
        target=toolbox.evaluate.func.perfect,
        **options,
    )
