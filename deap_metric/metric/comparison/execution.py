"""Running tasks on this machine's cores, or on a Dask cluster."""

import threading
import warnings
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from deap_metric.errors import InputError
from deap_metric.metric.comparison.holdout import Holdout
from deap_metric.metric.comparison.plan import Plan, Task
from deap_metric.metric.comparison.results import FoldResult
from deap_metric.metric.comparison.tasks import Report, run_task
from deap_metric.metric.problem import Budget
from deap_metric.parallel import thread_count

Finished = Generator[tuple[int, FoldResult], None, None]
"""Yields the number and the result of each piece of work, as it ends."""

_MEMORY_BYTES = 2**32
_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60


class Work(NamedTuple):
    """The arguments of `run_task`."""

    holdout: Holdout
    plan: Plan
    task: Task
    budget: Budget


def run_locally(work: Sequence[Work], report: Callable[[int, float], None]) -> Finished:
    """Run the work through joblib.

    The workers are threads unless `joblib.parallel_config` says otherwise: the kernels release
    the GIL, and a thread starts at once where a process spends seconds on imports.
    """
    cores = thread_count(work[0].budget.n_jobs)
    # Large tasks take turns, and each gets more threads for its kernels instead.
    sizes = {(holdout, plan) for holdout, plan, *_ in work}
    peak = max(plan.peak_bytes(data.most_training_rows, data.width) for data, plan in sizes)
    workers = max(1, min(cores, len(work), _MEMORY_BYTES // peak))
    # Results are saved as they come, which joblib's "multiprocessing" cannot do and loky can.
    backend = None if get_active_backend()[0].supports_return_generator else "loky"
    parallel = Parallel(workers, backend, "generator_unordered", prefer="threads", batch_size=1)
    abandoned = threading.Event()
    try:
        yield from parallel(
            delayed(_run)(number, *piece, cores // workers, _Relay(number, report, abandoned))
            for number, piece in enumerate(work)
        )
    finally:
        abandoned.set()


def run_on_cluster(work: Sequence[Work], address: str) -> Finished:
    """Run the work on the Dask cluster at `address`.

    This uses Dask's client, not joblib's backend for it, which runs everything locally on a
    cluster of one thread and never hears of a task that the scheduler gave up on.
    """
    with _connect(address) as client, warnings.catch_warnings():
        from distributed import KilledWorker, as_completed

        # Sent once, as a task's argument. The scheduler keeps that and can hand it out again,
        # whereas scattered data dies with the worker that holds it.
        warnings.filterwarnings("ignore", "Sending large graph")
        holdouts = dict.fromkeys(piece.holdout for piece in work)
        sent = {holdout: client.submit(copy, holdout, pure=False) for holdout in holdouts}
        futures = []
        for number, (holdout, plan, task, budget) in enumerate(work):
            # A worker may not see this machine's folder, so only finished tasks are saved.
            arguments = sent[holdout], plan, task, replace(budget, checkpoint=None)
            futures.append(client.submit(_run, number, *arguments, 1, None, pure=False))
        try:
            for future in as_completed(futures, loop=client.loop):
                yield future.result()
        except (KilledWorker, CancelledError) as error:
            raise InputError(
                f"The Dask cluster at {address} lost its scheduler, or its workers keep dying. "
                "See its logs, and check that the workers have enough memory."
            ) from error


def _run(
    number: int,
    holdout: Holdout,
    plan: Plan,
    task: Task,
    budget: Budget,
    n_jobs: int,
    report: Report | None,
) -> tuple[int, FoldResult]:
    return number, run_task(holdout, plan, task, replace(budget, n_jobs=n_jobs), report)


@dataclass(frozen=True)
class _Relay:
    """Passes on the progress of a task in this process, and ends it once nobody waits for it."""

    number: int
    report: Callable[[int, float], None]
    abandoned: threading.Event

    def __call__(self, share: float) -> None:
        if self.abandoned.is_set():
            raise CancelledError
        self.report(self.number, share)

    def __reduce__(self) -> tuple[Any, ...]:
        # In another process there is no bar to move, and joblib itself ends the work.
        return type(None), ()


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("A scheduler needs Dask: pip install '.[dask]' in a clone.") from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, "
            "and give the address that it prints."
        ) from error
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError as error:
        client.close()
        raise InputError(
            f"The Dask scheduler at {address} has no workers. Start one: dask worker {address}"
        ) from error
    return client
