"""Judge a table's rows under batches of matrices, on threads, in calls short enough for Ctrl-C."""

import functools
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deap_metric.kernels.knn import panels, stages
from deap_metric.kernels.knn.memory import (
    CLOSEST,
    NEAR,
    SCAN,
    Memory,
    Private,
    new_memory,
    sweep_pays,
)
from deap_metric.kernels.knn.panels import Doubles, Indices, Span
from deap_metric.kernels.knn.quantisation import FAR
from deap_metric.kernels.knn.stages import JUDGE, SETTLE
from deap_metric.kernels.knn.verdicts import Rule
from deap_metric.kernels.simd.vector import padded
from deap_metric.parallel import LEAST_WORK, MOST_WORK, task_size, thread_count, thread_map

# Turns the verdicts (matrices, rows) into one result for each matrix. It runs as each task ends,
# so that the verdicts of a whole population are never in memory together.
Summary = Callable[[Doubles], np.ndarray]

_MOST_VIEWS = 32
# Scoring a matrix whole is so much quicker that it may take this many times the usual call.
_MOST_CALLS = 16
_SWEEP_GAIN = 2  # One thread sweeps a matrix as quickly as this many scan it in parts.
_SLOT_WORK = 1000  # to copy and sum up one verdict, in multiply-adds


