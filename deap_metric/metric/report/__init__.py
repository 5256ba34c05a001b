"""One self-contained HTML page about a comparison, a study, a selection or a fitted model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from deap_metric.metric import plot
from deap_metric.metric.comparison import Comparison
from deap_metric.metric.comparison.methods import meaning
from deap_metric.metric.comparison.scores import Errors, Scores, amount
from deap_metric.metric.comparison.study_results import Study
from deap_metric.metric.plot.inputs import as_matrix, names_of
from deap_metric.metric.report.sections import comparison_sections, drawn, model_section
from deap_metric.metric.selection.summary import score_table, scoring_of, verdict
from deap_metric.reporting.pages import render
from deap_metric.wording import counted, listed

_MOST_CURVES = 12


def comparison_report(
    comparison: Comparison,
    *,
    title: str | None = None,
    notes: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
) -> str:
    """Return a page that says which method is best, how sure that is, and which features matter.

    Parameters
    ----------
    comparison : Comparison
    title : str, optional
        By default, it names the target.
    notes : sequence of str
        Lines about the data. By default its shape.
    settings : mapping, optional
        Listed at the end.
    """
    table = comparison.holdout.table
    ranked = sorted(comparison.results, key=lambda name: -comparison[name].score)
    distances = [name for name in ranked if name in comparison.distances]
    in_order = replace(comparison, results={name: comparison[name] for name in ranked})
    return render(
        "metric/report/comparison.html",
        title=title or f"Predicting {table.schema.target}: the methods compared",
        notes=notes or table.description[:1],
        settings=settings,
        comparison=comparison,
        ranked=ranked,
        amount=amount,
        meanings={name: meaning(method) for name, method in comparison.plan.methods.items()},
        scores=drawn(1.7 + 0.42 * len(ranked), plot.comparison, in_order),
        sections=comparison_sections(comparison, distances),
    )


def study_report(
    study: Study,
    *,
    title: str | None = None,
    notes: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
) -> str:
    """Return a page with a study's table, ranks, tests and searches.

    Parameters
    ----------
    study : Study
    title, notes, settings
        As for `comparison_report`.
    """
    curves = {
        name: drawn(4.2, plot.convergence, runs, x="evaluations", band="confidence")
        for name, runs in list(study.comparisons.items())[:_MOST_CURVES]
        if "held_out" in runs[0].trace_frame()
    }
    ranked = min(len(study.comparisons), len(study.methods)) > 1
    return render(
        "metric/report/study.html",
        title=title or f"The methods compared on {listed(study.comparisons)}",
        notes=notes,
        settings=settings,
        study=study,
        amount=amount,
        ranks=drawn(1.6 + 0.4 * len(study.methods), plot.ranks, study) if ranked else None,
        curves=curves,
    )


def selection_report(
    selector: Any,
    *,
    title: str | None = None,
    notes: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
) -> str:
    """Return a page with a selector's front, its held-out scores, and how stable its choice is.

    Parameters
    ----------
    selector : EvolvedFeatureSelector
    title, notes, settings
        As for `comparison_report`.
    """
    shares, subsets = selector.frequencies(), selector.front_
    return render(
        "metric/report/selection.html",
        title=title or f"Features that predict {selector.schema_.target}",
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
        curve=drawn(4.2, plot.front, selector),
    )


def model_report(
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    title: str | None = None,
    notes: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    feature_names: Sequence[str] | None = None,
    held_out: Scores | Errors | None = None,
    validation: str = "on rows that it never saw",
    explained: pd.DataFrame | None = None,
) -> str:
    """Return a page that says how well a fitted model predicts, and what it learned.

    Parameters
    ----------
    model : a fitted estimator of this package
    X, y : array-like
        What it was fitted on.
    title, notes, settings
        As for `comparison_report`.
    feature_names : sequence of str, optional
        By default, the columns of X.
    held_out : optional
        The model's scores on rows that it never saw, such as ``comparison["model"].figures``.
    validation : str
        Which rows those were, or why there were none.
    explained : DataFrame, optional
        A few predictions with the training rows behind them, which the command passes.
    """
    schema, labels = model.schema_, np.ravel(y)
    given = schema.inputs if feature_names is None else feature_names
    return render(
        "metric/report/model.html",
        title=title or f"A learned distance for {schema.target}",
        notes=notes,
        settings=settings,
        model=model,
        amount=amount,
        kind=type(model).__name__,
        count=len(labels),
        axes=len(as_matrix(model)),
        held_out=held_out,
        validation=validation,
        explained=explained,
        section=model_section(model, X, labels, names_of(len(schema.inputs), given, None)),
    )
