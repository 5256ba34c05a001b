"""From a table to features, labels and groups, with an account of what was done."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd

from deap_metric.errors import InputError
from deap_metric.io.identifiers import MAX_CATEGORIES, find_identifiers
from deap_metric.io.readers.cells import (
    MISSING_NUMBER,
    decimal_mark,
    is_number,
    spelling_key,
    to_number,
)
from deap_metric.io.tables import Column, TableFile, find_column, find_columns
from deap_metric.wording import counted, listed, quoted

_FEW_CLASSES = 20


@dataclass(frozen=True)
class Schema:
    """What a later file must match: the columns of the training table, and their roles."""

    columns: tuple[str, ...]
    has_header: bool
    target: str
    features: tuple[str, ...]
    categorical: tuple[str, ...]
    classes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return the schema as JSON types."""
        return {key: list(v) if isinstance(v, tuple) else v for key, v in asdict(self).items()}

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> Self:
        """Rebuild a schema from `to_dict`, or raise `InputError` if the state is damaged."""
        try:
            lists = {
                field.name: tuple(map(str.__str__, state[field.name]))
                for field in fields(cls)
                if field.name not in ("has_header", "target")
            }
            schema = cls(has_header=bool(state["has_header"]), target=state["target"], **lists)
            if schema.features and {schema.target, *schema.features} <= set(schema.columns):
                return schema
        except (KeyError, TypeError):
            pass
        raise InputError("The saved list of columns is damaged. Fit the model again.")


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table ready for a classifier.

    Attributes
    ----------
    features : pandas.DataFrame
        Numbers and text, with NaN for missing cells: the input of a `TableEncoder`.
    labels : ndarray of str, or None
        The labels as typed. Only rows read for prediction can lack them.
    groups : ndarray of str, or None
    schema : Schema
    description : tuple of str
        Lines that tell the user what was read, dropped and filled.
    """

    features: pd.DataFrame
    labels: Any
    groups: np.ndarray | None
    schema: Schema
    description: tuple[str, ...]


def read_dataset(
    path: str | os.PathLike[str],
    *,
    target: Column | None = None,
    ignore: Iterable[Column] = (),
    groups: Column | None = None,
    keep: Iterable[Column] = (),
    categorical: Iterable[Column] = (),
    header: bool | None = None,
) -> Dataset:
    """Read a training table, and decide what each column is for.

    Parameters
    ----------
    path : path-like
        Any file that `read_table` reads.
    target : str or int, optional
        The column of labels, by name or by number counted from 1. By default the last.
    ignore : iterable of str or int
        Columns to leave out.
    groups : str or int, optional
        A column that says which rows belong together. It is not a feature.
    keep : iterable of str or int
        Columns that are features although they look like row numbers, names or dates.
    categorical : iterable of str or int
        Columns whose values are categories, whatever they look like. The label may be one.
    header : bool, optional
        Whether the table has a row of names. By default its first rows decide.

    Returns
    -------
    Dataset
    """
    table = TableFile(path, header=header)
    roles = _Roles.find(
        table.names, table.default_target, target, ignore, groups, keep, categorical
    )
    frame = table.read(text=roles.text, skip=roles.ignore)
    if target is None:
        _refuse_remarks(frame[roles.target], table.path)
    columns = [name for name in table.names if name in frame or name in roles.ignore]
    return _split(frame, roles, str(table.path), columns, table.has_header, table.notes)


def assign_roles(
    frame: pd.DataFrame,
    *,
    target: Column | None = None,
    ignore: Iterable[Column] = (),
    groups: Column | None = None,
    keep: Iterable[Column] = (),
    categorical: Iterable[Column] = (),
    source: str = "The table",
) -> Dataset:
    """Do what `read_dataset` does, for a table in memory that messages will call `source`."""
    frame = frame.rename(columns=str).reset_index(drop=True)
    names = list(frame.columns)
    if not names or len(set(names)) < len(names):
        raise InputError(f"{source} needs columns with distinct names. Rename them.")
    roles = _Roles.find(names, names[-1], target, ignore, groups, keep, categorical)
    for name in roles.text:
        frame[name] = frame[name].astype(object).map(str, na_action="ignore")
    return _split(frame.drop(columns=roles.ignore), roles, source, names, True, [])


def describe(
    source: str, features: pd.DataFrame, schema: Schema, about_labels: str, notes: Sequence[str]
) -> tuple[str, ...]:
    """Return a line on the table's shape, and a second on anything done to it."""
    shape = f"{counted(len(features), 'row')}, {counted(features.shape[1], 'feature')}"
    if schema.categorical:
        shape += f" ({len(schema.categorical):,} categorical: {listed(schema.categorical)})"
    if missing := features.size - int(features.count().sum()):
        notes = [*notes, f"{counted(missing, 'missing cell')} filled from the training rows"]
    first, second = f"{source}: {shape}{about_labels}.", "; ".join(notes)
    return (first, f"{second[0].upper()}{second[1:]}.") if notes else (first,)


