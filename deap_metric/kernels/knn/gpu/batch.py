"""The card's memory for a table and for a batch of matrices, and the order of the kernels."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from deap_metric.kernels.knn.gpu import encoding, judging, scan
from deap_metric.kernels.knn.gpu.device import BLOCK, QUAD, SIMULATED, STEP_AXES, cuda
from deap_metric.kernels.knn.layout import Doubles, Table, padded
from deap_metric.kernels.knn.screen import label_mask
from deap_metric.kernels.knn.verdicts import Rule, by_vote, deciding_ranks

Layout = dict[str, tuple[tuple[int, ...], Any]]

# Past one doubtful row in this many, or this many spare candidates, the processor searches too.
_ROWS_PER_CASE = 4
_SPARE_CANDIDATES = 30
# The blocks that share one matrix's cases: by the other rows to scan, and by the cases to settle.
_NAMING_BLOCKS, _SETTLING_BLOCKS = (2, 2) if SIMULATED else (4, 64)


class CardTable:
    """A table and its rule, as the kernels take them."""

    def __init__(self, table: Table, rule: Rule) -> None:
        self.k, self.width = rule.k, rule.width * rule.smooth
        self.tag_mask = label_mask.py_func(table) if by_vote.py_func(rule) else 0
        self.friend_places = 0 if by_vote.py_func(rule) else deciding_ranks.py_func(rule.k)[0]
        self.rows, features = table.exact.shape
        self.classes = len(table.class_starts) - 1

        def upload(rows_last: Any) -> Any:
            padding = (0, 0), (0, -self.rows % encoding.BLOCK_ROWS)
            return cuda.to_device(np.pad(np.ascontiguousarray(rows_last[:, : self.rows]), padding))

        self.columns = upload(table.panels.transpose(1, 0, 2).reshape(features, -1))
        self.tags = upload(np.stack([table.labels, table.folds, table.scored]))
        self.exact, self.labels = cuda.to_device(table.exact), cuda.to_device(table.labels)
        self.exponents = cuda.to_device(table.exponents)
        self.class_starts = cuda.to_device(table.class_starts)

    def layout(self, rank: int, matrix_rows: int) -> Layout:
        """Return the shape and type of each array that one matrix needs."""
        features, rows = self.columns.shape
        axes, case_size = padded(rank, STEP_AXES), scan.CASE_HEADER + self.k + _SPARE_CANDIDATES
        return {
            "matrices": ((matrix_rows, features), np.float64),
            "exact_weights": ((features, matrix_rows), np.float64),
            "weights": ((features, axes if matrix_rows == rank else 1), np.float32),
            "errors": ((features,), np.float32),
            "diagonal": ((), np.bool_),
            "finite": ((), np.bool_),
            "points": ((axes, rows), np.float32),
            "norms": ((rows,), np.float32),
            "notes": ((encoding.NOTES,), np.float32),
            "codes": ((rows * axes // 2,), np.uint32),
            "offsets": ((rows,), np.int32),
            "lists": ((rows, QUAD, self.k + 1), np.int32),
            "cases": ((rows // _ROWS_PER_CASE, case_size), np.int32),
            "case_counts": ((), np.int32),
            "scores": ((self.rows,), np.float32),
            "totals": ((self.classes,), np.float64),
        }


class Batch:
    """Memory for up to `size` matrices, and a stream of its own to score them on."""

    def __init__(self, table: CardTable, layout: Layout, size: int) -> None:
        self.table, self.layout, self.size, self.stream = table, layout, size, cuda.stream()
        self.card = SimpleNamespace()
        for name, (shape, dtype) in layout.items():
            setattr(self.card, name, cuda.device_array((size, *shape), dtype))

    def start(self, matrices: Doubles, rank: int) -> None:
        """Queue all the work for `matrices`, and return without waiting for it."""
        count = len(matrices)
        target = self.card.matrices if count == self.size else self.card.matrices[:count]
        target.copy_to_device(matrices, stream=self.stream)
        self._encode(count, rank)
        self._scan_and_judge(count, rank)

    def fetch(self, array: Any) -> Any:
        """Wait for the queued work, and return a copy of one of its arrays."""
        copy = array.copy_to_host(stream=self.stream)
        self.stream.synchronize()
        return copy

    def _encode(self, count: int, rank: int) -> None:
        table, card, (axes, rows) = self.table, self.card, self.layout["points"][0]
        each_matrix = count, BLOCK, self.stream
        each_row = (rows // BLOCK, count), BLOCK, self.stream
        weights = card.exact_weights, card.weights, card.errors, card.diagonal, card.finite
        encoding.weigh[each_matrix](card.matrices, table.exponents, rank, *weights)
        grid = rows // encoding.BLOCK_ROWS, axes // encoding.BLOCK_AXES, count
        encoding.project[grid, BLOCK, self.stream](
            table.columns, card.weights, card.diagonal, card.points, card.notes
        )
        encoding.measure[each_row](card.points, card.norms, card.notes)
        encoding.choose_radius[each_matrix](card.norms, table.rows, card.notes)
        points = card.points, card.norms, card.notes, card.codes, card.offsets
        encoding.encode[each_row](table.columns, card.errors, card.diagonal, *points)
        scan.clear[each_row](card.lists, card.case_counts)

    def _scan_and_judge(self, count: int, rank: int) -> None:
        table, card, (axes, rows) = self.table, self.card, self.layout["points"][0]
        places, cases = (table.friend_places, table.tag_mask), (card.cases, card.case_counts)

        def run_scan(action: int, row_count: int, parts: int) -> None:
            grid = math.ceil(row_count / scan.block_rows(axes // STEP_AXES, action)), parts, count
            others = card.codes, card.offsets, table.tags, table.class_starts
            kernel = scan.scan_kernel(axes // STEP_AXES, rank <= STEP_AXES // 2, action)
            kernel[grid, BLOCK, self.stream](*others, *places, card.lists, *cases)

        run_scan(scan.KEEP_CLOSEST if table.k == 1 else scan.KEEP_LISTS, table.rows, 1)
        points = table.tags, card.norms, card.notes, rank
        judging.judge[(rows // BLOCK, count), BLOCK, self.stream](
            *points, *places, table.width, card.lists, *cases, card.scores
        )
        run_scan(scan.NAME_CANDIDATES, card.cases.shape[1], _NAMING_BLOCKS)
        settle = judging.settle_kernel(table.k + _SPARE_CANDIDATES)
        space = table.exact, table.labels, card.exact_weights, card.diagonal
        settle[(_SETTLING_BLOCKS, count), min(axes, BLOCK), self.stream](
            *space, table.k, table.friend_places if table.width else 0, *cases, card.scores
        )
        judging.add_up[(table.classes, count), BLOCK, self.stream](
            table.tags, table.class_starts, table.width, card.finite, card.scores, card.totals
        )
