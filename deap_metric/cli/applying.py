"""What `predict` and `transform` share: a saved model, and a table to apply it to."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from deap_metric.cli import options, outputs
from deap_metric.cli.terminal import note
from deap_metric.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from deap_metric.io.table import Table

applying_options = options.bundle(
    click.argument("model", type=click.Path(exists=True, path_type=Path)),
    click.argument("data", type=options.Source()),
    options.header,
    options.sheet,
    click.option(
        "--copy",
        metavar="COLUMNS",
        multiple=True,
        help="Columns of DATA, such as ids, to put first in the output, with commas between.",
    ),
    outputs.output_options,
    options.jobs,
    options.quiet,
)


def load_model(given: Mapping[str, Any]) -> Any:
    """Load the estimator that `applying_options` name, once the output is known to be writable."""
    path = given["model"] / "model.json" if given["model"].is_dir() else given["model"]
    outputs.check_output(given["output"], given["overwrite"], path, given["data"])
    from deap_metric.cli.compiling import announce_compiling
    from deap_metric.metric.estimators.saving import load
    from deap_metric.metric.estimators.table_model import TableModel

    announce_compiling()
    model = load(path)
    if hasattr(model, "get_support"):
        raise InputError(
            f"{path} holds a choice of features, not a distance. To make a model of those "
            "features, run deap-metric fit on the selected.csv that deap-metric select wrote."
        )
    estimator = model.estimator if isinstance(model, TableModel) else model
    return estimator.set_params(n_jobs=given["n_jobs"])


def load_rows(model: Any, given: Mapping[str, Any]) -> Table:
    """Read the table to apply `model` to, and say what was read."""
    from deap_metric.io.matching import read_matching

    dataset = read_matching(
        given["data"], model.schema_, header=given["header"], sheet=given["sheet"]
    )
    note(*dataset.description)
    return dataset


def write_output(rows: pd.DataFrame, model: Any, given: Mapping[str, Any]) -> None:
    """Write the command's rows, after any columns that ``--copy`` names."""
    import pandas as pd

    if given["copy"]:
        copied = _copied_columns(model, given)[: len(rows)]  # Less any footer that had no row.
        clashes = {name: f"{name} (input)" for name in copied.columns if name in rows.columns}
        rows = pd.concat([copied.rename(columns=clashes), rows], axis="columns")
    outputs.write_rows(rows, given["output"], given["as_json"], given["data"])


def _copied_columns(model: Any, given: Mapping[str, Any]) -> pd.DataFrame:
    from deap_metric.io.columns import find_columns
    from deap_metric.io.reading import TableFile

    schema, choices = model.schema_, {key: given[key] for key in ("header", "sheet")}
    table = TableFile(given["data"], known=schema.columns, legacy=schema.legacy, **choices)
    names = find_columns(table.names, given["copy"])
    return table.read(text=names, skip=set(table.names) - set(names), every_row=True)[names]
