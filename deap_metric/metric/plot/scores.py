"""The tables that `compare` and `study` print, as pictures."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from deap_metric.metric.comparison import Comparison
from deap_metric.metric.comparison.scoring import Scoring
from deap_metric.metric.comparison.significance import ALPHA
from deap_metric.metric.comparison.study_results import Study
from deap_metric.reporting.pages import (
    COLOURS,
    add_legend,
    axes_or_new,
    distinct_labels,
    plain,
    with_fonts,
)

_GREY = "#555555"


@with_fonts
def comparison(table: Comparison | pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw each method's held-out score with its 95% interval.

    With an accuracy, it also marks balanced accuracy, training fitness and the accuracy of
    guessing the commonest class. With R², it marks training fitness.

    Parameters
    ----------
    table : Comparison, or DataFrame
        What `compare` returns, or rows of its ``to_frame()``, such as several put together.
    ax : Axes, optional
    """
    if isinstance(table, Comparison):
        frame, scoring, baseline = table.to_frame(), table.plan.scoring, table.plan.baseline
    else:
        name = next((name for name in ("accuracy", "r2") if f"{name}_low" in table), "score")
        frame, scoring, baseline = table, Scoring(name, is_share=name != "score"), "identity"
    column = scoring.name if f"{scoring.name}_low" in frame else "score"
    shown, places = scoring.unit * frame.select_dtypes("number"), np.arange(len(frame))
    ax = axes_or_new(ax, (7.2, 1.4 + 0.45 * len(frame)))
    ax.plot(shown[column], places, "o", color=COLOURS[0], label=f"held-out {scoring.label}")
    low, high = shown[f"{column}_low"], shown[f"{column}_high"]
    ax.hlines(places, low, high, color=COLOURS[0], label="95% interval")
    if column != "score":
        for other, marker in (("balanced_accuracy", "s"), ("training_fitness", "^")):
            # A fitness may be an error or a cost, which has no place on this scale.
            if other in frame and frame[other].between(0, 1).any():
                label = other.replace("_", " ")
                ax.plot(shown[other], places + 0.22, marker, c=_GREY, mfc="none", label=label)
    if column == "accuracy" and "commonest_share" in frame:
        ax.axvline(shown["commonest_share"].max(), c=COLOURS[4], ls="--", label="commonest class")
    for euclidean in shown.loc[frame.index == baseline, column].head(1):
        ax.axvline(euclidean, color="#777777", ls=":", lw=1, label="Euclidean", zorder=1)
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 0}
    for place, score in enumerate(frame[column]):
        text = scoring.text(score)
        ax.text(scoring.unit * score, place - 0.18, text, ha="center", size="small", bbox=backing)
    repeats = frame.index.has_duplicates  # As when several comparisons are put together.
    ax.set_yticks(
        places, list(map(plain, frame.index)) if repeats else distinct_labels(frame.index, 20)
    )
    ax.set(ylim=(len(frame) - 0.45, -0.65), xlabel="percent" if scoring.is_share else scoring.label)
    ax.margins(x=0.08)
    add_legend(ax)
    return ax


@with_fonts
def ranks(study: Study, *, ax: Axes | None = None) -> Axes:
    """Draw a study's critical-difference plot: each method's mean rank over the tables.

    A thick bar joins methods that the tests cannot tell apart at the 5% level: all of them unless
    Friedman's test finds an order, and then those within Nemenyi's critical difference.

    Parameters
    ----------
    study : Study
        What `study` returns, for at least two tables and two methods.
    ax : Axes, optional

    References
    ----------
    Demšar (2006). Statistical comparisons of classifiers over multiple data sets.
    """
    ranking = study.ranking
    means, count = ranking.ranks, len(ranking.ranks)
    # The bars lie under the scale, and under them each method's line runs out to its name.
    depths = len(ranking.alike) * 0.4 + 0.9 + np.arange(count) * 0.8
    ax = axes_or_new(ax, (6.4, 1.3 + 0.36 * depths[-1]))
    left, right = 0.9, max(count, 1 + ranking.critical_difference) + 0.1
    for mean, depth in zip(means, depths, strict=True):
        ax.plot([mean, mean, left], [0, depth, depth], color=_GREY, lw=0.9)
    ax.plot(means, np.zeros(count), "o", color=COLOURS[0], clip_on=False, zorder=3)
    for number, names in enumerate(ranking.alike, 1):
        ends = means[names[0]] - 0.03, means[names[-1]] + 0.03
        ax.hlines(0.4 * number, *ends, color=COLOURS[1], lw=4, zorder=2.5)
    foot = depths[-1] + 1.3
    ax.plot([1, 1 + ranking.critical_difference], [foot, foot], "|-", color="black")
    verdict = f"critical difference {ranking.critical_difference:.2f}"
    verdict += "" if ranking.p < ALPHA else ", no order found"
    ax.text(1, foot - 0.2, f"{verdict} (p = {ranking.p:.2g})", size="small")
    labels = zip(distinct_labels(means.index, 20), means, strict=True)
    ax.set_yticks(depths, [f"{label} ({mean:.2f})" for label, mean in labels])
    ax.set(xlim=(left, right), ylim=(foot + 0.3, 0), xticks=range(1, count + 1))
    ax.set_xlabel(f"mean rank over {len(study.comparisons):,} tables (1 is best)")
    ax.xaxis.tick_top()
    ax.xaxis.set_label_position("top")
    ax.tick_params(left=False)
    ax.spines[["left", "right", "bottom"]].set_visible(False)
    return ax
