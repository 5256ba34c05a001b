"""Scatter plots of labelled rows that stay legible with many rows and many classes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from numpy.typing import ArrayLike

from deap_metric.metric.plot.inputs import largest
from deap_metric.reporting.pages import COLOURS, MARKERS, plain

_MAX_ROWS = 2000
_MAX_CLASSES = 12
# A rare class keeps this many rows in a sample, or it would vanish from the picture.
_MIN_ROWS_A_CLASS = 10
_GREY = "#CCCCCC"
_MARKER_AREA = 32


@dataclass(frozen=True)
class Classes:
    """The classes that get a style of their own, the largest ones, and a sample of the rows.

    `codes` holds each row's position in `named`, or -1 where its class is one of the `others`.
    """

    named: pd.Index
    others: int
    codes: np.ndarray
    sample: np.ndarray

    @classmethod
    def of(cls, y: ArrayLike) -> "Classes":
        labels = pd.Categorical(np.asarray(y))
        counts = labels.value_counts()
        kept = len(counts) if len(counts) <= _MAX_CLASSES else len(COLOURS)
        named = labels.categories[np.sort(largest(counts.to_numpy(), kept))]
        codes = named.get_indexer(np.asarray(y))
        order = np.random.default_rng(0).permutation(len(codes))
        floors = [order[codes[order] == code][:_MIN_ROWS_A_CLASS] for code in range(kept)]
        sample = np.unique(np.concatenate([order[:_MAX_ROWS], *floors]))
        return cls(named, len(counts) - kept, codes, sample)

    def scatter(self, ax: Axes, points: np.ndarray) -> None:
        """Draw the sample, whose rows lie at `points`, each class with a colour and a shape."""
        codes = self.codes[self.sample]
        size = float(np.clip(8000 / np.count_nonzero(codes >= 0), 12, _MARKER_AREA))
        across, up = points.T
        for code, name in enumerate(self.named):
            ax.scatter(
                across[codes == code],
                up[codes == code],
                s=size,
                color=colour(code),
                marker=MARKERS[code % len(MARKERS)],
                edgecolors="white",
                linewidths=0.3,
                label=plain(name, 20),
                zorder=2,
            )
        if self.others:
            label = f"{self.others:,} others"
            ax.scatter(
                across[codes < 0], up[codes < 0], s=6, color=_GREY, linewidths=0, label=label
            )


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
