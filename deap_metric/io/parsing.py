"""The rows of a table into columns, through pandas' parser.

A regular text file goes to pandas as it is. Anything else is first copied, row by checked row,
into regular CSV: pandas alone would pad short rows and keep blank ones without a word.
"""

import csv
import io
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import InputError
from .cells import LARGEST_NUMBER, MISSING_NUMBER, clean
from .layout import Layout, may_be_total
from .sources import Row, Source
from .wording import counted

_LONGEST_FOOTER = 8


@dataclass
class Body:
    """The rows of data in a source."""

    source: Source
    layout: Layout
    decimal: str | None
    footer_line: int | None = None

    def rows(self) -> Iterator[Row]:
        """Yield the rows of data, each of the right width, and set `footer_line`."""
        footer: list[Row] = []
        for row in islice(self.source.rows(), self.layout.start, None):
            if self._is_footer(row[1]) and len(footer) < _LONGEST_FOOTER:
                footer.append(row)
                continue
            yield from map(self._checked, footer)
            footer.clear()
            yield self._checked(row)
        self.footer_line = footer[0][0] if footer else None

    def line(self, position: int) -> int:
        """Return the line of the file on which a row of data starts."""
        return next(islice(self.rows(), position, None))[0]

    def parse(self, text: Collection[int], first_line: int | None) -> list[pd.Series]:
        """Return each column as finite numbers, or as categories that hold its text.

        The columns at the positions in `text` are never numbers. `first_line` is where the data
        starts, if the file may be regular.
        """
        columns = self._parse_regular(text, first_line) if first_line else None
        if columns is not None:
            return columns
        copy = self._regular_copy()
        parse = partial(self._read_csv, sep=",", encoding="utf-8")
        columns = parse(io.BytesIO(copy), text)
        if spoiled := _spoiled(columns, text):
            columns = parse(io.BytesIO(copy), {*text, *spoiled})
        return columns

    def _is_footer(self, cells: list[str]) -> bool:
        if self.source.declared or cells[0][:1].isdigit():
            return False
        whole = len(cells) == self.layout.width and cells[0] and cells[-1]
        if whole and not may_be_total(cells[0].strip()):  # Spares most rows the full test.
            return False
        return self.layout.is_footer([clean(cell) for cell in cells])

    def _checked(self, row: Row) -> Row:
        line, cells = row
        width = self.layout.width
        if len(cells) == width:
            return row
        if len(cells) == width + 1 and not cells[-1].strip():
            return line, cells[:width]
        raise InputError(
            f"{self.source.path}, line {line}: {counted(len(cells), 'cell')} where the table has "
            f"{counted(width, 'column')}. Look for a missing or extra separator, or a line that "
            "was cut short; write ? for a missing value."
        )

    def _regular_copy(self) -> bytes:
        copy = io.BytesIO()
        with io.TextIOWrapper(copy, encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(cells for _, cells in self.rows())
            file.flush()
            if not copy.tell():
                raise no_rows(self.source.path)
            return copy.getvalue()

    def _parse_regular(self, text: Collection[int], first_line: int) -> list[pd.Series] | None:
        source = self.source
        try:
            columns = self._read_csv(
                source.path.resolve(),
                text,
                sep=r"\s+" if source.delimiter == " " else source.delimiter,
                encoding=source.encoding,
                skiprows=first_line - 1,
            )
        except (ValueError, OverflowError):
            return None
        if len(columns) != self.layout.width or _spoiled(columns, text):
            return None
        if any(may_be_total(clean(str(columns[at].iloc[-1]))) for at in text):
            return None
        return columns if self._has_whole_rows(columns, text, first_line) else None

    def _has_whole_rows(
        self, columns: list[pd.Series], text: Collection[int], first_line: int
    ) -> bool:
        """Short rows, blank rows and remarks all leave the last column empty."""
        suspects = np.flatnonzero(_blank(columns[-1]))
        if not len(suspects):
            return True
        for column in columns[1:-1]:
            suspects = suspects[_blank(column.iloc[suspects])]
            if not len(suspects):
                break
        delimiter = self.source.delimiter
        if len(suspects) or delimiter == " " or "16" in self.source.encoding:
            return False
        if any(delimiter in "".join(columns[at].cat.categories) for at in text):
            return False
        above = "".join(islice(self.source.lines(), first_line - 1)).count(delimiter)
        expected = above + len(columns[0]) * (len(columns) - 1)
        return _count_byte(self.source.path, ord(delimiter)) == expected

    def _read_csv(
        self, file: Path | io.BytesIO, text: Collection[int], **dialect: object
    ) -> list[pd.Series]:
        missing = sorted(MISSING_NUMBER)
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                file,
                header=None,
                dtype=dict.fromkeys(text, object),
                na_values={at: [""] if at in text else missing for at in range(self.layout.width)},
                keep_default_na=False,
                skipinitialspace=True,
                decimal=self.decimal or ".",
                compression=None,
                **dialect,
            )
        return [_categories(column) if at in text else column for at, column in frame.items()]


def no_rows(path: Path) -> InputError:
    """Return the error for a file without data."""
    return InputError(f"{path} has no rows of data. Check that it was saved in full.")


def _categories(column: pd.Series) -> pd.Series:
    """Asked for categories itself, pandas would turn 01 into 1."""
    codes, values = pd.factorize(column.to_numpy())
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(values, dtype=object)))


def _blank(column: pd.Series) -> np.ndarray:
    blank = column.isna().to_numpy()
    if isinstance(column.dtype, pd.CategoricalDtype):
        spaces = [value for value in column.cat.categories if value.isspace()]
        return blank | column.isin(spaces).to_numpy() if spaces else blank
    return blank


def _spoiled(columns: list[pd.Series], text: Collection[int]) -> list[int]:
    """Return the positions of columns that were expected to be numbers and are not."""
    return [at for at, column in enumerate(columns) if at not in text and not _is_sound(column)]


def _is_sound(column: pd.Series) -> bool:
    if column.dtype.kind != "f":
        return column.dtype.kind in "iu"
    values = column.to_numpy()
    return not (np.fmax.reduce(values) > LARGEST_NUMBER or np.fmin.reduce(values) < -LARGEST_NUMBER)


def _count_byte(path: Path, byte: int) -> int:
    with path.open("rb") as file:
        blocks = iter(partial(file.read, 1 << 18), b"")
        return sum(int(np.count_nonzero(np.frombuffer(b, np.uint8) == byte)) for b in blocks)
