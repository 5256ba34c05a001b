import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.datasets import make_classification, make_regression
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

from deap_metric import InputError, KNNFitness

X, CODES = make_classification(
    200, 5, n_informative=3, n_classes=3, weights=[0.6, 0.3], random_state=0
)
Y = np.array(["oak", "elm", "ash"])[CODES]
ROWS, NUMBERS = make_regression(200, 5, noise=20, random_state=0)
MATRICES = np.r_[np.random.default_rng(0).uniform(-1, 1, (3, 2, 5)), np.zeros((1, 2, 5))]
WEIGHTS = np.random.default_rng(0).integers(0, 4, 200) / 3
COSTS = np.array([[0, 5, 9], [1, 0, 2], [3, 1, 0.5]])


def negated_cost(truth, predicted, sample_weight):
    counts = metrics.confusion_matrix(truth, predicted, sample_weight=sample_weight)
    return -(counts * COSTS).sum() / counts.sum()


def negated_mae(truth, predicted, sample_weight):
    return -metrics.mean_absolute_error(truth, predicted, sample_weight=sample_weight)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("k", [1, 4])
@pytest.mark.parametrize(
    ("data", "objective", "peer"),
    [
        ((X, Y), "f1", partial(metrics.f1_score, average="macro")),
        ((X, Y), "mcc", metrics.matthews_corrcoef),
        ((X, Y), "kappa", metrics.cohen_kappa_score),
        ((X, Y), COSTS, negated_cost),
        ((X, Y), COSTS.tolist(), negated_cost),
        ((X, Y), metrics.accuracy_score, metrics.accuracy_score),
        ((ROWS, NUMBERS), "r2", metrics.r2_score),
        ((ROWS, NUMBERS), "mae", negated_mae),
        ((ROWS, NUMBERS), metrics.explained_variance_score, metrics.explained_variance_score),
    ],
)
def test_scores_are_scikit_learns_on_the_predictions(data, objective, peer, k, weights):
    fitness = KNNFitness(*data, k, objective=objective, sample_weight=weights)
    expected = [peer(data[1], row, sample_weight=weights) for row in fitness.predictions(MATRICES)]
    assert_allclose(fitness.scores(MATRICES), expected, atol=1e-12)
    assert fitness.perfect == pytest.approx(peer(data[1], data[1], sample_weight=weights))


def test_weights_count_in_hits_and_in_the_balanced_score():
    fitness = KNNFitness(X, Y, objective=("hits", "balanced"), sample_weight=WEIGHTS)
    predicted = fitness.predictions(MATRICES)[0]
    balanced = metrics.balanced_accuracy_score(Y, predicted, sample_weight=WEIGHTS)
    assert fitness(MATRICES[0]) == pytest.approx((WEIGHTS @ (predicted == Y), balanced))


def test_numbers_are_predicted_as_by_scikit_learn():
    expected = cross_val_predict(KNeighborsRegressor(5), ROWS, NUMBERS, cv=10)
    assert_allclose(
        KNNFitness(ROWS, NUMBERS, 5, objective="r2").predictions([np.eye(5)])[0], expected
    )


def test_several_objectives_give_what_each_gives_alone_and_pickle():
    objectives = ["mcc", "margin", COSTS, metrics.accuracy_score, "hits", "margin"]
    fitness = KNNFitness(X, Y, 3, objective=objectives)
    alone = [KNNFitness(X, Y, 3, objective=one) for one in objectives]
    expected = np.transpose([one.scores(MATRICES) for one in alone])
    assert_array_equal(fitness.scores(MATRICES), expected)
    assert_array_equal(pickle.loads(pickle.dumps(fitness)).batch(MATRICES), expected)
    assert fitness.perfect == tuple(one.perfect for one in alone)


def test_a_function_sees_the_callers_labels_and_a_frame_of_costs_is_read_by_label():
    recall = partial(metrics.recall_score, labels=["ash"], average="macro")
    counts = KNNFitness(X, Y).confusion(MATRICES)
    assert_allclose(
        KNNFitness(X, Y, objective=recall).scores(MATRICES), counts[:, 0, 0] / (Y == "ash").sum()
    )
    frame = pd.DataFrame(COSTS, *[["ash", "elm", "oak"]] * 2).iloc[::-1, [1, 0, 2]]
    assert KNNFitness(X, Y, objective=frame)(np.eye(5)) == KNNFitness(X, Y, objective=COSTS)(
        np.eye(5)
    )


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (Y, {"objective": np.eye(2)}, "3 × 3 finite"),
        (Y, {"objective": []}, "3 × 3 finite"),
        (Y, {"objective": lambda truth, predicted: np.nan}, "returned nan"),
        (Y, {"objective": metrics.confusion_matrix}, "one number"),
        (Y, {"objective": lambda truth, predicted: 1, "sample_weight": WEIGHTS}, "sample_weight"),
        (Y, {"objective": "r2"}, "real numbers"),
        (NUMBERS, {}, 'objective="r2"'),
        (NUMBERS, {"objective": ["r2", "f1"]}, "Choose from r2, mae"),
    ],
)
def test_objectives_that_do_not_fit_are_refused(y, options, message):
    with pytest.raises(InputError, match=message):
        KNNFitness(X, y, **options)(np.eye(5))
