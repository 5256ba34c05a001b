"""Hold a table on the card, and take batches of matrices through its kernels."""

import math
import threading
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda

from deap_metric.errors import InputError
from deap_metric.kernels.gpu import host, scan
from deap_metric.kernels.gpu.device import QUAD, SIMULATED, STEP_AXES, WARP
from deap_metric.kernels.gpu.encoding import THREAD_AXES, THREAD_ROWS, encode, project
from deap_metric.kernels.layout import Doubles, padded
from deap_metric.kernels.rounding import Accuracy
from deap_metric.kernels.scoring import Scorer
from deap_metric.kernels.screen import label_mask
from deap_metric.kernels.search import new_found
from deap_metric.kernels.threads import task_size, thread_count, thread_map
from deap_metric.kernels.verdicts import by_vote, deciding_ranks

# The simulator starts a Python thread for each of the card's.
_BLOCK, _ENCODING_BLOCK, _CANDIDATE_PARTS = (WARP, WARP, 2) if SIMULATED else (256, 512, 16)
# A batch stays within these, so that it leaves room for others and Ctrl-C is heard.
MOST_BYTES = 2**30
_MOST_WORK = 1e13
_MOST_MATRICES = 4096
# Past one doubtful row in this many, or this many spare candidates, the processor searches too.
_ROWS_PER_CASE = 16
_SPARE_CANDIDATES = 12


class _Batch:
    """The memory for up to `size` matrices of one shape."""

    def __init__(self, size: int, layout: dict[str, tuple[tuple[int, ...], Any]]) -> None:
        self.size, self.layout = size, layout
        arrays = {name: ((size, *shape), dtype) for name, (shape, dtype) in layout.items()}
        self.exact_weights = np.empty(*arrays.pop("exact_weights"))
        self.card = {name: cuda.device_array(*array) for name, array in arrays.items()}
        crossing = "weights", "error_weights", "diagonal", "cases", "scores"
        self.host = {name: cuda.pinned_array(*arrays[name]) for name in crossing}
        self.host["weights"].fill(0)


