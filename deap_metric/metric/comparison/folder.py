"""The checkpoint folder of a comparison: what it is of, and what each finished task left.

No score is read back. A saved matrix is judged again, so a folder outlasts a change in the rules.
Each task's file describes its own method, so a later run may add methods or drop them.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from deap_metric import storage
from deap_metric.evolution.logs import from_records, to_records
from deap_metric.metric.comparison.methods import Fitted
from deap_metric.metric.comparison.plan import Task
from deap_metric.metric.comparison.results import FoldResult
from deap_metric.storage.identity import describe, digest, require_same

_KIND = "comparison checkpoint"
_TASK_KIND = "fold checkpoint"
_VERSION = 2


class Folder:
    """A checkpoint folder, new or not.

    Attributes
    ----------
    seed : int or None
        The seed of the comparison that it holds.
    legacy : bool
        Whether version 1 started it, which kept every column and every copy of a row.
    """

    def __init__(self, path: storage.StrPath) -> None:
        self.path = Path(path)
        self._manifest = self.path / "comparison.json"
        self._settings, self.seed, self.legacy = None, None, False
        if self._manifest.exists():
            saved = storage.read_document(self._manifest, _KIND, _VERSION)
            with storage.explain_damage(self._manifest, _KIND):
                self._settings, self.seed = saved["settings"], saved["settings"]["random_state"]
            self.legacy = saved["version"] == 1

    def claim(self, settings: Mapping[str, Any]) -> None:
        """Record the data and settings of a new comparison, or check those of a resumed one."""
        storage.ensure_writable(self.path)
        current = describe(settings)
        if self._settings is None:
            self._settings = current
            storage.write_document(self._manifest, _KIND, _VERSION, {"settings": current})
        # Version 1 listed the methods here.
        require_same(self.path, self._settings, current, ignore={"genomes"})

    def load(self, task: Task, method: object) -> Fitted | None:
        """Return what a task left, if it has finished. `method` must be described as it was."""
        if not (path := self.path / f"{task.stem}.json").exists():
            return None
        saved = storage.read_document(path, _TASK_KIND, _VERSION)
        with storage.explain_damage(path, _TASK_KIND):
            before = {"the run": saved["comparison"], "the method": saved.get("method")}
            now = {"the run": digest(self._settings), "the method": describe(method)}
            require_same(path, before, now)
            matrix = saved["entries"] and storage.unpack_array(saved["entries"])
            responses = {
                key: storage.unpack_array(a) for key, a in saved.get("responses", {}).items()
            }
            return Fitted(matrix, responses, from_records(saved["logbook"]), saved["seconds"])

    def save(self, task: Task, method: object, result: FoldResult) -> None:
        """Keep a task's matrix, or else its predictions, in place of its search's checkpoint."""
        matrix = result.entries
        responses = result.predictions.responses if matrix is None else {}
        content = {
            "entries": None if matrix is None else storage.pack_array(matrix),
            "responses": {key: storage.pack_array(values) for key, values in responses.items()},
            "logbook": to_records(result.logbook),
            "seconds": result.seconds,
            "method": describe(method),
            "comparison": digest(self._settings),
        }
        # Predictions of a number are close to the rows' own targets, so they stay private.
        path, sources = self.path / f"{task.stem}.json", [None] if responses else []
        storage.write_document(path, _TASK_KIND, _VERSION, content, sources=sources)
        (self.path / f"{task.stem}-search").unlink(missing_ok=True)
