"""Columns that say which row this is, or whose, rather than what it is like.

A header is read as words, and what it names decides first. Values decide where it names nothing.
"""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from deap_metric.io.columns import Features, levels_of, names_of, numbers_of, text_positions
from deap_metric.io.readers.cells import DATE, LABEL_NAMES

# Each category becomes a feature, so only the commonest are encoded.
MAX_CATEGORIES = 100

_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[^\W\d_][^\W\d_A-Z]*|\d+|#")
_ID = "id|ids|uid|uuid|guid|identifier|identification"
_NUMBER = "#|no|nr|nbr|nº|num|number|numero|número|code|key|serial|ref|reference|accession"
_SUBJECT = (
    "subject|u?subj|patient|participant|proband|speaker|signer|writer|person|individual|volunteer"
    "|respondent|donor|user|customer|client|student|molecule|sujeto|paciente"
)
# These are subjects only beside a word such as "id". Alone, "animal" is a species.
_COUNTED_SUBJECT = (
    "animal|mouse|rat|cow|pig|dog|bird|child|infant|family|household|lesion|player|athlete|driver"
    "|employee|worker|pat|pt|sub"
)
_SAMPLE = "sample|specimen|case"
_ROW = "row|obs|observation|record|item|instance|entry|order|job|invoice|ticket|transaction|account"
# What a header names, tried in this order on its words in lower case, with spaces between.
_HEADERS = {
    "unnamed": r"column \d+",
    "measure": (
        r"(.* )?(age|years?|rank(s|ed|ing)?|percentile|to date)( .*)?|(.* )?(place|position)"
        r"|(number|num|no|n) of .*|(.* )?(total|mean|average|max|min) (.* )?number"
        r"|(.* )?(reynolds|mach|atomic|mass|copy|wave|octane|cell|particle) number"
    ),
    "date": (
        r"(.* )?((?!candi|man|up|vali)\w*date|datetime|time ?stamp|dob|fecha|datum)( .*)?"
        r"|\w{3,}ed (at|on)"
    ),
    "bare_id": "id",
    "subject": (
        rf"(({_ID}|study|test) )?({_SUBJECT})( s)? ?({_ID}|{_NUMBER}|name|index)?( ({_NUMBER}))?"
        rf"|(.* )?({_SUBJECT}|{_COUNTED_SUBJECT}) ?({_ID})( .*)?"
        rf"|({_COUNTED_SUBJECT}) ?({_NUMBER})|[ps]id"
    ),
    "sample": rf"({_SAMPLE}) ?({_ID}|{_NUMBER}|names?|index|idx)?",
    "id": rf"(.* )?({_ID})( ({_NUMBER}))?|id .*|name",
    "serial": (
        rf"(.* )?({_NUMBER})( \d+)?|(nº|serial|({_SAMPLE}) ({_NUMBER})) .*|unnamed \d+"
        rf"|s n|pk|mrn|ssn|isbn|barcode|(tele)?phone"
        rf"|(({_ROW}) ?)?({_ID}|{_NUMBER}|names?|index|idx)?"
    ),
}
_IDENTIFYING = ("bare_id", "subject", "sample", "id", "serial")
_HEADER = re.compile("|".join(f"(?P<{kind}>{words})" for kind, words in _HEADERS.items()))
_EARLIEST_DAY = 10_000  # As a spreadsheet's day number. Less is a day of the month or year.
_FIRST_CALENDAR_DAY = 19_000_101
_FEW_VALUES = 10
_FEWEST_ROWS = 4
_FEWEST_SUBJECTS = 5
_HEAD_ROWS = 200
# The birthday problem: n measurements among fewer than n² / 14 values repeat, 999 times in 1,000.
_BIRTHDAY = 14
SORTED_SERIALS = "sorted like serial numbers"
_NAMES_NOTHING = re.compile(r"((column|col|x|v|var|feature) )?\d+")


