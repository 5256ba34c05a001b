"""A metric in the plane of two features: its ellipses and its decision regions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Circle
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike
from scipy.linalg import blas
from sklearn.utils import gen_batches

from deap_metric.errors import InputError
from deap_metric.io.encoding import TableEncoder
from deap_metric.io.scaling import Matrix
from deap_metric.metric.axes import feature_importances
from deap_metric.metric.fitness.vote import Vote
from deap_metric.metric.plot.inputs import Metric, largest
from deap_metric.metric.plot.scene import Scene, colour, without_outliers
from deap_metric.reporting.pages import axes_or_new, plain, with_fonts

Features = Sequence[int | str]

# A matrix that ignores a direction has endless ellipses; at this ratio they look like lines.
_MAX_ELONGATION = 1e3
_GRID_SIDES = (40, 250)
# The grid gets coarser on large tables, to stay near this many multiplications.
_GRID_WORK = 1e11
_MOST_AXES_SEARCHED, _ROWS_AT_ONCE = 128, 2048


@with_fonts
def ellipses(
    metric: Metric,
    X: ArrayLike,
    y: ArrayLike,
    *,
    centre: tuple[float, float] | None = None,
    features: Features | None = None,
    feature_names: Sequence[str] | None = None,
    numeric: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw curves of equal distance from a point, over the rows, beside a Euclidean circle.

    The outer ellipse and the circle each hold a quarter of the rows drawn.

    Parameters
    ----------
    metric : matrix, individual or fitted estimator
    X : array-like of shape (rows, features)
    y : array-like of shape (rows,)
    centre : (float, float), optional
        By default, the median row.
    features : pair of names or positions, optional
        The plane to draw. By default, that of the two features that count most.
    feature_names : sequence of str, optional
        By default, the columns of X.
    numeric : bool, optional
        Whether y is a number to predict, which is drawn as a colour. By default its values decide.
    ax : Axes, optional
    """
    scene = Scene(metric, X, y, feature_names, numeric)
    pair = _choose_pair(features, scene)
    ax = axes_or_new(ax)
    points = _draw_plane(ax, scene, pair)
    width, height = np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
    if 1 / 3 < width / height < 3:
        # Where it leaves room for the rows, the circle should look like one.
        ax.set_aspect("equal")
    middle = np.median(points, axis=0) if centre is None else np.asarray(centre, dtype=float)
    _rings(ax, scene.matrix[:, pair], points, middle, (1, 2 / 3, 1 / 3), label="learned", ls="-")
    _rings(ax, np.eye(2), points, middle, (1,), label="Euclidean", ls="--")
    scene.legend(ax)
    return ax


