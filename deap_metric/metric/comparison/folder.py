"""The checkpoint folder of a comparison: what it is of, and each finished task."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import numpy as np

from deap_metric.evolution.logs import from_records, to_records
from deap_metric.metric.comparison.holdout import Holdout
from deap_metric.metric.comparison.plan import Plan, Task
from deap_metric.metric.comparison.results import FoldResult
from deap_metric.storage import (
    StrPath,
    ensure_writable,
    explain_damage,
    pack_array,
    read_document,
    unpack_array,
    write_document,
)
from deap_metric.storage.identity import describe, digest, require_same

_MANIFEST = "comparison.json"
_KIND = "comparison checkpoint"
_TASK_KIND = "fold checkpoint"
_VERSION = 1


def saved_seed(path: StrPath | None) -> int | None:
    """Return the seed of the comparison saved in the folder `path`, if there is one."""
    if path is None or not (manifest := Path(path, _MANIFEST)).exists():
        return None
    with explain_damage(manifest, _KIND):
        return read_document(manifest, _KIND, _VERSION)["settings"]["random_state"]


class Folder:
    """A checkpoint folder that is new, or was made with this same data and plan."""

    def __init__(self, path: StrPath, holdout: Holdout, plan: Plan) -> None:
        self.path = ensure_writable(path)
        settings = describe(asdict(plan) | holdout.fingerprint)
        self._owner = digest(settings)
        manifest = self.path / _MANIFEST
        if manifest.exists():
            with explain_damage(manifest, _KIND):
                require_same(
                    self.path, read_document(manifest, _KIND, _VERSION)["settings"], settings
                )
        else:
            write_document(manifest, _KIND, _VERSION, {"settings": settings})

    def load(self, tasks: Iterable[Task]) -> dict[Task, FoldResult]:
        """Return the results of those tasks that have finished."""
        return {task: self._read(self._file(task)) for task in tasks if self._file(task).exists()}

    def save(self, task: Task, result: FoldResult) -> None:
        """Keep a task's result, and drop the checkpoint of its search, which it supersedes."""
        content = vars(result) | {
            "correct": result.correct.astype(np.uint8),
            "logbook": to_records(result.logbook),
            "entries": pack_array(result.entries),
            "comparison": self._owner,
        }
        write_document(self._file(task), _TASK_KIND, _VERSION, content)
        task.search_checkpoint(self.path).unlink(missing_ok=True)

    def _read(self, path: Path) -> FoldResult:
        saved = read_document(path, _TASK_KIND, _VERSION)
        with explain_damage(path, _TASK_KIND):
            require_same(path, {"the run": saved["comparison"]}, {"the run": self._owner})
            return FoldResult(
                correct=np.array(saved["correct"], dtype=bool),
                fitness=saved["fitness"],
                perfect=saved["perfect"],
                seconds=saved["seconds"],
                logbook=from_records(saved["logbook"]),
                entries=unpack_array(saved["entries"]),
                scales=np.array(saved["scales"]),
            )

    def _file(self, task: Task) -> Path:
        return self.path / f"{task.method}-{task.fold}.json"
