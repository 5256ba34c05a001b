"""Tell a file's format from its content, and hand it to that format's reader."""

import re
from mmap import ACCESS_READ, mmap
from pathlib import Path

from deap_metric import datasets
from deap_metric.errors import InputError
from deap_metric.io.readers import arff, text, workbooks
from deap_metric.io.readers.sources import Content, Source, not_a_table, too_large

MAX_BYTES = 2_000_000_000
# Copying a larger file into memory would take a good part of the time that parsing it does.
_MAPPED_BYTES = 4_000_000
_JSON = re.compile(rb'\s*+\[?\s*+\{\s*+"')


def open_source(path: Path) -> Source:
    """Find out what kind of table a file holds."""
    name = str(path)
    if name in datasets.NAMES and not path.is_file():
        return Source(name, datasets.load(name).to_csv(index=False).encode())
    content = _content(path)
    if content[:4] == b"PK\x03\x04":
        return workbooks.read_workbook(name, content[:])
    if _JSON.match(content):
        raise not_a_table(name)
    source = text.as_utf8(Source(name, content, path if isinstance(content, mmap) else None))
    if arff.is_arff(source.lines()):
        return arff.read_arff(source)
    source.delimiter = text.find_delimiter(source.lines())
    return source


def _content(path: Path) -> Content:
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Give the path of a table.")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise too_large(str(path), MAX_BYTES, "bytes")
    try:
        with path.open("rb") as file:
            small = size <= _MAPPED_BYTES
            return file.read() if small else mmap(file.fileno(), 0, access=ACCESS_READ)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
