"""From one comparison's data and plan, or a whole study's, through their tasks to the results."""

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from tqdm.auto import tqdm

from deap_metric.metric.comparison.execution import Work, run_locally, run_on_cluster
from deap_metric.metric.comparison.fingerprints import fingerprint
from deap_metric.metric.comparison.folder import Folder
from deap_metric.metric.comparison.holdout import Holdout
from deap_metric.metric.comparison.notes import notes_on, order_effect
from deap_metric.metric.comparison.plan import Plan, Task
from deap_metric.metric.comparison.results import Comparison, FoldResult, MethodResult
from deap_metric.metric.comparison.tasks import check_ahead, score_fold
from deap_metric.metric.problem import Budget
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
            warnings.filterwarnings("ignore", category=UserWarning, module=r"deap_metric\.")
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