def without_unlabelled(
    frame: pd.DataFrame, target: str, source: str
) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows that have a label, and a note that counts the others."""
    unlabelled = frame[target].isna()
    if unlabelled.all():
        raise InputError(
            f"{source}: column {quoted(target)} holds no labels. Fill it, or name the column "
            "of labels with --target."
        )
    if not unlabelled.any():
        return frame, []
    note = f"left out {counted(int(unlabelled.sum()), 'row')} with no label"
    return frame[~unlabelled].reset_index(drop=True), [note]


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
        cls,
        names: Sequence[str],
        default_target: str,
        target: Column | None,
        ignore: Iterable[Column],
        groups: Column | None,
        keep: Iterable[Column],
        categorical: Iterable[Column],
    ) -> Self:
        label = default_target if target is None else find_column(names, target)
        grouping = [] if groups is None else [find_column(names, groups)]
        ignored = [name for name in find_columns(names, ignore) if name not in grouping]
        if label in grouping + ignored:
            raise InputError(
                f"Column {quoted(label)} holds the labels, so it cannot be ignored or hold the "
                "groups. Name another column of labels with --target."
            )
        kept, text = find_columns(names, keep), find_columns(names, categorical)
        return cls(label, grouping, list(dict.fromkeys(ignored)), kept, text)

    @property
    def text(self) -> set[str]:
        return {self.target, *self.groups, *self.categorical}


def _refuse_remarks(last: pd.Series, source: object) -> None:
    """Sheets often end in a column of remarks, which must not pass for the labels."""
    if 0 < 3 * (filled := last.count()) < len(last):
        raise InputError(
            f"{source}: the last column, {quoted(last.name)}, is empty in all but {filled:,} of "
            f"{counted(len(last), 'row')}, so it may hold remarks. Name the column of labels with "
            "--target, even if it is this one."
        )


def _split(
    frame: pd.DataFrame,
    roles: _Roles,
    source: str,
    columns: Sequence[str],
    has_header: bool,
    notes: Sequence[str],
) -> Dataset:
    frame, unlabelled = without_unlabelled(frame, roles.target, source)
    labels = frame[roles.target].to_numpy(dtype=object)
    classes = _classes(frame[roles.target], source, trusted=roles.target in roles.categorical)

    candidates = frame.drop(columns=[roles.target, *roles.groups])
    dropped = {
        name: kind
        for name, kind in find_identifiers(candidates, frame[roles.target]).items()
        if kind == "empty" or name not in roles.keep + roles.categorical
    }
    features = candidates.drop(columns=list(dropped))
    left_out = _left_out(dropped | dict.fromkeys(roles.ignore, "ignored"))
    if features.columns.empty:
        raise InputError(
            f"{source} has no features beside the label {quoted(roles.target)}"
            + "".join(f"; {note}" for note in left_out)
            + ". Check the separator, or bring a column back with --keep."
        )

    text = [
        name for name, kind in features.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)
    ]
    schema = Schema(
        tuple(columns), has_header, roles.target, tuple(features.columns), tuple(text), classes
    )
    notes = [*notes, *left_out, *unlabelled, *_doubts(features, schema)]
    about_labels = f", label {quoted(roles.target)} with {counted(len(classes), 'class')}"
    groups = _groups(frame[roles.groups[0]], source) if roles.groups else None
    if groups is not None:
        about_labels += f", {counted(len(set(groups)), 'group')} in {quoted(roles.groups[0])}"
    if not has_header:
        about_labels += ", no header"
    description = describe(source, features, schema, about_labels, notes)
    return Dataset(features, labels, groups, schema, description)


def _classes(labels: pd.Series, source: str, *, trusted: bool) -> tuple[str, ...]:
    counts = labels.value_counts()
    where = f"{source}: the label column {quoted(labels.name)}"
    if len(counts) == 1:
        raise InputError(
            f"{where} holds only {quoted(counts.index[0])}, and a classifier needs two classes. "
            "Name the column of labels with --target."
        )
    if not trusted and (kind := _not_classes(counts)):
        raise InputError(
            f"{where} {kind}: {counted(len(counts), 'value')} in {counted(len(labels), 'row')}. "
            "Name the column of classes with --target. If these are the classes, pass "
            f"--categorical {quoted(labels.name)}."
        )
    return tuple(sorted(counts.index))


def _not_classes(counts: pd.Series) -> str | None:
    """Say why values that occur this often cannot be classes, if they cannot."""
    many = len(counts) > _FEW_CLASSES
    hardly_repeat = 2 * len(counts) > counts.sum()
    values = [value for value in counts.index[:2_000] if value not in MISSING_NUMBER]
    decimal = decimal_mark(values) or "."
    numbers = np.array([to_number(value, decimal) for value in values if is_number(value)])
    numbers = numbers[np.isfinite(numbers)]
    if len(numbers) <= 0.9 * len(values):
        return "looks like names" if many and hardly_repeat else None
    if (numbers % 1).any():
        continuous = many or (hardly_repeat and len(numbers) > 3)
    else:
        # Many whole numbers can be class codes, but codes are consecutive or none is rare.
        scattered = np.ptp(numbers) > 1.1 * len(numbers) and (counts == 1).mean() > 0.1
        continuous = (many and scattered) or (hardly_repeat and len(numbers) > 10)
    return "looks continuous" if continuous or len(counts) == counts.sum() > 4 else None


def _groups(column: pd.Series, source: str) -> np.ndarray:
    if missing := int(column.isna().sum()):
        raise InputError(
            f"{source}: column {quoted(column.name)} gives no group for {counted(missing, 'row')}. "
            "Fill in every group, or leave --groups out."
        )
    return column.to_numpy(dtype=object)


def _left_out(kinds: Mapping[str, str]) -> list[str]:
    by_kind = defaultdict(list)
    for name, kind in kinds.items():
        by_kind[kind].append(name)
    parts = [f"{listed(names)} ({kind})" for kind, names in by_kind.items()]
    return [f"left out {', '.join(parts)}"] if parts else []


def _doubts(features: pd.DataFrame, schema: Schema) -> list[str]:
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
