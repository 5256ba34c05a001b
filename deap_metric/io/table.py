"""The table that every command, estimator and comparison learns from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deap_metric.errors import InputError, option
from deap_metric.io.columns import (
    Features,
    numbers_of,
    parse_numbers,
    select_columns,
    text_positions,
    with_columns,
)
from deap_metric.io.copies import find_copies, find_copies_across
from deap_metric.io.near_copies import find_replicates, join_near_copies
from deap_metric.io.readers.cells import spelling_key
from deap_metric.io.rounding import find_roundings, made_equal
from deap_metric.wording import counted, listed, quoted

_ROWS_SAMPLED = 1_000
# A column gives the target away if it leaves less than this share of the misses of chance.
_GIVEAWAY = 0.04


@dataclass(frozen=True)
class Schema:
    """What later rows must match: the columns of the training table, and their roles.

    Attributes
    ----------
    columns : tuple of str
        All of them, features or not. The target is among them unless it was given apart.
    has_header : bool
        False if the names were made up, so that later columns are matched by position.
    target : str
    features, categorical : tuple of str
    classes : tuple of str
        Empty for a number to predict.
    task : {"classification", "regression"}
    units : dict
        The unit that was removed from a column's cells, by its name.
    legacy : bool
        Whether release 0.1.0 read the training table, so that later files must be read as it did.
    groups : str, optional
        The column that gave the groups, such as subjects.
    """

    columns: tuple[str, ...]
    has_header: bool
    target: str
    features: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    task: str = "classification"
    units: dict[str, str] = field(default_factory=dict)
    legacy: bool = False
    groups: str | None = None

    def select(self, X: Any, owner: str = "training") -> Features:
        """Return the features of later rows: by name from any frame, by position from an array."""
        orders = [self.inputs, self.features, self.columns]
        features = select_columns(X, self.features, orders, self.has_header, owner)
        parsed = {}
        for name in {self.features[at] for at in text_positions(features)} - {*self.categorical}:
            parsed[name], unit = parse_numbers(features[name])
            self.check_unit(name, unit, "X")
        return with_columns(features, parsed)

    def check_unit(self, name: str, unit: str | None, source: str) -> None:
        """Refuse a column in another unit. Bare numbers may be in any, so their values tell."""
        if unit and (trained := self.units.get(name, unit)) != unit:
            raise InputError(
                f"{source}: column {quoted(name)} is in {quoted(unit)}, and the training "
                f"table's was in {quoted(trained)}. Convert it to {quoted(trained)}."
            )

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The columns other than the target."""
        return tuple(name for name in self.columns if name != self.target)

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> Self:
        """Rebuild a schema from its fields as JSON holds them.

        Call it under `storage.explain_damage`.
        """
        lists = ("columns", "features", "categorical", "classes")
        schema = cls(**{"legacy": True, **state, **{key: tuple(state[key]) for key in lists}})
        named = all(isinstance(name, str) for name in (schema.target, *schema.classes))
        if not (named and schema.features and set(schema.features) <= set(schema.columns)):
            raise ValueError("its columns do not fit together")
        return schema


@dataclass(frozen=True, eq=False)
class Table:
    """Features, labels and groups, with an account of how they were chosen.

    `io.roles` makes one from a file, a frame or arrays, and `io.matching` from later rows.

    Attributes
    ----------
    features : pandas.DataFrame or ndarray
        Numbers and text, with NaN for gaps: the input of a `TableEncoder`. An array of numbers
        stays an array.
    labels : ndarray, or None
        Classes as they were given, which in a file is as text, or floats for a number to predict.
        Only rows to predict can lack them.
    groups : ndarray, or None
    schema : Schema
    source : str
        What messages call the table.
    notes : tuple of str
        What was skipped, left out or doubted.
    matched : bool
        True for later rows, whose `schema` is a training table's.
    group_names : ndarray, optional
        Each row's cell in the column that gave the groups, if `groups` only numbers them.
    """

    features: Features
    labels: Any
    groups: np.ndarray | None
    schema: Schema
    source: str = "X"
    notes: tuple[str, ...] = ()
    matched: bool = False
    group_names: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.features)

    def take(self, rows: NDArray[np.intp]) -> Self:
        """Return the rows at these positions."""
        by_row = self.labels, self.groups, self.group_names
        labels, groups, names = (None if values is None else values[rows] for values in by_row)
        features = self.features.take(rows, axis=0)
        return replace(self, features=features, labels=labels, groups=groups, group_names=names)

    def grouped_by(self, cells: Any) -> Self:
        """Return the table with groups from a column. A row with a gap is a group of its own."""
        codes, names = pd.factorize(pd.Series(cells))[0], np.asarray(cells, dtype=object)
        groups = np.where(codes < 0, -1 - np.arange(len(codes)), codes)
        return replace(self, groups=groups, group_names=names)

    @cached_property
    def classes(self) -> np.ndarray:
        """The distinct labels, sorted."""
        return np.sort(np.asarray(pd.unique(self.labels), dtype=self.labels.dtype))

    @cached_property
    def targets(self) -> np.ndarray:
        """Each row's position in `classes`, or else its number to predict."""
        if self.schema.task == "regression":
            return self.labels
        return pd.Index(self.classes).get_indexer(self.labels).astype(np.int64)

    @cached_property
    def numbers(self) -> NDArray[np.float64]:
        """The features as floats, with NaN for gaps and in the columns of categories.

        If none is NaN, the table needs no encoding.
        """
        return np.ascontiguousarray(numbers_of(self.features, self._categorical_positions))

    @cached_property
    def roundings(self) -> NDArray[np.int64]:
        """For each row, the first that differs from it only by rounding, or its own position."""
        return find_roundings(self._comparable()[0])

    @cached_property
    def copies(self) -> NDArray[np.int64]:
        """For each row, the position of the first row that it is a copy of, or its own."""
        return find_copies(*made_equal(*self._comparable(), self.roundings))

    @cached_property
    def replicates(self) -> NDArray[np.int64]:
        """For each row, the first that has its features, or all but, and not by chance.

        Such rows are one specimen measured again, whatever their targets. Each is evidence, but
        they belong in one fold.
        """
        return find_replicates(made_equal(*self._comparable(), self.roundings)[0])

    def copies_in(self, other: "Table") -> NDArray[np.bool_]:
        """Tell which rows of a later table are copies of rows of this one, even relabelled."""
        rows, targets = map(
            np.concatenate, zip(self._comparable(), other._comparable(), strict=True)
        )
        rows, targets = made_equal(rows, targets, find_roundings(rows))
        count = len(self)
        near = join_near_copies(rows, np.arange(len(rows)))[count:] < count
        return near | find_copies_across(
            rows[:count], targets[:count], rows[count:], targets[count:]
        )

    def groups_in(self, other: "Table") -> NDArray[np.bool_]:
        """Tell which rows of a later table belong to a group of this one."""
        if self.groups is None or other.groups is None:
            return np.zeros(len(other), bool)
        ours, theirs = (
            pd.Series(table.groups if table.group_names is None else table.group_names)
            for table in (self, other)
        )
        known = np.isin(_hashed(theirs, any_spelling=True), _hashed(ours, any_spelling=True))
        return known & theirs.notna().to_numpy()

    @cached_property
    def description(self) -> tuple[str, ...]:
        """A line on the table's shape, and a second on anything done to it."""
        schema, notes = self.schema, list(self.notes)
        shape = f"{counted(len(self), 'row')}, {counted(len(schema.features), 'feature')}"
        if schema.categorical:
            shape += f" ({len(schema.categorical):,} categorical: {listed(schema.categorical)})"
        if self.labels is not None and schema.task == "regression":
            shape += f", target {quoted(schema.target)}, a number to predict"
        elif self.labels is not None:
            classes = counted(pd.Series(self.labels).nunique(), "class")
            shape += f", label {quoted(schema.target)} with {classes}"
        if self.groups is not None:
            shape += f", {counted(len(pd.unique(self.groups)), 'group')}"
        if not schema.has_header:
            shape += ", no header"
        if missing := int(np.asarray(pd.isna(self.features)).sum()):
            notes.append(f"{counted(missing, 'missing cell')} filled from the training rows")
        if not self.matched and (names := self._giveaways()):
            notes.append(
                f"{listed(names)} alone predicts {quoted(schema.target)} almost perfectly (if it "
                f"is not known when predicting, leave it out with {option('ignore', ...)})"
            )
        first, second = f"{self.source}: {shape}.", "; ".join(notes)
        return (first, f"{second[0].upper()}{second[1:]}.") if notes else (first,)

    @property
    def _categorical_positions(self) -> list[int]:
        return list(map(self.schema.features.index, self.schema.categorical))

    def _giveaways(self) -> list[str]:
        """Return the features along which neighbouring rows nearly always share their target."""
        sample = self.take(np.random.default_rng(0).permutation(len(self))[:_ROWS_SAMPLED])
        rows, targets = sample._comparable()[0], sample.targets
        order = np.argsort(rows, axis=0)
        steps = np.diff(targets[order], axis=0)
        if self.schema.task == "regression":
            misses, chance, free = steps**2, 2 * targets.var(), 0
        else:
            shares = np.bincount(targets) / len(targets)
            misses, chance, free = steps != 0, 1 - shares @ shares, len(shares) - 1
        # Categories have no order, so only rows of one level are neighbours.
        near, text = np.ones(steps.shape, dtype=bool), self._categorical_positions
        near[:, text] = np.diff(np.sort(rows[:, text], axis=0), axis=0) == 0
        expected = chance * near.sum(axis=0)
        perfect = misses.sum(axis=0, where=near) < _GIVEAWAY * expected + free * near.all(axis=0)
        enough = (expected >= 0.4 * chance * len(rows)) & (len(rows) >= 10 * max(2, free + 1))
        return [self.schema.features[at] for at in np.flatnonzero(perfect & enough).tolist()]

    def _comparable(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the rows and labels as numbers that are equal, in any table, where they are."""
        rows = self.numbers.copy() if self.schema.categorical else self.numbers
        for position, name in zip(
            self._categorical_positions, self.schema.categorical, strict=True
        ):
            rows[:, position] = _hashed(self.features[name], any_spelling=True)
        labels = pd.Series(self.labels, index=range(len(self)))
        return rows, labels.to_numpy(float) if self.schema.task == "regression" else _hashed(labels)


def _hashed(column: pd.Series, any_spelling: bool = False) -> NDArray[np.float64]:
    codes, values = pd.factorize(column)
    if any_spelling:  # As the encoder matches a later table's categories.
        values = [str(spelling_key(str(value))) for value in values]
    kind = float if column.dtype.kind in "biuf" and not any_spelling else object
    hashes = pd.util.hash_array(np.asarray(values, kind), categorize=False)
    return np.append(hashes.astype(float), 0)[codes]  # A gap's code is -1.
