"""Solved neighbour weights under one distance, in time and memory that are linear in rows.

A long table is halved, again and again, across the direction in which its points spread most.
Each cell is then solved on its own, and a query is answered by the cell that it falls in.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from deap_metric.io.scaling import Matrix
from deap_metric.kernels.training.curves import Places
from deap_metric.kernels.training.kriging import LEAST_RIDGE, Singles, similarities
from deap_metric.kernels.training.lapack import solve_positive
from deap_metric.metric.search.committee.distances import Distance, padded

Positions = NDArray[np.intp]

_ROWS_FOR_DIRECTION = 256
_QUERIES_AT_ONCE = 512
# Rows over noise bounds a system's condition. Past this, float32 would round each solution its own
# way, and a prediction's shares would not add up to it.
_CONDITION_FOR_FLOAT32 = 1e5


@dataclass(frozen=True, eq=False)
class Cells:
    """A balanced binary tree that deals points into cells of equal size.

    Attributes
    ----------
    cuts : ndarray of shape (cells - 1, axes + 1)
        Each node's direction, then its threshold. The children of node i are 2i + 1 and 2i + 2.
    members : ndarray of shape (cells, size)
        The positions of each cell's points.
    """

    cuts: Singles
    members: NDArray[np.int32]

    @classmethod
    def build(cls, points: Singles, largest: int, seed: int) -> Self:
        """Halve `points` until no cell has more than `largest`."""
        generator, cuts = np.random.default_rng(seed), []
        count = points.shape[1]
        cells = [np.arange(count) if count <= largest else generator.permutation(count)]
        while (size := len(cells[0])) > largest:
            half, halves = -(-size // 2), []
            for cell in cells:
                direction = _widest_direction(points, cell, generator)
                along = direction @ points[:, cell]
                order = np.argsort(along)
                cuts.append(np.append(direction, along[order[size // 2]]))
                halves += [cell[order[:half]], cell[order[-half:]]]
            cells = halves
        return cls(
            np.array(cuts, np.float32).reshape(-1, len(points) + 1), np.array(cells, np.int32)
        )

    def deal(self, queries: Singles, at_once: int) -> Iterator[tuple[int, Positions]]:
        """Yield each cell that queries fall in, with the positions of a batch of them."""
        nodes = np.zeros(queries.shape[1], np.intp)
        for _ in range(len(self.cuts).bit_length()):
            cuts = self.cuts[nodes].astype(np.float64)
            nodes = 2 * nodes + 1 + (np.einsum("qa,aq->q", cuts[:, :-1], queries) >= cuts[:, -1])
        order = np.argsort(nodes, kind="stable")
        for asking in np.split(order, np.flatnonzero(np.diff(nodes[order])) + 1):
            for first in range(0, len(asking), at_once):
                yield nodes[asking[0]] - len(self.cuts), asking[first : first + at_once]


class Evidence(NamedTuple):
    """Distinct training rows. Twins are one row, with their mean target and their total weight."""

    positions: Positions
    targets: Singles
    weights: Singles

    @classmethod
    def pool(cls, twins: Positions, targets: Singles, weights: Singles) -> Self:
        """Pool rows, given for each the position of a row that stands for all its twins."""
        positions, pools = np.unique(twins, return_inverse=True)
        adding = csr_array((weights, (pools, np.arange(len(pools)))))
        totals = adding.sum(axis=1)
        return cls(positions, adding @ targets / totals[:, None], totals)


@dataclass(frozen=True, eq=False)
class Kriging:
    """One distance's solution: a prediction is a cell's mean plus similarities times coefficients.

    Attributes
    ----------
    distance : Distance
    cells : Cells
        Its members are positions in the table.
    means : ndarray of shape (cells, outputs)
    coefficients : ndarray of shape (cells, size, outputs)
    """

    distance: Distance
    cells: Cells
    means: Singles
    coefficients: Singles

    @classmethod
    def solve(
        cls, distance: Distance, places: Places, evidence: Evidence, cell_size: int, seed: int
    ) -> Self:
        """Deal the evidence into cells of at most `cell_size` rows, and solve each."""
        points = distance.points(places, evidence.positions)
        cells, means, coefficients = Cells.build(points, cell_size, seed), [], []
        for members in cells.members:
            targets, weights = evidence.targets[members], evidence.weights[members]
            solved, mean_shares = _solve(distance, points.take(members, 1), weights, targets)
            means.append(mean_shares @ targets)
            coefficients.append(solved)
        cells = Cells(cells.cuts, evidence.positions[cells.members].astype(np.int32))
        return cls(distance, cells, np.array(means, np.float32), np.array(coefficients, np.float32))

    def predict(self, queries: Places, points_of: Callable[[int], Singles]) -> Matrix:
        """Predict each query's targets, given a function that returns a cell's padded points."""
        points, size = self.distance.points(queries), self.cells.members.shape[1]
        predictions = np.empty((points.shape[1], self.means.shape[1]))
        for cell, asking in self.cells.deal(points, _QUERIES_AT_ONCE):
            alike = similarities(points.take(asking, 1), points_of(cell), self.distance.form, False)
            # Sums in float32 would depend on how many queries come at once.
            coefficients = self.coefficients[cell].astype(np.float64)
            predictions[asking] = self.means[cell] + alike[:, :size] @ coefficients
        return predictions

    def shares(
        self, queries: Places, points_of: Callable[[int], Singles], weights: np.ndarray
    ) -> tuple[Singles, Positions]:
        """Return the share in `predict` of each member of a query's cell, and which cell that is.

        `weights` are those of the table's rows.
        """
        points, size = self.distance.points(queries), self.cells.members.shape[1]
        shares, cells = (
            np.empty((points.shape[1], size), np.float32),
            np.empty(points.shape[1], np.intp),
        )
        # Factorising a cell costs as much as solving for hundreds of queries, so all go at once.
        for cell, asking in self.cells.deal(points, len(cells)):
            members, known = self.cells.members[cell], points_of(cell)
            alike = similarities(points.take(asking, 1), known, self.distance.form, False)[:, :size]
            solved, mean_shares = _solve(self.distance, known[:, :size], weights[members], alike.T)
            shares[asking], cells[asking] = solved.T + mean_shares, cell
        return shares, cells


def _solve(
    distance: Distance, points: Singles, weights: np.ndarray, values: Singles
) -> tuple[np.ndarray, np.ndarray]:
    """Solve ordinary kriging's system for `values`, less their own estimated means.

    Also return each point's share in such a mean.
    """
    points, sides = np.ascontiguousarray(points), np.column_stack([values, np.ones(len(weights))])
    noise = np.maximum(distance.ridge / weights, LEAST_RIDGE)
    precision = np.float32 if len(noise) < _CONDITION_FOR_FLOAT32 * noise.min() else np.float64
    while (solved := solve_positive(_system(distance, points, noise), sides, precision)) is None:
        if not noise.min() <= 1:
            raise np.linalg.LinAlgError("The similarities are not positive definite.")
        noise *= 4  # Rounding made the system singular.
    mean_shares = solved[:, -1] / solved[:, -1].sum()
    return solved[:, :-1] - np.outer(mean_shares, solved[:, :-1].sum(axis=0)), mean_shares


def _system(distance: Distance, points: Singles, noise: np.ndarray) -> Singles:
    """Return the similarities' upper triangle, padded, with each point's noise on the diagonal."""
    system = similarities(points, padded(points), distance.form, True)
    system[np.diag_indices(len(noise))] += noise
    return system


def _widest_direction(points: Singles, cell: Positions, generator: np.random.Generator) -> Singles:
    """Return a direction of wide spread. It is partly random, so that members cut differently."""
    sample = points[:, generator.choice(cell, _ROWS_FOR_DIRECTION)].astype(np.float64)
    sample -= sample.mean(axis=1, keepdims=True)
    direction = sample @ (sample.T @ generator.normal(size=len(points)))
    return (direction / (np.linalg.norm(direction) or 1.0)).astype(np.float32)
