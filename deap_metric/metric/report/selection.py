"""One self-contained HTML page about a fitted selector."""

from collections.abc import Mapping, Sequence
from typing import Any

from deap_metric.metric.plot.fronts import frequencies, front
from deap_metric.metric.report.sections import drawn
from deap_metric.metric.selection.summary import headline, score_table
from deap_metric.reporting.pages import render


def selection_report(
    selector: Any,
    *,
    title: str = "Features for k-NN",
    notes: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
) -> str:
    """Return a page with a selector's front, its held-out scores, and how stable its choice is.

    Parameters
    ----------
    selector : EvolvedFeatureSelector
    title : str
    notes : sequence of str
        Lines about the data, shown first.
    settings : mapping, optional
        Listed at the end.
    """
    shown = min((selector.frequencies() > 0).sum() + 1, 20)
    return render(
        "metric/report/selection.html",
        title=title,
        notes=notes,
        settings=settings,
        headline=headline(selector),
        table=score_table(selector),
        chosen=selector.front_["chosen"].tolist(),
        curve=drawn(4.2, front, selector),
        stability=drawn(1.4 + 0.28 * shown, frequencies, selector),
    )
