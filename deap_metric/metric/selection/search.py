"""From a table to its front of subsets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from deap import tools

from deap_metric.errors import InputError, option
from deap_metric.evolution.state import Evolution
from deap_metric.io.encoding import TableEncoder
from deap_metric.io.scaling import Matrix, Scaling
from deap_metric.io.table import Table
from deap_metric.metric.dealing import deal, strata
from deap_metric.metric.fitness import KNNFitness
from deap_metric.metric.fitness.folds import fold_ids
from deap_metric.metric.genomes import DiagonalMatrix
from deap_metric.metric.problem import Budget, Problem
from deap_metric.metric.selection.ranking import Indices, Rankings, rank_features
from deap_metric.metric.selection.subsets import Limits, Subset, SubsetOperators
from deap_metric.parallel import serial_blas
from deap_metric.wording import counted

POPULATION_SIZE = 16
MOST_CANDIDATES = 256
_INNER_RUNS = 24
# By default this many subsets are scored for each candidate and each place in the largest subset.
# Past five places there are more in proportion, since the front is longer too.
_EFFORT, _USUAL_PLACES = 1.25, 5
_FEWEST_GENERATIONS, _MOST_GENERATIONS = 8, 150


class Points:
    """Turns rows into the numbers on which k-NN measures, learning how from the training rows.

    Numbers are standardised. Each level of a category is 0 or 1, so two different levels are as
    far apart as two numbers are on average.

    Attributes
    ----------
    training : ndarray of shape (n, columns)
    origins : ndarray of shape (columns,)
        The feature to which each column belongs.
    """

    def __init__(self, table: Table) -> None:
        self._encoder = TableEncoder().fit(table.features, names=table.schema.features)
        self.origins = self._encoder.origins_
        rows = self._encoder.encode(table.features)
        self._scaling = Scaling.measure(rows)
        self._is_level = np.isin(self.origins, list(self._encoder.categories_))
        self.training = self._scaled(rows)

    def of(self, table: Table) -> Matrix:
        """Return the points of later rows."""
        return self._scaled(self._encoder.encode(table.features))

    def _scaled(self, rows: Matrix) -> Matrix:
        return np.where(self._is_level, rows, self._scaling.standardise(rows))


@dataclass(frozen=True, eq=False)
class SubsetFitness:
    """A subset's score under k-NN, and its cost. A feature brings all of its columns."""

    fitness: KNNFitness
    origins: Indices
    limits: Limits

    def __call__(self, subset: Sequence[int]) -> tuple[float, float]:
        return self.batch([subset])[0]

    def batch(self, subsets: Sequence[Sequence[int]]) -> list[tuple[float, float]]:
        """Score all subsets in one call."""
        scores = self.fitness.batch(map(DiagonalMatrix, self.masks(subsets)))
        costs = map(self.limits.cost, subsets)
        return [(score, cost) for (score,), cost in zip(scores, costs, strict=True)]

    def masks(self, subsets: Sequence[Sequence[int]]) -> Matrix:
        """Return for each subset the diagonal that is 1 in its columns and 0 elsewhere."""
        chosen = np.zeros((len(subsets), len(self.limits.costs)))
        for row, subset in zip(chosen, subsets, strict=True):
            row[subset] = 1
        return chosen[:, self.origins]


class Front(NamedTuple):
    """What one search found.

    Attributes
    ----------
    subsets : list of Subset
        Cheapest first. Each scores better than all before it.
    chosen : Subset
    points : Points
    inner_folds : ndarray
        The folds within which the subsets were scored.
    logbook : deap.tools.Logbook
    """

    subsets: list[Subset]
    chosen: Subset
    points: Points
    inner_folds: Indices
    logbook: tools.Logbook

    def within(self, cost: float) -> Subset:
        """Return the best subset that costs no more than `cost`."""
        return [subset for subset in self.subsets if subset.fitness.values[1] <= cost][-1]


