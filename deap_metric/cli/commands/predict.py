"""`deap-metric predict`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from deap_metric.cli import options
from deap_metric.cli.applying import applying_options, load_model, load_rows, write_output
from deap_metric.cli.command import Command
from deap_metric.cli.terminal import note
from deap_metric.errors import InputError
from deap_metric.wording import counted

if TYPE_CHECKING:
    import pandas as pd

    from deap_metric.io.table import Table

_COVERAGE = 0.9
_MOST_EXPLAINED = 1_000


@click.command(cls=Command, short_help="Predict a class or a number for each row.")
@applying_options
@click.option("--probabilities", is_flag=True, help="For classes: add each one's probability.")
@click.option(
    "--coverage",
    type=options.Number(0.01, 0.999),
    metavar="P",
    help=f"For a number: the share of rows that the intervals hold.  [default: {_COVERAGE}]",
)
@click.option(
    "--explain",
    type=click.IntRange(1, _MOST_EXPLAINED),
    metavar="N",
    help="Add the N training rows that most shaped each prediction.",
)
def predict(**given: Any) -> None:
    """Predict a label for each row of DATA, in order, or a number with its interval.

    MODEL is a file that fit or deap_metric.save wrote, or the run folder of fit. DATA needs the
    training table's features, which are matched by name, in any order.
    """
    model = load_model(given)
    if not hasattr(model, "predict"):
        raise InputError(
            f"{given['model']} holds a metric and no classifier or regressor. Use it with "
            "transform, or save an EvolvedKNNClassifier or EvolvedKNNRegressor."
        )
    numeric = model.schema_.task == "regression"
    if given[unfit := "probabilities" if numeric else "coverage"]:
        kind = "a number" if numeric else "classes"
        raise InputError(f"This model predicts {kind}, so --{unfit} does not apply. Leave it out.")
    table = load_rows(model, given)
    if numeric:
        rows, verdict = _numbers(model, table, given["coverage"] or _COVERAGE)
    else:
        rows, verdict = _classes(model, table, given["probabilities"])
    if given["explain"]:
        rows = rows.join(_neighbours(model, table, given["explain"]))
    write_output(rows, model, given)
    if verdict:
        note(f"{verdict}\nThat is a fair score only if the model never saw these rows.")


def _classes(model: Any, table: Table, probabilities: bool) -> tuple[pd.DataFrame, str | None]:
    """Return the predictions, and a sentence on how they agree with any labels."""
    import pandas as pd

    from deap_metric.metric.comparison.scores import Scores
    from deap_metric.metric.estimators.table_model import TableModel

    shares, classes = model.predict_proba(table.features), TableModel(model).classes_
    positions = model.most_probable(shares)
    rows = pd.DataFrame({"prediction": classes[positions]})
    if probabilities:
        rows = rows.join(pd.DataFrame(shares, columns=[f"P({label})" for label in classes]))
    if table.labels is None or not (known := pd.notna(table.labels)).any():
        return rows, None
    agree = model.classes_[positions[known]].astype(str) == table.labels[known]
    scores = Scores.of(table.labels[known], agree)
    return rows, f"{agree.sum():,} of {len(agree):,} labels agree with the predictions: {scores}"


def _numbers(model: Any, table: Table, coverage: float) -> tuple[pd.DataFrame, str | None]:
    """Return the predictions with their bounds, and a sentence on any known errors."""
    import pandas as pd

    from deap_metric.metric.comparison.scores import Errors

    predicted = model.predict(table.features)
    lower, upper = model.predict_interval(table.features, coverage).T
    rows = pd.DataFrame({"prediction": predicted, "lower": lower, "upper": upper})
    if table.labels is None or not (known := pd.notna(table.labels)).any():
        return rows, None
    errors = Errors.of(table.labels[known], predicted[known])
    held = ((lower <= table.labels) & (table.labels <= upper))[known].mean()
    return rows, (
        f"On {counted(known.sum(), 'row')} with a target: {errors} "
        f"The {100 * coverage:g}% intervals hold {held:.1%} of them."
    )


def _neighbours(model: Any, table: Table, count: int) -> pd.DataFrame:
    """Return four columns for each of a row's weightiest training rows, empty if it has fewer."""
    from deap_metric.metric.comparison.validation import file_rows

    behind = model.explain(table.features, count)
    ranks = behind.groupby("row").cumcount() + 1
    # Objects, so that whole numbers stay whole beside an empty cell.
    listed = behind[["target", "distance", "share"]].assign(row=file_rows(model, behind))
    wide = (
        listed.astype({"row": object, "target": object}).set_index([behind["row"], ranks]).unstack()
    )
    order = [
        (field, rank) for rank in ranks.unique() for field in ("row", "target", "distance", "share")
    ]
    return wide[order].set_axis([f"neighbour_{rank}_{field}" for field, rank in order], axis=1)
