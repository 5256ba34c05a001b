"""From a file, a frame or arrays to a `Table`: which columns are features, label and groups."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from deap_metric.checks import as_labels, check_choice
from deap_metric.errors import InputError, option
from deap_metric.io import columns
from deap_metric.io.columns import Column, Columns, Features
from deap_metric.io.identifiers import (
    MAX_CATEGORIES,
    find_identifiers,
    identifier_kind,
    names_identifier,
    names_label,
)
from deap_metric.io.legacy import find_legacy_identifiers
from deap_metric.io.readers.cells import (
    FEW_LEVELS,
    MISSING_NUMBER,
    clean,
    is_number,
    spelling_key,
    to_numbers,
)
from deap_metric.io.readers.formats import File
from deap_metric.io.readers.sources import Declarations
from deap_metric.io.reading import TableFile
from deap_metric.io.table import Schema, Table
from deap_metric.io.targets import FEW_CLASSES, TASKS, find_task, numeric_targets
from deap_metric.wording import counted, listed, quoted

_WHOLE_NUMBER = re.compile(r"[-+]?(0|[1-9]\d*)(\.0)?")
_LEVELS_SAMPLED = 200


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
    features = columns.as_columns(X)
    names, named = columns.names_of(features), columns.is_named(features)
    target = str(getattr(y, "name", None) or "label")
    while target in names:
        target += "_"
    labels = as_labels(y, "y", len(features))
    roles = _Roles(*(columns.find_columns(names, given) for given in (ignore, keep, categorical)))
    if isinstance(features, pd.DataFrame) or roles.categorical:
        features = pd.DataFrame(features).set_axis(names, axis=1)
        for name in roles.categorical:  # As a file would spell them.
            features[name] = features[name].astype(object).map(str, na_action="ignore")
    schema = Schema(tuple(names), named, target, task=task or find_task(y))
    if schema.task == "regression":
        labels = numeric_targets(labels, "y")
    header = getattr(groups, "name", None)
    groups = None if groups is None else as_labels(groups, "groups", len(features))
    # A test set may have the groups' column. But `X.year // 10` is called "year" and is not it.
    if header is not None and groups is not None:
        given = features[str(header)] if named and str(header) in names else groups
        if np.array_equal(given, groups):
            schema = replace(schema, groups=str(header))
    levels = dict.fromkeys(columns.declared_categories(features))
    return _choose_features(
        Table(features, labels, groups, schema), roles, Declarations([], [], levels)
    )


def read_dataset(
    path: File,
    *,
    target: Column | None = None,
    ignore: Columns = (),
    groups: Column | None = None,
    keep: Columns = (),
    categorical: Columns = (),
    task: str | None = None,
    header: bool | None = None,
    sheet: Column | None = None,
    legacy: bool = False,
) -> Table:
    """Read a training table, and decide what each column is for.

    Parameters
    ----------
    path : path-like
        Any file that `read_table` reads.
    target : str or int, optional
        The column of labels, by name or by number counted from 1. By default the last,
        unless another is called class, label or target, which is an error.
    ignore : iterable of str or int
        Columns to leave out. Here and below, ``"FIRST..LAST"`` stands for a range.
    groups : str or int, optional
        A column that says which rows belong together. It is not a feature. By default a column
        of subjects or patients, if there is one.
    keep : iterable of str or int
        Columns that are features although they look like row numbers, names or dates.
    categorical : iterable of str or int
        Columns whose values are categories, whatever they look like. The label may be one.
    task : {"classification", "regression"}, optional
        By default the target's values decide.
    header : bool, optional
        Whether the table has a row of names. By default its first rows decide.
    sheet : str or int, optional
        The sheet of a workbook, by default the largest, or the file in a zip archive.
    legacy : bool, default False
        Whether to read the cells and choose the columns as release 0.1.0 did, to resume its runs.

    Returns
    -------
    Table
    """
    file = TableFile(path, header=header, sheet=sheet, legacy=legacy)
    roles = _Roles(
        *(columns.find_columns(file.names, given) for given in (ignore, keep, categorical))
    )
    grouping = [] if groups is None else [columns.find_column(file.names, groups)]
    label = _find_target(file, target, roles.ignore + grouping, legacy)
    if label in grouping + roles.ignore:
        raise InputError(
            f"Column {quoted(label)} holds the labels, so it cannot be ignored or hold the "
            f"groups. Name another column of labels with {option('target', ...)}."
        )
    unread = set(roles.ignore).difference(grouping)
    frame = file.read(text={label, *grouping, *roles.categorical}, skip=unread)
    if target is None:
        _refuse_remarks(frame[label], file.name)
    holds_classes = legacy or label in roles.categorical or label in file.declared.levels
    if not holds_classes:
        frame[label] = without_gap_marks(
            frame[label], {*frame[label].cat.categories} - MISSING_NUMBER
        )
    task = task or ("classification" if holds_classes else _task(frame[label], file))
    labels = file.labels(frame[label], numeric=task == "regression")
    if target is None and task == "regression" and not pd.isna(labels).all():
        _refuse_identifier(label, labels, file.name)
    names = tuple(name for name in file.names if name in frame or name in unread)
    schema = Schema(names, file.has_header, label, task=task, units=file.units, legacy=legacy)
    schema = replace(schema, groups=next(iter(grouping), None))
    values = frame[grouping[0]].to_numpy(dtype=object) if grouping else None
    features = frame.drop(columns=[label, *grouping])
    table = without_unlabelled(Table(features, labels, values, schema, file.name, (*file.notes,)))
    if grouping and (missing := int(pd.isna(table.groups).sum())):
        raise InputError(
            f"{file.name}: column {quoted(grouping[0])} gives no group for "
            f"{counted(missing, 'row')}. Fill in every group, or leave {option('groups')} out."
        )
    return _choose_features(table, roles, file.declared)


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


def without_gap_marks(labels: pd.Series, classes: Collection[str]) -> pd.Series:
    """Among `classes` that are plain whole numbers, take a label such as ``NA`` for a gap."""
    if len(classes) < 2 or not all(map(_WHOLE_NUMBER.fullmatch, classes)):
        return labels
    return labels.cat.remove_categories(MISSING_NUMBER.intersection(labels.cat.categories))


class _Roles(NamedTuple):
    """The user's choices, as column names."""

    ignore: list[str]
    keep: list[str]
    categorical: list[str]


