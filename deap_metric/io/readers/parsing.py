"""The rows of a table into columns, through pandas' parser.

pandas pads short rows without a word. So where its result could hide one, the delimiters are
counted, and if they do not add up, the rows are checked in Python and parsed from a copy.
"""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from deap_metric.errors import InputError
from deap_metric.io.readers import cells
from deap_metric.io.readers.outline import Cells
from deap_metric.io.readers.sources import Source, from_rows, no_rows, split_lines
from deap_metric.wording import counted

_LONGEST_FOOTER = 8
_TAIL_BYTES = 100_000
_WIDE = 200
# Before 3.1, pandas' quick parser drops digits, and reads 0.00000000000000000123 as 0.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}
# A file's delimiter shows the habits of whoever saved it, where its numbers do not.
_DECIMAL_BY_DELIMITER = {",": ".", ";": ","}


@dataclass
class Body:
    """The rows of data in a source.

    Attributes
    ----------
    width : int
    above : list of str
        The lines above the data.
    sample : list of list of str
        The first rows that are not blank, cleaned.
    every_row : bool
        Whether a row of empty cells is a row.
    """

    source: Source
    width: int
    above: list[str]
    sample: list[list[str]]
    every_row: bool = False

    def __post_init__(self) -> None:
        self._start, self._end = len("".join(self.above).encode()), len(self.source.content)

    @cached_property
    def sampled_columns(self) -> list[tuple[str, ...]]:
        """The cells of the sample's whole rows, by column."""
        whole = [row for row in self.sample if len(row) == self.width]
        return list(zip(*whole, strict=True)) or [()] * self.width

    @cached_property
    def decimal(self) -> str | None:
        """The file's decimal mark, or None if it has commas that could be either mark."""
        source, columns = self.source, enumerate(self.sampled_columns)
        sampled = [cell for at, column in columns if at not in source.typed for cell in column]
        only_points = source.converted and (source.declared or source.legacy)
        if only_points or not any("," in c and cells.is_number(c) for c in sampled):
            return "."
        return cells.decimal_mark(sampled) or _DECIMAL_BY_DELIMITER.get(source.delimiter)

    def cut_footer(self, is_footer: Callable[[list[str], Iterable[Cells]], bool]) -> int | None:
        """End the data above any last rows that are totals or remarks, and return their line."""
        start = max(self._start, self._end - _TAIL_BYTES)
        lines = self.source.content[start : self._end].splitlines(keepends=True)
        if start > self._start:  # The tail may begin inside a line.
            del lines[0]
        end, remarks = self._end, list[int]()
        while lines:
            row = self._split(line := lines.pop())
            above = chain(self.sample, map(self._split, lines[-len(self.sample) :]))
            # A line with an odd quote begins or ends inside a cell.
            if line.count(b'"') % 2 or len(remarks) == _LONGEST_FOOTER:
                break
            if self._is_row(row) and not is_footer(row, above):
                break
            end -= len(line)
            if any(row):
                remarks.append(end)
        # Blank lines do pandas no harm, and cutting them off would cost a copy.
        if self.source.content[end : self._end].strip():
            self._end = end
        if not remarks:
            return None
        return (self._count(b"\n", 0, remarks[-1]) or self._count(b"\r", 0, remarks[-1])) + 1

    def line(self, position: int) -> int:
        """Return the line of the file on which a row of data starts."""
        if self.source.frame is not None:
            return position + 1
        return next(islice(self._rows(), position, None))[0]

    def parse(self, text: Set[int]) -> pd.DataFrame:
        """Return columns, labelled by position, of finite numbers or else of categorical text.

        The columns at the positions in `text` are never numbers.
        """
        if self.source.frame is not None:
            columns = enumerate(column for _, column in self.source.frame.items())
            return pd.DataFrame({at: _plain(column, at in text) for at, column in columns})
        delimiter = self.source.delimiter
        decimal = "." if self.decimal in (None, delimiter) else str(self.decimal)
        sampled = enumerate(self.sampled_columns)
        # Between commas pandas takes every point for a decimal one, though the file's may be ",".
        marks = {decimal} if self.source.legacy else {decimal, self.decimal or "."}
        text = text | {at for at, column in sampled if not cells.are_plain(column, marks)}
        # Each cell takes a byte. Padded to a wide table's width, short lines could fill the memory.
        lines = self._count(b"\n", self._start, self._end) if self.width > _WIDE else 0
        if len(self.sample[0]) == self.width and lines * self.width <= 2 * len(self.source.content):
            with suppress(ValueError, OverflowError):
                frame = self._typed_read(text, decimal)
                if len(frame) and self._is_regular(frame):
                    return frame
        copy = from_rows(self.source.name, (row for _, row in self._rows()))
        if not copy.content:
            raise no_rows(copy.name)
        return Body(copy, self.width, [], self.sample)._typed_read(text, decimal)

    def _split(self, line: bytes) -> list[str]:
        return list(map(cells.clean, next(split_lines([line.decode()], self.source.delimiter))))

    def _is_row(self, row: list[str]) -> bool:
        return any(map(str.strip, row)) or (self.every_row and len(row) == self.width)

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the rows of data, each of the right width."""
        data = self.source.content[self._start : self._end].rstrip(b"\r\n")
        lines = Source(self.source.name, data).lines()
        for line, _, row in self.source.rows(lines, len(self.above) + 1):
            row = row or [""]  # In a table of one column, a blank line is an empty cell.
            if len(row) == self.width + 1 and not row[-1].strip():
                row.pop()
            if not self._is_row(row):
                continue
            if len(row) != self.width:
                raise InputError(
                    f"{self.source.name}, line {line}: {counted(len(row), 'cell')} where the table "
                    f"has {counted(self.width, 'column')}. Look for a missing or extra separator, "
                    "or a line that was cut short; write ? for a missing value."
                )
            yield line, row

    def _is_regular(self, frame: pd.DataFrame) -> bool:
        """Tell whether pandas is sure to have read what `_rows` would."""
        text = frame.select_dtypes("category")
        spelled = "\n".join(word for at in text for word in text[at].cat.categories.tolist())
        delimiter = self.source.delimiter
        # After a space, pandas leaves a quoted cell in its quotes. A first row that is too long
        # becomes its index. It skips blank lines, which in a table of one column are cells.
        if ' "' in spelled or not isinstance(frame.index, pd.RangeIndex) or self.width == 1:
            return False
        blank = np.flatnonzero(_blank(frame.iloc[:, -1]))  # Short rows leave the last column empty.
        if not len(blank):
            return True
        delimiters = self._count(delimiter.encode(), self._start, self._end)
        countable = delimiter != " " and delimiter not in spelled
        if not countable or delimiters != len(frame) * (self.width - 1):
            return False
        for _, column in frame.items():
            blank = blank[_blank(column.iloc[blank])] if len(blank) else blank
        # What is left are rows of empty cells, or of marks such as "?", which look the same here.
        return self.every_row or not len(blank)

    def _count(self, byte: bytes, start: int, end: int) -> int:
        content = np.frombuffer(self.source.content, np.uint8)[start:end]
        blocks = np.array_split(content, 1 + (len(content) >> 18))
        return sum(int(np.count_nonzero(block == ord(byte))) for block in blocks)

    def _typed_read(self, text: Set[int], decimal: str) -> pd.DataFrame:
        """Parse, and parse again as text any column that turns out to hold more than numbers."""
        dtypes = {at: _text_dtype(self.sampled_columns[at]) for at in text}
        # In a wide table, options by column cost pandas most of its time, and they seldom matter.
        by_column = self.width <= _WIDE
        frame = self._read_csv(dtypes, decimal, by_column=by_column)
        spoiled = [at for at, column in frame.items() if at not in text and not _is_sound(column)]
        if spoiled or not (by_column or all(_is_whole_text(frame[at]) for at in text)):
            dtypes |= dict.fromkeys(spoiled, "object")
            frame = self._read_csv(dtypes, decimal, by_column=True)
        for at in dtypes:
            if not isinstance(frame[at].dtype, pd.CategoricalDtype):
                frame[at] = _categorical(frame[at].to_numpy())
        # The parser keeps each column apart, which slows every later step. A copy joins them.
        return frame if by_column else frame.copy()

    def _read_csv(self, dtypes: dict[int, str], decimal: str, *, by_column: bool) -> pd.DataFrame:
        source = self.source
        marks: Any = sorted(cells.MISSING_NUMBER)
        if by_column:
            marks = {at: [""] if at in dtypes else marks for at in range(self.width)}
        # pandas miscounts the lines to skip after an open quote or a bare carriage return.
        countable = not any(line.count('"') % 2 or line.endswith("\r") for line in self.above)
        path = source.path if countable and self._end == len(source.content) else None
        start = source.content[self._start : self._start + _TAIL_BYTES]
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                path.resolve() if path else io.BytesIO(source.content[self._start : self._end]),
                skiprows=len(self.above) if path else 0,
                sep=r"\s+" if source.delimiter == " " else source.delimiter,
                names=range(self.width),
                skipinitialspace=f"{source.delimiter} ".encode() in start,  # It slows the parser.
                keep_default_na=False,
                compression=None,
                decimal=decimal,
                dtype=dtypes if by_column or "object" in dtypes.values() else None,
                na_values=marks,
                **_EXACT_FLOATS,
            )


def _plain(column: pd.Series, text: bool) -> Any:
    """Return a typed column as the parser would: NumPy's numbers, or else categorical text."""
    if not text and column.dtype.kind in "iuf":
        numbers = column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy()
        if _is_sound(pd.Series(numbers, copy=False)):
            return numbers
    return _categorical(column)


