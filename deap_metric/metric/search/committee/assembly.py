"""The toolbox of the committee's search, and the run that the estimators make of it."""

import math
from dataclasses import replace
from typing import Any

from deap import base, tools
from numpy.typing import ArrayLike

from deap_metric.io.targets import find_task
from deap_metric.metric.problem import Budget, Learned, Problem
from deap_metric.metric.search.committee import members
from deap_metric.metric.search.committee.distances import is_too_wide_to_bend
from deap_metric.metric.search.committee.model import Committee
from deap_metric.metric.search.committee.trials import Trials
from deap_metric.metric.search.splits import without_copies
from deap_metric.parallel import serial_blas

GENERATIONS, _USUAL_ROWS = 3, 1000


def make_committee_toolbox(
    X: ArrayLike,
    y: ArrayLike,
    *,
    cv: Any = None,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> base.Toolbox:
    """Return the toolbox behind the default predictions, for `evolve` or for DEAP's own loops.

    Parameters
    ----------
    X : array-like of shape (n, d)
        Finite numbers, in any units.
    y : array-like of shape (n,)
        Classes, or a number to predict.
    cv, groups, n_jobs
        As for `make_search_toolbox`.

    Returns
    -------
    deap.base.Toolbox
        With `population`, `evaluate`, `select`, `mate` and `mutate`, and with
        `committee(population)`, which solves the best `Committee` of them on all rows.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> import deap_metric as dm
    >>> X, y = load_wine(return_X_y=True)
    >>> toolbox = make_committee_toolbox(X, y)
    >>> run = dm.evolve(toolbox, generations=2, population_size=2, random_state=0)
    >>> toolbox.committee(run.population).predict(X[:5]).shape
    (5, 3)
    """
    problem = Problem.of(X, y, groups=groups, cv=cv, numeric=find_task(y) == "regression")
    return committee_toolbox(without_copies(problem)[1], None, n_jobs)


def committee_toolbox(
    problem: Problem, learned: Learned | None, n_jobs: int | None
) -> base.Toolbox:
    """Return the toolbox of a problem without copies. A `learned` map founds a member."""
    by_fold = learned.by_fold if learned else None
    matrices = list(by_fold.matrices) if by_fold else []
    trials, toolbox = Trials(problem, n_jobs, by_fold.folds if by_fold else None), base.Toolbox()
    toolbox.register("population", members.first_population, trials, matrices)
    toolbox.register("evaluate", trials)
    toolbox.register("select", members.sel_by_share, trials=trials)
    toolbox.register("mate", tools.cxUniform, indpb=0.5)
    toolbox.register("mutate", members.mut_train, trials=trials, indpb=0.5)
    toolbox.register("vary", members.offspring, toolbox=toolbox)
    toolbox.register("survive", members.survivors, trials=trials)
    toolbox.register("committee", Committee.solve, trials=trials, problem=problem, learned=learned)
    toolbox.register("encode", members.Member.encode)
    toolbox.register("decode", members.Member.decode)
    return toolbox


def evolve_committee(problem: Problem, budget: Budget, learned: Learned) -> Committee:
    """Evolve a committee with what is left of the budget after the linear map was `learned`."""
    assert learned.by_fold is not None
    budget = replace(
        budget,
        max_time=None if budget.max_time is None else max(0, budget.max_time - learned.seconds),
        checkpoint=budget.checkpoint and f"{budget.checkpoint}-committee",
        progress=budget.progress and "Committee",
        callback=None,  # A callback follows one logbook, which is the linear map's.
    )
    # A longer table has more to learn, and less to fear from choosing among many members.
    generations = GENERATIONS + int(math.log2(max(1, len(learned.by_fold.rows) / _USUAL_ROWS)))
    size = 1 + len(members.FOUNDERS)
    with serial_blas():
        toolbox = committee_toolbox(problem, learned, budget.n_jobs)
        if is_too_wide_to_bend(problem.rows):
            generations, size = 0, 1  # Only the member that the linear map founds.
        fingerprint = {"rows": problem.rows, "targets": problem.targets, "matrix": learned.matrix}
        run = budget.evolve(toolbox, generations, size, fingerprint=fingerprint)
        toolbox.unregister("vary")  # It points back at the toolbox, and would keep the rows alive.
        return toolbox.committee(run.population)
