import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import psutil
import pytest

from deap_metric import InputError, compare
from deap_metric.metric.comparison import execution
from deap_metric.metric.settings import GASettings

OPTIONS = {"genomes": "diagonal,full", "cv": 3, "settings": GASettings(10, 5), "random_state": 0}


@pytest.fixture
def tasks(monkeypatch):
    """The thread and the kernel threads of each task."""
    seen, run_task = [], execution.run_task

    def spy(holdout, plan, task, budget, report):
        seen.append((threading.get_ident(), budget.n_jobs))
        return run_task(holdout, plan, task, budget, report)

    monkeypatch.setattr(execution, "run_task", spy)
    return seen


def test_the_result_is_the_same_for_any_n_jobs(data, outcome):
    options = OPTIONS | {"genomes": "diagonal,full,auto,nca", "cv": 2}
    assert outcome(compare(*data, n_jobs=1, **options)) == outcome(
        compare(*data, n_jobs=3, **options)
    )


@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
def test_joblibs_processes_give_the_same_result(data, outcome, backend):
    with joblib.parallel_config(backend=backend):
        in_processes = compare(*data, n_jobs=2, progress=True, **OPTIONS)
    assert outcome(in_processes) == outcome(compare(*data, **OPTIONS))


@pytest.mark.parametrize(("n_jobs", "each"), [(1, 1), (4, 1), (20, 2)])
def test_tasks_share_the_cores_without_oversubscription(data, tasks, n_jobs, each):
    compare(*data, n_jobs=n_jobs, **OPTIONS)
    threads, shares = map(set, zip(*tasks, strict=True))
    assert shares == {each}
    assert len(threads) * each <= n_jobs


def test_tasks_that_would_fill_memory_take_turns(data, tasks, monkeypatch):
    monkeypatch.setattr(execution, "_MEMORY_BYTES", 1000)
    compare(*data, n_jobs=4, **OPTIONS)
    assert set(tasks) == {(threading.get_ident(), 4)}


def test_an_interrupt_ends_the_searches_in_other_threads(data, monkeypatch):
    run_task, started, ended = execution.run_task, threading.Event(), threading.Event()

    def interrupted(holdout, plan, task, budget, report):
        if task.method == "identity":
            started.wait(60)
            raise KeyboardInterrupt
        try:
            started.set()
            return run_task(holdout, plan, task, budget, report)
        finally:
            ended.set()

    monkeypatch.setattr(execution, "run_task", interrupted)
    with pytest.raises(KeyboardInterrupt):
        compare(
            *data, "diagonal", test=(data[0] + 1, data[1]), settings=GASettings(4, 10**9), n_jobs=2
        )
    assert ended.wait(60)


def test_a_cluster_that_loses_a_worker_gives_the_local_result(data, outcome, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = OPTIONS | {"genomes": "full,auto", "cv": 5, "settings": GASettings(10, 150)}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        ThreadPoolExecutor(1) as pool,
    ):
        address = cluster.scheduler_address
        running = pool.submit(compare, *data, scheduler=address, checkpoint=tmp_path, **options)
        while not (running.done() or list(tmp_path.glob("*-*.json"))):
            time.sleep(0.005)
        # The victim is a worker that holds the data.
        (holder, *_) = next(
            t for k, t in dict(cluster.scheduler.tasks).items() if "copy" in k
        ).who_has
        (nanny,) = (n for n in cluster.workers.values() if n.worker_address == holder.address)
        psutil.Process(nanny.pid).kill()
        assert not running.done()
        assert outcome(running.result(timeout=300)) == outcome(compare(*data, **options))


def test_an_absent_scheduler_is_a_clear_error(data, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(execution, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            compare(*data, scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}", **OPTIONS)


def test_a_scheduler_without_workers_is_a_clear_error(data, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(execution, "_WORKER_SECONDS", 0.2)
    with (
        distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster,
        pytest.raises(InputError, match="no workers"),
    ):
        compare(*data, scheduler=cluster.scheduler_address, **OPTIONS)
