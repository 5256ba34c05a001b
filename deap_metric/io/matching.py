"""A test or prediction file, read as the training table was."""

import os

import pandas as pd

from deap_metric.errors import InputError
from deap_metric.io.readers.cells import counterparts, is_number, spelling_key
from deap_metric.io.roles import Dataset, Schema, describe, without_unlabelled
from deap_metric.io.tables import TableFile
from deap_metric.wording import counted, listed, quoted


def read_matching(
    path: str | os.PathLike[str],
    schema: Schema,
    *,
    labelled: bool = False,
    header: bool | None = None,
) -> Dataset:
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

    Returns
    -------
    Dataset
        Its features have the training table's names and order.
    """
    table = TableFile(path, header=header, known=schema.columns)
    found = _match(table, schema, labelled)
    text = {found[name] for name in (*schema.categorical, schema.target) if name in found}
    frame = table.read(
        text=text, numbers=set(found.values()) - text, skip=set(table.names) - set(found.values())
    )
    frame = frame[list(found.values())].set_axis(list(found), axis="columns")
    notes = list(table.notes)
    if not (table.has_header and schema.has_header):
        notes.append("matched the columns by position")
    if labelled:
        frame, unlabelled = without_unlabelled(frame, schema.target, str(table.path))
        notes += unlabelled

    labels = None
    if schema.target in found:
        labels, remarks = _labels(frame[schema.target], schema)
        notes += remarks
    features = frame[list(schema.features)]
    if empty := list(features.columns[features.isna().all()]):
        notes.append(f"found no values in {listed(empty)}")
    about_labels = "" if labels is None else f", label {quoted(schema.target)}"
    description = describe(str(table.path), features, schema, about_labels, notes)
    return Dataset(features, labels, None, schema, description)


def _match(table: TableFile, schema: Schema, labelled: bool) -> dict[str, str]:
    """Map the training table's features, and its label if present, to this table's columns."""
    by_name = table.has_header and schema.has_header
    if by_name:
        found = counterparts(schema.columns, table.names, str.casefold)
    else:
        found = _by_position(table, schema, labelled)
    required = [*schema.features, *[schema.target] * labelled]
    if missing := [name for name in required if name not in found]:
        raise InputError(
            f"{table.path} lacks {counted(len(missing), 'column')} of the training table: "
            f"{listed(missing)}. Its columns are {listed(table.names)}. Add or rename them."
        )
    return {name: found[name] for name in (*schema.features, schema.target) if name in found}


def _by_position(table: TableFile, schema: Schema, labelled: bool) -> dict[str, str]:
    """Try the training table's columns, then just its features, each with and without the label."""
    needed = {*schema.features, schema.target}
    orders = [list(schema.columns), [name for name in schema.columns if name in needed]]
    if not labelled:
        orders += [[name for name in order if name != schema.target] for order in orders]
    for names in (table.names, table.used_names):
        fitting = {tuple(order) for order in orders if len(order) == len(names)}
        choices = [dict(zip(order, names, strict=True)) for order in fitting]
        if choices:
            return _choose(table, schema, choices)
    widths = " or ".join(map(str, sorted(set(map(len, orders)))))
    raise InputError(
        f"{table.path} has {counted(len(table.used_names), 'column')}, and {widths} are needed to "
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
        f"{table.path}: column {quoted(column)}, which holds {listed(sorted(values)) or 'nothing'}"
        ", may be the label or a feature. Give the file only the training table's "
        f"{counted(len(schema.features), 'feature')}, in order, or give both tables a header."
    )


def _labels(column: pd.Series, schema: Schema) -> tuple[object, list[str]]:
    """Spell the labels as in training, so that ``1.0`` here is not a miss for ``1`` there."""
    codes, values = pd.factorize(column)
    as_trained = counterparts(values, schema.classes, spelling_key)
    notes = []
    if respelled := [value for value, trained in as_trained.items() if value != trained]:
        trained = [as_trained[value] for value in respelled]
        notes.append(f"took the labels {listed(respelled)} for {listed(trained)}")
    if unseen := [value for value in values if value not in as_trained]:
        notes.append(f"the training table has no label {listed(unseen)}")
    spelled = pd.Series([*(as_trained.get(value, value) for value in values), None], dtype=object)
    return spelled.to_numpy()[codes], notes
