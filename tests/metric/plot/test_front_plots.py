import numpy as np
import pytest
from deap import tools
from sklearn.datasets import load_wine

import deap_metric as dm
from deap_metric.metric.report import selection_report

X, y = load_wine(return_X_y=True, as_frame=True)


@pytest.fixture(scope="module")
def selector():
    named = X.rename(columns={"flavanoids": "<b>$x^$"})
    return dm.EvolvedFeatureSelector(3, random_state=0).fit(named, y)


def test_a_selectors_held_out_and_training_scores_are_drawn_apart(selector):
    ax = dm.plot.front(selector)
    lines = {line.get_label().split()[0]: line.get_ydata() for line in ax.lines}
    assert lines["held"] == pytest.approx(100 * selector.held_out()["held_out"])
    assert lines["training"] == pytest.approx(100 * selector.held_out()["training"])
    assert lines["commonest"][0] == pytest.approx(100 * 71 / 178)
    assert ax.get_xlabel() == "features"


def test_frequencies_show_every_feature_that_was_ever_chosen(selector):
    ax = dm.plot.frequencies(selector)
    ax.figure.canvas.draw()
    drawn = np.concatenate([line.get_xdata() for line in ax.lines])
    assert drawn.sum() == pytest.approx(100 * selector.frequencies().sum())


def test_the_report_keeps_names_as_text(selector):
    page = selection_report(selector)
    assert "&lt;b&gt;$x^$" in page
    assert "<b>" not in page


@pytest.mark.parametrize("objective", [["hits", "margin"], ["hits", "margin", "f1"]])
def test_a_run_or_a_pareto_front_is_drawn(objective):
    run = dm.evolve(dm.make_toolbox(X, y, "diagonal", objective=objective), 5, random_state=0)
    archive = tools.ParetoFront()
    archive.update(run.front + run.population)
    for found in (run, archive):
        ax = dm.plot.front(found, labels=objective)
        points = ax.lines[0].get_xydata() if ax.lines else ax.collections[0].get_offsets()
        assert points.tolist() == [list(one.fitness.values[1::-1]) for one in run.front]
        assert ax.get_ylabel() == "hits"


def test_one_objective_is_no_front():
    with pytest.raises(dm.InputError, match="convergence"):
        dm.plot.front(dm.evolve(dm.make_toolbox(X, y), 0))
