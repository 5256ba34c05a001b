import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.tree import ExtraTreeClassifier

import deap_metric as dm
from deap_metric.metric.comparison import execution
from deap_metric.metric.comparison.significance import Ranking, effect_sizes, holm
from deap_metric.metric.report import study_report

NAME = "=A_1 & <b>*50%*</b> | $x$"
METHODS = {
    "Euclidean": "identity",
    "full": "full",
    NAME: lambda X, y: dm.make_toolbox(X, y, "diagonal"),
}
OPTIONS = {"seeds": 3, "evaluations": 120, "cv": 3, "settings": dm.GASettings(10)}


@pytest.fixture(scope="module")
def tables(data):
    return {"[noisy]": data, "lines": "noisy_lines", "drawn": dm.datasets.random}


@pytest.fixture(scope="module")
def study(tables):
    return dm.study(tables, METHODS, **OPTIONS)


def test_each_run_is_the_comparison_of_its_seed(study):
    options = {"cv": 3, "settings": dm.GASettings(10, 120), "max_evaluations": 120}
    alone = dm.compare(*dm.datasets.random(2), METHODS, random_state=2, **options)
    pd.testing.assert_frame_equal(*(run.trace_frame() for run in (alone, study["drawn"][2])))


def test_searches_get_equal_budgets_to_within_a_generation(study):
    spent = [
        f.evaluations for run in study["[noisy]"] for m in ("full", NAME) for f in run[m].folds
    ]
    assert 120 <= min(spent) <= max(spent) < 130


def test_the_paired_test_is_the_corrected_resampled_t_test(study):
    ours, theirs = (
        np.array([fold.score for run in study["drawn"] for fold in run[method].folds])
        for method in ("full", "Euclidean")
    )
    # The correction divides the ordinary t by the root of 1 + folds × test rows / training rows.
    t = stats.ttest_rel(ours, theirs).statistic / np.sqrt(1 + 9 / 2)
    row = study.tests().loc["drawn", "full"]
    assert row["p"] == pytest.approx(2 * stats.t.sf(abs(t), 8))
    assert row["difference"] == pytest.approx((ours - theirs).mean())
    assert (row["low"] > 0) == (row["p"] < 0.05)


def test_training_fitness_is_tested_over_the_seeds(study):
    ours, theirs = ([run[m].training_fitness for run in study["[noisy]"]] for m in (NAME, "full"))
    found = study.tests("full", "training_fitness").loc[("[noisy]", NAME), "p"]
    assert found == pytest.approx(stats.ttest_rel(ours, theirs).pvalue)


def test_more_seeds_on_one_test_set_are_not_more_rows(data):
    X, y = data
    table = {"one": {"X": X[:80], "y": y[:80], "test": (X[80:], y[80:])}}
    few, many = (dm.study(table, "identity,guess", seeds).tests() for seeds in (1, 5))
    assert few["p"].item() == pytest.approx(many["p"].item())


def test_more_seeds_on_the_same_folds_are_not_more_folds(data):
    few, many = (dm.study({"one": data}, "identity,guess", seeds).tests() for seeds in (1, 8))
    assert few["p"].item() == pytest.approx(many["p"].item())


def test_seeds_are_independent_only_if_they_draw_new_rows():
    X, y = dm.datasets.random()

    def resampled(seed):
        rows = np.random.default_rng(seed).permutation(len(y))[:250]
        return X[rows], y[rows]

    tables = {
        "drawn": dm.datasets.random,
        "resampled": resampled,
        "jittered": lambda seed: (X + np.random.default_rng(seed).normal(0, 1e-3, X.shape), y),
    }
    study = dm.study(tables, "guess,identity", 5, cv=3)
    for name, found in study.tests()["p"].droplevel("method").items():
        scores = ([run[method].score for run in study[name]] for method in study.methods)
        over_seeds = stats.ttest_rel(*scores).pvalue
        assert (found == pytest.approx(over_seeds, abs=0)) == (name == "drawn")


def test_an_objective_for_numbers_settles_the_task(data):
    X, _ = data
    study = dm.study({"counts": (X, np.arange(len(X)) % 3)}, "identity", 1, objective="r2")
    assert study["counts"][0].holdout.numeric


def test_holm_steps_down_and_never_reorders():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_effect_sizes_are_the_textbooks():
    ours, theirs = np.array([1.0, 2, 3, 5]), np.array([0.0, 2, 2, 1])
    d, a12 = effect_sizes(ours, theirs)
    assert d == pytest.approx(stats.ttest_ind(ours, theirs).statistic * np.sqrt(2 / 4))
    assert a12 == stats.mannwhitneyu(ours, theirs).statistic / 16


