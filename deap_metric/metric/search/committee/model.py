"""A solved committee: the model that the default estimators predict with."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from deap_metric.io.copies import find_twins
from deap_metric.io.scaling import Matrix
from deap_metric.kernels.training import kriging as kernels
from deap_metric.kernels.training.curves import Places
from deap_metric.kernels.training.kriging import Singles
from deap_metric.metric.fitness.vote import Vote
from deap_metric.metric.problem import Problem
from deap_metric.metric.search.committee.blending import probabilities
from deap_metric.metric.search.committee.distances import Distance, Knots, padded
from deap_metric.metric.search.committee.members import Member
from deap_metric.metric.search.committee.solving import Evidence, Kriging
from deap_metric.metric.search.committee.trials import Trials, outputs, target_scale
from deap_metric.parallel import serial_blas, thread_map

CELL_SIZE = 2048

_LISTED_NEIGHBOURS = 5
_KEPT_COORDINATES = 2**26
_PAIRS_AT_ONCE = 2**25
_PAIRS_WORTH_THREADS = 2**17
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
    def solve(cls, population: Sequence[Member], trials: Trials, problem: Problem) -> Self:
        """Choose the best committee of `population`, and solve it on all the problem's rows."""
        shares, sharpness = trials.blend(population)
        chosen = [member for member, share in zip(population, shares, strict=True) if share]
        shares, weights = shares[shares > 0], problem.importance.astype(np.float32)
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
            blended = np.tensordot(shares, [trials.predictions(one) for one in chosen], axes=1)
            tried, errors = trials.rows, np.abs(blended - trials.table.targets)[:, 0]
            errors *= target_scale(problem.targets)[1]
        return cls(
            rows=problem.rows,
            targets=problem.targets,
            weights=weights,
            knots=trials.knots,
            members=members,
            member_shares=shares,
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
        votes = self._averaged(Kriging.predict, queries, n_jobs)
        if self.targets.dtype.kind != "f":
            return probabilities(votes, self.sharpness)
        centre, scale = self._target_scale
        return centre + scale * votes[:, 0]

    def interval(self, queries: Matrix, coverage: float, n_jobs: int | None = None) -> Matrix:
        """Return the locally weighted conformal interval of Lei and others (2018, section 5.2)."""
        vote, ratios = self._error_model
        rank = min(len(ratios), int(np.ceil((len(ratios) + 1) * coverage)))
        points = self._leader.points(self.knots.locate(queries)).T.astype(np.float64)
        typical = self._moderated(vote.predict(points, min(_ERROR_NEIGHBOURS, len(ratios))))
        reach = ratios[rank - 1] * typical
        return self.predict(queries, n_jobs)[:, None] + np.outer(reach, [-1, 1])

    def shares(self, queries: Matrix, n_jobs: int | None = None) -> csr_array:
        """Return each training row's share in each prediction. Some are negative; they sum to 1."""
        twins, count = find_twins(self.rows), len(self.rows)
        totals = np.bincount(twins, self.weights, count)
        pooled = self._averaged(partial(Kriging.shares, weights=totals), queries, n_jobs)
        # Twins were solved as one row, and divide its share by their weights.
        parts = self.weights / np.where(totals > 0, totals, 1)[twins]
        return pooled @ csr_array((parts, (twins, np.arange(count))), (count, count))

    def nearest(
        self, queries: Matrix, k: int, n_jobs: int | None = None
    ) -> tuple[Matrix, np.ndarray]:
        """Return the distances and positions of the nearest rows, by the members' mean distance."""
        lists = []
        for distances in self._distances(queries, self.rows):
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

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self))  # Without what is cached.

    def _averaged(self, answer: Callable[..., Any], queries: Matrix, n_jobs: int | None) -> Any:
        """Average what `answer`, a method of `Kriging`, gives for each member."""
        places, numbers = self.knots.locate(queries), range(len(self.members))

        def ask(number: int) -> Any:
            answers = answer(self.members[number], places, partial(self._cell_points, number))
            return self.member_shares[number] * answers

        if len(queries) * min(len(self.rows), CELL_SIZE) < _PAIRS_WORTH_THREADS:
            return sum(map(ask, numbers))
        with serial_blas():
            return sum(thread_map(ask, numbers, n_jobs))

    def _cell_points(self, number: int, cell: int) -> Singles:
        """Return the points of a member's cell, and keep them unless the table is very large."""
        if (number, cell) in self._points:
            return self._points[number, cell]
        member = self.members[number]
        places = self.knots.locate(self.rows[member.cells.members[cell]])
        points = padded(member.distance.points(places))
        if (len(self._points) + 1) * points.size <= _KEPT_COORDINATES:
            self._points[number, cell] = points
        return points

    def _distances(self, queries: Matrix, rows: Matrix) -> Iterator[Singles]:
        """Yield the members' mean distance to each of `rows`, for a batch of queries at a time."""
        places, size = self.knots.locate(rows), max(1, _PAIRS_AT_ONCE // len(rows))

        def measure(distance: Distance, asking: Places) -> Singles:
            points = padded(distance.points(places))
            return kernels.distances(distance.points(asking), points, distance.form.manhattan)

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
        vote, k = Vote(points, self.errors), min(_ERROR_NEIGHBOURS + 1, len(points))
        shares = vote.neighbours(points, k).row_shares(k)
        own = shares.diagonal()  # A row may not foretell its own error.
        nearby = (shares @ self.errors - own * self.errors) / (1 - own)
        return vote, np.sort(self.errors / self._moderated(nearby))

    def _moderated(self, nearby: Matrix) -> Matrix:
        """Blend the mean error of a few rows with that of all, which luck sways less."""
        overall = self.errors.mean() or np.finfo(float).tiny
        return _SHARE_OF_ALL_ERRORS * overall + (1 - _SHARE_OF_ALL_ERRORS) * nearby
