"""From one comparison's data and plan, or a whole study's, through their tasks to the results."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from tqdm.auto import tqdm

from deap_metric.errors import DataWarning
from deap_metric.io.roles import make_table, read_dataset
from deap_metric.io.table import Table
from deap_metric.metric.comparison.execution import Work, run_locally, run_on_cluster
from deap_metric.metric.comparison.fingerprints import fingerprint
from deap_metric.metric.comparison.folder import Folder
from deap_metric.metric.comparison.holdout import Holdout
from deap_metric.metric.comparison.notes import notes_on, order_effect
from deap_metric.metric.comparison.plan import Plan, Task, default_genomes
from deap_metric.metric.comparison.results import Comparison, FoldResult, MethodResult
from deap_metric.metric.comparison.tasks import check_ahead, score_fold
from deap_metric.metric.problem import Budget, predicts_numbers
from deap_metric.metric.settings import GASettings
from deap_metric.wording import printable

_LIMITS = ("patience", "max_time", "max_evaluations")


@dataclass(eq=False)
class Job:
    """One comparison in the making. `title` names it among a study's."""

    holdout: Holdout
    plan: Plan
    budget: Budget
    folder: Folder | None
    title: str = ""
    notes: list[str] = field(default_factory=list)
    done: dict[Task, FoldResult] = field(default_factory=dict)

    def resume(self, budget: Budget) -> list[Task]:
        """Take in the tasks that the folder holds, and return the others."""
        holdout, plan = self.holdout, self.plan
        tasks = plan.tasks(len(holdout.splits))
        if self.folder:
            limits = {name: getattr(budget, name) for name in _LIMITS}
            self.folder.claim(plan.fingerprint | limits | holdout.fingerprint)
            for task in tasks:
                if fitted := self.folder.load(task, self._sources[task.method]):
                    self.done[task] = score_fold(fitted, holdout.fold(task.fold), plan, budget)
        return [task for task in tasks if task not in self.done]

    def record(self, task: Task, result: FoldResult) -> None:
        """Keep a finished task."""
        self.done[task] = result
        if self.folder:
            self.folder.save(task, self._sources[task.method], result)

    def comparison(self) -> Comparison:
        """Sum up the finished tasks."""
        holdout, plan = self.holdout, self.plan
        results: dict[str, MethodResult] = {}
        for name in plan.every_method:  # The baseline comes first.
            folds = [self.done[Task(name, number)] for number in range(len(holdout.splits))]
            results[name] = MethodResult.of(
                folds, results.get(plan.baseline), holdout, plan.scoring
            )
        euclidean = [fold.predictions for fold in results[plan.baseline].folds]
        effect = order_effect(holdout, plan.k, self.budget.n_jobs, euclidean)
        shown = {name: results[name] for name in plan.methods}
        return Comparison(shown, effect, self.notes + notes_on(holdout, effect), holdout, plan)

    @cached_property
    def _sources(self) -> dict[str, object]:
        """Describe each method as it was before any ran, unless its name does so."""
        methods = self.plan.every_method.items()
        return {name: None if m.source == name else fingerprint(m.source) for name, m in methods}


@dataclass(frozen=True)
class Request:
    """The arguments that `compare` and `study` share, from which each makes its jobs."""

    methods: Any
    cv: Any
    shuffle: bool
    scale: bool
    k: int | None
    scoring: Any
    settings: GASettings | None
    inner_cv: int | str
    objective: Any
    budget: Budget

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """Pick the fields out of a function's variables."""
        return cls(**{one.name: arguments[one.name] for one in fields(cls)})

    def table(
        self, X: Any, y: Any = None, *, task: str | None = None, **roles: Any
    ) -> tuple[Table, list[str]]:
        """Return the table of a user's data or file, and notes on what was decided about it."""
        if isinstance(X, Table):
            return X, []  # Whoever made it has already been told.
        if task is None and predicts_numbers(self.objective):
            task = "regression"
        if isinstance(X, str | os.PathLike) and y is None:
            table = read_dataset(X, task=task, **roles)
        else:
            table = make_table(X, y, task=task, **roles)
        notes = list(table.description[1:])
        if task is None and table.schema.task == "regression":
            notes.append(
                'y is taken for a number to predict. For classes, pass task="classification".'
            )
        return table, notes

    def job(
        self, table: Table, notes: list[str], test: Any, seed: int, folder: Folder | None
    ) -> Job:
        """Return the comparison of one table at one seed."""
        folding = {"cv": self.cv, "shuffle": bool(self.shuffle), "scale": bool(self.scale)}
        holdout = Holdout.of(
            table, test, **folding, seed=seed, legacy=bool(folder and folder.legacy)
        )
        methods, left_out = self.methods, list[str]()
        if methods is None:
            methods, left_out = default_genomes(len(table), holdout.width)
        plan = Plan.of(
            methods,
            holdout.numeric,
            k=self.k,
            scoring=self.scoring,
            settings=self.settings,
            inner_cv=self.inner_cv,
            objective=self.objective,
        )
        budget = replace(self.budget, checkpoint=folder.path if folder else None)
        return Job(holdout, plan, budget, folder, notes=notes + left_out)


def run_jobs(jobs: Sequence[Job], scheduler: str | None, progress: bool) -> list[Comparison]:
    """Run all the jobs' unfinished tasks as one pool, on this machine or on a Dask cluster."""
    todo: list[tuple[Job, Task]] = []
    for job in jobs:
        # With a cluster, only its workers need have a GPU.
        here = job.budget if scheduler is None else replace(job.budget, device="cpu")
        check_ahead(job.holdout, job.plan, here)
        todo += [(job, task) for task in job.resume(here)]
    if todo:
        work = [Work(job.holdout, job.plan, task, job.budget) for job, task in todo]
        labels = [f"{job.title}{task.method}, fold {task.fold + 1}" for job, task in todo]
        with _progress_bar(progress, labels) as report, warnings.catch_warnings():
            # Our estimators would warn of each fold's rows, as of a category that only it lacks.
            warnings.filterwarnings("ignore", category=DataWarning)
            finished = (
                run_locally(work, report) if scheduler is None else run_on_cluster(work, scheduler)
            )
            with closing(finished):
                for number, result in finished:
                    job, task = todo[number]
                    job.record(task, result)
                    report(number, 1.0)
    return [job.comparison() for job in jobs]


@contextmanager
def _progress_bar(shown: bool, labels: list[str]) -> Iterator[Callable[[int, float], None]]:
    """Yield a function that any thread may tell how far the task of some number has come."""
    shares, lock = np.zeros(len(labels)), threading.Lock()
    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(total=len(labels), bar_format=layout, leave=False, disable=not shown) as bar:

        def report(number: int, share: float) -> None:
            with lock:
                shares[number] = share
                bar.set_description_str(printable(labels[number]), refresh=False)
                bar.update(shares.sum() - bar.n)

        yield report
