"""Checks of settings and data as they enter the library. Code behind them trusts them."""

import math
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deap_metric.errors import InputError, option
from deap_metric.wording import counted, listed, quoted, suggestion

Value = TypeVar("Value")


def check_count(name: str, value: object, minimum: int = 1, maximum: float = math.inf) -> None:
    """Raise `InputError` unless `value` is a whole number from `minimum` to `maximum`."""
    _check_range(name, value, Integral, minimum, maximum)


def check_number(name: str, value: object, minimum: float = 0, maximum: float = math.inf) -> None:
    """Raise `InputError` unless `value` is a number from `minimum` to `maximum`."""
    _check_range(name, value, Real, minimum, maximum)


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise `InputError` unless `value` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option(name)} is {value!r}. Choose from {', '.join(choices)}.")


def look_up(choices: Mapping[str, Value], name: object, kind: str) -> Value:
    """Return ``choices[name]``, or raise an error that suggests the nearest `kind` of thing."""
    if isinstance(name, str) and name in choices:
        return choices[name]
    advice = suggestion(str(name), choices) or f"Choose from {listed(choices)}."
    raise InputError(f"There is no {kind} {quoted(name)}. {advice}")


def _check_range(name: str, value: Any, kind: Any, low: float, high: float) -> None:
    if not isinstance(value, kind) or isinstance(value, bool) or not low <= float(value) <= high:
        number = "whole number" if kind is Integral else "number"
        span = f"of at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise InputError(f"{option(name)} is {value!r}. Give a {number} {span}.")


def as_features(X: Any) -> NDArray[np.float64]:
    """Return `X` as a C-ordered table of finite float64 numbers."""
    try:
        table = _as_floats(X, "X", "Give rows of one length, and make a sparse matrix dense.")
    except InputError:
        if not (names := _text_columns(X)):
            raise
        raise InputError(
            f"X holds other things than real numbers in {counted(len(names), 'column')}: "
            f"{listed(names)}. Encode text first, as TableEncoder does, or drop it."
        ) from None
    if table.ndim != 2 or not table.size:
        raise InputError(f"X has shape {table.shape}. Give a table of shape (rows, features).")
    if not np.isfinite(table).all():
        row, column = np.argwhere(~np.isfinite(table))[0]
        where = f", in column {quoted(X.columns[column])}," if hasattr(X, "columns") else ""
        raise InputError(
            f"X[{row}, {column}]{where} is {table[row, column]}, but NaN and infinity have no "
            "distance. Impute the value, or drop the row."
        )
    return table


def _text_columns(X: Any) -> list[str]:
    """Name the columns that cannot be read as floats. Those of an array are x0, x1 and so on."""
    cells, names = np.asarray(X, dtype=object), []
    for at, column in enumerate(cells.T if cells.ndim == 2 else ()):
        try:
            column.astype(float)
        except (TypeError, ValueError, OverflowError):
            names.append(X.columns[at] if hasattr(X, "columns") else f"x{at}")
    return names


def as_labels(values: ArrayLike | None, name: str, rows: int | None = None) -> np.ndarray:
    """Return a label for each row, as it was given. None may be missing."""
    as_codes(values, name, rows)
    return np.ravel(np.asarray(values))


def as_codes(values: ArrayLike | None, name: str, rows: int | None = None) -> NDArray[np.int64]:
    """Return labels of any sortable kind as integers from zero, in the labels' sorted order."""
    labels = np.asarray(values)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1 or rows not in (None, len(labels)):
        wanted = "each row" if rows is None else f"each of the {rows} rows"
        raise InputError(
            f"{name} has shape {labels.shape}, and {name} should be a 1d array. "
            f"Give one value for {wanted}."
        )
    try:
        distinct, codes = np.unique(labels, return_inverse=True)
        missing = np.isinf(distinct) if labels.dtype.kind == "f" else False
        missing |= distinct != distinct
    except TypeError as error:
        raise InputError(
            f"{name} has missing values, or mixes text with numbers. Give every row a value, "
            "all of one kind."
        ) from error
    if np.any(missing):
        row = np.argmax(np.asarray(missing)[codes])
        raise InputError(
            f"{name}[{row}] is {labels[row]}, but NaN and infinity name nothing. "
            "Fill it in, or drop the row."
        )
    return codes.astype(np.int64, copy=False)


def as_classes(y: ArrayLike, rows: int) -> NDArray[np.int64]:
    """Return the class of each row as an integer from zero."""
    labels = as_codes(y, "y", rows)
    if not labels.any():
        raise InputError("y has only one class. Give rows of at least two classes.")
    return labels


def as_numbers(values: ArrayLike, name: str, rows: int) -> NDArray[np.float64]:
    """Return a finite float for each row."""
    return _as_floats(as_labels(values, name, rows), name, "Give a number for each row.")


def as_weights(values: ArrayLike, rows: int) -> NDArray[np.float64]:
    """Return how much each row counts."""
    weights = as_numbers(values, "sample_weight", rows)
    if weights.min() < 0 or not weights.any():
        raise InputError(
            "sample_weight holds a negative weight, or only zeros. Give weights of zero or more, "
            "not all zero."
        )
    return weights


def as_costs(given: Any, classes: Any) -> NDArray[np.float64]:
    """Return the cost of each predicted class, in a row for each true class."""
    count = len(classes)
    try:
        # A frame is read by its labels, if those are the classes.
        labelled = hasattr(given, "loc") and set(given.index) == set(classes)
        costs = np.array(given.loc[classes, classes] if labelled else given, float)
    except (TypeError, ValueError, KeyError):
        costs = np.empty(0)
    if costs.shape != (count, count) or not np.isfinite(costs).all():
        raise InputError(
            f"objective is no name, function or matrix of {count} × {count} finite costs. Give "
            "a row for each true class and a column for each predicted one, in sorted order."
        )
    return costs


def as_matrices(matrices: ArrayLike, features: int) -> NDArray[np.float64]:
    """Return a C-ordered stack (p, r, `features`) of finite float64 matrices."""
    stack = _as_floats(matrices, "The stack of matrices", "Give matrices of one shape.")
    if stack.shape == (0,):
        return stack.reshape(0, features, features)
    if stack.ndim != 3 or stack.shape[2] != features or not stack.shape[1]:
        raise InputError(
            f"The stack of matrices has shape {stack.shape}, and X has {features} features. "
            f"Give p matrices of r rows, in shape (p, r, {features})."
        )
    if not np.isfinite(stack).all():  # A NaN fitness would displace the true best.
        raise InputError("A matrix holds NaN or infinity. Keep the genes finite.")
    return stack


def as_row_mask(selection: ArrayLike | None, rows: int) -> NDArray[np.bool_]:
    """Return a mask from indices or a mask. None selects every row."""
    mask = np.zeros(rows, dtype=np.bool_)
    try:
        mask[slice(None) if selection is None else np.asarray(selection)] = True
    except IndexError as error:
        raise InputError(f"rows is not a mask or indices for {rows} rows: {error}.") from error
    if not mask.any():
        raise InputError("rows selects no row. Select at least one.")
    return mask


def _as_floats(values: ArrayLike, name: str, advice: str) -> NDArray[np.float64]:
    try:
        array = np.asarray(values)
        if array.dtype.kind == "c":
            raise TypeError("it is complex")
        # numba would compile the kernels again for a read-only array.
        return np.require(array, np.float64, ["C", "W", "A"])
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} is not an array of real numbers ({error}). {advice}") from error
