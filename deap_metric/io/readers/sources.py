"""Files as rows of text cells: delimited text, ARFF and KEEL, and Excel workbooks."""

import csv
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path

import chardet
import clevercsv

from deap_metric.errors import InputError
from deap_metric.io.readers import arff
from deap_metric.wording import quoted

MAX_BYTES = 2_000_000_000
MAX_CELLS = 250_000_000
MAX_COLUMNS = 50_000
MAX_LINE_LENGTH = 2_000_000
# Lower, because each cell of a workbook passes through Python.
MAX_WORKBOOK_BYTES = 500_000_000
MAX_WORKBOOK_CELLS = 25_000_000

# What spreadsheets write. Left to choose among all encodings, detectors misread short accents.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"]
_ENCODING_SAMPLE_BYTES = 200_000
_DIALECT_SAMPLE_LENGTH = 8_000
_LARGEST_COVER_SHEET = 40
_JSON = re.compile(rb'\s*+\[?\s*+\{\s*+"')
_DELIMITERS = ["\t", ";", ",", "|", " "]

Row = tuple[int, list[str]]
"""A line number, counted from 1, and the cells that start on that line."""


@dataclass
class Source:
    """A file whose rows can be read any number of times."""

    path: Path
    size: int
    encoding: str = ""
    delimiter: str = ""
    declared: arff.Declarations | None = None
    sheet_rows: list[Row] | None = None
    notes: list[str] = field(default_factory=list)

    def rows(self) -> Iterator[Row]:
        """Yield the rows that are not blank."""
        rows: Iterable[Row]
        if self.sheet_rows is not None:
            rows = self.sheet_rows
        elif self.declared is not None:
            rows = arff.data_rows(self.lines(), self.path)
        else:
            rows = self._delimited_rows()
        return (row for row in rows if any(map(str.strip, row[1])))

    def lines(self) -> Iterator[str]:
        """Yield the decoded lines of a text file."""
        try:
            with self.path.open(encoding=self.encoding, newline="") as file:
                for line in iter(partial(file.readline, MAX_LINE_LENGTH), ""):
                    if len(line) == MAX_LINE_LENGTH:
                        raise too_large(self.path, MAX_LINE_LENGTH, "characters on a line")
                    yield line
        except UnicodeError as error:
            raise InputError(
                f"{self.path} starts as {self.encoding} text but does not go on so. "
                "Save it again as UTF-8."
            ) from error

    def _delimited_rows(self) -> Iterator[Row]:
        lines = self.lines()
        if self.delimiter == " ":
            lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
        # The added blank line comes back as a row of its own unless an open quote swallows it.
        reader = csv.reader(chain(lines, ["\n"]), delimiter=self.delimiter, skipinitialspace=True)
        pending: Row = (0, [])
        line = 1
        try:
            for cells in reader:
                yield pending
                pending, line = (line, cells), reader.line_num + 1
        except csv.Error:
            pending = (line, ["a cell past the csv module's limit"])
        if pending[1]:
            raise InputError(
                f"{self.path}, line {pending[0]}: a cell does not end. Look for a quotation mark "
                "that is never closed."
            )


def open_source(path: Path) -> Source:
    """Find out what kind of table a file holds."""
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Give the path of a table.")
    size = path.stat().st_size
    if size > MAX_BYTES:
        raise too_large(path, MAX_BYTES, "bytes")
    with path.open("rb") as file:
        start = file.read(_ENCODING_SAMPLE_BYTES)
    if start.startswith(b"PK\x03\x04"):
        return _open_workbook(path)
    encoding = text_encoding(start)
    if encoding is None or _JSON.match(start):
        raise _not_a_table(path)
    source = Source(path, size, "utf-8" if encoding == "ascii" else encoding)
    if "1252" in encoding:
        source.notes.append(f"read as {encoding} (if letters look wrong, save the file as UTF-8)")
    if arff.is_arff(source.lines()):
        source.declared = arff.read_declarations(source.lines(), path)
    else:
        source.delimiter = _delimiter(source.lines())
    return source


def text_encoding(content: bytes) -> str | None:
    """Return the encoding of `content`, or None if it is not text."""
    return chardet.detect(content, include_encodings=_ENCODINGS)["encoding"]


def too_large(path: Path, limit: int, unit: str) -> InputError:
    """Return the refusal of a file past one of the limits."""
    return InputError(
        f"{path} is past the limit of {limit:,} {unit}. Use a sample of its rows or columns."
    )


def no_rows(path: Path) -> InputError:
    """Return the error for a file without data."""
    return InputError(f"{path} has no rows of data. Check that it was saved in full.")


def _not_a_table(path: Path) -> InputError:
    return InputError(
        f"{path} is damaged, or is not a text table, an ARFF file or an .xlsx workbook. "
        "Unpack it, or save it as CSV or .xlsx."
    )


def _delimiter(lines: Iterator[str]) -> str:
    # The end of the sample, because titles and comments at the top have no dialect.
    sample = list(islice(filter(str.strip, lines), 60))[-20:]
    while sum(map(len, sample[1:])) > _DIALECT_SAMPLE_LENGTH // 2:
        del sample[0]
    text = "".join(sample)[:_DIALECT_SAMPLE_LENGTH].replace("\0", "")
    dialect = clevercsv.Detector().detect(text, delimiters=_DELIMITERS)
    return (dialect and dialect.delimiter) or ","


def _open_workbook(path: Path) -> Source:
    import openpyxl  # Slow to import, and most tables are text.

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise too_large(path, MAX_WORKBOOK_BYTES, "bytes once unpacked")
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            best = Source(path, 0, sheet_rows=[])
            for sheet in sheets:
                sheet.reset_dimensions()  # Some programs write a wrong size, which cuts rows off.
                rows = _sheet_rows(sheet.iter_rows(values_only=True), path)
                if _cell_count(rows) > _cell_count(best.sheet_rows):
                    notes = [f"read only the sheet {quoted(sheet.title)}"] * (len(sheets) > 1)
                    best = Source(path, 0, sheet_rows=rows, notes=notes)
                if _cell_count(rows) > _LARGEST_COVER_SHEET:
                    break
    except (InputError, MemoryError):
        raise
    except Exception as error:  # A damaged workbook raises whatever its XML happens to upset.
        raise _not_a_table(path) from error
    return best


def _cell_count(rows: list[Row] | None) -> int:
    return len(rows) * len(rows[0][1]) if rows else 0


def _sheet_rows(values: Iterable[tuple[object, ...]], path: Path) -> list[Row]:
    rows: list[Row] = []
    width = visited = 0
    for line, row in enumerate(values, start=1):
        cells = ["" if value is None else str(value) for value in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append((line, cells))
            width = max(width, len(cells))
        visited += len(row) or 1
        if max(visited, width * len(rows)) > MAX_WORKBOOK_CELLS:
            raise too_large(path, MAX_WORKBOOK_CELLS, "cells in a sheet")
    return [(line, cells + [""] * (width - len(cells))) for line, cells in rows]