@dataclass(frozen=True, eq=False)
class SubsetSearch:
    """A search for subsets, which can be run on any rows of a table."""

    limits: Limits
    k: int
    objective: Any
    budget: Budget

    def __call__(self, table: Table) -> Front:
        points = Points(table)
        folds = self._inner_folds(table)
        with serial_blas():
            rankings = self._candidates(
                rank_features(points.training, points.origins, table.targets, folds)
            )
            fitness = self._fitness(table, points, folds, rankings.together)
            operators = SubsetOperators(
                rankings, self.limits, self.budget.population_size or POPULATION_SIZE
            )
            run = self._evolve(operators, fitness)
        if not np.isfinite(run.best.fitness.values[0]):
            raise InputError("No subset has a finite score. If y is huge, give it in larger units.")
        subsets = run.front[::-1]
        return Front(
            subsets, self._choose(subsets, fitness, len(table)), points, folds, run.logbook
        )

    def knn(self, rows: Matrix, table: Table, folds: Indices, objective: Any) -> KNNFitness:
        """Return the fitness of matrices for `rows`, which are the points of `table`."""
        numeric = table.schema.task == "regression"
        options = {"cv": folds, "k": self.k, "objective": objective}
        classes = None if numeric else table.classes
        problem = Problem.of(rows, table.targets, numeric=numeric, classes=classes, **options)
        return KNNFitness.from_problem(problem, self.budget)

    def quietly(self) -> "SubsetSearch":
        """Return the same search with no callback and no progress bar."""
        return replace(self, budget=replace(self.budget, callback=None, progress=False))

    def _inner_folds(self, table: Table) -> Indices:
        """Return the groups, or else short runs of rows, which may not predict themselves."""
        # Holding out one of two groups leaves one, within which there is nothing to keep apart.
        has_groups = table.groups is not None and (table.groups != table.groups[0]).any()
        if has_groups:
            folds = fold_ids(strata(table), "loo", table.groups)
        else:
            folds = deal(replace(table, groups=None), np.arange(len(table)), _INNER_RUNS)
        if self.k > (available := len(folds) - np.bincount(folds).max()):
            raise InputError(
                f"{option('n_neighbors')} is {self.k}, but some rows have only "
                f"{counted(available, 'neighbour')} to ask. Lower it, or give more rows."
            )
        return folds

    def _candidates(self, rankings: Rankings) -> Rankings:
        """Keep the features that the search may use. Of a wide table, those ranked first."""
        alone, together = ([f for f in order if self.limits.allow([f])] for order in rankings)
        count = max(MOST_CANDIDATES, 2 * (self.limits.max_features or 0))
        # The cheapest begins the front, however little it promises.
        kept = {min(alone, key=self.limits.costs.__getitem__), *alone[: count // 4]}
        kept.update([feature for feature in together if feature not in kept][: count - len(kept)])
        return Rankings(*([f for f in order if f in kept] for order in (alone, together)))

    def _fitness(
        self, table: Table, points: Points, folds: Indices, candidates: list[int]
    ) -> SubsetFitness:
        columns = np.isin(points.origins, candidates)
        # The Brier score is smoother than hits, and unlike the margin favours no size of subset.
        usual = "r2" if table.schema.task == "regression" else "brier"
        objective = usual if self.objective is None else self.objective
        knn = self.knn(points.training[:, columns], table, folds, objective)
        return SubsetFitness(knn, points.origins[columns], self.limits)

    def _evolve(self, operators: SubsetOperators, fitness: SubsetFitness) -> Evolution:
        """Run NSGA-II, or score every subset if that is no more work."""
        generations = self.budget.generations
        if generations is None:
            places = operators.largest * max(1, operators.largest / _USUAL_PLACES)
            effort = _EFFORT * len(operators.rankings.together) * places / POPULATION_SIZE
            generations = min(max(round(effort), _FEWEST_GENERATIONS), _MOST_GENERATIONS)
        toolbox = operators.toolbox(fitness)
        if everything := operators.every_subset(most=(generations + 1) * operators.size):
            return replace(self.budget, generations=0).evolve(
                toolbox, 0, len(everything), population=everything
            )
        return self.budget.evolve(toolbox, generations, operators.size)

    def _choose(self, subsets: list[Subset], fitness: SubsetFitness, rows: int) -> Subset:
        """Return the best subset if the user set a limit, and else the cheapest that is as good.

        As good means within about half a standard error, of the gain over using no feature.
        """
        if self.limits.max_features is not None or self.limits.max_cost is not None:
            return subsets[-1]
        best = subsets[-1].fitness.values[0]
        tolerance = max(best - fitness([])[0], 0) / (2 * rows**0.5)
        return next(subset for subset in subsets if subset.fitness.values[0] >= best - tolerance)
