"""The table that `compare` prints, as a picture."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from deap_metric.metric.comparison import Comparison
from deap_metric.reporting.pages import COLOURS, axes_or_new, plain


def comparison(table: Comparison | pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw each method's held-out accuracy with its 95% interval, apart from training fitness.

    Its balanced accuracy is marked too, and so is the accuracy of guessing the commonest class.

    Parameters
    ----------
    table : Comparison, or DataFrame
        What `compare` returns, or rows of its ``to_frame()``, such as several put together.
    ax : Axes, optional
    """
    frame = table if isinstance(table, pd.DataFrame) else table.to_frame()
    percent = 100 * frame
    places = np.arange(len(frame))
    ax = axes_or_new(ax, (7.2, 1.4 + 0.45 * len(frame)))
    ax.plot(percent["accuracy"], places, "o", color=COLOURS[0], label="held-out accuracy")
    low, high = percent["accuracy_low"], percent["accuracy_high"]
    ax.hlines(places, low, high, color=COLOURS[0], label="95% interval")
    for column, marker in (("balanced_accuracy", "s"), ("training_fitness", "^")):
        label = column.replace("_", " ")
        ax.plot(percent[column], places + 0.22, marker, c="#555555", mfc="none", label=label)
    ax.axvline(percent["commonest_share"].max(), c=COLOURS[4], ls="--", label="commonest class")
    for euclidean in percent.loc[frame.index == "identity", "accuracy"].head(1):
        ax.axvline(euclidean, color="#777777", ls=":", lw=1, label="Euclidean", zorder=1)
    for place, accuracy in enumerate(percent["accuracy"]):
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 0}
        ax.text(accuracy, place - 0.18, f"{accuracy:.1f}", ha="center", size="small", bbox=backing)
    ax.set_yticks(places, [plain(name) for name in frame.index])
    ax.set(ylim=(len(frame) - 0.45, -0.65), xlabel="percent of rows", ylabel="distance")
    ax.margins(x=0.08)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax
