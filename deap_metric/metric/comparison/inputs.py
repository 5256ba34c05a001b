"""Checking and converting what `compare` is given."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...errors import InputError

Table = Any
"""An array of finite floats, or a DataFrame that has yet to be encoded."""


def as_table(X: Any, name: str) -> Table:
    """Return plain finite numbers as an array, and anything else as a DataFrame."""
    if not hasattr(X, "iloc"):
        try:
            values = np.asarray(X)
        except ValueError as error:
            raise InputError(f"{name} has rows of different lengths. Make them equal.") from error
        _require_two_dimensions(values.shape, name)
        if (numbers := _plain_numbers(values)) is not None:
            return numbers
        X = _frame(X if isinstance(X, list) else values, getattr(X, "columns", None))
    _require_two_dimensions(X.shape, name)
    return X


def like_training(test: Table, table: Table) -> Table:
    """Return the test set with the training table's columns: by name, if both have names."""
    if hasattr(test, "columns") and hasattr(table, "columns"):
        missing = [column for column in table.columns if column not in test.columns]
        if missing:
            raise InputError(f"The test set lacks the column {missing[0]!r}. Add it.")
        return test[table.columns]
    if test.shape[1] != table.shape[1]:
        raise InputError(
            f"The test set has {test.shape[1]} features and X has {table.shape[1]}. "
            "Give both the same columns."
        )
    if isinstance(table, np.ndarray) and isinstance(test, np.ndarray):
        return test
    return _frame(np.asarray(test), getattr(table, "columns", None))


def as_arrays_if_plain(table: Table, test: Table) -> tuple[Table, Table]:
    """Return both as arrays if neither needs encoding, and otherwise both as DataFrames."""
    rows = _plain_numbers(table)
    test_rows = rows if test is table else _plain_numbers(test)
    if rows is not None and test_rows is not None:
        return rows, test_rows
    return _frame(table, None) if isinstance(table, np.ndarray) else table, test


def default_names(count: int) -> list[str]:
    """Name the columns of an array as scikit-learn does."""
    return [f"x{number}" for number in range(count)]


def encode_labels(
    parts: Mapping[str, tuple[ArrayLike, int]],
) -> tuple[np.ndarray, list[NDArray[np.intp]]]:
    """Number the classes of several named label columns alike, given each one's length."""
    columns = [_column(values, rows, name) for name, (values, rows) in parts.items()]
    if len({column.dtype.kind in "biuf" for column in columns}) > 1:
        columns = [column.astype(object) for column in columns]
    classes, codes = _number(np.concatenate(columns), "The labels")
    if classes.dtype.kind == "f" and (classes % 1).any() and 2 * len(classes) > len(codes):
        raise InputError("y looks continuous, and k-NN needs classes. Choose another label column.")
    encoded = np.split(codes, np.cumsum(list(map(len, columns)))[:-1])
    if not np.isin(encoded[-1], encoded[0]).any():
        raise InputError("No label of the test set occurs in y. Spell the classes alike in both.")
    return classes, encoded


def encode_groups(groups: ArrayLike, rows: int) -> NDArray[np.intp]:
    """Number the groups."""
    return _number(_column(groups, rows, "groups"), "The groups")[1]


def table_fingerprint(table: Table) -> Any:
    """Return what identifies a table's content, column by column."""
    return table if isinstance(table, np.ndarray) else [column for _, column in table.items()]


def _plain_numbers(table: Table) -> NDArray[np.float64] | None:
    dtypes = table.dtypes if hasattr(table, "dtypes") else [table.dtype]
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return None
    numbers = np.ascontiguousarray(table, dtype=np.float64)
    return numbers if np.isfinite(numbers).all() else None


def _column(values: ArrayLike, rows: int, name: str) -> np.ndarray:
    column = np.asarray(values)
    if column.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"{name} has shape {column.shape}. Give one value for each of {rows:,} rows."
        )
    column = column.ravel()
    if column.dtype.kind in "Of":
        from pandas import isna

        if (missing := np.flatnonzero(isna(column))).size:
            raise InputError(f"{name} has no value at position {missing[0]}. Drop that row.")
    return column


def _number(values: np.ndarray, name: str) -> tuple[np.ndarray, NDArray[np.intp]]:
    try:
        return np.unique(values, return_inverse=True)
    except TypeError as error:
        raise InputError(f"{name} mix numbers and text. Make them all one or the other.") from error


def _require_two_dimensions(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2 or 0 in shape:
        raise InputError(f"{name} has shape {shape}. Give a table of shape (rows, features).")


def _frame(values: Any, columns: Any) -> Table:
    import pandas as pd  # Slow to import, and finite arrays do not need it.

    frame = pd.DataFrame(values).infer_objects()
    frame.columns = default_names(frame.shape[1]) if columns is None else list(columns)
    return frame
