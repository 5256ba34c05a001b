"""Weka's ARFF format, and KEEL's dialect of it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from deap_metric.errors import InputError
from deap_metric.io.readers.cells import LITERAL, clean
from deap_metric.io.readers.sources import (
    MAX_LINE_LENGTH,
    Declarations,
    Source,
    check_size,
    from_rows,
)
from deap_metric.wording import quoted

_START = re.compile(rb"(?im)(?:^|\r)[ \t]*+@(?:relation|attribute)\s")
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^\s{{]++)\s*+(\{{|[a-z]+)(.*)", re.IGNORECASE)
_BEFORE_COMMENT = re.compile(rf"(?:(?<![^\s,{{]){_QUOTED}|[^%])*+")
_BETWEEN_COMMAS = re.compile(rf"(?:^|,)\s*+({_QUOTED}(?=\s*+(?:,|$))|[^,]*+)\s*+")
_BETWEEN_ANY = re.compile(rf"{_QUOTED}|[^\s,]++")
_SPARSE_CELL = re.compile(rf"(?:^{{|,)\s*+(?=[^}}])(\d{{0,9}})\s*+({_QUOTED}|[^,}}]*+)")
_WEIGHT = re.compile(r"(?<=[\s,])\{[\d.eE+-]++\}$")
_BLOCK = 1 << 16
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_MARKS = b"'\"%#{"  # Of quotes, comments, sparse rows and weights, which pandas would misread.


def is_arff(source: Source) -> bool:
    """Whether an early line opens an ARFF or KEEL header."""
    start = source.content[:500_000]
    return b"@" in start and bool(_START.search(start))


def read_arff(source: Source) -> Source:
    """Return the rows below ``@data``, with what the header declares."""
    source.declared, source.header_lines = _declarations(source)
    start = len("".join(islice(source.lines(), source.header_lines)).encode())
    # Block by block, so that all the searches read the file from memory once.
    blocks = (source.content[at : at + _BLOCK] for at in range(start, len(source.content), _BLOCK))
    plain = not any(mark in block for block in blocks for mark in _MARKS)
    first = source.content[start : start + MAX_LINE_LENGTH].lstrip().partition(b"\n")[0]
    if not plain or first.count(b",") != len(source.declared.names) - 1:
        content = from_rows(source.name, _rows(source, source.declared)).content
        source = replace(source, content=content, path=None, converted=True)
    if source.legacy and source.declared:
        source.declared.levels.clear()
    return source


def _declarations(source: Source) -> tuple[Declarations, int]:
    """Read the header, up to ``@data``, and count its lines."""
    declared, roles = Declarations([], [], {}), dict[str, list[str]]()
    for number, line in enumerate(map(str.strip, source.lines()), start=1):
        keyword = line.split(maxsplit=1)[0].lower() if line else ""
        rest = line[len(keyword) :].lstrip()
        if keyword.startswith("@data") and declared.names:
            break
        match = _ATTRIBUTE.match(rest) if keyword == "@attribute" else None
        if match and match[2].lower() != "relational":
            name, kind = clean(_unquoted(match[1])), match[2].lower()
            declared.names.append(name)
            declared.numeric.append(kind in ("numeric", "real", "integer"))
            if kind == "{":
                declared.levels[name] = _listed(match[3].rpartition("}")[0] or match[3])
            elif kind == "date":
                declared.left_out[name] = "dates"
        elif keyword in ("@input", "@inputs", "@output", "@outputs"):
            roles[keyword.rstrip("s")] = _listed(rest)
        # A comment above the header may have run on to a line of its own.
        elif keyword == "@attribute" or (declared.names and line and line[0] not in "%#"):
            raise InputError(
                f"{source.name}, line {number}: cannot read {quoted(line)}. Expected "
                "@data, or @attribute with a name and a type: numeric, string, date, or values "
                "in braces."
            )
    else:
        raise InputError(f"{source.name} ends before its @data line. Check that it is complete.")
    declared.output = next(iter(roles.get("@output", ())), None)
    # Some files list inputs that they do not declare, and those lists cannot be trusted.
    if (inputs := set(roles.get("@input", ()))) and inputs <= set(declared.names):
        declared.left_out |= {
            name: "not in @inputs" for name in declared.names if name not in inputs
        }
    return declared, number


def _rows(source: Source, declared: Declarations) -> Iterator[list[str]]:
    """Yield the cells on each line, which are none above the data."""
    # A sparse row leaves out zeros, and the first level of a category.
    zeros = [(declared.levels.get(name) or ["0"])[0] for name in declared.names]
    check_size(source.name, sum(1 for _ in source.lines()), len(zeros))
    weighted = False
    for number, line in enumerate(map(str.strip, source.lines()), start=1):
        if number <= source.header_lines or line.startswith(("%", "# ")):
            line = ""
        if "%" in line:
            line = _BEFORE_COMMENT.findall(line)[0].rstrip()
        if line.endswith("}") and (weight := _WEIGHT.search(line)):
            line, weighted = line[: weight.start()].rstrip().removesuffix(","), True
        if not line.startswith("{"):
            yield _cells(line, len(zeros), source.legacy)
            continue
        row = zeros.copy()
        for position, value in _SPARSE_CELL.findall(line):
            if not position or int(position) >= len(row):
                raise InputError(
                    f"{source.name}, line {number}: there is no attribute "
                    f"{quoted(position or value)}. Give each value its attribute's number, from 0."
                )
            row[int(position)] = _unquoted(value)
        yield row
    if weighted:
        source.notes.append("did not use the weights of the rows")


def _listed(line: str) -> list[str]:
    return list(map(clean, _cells(_BEFORE_COMMENT.findall(line)[0].strip(), 0, legacy=False)))


def _cells(line: str, width: int, legacy: bool) -> list[str]:
    """Split at commas, as KEEL does, unless it takes spaces too, as in Weka, to fill the row."""
    has_quotes = "'" in line or '"' in line
    values = _BETWEEN_COMMAS.findall(line) if has_quotes else line.split(",")
    if len(values) != width:
        tokens = _BETWEEN_ANY.findall(line)
        values = tokens if len(values) == 1 or len(tokens) == width > len(values) else values
    return [_unquoted(value, legacy) for value in values] if has_quotes else values


def _unquoted(value: str, legacy: bool = False) -> str:
    if len(value) < 2 or value[0] != value[-1] or value[0] not in "'\"":
        return value
    if value[1:-1] == "?" and not legacy:
        return f"{LITERAL}?"
    escapes = {} if legacy else _ESCAPES
    return re.sub(r"\\(.)", lambda match: escapes.get(match[1], match[1]), value[1:-1])
