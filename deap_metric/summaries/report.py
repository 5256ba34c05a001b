"""A summary as one self-contained HTML page."""

from typing import Any

from matplotlib.figure import Figure

from deap_metric.reporting.pages import render
from deap_metric.summaries import plot
from deap_metric.summaries.summary import Summary
from deap_metric.summaries.wording import percent

_MOST_PLOTS = 16
_MOST_DETAILED = 50
_EXAMPLE_ROWS = 8


def report(summary: Summary) -> str:
    """Return the sentences with their measures, example rows, and plots of their terms."""
    shown = summary.statements[:_MOST_DETAILED]
    columns = list(dict.fromkeys(name for statement in shown for name in statement.columns))
    return render(
        "summaries/report.html",
        title="Linguistic summary",
        summary=summary,
        percent=percent,
        examples=[_examples(summary, position) for position in range(len(shown))],
        shares=_shares(summary) if 0 < len(summary) <= _MOST_DETAILED else None,
        terms={name: _terms(summary, name) for name in columns[:_MOST_PLOTS]},
    )


def _examples(summary: Summary, position: int) -> dict[str, Any]:
    names = summary[position].columns
    rows = summary.rows(position, limit=_EXAMPLE_ROWS).rename(columns=str).iloc[:, :-2][names]
    cells = [[f"{x:.6g}" if isinstance(x, float) else x for x in row] for row in rows.itertuples()]
    return {"header": ["Index", *names], "rows": cells}


def _shares(summary: Summary) -> Figure:
    figure = Figure((6.4, 1.4 + 0.25 * len(summary)), layout="constrained")
    plot.shares(summary, figure.add_subplot())
    return figure


def _terms(summary: Summary, name: str) -> Figure:
    table = summary.table
    figure = Figure((5.2, 2.4))
    ax = plot.terms(table.frame, name, table.vocabulary([name]), figure.add_subplot())
    # Fixed margins take half the time of a layout engine. Only categories need room to the left.
    wide = table.column(name).variable.is_categorical
    ax.set_position((0.45, 0.2, 0.5, 0.75) if wide else (0.11, 0.2, 0.6, 0.75))
    return figure
