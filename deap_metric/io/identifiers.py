"""Columns that say which row this is, rather than what it is like."""

import re

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from deap_metric.io.columns import Features, names_of, numbers_of, text_positions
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
_TELLING_NAME = re.compile("|".join(p.pattern for p in (_COUNTER_NAME, _DATE_NAME, _ID_NAME)))
_MEASURE_NAME = re.compile(r"(.*[ _.-])?(age|year)s?([ _.-].*)?", re.IGNORECASE)
_EARLIEST_DAY = 10_000  # As a spreadsheet's day number. Less is a day of the month or year.
_FEW_VALUES = 10
_FEWEST_ROWS = 4
_HEAD_ROWS = 200


def find_identifiers(features: Features, labels: ArrayLike | None = None) -> dict[str, str]:
    """Find the columns that should not be features.

    Parameters
    ----------
    features : pandas.DataFrame or ndarray
        The candidate columns.
    labels : array, optional
        The class of each row. With it, names that repeat are found too, but not in an array of
        numbers, where they cannot be told from an axis of a grid.

    Returns
    -------
    dict
        For each such column, what it holds: "row numbers", "names", "dates" or "empty".
    """
    names, bare = names_of(features), isinstance(features, np.ndarray)
    classes = None if labels is None or bare else pd.factorize(pd.Series(labels))[0]
    text = text_positions(features)
    kinds = {at: _kind_of_text(names[at], features.iloc[:, at], classes) for at in text}
    telling = np.array([bool(_TELLING_NAME.fullmatch(name)) for name in names], dtype=bool)
    suspects = telling | _may_count_rows(numbers_of(features[:_HEAD_ROWS], text), len(features))
    for at in set(np.flatnonzero(suspects).tolist()).difference(text):
        kinds[at] = _kind_of_numbers(
            names[at], numbers_of(features.take([at], axis=1))[:, 0], classes
        )
    # Counts with no header to mark them are measurements if they are all there is, and ranks if
    # there are many. In a tiny array they are as likely to be an example's small numbers.
    counts = [at for at, kind in kinds.items() if kind == "row numbers" and not telling[at]]
    if len(counts) > min(2, len(names) - 1) or (bare and len(features) < 2 * _FEW_VALUES):
        kinds |= dict.fromkeys(counts)
    return {names[at]: kind for at, kind in sorted(kinds.items()) if kind}


@np.errstate(over="ignore", invalid="ignore")
def _may_count_rows(head: np.ndarray, rows: int) -> np.ndarray:
    """Clear most columns at once, from their first rows, so that wide tables cost little."""
    suspects = ~(head[:50] % 1 > 0).any(axis=0)
    head = head[:, suspects]
    steps, ordered = np.diff(head, axis=0), np.sort(head, axis=0)
    repeats = (ordered[1:] == ordered[:-1]).sum(axis=0)
    stepping = 2 * (np.abs(steps) == 1).sum(axis=0) > len(head)
    dense = (repeats == 0) & ~(np.fmax.reduce(head) - ordered[0] > rows + rows**2 / 14)
    items = (head[0] == 1) & ((steps == 0) | (steps == 1)).all(axis=0)
    suspects[suspects] = (stepping & (2 * repeats < len(head))) | dense | items
    return suspects


def _kind_of_numbers(name: str, values: np.ndarray, classes: np.ndarray | None) -> str | None:
    if _DATE_NAME.fullmatch(name) and (values > _EARLIEST_DAY).any():
        return "dates"
    named_id = bool(_ID_NAME.fullmatch(name))
    if classes is not None and _numbers_items(name, values, classes):
        return "names"
    values = values[~np.isnan(values)].astype(float)
    if not len(values):
        return "empty"
    if (values != np.floor(values)).any() or np.isinf(values).any():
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
