"""Later rows, a test set or rows to predict, read as the training table was."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from deap_metric.checks import as_labels
from deap_metric.errors import InputError
from deap_metric.io.columns import Column, as_columns, match_names, names_of
from deap_metric.io.ranges import measure_ranges, range_doubts, without_new_codes
from deap_metric.io.readers.cells import counterparts, is_number, spelling_key
from deap_metric.io.readers.formats import File
from deap_metric.io.reading import CellError, TableFile
from deap_metric.io.roles import without_gap_marks, without_unlabelled
from deap_metric.io.table import Schema, Table
from deap_metric.io.targets import numeric_targets
from deap_metric.wording import counted, listed, quoted


def match_table(
    X: Any,
    y: ArrayLike | None,
    schema: Schema,
    source: str = "The test set",
    groups: ArrayLike | None = None,
) -> Table:
    """Make a table of later rows in memory, with the features of a training table.

    Columns are matched as by `Schema.select`. A `Table` is returned as it is. `groups` is by
    default the column that gave the training table's groups, if X has it.
    """
    if isinstance(X, Table):
        return X
    features = schema.select(X)
    labels = None if y is None else as_labels(y, f"{source}'s y", len(features))
    if labels is not None and schema.task == "regression":
        labels = numeric_targets(labels, source)
    table = Table(features, labels, None, schema, source, matched=True)
    if groups is not None:
        return table.grouped_by(as_labels(groups, f"{source}'s groups", len(features)))
    if schema.groups is not None and hasattr(X, "columns"):
        cells = pd.DataFrame(as_columns(X))
        if schema.groups in (names := names_of(cells)):
            return table.grouped_by(cells.iloc[:, names.index(schema.groups)])
    return table


def evidence_notes(training: Table, test: Table | None = None) -> list[str]:
    """Say what bears on a held-out score: copies, shared groups and unfamiliar test values."""
    notes = []
    if copies := np.count_nonzero(training.copies != np.arange(len(training))):
        notes.append(
            f"Copies of earlier rows: {copies:,} of {len(training):,}. A row and its copies stay "
            "in one fold, and count once as evidence."
        )
    if test is None:
        return notes
    if copies := np.count_nonzero(training.copies_in(test)):
        notes.append(
            f"Test rows that are copies of training rows: {copies:,} of {len(test):,}. They were "
            "not held out, so the score leaves them out."
        )
    if training.groups is not None and test.groups is None:
        notes.append("The test set gives no groups, so it is taken to share none with training.")
    if shared := np.count_nonzero(training.groups_in(test)):
        notes.append(
            f"Test rows of a group that is also in training: {shared:,} of {len(test):,}. They "
            f"were not held out, so the score leaves them out. {parting_advice(training.schema)}"
        )
    ranges, names = measure_ranges(training.numbers), training.schema.features
    numbers, taken = without_new_codes(ranges, test.numbers, names)
    return notes + taken + range_doubts(ranges, numbers, names)


def parting_advice(schema: Schema) -> str:
    """Say how to score test rows whose group is also in training."""
    how = "give no groups"
    if schema.groups in schema.columns:
        how += f", and ignore or drop the column {quoted(schema.groups)}"
    return f"If you will predict for the same groups, {how}."


def read_matching(
    path: File,
    schema: Schema,
    *,
    labelled: bool = False,
    header: bool | None = None,
    sheet: Column | None = None,
) -> Table:
    """Read a file that has the features of a training table.

    Columns are matched by name, in any order, or by position if either table has no header.
    The training table decides which of them are numbers.

    Parameters
    ----------
    path : path-like
        Any file that `read_table` reads.
    schema : Schema
        The training table's schema.
    labelled : bool
        True for a test file: it needs labels, and rows without one are left out. Otherwise
        every row is kept; `labels` is None without their column, and holds None for empty cells.
    header : bool, optional
        Whether the table has a row of names. By default its first rows decide.
    sheet : str or int, optional
        The sheet of a workbook. By default the largest that has the training table's columns.

    Returns
    -------
    Table
        Its features have the training table's names and order.
    """
    file = TableFile(path, header=header, sheet=sheet, known=schema.columns, legacy=schema.legacy)
    if file.has_header and schema.has_header:
        required = [*schema.features, schema.target] if labelled else schema.features
        found = match_names(required, file.names, file.name, [*schema.columns, schema.target])
    else:
        found = _by_position(file, schema, labelled)
        file.notes.append("matched the columns by position")
    grouping = [schema.groups] if labelled and schema.groups and not schema.legacy else []
    wanted = (*schema.features, schema.target, *grouping)
    found = {name: found[name] for name in wanted if name in found}
    as_text = {*schema.categorical, schema.target, *set(grouping).difference(schema.features)}
    text = {found[name] for name in as_text if name in found}
    used = list(found.values())
    unused = set(file.names).difference(used)
    try:
        frame = file.read(text=text, numbers=set(used) - text, skip=unused, every_row=not labelled)
    except CellError as error:  # The usual advice is to change the column's role, which is fixed.
        raise InputError(f"{file.name}, {error.problem}. Fix the cell, or empty it.") from None
    frame = frame[used].set_axis(list(found), axis="columns")

    labels, features = None, frame[list(schema.features)]
    if schema.target in found and schema.task == "regression":
        labels = file.labels(frame[schema.target], numeric=True)
    elif schema.target in found:
        labels, remarks = _labels(frame[schema.target], schema)
        file.notes += remarks
    for name, column in found.items():
        schema.check_unit(name, file.units.get(column), file.name)
    if empty := list(features.columns[features.isna().all()]):
        file.notes.append(f"found no values in {listed(empty)}")
    table = Table(features, labels, None, schema, file.name, tuple(file.notes), matched=True)
    if grouping and grouping[0] in found:
        table = table.grouped_by(frame[grouping[0]])
    return without_unlabelled(table) if labelled else table


def _by_position(table: TableFile, schema: Schema, labelled: bool) -> dict[str, str]:
    """Try the training table's columns, then just its features, each with and without the label."""
    needed = {*schema.features, schema.target}
    columns = list(dict.fromkeys([*schema.columns, schema.target]))
    orders = [columns, [name for name in columns if name in needed]]
    if not labelled:
        orders += [[name for name in order if name != schema.target] for order in orders]
    for names in (table.names, table.used_names):
        fitting = {tuple(order) for order in orders if len(order) == len(names)}
        if choices := [dict(zip(order, names, strict=True)) for order in fitting]:
            return _choose(table, schema, choices)
    widths = " or ".join(map(str, sorted(set(map(len, orders)))))
    raise InputError(
        f"{table.name} has {counted(len(table.used_names), 'column')}, and {widths} are needed to "
        "match the training table by position. Give it the same columns in the same order."
    )


