"""Tables written for spreadsheets, in which users' text never becomes a formula."""

import codecs
import re
from collections.abc import Iterator, Sequence
from io import BytesIO
from itertools import groupby

import numpy as np
import orjson
import pandas as pd

from deap_metric.errors import InputError
from deap_metric.storage.runs import Run

XLSX_ROWS, XLSX_COLUMNS = 1_048_576, 16_384
_CELLS_AT_ONCE = 1_000_000

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# Signed numbers and bare signs are common labels, and a spreadsheet computes nothing from them.
_HARMLESS = re.compile(r"[+-]+|[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
# Semicolons and tabs too, since many spreadsheets split at those.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
WIDEST_SQUARE_DIAGONAL = 1_000


def is_formula(text: str) -> bool:
    """Tell whether a spreadsheet would run a CSV cell that holds this text."""
    return bool(_FORMULA.match(text)) and not _HARMLESS.fullmatch(text)


def holds_formula(frame: pd.DataFrame) -> bool:
    """Tell whether `csv_chunks` has to change any of the frame's text."""
    texts = [frame.columns, *(c.unique() for _, c in frame.select_dtypes(exclude="number").items())]
    return any(isinstance(text, str) and is_formula(text) for column in texts for text in column)


def csv_chunks(frame: pd.DataFrame) -> Iterator[bytes]:
    """Yield a frame, without its index, as UTF-8 CSV.

    Text that a spreadsheet would run gets a leading apostrophe. Floats keep every digit.
    """
    yield b",".join(map(_cell, frame.columns)) + b"\n"
    step = max(1, _CELLS_AT_ONCE // max(1, frame.shape[1]))
    for start in range(0, len(frame), step):
        rows = zip(*_column_blocks(frame.iloc[start : start + step]), strict=True)
        yield b"\n".join(map(b",".join, rows)) + b"\n"


def to_csv(frame: pd.DataFrame) -> bytes:
    """Return the content of a CSV file, as `csv_chunks` writes it."""
    content = b"".join(csv_chunks(frame))
    # Without the mark, Excel reads accented text in the local code page.
    return content if content.isascii() else codecs.BOM_UTF8 + content


def to_xlsx(frame: pd.DataFrame) -> bytes:
    """Return the content of a workbook, whose typed cells keep text exactly as it is."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(frame) >= XLSX_ROWS or frame.shape[1] > XLSX_COLUMNS:
        raise InputError(
            f"{len(frame):,} rows and {frame.shape[1]:,} columns do not fit in a worksheet. "
            "Write a .csv file instead."
        )
    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: object) -> object:
        if isinstance(value, float) and np.isfinite(value):
            number = WriteOnlyCell(sheet, repr(float(value)))
            number.data_type = "n"  # openpyxl would round the number itself to 16 digits.
            return number
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        text.data_type = "s"  # openpyxl would take a leading "=" for a formula.
        return text

    sheet.append([cell(name) for name in frame.columns])
    for row in frame.itertuples(index=False, name=None):
        sheet.append([cell(value) for value in row])
    content = BytesIO()
    book.save(content)
    return content.getvalue()


def _column_blocks(frame: pd.DataFrame) -> Iterator[list[bytes]]:
    """Yield each row's text, for one run of float columns or one other column at a time."""
    floats = [dtype == np.float64 for dtype in frame.dtypes]
    for is_float, positions in groupby(range(len(floats)), floats.__getitem__):
        block = frame.iloc[:, list(positions)]
        if is_float and not np.isinf(values := np.ascontiguousarray(block)).any():
            # A JSON array of rows is nearly CSV, and orjson prints floats far faster than pandas.
            text = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)
            yield text[2:-2].replace(b"null", b"").split(b"],[")
        else:
            yield from (_cells(column) for _, column in block.items())


def _cells(column: pd.Series) -> list[bytes]:
    if column.dtype == object:  # May hold lists or dicts, which cannot be hashed.
        column = column.map(str, na_action="ignore")
    codes, distinct = pd.factorize(column)
    # A missing cell has code -1, which picks the last entry.
    return np.array([*map(_cell, distinct), b""], dtype=object)[codes].tolist()


def _cell(value: object) -> bytes:
    text = str(value)
    if isinstance(value, str) and is_formula(text):
        text = "'" + text
    if _NEEDS_QUOTES.search(text):
        text = '"' + text.replace('"', '""') + '"'
    return text.encode()


def write_csv(run: Run, name: str, frame: pd.DataFrame) -> None:
    """Add a frame to a run's folder, as CSV that is safe to open in a spreadsheet."""
    run.write(name, to_csv(frame))


def write_matrix(run: Run, stem: str, matrix: np.ndarray, features: Sequence[str]) -> None:
    """Add a matrix to a run's folder, with a column a feature. A vector stands for a diagonal."""
    if matrix.ndim == 1 and len(matrix) > WIDEST_SQUARE_DIAGONAL:
        matrix, stem = matrix[None], f"{stem}-one-row"
    elif matrix.ndim == 1:
        matrix = np.diag(matrix)
    write_csv(run, f"{stem}.csv", pd.DataFrame(matrix, columns=features))
