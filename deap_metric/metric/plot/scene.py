"""Labelled rows under a metric, scattered legibly however many rows and classes there are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from numpy.typing import ArrayLike

from deap_metric.metric.plot.inputs import Metric, as_matrix, as_rows, largest, names_of
from deap_metric.reporting.pages import COLOURS, MARKERS, plain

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
    named : pandas.Index
        The classes that get a style of their own: the largest ones.
    sample : ndarray
        The positions of the rows to draw.
    """

    def __init__(self, metric: Metric, X: Any, y: ArrayLike, names: Sequence[str] | None) -> None:
        self.rows = as_rows(metric, X, y)
        self.matrix = np.empty(0) if metric is None else as_matrix(metric, self.rows.shape[1])
        self.names = names_of(self.rows.shape[1], names, metric, X)
        counts = pd.Series(np.asarray(y)).value_counts().sort_index()
        kept = len(counts) if len(counts) <= _MAX_CLASSES else len(COLOURS)
        self.named = counts.index[np.sort(largest(counts.to_numpy(), kept))]
        self._others = len(counts) - kept
        codes = self.named.get_indexer(np.asarray(y))
        order = np.random.default_rng(0).permutation(len(codes))
        floors = [order[codes[order] == code][:_MIN_ROWS_A_CLASS] for code in range(kept)]
        self.sample = np.unique(np.concatenate([order[:_MAX_ROWS], *floors]))
        self._codes = codes[self.sample]

    def scatter(self, ax: Axes, points: np.ndarray) -> None:
        """Draw the sample, whose rows lie at `points`, and say so if any row is not shown."""
        size = float(np.clip(8000 / np.count_nonzero(self._codes >= 0), 12, _MARKER_AREA))
        style: dict[str, Any] = {"s": size, "edgecolors": "white", "linewidths": 0.3, "zorder": 2}
        for code, name in enumerate(self.named):
            style |= {"color": colour(code), "marker": MARKERS[code % len(MARKERS)]}
            ax.scatter(*points[self._codes == code].T, label=plain(name, 20), **style)
        if self._others:
            style = {"s": 6, "color": _GREY, "linewidths": 0, "label": f"{self._others:,} others"}
            ax.scatter(*points[self._codes < 0].T, **style)
        if (shown := np.count_nonzero(~np.isnan(points[:, 0]))) < len(self.rows):
            backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}
            note = f"{shown:,} of {len(self.rows):,} rows"
            ax.text(0.98, 0.02, note, transform=ax.transAxes, ha="right", size=8, bbox=backing)


def without_outliers(points: np.ndarray) -> np.ndarray:
    """Return a copy with far rows set to NaN, which matplotlib neither draws nor makes room for."""
    reach = np.abs(points - np.median(points, axis=0)).max(axis=1)
    usual = np.quantile(reach, 0.95) or np.inf
    return np.where(reach[:, None] > _FAR * usual, np.nan, points)


def colour(code: int) -> str:
    """Return the colour of the class at position `code`, grey for -1."""
    return _GREY if code < 0 else COLOURS[code % len(COLOURS)]


def class_legend(ax: Axes) -> None:
    """Put the legend to the right of the axes, where it hides nothing."""
    legend = ax.legend(
        title="class", alignment="left", loc="upper left", bbox_to_anchor=(1, 1), frameon=False
    )
    for handle in legend.legend_handles:
        if isinstance(handle, PathCollection):
            handle.set_sizes(np.array([_MARKER_AREA]))
