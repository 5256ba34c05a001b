"""A table as delimited UTF-8 text, which is what each format's reader makes of its file."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from mmap import mmap
from pathlib import Path
from typing import Any, NamedTuple

from deap_metric.errors import InputError

MAX_CELLS = 250_000_000
MAX_COLUMNS = 50_000
MAX_LINE_LENGTH = 2_000_000

Content = bytes | mmap


class Row(NamedTuple):
    """A row's first line, counted from 1, the count of lines read by its end, and its cells."""

    line: int
    end: int
    cells: list[str]


@dataclass
class Declarations:
    """What a file says of its columns, where a plain table leaves them to be guessed."""

    names: list[str] = field(default_factory=list)
    numeric: list[bool] = field(default_factory=list)
    output: str | None = None


@dataclass
class Source:
    """Delimited text whose rows can be read any number of times.

    Attributes
    ----------
    name : str
        What messages call the file.
    content : bytes or mmap
    path : Path, optional
        A large file that holds just `content`, which pandas 3.1 can parse on several cores.
    delimiter : str
        A space stands for any run of spaces and tabs.
    converted : bool
        True if we wrote the text, with a row for each line of the user's file.
    header_lines : int
        The lines at the top that hold declarations.
    """

    name: str
    content: Content
    path: Path | None = None
    delimiter: str = ","
    converted: bool = False
    declared: Declarations | None = None
    header_lines: int = 0
    notes: list[str] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        """Yield the lines, with their endings."""
        binary = self.path.open("rb") if self.path else io.BytesIO(self.content)
        with io.TextIOWrapper(binary, "utf-8", newline="") as file:
            for line in iter(partial(file.readline, MAX_LINE_LENGTH), ""):
                if len(line) == MAX_LINE_LENGTH:
                    raise too_large(self.name, MAX_LINE_LENGTH, "characters on a line")
                yield line

    def rows(self, lines: Iterable[str], first: int = 1) -> Iterator[Row]:
        """Yield the rows on `lines`, of which the first has the number `first`."""
        # The added blank line comes back as a row of its own unless an open quote swallows it.
        reader = split_lines(chain(lines, ["\n"]), self.delimiter)
        pending: Row | None = None
        line = first
        try:
            for cells in reader:
                if pending:
                    yield pending
                pending = Row(line, reader.line_num, cells)
                line = line + 1 if self.converted else first + reader.line_num
        except csv.Error:
            pending = Row(line, 0, ["a cell past the limit"])
        if pending and pending.cells:
            raise InputError(
                f"{self.name}, line {pending.line}: a cell does not end. Look for a quotation mark "
                "that is never closed."
            )


def split_lines(lines: Iterable[str], delimiter: str) -> Any:
    """Return a `csv.reader` of the cells on these lines."""
    # The limit is the whole process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def from_rows(name: str, rows: Iterable[Sequence[object]]) -> Source:
    """Write rows that another reader made, one for each line of its file, as a source."""
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return Source(name, text.getvalue().encode(), converted=True)


def too_large(name: str, limit: int, unit: str) -> InputError:
    """Return the refusal of a file past one of the limits."""
    return InputError(
        f"{name} is past the limit of {limit:,} {unit}. Use a sample of its rows or columns."
    )


def no_rows(name: str) -> InputError:
    """Return the error for a file without data."""
    return InputError(f"{name} has no rows of data. Check that it was saved in full.")


def not_a_table(name: str) -> InputError:
    """Return the error for a file of no known format."""
    return InputError(
        f"{name} is damaged, or is not a text table, an ARFF file or a workbook. Save it as CSV."
    )
