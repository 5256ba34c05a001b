"""A table as delimited UTF-8 text, which is what each format's reader makes of its file."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from mmap import mmap
from pathlib import Path
from typing import Any, NamedTuple

from deap_metric.errors import InputError
from deap_metric.io.readers.cells import MISSING_TEXT
from deap_metric.wording import quoted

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
    """What a file says of its columns, where a plain table leaves them to be guessed.

    Attributes
    ----------
    names, numeric : list
    levels : dict
        The values that each category may have, by its name, or None for any.
    left_out : dict
        Why a column is no feature, by its name.
    output : str, optional
        The column to predict.
    """

    names: list[str]
    numeric: list[bool]
    levels: dict[str, Any]
    left_out: dict[str, str] = field(default_factory=dict)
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
    legacy : bool
        Whether to read the cells as release 0.1.0 did, for its models and runs.
    header_lines : int
        The lines at the top that hold declarations.
    missing : set of str
        What stands for a gap in a column of text.
    quoted, typed : set of int
        The positions of the columns that the file quotes as text, and that it types as numbers.
    frame : pandas.DataFrame, optional
        The rows, if a library has read them already.
    """

    name: str
    content: Content
    path: Path | None = None
    delimiter: str = ","
    converted: bool = False
    legacy: bool = False
    declared: Declarations | None = None
    header_lines: int = 0
    missing: frozenset[str] = MISSING_TEXT
    quoted: set[int] = field(default_factory=set)
    typed: set[int] = field(default_factory=set)
    frame: Any = None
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


def check_size(name: str, rows: float, columns: int) -> None:
    """Refuse a table that is past the limits, before room is made for it."""
    if columns > MAX_COLUMNS:
        raise too_large(name, MAX_COLUMNS, "columns")
    if rows * columns > MAX_CELLS:
        raise too_large(name, MAX_CELLS, "cells")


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
        f"{name} is not a text table, nor in any format that is read. Save it as CSV."
    )


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Report a library's failure on a file. A damaged one raises whatever it happens to upset."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"Cannot read {name}: {error.strerror}.") from error
        raise InputError(
            f"{name} is damaged, or holds no table ({quoted(error)}). Save it again, or as CSV."
        ) from error
