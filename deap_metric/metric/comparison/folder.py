"""The checkpoint folder of a comparison: what it is of, and the matrix of each finished task.

No score is read back. A saved matrix is judged again, so a folder outlasts a change in the rules.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from deap_metric import storage
from deap_metric.evolution.logs import from_records, to_records
from deap_metric.metric.comparison.plan import Task
from deap_metric.metric.comparison.results import FoldResult
from deap_metric.metric.problem import Learned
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
    deals_copies : bool
        Whether that comparison dealt copies of a row into its folds, as version 1 did.
    """

    def __init__(self, path: storage.StrPath) -> None:
        self.path = Path(path)
        self._manifest = self.path / "comparison.json"
        self._settings, self.seed, self.deals_copies = None, None, False
        if self._manifest.exists():
            saved = storage.read_document(self._manifest, _KIND, _VERSION)
            with storage.explain_damage(self._manifest, _KIND):
                self._settings, self.seed = saved["settings"], saved["settings"]["random_state"]
            self.deals_copies = saved["version"] == 1

    def claim(self, settings: Mapping[str, Any]) -> None:
        """Record the data and settings of a new comparison, or check those of a resumed one."""
        storage.ensure_writable(self.path)
        if self._settings is None:
            self._settings = describe(settings)
            storage.write_document(self._manifest, _KIND, _VERSION, {"settings": self._settings})
        require_same(self.path, self._settings, describe(settings))

    def load(self, task: Task) -> Learned | None:
        """Return what a task learned, if it has finished."""
        if not (path := self._file(task)).exists():
            return None
        saved = storage.read_document(path, _TASK_KIND, _VERSION)
        with storage.explain_damage(path, _TASK_KIND):
            owner = digest(self._settings)
            require_same(path, {"the run": saved["comparison"]}, {"the run": owner})
            logbook = from_records(saved["logbook"])
            return Learned(storage.unpack_array(saved["entries"]), logbook, saved["seconds"])

    def save(self, task: Task, result: FoldResult) -> None:
        """Keep a task's matrix, and drop the checkpoint of its search, which that supersedes."""
        content = {
            "entries": storage.pack_array(result.entries),
            "logbook": to_records(result.logbook),
            "seconds": result.seconds,
            "comparison": digest(self._settings),
        }
        storage.write_document(self._file(task), _TASK_KIND, _VERSION, content)
        (self.path / task.search_file).unlink(missing_ok=True)

    def _file(self, task: Task) -> Path:
        return self.path / f"{task.method}-{task.fold}.json"
