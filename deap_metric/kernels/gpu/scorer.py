"""Hold a table on the card, and take batches of matrices through its kernels."""

import math
import threading
import warnings
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba import cuda

from deap_metric.errors import InputError
from deap_metric.kernels.gpu import encoding, judging, scan
from deap_metric.kernels.gpu.device import BLOCK, QUAD, SIMULATED, STEP_AXES, WARP
from deap_metric.kernels.layout import Doubles, padded
from deap_metric.kernels.scoring import Scorer, check_finite
from deap_metric.kernels.screen import label_mask
from deap_metric.kernels.verdicts import by_vote, deciding_ranks

Layout = dict[str, tuple[tuple[int, ...], Any]]

# A batch stays within these, so that it leaves room for others and Ctrl-C is heard.
MOST_BYTES = 2**30
_MOST_WORK = 2e13
_MOST_MATRICES = 4096
_MOST_NEIGHBOURS = 1000  # A case must fit in shared memory.
# Past one doubtful row in this many, or this many spare candidates, the processor searches too.
_ROWS_PER_CASE = 4
_SPARE_CANDIDATES = 30
# The blocks that share one matrix's cases: by the other rows to scan, and by the cases to settle.
_NAMING_BLOCKS, _SETTLING_BLOCKS = (2, 2) if SIMULATED else (4, 64)
_ROW_MULTIPLE = WARP * encoding.THREAD_ROWS


