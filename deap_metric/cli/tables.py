"""The tables that a command is given, as files or by their built-in names."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from deap_metric.cli import options
from deap_metric.cli.runs import resumes_first_release
from deap_metric.cli.terminal import note
from deap_metric.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from deap_metric.io.table import Table


task_option = click.option(
    "--task",
    type=click.Choice(["classification", "regression"]),
    help="Whether the target holds classes or a number.  [default: told from its values]",
)
training_options = options.bundle(
    options.data,
    click.option(
        "--test",
        type=options.Source(),
        help="A second table, on which to measure held-out accuracy.",
    ),
    click.option(
        "--target",
        metavar="COLUMN",
        help="The labels' column, by name or by number from 1.  [default: the last]",
    ),
    click.option("--groups", metavar="COLUMN", help="Rows that share this value share a fold."),
    options.columns("--ignore", "Columns to leave out, with commas between."),
    options.columns("--keep", "Columns that are features though they look like names or ids."),
    options.columns("--categorical", "Columns that hold categories though they look like numbers."),
    task_option,
    options.header,
    options.sheet,
    click.option("--test-sheet", metavar="NAME", help="The sheet of the test table."),
)


def load_training(given: Mapping[str, Any]) -> tuple[Table, Table | None]:
    """Read the training table and any test table that `training_options` name, and say so."""
    from deap_metric.io.matching import read_matching
    from deap_metric.io.roles import read_dataset

    source, header, test_source = given["data"], given["header"], given["test"]
    test_sheet = given["test_sheet"]
    if test_source is None and test_sheet is not None:
        raise InputError("--test-sheet names a sheet of the test table. Give that with --test.")
    same_file = test_source and Path(test_source).resolve() == Path(source).resolve()
    if same_file and (given["sheet"] is None or test_sheet in (None, given["sheet"])):
        raise InputError(
            "--test is the training table, so each row would be its own nearest neighbour. "
            "To test on a single table, use compare without --test: it cross-validates. "
            "To use two sheets of one workbook, name both, with --sheet and --test-sheet."
        )
    choices = ("target", "groups", "ignore", "keep", "categorical", "task", "header", "sheet")
    legacy = resumes_first_release()
    training = read_dataset(source, legacy=legacy, **{name: given[name] for name in choices})
    note(*training.description)
    if test_source is None:
        return training, None
    test = read_matching(
        test_source, training.schema, header=header, sheet=test_sheet, labelled=True
    )
    note(*test.description)
    return training, test


def contents(*tables: Table | None) -> list[pd.DataFrame]:
    """Return all that a run learns from, for `open_run`."""
    import pandas as pd

    return [
        frame
        for table in tables
        if table is not None
        for frame in (table.features, pd.DataFrame({"label": table.labels, "group": table.groups}))
    ]


def encoded_width(table: Table) -> int:
    """Return the number of features once each category has a column."""
    from deap_metric.io.identifiers import MAX_CATEGORIES

    counts = (table.features[name].nunique() for name in table.schema.categorical)
    return table.features.shape[1] + sum(min(count, MAX_CATEGORIES) - 1 for count in counts)


def descriptions(*tables: Table | None) -> list[str]:
    """Return the lines that say what was read."""
    return [line for table in tables if table is not None for line in table.description]
