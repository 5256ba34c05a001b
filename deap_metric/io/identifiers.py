"""Columns that say which row this is, rather than what it is like."""

import re

import numpy as np
import pandas as pd

from .cells import DATE

# Each category becomes a feature, so only the commonest are encoded.
MAX_CATEGORIES = 100

_COUNTER_NAME = re.compile(r"(?i:#|n[or]\.?|n°|idx|index|row|case|obs|unnamed: ?\d+)")
_ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|name)|id[ _.-].*|row[ _.]?(names?|no|num|number))|.*[a-z](Id|ID)"
)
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
            kind = _kind_of_numbers(str(name), numbers)
        else:
            kind = _kind_of_text(str(name), column, classes)
        if kind:
            found[name] = kind
    return found


def _kind_of_numbers(name: str, values: np.ndarray) -> str | None:
    named_id = bool(_ID_NAME.fullmatch(name))
    first = [value for value in values[:50].tolist() if value == value]
    if any(value % 1 for value in first) or not (named_id or len(set(first)) == len(first)):
        return None  # That settles most columns without a pass over them.
    values = values[~np.isnan(values)]
    if not len(values):
        return "empty"
    if not (named_id or _all_distinct(values[:2_000])) or (values % 1).any():
        return None
    if not _all_distinct(values):
        return "names" if named_id and len(np.unique(values)) > _FEW_VALUES else None
    if named_id or _COUNTER_NAME.fullmatch(name) or _counts_rows(values.astype(float)):
        return "row numbers"
    return None


def _all_distinct(values: np.ndarray) -> bool:
    return len(np.unique(values)) == len(values)


def _counts_rows(values: np.ndarray) -> bool:
    """Whether distinct whole numbers number the rows, though shuffled or with rows removed."""
    count, span = len(values), np.ptp(values) + 1
    if count < _FEWEST_ROWS:
        return False
    if span == count and values.min() in (0, 1):
        return True
    if count >= _FEW_VALUES and np.mean(np.abs(np.diff(values)) == 1) > 0.5:
        return True
    # The birthday problem: measurements this dense would repeat, 999 times in 1,000.
    return bool(count * (count - 1) / (2 * span) > 7)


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
    # A few mislabelled rows should not turn names into a feature.
    return bool(len(codes) - majorities.sum() < 0.05 * (len(codes) - sizes.max()))
