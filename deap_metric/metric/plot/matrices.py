"""The entries of a matrix, and how much each feature counts in its distance."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from deap_metric.errors import InputError
from deap_metric.metric.axes import feature_importances
from deap_metric.metric.plot.inputs import Metric, as_matrix, as_rows, largest, names_of
from deap_metric.reporting.pages import COLOURS, axes_or_new, distinct_labels, with_fonts

_MAX_SIDE = 30
_MAX_NUMBERED_SIDE = 8
_MAX_BARS = 20


@with_fonts
def matrix(
    metric: Metric, feature_names: Sequence[str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw M as a heat map, with a column for each feature and a row for each output axis.

    A small matrix shows its numbers. A larger one marks its negative entries with a dash, so that
    it reads in greyscale. Past 30 columns or rows, the 30 of greatest length are drawn.

    Parameters
    ----------
    metric : matrix, individual or fitted estimator
    feature_names : sequence of str, optional
        By default, the names that the estimator was fitted with.
    ax : Axes, optional
    """
    whole = as_matrix(metric)
    names = names_of(whole.shape[1], feature_names, metric)
    columns = np.sort(largest(np.linalg.norm(whole, axis=0), _MAX_SIDE))
    rows = np.sort(largest(np.linalg.norm(whole[:, columns], axis=1), _MAX_SIDE))
    entries = whole[np.ix_(rows, columns)]
    limit = np.abs(entries).max() or 1.0

    ax = axes_or_new(ax, (6.4, 5.4))
    image = ax.imshow(
        entries, cmap="PuOr", vmin=-limit, vmax=limit, aspect="auto", interpolation="none"
    )
    ax.figure.colorbar(image, ax=ax, label="entry of M")
    _mark_entries(ax, entries, limit)
    size = "medium" if max(entries.shape) <= _MAX_NUMBERED_SIDE else "small"
    labels = list(np.take(distinct_labels(names, 22), columns))
    upright = sum(map(len, labels)) > 24
    ax.set_xticks(range(len(columns)), labels, rotation=90 * upright, size=size)
    ax.set_yticks(range(len(rows)), [str(row + 1) for row in rows], size=size)
    ax.set_xlabel(_caption("feature", len(columns), whole.shape[1]))
    ax.set_ylabel(_caption("row of M", len(rows), whole.shape[0]))
    return ax


@with_fonts
def importances(
    metric: Metric,
    X: ArrayLike | None = None,
    *,
    feature_names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each feature's share of the squared distance between rows, for the 20 largest.

    Parameters
    ----------
    metric : matrix, individual or fitted estimator
    X : array-like of shape (rows, features), optional
        Gives each feature's spread, without which weights cannot be compared. An estimator needs
        none: its ``feature_importances_`` are drawn.
    feature_names : sequence of str, optional
        By default, the columns of X.
    ax : Axes, optional
    """
    if hasattr(metric, "feature_importances_"):
        # An estimator's importances are by original column, whatever it made of each.
        shares = metric.feature_importances_
        known = getattr(metric, "feature_names_in_", None)
        names = names_of(len(shares), known if feature_names is None else feature_names, None, X)
    elif X is None:
        raise InputError("Importances need each feature's spread. Pass X, or a fitted estimator.")
    else:
        rows = as_rows(metric, X, None)
        shares = feature_importances(as_matrix(metric, rows.shape[1]), rows)
        names = names_of(len(shares), feature_names, metric, X)
    top = largest(shares, _MAX_BARS)
    ax = axes_or_new(ax, (6.4, 1.2 + 0.22 * len(top)))
    ax.barh(range(len(top)), shares[top], color=COLOURS[3])
    ax.set_yticks(range(len(top)), np.take(distinct_labels(names, 26), top))
    ax.set_ylim(len(top) - 0.4, -0.6)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.locator_params(axis="x", nbins=5)
    ax.set(xlabel="share of the squared distance", ylabel=_caption("feature", len(top), len(names)))
    return ax


def _mark_entries(ax: Axes, entries: np.ndarray, limit: float) -> None:
    inks = np.where(np.abs(entries) > 0.6 * limit, "white", "black")
    if max(entries.shape) <= _MAX_NUMBERED_SIDE:
        size = "medium" if entries.shape[1] <= 4 else "x-small"
        for (row, column), entry in np.ndenumerate(entries):
            text = f"{entry:z.2f}" if 0.1 <= limit < 100 else f"{entry:z.2g}"
            ax.text(column, row, text, color=inks[row, column], size=size, ha="center", va="center")
    else:
        rows, columns = np.nonzero(entries < -0.1 * limit)
        ax.scatter(columns, rows, marker="_", s=18, linewidths=0.8, c=inks[rows, columns])


def _caption(name: str, shown: int, total: int) -> str:
    return name if shown == total else f"{name} (largest {shown} of {total:,})"
