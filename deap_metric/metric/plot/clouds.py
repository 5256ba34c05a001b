"""The rows as a distance sees them."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from deap_metric.metric.plot.classes import Classes, class_legend
from deap_metric.metric.plot.inputs import Metric, as_matrix, as_rows, names_of
from deap_metric.reporting.pages import axes_or_new, plain

# Rows this many times farther out than nearly all others would shrink the rest to a dot.
_FAR = 5


def data(
    X: ArrayLike,
    y: ArrayLike,
    metric: Metric | None = None,
    *,
    feature_names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows, mapped by a metric if one is given, with equal units on both axes.

    More than two dimensions are shown by their first two principal components. A large table is
    sampled, far outliers are left out, and a note on the plot says how many rows remain.

    Parameters
    ----------
    X : array-like of shape (rows, features)
    y : array-like of shape (rows,)
    metric : matrix, individual or fitted estimator, optional
    feature_names : sequence of str, optional
        By default, the columns of X.
    ax : Axes, optional
    """
    rows = as_rows(X, y)
    matrix = None if metric is None else as_matrix(metric, rows.shape[1])
    names = names_of(rows.shape[1], feature_names, X, metric)
    ax = axes_or_new(ax)
    _cloud(ax, rows, Classes.of(y), matrix, names)
    class_legend(ax)
    return ax


def before_after(
    metric: Metric,
    X: ArrayLike,
    y: ArrayLike,
    *,
    feature_names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows as given beside the rows mapped by a metric, each as `data` does.

    The two panels are the returned axes' ``child_axes``.
    """
    rows = as_rows(X, y)
    matrix = as_matrix(metric, rows.shape[1])
    names = names_of(rows.shape[1], feature_names, X, metric)
    classes = Classes.of(y)
    ax = axes_or_new(ax, (9.6, 4.0))
    ax.set_axis_off()
    before = ax.inset_axes((0, 0, 0.44, 1), title="Before: Euclidean distance")
    after = ax.inset_axes((0.56, 0, 0.44, 1), title="After: learned distance")
    _cloud(before, rows, classes, None, names)
    _cloud(after, rows, classes, matrix, names)
    class_legend(after)
    return ax


def without_outliers(points: np.ndarray) -> np.ndarray:
    """Return a copy with far rows set to NaN, which matplotlib neither draws nor makes room for."""
    reach = np.abs(points - np.median(points, axis=0)).max(axis=1)
    usual = np.quantile(reach, 0.95) or np.inf
    return np.where(reach[:, None] > _FAR * usual, np.nan, points)


def note_hidden_rows(ax: Axes, points: np.ndarray, total: int) -> None:
    """Say on the plot how many rows it shows, unless it shows them all."""
    shown = np.count_nonzero(~np.isnan(points[:, 0]))
    if shown < total:
        backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}
        note = f"{shown:,} of {total:,} rows"
        ax.text(0.98, 0.02, note, transform=ax.transAxes, ha="right", size="small", bbox=backing)


def _cloud(
    ax: Axes, rows: np.ndarray, classes: Classes, matrix: np.ndarray | None, names: list[str]
) -> None:
    points = rows[classes.sample]
    if matrix is not None:
        points = points @ matrix.T
        names = [f"axis {number} of Mx" for number in range(1, len(matrix) + 1)]
    points, labels = without_outliers(points), [plain(name) for name in names[:2]]
    if points.shape[1] == 1:
        # Spread out, rows on a line no longer hide one another.
        points, labels = np.column_stack([points, classes.sample + 1]), [*labels, "row"]
    else:
        ax.set_aspect("equal", adjustable="datalim")
    if points.shape[1] > 2:
        points, labels = _principal_plane(points)
    classes.scatter(ax, points)
    ax.set(xlabel=labels[0], ylabel=labels[1])
    ax.locator_params(nbins=5)
    note_hidden_rows(ax, points, len(rows))


def _principal_plane(points: np.ndarray) -> tuple[np.ndarray, list[str]]:
    from sklearn.utils.extmath import randomized_svd

    centred = points - np.nanmean(points, axis=0)
    # Near 1, so that the squares of extreme values do not overflow.
    kept = np.nan_to_num(centred) / (np.nanmax(np.abs(centred)) or 1)
    _, lengths, axes = randomized_svd(kept, 2, random_state=0)
    shares = lengths**2 / (np.square(kept).sum() or 1)
    labels = [f"component {i} ({share:.1%} of variance)" for i, share in enumerate(shares, 1)]
    return centred @ axes.T, labels
