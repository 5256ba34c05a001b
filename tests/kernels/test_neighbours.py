import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from deap_metric.errors import InputError
from deap_metric.kernels.knn import neighbours
from deap_metric.kernels.knn.neighbours import kneighbors


def assert_exact(train, query, k, n_jobs=None):
    expected = np.array([np.sqrt(((train - row) ** 2).sum(axis=1)) for row in query])
    order = np.argsort(expected, axis=1, kind="stable")[:, :k]
    distances, indices = kneighbors(train, query, k, n_jobs)
    assert_allclose(distances, np.take_along_axis(expected, order, 1), rtol=1e-13)
    assert_allclose(distances, np.take_along_axis(expected, indices, 1), rtol=1e-13)
    assert all(len(set(row)) == k for row in indices)
    if not (train % 1).any():
        assert_array_equal(indices, order)


@pytest.mark.parametrize(("features", "queries", "k"), [(1, 120, 3), (3, 150, 1), (11, 7, 20)])
@pytest.mark.parametrize("by_boxes", [False, True])
def test_neighbours_equal_the_reference_and_ties_go_to_the_lower_index(
    reference, monkeypatch, kind, features, queries, k, by_boxes
):
    if by_boxes:
        monkeypatch.setattr(neighbours, "_ROWS_PER_CELL", 0)
        monkeypatch.setattr(neighbours, "_QUERIES_WORTH_ORDERING", 0)
    X = reference.case(kind, 0, 700, features, 2)[0]
    assert_exact(X[queries // 2 :], X[:queries], k)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_wide_rows_are_searched_block_by_block(reference, n_jobs):
    X = reference.case("grid", 0, 900, 300, 2)[0]
    assert_exact(X[100:], X[:110], 5, n_jobs)


def test_every_row_may_be_asked_for_and_no_query_at_all():
    X = np.arange(10.0).reshape(5, 2)
    assert_exact(X, X, 5)
    assert kneighbors(X, X[:0], 2)[1].shape == (0, 2)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_scales_whose_squares_leave_float64(scale):
    distances, indices = kneighbors(np.array([[0], [3], [7]]) * scale, [[6 * scale]], 2)
    assert_array_equal(indices, [[2, 1]])
    assert_allclose(distances, [[scale, 3 * scale]])


@pytest.mark.parametrize(
    ("query", "k", "message"),
    [([[1, 2]], 1, "same columns"), ([[np.nan]], 1, "NaN"), ([[0]], 3, "k is 3")],
)
def test_bad_arguments_are_refused(query, k, message):
    with pytest.raises(InputError, match=message):
        kneighbors([[0], [1]], query, k)
