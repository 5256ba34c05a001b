"""One self-contained HTML page about a fitted selector."""

from collections.abc import Mapping, Sequence
from typing import Any

from deap_metric.metric.plot.fronts import front
from deap_metric.metric.report.sections import drawn
from deap_metric.metric.selection.summary import score_table, scoring_of, verdict
from deap_metric.reporting.pages import render
from deap_metric.wording import counted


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
        Lines about the data.
    settings : mapping, optional
        Listed at the end.
    """
    shares, subsets = selector.frequencies(), selector.front_
    return render(
        "metric/report/selection.html",
        title=title,
        notes=notes,
        settings=settings,
        total=counted(len(selector.schema_.features), "feature"),
        verdict=verdict(selector),
        table=score_table(selector),
        cautions=[note for note in selector.notes_ if note not in notes],
        scoring=scoring_of(selector),
        subsets=subsets["features"].tolist(),
        chosen=subsets.loc[subsets["chosen"], "features"].item(),
        frequencies=shares[(shares > 0) | selector.support_].sort_values(
            ascending=False, kind="stable"
        ),
        curve=drawn(4.2, front, selector),
    )
