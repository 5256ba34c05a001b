"""Columns in memory: from any frame or array, and found by name, number or position."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from deap_metric.errors import InputError
from deap_metric.io.readers import cells
from deap_metric.io.readers.cells import clean, counterparts
from deap_metric.wording import counted, listed, quoted, suggestion

Column = str | int
"""A column's name, or its number counted from 1."""

Columns = Iterable[Column] | Column
"""One column or several. ``"FIRST..LAST"`` stands for a range of them, and True for all."""

Features = Any
"""A DataFrame of numbers and categories, or an array of float64. A gap is NaN in both."""

_NUMBERS = ("decimal", "integer", "floating", "mixed-integer-float")
_VALUES_SAMPLED = 2_000


def as_columns(X: Any, name: str = "X") -> Features:
    """Return any frame as pandas', and anything else as floats, unless it holds text."""
    if not isinstance(X, np.ndarray | pd.DataFrame):
        X = _from_other_library(X, name)
    if isinstance(X, pd.DataFrame):
        return _checked_frame(X, name)
    if X.ndim != 2:
        raise InputError(f"{name} has shape {X.shape}. Reshape your data to (rows, features).")
    _check_shape(X.shape, X.dtype.kind == "c", name)
    try:
        return np.asarray(X, dtype=np.float64)
    except (TypeError, ValueError):
        # scikit-learn's checks expect NumPy's own error for a cell such as a dict.
        if any(isinstance(cell, dict) for cell in X[0]):
            raise
    # An array has one type for all columns, so beside text its numbers are objects or text.
    frame = _checked_frame(pd.DataFrame(X), name)
    for position in frame.select_dtypes(exclude=["datetime", "datetimetz"]):
        with suppress(TypeError, ValueError):
            frame[position] = pd.to_numeric(frame[position])
    return frame


def _from_other_library(X: Any, name: str) -> Features:
    if hasattr(X, "toarray"):
        raise InputError(f"{name} is a sparse matrix. Give a dense one, such as X.toarray().")
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.DataFrame):
        # Column by column, because `to_pandas` needs pyarrow.
        table = pd.DataFrame({column.name: column.to_numpy() for column in frame.iter_columns()})
        kinds = (nw.Categorical, nw.Enum)
        return table.astype({name: "category" for name in table if frame.schema[name] in kinds})
    try:
        return np.asarray(X)
    except ValueError as error:
        raise InputError(f"{name} has rows of different lengths. Make them equal.") from error


def _checked_frame(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    kinds = [dtype.kind for dtype in frame.dtypes]
    _check_shape(frame.shape, "c" in kinds, name)
    if len(set(map(str, frame.columns))) < len(kinds):
        names = frame.columns.map(str)
        twice = quoted(names[names.duplicated()][0])
        raise InputError(f"{name} has several columns named {twice}. Rename them.")
    if "O" in kinds or "m" in kinds:
        frame = frame.infer_objects()
        for at in text_positions(frame):
            column = frame.iloc[:, at]
            if column.dtype.kind == "m":
                frame.isetitem(at, column / pd.Timedelta(days=1))
            elif column.dtype == object and infer_dtype(column) in _NUMBERS:
                frame.isetitem(at, pd.to_numeric(column))
            elif column.dtype == object and infer_dtype(column) == "mixed":
                frame.isetitem(at, column.map(str, na_action="ignore"))  # Lists have no hash.
    return frame


def _check_shape(shape: tuple[int, ...], is_complex: bool, name: str) -> None:
    # scikit-learn's estimator checks look for these words.
    if 0 in shape:
        raise InputError(
            f"{name} has 0 {'feature' if shape[0] else 'row'}(s) (shape={shape}) while a minimum "
            "of 1 is required. Give a table of shape (rows, features)."
        )
    if is_complex:
        raise InputError(f"Complex data not supported. Give {name} real and imaginary columns.")


def names_of(features: Features) -> list[str]:
    """Return a frame's names as text. An array's are x0, x1 and so on, as in scikit-learn."""
    if is_named(features):
        return list(map(str, features.columns))
    return [f"x{position}" for position in range(features.shape[1])]


def is_named(features: Features) -> bool:
    """Tell whether the columns have names, which pandas' own 0, 1, 2 are not."""
    return isinstance(features, pd.DataFrame) and not isinstance(features.columns, pd.RangeIndex)


def text_positions(features: Features) -> list[int]:
    """Return the positions of the columns that hold categories."""
    kinds = features.dtypes if isinstance(features, pd.DataFrame) else ()
    return [position for position, dtype in enumerate(kinds) if dtype.kind not in "biuf"]


def declared_categories(features: Features) -> list[str]:
    """Return the names of the columns whose type is pandas' ``category``."""
    kinds = features.dtypes.items() if isinstance(features, pd.DataFrame) else ()
    return [str(name) for name, dtype in kinds if isinstance(dtype, pd.CategoricalDtype)]


def numbers_of(features: Features, skip: Iterable[int] = ()) -> NDArray[np.float64]:
    """Return the columns as floats, with NaN in those whose positions are in `skip`."""
    if skip := list(skip):
        numeric = np.delete(np.arange(features.shape[1]), skip)
        numbers = np.full(features.shape, np.nan)
        numbers[:, numeric] = numbers_of(features.take(numeric, axis=1))
        return numbers
    if isinstance(features, np.ndarray):
        return features
    try:
        return features.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"A column of numbers in training now holds something else: {error}. Fix the cell."
        ) from error