class Scorer:
    """Judges rows from the rows of other folds. Several threads may call it at once.

    Parameters
    ----------
    X, targets, folds : ndarray
        The rows that vote. See `pack`.
    judged : ndarray of int
        The rows whose verdicts are wanted, in order. They may repeat.
    """

    drops_axes = True

    def __init__(self, X: Doubles, targets: np.ndarray, folds: Indices, judged: Indices) -> None:
        self._data = X, targets, folds, judged
        self.table, slots = panels.pack(
            X, targets, folds, np.bincount(judged, minlength=len(X)) > 0
        )
        self.slots = slots[judged]
        self._spare: list[tuple[tuple[int, ...], Memory]] = []
        self._views: dict[bytes, Scorer] = {}
        self._lock = threading.Lock()

    def __call__(
        self, rule: Rule, matrices: Doubles, rank: int, summary: Summary, n_jobs: int | None
    ) -> np.ndarray:
        """Return the summaries for matrices (p, rank, d), or for diagonals (p, 1, d)."""
        used: Any = matrices[:, 0] != 0
        used = used if used.all() else matrices.any(axis=1)
        if used.all():
            return self._in_batches(rule, matrices, rank, summary, n_jobs)
        # Zero columns spare work. If they make many rows twins, the matrix is scored on a view: the
        # table of its other columns, with those twins merged. And a diagonal needs fewer axes.
        crowded, ranks = self._make_twins(used), np.full(len(matrices), rank)
        if matrices.shape[1] < rank and self.drops_axes:
            ranks = np.minimum(rank, 2 ** np.frexp(np.maximum(used.sum(axis=1), 5) - 1)[1])
        order, results = [np.flatnonzero(crowded)], []
        for matrix, columns in zip(matrices[crowded], used[crowded], strict=True):
            part = matrix[:, columns] if columns.any() else np.zeros((1, 1))
            axes, view = part.shape[1 if len(matrix) < rank else 0], self._view(columns)
            results.append(view._in_batches(rule, part.copy()[None], axes, summary, n_jobs))
        for axes in set(ranks[~crowded].tolist()):
            order.append(np.flatnonzero((ranks == axes) & ~crowded))
            results.append(self._in_batches(rule, matrices[order[-1]], axes, summary, n_jobs))
        return np.concatenate(results)[np.argsort(np.concatenate(order))]

    def _make_twins(self, used: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Estimate from a sample which sets of columns give the average row many twins."""
        partial_sets: Any = ~used.all(axis=1)
        if not partial_sets.any():
            return partial_sets
        keys = np.sort(used @ self._sample_hashes, axis=1)
        # Each key is compared with a few that follow it, which counts the pairs in small groups.
        pairs = sum((keys[:, gap:] == keys[:, :-gap]).sum(axis=1) for gap in range(1, 5))
        return partial_sets & (
            2 * pairs * len(self.table.exact) > panels.MANY_TWINS * keys.shape[1] ** 2
        )

    @functools.cached_property
    def _sample_hashes(self) -> Doubles:
        rows = np.random.default_rng(0).permutation(len(self.table.exact))
        sample = self.table.exact[rows[: 3 * math.isqrt(len(rows))]]
        # Sums of 36-bit numbers are exact in float64, in which they are quick to multiply.
        return (panels.hash_cells(sample).T >> np.uint64(28)).astype(float)

    def _view(self, columns: NDArray[np.bool_]) -> "Scorer":
        X, *others = self._data
        with self._lock:
            view = self._views.pop(columns.tobytes(), None)
            view = view or Scorer(X[:, columns].copy() if columns.any() else X[:, :1] * 0, *others)
            self._views[columns.tobytes()] = view
            if len(self._views) > _MOST_VIEWS:
                del self._views[next(iter(self._views))]
        return view

    def _in_batches(
        self, rule: Rule, matrices: Doubles, rank: int, summary: Summary, n_jobs: int | None
    ) -> np.ndarray:
        rows, count, threads = len(self.table.tags), len(matrices), thread_count(n_jobs)
        work = rows * self._row_work(rule, matrices, rank) + _SLOT_WORK * len(self.slots)
        # A matrix that is too large for one call, or for one thread, is scored in parts.
        sweeps = sweep_pays(self.table, rule, rank)
        enough = count * (_SWEEP_GAIN if sweeps else 1) >= threads
        whole = work <= (_MOST_CALLS * MOST_WORK if enough else 16 * LEAST_WORK)
        if whole and count and not sweeps:
            return self._from_queue(rule, matrices, rank, summary, threads, work)

        def score(matrix: Doubles) -> np.ndarray:
            out = self._swept(rule, matrix, rank) if whole else None
            return summary(
                self._in_parts(rule, matrix, rank, threads)[None] if out is None else out
            )

        results = thread_map(score, matrices, threads if whole else 1)
        return np.concatenate(results or [summary(np.empty((0, len(self.slots))))])

    def _from_queue(
        self, rule: Rule, matrices: Doubles, rank: int, summary: Summary, threads: int, work: float
    ) -> np.ndarray:
        """Score many matrices in each call. Threads take one at a time, and so end together."""
        rows, count = len(self.table.tags), len(matrices)
        queue, size = np.zeros(1, np.int64), max(1, min(count, int(MOST_WORK / work)))
        finished: list[tuple[Indices, np.ndarray]] = []

        def score(call: int) -> None:
            if queue[0] >= count:
                return
            out, taken = np.empty((size, len(self.slots))), np.empty(size, np.int64)
            with self._memory(rule, rank, matrices) as (shared, private, _):
                job = matrices, queue, stages.ALL_STAGES, (0, rows), self.slots, out, taken
                done, settled = stages.run_stages(self.table, rule, (shared, private), *job)
            if not settled:
                out[done - 1] = self._in_parts(rule, matrices[taken[done - 1]], rank, threads)
            finished.append((taken[:done], summary(out[:done])))

        calls = max(-(-count // size), min(threads, count, int(count * work / LEAST_WORK)))
        while queue[0] < count:
            thread_map(score, range(calls), threads)
        numbers, results = map(np.concatenate, zip(*finished, strict=True))
        return results[numbers.argsort()]

    def _swept(self, rule: Rule, matrix: Doubles, rank: int) -> Doubles | None:
        """Return one matrix's verdicts by a sweep, or None if settling them would take long."""
        batch, out = matrix[None], np.empty((1, len(self.slots)))
        with self._memory(rule, rank, batch) as (shared, private, sweep):
            run = partial(self._run, rule, batch, (shared, private), (0, len(self.table.tags)), out)
            run(stages.PREPARE | stages.BEFORE_SWEEP)
            rest = JUDGE | SETTLE | stages.COLLECT
            if shared.notes[SCAN] != NEAR and not stages.run_sweep(
                self.table, rule, shared, private, sweep
            ):
                rest |= stages.SCAN_PAIRS
            return out if run(rest) else None

    def _run(
        self, rule: Rule, batch: Doubles, memory: Any, span: Span, out: Doubles, chosen: int
    ) -> bool:
        """Run the `chosen` stages for a batch of one, and tell whether they had time to finish."""
        queue, taken = np.zeros((2, 1), np.int64)
        job = batch, queue, chosen, span, self.slots, out, taken
        return stages.run_stages(self.table, rule, memory, *job)[1]

    def _in_parts(
        self,
        rule: Rule,
        matrix: Doubles,
        rank: int,
        n_jobs: int | None,
        known: np.ndarray | None = None,
    ) -> Doubles:
        """Return one matrix's verdicts, stage by stage, with the rows shared among the threads.

        Given the verdicts `known` to another screen, only settle the rows that it left doubtful.
        """
        rows, threads, batch = len(self.table.tags), thread_count(n_jobs), matrix[None]
        size = padded(task_size(rows, self._row_work(rule, batch, rank), threads), panels.STRIP)
        starts, out = range(0, rows, size), np.empty((1, len(self.slots)))
        merging = threading.Lock()

        def run(chosen: int, start: int, private: Private) -> bool:
            span = start, min(start + size, rows)
            return self._run(rule, batch, (shared, private), span, out, chosen)

        def scan(start: int) -> None:
            with self._memory(rule, rank, batch) as (_, private, _):
                run(stages.SCAN_PAIRS, start, private)
                with merging:
                    np.maximum(own.closest, private.closest, out=own.closest)

        def decide(chosen: int, start: int) -> bool:
            with self._memory(rule, rank, batch) as (_, private, _):
                return run(chosen, start, private._replace(closest=own.closest))

        with self._memory(rule, rank, batch) as (shared, own, _):
            run(stages.PREPARE, 0, own)
            if known is None:
                own.closest.fill(FAR)
                thread_map(scan, starts if shared.notes[SCAN] == CLOSEST else [], threads)
            else:
                shared.verdicts[: len(known)], shared.limits[:] = known, np.inf
            chosen = JUDGE | SETTLE if known is None else SETTLE
            while not all(thread_map(partial(decide, chosen), starts, threads)):
                chosen = SETTLE
            run(stages.COLLECT, 0, own)
        return out[0]

    def _row_work(self, rule: Rule, matrices: Doubles, rank: int) -> float:
        """Estimate one row's work: its scan, its projection and its verdict."""
        return len(self.table.tags) * (rank + 8 * rule.k) + 4 * math.prod(matrices.shape[1:]) + 3000

    @contextmanager
    def _memory(self, rule: Rule, rank: int, matrices: Doubles) -> Iterator[Memory]:
        """Lend memory for matrices of one shape. Allocating it can take longer than scoring."""
        shape = rank, matrices.shape[1], rule.k, rule.verdict
        with self._lock:
            spare = self._spare.pop() if self._spare else None
        if spare is None or spare[0] != shape:
            spare = shape, new_memory(self.table, rule, *shape[:2])
        yield spare[1]
        # After an error or Ctrl-C a thread may still be writing to it, so it is not lent again.
        self._spare.append(spare)
