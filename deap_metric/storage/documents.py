"""JSON documents that say what they are and which version, and end with a checksum.

A document with megabytes of binary content is a zip archive, of the JSON and its attachments.
"""

import base64
import hashlib
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from deap_metric.errors import InputError
from deap_metric.storage.files import Sources, StrPath, atomic_open

MAX_DOCUMENT_BYTES = 2**30
# Base64 is a third larger than its bytes, and several times as slow to read.
_MOST_BYTES_IN_JSON = 2**23
_MAIN_MEMBER = "document.json"
_BYTES_AT_ONCE = 2**20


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
        `memoryview` of bytes as base64 text, or as an attachment that is read back as bytes.
    sources : iterable of path-like or None
        Where any rows in it came from. See `atomic_open`.
    """
    document = {"format": f"deap-metric {kind}", "version": version, **content}
    text, attachments = _with_attachments(document)
    if sum(map(len, attachments)) <= _MOST_BYTES_IN_JSON:
        text, attachments = to_json(document).encode(), []
    if len(text) + sum(map(len, attachments)) > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"{path}: this {kind} would be over 1 GiB, too large to read back. "
            "Use fewer rows, features or individuals."
        )
    text = text[:-1] + f',"sha256":"{hashlib.sha256(text).hexdigest()}"}}\n'.encode()
    with atomic_open(path, sources) as stream:
        if not attachments:
            stream.write(text)
            return
        with zipfile.ZipFile(stream, "w") as archive:
            # A bare `ZipInfo` has no date, so that equal documents make equal files.
            archive.writestr(zipfile.ZipInfo(_MAIN_MEMBER), text)
            for number, view in enumerate(attachments):
                archive.writestr(zipfile.ZipInfo(str(number)), view)


def read_document(path: StrPath, kind: str, version: int) -> dict[str, Any]:
    """Read a document of `kind` whose version is at most `version`.

    Raises
    ------
    InputError
        If the file is missing, damaged, of another kind, or from a newer release.
    """
    document, attachments = _read_json(path, kind)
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
        return _attached(document, attachments) if attachments else document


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


def _with_attachments(document: Mapping[str, Any]) -> tuple[bytes, list[memoryview]]:
    """Return JSON in which each memoryview is a numbered reference, and the distinct views."""
    views: dict[tuple[int, int], memoryview] = {}

    def set_aside(value: Any) -> Any:
        if not isinstance(value, memoryview):
            return _plain(value)
        place = np.frombuffer(value, np.uint8).ctypes.data, len(value)
        views.setdefault(place, value)
        return {"attachment": list(views).index(place)}

    text = json.dumps(document, default=set_aside, separators=(",", ":"))
    return text.encode(), list(views.values())


def _attached(document: dict[str, Any], attachments: list[np.ndarray]) -> dict[str, Any]:
    """Put each attachment in the place of its references."""

    def resolve(value: dict[str, Any]) -> Any:
        return attachments[value["attachment"]] if list(value) == ["attachment"] else value

    return json.loads(to_json(document), object_hook=resolve)


def _read_json(path: StrPath, kind: str) -> tuple[Any, list[np.ndarray]]:
    """Return the file's value, and its attachments."""
    try:
        with Path(path).open("rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            if size > MAX_DOCUMENT_BYTES:
                raise InputError(
                    f"{path}: over 1 GiB, which is too large for a {kind}. Check the path."
                )
            # Reading no more than the stated size also bounds an endless device.
            if not size or not stream.peek(2).startswith(b"PK"):
                return json.loads(stream.read(size)), []
            text, *attachments = _members(stream, size)
            return json.loads(text.tobytes()), attachments
    except InputError:
        raise
    except OSError as error:
        raise InputError(
            f"{path}: cannot read this {kind} ({error.strerror}). Check the path."
        ) from error
    except (ValueError, RuntimeError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path}: this is damaged or is not a deap-metric {kind}, for it is not valid JSON or "
            "a whole archive of it. Check the path, or make the file again."
        ) from error


def _members(stream: IO[bytes], size: int) -> Iterator[np.ndarray]:
    """Yield the bytes of an archive's JSON and of its attachments. zipfile checks their CRCs."""
    with zipfile.ZipFile(stream) as archive:
        names = [_MAIN_MEMBER, *map(str, range(len(archive.filelist) - 1))]
        members = list(map(archive.getinfo, names))
        if any(one.compress_type for one in members) or sum(m.file_size for m in members) > size:
            raise ValueError("it is compressed, or claims more bytes than it has")
        for member in members:
            content = np.zeros(member.file_size, np.uint8)
            with archive.open(member) as source:
                # Pieces stay in the cache between the checksum and the copy.
                for start in range(0, len(content), _BYTES_AT_ONCE):
                    source.readinto(content.data[start : start + _BYTES_AT_ONCE])  # type: ignore[attr-defined]
            yield content
