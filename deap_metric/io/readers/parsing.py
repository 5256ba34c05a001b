"""The rows of a table into columns, through pandas' parser.

A regular text file goes to pandas as it is. Anything else is first copied, row by checked row,
into regular CSV: pandas alone would pad short rows and keep blank ones without a word.
"""

import csv
import io
import warnings
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deap_metric.errors import InputError
from deap_metric.io.columns import text_positions
from deap_metric.io.readers.cells import (
    LARGEST_NUMBER,
    MISSING_NUMBER,
    are_plain,
    clean,
    decimal_mark,
    is_number,
)
from deap_metric.io.readers.layout import Layout, may_be_total
from deap_metric.io.readers.sources import Row, Source, no_rows
from deap_metric.wording import counted

_LONGEST_FOOTER = 8
_TAIL_BYTES = 100_000
_WIDE = 200
# Quotes, escapes, comments and sparse rows, which only our own reader understands.
_ARFF_MARKS = "'\"\\%{"
# A file's delimiter shows the habits of whoever saved it, where its numbers do not.
_DECIMAL_BY_DELIMITER = {",": ".", ";": ","}


@dataclass
class Body:
    """The rows of data in a source, of which `sample` holds the first, cleaned."""

    source: Source
    layout: Layout
    sample: list[Row]
    footer_line: int | None = None

    @cached_property
    def sampled_columns(self) -> list[tuple[str, ...]]:
        """The cells of the sample's whole rows, by column."""
        whole = [cells for _, cells in self.sample if len(cells) == self.layout.width]
        return list(zip(*whole, strict=True)) or [()] * self.layout.width

    @cached_property
    def decimal(self) -> str | None:
        """The file's decimal mark, or None if it has commas that could be either mark."""
        cells = list(chain.from_iterable(self.sampled_columns))
        if not (self.source.delimiter and any("," in cell and is_number(cell) for cell in cells)):
            return "."
        return decimal_mark(cells) or _DECIMAL_BY_DELIMITER.get(self.source.delimiter)

    def rows(self) -> Iterator[Row]:
        """Yield the rows of data, each of the right width, and set `footer_line`."""
        footer: list[Row] = []
        for row in islice(self.source.rows(), self.layout.start, None):
            if self._is_footer(row[1]) and len(footer) < _LONGEST_FOOTER:
                footer.append(row)
                continue
            if footer:
                yield from map(self._checked, footer)
                footer.clear()
            yield self._checked(row)
        self.footer_line = footer[0][0] if footer else None

    def line(self, position: int) -> int:
        """Return the line of the file on which a row of data starts."""
        return next(islice(self.rows(), position, None))[0]

    def parse(self, text: Set[int]) -> pd.DataFrame:
        """Return columns, labelled by position, of finite numbers or else of categorical text.

        The columns at the positions in `text` are never numbers.
        """
        decimal = self.decimal or "."
        text = text | {
            at for at, cells in enumerate(self.sampled_columns) if not are_plain(cells, decimal)
        }
        frame = self._parse_as_it_is(text)
        if frame is None:
            frame = self._parse_csv(self._regular_copy(), text, skipinitialspace=True)
        return frame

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

    def _parse_as_it_is(self, text: Set[int]) -> pd.DataFrame | None:
        """Hand pandas the file itself, and return None unless it proves to be regular."""
        source, width = self.source, self.layout.width
        delimiter = "," if source.declared else source.delimiter
        if delimiter in ("", self.decimal) or any(len(c) != width for _, c in self.sample):
            return None
        *above, first = islice(source.lines(), self.sample[0][0])
        # pandas miscounts the lines to skip after an open quote or a bare carriage return.
        if any(line.count('"') % 2 or line.endswith("\r") for line in above):
            return None
        footer, remarks = self._footer()
        file = source.path.read_bytes()[: -len(footer)] if footer else source.path.resolve()
        try:
            frame = self._parse_csv(
                file,
                text,
                sep=r"\s+" if delimiter == " " else delimiter,
                quoting=csv.QUOTE_NONE if source.declared else csv.QUOTE_MINIMAL,
                skipinitialspace=f"{delimiter} " in first,  # It slows the parser.
                encoding=source.encoding,
                skiprows=len(above),
            )
        except (ValueError, OverflowError):
            return None
        outside = "".join(above).count(delimiter) + footer.count(delimiter.encode())
        if not self._is_regular(frame, delimiter, outside):
            return None
        if remarks:
            self.footer_line = _count_byte(source.path, ord("\n")) - remarks.count(b"\n") + 1
        return frame

    def _footer(self) -> tuple[bytes, bytes]:
        """Return what follows a long file's last row of data, and the same from its first remark.

        Both are empty unless the last lines alone show where the data ends.
        """
        source = self.source
        if source.size < 2 * _TAIL_BYTES or source.delimiter in " " or "16" in source.encoding:
            return b"", b""
        with source.path.open("rb") as file:
            file.seek(-_TAIL_BYTES, io.SEEK_END)
            lines = file.readlines()[1:]
        remarks = [len(lines)]
        for at in reversed(range(len(lines))):
            typed = lines[at].decode(source.encoding, "replace").rstrip("\r\n")
            if typed.count('"') % 2 or "\r" in typed or len(remarks) > _LONGEST_FOOTER:
                break
            cells = next(csv.reader([typed], delimiter=source.delimiter, skipinitialspace=True))
            if any(map(str.strip, cells)):
                if not self._is_footer(cells):
                    footer = b"".join(lines[at + 1 :])
                    return footer if footer.strip() else b"", b"".join(lines[remarks[-1] :])
                remarks.append(at)
        return b"", b""

    def _is_regular(self, frame: pd.DataFrame, delimiter: str, outside: int) -> bool:
        """Whether pandas read what `rows` would. `outside` counts delimiters round the table."""
        words = [frame[at] for at in text_positions(frame)]
        if any(may_be_total(clean(str(column.iloc[-1]))) for column in words):
            return False
        spelled = "\n".join(chain.from_iterable(c.cat.categories.tolist() for c in words))
        if ' "' in spelled:  # It may be a quoted cell after a space, left in its quotes.
            return False
        if self.source.declared and any(mark in spelled for mark in _ARFF_MARKS):
            return False
        # Short rows, blank rows and remarks all leave the last column empty.
        suspects = np.flatnonzero(_blank(frame.iloc[:, -1]))
        if not len(suspects):
            return True
        for position in range(1, frame.shape[1] - 1):
            if len(suspects):
                suspects = suspects[_blank(frame[position].iloc[suspects])]
        if len(suspects) or delimiter in f" {spelled}" or "16" in self.source.encoding:
            return False
        expected = outside + len(frame) * (frame.shape[1] - 1)
        return _count_byte(self.source.path, ord(delimiter)) == expected

    def _parse_csv(self, file: Path | bytes, text: Set[int], **dialect: Any) -> pd.DataFrame:
        """Parse, and parse again as text any column that turns out to hold more than numbers."""
        read: Callable[..., pd.DataFrame] = partial(
            _read_csv, file, self.layout.width, decimal=self.decimal or ".", **dialect
        )
        dtypes = {at: _text_dtype(self.sampled_columns[at]) for at in text}
        marks = sorted(MISSING_NUMBER)

        def read_exactly() -> pd.DataFrame:
            by_column = {at: [""] if at in dtypes else marks for at in range(self.layout.width)}
            return read(dtype=dtypes, na_values=by_column)

        if self.layout.width > _WIDE:
            # Here options by column cost pandas most of its time, and they seldom matter.
            frame = read(dtype=dtypes if "object" in dtypes.values() else None, na_values=marks)
            exact = all(_is_whole_text(frame[at]) for at in text)
        else:
            frame, exact = read_exactly(), True
        spoiled = [at for at, column in frame.items() if at not in text and not _is_sound(column)]
        if spoiled or not exact:
            dtypes |= dict.fromkeys(spoiled, "object")
            frame = read_exactly()
        for at in dtypes:
            if not isinstance(frame[at].dtype, pd.CategoricalDtype):
                codes, values = pd.factorize(frame[at].to_numpy())
                frame[at] = pd.Categorical.from_codes(codes, pd.Index(values, dtype=object))
        return frame


