"""The fitness of a matrix: how well k-NN predicts each row from the rows of other folds."""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deap_metric import checks
from deap_metric.errors import InputError
from deap_metric.kernels.knn.gpu import gpu_scorer
from deap_metric.kernels.knn.panels import Doubles, Indices
from deap_metric.kernels.knn.scoring import Scorer, Summary
from deap_metric.kernels.knn.verdicts import CLASS, HIT, MEAN, Rule
from deap_metric.metric.choices import DEVICES, several
from deap_metric.metric.fitness.folds import cast_voters
from deap_metric.metric.fitness.objectives import Objective, Truth, count_hits
from deap_metric.metric.fitness.vote import Vote
from deap_metric.metric.genomes import DiagonalMatrix, matrix_of
from deap_metric.metric.problem import Budget, Problem
from deap_metric.parallel import thread_count

_QUERIES_AT_ONCE = 512


class _Rows(NamedTuple):
    """All that a fitness knows of its data."""

    X: Doubles  # of the voters, as are the targets and the folds
    targets: np.ndarray
    folds: Indices
    judged: Indices  # the voter that stands for each scored row
    voters: Indices  # their numbers in the caller's X
    voter_of: Indices
    scored: NDArray[np.bool_]
    truth: Truth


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
        Classes, or for "r2" and "mae" numbers.
    k : int
        The number of neighbours that vote.
    cv : int, "loo", splitter or array-like of shape (rows,)
        A count of stratified folds in row order, leave-one-out, a scikit-learn splitter, or the
        fold of each row. See `fold_ids`. Unless `cv` names each fold's rows, copies of a row
        share a fold and vote as one.
    groups : array-like of shape (rows,), optional
        Rows of one group share a fold.
    objective : str, cost matrix, callable, or a list of those
        What to maximise. A list gives as many scores.

        - "hits": the number of rows classified correctly.
        - "balanced": the mean over classes of the share classified correctly.
        - "margin": the mean of a smooth step, from 0 to 1, in how much nearer a row's own class
          is than the others.
        - "f1" (macro), "mcc" or "kappa", as in scikit-learn.
        - "brier": the mean squared error of the classes' shares of the vote, negated.
        - A matrix of costs, with the true class by row: the mean cost, negated.
        - "r2", or "mae" negated: for a number, which is predicted by the neighbours' mean.
        - ``f(y_true, y_pred)``, which returns a number that is greater for better predictions.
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
    task : {"classification", "regression"}, optional
        By default the objective tells, or if that is a function, `y`.

    Attributes
    ----------
    classes : ndarray or None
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
    __slots__ = ("__dict__", "_objectives", "_rows", "_scorers")

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        k: int = 1,
        cv: Any = 10,
        groups: ArrayLike | None = None,
        objective: Any = "hits",
        n_jobs: int | None = None,
        device: str = "cpu",
        *,
        rows: ArrayLike | None = None,
        margin_width: float = 0.1,
        sample_weight: ArrayLike | None = None,
        task: str | None = None,
    ) -> None:
        if task is not None:
            checks.check_choice("task", task, ("classification", "regression"))
        numeric = None if task is None else task == "regression"
        options = {"k": k, "cv": cv, "groups": groups, "weights": sample_weight}
        problem = Problem.of(X, y, numeric=numeric, objective=objective, **options)
        self._adopt(problem, Budget(n_jobs=n_jobs, device=device), rows, margin_width)

    @classmethod
    def from_problem(
        cls, problem: Problem, budget: Budget, *, rows: Any = None, margin_width: float = 0.1
    ) -> Self:
        """Make the fitness of a problem, whose objective is by default "hits" or "r2"."""
        fitness = cls.__new__(cls)
        fitness._adopt(problem, budget, rows, margin_width)
        return fitness

    def _adopt(self, problem: Problem, budget: Budget, rows: Any, margin_width: float) -> None:
        X, targets, weights, classes = (
            problem.rows,
            problem.targets,
            problem.weights,
            problem.classes,
        )
        if classes is None and not problem.numeric:
            classes = np.arange(targets.max() + 1)
        self.classes: Any = None if problem.numeric else classes
        scored = checks.as_row_mask(rows, len(X))
        truth = Truth(targets[scored], self.classes, None if weights is None else weights[scored])
        voters, folds, voter_of = cast_voters(problem)
        data = X[voters], targets[voters], folds, voter_of[scored]
        self._rows = _Rows(*data, voters, voter_of, scored, truth)
        self._scorers: dict[str, Scorer] = {}
        self._objectives: list[Objective] = []
        default = "r2" if problem.numeric else "hits"
        self.k, self.margin_width = problem.k, margin_width
        self.objective = default if problem.objective is None else problem.objective
        self.n_jobs, self.device = budget.n_jobs, budget.device

    def __setattr__(self, name: str, value: Any) -> None:
        """Check a setting as it is set, whether by the constructor or later."""
        match name:
            case "k":
                checks.check_count(name, value)
                folds, judged = self._rows.folds, self._rows.judged
                available = len(folds) - np.bincount(folds)[folds[judged]].max()
                if value > available:
                    raise InputError(
                        f"k is {value}, but some rows have only {available} neighbours outside "
                        "their fold. Lower k, or use more folds."
                    )
            case "objective":
                self._objectives = self._read(value)
                vars(self).pop("perfect", None)
            case "margin_width":
                checks.check_number(name, value, 0.001, 1)
                self._objectives = []
            case "n_jobs":
                thread_count(value)
            case "device":
                checks.check_choice(name, value, DEVICES)
                self._scorer(value)  # A missing GPU is reported now, and not in mid-run.
        super().__setattr__(name, value)

    @cached_property
    def perfect(self) -> Any:
        """The best possible score, or a tuple of them. For a function it is ``f(y, y)``."""
        best = tuple(objective.best() for objective in self._read(self.objective))
        return best if several(self.objective) else best[0]

    def __call__(self, individual: Any) -> tuple[float, ...]:
        """Return the fitness of one individual, or of one matrix, as DEAP expects it."""
        return self.batch([individual])[0]

    def batch(self, individuals: Iterable[Any]) -> list[tuple[float, ...]]:
        """Return the fitness of each individual, from one threaded call for each shape."""
        by_shape: dict[tuple[bool, tuple[int, ...]], dict[int, Any]] = defaultdict(dict)
        for position, individual in enumerate(individuals):
            # On wide data, the full matrices of a population of diagonals would not fit in memory.
            diagonal = getattr(type(individual), "matrix", None) is DiagonalMatrix.matrix
            matrix = np.frombuffer(individual)[None] if diagonal else matrix_of(individual)
            by_shape[diagonal, np.shape(matrix)][position] = matrix

        scores: dict[int, tuple[float, ...]] = {}
        for (diagonal, _), matrices in by_shape.items():
            columns = (column.tolist() for column in self._score(list(matrices.values()), diagonal))
            scores.update(zip(matrices, zip(*columns, strict=True), strict=True))
        return [scores[position] for position in range(len(scores))]

    def scores(self, matrices: ArrayLike) -> NDArray[Any]:
        """Return the objective under each matrix of an array (p, r, features).

        With a list of objectives the result has a column for each.
        """
        columns = self._score(matrices)
        return np.column_stack(columns) if several(self.objective) else columns[0]

    def hits(self, matrices: ArrayLike) -> NDArray[np.int64]:
        """Count the rows classified correctly under each matrix of an array (p, r, features)."""
        self._require_classes("hits")
        return self._judge(matrices, HIT, count_hits)

    def predictions(self, matrices: ArrayLike) -> np.ndarray:
        """Predict each scored row from the other folds, in an array (p, rows) of values like `y`.

        A tied vote, which is a miss in `hits`, goes to the class that is commoner in those folds.
        """
        verdict = MEAN if self.classes is None else CLASS
        return self._judge(matrices, verdict, self._rows.truth.labels)

    def confusion(self, matrices: ArrayLike) -> NDArray[np.int64]:
        """Count the `predictions` in an array (p, classes, classes), with the true class by row."""
        self._require_classes("confusion")
        return self._judge(matrices, CLASS, self._rows.truth.confusion)

    def neighbours(self, matrix: Any) -> tuple[Doubles, Indices]:
        """Return the distances and numbers of each scored row's k nearest rows of other folds.

        Both have shape (rows, k), nearest first. Of rows that tie, the first in `X` are listed.
        """
        X, targets, folds, judged = self._rows[:4]
        stack = checks.as_matrices([matrix_of(matrix)], X.shape[1])
        vote = Vote(X, targets, stack[0], folds=folds, n_jobs=self.n_jobs)
        parts = np.array_split(judged, math.ceil(len(judged) / _QUERIES_AT_ONCE))
        found = [vote.neighbours(X[part], self.k, folds[part]).nearest(self.k) for part in parts]
        distances, voters = map(np.concatenate, zip(*found, strict=True))
        return distances, self._rows.voters[voters]

    @property
    def fingerprint(self) -> dict[str, Any]:
        """All that decides the scores, so that a checkpoint can refuse other data."""
        rows = self._rows
        X, y, folds = (array[rows.voter_of] for array in rows[:3])
        data = {"X": X, "y": y, "folds": folds, "rows": rows.scored, "weights": rows.truth.weights}
        return {**data, "k": self.k, "objective": self.objective, "width": self.margin_width}

    def __getstate__(self) -> tuple[dict[str, Any], Any]:
        # The packed table depends on the processor, and a worker's may differ, so it is left out.
        return vars(self), {"_rows": self._rows, "_scorers": {}, "_objectives": []}

    def _read(self, objective: Any) -> list[Objective]:
        given = objective if several(objective) else [objective]
        return [self._rows.truth.objective(one, self.margin_width) for one in given]

    def _score(self, matrices: ArrayLike, diagonal: bool = False) -> list[np.ndarray]:
        """Return each objective's scores. Those that need the same verdict share one search."""
        self._objectives = objectives = self._objectives or self._read(self.objective)
        first = objectives[0]
        if len(objectives) == 1 and first.ours:
            return [self._judge(matrices, first.verdict, first.score, diagonal)]
        needed = {objective.verdict for objective in objectives}
        found = {
            verdict: self._judge(matrices, verdict, np.asarray, diagonal) for verdict in needed
        }
        return [objective.score(found[objective.verdict].copy()) for objective in objectives]

    def _judge(
        self, matrices: ArrayLike, verdict: int, summary: Summary, diagonal: bool = False
    ) -> np.ndarray:
        X, labels, folds = self._rows[:3]
        stack, sizes = checks.as_matrices(matrices, X.shape[1]), np.zeros((1, 1), np.int32)
        if verdict == CLASS:
            count = len(self.classes)
            inside = np.bincount(folds * count + labels, None, (folds.max() + 1) * count)
            inside = inside.reshape(-1, count)
            sizes = (inside.sum(axis=0) - inside).astype(np.int32)
        rule = Rule(int(self.k), verdict, float(self.margin_width), sizes)
        rank = stack.shape[2 if diagonal else 1]
        return self._scorer(self.device)(rule, stack, rank, summary, self.n_jobs)

    def _scorer(self, device: str) -> Scorer:
        if device not in self._scorers:
            self._scorers[device] = (gpu_scorer if device == "cuda" else Scorer)(*self._rows[:4])
        return self._scorers[device]

    def _require_classes(self, method: str) -> None:
        if self.classes is None:
            raise InputError(
                f"{method} needs classes, but y is a number. Use scores or predictions."
            )
