"""From a file, a frame or arrays to a `Table`: which columns are features, label and groups."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from deap_metric.checks import as_labels, check_choice
from deap_metric.errors import InputError, option
from deap_metric.io.columns import (
    Column,
    Columns,
    Features,
    as_columns,
    find_column,
    find_columns,
    is_named,
    names_of,
    text_positions,
)
from deap_metric.io.identifiers import MAX_CATEGORIES, find_identifiers
from deap_metric.io.readers.cells import MISSING_NUMBER, spelling_key
from deap_metric.io.reading import TableFile
from deap_metric.io.table import Schema, Table
from deap_metric.io.targets import FEW_CLASSES, TASKS, find_task, numeric_targets
from deap_metric.wording import counted, listed, quoted


def make_table(
    X: Any,
    y: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    ignore: Columns = (),
    keep: Columns = (),
    categorical: Columns = (),
    task: str | None = None,
) -> Table:
    """Make a table of rows in memory, by the rules of `read_dataset`. Every row is kept.

    Parameters
    ----------
    X : array, or a frame of pandas, polars or the like
        It may hold text and gaps. A `Table` is returned as it is.
    y : array of shape (rows,)
    groups : array of shape (rows,), optional
    ignore, keep, categorical, task
        As in `read_dataset`. The columns of an array are called x0, x1 and so on.

    Examples
    --------
    >>> frame = pd.DataFrame({"id": [1, 2, 3, 4], "size": [0.5, 0.1, 0.7, 0.2]})
    >>> make_table(frame, ["a", "a", "b", "b"]).schema.features
    ('size',)
    """
    if isinstance(X, Table):
        return X
    features = as_columns(X)
    names, named = names_of(features), is_named(features)
    target = str(getattr(y, "name", None) or "label")
    while target in names:
        target += "_"
    labels = as_labels(y, "y", len(features))
    roles = _Roles.find(names, target, None, ignore, keep, categorical)
    if isinstance(features, pd.DataFrame) or roles.categorical:
        features = pd.DataFrame(features).set_axis(names, axis=1)
        for name in roles.categorical:  # As a file would spell them.
            features[name] = features[name].astype(object).map(str, na_action="ignore")
    schema = Schema(tuple(names), named, target, (), (), (), _checked_task(task) or find_task(y))
    if schema.task == "regression":
        labels = numeric_targets(labels, "y")
    groups = None if groups is None else as_labels(groups, "groups", len(features))
    return _choose_features(Table(features, labels, groups, schema), roles)


def read_dataset(
    path: str | os.PathLike[str],
    *,
    target: Column | None = None,
    ignore: Columns = (),
    groups: Column | None = None,
    keep: Columns = (),
    categorical: Columns = (),
    task: str | None = None,
    header: bool | None = None,
) -> Table:
    """Read a training table, and decide what each column is for.

    Parameters
    ----------
    path : path-like
        Any file that `read_table` reads.
    target : str or int, optional
        The column of labels, by name or by number counted from 1. By default the last.
    ignore : iterable of str or int
        Columns to leave out. Here and below, ``"FIRST..LAST"`` stands for a range.
    groups : str or int, optional
        A column that says which rows belong together. It is not a feature.
    keep : iterable of str or int
        Columns that are features although they look like row numbers, names or dates.
    categorical : iterable of str or int
        Columns whose values are categories, whatever they look like. The label may be one.
    task : {"classification", "regression"}, optional
        By default the target's values decide.
    header : bool, optional
        Whether the table has a row of names. By default its first rows decide.

    Returns
    -------
    Table
    """
    file = TableFile(path, header=header)
    label = file.default_target if target is None else find_column(file.names, target)
    roles = _Roles.find(file.names, label, groups, ignore, keep, categorical)
    frame = file.read(text={label, *roles.groups, *roles.categorical}, skip=roles.ignore)
    if target is None:
        _refuse_remarks(frame[label], file.path)
    columns = tuple(name for name in file.names if name in frame or name in roles.ignore)
    schema = Schema(columns, file.has_header, label, (), (), (), units=file.units)
    return _split(Table(frame, None, None, schema, str(file.path), tuple(file.notes)), roles, task)


def without_unlabelled(table: Table) -> Table:
    """Return the rows that have a label, with a note that counts the others."""
    unlabelled = pd.isna(table.labels)
    if unlabelled.all():
        raise InputError(
            f"{table.source}: column {quoted(table.schema.target)} holds no labels. Fill it, or "
            f"name the column of labels with {option('target', ...)}."
        )
    if not unlabelled.any():
        return table
    note = f"left out {counted(int(unlabelled.sum()), 'row')} with no label"
    return replace(table.take(np.flatnonzero(~unlabelled)), notes=(*table.notes, note))


@dataclass(frozen=True)
class _Roles:
    """The user's choices, as column names."""

    target: str
    groups: list[str]
    ignore: list[str]
    keep: list[str]
    categorical: list[str]

    @classmethod
    def find(
        cls, names: Sequence[str], target: str, groups: Column | None, *choices: Columns
    ) -> Self:
        grouping = [] if groups is None else [find_column(names, groups)]
        ignore, keep, categorical = (find_columns(names, columns) for columns in choices)
        if target in grouping + ignore:
            raise InputError(
                f"Column {quoted(target)} holds the labels, so it cannot be ignored or hold the "
                f"groups. Name another column of labels with {option('target', ...)}."
            )
        ignore = [name for name in ignore if name not in grouping]
        return cls(target, grouping, ignore, keep, categorical)