def _find_target(file: TableFile, target: Column | None, unused: list[str], legacy: bool) -> str:
    """Return the user's choice, or a KEEL header's, or else the last column if it has no rival."""
    if target is not None:
        return columns.find_column(file.names, target)
    if file.declared.output in file.names:
        return str(file.declared.output)
    last = file.used_names[-1]
    rivals = [name for name in file.names if names_label(name) and name not in (last, *unused)]
    if rivals and not legacy:
        raise InputError(
            f"{file.name}: the label could be {quoted(rivals[0])} or the last column, "
            f"{quoted(last)}. Choose with {option('target', rivals[0])} "
            f"or {option('target', last)}."
        )
    return last


def _refuse_remarks(last: pd.Series, source: object) -> None:
    """Sheets often end in a column of remarks, which must not pass for the labels."""
    if 0 < 3 * (filled := last.count()) < len(last):
        raise InputError(
            f"{source}: the last column, {quoted(last.name)}, is empty in all but {filled:,} of "
            f"{counted(len(last), 'row')}, so it may hold remarks. Name the column of labels with "
            f"{option('target', ...)}, even if it is this one."
        )


def _refuse_identifier(name: str, values: np.ndarray, source: str) -> None:
    """Row numbers or dates in the last column must not pass for a number to predict."""
    if kind := identifier_kind(name, values):
        raise InputError(
            f"{source}: the last column, {quoted(name)}, holds {kind}. Name the column "
            f"to predict with {option('target', ...)}, even if it is this one."
        )


def _task(labels: pd.Series, file: TableFile) -> str:
    task, count = find_task(labels, typed=True), labels.nunique()
    if task == "classification" and count > max(FEW_CLASSES, labels.count() / 2):
        raise InputError(
            f"{file.name}: the label column {quoted(labels.name)} looks like names: {count:,} "
            f"values in {counted(len(labels), 'row')}. Name the column to predict with "
            f"{option('target', ...)}, or if these are classes, pass "
            f"{option('categorical', labels.name)}."
        )
    return task


