import numpy as np
import pytest
from deap import algorithms, tools
from scipy import stats

import deap_metric as dm


def logbook(**fields):
    log = tools.Logbook()
    for gen, values in enumerate(zip(*fields.values(), strict=True)):
        log.record(gen=gen, **dict(zip(fields, values, strict=True)))
    return log


def heights(ax):
    return [list(line.get_ydata()) for line in ax.lines]


def band(ax):
    y = ax.collections[0].get_paths()[0].vertices[:, 1]
    return y.min(), y.max()


def test_one_run_shows_best_mean_and_spread(ax):
    assert dm.plot.convergence(logbook(max=[5, 8], avg=[3, 6], std=[2, 1]), ax=ax) is ax
    assert heights(ax) == [[5, 8], [3, 6]]
    assert band(ax) == (1, 7)


def test_runs_are_averaged_and_an_early_stop_holds_its_value(ax):
    dm.plot.convergence([logbook(max=[2, 4, 6]), logbook(max=[10])], ax=ax)
    assert heights(ax) == [[6, 7, 8]]
    assert band(ax) == (2, 10)


def test_groups_differ_in_shape_as_well_as_colour(ax):
    dm.plot.convergence({"a": logbook(max=[1, 2]), "b": [logbook(max=[3, 4])] * 2}, ax=ax)
    assert heights(ax) == [[1, 2], [3, 4]]
    assert len({line.get_marker() for line in ax.lines}) == 2


def test_held_out_accuracy_shares_a_scale_only_with_a_share(ax):
    log = logbook(max=[50, 80], held_out=[0.4, 0.6])
    dm.plot.convergence(log, rows=100, ax=ax)
    assert heights(ax) == [[0.5, 0.8], [0.4, 0.6]]
    ax.clear()
    dm.plot.convergence(log, ax=ax)
    assert [heights(each) for each in ax.figure.axes] == [[[50, 80]], [[0.4, 0.6]]]


@pytest.mark.parametrize(
    ("log", "options"),
    [
        (logbook(max=[9, 9], min=[2, 1]), {"best": "min"}),
        (logbook(min=[2, 1]), {}),
        (logbook(max=[np.array([7, 2]), np.array([8, 1])]), {"objective": 1}),
        (logbook(size=[{"max": 9}] * 2, fitness=[{"max": 2}, {"max": 1}]), {}),
        (logbook(size=[{"max": 2}, {"max": 1}], fitness=[{"max": 9}] * 2), {"chapter": "size"}),
        ([{"gen": 0, "max": 2}, {"gen": 0, "max": 1}], {}),
    ],
)
def test_any_logbook_is_read(ax, log, options):
    assert heights(dm.plot.convergence(log, ax=ax, **options)) == [[2, 1]]


@pytest.mark.parametrize("log", [logbook(nevals=[3]), tools.Logbook()])
def test_a_logbook_without_statistics_says_what_to_do(ax, log):
    with pytest.raises(dm.InputError, match="stats="):
        dm.plot.convergence(log, ax=ax)


@pytest.mark.parametrize("wrong", [None, [0.5, 0.6], ([dm.FullMatrix([1])], logbook(max=[1]))])
def test_what_is_not_a_logbook_is_refused(ax, wrong):
    with pytest.raises(dm.InputError, match="not a logbook"):
        dm.plot.convergence(wrong, ax=ax)


def test_a_comparison_ends_at_its_training_and_held_out_figures(ax):
    table = dm.compare(*dm.datasets.lines_4d(), "identity,full", cv=3, patience=2, random_state=0)
    best, _, held_out = heights(dm.plot.convergence(table, ax=ax))
    assert best[-1] == pytest.approx(table["full"].training_fitness)
    assert held_out[-1] == pytest.approx(table["full"].accuracy)

    ax.clear()
    accuracy, balanced, training, guess, euclidean = dm.plot.comparison(table, ax=ax).lines
    frame = 100 * table.to_frame()
    assert list(accuracy.get_xdata()) == list(frame["accuracy"])
    assert list(training.get_xdata()) == list(frame["training_fitness"])
    assert list(balanced.get_xdata()) == list(frame["balanced_accuracy"])
    assert guess.get_xdata()[0] == 50
    assert euclidean.get_xdata()[0] == frame.loc["identity", "accuracy"]


def test_the_live_curve_keeps_one_second_scale(ax):
    curve = dm.plot.live(ax=ax)

    def record_and_draw(run):
        run.logbook[-1]["held_out"] = 0.5
        curve(run)

    dm.evolve(dm.make_toolbox(*dm.datasets.lines_4d()), 2, callback=record_and_draw, random_state=0)
    assert [heights(twin) for twin in ax.figure.axes[1:]] == [[[0.5] * 3]]


def test_the_live_curve_follows_evolve_without_changing_it(ax):
    toolbox = dm.make_toolbox(*dm.datasets.lines_4d())
    unwatched = dm.evolve(toolbox, 5, population_size=8, random_state=0)
    watched = dm.evolve(toolbox, 5, population_size=8, random_state=0, callback=dm.plot.live(ax=ax))
    assert watched.best == unwatched.best
    assert heights(ax)[0] == unwatched.logbook.select("best")


def test_the_live_curve_follows_a_stock_loop(ax):
    toolbox = dm.make_toolbox(*dm.datasets.lines_4d())
    with dm.plot.live(ax=ax) as curve:
        _, log = algorithms.eaSimple(
            toolbox.population(n=8), toolbox, 0.6, 0.4, 5, stats=curve, verbose=False
        )
    assert heights(ax) == [log.select("max"), log.select("avg")]


RUNS = [
    [{"best": best + gen, "nevals": cost} for gen in range(3)]
    for best, cost in [(0, 10), (1, 10), (2, 10), (7, 20)]
]


@pytest.mark.parametrize(
    ("band", "middle", "ends"),
    [
        ("range", 2.5, (0, 7)),
        ("quartiles", 1.5, np.percentile([0, 1, 2, 7], [25, 75])),
        ("confidence", 2.5, stats.ttest_1samp([0, 1, 2, 7], 0).confidence_interval()),
    ],
)
def test_each_band_is_what_its_name_says(ax, band, middle, ends):
    dm.plot.convergence(RUNS, band=band, ax=ax)
    corners = ax.collections[0].get_paths()[0].vertices
    assert ax.lines[0].get_ydata()[0] == middle
    assert np.unique(corners[corners[:, 0] == 0, 1]) == pytest.approx(tuple(ends))


def test_runs_are_lined_up_by_their_evaluations(ax):
    dm.plot.convergence(RUNS[2:], x="evaluations", legend=False, ax=ax)
    assert ax.lines[0].get_xydata().tolist() == [[20, 5], [30, 5.5], [40, 6], [60, 6.5]]
    assert ax.get_legend() is None