class GPUScorer:
    """Sums the scores of a table's rows, class by class, as a `Scorer` does."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._table, self._rule = scorer, scorer.table, scorer.rule
        self._rows, features = self._table.exact.shape
        padding = (0, 0), (0, padded(self._rows, WARP * THREAD_ROWS) - self._rows)
        columns = self._table.panels.transpose(1, 0, 2).reshape(features, -1)[:, : self._rows]
        tags = np.stack([self._table.labels, self._table.folds])[:, : self._rows]
        self._columns, self._tags = (
            cuda.to_device(np.ascontiguousarray(np.pad(array, padding, "edge")))
            for array in (columns, tags)
        )
        self._class_starts = cuda.to_device(self._table.class_starts.astype(np.int32))
        voting = by_vote.py_func(self._rule)
        self._tag_mask = label_mask.py_func(self._table) if voting else 0
        self._friend_places = 0 if voting else deciding_ranks.py_func(self._rule.k)[0]
        self._batch: _Batch | None = None
        self._lock = threading.Lock()

    def __call__(self, matrices: Doubles, rank: int) -> Doubles:
        """Return an array (p, classes) for matrices (p, rank, d), or for diagonals (p, 1, d)."""
        totals = np.empty((len(matrices), len(self._table.class_starts) - 1))
        with self._lock, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Grid size")  # A small table is no fault.
            batch = self._memory(matrices, rank)
            for first in range(0, len(matrices), batch.size):
                part = slice(first, first + batch.size)
                self._score(batch, matrices[part], rank, totals[part])
        return totals

    def _score(self, batch: _Batch, matrices: Doubles, rank: int, totals: Doubles) -> None:
        table, count, crossing = self._table, len(matrices), batch.host
        exact_weights, diagonal = batch.exact_weights, crossing["diagonal"]
        cases, scores = crossing["cases"], crossing["scores"]

        def weigh(part: slice) -> None:
            outputs = exact_weights, crossing["weights"], crossing["error_weights"], diagonal
            host.weigh(table, rank, matrices[part], *(array[part] for array in outputs))

        def settle(part: slice) -> None:
            found = new_found(cases.shape[2], rank, self._rule.k)
            arrays = exact_weights, diagonal, cases, scores, totals
            host.settle(table, self._rule, found, *(array[part] for array in arrays))

        self._on_threads(weigh, count, 100 * matrices[0].size)
        self._copy(batch, count, "copy_to_device", "weights", "error_weights", "diagonal")
        self._launch(batch.card, count)
        self._copy(batch, count, "copy_to_host", "cases", "scores")
        self._on_threads(settle, count, self._rows * (300 + matrices[0].size / 4))
        for index in np.flatnonzero(np.isnan(totals[:, 0])):
            totals[index] = self._scorer.score_in_parts(matrices[index], rank, scores[index])

    def _launch(self, card: dict[str, Any], count: int) -> None:
        points, lists, cases, norms = card["points"], card["lists"], card["cases"], card["norms"]
        _, axes, rows = points.shape
        grid = _blocks(rows // THREAD_ROWS), axes // THREAD_AXES, count
        project[grid, _BLOCK](self._columns, card["weights"], card["diagonal"], points)
        encode[count, _ENCODING_BLOCK](
            self._columns, card["error_weights"], card["diagonal"], points, self._tag_mask,
            norms, card["codes"], card["offsets"], card["notes"],
        )  # fmt: skip
        scan.clear[(_blocks(rows), count), _BLOCK](lists, cases, card["case_counts"])

        places = self._friend_places, self._tag_mask
        table = card["codes"], card["offsets"], self._tags, self._class_starts
        action = scan.KEEP_CLOSEST if self._rule.k == 1 else scan.KEEP_LISTS
        steps = axes // STEP_AXES
        grid = _blocks(self._rows / scan.warp_rows(steps, action) * WARP), 1, count
        scan.scan_kernel(steps, action)[grid, _BLOCK](*table, *places, lists, cases)
        scan.judge[(_blocks(self._rows), count), _BLOCK](
            self._tags, norms, card["notes"], *places, self._rule.width * self._rule.smooth,
            lists, cases, card["case_counts"], card["scores"],
        )  # fmt: skip
        grid = (
            cases.shape[1] // scan.warp_rows(steps, scan.NAME_CANDIDATES),
            _CANDIDATE_PARTS,
            count,
        )
        name = scan.scan_kernel(steps, scan.NAME_CANDIDATES)
        name[grid, WARP](*table, *places, lists, cases)

    def _copy(self, batch: _Batch, count: int, direction: str, *names: str) -> None:
        for name in names:
            card = batch.card[name] if count == batch.size else batch.card[name][:count]
            getattr(card, direction)(batch.host[name][:count])

    def _on_threads(self, function: Callable[[slice], None], count: int, work_each: float) -> None:
        threads = thread_count(self._scorer.n_jobs)
        size = task_size(count, work_each, threads)
        thread_map(
            function, (slice(i, min(i + size, count)) for i in range(0, count, size)), threads
        )

    def _memory(self, matrices: Doubles, rank: int) -> _Batch:
        """Return memory for as many of the `matrices` as make one batch, reusing the last."""
        layout = self._layout(rank, matrices.shape[1])
        each = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout.values())
        most = min(MOST_BYTES / each, _MOST_WORK / self._rows**2 / (rank + 32), _MOST_MATRICES)
        size = max(1, min(len(matrices), int(most)))
        if self._batch is None or self._batch.layout != layout or self._batch.size < size:
            self._batch = None
            free = cuda.current_context().get_memory_info().free
            if each > free:
                raise InputError(
                    f"One matrix needs {each / 1e9:.1f} GB on the GPU, and {free / 1e9:.1f} GB are "
                    'free. Use fewer rows or components, or device="cpu".'
                )
            self._batch = _Batch(max(1, int(min(size, free / 2 / each))), layout)
        return self._batch

    def _layout(self, rank: int, matrix_rows: int) -> dict[str, tuple[tuple[int, ...], Any]]:
        """Return the shape and type of each array, for one matrix."""
        features, rows = self._columns.shape
        axes, depth = padded(rank, STEP_AXES), self._rule.k + 1
        case_count = padded(rows // _ROWS_PER_CASE, WARP)
        return {
            "exact_weights": ((features, matrix_rows), np.float64),
            "weights": ((features, axes if matrix_rows == rank else 1), np.float32),
            "error_weights": ((features,), np.float32),
            "diagonal": ((), np.bool_),
            "points": ((axes, rows), np.float32),
            "norms": ((rows,), np.float32),
            "codes": ((rows * axes // 2,), np.uint32),
            "offsets": ((rows,), np.int32),
            "notes": ((len(Accuracy._fields),), np.float32),
            "lists": ((rows, QUAD, depth), np.int32),
            "cases": ((case_count, host.CASE_HEADER + depth + _SPARE_CANDIDATES), np.int32),
            "case_counts": ((), np.int32),
            "scores": ((self._rows,), np.float32),
        }


def _blocks(threads: float) -> int:
    return math.ceil(threads / _BLOCK)
