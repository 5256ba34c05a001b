"""One self-contained HTML page about a comparison, or about a fitted model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from deap_metric.io.scaling import Scaling
from deap_metric.metric import plot
from deap_metric.metric.axes import feature_importances
from deap_metric.metric.comparison import Comparison
from deap_metric.metric.comparison.holdout import Fold
from deap_metric.metric.comparison.scores import Scores
from deap_metric.metric.plot.curves import Log, logs_of
from deap_metric.metric.plot.inputs import as_matrix, as_rows, largest, names_of
from deap_metric.metric.plot.matrices import draw_shares
from deap_metric.reporting.pages import render

# Each fold costs a pass over the table and an SVD, and a few are enough to show what is stable.
_IMPORTANCE_FOLDS = 5
_IMPORTANCE_CELLS = 100_000_000
_IMPORTANCE_COLUMNS = 2_500
# The plots take a square matrix, which for 50,000 weights would fill 20 GB.
_WIDEST_DIAGONAL = 1_000

_Figures = dict[str, Figure | None]


def comparison_report(
    comparison: Comparison,
    *,
    title: str = "Distances for k-NN, compared",
    notes: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
) -> str:
    """Return a page with a comparison's accuracies, searches, matrices and mapped rows.

    Parameters
    ----------
    comparison : Comparison
    title : str
    notes : sequence of str
        Lines about the data, shown first.
    settings : mapping, optional
        Listed at the end.
    """
    learned = [name for name in comparison.results if name != "identity"]
    table = comparison.holdout.table.features
    affordable = min(_IMPORTANCE_CELLS // table.size, _IMPORTANCE_COLUMNS // table.shape[1])
    folds = min(_IMPORTANCE_FOLDS, max(1, affordable), len(comparison.holdout.splits))
    figures = _method_figures(comparison, learned, folds) if learned else {}
    return render(
        "metric/report/comparison.html",
        title=title,
        notes=notes,
        settings=settings,
        comparison=comparison,
        best=max(learned, key=lambda name: comparison[name].accuracy, default=None),
        accuracy=_figure(10, 1.4 + 0.45 * len(comparison.results), plot.comparison, comparison),
        figures=figures,
        importance_folds=folds,
        widest_diagonal=_WIDEST_DIAGONAL,
    )


def model_report(
    model: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    title: str = "A learned distance for k-NN",
    notes: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    feature_names: Sequence[str] | None = None,
    held_out: Scores | None = None,
    validation: str = "on rows that it never saw",
) -> str:
    """Return a page with a fitted model's search, matrix and mapped rows.

    Parameters
    ----------
    model : fitted EvolvedMetric or EvolvedKNNClassifier
    X, y : array-like
        What it was fitted on.
    title, notes, settings
        As for `comparison_report`.
    feature_names : sequence of str, optional
        By default, the columns of X.
    held_out : Scores, optional
        The model's scores on rows that it never saw.
    validation : str
        Which rows those were.
    """
    rows = as_rows(model, X, y)
    matrix = as_matrix(model, rows.shape[1])
    names = names_of(rows.shape[1], feature_names, model)
    # In their own units, features of small numbers would seem to have all the weight.
    scaling = Scaling.measure(rows, winsorise=False)
    shares = pd.DataFrame([feature_importances(matrix, rows)], columns=names)
    logs = [model.logbook_] if model.logbook_ else []
    return render(
        "metric/report/model.html",
        title=title,
        notes=notes,
        settings=settings,
        shape=rows.shape,
        axes=len(matrix),
        held_out=held_out,
        validation=validation,
        figures=_figures(matrix * scaling.spreads, rows * scaling.weights, names, y, shares, logs),
    )


def _method_figures(comparison: Comparison, methods: list[str], folds: int) -> dict[str, _Figures]:
    shares: dict[str, list[pd.Series]] = {method: [] for method in methods}
    # Backwards, so that one fold is in memory at a time and the first is left for the pictures.
    for number in reversed(range(folds)):
        fold = comparison.fold(number)
        for method in methods:
            matrix, rows, names = _drawable(comparison[method].folds[number].entries, fold)
            share = feature_importances(matrix, rows)
            # By name, since a rare category has a column in some folds only.
            shares[method].append(pd.Series(share).groupby(names, sort=False).sum())
    labels = comparison.holdout.classes[fold.train_labels]
    return {
        method: _figures(
            *_drawable(comparison[method].folds[0].entries, fold),
            labels,
            pd.DataFrame(shares[method]).fillna(0),
            logs_of(comparison, method),
        )
        for method in methods
    }


def _drawable(entries: np.ndarray, fold: Fold) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return a fold's matrix, rows and names, less the lightest features of a wide diagonal."""
    rows, names = fold.train_rows, fold.feature_names
    if entries.ndim == 2:
        return entries, rows, names
    kept = np.sort(largest(np.abs(entries) * rows.std(axis=0), _WIDEST_DIAGONAL))
    return np.diag(entries[kept]), rows[:, kept], [names[position] for position in kept]


def _figures(
    matrix: np.ndarray,
    rows: np.ndarray,
    names: list[str],
    labels: ArrayLike,
    shares: pd.DataFrame,
    logs: Sequence[Log],
) -> _Figures:
    # Room for the features, and for their names written upright under the matrix.
    height = min(1.8 + 0.2 * len(names), 4.6) + min(0.12 * max(map(len, names)), 2.6)
    frame = pd.DataFrame(rows, columns=names, copy=False)
    return {
        "convergence": _figure(10, 3.2, plot.convergence, logs) if logs else None,
        "matrix": _figure(5.6, height, plot.matrix, matrix, names),
        "importances": _figure(5.6, height, draw_shares, shares.to_numpy(), shares.columns),
        "before_after": _figure(10, 4, plot.before_after, matrix, frame, labels),
    }


def _figure(width: float, height: float, draw: Callable[..., Axes], *arguments: Any) -> Figure:
    figure = Figure((width, height), layout="constrained")
    draw(*arguments, ax=figure.subplots())
    return figure
