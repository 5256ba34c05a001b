"""How well a fitted model predicts rows that it never saw."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from deap_metric.errors import InputError
from deap_metric.io.table import Table
from deap_metric.metric.comparison.holdout import Holdout
from deap_metric.metric.comparison.scores import Errors, Scores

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
    """

    description: str
    scores: Scores | Errors | None = None
    coverage: float | None = None
    examples: pd.DataFrame | None = None


def validate(fitted: Any, training: Table, test: Table | None) -> Validation:
    """Score a model on `test`, or else score the same fit repeated without each of five folds."""
    numeric = training.schema.task == "regression"
    labels, predicted = [], []
    bounds: list[np.ndarray] = []
    try:
        holdout = Holdout(training, test or training)
        splits = holdout.splits[: 1 if training.numbers.size > _MOST_CELLS_FOR_ALL_FOLDS else None]
        # The first fit and `evidence_notes` have already said what there is to say of the rows.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            for train, tested in splits:
                model, rows = fitted, holdout.test_table.take(tested)
                if test is None:
                    model = clone(fitted).set_params(checkpoint=None, verbose=False)
                    model.fit(training.take(train), None)
                labels.extend(rows.labels)
                predicted.extend(model.predict(rows.features))
                bounds.extend(model.predict_interval(rows.features) if numeric else ())
            examples = _examples(model, rows)
    except InputError as error:  # The table may be too small to split. The model still stands.
        return Validation(f"not measured. {error}".rstrip("."))
    description = (
        f"on {'' if len(splits) == len(holdout.splits) else 'one of '}{holdout.description}"
    )
    if not numeric:
        return Validation(
            description, Scores.of(labels, np.equal(labels, predicted)), None, examples
        )
    low, high = np.transpose(bounds)
    coverage = float(np.mean((low <= labels) & (labels <= high)))
    return Validation(description, Errors.of(labels, predicted), coverage, examples)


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
