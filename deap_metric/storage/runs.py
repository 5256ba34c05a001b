"""Run folders: what one run of a command was asked, its checkpoints, and its results."""

import itertools
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import orjson
from filelock import BaseFileLock, FileLock, Timeout

from deap_metric import __version__, storage
from deap_metric.errors import InputError
from deap_metric.storage.config import format_config
from deap_metric.storage.files import DRAFTS

ROOT = Path("runs")
VERSION = 1
_RECORD, _CONFIG, _LOCK = "run.json", "config.toml", ".lock"
_OWN_NAME = re.compile(r"(run|results)\.json|config\.toml|\.lock|report\.html|.*\.csv", re.I)
_LIBRARIES = ("deap", "numba", "numpy", "pandas", "scikit-learn")


class Run:
    """A run's folder, locked against other processes until the ``with`` block ends.

    Leaving the block without an error marks the run finished and deletes its checkpoints.

    Attributes
    ----------
    sources : list of Path
        The run's data files. Reports and tables show their rows, so what `write` writes is no more
        readable than they are.
    """

    def __init__(self, folder: Path, record: dict[str, Any], lock: BaseFileLock) -> None:
        self.folder = folder
        self.checkpoints = folder / "checkpoints"
        self.results_path = folder / "results.json"
        self.sources: list[Path] = []
        self._record = record
        self._lock = lock

    @classmethod
    def create(cls, folder: Path | None, name: str, record: Mapping[str, Any]) -> Self:
        """Start a run.

        Parameters
        ----------
        folder : Path or None
            A new or empty folder. None makes one in `ROOT`, named by the time and `name`.
        name : str
        record : mapping
            The ``command``, all its ``options``, the ``config`` among them that repeats the run,
            and the `digest` of its ``data``.
        """
        started = datetime.now(UTC)
        folder = storage.ensure_writable(folder or _claim_new_folder(started, name))
        lock = _acquire(folder)
        check_new_folder(folder)  # Another run may have come and gone while the data was read.
        versions = {"deap-metric": __version__} | {n: metadata.version(n) for n in _LIBRARIES}
        about = {"started": started.isoformat(), "finished": False, "versions": versions}
        run = cls(folder, {**record, **about}, lock)
        run._write_record()
        return run

    @classmethod
    def reopen(cls, folder: Path, command: str) -> Self:
        """Take over an earlier run of `command`."""
        lock = _acquire(storage.ensure_writable(folder))
        for draft in folder.rglob(DRAFTS):  # A kill in the middle of a write leaves one.
            draft.unlink()
        return cls(folder, read_record(folder, command), lock)

    @property
    def config(self) -> dict[str, Any]:
        """The options that repeat the run, without the unset ones."""
        return {key: value for key, value in self._record["config"].items() if value is not None}

    @property
    def finished(self) -> bool:
        """Whether all the results are written."""
        return bool(self._record["finished"])

    def owns(self, path: Path) -> bool:
        """Tell whether `path` is kept for the run's record, results, tables or checkpoints."""
        target = path.resolve()
        if target.is_relative_to(self.checkpoints.resolve()):
            return True
        return target.parent == self.folder.resolve() and bool(_OWN_NAME.fullmatch(target.name))

    def write(self, name: str, content: str | bytes) -> None:
        """Write a file of the run atomically. `name` may start with a subfolder."""
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        storage.write_atomic(path, content, self.sources)

    def write_results(self, results: Mapping[str, Any]) -> None:
        """Write ``results.json``."""
        about = {"format": f"deap-metric {self._record['command']} results", "version": VERSION}
        content = {**about, **results, "folder": str(self.folder.absolute())}
        self.write(self.results_path.name, strict_json(content, indent=True) + b"\n")

    def __enter__(self) -> Self:
        if not self.finished:
            self.write(_CONFIG, format_config(self.config))
            self.checkpoints.mkdir(exist_ok=True)
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, _: object) -> None:
        try:
            if error is None:
                self._record["finished"] = True
                self._write_record()
                shutil.rmtree(self.checkpoints, ignore_errors=True)
        finally:
            self._lock.release()
        with suppress(OSError):
            if self.finished:
                (self.folder / _LOCK).unlink()
            elif isinstance(error, InputError):
                self._discard_if_unused()

    def _write_record(self) -> None:
        storage.write_document(self.folder / _RECORD, "run", VERSION, self._record)

    def _discard_if_unused(self) -> None:
        """Leave nothing behind when a setting was refused before any work was done."""
        written = {path for path in self.folder.rglob("*") if path.is_file()}
        if written <= {self.folder / name for name in (_RECORD, _CONFIG, _LOCK)}:
            shutil.rmtree(self.folder)


def read_record(folder: Path, command: str) -> dict[str, Any]:
    """Read what a run of `command` was asked to do, and whether it finished."""
    path = folder / _RECORD
    if not path.is_file():
        raise InputError(
            f"{folder} is not a run's folder: it has no {_RECORD}. "
            "Give --resume the folder of an interrupted run, or leave it out to start one."
        )
    record = storage.read_document(path, "run", VERSION)
    with storage.explain_damage(path, "run"):
        shapes = {"options": dict, "config": dict, "data": str, "started": str, "finished": bool}
        if wrong := [key for key, shape in shapes.items() if not isinstance(record[key], shape)]:
            raise TypeError(f"{wrong[0]} has the wrong type")
        if record["command"] != command:
            raise InputError(f"{folder} holds a run of {record['command']}, not of {command}.")
    return record


def find_runs(command: str) -> dict[Path, dict[str, Any]]:
    """Return the record of each readable run of `command` in `ROOT`."""
    records = {}
    for path in ROOT.glob(f"*/{_RECORD}"):
        with suppress(InputError):
            records[path.parent] = read_record(path.parent, command)
    return records


def check_new_folder(folder: Path | None) -> None:
    """Refuse a folder that already holds anything."""
    if folder and folder.is_dir() and any(path.name != _LOCK for path in folder.iterdir()):
        advice = ", or add --resume to continue its run" if (folder / _RECORD).exists() else ""
        raise InputError(
            f"{folder} is not empty, and a run never overwrites. Choose another --out{advice}."
        )


def require_space(path: Path, needed: int) -> None:
    """Refuse a path, which need not exist yet, whose disk has under `needed` bytes free."""
    existing = next(part for part in (path, *path.absolute().parents) if part.exists())
    free = shutil.disk_usage(existing).free
    if free < needed:
        raise InputError(
            f"{path}: the disk has {free / 1e6:,.1f} MB free, and this needs about "
            f"{needed / 1e6:,.1f} MB. Free some space, or write to another disk."
        )


def strict_json(content: object, *, indent: bool = False) -> bytes:
    """Return JSON that any program reads: arrays become lists, and NaN and infinity null."""
    style = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS | orjson.OPT_INDENT_2 * indent
    return orjson.dumps(content, default=lambda value: value.tolist(), option=style)


def _claim_new_folder(started: datetime, name: str) -> Path:
    slug = re.sub(r"[^\w]+", "-", name).strip("-")[:48]
    stem = f"{started.astimezone():%Y-%m-%d_%H%M%S}_{slug}"
    storage.ensure_writable(ROOT)
    for attempt in itertools.count(1):
        folder = ROOT / (stem if attempt == 1 else f"{stem}_{attempt}")
        # Of two runs that start in the same second, only one can make the folder.
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def _acquire(folder: Path) -> BaseFileLock:
    """Take the system's lock, which a killed process does not leave behind."""
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"{folder} is in use by a run that is still going. Wait for it, or stop it first."
        ) from None
    return lock
