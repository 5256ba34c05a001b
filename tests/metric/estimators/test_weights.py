import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.metrics import fbeta_score, recall_score

import deap_metric as dm
from tests import reference

X, y = make_classification(1600, 6, weights=[0.9], class_sep=0.6, flip_y=0.03, random_state=0)
TRAIN, TEST = slice(600), slice(600, None)


def fit(options, **fit_options):
    model = dm.EvolvedKNNClassifier(generations=1, random_state=0, **options)
    return model.fit(X[TRAIN], y[TRAIN], **fit_options)


@pytest.mark.parametrize("vote", [{}, {"n_neighbors": 15}])
def test_class_weights_find_more_of_a_rare_class(vote):
    plain, balanced, heavy = (
        recall_score(y[TEST], fit(vote | {"class_weight": weight}).predict(X[TEST]))
        for weight in (None, "balanced", {0: 1, 1: 100})
    )
    assert plain + 0.1 < balanced <= heavy


def test_class_weights_are_sample_weights():
    by_class = fit({"class_weight": {0: 1, 1: 4}})
    by_row = fit({}, sample_weight=1.0 + 3 * y[TRAIN])
    np.testing.assert_array_equal(by_class.predict_proba(X), by_row.predict_proba(X))


def test_a_weight_multiplies_a_rows_vote():
    weights = np.random.default_rng(0).integers(1, 5, 600) * 1.0
    model = fit({"n_neighbors": 5, "weights": "uniform"}, sample_weight=weights)
    expected = reference.shares(X[TRAIN], y[TRAIN], X[-40:], 5, model.components_, weights)
    np.testing.assert_allclose(model.predict_proba(X[-40:]), expected)


@pytest.mark.parametrize("genome", ["auto", "diagonal"])
def test_rows_of_weight_zero_teach_nothing(genome):
    rows = np.random.default_rng(0).normal(size=(600, 3))
    trusted = np.arange(600) % 3 == 0
    labels = np.where(trusted, rows[:, 0] > 0, rows[:, 1] > 0)
    model = dm.EvolvedKNNClassifier(genome, generations=3, random_state=0)
    model.fit(rows, labels, sample_weight=trusted)
    assert model.score(rows, rows[:, 0] > 0) > 0.88


@pytest.mark.parametrize("weights", [-np.ones(600), np.zeros(600), np.ones(5), [np.nan] * 600])
def test_bad_sample_weights_are_named(weights):
    with pytest.raises(dm.InputError, match="sample_weight"):
        fit({}, sample_weight=weights)


@pytest.mark.parametrize("weight", ["even", {0: -1, 1: 1}, {"a": 1}, 3])
def test_bad_class_weights_are_named(weight):
    with pytest.raises(dm.InputError, match="class_weight"):
        fit({"class_weight": weight})


@pytest.mark.parametrize("genome", ["auto", "diagonal"])
@pytest.mark.parametrize("objective", ["f1", "mcc", "kappa", [[0, 1], [10, 0]], "function"])
def test_every_kind_of_objective_drives_the_estimator(genome, objective):
    def f2(truth, predicted):
        return fbeta_score(truth, predicted, beta=2, pos_label="rare")

    labels = np.where(y, "rare", "common")
    model = dm.EvolvedKNNClassifier(genome, generations=1, population_size=4, random_state=0)
    model.set_params(objective=f2 if objective == "function" else objective)
    model.fit(X[TRAIN], labels[TRAIN])
    best = model.logbook_[-1]["best"]
    assert -1 < best < 0 if isinstance(objective, list) else 0 < best < 1
    assert f2(labels[TEST], model.predict(X[TEST])) > 0.15
