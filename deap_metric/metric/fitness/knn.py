"""The fitness of a matrix: how well k-NN classifies each row from the rows of other folds."""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deap_metric import checks
from deap_metric.errors import InputError
from deap_metric.kernels.knn.gpu import gpu_scorer
from deap_metric.kernels.knn.panels import Doubles, Indices
from deap_metric.kernels.knn.scoring import Scorer, Summary
from deap_metric.kernels.knn.verdicts import CLASS, CONTRAST, HIT, Rule
from deap_metric.metric.choices import DEVICES, OBJECTIVES
from deap_metric.metric.fitness.folds import cast_voters
from deap_metric.metric.fitness.vote import Vote
from deap_metric.metric.genomes import DiagonalMatrix
from deap_metric.metric.problem import Budget, Problem
from deap_metric.parallel import thread_count

_QUERIES_AT_ONCE = 512


class KNNFitness:
    """Score matrices M by cross-validated k-NN, where a distance is the length of M(a − b).

    Rows nearer than the k-th distance have a vote each, and all rows at that distance share the
    remaining votes. A tied vote is a miss. So a score does not depend on the order of the rows, and
    the zero matrix scores what guessing the commonest class does. Counts are exact.

    `k`, `objective`, `n_jobs`, `device` and `margin_width` are attributes too, and may be set.

    Parameters
    ----------
    X : array-like of shape (rows, features)
    y : array-like of shape (rows,)
    k : int
        The number of neighbours that vote.
    cv : int, "loo", splitter or array-like of shape (rows,)
        A count of stratified folds in row order, leave-one-out, a scikit-learn splitter, or the
        fold of each row. See `fold_ids`. Unless `cv` names each fold's rows, copies of a row
        share a fold and vote as one.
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
    sample_weight : array-like of shape (rows,), optional
        How much each row counts in the objective. It does not change a row's vote.

    Attributes
    ----------
    perfect : int or float
        The best possible score.
    classes : ndarray
        The distinct values of `y`, in the order of a confusion matrix.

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
    __slots__ = ("__dict__", "_data", "_origins", "_scorers", "_truth", "_weights")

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
        sample_weight: ArrayLike | None = None,
    ) -> None:
        problem = Problem.of(X, y, groups=groups, cv=cv)
        self.classes = np.unique(y)
        scored = checks.as_row_mask(rows, len(problem.rows))
        voters, folds, voter_of = cast_voters(problem)
        self._data = problem.rows[voters], problem.targets[voters], folds, voter_of[scored]
        self._scorers: dict[str, Scorer] = {}
        self._origins = voters, voter_of, scored
        self._truth = problem.targets[scored]
        self._weights = None if sample_weight is None else np.asarray(sample_weight)[scored]
        self.k, self.objective, self.margin_width = k, objective, margin_width
        self.n_jobs, self.device = n_jobs, device

    @classmethod
    def from_problem(cls, problem: Problem, budget: Budget | None = None, **options: Any) -> Self:
        """Make the fitness of a problem. `options` are `rows` and `margin_width`."""
        budget, objective = budget or Budget(), problem.objective or "hits"
        data = problem.rows, problem.targets, problem.k, problem.cv, problem.groups
        options |= {"n_jobs": budget.n_jobs, "device": budget.device}
        return cls(*data, objective, sample_weight=problem.weights, **options)

    def __setattr__(self, name: str, value: Any) -> None:
        """Check a setting as it is set, whether by the constructor or later."""
        match name:
            case "k":
                checks.check_count(name, value)
                *_, folds, judged = self._data
                available = len(folds) - np.bincount(folds)[folds[judged]].max()
                if value > available:
                    raise InputError(
                        f"k is {value}, but some rows have only {available} neighbours outside "
                        "their fold. Lower k, or use more folds."
                    )
            case "objective":
                checks.check_choice(name, value, OBJECTIVES)
                total = len(self._truth) if self._weights is None else float(self._weights.sum())
                self.perfect: float = total if value == "hits" else 1.0
            case "margin_width":
                checks.check_number(name, value, 0.001, 1)
            case "n_jobs":
                thread_count(value)
            case "device":
                checks.check_choice(name, value, DEVICES)
                self._scorer(value)  # A missing GPU is reported now, and not in mid-run.
        super().__setattr__(name, value)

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
            values = self._judge(list(matrices.values()), *self._objective(), diagonal)
            scores.update(zip(matrices, values.tolist(), strict=True))
        return [(scores[position],) for position in range(len(scores))]

    def hits(self, matrices: ArrayLike) -> NDArray[np.int64]:
        """Count the rows classified correctly under each matrix of an array (p, r, features)."""
        return self._judge(matrices, HIT, _count)

    def scores(self, matrices: ArrayLike) -> NDArray[Any]:
        """Return the objective under each matrix of an array (p, r, features)."""
        return self._judge(matrices, *self._objective())

    def predictions(self, matrices: ArrayLike) -> np.ndarray:
        """Predict each scored row from the other folds, in an array (p, rows) of `classes`.

        A tied vote, which is a miss in `hits`, goes to the class that is commoner in those folds.
        """
        return self._judge(matrices, CLASS, lambda found: self.classes[found.astype(np.intp)])

    def confusion(self, matrices: ArrayLike) -> NDArray[np.int64]:
        """Count the `predictions` in an array (p, classes, classes), with the true class by row."""
        count = len(self.classes)

        def tabulate(predicted: Doubles) -> NDArray[np.int64]:
            cells = predicted.astype(np.intp) + count * self._truth
            cells += count**2 * np.arange(len(cells))[:, None]
            return np.bincount(cells.ravel(), None, len(cells) * count**2).reshape(-1, count, count)

        return self._judge(matrices, CLASS, tabulate)

    def neighbours(self, matrix: Any) -> tuple[Doubles, Indices]:
        """Return the distances and numbers of each scored row's k nearest rows of other folds.

        Both have shape (rows, k), nearest first. Of rows that tie, the first in `X` are listed.
        """
        X, labels, folds, judged = self._data
        stack = checks.as_matrices([getattr(matrix, "matrix", matrix)], X.shape[1])
        vote = Vote(X, labels, stack[0], folds=folds, n_jobs=self.n_jobs)
        parts = np.array_split(judged, math.ceil(len(judged) / _QUERIES_AT_ONCE))
        found = [vote.neighbours(X[part], self.k, folds[part]).nearest(self.k) for part in parts]
        distances, voters = map(np.concatenate, zip(*found, strict=True))
        return distances, self._origins[0][voters]

    @property
    def fingerprint(self) -> dict[str, Any]:
        """All that decides the scores, so that a checkpoint can refuse other data."""
        _, voter_of, scored = self._origins
        X, y, folds = (array[voter_of] for array in self._data[:3])
        data = {"X": X, "y": y, "folds": folds, "rows": scored}
        return {**data, "k": self.k, "objective": self.objective, "width": self.margin_width}

    def __getstate__(self) -> tuple[dict[str, Any], Any]:
        # The packed table depends on the processor, and a worker's may differ, so it is left out.
        data = {name: getattr(self, name) for name in KNNFitness.__slots__[1:]}
        return vars(self), data | {"_scorers": {}}

    def _objective(self) -> tuple[int, Summary]:
        """Return the verdict that the objective needs of each row, and how it sums them up."""
        weights = self._weights
        if self.objective == "margin":
            return CONTRAST, partial(_margin, self.margin_width, weights)
        if self.objective == "balanced":
            sizes = np.bincount(self._truth, weights)
            shares = 1 / (np.where(sizes, sizes, 1)[self._truth] * np.count_nonzero(sizes))
            weights = shares if weights is None else shares * weights
        return HIT, _count if weights is None else lambda hits: (hits * weights).sum(axis=1)

    def _judge(
        self, matrices: ArrayLike, verdict: int, summary: Summary, diagonal: bool = False
    ) -> np.ndarray:
        X, labels, folds, _ = self._data
        stack, sizes = checks.as_matrices(matrices, X.shape[1]), np.zeros((1, 1), np.int32)
        if verdict == CLASS:
            sizes = np.zeros((folds.max() + 1, len(self.classes)), np.int32)
            np.subtract.at(sizes, (folds, labels), 1)
            sizes -= sizes.sum(axis=0, dtype=np.int32)
        rule = Rule(int(self.k), verdict, float(self.margin_width), sizes)
        rank = stack.shape[2 if diagonal else 1]
        return self._scorer(self.device)(rule, stack, rank, summary, self.n_jobs)

    def _scorer(self, device: str) -> Scorer:
        if device not in self._scorers:
            self._scorers[device] = (gpu_scorer if device == "cuda" else Scorer)(*self._data)
        return self._scorers[device]


def _count(hits: Doubles) -> NDArray[np.int64]:
    return hits.sum(axis=1).astype(np.int64)


def _margin(width: float, weights: Doubles | None, contrasts: Doubles) -> Doubles:
    """Average a sigmoid of (foe − friend) / (foe + friend) / width, stretched to span 0 to 1."""
    contrasts -= 0.5  # In place, since fresh memory would take longer than the arithmetic.
    contrasts /= width
    steps = np.tanh(contrasts, out=contrasts)
    means = steps.mean(axis=1) if weights is None else (steps * weights).sum(axis=1) / weights.sum()
    return 0.5 + 0.5 * means / math.tanh(0.5 / width)
