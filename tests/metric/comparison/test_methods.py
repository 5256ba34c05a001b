"""Toolboxes, estimators, scorings and numeric targets, against scikit-learn's cross-validation."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import deap_metric as dm
from deap_metric.metric.comparison import execution

QUICK = {"settings": dm.GASettings(8, 4), "random_state": 0}


def scores(result):
    return [fold.score for fold in result.folds]


def scaled(*steps):
    return make_pipeline(StandardScaler(), *steps)


def rank_one(X, y, k=None):
    width = X.shape[1]
    return dm.make_toolbox(X, y, decode=lambda genes: np.array([genes]), n_genes=width, k=k)


@pytest.fixture(scope="module")
def numbers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 4))
    return X, 100 + 10 * np.sin(X[:, 0]) + rng.normal(size=150)


@pytest.mark.parametrize(
    "scoring",
    [
        "balanced_accuracy",
        "f1_macro",
        "roc_auc_ovr",
        "neg_log_loss",
        metrics.get_scorer("f1_micro"),
    ],
)
def test_any_scorer_gives_what_cross_val_score_does(data, scoring):
    X, y = data[0], np.array(["a", "b", "c"])[data[1]]
    result = dm.compare(X, y, {"knn": "identity", "linear": LogisticRegression()}, scoring=scoring)
    for name, model in {"knn": KNeighborsClassifier(1), "linear": LogisticRegression()}.items():
        expected = cross_val_score(scaled(model), X, y, scoring=scoring)
        assert scores(result[name]) == pytest.approx(expected)
        low, high = result[name].interval
        assert (
            low < result[name].score == pytest.approx(expected.mean()) and result[name].score < high
        )


def test_a_metric_sees_the_labels_as_given_and_a_margin_serves_for_roc(data):
    X, y = data[0], np.where(data[1], "yes", "no")
    recall = partial(metrics.recall_score, pos_label="no")
    found = dm.compare(X, y, [SVC()], scoring=recall)["SVC"]
    assert scores(found) == pytest.approx(
        cross_val_score(scaled(SVC()), X, y, scoring=metrics.make_scorer(recall))
    )
    found = dm.compare(X, y, [SVC()], scoring="roc_auc")["SVC"]
    assert scores(found) == pytest.approx(cross_val_score(scaled(SVC()), X, y, scoring="roc_auc"))


def test_a_transformer_is_followed_by_the_vote(data):
    expected = cross_val_score(scaled(PCA(2), KNeighborsClassifier(1)), *data)
    assert scores(dm.compare(*data, {"pca": PCA(2)})["pca"]) == pytest.approx(expected)


def test_our_own_transformer_is_followed_by_the_vote_too(data):
    metric = dm.EvolvedMetric("diagonal", generations=1, random_state=0)
    expected = cross_val_score(make_pipeline(metric, KNeighborsClassifier(1)), *data, cv=2)
    assert scores(dm.compare(*data, {"ours": metric}, cv=2)["ours"]) == pytest.approx(expected)


def test_wild_values_flatten_a_feature_for_the_baseline_but_not_for_a_search():
    X = np.random.default_rng(0).normal(size=(300, 4))
    y = X[:, 0] > 0
    X[::100, 0] *= 1e5
    methods = {
        "identity": "identity",
        "stock": "diagonal",
        "own": lambda X, y: dm.make_toolbox(X, y, "diagonal"),
        "estimator": dm.EvolvedMetric(genome="diagonal", generations=10),
    }
    result = dm.compare(X, y, methods, cv=3, settings=dm.GASettings(20, 10), random_state=0)
    assert result["identity"].accuracy < 0.6
    assert min(result[name].accuracy for name in ("stock", "own", "estimator")) > 0.9
    fold = result["stock"].folds[0]
    assert fold.logbook[-1]["held_out"] == fold.accuracy


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_category_that_a_fold_lacks_is_no_cause_for_a_warning(data):
    X, y = data
    frame = pd.DataFrame(X).rename(columns=str).assign(kind=np.resize(["a", "b"], len(X)))
    frame.loc[0, "kind"] = "rare"
    model = dm.EvolvedKNNClassifier("identity")
    assert dm.compare(frame, y, [model], cv=2)["EvolvedKNNClassifier"].accuracy > 0.5


def test_models_that_read_columns_get_the_cells(data):
    frame = pd.DataFrame(data[0], columns=list("abc")).assign(kind=np.where(data[1], "p", "q"))
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), ("passthrough", ["a"]))
    methods = {
        "pipeline": make_pipeline(encoder, LogisticRegression()),
        "ours": dm.EvolvedKNNClassifier("diagonal", generations=1, n_neighbors=1, random_state=0),
    }
    result = dm.compare(frame, data[1], methods, cv=3)
    for name, model in methods.items():
        assert scores(result[name]) == pytest.approx(cross_val_score(model, frame, data[1], cv=3))


def test_a_toolbox_gets_the_folds_the_curve_and_the_k_of_our_own(data):
    X, y = data
    result = dm.compare(X, y, {"stock": "full", "mine": rank_one}, cv=3, k=3, **QUICK)
    for (train, test), fold in zip(result.holdout.splits, result["mine"].folds, strict=True):
        assert fold.matrix.shape == (1, 3)
        assert fold.logbook[-1]["held_out"] == fold.score
        assert fold.logbook[-1]["best"] == dm.KNNFitness(X[train], y[train], k=3)(fold.matrix)[0]
        assert len(fold.correct) == len(test)


def test_any_method_resumes_and_more_may_be_added(data, tmp_path, monkeypatch):
    methods = {"../My forest": RandomForestClassifier(5), "mine": rank_one}
    options = {"cv": 2, "checkpoint": tmp_path / "run", "scoring": "roc_auc_ovr", **QUICK}
    first = dm.compare(*data, methods, **options).to_dict()["results"]
    ran, run_task = [], execution.run_task
    monkeypatch.setattr(execution, "run_task", lambda *a: ran.append(a[2].method) or run_task(*a))
    again = dm.compare(*data, methods | {"guess": "guess"}, **options).to_dict()["results"]
    assert ran == ["guess"] * 2 and again.pop("guess")["score"] == 0.5 and again == first
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    with pytest.raises(dm.InputError, match="n_estimators was 5 and is now 6"):
        dm.compare(*data, {"../My forest": RandomForestClassifier(6)}, **options)
    with pytest.raises(dm.InputError, match="code changed"):
        dm.compare(*data, {"mine": lambda X, y: dm.make_toolbox(X, y)}, **options)


STEP = 0.5


def nudge(individual):
    individual[0] += STEP
    return (individual,)


def test_a_checkpoint_notices_a_change_in_what_a_function_uses(data, tmp_path, monkeypatch):
    def with_sigma(sigma):
        def make(X, y):
            toolbox = dm.make_toolbox(X, y, sigma=sigma)
            toolbox.register("mutate", lambda one: nudge(one))
            return toolbox

        return {"mine": make}

    options = {"cv": 2, "checkpoint": tmp_path, **QUICK}
    first, again = (dm.compare(*data, with_sigma(0.1), **options) for _ in range(2))
    assert first["mine"].seconds == again["mine"].seconds
    with pytest.raises(dm.InputError, match=r"sigma was 0\.1 and is now 2"):
        dm.compare(*data, with_sigma(2), **options)
    monkeypatch.setitem(globals(), "STEP", 0.25)
    with pytest.raises(dm.InputError, match=r"nudge\.STEP was 0\.5 and is now 0\.25"):
        dm.compare(*data, with_sigma(0.1), **options)


def test_an_unseeded_estimator_follows_the_comparisons_seed(data):
    first, again, other = (
        scores(
            dm.compare(*data, [scaled(RandomForestClassifier(3))], random_state=seed)["Pipeline"]
        )
        for seed in (0, 0, 1)
    )
    assert first == again != other


@pytest.mark.parametrize("scoring", ["r2", "neg_mean_absolute_error"])
def test_a_number_is_scored_as_scikit_learn_does(numbers, scoring):
    result = dm.compare(*numbers, {"identity": "identity", "ridge": Ridge()}, scoring=scoring)
    for name, model in {"identity": KNeighborsRegressor(5), "ridge": Ridge()}.items():
        expected = cross_val_score(scaled(model), *numbers, scoring=scoring)
        assert scores(result[name]) == pytest.approx(expected)
        predicted = cross_val_predict(scaled(model), *numbers)
        assert result[name].mae == pytest.approx(metrics.mean_absolute_error(numbers[1], predicted))
    assert "a number to predict" in str(result)


@pytest.mark.parametrize("objective", ["hits", "mae"])
def test_searches_learn_a_distance_for_a_number(numbers, objective):
    result = dm.compare(*numbers, "diagonal,auto", cv=3, objective=objective, **QUICK)
    for method in result.results.values():
        assert method.difference > 0.05 and method.score == method.r2
    assert result["diagonal"].folds[0].logbook[-1]["held_out"] == result["diagonal"].folds[0].score


def test_folds_of_one_row_are_scored_together(numbers):
    X, y = (part[:30] for part in numbers)
    result = dm.compare(X, y, "identity", cv="loo")["identity"]
    predicted = cross_val_predict(scaled(KNeighborsRegressor(5)), X, y, cv=30)
    assert (result.score, result.spread) == (pytest.approx(metrics.r2_score(y, predicted)), None)
    assert result.interval[0] < result.score < result.interval[1]


def test_the_task_can_be_overruled(data):
    assert dm.compare(*data, "identity", task="regression").to_dict()["scoring"] == "r2"


def test_the_interval_of_r2_covers_the_truth_about_95_times_in_100():
    rng = np.random.default_rng(0)

    def draw(rows):
        X = rng.normal(size=(rows, 1))
        return X, X[:, 0] + 0.5 * rng.normal(size=rows)

    X, y = draw(100)
    truth = KNeighborsRegressor(5).fit(X, y).score(*draw(100_000))
    results = (
        dm.compare(X, y, "identity", test=draw(200), n_jobs=1)["identity"] for _ in range(100)
    )
    assert 90 <= sum(r.interval[0] <= truth <= r.interval[1] for r in results) <= 99


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": {"x": 3}}, "Give a built-in name"),
        ({"methods": [SVC]}, r"such as SVC\(\)"),
        ({"methods": [SVC(), SVC(C=2)]}, "Two methods are called SVC"),
        ({"methods": {"identity": "full"}}, "baseline"),
        ({"methods": [Ridge()]}, "Give a classifier"),
        ({"methods": {"x": lambda X, y: None}}, "Return a DEAP toolbox"),
        ({"scoring": "f1_marco"}, 'Did you mean "f1_macro"'),
        ({"scoring": "f1"}, "cannot score these predictions"),
        ({"methods": [SVC()], "task": "regression"}, "Give a regressor"),
        ({"test": (np.eye(3), None)}, "has no y"),
        ({"genomes": "full"}, "one parameter"),
    ],
)
def test_bad_methods_and_scorings_are_refused(data, options, message):
    with pytest.raises(dm.InputError, match=message):
        dm.compare(*data, **{"methods": "identity", "cv": 2} | options)
