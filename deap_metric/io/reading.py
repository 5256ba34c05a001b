"""The one reader of tables."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from itertools import compress, islice

import numpy as np
import pandas as pd

from deap_metric.errors import InputError, option
from deap_metric.io.columns import Column, Columns, find_columns, text_positions
from deap_metric.io.readers import cells, sources
from deap_metric.io.readers.formats import File, open_source
from deap_metric.io.readers.outline import Cells, Outline, find_outline
from deap_metric.io.readers.parsing import Body
from deap_metric.io.readers.sources import Row, Source, no_rows
from deap_metric.wording import counted, listed, quoted

_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 4_000
_FEWEST_SAMPLE_ROWS = 12


class CellError(InputError):
    """A cell that is no number in a column of numbers, or none of a declared category's levels.

    Attributes
    ----------
    column : str
    problem : str
        The line, the cell and what is wrong with it, without the file's name or advice.
    """

    column = problem = ""


def read_table(
    path: File,
    *,
    header: bool | None = None,
    sheet: Column | None = None,
    ignore: Columns = (),
    categorical: Columns = (),
) -> pd.DataFrame:
    """Read a table from delimited text, ARFF, KEEL, libsvm, Parquet or a workbook, packed or not.

    Parameters
    ----------
    path : path-like or open file
        The file. Its content decides how it is read, not its extension. If there is no such
        file, this may be the name of one of `datasets`. "-" is standard input.
    header : bool, optional
        Whether the table has a row of names. By default its first rows decide.
    sheet : str or int, optional
        The sheet of a workbook, by default the largest, or the file in a zip archive.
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
    return TableFile(path, header=header, sheet=sheet).frame(ignore, categorical)


