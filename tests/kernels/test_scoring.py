import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from deap_metric import DiagonalMatrix, KNNFitness
from deap_metric import parallel as threads
from deap_metric.kernels.knn import coarse, memory, scoring, stages, sweep
from tests import reference


def assert_exact(X, y, folds, matrices, k):
    fitness, classes = KNNFitness(X, y, k, folds), np.eye(y.max() + 1, dtype=int)
    hits = [reference.cross_hits(X, y, folds, k, matrix).sum() for matrix in matrices]
    predictions = [reference.cross_predict(X, y, folds, k, matrix) for matrix in matrices]
    assert_array_equal(fitness.hits(matrices), hits)
    assert_array_equal(fitness.predictions(matrices), predictions)
    assert_array_equal(fitness.confusion(matrices), classes[y].T @ classes[predictions])


@pytest.mark.parametrize("k", [1, 3, 4, 7])
def test_hits_predictions_and_confusions_equal_the_reference(case, kind, k):
    for seed in range(6):
        rng = np.random.default_rng([seed, k, len(kind)])
        shape = rng.integers(16, 110), rng.choice([1, 2, 3, 5, 19]), rng.integers(2, 5)
        X, y, folds, matrices = case(kind, rng, *shape)
        assert_exact(X, y, folds, matrices[seed % 2 :: 2], k)


@pytest.mark.parametrize("k", [1, 10])
def test_brier_scores_equal_the_reference(case, kind, k):
    X, y, _, matrices = case(kind, k, 90, 3, 3)
    folds, expected = np.arange(90) % 4, np.zeros(len(matrices))
    for (index, matrix), fold in itertools.product(enumerate(matrices), range(4)):
        held = folds == fold
        shares = reference.shares(X[~held], y[~held], X[held], k, matrix)
        expected[index] -= np.square(shares - np.eye(3)[y[held]]).sum() / 90
    assert_allclose(KNNFitness(X, y, k, folds, objective="brier").scores(matrices), expected)


@pytest.mark.parametrize("k", [1, 3, 6])
def test_means_equal_the_reference(case, kind, k):
    for seed in range(4):
        X, y, folds, matrices = case(kind, [seed, k], 30 + 25 * seed, 1 + 2 * seed, 2)
        numbers = y + np.random.default_rng(seed).normal(size=len(y))
        expected = [reference.cross_predict(X, numbers, folds, k, matrix) for matrix in matrices]
        found = KNNFitness(X, numbers, k, folds, objective="r2").predictions(matrices)
        assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("kind", ["normal", "grid", "binary"])
def test_diagonals_with_few_features_score_as_their_full_matrices(case, kind):
    X, y, folds, _ = case(kind, 0, 300, 40, 3)
    masks = np.random.default_rng(0).random((9, 40)) < np.linspace(0, 1, 9)[:, None] ** 2
    fitness = KNNFitness(X, y, 3, folds, objective=["hits", "margin"])
    together = fitness.batch([DiagonalMatrix(mask) for mask in masks])
    assert together == [fitness(DiagonalMatrix(mask)) for mask in masks]
    assert_allclose(together, fitness.scores([np.diag(mask) for mask in masks]), atol=1e-3)
    assert together[2][0] == reference.cross_hits(X, y, folds, 3, masks[2]).sum()


@pytest.mark.parametrize("k", [1, 4])
def test_neighbours_equal_the_reference(case, kind, k):
    X, y, folds, matrices = case(kind, k, 90, 3, 2)
    for matrix in matrices:
        lengths = np.array([reference.squares(X, row, matrix) for row in X])
        lengths[folds[:, None] == folds] = np.inf
        distances, rows = KNNFitness(X, y, k, folds).neighbours(matrix)
        assert_array_equal(rows, np.argsort(lengths, kind="stable")[:, :k])
        assert_allclose(distances, np.sort(lengths)[:, :k] ** 0.5, rtol=1e-6)


@pytest.mark.parametrize("sizes", [(200, 150, 3, 1, 90), (37, 64, 41)])
def test_one_neighbour_among_large_classes_of_uneven_size(case, kind, sizes):
    X, _, folds, matrices = case(kind, 0, sum(sizes), 4, 2)
    assert_exact(X, np.repeat(range(len(sizes)), sizes), folds, matrices[[4]], 1)


