"""Tell a file's format from its content, and hand it to that format's reader."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
from collections.abc import Collection
from functools import lru_cache
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import IO, Any

from deap_metric import datasets
from deap_metric.errors import InputError, option
from deap_metric.io.columns import Column, find_column
from deap_metric.io.readers import arff, frames, text, workbooks
from deap_metric.io.readers.sources import Content, Source, reading, too_large
from deap_metric.wording import listed

File = str | os.PathLike[str] | IO[Any]
"""A path, a built-in table's name, "-" for standard input, or an open file."""

MAX_BYTES = 2_000_000_000
# Copying a larger file into memory would take a good part of the time that parsing it does.
_MAPPED_BYTES = 4_000_000
_UNPACKERS: dict[bytes, Any] = {
    rb"\x1f\x8b\x08": gzip,
    rb"BZh\d(1AY|\x17)": bz2,
    rb"\xfd7zXZ": lzma,
}
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_UNREAD_FORMATS = {
    "JSON": rb'(\xef\xbb\xbf)?\s*\[?\s*(\{\s*"|\[\s*\[)',
    "HTML or XML": rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)",
    "PDF": rb"%PDF-",
    "SQLite": rb"SQLite format",
    "HDF5 or MATLAB": rb"\x89HDF|MATLAB \d\.\d MAT",
    "NumPy": rb"\x93NUMPY",
    "pickle": rb"\x80[\x02-\x05]",
    "R data": rb"RD[AX]\d\n|X\n\0\0",
    "SPSS": rb"\$FL[23]",
    "Stata": rb"<stata_dta>|[qrs][\x01\x02]\x01\0",
    "SAS": rb"\0{12}\xc2\xea|HEADER RECORD\*{7}",
    "Arrow or Feather": rb"(ARROW1|FEA1)\0",
    "tar": rb"(?s).{257}ustar",
    "7z, RAR or Zstandard": rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd",
    "image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a",
}


def open_source(file: File, sheet: Column | None, known: Collection[str], legacy: bool) -> Source:
    """Find out what kind of table a file holds. `TableFile` explains the arguments."""
    if str(file) in datasets.NAMES and not Path(str(file)).is_file():
        return frames.from_frame(str(file), datasets.load(str(file)))
    name, content = _content(file)
    with reading(name):
        content = _decompressed(content, name)
        if _is_zip(content) and not workbooks.is_workbook(content):
            content, sheet = _zip_member(content, name, sheet)
        if _is_zip(content) or content[:4] == _OLD_OFFICE:
            return workbooks.read_workbook(name, content[:], sheet, known, legacy)
        if sheet is not None:
            raise InputError(f"{name} is no workbook. Leave {option('sheet')} out.")
        if content[:4] == content[-4:] == b"PAR1":
            return frames.read_parquet(name, content[:])
    for kind, signature in _UNREAD_FORMATS.items():
        if re.match(signature, content[:1_000]):
            raise InputError(f"{name} is in {kind} format, which is not read. Save it as CSV.")
    path = Path(name) if isinstance(content, mmap) else None
    source = text.as_utf8(Source(name, content, path, legacy=legacy))
    if arff.is_arff(source):
        return arff.read_arff(source)
    if frames.is_libsvm(source) and not legacy:
        return frames.read_libsvm(source, len(known))
    return text.read_text(source, known)


def _content(file: File) -> tuple[str, Content]:
    if file == "-":
        return "standard input", _read_once(sys.stdin.buffer)
    if not isinstance(file, str | os.PathLike):
        if not hasattr(file, "read"):
            raise InputError(f"A {type(file).__name__} is no file. Give a path or an open file.")
        name = str(getattr(file, "name", "The file"))
        return name, _read_all(file, name)
    path = Path(file)
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Give the path of a table, or - for standard input.")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise too_large(str(path), MAX_BYTES, "bytes")
    with reading(str(path)), path.open("rb") as opened:
        small = size <= _MAPPED_BYTES
        return str(path), opened.read() if small else mmap(opened.fileno(), 0, access=ACCESS_READ)


@lru_cache(maxsize=1)
def _read_once(stream: IO[bytes]) -> bytes:
    """A command may open its table twice, and a pipe can be read only once."""
    return _read_all(stream, "standard input")


def _read_all(file: IO[Any], name: str) -> bytes:
    content = io.BytesIO()
    with reading(name):
        while block := file.read(1 << 20):
            content.write(block.encode() if isinstance(block, str) else block)
            if content.tell() > MAX_BYTES:
                raise too_large(name, MAX_BYTES, "bytes")
    return content.getvalue()


def _is_zip(content: Content) -> bool:
    return content[:4] == b"PK\x03\x04"


def _decompressed(content: Content, name: str) -> Content:
    for signature, library in _UNPACKERS.items():
        if re.match(signature, content[:10]):
            return _read_all(library.open(io.BytesIO(content)), name)
    return content


def _zip_member(content: Content, name: str, chosen: Column | None) -> tuple[Content, Any]:
    """Return the chosen or only file in an archive, and `chosen` if it is left to name a sheet."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    # macOS adds hidden files to its archives.
    members = [path for path in archive.namelist() if not re.search(r"(^|/)(\.|$)", path)]
    if chosen is not None and (len(members) > 1 or chosen in members):
        members, chosen = [find_column(members, chosen, "file")], None
    if len(members) > 1:
        raise InputError(
            f"{name} holds several files: {listed(members)}. "
            f"Choose one with {option('sheet', ...)}."
        )
    if archive.getinfo(members[0]).file_size > MAX_BYTES:
        raise too_large(name, MAX_BYTES, "bytes")
    return _decompressed(_read_all(archive.open(members[0]), name), name), chosen
