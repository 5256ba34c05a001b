"""Atomic writes: a crash leaves the old file or the new one, never a part of either."""

import os
import secrets
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from deap_metric.errors import InputError

StrPath = str | os.PathLike[str]

Sources = Iterable[StrPath | None]
"""The files that some rows came from. None stands for rows that came from no known file."""

DRAFTS = f".{'[0-9a-f]' * 16}.tmp"
"""A glob pattern for the hidden files that are written first and then moved into place."""

_PRIVATE = 0o600
_SECONDS_BEFORE_RETRIES = (0.01, 0.05, 0.2, 0.5, 1.0, 2.0)


@contextmanager
def atomic_open(path: StrPath, sources: Sources = ()) -> Iterator[BinaryIO]:
    """Open a binary file that replaces `path` only once it is whole and on disk.

    Parameters
    ----------
    path : path-like
    sources : iterable of path-like or None
        Where the rows in this file came from. Nobody may read it who may not read them all.
        If one is None, a pipe or missing, only the owner may.

    Raises
    ------
    InputError
        If the folder is missing or unwritable, or the disk is full. An older file is kept.
    """
    with explain_write_errors(path):
        if Path(path).exists() and not Path(path).is_file():
            # A pipe or a device must be written to, never replaced.
            with Path(path).open("wb") as stream:
                yield stream
            return
        target = Path(path).resolve()
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o666
        for source in sources:
            mode &= _widest_mode(source, target)
        with _draft(target.parent, mode) as (draft, stream):
            if target.exists():
                draft.chmod(mode)  # The umask narrows new files only.
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
            stream.close()
            _replace(draft, target)


def write_atomic(path: StrPath, content: str | bytes, sources: Sources = ()) -> None:
    """Write bytes, or text as UTF-8, through `atomic_open`."""
    with atomic_open(path, sources) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


def ensure_writable(folder: StrPath) -> Path:
    """Create `folder` if need be and prove that it takes a file, before any long work."""
    with explain_write_errors(folder):
        Path(folder).mkdir(parents=True, exist_ok=True)
        # Not `tempfile`, which on Windows takes a refusal for a clash of names and keeps trying.
        with _draft(Path(folder), _PRIVATE) as (_, probe):
            probe.write(bytes(4096))
    return Path(folder)


@contextmanager
def explain_write_errors(path: StrPath) -> Iterator[None]:
    """Turn the system's refusal to write `path` into an `InputError`."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path}: cannot write here ({error.strerror or error}). "
            "Choose a folder that exists, that you may write to, and that has free space."
        ) from error


@contextmanager
def _draft(folder: Path, mode: int) -> Iterator[tuple[Path, BinaryIO]]:
    """Open a new hidden file, which is deleted afterwards unless it was moved."""
    path = folder / f".{secrets.token_hex(8)}.tmp"
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            yield path, stream
    finally:
        with suppress(OSError):
            path.unlink()


def _replace(draft: Path, target: Path) -> None:
    """Move `draft` into place. Windows refuses while, say, a virus scanner has either file open."""
    for seconds in _SECONDS_BEFORE_RETRIES:
        with suppress(PermissionError):
            draft.replace(target)
            return
        time.sleep(seconds)
    draft.replace(target)


def _widest_mode(source: StrPath | None, target: Path) -> int:
    """Return the permissions under which `target` has no reader whom `source` lacks."""
    if source is None or not Path(source).is_file():
        return _PRIVATE
    # A file is also hidden by each closed folder above it that is not above the target too.
    file = Path(source).resolve()
    gates = [(folder.stat(), 0o1) for folder in file.parents if folder not in target.parents]
    mode = 0o777
    for status, access in [(file.stat(), 0o4), *gates]:
        if not status.st_mode & access:
            # The new file may get the group of the process or that of its folder.
            same_group = status.st_gid == os.getegid() == target.parent.stat().st_gid
            mode &= 0o770 if same_group and status.st_mode & access << 3 else 0o700
    return mode