def find_identifiers(
    features: Features, targets: np.ndarray | None = None, declared: Collection[str] = ()
) -> dict[str, str]:
    """Find the columns that should not be features.

    Parameters
    ----------
    features : pandas.DataFrame or ndarray
        The candidate columns.
    targets : ndarray, optional
        Each row's class as an integer from zero, or its number to predict as a float. Classes
        expose unnamed serial numbers that give them away. They also expose subjects without a
        telling header, but not in an array, where those cannot be told from an axis of a grid.
    declared : collection of str
        The columns that their file or frame declares to be categories.

    Returns
    -------
    dict
        For each such column, what it holds: "row numbers", "names", "subjects", "dates",
        "empty" or `SORTED_SERIALS`.
    """
    names, bare = names_of(features), isinstance(features, np.ndarray)
    headers = ["unnamed"] * len(names) if bare else list(map(_read_header, names))
    text = set(text_positions(features))
    # Most columns are cleared at once, from their first rows, so that wide tables cost little.
    suspects = _may_count_rows(numbers_of(features[:_HEAD_ROWS], text), len(features))
    suspects |= np.isin(headers, ["date", *_IDENTIFYING])
    kinds = {}
    for at in np.flatnonzero(suspects).tolist():
        column = pd.Series(features[:, at]) if bare else features.iloc[:, at]
        kind = _kind(column, headers[at], names[at] in declared)
        if not kind and targets is not None and targets.dtype.kind != "f":
            if _NAMES_NOTHING.fullmatch(_words(names[at])) and _rises_with(column, targets):
                kind = SORTED_SERIALS
            elif not bare and _splits_classes(column, headers[at], targets):
                kind = "subjects"
        kinds[at] = kind
    # Counts with no header to mark them are measurements if they are all there is, and ranks if
    # there are many. In a tiny array they are as likely to be an example's small numbers.
    counts = [at for at in kinds if kinds[at] == "row numbers" and headers[at] in ("", "unnamed")]
    if len(counts) > min(2, len(names) - 1) or (bare and len(features) < 2 * _FEW_VALUES):
        kinds |= dict.fromkeys(counts)
    # Of several such columns, or one with no other beside it, some must be measurements.
    serials = [at for at in kinds if kinds[at] == SORTED_SERIALS]
    if len(serials) > min(1, len(names) - 1):
        kinds |= dict.fromkeys(serials)
    return {names[at]: kind for at, kind in kinds.items() if kind}


def identifier_kind(name: str, values: np.ndarray) -> str | None:
    """Return what `find_identifiers` would say of a column of numbers that stood among others."""
    return _kind(pd.Series(values), _read_header(name), declared=False)


def names_identifier(name: str) -> bool:
    """Whether a header names serial numbers, subjects or dates, as ``invoice_no`` does."""
    return _read_header(name) in ("date", *_IDENTIFYING)


def names_label(name: str) -> bool:
    """Whether a header says no more than class, label or target, as ``class_label`` does."""
    words = _words(name)
    return bool(words) and LABEL_NAMES.issuperset(words.split())


def _words(name: str) -> str:
    return " ".join(_WORD.findall(name[:200].replace("°", "º"))).lower()


def _read_header(name: str) -> str:
    """Return what a header such as ``job_number`` or ``sampleDate`` names, if anything."""
    words = _words(name)
    match = _HEADER.fullmatch(words) if words else None
    return str(match.lastgroup) if match else ""


@np.errstate(over="ignore", invalid="ignore")
def _may_count_rows(head: np.ndarray, rows: int) -> np.ndarray:
    """Return the columns whose first rows could count rows, subjects or days, or hold no number."""
    suspects = ~(head[:50] % 1 > 0).any(axis=0)
    whole, head = suspects.copy(), head[:, suspects]
    steps, ordered = np.diff(head, axis=0), np.sort(head, axis=0)
    repeats = (ordered[1:] == ordered[:-1]).sum(axis=0)
    stepping = 2 * (np.abs(steps) == 1).sum(axis=0) > len(head)
    dense = (repeats == 0) & ~(np.fmax.reduce(head) - ordered[0] > rows + rows**2 / _BIRTHDAY)
    items = (head[0] == 1) & ((steps == 0) | (steps == 1)).all(axis=0)
    dated = ordered[0] >= _FIRST_CALENDAR_DAY
    suspects[suspects] = (stepping & (2 * repeats < len(head))) | dense | items | dated
    suspects[whole] |= _mostly_sorted(head)
    return suspects


