import multiprocessing
import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.metrics import balanced_accuracy_score, confusion_matrix
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from deap_metric import DiagonalMatrix, FullMatrix, InputError, KNNFitness, SymmetricMatrix

X, Y = make_classification(300, 4, n_redundant=0, weights=[0.8], random_state=0)
MATRICES = np.random.default_rng(0).uniform(-1, 1, (5, 4, 4))


@pytest.mark.parametrize("k", [1, 5])
def test_without_ties_it_is_scikit_learns_cross_validation(k):
    predictions = [cross_val_predict(KNeighborsClassifier(k), X @ M.T, Y, cv=10) for M in MATRICES]
    assert_array_equal(KNNFitness(X, Y, k).hits(MATRICES), (np.array(predictions) == Y).sum(axis=1))
    balanced = KNNFitness(X, Y, k, objective="balanced").scores(MATRICES)
    assert_allclose(balanced, [balanced_accuracy_score(Y, predicted) for predicted in predictions])


@pytest.mark.parametrize("objective", ["hits", "balanced", "margin"])
def test_scores_run_from_guessing_for_the_zero_matrix_to_perfect(objective):
    fitness = KNNFitness(np.c_[Y, X], Y, objective=objective)
    guessing = {"hits": (Y == 0).sum(), "balanced": 0.5, "margin": (Y == 0).mean()}
    assert fitness(np.zeros((1, 5)))[0] == pytest.approx(guessing[objective], abs=0.005)
    assert fitness(np.eye(1, 5))[0] == pytest.approx(fitness.perfect, abs=1e-6)


@pytest.mark.parametrize("cv", [10, "loo"])
@pytest.mark.parametrize("k", [1, 5])
def test_a_discrete_table_rewards_its_useful_feature(k, cv):
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 2, (2000, 4))
    labels = rng.random(2000) < np.where(rows[:, 0], 0.9, 0.1)
    fitness = KNNFitness(rows, labels, k, cv, objective="margin")
    ideal, useless = np.diag([1, 0, 0, 0]), np.diag([0, 1, 1, 1])
    assert fitness.hits([ideal]) == (labels == rows[:, 0]).sum()
    assert fitness(ideal)[0] > 0.88 > 0.55 > fitness(useless)[0]


@pytest.mark.parametrize("matrix", [np.eye(5), np.eye(1, 5), DiagonalMatrix([0, 1, 1, 0, 0])])
def test_twins_are_not_ranked_one_by_one(matrix):
    # Ranking the ten billion pairs of twins would take minutes.
    rows = np.random.default_rng(0).integers(0, 2, (300_000, 5))
    labels = rows[:, 0] ^ (np.arange(300_000) % 10 == 0)
    assert KNNFitness(rows, labels, 5)(matrix)[0] >= 149_000


@pytest.mark.parametrize("cv", [10, "loo", KFold(3), KFold(5, shuffle=True, random_state=0)])
@pytest.mark.parametrize("k", [1, 5])
def test_copies_do_not_vouch_for_each_other(cv, k):
    rng = np.random.default_rng(0)
    noise, labels = rng.normal(size=(200, 5)), rng.integers(0, 2, 200)
    tripled = KNNFitness(np.tile(noise, (3, 1)), np.tile(labels, 3), k, cv)
    assert 0.38 < tripled(np.eye(5))[0] / tripled.perfect < 0.62
    assert not (tripled.neighbours(np.eye(5))[0] == 0).any()
    if np.isscalar(cv):
        assert tripled.hits([np.eye(5)]) == 3 * KNNFitness(noise, labels, k, cv).hits([np.eye(5)])


def test_predictions_are_the_callers_labels_in_the_callers_order():
    names = np.array(["yes", "no"])[Y]
    fitness = KNNFitness(X, names, 5)
    expected = cross_val_predict(KNeighborsClassifier(5), X, names, cv=10)
    assert_array_equal(fitness.predictions([np.eye(4)]), [expected])
    assert_array_equal(fitness.confusion([np.eye(4)]), [confusion_matrix(names, expected)])


@pytest.mark.parametrize(
    "settings", [{"k": 15}, {"objective": "balanced"}, {"objective": "margin", "margin_width": 0.5}]
)
def test_settings_take_effect_when_they_are_set(settings):
    fitness, fresh = KNNFitness(X, Y), KNNFitness(X, Y, **settings)
    fitness.scores(MATRICES)
    for name, value in settings.items():
        setattr(fitness, name, value)
    assert_array_equal(fitness.scores(MATRICES), fresh.scores(MATRICES))
    assert fitness.perfect == fresh.perfect
    with pytest.raises(InputError, match="only 270 neighbours"):
        fitness.k = 280