def _choose(table: TableFile, schema: Schema, choices: list[dict[str, str]]) -> dict[str, str]:
    """Tell "features and label" from "row number and features", which are equally wide."""
    without = next((choice for choice in choices if schema.target not in choice), None)
    with_label = next((choice for choice in choices if schema.target in choice), None)
    if with_label is None:
        return choices[0]
    column = with_label[schema.target]
    values = table.first_values(column)
    classes = set(map(spelling_key, schema.classes))
    known = [spelling_key(value) in classes for value in values]
    if without is None:
        if any(known) or not (values and classes):
            return with_label
    elif not all(known):
        return without
    elif values and not all(map(is_number, values)):
        return with_label
    raise InputError(
        f"{table.name}: column {quoted(column)}, which holds {listed(sorted(values)) or 'nothing'}"
        ", may be the label or a feature. Give the file only the training table's "
        f"{counted(len(schema.features), 'feature')}, in order, or give both tables a header."
    )


def _labels(column: pd.Series, schema: Schema) -> tuple[np.ndarray, list[str]]:
    """Spell the labels as in training, so that ``1.0`` here is not a miss for ``1`` there."""
    codes, values = pd.factorize(
        column if schema.legacy else without_gap_marks(column, schema.classes)
    )
    as_trained = counterparts(values, schema.classes, spelling_key)
    notes = []
    if respelled := [value for value, trained in as_trained.items() if value != trained]:
        trained = [as_trained[value] for value in respelled]
        notes.append(f"took the labels {listed(respelled)} for {listed(trained)}")
    if unseen := [value for value in values if value not in as_trained]:
        notes.append(f"the training table has no label {listed(unseen)}")
    spelled = pd.Series([*(as_trained.get(value, value) for value in values), None], dtype=object)
    return spelled.to_numpy()[codes], notes
