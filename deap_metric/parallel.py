"""One pool of ordinary threads for all kernels.

numba's own ``parallel=True`` hangs after a fork and aborts when two threads enter it at once.
Serial kernels that release the GIL have neither fault.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from numbers import Integral
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from deap_metric.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Work is counted in multiply-adds, of which a core does some 10**11 a second in tiles.
LEAST_WORK = 2e7  # for less, waking a thread costs more than it saves
MOST_WORK = 4e9  # in one task, so that Ctrl-C is heard even if it runs fifty times slower
_TASKS_PER_THREAD = 4


def thread_count(n_jobs: int | None) -> int:
    """Turn `n_jobs` into a number of threads.

    Parameters
    ----------
    n_jobs : int or None
        A count; or -1 for all cores, -2 for all but one, and so on. None is all cores, except
        inside a joblib worker, where it is that worker's share.
    """
    if n_jobs is None:
        return _share_of_cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs is {n_jobs!r}. Give a number of threads, or -1 for all cores.")
    return int(n_jobs) if n_jobs > 0 else max(1, _cores() + 1 + int(n_jobs))


def task_size(count: int, work_each: float, threads: int) -> int:
    """Return how many of `count` items, each of `work_each` multiply-adds, make a good task."""
    shares = int(count * work_each / LEAST_WORK)
    # More tasks than threads even out the load, but each one waits its turn for the GIL.
    rounds = 1 if threads == 1 else min(max(1, shares // (8 * threads)), _TASKS_PER_THREAD)
    tasks = max(1, min(threads * rounds, shares))
    return max(1, min(-(-count // tasks), int(MOST_WORK / work_each)))


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None = None
) -> list[Result]:
    """Apply `function` to each item on up to `n_jobs` threads, and return the results in order.

    The calling thread works too, so calls may nest. After an error or Ctrl-C no new item starts.
    """
    todo = list(items)
    helper_count = min(thread_count(n_jobs), len(todo)) - 1
    if helper_count < 1:
        return [function(item) for item in todo]

    results: list[Any] = [None] * len(todo)
    positions = iter(range(len(todo)))
    lock, stopped = threading.Lock(), threading.Event()

    def take() -> int | None:
        with lock:
            return None if stopped.is_set() else next(positions, None)

    def work() -> None:
        try:
            for position in iter(take, None):
                results[position] = function(todo[position])
        finally:
            stopped.set()

    helpers = [_pool(os.getpid()).submit(work) for _ in range(helper_count)]
    work()
    for helper in helpers:
        # A helper that is still queued has nothing left to do, and waiting for it could deadlock.
        if not helper.cancel():
            helper.result()
    return results


@functools.cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """Return this process's pool: threads do not survive a fork, so a child needs its own."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix=f"deap-metric-{process_id}")


@functools.cache
def _cores() -> int:
    """Count the cores that this process may use, within its affinity and a container's quota."""
    from joblib import cpu_count  # Importing joblib takes a while, which `--help` should not pay.

    # joblib sets this variable in each worker process to that worker's share.
    return int(os.environ.get("NUMBA_NUM_THREADS") or cpu_count())


def _share_of_cores() -> int:
    """Return all cores, or one inside a joblib worker that was given no share of them."""
    from joblib.parallel import get_active_backend

    nested = get_active_backend()[0].nesting_level and "NUMBA_NUM_THREADS" not in os.environ
    return 1 if nested else _cores()


_lock = threading.Lock()
_limits: list[Any] = []


@contextmanager
def serial_blas() -> Iterator[None]:
    """Limit BLAS to one thread, and restore its limit when the last such block ends.

    BLAS's sums depend on its number of threads, and its threads spin against ours.
    """
    with _control_of_blas() as blas:
        _limits.append(blas.limit(limits=1))
    try:
        yield
    finally:
        # One stack for all threads: whichever block ends last restores what the first one found.
        with _control_of_blas():
            _limits.pop().restore_original_limits()


@contextmanager
def _control_of_blas() -> Iterator[ThreadpoolController]:
    """Let this thread set the limit. Since threadpoolctl 3.8 only the first one to try may."""

    def release() -> None:
        for library in _blas().lib_controllers:
            if hasattr(library, "clear_controlling_thread"):
                library.clear_controlling_thread(force=True)

    with _lock:
        release()
        yield _blas()
        release()


@functools.cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 - loads the BLAS that numba calls, so that it is found too

    return ThreadpoolController().select(user_api="blas")
