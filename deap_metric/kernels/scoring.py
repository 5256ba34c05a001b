"""Score batches of matrices on the processor's threads, in calls short enough for Ctrl-C."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from deap_metric.kernels.layout import STRIP, Doubles, Table, padded
from deap_metric.kernels.rounding import FAR
from deap_metric.kernels.stages import (
    ADD_UP,
    ALL_STAGES,
    BY_PAIRS,
    JUDGE,
    PREPARE,
    SCAN_PAIRS,
    Private,
    Rule,
    Shared,
    new_memory,
    run_stages,
)
from deap_metric.kernels.threads import LEAST_WORK, MOST_WORK, task_size, thread_count, thread_map


class Scorer:
    """Sums the scores of a table's rows, class by class. Several threads may call it at once."""

    def __init__(self, table: Table, rule: Rule, n_jobs: int | None) -> None:
        self.table, self.rule, self.n_jobs = table, rule, n_jobs
        self._spare: list[tuple[tuple[int, int], Shared, Private]] = []
        self._lock = threading.Lock()

    def __call__(self, matrices: Doubles, rank: int) -> Doubles:
        """Return an array (p, classes) for matrices (p, rank, d), or for diagonals (p, 1, d)."""
        rows, count = len(self.table.labels), len(matrices)
        totals = np.empty((count, len(self.table.class_starts) - 1))
        work = rows * (
            rows * (rank + 8 * self.rule.k) + 4 * matrices.shape[1] * matrices.shape[2] + 4000
        )
        threads = thread_count(self.n_jobs)
        if work > MOST_WORK or (count < threads and work > 16 * LEAST_WORK):
            for index in range(count):
                part = slice(index, index + 1)
                self._split_rows(matrices[part], rank, work, threads, totals[part])
            return totals

        def score(first: int) -> None:
            part = slice(first, first + size)
            with self._memory(rank, matrices) as memory:
                run_stages(
                    self.table,
                    self.rule,
                    *memory,
                    matrices[part],
                    ALL_STAGES,
                    0,
                    rows,
                    totals[part],
                )

        size = task_size(count, work, threads)
        thread_map(score, range(0, count, size), threads)
        return totals

    def _split_rows(
        self, matrix: Doubles, rank: int, work: float, threads: int, totals: Doubles
    ) -> None:
        """Score one matrix stage by stage, with each stage's rows shared among the threads."""
        rows = len(self.table.labels)
        size = padded(task_size(rows, work / rows, threads), STRIP)
        merging = threading.Lock()

        def run(stage: int, start: int, private: Private) -> None:
            stop = min(start + size, rows)
            run_stages(self.table, self.rule, shared, private, matrix, stage, start, stop, totals)

        def scan(start: int) -> None:
            with self._memory(rank, matrix) as (_, private):
                run(SCAN_PAIRS, start, private)
                with merging:
                    np.maximum(own.closest, private.closest, out=own.closest)

        def judge(start: int) -> None:
            with self._memory(rank, matrix) as (_, private):
                run(JUDGE, start, private._replace(closest=own.closest))

        with self._memory(rank, matrix) as (shared, own):
            run(PREPARE, 0, own)
            if shared.notes[BY_PAIRS]:
                own.closest.fill(FAR)
                thread_map(scan, range(0, rows, size), threads)
            thread_map(judge, range(0, rows, size), threads)
            run(ADD_UP, 0, own)

    @contextmanager
    def _memory(self, rank: int, matrices: Doubles) -> Iterator[tuple[Shared, Private]]:
        """Lend memory for matrices of one shape. Allocating it can take longer than scoring."""
        shape = rank, matrices.shape[1]
        with self._lock:
            spare = self._spare.pop() if self._spare else None
        if spare is None or spare[0] != shape:
            spare = (shape, *new_memory(self.table, self.rule, *shape))
        yield spare[1:]
        # After an error or Ctrl-C a thread may still be writing to it, so it is not lent again.
        self._spare.append(spare)
