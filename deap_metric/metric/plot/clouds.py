"""The rows as a distance sees them."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from deap_metric.metric.plot.inputs import Metric
from deap_metric.metric.plot.scene import Scene, without_outliers
from deap_metric.reporting.pages import axes_or_new, plain, with_fonts


@with_fonts
def data(
    X: ArrayLike,
    y: ArrayLike,
    metric: Metric | None = None,
    *,
    feature_names: Sequence[str] | None = None,
    numeric: bool | None = None,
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
    numeric : bool, optional
        Whether y is a number to predict, which is drawn as a colour. By default its values decide.
    ax : Axes, optional
    """
    scene = Scene(metric, X, y, feature_names, numeric)
    ax = axes_or_new(ax)
    _cloud(ax, scene, mapped=metric is not None)
    scene.legend(ax)
    return ax


@with_fonts
def before_after(
    metric: Metric,
    X: ArrayLike,
    y: ArrayLike,
    *,
    feature_names: Sequence[str] | None = None,
    numeric: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows as given beside the rows mapped by a metric, each as `data` does.

    The two panels are the returned axes' ``child_axes``.

    Parameters
    ----------
    metric, X, y, feature_names, numeric, ax
        As in `data`.
    """
    scene = Scene(metric, X, y, feature_names, numeric)
    ax = axes_or_new(ax, (9.6, 4.0))
    ax.set_axis_off()
    before = ax.inset_axes((0, 0, 0.44, 1), title="Before: Euclidean distance")
    after = ax.inset_axes((0.56, 0, 0.44, 1), title="After: learned distance")
    _cloud(before, scene, mapped=False)
    _cloud(after, scene, mapped=True)
    scene.legend(after)
    return ax


def _cloud(ax: Axes, scene: Scene, *, mapped: bool) -> None:
    points, names = scene.rows[scene.sample], scene.names
    if mapped:
        points = points @ scene.matrix.T
        names = ["axis 1 of Mx", "axis 2 of Mx"][: len(scene.matrix)]
    points, labels = without_outliers(points), [plain(name) for name in names[:2]]
    if points.shape[1] == 1:
        # Spread out, rows on a line no longer hide one another.
        points, labels = np.column_stack([points, scene.sample + 1]), [*labels, "row"]
    else:
        ax.set_aspect("equal", adjustable="datalim")
    if points.shape[1] > 2:
        points, labels = _principal_plane(points)
    scene.scatter(ax, points)
    ax.set(xlabel=labels[0], ylabel=labels[1])
    ax.locator_params(nbins=5)


def _principal_plane(points: np.ndarray) -> tuple[np.ndarray, list[str]]:
    from sklearn.utils.extmath import randomized_svd  # Slow to import.

    centred = points - np.nanmean(points, axis=0)
    # Near 1, so that the squares of extreme values do not overflow.
    kept = np.nan_to_num(centred) / (np.nanmax(np.abs(centred)) or 1)
    _, lengths, axes = randomized_svd(kept, 2, random_state=0)
    shares = lengths**2 / (np.square(kept).sum() or 1)
    labels = [f"component {i} ({share:.1%} of variance)" for i, share in enumerate(shares, 1)]
    return centred @ axes.T, labels