def _checked_task(task: str | None) -> str | None:
    if task is not None:
        check_choice("task", task, TASKS)
    return task


def _refuse_remarks(last: pd.Series, source: object) -> None:
    """Sheets often end in a column of remarks, which must not pass for the labels."""
    if 0 < 3 * (filled := last.count()) < len(last):
        raise InputError(
            f"{source}: the last column, {quoted(last.name)}, is empty in all but {filled:,} of "
            f"{counted(len(last), 'row')}, so it may hold remarks. Name the column of labels with "
            f"{option('target', ...)}, even if it is this one."
        )


def _split(table: Table, roles: _Roles, task: str | None) -> Table:
    """Take the labels and the groups, which are text, out of a table's columns."""
    frame, source = table.features, table.source
    labels, where = frame[roles.target], f"{source}: the label column {quoted(roles.target)}"
    if roles.target in roles.categorical:
        task = task or "classification"
    if task is None:
        task = find_task(labels, typed=True)
        count = labels.nunique()
        if task == "classification" and count > max(FEW_CLASSES, labels.count() / 2):
            raise InputError(
                f"{where} looks like names: {count:,} values in {counted(len(labels), 'row')}. "
                f"Name the column to predict with {option('target', ...)}. If these are the "
                f"classes, pass {option('categorical', roles.target)}."
            )
    numeric = _checked_task(task) == "regression"
    table = replace(
        table,
        features=frame.drop(columns=[roles.target, *roles.groups]),
        labels=numeric_targets(labels, where) if numeric else labels.to_numpy(dtype=object),
        groups=frame[roles.groups[0]].to_numpy(dtype=object) if roles.groups else None,
        schema=replace(table.schema, task=task),
    )
    table = without_unlabelled(table)
    if table.groups is not None and (missing := int(pd.isna(table.groups).sum())):
        raise InputError(
            f"{source}: column {quoted(roles.groups[0])} gives no group for "
            f"{counted(missing, 'row')}. Fill in every group, or leave {option('groups')} out."
        )
    return _choose_features(table, roles)


def _choose_features(table: Table, roles: _Roles) -> Table:
    """Leave out the columns that are no features, and complete the schema."""
    classifying = table.schema.task == "classification"
    classes = tuple(map(str, table.classes)) if classifying else ()
    if len(classes) == 1:
        raise InputError(
            f"{table.source}: the label {quoted(roles.target)} holds only one class, "
            f"{quoted(classes[0])}, and a classifier needs two. Check that it is the right column."
        )
    found = find_identifiers(table.features, table.labels if classifying else None)
    chosen = {*roles.keep, *roles.categorical}
    dropped = {name: kind for name, kind in found.items() if kind == "empty" or name not in chosen}
    dropped |= dict.fromkeys(roles.ignore, "ignored")
    names = names_of(table.features)
    kept = [position for position, name in enumerate(names) if name not in dropped]
    if not kept:
        raise InputError(
            f"{table.source} has no features beside the label {quoted(roles.target)}"
            + "".join(f"; {note}" for note in _left_out(dropped))
            + f". Check the separator, or bring a column back with {option('keep', ...)}."
        )
    features = table.features.take(kept, axis=1) if len(kept) < len(names) else table.features
    names = [names[position] for position in kept]
    text = tuple(names[position] for position in text_positions(features))
    schema = replace(table.schema, features=tuple(names), categorical=text, classes=classes)
    notes = (*table.notes, *_left_out(dropped), *_doubts(features, schema))
    return replace(table, features=features, schema=schema, notes=notes)


def _left_out(kinds: Mapping[str, str]) -> list[str]:
    by_kind = defaultdict(list)
    for name, kind in kinds.items():
        by_kind[kind].append(name)
    parts = [f"{listed(names)} ({kind})" for kind, names in by_kind.items()]
    return [f"left out {', '.join(parts)}"] if parts else []


def _doubts(features: Features, schema: Schema) -> list[str]:
    """Note what was taken at its word, though it may be a slip."""
    notes = []
    if alike := _lookalikes(schema.classes):
        notes.append(f"labels that differ only in case or spelling stay distinct: {alike}")
    if marks := sorted(MISSING_NUMBER.intersection(schema.classes)):
        notes.append(f"the label {listed(marks)} is a class (an empty cell means no label)")
    for name in schema.categorical:
        values = [str(value) for value in features[name].dropna().unique()]
        if len(values) > MAX_CATEGORIES:
            notes.append(f"{quoted(name)} keeps its {MAX_CATEGORIES} commonest categories")
        elif alike := _lookalikes(values):
            notes.append(f"similar categories of {quoted(name)} stay distinct: {alike}")
    return notes


def _lookalikes(values: Iterable[str]) -> str:
    spellings = defaultdict(list)
    for value in values:
        spellings[spelling_key(value)].append(value)
    clashes = [alike for alike in spellings.values() if len(alike) > 1]
    shown = ", ".join(" and ".join(map(quoted, alike[:3])) for alike in clashes[:8])
    return shown + ", ..." * (len(clashes) > 8)
