import pickle
import random

import numpy as np
import pytest
from deap import algorithms
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.datasets import load_wine, make_friedman1
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_score

import deap_metric as dm
from deap_metric.metric.search.committee import Committee, make_committee_toolbox, model
from deap_metric.metric.search.committee.blending import blend


def noisy_classes(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 5))
    chances = expit(2 * X[:, 0] - 2 * X[:, 1] * X[:, 2])
    return X, (rng.random(rows) < chances).astype(int), chances


def rebuilt(fitted, rows, values):
    """Sum share × value over each row's whole explanation."""
    told = fitted.explain(rows)
    assert_allclose(told.groupby("row")["share"].sum(), 1, atol=1e-4)
    return (told["share"] * values(told["target"])).groupby(told["row"]).sum().to_numpy()


@pytest.mark.parametrize("cell_size", [2048, 100])
def test_the_shares_rebuild_the_probabilities(cell_size, monkeypatch):
    monkeypatch.setattr(model, "CELL_SIZE", cell_size)
    X, y, _ = noisy_classes(340)
    X = X[:, :3].round()  # So that many rows are twins.
    weights = np.random.default_rng(0).choice([0, 1, 3], 300)
    fitted = dm.EvolvedKNNClassifier(random_state=0).fit(X[:300], y[:300], sample_weight=weights)
    assert isinstance(fitted.predictor_, Committee)
    votes = np.column_stack([rebuilt(fitted, X[300:], lambda t, c=c: t == c) for c in (0, 1)])
    expected = softmax(fitted.predictor_.sharpness * votes, axis=1)
    assert_allclose(fitted.predict_proba(X[300:]), expected, atol=1e-3)
    assert weights[fitted.explain(X[300:])["neighbour"]].all()


@pytest.mark.parametrize("cell_size", [2048, 100])
def test_the_shares_rebuild_the_numbers(cell_size, monkeypatch):
    monkeypatch.setattr(model, "CELL_SIZE", cell_size)
    X, y = make_friedman1(340, noise=1, random_state=0)
    fitted = dm.EvolvedKNNRegressor(random_state=0).fit(X[:300], y[:300])
    assert_allclose(fitted.predict(X[300:]), rebuilt(fitted, X[300:], lambda t: t), atol=0.01)
    assert fitted.score(X[300:], y[300:]) > 0.8


def test_probabilities_are_near_the_true_chances():
    X, y, chances = noisy_classes(2800)
    found = dm.EvolvedKNNClassifier(random_state=0).fit(X[:800], y[:800]).predict_proba(X[800:])
    assert log_loss(y[800:], found) < log_loss(y[800:], chances[800:]) + 0.04


def test_noise_gets_the_base_rate():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(900, 6)), rng.random(900) < 0.3
    found = dm.EvolvedKNNClassifier(random_state=0).fit(X[:500], y[:500]).predict_proba(X[500:])
    assert np.abs(found[:, 1] - 0.3).mean() < 0.09  # Raw votes of 5-NN stray by about 0.16.


def test_a_threshold_on_a_skewed_feature_among_noise_is_found():
    X = np.random.default_rng(0).lognormal(0, 2, (1500, 12))
    y = (X[:, 0] > 3) & (X[:, 1] < 5)
    fitted = dm.EvolvedKNNClassifier(random_state=0).fit(X[:600], y[:600])
    assert fitted.score(X[600:], y[600:]) > 0.98


def test_rows_of_very_different_sizes_get_the_plain_vote_s_accuracy():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 900)
    shapes = 1 + rng.normal(0, 0.02, (900, 8)) + np.outer(y - 0.5, np.linspace(-0.1, 0.1, 8))
    X = shapes * 10 ** rng.uniform(0, 5, (900, 1))
    scores = [
        dm.EvolvedKNNClassifier(n_neighbors=k, random_state=0)
        .fit(X[:500], y[:500])
        .score(X[500:], y[500:])
        for k in ("auto", 3)
    ]
    assert scores[0] > scores[1] - 0.02


def test_intervals_cover_and_widen_with_the_noise():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (2800, 3))
    y = 5 * X[:, 0] + rng.normal(0, 0.1 + X[:, 0])
    low, high = (
        dm.EvolvedKNNRegressor(random_state=0).fit(X[:800], y[:800]).predict_interval(X[800:]).T
    )
    assert 0.86 < np.mean((low <= y[800:]) & (y[800:] <= high)) < 0.94
    widths, noisy = high - low, X[800:, 0] > 0.5
    assert widths[noisy].mean() > 1.4 * widths[~noisy].mean()


def test_groups_that_share_a_label_and_an_offset_earn_no_confidence():
    rng = np.random.default_rng(0)
    groups = np.arange(1200) // 12
    X = rng.normal(size=(100, 4))[groups] + rng.normal(0, 0.05, (1200, 4))
    y = rng.integers(0, 2, 100)[groups]
    fitted = dm.EvolvedKNNClassifier(random_state=0).fit(X[:720], y[:720], groups=groups[:720])
    assert log_loss(y[720:], fitted.predict_proba(X[720:])) < 0.8


