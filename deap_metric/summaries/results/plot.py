"""Plots of terms and summaries. Each takes and returns a matplotlib `Axes`."""

from collections.abc import Collection, Mapping
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from deap_metric.reporting.pages import (
    COLOURS,
    LINE_STYLES,
    add_legend,
    axes_or_new,
    distinct_labels,
    new_figure,
    plain,
    with_fonts,
)
from deap_metric.summaries.options import Options
from deap_metric.summaries.results.language import Language
from deap_metric.summaries.results.phrasing import Phrasing
from deap_metric.summaries.results.statements import Statement
from deap_metric.summaries.vocabulary.columns import Column
from deap_metric.summaries.vocabulary.memberships import FuzzyTable
from deap_metric.summaries.vocabulary.model import Quantifier, Vocabulary
from deap_metric.summaries.vocabulary.terms import Floats, Term

_GREY = "#d5dae0"
_MOST_BARS = 12


@with_fonts
def terms(
    frame: pd.DataFrame, column: str, vocabulary: Vocabulary | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a column's terms over a histogram of its values; or for categories, their rows."""
    table = FuzzyTable(frame, Options(vocabulary=vocabulary))
    return _draw_terms(Phrasing(table), str(column), axes_or_new(ax, (6.4, 3.2)))


def shares(summary: Collection[Statement], ax: Axes | None = None) -> Axes:
    """Draw each sentence's share beside its base rate, numbered as the summary prints them."""
    return _draw_shares(summary, Language(), axes_or_new(ax, (6.4, 1.4 + 0.25 * len(summary))))


def shares_figure(summary: Collection[Statement], phrasing: Phrasing) -> Figure:
    """Return `shares` as a figure for a page."""
    figure = new_figure(1.2 + 0.22 * len(summary))
    _draw_shares(summary, phrasing.language, figure.add_subplot())
    return figure


def terms_figure(phrasing: Phrasing, name: str) -> Figure:
    """Return `terms` as a figure for a page."""
    figure = new_figure(2.7)
    _draw_terms(phrasing, name, figure.add_subplot())
    return figure


def quantifiers_figure(quantifiers: Mapping[str, Quantifier]) -> Figure:
    """Return a figure of the quantifiers over shares, and below it of any over counts."""
    kinds = sorted({quantifier.absolute for quantifier in quantifiers.values()})
    figure = new_figure(2.5 * len(kinds))
    for absolute, ax in zip(kinds, figure.subplots(len(kinds), squeeze=False)[:, 0], strict=True):
        shapes = {name: one.term for name, one in quantifiers.items() if one.absolute == absolute}
        reach = max(1, *(max(term.parameters) for term in shapes.values()))
        _draw_curves(ax, shapes, np.linspace(0, 1.25 * reach if absolute else 1, 300))
        ax.set(xlabel="Count of rows" if absolute else "Share of rows", ylabel="Truth")
        ax.spines[["top", "right"]].set_visible(False)
    return figure


def _draw_shares(summary: Collection[Statement], language: Language, ax: Axes) -> Axes:
    numbers, measures = np.arange(1, len(summary) + 1), [one.measures for one in summary]
    found = [one.share for one in measures]
    base = [one.base_rate if one.usual_share is None else one.usual_share for one in measures]
    ax.hlines(numbers, base, found, color=_GREY, linewidth=3, zorder=1)
    ax.scatter(base, numbers, marker="|", s=120, color="black", label=language.say("base_rate"))
    ax.scatter(found, numbers, color=COLOURS[0], label=language.say("share"))
    ax.set(xlim=(-0.02, 1.02), ylim=(len(summary) + 0.6, 0.4), yticks=numbers)
    ax.set(xlabel=language.say("share_axis"), ylabel=language.say("sentence_axis"))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    add_legend(ax)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _draw_terms(phrasing: Phrasing, name: str, ax: Axes) -> Axes:
    column, heading = phrasing.table.column(name), phrasing.heading(name)
    if isinstance(column.cells, pd.Categorical):
        _draw_categories(ax, column)
        ax.set(xlabel=phrasing.say("rows_axis"), ylabel=plain(heading, 24))
    else:
        form, made = phrasing.label(name).form, column.variable.terms
        shapes = {phrasing.language.term(label, form): term for label, term in made.items()}
        _draw_curves(ax, shapes, _draw_histogram(ax, column.cells[column.known]))
        ax.set(xlabel=plain(heading, 44), ylabel=phrasing.say("membership"))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _draw_categories(ax: Axes, column: Column) -> None:
    sizes = {label: column.membership(term).sum() for label, term in column.variable.terms.items()}
    labels = sorted(sizes, key=sizes.__getitem__)[-_MOST_BARS:]
    rows = [sizes[label] for label in labels]
    names = distinct_labels(labels, 18)
    ax.barh(range(len(labels)), rows, tick_label=names, color=COLOURS[0])


def _draw_histogram(ax: Axes, values: Floats) -> Floats:
    """Draw the values in grey, and return points along the axis at which to draw curves."""
    least, greatest = values.min(), values.max()
    if least == greatest:
        least, greatest = least - 0.5, greatest + 0.5
    # On a linear axis, a long tail would squeeze every transition into one corner.
    logarithmic = least > 0 and greatest > 20 * np.median(values)
    spaced = np.geomspace if logarithmic else np.linspace
    counts, edges = np.histogram(values, spaced(least, greatest, 41))
    ax.stairs(0.8 * counts / counts.max(), edges, fill=True, color=_GREY)
    ax.set_xscale("log" if logarithmic else "linear")
    return spaced(least, greatest, 300)


def _draw_curves(ax: Axes, shapes: Mapping[str, Term], points: Floats) -> None:
    styles = zip(cycle(COLOURS), cycle(LINE_STYLES))
    for (label, term), (colour, style) in zip(shapes.items(), styles, strict=False):
        if term.shape == "singleton":
            x, degrees = np.repeat(term.parameters, 2), np.array([0.0, 1.0])
        else:
            x = np.union1d(points, np.clip(term.parameters, points[0], points[-1]))
            degrees = term(x)
        ax.plot(x, degrees, style, color=colour, label=plain(label, 12))
    ax.set_ylim(0, 1.05)
    add_legend(ax)