def _kind(column: pd.Series, header: str, declared: bool) -> str | None:
    filled = column.dropna() if column.hasnans else column
    if not len(filled):
        return "empty"
    numeric = column.dtype.kind in "biuf"
    values = filled.to_numpy(dtype=float) if numeric else np.empty(0)
    if header == "date" and (values > _EARLIEST_DAY).any():
        return "dates"
    if (values != np.floor(values)).any() or np.isinf(values).any():
        return None
    if len(values) > _FEW_VALUES and _are_moments(values):
        return "dates"
    levels = levels_of(filled)
    many, share = len(levels) > _FEW_VALUES, len(levels) / len(filled)
    spelled = list(map(str, levels[:100]))
    with_digits = all(re.search(r"\d", value) for value in spelled)
    # A few short values under such a header are months or weeks, coded as categories.
    dated = header == "date" and with_digits and (many or min(map(len, spelled)) > 5)
    if not numeric and (dated or all(map(DATE.fullmatch, spelled))):
        return "dates"
    # A file may repeat a few serial numbers by mistake, but a patient who repeats is one patient.
    unrepeated = share == 1 or (many and share > 0.9 and header != "subject")
    if unrepeated and header in _IDENTIFYING:
        return "row numbers" if numeric else "names"
    # A few words under "student" are more likely "no", "part-time" and "full-time".
    fewest = 3 if with_digits and header == "subject" else _FEWEST_SUBJECTS
    if (header in ("subject", "bare_id") and len(levels) >= fewest) or (
        header == "sample" and many
    ):
        return "subjects"
    if header == "id" and many:
        return "names"
    if numeric:
        return "row numbers" if header != "measure" and counts_rows(values, share) else None
    mostly_different = many and share > (0.95 if declared else 0.5)
    return "names" if mostly_different or (share == 1 and len(filled) >= _FEWEST_ROWS) else None


def _are_moments(values: np.ndarray) -> bool:
    """Whether whole numbers are days written as 20240131, or rising seconds since 1970."""
    if values.min() >= _FIRST_CALENDAR_DAY and values.max() < 21_000_101:
        spelled = np.unique(values).astype(int).astype(str)
        days = pd.to_datetime(spelled, format="%Y%m%d", errors="coerce")
        return len(days) > 2 and not days.hasnans
    return bool(1e9 < values[0] < values[-1] < 2.2e9 and (np.diff(values) >= 0).all())


def counts_rows(values: np.ndarray, share: float) -> bool:
    """Whether whole numbers number the rows, though shuffled, or with rows removed or repeated."""
    count, span = len(values), np.ptp(values) + 1
    if count < _FEWEST_ROWS or share <= 0.5:
        return False
    steps = np.diff(values)
    if count >= _FEW_VALUES and max(np.mean(steps == 1), np.mean(steps == -1)) > 2 / 3:
        return True
    dense = count * (count - 1) > _BIRTHDAY * span
    return bool(share == 1 and (dense or (span == count and values.min() in (0, 1))))


def _mostly_sorted(values: np.ndarray) -> np.ndarray:
    """Whether numbers nearly always rise, or fall, as they do if each class starts them anew."""
    steps = np.diff(values, axis=0)
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    return np.maximum(rises, falls) > 0.85 * np.count_nonzero(~np.isnan(steps), axis=0)


def _rises_with(column: pd.Series, classes: np.ndarray) -> bool:
    """Whether sorted, scattered whole numbers give each class a range of its own, with no stray.

    A measurement has some noise, and an experiment's sweep has even steps or ratios.
    """
    if column.dtype.kind not in "iuf":
        return False
    known = column.notna().to_numpy()
    values, classes = column[known].to_numpy(dtype=float), classes[known]
    if len(values) < 2 * _FEW_VALUES or not np.isfinite(values).all() or (values % 1).any():
        return False
    order = np.argsort(values, kind="stable")
    steps = np.diff(values[order])
    if not _mostly_sorted(values) or np.mean(steps == 0) >= 0.1:
        return False
    scattered = np.median(np.abs(np.diff(steps))) > np.median(steps) / 4
    return bool(scattered and np.count_nonzero(np.diff(classes[order])) < len(np.unique(classes)))


def _splits_classes(column: pd.Series, header: str, classes: np.ndarray) -> bool:
    """Whether runs of rows split each class into items, as the molecules of a musk table do."""
    codes, levels = pd.factorize(column)
    if column.dtype.kind in "iuf" and len(levels) > 0.8 * len(codes):
        return False  # Sorted numbers that hardly repeat make no runs.
    # Under a header it may be an ordinary category, unless the runs are short and numbered.
    if header != "unnamed":
        numbered = all(isinstance(level, str) and level[-1:].isdigit() for level in levels)
        if not numbered or len(codes) >= _FEW_VALUES * len(levels):
            return False
    sizes = np.bincount(classes)
    if codes.max() < max(_FEW_VALUES, 2 * len(sizes) - 1) or (np.diff(codes) < 0).any():
        return False
    # A few mislabelled rows should not hide them, nor items that straddle the end of a class.
    pairs = pd.DataFrame({"sample": codes, "class": classes})
    strays = len(codes) - pairs.value_counts().groupby("sample").max().sum()
    return bool(strays < 0.15 * (len(codes) - sizes.max()))
