import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from deap import algorithms, tools
from scipy.spatial.distance import pdist
from scipy.stats import ortho_group
from sklearn.datasets import load_wine
from sklearn.neighbors import KNeighborsClassifier

import deap_metric as dm
from deap_metric.metric.search import make_search_toolbox, splits, training

X, y = load_wine(return_X_y=True)


def test_fitness_is_the_accuracy_on_rows_that_each_matrix_never_saw():
    toolbox = make_search_toolbox(X, y, objective="hits")
    fitness = toolbox.evaluate.func
    for individual in toolbox.population(n=4):
        hits = 0
        for fold, matrix in enumerate(fitness.fold_matrices(individual.matrices)):
            points, held = X @ matrix.T, fitness.folds == fold
            knn = KNeighborsClassifier(1).fit(points[~held], y[~held])
            hits += np.sum(knn.predict(points[held]) == y[held])
        assert toolbox.evaluate(individual) == pytest.approx((hits / len(y),))


@pytest.mark.parametrize("features", [10, 1000])
def test_fitness_on_random_labels_stays_near_chance(features):
    rng = np.random.default_rng(0)
    toolbox = make_search_toolbox(rng.normal(size=(200, features)), np.arange(200) % 2)
    assert dm.evolve(toolbox, 1, population_size=4, random_state=0).best.fitness.values[0] < 0.65


@pytest.mark.parametrize("grouped", [False, True])
def test_rows_in_time_order_do_not_vouch_for_each_other(grouped):
    rng = np.random.default_rng(0)
    episodes = np.repeat(np.arange(96), 10)
    rows = rng.normal(size=(96, 6))[episodes] + 0.01 * rng.normal(size=(960, 6))
    order = rng.permutation(960) if grouped else np.arange(960)
    groups = episodes[order] if grouped else None
    toolbox = make_search_toolbox(rows[order], episodes[order] % 2, groups=groups)
    assert dm.evolve(toolbox, 1, population_size=4, random_state=0).best.fitness.values[0] < 0.75


def test_stock_loops_and_operators_run_on_it_and_repeat():
    def run():
        random.seed(3)
        toolbox = make_search_toolbox(X, y)
        best = tools.HallOfFame(2)
        population, _ = algorithms.eaSimple(
            toolbox.population(n=10), toolbox, 0.5, 0.5, 2, halloffame=best, verbose=False
        )
        assert toolbox.evaluate(best[0]) == best[0].fitness.values
        return toolbox.matrix(population)

    np.testing.assert_array_equal(run(), run())


def test_a_supplied_matrix_keeps_its_distances():
    matrix = np.random.default_rng(0).normal(size=(3, 13))
    toolbox = make_search_toolbox(X, y, init=matrix)
    found = toolbox.matrix(toolbox.population(n=1))
    expected, found = matrix.T @ matrix, found.T @ found
    np.testing.assert_allclose(found / found.trace(), expected / expected.trace(), atol=1e-9)


def test_a_long_table_is_sampled_in_order_with_its_rare_classes():
    labels = np.zeros(300_000, dtype=np.intp)
    labels[[5, 200_000]] = 1
    rows = splits.sampled(labels)
    assert len(rows) == pytest.approx(splits.MAX_ROWS, rel=0.05)
    assert {5, 200_000} <= set(rows)
    assert (np.diff(rows) > 0).all()


def test_groups_stay_apart_inside_each_of_two_given_folds():
    groups = np.arange(len(y)) % 10
    folds, blocks = splits.folds_and_blocks(y, groups % 2, groups, None)
    np.testing.assert_array_equal(folds, groups % 2)
    np.testing.assert_array_equal(blocks, groups)


def test_two_searches_can_train_at_the_same_time(monkeypatch):
    meeting, descend = threading.Barrier(2, timeout=20), training.descend

    def descend_in_company(*arguments):
        meeting.wait()
        return descend(*arguments)

    def search(seed):
        toolbox = make_search_toolbox(X, y, n_jobs=1)
        return toolbox.matrix(
            dm.evolve(toolbox, 0, population_size=3, random_state=seed).population
        )

    alone = list(map(search, [0, 1]))
    monkeypatch.setattr(training, "descend", descend_in_company)
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_array_equal(list(pool.map(search, [0, 1])), alone)


def test_the_folds_of_a_wide_table_average_in_the_space_of_its_features():
    rows = np.random.default_rng(0).normal(size=(40, 300))
    toolbox = make_search_toolbox(rows, np.arange(40) % 2)
    fitness, matrices = toolbox.evaluate.func, toolbox.population(n=2)[1].matrices
    pairs = zip(fitness.training_folds, matrices, strict=True)
    expected = np.mean([part.basis.T @ matrix @ part.basis for part, matrix in pairs], axis=0)
    found = fitness.matrix(matrices)
    assert found.shape == (39, 300)
    np.testing.assert_allclose(pdist(rows @ found.T), pdist(rows / rows.std(axis=0) @ expected.T))


def test_copies_of_noise_do_not_vouch_for_each_other():
    rng = np.random.default_rng(0)
    copied = rng.permutation(600) % 200
    toolbox = make_search_toolbox(rng.normal(size=(200, 6))[copied], copied % 2)
    assert dm.evolve(toolbox, 1, population_size=4, random_state=0).best.fitness.values[0] < 0.65


@pytest.mark.parametrize("features", [4, 12])
def test_a_discrete_table_guides_the_search_to_its_useful_feature(features):
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 2, (2000, features))
    labels = rng.random(2000) < np.where(rows[:, 0], 0.9, 0.1)
    metric = dm.EvolvedMetric(random_state=0).fit(rows, labels)
    assert metric.feature_importances_[0] > 0.5
    assert metric.logbook_[-1]["best"] > 0.8


@pytest.mark.parametrize("noise_features", [3, 6])
def test_a_boundary_is_found_under_wide_noise_in_any_rotation(noise_features):
    widths = [1, 1] + [100] * noise_features
    rows = np.random.default_rng(0).uniform(0, widths, (1300, len(widths)))
    labels, rows = rows[:, 0] < rows[:, 1], rows @ ortho_group.rvs(len(widths), random_state=0)
    model = dm.EvolvedKNNClassifier(n_neighbors=1, random_state=0).fit(rows[:300], labels[:300])
    assert model.score(rows[300:], labels[300:]) > 0.965


def test_a_rare_indicator_starts_no_heavier_than_a_common_one():
    rng = np.random.default_rng(0)
    rows = np.c_[rng.normal(size=400), rng.random((400, 2)) < [0.5, 0.01]]
    toolbox = make_search_toolbox(rows, rows[:, 0] > 0)
    _, common, rare = np.linalg.norm(toolbox.matrix(toolbox.population(n=1)), axis=0)
    assert rare == pytest.approx(common)
