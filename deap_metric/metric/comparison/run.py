"""`compare`: the accuracy that each kind of matrix brings, under an outer cross-validation."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from numpy.typing import ArrayLike

from deap_metric.evolution.seeding import RandomState, resolve_seed
from deap_metric.metric.comparison.execution import run_locally, run_on_cluster
from deap_metric.metric.comparison.folder import Folder, saved_seed
from deap_metric.metric.comparison.holdout import Holdout
from deap_metric.metric.comparison.methods import Resources, check_feasible
from deap_metric.metric.comparison.notes import order_effect, write_notes
from deap_metric.metric.comparison.plan import Plan, Task, default_genomes, method_names
from deap_metric.metric.comparison.results import Comparison, FoldResult, MethodResult
from deap_metric.metric.settings import GASettings, as_settings
from deap_metric.storage import StrPath


def compare(
    X: Any,
    y: ArrayLike,
    genomes: str | Sequence[str] | None = None,
    *,
    k: int = 1,
    cv: Any = 5,
    shuffle: bool = False,
    groups: ArrayLike | None = None,
    test: tuple[Any, ArrayLike] | None = None,
    scale: bool = True,
    settings: GASettings | None = None,
    inner_cv: int | str = 10,
    objective: str = "hits",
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
    X : array or DataFrame of shape (rows, features)
        Categories are encoded and empty cells filled, from each training part alone.
    y : array of shape (rows,)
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
    scale : bool, default True
        Whether to standardise the features on each training part.
    settings : GASettings, optional
        For the thesis's genetic algorithm.
    inner_cv : int or "loo", default 10
        The folds of the fitness, within each training part.
    objective : {"hits", "balanced", "margin"}, default "hits"
        What the thesis's genetic algorithm maximises, and what training fitness measures.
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
    seed = resolve_seed(saved_seed(checkpoint) if random_state is None else random_state)
    settings = as_settings(settings)
    holdout = Holdout.build(
        X, y, groups=groups, test=test, cv=cv, shuffle=shuffle, scale=scale, seed=seed
    )
    notes: list[str] = []
    if genomes is None:
        genomes, notes = default_genomes(len(holdout.labels), len(holdout.fold(0).scales))
    plan = Plan(method_names(genomes), k, inner_cv, objective, settings, patience, max_time, seed)
    check_feasible(holdout, plan, device if scheduler is None else "cpu")
    folder = None if checkpoint is None else Folder(checkpoint, holdout, plan)

    tasks = plan.tasks(len(holdout.splits))
    done = folder.load(tasks) if folder else {}
    if todo := [task for task in tasks if task not in done]:
        with _progress_bar(progress, len(tasks), len(done)) as report:
            resources = Resources(n_jobs, device, folder.path if folder else None, report)
            if scheduler is None:
                finished = run_locally(holdout, plan, todo, resources)
            else:
                finished = run_on_cluster(holdout, plan, todo, device, scheduler)
            with closing(finished):
                for task, result in finished:
                    done[task] = result
                    if folder:
                        folder.save(task, result)
                    report(task, 1.0)
    return _summarise(done, holdout, plan, notes, n_jobs)


def _summarise(
    done: dict[Task, FoldResult], holdout: Holdout, plan: Plan, notes: list[str], n_jobs: int | None
) -> Comparison:
    folds = {
        method: [done[Task(method, number)] for number in range(len(holdout.splits))]
        for method in ("identity", *plan.genomes)
    }
    results = {
        method: MethodResult.summarise(folds[method], folds["identity"], holdout.test_to_train)
        for method in plan.genomes
    }
    effect = order_effect(holdout, plan, [fold.correct for fold in folds["identity"]], n_jobs)
    return Comparison(results, effect, notes + write_notes(holdout, effect), holdout, plan)


@contextmanager
def _progress_bar(shown: bool, total: int, done: int) -> Iterator[Callable[[Task, float], None]]:
    """Yield a function that any thread may tell how far a task has come."""
    if not shown:
        yield lambda task, share: None
        return
    from tqdm.auto import tqdm  # Slow to import.

    shares: dict[Task, float] = {}
    lock = threading.Lock()
    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(total=total, initial=done, bar_format=layout, leave=False) as bar:

        def report(task: Task, share: float) -> None:
            with lock:
                shares[task] = share
                bar.set_description_str(f"{task.method}, fold {task.fold + 1}", refresh=False)
                bar.update(done + sum(shares.values()) - bar.n)

        yield report
