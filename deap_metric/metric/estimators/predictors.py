"""What a fitted model predicts with: the interface, and plain k-NN with the choice of its vote."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from scipy.sparse import csr_array

from deap_metric.io.scaling import Matrix
from deap_metric.kernels.knn.verdicts import HIT
from deap_metric.metric.catalogue import identity
from deap_metric.metric.fitness.objectives import Truth
from deap_metric.metric.fitness.vote import WEIGHTS, Neighbours, Vote, conformal_bound, winners
from deap_metric.metric.problem import Budget, FoldMatrices, Learned, Problem, Search
from deap_metric.metric.search.splits import held_out_neighbours, split


class Predictor(Protocol):
    """Training rows, and a way to predict from them. Queries are rows encoded in the same way.

    As text, it names itself in a few words.
    """

    @property
    def rows(self) -> Matrix:
        """The training rows that it holds."""

    @property
    def targets(self) -> np.ndarray:
        """Their classes, as integers from zero, or their numbers, as floats."""

    @property
    def k(self) -> int:
        """How many neighbours `kneighbors` lists by default."""

    @property
    def weighting(self) -> str:
        """A word for how the neighbours are weighed."""

    def predict(self, queries: Matrix, n_jobs: int | None) -> Matrix:
        """Return each query's probability of each class, or its number."""

    def interval(self, queries: Matrix, coverage: float, n_jobs: int | None) -> Matrix:
        """Return a lower and an upper bound on each query's number."""

    def shares(self, queries: Matrix, n_jobs: int | None) -> Iterator[csr_array]:
        """Yield each training row's share in the predictions, for a run of queries at a time."""

    def nearest(self, queries: Matrix, k: int, n_jobs: int | None) -> tuple[Matrix, np.ndarray]:
        """Return the distances and positions of each query's `k` nearest rows, nearest first."""

    def distances(self, queries: Matrix, positions: np.ndarray) -> Matrix:
        """Return the distances from each query to the training rows in its row of `positions`."""


@dataclass(frozen=True, eq=False)
class PlainKNN:
    """The vote of the `k` nearest rows.

    Attributes
    ----------
    rows, targets, k, weighting
        As for `Predictor`. The weighting is one of `WEIGHTS`.
    matrices : tuple of ndarray
        Usually one, which may be a diagonal as a vector. Several share the vote, and the distance
        is their root mean square.
    weights : ndarray, optional
        How much each row's vote counts.
    errors : ndarray, optional
        For a numeric target, the sorted sizes of the errors on held-out rows.
    """

    rows: Matrix
    targets: np.ndarray
    matrices: tuple[Matrix, ...]
    k: int
    weighting: str
    weights: Matrix | None = None
    errors: Matrix | None = None
    _votes: dict[tuple, Vote] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        # A model's file may have been written by any program.
        width = self.rows.shape[1]
        usable = all(m.shape[-1] == width and np.isfinite(m).all() for m in self.matrices)
        if not (usable and 1 <= self.k <= len(self.rows) and self.weighting in WEIGHTS):
            raise ValueError("its parts do not fit together")

    def predict(self, queries: Matrix, n_jobs: int | None) -> Matrix:
        """Return each class's share of the vote, or the neighbours' weighted mean."""
        answer = Vote.predict if self.targets.dtype.kind == "f" else Vote.shares
        answers = [answer(vote, queries, self.k, self.weighting) for vote in self._voters(n_jobs)]
        return answers[0] if len(answers) == 1 else np.mean(answers, axis=0)

    def interval(self, queries: Matrix, coverage: float, n_jobs: int | None) -> Matrix:
        """Return the split conformal interval (Lei and others, 2018), which has one width."""
        assert self.errors is not None
        reach = conformal_bound(self.errors, coverage)
        return self.predict(queries, n_jobs)[:, None] + [-reach, reach]

    def shares(self, queries: Matrix, n_jobs: int | None) -> Iterator[csr_array]:
        """Yield each training row's share of the vote."""
        found = [vote.neighbours(queries, self.k) for vote in self._voters(n_jobs)]
        yield sum(one.row_shares(self.k, self.weighting) for one in found) / len(found)

    def nearest(self, queries: Matrix, k: int, n_jobs: int | None) -> tuple[Matrix, np.ndarray]:
        """Return the distances and positions of the nearest rows."""
        return self._vote(n_jobs, *range(len(self.matrices))).neighbours(queries, k).nearest(k)

    def distances(self, queries: Matrix, positions: np.ndarray) -> Matrix:
        """Return the distances to some training rows, a query at a time to bound the memory."""
        matrix = self._together(range(len(self.matrices)))
        gaps = (self.rows[listed] - query for query, listed in zip(queries, positions, strict=True))
        images = (gap * matrix if matrix.ndim == 1 else gap @ matrix.T for gap in gaps)
        return np.array([np.linalg.norm(image, axis=1) for image in images])

    def __str__(self) -> str:
        return f"{self.k}-NN with {self.weighting} votes"

    def __getstate__(self) -> dict[str, Any]:
        # An index depends on the processor, so it is made afresh.
        return {**vars(self), "_votes": {}}

    def _voters(self, n_jobs: int | None) -> list[Vote]:
        return [self._vote(n_jobs, voter) for voter in range(len(self.matrices))]

    def _vote(self, n_jobs: int | None, *voters: int) -> Vote:
        """Index the rows under some of the matrices together, once."""
        if (n_jobs, voters) not in self._votes:
            vote = Vote(
                self.rows, self.targets, self._together(voters), self.weights, n_jobs=n_jobs
            )
            self._votes[n_jobs, voters] = vote
        return self._votes[n_jobs, voters]

    def _together(self, voters: Sequence[int]) -> Matrix:
        if len(voters) == 1:
            return self.matrices[voters[0]]
        return np.vstack([self.matrices[voter] for voter in voters]) / np.sqrt(len(voters))


