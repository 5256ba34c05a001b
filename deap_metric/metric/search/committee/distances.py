"""The distance of one member of a committee: a curve for each feature, then a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from deap_metric.io.scaling import Matrix, Scaling
from deap_metric.kernels.training import curves, kriging
from deap_metric.kernels.training.curves import Places
from deap_metric.kernels.training.kriging import PADDING, Form, Singles
from deap_metric.metric.axes import two_valued

# A curve has up to this many segments within its feature's range, and fewer on a wide table.
_MOST_SEGMENTS, _FEWEST_SEGMENTS, _ALL_SEGMENTS = 32, 3, 8192
# With more features, a curve for each takes several times as long, for a point of accuracy.
_MOST_FEATURES_TO_BEND = 512
# An indicator's rise, beside curves of deviation 1. Its own deviation would inflate a rare one.
_INDICATOR_RISE = 1.4
# Values further than this many deviations from the median are drawn in.
_SOFT_LIMIT = 4.0
# New rows may lie this share of a feature's range outside it. Beyond that the curve is flat.
_REACH = 0.5


@dataclass(frozen=True, eq=False)
class Knots:
    """Where the curves of a table's features may bend.

    Attributes
    ----------
    ends : ndarray of shape (segments, 2)
        The values at both ends of each segment, feature after feature.
    starts : ndarray of shape (features + 1,)
        The first segment of each feature.
    """

    ends: Matrix
    starts: NDArray[np.int64]

    @classmethod
    def measure(cls, rows: Matrix) -> tuple[Self, Singles]:
        """Place knots at the quantiles of each column, and return the rises to start from.

        The first curves lie halfway between a feature's values and its ranks. On a very wide table
        they are straight, with one segment each.
        """
        if is_too_wide_to_bend(rows):
            return cls._straight(rows)
        count = int(np.clip(_ALL_SEGMENTS // rows.shape[1], _FEWEST_SEGMENTS, _MOST_SEGMENTS))
        knots, rises = [], []
        for column in np.sort(rows.T, axis=1):
            knots.append(_knots(column, count))
            rises.append(_first_rises(column, knots[-1]))
        ends = np.concatenate([np.column_stack([each[:-1], each[1:]]) for each in knots])
        starts = np.cumsum([0, *map(len, rises)], dtype=np.int64)
        return cls(ends, starts), np.concatenate(rises, dtype=np.float32)

    @classmethod
    def _straight(cls, rows: Matrix) -> tuple[Self, Singles]:
        scaling = Scaling.measure(rows)
        low, high = np.clip([rows.min(axis=0), rows.max(axis=0)], scaling.low, scaling.high)
        ends = np.column_stack([low - _REACH * (high - low), high + _REACH * (high - low)])
        rises = scaling.weights * (ends[:, 1] - ends[:, 0])
        return cls(ends, np.arange(len(ends) + 1, dtype=np.int64)), rises.astype(np.float32)

    def locate(self, rows: Matrix) -> Places:
        """Find each cell's place on its feature's curve."""
        places = Places(
            np.empty(rows.shape, np.int32), np.empty(rows.shape, np.float32), self.starts
        )
        curves.locate(np.require(rows, np.float64, ["C", "W"]), self.ends, places)
        return places


@dataclass(frozen=True, eq=False)
class Distance:
    """A map from rows to points, how to measure between the points, and how noisy targets are.

    Attributes
    ----------
    rises : ndarray of shape (segments,)
        How far the curves rise over each segment of the table's `Knots`.
    matrix : ndarray of shape (axes, features)
        Applied after the curves, unless it is empty.
    manhattan : bool
        Whether the points' differences are summed, or else their squares.
    smoothness : float
        How rounded the similarity is at distance zero, from 0 to 1.
    ridge : float
        The variance of the targets' noise, as a share of that of their signal.
    sharpness : float
        The factor by which training turns votes for classes into log odds.
    """

    rises: Singles
    matrix: Singles = field(default_factory=lambda: np.empty((0, 0), np.float32))
    manhattan: bool = False
    smoothness: float = 0.0
    ridge: float = 0.15
    sharpness: float = 8.0

    @property
    def form(self) -> Form:
        """What the kernels need to measure similarities."""
        return Form(bool(self.manhattan), float(self.smoothness))

    def points(self, places: Places, positions: np.ndarray | None = None) -> Singles:
        """Map the rows at `positions`, by default all, to points: a column for each."""
        rows = np.arange(len(places.segments)) if positions is None else positions
        heights = curves.heights(places, rows.astype(np.int64), self.rises)
        if not self.matrix.size:
            return heights
        # In float64, so that a row's point does not depend on the rows that come with it.
        return (self.matrix.astype(np.float64) @ heights).astype(np.float32)

    def with_width(self, width: float, places: Places) -> Self:
        """Scale the distance so that its mean among the rows is `width`."""
        return replace(self, rises=self.rises * np.float32(width / self.width(places)))

    def width(self, places: Places) -> float:
        """Return the mean distance among a sample of the rows."""
        points = self.points(places, np.linspace(0, len(places.segments) - 1, PADDING))
        return float(kriging.distances(points, points, self.form.manhattan, False).mean()) or 1.0

    @classmethod
    def mean(cls, distances: Sequence[Self]) -> Self:
        """Average distances of one form, which were trained from one start on different rows."""

        def geometric(values: list) -> np.ndarray:
            return np.exp(np.mean(np.log(np.maximum(values, 1e-30)), axis=0))

        return replace(
            distances[0],
            rises=geometric([one.rises for one in distances]),
            matrix=np.mean([one.matrix for one in distances], axis=0),
            ridge=float(geometric([one.ridge for one in distances])),
        )


def is_too_wide_to_bend(rows: Matrix) -> bool:
    """Whether curves would cost too much. An indicator's costs a quarter of a number's."""
    if rows.shape[1] <= _MOST_FEATURES_TO_BEND:
        return False
    return (
        np.where(two_valued(rows) | (np.ptp(rows, axis=0) == 0), 0.25, 1).sum()
        > _MOST_FEATURES_TO_BEND
    )


def padded(points: Singles) -> Singles:
    """Return a copy of `points` with columns of zeros added, as the kernels need."""
    result = np.zeros((len(points), -(-points.shape[1] // PADDING) * PADDING), np.float32)
    result[:, : points.shape[1]] = points
    return result


def _knots(column: Matrix, count: int) -> Matrix:
    """Return the knots of a sorted column."""
    knots = values = column[np.append(True, column[1:] > column[:-1])]
    if len(values) <= 2:
        return values[[0, -1]]
    if len(values) > count + 1:
        knots = np.unique(column[np.linspace(0, len(column) - 1, count + 1).astype(int)])
        if len(knots) <= count // 2 + 1:
            # Most rows share a few values, and the quantiles would leave the others unresolved.
            spaced = np.linspace(0, len(values) - 1, count // 2 + 2).astype(int)
            knots = np.union1d(knots, values[spaced])
    reach = _REACH * (knots[-1] - knots[0])
    return np.concatenate([[knots[0] - reach], knots, [knots[-1] + reach]])


def _first_rises(column: Matrix, knots: Matrix) -> Matrix:
    """Return the rises of a curve along which a sorted column has the deviation 1."""
    if len(knots) == 2:
        return np.array([_INDICATOR_RISE * (knots[1] > knots[0])])
    middle, largest = column[len(column) // 2], max(-column[0], column[-1])
    standard = (knots - middle) / largest / np.std((column - middle) / largest)
    ranks = (column.searchsorted(knots) + column.searchsorted(knots, "right")) / (2 * len(column))
    curve = standard / np.hypot(1, standard / _SOFT_LIMIT) + ranks * np.sqrt(12)
    return np.diff(curve) / np.interp(column, knots, curve).std()