class TableFile:
    """A table whose header has been read, so that its columns can be chosen before its rows.

    `header` and `sheet` are as in `read_table`. `known` holds column names that are expected in
    the header. With `legacy`, cells are read as release 0.1.0 read them, for its models.

    Attributes
    ----------
    name : str
        What messages call the file.
    names : list of str
        A distinct name for each cell of a row.
    used_names : list of str
        The same, without the nameless, empty margins that spreadsheets leave at either side.
    has_header : bool
    declared : Declarations
        What the file says of its columns, which may be nothing.
    notes : list of str
        What was skipped or renamed so far.
    units : dict
        The unit that `read` removed from a column's cells, by the column's name.
    """

    def __init__(
        self,
        path: File,
        *,
        header: bool | None = None,
        sheet: Column | None = None,
        known: Collection[str] = (),
        legacy: bool = False,
    ) -> None:
        source = open_source(path, sheet, known, legacy)
        sample, declared = _sample(source), source.declared
        rows = [row.cells for row in sample]
        if declared:
            outline = Outline(None, 0, declared.numeric)
        else:
            outline = find_outline(rows, header, {name.casefold() for name in known})
        if outline.start == len(rows):
            raise no_rows(source.name)
        skipped = sample[outline.start - 1].end if outline.start else source.header_lines
        above = list(islice(source.lines(), skipped))
        self._outline, self._body = (
            outline,
            Body(source, outline.width, above, rows[outline.start :]),
        )
        self._sampled = self._body.sampled_columns
        self.name, self.notes = source.name, list(source.notes)
        self.has_header = bool(declared) or outline.header is not None
        self.declared = declared or sources.Declarations([], [], {})
        self.units: dict[str, str] = {}
        if titles := outline.start if outline.header is None else outline.header:
            self.notes.append(f"skipped {counted(titles, 'row')} above the table")
        if outline.header is not None and outline.start > outline.header + 1:
            self.notes.append(f"skipped the units on line {sample[outline.start - 1].line}")

        if declared:
            given = declared.names
        elif outline.header is None:
            given = [""] * outline.width
        else:
            given = self._fitted_header(sample[outline.header])
        self.names = self._distinct([name.replace(cells.LITERAL, "") for name in given])
        used = [at for at, name in enumerate(given) if name or any(self._sampled[at])]
        self.used_names = self.names[used[0] : used[-1] + 1] if used else self.names

    def first_values(self, name: str) -> set[str]:
        """Return what a column holds in the first rows."""
        return set(self._sampled[self.names.index(name)]) - cells.MISSING_TEXT

    def frame(self, ignore: Columns = (), categorical: Columns = ()) -> pd.DataFrame:
        """Read the rows as `read_table` returns them."""
        frame = self.read(
            text=find_columns(self.names, categorical), skip=find_columns(self.names, ignore)
        )
        for position in text_positions(frame):
            column = frame.iloc[:, position].array
            frame.isetitem(position, column.categories.array.take(column.codes, allow_fill=True))
        frame.attrs["notes"] = tuple(self.notes)
        return frame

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
        `every_row`, a row of empty cells is kept, and so is a last row such as ``Total`` unless
        that word is in a column of `numbers`.
        """
        text, numbers, skip = set(text), set(numbers), set(skip)
        if declared := self._body.source.declared:
            is_numeric = dict(zip(self.names, declared.numeric, strict=True))
            text |= {name for name in self.names if not is_numeric[name]} - numbers
            numbers |= set(self.names) - text
        for at in self._body.source.quoted.intersection(range(len(self.names))):
            # Such as the levels "1" and "2" of one of R's factors.
            levels = self.first_values(self.names[at]) - {"NA"}
            if len(levels) <= cells.FEW_LEVELS and all(map(str.isdigit, levels)):
                text |= {self.names[at]} - numbers
        self._body.every_row = every_row
        is_footer = partial(self._is_footer, numbers if every_row else None)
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
        if not numeric:  # `to_numpy` would make a new string for every row.
            return np.array([*column.cat.categories.tolist(), np.nan], object)[column.array.codes]
        return self._typed(str(column.name), column.array, text=False, numbers=True)

    def _is_footer(self, numbers: set[str] | None, row: list[str], above: Iterable[Cells]) -> bool:
        """Whether a last row is totals or a remark, and cannot be a row of data instead.

        `numbers` are the numeric features of a file to predict, in which only a word such as Total
        among them rules a row out. In other files, a row of data is like some of those `above` it.
        """
        if not self._outline.is_footer(row) or len(row) != len(self.names):
            return self._outline.is_footer(row)
        if numbers is None:
            return not self._outline.continues(above, row)
        return next(compress(self.names, row)) in numbers

    def _fitted_header(self, header: Row) -> list[str]:
        (line, _, names), width = header, self._body.width
        first = self._sampled[0]
        names_rows = all(first) and len(set(first)) == len(first)
        if len(names) == width + 1 and not names[-1]:
            names = names[:-1]
        elif len(names) == width - 1 and not any(self._sampled[-1]):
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
        source, levels = self._body.source, self.declared.levels.get(name)
        if cells.UNSAVED_FORMULA in values:
            raise InputError(
                f"{self.name}: column {quoted(name)} holds formulas with no saved values. Open "
                f"the workbook and save it, or leave the column out with {option('ignore', name)}."
            )
        words = [None if v in source.missing else v.replace(cells.LITERAL, "") for v in values]
        if levels and text:
            # A quoted "?" that the header does not declare is a gap after all.
            words = [None if w == "?" and cells.LITERAL + w not in levels else w for w in words]
            allowed = set(map(cells.number_or_text, levels))
            odd = (at for at, v in enumerate(values) if cells.number_or_text(v) not in allowed)
            problems = {at: "is not declared in the header" for at in odd if words[at]}
            self._refuse(name, codes, values, problems, "Fix the cell or the header")
        values = [value.replace(cells.LITERAL, "") for value in values]
        bare, unit = (values, "") if text else cells.without_unit(values, source.legacy)
        if not (text or numbers):
            counts = np.bincount(codes[codes >= 0], minlength=len(values))
            numbers = cells.holds_numbers(bare, counts)
        if not numbers:
            recoded, categories = pd.factorize(pd.Series(words))
            return pd.Categorical.from_codes(recoded.astype(codes.dtype)[codes], categories)
        typed = bool(source.typed) and self.names.index(name) in source.typed
        decimal = None if typed else self._body.decimal
        numeric, problems = cells.to_numbers(bare, unit, decimal, typed)
        advice = f"Fix the cell, read the column as categories with {option('categorical', name)}"
        self._refuse(name, codes, values, problems, advice)
        if unit:
            self.units[name] = unit
        if unit == "%":
            self.notes.append(f"read the percentages of {quoted(name)} as fractions")
        elif unit:
            self.notes.append(f"read {quoted(name)} without its unit {quoted(unit)}")
        return numeric[codes]

    def _refuse(
        self, name: str, codes: np.ndarray, values: list[str], problems: dict[int, str], advice: str
    ) -> None:
        """Raise an error at the first cell whose value has a problem, if any has."""
        if not problems:
            return
        rows = np.flatnonzero(np.isin(codes, list(problems)))
        line, first = self._body.line(int(rows[0])), codes[rows[0]]
        problem = f"line {line}, column {quoted(name)}: {quoted(values[first])} {problems[first]}"
        if len(rows) > 1:
            problem += f" (the first of {len(rows):,} such cells)"
        message = (
            f"{self.name}, {problem}. {advice}, or leave it out with {option('ignore', name)}."
        )
        if rows[0] == 0 and self.has_header:
            message += " If this line holds units or a second header, delete it."
        elif rows[0] == 0:
            message += f" If this line is the header, pass {option('header', True)}."
        error = CellError(message)
        error.column, error.problem = name, problem
        raise error


def _sample(source: Source) -> list[Row]:
    """Return the first rows that are not blank, cleaned, unless the table is empty or too large."""
    sample = []
    count = characters = 0
    for row in source.rows(islice(source.lines(), source.header_lines, None)):
        sources.check_size(source.name, 1, len(row.cells))
        if any(map(str.strip, row.cells)):
            sample.append(row._replace(cells=list(map(cells.clean, row.cells))))
            count += len(row.cells)
            characters += len(row.cells) + sum(map(len, row.cells))
        enough = count >= _SAMPLE_CELLS and len(sample) >= _FEWEST_SAMPLE_ROWS
        if enough or len(sample) == _SAMPLE_ROWS:
            break
    if not sample:
        raise no_rows(source.name)
    sources.check_size(source.name, len(source.content) * count / characters, 1)
    return sample
