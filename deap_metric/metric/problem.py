"""What a search is given, what it may spend, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from deap.tools import Logbook
from numpy.typing import NDArray

from deap_metric.evolution.seeding import RandomState
from deap_metric.evolution.state import Evolution
from deap_metric.storage import StrPath


@dataclass(frozen=True, eq=False)
class Problem:
    """The rows to learn from, and what counts as predicting them well.

    Attributes
    ----------
    rows : ndarray of shape (n, d)
        Finite numbers.
    targets : ndarray of shape (n,)
        Integers from zero for classes, or floats for a number to predict.
    weights : ndarray of shape (n,), optional
        How much each row counts.
    groups : ndarray of shape (n,), optional
        Rows of one group never predict each other.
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
    """

    rows: NDArray[np.float64]
    targets: np.ndarray
    weights: NDArray[np.float64] | None = None
    groups: NDArray[np.int64] | None = None
    cv: Any = None
    k: int = 1
    objective: Any = None
    n_components: int | None = None
    init: tuple[NDArray[np.float64], ...] = ()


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
    progress: bool = False
    random_state: RandomState = None


@dataclass(frozen=True, eq=False)
class Learned:
    """What a search found.

    Attributes
    ----------
    matrix : ndarray of shape (r, d) or (d,)
        M for the problem's rows. A vector stands for a diagonal matrix.
    logbook : deap.tools.Logbook
        The search's own fitness in each generation.
    """

    matrix: NDArray[np.float64]
    logbook: Logbook = field(default_factory=Logbook)


class Search(Protocol):
    """A way to learn a distance. Nothing that runs one asks which it has."""

    def __call__(self, problem: Problem, budget: Budget) -> Learned:
        """Learn a matrix for `problem` within `budget`."""
