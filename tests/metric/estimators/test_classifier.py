import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_wine, make_classification
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import deap_metric as dm
from tests import reference

X, y = load_wine(return_X_y=True)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_with_a_given_k_it_is_scikit_learns_knn_on_the_transformed_rows(weights):
    model = dm.EvolvedKNNClassifier(n_neighbors=5, weights=weights, random_state=0)
    model.fit(X[::2], y[::2])
    reference = KNeighborsClassifier(5, weights=weights, algorithm="kd_tree")
    reference.fit(model.transform(X[::2]), y[::2])
    points = model.transform(X)
    np.testing.assert_allclose(model.predict_proba(X), reference.predict_proba(points), atol=1e-9)
    for found, expected in (
        (model.kneighbors(X), reference.kneighbors(points)),
        (model.kneighbors(n_neighbors=3), reference.kneighbors(n_neighbors=3)),
    ):
        np.testing.assert_allclose(found[0], expected[0], atol=1e-9)
        np.testing.assert_array_equal(found[1], expected[1])


def test_linear_weights_fall_to_zero_at_the_first_row_left_out():
    model = dm.EvolvedKNNClassifier(n_neighbors=2, weights="linear", random_state=0)
    model.fit([[1.0], [3.0], [4.0], [9.0]], ["a", "b", "b", "a"])
    np.testing.assert_allclose(model.predict_proba([[0.0]]), [[0.75, 0.25]], atol=1e-4)


@pytest.mark.parametrize("genome", ["auto", "diagonal"])
def test_noisy_labels_get_many_neighbours(genome):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1000, 3))
    labels = (rows[:, 0] > 0) ^ (rng.random(1000) < 0.25)
    model = dm.EvolvedKNNClassifier(genome, weights="linear", generations=3, random_state=0)
    model.fit(rows[:500], labels[:500])
    assert model.n_neighbors_ >= 8
    assert model.score(rows[500:], rows[500:, 0] > 0) > 0.85


def test_equal_rows_in_a_table_sorted_by_class_vote_for_the_majority():
    rows = np.r_[np.zeros(100), np.ones(400), np.zeros(400), np.ones(100)][:, None]
    model = dm.EvolvedKNNClassifier(random_state=0).fit(rows, np.repeat(["a", "b"], 500))
    assert model.predict([[0], [1]]).tolist() == ["b", "a"]


@pytest.mark.parametrize("genome", ["auto", "full"])
@pytest.mark.parametrize("labels", ["ab", "aab", "abc", "abbcc"])
def test_classes_of_one_or_two_rows_are_predicted(genome, labels):
    rows = X[: len(labels)]
    model = dm.EvolvedKNNClassifier(genome, generations=2, random_state=0).fit(rows, list(labels))
    assert "".join(model.predict(rows)) == labels


def test_the_vote_is_chosen_on_the_users_folds_in_any_form():
    splitter = PredefinedSplit(np.arange(len(y)) % 3)
    expected, *others = (
        dm.EvolvedKNNClassifier("full", cv=cv, generations=2, random_state=0).fit(X, y)
        for cv in (splitter.test_fold, splitter, list(splitter.split()))
    )
    for model in others:
        np.testing.assert_array_equal(model.predict_proba(X + 0.1), expected.predict_proba(X + 0.1))


def test_a_k_that_suits_the_table_suits_the_rehearsal_on_fewer_rows():
    model = dm.EvolvedKNNClassifier("full", n_neighbors=6, generations=1, random_state=0)
    assert model.fit(X[::23], y[::23]).n_neighbors_ == 6


def passengers(count=1500, seed=0):
    """A table like the Titanic's: twelve kinds of row, each with its own chance of surviving."""
    rng = np.random.default_rng(seed)
    rows = np.c_[rng.integers(3, size=count), rng.integers(2, size=(count, 2))]
    chances = np.array([[0.35, 0.27, 0.1], [0.95, 0.85, 0.3]])[rows[:, 1], rows[:, 0]]
    return rows, rng.random(count) < chances, chances


@pytest.mark.parametrize("n_neighbors", ["auto", 1, 5])
def test_twins_in_a_discrete_table_vote_together_whatever_their_order(n_neighbors):
    rows, survived, chances = passengers()
    order = np.argsort(survived, kind="stable")
    model = dm.EvolvedKNNClassifier(n_neighbors=n_neighbors, random_state=0)
    model.fit(rows[order], survived[order])
    assert np.abs(model.predict_proba(rows)[:, 1] - chances).max() < 0.12
    np.testing.assert_array_equal(model.predict(rows), chances > 0.5)


@pytest.mark.parametrize("k", [1, 2, 4, 9])
@pytest.mark.parametrize("seed", range(4))
def test_the_vote_is_the_references_on_a_table_full_of_ties(k, seed):
    rng = np.random.default_rng(seed)
    rows, labels = rng.integers(3, size=(80, 3)), rng.integers(3, size=80)
    queries = rng.integers(-1, 4, size=(60, 3))
    model = dm.EvolvedKNNClassifier(
        "diagonal", n_neighbors=k, weights="uniform", generations=1, random_state=seed
    ).fit(rows, labels)
    arguments = rows, labels, queries, k, model.components_
    np.testing.assert_allclose(model.predict_proba(queries), reference.shares(*arguments))
    np.testing.assert_array_equal(model.predict(queries), reference.predict(*arguments))


@pytest.mark.parametrize("genome", ["auto", "diagonal"])
@pytest.mark.parametrize("repeated", ["all", "one class"])
def test_copies_count_once(genome, repeated):
    rows, labels = make_classification(700, 8, flip_y=0.3, weights=[0.7], random_state=0)
    again = np.flatnonzero(labels[:300] | (repeated == "all"))
    copied = np.r_[:300, again, again]
    once, thrice = (
        dm.EvolvedKNNClassifier(genome, generations=2, random_state=0).fit(rows[at], labels[at])
        for at in (np.arange(300), copied)
    )
    assert thrice.n_neighbors_ >= 5
    assert thrice.score(rows[300:], labels[300:]) > once.score(rows[300:], labels[300:]) - 0.05
    distances, indices = thrice.kneighbors(n_neighbors=3)
    assert distances.min() > 0 and indices.max() < 300
    np.testing.assert_array_equal(indices, indices[copied])


def test_probabilities_never_pass_one():
    rows, labels = load_breast_cancer(return_X_y=True)
    model = dm.EvolvedKNNClassifier(generations=0, random_state=0)
    assert model.fit(rows[::2], labels[::2]).predict_proba(rows).max() <= 1
    assert np.isfinite(cross_val_score(model, rows, labels, cv=2, scoring="neg_log_loss")).all()


def test_a_wide_table_gets_a_small_model_that_finds_its_signal():
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(300, 1500)), np.arange(300) % 2
    rows[:, :30] += labels[:, None]
    model = dm.EvolvedKNNClassifier(random_state=0).fit(rows[:80], labels[:80])
    assert model.score(rows[80:], labels[80:]) > 0.85
    assert len(model.components_) < 80 and len(model.predictor_.members) == 1


@pytest.mark.parametrize("method", ["predict", "predict_proba", "transform", "explain"])
def test_a_warning_points_at_the_callers_line(method):
    X = np.random.default_rng(0).normal(size=(20, 2))
    model = dm.EvolvedKNNClassifier.from_matrix(np.eye(2)).fit(X, X[:, 0] > 0)
    with pytest.warns(UserWarning, match="same units") as caught:
        getattr(model, method)(1000 * X)
    assert [warning.filename for warning in caught] == [__file__]
