"""The fitness of a matrix: how well k-NN classifies each row from the rows of other folds."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deap_metric.checks import (
    as_classes,
    as_features,
    as_matrices,
    as_row_mask,
    check_choice,
    check_count,
    check_number,
)
from deap_metric.errors import InputError
from deap_metric.kernels.knn.gpu import gpu_scorer
from deap_metric.kernels.knn.layout import Doubles, Indices, arrange
from deap_metric.kernels.knn.scoring import Scorer
from deap_metric.kernels.knn.verdicts import Rule
from deap_metric.metric.choices import DEVICES, OBJECTIVES
from deap_metric.metric.fitness.folds import fold_ids
from deap_metric.metric.genomes import DiagonalMatrix
from deap_metric.metric.problem import Budget, Problem
from deap_metric.parallel import thread_count


class KNNFitness:
    """Score matrices M by cross-validated k-NN, where a distance is the length of M(a − b).

    Ties count against the row, in distance and in the vote, so a score does not depend on the
    order of the rows, and the zero matrix scores 0. Counts are exact.

    Parameters
    ----------
    X : array-like of shape (rows, features)
    y : array-like of shape (rows,)
    k : int
        The number of neighbours that vote.
    cv : int, "loo", splitter or array-like of shape (rows,)
        A count of stratified folds in row order, leave-one-out, a scikit-learn splitter, or the
        fold of each row. See `fold_ids`.
    groups : array-like of shape (rows,), optional
        Rows of one group share a fold.
    objective : {"hits", "balanced", "margin"}
        The number of rows classified correctly; the mean over classes of the share classified
        correctly; or the mean of a smooth step, from 0 to 1, in how much nearer a row's own
        class is than the others.
    n_jobs : int, optional
        The number of threads. By default all cores, or a joblib worker's share of them.
        It never changes a score.
    device : {"cpu", "cuda"}
        "cuda" needs an NVIDIA GPU and the ``cuda`` extra.
    rows : array-like, optional
        Indices or a mask of the rows to score. The others serve only as neighbours.
    margin_width : float
        The width of the margin's step, in (foe − friend) / (foe + friend).

    Attributes
    ----------
    perfect : int or float
        The best possible score.

    Examples
    --------
    >>> X = [[0, 0], [1, 9], [5, 1], [6, 8]]
    >>> fitness = KNNFitness(X, ["a", "a", "b", "b"], cv="loo")
    >>> fitness.hits([[[1, 0], [0, 1]], [[1, 0], [0, 0]]])
    array([0, 4])
    >>> fitness(DiagonalMatrix([1, 0.1]))
    (4,)
    """

    # `Toolbox.register` copies `__dict__` onto its wrapper, which would then pickle all this too.
    __slots__ = ("__dict__", "_class_sizes", "_data", "_scorers", "_table")

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        k: int = 1,
        cv: Any = 10,
        groups: ArrayLike | None = None,
        objective: str = "hits",
        n_jobs: int | None = None,
        device: str = "cpu",
        *,
        rows: ArrayLike | None = None,
        margin_width: float = 0.1,
    ) -> None:
        check_choice("objective", objective, OBJECTIVES)
        check_choice("device", device, DEVICES)
        check_count("k", k)
        check_number("margin_width", margin_width, 0.001, 1)
        self.margin_width = float(margin_width)
        thread_count(n_jobs)
        features = as_features(X)
        labels = as_classes(y, len(features))
        folds = fold_ids(labels, cv, groups)
        scored = as_row_mask(rows, len(features))
        self.k, self.objective, self.n_jobs, self.device = (
            int(k),
            objective,
            n_jobs,
            device,
        )
        available = len(folds) - np.bincount(folds)[folds[scored]].max()
        if self.k > available:
            raise InputError(
                f"k is {k}, but some rows have only {available} neighbours outside their fold. "
                "Lower k, or use more folds."
            )

        self._lay_out(features, labels, folds, scored)
        self.perfect: float = int(scored.sum()) if objective == "hits" else 1.0
        self._scorer(objective == "margin")  # A missing GPU is reported now, not mid-run.

    @classmethod
    def from_problem(cls, problem: Problem, budget: Budget | None = None, **options: Any) -> Self:
        """Make the fitness of a problem. `options` are `rows` and `margin_width`."""
        budget = budget or Budget()
        cv = 10 if problem.cv is None else problem.cv
        objective = "hits" if problem.objective is None else problem.objective
        data = problem.rows, problem.targets, problem.k, cv, problem.groups
        return cls(*data, objective, budget.n_jobs, budget.device, **options)

    def __call__(self, individual: Any) -> tuple[float]:
        """Return the fitness of one individual, or of one matrix, as DEAP expects it."""
        return self.batch([individual])[0]

    def batch(self, individuals: Iterable[Any]) -> list[tuple[float]]:
        """Return the fitness of each individual, from one threaded call for each shape."""
        by_shape: dict[tuple[bool, tuple[int, ...]], dict[int, Any]] = defaultdict(dict)
        for position, individual in enumerate(individuals):
            # On wide data, the full matrices of a population of diagonals would not fit in memory.
            diagonal = getattr(type(individual), "matrix", None) is DiagonalMatrix.matrix
            matrix = (
                np.frombuffer(individual)[None]
                if diagonal
                else getattr(individual, "matrix", individual)
            )
            by_shape[diagonal, np.shape(matrix)][position] = matrix

        scores: dict[int, float] = {}
        for (diagonal, _), matrices in by_shape.items():
            totals = self._totals(list(matrices.values()), self.objective == "margin", diagonal)
            scores.update(zip(matrices, self._objective(totals).tolist(), strict=True))
        return [(scores[position],) for position in range(len(scores))]

    def hits(self, matrices: ArrayLike) -> NDArray[np.int64]:
        """Count the rows classified correctly under each matrix of an array (p, r, features)."""
        return self._totals(matrices, smooth=False).sum(axis=1).astype(np.int64)

    def scores(self, matrices: ArrayLike) -> NDArray[Any]:
        """Return the objective under each matrix of an array (p, r, features)."""
        return self._objective(self._totals(matrices, self.objective == "margin"))

    @property
    def fingerprint(self) -> dict[str, Any]:
        """All that decides the scores, so that a checkpoint can refuse other data."""
        data = dict(zip(("X", "y", "folds", "rows"), self._data, strict=True))
        return {**data, "k": self.k, "objective": self.objective, "width": self.margin_width}

    def __getstate__(self) -> tuple[dict[str, Any], Any]:
        # The layout depends on the processor, and a worker's may differ, so it is made afresh.
        return vars(self), self._data

    def __setstate__(self, state: tuple[dict[str, Any], Any]) -> None:
        vars(self).update(state[0])
        self._lay_out(*state[1])

    def _lay_out(self, X: Doubles, labels: Indices, folds: Indices, scored: NDArray[Any]) -> None:
        self._data = np.array(X), labels, folds, scored
        self._table = arrange(*self._data)
        self._class_sizes = np.bincount(labels[scored], minlength=labels.max() + 1)
        self._scorers: dict[bool, Callable[[Doubles, int], Doubles]] = {}

    def _totals(self, matrices: ArrayLike, smooth: bool, diagonal: bool = False) -> Doubles:
        """Return each matrix's sum of row scores in each class."""
        stack = as_matrices(matrices, self._table.exact.shape[1])
        return self._scorer(smooth)(stack, stack.shape[2 if diagonal else 1])

    def _objective(self, totals: Doubles) -> NDArray[Any]:
        sizes = self._class_sizes
        if self.objective == "balanced":
            return (totals / np.maximum(sizes, 1)).sum(axis=1) / np.count_nonzero(sizes)
        sums = totals.sum(axis=1)
        return sums / sizes.sum() if self.objective == "margin" else sums.astype(np.int64)

    def _scorer(self, smooth: bool) -> Callable[[Doubles, int], Doubles]:
        if smooth not in self._scorers:
            scorer = Scorer(self._table, Rule(self.k, smooth, self.margin_width), self.n_jobs)
            self._scorers[smooth] = gpu_scorer(scorer) if self.device == "cuda" else scorer
        return self._scorers[smooth]