@pytest.mark.parametrize("k", [1, 4, 7])
def test_margins_follow_the_formula(case, kind, k):
    X, y, folds, matrices = case(kind, k, 120, 2 + k, 3)
    expected = [reference.margin(X, y, folds, k, matrix) for matrix in matrices]
    assert_allclose(
        KNNFitness(X, y, k, folds, objective="margin").scores(matrices), expected, atol=1e-3
    )


@pytest.mark.parametrize("kind", ["normal", "grid", "outliers"])
@pytest.mark.parametrize("k", [1, 3])
def test_long_narrow_tables_are_pruned_without_loss(case, kind, k):
    X, y, folds, matrices = case(kind, 1, 1800, 2, 2)
    assert_exact(X, y, folds, matrices[4:5], k)
    margin = KNNFitness(X, y, k, folds, objective="margin").scores(matrices[4:5])
    assert_allclose(margin, reference.margin(X, y, folds, k, matrices[4]), atol=1e-3)


@pytest.mark.parametrize("k", [1, 4])
@pytest.mark.parametrize(("features", "decades"), [(1, 4), (6, 4), (6, 40), (40, 3)])
def test_rows_of_every_size_are_judged_by_their_directions(case, monkeypatch, k, features, decades):
    X, y, folds, matrices = case("normal", decades, 200, features, 3)
    X *= 10 ** np.random.default_rng(0).uniform(0, decades, (200, 1))
    X[:3], X[3:9] = 0, X[9:15] * 2
    coded, run = [], stages.run_stages

    def record(table, rule, memory, *job):
        finished = run(table, rule, memory, *job)
        coded.append(memory[0].cloud.directions[0])
        return finished

    monkeypatch.setattr(stages, "run_stages", record)
    assert_exact(X, y, folds, matrices[[0, 4]], k)
    margin = KNNFitness(X, y, k, folds, objective="margin").scores(matrices[4:5])
    assert_allclose(margin, reference.margin(X, y, folds, k, matrices[4]), atol=1e-3)
    assert all(coded)


@pytest.mark.parametrize("k", [15, 17, 40])
@pytest.mark.parametrize("kind", ["normal", "grid"])
def test_lists_longer_than_a_vector(case, kind, k):
    X, y, folds, matrices = case(kind, 0, 150, 3, 3)
    assert_exact(X, y, folds, matrices[[0, 4]], k)


@pytest.mark.parametrize("k", [1, 4])
def test_scoring_some_rows_gives_those_rows_predictions(case, kind, k):
    X, y, folds, matrices = case(kind, 0, 700, 5, 3)
    some = np.arange(700) % 9 == 0
    expected = KNNFitness(X, y, k, folds).predictions(matrices)[:, some]
    assert_array_equal(KNNFitness(X, y, k, folds, rows=some).predictions(matrices), expected)


@pytest.mark.parametrize("rank", [1, 5, 300])
def test_wide_tables_and_matrices_of_any_height(case, rank):
    X, y, folds, _ = case("normal", 2, 70, 150, 3)
    assert_exact(X, y, folds, np.random.default_rng(0).normal(size=(1, rank, 150)), 1)


@pytest.mark.parametrize("k", [1, 3])
def test_many_classes_of_one_or_two_rows(case, k):
    X, y, folds, matrices = case("grid", 3, 60, 3, 40)
    assert_exact(X, y, folds, matrices[[0, 4]], k)


@pytest.mark.parametrize("exponent", [-1000, -600, 600, 1000])
def test_scales_whose_squares_leave_float64_change_nothing(case, exponent):
    X, y, folds, matrices = case("grid", 4, 80, 4, 2)
    expected = KNNFitness(X, y, cv=folds).hits(matrices)
    scales = np.ldexp(1.0, [exponent, -exponent, 0, exponent])
    assert_array_equal(KNNFitness(X * scales, y, cv=folds).hits(matrices / scales), expected)
    assert_array_equal(KNNFitness(X * scales[0], y, cv=folds).hits(matrices * scales[0]), expected)


