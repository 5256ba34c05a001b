"""The evolved metric as a scikit-learn transformer."""

from collections.abc import Callable
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from deap.tools import Logbook
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from deap_metric.checks import check_choice, check_count
from deap_metric.errors import InputError
from deap_metric.evolution.loop import Evolution, evolve
from deap_metric.evolution.seeding import RandomState
from deap_metric.io.scaling import Matrix, Scaling
from deap_metric.metric.axes import feature_importances, symmetric_form
from deap_metric.metric.genomes import GENOMES
from deap_metric.metric.population import starting_matrices
from deap_metric.metric.search.candidates import consensus
from deap_metric.metric.search.toolbox import GENERATIONS, POPULATION_SIZE, make_search_toolbox
from deap_metric.metric.settings import MAX_POPULATION, GASettings, as_settings
from deap_metric.metric.thesis import run_thesis_ga
from deap_metric.parallel import serial_blas
from deap_metric.storage import StrPath
from deap_metric.storage.identity import digest


class Learned(NamedTuple):
    """What a search found. `by_fold[f]` never saw the `rows` whose `folds` is f."""

    matrix: Matrix
    logbook: Logbook
    by_fold: Matrix | None = None
    rows: np.ndarray | None = None
    folds: np.ndarray | None = None


@dataclass(eq=False, repr=False)
class EvolvedMetric(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learn a linear map M under which k-NN classifies well. Features need no scaling.

    Parameters
    ----------
    genome : {"auto", "diagonal", "symmetric", "full"}, default "auto"
        "auto" is the most accurate search. The others run the thesis's genetic algorithm on
        standardised features.
    n_components : int, optional
        The dimension of the output, for "auto" and "full".
    n_neighbors : int, default 1
        The k of the k-NN that the metric is for.
    population_size, generations : int, optional
        By default 9 and 4 for "auto", and otherwise as in `settings`.
    init : matrix or list of matrices, optional
        Matrices for raw rows, which join the first population.
    cv : int, splitter, array of fold ids or "loo", optional
        The folds inside the search. By default 4 for "auto", and otherwise 10.
    objective : {"margin", "hits", "balanced"}, optional
        By default "margin" for "auto", and otherwise "hits".
    settings : GASettings, optional
        The operators' settings for the thesis's genomes.
    patience : int, optional
        Stop after this many generations without a new best.
    max_time : float, optional
        Start no generation after this many seconds.
    callback : callable, optional
        Called after each generation, as by `evolve`.
    checkpoint : path-like, optional
        A file in which the search saves its state, and from which it resumes.
    n_jobs : int, optional
        Threads. By default all cores, or a worker's share of them inside joblib.
    device : {"cpu", "cuda"}, default "cpu"
        Where the fitness is scored.
    random_state : int, NumPy generator or None
    verbose : bool, default False
        Whether to show a progress bar.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        M. The distance between raw rows a and b is the length of M(a − b).
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the training rows' spread under M. They sum to 1.
    logbook_ : deap.tools.Logbook
        The search's own fitness by generation, which is no estimate of accuracy.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> EvolvedMetric(n_components=2, random_state=0).fit_transform(X, y).shape
    (178, 2)
    """

    genome: str = "auto"
    _: KW_ONLY
    n_components: int | None = None
    n_neighbors: Any = 1
    population_size: int | None = None
    generations: int | None = None
    init: Any = None
    cv: Any = None
    objective: str | None = None
    settings: GASettings | None = None
    patience: int | None = None
    max_time: float | None = None
    callback: Callable[[Evolution], bool | None] | None = None
    checkpoint: StrPath | None = None
    n_jobs: int | None = None
    device: str = "cpu"
    random_state: RandomState = None
    verbose: bool = False

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn M from rows `X` with classes `y`. Rows of one group never vouch for each other."""
        # On a copy, or a failed refit would leave the old matrix under the new columns' names.
        fitted = copy(self)
        fitted._learn(X, y, groups)
        self.__dict__ = fitted.__dict__
        return self

    def transform(self, X: ArrayLike) -> Matrix:
        """Map rows to where the Euclidean distance is the learned one."""
        return self._check_rows(X) @ self.components_.T

    def get_mahalanobis_matrix(self) -> Matrix:
        """Return MᵀM: the squared distance is (a − b)ᵀ MᵀM (a − b)."""
        check_is_fitted(self)
        return self.components_.T @ self.components_

    def pair_distance(self, pairs: ArrayLike) -> Matrix:
        """Return the learned distance within each of `pairs`, of shape (n, 2, n_features)."""
        check_is_fitted(self)
        rows = np.asarray(pairs, dtype=np.float64)
        if rows.shape[1:] != (2, self.n_features_in_):
            raise InputError(f"pairs has shape {rows.shape}. Give (n, 2, {self.n_features_in_}).")
        if not np.isfinite(rows).all():
            raise InputError("pairs holds NaN or infinity. Give finite numbers.")
        return np.linalg.norm((rows[:, 0] - rows[:, 1]) @ self.components_.T, axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _learn(self, X: Any, y: Any, groups: Any) -> None:
        X, labels, _ = self._check_training(X, y)
        self._adopt(self._search(X, labels, groups, self.n_neighbors), X)

    def _check_training(self, X: Any, y: Any) -> tuple[Matrix, np.ndarray, np.ndarray]:
        """Return the rows, each one's class as a number, and the classes."""
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        check_classification_targets(y)
        check_choice("genome", self.genome, ("auto", *GENOMES))
        if self.n_components is not None:
            check_count("n_components", self.n_components, 1, X.shape[1])
        classes, labels = np.unique(y, return_inverse=True)
        return X, labels, classes

    def _check_rows(self, X: ArrayLike) -> Matrix:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)

    def _adopt(self, learned: Learned, X: Matrix) -> None:
        self.components_, self.logbook_ = learned.matrix, learned.logbook
        self.feature_importances_ = feature_importances(learned.matrix, X)

    def _search(self, X: Matrix, labels: np.ndarray, groups: Any, k: int) -> Learned:
        check_count("n_neighbors", k)
        problem = {"k": k, "groups": groups, "n_components": self.n_components}
        problem |= _given(cv=self.cv, objective=self.objective)
        problem |= {"n_jobs": self.n_jobs, "device": self.device}
        loop = {
            "patience": self.patience,
            "max_time": self.max_time,
            "callback": self.callback,
            "checkpoint": self.checkpoint,
            "progress": bool(self.verbose),
            "random_state": self.random_state,
        }
        search = self._auto_search if self.genome == "auto" else self._thesis_search
        with serial_blas():
            return search(X, labels, problem, loop)

    def _auto_search(self, X: Matrix, labels: np.ndarray, problem: dict, loop: dict) -> Learned:
        size = POPULATION_SIZE if self.population_size is None else self.population_size
        check_count("population_size", size, 2, MAX_POPULATION)
        toolbox = make_search_toolbox(X, labels, init=self.init, **problem)
        fitness = toolbox.evaluate.func
        if self.checkpoint is not None:
            loop["fingerprint"] = {
                "the data": digest([X, labels, fitness.folds]),
                **{name: problem.get(name) for name in ("k", "objective", "n_components")},
                "init": digest(starting_matrices(self.init, X.shape[1])),
            }
        generations = GENERATIONS if self.generations is None else self.generations
        run = evolve(toolbox, generations, population_size=size, **loop)
        toolbox.unregister("vary")  # It points back at the toolbox, and would keep the rows alive.
        best = consensus(run.population, fitness)
        by_fold = fitness.fold_matrices(best)
        return Learned(fitness.matrix(best), run.logbook, by_fold, fitness.rows, fitness.folds)

    def _thesis_search(self, X: Matrix, labels: np.ndarray, problem: dict, loop: dict) -> Learned:
        sizes = _given(population_size=self.population_size, generations=self.generations)
        settings = replace(as_settings(self.settings), **sizes)
        scaling = Scaling.measure(X)
        init = list(map(scaling.on_standardised, starting_matrices(self.init, X.shape[1])))
        if self.genome == "symmetric":
            init = list(map(symmetric_form, init))
        run = run_thesis_ga(
            scaling.standardise(X), labels, self.genome, settings, init=init, **problem, **loop
        )
        return Learned(run.best.matrix * scaling.weights, run.logbook)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