def _choose_features(table: Table, roles: _Roles, declared: Declarations) -> Table:
    """Leave out the columns that are no features, and complete the schema."""
    check_choice("task", table.schema.task, TASKS)
    classifying = table.schema.task == "classification"
    classes = tuple(map(str, table.classes)) if classifying else ()
    if len(classes) == 1:
        in_file = table.schema.target in table.schema.columns
        advice = f"Name another with {option('target', ...)}" if in_file else "Check y"
        raise InputError(
            f"{table.source}: the label {quoted(table.schema.target)} holds only one class, "
            f"{quoted(classes[0])}, and a classifier needs two. {advice}."
        )
    names = columns.names_of(table.features)
    if table.schema.legacy:
        found = find_legacy_identifiers(table.features, table.labels)
    else:
        as_text = {*roles.categorical, *roles.ignore, *declared.levels}
        table = _with_spelled_numbers(table, as_text)
        _refuse_stray_words(table, as_text.union(roles.keep))
        found = find_identifiers(table.features, table.targets, declared.levels)
        found |= {name: declared.left_out[name] for name in names if name in declared.left_out}
    chosen = {*roles.keep, *roles.categorical}
    dropped = {name: kind for name, kind in found.items() if kind == "empty" or name not in chosen}
    dropped |= dict.fromkeys(roles.ignore, "ignored")
    notes = [*table.notes, *_left_out(dropped)]
    subjects = [name for name, kind in dropped.items() if kind == "subjects"]
    if subjects and table.groups is None:
        table = table.grouped_by(table.features.iloc[:, names.index(subjects[0])])
        table = replace(table, schema=replace(table.schema, groups=subjects[0]))
        notes.append(
            f"the rows of each {quoted(subjects[0])} stay in one fold "
            f"({option('ignore', subjects[0])} lets them part)"
        )
    elif table.schema.groups is None and table.groups is not None:
        # Groups that were given as an array may be a column, which a test set will have too.
        same = (n for n in subjects if np.array_equal(table.features[n], table.groups))
        table = replace(table, schema=replace(table.schema, groups=next(same, None)))
    kept = [position for position, name in enumerate(names) if name not in dropped]
    if not kept:
        raise InputError(
            f"{table.source} has no features beside the label {quoted(table.schema.target)}"
            + "".join(f"; {note}" for note in _left_out(dropped))
            + ". Check the separator."
        )
    features = table.features.take(kept, axis=1) if len(kept) < len(names) else table.features
    names = [names[position] for position in kept]
    text = tuple(names[position] for position in columns.text_positions(features))
    schema = replace(table.schema, features=tuple(names), categorical=text, classes=classes)
    return replace(
        table, features=features, schema=schema, notes=(*notes, *_doubts(features, schema))
    )


def _with_spelled_numbers(table: Table, as_text: Collection[str]) -> Table:
    """Make numbers of truth values, and of the numbers that a frame holds as text."""
    features, units, parsed = table.features, dict(table.schema.units), {}
    for name in (features.columns[at] for at in columns.text_positions(features)):
        if name not in as_text and columns.spells_numbers(features[name]):
            with suppress(InputError):  # A word further down leaves it a column of text.
                parsed[name], unit = columns.parse_numbers(features[name])
                units |= {name: unit} if unit else {}
    features = columns.with_columns(features, parsed)
    return replace(table, features=features, schema=replace(table.schema, units=units))


def _refuse_stray_words(table: Table, as_text: Collection[str]) -> None:
    """One bad cell makes text of a frame's measurements, which would then pass for names."""
    for at in columns.text_positions(table.features):
        if (column := table.features.iloc[:, at]).name in as_text:
            continue
        levels = columns.levels_of(column)
        first = [clean(str(value)) for value in levels[:_LEVELS_SAMPLED]]
        few = sum(map(is_number, first)) <= max(FEW_LEVELS, 0.9 * len(first))
        if few or names_identifier(column.name):
            continue
        values = [clean(str(value)) for value in levels]
        for place, problem in to_numbers(values, "", None)[1].items():
            raise InputError(
                f"{table.source}, column {quoted(column.name)}: {quoted(values[place])} {problem}. "
                "Fix the cell, drop the column, or take it for categories with "
                f"{option('keep', column.name)}."
            )


def _left_out(kinds: Mapping[str, str]) -> list[str]:
    by_kind = defaultdict(list)
    for name, kind in kinds.items():
        by_kind[kind].append(name)
    parts = {kind: f"{listed(names)} ({kind})" for kind, names in by_kind.items()}
    for_good = [parts.pop(kind) for kind in ("empty", "ignored") if kind in parts]
    undo = [f"which {option('keep', ...)} brings back"] if parts else []
    groups = [*parts.values(), *undo], for_good
    return [f"left out {', '.join(group)}" for group in groups if group]


def _doubts(features: Features, schema: Schema) -> list[str]:
    """Note what was taken at its word, though it may be a slip."""
    notes = []
    if alike := _lookalikes(schema.classes):
        notes.append(f"labels that differ only in case or spelling stay distinct: {alike}")
    if marks := sorted(MISSING_NUMBER.intersection(schema.classes)):
        notes.append(f"the label {listed(marks)} is a class (an empty cell means no label)")
    for name in schema.categorical:
        values = [str(value) for value in columns.levels_of(features[name])]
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
    return f"{shown}, ..." if len(clashes) > 8 else shown