@pytest.mark.parametrize("k", [1, 4])
def test_ties_do_not_depend_on_row_order(k):
    grid, y, folds = np.round(X), np.arange(300) % 3, np.arange(300) % 7
    order = np.random.default_rng(0).permutation(300)
    shuffled = KNNFitness(grid[order], y[order], k, folds[order])
    assert shuffled(np.eye(4)) == KNNFitness(grid, y, k, folds)(np.eye(4))


def test_a_batch_may_mix_genomes_and_shapes():
    diagonal = DiagonalMatrix(MATRICES[0, 0])
    symmetric, short = SymmetricMatrix(range(10)), FullMatrix.from_matrix(MATRICES[1, :1])
    individuals = [short, diagonal, symmetric, diagonal]
    fitness = KNNFitness(X, Y, objective="margin")
    assert fitness.batch(individuals) == [tuple(fitness.scores([i.matrix])) for i in individuals]
    assert fitness.batch([]) == []
    assert fitness.hits([]).shape == (0,)


def test_rows_that_are_not_scored_still_serve_as_neighbours():
    held_out = np.arange(300) >= 200
    model = KNeighborsClassifier(1).fit(X[:200], Y[:200])
    fitness = KNNFitness(X, Y, cv=held_out, rows=held_out)
    assert fitness(np.eye(4)) == ((model.predict(X[200:]) == Y[200:]).sum(),)
    assert fitness.perfect == 100


def test_a_narrow_margin_approaches_the_share_of_hits():
    narrow = KNNFitness(X, Y, objective="margin", margin_width=0.001)
    assert_allclose(narrow.scores(MATRICES), narrow.hits(MATRICES) / 300, atol=0.004)


def test_a_class_of_one_row_is_always_a_miss_and_a_class_of_two_can_hit():
    assert KNNFitness([[0], [1], [10], [11], [12], [30]], list("aabbbc"))(np.eye(1)) == (5,)


def test_frames_read_only_arrays_and_later_changes_to_the_data():
    data = np.asfortranarray(X)
    expected = KNNFitness(X, Y).hits(MATRICES)
    fitness = KNNFitness(pd.DataFrame(data), pd.Series(Y).map({0: "no", 1: "yes"}))
    data[:] = 0
    frozen = MATRICES.copy()
    frozen.flags.writeable = False
    assert_array_equal(pickle.loads(pickle.dumps(fitness)).hits(frozen), expected)


def test_threads_may_share_one_fitness():
    fitness = KNNFitness(X, Y, objective="margin", n_jobs=2)
    batches = [MATRICES[:, : 1 + index % 4] for index in range(40)]
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(
            list(pool.map(fitness.scores, batches)), list(map(fitness.scores, batches))
        )


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_threads_after_its_parent_did():
    fitness, matrices = KNNFitness(X, Y, n_jobs=2), MATRICES.repeat(20, axis=0)
    expected = fitness.hits(matrices)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fitness.hits, [matrices]).get(60), expected)


@pytest.mark.parametrize("shape", [(30_000, 3), (40, 10_000)])
def test_memory_is_linear_in_rows_and_in_the_genes_of_a_diagonal(shape):
    data = np.random.default_rng(0).normal(size=shape)
    KNNFitness(X, Y)(np.eye(4))
    tracemalloc.start()
    KNNFitness(data, data[:, 0] > 0, n_jobs=1)(DiagonalMatrix(np.ones(shape[1])))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * data.nbytes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.where(X[7, 2] == X, np.nan, X)}, r"X\[7, 2\] is nan"),
        ({"X": np.where(X[0, 0] == X, np.inf, X)}, r"X\[0, 0\] is inf"),
        ({"X": X[:, 0]}, r"shape \(300,\)"),
        ({"X": X[:, :0]}, r"shape \(300, 0\)"),
        ({"X": [["a"]] * 300}, "real numbers"),
        ({"X": X * 1j}, "real numbers"),
        ({"y": Y[1:]}, "each of the 300 rows"),
        ({"y": Y * 0}, "one class"),
        ({"y": np.where(Y, np.nan, 0)}, "NaN"),
        ({"y": ["a", "b", None] * 100}, "missing"),
        ({"k": 0}, "k is 0"),
        ({"k": 271}, "only 270 neighbours"),
        ({"objective": "auc"}, "hits, balanced, margin"),
        ({"device": "tpu"}, "cpu, cuda"),
        ({"rows": [300]}, "rows"),
        ({"margin_width": 0}, "margin_width"),
    ],
)
def test_bad_data_and_settings_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        KNNFitness(**{"X": X, "y": Y, **change})


@pytest.mark.parametrize(
    ("matrices", "message"),
    [(np.eye(4), r"\(p, r, 4\)"), ([np.eye(3)], r"\(p, r, 4\)"), ([np.eye(4) * np.nan], "NaN")],
)
def test_bad_matrices_are_refused(matrices, message):
    with pytest.raises(InputError, match=message):
        KNNFitness(X, Y).hits(matrices)
