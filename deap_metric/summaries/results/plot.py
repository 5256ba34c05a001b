"""Plots of terms and summaries. Each takes and returns a matplotlib `Axes`."""

from collections.abc import Collection
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from deap_metric.reporting.pages import COLOURS, LINE_STYLES, axes_or_new, plain
from deap_metric.summaries.options import Options
from deap_metric.summaries.results.statements import Statement
from deap_metric.summaries.vocabulary.memberships import Column, FuzzyTable
from deap_metric.summaries.vocabulary.model import Vocabulary
from deap_metric.summaries.vocabulary.terms import Floats

_GREY = "#d5dae0"
_MOST_BARS = 20


def terms(
    frame: pd.DataFrame, column: str, vocabulary: Vocabulary | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a column's terms over a histogram of its values; or for categories, their rows."""
    table = FuzzyTable(frame, Options(vocabulary=vocabulary))
    return _draw_terms(table, str(column), axes_or_new(ax, (6.4, 3.2)))


def shares(summary: Collection[Statement], ax: Axes | None = None) -> Axes:
    """Draw each sentence's share beside its base rate, numbered as the summary prints them."""
    ax = axes_or_new(ax, (6.4, 1.4 + 0.25 * len(summary)))
    numbers = np.arange(1, len(summary) + 1)
    found = [statement.measures.share for statement in summary]
    base = [statement.measures.base_rate for statement in summary]
    ax.hlines(numbers, base, found, color=_GREY, linewidth=3, zorder=1)
    ax.scatter(base, numbers, marker="|", s=120, color="black", label="Among all rows")
    ax.scatter(found, numbers, color=COLOURS[0], label="Among the sentence's rows")
    ax.set(xlim=(-0.02, 1.02), ylim=(len(summary) + 0.6, 0.4), yticks=numbers)
    ax.set(xlabel="Share of rows that have the summarizer", ylabel="Sentence")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def shares_figure(summary: Collection[Statement]) -> Figure:
    """Return `shares` as a figure for a page."""
    figure = Figure((6.4, 1.4 + 0.25 * len(summary)), layout="constrained")
    shares(summary, figure.add_subplot())
    return figure


def terms_figure(table: FuzzyTable, name: str) -> Figure:
    """Return `terms` as a figure for a page."""
    figure = Figure((5.2, 2.4), layout="constrained")
    _draw_terms(table, name, figure.add_subplot())
    return figure


def _draw_terms(table: FuzzyTable, name: str, ax: Axes) -> Axes:
    column = table.column(name)
    if isinstance(column.cells, pd.Categorical):
        _draw_categories(ax, column)
        ax.set(xlabel="Rows", ylabel=plain(name))
    else:
        _draw_shapes(ax, column, column.cells[column.known])
        ax.set(xlabel=plain(name, 60), ylabel="Membership", ylim=(0, 1.05))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _draw_categories(ax: Axes, column: Column) -> None:
    sizes = {label: column.membership(term).sum() for label, term in column.variable.terms.items()}
    labels = sorted(sizes, key=sizes.__getitem__)[-_MOST_BARS:]
    rows = [sizes[label] for label in labels]
    ax.barh(range(len(labels)), rows, tick_label=list(map(plain, labels)), color=COLOURS[0])


def _draw_shapes(ax: Axes, column: Column, values: Floats) -> None:
    least, greatest = values.min(), values.max()
    if least == greatest:
        least, greatest = least - 0.5, greatest + 0.5
    # On a linear axis, a long tail would squeeze every handover into one corner.
    logarithmic = least > 0 and greatest > 20 * np.median(values)
    spaced = np.geomspace if logarithmic else np.linspace
    counts, edges = np.histogram(values, spaced(least, greatest, 41))
    ax.stairs(0.8 * counts / counts.max(), edges, fill=True, color=_GREY, label="rows")
    styles = zip(cycle(COLOURS), cycle(LINE_STYLES))
    for (label, term), (colour, style) in zip(column.variable.terms.items(), styles, strict=False):
        if term.shape == "singleton":
            x, degrees = np.repeat(term.parameters, 2), np.array([0.0, 1.0])
        else:
            x = np.union1d(spaced(least, greatest, 300), np.clip(term.parameters, least, greatest))
            degrees = term(x)
        ax.plot(x, degrees, style, color=colour, label=plain(label, 16))
    ax.set_xscale("log" if logarithmic else "linear")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