def _categorical(column: Any) -> pd.Categorical:
    codes, values = pd.factorize(column)
    return pd.Categorical.from_codes(codes, pd.Index(list(map(str, values)), dtype=object))


def _is_whole_text(column: pd.Series) -> bool:
    return not column.hasnans and pd.api.types.infer_dtype(column) in ("string", "categorical")


def _text_dtype(sampled: tuple[str, ...]) -> str:
    """Categories are quickest, but unless one is a plain word, pandas turns 01 into 1."""
    values = {cell.lower() for cell in set(sampled) - cells.MISSING_NUMBER}
    words = filter(str.isalpha, values - {"true", "false", "inf", "infinity", "nan"})
    return "category" if any(words) and 2 * len(values) <= len(sampled) else "object"


def _blank(column: pd.Series) -> np.ndarray:
    text = column.cat.categories.tolist() if column.dtype == "category" else []
    spaces = list(filter(str.isspace, text))
    return (column.isna() | column.isin(spaces) if spaces else column.isna()).to_numpy()


def _is_sound(column: pd.Series) -> bool:
    if column.dtype.kind != "f":
        return column.dtype.kind in "iu"
    values = column.to_numpy()
    return not (
        np.fmax.reduce(values) > cells.LARGEST_NUMBER
        or np.fmin.reduce(values) < -cells.LARGEST_NUMBER
    )