@pytest.mark.parametrize("objective", ["hits", "margin", "r2"])
@pytest.mark.parametrize(
    ("kind", "k", "features"),
    [*(("heavy tails", *shape) for shape in [(1, 2), (1, 9), (2, 3), (4, 9)]), ("sizes", 3, 4)],
)
def test_same_bits_for_any_threads_batch_and_task_size(
    case, monkeypatch, objective, kind, k, features
):
    X, y, folds, matrices = case(kind, 5, 1500, features, 3)
    y = y + np.sin(X[:, 0]) if objective == "r2" else y
    expected = KNNFitness(X, y, k, folds, objective=objective, n_jobs=1).scores(matrices)
    for n_jobs, most_work in (2, 4e9), (3, 3e6), (8, 1):
        for module in scoring, threads:
            monkeypatch.setattr(module, "MOST_WORK", most_work)
        fitness = KNNFitness(X, y, k, folds, objective=objective, n_jobs=n_jobs)
        assert_array_equal(fitness.scores(matrices[::-1]), expected[::-1])
        assert_array_equal(fitness.scores(matrices[4:5]), expected[4:5])


def test_a_processor_without_vector_extensions_counts_the_same(rerun):
    selection = "((equal_the_reference or sweep) and (grid or outliers)) or (narrow and normal)"
    run = rerun(selection, NUMBA_CPU_NAME="generic")
    assert run.returncode == 0, run.stdout


def test_settling_that_outlasts_one_call_is_resumed(case):
    X, y, _, _ = case("normal", 6, 330, 150, 2)
    # Beside this value float32 tells no rows apart, so every pair is measured in float64.
    X[0, 0] = 1e60
    matrices = np.random.default_rng(0).normal(size=(1, 150, 150))
    hits = KNNFitness(X, y, cv="loo", n_jobs=1).hits(matrices)[0]
    expected = reference.cross_hits(X @ matrices[0].T, y, np.arange(330), 1)[1:].sum()
    assert expected <= hits <= expected + 1


@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize(
    ("features", "classes", "patience"), [(1, 2, 10**6), (7, 3, 10**6), (20, 5, 10**6), (5, 2, 1)]
)
def test_a_sweep_gives_the_verdicts_of_the_other_scans(
    case, kind, monkeypatch, k, features, classes, patience
):
    X, y, folds, matrices = case(kind, [k, features], 600, features, classes)
    options = {"objective": ["hits", "brier"], "rows": np.arange(600) % 5 > 1 - k, "n_jobs": 1}
    plain = KNNFitness(X, y, k, folds, **options)
    scores, predictions = plain.scores(matrices), plain.predictions(matrices)
    for name in "_SWEEP_PANELS", "_SWEEP_PANELS_FOR_LISTS", "_SWEEP_ROWS_PER_FEATURE":
        monkeypatch.setattr(memory, name, 0)
    monkeypatch.setattr(coarse, "_LEAST_AXES", 6)  # Bytes are then tried on any processor.
    monkeypatch.setattr(sweep, "_TILE_CYCLES", patience)  # With little, a sweep gives up halfway.
    swept = KNNFitness(X, y, k, folds, **options)
    assert_array_equal(swept.scores(matrices), scores)
    assert_array_equal(swept.predictions(matrices), predictions)


@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("diagonal", [False, True])
def test_a_long_table_is_swept_and_equals_scikit_learn(case, monkeypatch, k, diagonal):
    finished, run = [], stages.run_sweep
    monkeypatch.setattr(
        stages, "run_sweep", lambda *job: finished.append(run(*job)) or finished[-1]
    )
    X, y, _, matrices = case("normal", 0, 6000, 12, 2)
    folds, matrix = np.arange(len(X)) % 3, matrices[4]
    matrix = np.diag(matrix[0] * (np.arange(12) % 5 > 0)) if diagonal else matrix
    model, fitness = KNeighborsClassifier(k), KNNFitness(X, y, k, folds, n_jobs=1)
    expected = cross_val_predict(model, X @ matrix.T, y, cv=PredefinedSplit(folds))
    individual = DiagonalMatrix(matrix.diagonal()) if diagonal else matrix
    assert fitness(individual) == ((expected == y).sum(),)
    assert_array_equal(fitness.predictions([matrix])[0], expected)
    assert finished == [True, True]