def test_ranks_follow_friedman_and_nemenyi():
    scores = pd.DataFrame(
        np.random.default_rng(0).normal([0, 0.3, 2, 4], size=(14, 4)), columns=list("abcd")
    )
    ranking = Ranking.of(scores)
    assert ranking.p == pytest.approx(stats.friedmanchisquare(*scores.to_numpy().T).pvalue)
    assert ranking.critical_difference == pytest.approx(2.569 * np.sqrt(20 / 84), abs=1e-3)
    assert list(ranking.ranks.index) == list("dcba")
    for first in "abcd":
        for second in "abcd".replace(first, ""):
            near = abs(ranking.ranks[first] - ranking.ranks[second]) < ranking.critical_difference
            assert any({first, second} <= set(names) for names in ranking.alike) == near


def test_four_wins_of_four_between_two_methods_show_nothing():
    ranking = Ranking.of(pd.DataFrame({"a": [1.0] * 4, "b": [0.0] * 4}))
    assert (ranking.p, ranking.alike) == (0.125, [["a", "b"]])


def test_one_method_under_two_names_is_seldom_called_different():
    """A quick form of experiments/benchmarks/false_alarms.py."""
    rng, alarms = np.random.default_rng(0), 0
    methods = {"one": ExtraTreeClassifier(), "two": ExtraTreeClassifier()}
    for _ in range(20):
        X = rng.normal(size=(40, 3))
        table = {"table": (X, X[:, 0] + rng.normal(size=40) > 0)}
        tests = dm.study(table, methods, 3, cv=2, n_jobs=1).tests()
        assert tests["difference"].notna().all()
        alarms += tests["p_holm"].item() < 0.05
    assert alarms <= 1


def test_users_text_stays_text_in_every_export(study):
    latex = study.to_latex()
    assert r"=A\_1 \& \textless{}b\textgreater{}{*}50\%{*}" in latex and "\n{[}noisy{]} &" in latex
    assert r"\textbf{100.0 $\pm$ 0.0" in latex and latex.isascii()
    assert r"=A_1 \& \<b\>\*50%\*\</b\> \| \$x\$" in study.to_markdown()
    assert f"'{NAME}" in {row[1] for row in csv.reader(io.StringIO(study.to_csv()))}
    assert "<b>" not in study._repr_html_() + study_report(study)
    assert json.loads(json.dumps(study.to_dict(), allow_nan=False))["seeds"] == [0, 1, 2]


def test_the_plots_show_the_ranks_and_the_searches(study):
    from matplotlib.figure import Figure

    left, right = Figure((12, 4)).subplots(1, 2)
    ranks = (
        study.to_frame()["score"].groupby("table").rank(ascending=False).groupby("method").mean()
    )
    dots = next(line for line in dm.plot.ranks(study, ax=left).lines if line.get_marker() == "o")
    assert list(dots.get_xdata()) == pytest.approx(sorted(ranks))
    dm.plot.convergence(study["[noisy]"], x="evaluations", band="confidence", ax=right)
    assert 120 <= right.lines[0].get_xdata()[-1] < 130


def test_a_study_resumes_and_takes_more_seeds(study, tables, tmp_path, monkeypatch):
    dm.study(tables, METHODS, checkpoint=tmp_path, **OPTIONS | {"seeds": 2})
    ran, run_task = set(), execution.run_task
    monkeypatch.setattr(execution, "run_task", lambda *a: ran.add(a[0].seed) or run_task(*a))
    resumed = dm.study(tables, METHODS, checkpoint=tmp_path, n_jobs=1, **OPTIONS)
    assert ran == {2} and resumed.to_latex() == study.to_latex()


def test_a_cluster_gives_the_local_result(study, tables):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
    ) as cluster:
        remote = dm.study(tables, METHODS, scheduler=cluster.scheduler_address, **OPTIONS)
    assert remote.to_latex() == study.to_latex()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tables": []}, "no table"),
        ({"tables": [(np.eye(4), [0, 0, 1, 1])]}, "need names"),
        ({"tables": {"odd": 3}}, 'The table "odd": This is not a table'),
        ({"tables": {"odd": {"X": np.eye(4), "Y": 1}}}, "A key is 'Y'"),
        ({"seeds": 0}, "seeds is 0"),
        ({"seeds": [1, 1]}, "repeats"),
        ({"evaluations": "many"}, "evaluations is 'many'"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(dm.InputError, match=message):
        dm.study(**{"tables": "iris", "methods": "identity"} | options)


def test_a_study_says_as_compare_does_that_y_was_taken_for_a_number():
    X, y = np.random.default_rng(0).normal(size=(2, 40, 2))
    (note,) = dm.compare(X, y[:, 0], "identity").notes
    assert "taken for a number" in note
    assert dm.study({"t": (X, y[:, 0])}, "identity", 1).notes == [f"t: {note}"]
    assert not dm.study({"t": {"X": X, "y": y[:, 0], "task": "regression"}}, "identity", 1).notes
