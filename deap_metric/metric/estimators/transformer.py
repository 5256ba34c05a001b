"""The evolved metric as a scikit-learn transformer."""

from collections.abc import Callable
from copy import copy
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from deap_metric.checks import as_features, check_choice, check_count
from deap_metric.errors import InputError, warn
from deap_metric.evolution.loop import Evolution
from deap_metric.evolution.seeding import RandomState
from deap_metric.io.columns import Columns
from deap_metric.io.encoding import TableEncoder, fit_encoder
from deap_metric.io.roles import make_table
from deap_metric.io.rounding import with_equal_targets
from deap_metric.io.scaling import Matrix
from deap_metric.io.table import Schema, Table
from deap_metric.io.targets import FEW_CLASSES, find_task
from deap_metric.metric.axes import feature_importances
from deap_metric.metric.catalogue import SEARCHES, Fixed, search_named
from deap_metric.metric.problem import Budget, Learned, Problem, Search, predicts_numbers
from deap_metric.metric.settings import GASettings
from deap_metric.parallel import serial_blas
from deap_metric.storage import StrPath


@dataclass(eq=False, repr=False)
class EvolvedMetric(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learn a linear map M under which k-NN predicts well.

    It takes an array, or a frame of pandas, polars or the like, whose columns it later finds by
    name. Features need no scaling, and may hold categories and gaps. Columns that only say which
    row this is, such as serial numbers, are left out with a warning.

    Parameters
    ----------
    genome : {"auto", "diagonal", "symmetric", "full"}, default "auto"
        "auto" is the most accurate search. The others run the thesis's genetic algorithm on
        standardised features. "identity" and "nca" are the baselines of `compare`. Any `Search`,
        such as a `ToolboxSearch`, may be given too, and sees the rows unscaled.
    n_components : int, optional
        The dimension of the output, for "auto" and "full".
    n_neighbors : int, default 1
        The k of the k-NN that the metric is for.
    population_size, generations : int, optional
        By default 9 and 4 for "auto", or 9 and 1 ahead of a committee, and otherwise as in
        `settings`.
    keep : column or list of columns, optional
        Columns to learn from although they look like row numbers, names or dates.
    init : matrix or list of matrices, optional
        Matrices for raw rows, which join the first population.
    cv : int, splitter, array of fold ids or "loo", optional
        The folds inside the search. By default 4 for "auto", and otherwise 10.
    objective : str, cost matrix or callable, optional
        As for `KNNFitness`. By default "margin" for "auto", and otherwise "hits". With "r2" or
        "mae", `y` is a number to predict.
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
    components_ : ndarray of shape (n_components, n_encoded_features)
        M. The distance between rows a and b is the length of M(a − b). Its columns are those of
        `encode`, which for a table of numbers are the features in their own units.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the training rows' spread under M. They sum to 1.
    logbook_ : deap.tools.Logbook
        The search's own fitness by generation, which is no estimate of accuracy.
    schema_ : Schema
        The training columns, and which of them are features and categories.
    encoder_ : TableEncoder
    classes_ : ndarray

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> EvolvedMetric(n_components=2, random_state=0).fit_transform(X, y).shape
    (178, 2)
    """

    genome: str | Search = "auto"
    _: KW_ONLY
    n_components: int | None = None
    n_neighbors: Any = 1
    population_size: int | None = None
    generations: int | None = None
    keep: Columns | bool = ()
    init: Any = None
    cv: Any = None
    objective: Any = None
    settings: GASettings | None = None
    patience: int | None = None
    max_time: float | None = None
    callback: Callable[[Evolution], bool | None] | None = None
    checkpoint: StrPath | None = None
    n_jobs: int | None = None
    device: str = "cpu"
    random_state: RandomState = None
    verbose: bool = False

    @classmethod
    def from_matrix(cls, matrix: Any, **parameters: Any) -> Self:
        """Return an unfitted estimator whose `fit` keeps a matrix as it is.

        Parameters
        ----------
        matrix : array of shape (r, d), or any individual that a toolbox evolved
            M, for the rows that `fit` will be given, in their units. A vector is a diagonal.
        **parameters
            As for the class.
        """
        # The matrix has a column for every feature, so none may be left out.
        return cls(Fixed.of(matrix), keep=True).set_params(**parameters)

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from the rows `X` and their targets `y`.

        Parameters
        ----------
        X : array or frame
        y : array of shape (n,)
        groups : array of shape (n,), optional
            Rows of one group never vouch for each other.
        sample_weight : array of shape (n,), optional
            How much each row counts, in the search and as a neighbour.
        """
        # On a copy, or a failed refit would leave the old matrix under the new columns' names.
        fitted = copy(self)
        fitted._fit(fitted._table(X, y, groups), sample_weight)
        self.__dict__ = fitted.__dict__
        return self

    def transform(self, X: Any) -> Matrix:
        """Map rows to where the Euclidean distance is the learned one."""
        return self._encode(X) @ self.components_.T

    def encode(self, X: Any) -> pd.DataFrame:
        """Return the numbers on which `components_` acts: gaps filled, and a column a category.

        The other methods take the result as well as they take `X`.
        """
        return pd.DataFrame(self._encode(X), columns=self.encoded_names_, copy=False)

    def get_mahalanobis_matrix(self) -> Matrix:
        """Return MᵀM: the squared distance is (a − b)ᵀ MᵀM (a − b)."""
        check_is_fitted(self)
        return self.components_.T @ self.components_

    def pair_distance(self, pairs: ArrayLike) -> Matrix:
        """Return the learned distance within each of `pairs`, of shape (n, 2, n_features)."""
        rows = np.asarray(pairs)
        if rows.ndim != 3 or rows.shape[1] != 2:
            raise InputError(f"pairs has shape {rows.shape}. Give (n, 2, n_features).")
        differences = self._encode(rows[:, 0]) - self._encode(rows[:, 1])
        return np.linalg.norm(differences @ self.components_.T, axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    @property
    def encoded_names_(self) -> list[str]:
        """The names of the columns of `components_`, such as ``size`` and ``colour=red``."""
        names = list(self.schema_.features)
        return list(self.encoder_.get_feature_names_out(names)) if self.encoder_ else names

    def _wants_committee(self) -> bool:
        return False

    def _task(self) -> str:
        return "regression" if predicts_numbers(self.objective) else "classification"

    def _table(self, X: Any, y: Any, groups: ArrayLike | None) -> Table:
        if isinstance(X, Table):  # From a command, which has said what it left out.
            return X
        labels, task = validate_data(self, y=y), self._task()
        if task == "classification":
            _refuse_numbers(labels)
        table = make_table(X, y, groups=groups, keep=self.keep, task=task)
        for note in table.notes:
            warn(f"{type(self).__name__}: {note}.")
        return table

    def _fit(self, table: Table, sample_weight: ArrayLike | None) -> None:
        k = 1 if self.n_neighbors == "auto" else self.n_neighbors
        check_count("n_neighbors", k)
        search = self.genome
        if not callable(search):
            check_choice("genome", search, SEARCHES)
            search = search_named(
                search, self.settings, standardise=True, brief=self._wants_committee()
            )
        numeric = self._task() == "regression"
        # A matrix that the user made has no columns for indicators of gaps.
        encoder = fit_encoder(table, indicators=self.init is None and not isinstance(search, Fixed))
        for note in encoder.notes():
            warn(f"{type(self).__name__} {note}.")
        problem = Problem.of(
            # A row that is another one rounded must count as its copy.
            encoder.encode(table.features)[with_equal_targets(table.roundings, table.targets)],
            table.targets,
            numeric=numeric,
            weights=sample_weight,
            classes=None if numeric else table.classes,
            groups=table.groups,
            replicates=table.replicates,
            cv=self.cv,
            k=k,
            objective=self.objective,
            n_components=self.n_components,
            init=self.init,
        )
        if not numeric:
            self.classes_ = table.classes
        # The budget's fields are parameters of the same names.
        limits = {f.name: getattr(self, f.name) for f in fields(Budget) if hasattr(self, f.name)}
        with serial_blas():
            learned = self._learn(
                search, problem, Budget(**limits, progress=bool(self.verbose) and "Linear map")
            )
        self.components_, self.logbook_ = learned.dense, learned.logbook
        self._describe(table.schema, encoder, feature_importances(learned.dense, problem.rows))

    def _learn(self, search: Search, problem: Problem, budget: Budget) -> Learned:
        return search(problem, budget)

    def _describe(self, schema: Schema, encoder: TableEncoder | None, shares: Matrix) -> None:
        """Note the training columns, and add up each one's `shares` over its encoded columns."""
        self.schema_, self.encoder_ = schema, encoder
        self.n_features_in_ = len(schema.inputs)
        self.__dict__.pop("feature_names_in_", None)
        if schema.has_header:
            self.feature_names_in_ = np.array(schema.inputs, dtype=object)
        totals = np.bincount(encoder.origins_, shares, len(schema.features)) if encoder else shares
        by_name = pd.Series(totals, schema.features)
        self.feature_importances_ = by_name.reindex(schema.inputs, fill_value=0.0).to_numpy(
            copy=True
        )

    def _encode(self, X: Any) -> Matrix:
        check_is_fitted(self)
        if self.schema_.categorical and list(getattr(X, "columns", ())) == self.encoded_names_:
            return as_features(X)
        features = self.schema_.select(X, type(self).__name__)
        if self.encoder_ is None:  # A metric saved in format 1 has no medians to fill gaps with.
            return as_features(features)
        doubts: list[str] = []
        rows = self.encoder_.encode(features, doubts)
        for doubt in doubts:
            warn(doubt)
        return rows


def _refuse_numbers(labels: np.ndarray) -> None:
    """Raise `InputError` if labels that are meant as classes look like measurements."""
    # The first words are those that scikit-learn's checks, and its users, look for.
    fractions = type_of_target(labels, raise_unknown=True) == "continuous"
    count = len(pd.unique(labels))
    # Codes that count up without gaps are classes, even with one row each.
    measured = count > FEW_CLASSES and find_task(labels) == "regression" and np.ptp(labels) > count
    if fractions or measured:
        raise InputError(
            f"Unknown label type: continuous. y holds {count:,} distinct numbers, so it looks like "
            'a number to predict. Use EvolvedKNNRegressor, or EvolvedMetric(objective="r2"). '
            "If they are classes, pass them as text."
        )
