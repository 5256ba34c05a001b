"""Convergence curves from DEAP logbooks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.special import stdtrit

from deap_metric.checks import check_choice
from deap_metric.errors import InputError
from deap_metric.metric.comparison import Comparison
from deap_metric.metric.comparison.scoring import Scoring
from deap_metric.reporting.pages import COLOURS, MARKERS, add_legend, axes_or_new, plain, with_fonts

# A DEAP Logbook is a list of dicts, one a generation.
Log = Sequence[Mapping[str, Any]]

# The names under which each quantity is looked for, in order.
_FIELDS = {
    "best": ("best", "max", "min"),
    "mean": ("avg", "mean"),
    "std": ("std",),
    "held_out": ("held_out",),
    "nevals": ("nevals", "evals"),
}
_LINES = {"best": "-", "mean": ":", "held_out": "--"}
_BANDS = {
    "range": "range of bests",
    "quartiles": "quartiles of bests",
    "confidence": "95% interval of the mean",
}


@with_fonts
def convergence(
    logs: Any,
    *,
    rows: int | None = None,
    best: str | None = None,
    objective: int = 0,
    chapter: str | None = None,
    band: str | None = "range",
    x: str = "generation",
    legend: bool = True,
    scoring: Scoring | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the best and mean fitness as a search goes on, their spread, and the held-out score.

    The fields read are ``gen``; ``nevals``; ``best``, else ``max``, else ``min``; ``avg`` or
    ``mean``; ``std``; and ``held_out``, an accuracy from 0 to 1. Only the best is required.

    Parameters
    ----------
    logs : Logbook, list of Logbooks, dict of either, Comparison, or list of Comparisons
        A run of `evolve` stands for its logbook.
        A list is repeated runs, of which one that stopped early is held at its last value. A dict
        is drawn with one colour and shape a key, and so are the searches in what `compare`
        returns, or in a table of a study: ``study["wine"]``.
    rows : int, optional
        The number of training rows, to show a count of hits as a percentage.
    best : str, optional
        The field that holds the best fitness, such as "min" when minimising.
    objective : int
        Which objective to draw, if there are several.
    chapter : str, optional
        The chapter of a `MultiStatistics` logbook. By default "fitness", else the first.
    band : {"range", "quartiles", "confidence"} or None, default "range"
        What to shade of the runs' bests. The lines are medians with "quartiles", and otherwise
        means. A single run shades its population's standard deviation.
    x : {"generation", "evaluations"}, default "generation"
        Evaluations are the fair axis for searches whose generations differ in cost.
    legend : bool, default True
        Turn it off in all panels of a figure but one, to give them one legend.
    scoring : Scoring, optional
        What ``held_out`` is, if not an accuracy: a comparison's ``plan.scoring``.
    ax : Axes, optional
    """
    check_choice("x", x, ("generation", "evaluations"))
    if band is not None:
        check_choice("band", band, _BANDS)
    scoring = scoring or Scoring("accuracy")
    compared = [logs] if isinstance(logs, Comparison) else logs
    if isinstance(compared, list) and compared and isinstance(compared[0], Comparison):
        scoring, logs = compared[0].plan.scoring, _comparable_logs(compared)
    named = logs if isinstance(logs, Mapping) else {"": logs}
    groups = {
        name: _align([_read(log, best, objective, chapter, rows) for log in _as_runs(runs)], x)
        for name, runs in named.items()
    }
    if not groups:
        raise InputError("There are no logbooks to plot. Pass at least one.")
    ax = axes_or_new(ax, (7.2, 4.0))
    fields = [field for field in _LINES if any(field in group for group in groups.values())]
    is_share = all(np.nanmax(np.abs(group["best"])) <= 1 for group in groups.values())
    # A count of hits and an accuracy cannot share a scale.
    shared = "held_out" not in fields or (is_share and scoring.is_share)
    held_ax = ax if shared else ax.twinx()
    handles: list[Any] = []
    bands = set()
    for index, (name, group) in enumerate(groups.items()):
        style: dict[str, Any] = {"color": COLOURS[index % len(COLOURS)]}
        if isinstance(logs, Mapping):
            style["marker"] = MARKERS[index % len(MARKERS)]
            handles.append(Line2D([], [], label=plain(name), **style))
        for field in (field for field in fields if field in group):
            middle = group[field].agg("median" if band == "quartiles" else "mean", axis=1)
            _line(held_ax if field == "held_out" else ax, middle, field, style)
        bands.add(band and _shade(ax, group, band, style["color"]))

    held_out = f"held-out {scoring.label}"
    labels = {"best": "best (training)", "mean": "population mean", "held_out": held_out}
    ink = "#555555" if handles else COLOURS[0]
    handles += [Line2D([], [], color=ink, ls=_LINES[f], label=labels[f]) for f in fields]
    handles += [Patch(color=ink, alpha=0.15, label=name) for name in sorted(filter(None, bands))]
    if legend:
        add_legend(ax, handles, gap=0 if shared else 0.2)
    ax.set(xlabel=x, ylabel="training fitness")
    ax.xaxis.set_major_locator(
        MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
    )
    if rows is not None:
        _in_percent(ax)
    if "held_out" in fields:
        held_ax.set_ylabel(f"fitness and {scoring.label}" if shared else held_out)
        if scoring.is_share:
            _in_percent(held_ax)
    return ax


