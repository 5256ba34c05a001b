import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

import deap_metric as dm
from deap_metric.io.roles import make_table
from deap_metric.metric.comparison.scores import Errors
from deap_metric.metric.comparison.validation import validate


def test_a_models_r2_is_the_one_that_compare_gives_and_sorted_rows_are_pointed_out():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": np.sort(rng.normal(size=150)), "b": rng.normal(size=150)})
    y = 3 * X["a"] + X["b"]
    model = dm.EvolvedKNNRegressor("identity", n_neighbors=3, weights="uniform")
    tried = validate(model.fit(X, y), make_table(X, y), None)
    assert tried.scores.r2 == pytest.approx(cross_val_score(model, X, y).mean())
    assert tried.scores.r2 == pytest.approx(dm.compare(X, y, {"model": model})["model"].r2)
    assert "with folds in file order" in tried.notes[0]


def test_an_error_in_prices_is_written_in_full():
    assert "31,370 against 0.1235 " in str(Errors(0.5, 31370.2, 0.123456))
