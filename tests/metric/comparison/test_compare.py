import json
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.metrics import balanced_accuracy_score, recall_score
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from deap_metric import InputError, KNNFitness, compare
from deap_metric.io.encoding import TableEncoder
from deap_metric.metric.settings import GASettings
from tests import reference

QUICK = {"settings": GASettings(population_size=10, generations=6), "random_state": 0}


def accuracies(comparison, method="identity"):
    return [fold.accuracy for fold in comparison[method].folds]


@pytest.fixture(scope="module")
def comparison(data):
    return compare(*data, ["identity", "diagonal", "symmetric", "full"], cv=3, **QUICK)


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize(("k", "cv"), [(1, 5), (1, TimeSeriesSplit(3))])
def test_the_identity_scores_as_scikit_learn_does(data, k, cv, scale):
    model = make_pipeline(StandardScaler(with_std=scale), KNeighborsClassifier(k))
    result = compare(*data, "identity", k=k, cv=cv, scale=scale)
    assert accuracies(result) == pytest.approx(cross_val_score(model, *data, cv=cv))


def test_nca_scores_as_its_pipeline_does(data):
    model = make_pipeline(
        StandardScaler(), NeighborhoodComponentsAnalysis(), KNeighborsClassifier(1)
    )
    expected = cross_val_score(model, *data, cv=2)
    assert accuracies(compare(*data, "nca", cv=2), "nca") == pytest.approx(expected, abs=0.02)


def test_auto_is_shown_by_default_and_sees_through_noise(data):
    result = compare(*data, cv=2, scale=False, **QUICK)
    assert list(result.results) == ["identity", "diagonal", "symmetric", "full", "auto"]
    assert result["auto"].difference > 0.1


def test_categories_and_gaps_are_learnt_from_each_training_part(data):
    X, y = data
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(kind=np.where(X[:, 0] > 1, "p", "q"))
    frame.loc[::7, "b"] = np.nan
    encoder = TableEncoder(indicators=True, predict_gaps=True)
    model = make_pipeline(encoder, StandardScaler(), KNeighborsClassifier(1))
    result = compare(frame, pd.Series(y).map("class {}".format), "identity")
    assert accuracies(result) == pytest.approx(cross_val_score(model, frame, y, cv=5))
    assert result.fold(0).feature_names == ["a", "b", "b is missing", "c", "kind=p", "kind=q"]


@pytest.mark.parametrize("method", ["diagonal", "symmetric", "full"])
def test_each_matrix_acts_on_raw_rows_and_gives_the_scores_reported(data, comparison, method):
    X, y = data
    for (train, test), fold in zip(
        comparison.holdout.splits, comparison[method].folds, strict=True
    ):
        model = KNeighborsClassifier(1).fit(X[train] @ fold.matrix.T, y[train])
        assert fold.accuracy == pytest.approx(model.score(X[test] @ fold.matrix.T, y[test]))
        assert fold.accuracy == fold.logbook[-1]["held_out"]
        (hits,) = KNNFitness(X[train], y[train]).hits(fold.matrix[None])
        assert fold.training_fitness == hits / len(train)
        assert hits == max(fold.logbook.select("max"))


def test_the_search_never_sees_the_test_rows(data):
    X, y = data
    first, second = (
        compare(X[:80], y[:80], "full", test=test, **QUICK)["full"].folds[0]
        for test in [(X[80:], y[80:]), (X[80:] * 9 + 4, y[:79:-1])]
    )
    assert np.array_equal(first.matrix, second.matrix)
    assert first.accuracy != second.accuracy


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("k", [1, 2, 5])
def test_predictions_on_a_table_of_ties_are_those_of_the_reference(seed, k):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 4, (90, 2)) * [1, 3], rng.choice(3, 90, p=[0.2, 0.3, 0.5])
    result = compare(X, y, "identity,full", k=k, cv=2, **QUICK)
    for method in result.results.values():
        for (train, test), fold in zip(result.holdout.splits, method.folds, strict=True):
            expected = reference.predict(X[train], y[train], X[test], k, fold.matrix)
            assert np.array_equal(fold.correct, expected == y[test])


def test_the_order_of_tied_training_rows_changes_nothing():
    r = np.random.default_rng(0)
    X = r.integers(0, 2, (2000, 4))
    y = r.random(2000) < np.where(X[:, 0], 0.9, 0.1)
    given, by_class = (
        compare(X[rows], y[rows], "identity", k=5, test=(X[1500:], y[1500:]))["identity"].accuracy
        for rows in (np.arange(1500), np.argsort(y[:1500]))
    )
    assert given == by_class > 0.85


