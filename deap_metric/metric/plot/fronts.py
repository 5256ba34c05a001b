"""Fronts: what can be had of one objective at each price in another."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from deap_metric.errors import InputError
from deap_metric.evolution.fronts import first_front
from deap_metric.metric.selection.summary import scoring_of
from deap_metric.reporting.pages import (
    COLOURS,
    add_legend,
    axes_or_new,
    distinct_labels,
    plain,
    with_fonts,
)

_MOST_FEATURES_SHOWN = 20


@with_fonts
def front(found: Any, *, labels: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """Draw a selector's score against cost, or the front of a run with several objectives.

    For a selector it draws `held_out()`, which takes some times as long as `fit` on first use.

    Parameters
    ----------
    found : EvolvedFeatureSelector, Evolution or sequence of individuals
        Of individuals, such as a DEAP `ParetoFront`, those that none dominates are drawn. The first
        objective is on the vertical axis, the second on the horizontal, and a third is the colour.
    labels : sequence of str, optional
        The names of the objectives.
    ax : Axes, optional
    """
    if hasattr(found, "get_support"):
        return _selector_front(found, labels, axes_or_new(ax, (7.6, 4.0)))
    individuals = list(getattr(found, "front", found))
    counts = {len(getattr(getattr(one, "fitness", None), "values", ())) for one in individuals}
    if counts not in ({2}, {3}):
        raise InputError(
            "front draws a fitted EvolvedFeatureSelector, or a run or individuals that have been "
            "scored on two or three objectives. For one objective, use convergence."
        )
    scores = np.array([one.fitness.values for one in first_front(individuals)]).T
    names = labels or [f"objective {number + 1} (training)" for number in range(len(scores))]
    if len(names) != len(scores):
        raise InputError(f"labels is {labels!r}. Give a name for each of {len(scores)} objectives.")
    ax = axes_or_new(ax)
    if len(scores) == 2:
        # The steps turn at the worse scores of each pair, since nothing better was found between.
        ax.step(scores[1], scores[0], "o-", where="pre", color=COLOURS[0])
    else:
        points = ax.scatter(scores[1], scores[0], c=scores[2])
        ax.figure.colorbar(points, ax=ax, label=plain(names[2], 60))
    ax.set(xlabel=plain(names[1], 60), ylabel=plain(names[0], 60))
    return ax


@with_fonts
def frequencies(selector: Any, *, ax: Axes | None = None) -> Axes:
    """Draw how often each feature was chosen when the search was repeated without each fold.

    Parameters
    ----------
    selector : EvolvedFeatureSelector
    ax : Axes, optional
    """
    shares, chosen = selector.frequencies(), selector.get_support()
    order = np.lexsort((~chosen, -shares.to_numpy()))
    shown = order[(chosen | (shares > 0)).to_numpy()[order]][:_MOST_FEATURES_SHOWN]
    ax = axes_or_new(ax, (6.4, 1.4 + 0.3 * len(shown)))
    places, percent = np.arange(len(shown)), 100 * shares.to_numpy()[shown]
    ax.hlines(places, 0, percent, color="#bbbbbb", zorder=1)
    for side, face, label in ((True, COLOURS[0], "chosen"), (False, "white", "not chosen")):
        if (which := chosen[shown] == side).any():
            ax.plot(percent[which], places[which], "o", c=COLOURS[0], mfc=face, label=label)
    ax.set_yticks(places, distinct_labels(shares.index[shown], 22))
    ax.set(xlim=(-4, 104), ylim=(len(shown) - 0.5, -0.5), xlabel="percent of folds")
    add_legend(ax)
    return ax


def _selector_front(selector: Any, labels: Sequence[str] | None, ax: Axes) -> Axes:
    curve, subsets = selector.held_out(), selector.front_
    costs, scores = curve["cost"], 100 * curve
    ax.fill_between(costs, scores["low"], scores["high"], color=COLOURS[0], alpha=0.15, lw=0)
    ax.plot(costs, scores["held_out"], "o-", color=COLOURS[0], label="held out (95% band)")
    ax.plot(costs, scores["training"], "^:", c="#555555", mfc="none", label="training (flatters)")
    chosen = subsets["chosen"]
    ring: dict[str, Any] = {"ms": 14, "mfc": "none", "mew": 1.5, "color": COLOURS[2]}
    ax.plot(costs[chosen], scores["held_out"][chosen], "o", label="chosen", **ring)
    ax.axhline(scores["all_features"].iloc[0], c=COLOURS[5], ls="-.", label="all features")
    guess = "the mean" if "mae" in curve else "commonest class"
    ax.axhline(scores["guess"].iloc[0], c=COLOURS[4], ls="--", label=guess)
    counts_features = (subsets["n_features"] == costs).all()
    if counts_features:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    usual = f"{scoring_of(selector).label} (%)", "features" if counts_features else "cost"
    ylabel, xlabel = (plain(name, 60) for name in labels or usual)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    add_legend(ax)
    return ax
