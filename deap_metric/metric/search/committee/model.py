"""A solved committee: the model that the default estimators predict with."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import gen_batches

from deap_metric.io.copies import find_twins
from deap_metric.io.scaling import Matrix
from deap_metric.kernels.training import kriging as kernels
from deap_metric.kernels.training.curves import Places
from deap_metric.kernels.training.kriging import Singles
from deap_metric.metric.fitness.vote import Neighbours, Vote, conformal_bound
from deap_metric.metric.problem import Learned, Problem
from deap_metric.metric.search.committee.blending import blend, probabilities
from deap_metric.metric.search.committee.distances import Distance, Knots, padded
from deap_metric.metric.search.committee.members import Member
from deap_metric.metric.search.committee.solving import Evidence, Kriging
from deap_metric.metric.search.committee.trials import VOTE, Trials, outputs, target_scale
from deap_metric.parallel import serial_blas, thread_map
from deap_metric.wording import counted

CELL_SIZE = 2048

_LISTED_NEIGHBOURS = 5
_KEPT_COORDINATES = 2**26
_PAIRS_AT_ONCE = 2**25
_PAIRS_WORTH_THREADS = 2**17
_QUERIES_SUMMED = 128
# An interval's width follows the held-out errors of this many rows nearby, and partly of all.
_ERROR_NEIGHBOURS, _SHARE_OF_ALL_ERRORS = 32, 0.25


@dataclass(frozen=True, eq=False)
class Committee:
    """Several distances, each with solved neighbour weights, whose predictions are averaged.

    Attributes
    ----------
    rows, targets : ndarray
        The training rows, and their classes or numbers.
    weights : ndarray
        How much each row counts. They average 1.
    knots : Knots
        Where the members' curves bend.
    members : tuple of Kriging
    member_shares : ndarray
        How much each member counts. They sum to 1.
    vote_share : float
        How much plain k-NN counts, beside all the members together.
    vote_matrix : ndarray, optional
        Its matrix, if it counts at all.
    sharpness : float
        The probabilities of the classes are the softmax of this times their votes.
    tried, errors : ndarray
        For a numeric target, the positions of the rows that were held out in the search, and the
        sizes of their errors.
    """

    rows: Matrix
    targets: np.ndarray
    weights: Singles
    knots: Knots
    members: tuple[Kriging, ...]
    member_shares: Matrix
    vote_share: float
    vote_matrix: Matrix | None
    sharpness: float
    tried: np.ndarray
    errors: Matrix
    _points: dict[tuple[int, int], Singles] = field(default_factory=dict, init=False, repr=False)

    weighting: ClassVar[str] = "solved"

    def __post_init__(self) -> None:
        # A model's file may have been written by any program, and kernels trust their arguments.
        starts, segments = self.knots.starts, len(self.knots.ends)
        if not (
            starts.shape == (self.rows.shape[1] + 1,)
            and (starts[0], starts[-1]) == (0, segments)
            and (np.diff(starts) > 0).all()
            and all(one.distance.rises.shape == (segments,) for one in self.members)
            and all(one.cells.members.max() < len(self.rows) for one in self.members)
        ):
            raise ValueError("its parts do not fit together")

    @classmethod
    def solve(
        cls, population: Sequence[Member], trials: Trials, problem: Problem, learned: Learned | None
    ) -> Self:
        """Choose the best committee of `population`, and solve it on all the problem's rows.

        Plain k-NN under a `learned` matrix may join it.
        """
        held_out: list[np.ndarray] = [trials.predictions(member) for member in population]
        if learned and learned.by_fold:
            held_out.append(trials.votes(problem, learned.by_fold))
        all_shares, sharpness = blend(np.array(held_out), *trials.truth)
        shares, vote_share = all_shares[: len(population)], all_shares[len(population) :].sum()
        # Even beside a perfect vote one member stays, to give the committee its distances.
        kept = np.flatnonzero(shares).tolist() or [0]
        chosen, weights = [population[at] for at in kept], problem.importance.astype(np.float32)
        places, counts = trials.knots.locate(problem.rows), weights > 0
        twins = find_twins(problem.rows)[counts]
        evidence = Evidence.pool(twins, outputs(problem)[counts], weights[counts])

        def solve(seed: int) -> Kriging:
            distance = Distance.mean(chosen[seed].distances)
            return Kriging.solve(distance, places, evidence, CELL_SIZE, seed)

        with serial_blas():
            members = tuple(thread_map(solve, range(len(chosen)), trials.n_jobs))
        tried, errors = trials.rows[:0], np.empty(0)
        if problem.numeric:
            blended = np.tensordot(all_shares, held_out, axes=1)
            tried, errors = trials.rows[trials.tried], np.abs(blended - trials.truth[0])[:, 0]
            errors *= target_scale(problem.targets)[1]
        return cls(
            rows=problem.rows,
            targets=problem.targets,
            weights=weights,
            knots=trials.knots,
            members=members,
            member_shares=shares[kept] / shares.sum() if shares.any() else np.ones(1),
            vote_share=float(vote_share),
            vote_matrix=learned.matrix if learned and vote_share else None,
            sharpness=sharpness,
            tried=tried,
            errors=errors,
        )

    @property
    def k(self) -> int:
        """How many neighbours are listed by default. Every row of a cell has a share."""
        return min(_LISTED_NEIGHBOURS, len(self.rows) - 1)

    def predict(self, queries: Matrix, n_jobs: int | None = None) -> Matrix:
        """Return each query's probability of each class, or its number."""
        answers = self._ask(Kriging.predict, queries, n_jobs)
        votes: Any = sum(map(np.multiply, self.member_shares, answers))
        if self.targets.dtype.kind != "f":
            return probabilities(
                self._with_vote(votes, Neighbours.shares, queries, n_jobs), self.sharpness
            )
        centre, scale = self._target_scale
        return self._with_vote(centre + scale * votes[:, 0], Neighbours.predict, queries, n_jobs)

    def interval(self, queries: Matrix, coverage: float, n_jobs: int | None = None) -> Matrix:
        """Return the locally weighted conformal interval of Lei and others (2018, section 5.2)."""
        vote, ratios = self._error_model
        points = self._leader.points(self.knots.locate(queries)).T.astype(np.float64)
        typical = vote.on_threads(n_jobs).predict(points, min(_ERROR_NEIGHBOURS, len(ratios)))
        reach = conformal_bound(ratios, coverage) * self._moderated(typical)
        return self.predict(queries, n_jobs)[:, None] + np.outer(reach, [-1, 1])

    def shares(self, queries: Matrix, n_jobs: int | None = None) -> Iterator[csr_array]:
        """Yield each training row's share in each prediction. Some are negative; they sum to 1."""
        twins, count = find_twins(self.rows), len(self.rows)
        totals = np.bincount(twins, self.weights, count)
        # Twins were solved as one row, and divide its share by their weights.
        parts = self.weights / np.where(totals > 0, totals, 1)[twins]
        dividing = csr_array((parts, (twins, np.arange(count))), (count, count))
        with serial_blas():  # Threads would round the factors otherwise than in the fit.
            answers = self._ask(partial(Kriging.shares, weights=totals), queries, n_jobs)
        # The members' answers are compact, and their sum is several times as large.
        for batch in gen_batches(len(queries), _QUERIES_SUMMED):
            values, columns = [], []
            for member, share, (shares, cells) in zip(
                self.members, self.member_shares, answers, strict=True
            ):
                # Beside a target such as a date, float32's sum of 1 would be far off.
                sums = shares[batch].sum(axis=1, keepdims=True, dtype=np.float64)
                values.append(share / sums * shares[batch])
                columns.append(member.cells.members[cells[batch]])
            starts = sum(part.shape[1] for part in values) * np.arange(len(values[0]) + 1)
            entries = np.hstack(values).ravel(), np.hstack(columns).ravel(), starts
            pooled = csr_array(entries, (len(starts) - 1, count))
            yield self._with_vote(pooled @ dividing, Neighbours.row_shares, queries[batch], n_jobs)

    def nearest(
        self, queries: Matrix, k: int, n_jobs: int | None = None
    ) -> tuple[Matrix, np.ndarray]:
        """Return the distances and positions of the nearest rows, by the members' mean distance."""
        lists = []
        for distances in self._distances(queries, self.rows):
            distances[:, self.weights == 0] = np.inf  # As in a plain vote, they are no neighbours.
            found = np.sort(np.argpartition(distances, k - 1, axis=1)[:, :k], axis=1)
            near = np.take_along_axis(distances, found, axis=1)
            order = np.argsort(near, axis=1, kind="stable")
            lists.append([np.take_along_axis(values, order, axis=1) for values in (near, found)])
        near, found = map(np.concatenate, zip(*lists, strict=True))
        return near.astype(np.float64), found

    def distances(self, queries: Matrix, positions: np.ndarray) -> Matrix:
        """Return the members' mean distance from each query to the rows that it lists."""
        listed, columns = np.unique(positions, return_inverse=True)
        distances = np.concatenate(list(self._distances(queries, self.rows[listed])))
        return np.take_along_axis(distances, columns, axis=1).astype(np.float64)

    def __str__(self) -> str:
        return f"a committee of {counted(len(self.members), 'distance')} with solved weights"

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self))  # Without what is cached.

    def _ask(self, answer: Callable[..., Any], queries: Matrix, n_jobs: int | None) -> list[Any]:
        """Return what `answer`, a method of `Kriging`, gives for each member."""
        places, numbers = self.knots.locate(queries), range(len(self.members))

        def ask(number: int) -> Any:
            return answer(self.members[number], places, partial(self._cell_points, number))

        if len(queries) * min(len(self.rows), CELL_SIZE) < _PAIRS_WORTH_THREADS:
            return list(map(ask, numbers))
        with serial_blas():
            return thread_map(ask, numbers, n_jobs)

    def _with_vote(
        self, answers: Any, answer: Callable[..., Any], queries: Matrix, n_jobs: int | None
    ) -> Any:
        """Blend the members' `answers` with the plain vote's, by a method of `Neighbours`."""
        if not self.vote_share:
            return answers
        voted = answer(self._vote.on_threads(n_jobs).neighbours(queries, VOTE[0]), *VOTE)
        return (1 - self.vote_share) * answers + self.vote_share * voted

    @cached_property
    def _vote(self) -> Vote:
        return Vote(self.rows, self.targets, self.vote_matrix, self.weights.astype(np.float64))

    def _cell_points(self, number: int, cell: int) -> Singles:
        """Return the points of a member's cell, and keep them unless the table is very large."""
        if (number, cell) in self._points:
            return self._points[number, cell]
        member = self.members[number]
        places = self.knots.locate(self.rows.take(member.cells.members[cell], axis=0))
        points = padded(member.distance.points(places))
        if (len(self._points) + 1) * points.size <= _KEPT_COORDINATES:
            self._points[number, cell] = points
        return points

    def _distances(self, queries: Matrix, rows: Matrix) -> Iterator[Singles]:
        """Yield the members' mean distance to each of `rows`, for a batch of queries at a time."""
        places, size = self.knots.locate(rows), max(1, _PAIRS_AT_ONCE // len(rows))

        def measure(distance: Distance, asking: Places) -> Singles:
            points = padded(distance.points(places))
            return kernels.distances(
                distance.points(asking), points, distance.form.manhattan, False
            )

        for first in range(0, len(queries), size):
            asking = self.knots.locate(queries[first : first + size])
            pairs = zip(self.member_shares.tolist(), self.members, strict=True)
            total: Any = sum(share * measure(one.distance, asking) for share, one in pairs)
            yield total[:, : len(rows)]

    @cached_property
    def _target_scale(self) -> tuple[float, float]:
        return target_scale(self.targets)

    @property
    def _leader(self) -> Distance:
        return self.members[self.member_shares.argmax()].distance

    @cached_property
    def _error_model(self) -> tuple[Vote, Matrix]:
        """Return k-NN on the errors, and each error's ratio to what its neighbours foretell."""
        points = self._leader.points(self.knots.locate(self.rows[self.tried])).T.astype(np.float64)
        vote, k = Vote(points, self.errors, n_jobs=1), min(_ERROR_NEIGHBOURS + 1, len(points))
        shares = vote.neighbours(points, k).row_shares(k)
        own = shares.diagonal()  # A row may not foretell its own error.
        nearby = (shares @ self.errors - own * self.errors) / (1 - own)
        return vote, np.sort(self.errors / self._moderated(nearby))

    def _moderated(self, nearby: Matrix) -> Matrix:
        """Blend the mean error of a few rows with that of all, which luck sways less."""
        overall = self.errors.mean() or np.finfo(float).tiny
        return _SHARE_OF_ALL_ERRORS * overall + (1 - _SHARE_OF_ALL_ERRORS) * nearby