@pytest.fixture(scope="module")
def noise():
    rng = np.random.default_rng(0)
    return rng.normal(size=(200, 5)), rng.integers(2, size=200)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("rows", [np.arange(600) % 200, np.arange(600) // 3])
def test_a_tripled_table_scores_as_the_table_does_and_says_so(noise, rows, shuffle):
    X, y = noise
    once, thrice = (
        compare(X[each], y[each], "diagonal", k=3, shuffle=shuffle, **QUICK)
        for each in (slice(None), rows)
    )
    for figure in ("accuracy", "interval", "difference_interval", "training_fitness"):
        assert getattr(thrice["diagonal"], figure) == getattr(once["diagonal"], figure)
    assert "400 of 600" in str(thrice)


@pytest.mark.parametrize("cv", [KFold(4, shuffle=True, random_state=0), np.arange(600) % 7])
def test_copies_do_not_cross_the_callers_own_folds(noise, cv):
    result = compare(*(np.repeat(part, 3, axis=0) for part in noise), "identity", cv=cv)
    assert result["identity"].accuracy < 0.6
    assert sorted(result.holdout.tested // 3) == list(range(200))


def test_test_rows_that_copy_training_rows_are_counted_and_not_scored(noise):
    X, y = noise
    leaky, clean = (
        compare(X[:120], y[:120], "identity", test=(X[start:], y[start:])) for start in (70, 120)
    )
    assert leaky["identity"].interval == clean["identity"].interval
    assert "50 of 130" in str(leaky)
    with pytest.raises(InputError, match="copies of training rows"):
        compare(X, y, "identity", test=(X, y))


def test_an_identifier_is_left_out_unless_it_is_kept(noise):
    frame = pd.DataFrame({"id": range(200), "noise": noise[0][:, 0]})
    dropped, kept = (
        compare(frame, np.sort(noise[1]), "identity", shuffle=True, keep=keep, random_state=0)
        for keep in ((), ["id"])
    )
    assert dropped["identity"].accuracy < 0.6 < 0.9 < kept["identity"].accuracy
    assert 'Left out "id"' in str(dropped)


def test_a_rare_class_that_is_never_found_shows_in_every_view(noise):
    X, y = noise[0], np.where(np.arange(200) % 25, "usual", "rare")
    result = compare(X, y, "identity", k=7, scale=False)
    predicted = cross_val_predict(KNeighborsClassifier(7), X, y)
    figures = result.to_dict()["results"]["identity"]
    assert (figures["accuracy"], figures["commonest_share"]) == pytest.approx((0.96, 0.96))
    assert figures["balanced_accuracy"] == balanced_accuracy_score(y, predicted) == 0.5
    assert list(figures["recall"].values()) == list(recall_score(y, predicted, average=None))
    assert result.to_frame().loc["identity", "recall: rare"] == 0
    for view in (str(result), result._repr_html_()):
        assert all(text in view for text in ("right in 96.0%", "50.0", "rare"))


def test_scikit_learns_pandas_output_changes_nothing(data, outcome):
    frame = pd.DataFrame(data[0]).assign(kind=np.where(data[0][:, 0] > 1, "p", "q"))
    options = {"genomes": "diagonal,auto,nca", "cv": 2, "n_jobs": 1, **QUICK}
    with sklearn.config_context(transform_output="pandas"):
        result = compare(frame, data[1], **options)
    assert outcome(result) == outcome(compare(frame, data[1], **options))


def test_a_test_set_is_matched_by_column_name(data):
    X, y = data
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    test = frame[80:][["c", "a", "b"]].assign(extra="ignored")
    result = compare(frame[:80], y[:80], "identity", test=(test, y[80:]))["identity"]
    model = make_pipeline(StandardScaler(), KNeighborsClassifier(1)).fit(X[:80], y[:80])
    assert result.accuracy == pytest.approx(model.score(X[80:], y[80:]))
    assert result.spread is None


@pytest.mark.parametrize(
    "recast", [lambda X: X * 1e300, lambda X: X * 1e-300, lambda X: X.astype(str)]
)
def test_magnitude_and_numbers_given_as_text_change_nothing(data, recast):
    X, y = data
    assert accuracies(compare(recast(X), y, "identity")) == accuracies(compare(X, y, "identity"))


def test_a_gap_in_the_test_set_alone_is_filled(data):
    X, y = data
    gapped = X[80:].copy()
    gapped[:, 0] = np.nan
    filled = TableEncoder(predict_gaps=True).fit(X[:80]).transform(gapped)
    first, second = (
        compare(X[:80], y[:80], "identity", test=(t, y[80:])) for t in (gapped, filled)
    )
    assert accuracies(first) == accuracies(second)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("group_count", [2, 3, 12])
def test_groups_stay_whole_however_few(data, shuffle, group_count):
    groups = np.arange(120) % group_count
    result = compare(*data, "diagonal", groups=groups, shuffle=shuffle, **QUICK)
    assert len(result.holdout.splits) == min(5, group_count)
    for train, test in result.holdout.splits:
        assert not set(groups[train]) & set(groups[test])


def test_groups_reach_the_inner_folds(data):
    X, y = (np.repeat(part, 2, axis=0) for part in data)
    X = X + np.random.default_rng(0).normal(0, 1e-3, X.shape)
    twins = np.arange(240) // 2
    leaky, grouped = (
        compare(X, y, "identity", groups=groups, shuffle=True, random_state=0)["identity"]
        for groups in (None, twins)
    )
    assert leaky.training_fitness > 0.85 > 0.75 > grouped.training_fitness


@pytest.mark.parametrize("shuffle", [False, True])
def test_rows_in_time_order_get_both_figures(shuffle):
    walk = np.random.default_rng(0).normal(size=(300, 20)).cumsum(axis=0)
    result = compare(walk, np.arange(300) // 30 % 2, "identity", shuffle=shuffle, random_state=0)
    effect = result.order_effect
    assert effect["shuffled" if shuffle else "file_order"] == result["identity"].accuracy
    assert effect["shuffled"] > effect["file_order"] + 0.2
    assert f"{effect['shuffled']:.1%} shuffled" in str(result)


def test_rows_in_no_order_get_no_note(comparison):
    assert (comparison.order_effect, comparison.notes) == (None, [])


def test_a_class_of_one_row_is_a_miss_with_a_note(data):
    X, y = data
    result = compare(X, [9, *y[1:]], "diagonal", **QUICK)
    assert "count as misses: 1." in str(result)


def test_differences_are_from_the_identity_even_when_it_is_not_shown(data, comparison):
    alone = compare(*data, "full", cv=3, **QUICK)
    expected = comparison["full"].accuracy - comparison["identity"].accuracy
    assert list(alone.results) == ["full"]
    assert alone["full"].difference == pytest.approx(expected)


def test_patience_and_time_reach_the_search(data):
    settings = GASettings(population_size=4, generations=10**6)
    for limit in ({"patience": 2}, {"max_time": 0}):
        result = compare(*data, "full", cv=2, settings=settings, random_state=0, **limit)
        assert result.trace_frame()["gen"].max() < 50


def test_every_view_shows_the_same_figures(comparison):
    accuracy = comparison["full"].accuracy
    document = json.loads(json.dumps(comparison.to_dict(), allow_nan=False))
    assert (document["rows"], document["features"], document["classes"]) == (120, 3, 3)
    assert document["results"]["full"]["accuracy"] == accuracy
    assert comparison.to_frame().loc["full", "accuracy"] == accuracy
    means = comparison.folds_frame().groupby("genome")["accuracy"].mean()
    assert means["full"] == pytest.approx(accuracy)
    assert len(comparison.trace_frame()) == 3 * 3 * 7
    for view in (str(pickle.loads(pickle.dumps(comparison))), comparison._repr_html_()):
        assert f"{100 * accuracy:.1f} ±" in view
        assert "held-out accuracy" in view
        assert "training fitness" in view


def test_progress_goes_to_standard_error(data, capsys):
    compare(*data, "diagonal", progress=True, **QUICK)
    out, err = capsys.readouterr()
    assert not out
    assert "%|" in err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"genomes": "ful"}, "method is 'ful'"),
        ({"genomes": []}, "No method"),
        ({"X": np.zeros(120)}, r"X has shape \(120,\)"),
        ({"X": np.full((120, 2), np.inf)}, "infinite"),
        ({"X": np.eye(120, 3000), "genomes": "full"}, "9,000,000 genes"),
        ({"X": np.full((120, 2), 1.7e308)}, "too large to standardise"),
        ({"X": np.full((120, 2), 1j)}, "Complex"),
        ({"X": pd.DataFrame(np.eye(120, 2), columns=["a", "a"])}, "several columns named"),
        ({"y": np.zeros(7)}, r"y has shape \(7,\)"),
        ({"y": np.zeros(120)}, "class"),
        ({"y": [None, *"ab" * 59, "a"]}, "missing values"),
        ({"y": np.linspace(0, 1, 120), "genomes": "nca"}, "nca needs classes"),
        ({"groups": [1, 2]}, "groups has shape"),
        ({"groups": np.arange(120) % 4, "cv": TimeSeriesSplit()}, "leak"),
        ({"k": 0}, "k is 0"),
        ({"k": 500}, "500"),
        ({"cv": 1}, "cv"),
        ({"inner_cv": 1}, "inner_cv"),
        ({"objective": "luck"}, "luck"),
        ({"settings": {}}, "GASettings"),
        ({"test": np.zeros((4, 3))}, "pair"),
        ({"test": (np.zeros((2, 2)), [0, 1])}, "2 features"),
        ({"test": (np.zeros((2, 3)), ["0", "1"])}, "mixes text with numbers"),
        ({"test": (np.zeros((2, 3)), [7, 8])}, "No label"),
        ({"X": np.zeros((20_000, 1)), "y": [0, 1] * 10_000, "genomes": "nca"}, "15,000"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_bad_input_is_refused(data, options, message):
    with pytest.raises(InputError, match=message):
        compare(**{"X": data[0], "y": data[1], "genomes": "identity"} | options)


def test_by_default_a_genome_too_slow_for_the_table_is_left_out_with_a_note(monkeypatch):
    monkeypatch.setattr("deap_metric.metric.comparison.plan._MOST_GENES", 10)
    X, y = np.random.default_rng(0).normal(size=(40, 4)), np.arange(40) % 2
    result = compare(X, y, cv=2, settings=GASettings(generations=1), random_state=0)
    assert list(result.results) == ["identity", "diagonal", "symmetric", "auto"]
    assert "of this size: full." in result.notes[0]
