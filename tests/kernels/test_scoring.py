import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from deap_metric import KNNFitness
from deap_metric import parallel as threads
from deap_metric.kernels.knn import scoring

seeded = settings(
    max_examples=3,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
shapes = st.tuples(st.integers(0, 999), st.integers(16, 90), st.integers(1, 20), st.integers(2, 5))


def assert_exact(reference, X, y, folds, matrices, k):
    for matrix, hits in zip(matrices, KNNFitness(X, y, k, folds).hits(matrices), strict=True):
        if hits != reference.hits(X, y, folds, matrix, k).sum():
            # Only distances that differ by float64 rounding may go either way, and in whole
            # numbers there is no rounding.
            assert (X % 1).any() or (matrix % 1).any()
            least, most = (reference.hits(X, y, folds, matrix, k, s).sum() for s in (-1e-12, 1e-12))
            assert least <= hits <= most


@pytest.mark.parametrize("k", [1, 3, 4, 7])
@seeded
@given(shape=shapes)
def test_hits_equal_the_reference(reference, kind, k, shape):
    assert_exact(reference, *reference.case(kind, *shape), k)


@pytest.mark.parametrize("k", [1, 4, 7])
def test_margins_follow_the_formula(reference, kind, k):
    X, y, folds, matrices = reference.case(kind, k, 120, 2 + k, 3)
    expected = [reference.margin(X, y, folds, matrix, k) for matrix in matrices]
    assert_allclose(
        KNNFitness(X, y, k, folds, objective="margin").scores(matrices), expected, atol=1e-3
    )


@pytest.mark.parametrize("kind", ["normal", "grid", "outliers"])
@pytest.mark.parametrize("k", [1, 3])
def test_long_narrow_tables_are_pruned_without_loss(reference, kind, k):
    X, y, folds, matrices = reference.case(kind, 1, 1800, 2, 2)
    assert_exact(reference, X, y, folds, matrices[4:5], k)
    margin = KNNFitness(X, y, k, folds, objective="margin").scores(matrices[4:5])
    assert_allclose(margin, reference.margin(X, y, folds, matrices[4], k), atol=1e-3)


@pytest.mark.parametrize("rank", [1, 5, 300])
def test_wide_tables_and_matrices_of_any_height(reference, rank):
    X, y, folds, _ = reference.case("normal", 2, 70, 150, 3)
    assert_exact(reference, X, y, folds, np.random.default_rng(0).normal(size=(1, rank, 150)), 1)


@pytest.mark.parametrize("k", [1, 3])
def test_many_classes_of_one_or_two_rows(reference, k):
    X, y, folds, matrices = reference.case("grid", 3, 60, 3, 40)
    assert_exact(reference, X, y, folds, matrices[[0, 4]], k)


@pytest.mark.parametrize("exponent", [-1000, -600, 600, 1000])
def test_scales_whose_squares_leave_float64_change_nothing(reference, exponent):
    X, y, folds, matrices = reference.case("grid", 4, 80, 4, 2)
    expected = KNNFitness(X, y, cv=folds).hits(matrices)
    scales = np.ldexp(1.0, [exponent, -exponent, 0, exponent])
    assert_array_equal(KNNFitness(X * scales, y, cv=folds).hits(matrices / scales), expected)
    assert_array_equal(KNNFitness(X * scales[0], y, cv=folds).hits(matrices * scales[0]), expected)


@pytest.mark.parametrize("objective", ["hits", "margin"])
@pytest.mark.parametrize(("k", "features"), [(1, 2), (1, 9), (4, 9)])
def test_same_bits_for_any_threads_batch_and_task_size(
    reference, monkeypatch, objective, k, features
):
    X, y, folds, matrices = reference.case("heavy tails", 5, 1500, features, 3)
    expected = KNNFitness(X, y, k, folds, objective=objective, n_jobs=1).scores(matrices)
    for n_jobs, most_work in (2, 4e9), (3, 3e6), (8, 1):
        for module in scoring, threads:
            monkeypatch.setattr(module, "MOST_WORK", most_work)
        fitness = KNNFitness(X, y, k, folds, objective=objective, n_jobs=n_jobs)
        assert_array_equal(fitness.scores(matrices[::-1]), expected[::-1])
        assert_array_equal(fitness.scores(matrices[4:5]), expected[4:5])


def test_a_processor_without_vector_extensions_counts_the_same(rerun):
    selection = "(equal_the_reference and (grid or outliers)) or (narrow and normal)"
    run = rerun(selection, NUMBA_CPU_NAME="generic")
    assert run.returncode == 0, run.stdout


def test_settling_that_outlasts_one_call_is_resumed(reference):
    X, y, _, _ = reference.case("normal", 6, 330, 150, 2)
    # Beside this value float32 tells no rows apart, so every pair is measured in float64.
    X[0, 0] = 1e60
    matrices = np.random.default_rng(0).normal(size=(1, 150, 150))
    hits = KNNFitness(X, y, cv="loo", n_jobs=1).hits(matrices)[0]
    expected = reference.hits(X @ matrices[0].T, y, np.arange(330), np.eye(150), 1)[1:].sum()
    assert expected <= hits <= expected + 1
