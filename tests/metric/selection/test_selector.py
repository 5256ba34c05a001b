import itertools
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine, make_friedman1
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import parametrize_with_checks

import deap_metric as dm
from deap_metric.metric.selection import search, subsets
from deap_metric.metric.selection.summary import verdict

WINE, CULTIVAR = load_wine(return_X_y=True, as_frame=True)


def select(X, y, max_features=None, groups=None, **options):
    return dm.EvolvedFeatureSelector(max_features, random_state=0, **options).fit(X, y, groups)


def chosen(selector):
    return selector.get_feature_names_out().tolist()


@pytest.fixture
def clinic():
    """`scan` tells the class outright. `ward` and `age` tell it together, for less."""
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(300, 4)), columns=["age", "scan", "a", "b"])
    frame["ward"] = generator.choice(["east", "north", "west"], 300)
    ill = (frame["age"] > 0) ^ (frame["ward"] == "north")
    frame["scan"] = 9 * ill + frame["scan"]
    frame.loc[::17, "a"] = np.nan
    return frame, ill.map({True: "ill", False: "well"})


@parametrize_with_checks([dm.EvolvedFeatureSelector(), dm.EvolvedFeatureSelector(2)])
@pytest.mark.filterwarnings("ignore:EvolvedFeatureSelector")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_a_small_front_is_the_true_one():
    X = WINE.iloc[:, :6]
    selector = select(X, CULTIVAR, objective="hits", cv=3)
    fitness = dm.KNNFitness(scale(X), CULTIVAR, k=5, cv=24)
    masks = np.array(list(itertools.product([0, 1], repeat=6))[1:])
    hits = fitness.hits([np.diag(mask) for mask in masks])
    best = np.maximum.accumulate([hits[masks.sum(axis=1) == size].max() for size in range(1, 7)])
    scores, firsts = np.unique(best, return_index=True)
    assert selector.front_["score"].tolist() == scores.tolist()
    assert selector.front_["cost"].tolist() == (firsts + 1).tolist()


def test_the_search_scores_no_subset_twice_and_none_beyond_the_limits(monkeypatch):
    seen, batch = [], search.SubsetFitness.batch
    monkeypatch.setattr(
        search.SubsetFitness, "batch", lambda self, some: seen.extend(some) or batch(self, some)
    )
    costs = np.arange(1, 14)
    selector = select(WINE, CULTIVAR, 4, costs=costs, max_cost=20, objective="hits")
    assert len(set(map(tuple, seen))) == len(seen) > 50
    assert max(map(len, seen)) == 4
    assert max(costs[subset].sum() for subset in seen) == 20
    assert (np.diff(selector.front_[["cost", "score"]], axis=0) > 0).all()
    assert selector.front_["features"][0] == ("alcohol",)


def test_costs_decide_and_a_categorys_levels_go_together(clinic):
    assert chosen(select(*clinic)) == ["scan"]
    thrifty = select(*clinic, costs={"scan": 50, "ward": 0.1, "age": 0.2}, max_cost=0.3)
    assert chosen(thrifty) == ["age", "ward"]
    assert thrifty.front_["cost"].iloc[[0, -1]].tolist() == [0.1, 0.3]
    assert thrifty.held_out()["held_out"].iloc[-1] > 0.9
    assert thrifty.frequencies().to_dict() == {"age": 1, "scan": 0, "a": 0, "b": 0, "ward": 1}


def test_a_frame_is_matched_by_name_and_needs_only_the_chosen_columns(clinic):
    frame, labels = clinic
    selector = select(frame.drop(columns="scan"), labels, 2)
    pd.testing.assert_frame_equal(
        selector.transform(frame[["ward", "age"]]), frame[["age", "ward"]]
    )
    with pytest.raises(dm.InputError, match="age"):
        selector.transform(frame[["ward"]])
    model = make_pipeline(selector, dm.EvolvedKNNClassifier(n_neighbors=3, random_state=0))
    assert model.fit(frame[:200], labels[:200]).score(frame[200:], labels[200:]) > 0.9


