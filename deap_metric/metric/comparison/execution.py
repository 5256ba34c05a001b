"""Running a comparison's tasks on this machine's cores, or on a Dask cluster."""

import threading
import warnings
from collections.abc import Generator
from concurrent.futures import CancelledError
from copy import copy
from dataclasses import replace
from typing import Any

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from deap_metric.errors import InputError
from deap_metric.metric.comparison.holdout import Holdout
from deap_metric.metric.comparison.methods import Report, run_task
from deap_metric.metric.comparison.plan import Plan, Task
from deap_metric.metric.comparison.results import FoldResult
from deap_metric.metric.problem import Budget
from deap_metric.parallel import thread_count

Finished = Generator[tuple[Task, FoldResult], None, None]

_MEMORY_BYTES = 2**32
_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60


def run_locally(
    holdout: Holdout, plan: Plan, tasks: list[Task], budget: Budget, report: Report
) -> Finished:
    """Run the tasks through joblib, and yield each as it ends.

    The workers are threads unless `joblib.parallel_config` says otherwise: the kernels release
    the GIL, and a thread starts at once where a process spends seconds on imports.
    """
    cores = thread_count(budget.n_jobs)
    # Large tasks take turns, and each gets more threads for its kernels instead.
    room = _MEMORY_BYTES // plan.peak_bytes(holdout.most_training_rows, holdout.width)
    workers = max(1, min(cores, len(tasks), room))
    share = replace(budget, n_jobs=cores // workers)
    # Results are saved as they come, which joblib's "multiprocessing" cannot do and loky can.
    backend = None if get_active_backend()[0].supports_return_generator else "loky"
    parallel = Parallel(workers, backend, "generator_unordered", prefer="threads", batch_size=1)
    relay = _Relay(report)
    try:
        yield from parallel(delayed(run_task)(holdout, plan, task, share, relay) for task in tasks)
    finally:
        relay.abandoned.set()


def run_on_cluster(
    holdout: Holdout, plan: Plan, tasks: list[Task], budget: Budget, address: str
) -> Finished:
    """Run the tasks on the Dask cluster at `address`, and yield each as it ends.

    This uses Dask's client, not joblib's backend for it, which runs everything locally on a
    cluster of one thread and never hears of a task that the scheduler gave up on.
    """
    with _connect(address) as client, warnings.catch_warnings():
        from distributed import KilledWorker, as_completed

        # Sent once, as a task's argument. The scheduler keeps that and can hand it out again,
        # whereas scattered data dies with the worker that holds it.
        warnings.filterwarnings("ignore", "Sending large graph")
        data = client.submit(copy, holdout, pure=False)
        # A worker may not see this machine's folder, so only finished tasks are saved.
        share = replace(budget, n_jobs=1, checkpoint=None)
        futures = [client.submit(run_task, data, plan, t, share, pure=False) for t in tasks]
        try:
            for future in as_completed(futures, loop=client.loop):
                yield future.result()
        except (KilledWorker, CancelledError) as error:
            raise InputError(
                f"The Dask cluster at {address} lost its scheduler, or its workers keep dying. "
                "See its logs, and check that the workers have enough memory."
            ) from error


class _Relay:
    """Passes on the progress of tasks in this process, and ends them once nobody waits for them."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self.abandoned = threading.Event()

    def __call__(self, task: Task, share: float) -> None:
        if self.abandoned.is_set():
            raise CancelledError
        self._report(task, share)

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
