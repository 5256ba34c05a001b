import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import deap_metric as dm

X, y = make_friedman1(1400, 12, noise=1.0, random_state=0)
TRAIN, TEST = slice(400), slice(400, None)


def regressor(*arguments, **options):
    return dm.EvolvedKNNRegressor(*arguments, **{"generations": 1, "random_state": 0} | options)


@pytest.mark.parametrize("objective", ["r2", "mae"])
def test_a_metric_for_numbers_beats_the_euclidean_and_finds_the_useful_features(objective):
    metric = dm.EvolvedMetric(objective=objective, random_state=0)
    ours, plain = (
        make_pipeline(step, KNeighborsRegressor()).fit(X[TRAIN], y[TRAIN]).score(X[TEST], y[TEST])
        for step in (metric, StandardScaler())
    )
    assert ours > plain + 0.2
    assert metric.feature_importances_[:5].sum() > 0.85


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_with_a_given_k_it_is_scikit_learns_knn_on_the_transformed_rows(weights):
    model = regressor(n_neighbors=5, weights=weights).fit(X[TRAIN], y[TRAIN])
    reference = KNeighborsRegressor(5, weights=weights).fit(model.transform(X[TRAIN]), y[TRAIN])
    np.testing.assert_allclose(model.predict(X[TEST]), reference.predict(model.transform(X[TEST])))


@pytest.mark.parametrize("options", [{}, {"n_neighbors": 5}, {"genome": "diagonal"}])
def test_intervals_hold_about_the_share_that_was_asked_for(options):
    model = regressor(**options).fit(X[TRAIN], y[TRAIN])
    for coverage in (0.5, 0.9):
        low, high = model.predict_interval(X[TEST], coverage).T
        assert np.mean((low <= y[TEST]) & (y[TEST] <= high)) == pytest.approx(coverage, abs=0.09)
    with pytest.raises(dm.InputError, match="coverage"):
        model.predict_interval(X, 90)


def test_the_targets_unit_does_not_matter():
    small, large = (regressor(n_neighbors=3).fit(X[TRAIN], y[TRAIN] * c) for c in (2**-30, 2**30))
    np.testing.assert_allclose(small.predict(X[TEST]) * 2**60, large.predict(X[TEST]))


def test_a_constant_target_is_predicted():
    np.testing.assert_allclose(regressor().fit(X[:30], np.full(30, 7)).predict(X[30:40]), 7)


def test_it_saves_and_loads_whole(tmp_path):
    frame = pd.DataFrame(X[:120]).add_prefix("x").assign(kind=list("abc") * 40)
    for model in (regressor(), regressor(n_neighbors=3)):
        dm.save(model.fit(frame, y[:120]), tmp_path / "model.json")
        loaded = dm.load(tmp_path / "model.json")
        np.testing.assert_array_equal(loaded.predict_interval(frame), model.predict_interval(frame))
        pd.testing.assert_frame_equal(loaded.explain(frame[:3]), model.explain(frame[:3]))


@pytest.mark.parametrize("kind", [dm.EvolvedKNNClassifier, dm.EvolvedMetric])
@pytest.mark.parametrize("stresses", [y, np.round(y * 40).astype(int)])
def test_a_target_of_measurements_points_to_the_regressor(kind, stresses):
    with pytest.raises(dm.InputError, match="EvolvedKNNRegressor"):
        kind().fit(X, stresses)


def test_an_objective_for_classes_is_refused():
    with pytest.raises(dm.InputError, match="objective"):
        regressor(objective="mcc").fit(X, y)


def test_shares_add_up_to_the_prediction_with_a_small_ridge_and_a_far_offset():
    rng = np.random.default_rng(3)
    rows = rng.normal(size=(850, 6))
    dates = 1.7e9 + np.sin(2 * rows[:, 0]) + rows[:, 1] * rows[:, 2] + rng.normal(0, 0.2, 850)
    model = dm.EvolvedKNNRegressor(random_state=0).fit(rows[:800], dates[:800])
    behind = model.explain(rows[800:])
    sums = (behind["share"] * behind["target"]).groupby(behind["row"]).sum()
    np.testing.assert_allclose(sums, model.predict(rows[800:]), rtol=0, atol=2e-3 * dates.std())


def test_rows_repeated_with_a_blank_cell_do_not_narrow_the_intervals():
    rng = np.random.default_rng(0)
    rows, noise = rng.normal(size=(500, 6)), rng.normal(size=500)
    repeated = np.r_[rows[:200], np.c_[np.full(200, np.nan), rows[:200, 1:]]]
    order = rng.permutation(400)
    model = regressor().fit(repeated[order], np.tile(noise[:200], 2)[order])
    lower, upper = model.predict_interval(rows[200:], 0.9).T
    assert np.mean((lower <= noise[200:]) & (noise[200:] <= upper)) > 0.82
