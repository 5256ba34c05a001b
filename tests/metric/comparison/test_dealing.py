import numpy as np
import pandas as pd
import pytest

import deap_metric as dm


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_table_sorted_by_its_number_scores_as_the_unsorted_one(rng, sign):
    X = rng.normal(size=(300, 3))
    y = X @ [2, 1, 0] + rng.normal(size=300)
    order = np.argsort(sign * y)
    as_drawn, in_order = (dm.compare(X[rows], y[rows], "identity") for rows in (..., order))
    assert in_order["identity"].r2 == pytest.approx(as_drawn["identity"].r2, abs=0.04)
    curve = dm.EvolvedFeatureSelector(2, random_state=0).fit(X[order], y[order]).held_out()
    assert curve["low"].iloc[-1] > 0.6


def test_a_running_total_is_not_predicted_by_features_that_drift(rng):
    X, y = rng.normal(size=(300, 4)).cumsum(axis=0), rng.random(300).cumsum()
    result = dm.compare(X, y, "identity")
    assert result["identity"].r2 < 0 < result.order_effect["shuffled"]


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_specimen_measured_three_times_does_not_predict_itself(rng, shuffle):
    X = np.tile(rng.normal(size=(100, 4)), (3, 1))
    y = np.tile(rng.normal(size=100), 3) + rng.normal(0, 0.01, 300)
    result = dm.compare(X, y, "identity", k=1, shuffle=shuffle, random_state=0)
    assert result["identity"].r2 < 0 and len(result.holdout.tested) == 300
    selector = dm.EvolvedFeatureSelector(2, n_neighbors=2, shuffle=shuffle, random_state=0)
    assert selector.fit(X, y).held_out()[["held_out", "training"]].max(axis=None) < 0.2


def test_a_code_for_a_gap_that_only_the_test_set_has_is_filled(rng):
    X = rng.normal(50, 5, size=(200, 3))
    y = X[:, 0] > 50
    coded, empty = X[100:].copy(), X[100:].copy()
    coded[::4, 1], empty[::4, 1] = -999, np.nan
    first, second = (
        dm.compare(X[:100], y[:100], "identity", test=(rows, y[100:])) for rows in (coded, empty)
    )
    assert first["identity"].accuracy == second["identity"].accuracy


def test_rounded_copies_do_not_vouch_for_noise(rng):
    X, y = rng.normal(size=(150, 5)).round(4), np.tile(rng.integers(0, 2, 150), 2)
    X = np.r_[X, X.round(2)]
    assert dm.compare(X, y, "identity")["identity"].accuracy < 0.62
    rounded, exact = (
        dm.EvolvedMetric("diagonal", generations=1, random_state=0).fit(rows, y)
        for rows in (X, np.tile(X[:150], (2, 1)))
    )
    assert rounded.logbook_.select("max") == exact.logbook_.select("max")


def test_test_rows_of_a_training_subject_are_not_scored(rng):
    subjects = np.arange(30).repeat(6)
    X = pd.DataFrame(rng.normal(size=(30, 4))[subjects] + rng.normal(0, 0.05, (180, 4)))
    X, y = X.add_prefix("x"), rng.integers(0, 2, 30)[subjects]
    train = (subjects < 20) & (np.arange(180) % 2 == 0)
    named, test = X.assign(patient=subjects), ~train
    by_column = dm.compare(named[train], y[train], "identity", test=(named[test], y[test]))
    by_argument = dm.compare(
        X[train],
        y[train],
        "identity",
        groups=subjects[train],
        test=(X[test], y[test], subjects[test]),
    )
    by_both = dm.compare(
        named[train], y[train], "identity", groups=subjects[train], test=(named[test], y[test])
    )
    for result in (by_column, by_argument, by_both):
        assert set(subjects[test][result.holdout.tested]) == set(range(20, 30))
        assert "also in training: 60 of 120" in str(result)
        low, high = result["identity"].interval
        assert high - low > 0.4  # Ten subjects, and not 60 rows.
    seen = test & (subjects < 20)
    with pytest.raises(dm.InputError, match='drop the column "patient"'):
        dm.compare(named[train], y[train], "identity", test=(named[seen], y[seen]))
