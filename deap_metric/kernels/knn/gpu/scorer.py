"""Split a population into batches that fit on the GPU, and keep two of them in flight."""

import math
import threading
import warnings
from typing import Any

import numpy as np

from deap_metric.errors import InputError
from deap_metric.kernels.knn.gpu.batch import Batch, DeviceTable, Shapes
from deap_metric.kernels.knn.gpu.device import STEP_AXES, cuda
from deap_metric.kernels.knn.gpu.scan import MOST_STEPS
from deap_metric.kernels.knn.panels import Doubles
from deap_metric.kernels.knn.scoring import Scorer, Summary
from deap_metric.kernels.knn.verdicts import Rule

# A batch stays within these, so that it leaves room for others and Ctrl-C is heard.
MOST_BYTES = 2**30
_MOST_WORK = 2e13
_MOST_MATRICES = 4096
# Above this, the second half of a population travels while the first is scored.
_OVERLAP_BYTES = 2**21
# Both are set by a block's shared memory.
_MOST_NEIGHBOURS, _MOST_AXES = 1000, MOST_STEPS * STEP_AXES


class GPUScorer(Scorer):
    """A `Scorer` whose screen runs on the GPU."""

    drops_axes = False

    def __init__(self, *data: Any) -> None:
        super().__init__(*data)
        self._device_table = DeviceTable(self.table)
        self._batches: list[Batch] = []
        self._gpu_lock = threading.Lock()

    def _in_batches(
        self, rule: Rule, matrices: Doubles, rank: int, summary: Summary, n_jobs: int | None
    ) -> np.ndarray:
        _check_limit("k", rule.k, _MOST_NEIGHBOURS)
        _check_limit("The number of rows in a matrix", rank, _MOST_AXES)
        mixed = len(self.table.members.cell_folds) > 0
        results = [summary(np.empty((0, len(self.slots))))]
        with self._gpu_lock, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Grid size")  # A small table is no fault.
            shapes = self._device_table.shapes(rule, rank, matrices.shape[1])
            size = self._allocate(shapes, matrices, rank)
            parts = [matrices[first : first + size] for first in range(0, len(matrices), size)]
            for first in range(0, len(parts), len(self._batches)):
                in_flight = list(zip(self._batches, parts[first:], strict=False))
                for batch, part in in_flight:
                    batch.start(rule, part, rank)
                for batch, part in in_flight:
                    known = batch.fetch_verdicts()[: len(part)]
                    out = known.take(self.slots, axis=1, mode="clip").astype(float)
                    # Cells, whose slots were clipped, are the processor's work in any case.
                    for index in np.flatnonzero(np.isnan(out.sum(axis=1)) | mixed):
                        out[index] = self._in_parts(rule, part[index], rank, n_jobs, known[index])
                    results.append(summary(out))
        return np.concatenate(results)

    def _allocate(self, shapes: Shapes, matrices: Doubles, rank: int) -> int:
        """Make room for the batches, unless there is already, and return their size."""
        each = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in shapes.values())
        most = min(
            MOST_BYTES / each, _MOST_WORK / len(self.table.exact) ** 2 / (rank + 32), _MOST_MATRICES
        )
        share = math.ceil(len(matrices) / (2 if matrices.nbytes > _OVERLAP_BYTES else 1))
        size = max(1, min(share, int(most)))
        if self._batches and self._batches[0].shapes == shapes and self._batches[0].size >= size:
            return size
        self._batches = []
        free = cuda.current_context().get_memory_info().free
        if 2 * each > free:
            raise InputError(
                f"These matrices need {2 * each / 1e9:.1f} GB on the GPU, and {free / 1e9:.1f} GB "
                'are free. Use fewer rows or components, or device="cpu".'
            )
        size = max(1, int(min(size, free / 4 / each)))
        self._batches = [Batch(self._device_table, shapes, size) for _ in range(2)]
        return size


def _check_limit(name: str, value: int, limit: int) -> None:
    if value > limit:
        raise InputError(
            f"{name} is {value:,}, and the GPU takes at most {limit:,}. "
            'Lower it, or use device="cpu".'
        )
