"""The columns that release 0.1.0 left out. Its unfinished runs resume with the same features."""

import re

import numpy as np
import pandas as pd

from deap_metric.io.identifiers import counts_rows

_ITEM = "row|case|obs|observation|sample|specimen|record|item|patient|subject|participant|customer"
_NUMBER = r"#|n[or]\.?|n[°º]|num|number|idx|index|code|key|serial"
_COUNTER_NAME = re.compile(
    rf"(?i:(({_ITEM}|serial)[ _.-]?)?({_NUMBER})|{_ITEM}|n[°º] ?\w+|unnamed: ?\d+)"
)
_DATE_NAME = re.compile(r"(?i:(.*[ _.-])?(date|datetime|time[ _]?stamp))")
_ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|name)|id[ _.-].*|row[ _.]?(names?|no|num|number))|.*[a-z](Id|ID)"
)
_MEASURE_NAME = re.compile(r"(?i:(.*[ _.-])?(age|year)s?([ _.-].*)?)")
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[^\W\d]{3,9})[-/. ](\d\d|\d{4})"
    r"|[^\W\d]{3,9} \d\d?, \d{4}|(19|20)\d\d-(0\d|1[0-2]))([ T]\d\d?:\d\d.*)?"
)
_FEW_VALUES = 10


def find_legacy_identifiers(features: pd.DataFrame, labels: np.ndarray) -> dict[str, str]:
    """Do what `identifiers.find_identifiers` does, by the rules of release 0.1.0."""
    classes, kinds = pd.factorize(labels)[0], {}
    for name, column in features.items():
        judge = _kind_of_numbers if column.dtype.kind in "biuf" else _kind_of_text
        kinds[name] = judge(name, column, classes) if column.count() else "empty"
    return {name: kind for name, kind in kinds.items() if kind}


def _kind_of_numbers(name: str, column: pd.Series, classes: np.ndarray) -> str | None:
    cells, values = column.to_numpy(float), column.dropna().to_numpy(float)
    named_id, measure = _ID_NAME.fullmatch(name), _MEASURE_NAME.fullmatch(name)
    if _DATE_NAME.fullmatch(name) and (values > 10_000).any():
        return "dates"
    if (values % 1).any():
        return None
    items = cells[0] == 1 and np.isin(np.diff(cells), (0, 1)).all() and not measure
    if items and _FEW_VALUES < cells[-1] < len(cells) and _gives_class_away(cells - 1, classes):
        return "names"
    if not named_id and 2 * len(np.unique(cells[:1_000])) <= len(cells[:1_000]):
        return None
    distinct = len(np.unique(values))
    if distinct == len(values) and (named_id or _COUNTER_NAME.fullmatch(name)):
        return "row numbers"
    if named_id and distinct > _FEW_VALUES:
        return "names"
    return "row numbers" if not measure and counts_rows(values, distinct / len(values)) else None


def _kind_of_text(name: str, column: pd.Series, classes: np.ndarray) -> str | None:
    codes, values = pd.factorize(column)
    filled = codes >= 0
    if all(map(_DATE.fullmatch, values[:100])):
        return "dates"
    if len(values) <= _FEW_VALUES:
        return "names" if len(values) == filled.sum() >= 4 else None
    named = 2 * len(values) > filled.sum() or _ID_NAME.fullmatch(name)
    return "names" if named or _gives_class_away(codes[filled], classes[filled]) else None


def _gives_class_away(codes: np.ndarray, classes: np.ndarray) -> bool:
    sizes = np.bincount(classes)
    majorities = pd.crosstab(codes, classes).max(axis=1)
    slack = 0.15 if (np.diff(codes) >= 0).all() else 0.05
    pure = len(codes) - majorities.sum() < slack * (len(codes) - sizes.max())
    return bool(pure and len(majorities) >= 2 * np.count_nonzero(sizes))
