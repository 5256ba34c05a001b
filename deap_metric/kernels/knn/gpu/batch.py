"""The GPU's memory for a table and for a batch of matrices, and the order of the kernels."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from deap_metric.kernels.knn.gpu import judging, quantisation, scan
from deap_metric.kernels.knn.gpu.device import BLOCK, QUAD, SIMULATED, STEP_AXES, cuda
from deap_metric.kernels.knn.panels import Doubles, Members, PackedTable
from deap_metric.kernels.knn.verdicts import MEAN, Rule, by_vote, deciding_ranks, needs_tags
from deap_metric.kernels.simd.vector import padded

Shapes = dict[str, tuple[tuple[int, ...], Any]]

# Past one doubtful row in this many, or this many spare candidates, the processor searches too.
_ROWS_PER_CASE = 4
_SPARE_CANDIDATES = 30
# The blocks that share one matrix's cases: by the other rows to scan, and by the cases to settle.
_NAMING_BLOCKS, _SETTLING_BLOCKS = (2, 2) if SIMULATED else (4, 64)


class DeviceTable:
    """A table, as the kernels take it."""

    def __init__(self, table: PackedTable) -> None:
        self.rows, features = table.exact.shape
        self.classes, self.tag_mask = len(table.class_starts) - 1, table.tag_mask

        def upload(rows_last: Any) -> Any:
            padding = (0, 0), (0, -self.rows % quantisation.BLOCK_ROWS)
            return cuda.to_device(np.pad(np.ascontiguousarray(rows_last[:, : self.rows]), padding))

        self.columns = upload(table.panels.transpose(1, 0, 2).reshape(features, -1))
        members = table.members
        self.tags = upload(np.stack([members.labels, members.folds, table.scored, table.tags]))
        # A spare entry keeps the arrays of cells from being empty.
        self.members = Members._make(cuda.to_device(np.insert(a, len(a), 0, 0)) for a in members)
        self.exact = cuda.to_device(table.exact)
        self.exponents = cuda.to_device(table.exponents)
        self.class_starts = cuda.to_device(table.class_starts)

    def shapes(self, rule: Rule, rank: int, matrix_rows: int) -> Shapes:
        """Return the shape and type of each array that one matrix needs."""
        features, rows = self.columns.shape
        axes, case_size = padded(rank, STEP_AXES), scan.CASE_HEADER + rule.k + _SPARE_CANDIDATES
        return {
            "matrices": ((matrix_rows, features), np.float64),
            "exact_weights": ((features, matrix_rows), np.float64),
            "weights": ((features, axes if matrix_rows == rank else 1), np.float32),
            "errors": ((features,), np.float32),
            "diagonal": ((), np.bool_),
            "points": ((axes, rows), np.float32),
            "norms": ((rows,), np.float32),
            "notes": ((quantisation.NOTES,), np.float32),
            "codes": ((rows * axes // 2,), np.uint32),
            "offsets": ((rows,), np.int32),
            "lists": ((rows, QUAD, rule.k + 1), np.int32),
            "cases": ((rows // _ROWS_PER_CASE, case_size), np.int32),
            "case_counts": ((), np.int32),
            "verdicts": ((self.rows,), np.float64 if rule.verdict >= MEAN else np.float32),
            "votes": ((_SETTLING_BLOCKS, self.classes), np.float64),
        }


class Batch:
    """Memory for up to `size` matrices, and a stream of its own to score them on."""

    def __init__(self, table: DeviceTable, shapes: Shapes, size: int) -> None:
        self.table, self.shapes, self.size, self.stream = table, shapes, size, cuda.stream()
        self.memory = SimpleNamespace()
        for name, (shape, dtype) in shapes.items():
            setattr(self.memory, name, cuda.device_array((size, *shape), dtype))

    def start(self, rule: Rule, matrices: Doubles, rank: int) -> None:
        """Queue all the work for `matrices`, and return without waiting for it."""
        count = len(matrices)
        target = self.memory.matrices if count == self.size else self.memory.matrices[:count]
        target.copy_to_device(matrices, stream=self.stream)
        self._quantise(count, rank)
        self.rule = rule._replace(class_sizes=cuda.to_device(rule.class_sizes, stream=self.stream))
        self._scan_and_judge(count, rank)

    def fetch_verdicts(self) -> Any:
        """Wait for the queued work, and return a copy of its verdicts."""
        copy = self.memory.verdicts.copy_to_host(stream=self.stream)
        self.stream.synchronize()
        return copy

    def _quantise(self, count: int, rank: int) -> None:
        table, memory, (axes, rows) = self.table, self.memory, self.shapes["points"][0]
        each_matrix = count, BLOCK, self.stream
        each_row = (rows // BLOCK, count), BLOCK, self.stream
        weights = memory.exact_weights, memory.weights, memory.errors, memory.diagonal
        quantisation.weigh[each_matrix](memory.matrices, table.exponents, rank, *weights)
        grid = rows // quantisation.BLOCK_ROWS, axes // quantisation.BLOCK_AXES, count
        quantisation.project[grid, BLOCK, self.stream](
            table.columns, memory.weights, memory.diagonal, memory.points, memory.notes
        )
        quantisation.measure[each_row](memory.points, memory.norms, memory.notes)
        quantisation.choose_radius[each_matrix](memory.norms, table.rows, memory.notes)
        points = memory.points, memory.norms, memory.notes, memory.codes, memory.offsets
        quantisation.quantise[each_row](table.columns, memory.errors, memory.diagonal, *points)
        scan.clear[each_row](memory.lists, memory.case_counts)

    def _scan_and_judge(self, count: int, rank: int) -> None:
        table, memory, (axes, rows) = self.table, self.memory, self.shapes["points"][0]
        rule, cases = self.rule, (memory.cases, memory.case_counts)
        voting = by_vote.py_func(rule)
        friend_places = 0 if voting else deciding_ranks.py_func(rule.k)[0]
        places = friend_places, table.tag_mask * needs_tags.py_func(rule)

        def run_scan(action: int, row_count: int, parts: int) -> None:
            grid = math.ceil(row_count / scan.block_rows(axes // STEP_AXES, action)), parts, count
            others = memory.codes, memory.offsets, table.tags, table.class_starts
            kernel = scan.scan_kernel(axes // STEP_AXES, rank <= STEP_AXES // 2, action)
            kernel[grid, BLOCK, self.stream](*others, *places, memory.lists, *cases)

        run_scan(
            scan.KEEP_CLOSEST if rule.k == 1 and not voting else scan.KEEP_LISTS, table.rows, 1
        )
        points = table.tags, memory.norms, memory.notes, rank
        judging.judge[(rows // BLOCK, count), BLOCK, self.stream](
            rule, table.members, *points, *places, memory.lists, *cases, memory.verdicts
        )
        run_scan(scan.NAME_CANDIDATES, memory.cases.shape[1], _NAMING_BLOCKS)
        settle = judging.settle_kernel(rule.k + _SPARE_CANDIDATES)
        space = table.exact, memory.exact_weights, memory.diagonal
        settle[(_SETTLING_BLOCKS, count), min(axes, BLOCK), self.stream](
            rule, table.members, *space, *cases, memory.votes, memory.verdicts
        )
