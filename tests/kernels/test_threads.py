import threading

import joblib
import pytest

from deap_metric.errors import InputError
from deap_metric.parallel import thread_count, thread_map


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
    parallel = joblib.Parallel(2, backend="threading")
    assert parallel(joblib.delayed(thread_count)(n) for n in (None, 3)) == [1, 3]
    assert thread_count(None) == thread_count(-1)


@pytest.mark.parametrize("n_jobs", [0, 1.5, "all"])
def test_a_bad_thread_count_is_refused(n_jobs):
    with pytest.raises(InputError, match="n_jobs"):
        thread_count(n_jobs)
