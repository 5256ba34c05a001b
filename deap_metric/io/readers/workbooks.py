"""Excel and OpenDocument workbooks, through calamine."""

import datetime
import io
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

import python_calamine as calamine

from deap_metric.errors import InputError, option
from deap_metric.io.columns import Column, find_column
from deap_metric.io.readers.cells import UNSAVED_FORMULA
from deap_metric.io.readers.sources import Content, Source, from_rows, too_large
from deap_metric.wording import listed, quoted

# Lower than for text, because each cell of a workbook passes through Python.
MAX_WORKBOOK_BYTES = 500_000_000
MAX_WORKBOOK_CELLS = 25_000_000
_LARGEST_COVER_SHEET = 40
_FILLED_CELL = re.compile(rb' r="([A-Z]++)(\d++)"[^>/]*+>')
_ABOUT_THE_DATA = re.compile(
    r"(?i)code ?book|read ?me|dictionary|legend|description|^(notes|metadata)$"
)
_TABLE_TAG = re.compile(rb"<table:(?:covered-)?table(-row|-cell)?(?=[ />])([^<>]*+)")
_NONZERO_RESULT = re.compile(rb"</f><v>(?!0<)")
# A formula whose value is absent, or is the pattern that takes the place of %b.
_UNSAVED = (
    rb'<c( r="\w++")(?![^>]*t="str")[^>/]*+><f[^>]*+>(?:[^<]*+</f>)?(?:<v ?/>|<v>%b</v>)?</c>'
)
_MARKED = rb'<c\1 t="inlineStr"><is><t>' + UNSAVED_FORMULA.encode() + b"</t></is></c>"


def is_workbook(content: Content) -> bool:
    """Tell a workbook from any other zip archive."""
    names = zipfile.ZipFile(io.BytesIO(content)).namelist()
    return "[Content_Types].xml" in names or "mimetype" in names


def read_workbook(
    name: str, content: bytes, chosen: Column | None, known: Collection[str], legacy: bool
) -> Source:
    """Read the chosen sheet, or else the largest visible one, among any with the `known` names."""
    try:
        book = calamine.load_workbook(io.BytesIO(_checked(name, content, legacy)))
        about = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        titles = [s.name for s in about if s.visible == calamine.SheetVisibleEnum.Visible]
        if chosen is not None:
            titles = [find_column(book.sheet_names, chosen, "sheet")]
        # calamine does not find the merged cells of an OpenDocument sheet.
        is_excel = not _part(content, "content.xml")
        sheets = (book.get_sheet_by_name(title, load_merged_cells=is_excel) for title in titles)
        sheet = max(sheets, key=lambda sheet: _rank(sheet, known, legacy))
    except calamine.PasswordError as error:
        raise InputError(f"{name} has a password. Save it without one.") from error
    position = book.sheet_names.index(sheet.name)
    merged = sheet.merged_cell_ranges if is_excel else _spans(content, position)
    merged = [] if legacy else merged
    filled = sum(min(bottom, sheet.total_height) - top for (top, _), (bottom, _) in merged)
    if max(filled, (sheet.total_height + 1) * (sheet.total_width + 1)) > MAX_WORKBOOK_CELLS:
        raise too_large(name, MAX_WORKBOOK_CELLS, "cells in a sheet")

    rows: list[Any] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, _) in merged:
        # Down but not across: a value merged across a row is a title or a heading.
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    source = from_rows(name, ([_spelled(cell, legacy) for cell in row] for row in rows))
    floats = ((at, cell) for row in rows for at, cell in enumerate(row) if type(cell) is float)
    source.typed = set() if legacy else {at for at, cell in floats if not cell.is_integer()}
    source.legacy = legacy
    if others := [title for title in titles if title != sheet.name]:
        source.notes.append(
            f"read the sheet {quoted(sheet.name)}, not {listed(others)} "
            f"({option('sheet', ...)} chooses another)"
        )
    return source


def _part(content: bytes, member: str) -> bytes:
    """Return one of a workbook's files, or nothing if it has no such file."""
    if not content.startswith(b"PK"):
        return b""
    archive = zipfile.ZipFile(io.BytesIO(content))
    return archive.read(member) if member in archive.namelist() else b""


