"""Checking and converting what `compare` is given."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deap_metric.checks import as_codes
from deap_metric.errors import InputError

Table = Any
"""An array of finite floats, or a DataFrame that has yet to be encoded."""


def as_table(X: Any, name: str) -> Table:
    """Return plain finite numbers as an array, and anything else as a DataFrame."""
    if hasattr(X, "toarray"):
        raise InputError(f"{name} is a sparse matrix. Give a dense one, such as X.toarray().")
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
    frame = X.rename(columns=str)
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"{name} has several columns named {twice!r}. Rename them.")
    if any(dtype.kind == "c" for dtype in frame.dtypes):
        raise InputError(f"{name} holds complex numbers. Give real and imaginary parts as columns.")
    return frame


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
    for name, (values, rows) in parts.items():
        as_codes(values, name, rows)
    columns = [np.ravel(values) for values, _ in parts.values()]
    if len({column.dtype.kind in "biuf" for column in columns}) > 1:
        # NumPy would otherwise turn the numbers into text, and match 1 with "1" but not 1.0.
        columns = [column.astype(object) for column in columns]
    labels = np.concatenate(columns)
    codes = as_codes(labels, "The label column of both sets")
    classes = labels[np.unique(codes, return_index=True)[1]]
    if classes.dtype.kind == "f" and (classes % 1).any() and 2 * len(classes) > len(codes):
        raise InputError("y looks continuous, and k-NN needs classes. Choose another label column.")
    encoded = np.split(codes, np.cumsum(list(map(len, columns)))[:-1])
    if not np.isin(encoded[-1], encoded[0]).any():
        raise InputError("No label of the test set occurs in y. Spell the classes alike in both.")
    return classes, encoded


def table_fingerprint(table: Table) -> Any:
    """Return what identifies a table's content, column by column."""
    return table if isinstance(table, np.ndarray) else [column for _, column in table.items()]


def _plain_numbers(table: Table) -> NDArray[np.float64] | None:
    dtypes = table.dtypes if hasattr(table, "dtypes") else [table.dtype]
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return None
    numbers = np.ascontiguousarray(table, dtype=np.float64)
    return numbers if np.isfinite(numbers).all() else None


def _require_two_dimensions(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2 or 0 in shape:
        raise InputError(f"{name} has shape {shape}. Give a table of shape (rows, features).")


def _frame(values: Any, columns: Any) -> Table:
    import pandas as pd  # Slow to import, and finite arrays do not need it.

    frame = pd.DataFrame(values)
    # An array has one type for all columns, so beside text its numbers are objects or text too.
    for position in frame.select_dtypes(exclude="number").columns:
        with suppress(TypeError, ValueError):
            frame[position] = pd.to_numeric(frame[position])
    frame.columns = default_names(frame.shape[1]) if columns is None else list(columns)
    return frame
