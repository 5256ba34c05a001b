import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from deap_metric.kernels.knn import neighbours
from deap_metric.metric.fitness.vote import Vote
from tests import reference


def nearest(train, queries, k, matrix=None, n_jobs=None):
    vote = Vote(train, np.zeros(len(train), int), matrix, n_jobs=n_jobs)
    return vote.neighbours(queries, k).nearest(k)


def assert_exact(train, queries, k, matrix=None, n_jobs=None):
    expected = np.array([reference.squares(train, row, matrix) for row in queries])
    distances, rows = nearest(train, queries, k, matrix, n_jobs)
    assert_array_equal(rows, np.argsort(expected, kind="stable")[:, :k])
    assert_allclose(distances, np.sort(expected)[:, :k] ** 0.5, rtol=1e-6)


@pytest.mark.parametrize(("features", "queries", "k"), [(1, 60, 3), (3, 70, 1), (11, 7, 20)])
@pytest.mark.parametrize("path", ["tiles", "boxes"])
def test_neighbours_equal_the_reference_and_ties_go_to_the_lower_number(
    case, monkeypatch, kind, features, queries, k, path
):
    if path == "boxes":
        monkeypatch.setattr(neighbours, "_LEAST_ROWS_TO_SORT", 100)
        monkeypatch.setattr(neighbours, "_SHARE_FOR_BOXES", 9)
    X, _, _, matrices = case(kind, 0, 700, features, 2)
    for matrix in None, *matrices[3:]:
        assert_exact(X[queries // 2 :], X[:queries], k, matrix)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_wide_rows(case, n_jobs):
    X = case("grid", 0, 900, 300, 2)[0]
    assert_exact(X[100:], X[:110], 5, n_jobs=n_jobs)


@pytest.mark.parametrize("kind", ["normal", "grid", "outliers"])
def test_tables_so_long_that_rows_share_their_slots(case, monkeypatch, kind):
    monkeypatch.setattr(neighbours, "_SHARE_FOR_BOXES", 0)
    X = case(kind, 0, 40_037, 6, 2)[0]
    assert_exact(X[10:], X[:37], 4)


def test_every_row_may_be_asked_for_and_no_query_at_all():
    X = np.arange(10.0).reshape(5, 2)
    assert_exact(X, X, 5)
    assert nearest(X, X[:0], 2)[1].shape == (0, 2)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_scales_whose_squares_leave_float64(scale):
    distances, rows = nearest(np.array([[0], [3], [7]]) * scale, np.array([[6 * scale]]), 2)
    assert_array_equal(rows, [[2, 1]])
    assert_allclose(distances, [[scale, 3 * scale]])


@pytest.mark.parametrize("count", [1, 20])
@pytest.mark.parametrize("far", [1e9, 1e40, 1e200])
def test_a_query_far_beyond_the_rows_still_gets_a_vote(count, far):
    X = np.random.default_rng(0).normal(size=(50, 2))
    shares = Vote(X, np.arange(50) % 2).shares(np.full((count, 2), far), 3, "linear")
    assert_allclose(shares.sum(axis=1), 1)
