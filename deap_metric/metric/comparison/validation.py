"""How well a fitted model predicts rows that it never saw."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from deap_metric.errors import InputError
from deap_metric.io.table import Table
from deap_metric.metric.comparison.holdout import Holdout
from deap_metric.metric.comparison.notes import order_effect, order_notes
from deap_metric.metric.comparison.plan import default_k
from deap_metric.metric.comparison.scores import Errors, Scores
from deap_metric.metric.comparison.scoring import Predictions, Scoring

# On a larger table a fit is dear and one fold is many cells, so only one is held out.
_MOST_CELLS_FOR_ALL_FOLDS = 100_000
_EXAMPLES, _NEIGHBOURS_SHOWN = 3, 5


@dataclass(frozen=True, eq=False)
class Validation:
    """A held-out score.

    Attributes
    ----------
    description : str
        Which rows were held out, or why none was.
    scores : Scores or Errors, optional
    coverage : float, optional
        For a number, the share of the rows that lay within their 90% intervals.
    examples : DataFrame, optional
        A few of the rows, each with the training rows that most shaped its prediction.
    notes : list of str
        Whether the order of the rows bears on the score.
    """

    description: str
    scores: Scores | Errors | None = None
    coverage: float | None = None
    examples: pd.DataFrame | None = None
    notes: Sequence[str] = ()


def validate(fitted: Any, training: Table, test: Table | None, shuffle: bool = False) -> Validation:
    """Score a model on `test`, or else score the same fit repeated without each of five folds."""
    try:
        holdout = Holdout(training, test or training, shuffle=shuffle)
        # The first fit and `evidence_notes` have already said what there is to say of the rows.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return _validate(fitted, holdout)
    except InputError as error:  # The table may be too small to split. The model still stands.
        return Validation(f"not measured. {error}".rstrip("."))


def _validate(fitted: Any, holdout: Holdout) -> Validation:
    is_large = holdout.table.numbers.size > _MOST_CELLS_FOR_ALL_FOLDS
    splits = holdout.splits[: 1 if is_large else None]
    folds, covered = [], []
    for train, tested in splits:
        model, rows = fitted, holdout.test_table.take(tested)
        if not holdout.has_test_set:
            model = clone(fitted).set_params(checkpoint=None, verbose=False)
            model.fit(holdout.table.take(train), None)
        folds.append(
            Predictions(rows.labels, {"predict": model.predict(rows.features)}, holdout.classes)
        )
        if holdout.numeric:
            low, high = model.predict_interval(rows.features).T
            covered.extend((low <= rows.labels) & (rows.labels <= high))

    pooled = Predictions.join(folds)
    scores: Scores | Errors
    if holdout.numeric:
        # The mean over the folds, as in `compare`.
        r2 = Scoring.of(None, numeric=True).over_folds(folds)
        scores = replace(Errors.of(pooled.truth, pooled.predicted), r2=r2)
    else:
        scores = Scores.of(pooled.truth, pooled.correct)
    k = default_k(holdout.numeric)
    effect = None if is_large else order_effect(holdout, k, fitted.n_jobs)
    return Validation(
        f"on {'one of ' if len(splits) < len(holdout.splits) else ''}{holdout.description}",
        scores,
        float(np.mean(covered)) if holdout.numeric else None,
        _examples(model, rows),
        order_notes(holdout, effect),
    )


def file_rows(model: Any, explained: pd.DataFrame) -> pd.Series:
    """Return the number from 1, in the training table, of each neighbour that `explain` listed."""
    # A file's rows keep their place as their index, even if some were left out or all shuffled.
    from_file = model.schema_.target in model.schema_.columns and "index" in explained
    return explained["index" if from_file else "neighbour"] + 1


def _examples(model: Any, held_out: Table) -> pd.DataFrame:
    rows = held_out.take(np.unique(np.linspace(0, len(held_out) - 1, _EXAMPLES).astype(int)))
    behind = model.explain(rows.features, _NEIGHBOURS_SHOWN)
    return pd.DataFrame(
        {
            "held-out row": rows.features.index[behind["row"]] + 1,
            "truth": rows.labels[behind["row"]],
            "prediction": model.predict(rows.features)[behind["row"]],
            "training row": file_rows(model, behind),
            "its target": behind["target"],
            "distance": behind["distance"],
            "share": behind["share"].map("{:.1%}".format),
        }
    )
