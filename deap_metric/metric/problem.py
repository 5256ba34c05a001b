"""What a search is given, what it may spend, and what it returns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from deap import base, tools
from numpy.typing import ArrayLike, NDArray

from deap_metric import checks
from deap_metric.errors import InputError
from deap_metric.evolution.loop import Evolution, evolve
from deap_metric.evolution.seeding import RandomState
from deap_metric.io.copies import find_copies
from deap_metric.io.scaling import Matrix
from deap_metric.metric.choices import DEVICES, NUMERIC_OBJECTIVES, several
from deap_metric.metric.population import starting_matrices
from deap_metric.metric.settings import MAX_POPULATION
from deap_metric.parallel import thread_count
from deap_metric.storage import StrPath

_BALANCE = {"balanced": 1.0, "f1": 0.5, "mcc": 0.5, "kappa": 0.5}


def predicts_numbers(objective: object) -> bool:
    """Tell whether `objective` names one for a numeric target."""
    given: Any = objective if several(objective) else [objective]
    return any(isinstance(name, str) and name in NUMERIC_OBJECTIVES for name in given)


def _is_numeric(y: ArrayLike, objective: object) -> bool:
    """Tell the task from the objective, or from `y` where a function could be for either."""
    if predicts_numbers(objective):
        return True
    given: Any = objective if several(objective) else [objective]
    either, values = all(map(callable, given)), np.asarray(y)
    if not either and not (values.dtype.kind == "f" and (np.floor(values) < values).any()):
        return False
    from deap_metric.io.targets import find_task  # It needs pandas, which is slow to import.

    numeric = find_task(values) == "regression"
    if numeric and not either:
        raise InputError('y holds numbers to predict, not classes. Give objective="r2" or "mae".')
    return numeric


@dataclass(frozen=True, eq=False)
class Problem:
    """The rows to learn from, and what counts as predicting them well.

    Make one with `Problem.of`, which checks a user's arguments. Code that is handed one trusts it.

    Attributes
    ----------
    rows : ndarray of shape (n, d)
        Finite numbers.
    targets : ndarray of shape (n,)
        Integers from zero for classes, or floats for a number to predict.
    weights : ndarray of shape (n,), optional
        How much each row counts.
    groups : ndarray of shape (n,), optional
        Integers from zero. Rows of one group never predict each other.
    cv : int, "loo", splitter or array of fold ids, optional
        The folds inside the search. None leaves them to the search.
    k : int
        The number of neighbours that vote.
    objective : str, optional
        None leaves it to the search.
    n_components : int, optional
        The number of rows of the matrix.
    init : tuple of ndarray
        Matrices for `rows`, from which to start.
    classes : ndarray, optional
        The label that each integer of `targets` stands for, as a user's objective sees it. If this
        is given to `Problem.of`, `y` holds those integers.
    replicates : ndarray of shape (n,), optional
        `Table.replicates`, since filling the gaps may have hidden them. None leaves them to be
        found among `rows`.
    """

    rows: Matrix
    targets: np.ndarray
    weights: NDArray[np.float64] | None = None
    groups: NDArray[np.int64] | None = None
    cv: Any = None
    k: int = 1
    objective: Any = None
    n_components: int | None = None
    init: tuple[Matrix, ...] = ()
    classes: np.ndarray | None = None
    replicates: NDArray[np.int64] | None = None

    @classmethod
    def of(cls, X: ArrayLike, y: ArrayLike, *, numeric: bool | None = None, **fields: Any) -> Self:
        """Check a user's arguments, which after `numeric` are the attributes by name.

        `numeric` says that `y` is a number to predict. By default the objective tells.
        The fitness checks `cv` and `objective` when it reads them.
        """
        rows = checks.as_features(X)
        numeric = _is_numeric(y, fields.get("objective")) if numeric is None else numeric
        targets = (
            checks.as_numbers(y, "y", len(rows)) if numeric else checks.as_classes(y, len(rows))
        )
        if not numeric and fields.get("classes") is None:
            fields["classes"] = np.unique(y)
        elif not numeric:
            targets = np.asarray(y, np.int64)
        given = cls(rows, targets, **fields)
        checks.check_count("k", given.k)
        if given.n_components is not None:
            checks.check_count("n_components", given.n_components, 1, rows.shape[1])
        return replace(
            given,
            weights=None if given.weights is None else checks.as_weights(given.weights, len(rows)),
            groups=None
            if given.groups is None
            else checks.as_codes(given.groups, "groups", len(rows)),
            # An iterator of splits can be read only once, and a problem may be searched twice.
            cv=list(given.cv) if isinstance(given.cv, Iterator) else given.cv,
            init=tuple(starting_matrices(given.init, rows.shape[1])),
        )

    @property
    def numeric(self) -> bool:
        """Whether the targets are numbers to predict, and not classes."""
        return self.targets.dtype.kind == "f"

    @cached_property
    def originals(self) -> NDArray[np.int64]:
        """For each row, the position of the first row that it is a copy of, or its own."""
        return find_copies(self.rows, self.targets)

    @property
    def importance(self) -> NDArray[np.float64]:
        """How much each row counts in training, on average 1: its weight, and the objective's say.

        "balanced" counts all classes alike. F1, MCC and kappa lie between that and accuracy, and
        go halfway on a log scale. Under a cost matrix a class counts by its mean cost of a miss.
        """
        weights = np.ones(len(self.rows)) if self.weights is None else self.weights
        objective = self.objective
        if isinstance(objective, str) and objective in _BALANCE and not self.numeric:
            totals = np.bincount(self.targets, weights)
            weights = weights / np.where(totals > 0, totals, 1)[self.targets] ** _BALANCE[objective]
        elif self.classes is not None and not several(objective) and np.ndim(objective) == 2:
            costs = checks.as_costs(objective, self.classes)
            regrets = (costs - costs.min(axis=1, keepdims=True)).mean(axis=1)
            # Rows whose class is free to miss must still teach where that class lies.
            weights = weights * np.maximum(regrets, 1e-3 * regrets.max() or 1)[self.targets]
        # In float32 a smaller weight would become zero, on a row that is taken to count.
        return np.where(weights > 0, np.maximum(weights / weights.mean(), 1e-12), 0)

    def subset(self, kept: np.ndarray) -> Self:
        """Return the problem of the rows that a mask or indices select.

        Classes keep their numbers. Folds that were given for particular rows are left to the
        search, since they no longer describe the table.
        """
        return replace(
            self,
            rows=self.rows[kept],
            targets=self.targets[kept],
            weights=None if self.weights is None else self.weights[kept],
            groups=None if self.groups is None else checks.as_codes(self.groups[kept], "groups"),
            replicates=None if self.replicates is None else self.replicates[kept],
            cv=self.cv if np.isscalar(self.cv) else None,
        )


@dataclass(frozen=True)
class Budget:
    """How long a search may run, and on what. `evolve` explains the fields.

    A size that is None is left to the search.
    """

    generations: int | None = None
    population_size: int | None = None
    patience: int | None = None
    max_time: float | None = None
    n_jobs: int | None = None
    device: str = "cpu"
    checkpoint: StrPath | None = None
    callback: Callable[[Evolution], bool | None] | None = None
    progress: bool | str = False
    random_state: RandomState = None
    max_evaluations: int | None = None

    def __post_init__(self) -> None:
        # `evolve` checks its stopping rules itself.
        if self.population_size is not None:
            checks.check_count("population_size", self.population_size, 2, MAX_POPULATION)
        checks.check_choice("device", self.device, DEVICES)
        thread_count(self.n_jobs)

    def evolve(
        self, toolbox: base.Toolbox, generations: int, population_size: int, **options: Any
    ) -> Evolution:
        """Run `evolve` within this budget.

        `generations` and `population_size` are the search's own sizes, which the budget's override.
        `options` are those arguments of `evolve` that belong to the search, such as `mutpb`.
        """
        return evolve(
            toolbox,
            generations if self.generations is None else self.generations,
            population_size=self.population_size or population_size,
            patience=self.patience,
            max_time=self.max_time,
            max_evaluations=self.max_evaluations,
            callback=self.callback,
            progress=self.progress,
            checkpoint=self.checkpoint,
            random_state=self.random_state,
            **options,
        )


class FoldMatrices(NamedTuple):
    """Matrices that were each learned without one fold, on whose rows they can be tried fairly.

    `matrices[f]` never saw those of the problem's `rows` (positions) whose `folds` is f.
    """

    matrices: Matrix
    rows: NDArray[np.intp]
    folds: NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Learned:
    """What a search found.

    Attributes
    ----------
    matrix : ndarray of shape (r, d) or (d,)
        M for the problem's rows. A vector stands for a diagonal matrix.
    logbook : deap.tools.Logbook
        The search's own fitness in each generation.
    seconds : float
        The time spent in evolution, including any before a resume.
    by_fold : FoldMatrices, optional
        From a search that holds out folds anyway. It spares the classifier a second search.
    """

    matrix: Matrix
    logbook: tools.Logbook = field(default_factory=tools.Logbook)
    seconds: float = 0.0
    by_fold: FoldMatrices | None = None

    @property
    def dense(self) -> Matrix:
        """`matrix`, with a diagonal written out in full."""
        return np.diag(self.matrix) if self.matrix.ndim == 1 else self.matrix


Search = Callable[[Problem, Budget], Learned]
"""A way to learn a distance. Nothing that runs one asks which it has."""
