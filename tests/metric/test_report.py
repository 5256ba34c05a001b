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


def test_a_comparison_leads_with_its_answer_and_keeps_text_as_text(table):
    result = dm.compare(
        *table, ["identity", "diagonal"], cv=3, scale=False, settings=SHORT, random_state=0
    )
    page = comparison_report(
        result, title="<script>", notes=["<b>one", "two"], settings={"<i>": "<u>"}
    )
    assert not re.search(r"<(script|b|i|u|link)>|https?://", page)
    lead = text_of(page[page.index("<h1>") : page.index("<h2>")])
    assert lead.endswith("<b>one two") and "The best method is diagonal" in lead
    assert "gain lies above zero" in lead
    assert "<script> (" in lead and "=1+1 (" in lead
    diagonal = result["diagonal"]
    numbers = [diagonal.accuracy, *diagonal.interval, diagonal.difference]
    numbers = 100 * np.array([*numbers, *diagonal.difference_interval])
    assert "{:.1f} {:.1f} to {:.1f} {:+.1f} {:+.1f} to {:+.1f}".format(*numbers) in text_of(page)
    accuracy, before, after, convergence = figure_texts(page)
    assert "95% interval" in accuracy
    assert {"held-out accuracy", "best (training)"} <= convergence
    assert set(AWKWARD) <= before & after


def test_the_best_distance_comes_first_and_its_own_fitness_is_called_so():
    names = [f"Aspect ratio of the {part} plate (percent)" for part in ("a", "b", "c", "d")]
    X, y = dm.datasets.lines_4d()
    result = dm.compare(
        pd.DataFrame(X, columns=names), y, "diagonal,auto", cv=2, settings=SHORT, random_state=0
    )
    page = comparison_report(result)
    assert re.findall(r"<h2>(\w+):", page) == ["auto", "diagonal"]
    assert all(f">{name}</bdi></th>" in page for name in names)
    assert sum("the search's own fitness" in texts for texts in figure_texts(page)) == 1


def test_on_noise_the_page_says_that_nothing_beats_guessing():
    rng = np.random.default_rng(0)
    for y in (rng.integers(2, size=100), rng.normal(size=100)):
        result = dm.compare(
            rng.normal(size=(100, 3)), y, "guess,diagonal", settings=SHORT, random_state=0
        )
        assert "No method is clearly better than guessing" in comparison_report(result)


def test_every_figure_is_narrow_enough_for_a_phone(table):
    page = comparison_report(dm.compare(*table, "full", cv=2, settings=SHORT, random_state=0))
    images = map(base64.b64decode, re.findall(r"base64,([^\"]+)", page))
    widths = [float(ElementTree.fromstring(image).get("width")[:-2]) for image in images]
    assert len(widths) == 4 and max(widths) < 310


def test_a_gain_that_could_be_chance_is_called_so():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 1)), np.arange(60) % 2
    result = dm.compare(X, y, ["nca"], test=(X + 0.1, y), random_state=0)
    assert "could be chance" in text_of(comparison_report(result))


def test_the_identity_alone_has_no_learned_sections(table):
    result = dm.compare(*table, ["identity"], cv=30)
    page = comparison_report(result)
    assert f"accuracy is {result['identity'].accuracy:.1%}" in text_of(page)
    assert len(figure_texts(page)) == 1


def test_a_category_that_some_folds_lack_is_reported(table):
    X, y = table
    X = X.assign(kind=["rare"] + ["common", "usual"] * 149 + [None])
    page = comparison_report(dm.compare(X, y, ["diagonal"], cv=3, settings=SHORT, random_state=0))
    row = page[page.index(">kind</bdi></th>") :].partition("</tr>")[0]
    assert row.count('class="strip"') == 2  # The first fold lacks the rare category.


@pytest.mark.parametrize(
    "estimator", ["EvolvedMetric", "EvolvedKNNClassifier", "EvolvedKNNRegressor"]
)
def test_a_model_report_names_the_model_and_claims_no_score(table, estimator):
    X, y = table
    y = X["_x"] if estimator.endswith("Regressor") else y
    model = getattr(dm, estimator)(random_state=0).fit(X, y)
    text = text_of(model_report(model, X, y))
    assert "nothing on this page is a held-out score" in text and f"is an {estimator}" in text
    for name, share in zip(AWKWARD, model.feature_importances_, strict=True):
        assert f"{name} {share:.1%}" in text


def test_a_wide_diagonal_is_never_expanded_to_a_square():
    X = np.random.default_rng(0).normal(size=(20, 20_000))
    result = dm.compare(X, np.arange(20) % 2, "diagonal", cv=2, settings=SHORT, random_state=0)
    tracemalloc.start()
    page = comparison_report(result)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 300e6
    assert "the 30 of 20,000 features" in text_of(page)
