"""Score batches of matrices on the processor's threads, in calls short enough for Ctrl-C."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from deap_metric.errors import InputError
from deap_metric.kernels.knn.layout import STRIP, Doubles, Floats, Table, padded
from deap_metric.kernels.knn.quantisation import FAR
from deap_metric.kernels.knn.stages import (
    ADD_UP,
    ALL_STAGES,
    BY_PAIRS,
    JUDGE,
    PREPARE,
    SCAN_PAIRS,
    SETTLE,
    Private,
    Shared,
    new_memory,
    run_stages,
)
from deap_metric.kernels.knn.verdicts import DOUBTFUL, Rule
from deap_metric.parallel import LEAST_WORK, MOST_WORK, task_size, thread_count, thread_map


def check_finite(matrices: Doubles) -> None:
    """Refuse matrices that have no distance. A NaN fitness would displace the true best."""
    if not np.isfinite(matrices).all():
        raise InputError("A matrix holds NaN or infinity. Keep the genes finite.")


class Scorer:
    """Sums the scores of a table's rows, class by class. Several threads may call it at once."""

    def __init__(self, table: Table, rule: Rule, n_jobs: int | None) -> None:
        self.table, self.rule, self.n_jobs = table, rule, n_jobs
        self._spare: list[tuple[tuple[int, int], Shared, Private]] = []
        self._lock = threading.Lock()

    def __call__(self, matrices: Doubles, rank: int) -> Doubles:
        """Return an array (p, classes) for matrices (p, rank, d), or for diagonals (p, 1, d)."""
        check_finite(matrices)
        rows, count = len(self.table.labels), len(matrices)
        totals = np.full((count, len(self.table.class_starts) - 1), np.nan)
        work, threads = rows * self._row_work(matrices, rank), thread_count(self.n_jobs)
        size = task_size(count, work, threads)

        def score(first: int) -> None:
            batch, sums = matrices[first : first + size], totals[first : first + size]
            with self._memory(rank, batch) as memory:
                run_stages(self.table, self.rule, *memory, batch, ALL_STAGES, 0, rows, sums)

        if work <= (MOST_WORK if count >= threads else 16 * LEAST_WORK):
            thread_map(score, range(0, count, size), threads)
        # What is left is too large for one call or one thread, or has taken too long to settle.
        for index in np.flatnonzero(np.isnan(totals.sum(axis=1))):
            totals[index] = self.score_in_parts(matrices[index], rank)
        return totals

    def score_in_parts(self, matrix: Doubles, rank: int, verdicts: Floats | None = None) -> Doubles:
        """Score one matrix stage by stage, with each stage's rows shared among the threads.

        Given the `verdicts` of another screen, only settle the rows that it left doubtful.
        """
        rows, threads, batch = len(self.table.labels), thread_count(self.n_jobs), matrix[None]
        size = padded(task_size(rows, self._row_work(batch, rank), threads), STRIP)
        starts, totals = range(0, rows, size), np.empty((1, len(self.table.class_starts) - 1))
        merging = threading.Lock()

        def run(stages: int, start: int, private: Private) -> None:
            stop = min(start + size, rows)
            run_stages(self.table, self.rule, shared, private, batch, stages, start, stop, totals)

        def scan(start: int) -> None:
            with self._memory(rank, batch) as (_, private):
                run(SCAN_PAIRS, start, private)
                with merging:
                    np.maximum(own.closest, private.closest, out=own.closest)

        def decide(stages: int, start: int) -> None:
            with self._memory(rank, batch) as (_, private):
                run(stages, start, private._replace(closest=own.closest))

        with self._memory(rank, batch) as (shared, own):
            run(PREPARE, 0, own)
            if verdicts is None:
                own.closest.fill(FAR)
                thread_map(scan, starts if shared.notes[BY_PAIRS] else [], threads)
                thread_map(partial(decide, JUDGE | SETTLE), starts, threads)
            else:
                shared.scores[: len(verdicts)], shared.limits[:] = verdicts, np.inf
            while ((shared.scores == DOUBTFUL) & self.table.scored).any():
                thread_map(partial(decide, SETTLE), starts, threads)
            run(ADD_UP, 0, own)
        return totals[0]

    def _row_work(self, matrices: Doubles, rank: int) -> float:
        """Estimate one row's work: its scan, its projection and its verdict."""
        return (
            len(self.table.labels) * (rank + 8 * self.rule.k)
            + 4 * math.prod(matrices.shape[1:])
            + 4000
        )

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