def test_threads_batches_files_and_a_resume_change_nothing(tmp_path):
    X, y = make_friedman1(240, random_state=0)
    first = dm.EvolvedKNNRegressor(n_jobs=1, random_state=0).fit(X[:200], y[:200])
    expected = first.predict_interval(X[200:])
    dm.save(first, tmp_path / "model.json")
    others = [dm.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(first))]
    for _ in range(2):
        again = dm.EvolvedKNNRegressor(n_jobs=3, checkpoint=tmp_path / "search", random_state=0)
        others.append(again.fit(X[:200], y[:200]))
    for other in others:
        assert_array_equal(other.predict_interval(X[200:]), expected)
    assert_allclose(first.predict_interval(X[200:201]), expected[:1], rtol=1e-9)


def test_kneighbors_and_explanations_give_the_same_distances():
    X, y = load_wine(return_X_y=True)
    fitted = dm.EvolvedKNNClassifier(random_state=0).fit(X[::2], y[::2])
    distances, found = fitted.kneighbors(X[1:2], 4)
    told = fitted.explain(X[1:2]).nsmallest(4, "distance")
    assert told["neighbour"].tolist() == found[0].tolist()
    assert_allclose(told["distance"], distances[0], rtol=1e-5)


def test_the_toolbox_runs_in_deap_s_own_loop():
    X, y = load_wine(return_X_y=True)
    random.seed(0)
    toolbox = make_committee_toolbox(X[::2], y[::2])
    population, _ = algorithms.eaMuPlusLambda(
        toolbox.population(n=4), toolbox, 4, 3, cxpb=0.2, mutpb=0.8, ngen=2, verbose=False
    )
    assert np.mean(toolbox.committee(population).predict(X[1::2]).argmax(axis=1) == y[1::2]) > 0.9


def test_an_interrupted_search_resumes_to_the_unbroken_result(tmp_path):
    X, y = load_wine(return_X_y=True)
    toolbox, options = make_committee_toolbox(X, y), {"population_size": 2, "random_state": 0}
    dm.evolve(toolbox, 1, checkpoint=tmp_path / "run", **options)
    resumed = dm.evolve(toolbox, 7, checkpoint=tmp_path / "run", **options)
    assert resumed.population == dm.evolve(toolbox, 7, **options).population
    assert len(resumed.population) < 2 + 7 * 2


def test_members_that_vote_alike_for_every_row_get_no_share():
    rng = np.random.default_rng(0)
    targets = np.eye(2)[np.arange(240) % 2]
    good = targets + rng.normal(0, 0.1, (3, 240, 1)) * [1, -1]
    idle = 0.5 + rng.normal(0, 0.002, (7, 240, 1)) * [1, -1]
    shares, sharpness = blend(np.concatenate([good, idle]), targets, np.ones(240))
    assert shares[:3].sum() == pytest.approx(1)
    assert sharpness < 20


def test_a_narrow_signal_is_kept_though_bent_curves_lose_it():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, [1, 1, *[100] * 6], (300, 8))
    y = X[:, 0] < X[:, 1]
    X = X @ np.linalg.qr(rng.normal(size=(8, 8))).Q
    assert cross_val_score(dm.EvolvedKNNClassifier(random_state=0), X, y).min() > 0.9


def held_by_intervals(X, y, new_X, new_y):
    low, high = dm.EvolvedKNNRegressor(random_state=0).fit(X, y).predict_interval(new_X).T
    return np.mean((low <= new_y) & (new_y <= high)), np.mean(high - low)


def test_replicates_do_not_narrow_the_intervals():
    X, y = make_friedman1(1200, noise=2, random_state=0)
    measured = np.tile(y[:200], 3) + np.random.default_rng(0).normal(0, 0.01, 600)
    held, _ = held_by_intervals(np.tile(X[:200], (3, 1)), measured, X[200:], y[200:])
    assert 0.84 < held < 0.97


def test_rows_sorted_by_their_number_give_the_same_intervals():
    X, y = make_friedman1(1300, noise=1, random_state=0)
    orders = np.arange(300), np.argsort(y[:300])
    plain, in_order = (held_by_intervals(X[at], y[at], X[300:], y[300:]) for at in orders)
    assert in_order == pytest.approx(plain, rel=0.15)


def test_weights_that_decay_to_almost_nothing_leave_sound_intervals():
    X, y = make_friedman1(120, random_state=0)
    fitted = dm.EvolvedKNNRegressor(random_state=0)
    fitted.fit(X, y, sample_weight=np.r_[np.ones(119), 1e-50])
    assert np.isfinite(fitted.predict_interval(X)).all()


def test_a_row_of_weight_zero_is_nobody_s_neighbour():
    X, y, _ = noisy_classes(100)
    fitted = dm.EvolvedKNNClassifier(random_state=0).fit(X, y, sample_weight=np.arange(100) % 2)
    assert (fitted.kneighbors(X, return_distance=False) % 2).all()


def test_a_shuffling_splitter_gives_noise_no_confidence():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 60)), rng.integers(0, 2, 400)
    cv = KFold(4, shuffle=True, random_state=np.random.RandomState(0))  # Other folds each time.
    fitted = dm.EvolvedKNNClassifier(cv=cv, random_state=0).fit(X[:120], y[:120])
    assert log_loss(y[120:], fitted.predict_proba(X[120:])) < 0.8


def test_a_tiny_first_fold_does_not_stand_for_a_long_table():
    X, y = make_friedman1(3100, 5, random_state=0)
    trials = make_committee_toolbox(X, y, cv=np.arange(3100) > 0).evaluate.func
    assert len(trials.tried) == 3100
