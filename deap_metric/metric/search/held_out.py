"""The fitness of the default search: k-NN on rows that the matrices never saw."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import lapack

from deap_metric.errors import InputError
from deap_metric.io.scaling import Matrix, Scaling
from deap_metric.metric.axes import principal_axes, symmetric_form, two_valued
from deap_metric.metric.choices import several
from deap_metric.metric.dealing import strata
from deap_metric.metric.fitness import KNNFitness
from deap_metric.metric.problem import Budget, Problem
from deap_metric.metric.search.splits import sampled, split
from deap_metric.metric.search.training import MAX_AXES, TrainingFold
from deap_metric.parallel import thread_map

# Wider margins reward a matrix for dropping dimensions, even where that costs hits.
_MARGIN_WIDTH = 0.02
# How far apart the two values of an indicator start, in standard deviations of a number.
_INDICATOR_GAP = 1.7
# This many rows tell the individuals apart well enough. The others still serve as neighbours.
# On a wide table, where each costs more, fewer are scored.
_MOST_SCORED_ROWS, _FEWEST_SCORED_ROWS, _SCORED_CELLS = 4_000, 1_500, 120_000


class HeldOutFitness:
    """Score an individual's matrices, each on the fold that it was trained without.

    Calling it on an individual gives the folds' mean objective as a 1-tuple; hits as a share.

    A matrix acts on one of three things. The user's act on raw rows, the search works on
    standardised rows, and an individual's act on those rows in the `basis` of their fold.

    Attributes
    ----------
    training_folds : list of TrainingFold
        The rows outside each fold.
    rows, folds : ndarray
        The positions among the problem's rows of those that are used, and the fold of each.
    """

    def __init__(self, problem: Problem, budget: Budget) -> None:
        objective = problem.objective
        if objective is None:
            objective = "r2" if problem.numeric else "margin"
        if several(objective):
            raise InputError(
                "objective is a list, and the default search takes one. For a front of several, "
                "use make_toolbox and evolve."
            )
        self.rows, self.folds, blocks = split(problem)
        self.n_jobs = budget.n_jobs
        searched = replace(problem.subset(self.rows), objective=objective)
        self.scaling = Scaling.measure(searched.rows)
        standardised = self.scaling.standardise(searched.rows)
        training = replace(searched, rows=self.scaling.winsorise(searched.rows), groups=blocks)
        scales = _starting_scales(training.rows)
        most = np.clip(_SCORED_CELLS // len(scales), _FEWEST_SCORED_ROWS, _MOST_SCORED_ROWS)
        scored = np.isin(range(len(self.rows)), sampled(strata(searched), most))
        self._scored = training.subset(scored)

        def prepare(fold: int) -> tuple[TrainingFold, KNNFitness]:
            held = self.folds == fold
            training_fold = TrainingFold(training.subset(~held), scales)
            rows, k = training_fold.project(standardised), min(problem.k, np.sum(~held))
            return training_fold, KNNFitness.from_problem(
                replace(searched, rows=rows, groups=None, cv=held, k=k),
                replace(budget, n_jobs=1),
                rows=held & scored if (held & scored).any() else held,
                margin_width=_MARGIN_WIDTH,
            )

        prepared = thread_map(prepare, range(self.folds.max() + 1), self.n_jobs)
        self.training_folds, self._judges = zip(*prepared, strict=True)

    def __call__(self, individual: Any) -> tuple[float]:
        return self.batch([individual])[0]

    def batch(self, individuals: Sequence[Any]) -> list[tuple[float]]:
        """Score several individuals, in one kernel call a fold."""
        matrices = np.stack([individual.matrices for individual in individuals], axis=1)

        def score(fold: int) -> Matrix:
            judge = self._judges[fold]
            counts = isinstance(judge.objective, str) and judge.objective == "hits"
            return judge.scores(matrices[fold]) / (judge.perfect if counts else 1)

        # A user's function may not be safe to call from several threads.
        n_jobs = 1 if callable(self._scored.objective) else self.n_jobs
        scores = thread_map(score, range(len(self._judges)), n_jobs)
        means = np.average(scores, axis=0, weights=np.bincount(self.folds))
        return [(mean,) for mean in means.tolist()]

    def standard_error(self, score: float) -> float:
        """Estimate by how much luck in the scored rows moves a fitness near `score`."""
        if isinstance(self._scored.objective, str) and not self._scored.numeric:
            variance = max(abs(score) * (1 - abs(score)), 1e-4)  # That of a share of hits.
        else:
            # A row's loss varies about as much as its mean, which is the distance from perfect.
            variance = (np.mean([judge.perfect for judge in self._judges]) - score) ** 2
        return np.sqrt(variance / len(self._scored.rows)) or np.finfo(float).tiny

    def on_folds(self, matrix: Matrix) -> Matrix:
        """Turn a matrix for raw rows into an individual's matrices."""
        matrix = self.scaling.on_standardised(matrix)
        folds = self.training_folds
        return np.array([fold.normalise(symmetric_form(fold.project(matrix))) for fold in folds])

    def fold_matrices(self, matrices: Matrix) -> Matrix:
        """Rewrite each of an individual's matrices as one for raw rows."""
        pairs = zip(self.training_folds, matrices, strict=True)
        return np.array([self._for_raw_rows(matrix, fold.basis) for fold, matrix in pairs])

    def matrix(self, matrices: Matrix) -> Matrix:
        """Return the mean of an individual's matrices, as one for raw rows.

        Its rows are ordered by how widely they spread the data.
        """
        bases = [fold.basis for fold in self.training_folds]
        if len(bases[0]) == bases[0].shape[1]:
            return self._for_raw_rows(matrices.mean(axis=0), bases[0])
        # On a wide table the folds have different axes, which must meet in one space to average.
        axes = np.concatenate(bases)
        # A pivoted Cholesky factor of their overlaps gives their coordinates in that space.
        factor, pivots, rank, _ = lapack.dpstrf(axes @ axes.T, tol=1e-9)
        placements = np.hsplit(np.triu(factor)[:rank, np.argsort(pivots)], len(bases))
        return self._for_raw_rows(np.hstack(np.matmul(placements, matrices)) / len(bases), axes)

    def _for_raw_rows(self, matrix: Matrix, axes: Matrix) -> Matrix:
        """Rewrite a matrix that acts on standardised rows' coordinates along `axes`."""
        rows, count = self._scored.rows, self._scored.n_components
        if count is None and rows.shape[1] > MAX_AXES:
            # n rows spread along n - 1 axes at most, and no further axis changes a neighbour.
            count = min(MAX_AXES, len(rows) - 1)
        return principal_axes(matrix, rows @ axes.T)[:count] @ matrix @ axes * self.scaling.weights


def _starting_scales(rows: Matrix) -> Matrix:
    """Weigh numbers alike, and all indicators alike: standardised, a rare one would dwarf them."""
    spans = np.ptp(rows, axis=0)
    return np.divide(_INDICATOR_GAP, spans, out=np.ones(len(spans)), where=two_valued(rows))
