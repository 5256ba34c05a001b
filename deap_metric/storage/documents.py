"""JSON documents that say what they are and which version, and end with a checksum."""

import base64
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from deap_metric.errors import InputError
from deap_metric.storage.files import Sources, StrPath, write_atomic

MAX_DOCUMENT_BYTES = 2**30


def write_document(
    path: StrPath, kind: str, version: int, content: Mapping[str, Any], sources: Sources = ()
) -> None:
    """Write `content` atomically as JSON, with its `format`, `version` and `sha256`.

    Parameters
    ----------
    path : path-like
    kind : str
        What the file is, such as "model" or "checkpoint".
    version : int
        The version of that format, from 1.
    content : mapping
        JSON values. NumPy arrays and numbers are written as lists and plain numbers, and a
        `memoryview` of bytes as base64 text.
    sources : iterable of path-like or None
        Where any rows in it came from. See `atomic_open`.
    """
    document = {"format": f"deap-metric {kind}", "version": version, **content}
    text = to_json(document).encode()
    if len(text) > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"{path}: this {kind} would be over 1 GiB, too large to read back. "
            "Use fewer rows, features or individuals."
        )
    ending = f',"sha256":"{hashlib.sha256(text).hexdigest()}"}}\n'
    write_atomic(path, text[:-1] + ending.encode(), sources)


def read_document(path: StrPath, kind: str, version: int) -> dict[str, Any]:
    """Read a document of `kind` whose version is at most `version`.

    Raises
    ------
    InputError
        If the file is missing, damaged, of another kind, or from a newer release.
    """
    document = _read_json(path, kind)
    document = document if isinstance(document, dict) else {}
    found = str(document.get("format"))
    if found != f"deap-metric {kind}":
        what = f"a {found[:40]!r} file, not" if found.startswith("deap-metric ") else "not"
        raise InputError(f"{path}: this is {what} a deap-metric {kind}. Check the path.")
    with explain_damage(path, kind):
        if type(document["version"]) is not int or document["version"] < 1:
            raise ValueError("its version is not a positive whole number")
    if document["version"] > version:
        raise InputError(
            f"{path}: this {kind} has format version {document['version']}, and this release "
            f"reads up to version {version}. Upgrade deap-metric."
        )
    with explain_damage(path, kind):
        saved = document.pop("sha256")
        # Written compactly again, a file that was only re-indented has its first checksum.
        if saved != hashlib.sha256(to_json(document).encode()).hexdigest():
            raise ValueError("it does not match its checksum")
    return document


@contextmanager
def explain_damage(path: StrPath, kind: str) -> Iterator[None]:
    """Turn the errors of unpacking a malformed document into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        detail = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"{path}: this {kind} is damaged ({detail[:200]}). "
            "Restore it, or delete it and make it again."
        ) from error


def to_json(value: Any) -> str:
    """Serialise `value` compactly, with NumPy arrays and numbers as plain ones."""
    return json.dumps(value, default=_plain, separators=(",", ":"))


def _plain(value: Any) -> Any:
    if isinstance(value, memoryview):
        return base64.b64encode(value).decode()
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} cannot be written as JSON")


def _read_json(path: StrPath, kind: str) -> Any:
    try:
        with Path(path).open("rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            # Reading no more than the stated size also bounds an endless device.
            content = stream.read(size) if size <= MAX_DOCUMENT_BYTES else None
    except OSError as error:
        raise InputError(
            f"{path}: cannot read this {kind} ({error.strerror}). Check the path."
        ) from error
    if content is None:
        raise InputError(f"{path}: over 1 GiB, which is too large for a {kind}. Check the path.")
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path}: this is damaged or is not a deap-metric {kind}, for it is not valid JSON. "
            "Check the path, or make the file again."
        ) from error
