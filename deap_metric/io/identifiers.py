"""Columns that say which row this is, rather than what it is like."""

import math
import re

import numpy as np
import pandas as pd

from deap_metric.io.readers.cells import DATE

# Each category becomes a feature, so only the commonest are encoded.
MAX_CATEGORIES = 100

# What rows are called. Beside numbers that never repeat, these headers mean serial numbers.
_ITEM = "row|case|obs|observation|sample|specimen|record|item|patient|subject|participant|customer"
_NUMBER = r"#|n[or]\.?|n[°º]|num|number|idx|index|code|key|serial"
_COUNTER_NAME = re.compile(
    rf"(?i:(({_ITEM}|serial)[ _.-]?)?({_NUMBER})|{_ITEM}|n[°º] ?\w+|unnamed: ?\d+)"
)
_DATE_NAME = re.compile(r"(?i:(.*[ _.-])?(date|datetime|time[ _]?stamp))")
_ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|name)|id[ _.-].*|row[ _.]?(names?|no|num|number))|.*[a-z](Id|ID)"
)
_MEASURE_NAME = re.compile(r"(.*[ _.-])?(age|year)s?([ _.-].*)?", re.IGNORECASE)
_EARLIEST_DAY = 10_000  # As a spreadsheet's day number. Less is a day of the month or year.
_FEW_VALUES = 10
_FEWEST_ROWS = 4


def find_identifiers(frame: pd.DataFrame, labels: pd.Series | None = None) -> dict[str, str]:
    """Find the columns that should not be features.

    Parameters
    ----------
    frame : pandas.DataFrame
        The candidate columns.
    labels : pandas.Series, optional
        The class of each row. With it, names that repeat are found too.

    Returns
    -------
    dict
        For each such column, what it holds: "row numbers", "names", "dates" or "empty".
    """
    classes = None if labels is None else pd.factorize(labels)[0]
    found = {}
    for name, column in frame.items():
        if pd.api.types.is_numeric_dtype(column):
            plain = isinstance(column.dtype, np.dtype) and column.dtype.kind != "b"
            numbers = column.to_numpy() if plain else column.to_numpy(float, na_value=np.nan)
            kind = _kind_of_numbers(str(name), numbers, classes)
        else:
            kind = _kind_of_text(str(name), column, classes)
        if kind:
            found[name] = kind
    return found


def _kind_of_numbers(name: str, values: np.ndarray, classes: np.ndarray | None) -> str | None:
    if _DATE_NAME.fullmatch(name) and (values > _EARLIEST_DAY).any():
        return "dates"
    named_id = bool(_ID_NAME.fullmatch(name))
    first = [value for value in values[:50].tolist() if not math.isnan(value)]
    if any(value % 1 for value in first):  # Settles most columns without a pass over them.
        return None
    if classes is not None and _numbers_items(name, values, classes):
        return "names"
    start = values[:1_000]
    if first and not named_id and 2 * len(np.unique(start)) <= len(start):
        return None
    values = values[~np.isnan(values)].astype(float)
    if not len(values):
        return "empty"
    if (values != np.floor(values)).any():
        return None
    distinct = len(np.unique(values))
    if distinct == len(values) and (named_id or _COUNTER_NAME.fullmatch(name)):
        return "row numbers"
    if named_id and distinct > _FEW_VALUES:
        return "names"
    if _MEASURE_NAME.fullmatch(name):  # One row for each year looks just like a count.
        return None
    return "row numbers" if _counts_rows(values, distinct) else None


def _numbers_items(name: str, values: np.ndarray, classes: np.ndarray) -> bool:
    """Whether numbers such as 1, 1, 2, 2, 2, 3 count items of several rows, each of one class."""
    items = values[-1] - values[0] + 1
    if values[0] != 1 or not _FEW_VALUES < items < len(values) or _MEASURE_NAME.fullmatch(name):
        return False
    counting = np.isin(np.diff(values), (0, 1)).all()
    return bool(counting) and _gives_class_away(values.astype(int) - 1, classes)


def _counts_rows(values: np.ndarray, distinct: int) -> bool:
    """Whether whole numbers number the rows, though shuffled, or with rows removed or repeated."""
    count, span = len(values), np.ptp(values) + 1
    if count < _FEWEST_ROWS or 2 * distinct <= count:
        return False
    steps = np.diff(values)
    if count >= _FEW_VALUES and max(np.mean(steps == 1), np.mean(steps == -1)) > 2 / 3:
        return True
    if distinct < count:
        return False
    # The birthday problem: measurements this dense would repeat, 999 times in 1,000.
    dense = count * (count - 1) / (2 * span) > 7
    return bool(dense or (span == count and values.min() in (0, 1)))


def _kind_of_text(name: str, column: pd.Series, classes: np.ndarray | None) -> str | None:
    codes, values = pd.factorize(column)
    filled = codes >= 0
    count = int(filled.sum())
    if not count:
        return "empty"
    if all(DATE.fullmatch(str(value)) for value in values[:100]):
        return "dates"
    if len(values) == count >= _FEWEST_ROWS:
        return "names"
    if len(values) <= _FEW_VALUES:
        return None
    if 2 * len(values) > count or _ID_NAME.fullmatch(name):
        return "names"
    if classes is not None and _gives_class_away(codes[filled], classes[filled]):
        return "names"
    return None


def _gives_class_away(codes: np.ndarray, classes: np.ndarray) -> bool:
    """Whether a column splits each class into items, as the molecules of a musk table do."""
    sizes = np.bincount(classes)
    if codes.max() + 1 < 2 * np.count_nonzero(sizes):
        return False
    majorities = (
        pd.DataFrame({"code": codes, "class": classes}).value_counts().groupby("code").max()
    )
    # A few mislabelled rows should not turn names into a feature, nor batches of consecutive
    # rows that straddle the end of a class.
    slack = 0.15 if (np.diff(codes) >= 0).all() else 0.05
    return bool(len(codes) - majorities.sum() < slack * (len(codes) - sizes.max()))