class GPUScorer:
    """Sums the scores of a table's rows, class by class, as a `Scorer` does."""

    def __init__(self, scorer: Scorer) -> None:
        table, rule = scorer.table, scorer.rule
        if rule.k > _MOST_NEIGHBOURS:
            raise InputError(
                f'k is {rule.k:,}, and the GPU takes at most {_MOST_NEIGHBOURS:,}. Use device="cpu".'
            )
        self._scorer, self._k, self._width = scorer, rule.k, rule.width * rule.smooth
        self._tag_mask = label_mask.py_func(table) if by_vote.py_func(rule) else 0
        self._friend_places = 0 if by_vote.py_func(rule) else deciding_ranks.py_func(rule.k)[0]
        self._rows, features = table.exact.shape

        def upload(rows_last: Any) -> Any:
            padding = (0, 0), (0, -self._rows % _ROW_MULTIPLE)
            return cuda.to_device(np.pad(np.ascontiguousarray(rows_last[:, : self._rows]), padding))

        self._columns = upload(table.panels.transpose(1, 0, 2).reshape(features, -1))
        self._tags = upload(np.stack([table.labels, table.folds, table.scored]))
        self._exact, self._labels = cuda.to_device(table.exact), cuda.to_device(table.labels)
        self._exponents = cuda.to_device(table.exponents)
        self._class_starts = cuda.to_device(table.class_starts)
        self._layout: Layout = {}
        self._card, self._size = SimpleNamespace(), 0
        self._lock = threading.Lock()

    def __call__(self, matrices: Doubles, rank: int) -> Doubles:
        """Return an array (p, classes) for matrices (p, rank, d), or for diagonals (p, 1, d)."""
        if rank > scan.MOST_STEPS * STEP_AXES:
            raise InputError(
                f"The matrices have {rank:,} rows, and the GPU takes at most "
                f'{scan.MOST_STEPS * STEP_AXES:,}. Lower n_components, or use device="cpu".'
            )
        totals = np.empty((len(matrices), self._class_starts.size - 1))
        with self._lock, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Grid size")  # A small table is no fault.
            self._allocate(matrices, rank)
            for first in range(0, len(matrices), self._size):
                part = slice(first, first + self._size)
                totals[part] = self._score(matrices[part], rank)
        return totals

    def _score(self, matrices: Doubles, rank: int) -> Doubles:
        card, count = self._card, len(matrices)
        (card.matrices if count == self._size else card.matrices[:count]).copy_to_device(matrices)
        self._encode(card, count, rank)
        self._scan_and_judge(card, count, rank)
        check_finite(matrices)  # While the card works.
        totals = card.totals.copy_to_host()[:count]
        for index in np.flatnonzero(np.isnan(totals).any(axis=1)):
            verdicts = card.scores[index].copy_to_host()
            totals[index] = self._scorer.score_in_parts(matrices[index], rank, verdicts)
        return totals

    def _encode(self, card: Any, count: int, rank: int) -> None:
        _, axes, rows = card.points.shape
        each_row = (rows // BLOCK, count), BLOCK
        weights = card.exact_weights, card.weights, card.errors, card.diagonal
        encoding.weigh[count, BLOCK](card.matrices, self._exponents, rank, *weights)
        warps = BLOCK // WARP
        grid = rows // _ROW_MULTIPLE, axes // encoding.THREAD_AXES // warps, count
        encoding.project[grid, (WARP, warps)](
            self._columns, card.weights, card.diagonal, card.points, card.notes
        )
        encoding.measure[each_row](card.points, card.norms, card.notes)
        encoding.choose_radius[count, BLOCK](card.norms, self._rows, card.notes)
        points = card.points, card.norms, card.notes, card.codes, card.offsets
        encoding.encode[each_row](self._columns, card.errors, card.diagonal, *points)
        scan.clear[each_row](card.lists, card.case_counts)

    def _scan_and_judge(self, card: Any, count: int, rank: int) -> None:
        _, axes, rows = card.points.shape
        places, cases = (self._friend_places, self._tag_mask), (card.cases, card.case_counts)

        def run_scan(action: int, row_count: int, parts: int) -> None:
            grid = math.ceil(row_count / scan.block_rows(axes // STEP_AXES, action)), parts, count
            table = card.codes, card.offsets, self._tags, self._class_starts
            kernel = scan.scan_kernel(axes // STEP_AXES, action)
            kernel[grid, BLOCK](*table, *places, card.lists, *cases)

        run_scan(scan.KEEP_CLOSEST if self._k == 1 else scan.KEEP_LISTS, self._rows, 1)
        points = self._tags, card.norms, card.notes, rank
        judging.judge[(rows // BLOCK, count), BLOCK](
            *points, *places, self._width, card.lists, *cases, card.scores
        )
        run_scan(scan.NAME_CANDIDATES, card.cases.shape[1], _NAMING_BLOCKS)
        settle = judging.settle_kernel(self._k + _SPARE_CANDIDATES)
        space = self._exact, self._labels, card.exact_weights, card.diagonal
        settle[(_SETTLING_BLOCKS, count), min(axes, BLOCK)](
            *space, self._k, self._friend_places if self._width else 0, *cases, card.scores
        )
        judging.add_up[(card.totals.shape[1], count), BLOCK](
            self._tags, self._class_starts, self._width, card.scores, card.totals
        )

    def _allocate(self, matrices: Doubles, rank: int) -> None:
        """Make room for as many of the `matrices` as make one batch, unless there is already."""
        layout = self._layout_for(rank, matrices.shape[1])
        each = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout.values())
        most = min(MOST_BYTES / each, _MOST_WORK / self._rows**2 / (rank + 32), _MOST_MATRICES)
        size = max(1, min(len(matrices), int(most)))
        if layout == self._layout and size <= self._size:
            return
        self._layout, self._card = {}, SimpleNamespace()
        free = cuda.current_context().get_memory_info().free
        if each > free:
            raise InputError(
                f"One matrix needs {each / 1e9:.1f} GB on the GPU, and {free / 1e9:.1f} GB are "
                'free. Use fewer rows or components, or device="cpu".'
            )
        self._size = max(1, int(min(size, free / 2 / each)))
        for name, (shape, dtype) in layout.items():
            setattr(self._card, name, cuda.device_array((self._size, *shape), dtype))
        self._layout = layout

    def _layout_for(self, rank: int, matrix_rows: int) -> Layout:
        """Return the shape and type of each array, for one matrix."""
        features, rows = self._columns.shape
        axes, case_size = padded(rank, STEP_AXES), scan.CASE_HEADER + self._k + _SPARE_CANDIDATES
        return {
            "matrices": ((matrix_rows, features), np.float64),
            "exact_weights": ((features, matrix_rows), np.float64),
            "weights": ((features, axes if matrix_rows == rank else 1), np.float32),
            "errors": ((features,), np.float32),
            "diagonal": ((), np.bool_),
            "points": ((axes, rows), np.float32),
            "norms": ((rows,), np.float32),
            "notes": ((encoding.NOTES,), np.float32),
            "codes": ((rows * axes // 2,), np.uint32),
            "offsets": ((rows,), np.int32),
            "lists": ((rows, QUAD, self._k + 1), np.int32),
            "cases": ((rows // _ROWS_PER_CASE, case_size), np.int32),
            "case_counts": ((), np.int32),
            "scores": ((self._rows,), np.float32),
            "totals": ((self._class_starts.size - 1,), np.float64),
        }