def logs_of(comparison: Comparison, method: str) -> list[Log]:
    """Return the logbook of each of a method's folds, in units that the folds share."""
    logs: list[Log] = []
    for fold in comparison[method].folds:
        if log := fold.logbook:
            # A fitness that counts rows is drawn as a share, since the folds differ in size.
            counts = 1 < log[-1]["best"] <= fold.perfect
            keys = ("best", "avg", "std") if counts else ()
            logs.append([row | {k: np.divide(row[k], fold.perfect) for k in keys} for row in log])
    return logs


def _comparable_logs(comparisons: Sequence[Comparison]) -> dict[str, list[Log]]:
    """Gather the logbooks of the searches that evolve a matrix. Others have their own fitness."""
    every = {
        name: [log for comparison in comparisons for log in logs_of(comparison, name)]
        for name in comparisons[0].results
    }
    return {name: logs for name, logs in every.items() if logs and "held_out" in logs[0][0]}


def _as_runs(runs: Any) -> Sequence[Log]:
    runs = getattr(runs, "logbook", runs)
    if isinstance(runs, Sequence):
        if all(isinstance(record, Mapping) for record in runs):
            return [runs]
        runs = [getattr(run, "logbook", run) for run in runs]
        if all(isinstance(log, list) and all(isinstance(r, Mapping) for r in log) for log in runs):
            return runs
    raise InputError(
        f"This {type(runs).__name__} is not a logbook, nor a list of them. Pass the log that a "
        "DEAP loop returns, a run of evolve, an estimator's .logbook_, a comparison, or one "
        'table of a study, such as study["wine"].'
    )


def _read(
    log: Log, best: str | None, objective: int, chapter: str | None, rows: int | None
) -> pd.DataFrame:
    """Return one run as a table with a row a generation and a column a quantity."""
    chapters = getattr(log, "chapters", {})
    if chapter is not None and chapter not in chapters:
        raise InputError(f"The logbook has no chapter {chapter!r}. It has {list(chapters)}.")
    outer = pd.DataFrame(list(log))
    if chapters:
        chapter = chapter or ("fitness" if "fitness" in chapters else next(iter(chapters)))
        outer = pd.DataFrame(list(chapters[chapter])).combine_first(
            outer[outer.columns.intersection(["gen", "held_out"])]
        )
    table = pd.DataFrame(index=outer.index)
    for quantity, names in (_FIELDS | ({"best": (best,)} if best else {})).items():
        if name := next((name for name in names if name in outer), None):
            table[quantity] = [_pick(value, objective) for value in outer[name]]
    if "best" not in table:
        raise InputError(
            f"The logbook has no best fitness among its fields {list(outer)}. Run the loop with "
            "stats=deap_metric.statistics(), or name the field with best=."
        )
    table[table.columns.difference(["held_out", "nevals"])] /= rows or 1
    # A logbook that several loops wrote to counts from 0 again, so its rows are counted instead.
    if "gen" in outer and outer["gen"].is_unique:
        table.index = outer["gen"]
    return table


def _pick(value: Any, objective: int) -> float:
    values = np.ravel(np.asarray(value, dtype=float))
    if len(values) == 1:
        return values[0]
    if not 0 <= objective < len(values):
        raise InputError(f"objective is {objective}. Choose it from 0 to {len(values) - 1}.")
    return values[objective]


def _align(runs: list[pd.DataFrame], x: str) -> pd.DataFrame:
    """Join runs side by side along `x`, so that ``table["best"]`` has a column a run."""
    if x == "evaluations":
        if not all("nevals" in run for run in runs):
            raise InputError('The logbook has no field "nevals". Record it, or draw by generation.')
        runs = [run.groupby(run["nevals"].cumsum()).last() for run in runs]
    table = pd.concat(runs, axis=1, keys=range(len(runs))).sort_index().ffill()
    # Before every run has started, a mean would be of only some of them.
    return table.loc[max(run.index.min() for run in runs) :].swaplevel(axis=1)


def _line(ax: Axes, values: pd.Series, field: str, style: dict[str, Any]) -> None:
    # A run that is perfect from the start is a single point, which a bare line would not show.
    style = {"marker": "o" if len(values) == 1 else None} | style
    ax.plot(
        values.index,
        values,
        ls=_LINES[field],
        lw=1.2 if field == "mean" else 1.8,
        markevery=max(1, len(values) // 8),
        markersize=0 if field == "mean" else 5,
        markerfacecolor="white" if field == "held_out" else style["color"],
        **style,
    )


def _shade(ax: Axes, group: pd.DataFrame, band: str, colour: str) -> str:
    """Shade the spread, and return its name, or "" if the logbook gives none."""
    bests, name = group["best"], _BANDS[band]
    if bests.shape[1] == 1:
        if "mean" not in group or "std" not in group:
            return ""
        mean, margin, name = group["mean"][0], group["std"][0], "mean ± 1 s.d."
        low, high = mean - margin, mean + margin
    elif band == "confidence":
        margin = stdtrit(bests.shape[1] - 1, 0.975) * bests.sem(axis=1)
        low, high = bests.mean(axis=1) - margin, bests.mean(axis=1) + margin
    else:
        low, high = np.nanquantile(bests, [0.25, 0.75] if band == "quartiles" else [0, 1], axis=1)
    ax.fill_between(group.index, low, high, color=colour, alpha=0.15, linewidth=0)
    return name


def _in_percent(ax: Axes) -> None:
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    # Just enough room above 100% for a line that reaches it.
    low, high = ax.get_ylim()
    if 1 < high < 1.1:
        ax.set_ylim(low, min(high, 1 + 0.05 * (1 - low)))
