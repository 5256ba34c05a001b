"""The rows outside one fold, ready to train a matrix on."""

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils.extmath import randomized_svd

from deap_metric.io.scaling import Matrix, Scaling
from deap_metric.kernels.training.descent import Examples, Recipe, Schedule, descend
from deap_metric.metric.axes import principal_axes
from deap_metric.metric.dealing import strata
from deap_metric.metric.problem import Problem
from deap_metric.metric.search.splits import Indices, runs

MAX_AXES = 256

_REFERENCE_SHARE = 0.7
# A step draws this many rows on a table of the usual length. On a longer one, the steps and their
# references grow with the root of its length, up to twofold. More than that gained no accuracy.
_ANCHORS, _REFERENCES, _USUAL_ROWS = 56, 256, 600
_MOST_GROWTH = 2.0
_SLICES = 10


class TrainingFold:
    """The rows that train one of an individual's matrices.

    Parameters
    ----------
    problem : Problem
        Its rows are standardised and winsorised, and its groups are the blocks
        within which rows may not learn from each other.
    scales : ndarray of shape (features,)
        Each feature's weight before any training.

    Attributes
    ----------
    basis : ndarray of shape (axes, features)
        The orthonormal axes on which this fold's matrices act: the features, unless there are too
        many. It is chosen from these rows alone, or the held-out rows would flatter it.
    start : ndarray of shape (axes,)
        The diagonal of the untrained matrix.
    """

    def __init__(self, problem: Problem, scales: Matrix) -> None:
        assert problem.groups is not None
        rows, targets, self._rank = problem.rows, problem.targets, problem.n_components
        labels = strata(problem)
        # Rows of about the same number stand in for a class, as in sliced inverse regression.
        residuals = rows - _class_means(rows, _slices(targets) if problem.numeric else labels)
        self.basis = _basis(rows, residuals, max(MAX_AXES, self._rank or 0))
        self.start = np.einsum("af,af,f->a", self.basis, self.basis, scales)
        self._rows = self.project(rows - rows.mean(axis=0))
        residuals = self.project(residuals) * self.start
        # One group alone would leave no row to learn from.
        blocks = problem.groups if problem.groups.any() else runs(labels)
        values = _standardised(targets) if problem.numeric else np.ones(len(rows))
        self._examples = Examples(
            rows=np.empty((0, 0), np.float32),
            labels=labels.astype(np.int32),
            blocks=blocks.astype(np.int32),
            values=values.astype(np.float32),
            weights=problem.importance.astype(np.float32),
            numeric=problem.numeric,
        )
        self._moments = self._rows.T @ self._rows / len(rows)
        within = residuals.T @ residuals
        within /= within.diagonal().mean() or 1.0
        # Whitening must not blow up directions in which no row varies, such as the sum of a
        # category's indicators. The training rows would not show it, but new ones might.
        variances, axes = np.linalg.eigh(self._moments * np.outer(self.start, self.start))
        unused = axes[:, variances <= 1e-13 * variances[-1]]
        spreads, self._axes = np.linalg.eigh(within + unused @ unused.T)
        self._spreads = spreads.clip(0)

    def project(self, rows: Matrix) -> Matrix:
        """Return `rows` on the axes of `basis`."""
        return rows if len(self.basis) == rows.shape[1] else rows @ self.basis.T

    def train(self, matrix: Matrix | None, recipe: Recipe, steps: int, seed: int) -> Matrix:
        """Take gradient steps from `matrix`, or for None from the recipe's whitening."""
        scales = np.sqrt((1 + recipe.shrinkage) / (self._spreads + recipe.shrinkage))
        whitening = (self._axes * scales) @ self._axes.T * self.start
        start = np.eye(len(scales))
        if matrix is not None:
            start = matrix / self.start @ (self._axes / scales) @ self._axes.T
        # A step's cost grows with the square of the width, so the widest tables get no more.
        most = min(_MOST_GROWTH, max(1.0, MAX_AXES / len(scales)))
        growth = np.clip(np.sqrt(len(self._rows) / _USUAL_ROWS), 1.0, most)
        references = round(min(_REFERENCES * growth, _REFERENCE_SHARE * len(self._rows)))
        anchors = min(references, _ANCHORS)
        trained = descend(
            self._examples._replace(rows=(self._rows @ whitening.T).astype(np.float32)),
            np.ascontiguousarray(start, dtype=np.float32),
            Recipe(*map(float, recipe)),
            Schedule(round(steps * growth), anchors, references, seed),
        )
        return self.normalise(trained @ whitening)

    def normalise(self, matrix: Matrix) -> Matrix:
        """Hold `matrix` to the rank asked for, and scale it so that matrices average evenly."""
        if self._rank is not None and self._rank < len(matrix):
            kept = principal_axes(matrix, self._rows)[: self._rank]
            matrix = kept.T @ (kept @ matrix)
        return matrix / (np.sqrt(abs(np.vdot(matrix @ self._moments, matrix))) or 1.0)


def _standardised(numbers: Matrix) -> Matrix:
    return Scaling.measure(numbers[:, None]).winsorise(numbers[:, None])[:, 0]


def _slices(numbers: Matrix) -> Indices:
    """Cut the numbers into ranges of about equal counts, and return each one's range."""
    edges = np.quantile(numbers, np.linspace(0, 1, min(_SLICES, len(numbers) // 5 + 1) + 1)[1:-1])
    return np.unique(np.digitize(numbers, edges), return_inverse=True)[1]


def _class_means(rows: Matrix, labels: Indices) -> Matrix:
    """Return, for each row, the mean of its class."""
    shares = 1 / np.bincount(labels)[labels]
    return (csr_array((shares, (labels, np.arange(len(rows))))) @ rows)[labels]


def _basis(rows: Matrix, residuals: Matrix, size: int) -> Matrix:
    """Keep all features, or else those that best part the classes and the main axes of the rest."""
    width = rows.shape[1]
    if width <= size:
        return np.eye(width)
    spreads = rows.var(axis=0)
    unexplained = np.divide(residuals.var(axis=0), spreads, out=np.ones(width), where=spreads > 0)
    best, rest = np.split(
        np.argsort(unexplained, kind="stable"), [size - min(size, len(rows)) // 2]
    )
    basis = np.zeros((size, width))
    basis[np.arange(len(best)), best] = 1
    if len(best) < size:
        basis[len(best) :, rest] = randomized_svd(
            rows[:, rest], size - len(best), n_iter=2, random_state=0
        )[2]
    return basis
