"""The one reader of tables."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from deap_metric.errors import InputError, option
from deap_metric.io.columns import Columns, find_columns, text_positions
from deap_metric.io.readers import cells, sources
from deap_metric.io.readers.formats import open_source
from deap_metric.io.readers.layout import Layout, find_layout
from deap_metric.io.readers.parsing import Body
from deap_metric.io.readers.sources import Row, Source, no_rows
from deap_metric.wording import counted, listed, quoted

_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 4_000
_FEWEST_SAMPLE_ROWS = 12


class CellError(InputError):
    """A cell that is no number, in a column of numbers.

    Attributes
    ----------
    column : str
    problem : str
        The line, the cell and what is wrong with it, without the file's name or advice.
    """

    column = problem = ""


def read_table(
    path: str | os.PathLike[str],
    *,
    header: bool | None = None,
    ignore: Columns = (),
    categorical: Columns = (),
) -> pd.DataFrame:
    """Read a table from delimited text, an ARFF or KEEL file, or an .xlsx workbook.

    Parameters
    ----------
    path : path-like
        The file. Its content decides how it is read, not its extension. If there is no such
        file, this may be the name of one of `datasets`.
    header : bool, optional
        Whether the table has a row of names. By default its first rows decide.
    ignore : iterable of str or int
        Columns to leave out, by name or by number counted from 1.
    categorical : iterable of str or int
        Columns to keep as text, exactly as typed, even if they hold numbers.

    Returns
    -------
    pandas.DataFrame
        Each column holds either numbers or text, with NaN for missing cells. Columns without
        a name are called ``column_1``, ``column_2`` and so on. ``attrs["notes"]`` says what
        was skipped or renamed.

    Raises
    ------
    InputError
        If the file is no table or is too large, a row has the wrong length, or a column of
        numbers holds something else.

    Examples
    --------
    >>> frame = read_table("steels.csv", ignore=["remarks"])  # doctest: +SKIP
    """
    table = TableFile(path, header=header)
    frame = table.read(
        text=find_columns(table.names, categorical), skip=find_columns(table.names, ignore)
    )
    for position in text_positions(frame):
        column = frame.iloc[:, position].array
        frame.isetitem(position, column.categories.array.take(column.codes, allow_fill=True))
    frame.attrs["notes"] = tuple(table.notes)
    return frame


class TableFile:
    """A table whose header has been read, so that its columns can be chosen before its rows.

    `header` is as in `read_table`. `known` holds column names that are expected in the header.

    Attributes
    ----------
    name : str
        What messages call the file.
    names : list of str
        A distinct name for each cell of a row.
    used_names : list of str
        The same, without the nameless, empty margins that spreadsheets leave at either side.
    has_header : bool
    notes : list of str
        What was skipped or renamed so far.
    units : dict
        The unit that `read` removed from a column's cells, by the column's name.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        header: bool | None = None,
        known: Collection[str] = (),
    ) -> None:
        source = open_source(Path(path))
        sample, declared = _sample(source), source.declared
        rows = [row.cells for row in sample]
        if declared:
            layout = Layout(None, 0, declared.numeric)
        else:
            layout = find_layout(rows, header, {name.casefold() for name in known})
        if layout.start == len(rows):
            raise no_rows(source.name)
        skipped = sample[layout.start - 1].end if layout.start else source.header_lines
        above = list(islice(source.lines(), skipped))
        self._layout, self._body = layout, Body(source, layout.width, above, rows[layout.start :])
        self.name, self.notes = source.name, list(source.notes)
        self.has_header = bool(declared) or layout.header is not None
        self.units: dict[str, str] = {}
        if titles := layout.start if layout.header is None else layout.header:
            self.notes.append(f"skipped {counted(titles, 'row')} above the table")
        if layout.header is not None and layout.start > layout.header + 1:
            self.notes.append(f"skipped the units on line {sample[layout.start - 1].line}")

        if declared:
            given = declared.names
        elif layout.header is None:
            given = [""] * layout.width
        else:
            given = self._fitted_header(sample[layout.header])
        self.names = self._distinct(given)
        used = [at for at, name in enumerate(given) if name or any(self._sampled(at))]
        self.used_names = self.names[used[0] : used[-1] + 1] if used else self.names

    @property
    def default_target(self) -> str:
        """The last column, unless a KEEL header names another as its output."""
        declared = self._body.source.declared
        output = declared.output if declared else None
        return output if output and output in self.names else self.used_names[-1]

    def first_values(self, name: str) -> set[str]:
        """Return what a column holds in the first rows."""
        return set(self._sampled(self.names.index(name))) - cells.MISSING_TEXT

    def read(
        self,
        *,
        text: Collection[str] = (),
        numbers: Collection[str] = (),
        skip: Collection[str] = (),
        every_row: bool = False,
    ) -> pd.DataFrame:
        """Read the rows into columns of numbers, and categorical columns of text.

        A column that is in neither `text` nor `numbers` is typed by what it holds. With
        `every_row`, a row of empty cells is kept, and so is a last row such as ``Total`` unless it
        has a word in a column of `numbers`.
        """
        text, numbers, skip = set(text), set(numbers), set(skip)
        if declared := self._body.source.declared:
            is_numeric = dict(zip(self.names, declared.numeric, strict=True))
            text |= {name for name in self.names if not is_numeric[name]} - numbers
            numbers |= set(self.names) - text
        self._body.every_row = every_row

        def is_footer(row: list[str]) -> bool:
            if every_row and len(row) == len(self.names):
                named = zip(self.names, row, strict=True)
                if not any(name in numbers and cells.is_word(cell) for name, cell in named):
                    return False
            return self._layout.is_footer(row)

        if not declared and (line := self._body.cut_footer(is_footer)):
            self.notes.append(f"skipped totals or remarks from line {line} on")
        frame = self._body.parse({at for at, name in enumerate(self.names) if name in text})
        for at in text_positions(frame):
            if (name := self.names[at]) not in skip:
                frame[at] = self._typed(name, frame[at].array, name in text, name in numbers)
        frame.columns = self.names
        margins = set(self.names) - set(self.used_names) - text - numbers
        skip |= {name for name in margins if frame[name].isna().all()}
        return frame.drop(columns=list(skip)) if skip else frame

    def labels(self, column: pd.Series, *, numeric: bool) -> np.ndarray:
        """Return a column that was read as text: as it is, or as numbers after all."""
        if not numeric:
            return column.to_numpy(dtype=object)
        return self._typed(str(column.name), column.array, text=False, numbers=True)

    def _sampled(self, position: int) -> Sequence[str]:
        return self._body.sampled_columns[position]

    def _fitted_header(self, header: Row) -> list[str]:
        (line, _, names), width = header, self._body.width
        first = self._sampled(0)
        names_rows = all(first) and len(set(first)) == len(first)
        if len(names) == width + 1 and not names[-1]:
            names = names[:-1]
        elif len(names) == width - 1 and not any(self._sampled(-1)):
            names = [*names, ""]
        elif len(names) == width - 1 and names_rows:  # As R's write.table leaves it.
            self.notes.append("took the header to be one name short, above a column of row names")
            names = ["", *names]
        if len(names) != width:
            raise InputError(
                f"{self.name}, line {line}: {counted(len(names), 'name')} above rows of "
                f"{counted(width, 'cell')}. Put quotes round names and numbers that contain the "
                f"separator, or pass {option('header', False)} if this line is a title."
            )
        return ["row names", *names[1:]] if names_rows and not names[0] else names

    def _distinct(self, given: Sequence[str]) -> list[str]:
        names: dict[str, None] = {}
        taken, uses = set(given), Counter[str]()
        for number, name in enumerate(given, start=1):
            distinct = base = name or f"column_{number}"
            while distinct in names or (distinct != name and distinct in taken):
                uses[base] += 1
                distinct = f"{base}_{uses[base] + 1}"
            names[distinct] = None
        if renamed := [new for old, new in zip(given, names, strict=True) if old and old != new]:
            self.notes.append(f"renamed repeated column names to {listed(renamed)}")
        return list(names)

    def _typed(
        self, name: str, column: pd.Categorical, text: bool, numbers: bool
    ) -> pd.Categorical | np.ndarray:
        """Turn raw text into numbers or cleaned text, looking at each distinct value once."""
        values = [*map(cells.clean, column.categories.tolist()), ""]
        codes = column.codes  # An empty cell's code is -1: the "" just added.
        bare, unit = (values, "") if text else cells.without_unit(values)
        if not (text or numbers):
            counts = np.roll(np.bincount(codes + 1, minlength=len(values)), -1)
            numbers = cells.holds_numbers(bare, counts)
        if not numbers:
            words = pd.Series([None if value in cells.MISSING_TEXT else value for value in values])
            recoded, categories = pd.factorize(words)
            return pd.Categorical.from_codes(recoded.astype(codes.dtype)[codes], categories)
        numeric, problems = cells.to_numbers(bare, self._body.decimal)
        if problems:
            rows = np.flatnonzero(np.isin(codes, list(problems)))
            first = codes[rows[0]]
            raise self._bad_cells(name, rows, f"{quoted(values[first])} {problems[first]}")
        if unit:
            self.units[name] = unit
        if unit == "%":  # As a workbook stores it, so that its CSV export is the same table.
            numeric /= 100
            self.notes.append(f"read the percentages of {quoted(name)} as fractions")
        elif unit:
            self.notes.append(f"read {quoted(name)} without its unit {quoted(unit)}")
        return numeric[codes]

    def _bad_cells(self, name: str, rows: np.ndarray, problem: str) -> InputError:
        line = self._body.line(int(rows[0]))
        problem = f"line {line}, column {quoted(name)}: {problem}"
        if len(rows) > 1:
            problem += f" (the first of {len(rows):,} such cells)"
        message = (
            f"{self.name}, {problem}. Fix the cell, leave the column out with "
            f"{option('ignore', name)}, or read it as categories with "
            f"{option('categorical', name)}."
        )
        if rows[0] == 0 and self.has_header:
            message += " If this line holds units or a second header, delete it."
        elif rows[0] == 0:
            message += f" If this line is the header, pass {option('header', True)}."
        error = CellError(message)
        error.column, error.problem = name, problem
        return error


def _sample(source: Source) -> list[Row]:
    """Return the first rows that are not blank, cleaned, unless the table is empty or too large."""
    sample = []
    count = characters = 0
    for row in source.rows(islice(source.lines(), source.header_lines, None)):
        if len(row.cells) > sources.MAX_COLUMNS:
            raise sources.too_large(source.name, sources.MAX_COLUMNS, "columns")
        if any(map(str.strip, row.cells)):
            sample.append(row._replace(cells=list(map(cells.clean, row.cells))))
            count += len(row.cells)
            characters += len(row.cells) + sum(map(len, row.cells))
        enough = count >= _SAMPLE_CELLS and len(sample) >= _FEWEST_SAMPLE_ROWS
        if enough or len(sample) == _SAMPLE_ROWS:
            break
    if not sample:
        raise no_rows(source.name)
    if len(source.content) * count / characters > sources.MAX_CELLS:
        raise sources.too_large(source.name, sources.MAX_CELLS, "cells")
    return sample
