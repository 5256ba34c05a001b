"""Running one method on one fold."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from deap_metric.evolution.loop import Evolution
from deap_metric.evolution.seeding import derive_seed, resolve_seed
from deap_metric.metric.catalogue import search_named
from deap_metric.metric.comparison.holdout import Fold, Holdout
from deap_metric.metric.comparison.plan import Plan, Task
from deap_metric.metric.comparison.results import FoldResult
from deap_metric.metric.fitness import KNNFitness
from deap_metric.metric.genomes import DiagonalMatrix, MatrixGenome
from deap_metric.metric.problem import Budget, Learned, Problem
from deap_metric.parallel import serial_blas

Report = Callable[[Task, float], None]
"""Is told a task and the share of it that is done. It may raise to abandon the task."""


def rehearse(holdout: Holdout, plan: Plan, budget: Budget) -> None:
    """Refuse now what a task would refuse later, and keep compiling out of the methods' times."""
    plan.check_size(holdout.most_training_rows, holdout.width)
    fold = holdout.fold(0)
    KNNFitness.from_problem(plan.problem(fold), budget)
    replace(fold, raw_test=fold.raw_test[:1]).predict(np.ones(holdout.width), plan.k, 1)
    brief = replace(budget, generations=0, population_size=2, checkpoint=None)
    for name in plan.genomes:
        search_named(name)(Problem.of(np.eye(4), [0, 0, 1, 1]), brief)


def run_task(
    holdout: Holdout, plan: Plan, task: Task, budget: Budget, report: Report | None = None
) -> tuple[Task, FoldResult]:
    """Learn the task's matrix from the training rows alone, and predict the test rows with it.

    `budget` is the whole comparison's, so its checkpoint is a folder.
    """
    fold = holdout.fold(task.fold)

    def watch(run: Evolution) -> None:
        if isinstance(run.best, MatrixGenome):
            _log_held_out(run, fold, plan.k, budget.n_jobs)
        if report:
            report(task, min(1, run.generation / (plan.settings.generations + 1)))

    own = replace(
        budget,
        callback=watch,
        checkpoint=budget.checkpoint and Path(budget.checkpoint, task.search_file),
        random_state=derive_seed(resolve_seed(budget.random_state), *task),
    )
    search, problem = search_named(task.method, plan.settings), plan.problem(fold)
    # One BLAS thread a task: no oversubscription, and the same rounding wherever it runs.
    with serial_blas():
        started = time.perf_counter()
        learned = search(problem, own)
        seconds = max(learned.seconds, time.perf_counter() - started)
        result = judge(replace(learned, seconds=seconds), fold, plan, budget)
    return task, result


def judge(learned: Learned, fold: Fold, plan: Plan, budget: Budget) -> FoldResult:
    """Score a matrix on a fold's test rows, and on the rows that it was learned from."""
    matrix = learned.matrix
    fitness = KNNFitness.from_problem(plan.problem(fold), budget)
    (score,) = fitness(DiagonalMatrix(matrix) if matrix.ndim == 1 else matrix)
    return FoldResult(
        correct=fold.predict(matrix, plan.k, budget.n_jobs) == fold.test_labels,
        fitness=float(score),
        perfect=float(fitness.perfect),
        seconds=learned.seconds,
        logbook=learned.logbook,
        entries=matrix,
        weights=fold.scaling.weights,
    )


def _log_held_out(run: Evolution, fold: Fold, k: int, n_jobs: int | None) -> None:
    """Add the test accuracy of the best so far to the logbook, which no search reads."""
    log, best = run.logbook, run.best
    if run.best_generation == run.generation:
        matrix = np.array(best) if isinstance(best, DiagonalMatrix) else best.matrix
        log[-1]["held_out"] = float(np.mean(fold.predict(matrix, k, n_jobs) == fold.test_labels))
    else:
        log[-1]["held_out"] = log[-2]["held_out"]
    log.header = list(log[0])
