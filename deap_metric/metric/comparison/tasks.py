"""Running one method on one fold."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from deap_metric.evolution.loop import Evolution
from deap_metric.evolution.seeding import derive_seed
from deap_metric.io.roles import make_table
from deap_metric.metric.catalogue import SEARCHES
from deap_metric.metric.comparison.holdout import Fold, Holdout
from deap_metric.metric.comparison.methods import Fitted, methods_of
from deap_metric.metric.comparison.plan import Plan, Task
from deap_metric.metric.comparison.results import FoldResult
from deap_metric.metric.comparison.scoring import Predictions, Scoring
from deap_metric.metric.fitness import KNNFitness
from deap_metric.metric.genomes import DiagonalMatrix
from deap_metric.metric.problem import Budget
from deap_metric.metric.settings import GASettings
from deap_metric.parallel import serial_blas

Report = Callable[[float], None]
"""Is told the share of a task that is done. It may raise to abandon the task."""

# Past the first many training rows, training fitness is measured on a sample of the second.
_MOST_ROWS_SCORED, _SAMPLE_ROWS = 20_000, 2_000


def check_ahead(holdout: Holdout, plan: Plan, budget: Budget) -> None:
    """Refuse now what a task would refuse later, and keep compiling out of the methods' times."""
    plan.check_size(holdout.most_training_rows, holdout.width)
    truth, classes = holdout.test_labels[holdout.tested], holdout.classes
    alike = np.broadcast_to(1 / max(1, len(classes)), (len(truth), len(classes)))
    plan.scoring.strictly(Predictions(truth, {"predict": truth, "predict_proba": alike}, classes))
    if plan.built_in & set(SEARCHES) - {"identity"}:
        _fitness(holdout.fold(0), plan, budget)
    for name in sorted(plan.built_in - {"identity"}):
        _warm_up(name, holdout.numeric, budget.device)


@cache
def _warm_up(name: str, numeric: bool, device: str) -> None:
    """Run a built-in method briefly on a small table, so that it imports and compiles now."""
    X = np.random.default_rng(0).normal(size=(40, 3))
    table = make_table(X, X[:, 0] if numeric else X[:, 0] > 0)
    fold = Holdout(table, table).fold(0)
    plan = Plan(
        methods_of([name], GASettings(), numeric), 1, Scoring.of(None, numeric), GASettings()
    )
    brief = Budget(generations=0, population_size=2, n_jobs=1, device=device, random_state=0)
    plan.methods[name].fit(fold, plan.problem, brief, plan.scoring)


def run_task(
    holdout: Holdout, plan: Plan, task: Task, budget: Budget, report: Report | None = None
) -> FoldResult:
    """Fit the task's method to the training rows alone, and predict the test rows with it.

    `budget` is the whole comparison's, so its checkpoint is a folder.
    """

    def watch(run: Evolution) -> None:
        if report:
            spent = run.evaluations / budget.max_evaluations if budget.max_evaluations else 0
            report(min(1, max(spent, run.generation / (plan.settings.generations + 1))))

    own = replace(
        budget,
        callback=watch,
        checkpoint=budget.checkpoint and Path(budget.checkpoint, f"{task.stem}-search"),
        random_state=derive_seed(holdout.seed, *task),
    )
    fold = holdout.fold(task.fold)
    # One BLAS thread a task: no oversubscription, and the same rounding wherever it runs.
    with serial_blas():
        started = time.perf_counter()
        fitted = plan.every_method[task.method].fit(fold, plan.problem, own, plan.scoring)
        seconds = max(fitted.seconds, time.perf_counter() - started)
        return score_fold(replace(fitted, seconds=seconds), fold, plan, budget)


def score_fold(fitted: Fitted, fold: Fold, plan: Plan, budget: Budget) -> FoldResult:
    """Score what a method left on a fold's test rows, and a matrix on its training rows too."""
    matrix, score, perfect = fitted.matrix, np.nan, np.nan
    if matrix is not None:
        fitness = _fitness(fold, plan, budget)
        score, *_ = fitness(DiagonalMatrix(matrix) if matrix.ndim == 1 else matrix)
        perfect = np.ravel(fitness.perfect)[0]
    responses = fitted.responses or fold.vote(matrix, plan.k, budget.n_jobs, plan.scoring)
    predictions = fold.predictions(responses)
    return FoldResult(
        predictions=predictions,
        score=plan.scoring(predictions),
        fitness=float(score),
        perfect=float(perfect),
        seconds=fitted.seconds,
        logbook=fitted.logbook,
        entries=matrix,
        weights=fold.scaling.weights,
    )


def _fitness(fold: Fold, plan: Plan, budget: Budget) -> KNNFitness:
    count = len(fold.train_labels)
    sample = np.arange(0, count, count // _SAMPLE_ROWS) if count > _MOST_ROWS_SCORED else None
    return KNNFitness.from_problem(plan.problem(fold), budget, rows=sample)
