"""What a cell holds: nothing, a number in one of its spellings, or text."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence

import numpy as np

MISSING_TEXT = frozenset({"", "?", "<null>"})
# Among words these stay words: NA is also Namibia, and None is also a category.
MISSING_NUMBER = MISSING_TEXT | {
    *("NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "None")
}
TRUTHS = {"true": "1", "false": "0"}
LABEL_NAMES = frozenset({"class", "label", "target"})
# A reader puts this invisible letter before a cell that its file quotes, and so means as a word.
LITERAL = "\u2060"
UNSAVED_FORMULA = "=(no saved value)"
# Distances square their terms, and 1e154 squared is past the range of a float.
LARGEST_NUMBER = 1e150
_DAY, _MONTH = r"(0?[1-9]|[12]\d|3[01])", "(0?[1-9]|1[0-2])"
_ENGLISH_MONTH = (
    "(jan|feb)(r?uary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|oct(ober)?"
    "|(sept?|nov|dec)(ember)?"
)
DATE = re.compile(
    rf"""((mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?(
        \d{{4}}[-/.]({_MONTH}|{_ENGLISH_MONTH})[-/.]{_DAY}         # 2024-01-31
      | {_DAY}[-/.\ ]({_DAY}|[^\W\d]{{3,9}})[-/.\ ](\d\d|\d{{4}})  # 31/01/24, 31 ene 2024
      | [^\W\d]{{3,9}}\ {_DAY},\ \d{{4}}                           # Jan 31, 2024
      | {_DAY}?({_ENGLISH_MONTH})[-\ ]?(\d\d|\d{{4}})              # Jan-24, 31JAN2024
      | (19|20)\d\d-(0\d|1[0-2]) | (0\d|1[0-2])/(19|20)\d\d        # 2024-01, 01/2024
    )([\ T]\d\d?:\d\d.*)?""",
    re.IGNORECASE | re.VERBOSE,
)

FEW_LEVELS = 15
_PADDING = " \t\r\n\f\v\0\x1a\xa0\u200b\u202f\u3000\ufeff"
_GAPS = " '’\xa0\u202f"


def _spelling(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}{_GAPS}]\d{{3}})+)"
    return re.compile(rf"[-+−]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?")


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_PLAIN = {
    mark: re.compile(rf"[-+]?(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?", re.ASCII)
    for mark in ".,"
}
_TO_PYTHON = {
    ".": str.maketrans("−", "-", "," + _GAPS),
    ",": str.maketrans("−,", "-.", "." + _GAPS),
}
# Other letters need a space or a fraction before them: "2nd" and "4door" are categories.
_COMMON_UNITS = "[kmµ]?g|[kcmµn]?m|m[lLs]|cc|lbs?|oz|ft|min|hp|k?W|[kMGT]B|[kMG]?Hz"
_WITH_UNIT = (
    r"(?P<sign>[%s]?)(?P<before>[$€£¥]?)\s?(?P<number>-?\d(?:[\d.,\s]{0,30}\d)?)"
    r"(?P<after>\s?[%%$€£¥]|\s?°[CF]?|\s[^\W\d][\w/]{0,7}|(?:(?<=[.,]\d)|(?<=[.,]\d\d))[a-z]+|%s)"
)
_SEVERAL_NUMBERS = re.compile(r"-?\d[\d.,]*(?:[\s;]+-?\d[\d.,]*)+")


def clean(cell: str) -> str:
    """Remove the differences that nobody can see: padding, and how accents are composed."""
    return unicodedata.normalize("NFC", cell.strip(_PADDING))


def is_number(cell: str) -> bool:
    """Whether a cleaned cell is a number, with either decimal mark."""
    return bool(_SPELLINGS["."].fullmatch(cell) or _SPELLINGS[","].fullmatch(cell))


def is_word(cell: str) -> bool:
    """Whether a cleaned cell is neither a number nor a mark for a missing one."""
    return cell not in MISSING_NUMBER and not is_number(cell)


def are_plain(cells: Sequence[str], marks: Iterable[str]) -> bool:
    """Whether cleaned cells are all missing, or simple numbers under each decimal mark given."""
    filled = set(cells) - MISSING_NUMBER
    return all(all(map(_PLAIN[mark].fullmatch, filled)) for mark in marks)


def to_number(cell: str, decimal: str) -> float:
    """Return the value of a cleaned cell, or NaN if it is no number with this decimal mark."""
    if not _SPELLINGS[decimal].fullmatch(cell):
        return np.nan
    return float(cell.translate(_TO_PYTHON[decimal]))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark that most cells prove: ``1,5`` is proof and ``1,500`` is not."""
    fits = Counter(mark for cell in cells for mark in ".," if _SPELLINGS[mark].fullmatch(cell))
    return None if fits["."] == fits[","] else max(".,", key=lambda mark: fits[mark])


def number_or_text(cell: str) -> str | float:
    """Return a cleaned cell's value if it is a number, with either decimal mark, or else itself."""
    return to_number(cell, decimal_mark([cell]) or ".") if is_number(cell) else cell


def spelling_key(cell: str) -> str | float:
    """Return what two spellings of a value share, as ``Yes`` and ``yes.`` or ``1`` and ``1.0``."""
    if is_number(cell):
        return number_or_text(cell)
    return unicodedata.normalize("NFKC", cell).casefold().rstrip(".")


def counterparts(
    wanted: Iterable[str], offered: Collection[str], key: Callable[[str], Hashable]
) -> dict[str, str]:
    """Pair each wanted string with itself, or else with the only spare one that has its key."""
    wanted, exact = list(wanted), set(offered)
    spare = defaultdict(list)
    for value in exact.difference(wanted):
        spare[key(value)].append(value)
    pairs = {}
    for value in wanted:
        if value in exact:
            pairs[value] = value
        elif len(spare[key(value)]) == 1:
            pairs[value] = spare[key(value)].pop()
    return pairs


def holds_numbers(values: Sequence[str], counts: np.ndarray) -> bool:
    """Whether a column with these distinct values, this often, was meant to be numeric.

    It was if most of it is numbers, so that a typo is an error and not a new category. A few
    levels whose words are all common, such as 2, 3, 4 and "more", are categories.
    """
    filled = np.array([value not in MISSING_NUMBER for value in values], dtype=bool)
    numeric = np.array([_resembles_number(value) for value in values], dtype=bool)
    words = filled & ~numeric
    if not words.any():
        return True
    common = counts[words].min() >= max(3, 0.05 * counts[filled].sum())
    if common and filled.sum() <= FEW_LEVELS:
        return False
    return bool(numeric.sum() > words.sum() or counts[numeric].sum() >= counts[words].sum())


def _resembles_number(cell: str) -> bool:
    """Several numbers in one cell mean a wrong separator, which should not pass for text."""
    return is_number(cell) or bool(_SEVERAL_NUMBERS.fullmatch(cell) and not DATE.fullmatch(cell))


def without_unit(values: Sequence[str], legacy: bool = False) -> tuple[list[str], str]:
    """Remove a unit that most values share, as in ``12%``, ``$5`` or ``3 cm``; return it too.

    With `legacy`, ``+12%`` and ``72kg`` stay text, as they did in release 0.1.0.
    """
    signs, attached = ("-", "") if legacy else ("-+", f"{_COMMON_UNITS}|")
    pattern = re.compile(_WITH_UNIT % (signs, attached))
    matches = list(map(pattern.fullmatch, values))
    units = [match["before"] + match["after"].strip() if match else None for match in matches]
    usual, count = (Counter(filter(None, units)).most_common(1) or [("", 0)])[0]
    if not usual or 2 * count <= sum(value not in MISSING_NUMBER for value in values):
        return list(values), ""
    bare = [
        match["sign"] + match["number"] if match and unit == usual else value
        for value, match, unit in zip(values, matches, units, strict=True)
    ]
    return bare, usual


def are_truths(values: Iterable[str]) -> bool:
    """Whether cleaned cells are all true, false or missing."""
    return all(value.lower() in TRUTHS or value in MISSING_NUMBER for value in values)


def to_numbers(
    values: Sequence[str], unit: str, usual_decimal: str | None, typed: bool = False
) -> tuple[np.ndarray, dict[int, str]]:
    """Convert a column's distinct values, and say by position what is wrong with any of them.

    `values` and `unit` are as `without_unit` returns them. `usual_decimal` is the file's decimal
    mark, for a column that does not prove its own. With `typed`, values in Python's spelling are a
    workbook's numbers, whatever mark its text has.
    """
    if are_truths(values):
        values = [TRUTHS.get(value.lower(), value) for value in values]
    exact = set(filter(_PLAIN["."].fullmatch, values)) if typed else set()
    decimal = decimal_mark(set(values) - exact) or usual_decimal
    numbers = [to_number(value, "." if value in exact else decimal or ".") for value in values]
    problems = {}
    for position, (value, number) in enumerate(zip(values, numbers, strict=True)):
        if abs(number) > LARGEST_NUMBER:
            problems[position] = f"is beyond ±{LARGEST_NUMBER:g}"
        elif math.isnan(number) and is_number(value):
            problems[position] = "does not have the decimal mark of the other numbers"
        elif math.isnan(number) and without_unit([value])[1]:
            problems[position] = "is not a number, or has a unit that other cells do not share"
        elif math.isnan(number) and value not in MISSING_NUMBER:
            problems[position] = "is not a number"
        elif decimal is None and "," in value:
            problems[position] = "has a comma that may mark either decimals or thousands"
    # A workbook stores 12% as 0.12, and its CSV export must be the same table.
    return np.array(numbers) / (100 if unit == "%" else 1), problems
