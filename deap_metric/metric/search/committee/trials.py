"""The folds on which members are trained and tried, and the fitness that comes of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from deap_metric.io.copies import find_twins
from deap_metric.io.scaling import Matrix
from deap_metric.kernels.training.curves import Places
from deap_metric.kernels.training.kriging import Batch, Singles
from deap_metric.metric.dealing import strata
from deap_metric.metric.problem import FoldMatrices, Problem
from deap_metric.metric.search.committee.blending import Blend, blend, probabilities
from deap_metric.metric.search.committee.distances import Distance, Knots, padded
from deap_metric.metric.search.committee.solving import Evidence, Kriging
from deap_metric.metric.search.splits import held_out_neighbours, split
from deap_metric.parallel import thread_map

# Trials solve smaller cells than the final model does, to be quick.
_CELL_SIZE = 1024
# Past this many rows, half the folds tell the members apart well enough.
_MOST_ROWS_TO_TRY_ALL = 3000
# The plain vote serves tables whose rows lie dense in places and sparse in others, where no one
# width of similarity fits. So it looks only at the nearest few.
VOTE = 4, "linear"


class Trials:
    """Score a member by predicting each fold with the distance that was trained without it.

    Calling it on a member gives 1 − error / error of the mean, as a 1-tuple. The error is the
    squared one, so that is R² for numbers and the Brier skill score for classes.

    Parameters
    ----------
    problem : Problem
    n_jobs : int or None
    folds : ndarray, optional
        Those of an earlier search whose matrices are tried. A splitter may not give them twice.

    Attributes
    ----------
    rows, folds : ndarray
        The positions in the problem of the rows that are used, and the fold of each.
    training : list of ndarray
        For each fold that is tried, the positions among those rows of all outside it.
    tried : ndarray
        The positions among those rows of all inside a fold that is tried, fold after fold.
    knots, first_rises
        Where the curves may bend, and the curves that founders start from.
    places : Places
        Where those rows lie on the curves.
    table : Batch
        Their targets, weights and blocks.
    truth : tuple of ndarray
        The targets and weights of the `tried` rows.
    """

    def __init__(
        self, problem: Problem, n_jobs: int | None, folds: np.ndarray | None = None
    ) -> None:
        self.n_jobs = n_jobs
        self.rows, own_folds, blocks = split(problem)
        self.folds = own_folds if folds is None else folds
        rows = problem.rows[self.rows]
        self.knots, self.first_rises = Knots.measure(rows)
        self.places = self.knots.locate(rows)
        targets, weights = outputs(problem)[self.rows], problem.importance[self.rows]
        self.table = Batch(
            targets, (weights / weights.mean()).astype(np.float32), blocks.astype(np.int64)
        )
        twins = find_twins(rows)
        tried = _folds_to_try(self.folds, strata(problem)[self.rows])
        self.training = [np.flatnonzero(self.folds != fold) for fold in tried]
        self.tried = np.concatenate([np.flatnonzero(self.folds == fold) for fold in tried])
        self.truth = targets[self.tried], self.table.weights[self.tried]
        self._evidence = [
            Evidence.pool(twins[kept], targets[kept], self.table.weights[kept])
            for kept in self.training
        ]

    def __call__(self, member: Any) -> tuple[float]:
        predictions: np.ndarray = self.predictions(member)
        targets, weights = self.truth
        if targets.shape[1] > 1:
            predictions = probabilities(predictions, self.blend([member]).sharpness)
        mean = np.average(targets, axis=0, weights=weights)
        error, spread = (
            weights @ np.square(guess - targets).sum(axis=1) for guess in (predictions, mean)
        )
        return (float(1 - error / (spread or 1.0)),)

    def predictions(self, member: Any) -> Singles:
        """Return a member's prediction of each tried row from the other folds, which it keeps."""
        if member.predictions is None:
            folds = list(enumerate(member.distances))
            parts = thread_map(lambda pair: self._predict(*pair), folds, self.n_jobs)
            member.predictions = np.concatenate(parts, dtype=np.float32)
        return member.predictions

    def blend(self, members: Sequence[Any]) -> Blend:
        """Return the best committee of `members`."""
        predictions = np.array([self.predictions(member) for member in members])
        return blend(predictions, *self.truth)

    def votes(self, problem: Problem, by_fold: FoldMatrices) -> Matrix:
        """Return plain k-NN's prediction of each tried row, under its fold's matrix."""
        searches = held_out_neighbours(problem, by_fold, VOTE[0], self.n_jobs)
        pairs = zip(self.training, searches, strict=False)  # Not every fold may be tried.
        targets = self.table.targets
        return np.concatenate(
            [found.row_shares(*VOTE) @ targets[kept] for kept, (found, _) in pairs]
        )

    def _predict(self, fold: int, distance: Distance) -> Matrix:
        places, held = self.places, self.folds == fold
        # Each member cuts the cells in its own way, as it will in the committee.
        seed = int(distance.rises.view(np.uint32).sum())
        kriging = Kriging.solve(distance, places, self._evidence[fold], _CELL_SIZE, seed)
        cells = kriging.cells.members
        queries = Places(places.segments[held], places.fractions[held], places.starts)
        return kriging.predict(queries, lambda cell: padded(distance.points(places, cells[cell])))


def _folds_to_try(folds: np.ndarray, labels: np.ndarray) -> range:
    """Return all folds, or of a long table the first half, if they stand for the whole."""
    count = folds.max() + 1
    early = labels[folds < (half := -(-count // 2))]
    typical = 3 * len(early) > len(labels) and np.isin(labels, early).all()
    return range(half if typical and len(labels) > _MOST_ROWS_TO_TRY_ALL else count)


def outputs(problem: Problem) -> Singles:
    """Return what kriging predicts: an indicator for each class, or the number, standardised."""
    if not problem.numeric:
        return np.eye(problem.targets.max() + 1, dtype=np.float32)[problem.targets]
    centre, scale = target_scale(problem.targets)
    return ((problem.targets[:, None] - centre) / scale).astype(np.float32)


def target_scale(targets: Matrix) -> tuple[float, float]:
    """Return the centre and the spread by which numeric targets are standardised."""
    return float(targets.mean()), float(targets.std()) or 1.0
