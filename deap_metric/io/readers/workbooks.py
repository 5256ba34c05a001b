"""Excel workbooks."""

import io
import warnings
import zipfile
from collections.abc import Iterable

from deap_metric.errors import InputError
from deap_metric.io.readers.sources import Source, from_rows, not_a_table, too_large
from deap_metric.wording import quoted

# Lower than for text, because each cell of a workbook passes through Python.
MAX_WORKBOOK_BYTES = 500_000_000
MAX_WORKBOOK_CELLS = 25_000_000
_LARGEST_COVER_SHEET = 40


def read_workbook(name: str, content: bytes) -> Source:
    """Read the first visible sheet that is more than a cover, or else the largest."""
    import openpyxl  # Slow to import, and most tables are text.

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise too_large(name, MAX_WORKBOOK_BYTES, "bytes once unpacked")
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            found = {}
            for sheet in sheets:
                sheet.reset_dimensions()  # Some programs write a wrong size, which cuts rows off.
                found[sheet.title] = rows = _sheet_rows(sheet.iter_rows(values_only=True), name)
                if _cell_count(rows) > _LARGEST_COVER_SHEET:
                    break
            title = max(found, key=lambda title: _cell_count(found[title]))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # A damaged workbook raises whatever its XML happens to upset.
        raise not_a_table(name) from error
    source = from_rows(name, found[title])
    if len(sheets) > 1:
        source.notes.append(f"read only the sheet {quoted(title)}")
    return source


def _cell_count(rows: list[list[str]]) -> int:
    return sum(len(row) for row in rows if any(row))


def _sheet_rows(values: Iterable[tuple[object, ...]], name: str) -> list[list[str]]:
    rows: list[list[str]] = []
    width = visited = end = 0
    for row in values:
        cells = ["" if value is None else str(value) for value in row]
        while cells and not cells[-1]:
            cells.pop()
        rows.append(cells)
        width, end = max(width, len(cells)), len(rows) if cells else end
        visited += len(row) or 1
        if max(visited, width * end) > MAX_WORKBOOK_CELLS:
            raise too_large(name, MAX_WORKBOOK_CELLS, "cells in a sheet")
    return [cells + [""] * (width - len(cells)) for cells in rows[:end]]