def choose_knn(
    problem: Problem, budget: Budget, learned: Learned, votes: Sequence[tuple[int, str]]
) -> PlainKNN:
    """Return plain k-NN under the learned matrix, with the best of `votes` on held-out rows.

    A vote is a k and a weighting. `learned.by_fold` is needed to choose among several, and for
    the intervals of a numeric target.
    """
    knn = PlainKNN(problem.rows, problem.targets, (learned.matrix,), *votes[0], problem.weights)
    if len(votes) == 1 and not problem.numeric:
        return knn
    assert learned.by_fold is not None
    found, tried = zip(
        *held_out_neighbours(problem, learned.by_fold, max(votes)[0], budget.n_jobs), strict=True
    )
    tested = problem.subset(np.concatenate(tried))

    def answers(vote: tuple[int, str]) -> Matrix:
        answer = Neighbours.predict if problem.numeric else Neighbours.shares
        return np.concatenate([answer(neighbours, *vote) for neighbours in found])

    k, weighting = vote = max(votes, key=lambda vote: _merit(tested, answers(vote)))
    errors = np.sort(np.abs(answers(vote) - tested.targets)) if problem.numeric else None
    return replace(knn, k=k, weighting=weighting, errors=errors)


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


def _merit(tested: Problem, answers: Matrix) -> tuple[float, ...]:
    """Rate held-out answers by the objective, and for classes then by the Brier score."""
    name = tested.objective
    truth = Truth(tested.targets, tested.classes, tested.weights)
    if tested.numeric:
        return (truth.objective("r2" if name is None else name).score(answers[None]).item(),)
    # The margin rates a matrix, and says nothing of a vote.
    by_hits = name is None or (isinstance(name, str) and name == "margin")
    objective = truth.objective("hits" if by_hits else name)
    predicted = winners(answers, np.bincount(tested.targets, tested.weights, answers.shape[1]))
    verdicts = predicted == tested.targets if objective.verdict == HIT else predicted
    answers[np.arange(len(answers)), tested.targets] -= 1
    brier = tested.importance @ np.square(answers).sum(axis=1)
    return round(objective.score(verdicts[None].astype(float)).item(), 9), -brier
