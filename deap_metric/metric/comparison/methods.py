"""Running one method on one fold."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from deap import tools
from numpy.typing import NDArray

from deap_metric.errors import InputError
from deap_metric.evolution.seeding import derive_seed
from deap_metric.evolution.state import Evolution
from deap_metric.kernels.knn.neighbours import kneighbors
from deap_metric.metric.comparison.holdout import Fold, Holdout
from deap_metric.metric.comparison.plan import Plan, Task
from deap_metric.metric.comparison.results import FoldResult
from deap_metric.metric.fitness import KNNFitness
from deap_metric.metric.genomes import GENOMES, DiagonalMatrix, FullMatrix, MatrixGenome
from deap_metric.metric.population import Species
from deap_metric.metric.thesis import run_thesis_ga
from deap_metric.parallel import serial_blas

# scikit-learn's NCA holds several n × n arrays: about 7 GB at this many rows.
MAX_NCA_ROWS = 15_000


@dataclass(frozen=True)
class Resources:
    """How a task runs, which has no bearing on its result.

    Attributes
    ----------
    n_jobs : int or None
        Threads for its kernels.
    device : str
    folder : Path or None
        Where its search keeps a checkpoint.
    on_generation : callable or None
        Told the task and the share of its generations done. It may raise to abandon the task.
    """

    n_jobs: int | None
    device: str
    folder: Path | None = None
    on_generation: Callable[[Task, float], None] | None = None

    def checkpoint(self, task: Task) -> Path | None:
        """Return the path of the checkpoint of the task's search."""
        return self.folder and task.search_checkpoint(self.folder)


def check_feasible(holdout: Holdout, plan: Plan, device: str) -> None:
    """Refuse, before any long work, what a later task would refuse."""
    fold = holdout.fold(0)
    fitness = _fitness(fold, plan, Resources(1, device))
    for genome in set(plan.genomes) & set(GENOMES):
        species = Species.choose(genome, fold.train_rows.shape[1], None, None)
        species.check_population(plan.settings.population_size)
    if "nca" in plan.genomes and holdout.largest_training_part > MAX_NCA_ROWS:
        raise InputError(
            f"nca needs memory for every pair of rows, so its limit is {MAX_NCA_ROWS:,} training "
            f"rows, and here are {holdout.largest_training_part:,}. Leave it out, or take a sample."
        )
    if not set(plan.genomes) <= {"identity"}:
        # Loading or compiling the kernels now keeps that out of the first method's time.
        fitness(DiagonalMatrix(np.ones(len(fold.scales))))
    if "auto" in plan.genomes:
        from deap_metric.metric.estimators.transformer import EvolvedMetric

        EvolvedMetric(generations=0, population_size=2).fit(np.eye(4), [0, 0, 1, 1])
    kneighbors(fold.train_rows, fold.test_rows[:1], plan.k)


def peak_bytes(holdout: Holdout, plan: Plan) -> int:
    """Estimate the memory of the largest task: copies of its rows, pairs or population."""
    rows, features = holdout.largest_training_part, len(holdout.fold(0).scales)
    floats = [8 * rows * features, 4 * rows**2 * ("nca" in plan.genomes)]
    for genome in set(plan.genomes) & set(GENOMES):
        genes = Species.choose(genome, features, None, None).gene_count
        floats.append(6 * plan.settings.population_size * genes)
    return 8 * max(floats)


def run_task(
    holdout: Holdout, plan: Plan, task: Task, resources: Resources
) -> tuple[Task, FoldResult]:
    """Find the task's matrix from the training part alone, and predict the test part with it."""
    fold = holdout.fold(task.fold)
    search = {"identity": _identity, "auto": _auto, "nca": _nca}.get(task.method, _thesis)
    # One BLAS thread a task: no oversubscription, and the same rounding wherever it runs.
    with serial_blas():
        best, logbook, seconds = search(fold, plan, task, resources)
        started = time.perf_counter()
        correct = fold.outcomes(_entries(best), plan.k, resources.n_jobs)
        seconds += time.perf_counter() - started
    fitness = _fitness(fold, plan, resources)
    (score,) = best.fitness.values or fitness(best)
    return task, FoldResult(
        correct, float(score), float(fitness.perfect), seconds, logbook, _entries(best), fold.scales
    )


Found = tuple[MatrixGenome, tools.Logbook, float]


def _identity(fold: Fold, plan: Plan, task: Task, resources: Resources) -> Found:
    return DiagonalMatrix(np.ones(fold.train_rows.shape[1])), tools.Logbook(), 0.0


def _thesis(fold: Fold, plan: Plan, task: Task, resources: Resources) -> Found:
    def watch(run: Evolution) -> None:
        if run.best_generation == run.generation:
            accuracy = float(fold.outcomes(_entries(run.best), plan.k, resources.n_jobs).mean())
        else:
            accuracy = run.logbook[-2]["held_out"]
        run.logbook[-1]["held_out"] = accuracy
        if resources.on_generation:
            resources.on_generation(task, run.generation / (plan.settings.generations + 1))

    run = run_thesis_ga(
        fold.train_rows,
        fold.train_labels,
        task.method,
        plan.settings,
        **_fitness_options(fold, plan, resources),
        patience=plan.patience,
        max_time=plan.max_time,
        callback=watch,
        checkpoint=resources.checkpoint(task),
        random_state=derive_seed(plan.random_state, *task),
    )
    run.logbook.header = list(run.logbook[0])
    return run.best, run.logbook, run.seconds


def _auto(fold: Fold, plan: Plan, task: Task, resources: Resources) -> Found:
    # These import scikit-learn, which is slow.
    from deap_metric.metric.estimators.transformer import EvolvedMetric
    from deap_metric.metric.search.learner import GENERATIONS

    def watch(run: Evolution) -> None:
        if resources.on_generation:
            resources.on_generation(task, run.generation / (GENERATIONS + 1))

    started = time.perf_counter()
    learner = EvolvedMetric(
        n_neighbors=plan.k,
        patience=plan.patience,
        max_time=plan.max_time,
        callback=watch,
        checkpoint=resources.checkpoint(task),
        n_jobs=resources.n_jobs,
        device=resources.device,
        random_state=derive_seed(plan.random_state, *task),
    )
    learner.fit(fold.train_rows, fold.train_labels, groups=fold.train_groups)
    seconds = time.perf_counter() - started
    return FullMatrix.from_matrix(learner.components_), learner.logbook_, seconds


def _nca(fold: Fold, plan: Plan, task: Task, resources: Resources) -> Found:
    from sklearn.neighbors import NeighborhoodComponentsAnalysis

    started = time.perf_counter()
    learner = NeighborhoodComponentsAnalysis(random_state=derive_seed(plan.random_state, *task))
    learner.fit(fold.train_rows, fold.train_labels)
    seconds = time.perf_counter() - started
    return FullMatrix.from_matrix(learner.components_), tools.Logbook(), seconds


def _fitness(fold: Fold, plan: Plan, resources: Resources) -> KNNFitness:
    return KNNFitness(fold.train_rows, fold.train_labels, **_fitness_options(fold, plan, resources))


def _fitness_options(fold: Fold, plan: Plan, resources: Resources) -> dict[str, Any]:
    """Define the fitness once, so that the one searched on is the one reported."""
    return {
        "k": plan.k,
        "cv": plan.inner_cv,
        "groups": fold.train_groups,
        "objective": plan.objective,
        "n_jobs": resources.n_jobs,
        "device": resources.device,
    }


def _entries(genome: MatrixGenome) -> NDArray[np.float64]:
    return np.array(genome) if isinstance(genome, DiagonalMatrix) else genome.matrix
