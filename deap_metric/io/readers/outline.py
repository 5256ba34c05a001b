"""Where a table starts and ends among a file's rows, and whether it has a header.

Everything here is judged from the first rows, by comparing a row with the columns below it.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np

from deap_metric.io.readers.cells import (
    LABEL_NAMES,
    MISSING_NUMBER,
    is_number,
    is_word,
    number_or_text,
    to_number,
)

Cells = Sequence[str]

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|suma|summe|gesamt)\s*:?", re.IGNORECASE)
_AVERAGE = re.compile(
    r"(mean|average|avg|median|count|min|max|std|promedio|mittelwert)\s*:?", re.IGNORECASE
)


@dataclass(frozen=True)
class Outline:
    """The positions of the header and of the first row of data, and which columns are numeric."""

    header: int | None
    start: int
    numeric: list[bool]

    @property
    def width(self) -> int:
        """The number of cells in a row of data."""
        return len(self.numeric)

    def is_footer(self, cells: Cells) -> bool:
        """Whether these cleaned cells, at the end of the table, are totals or a remark."""
        filled = [position for position, cell in enumerate(cells) if cell]
        if not filled:
            return False
        first = cells[filled[0]]
        out_of_place = len(cells) != self.width or self.numeric[filled[0]]
        if _TOTAL.fullmatch(first):
            return True
        if _AVERAGE.fullmatch(first):
            return out_of_place or (len(filled) < self.width and any(self.numeric))
        is_remark = is_word(first) and not first[0].isdigit()
        return filled == [0] and self.width > 1 and out_of_place and is_remark

    def continues(self, above: Iterable[Cells], row: Cells) -> bool:
        """Whether a row that begins like totals has a category, or numbers, like those above."""
        earlier = [other for other in above if len(other) == self.width and other != row]
        if not earlier or any(map(is_word, compress(row, self.numeric))):
            return False
        columns = list(zip(*earlier, strict=True))
        words = [at for at, cell in enumerate(row) if is_word(cell)]
        if any(row[at] in columns[at] for at in words[1:]):
            return True
        # A sum lies beyond the numbers above it, and so would the sum of labels in the last column.
        within = list(
            map(_lies_within, compress(row, self.numeric), compress(columns, self.numeric))
        )
        return all(row) and self.numeric[-1] and within[-1] and 2 * sum(within) > len(within)


def find_outline(
    rows: Sequence[Cells], header: bool | None, known: Collection[str] = ()
) -> Outline:
    """Outline a table from its first rows, cleaned and not blank.

    `header` overrules the guess. `known` holds the column names of a table that this one should
    match, in lower case.
    """
    lengths = Counter(map(len, rows[len(rows) // 2 :]))
    width = max(lengths, key=lambda length: length * lengths[length])
    body = [row for row in rows[len(rows) // 2 :] if len(row) == width]
    columns = list(zip(*body, strict=True))
    numeric = [_mostly_numbers(column) for column in columns]
    used = sum(map(any, columns))

    top: list[int] = []  # Rows that span the table and lie above the first sure row of data.
    start = len(rows)
    for position, row in enumerate(rows):
        if 2 * _filled(row) <= used or (row[0].startswith("#") and len(row) != width):
            continue
        below = [other for other in rows[position + 1 :] if len(other) == width]
        if header is not False and _names_known_columns(row, known):
            return _below_header(position, rows, numeric)
        below_header = bool(top) and len(rows[top[-1]]) == width and _may_be_data(row, numeric)
        if below_header or not _is_header(row, below, numeric, needs_proof=bool(known)):
            start = position
            break
        top.append(position)
        if len(row) == width and not any(numeric):
            break

    if header is False:
        top = [position for position in top if len(rows[position]) == width]
        start = min([*top, start])
    elif top or (header and start < len(rows)):
        # The first cell does not count: R and pandas leave it empty above their row numbers.
        best = max(top or [start], key=lambda at: _fit_as_header(rows[at], width))
        return _below_header(best, rows, numeric)
    sparse = (at for at in range(start) if _may_be_data(rows[at], numeric))
    return Outline(None, next(sparse, start), numeric)


def _below_header(header: int, rows: Sequence[Cells], numeric: list[bool]) -> Outline:
    units = _holds_units(rows[header + 1 :], numeric)
    return Outline(header, header + 2 if units else header + 1, numeric)


def _filled(cells: Cells) -> int:
    return sum(map(bool, cells))


def _lies_within(cell: str, column: Cells) -> bool:
    values = [number_or_text(other) for other in (cell, *column) if is_number(other)]
    return cell in column or (is_number(cell) and values[0] not in (min(values), max(values)))


def _mostly_numbers(column: Cells) -> bool:
    numbers = sum(map(is_number, column))
    return numbers > 0 and 2 * numbers >= sum(cell not in MISSING_NUMBER for cell in column)


def _names_known_columns(row: Cells, known: Collection[str]) -> bool:
    """Numbers can be names too, but then chance matches some, so nearly all must match."""
    found = {cell.casefold() for cell in row if cell}.intersection(known)
    if any(map(is_word, found)):
        return 2 * len(found) > min(len(known), _filled(row))
    return len(found) >= max(2, len(known) - 1, _filled(row))


def _fit_as_header(row: Cells, width: int) -> tuple[bool, int]:
    return abs(len(row) - width) <= 1, _filled(row[max(0, len(row) - width + 1) :])


def _holds_units(rows: Sequence[Cells], numeric: Sequence[bool]) -> bool:
    """Whether the first row has words above several columns of numbers, and no sign of data."""
    if len(rows) < 2 or len(rows[0]) != len(numeric) or any(map(is_number, rows[0])):
        return False
    words = sum(map(is_word, compress(rows[0], numeric)))
    return words > 1 and set(filter(None, rows[0])).isdisjoint(chain(*rows[1:]))


def _may_be_data(row: Cells, numeric: Sequence[bool]) -> bool:
    over_numbers = list(compress(row, numeric)) if len(row) == len(numeric) else []
    return any(map(is_number, over_numbers)) and not any(map(is_word, over_numbers))


def _is_header(
    row: Cells, below: Sequence[Cells], numeric: Sequence[bool], *, needs_proof: bool
) -> bool:
    """Let each column vote on whether its cell in `row` belongs with the cells below."""
    over_numbers = list(compress(row, numeric))
    numbers = sum(map(is_number, over_numbers))
    if len(row) != len(numeric):
        return 2 * sum(map(is_number, row)) < _filled(row) and not numbers
    words = sum(map(is_word, over_numbers))
    recurring = strangers = 0
    for position in (at for at, flag in enumerate(numeric) if not flag and row[at]):
        column = [other[position] for other in below]
        recurring += row[position] in column
        strangers += row[position] not in column and 2 * len(set(column)) <= len(column)

    if words:
        if words + strangers > numbers + recurring or not numbers:
            return words + strangers > recurring
    elif not numbers:
        return not (needs_proof or any(over_numbers)) and strangers >= recurring
    if recurring or not below:
        return False
    if LABEL_NAMES.intersection(cell.lower() for cell in row):
        return True
    return _is_axis(row, below, numeric, supported=bool(words or strangers))


def _is_axis(
    row: Cells, below: Sequence[Cells], numeric: Sequence[bool], *, supported: bool
) -> bool:
    """Whether numbers serve as names: years, wavelengths, or the 0, 1, 2 that pandas writes."""
    columns = [at for at, flag in enumerate(numeric) if flag and is_number(row[at])]

    def in_order(cells: Cells) -> bool:
        steps = np.diff([to_number(cells[at], "," if "," in cells[at] else ".") for at in columns])
        monotonic = (steps > 0).all() or (steps < 0).all()
        even = np.allclose(steps, steps[0])
        return bool(monotonic and (even or len(columns) >= (8 if supported else 12)))

    names = [cell for cell in row if cell]
    counts_from_zero = len(names) >= 3 and names == [str(n) for n in range(len(names))]
    if len(columns) < 2 or not (counts_from_zero or len(columns) >= (3 if supported else 5)):
        return False
    with np.errstate(all="ignore"):
        return in_order(row) and (len(columns) == 2 or not any(map(in_order, below)))
