import pickle
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import sklearn
from scipy.spatial.distance import mahalanobis
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info

import deap_metric as dm

X, y = load_wine(return_X_y=True)
GENOMES = ["auto", "diagonal", "symmetric", "full"]


def learn(X=X, y=y, **options):
    return dm.EvolvedMetric(**{"random_state": 0, "generations": 3} | options).fit(X, y)


def held_out_accuracy(X, y, **options):
    metric = dm.EvolvedMetric(random_state=0, **options)
    return (
        make_pipeline(metric, KNeighborsClassifier(1)).fit(X[::2], y[::2]).score(X[1::2], y[1::2])
    )


@parametrize_with_checks(
    [dm.EvolvedMetric(), dm.EvolvedKNNClassifier(), dm.EvolvedKNNRegressor()],
    expected_failed_checks=lambda estimator: {
        "check_sample_weight_equivalence_on_dense_data": "Copies of a row count once, on purpose."
    },
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("genome", GENOMES)
def test_the_three_views_of_the_distance_agree(genome):
    metric = learn(genome=genome)
    expected = [
        mahalanobis(a, b, metric.get_mahalanobis_matrix())
        for a, b in zip(X[:5], X[5:10], strict=True)
    ]
    points = metric.transform(X)
    np.testing.assert_allclose(np.linalg.norm(points[:5] - points[5:10], axis=1), expected)
    np.testing.assert_allclose(metric.pair_distance(np.stack([X[:5], X[5:10]], axis=1)), expected)


@pytest.mark.parametrize("genome", GENOMES)
def test_units_of_measure_do_not_matter(genome):
    units = 2.0 ** np.linspace(-600, 600, 13)
    expected = learn(genome=genome).transform(X)
    np.testing.assert_allclose(learn(X * units, genome=genome).transform(X * units), expected)


@pytest.mark.parametrize("name", ["noisy_lines_45", "lines_4d", "random_rotated"])
def test_it_finds_a_signal_under_rotated_noise(name):
    table = dm.datasets.load(name)
    assert held_out_accuracy(table.iloc[:, :-1].to_numpy(), table.iloc[:, -1].to_numpy()) > 0.9


@pytest.mark.parametrize("features", [8, 600])
def test_importances_name_the_useful_features(features):
    rows = np.random.default_rng(0).normal(size=(300, features))
    importances = learn(rows, rows[:, 1] + rows[:, 4] > 0).feature_importances_
    assert set(np.argsort(importances)[-2:]) == {1, 4}
    assert importances.sum() == pytest.approx(1)


@pytest.mark.parametrize("rounding", [0, 1e-3])
def test_columns_that_sum_to_one_do_not_look_important(rounding):
    rng = np.random.default_rng(0)
    signal, category = rng.normal(size=200), rng.integers(2, size=200)
    rows = np.c_[signal, category, 1 - category + rounding * rng.normal(size=200)]
    assert learn(rows, signal > 0).feature_importances_[0] > 0.8


def test_a_wild_value_does_not_hide_its_feature():
    rows = np.random.default_rng(0).normal(size=(400, 5))
    labels = rows[:, 0] > 0
    rows[0, 0] = 1e9
    assert held_out_accuracy(rows, labels) > 0.93


def test_two_components_keep_the_classes_apart():
    assert learn(n_components=2).components_.shape == (2, 13)
    assert held_out_accuracy(X, y, n_components=2) > 0.9


@pytest.mark.parametrize("genome", GENOMES)
def test_constants_duplicates_and_tiny_classes_work(genome):
    rows = np.c_[np.vstack([X, X[:30], X[:3] + 1]), np.full(211, 0.1)]
    labels = [*map(str, y), *map(str, y[:30]), "one", "two", "two"]
    metric = learn(rows, labels, genome=genome)
    assert np.isfinite(metric.components_).all()
    assert metric.feature_importances_[-1] == 0


def test_one_seed_gives_one_result_on_any_threads_and_leaves_no_trace():
    before = random.getstate(), np.random.get_state()[1].tolist()
    expected = learn(n_jobs=1).components_
    limits = threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        for metric in pool.map(lambda n_jobs: learn(n_jobs=n_jobs), [1, 2, 5]):
            np.testing.assert_array_equal(metric.components_, expected)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before
    assert threadpool_info() == limits
    assert not np.array_equal(learn(random_state=1).components_, expected)


def test_a_resumed_search_equals_an_unbroken_one_and_refuses_other_data(tmp_path):
    checkpoint = tmp_path / "search.json"
    learn(generations=1, checkpoint=checkpoint)
    np.testing.assert_array_equal(learn(checkpoint=checkpoint).components_, learn().components_)
    with pytest.raises(dm.InputError, match="the data"):
        learn(X[::-1], checkpoint=checkpoint)


def test_a_checkpoint_of_format_1_still_opens(tmp_path):
    checkpoint = shutil.copy(Path(__file__).parent / "saved" / "search-checkpoint-1.json", tmp_path)
    metric = learn(X[:, :3], generations=1, population_size=2, checkpoint=checkpoint)
    assert metric.logbook_.select("best") == [0.757292045031298, 0.7678947933989876]
    assert np.isfinite(metric.components_).all()


def test_a_time_limit_ends_the_search():
    assert len(learn(generations=1000, max_time=0).logbook_) == 1


def test_frames_pickles_and_parallel_grid_searches():
    frame, labels = load_wine(return_X_y=True, as_frame=True)
    metric = dm.EvolvedMetric(random_state=0).set_output(transform="pandas")
    grid = {"evolvedmetric__n_components": [1, 3]}
    search = GridSearchCV(make_pipeline(metric, KNeighborsClassifier()), grid, cv=2, n_jobs=2)
    best = pickle.loads(pickle.dumps(search.fit(frame, labels).best_estimator_))
    assert list(best[0].transform(frame)) == ["evolvedmetric0", "evolvedmetric1", "evolvedmetric2"]


def test_groups_are_routed_to_fit():
    groups = np.arange(len(y)) % 9
    with sklearn.config_context(enable_metadata_routing=True):
        metric = dm.EvolvedMetric(random_state=0, generations=1).set_fit_request(groups=True)
        pipeline = make_pipeline(metric, KNeighborsClassifier())
        options = {"return_estimator": True, "return_indices": True, "params": {"groups": groups}}
        runs = cross_validate(pipeline, X, y, cv=GroupKFold(2), **options)
    train = runs["indices"]["train"][0]
    direct = sklearn.clone(metric).fit(X[train], y[train], groups=groups[train])
    np.testing.assert_array_equal(runs["estimator"][0][0].components_, direct.components_)


@pytest.mark.parametrize(
    "options",
    [
        {"genome": "ful"},
        {"n_components": 14},
        {"n_neighbors": 0},
        {"population_size": 1},
        {"cv": 1},
        {"objective": "f2"},
        {"objective": ["hits", "f1"]},
        {"init": np.eye(3)},
        {"settings": {"sigma": 1}, "genome": "full"},
        {"settings": "junk"},
        {"device": "gpu"},
    ],
)
def test_a_bad_setting_is_named(options):
    with pytest.raises(dm.InputError, match=next(iter(options))):
        learn(**options)


@pytest.mark.parametrize("estimator", [dm.EvolvedMetric, dm.EvolvedKNNClassifier])
def test_a_failed_refit_leaves_the_earlier_fit_whole(estimator):
    frame, labels = load_wine(return_X_y=True, as_frame=True)
    model = estimator(generations=0, random_state=0).fit(frame, labels)
    before = model.transform(frame)
    with pytest.raises(dm.InputError, match="one class"):
        model.fit(frame.iloc[:, ::-1], labels * 0)
    np.testing.assert_array_equal(model.transform(frame), before)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("genome", ["auto", "full"])
def test_a_value_that_overflows_is_refused_by_its_column(genome):
    rows = X.copy()
    rows[5, 7] = np.finfo(float).max
    with pytest.raises(dm.InputError, match="Column 7 holds values too large"):
        learn(rows, genome=genome)