def _spans(content: bytes, position: int) -> list[Any]:
    """Return the first and last cell of each run of merged rows in an OpenDocument sheet."""
    return [
        ((row - 1, column - 1), (row - 2 + _count(b"rows-spanned", tag), column - 1))
        for table, row, column, tag in _open_document_cells(_part(content, "content.xml"))
        if table == position and b"rows-spanned" in tag
    ]


def _checked(name: str, content: bytes, legacy: bool) -> bytes:
    """Refuse a sheet before calamine makes room for it, and mark formulas with no saved value.

    calamine would take those for empty cells, or for the 0 that some writers put in every one.
    """
    if not content.startswith(b"PK"):  # The old binary format has at most 17 million cells.
        return content
    archive, copy = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
        raise too_large(name, MAX_WORKBOOK_BYTES, "bytes once unpacked")
    uncalculated = b'fullCalcOnLoad="1"' in _part(content, "xl/workbook.xml")
    with zipfile.ZipFile(copy, "w") as marked:
        for member in archive.namelist():
            xml = archive.read(member)
            if max(_excel_area(xml), _open_document_area(xml)) > MAX_WORKBOOK_CELLS:
                raise too_large(name, MAX_WORKBOOK_CELLS, "cells in a sheet")
            if b"<f" in xml and not legacy:
                zeros = uncalculated and not _NONZERO_RESULT.search(xml)
                xml = re.sub(_UNSAVED % (b"0?" if zeros else b""), _MARKED, xml)
            marked.writestr(member, xml)
    return copy.getvalue()


def _excel_area(xml: bytes) -> int:
    """Return the number of cells up to a sheet's last filled row and column."""
    letters, height = {b"A"}, 0
    for cell in _FILLED_CELL.finditer(xml):
        letters.add(cell[1])
        height = max(height, int(cell[2]))
    last = max(letters, key=lambda column: (len(column), column))
    return height * sum((letter - 64) * 26**place for place, letter in enumerate(last[::-1][:4]))


def _open_document_area(xml: bytes) -> int:
    """Do the same for all the sheets of an OpenDocument workbook."""
    area, widths = 0, Counter[int]()
    for table, row, column, _ in _open_document_cells(xml):
        widths[table] = max(widths[table], column)
        area = max(area, row * widths[table])
    return area


def _open_document_cells(xml: bytes) -> Iterator[tuple[int, int, int, bytes]]:
    """Yield the sheet, last row, last column and attributes of each run of equal, filled cells."""
    table, row, column = -1, 0, 0
    for kind, tag in (match.groups() for match in _TABLE_TAG.finditer(xml)):
        if not kind:
            table, row = table + 1, 0
        elif kind == b"-row":
            row, column = row + _count(b"repeated", tag), 0
        else:
            column += _count(b"repeated", tag)
            if b"value-type" in tag:
                yield table, row, column, tag


def _count(attribute: bytes, tag: bytes) -> int:
    match = re.search(attribute + rb'="(\d{1,12})', tag) if attribute in tag else None
    return int(match[1]) if match else 1


def _rank(sheet: Any, known: Collection[str], legacy: bool) -> tuple[int, ...]:
    size = sheet.height * sheet.width
    if legacy:  # The first sheet that is more than a cover.
        return (min(size, _LARGEST_COVER_SHEET + 1),)
    found = (len({*map(str, row)}.intersection(known)) for row in sheet.to_python(nrows=20))
    return (
        2 * max(found, default=0) > len(known),
        size > 0 and not _ABOUT_THE_DATA.search(sheet.name),
        size,
    )


def _spelled(cell: Any, legacy: bool) -> object:
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) < 1e16 else cell
    if isinstance(cell, calamine.CellError):
        return cell.value
    if type(cell) is datetime.date and legacy:
        return f"{cell} 00:00:00"
    if isinstance(cell, datetime.time) and not legacy:
        cell = datetime.datetime.combine(datetime.date.min, cell) - datetime.datetime.min
    if isinstance(cell, datetime.timedelta) and not legacy:
        return cell / datetime.timedelta(days=1)  # As the workbook holds it.
    return cell
