"""What a matrix does to a table: its axes, and how much each feature counts."""

import numpy as np

from deap_metric.io.scaling import Matrix, Scaling

_ROWS_FOR_IMPORTANCES = 1000


def feature_importances(matrix: Matrix, X: Matrix) -> Matrix:
    """Return each feature's share of the spread of the rows `X` under `matrix`.

    Correlated features divide what they carry together, so large weights that cancel count for
    little. No feature gets more than it would carry alone, so a weight of 0 gives 0.
    """
    rows = X[np.random.default_rng(0).permutation(len(X))[:_ROWS_FOR_IMPORTANCES]]
    scaling = Scaling.measure(rows)
    moves = scaling.on_standardised(matrix)
    moves /= np.abs(moves).max() or 1.0
    spreads, axes = _singular_axes(scaling.winsorise(rows))
    # The diagonal of R MᵀM R, where R is the square root of the features' correlations.
    together = np.square((moves @ axes.T * spreads) @ axes).sum(axis=0) / len(rows)
    shares = np.minimum(together, np.square(moves).sum(axis=0))
    return shares / (shares.sum() or 1.0)


def _singular_axes(rows: Matrix) -> tuple[Matrix, Matrix]:
    """Return the singular values above zero and their right vectors, sooner than an SVD does."""
    is_wide = len(rows) < rows.shape[1]
    squares, vectors = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
    kept = squares > 1e-14 * squares[-1]
    spreads, vectors = np.sqrt(squares[kept]), vectors[:, kept].T
    return spreads, vectors @ rows / spreads[:, None] if is_wide else vectors


def principal_axes(matrix: Matrix, rows: Matrix) -> Matrix:
    """Return the rotation that puts first the axes along which `matrix` spreads `rows` most."""
    points = rows @ matrix.T
    points -= points.mean(axis=0)
    axes = np.linalg.eigh(points.T @ points).eigenvectors.T[::-1]
    # An eigenvector's sign is arbitrary, and plots should not flip from one machine to the next.
    return axes * np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]


def two_valued(rows: Matrix) -> np.ndarray:
    """Tell which columns hold just two values, as an indicator does."""
    low, high = rows.min(axis=0), rows.max(axis=0)
    return ((rows == low) | (rows == high)).all(axis=0) & (high > low)


def symmetric_form(matrix: Matrix) -> Matrix:
    """Return the symmetric matrix that gives the same distances as `matrix`."""
    _, lengths, directions = np.linalg.svd(matrix, full_matrices=False)
    return (directions.T * lengths) @ directions
