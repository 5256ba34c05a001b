"""The fitness of the default search: k-NN on rows that the matrices never saw."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from deap_metric.io.scaling import Matrix, Scaling
from deap_metric.metric.axes import principal_axes, symmetric_form
from deap_metric.metric.fitness import KNNFitness
from deap_metric.metric.problem import Budget, Problem
from deap_metric.metric.search.splits import sampled, split, strata
from deap_metric.metric.search.training import MAX_AXES, TrainingFold
from deap_metric.parallel import thread_map

# Wider margins reward a matrix for dropping dimensions, even where that costs hits.
_MARGIN_WIDTH = 0.02
# How far apart the two values of an indicator start, in standard deviations of a number.
_INDICATOR_GAP = 1.7
_MOST_SCORED_ROWS = 4_000


class HeldOutFitness:
    """Score an individual's matrices, each on the fold that it was trained without.

    Calling it on an individual gives a share of the perfect score, as a 1-tuple.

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
        self.n_components, self.n_jobs = problem.n_components, budget.n_jobs
        self.rows, self.folds, blocks = split(problem)
        searched = problem.subset(self.rows)
        self.scaling = Scaling.measure(searched.rows)
        self._winsorised = self.scaling.winsorise(searched.rows)
        training = replace(searched, rows=self._winsorised, groups=blocks)
        default = "r2" if problem.numeric else "margin"
        objective = default if problem.objective is None else problem.objective
        scored = replace(searched, groups=None, objective=objective)
        standardised = self.scaling.standardise(searched.rows)
        scales = _starting_scales(self._winsorised)
        is_scored = np.isin(range(len(self.rows)), sampled(strata(searched), _MOST_SCORED_ROWS))
        one_thread = replace(budget, n_jobs=1)

        def prepare(fold: int) -> tuple[TrainingFold, KNNFitness]:
            held = self.folds == fold
            training_fold, k = (
                TrainingFold(training.subset(~held), scales),
                min(problem.k, np.sum(~held)),
            )
            test = replace(scored, rows=training_fold.project(standardised), cv=held, k=k)
            judge = KNNFitness.from_problem(
                test, one_thread, rows=held & is_scored, margin_width=_MARGIN_WIDTH
            )
            return training_fold, judge

        prepared = thread_map(prepare, range(self.folds.max() + 1), self.n_jobs)
        self.training_folds, self._judges = zip(*prepared, strict=True)

    def __call__(self, individual: Any) -> tuple[float]:
        return self.batch([individual])[0]

    def batch(self, individuals: Sequence[Any]) -> list[tuple[float]]:
        """Score several individuals, in one kernel call a fold."""
        scores = self.scores([individual.matrices for individual in individuals])
        return [(score,) for score in scores.tolist()]

    def scores(self, stacks: Sequence[Matrix]) -> Matrix:
        """Return the fitness of each stack of matrices, one a fold."""
        matrices = np.stack(stacks, axis=1)
        scores = thread_map(
            lambda fold: self._judges[fold].scores(matrices[fold]) / self._judges[fold].perfect,
            range(len(self._judges)),
            self.n_jobs,
        )
        return np.average(scores, axis=0, weights=np.bincount(self.folds))

    def on_folds(self, matrix: Matrix) -> Matrix:
        """Turn a matrix for raw rows into an individual's matrices."""
        matrix = self.scaling.on_standardised(matrix)
        folds = self.training_folds
        return np.array([fold.normalise(symmetric_form(fold.project(matrix))) for fold in folds])

    def fold_matrices(self, matrices: Matrix) -> Matrix:
        """Rewrite each of an individual's matrices as one for raw rows."""
        pairs = zip(self.training_folds, matrices, strict=True)
        return np.array([self._for_raw_rows(matrix @ fold.basis) for fold, matrix in pairs])

    def matrix(self, matrices: Matrix) -> Matrix:
        """Return the mean of an individual's matrices, as one for raw rows.

        Its rows are ordered by how widely they spread the data.
        """
        # On a wide table the folds have different axes, which must meet in one space to average.
        # The R of their QR decomposition gives each axis its coordinates in that space.
        bases = np.array([fold.basis for fold in self.training_folds])
        placement = np.linalg.qr(np.concatenate(bases).T, mode="r")
        return self._for_raw_rows(placement @ np.concatenate(matrices @ bases) / len(bases))

    def _for_raw_rows(self, matrix: Matrix) -> Matrix:
        # n rows spread along n - 1 axes at most, and no further axis changes a neighbour.
        count = self.n_components or (len(self.rows) - 1 if matrix.shape[1] > MAX_AXES else None)
        return principal_axes(matrix, self._winsorised)[:count] @ matrix * self.scaling.weights


def _starting_scales(rows: Matrix) -> Matrix:
    """Weigh numbers alike, and all indicators alike: standardised, a rare one would dwarf them."""
    low, high = rows.min(axis=0), rows.max(axis=0)
    two_valued = ((rows == low) | (rows == high)).all(axis=0) & (high > low)
    return np.divide(_INDICATOR_GAP, high - low, out=np.ones(len(low)), where=two_valued)
