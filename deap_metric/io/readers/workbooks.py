"""Excel workbooks."""

import datetime
import io
import zipfile
from typing import Any

import python_calamine as calamine

from deap_metric.errors import InputError
from deap_metric.io.readers.sources import Source, from_rows, not_a_table, too_large
from deap_metric.wording import quoted

# Lower than for text, because each cell of a workbook passes through Python.
MAX_WORKBOOK_BYTES = 500_000_000
MAX_WORKBOOK_CELLS = 25_000_000
_LARGEST_COVER_SHEET = 40


def read_workbook(name: str, content: bytes) -> Source:
    """Read the first visible sheet that is more than a cover, or else the largest."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise too_large(name, MAX_WORKBOOK_BYTES, "bytes once unpacked")
        book = calamine.load_workbook(io.BytesIO(content))
        visible = calamine.SheetVisibleEnum.Visible
        titles = [about.name for about in book.sheets_metadata if about.visible == visible]
        sheets = (book.get_sheet_by_name(title, load_merged_cells=False) for title in titles)
        sheet = max(sheets, key=lambda s: min(s.height * s.width, _LARGEST_COVER_SHEET + 1))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # A damaged workbook raises whatever its XML happens to upset.
        raise not_a_table(name) from error
    if (sheet.total_height + 1) * (sheet.total_width + 1) > MAX_WORKBOOK_CELLS:
        raise too_large(name, MAX_WORKBOOK_CELLS, "cells in a sheet")
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    source = from_rows(name, (list(map(_spelled, row)) for row in rows))
    if len(titles) > 1:
        source.notes.append(f"read only the sheet {quoted(sheet.name)}")
    return source


def _spelled(cell: Any) -> object:
    if type(cell) is float and cell.is_integer() and abs(cell) < 1e16:
        return int(cell)
    if type(cell) is datetime.date:
        return f"{cell} 00:00:00"
    return cell.value if isinstance(cell, calamine.CellError) else cell
