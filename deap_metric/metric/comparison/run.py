"""`compare`: how well each method predicts, under an outer cross-validation."""

from typing import Any

from numpy.typing import ArrayLike

from deap_metric.errors import InputError
from deap_metric.evolution.seeding import RandomState, resolve_seed
from deap_metric.io.columns import Columns
from deap_metric.metric.comparison.folder import Folder
from deap_metric.metric.comparison.jobs import Request, run_jobs
from deap_metric.metric.comparison.plan import Plan
from deap_metric.metric.comparison.results import Comparison
from deap_metric.metric.problem import Budget
from deap_metric.metric.settings import GASettings
from deap_metric.storage import StrPath


def compare(
    X: Any,
    y: ArrayLike | None = None,
    methods: Any = None,
    *,
    genomes: Any = None,
    scoring: Any = None,
    task: str | None = None,
    k: int | None = None,
    cv: Any = 5,
    shuffle: bool = False,
    groups: ArrayLike | None = None,
    test: tuple[Any, ...] | None = None,
    keep: Columns | bool = (),
    scale: bool = True,
    settings: GASettings | None = None,
    inner_cv: int | str = Plan.inner_cv,
    objective: Any = Plan.objective,
    patience: int | None = None,
    max_time: float | None = None,
    max_evaluations: int | None = None,
    n_jobs: int | None = None,
    device: str = "cpu",
    scheduler: str | None = None,
    checkpoint: StrPath | None = None,
    progress: bool = False,
    random_state: RandomState = None,
) -> Comparison:
    """Compare distances for k-NN, and any other method, on rows that none of them saw.

    Parameters
    ----------
    X : array or DataFrame of shape (rows, features), a file's path, or Table
        Identifiers are left out, and copies of a row count once. Categories are encoded and empty
        cells filled, from each training fold alone.
    y : array of shape (rows,)
        Classes, or numbers to predict. Not needed with a file or a `Table`, which hold their own.
    methods : list of names, or dict of methods by name, optional
        A method is one of these:

        - A built-in name. "identity" is the Euclidean distance; "diagonal", "symmetric" and "full"
          are the thesis's genetic algorithm; "auto" is `EvolvedMetric`; "nca" is scikit-learn's.
          "guess" is the commonest class or the mean, "model" is our default estimator, and
          "forest" and "boosting" are scikit-learn's.
        - A function of the scaled training rows and their targets, which returns a DEAP toolbox.
          It is also given `k`, `groups`, `cv`, `objective`, `n_jobs` or `device` if it names them.
        - A scikit-learn estimator. One that only transforms is followed by k-NN.

        By default "identity" to "auto", less any that would take many minutes on this table.
    genomes
        Another name for `methods`.
    scoring : str or callable, optional
        The name of a scikit-learn scorer, a scorer, or ``f(y_true, y_pred)``, of which more is
        better. By default accuracy, or R² for a number.
    task : {"classification", "regression"}, optional
        By default the values of y decide.
    k : int, optional
        The neighbours that vote under each distance. By default 1, or 5 for a number.
    cv : int, splitter, fold id of each row, or "loo", default 5
        The outer folds. A count gives folds in row order, stratified if there are classes.
    shuffle : bool, default False
        Whether to shuffle the rows before they are dealt into folds, outer and inner.
    groups : array of shape (rows,), optional
        Rows of one group stay in one fold, outer and inner.
    test : (X, y) or (X, y, groups), optional
        A test set, in place of outer folds. Its rows are not scored if they copy a training row or
        share a group with one. Its groups are by default in the column that gave those of X.
    keep : iterable of str or int
        Columns that are features although they look like row numbers, names or dates.
    scale : bool, default True
        Whether to standardise the features on each training fold.
    settings : GASettings, optional
        For the thesis's genetic algorithm. Its sizes and rates also run a function's toolbox.
    inner_cv : int or "loo", default 10
        The folds of the fitness, within each training fold.
    objective : str, cost matrix or callable, default "hits"
        What a search maximises, as for `KNNFitness`, and what training fitness measures. While
        this or `inner_cv` has its default value, "auto" uses its own.
    patience, max_time, max_evaluations : optional
        Stop each search after this many generations without a new best, seconds or evaluations.
    n_jobs : int, optional
        Cores in all; by default every one. The result does not depend on it.
    device : {"cpu", "cuda"}, default "cpu"
    scheduler : str, optional
        The address of a Dask scheduler, to run folds and methods on its workers.
    checkpoint : path-like, optional
        A folder that keeps the work done. If it holds any, the comparison resumes, to the result
        of an unbroken one, and refuses other data or settings. Methods may be added.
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
    if methods is not None and genomes is not None:
        raise InputError("methods and genomes are one parameter. Give only methods.")
    methods = genomes if methods is None else methods
    if folder and folder.legacy:  # Version 1 took every column as a feature, and any y as classes.
        keep, task = True, "classification"
    budget = Budget(
        patience=patience,
        max_time=max_time,
        max_evaluations=max_evaluations,
        n_jobs=n_jobs,
        device=device,
    )
    request = Request.among(locals())
    table, notes = request.table(X, y, groups=groups, keep=keep, task=task)
    return run_jobs([request.job(table, notes, test, seed, folder)], scheduler, progress)[0]