def _read_csv(file: Path | bytes, width: int, /, **options: Any) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        frame = pd.read_csv(
            io.BytesIO(file) if isinstance(file, bytes) else file,
            header=None,
            keep_default_na=False,
            compression=None,
            **options,
        )
    if frame.shape[1] != width:
        raise InputError(f"Found {frame.shape[1]} columns instead of {width}. Save the file again.")
    return frame


def _is_whole_text(column: pd.Series) -> bool:
    return not column.hasnans and pd.api.types.infer_dtype(column) in ("string", "categorical")


def _text_dtype(sampled: tuple[str, ...]) -> str:
    """Categories are quickest, but unless one is a plain word, pandas turns 01 into 1."""
    values = {cell.lower() for cell in set(sampled) - MISSING_NUMBER}
    words = filter(str.isalpha, values - {"true", "false", "inf", "infinity", "nan"})
    return "category" if any(words) and 2 * len(values) <= len(sampled) else "object"


def _blank(column: pd.Series) -> np.ndarray:
    blank = column.isna().to_numpy()
    if isinstance(column.dtype, pd.CategoricalDtype):
        spaces = list(filter(str.isspace, column.cat.categories.tolist()))
        return blank | column.isin(spaces).to_numpy() if spaces else blank
    return blank


def _is_sound(column: pd.Series) -> bool:
    if column.dtype.kind != "f":
        return column.dtype.kind in "iu"
    values = column.to_numpy()
    return not (np.fmax.reduce(values) > LARGEST_NUMBER or np.fmin.reduce(values) < -LARGEST_NUMBER)


def _count_byte(path: Path, byte: int) -> int:
    with path.open("rb") as file:
        blocks = iter(partial(file.read, 1 << 18), b"")
        return sum(int(np.count_nonzero(np.frombuffer(b, np.uint8) == byte)) for b in blocks)
