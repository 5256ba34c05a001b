"""`compare`: the accuracy that each kind of matrix brings, under an outer cross-validation."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from deap_metric.errors import InputError
from deap_metric.evolution.seeding import RandomState, resolve_seed
from deap_metric.io.columns import Columns
from deap_metric.io.matching import evidence_notes, match_table
from deap_metric.io.roles import make_table
from deap_metric.metric.comparison.execution import run_locally, run_on_cluster
from deap_metric.metric.comparison.folder import Folder
from deap_metric.metric.comparison.holdout import Holdout
from deap_metric.metric.comparison.methods import Report, judge, rehearse
from deap_metric.metric.comparison.plan import BASELINE, Plan, Task, default_genomes, method_names
from deap_metric.metric.comparison.results import Comparison, FoldResult, MethodResult
from deap_metric.metric.problem import Budget
from deap_metric.metric.settings import GASettings, as_settings
from deap_metric.storage import StrPath

# The order of the rows matters if it moves the accuracy by both this share and this many errors.
_LEAST_GAP = 0.03
_LEAST_STANDARD_ERRORS = 2


def compare(
    X: Any,
    y: ArrayLike | None = None,
    genomes: str | Sequence[str] | None = None,
    *,
    k: int = 1,
    cv: Any = 5,
    shuffle: bool = False,
    groups: ArrayLike | None = None,
    test: tuple[Any, ArrayLike | None] | None = None,
    keep: Columns = (),
    scale: bool = True,
    settings: GASettings | None = None,
    inner_cv: int | str = Plan.inner_cv,
    objective: str = Plan.objective,
    patience: int | None = None,
    max_time: float | None = None,
    n_jobs: int | None = None,
    device: str = "cpu",
    scheduler: str | None = None,
    checkpoint: StrPath | None = None,
    progress: bool = False,
    random_state: RandomState = None,
) -> Comparison:
    """Compare distances by the accuracy of k-NN on rows that no search saw.

    Parameters
    ----------
    X : array or DataFrame of shape (rows, features), or Table
        Identifiers are left out, and copies of a row count once. Categories are encoded and empty
        cells filled, from each training fold alone.
    y : array of shape (rows,)
        Not needed with a `Table`, which holds its own.
    genomes : sequence of str, optional
        "identity" is the Euclidean distance; "diagonal", "symmetric" and "full" are the thesis's
        genetic algorithm; "auto" is `EvolvedMetric`; "nca" is scikit-learn's. By default all
        but "nca", less any of the thesis's that would take many minutes on a table of this size.
    k : int, default 1
    cv : int, splitter, fold id of each row, or "loo", default 5
        The outer folds. A count gives stratified folds in row order.
    shuffle : bool, default False
        Whether to shuffle the rows before they are dealt into folds, outer and inner.
    groups : array of shape (rows,), optional
        Rows of one group stay in one fold, outer and inner.
    test : (X, y), optional
        A test set, in place of outer folds.
    keep : iterable of str or int
        Columns that are features although they look like row numbers, names or dates.
    scale : bool, default True
        Whether to standardise the features on each training fold.
    settings : GASettings, optional
        For the thesis's genetic algorithm.
    inner_cv : int or "loo", default 10
        The folds of the fitness, within each training fold.
    objective : str, default "hits"
        What a search maximises, as for `KNNFitness`, and what training fitness measures. While
        this or `inner_cv` has its default value, "auto" uses its own.
    patience, max_time : optional
        Stop each search after this many generations without a new best, or this many seconds.
    n_jobs : int, optional
        Cores in all; by default every one. The result does not depend on it.
    device : {"cpu", "cuda"}, default "cpu"
    scheduler : str, optional
        The address of a Dask scheduler, to run folds and genomes on its workers.
    checkpoint : path-like, optional
        A folder that keeps the work done. If it holds any, the comparison resumes, to the result
        of an unbroken one, and refuses other data or settings.
    progress : bool, default False
        Whether to show a progress bar, on standard error.
    random_state : int, NumPy generator or None

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> table = compare(*load_wine(return_X_y=True), ["identity", "diagonal"], random_state=0)
    >>> round(table["identity"].accuracy, 2)
    0.95
    """
    folder = None if checkpoint is None else Folder(checkpoint)
    seed = resolve_seed(folder.seed if folder and random_state is None else random_state)
    table = test_table = make_table(X, y, groups=groups, keep=keep)
    if table.schema.task == "regression":
        raise InputError("y looks continuous, and k-NN needs classes. Choose another label column.")
    if test is not None:
        if not isinstance(test, tuple | list) or len(test) != 2:
            raise InputError("test is not a pair. Give test=(X_test, y_test).")
        test_table = match_table(*test, table.schema)
    deals_copies = folder is not None and folder.deals_copies
    holdout = Holdout(table, test_table, cv, bool(shuffle), bool(scale), seed, deals_copies)

    # Whoever made a table has already been told what was done to it.
    notes = [] if table is X else list(table.description[1:])
    if genomes is None:
        genomes, left_out = default_genomes(len(table), holdout.width)
        notes += left_out
    plan = Plan(method_names(genomes), k, as_settings(settings), inner_cv, objective)
    budget = Budget(
        patience=patience,
        max_time=max_time,
        n_jobs=n_jobs,
        device=device,
        checkpoint=checkpoint,
        progress=progress,
        random_state=seed,
    )
    done = _run_tasks(holdout, plan, budget, folder, scheduler)

    def folds(method: str) -> list[FoldResult]:
        return [done[Task(method, number)] for number in range(len(holdout.splits))]

    results = {m: MethodResult.summarise(folds(m), folds(BASELINE), holdout) for m in plan.genomes}
    effect = _order_effect(holdout, folds(BASELINE), k, n_jobs)
    return Comparison(results, effect, notes + _notes(holdout, effect), holdout, plan)


def _run_tasks(
    holdout: Holdout, plan: Plan, budget: Budget, folder: Folder | None, scheduler: str | None
) -> dict[Task, FoldResult]:
    """Return the result of every task, running those that `folder` does not hold."""
    shown, budget = budget.progress, replace(budget, progress=False)
    # With a cluster, only its workers need have a GPU.
    here = budget if scheduler is None else replace(budget, device="cpu")
    rehearse(holdout, plan, here)
    tasks, done = plan.tasks(len(holdout.splits)), {}
    if folder:
        limits = {name: getattr(budget, name) for name in ("patience", "max_time", "random_state")}
        folder.claim(asdict(plan) | limits | holdout.fingerprint)
        for task in tasks:
            if learned := folder.load(task):
                done[task] = judge(learned, holdout.fold(task.fold), plan, here)
    if todo := [task for task in tasks if task not in done]:
        with _progress_bar(shown, len(tasks), len(done)) as report:
            if scheduler is None:
                finished = run_locally(holdout, plan, todo, budget, report)
            else:
                finished = run_on_cluster(holdout, plan, todo, budget, scheduler)
            with closing(finished):
                for task, result in finished:
                    done[task] = result
                    if folder:
                        folder.save(task, result)
                    report(task, 1.0)
    return done


@contextmanager
def _progress_bar(shown: bool, total: int, done: int) -> Iterator[Report]:
    """Yield a function that any thread may tell how far a task has come."""
    shares: dict[Task, float] = {}
    lock = threading.Lock()
    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(total=total, initial=done, bar_format=layout, leave=False, disable=not shown) as bar:

        def report(task: Task, share: float) -> None:
            with lock:
                shares[task] = share
                bar.set_description_str(f"{task.method}, fold {task.fold + 1}", refresh=False)
                bar.update(done + sum(shares.values()) - bar.n)

        yield report


def _order_effect(
    holdout: Holdout, baseline: list[FoldResult], k: int, n_jobs: int | None
) -> dict[str, float] | None:
    """Return the Euclidean accuracy in file order and shuffled, if the two differ a lot."""
    if (other := holdout.in_other_order()) is None:
        return None
    ours = [fold.correct for fold in baseline]
    theirs = [
        fold.predict(np.ones(len(fold.feature_names)), k, n_jobs) == fold.test_labels
        for fold in map(other.fold, range(len(other.splits)))
    ]
    # McNemar's standard error: on a small table any two partitions differ by chance.
    hits = holdout.tested[np.concatenate(ours)], other.tested[np.concatenate(theirs)]
    chance = math.sqrt(len(np.setxor1d(*hits))) / len(other.tested)
    first, second = (float(np.mean([fold.mean() for fold in each])) for each in (ours, theirs))
    if abs(first - second) < max(_LEAST_GAP, _LEAST_STANDARD_ERRORS * chance):
        return None
    in_order, shuffled = (second, first) if holdout.shuffle else (first, second)
    return {"file_order": in_order, "shuffled": shuffled}


def _notes(holdout: Holdout, effect: dict[str, float] | None) -> list[str]:
    """Say what a reader of the table must know about the rows and their order."""
    notes = evidence_notes(holdout.table, holdout.test_table if holdout.has_test_set else None)
    if effect:
        notes.append(
            f"Euclidean accuracy is {100 * effect['file_order']:.1f} with folds in file order and "
            f"{100 * effect['shuffled']:.1f} shuffled. If nearby rows share a time, subject or "
            "batch, trust file order; if the file is merely sorted, shuffle."
        )
    strangers = sum(
        np.count_nonzero(~np.isin(holdout.test_labels[test], holdout.labels[train]))
        for train, test in holdout.splits
    )
    if strangers:
        notes.append(
            f"Test rows of a class that their training fold lacks count as misses: {strangers:,}."
        )
    return notes
