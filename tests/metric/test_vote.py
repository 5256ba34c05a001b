import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer
from sklearn.neighbors import KNeighborsClassifier

from deap_metric.metric.fitness.vote import WEIGHTS, Vote
from tests import reference


def draw(seed):
    random = np.random.default_rng(seed)
    count, width = random.integers(8, 150), random.integers(1, 6)
    rows = [
        random.normal(size=(count + 9, width)),
        random.integers(0, 3, (count + 9, width)) * 1.0,
        random.integers(0, 9, (count + 9, width)) / 10 + 4000,
    ][seed % 3]
    matrix = [
        None,
        random.integers(0, 2, width) * random.normal(size=width),
        random.normal(size=(random.integers(1, 5), width)),
        random.integers(-1, 2, (2, width)) * 1.0,
    ][seed % 4]
    weights = random.integers(1, 4, count) / 2 if seed % 5 == 0 else None
    return rows[9:], random.integers(0, 3, count), rows[:9], matrix, weights


@pytest.mark.parametrize("seed", range(60))
def test_every_k_of_one_search_agrees_with_the_reference(seed):
    rows, labels, queries, matrix, weights = draw(seed)
    found = Vote(rows, labels, matrix, weights).neighbours(queries, 8)
    numbers = Vote(rows, labels * 1.5, matrix, weights)
    lengths = np.array([reference.squares(rows, query, matrix) for query in queries])
    for k in 1, 2, 5, 8:
        expected = reference.shares(rows, labels, queries, k, matrix, weights)
        assert_allclose(found.shares(k), expected, atol=1e-12)
        assert_allclose(
            found.row_shares(k) @ np.eye(labels.max() + 1)[labels], expected, atol=1e-12
        )
        assert_array_equal(
            found.predict(k), reference.predict(rows, labels, queries, k, matrix, weights)
        )
        means = reference.predict(rows, labels * 1.5, queries, k, matrix, weights)
        assert_allclose(numbers.predict(queries, k), means, atol=1e-12)
        distances, indices = found.nearest(k)
        assert_allclose(distances, np.sort(lengths)[:, :k] ** 0.5, rtol=1e-9, atol=1e-12)
        assert_array_equal(indices, np.argsort(lengths, kind="stable")[:, :k])


@pytest.mark.parametrize("weighting", WEIGHTS)
def test_shares_never_pass_one(weighting):
    X, y = load_breast_cancer(return_X_y=True)
    shares = Vote(X[::2], y[::2]).shares(X, 20, weighting)
    assert shares.min() == 0
    assert shares.max() == 1
    if weighting in ("uniform", "distance"):
        peer = KNeighborsClassifier(20, weights=weighting, algorithm="kd_tree").fit(X[::2], y[::2])
        assert_allclose(shares, peer.predict_proba(X), atol=1e-9)


def test_a_row_of_no_weight_takes_no_place():
    vote = Vote(np.array([[0.0], [1], [5]]), np.array([0, 1, 0]), weights=np.array([0.0, 1, 1]))
    assert_array_equal(vote.neighbours(np.zeros((1, 1)), 1).nearest(1)[1], [[1]])
    assert vote.predict(np.zeros((0, 1)), 1).shape == (0,)
