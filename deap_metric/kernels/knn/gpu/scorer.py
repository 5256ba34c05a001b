"""Split a population into batches that fit on the card, and keep two of them in flight."""

import math
import threading
import warnings

import numpy as np

from deap_metric.errors import InputError
from deap_metric.kernels.knn.gpu.batch import Batch, CardTable
from deap_metric.kernels.knn.gpu.device import STEP_AXES, cuda
from deap_metric.kernels.knn.gpu.scan import MOST_STEPS
from deap_metric.kernels.knn.layout import Doubles
from deap_metric.kernels.knn.scoring import Scorer, check_finite

# A batch stays within these, so that it leaves room for others and Ctrl-C is heard.
MOST_BYTES = 2**30
_MOST_WORK = 2e13
_MOST_MATRICES = 4096
# Above this, the second half of a population travels while the first is scored.
_OVERLAP_BYTES = 2**21
# Both are set by a block's shared memory.
_MOST_NEIGHBOURS, _MOST_AXES = 1000, MOST_STEPS * STEP_AXES


class GPUScorer:
    """Sums the scores of a table's rows, class by class, as a `Scorer` does."""

    def __init__(self, scorer: Scorer) -> None:
        _check_limit("k", scorer.rule.k, _MOST_NEIGHBOURS)
        self._scorer, self._table = scorer, CardTable(scorer.table, scorer.rule)
        self._batches: list[Batch] = []
        self._lock = threading.Lock()

    def __call__(self, matrices: Doubles, rank: int) -> Doubles:
        """Return an array (p, classes) for matrices (p, rank, d), or for diagonals (p, 1, d)."""
        _check_limit("The number of rows in a matrix", rank, _MOST_AXES)
        totals = np.empty((len(matrices), self._table.classes))
        with self._lock, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Grid size")  # A small table is no fault.
            size = self._allocate(matrices, rank)
            parts = [slice(first, first + size) for first in range(0, len(matrices), size)]
            for first in range(0, len(parts), len(self._batches)):
                in_flight = list(zip(self._batches, parts[first:], strict=False))
                for batch, part in in_flight:
                    batch.start(matrices[part], rank)
                for batch, part in in_flight:
                    totals[part] = self._finish(batch, matrices[part], rank)
        return totals

    def _finish(self, batch: Batch, matrices: Doubles, rank: int) -> Doubles:
        totals = batch.fetch(batch.card.totals)[: len(matrices)]
        for index in np.flatnonzero(np.isnan(totals).any(axis=1)):
            check_finite(matrices[index])
            verdicts = batch.fetch(batch.card.scores[index])
            totals[index] = self._scorer.score_in_parts(matrices[index], rank, verdicts)
        return totals

    def _allocate(self, matrices: Doubles, rank: int) -> int:
        """Make room for the batches, unless there is already, and return their size."""
        layout = self._table.layout(rank, matrices.shape[1])
        each = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout.values())
        most = min(
            MOST_BYTES / each, _MOST_WORK / self._table.rows**2 / (rank + 32), _MOST_MATRICES
        )
        share = math.ceil(len(matrices) / (2 if matrices.nbytes > _OVERLAP_BYTES else 1))
        size = max(1, min(share, int(most)))
        if self._batches and self._batches[0].layout == layout and self._batches[0].size >= size:
            return size
        self._batches = []
        free = cuda.current_context().get_memory_info().free
        if 2 * each > free:
            raise InputError(
                f"These matrices need {2 * each / 1e9:.1f} GB on the GPU, and {free / 1e9:.1f} GB "
                'are free. Use fewer rows or components, or device="cpu".'
            )
        size = max(1, int(min(size, free / 4 / each)))
        self._batches = [Batch(self._table, layout, size) for _ in range(2)]
        return size


def _check_limit(name: str, value: int, limit: int) -> None:
    if value > limit:
        raise InputError(
            f"{name} is {value:,}, and the GPU takes at most {limit:,}. "
            'Lower it, or use device="cpu".'
        )
