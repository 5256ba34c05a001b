"""Labelled rows under a metric, scattered legibly however many rows and classes there are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.colors import Normalize
from numpy.typing import ArrayLike

from deap_metric.checks import as_numbers
from deap_metric.io.targets import find_task
from deap_metric.metric.plot.inputs import Metric, as_matrix, as_rows, largest, names_of
from deap_metric.reporting.pages import COLOURS, MARKERS, add_legend, distinct_labels, plain

_MAX_ROWS = 2000
_MAX_CLASSES = 12
# A rare class keeps this many rows in a sample, or it would vanish from the picture.
_MIN_ROWS_A_CLASS = 10
_GREY = "#CCCCCC"
_MARKER_AREA = 32
# Rows this many times farther out than nearly all others would shrink the rest to a dot.
_FAR = 5


class Scene:
    """The checked arguments of a scatter plot, and the sample of rows that it draws.

    Attributes
    ----------
    rows : ndarray
    matrix : ndarray
        M, or an empty array if there is no metric.
    names : list of str
    targets : ndarray
    scale : ScalarMappable or None
        The colours of a number to predict. None for classes.
    named : pandas.Index
        The classes that get a style of their own: the largest ones.
    sample : ndarray
        The positions of the rows to draw.
    """

    def __init__(
        self,
        metric: Metric,
        X: Any,
        y: ArrayLike,
        names: Sequence[str] | None,
        numeric: bool | None,
    ) -> None:
        self.rows, self.targets = as_rows(metric, X, y), np.asarray(y)
        self.matrix = np.empty(0) if metric is None else as_matrix(metric, self.rows.shape[1])
        self.names = names_of(self.rows.shape[1], names, metric, X)
        self._title = getattr(y, "name", None)
        if numeric is None:
            task = metric.schema_.task if hasattr(metric, "schema_") else find_task(y)
            numeric = task == "regression"
        self.sample, self.scale = sample_rows(self.targets, numeric), None
        if numeric:
            self.targets = as_numbers(y, "y", len(self.rows))
            # A few extreme values would leave all the others in one colour.
            self.scale = ScalarMappable(
                Normalize(*np.quantile(self.targets, [0.01, 0.99])), "viridis"
            )
            return
        counts = pd.Series(self.targets).value_counts().sort_index()
        kept = len(counts) if len(counts) <= _MAX_CLASSES else len(COLOURS)
        self.named = counts.index[np.sort(largest(counts.to_numpy(), kept))]
        self._others = len(counts) - kept
        self._codes = self.named.get_indexer(self.targets[self.sample])

    def scatter(self, ax: Axes, points: np.ndarray) -> None:
        """Draw the sample, whose rows lie at `points`, and say so if any row is not shown."""
        size = float(np.clip(8000 / len(points), 12, _MARKER_AREA))
        style: dict[str, Any] = {"s": size, "edgecolors": "white", "linewidths": 0.3, "zorder": 2}
        if self.scale:
            ax.scatter(*points.T, color=self.scale.to_rgba(self.targets[self.sample]), **style)
        else:
            self._scatter_classes(ax, points, style)
        if (shown := np.count_nonzero(~np.isnan(points[:, 0]))) < len(self.rows):
            backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}
            note = f"{shown:,} of {len(self.rows):,} rows"
            ax.text(0.98, 0.02, note, transform=ax.transAxes, ha="right", size=8, bbox=backing)

    def legend(self, ax: Axes) -> None:
        """Say what the colours and lines mean."""
        if self.scale:
            bar = ax.inset_axes((1.03, 0, 0.04, 1))
            ax.figure.colorbar(self.scale, bar, label=plain(self._title or "target"))
            if ax.get_legend_handles_labels()[0]:
                ax.legend(frameon=False)
            return
        for handle in add_legend(ax, title="class").legend_handles:
            if isinstance(handle, PathCollection):
                handle.set_sizes(np.array([_MARKER_AREA]))

    def _scatter_classes(self, ax: Axes, points: np.ndarray, style: dict[str, Any]) -> None:
        for code, label in enumerate(distinct_labels(self.named, 20)):
            style |= {"color": colour(code), "marker": MARKERS[code % len(MARKERS)]}
            ax.scatter(*points[self._codes == code].T, label=label, **style)
        if self._others:
            style = {"s": 6, "color": _GREY, "linewidths": 0, "label": f"{self._others:,} others"}
            ax.scatter(*points[self._codes < 0].T, **style)


def sample_rows(targets: np.ndarray, numeric: bool, count: int = _MAX_ROWS) -> np.ndarray:
    """Choose `count` rows to draw, and a few of each class that gets a style, however rare."""
    order = np.random.default_rng(0).permutation(len(targets))
    if numeric:
        return np.sort(order[:count])
    codes = pd.factorize(targets, use_na_sentinel=False)[0][order]
    styled = largest(np.bincount(codes), _MAX_CLASSES)
    floors = (order[codes == code][:_MIN_ROWS_A_CLASS] for code in styled)
    return np.unique(np.concatenate([order[:count], *floors]))


def without_outliers(points: np.ndarray) -> np.ndarray:
    """Return a copy with far rows set to NaN, which matplotlib neither draws nor makes room for."""
    reach = np.abs(points - np.median(points, axis=0)).max(axis=1)
    usual = np.quantile(reach, 0.95) or np.inf
    return np.where(reach[:, None] > _FAR * usual, np.nan, points)


def colour(code: int) -> str:
    """Return the colour of the class at position `code`, grey for -1."""
    return _GREY if code < 0 else COLOURS[code % len(COLOURS)]
