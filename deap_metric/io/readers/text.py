"""Delimited text: its encoding, its delimiter and its quotes."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from itertools import dropwhile, islice

import charset_normalizer
import numpy as np

from deap_metric.io.readers.cells import DATE, LITERAL, MISSING_TEXT, clean, is_number
from deap_metric.io.readers.sources import Source, not_a_table, split_lines

# What spreadsheets write. Left to choose among all encodings, detectors misread short accents.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_CONTROL_CODES = re.compile(rb"[\0-\x08\x0e-\x19]")
# Among equals the first wins: a semicolon in every row is seldom a comma-separated cell's own.
_DELIMITERS = "\t;|, "
_SPLIT_WRONGLY = re.compile(r'[\t;|"]|\D,|,\D|,.*,|\d\s+-?\d')
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_BARE_IN_R = {"NA", "NaN", "Inf", "-Inf", "TRUE", "FALSE", "True", "False"}
_SAMPLE_LINES = 120
_SAMPLE_LENGTH = 30_000


def decode(content: bytes) -> str | None:
    """Return `content` as text, in the first of our encodings in which all of it is valid."""
    # A chunk of one letter turns off the scoring of prose, which a table of numbers would fail.
    match = charset_normalizer.from_bytes(
        content, chunk_size=1, threshold=np.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    return None if match is None else str(match)


def as_utf8(source: Source) -> Source:
    """Return a source whose content is UTF-8 without a byte-order mark."""
    if np.frombuffer(source.content, np.uint8).max(initial=0) > 127:  # ASCII needs no copy.
        original = source.content[:]
        if (text := decode(original)) is None:
            raise not_a_table(source.name)
        if (content := text.encode()) != original:
            source = replace(source, content=content, path=None)
        if len(text) == len(original):  # Only in Windows-1252 is an accent one byte.
            source.notes.append("read as cp1252 (if letters look wrong, save the file as UTF-8)")
    if len(_CONTROL_CODES.findall(source.content[:1_000])) > 20:
        raise not_a_table(source.name)
    return source


def read_text(source: Source, known: Collection[str]) -> Source:
    """Take the delimiter that splits the first lines most evenly, into the plainest cells."""
    sample: list[str] = []
    for line in islice(filter(str.strip, source.lines()), _SAMPLE_LINES):
        if len(sample) > 3 and sum(map(len, sample)) > _SAMPLE_LENGTH:
            break
        sample.append(line)
    # The tab stands for all the delimiters that do not occur, which leave one column.
    text = "".join(sample)
    candidates = [delimiter for delimiter in _DELIMITERS if delimiter in text or delimiter == "\t"]
    # A known name alone on the first line heads one column, whose cells may be "2,5" or "3 kg".
    top, second = (clean(line).strip('"').casefold() for line in [*sample, "", ""][:2])
    names = {name.casefold() for name in known}
    if top in names and names.isdisjoint(re.split(r'\s*["\t;|,]\s*', second) + second.split()):
        candidates = ["\t"]
    source.delimiter = max(candidates, key=lambda delimiter: _fit(sample, delimiter))
    if not source.legacy and '"' in text:
        _honour_quotes(source, text)
    return source


def _honour_quotes(source: Source, sample: str) -> None:
    """In a file that quotes all its text, as R does, a bare NA is a gap and a quoted one a word."""
    lines = _QUOTED.sub(LITERAL, sample).partition('"')[0].splitlines()
    # The first row in which all is quoted is the header. A file may also have none.
    rows = list(split_lines(lines, source.delimiter))
    headed = list(dropwhile(lambda row: len(row) < 2 or set(row) != {LITERAL}, rows))
    rows = headed[1:] or rows
    bare = {cell.strip() for row in rows for cell in row} - {LITERAL, "", *_BARE_IN_R}
    if not all(is_number(cell) or DATE.fullmatch(cell) for cell in bare):
        return
    source.missing = MISSING_TEXT | {"NA"}
    if bare:  # Otherwise the file may quote its numbers too.
        columns = enumerate(map(set, zip(*headed[1:], strict=False)))
        source.quoted = {at for at, column in columns if column - {"NA", ""} == {LITERAL}}
    if source.content.find(b'"NA"') >= 0:
        source.content = source.content[:].replace(b'"NA"', f'"{LITERAL}NA"'.encode())
        source.path = None


def _fit(lines: list[str], delimiter: str) -> float:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows = list(split_lines(lines, delimiter))
    if not rows:
        return 0
    # Later rows count for more, because titles and comments at the top have no delimiter.
    weights = Counter[int]()
    for position, row in enumerate(rows, start=len(rows) // 2 + 1):
        weights[len(row)] += position
    width, weight = weights.most_common(1)[0]
    cells = [cell.strip() for row in rows if len(row) == width for cell in row[:20]][-200:]
    wrong = sum(bool(_SPLIT_WRONGLY.search(cell)) and not is_number(cell) for cell in cells)
    # One column is even under any delimiter, so it must win by more.
    return weight / weights.total() * (1 - wrong / len(cells) / 2) * (1 if width > 1 else 0.6)
