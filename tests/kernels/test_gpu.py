"""The GPU back end: on a GPU if there is one, and always in numba's simulator."""

import importlib
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numba import config, cuda
from numpy.testing import assert_allclose, assert_array_equal

from deap_metric import DiagonalMatrix, InputError, KNNFitness

SIMULATED = bool(config.ENABLE_CUDASIM)
HAS_GPU = not SIMULATED and cuda.is_available()
on_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs an NVIDIA GPU")
on_either = pytest.mark.skipif(not (SIMULATED or HAS_GPU), reason="runs in the simulator's process")

if SIMULATED:
    # The simulator polls its threads in a busy loop, which holds the GIL for this long.
    sys.setswitchinterval(1e-4)


def assert_same_scores(X, y, folds, matrices, **options):
    cpu, gpu = (KNNFitness(X, y, cv=folds, device=device, **options) for device in ("cpu", "cuda"))
    # Counts are whole, so for them this is equality.
    assert_allclose(gpu.scores(matrices), cpu.scores(matrices), rtol=0, atol=1e-3)
    if options.get("objective") == "hits":
        assert_array_equal(gpu.predictions(matrices[-1:]), cpu.predictions(matrices[-1:]))


@on_either
@pytest.mark.parametrize(
    ("kind", "features", "k", "objective"),
    [
        ("grid", 18, 1, "hits"),
        ("grid", 2, 3, "hits"),
        ("near ties", 2, 4, "margin"),
        ("one crowd", 2, 3, "hits"),
        ("one crowd", 2, 4, "margin"),
    ],
)
def test_small_tables_score_as_on_the_processor(case, kind, features, k, objective):
    X, y, folds, matrices = case(kind, 0, 35, features, 3)
    assert_same_scores(X, y, folds, matrices[[2, 4]], k=k, objective=objective)


@on_either
def test_small_tables_with_a_numeric_target(case):
    X, y, folds, matrices = case("grid", 0, 35, 2, 3)
    assert_same_scores(X, y + X[:, 0] / 3, folds, matrices[[0, 4]], k=2, objective="r2")


@on_either
def test_small_batches_and_rows_with_too_many_candidates(case, monkeypatch):
    monkeypatch.setattr("deap_metric.kernels.knn.gpu.scorer.MOST_BYTES", 1)
    X, y, _, matrices = case("normal", 0, 68, 2, 2)
    X[::2] += 1e7  # Codes now tell apart only two clusters, each larger than a case.
    assert_same_scores(X, y, "loo", matrices[[0, 4]])


@pytest.mark.skipif(SIMULATED, reason="is the test that starts the simulator")
def test_the_simulator_agrees_with_the_processor(rerun):
    run = rerun("test_small", NUMBA_ENABLE_CUDASIM="1")
    assert run.returncode == 0, run.stdout
    assert "skipped" not in run.stdout


@pytest.mark.skipif(SIMULATED or HAS_GPU, reason="needs a machine with no GPU")
def test_asking_for_a_missing_gpu_is_a_clear_error():
    with pytest.raises(InputError, match=r"\.\[cuda\]"):
        KNNFitness([[0], [1]], [0, 1], device="cuda")


@pytest.mark.skipif(SIMULATED, reason="has no driver")
def test_a_driver_that_is_too_old_is_refused_at_once(monkeypatch):
    monkeypatch.setattr(cuda, "implementation", "NVIDIA", raising=False)
    monkeypatch.setattr(cuda, "is_available", lambda: True)
    for part, version in {"driver": (12, 8), "runtime": (13, 0)}.items():
        module = importlib.import_module(f"numba.cuda.cudadrv.{part}")
        monkeypatch.setattr(module, "get_version", lambda version=version: version)
    with pytest.raises(InputError, match=r"only CUDA 12\.8, and the kernels need CUDA 13"):
        KNNFitness([[0], [1]], [0, 1], device="cuda")


def test_the_processor_path_imports_no_cuda():
    script = (
        "import sys, deap_metric; deap_metric.KNNFitness([[0], [1]], [0, 1]).hits([[[1]]]);"
        "sys.exit('numba.cuda' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@on_gpu
@pytest.mark.parametrize("k", [1, 3, 4, 7])
@pytest.mark.parametrize("objective", ["hits", "margin"])
def test_awkward_tables_score_as_on_the_processor(case, kind, k, objective):
    for seed, shape in enumerate(
        [(16, 1, 2), (90, 5, 5), (61, 20, 3), (700, 3, 2), (1500, 12, 40)]
    ):
        assert_same_scores(*case(kind, seed, *shape), k=k, objective=objective)


@on_gpu
@pytest.mark.parametrize("rank", [1, 40, 300])
def test_wide_tables_and_matrices_of_any_height(case, rank):
    X, y, folds, _ = case("normal", 2, 400, 150, 3)
    assert_same_scores(X, y, folds, np.random.default_rng(0).normal(size=(3, rank, 150)))


@on_gpu
def test_diagonals_row_subsets_smaller_batches_and_pickling(case):
    X, y, folds, matrices = case("grid", 3, 500, 20, 3)
    cpu, gpu = (KNNFitness(X, y, cv=folds, rows=folds < 2, device=d) for d in ("cpu", "cuda"))
    for count in 6, 2, 0:
        assert_array_equal(gpu.hits(matrices[:count]), cpu.hits(matrices[:count]))
    diagonals = [DiagonalMatrix(row) for row in matrices[4]]
    assert pickle.loads(pickle.dumps(gpu)).batch(diagonals) == cpu.batch(diagonals)


@on_gpu
def test_a_matrix_with_nan_is_refused_and_the_next_call_works(case):
    X, y, folds, matrices = case("normal", 4, 200, 4, 2)
    fitness = KNNFitness(X, y, cv=folds, device="cuda")
    for bad in np.nan, np.inf:
        with pytest.raises(InputError, match="NaN or infinity"):
            fitness.hits(np.where(np.eye(4), bad, matrices))
    assert_array_equal(fitness.hits(matrices), KNNFitness(X, y, cv=folds).hits(matrices))


@pytest.mark.skipif(SIMULATED or not HAS_GPU, reason="needs a GPU")
def test_an_estimator_can_start_the_gpu_from_several_threads():
    script = (
        "import deap_metric as dm; from sklearn.datasets import load_wine;"
        "X, y = load_wine(return_X_y=True);"
        "options = {'objective': 'hits', 'generations': 1, 'n_jobs': 4, 'random_state': 0};"
        "fits = [dm.EvolvedMetric(device=d, **options).fit(X, y) for d in ('cuda', 'cpu')];"
        "assert (fits[0].components_ == fits[1].components_).all()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