def test_a_polars_frame_stays_one():
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame(WINE.to_dict("list"))
    selector = select(frame, CULTIVAR, 2)
    assert selector.transform(frame[::-1, ::-1]).columns == chosen(select(WINE, CULTIVAR, 2))


@pytest.mark.parametrize("objective", [None, "mae"])
def test_a_number_is_predicted_from_the_features_that_make_it(objective):
    X, y = make_friedman1(600, 25, noise=0.5, random_state=0)
    selector = select(X, y, objective=objective)
    assert {0, 1, 3, 4} <= set(selector.get_support(indices=True)) <= {0, 1, 2, 3, 4}
    last = selector.held_out()[selector.front_["chosen"]].iloc[0]
    assert last["all_features"] + 0.2 < last["low"] < last["held_out"] < last["high"]


def test_a_parity_among_200_noise_features_is_found_where_forward_selection_fails():
    generator = np.random.default_rng(1)
    X = generator.choice([-1.0, 1.0], (1000, 203))
    y = X[:, [50, 100, 150]].prod(axis=1)
    assert select(X, y, 5).get_support(indices=True).tolist() == [50, 100, 150]
    forward = SequentialFeatureSelector(KNeighborsClassifier(), n_features_to_select=3, cv=2)
    assert not forward.fit(X[:300, ::5], y[:300]).get_support()[[10, 20, 30]].all()


def test_on_noise_the_training_score_flatters_and_the_held_out_one_does_not():
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(120, 60)), np.arange(120) % 2
    once, tripled = (select(np.repeat(X, n, axis=0), np.repeat(y, n), 4) for n in (1, 3))
    last = once.held_out().iloc[-1]
    assert last["low"] < 0.5 < last["high"]
    assert last["training"] > last["held_out"] + 0.1
    pd.testing.assert_frame_equal(tripled.held_out(), once.held_out())


def test_the_held_out_curve_is_that_of_a_selector_refitted_in_each_fold():
    folds = np.arange(len(WINE)) % 3
    selector, correct, picks = select(WINE, CULTIVAR, 2, cv=folds), [], []
    for fold in range(3):
        steps = (
            dm.EvolvedFeatureSelector(2, random_state=0),
            StandardScaler(),
            KNeighborsClassifier(),
        )
        model = make_pipeline(*steps).fit(WINE[folds != fold], CULTIVAR[folds != fold])
        correct += list(model.predict(WINE[folds == fold]) == CULTIVAR[folds == fold])
        picks.append(steps[0].support_)
    # The two settle a tied vote differently.
    assert selector.held_out()["held_out"].iloc[-1] == pytest.approx(np.mean(correct), abs=0.012)
    assert selector.frequencies().tolist() == np.mean(picks, axis=0).tolist()
    assert selector.held_out()["guess"][0] == 71 / 178


@pytest.mark.parametrize("classes", [False, True])
def test_features_that_only_drift_in_time_predict_nothing(classes):
    walks = np.random.default_rng(1).normal(size=(400, 9)).cumsum(axis=0)
    X, y = walks[:, 1:], np.repeat([0, 1, 0, 1, 1, 0, 1, 0], 50) if classes else walks[:, 0]
    selector = select(X, y, 3)
    with pytest.warns(UserWarning, match="with folds in file order"):
        last = selector.held_out().iloc[-1]
    assert last["low"] < last["guess"]
    assert "not clearly better than guessing" in verdict(selector)[-1]
    assert select(X, y, 3, shuffle=True).validate().held_out()["low"].iloc[-1] > 0.6


@pytest.mark.parametrize("cv", [4, TimeSeriesSplit(3)])
def test_all_features_score_as_they_do_in_compare(cv):
    X, y = make_friedman1(200, 6, random_state=0)
    X, y = np.vstack([X, X[:9]]), np.r_[y, y[:9]]
    curve = select(X, y, 2, cv=cv).held_out()
    assert curve["all_features"][0] == pytest.approx(
        dm.compare(X, y, "identity", cv=cv)["identity"].r2
    )


