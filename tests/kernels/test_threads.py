import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from deap_metric import parallel
from deap_metric.errors import InputError
from deap_metric.parallel import serial_blas, thread_count, thread_map


@pytest.mark.parametrize("n_jobs", [None, 1, 2, 7, -1])
def test_results_keep_their_order_and_maps_may_nest(n_jobs):
    rows = thread_map(lambda i: thread_map(lambda j: i * j, range(9), n_jobs), range(9), n_jobs)
    assert rows == [[i * j for j in range(9)] for i in range(9)]


def test_an_error_in_a_helper_reaches_the_caller():
    both_at_work = threading.Barrier(2, timeout=60)
    caller = threading.current_thread()

    def fail_in_helper(_):
        both_at_work.wait()
        if threading.current_thread() is not caller:
            raise KeyError

    with pytest.raises(KeyError):
        thread_map(fail_in_helper, range(2), 2)


def test_joblib_threads_are_not_oversubscribed(monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    workers = joblib.Parallel(2, backend="threading")
    assert workers(joblib.delayed(thread_count)(n) for n in (None, 3)) == [1, 3]
    assert thread_count(None) == thread_count(-1)


def test_cores_are_counted_within_a_quota(monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # joblib treats this as it does a container's.
    assert parallel._cores.__wrapped__() == 1


def test_any_thread_can_limit_blas_and_the_last_to_finish_restores_it():
    def limits():
        return {entry["num_threads"] for entry in threadpool_info() if entry["user_api"] == "blas"}

    with serial_blas():  # This loads every BLAS, before the limit below is set.
        pass
    first, second = serial_blas(), serial_blas()
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as worker:
        worker.submit(first.__enter__).result()
        assert worker.submit(limits).result() == {1}
        with second:
            worker.submit(first.__exit__, None, None, None).result()
            assert limits() == {1}
        assert limits() == {2}


@pytest.mark.parametrize("n_jobs", [0, 1.5, "all"])
def test_a_bad_thread_count_is_refused(n_jobs):
    with pytest.raises(InputError, match="n_jobs"):
        thread_count(n_jobs)
