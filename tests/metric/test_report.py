import base64
import html
import re
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import deap_metric as dm
from deap_metric.metric.report import comparison_report, model_report
from deap_metric.metric.settings import GASettings

AWKWARD = ["<script>", "=1+1", "_x", "$x_1$"]
SHORT = GASettings(population_size=6, generations=2)


@pytest.fixture(scope="module")
def table():
    X, _ = dm.datasets.random()
    return pd.DataFrame(X, columns=AWKWARD), np.array(AWKWARD)[(4 * X[:, 0]).astype(int)]


def figure_texts(page):
    images = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)', page)
    trees = [ElementTree.fromstring(base64.b64decode(image)) for image in images]
    return [{node.text.lstrip("\u200b") for node in tree.findall(".//{*}text")} for tree in trees]


def text_of(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def test_a_comparison_shows_its_figures_and_keeps_text_as_text(table):
    result = dm.compare(
        *table, ["identity", "diagonal"], cv=3, scale=False, settings=SHORT, random_state=0
    )
    page = comparison_report(
        result, title="<script>", notes=["<b>one", "two"], settings={"<i>": "<u>"}
    )
    assert not re.search(r"<(script|b|i|u|link)>|https?://", page)
    assert "<b>one two" in text_of(page)
    diagonal = result["diagonal"]
    numbers = [diagonal.accuracy, *diagonal.interval, diagonal.difference]
    numbers = 100 * np.array([*numbers, *diagonal.difference_interval])
    assert "{:.1f} {:.1f} to {:.1f} {:+.1f} {:+.1f} to {:+.1f}".format(*numbers) in text_of(page)
    assert "gain lies above zero" in text_of(page)
    accuracy, convergence, *named = figure_texts(page)
    assert "95% interval" in accuracy
    assert {"held-out accuracy", "best (training)"} <= convergence
    assert [set(AWKWARD) <= texts for texts in named] == [True] * 3


def test_a_gain_that_could_be_chance_is_called_so():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 1)), np.arange(60) % 2
    result = dm.compare(X, y, ["nca"], test=(X + 0.1, y), random_state=0)
    assert "could be chance" in text_of(comparison_report(result))


def test_the_identity_alone_has_no_learned_sections(table):
    result = dm.compare(*table, ["identity"], cv=30)
    page = comparison_report(result)
    assert f"classifies {result['identity'].accuracy:.1%} of held-out" in text_of(page)
    assert len(figure_texts(page)) == 1


def test_a_category_that_some_folds_lack_is_reported(table):
    X, y = table
    X = X.assign(kind=["rare"] + ["common", "usual"] * 149 + [None])
    page = comparison_report(dm.compare(X, y, ["diagonal"], cv=3, settings=SHORT, random_state=0))
    matrix, importances = figure_texts(page)[2:4]
    assert [any("rare" in text for text in texts) for texts in (matrix, importances)] == [
        False,
        True,
    ]


@pytest.mark.parametrize("estimator", ["EvolvedMetric", "EvolvedKNNClassifier"])
def test_a_model_report_claims_no_accuracy(table, estimator):
    page = model_report(getattr(dm, estimator)(random_state=0).fit(*table), *table)
    assert "nothing on this page is held-out accuracy" in text_of(page)
    assert [set(AWKWARD) <= texts for texts in figure_texts(page)] == [False, True, True, True]


def test_a_wide_diagonal_is_never_expanded_to_a_square():
    X = np.random.default_rng(0).normal(size=(20, 20_000))
    result = dm.compare(X, np.arange(20) % 2, "diagonal", cv=2, settings=SHORT, random_state=0)
    tracemalloc.start()
    page = comparison_report(result)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 300e6
    assert "only the 1,000 heaviest features" in text_of(page)