def levels_of(column: pd.Series) -> Any:
    """Return a column's distinct values other than gaps, in the order in which they occur."""
    if not isinstance(array := column.array, pd.Categorical):
        return column.dropna().unique()
    # Through pandas, this takes most of the time of reading a wide table of categories.
    codes = pd.unique(array.codes)
    return array.categories.array.take(codes[codes >= 0])


def spells_numbers(column: pd.Series) -> bool:
    """Tell whether a column of text holds truth values, or numbers that a parser left as text.

    What stops a parser is a unit, a mark such as ``?``, or a decimal comma. Digits alone, leading
    zeros and a few levels such as 1.1 and 1.10 are codes, which were kept as text on purpose.
    """
    values = [clean(str(value)) for value in levels_of(column)[:_VALUES_SAMPLED]]
    filled = [value for value in values if value not in cells.MISSING_NUMBER]
    bare, unit = cells.without_unit(filled)
    if not filled or not all(map(cells.is_number, bare)):
        return bool(filled) and cells.are_truths(filled)
    measured = len(filled) > cells.FEW_LEVELS and not all(map(str.isdigit, filled))
    padded = any(value.isdigit() and value.startswith("0") and value != "0" for value in filled)
    return not padded and (measured or bool(unit) or len(filled) < len(values))


def parse_numbers(column: pd.Series) -> tuple[NDArray[np.float64], str]:
    """Read a column of text as a file's column of numbers is read. Return its unit too."""
    codes, distinct = pd.factorize(column)
    values = [*(clean(str(value)) for value in distinct), ""]  # A gap's code is -1.
    bare, unit = cells.without_unit(values)
    numbers, problems = cells.to_numbers(bare, unit, None)
    for at, problem in problems.items():
        raise InputError(
            f"Column {quoted(column.name)} held numbers in training, and {quoted(values[at])} "
            f"{problem}. Fix the cell."
        )
    return numbers[codes], unit


def with_columns(frame: pd.DataFrame, new: Mapping[str, Any]) -> pd.DataFrame:
    """Return `frame` with some columns replaced. One at a time, each would cost a copy of all."""
    return pd.DataFrame({**dict(frame.items()), **new}, frame.index, copy=False) if new else frame


def find_column(names: Sequence[str], column: Column, noun: str = "column") -> str:
    """Return the name that `column` means: a name, in any case, or a number counted from 1."""
    wanted = clean(str(column))
    if isinstance(column, str):
        alike = [name for name in names if clean(name).casefold() == wanted.casefold()]
        if wanted in alike or len(alike) == 1:
            return wanted if wanted in alike else alike[0]
    if wanted.isdecimal() and len(wanted) < 10 and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    hint = suggestion(wanted, names) or f"The {noun}s are {listed(names)}."
    raise InputError(
        f"There is no {noun} {quoted(column)}. {hint} Give a name, or a number from 1 to "
        f"{len(names)}."
    )


def find_columns(names: Sequence[str], columns: Columns) -> list[str]:
    """Return the names that `columns` mean, each once.

    Text that is not itself a name may list columns with commas, and ranges as ``FIRST..LAST``.

    Examples
    --------
    >>> find_columns(["id", "a", "b", "c", "d"], ["a..C", "5,id"])
    ['a', 'b', 'c', 'd', 'id']
    """
    if isinstance(columns, bool):
        return list(names) if columns else []
    folded = {name.casefold() for name in names}
    found: list[str] = []
    for column in [columns] if isinstance(columns, str | int) else columns:
        text = str(column)
        if text.casefold() in folded or not ("," in text or ".." in text):
            found.append(find_column(names, column))
        elif "," in text:
            found += find_columns(names, text.split(","))
        else:
            first, last = sorted(
                names.index(find_column(names, end)) for end in text.split("..", 1)
            )
            found += names[first : last + 1]
    return list(dict.fromkeys(found))


def match_names(
    wanted: Sequence[str], offered: Sequence[str], source: str, optional: Sequence[str] = ()
) -> dict[str, str]:
    """Pair the training table's names with a later table's, in any order and case."""
    found = counterparts(list(dict.fromkeys([*wanted, *optional])), offered, str.casefold)
    if missing := [name for name in wanted if name not in found]:
        raise InputError(
            f"{source} lacks {counted(len(missing), 'column')} of the training table: "
            f"{listed(missing)}. Its columns are {listed(offered)}. Add or rename them."
        )
    return found


def select_columns(
    X: Any, wanted: Sequence[str], orders: Sequence[Sequence[str]], named: bool, owner: str
) -> Features:
    """Return the columns of `X` that are called `wanted` in the training table.

    They are found by name if both tables have names. Otherwise the columns of `X` are those of
    the first of `orders` that is as long. `owner` is what an error says expected them.
    """
    features = as_columns(X)
    names: Sequence[str]
    if named and is_named(features):
        names = names_of(features)
        found = list(match_names(wanted, names, "X").values())
    else:
        names = next((order for order in orders if len(order) == features.shape[1]), ())
        found = list(wanted)
        if not names:
            raise InputError(
                f"X has {features.shape[1]} features, but {owner} is expecting {len(orders[0])} "
                "features as input. Give it the training table's columns, in their order."
            )
    if list(names) != found:
        positions = {name: position for position, name in enumerate(names)}
        features = features.take([positions[name] for name in found], axis=1)
    if isinstance(features, pd.DataFrame) and features.columns.tolist() != list(wanted):
        features = features.set_axis(wanted, axis=1)
    return features
