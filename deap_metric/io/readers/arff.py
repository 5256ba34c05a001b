"""Weka's ARFF format, and KEEL's dialect of it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from deap_metric.errors import InputError
from deap_metric.io.readers.cells import clean
from deap_metric.io.readers.sources import Declarations, Source, from_rows
from deap_metric.wording import quoted

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^\s{{]++)\s*+(\{{|[a-z]+)", re.IGNORECASE)
_VALUE = re.compile(rf"(?:^|,)\s*+((?:{_QUOTED})(?=\s*+(?:[,%]|$))|[^,%]*+)\s*+(%.*)?")
_NUMERIC_TYPES = {"numeric", "real", "integer"}
_MARKS = b"'\"%{"  # Of quotes, comments and sparse rows, which pandas would misread.
_TEXT_TYPES = {"{", "string", "date"}


def is_arff(lines: Iterable[str]) -> bool:
    """Whether the first line that is no comment opens an ARFF or KEEL header."""
    _, first = next(_statements(lines), (0, ""))
    return first.lower().startswith(("@relation", "@attribute"))


def read_arff(source: Source) -> Source:
    """Return the rows below ``@data``, with what the header declares."""
    source.declared, source.header_lines = _declarations(source.lines(), source.name)
    start = len("".join(islice(source.lines(), source.header_lines)).encode())
    plain = all(source.content.find(bytes([mark]), start) < 0 for mark in _MARKS)
    if plain and source.content.find(b",", start) >= 0:
        return source
    content = from_rows(source.name, _rows(source)).content
    return replace(source, content=content, path=None, converted=True)


def _declarations(lines: Iterable[str], path: object) -> tuple[Declarations, int]:
    """Read the header, up to ``@data``, and count its lines."""
    declared = Declarations()
    for number, line in _statements(lines):
        keyword, rest = (*line.split(maxsplit=1), "")[:2]
        keyword = keyword.lower()
        if keyword == "@data" and declared.names:
            return declared, number
        if keyword == "@attribute":
            match = _ATTRIBUTE.match(rest)
            if not match or match[2].lower() not in _NUMERIC_TYPES | _TEXT_TYPES:
                raise InputError(
                    f"{path}, line {number}: cannot read {quoted(line)}. An attribute needs a name "
                    "and a type: numeric, string, date, or values in braces."
                )
            declared.names.append(clean(_unquoted(match[1])))
            declared.numeric.append(match[2].lower() in _NUMERIC_TYPES)
        elif keyword in ("@output", "@outputs"):
            declared.output = clean(_unquoted(rest))
        elif keyword not in ("@relation", "@input", "@inputs"):
            raise InputError(
                f"{path}, line {number}: expected @attribute lines and then @data, "
                f"but found {quoted(line)}. Fix the header."
            )
    raise InputError(f"{path} ends before its @data line. Check that the file is complete.")


def _rows(source: Source) -> Iterator[list[str]]:
    """Yield the cells on each line, which are none above the data."""
    for number, line in enumerate(map(str.strip, source.lines()), start=1):
        if number <= source.header_lines or line.startswith("%"):
            line = ""
        if line.startswith("{"):
            raise InputError(
                f"{source.name}, line {number}: sparse ARFF rows are not read. Save the table as "
                "dense ARFF or as CSV."
            )
        if "'" in line or '"' in line or "%" in line:
            yield [_unquoted(value) for value, _ in _VALUE.findall(line)]
        else:
            yield line.split("," if "," in line else None)


def _statements(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(map(str.strip, lines), start=1):
        if line and not line.startswith("%"):
            yield number, line


def _unquoted(value: str) -> str:
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        return re.sub(r"\\(.)", r"\1", value[1:-1])
    return value