def test_a_feature_that_only_names_the_group_is_not_chosen():
    generator = np.random.default_rng(0)
    groups = generator.permutation(400) % 40
    y = groups % 2
    signature = generator.normal(size=(40, 2))[groups] + generator.normal(0, 0.01, (400, 2))
    X = np.column_stack([signature, 2 * y + generator.normal(size=400)])
    assert select(X, y, 2).get_support(indices=True).tolist() == [0, 1]
    assert select(X, y, 2, groups).get_support()[2]


def test_an_identifier_is_never_chosen():
    frame = WINE.iloc[:, :3].assign(id=range(len(WINE)))
    with pytest.warns(UserWarning, match="id"):
        selector = select(frame, CULTIVAR, 1)
    assert (selector.n_features_in_, selector.frequencies()["id"]) == (4, 0)


def test_a_wide_table_is_searched_among_its_most_promising_features():
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(150, 3000)), np.arange(150) % 2
    X[:, [7, 2900]] += 2 * y[:, None]
    assert select(X, y, 2).get_support(indices=True).tolist() == [7, 2900]


def test_the_seed_alone_fixes_the_result_and_the_logbook_has_the_hypervolume():
    first, second = (select(WINE, CULTIVAR, 4, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert first.logbook_ == second.logbook_
    assert first.logbook_[-1]["hypervolume"] > first.logbook_[0]["hypervolume"]
    pd.testing.assert_frame_equal(first.front_, second.front_)


def test_a_saved_selector_is_whole_and_holds_no_rows(clinic, tmp_path):
    selector = select(*clinic, costs={"scan": 9})
    twin = pickle.loads(pickle.dumps(selector))
    dm.save(selector, tmp_path / "selector.json")
    assert json.loads((tmp_path / "selector.json").read_text())["holds_training_rows"] == 0
    for other in (twin, dm.load(tmp_path / "selector.json")):
        assert other.get_params() == selector.get_params()
        assert other.front_.equals(selector.front_)
        assert other.held_out().equals(selector.held_out())
        assert other.frequencies().equals(selector.frequencies())
        assert other.transform(clinic[0]).equals(selector.transform(clinic[0]))


def test_the_saved_sample_opens():
    selector = dm.load(Path(__file__).with_name("selector-2.json"))
    assert selector.transform(WINE).shape == (178, 2)
    assert selector.held_out()["held_out"].iloc[-1] > 0.8


def test_showing_a_selector_in_a_notebook_starts_no_search():
    selector = select(WINE, CULTIVAR, 2)
    assert "EvolvedFeatureSelector" in selector._repr_html_()
    assert selector.validation_ is None


def test_two_groups_are_enough_and_an_arrays_costs_go_by_position():
    groups = np.arange(len(WINE)) % 2
    selector = select(WINE.to_numpy(), CULTIVAR, 2, groups, costs={4: 0.5})
    assert selector.front_["features"][0] == ("x4",)
    assert selector.held_out()["held_out"].iloc[-1] > 0.8


def test_decimal_costs_add_up_as_on_paper():
    assert subsets.Limits((0.1, 0.2), max_cost=0.3).allow([0, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_features": 0}, "max_features is 0"),
        ({"costs": [1, 2]}, "each of the 13 columns"),
        ({"costs": {"alcohl": 2}}, "alcohol"),
        ({"costs": {"ash": -1}}, 'cost of "ash" is -1'),
        ({"max_cost": 0.5}, "max_cost is 0.5"),
        ({"objective": ["hits", "mcc"]}, "Give one"),
        ({"n_neighbors": 500}, "n_neighbors is 500"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(dm.InputError, match=message):
        select(WINE, CULTIVAR, **options)
