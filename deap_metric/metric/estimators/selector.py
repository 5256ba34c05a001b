"""Evolved feature selection as a scikit-learn selector."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import check_cv
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from deap_metric.checks import check_count, check_number, look_up
from deap_metric.errors import InputError, option, warn
from deap_metric.evolution.seeding import RandomState, resolve_seed
from deap_metric.evolution.state import Evolution
from deap_metric.io.columns import Columns
from deap_metric.io.roles import make_table
from deap_metric.io.table import Schema, Table
from deap_metric.metric.choices import several
from deap_metric.metric.comparison.holdout import Holdout
from deap_metric.metric.dealing import strata
from deap_metric.metric.fitness.folds import fold_ids
from deap_metric.metric.problem import Budget, predicts_numbers
from deap_metric.metric.search.splits import sampled
from deap_metric.metric.selection.held_out import Evidence
from deap_metric.metric.selection.search import SubsetSearch
from deap_metric.metric.selection.subsets import Limits
from deap_metric.wording import quoted

MAX_ROWS = 5_000


@dataclass(eq=False, repr=False)
class EvolvedFeatureSelector(SelectorMixin, BaseEstimator):
    """Choose the features with which k-NN predicts best, at every cost, by NSGA-II.

    It takes what `EvolvedMetric` takes: an array or any frame, with categories and gaps, unscaled.
    The levels of a category are kept or dropped together. The target is classes or numbers.

    Parameters
    ----------
    max_features : int, optional
        The most features to choose.
    costs : mapping or sequence of float, optional
        What each feature costs, by name or in the order of the columns. By default each costs 1.
    max_cost : float, optional
        The most that a subset may cost. With this or `max_features`, the best subset within the
        limits is chosen. With neither, the cheapest that is about as good as the best.
    n_neighbors : int, default 5
    objective : optional
        As for `KNNFitness`. By default "brier" for classes and "r2" for numbers.
    task : {"classification", "regression"}, optional
        By default the objective tells, or else the values of y do.
    cv : int, splitter or array of fold ids, default 5
        The folds behind `held_out()` and `frequencies()`. As in `compare`, a count gives folds in
        row order, so that rows in time order are not predicted from those beside them.
    shuffle : bool, default False
        Whether to shuffle the rows before they are dealt into that many folds.
    keep : column or list of columns, optional
        Columns that may be chosen although they look like row numbers, names or dates.
    population_size : int, default 16
    generations : int, optional
        By default from 8 to 150, by the numbers of features and of places for them. If there are
        fewer subsets than these generations would score, all are scored.
    patience, max_time, callback
        As for `evolve`.
    n_jobs : int, optional
    random_state : int, NumPy generator or None
    verbose : bool, default False
        Whether to show a progress bar.

    Attributes
    ----------
    support_ : ndarray of bool
        Which columns were chosen.
    logbook_ : deap.tools.Logbook
    schema_ : Schema

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> EvolvedFeatureSelector(max_features=1).fit(X, y).get_feature_names_out().tolist()
    ['petal width (cm)']
    """

    max_features: int | None = None
    _: KW_ONLY
    costs: Any = None
    max_cost: float | None = None
    n_neighbors: int = 5
    objective: Any = None
    task: str | None = None
    cv: Any = 5
    shuffle: bool = False
    keep: Columns = ()
    population_size: int | None = None
    generations: int | None = None
    patience: int | None = None
    max_time: float | None = None
    callback: Callable[[Evolution], bool | None] | None = None
    n_jobs: int | None = None
    random_state: RandomState = None
    verbose: bool = False

    def fit(self, X: Any, y: Any, groups: ArrayLike | None = None) -> Self:
        """Search the rows `X` with targets `y`. Rows of one group never vouch for each other."""
        table = X if isinstance(X, Table) else self._table(X, y, groups)
        schema, search = table.schema, self._search(table.schema)
        distinct = np.flatnonzero(table.copies == np.arange(len(table)))
        rows = distinct[sampled(strata(table)[distinct], MAX_ROWS)]
        folding = {
            "cv": _folds_of_some(self.cv, table, rows),
            "shuffle": bool(self.shuffle) and np.isscalar(self.cv),
            "seed": search.budget.random_state,
        }
        front = search(table := table.take(rows))

        self._evidence: Evidence | None = Evidence(search, table, front, folding, len(distinct))
        self.schema_, self.logbook_ = schema, front.logbook
        self.validation_: dict[str, Any] | None = None
        self.subsets_ = [
            {
                "features": tuple(schema.features[f] for f in subset),
                "fitness": subset.fitness.values,
            }
            for subset in front.subsets
        ]
        self.support_ = pd.Index(schema.inputs).isin([schema.features[f] for f in front.chosen])
        self.n_features_in_ = len(schema.inputs)
        self.__dict__.pop("feature_names_in_", None)
        if schema.has_header:
            self.feature_names_in_ = np.array(schema.inputs, dtype=object)
        return self

    def transform(self, X: Any) -> Any:
        """Return the chosen columns as they are. A frame need hold no others, and stays a frame."""
        check_is_fitted(self)
        if not (self.schema_.has_header and hasattr(X, "columns")):
            return super().transform(X)
        frame = nw.from_native(X, eager_only=True)
        columns = {str(name): name for name in frame.columns}
        chosen = [look_up(columns, name, "column of X") for name in self.get_feature_names_out()]
        return frame[:, [frame.columns.index(name) for name in chosen]].to_native()

    @property
    def front_(self) -> pd.DataFrame:
        """The best subset at each cost: its `features`, `n_features`, `cost` and `score`.

        `chosen` marks the one that `transform` uses. The score is the search's own objective, on
        the rows that chose the subset, so it flatters. `held_out()` does not.
        """
        check_is_fitted(self)
        names = [subset["features"] for subset in self.subsets_]
        scores, costs = np.transpose([subset["fitness"] for subset in self.subsets_])
        chosen = set(np.compress(self.support_, self.schema_.inputs))
        frame = pd.DataFrame({"features": names, "n_features": list(map(len, names))})
        return frame.assign(cost=costs, score=scores, chosen=[set(one) == chosen for one in names])

    @property
    def notes_(self) -> list[str]:
        """What a reader of `held_out()` should know of the rows. Empty until they are validated."""
        check_is_fitted(self)
        return (self.validation_ or {}).get("notes", [])

    def held_out(self) -> pd.DataFrame:
        """Return, for each row of `front_`, k-NN's accuracy or R² on rows that no search saw.

        The columns are `cost`; `held_out`, with its 95% interval from `low` to `high`;
        `balanced_accuracy` or `mae`; and three scores to set beside it: the `guess` that uses no
        feature, k-NN on `all_features`, and the flattering one on the `training` rows.

        The first use runs `validate`.
        """
        return pd.DataFrame(self._validation()["curve"])

    def frequencies(self) -> pd.Series:
        """Return the share of the folds that chose each column. The first use runs `validate`."""
        shares = pd.Series(self._validation()["frequencies"], self.schema_.features)
        return shares.reindex(self.schema_.inputs, fill_value=0.0).rename("frequency")

    def validate(self, test: Table | None = None, *, progress: bool = False) -> Self:
        """Repeat the search without each fold of `cv`, for `held_out()` and `frequencies()`.

        This takes about as many times as long as `fit` as there are folds, so `fit` leaves it
        until it is needed. With a `test` table, the curve is that of `front_` on its rows.
        """
        check_is_fitted(self)
        if (evidence := getattr(self, "_evidence", None)) is None:
            raise InputError("A loaded selector holds no rows to validate on. Fit it again.")
        self.validation_ = evidence.validate(test, progress)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_")

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return self.support_

    def _validation(self) -> Any:
        check_is_fitted(self)
        if self.validation_ is None:
            for note in self.validate().notes_:
                warn(f"{type(self).__name__}: {note}")
        return self.validation_

    def _table(self, X: Any, y: Any, groups: ArrayLike | None) -> Table:
        if y is None:
            validate_data(self, y=y)  # For scikit-learn's own words.
        # A series is left as it is, since its type may say that numbers are classes.
        y, task = y if hasattr(y, "dtype") else np.asarray(y), self.task
        if task is None and not (self.objective is None or callable(self.objective)):
            task = "regression" if predicts_numbers(self.objective) else "classification"
        table = make_table(X, y, groups=groups, keep=self.keep, task=task)
        for note in table.notes:
            advice = " To choose from one, name it in keep." if note.startswith("left out") else ""
            warn(f"{type(self).__name__}: {note}.{advice}")
        return table

    def _search(self, schema: Schema) -> SubsetSearch:
        check_count("n_neighbors", self.n_neighbors)
        if self.max_features is not None:
            check_count("max_features", self.max_features)
        costs = _costs(self.costs, schema)
        if self.max_cost is not None:
            check_number(option("max_cost"), self.max_cost, min(costs))
        if several(self.objective):
            raise InputError("objective is a list, but the cost is the second objective. Give one.")
        # The budget's fields are parameters of the same names. The folds reuse the seed.
        budget = {f.name: getattr(self, f.name) for f in fields(Budget) if hasattr(self, f.name)}
        budget |= {"progress": bool(self.verbose), "random_state": resolve_seed(self.random_state)}
        limits = Limits(costs, self.max_features, self.max_cost)
        return SubsetSearch(limits, self.n_neighbors, self.objective, Budget(**budget))


def _folds_of_some(cv: Any, table: Table, rows: NDArray[np.intp]) -> Any:
    """Turn `cv`, which describes all rows of `table`, into the same folds for some of them."""
    if np.isscalar(cv):
        check_count("cv", cv, 2)
        return cv
    if not hasattr(cv, "get_n_splits"):
        return fold_ids(strata(table), cv, table.groups)[rows]
    splits = Holdout(table, table, cv).splits
    return check_cv([[np.flatnonzero(np.isin(rows, side)) for side in split] for split in splits])


def _costs(given: Any, schema: Schema) -> tuple[float, ...]:
    """Return the cost of each feature, from costs by name or one for each column."""
    costs = dict.fromkeys(schema.inputs, 1.0)
    if isinstance(given, Mapping | pd.Series):
        # The columns of an array are known by their positions.
        positions = {} if schema.has_header else dict(enumerate(costs))
        named = {positions.get(name, str(name)): cost for name, cost in given.items()}
    elif given is None or np.shape(given) == (len(costs),):
        named = {} if given is None else dict(zip(costs, given, strict=True))
    else:
        raise InputError(
            f"costs has shape {np.shape(given)}. Give one for each of the {len(costs)} columns, "
            "or a dict by name."
        )
    for name, cost in named.items():
        look_up(costs, name, "column")
        check_number(f"The cost of {quoted(name)}", cost, 0, 1e300)
        costs[name] = float(cost)
    return tuple(costs[name] for name in schema.features)
