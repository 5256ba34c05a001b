"""What a fitted model predicts with: plain k-NN, and the choice of its vote."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from deap_metric.io.scaling import Matrix
from deap_metric.metric.catalogue import identity
from deap_metric.metric.fitness.vote import Vote, winners
from deap_metric.metric.problem import Budget, FoldMatrices, Problem, Search
from deap_metric.metric.search.splits import split


@dataclass(frozen=True, eq=False)
class PlainKNN:
    """The vote of the `k` nearest rows, averaged over `matrices` if there are several."""

    rows: Matrix
    targets: np.ndarray
    matrices: Matrix
    k: int
    weighting: str
    _votes: dict[tuple, Vote] = field(default_factory=dict, init=False, repr=False)

    def predict(self, queries: Matrix, n_jobs: int | None) -> Matrix:
        """Return each class's share of the vote."""
        votes = [self._vote(n_jobs, voter) for voter in range(len(self.matrices))]
        return np.mean([vote.shares(queries, self.k, self.weighting) for vote in votes], axis=0)

    def nearest(self, queries: Matrix, k: int, n_jobs: int | None) -> tuple[Matrix, np.ndarray]:
        """Return the nearest rows, by the root mean square of the matrices' distances."""
        return self._vote(n_jobs, *range(len(self.matrices))).neighbours(queries, k).nearest(k)

    def __getstate__(self) -> dict[str, Any]:
        # An index depends on the processor, so it is made afresh.
        return {**vars(self), "_votes": {}}

    def _vote(self, n_jobs: int | None, *voters: int) -> Vote:
        """Index the rows under some of the matrices together, once."""
        if (n_jobs, voters) not in self._votes:
            chosen = self.matrices[list(voters)] / np.sqrt(len(voters))
            matrix = chosen[0] if len(voters) == 1 else np.concatenate(chosen)
            self._votes[n_jobs, voters] = Vote(self.rows, self.targets, matrix, n_jobs=n_jobs)
        return self._votes[n_jobs, voters]


def rehearse(search: Search, problem: Problem, budget: Budget) -> FoldMatrices:
    """Search once more without a quarter of the rows, on which votes can then be tried fairly."""
    # Folds that the user spelled out keep related rows apart, but a mere count of folds does not.
    rows, folds, blocks = split(replace(problem, cv=None) if np.isscalar(problem.cv) else problem)
    kept = folds != 0
    rest = replace(problem.subset(rows[kept]), cv=None, k=max(1, min(problem.k, kept.sum() // 2)))
    rest = replace(rest, groups=blocks[kept] if np.ptp(blocks[kept]) else None)
    search = search if np.ptp(rest.targets) else identity  # One class is nothing to search on.
    learned = search(rest, replace(budget, callback=None, checkpoint=None))
    return FoldMatrices(learned.matrix[None], rows, folds)


def best_vote(
    problem: Problem, by_fold: FoldMatrices, votes: Sequence[tuple[int, str]], n_jobs: int | None
) -> tuple[int, str]:
    """Return the k and weighting that get most held-out rows right; of equals, by Brier score."""
    hits, errors = np.zeros((2, len(votes)))
    searched, class_count = problem.subset(by_fold.rows), problem.targets.max() + 1
    for fold, matrix in enumerate(by_fold.matrices):
        held = by_fold.folds == fold
        rest, truth = searched.subset(~held), searched.targets[held]
        vote = Vote(rest.rows, rest.targets, matrix, class_count=class_count, n_jobs=n_jobs)
        found = vote.neighbours(searched.rows[held], min(max(votes)[0], len(rest.rows)))
        importance = searched.importance[held]
        for position, (k, weighting) in enumerate(votes):
            shares = found.shares(k, weighting)
            hits[position] += importance @ (winners(shares, vote.class_sizes) == truth)
            shares[np.arange(len(truth)), truth] -= 1
            errors[position] += importance @ np.square(shares).sum(axis=1)
    return votes[np.lexsort((errors, -hits.round(6)))[0]]
