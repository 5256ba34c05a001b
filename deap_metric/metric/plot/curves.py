"""Convergence curves from DEAP logbooks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from deap_metric.errors import InputError
from deap_metric.metric.comparison import Comparison
from deap_metric.reporting.pages import COLOURS, MARKERS, axes_or_new, plain

# A DEAP Logbook is a list of dicts, one a generation.
Log = Sequence[Mapping[str, Any]]

# The names under which each quantity is looked for, in order.
_FIELDS = {
    "best": ("best", "max", "min"),
    "mean": ("avg", "mean"),
    "std": ("std",),
    "held_out": ("held_out",),
}
_LINES = {
    "best": ("-", "best (training)"),
    "mean": (":", "population mean"),
    "held_out": ("--", "held-out accuracy"),
}


def convergence(
    logs: Log | Sequence[Log] | Mapping[str, Log | Sequence[Log]] | Comparison,
    *,
    rows: int | None = None,
    best: str | None = None,
    objective: int = 0,
    chapter: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the best and mean fitness by generation, their spread, and held-out accuracy.

    The fields read are ``gen``; ``best``, else ``max``, else ``min``; ``avg`` or ``mean``; ``std``;
    and ``held_out``, an accuracy from 0 to 1. Only the best is required.

    Parameters
    ----------
    logs : Logbook, list of Logbooks, dict of either, or Comparison
        A list is repeated runs: the lines are their means and the band is the range of their
        bests, with a run that stopped early held at its last value. A dict is drawn with one
        colour and shape a key, and so are the thesis's genomes in what `compare` returns.
    rows : int, optional
        The number of training rows, to show a count of hits as a percentage.
    best : str, optional
        The field that holds the best fitness, such as "min" when minimising.
    objective : int
        Which objective to draw, if there are several.
    chapter : str, optional
        The chapter of a `MultiStatistics` logbook. By default "fitness", else the first.
    ax : Axes, optional
    """
    if isinstance(logs, Comparison):
        every = {name: logs_of(logs, name) for name in logs.results}
        logs = {name: runs for name, runs in every.items() if runs and "held_out" in runs[0][0]}
    named = logs if isinstance(logs, Mapping) else {"": logs}
    groups = {
        name: _align([_read(log, best, objective, chapter, rows) for log in _as_runs(runs)])
        for name, runs in named.items()
    }
    if not groups:
        raise InputError("There are no logbooks to plot. Pass at least one.")
    ax = axes_or_new(ax, (7.2, 4.0))
    fields = [field for field in _LINES if any(field in group for group in groups.values())]
    is_share = all(group["best"].stack().dropna().between(0, 1).all() for group in groups.values())
    # A count of hits and an accuracy cannot share a scale.
    held_ax = ax.twinx() if "held_out" in fields and not is_share else ax
    handles: list[Any] = []
    bands = set()
    for index, (name, group) in enumerate(groups.items()):
        style: dict[str, Any] = {"color": COLOURS[index % len(COLOURS)]}
        if isinstance(logs, Mapping):
            style["marker"] = MARKERS[index % len(MARKERS)]
            handles.append(Line2D([], [], label=plain(name), **style))
        for field in (field for field in fields if field in group):
            _line(held_ax if field == "held_out" else ax, group[field], field, style)
        bands.add(_band(ax, group, style["color"]))

    ink = "#555555" if handles else COLOURS[0]
    handles += [Line2D([], [], color=ink, ls=_LINES[f][0], label=_LINES[f][1]) for f in fields]
    handles += [Patch(color=ink, alpha=0.15, label=band) for band in sorted(bands) if band]
    _label(ax, held_ax, handles, held_out="held_out" in fields, percent=rows is not None)
    return ax


def logs_of(comparison: Comparison, method: str) -> list[Log]:
    """Return the logbook of each of a method's folds, in units that the folds share."""
    logs: list[Log] = []
    for fold in comparison[method].folds:
        if log := fold.logbook:
            # A fitness that counts rows is drawn as a share, since the folds differ in size.
            unit = fold.perfect if log[-1]["best"] > 1 else 1
            logs.append([row | {k: row[k] / unit for k in ("best", "avg", "std")} for row in log])
    return logs


def _as_runs(runs: Any) -> Sequence[Log]:
    if isinstance(runs, Sequence):
        if all(isinstance(record, Mapping) for record in runs):
            return [runs]
        if all(isinstance(log, list) and all(isinstance(r, Mapping) for r in log) for log in runs):
            return runs
    raise InputError(
        f"This {type(runs).__name__} is not a logbook, nor a list of them. Pass the log that a "
        "DEAP loop returns, a run's .logbook, or an estimator's .logbook_."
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
    table[table.columns.difference(["held_out"])] /= rows or 1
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


def _align(runs: list[pd.DataFrame]) -> pd.DataFrame:
    """Join runs side by side, so that ``table["best"]`` has a column a run."""
    table = pd.concat(runs, axis=1, keys=range(len(runs))).sort_index().ffill()
    return table.swaplevel(axis=1)


def _line(ax: Axes, runs: pd.DataFrame, field: str, style: dict[str, Any]) -> None:
    # A run that is perfect from the start is a single point, which a bare line would not show.
    style = {"marker": "o" if len(runs) == 1 else None} | style
    ax.plot(
        runs.index,
        runs.mean(axis=1),
        ls=_LINES[field][0],
        lw=1.2 if field == "mean" else 1.8,
        markevery=max(1, len(runs) // 8),
        markersize=0 if field == "mean" else 5,
        markerfacecolor="white" if field == "held_out" else style["color"],
        **style,
    )


def _band(ax: Axes, group: pd.DataFrame, colour: str) -> str:
    """Shade the spread, and return its name, or "" if the logbook gives none."""
    if group["best"].shape[1] > 1:
        low, high, name = group["best"].min(axis=1), group["best"].max(axis=1), "range of bests"
    elif "mean" in group and "std" in group:
        mean, std = group["mean"][0], group["std"][0]
        low, high, name = mean - std, mean + std, "mean ± 1 s.d."
    else:
        return ""
    ax.fill_between(group.index, low, high, color=colour, alpha=0.15, linewidth=0)
    return name


def _label(ax: Axes, held_ax: Axes, handles: list[Any], *, held_out: bool, percent: bool) -> None:
    ax.set(xlabel="generation", ylabel="training fitness")
    ax.xaxis.set_major_locator(
        MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
    )
    if percent:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    if percent or (held_out and held_ax is ax):
        # Just enough room above 100% for a line that reaches it.
        low, high = ax.get_ylim()
        if 1 < high < 1.1:
            ax.set_ylim(low, min(high, 1 + 0.05 * (1 - low)))
    if held_out:
        held_ax.yaxis.set_major_formatter(PercentFormatter(1))
        held_ax.set_ylabel("fitness and accuracy" if held_ax is ax else "held-out accuracy")
    beside = (1 if held_ax is ax else 1.2, 1)
    ax.legend(handles=handles, loc="upper left", bbox_to_anchor=beside, frameon=False)
