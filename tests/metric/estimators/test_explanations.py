import numpy as np
import pandas as pd
import pytest
from deap import base, creator
from sklearn.base import clone
from sklearn.datasets import load_wine, make_friedman1

import deap_metric as dm
from tests import reference

X, y = load_wine(return_X_y=True, as_frame=True)
y = y.map(dict(enumerate("abc")))
PLAIN = [{"n_neighbors": 4}, {"n_neighbors": 7, "weights": "distance"}, {"genome": "diagonal"}]


def fitted(kind, rows, targets, options, **fit_options):
    return kind(generations=1, random_state=0, **options).fit(rows, targets, **fit_options)


@pytest.mark.parametrize("options", [{}, *PLAIN])
def test_shares_rebuild_a_number(options):
    rows, numbers = make_friedman1(400, random_state=0)
    weights = np.arange(100) % 3
    model = fitted(
        dm.EvolvedKNNRegressor, rows[:100], numbers[:100], options, sample_weight=weights
    )
    behind = model.explain(rows[100:])
    np.testing.assert_array_equal(behind["target"], numbers[behind["neighbour"]])
    rebuilt = (behind["share"] * behind["target"]).groupby(behind["row"]).sum()
    # The targets span 25, and a system with a small ridge is solved in float32.
    np.testing.assert_allclose(rebuilt, model.predict(rows[100:]), atol=1e-2)
    assert weights[behind["neighbour"]].all()


@pytest.mark.parametrize("options", [{}, *PLAIN])
def test_shares_rebuild_a_class_and_distances_are_those_of_kneighbors(options):
    model = fitted(dm.EvolvedKNNClassifier, X[::2], y[::2], options)
    behind = model.explain(X[1::2])
    totals = behind.pivot_table("share", "row", "target", "sum", fill_value=0)
    np.testing.assert_allclose(totals.sum(axis=1), 1, atol=1e-4)
    if options:
        np.testing.assert_allclose(totals, model.predict_proba(X[1::2]), atol=1e-12)
    assert np.mean(totals.idxmax(axis=1) == model.predict(X[1::2])) > 0.97
    np.testing.assert_array_equal(behind["target"], y[behind["index"]])
    np.testing.assert_array_equal(behind["index"], 2 * behind["neighbour"])

    distances, nearest = model.kneighbors(X[1::2], 1)
    listed = behind.set_index(["row", "neighbour"]).loc[list(enumerate(nearest[:, 0]))]
    np.testing.assert_allclose(listed["distance"], distances[:, 0], rtol=1e-4)


def test_the_top_rows_are_the_weightiest_and_ties_share_alike():
    model = dm.EvolvedKNNClassifier.from_matrix([1.0], n_neighbors=2)
    model.fit([[2.0], [0.5], [2.0], [2.0], [9.0]], list("abbaa"))
    behind = model.explain([[0.0], [9.0]])
    assert behind["neighbour"].tolist() == [1, 0, 2, 3, 4, 0, 2, 3]
    np.testing.assert_allclose(behind["share"], [1 / 2, 1 / 6, 1 / 6, 1 / 6] * 2)
    np.testing.assert_allclose(behind["distance"], [0.5, 2, 2, 2, 0, 7, 7, 7])
    assert model.explain([[0.0], [9.0]], top=1)["neighbour"].tolist() == [1, 4]


def test_neighbours_are_named_by_their_place_in_a_table_with_copies():
    rows = pd.concat([X[:20], X], ignore_index=True)
    labels = pd.concat([y[:20], y], ignore_index=True)
    model = fitted(dm.EvolvedKNNClassifier, rows, labels, {})
    assert model.copies_.tolist() == [[20 + row, row] for row in range(20)]
    assert model.explain(X.iloc[[3, 100]], top=1)["neighbour"].tolist() == [3, 120]


@pytest.mark.parametrize("genome", ["diagonal", "symmetric", "full"])
def test_an_evolved_individual_becomes_a_model_that_saves(genome, tmp_path):
    rows, codes = X.to_numpy(), pd.factorize(y)[0]
    toolbox = dm.make_toolbox(rows[::2], codes[::2], genome, k=3)
    best = dm.evolve(toolbox, 2, population_size=6, random_state=0).best
    model = clone(dm.EvolvedKNNClassifier.from_matrix(best, n_neighbors=3))
    dm.save(model.fit(rows[::2], codes[::2]), tmp_path / "model.json")
    for one in (model, dm.load(tmp_path / "model.json")):
        np.testing.assert_array_equal(one.components_, best.matrix)
        expected = reference.predict(rows[::2], codes[::2], rows[1::2], 3, best.matrix)
        np.testing.assert_array_equal(one.predict(rows[1::2]), expected)


def test_a_bare_list_of_genes_becomes_a_model():
    creator.create("ExplainedFitness", base.Fitness, weights=(1.0,))
    creator.create("ExplainedGenes", list, fitness=creator.ExplainedFitness)
    toolbox = dm.make_toolbox(X, y, "symmetric", individual=creator.ExplainedGenes)
    best = dm.evolve(toolbox, 1, population_size=4, random_state=0).best
    model = dm.EvolvedKNNClassifier.from_matrix(best).fit(X, y)
    assert dm.KNNFitness(X, y)(model.components_) == best.fitness.values


def test_a_given_matrix_keeps_every_column_and_must_fit_the_table():
    frame = X.iloc[:, :2].assign(id=range(len(X)))
    assert dm.EvolvedMetric.from_matrix(np.eye(3)).fit(frame, y).transform(frame)[5, 2] == 5
    with pytest.raises(dm.InputError, match="2 columns, and X has 3"):
        dm.EvolvedKNNRegressor.from_matrix(np.eye(2)).fit(frame, np.arange(len(X)))