@with_fonts
def regions(
    metric: Metric,
    X: ArrayLike,
    y: ArrayLike,
    *,
    k: int = 1,
    features: Features | None = None,
    feature_names: Sequence[str] | None = None,
    numeric: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Shade each point of a plane by the class or number that k-NN gives it, under the rows.

    Features outside the plane are held at their medians, and a model's categories at the commonest.

    Parameters
    ----------
    metric : matrix, individual or fitted estimator
        A model makes its own predictions. Otherwise, the `k` nearest rows of X vote.
    X, y, features, feature_names, numeric, ax
        As in `ellipses`.
    k : int
    """
    scene = Scene(metric, X, y, feature_names, numeric)
    rows, names = scene.rows, scene.names
    pair = _choose_pair(features, scene)
    ax = axes_or_new(ax)
    _draw_plane(ax, scene, pair)

    affordable = np.sqrt(_GRID_WORK / max(len(rows), 10_000) / len(names))
    side = int(np.clip(affordable, *_GRID_SIDES))
    across, up = np.linspace(*ax.get_xlim(), side), np.linspace(*ax.get_ylim(), side)
    grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    origin = _typical_row(rows[scene.sample], getattr(metric, "encoder_", None))
    queries, matrix = np.tile(origin, (len(grid), 1)), scene.matrix
    queries[:, pair] = grid
    if hasattr(metric, "predict"):
        columns = getattr(metric, "encoded_names_", None)
        labels = metric.predict(pd.DataFrame(queries, columns=columns) if columns else queries)
    else:
        # Not always, since the rotation's rounding breaks ties, which narrow tables often have.
        if len(matrix) > _MOST_AXES_SEARCHED:
            rows, queries = (_over_plane(of, matrix, pair, origin) for of in (rows, queries))
            matrix = np.eye(3)
        if scene.scale:
            labels = Vote(rows, scene.targets, matrix).predict(queries, k)
        else:
            distinct, codes = np.unique(y, return_inverse=True)
            labels = distinct[Vote(rows, codes, matrix).predict(queries, k)]
    if scene.scale:
        colours = scene.scale.to_rgba(labels.reshape(side, side))
        extent = (across[0], across[-1], up[0], up[-1])
        ax.imshow(colours, origin="lower", extent=extent, aspect="auto", alpha=0.45, zorder=0)
    else:
        _shade(ax, across, up, scene.named.get_indexer(labels).reshape(side, side))
    if len(names) > 2:
        ax.set_title("Other features at their typical values", size="medium")
    scene.legend(ax)
    return ax


def _typical_row(rows: Matrix, encoder: TableEncoder | None) -> Matrix:
    """Return the medians. Those of a category's columns may all be 0, so the commonest is set."""
    typical = np.median(rows, axis=0)
    if encoder is not None:
        origins = encoder.origins_
        for position in (at for at, categories in encoder.categories_.items() if categories):
            columns = np.flatnonzero(origins == position)
            typical[columns] = columns == columns[rows[:, columns].sum(axis=0).argmax()]
    return typical


def _over_plane(rows: Matrix, matrix: Matrix, pair: list[int], origin: Matrix) -> Matrix:
    """Return where the mapped rows lie over a plane through `origin`, and how far from it.

    Those three numbers keep a row's distance to every point of the plane.
    """
    # Rotated so that the plane lies along the first two axes.
    matrix = np.linalg.qr(matrix[:, pair], "complete").Q.T @ matrix
    reduced = np.empty((len(rows), 3))
    for batch in gen_batches(len(rows), _ROWS_AT_ONCE):
        points = (rows[batch] - origin) @ matrix.T
        # BLAS's norm does not overflow.
        reduced[batch] = np.column_stack([points[:, :2], list(map(blas.dnrm2, points[:, 2:]))])
    return reduced


def _choose_pair(features: Features | None, scene: Scene) -> list[int]:
    names = scene.names
    if len(names) < 2:
        raise InputError("This plot needs two features and X has one. Use plot.before_after.")
    if features is None:
        return sorted(largest(feature_importances(scene.matrix, scene.rows[scene.sample]), 2))
    positions = {key: i for i, name in enumerate(names) for key in (i, name)}
    pair = [positions.get(feature, -1) for feature in features]
    if len(pair) != 2 or -1 in pair or pair[0] == pair[1]:
        raise InputError(
            f"features is {features!r}. Pass two different features, by name (such as "
            f"{names[0]!r}) or by position from 0 to {len(names) - 1}."
        )
    return pair


def _draw_plane(ax: Axes, scene: Scene, pair: list[int]) -> np.ndarray:
    """Scatter two features, and return the points that were drawn."""
    points = without_outliers(scene.rows[scene.sample][:, pair])
    scene.scatter(ax, points)
    ax.set(xlabel=plain(scene.names[pair[0]]), ylabel=plain(scene.names[pair[1]]))
    # Fixed, so that what is drawn next cannot stretch the view.
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
    return points[~np.isnan(points[:, 0])]


def _rings(
    ax: Axes, columns: Matrix, points: Matrix, centre: Matrix, sizes: Sequence[float], **style: Any
) -> None:
    # In units of the view, so that the cap on elongation suits features of any scale.
    view = np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
    scaled = columns * view
    scaled /= np.abs(scaled).max() or 1
    squares, axes = np.linalg.eigh(scaled.T @ scaled)
    stretches = np.sqrt(np.maximum(squares / (squares[1] or 1), _MAX_ELONGATION**-2))
    radius = np.quantile(np.linalg.norm((points - centre) / view @ axes * stretches, axis=1), 0.25)
    to_data = Affine2D.from_values(*(axes / stretches * view[:, None]).T.ravel(), *centre)
    for size in sizes:
        ring = Circle((0, 0), radius * size, fill=False, lw=1.0, zorder=1.5, **style)
        ring.set_transform(to_data + ax.transData)
        style["label"] = None  # The legend lists the first ring only.
        ax.add_patch(ring)


def _shade(ax: Axes, across: np.ndarray, up: np.ndarray, codes: np.ndarray) -> None:
    present, positions = np.unique(codes, return_inverse=True)
    palette = np.array([to_rgb(colour(code)) for code in present])
    extent = (across[0], across[-1], up[0], up[-1])
    ax.imshow(palette[positions], origin="lower", extent=extent, aspect="auto", alpha=0.2, zorder=0)
    # Outlines keep the regions apart in greyscale.
    for code in present[1:]:
        ax.contour(across, up, codes == code, [0.5], colors="#555555", linewidths=0.6, zorder=1)
