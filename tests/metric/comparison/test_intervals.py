import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter
from sklearn.model_selection import RepeatedStratifiedKFold

from deap_metric import compare
from deap_metric.io.roles import make_table
from deap_metric.metric.comparison.holdout import Holdout
from deap_metric.metric.comparison.intervals import accuracy_interval, difference_interval


def outcomes(*hits, rows=100):
    return [np.arange(rows) < count for count in hits]


@pytest.mark.parametrize("hits", [0, 37, 100])
def test_one_test_set_gets_wilsons_interval(hits):
    expected = stats.binomtest(hits, 100).proportion_ci(method="wilson")
    assert accuracy_interval(outcomes(hits), 100, 0.25) == pytest.approx(tuple(expected), abs=1e-12)


def test_folds_that_disagree_get_the_corrected_t_interval():
    scores = np.array([0.4, 0.5, 0.7, 0.6, 0.3])
    expected = stats.t.interval(0.95, 4, 0.5, scores.std(ddof=1) * np.sqrt(1 / 5 + 1 / 4))
    folds = outcomes(40, 50, 70, 60, 30)
    assert accuracy_interval(folds, 500, 0.25) == pytest.approx(expected)
    assert difference_interval(folds, outcomes(0, 0, 0, 0, 0), 500, 0.25) == pytest.approx(expected)


def test_folds_that_agree_are_not_certainty():
    assert accuracy_interval(outcomes(10, 10, rows=10), 20, 1)[0] < 0.9
    assert difference_interval(outcomes(5, 5, rows=10), outcomes(5, 5, rows=10), 20, 1)[1] > 0.05


def test_the_paired_interval_covers_the_truth_about_95_times_in_100():
    draws = np.random.default_rng(0).uniform(size=(2000, 200))
    intervals = np.array(
        [
            difference_interval([u < 0.8], [(u > 0.05) & (u < 0.75) | (u > 0.97)], 200, 1)
            for u in draws
        ]
    )
    covered = (intervals[:, 0] <= 0.07) & (intervals[:, 1] >= 0.07)
    assert covered.mean() == pytest.approx(0.95, abs=0.02)


def test_repeated_folds_count_each_row_once():
    y = np.arange(30) % 2
    X = np.random.default_rng(0).normal(size=(30, 2)) + 50 * y[:, None]
    cv = RepeatedStratifiedKFold(n_repeats=10, random_state=0)
    expected = stats.binomtest(30, 30).proportion_ci(method="wilson")
    assert compare(X, y, "identity", cv=cv)["identity"].interval == pytest.approx(tuple(expected))


@pytest.mark.parametrize(("gains", "losses", "rows"), [(5, 0, 20), (150, 86, 1600), (1, 4, 9)])
def test_the_paired_interval_is_walds_with_half_a_row_in_each_cell(gains, losses, rows):
    ours, theirs = np.zeros((2, rows), bool)
    ours[:gains], theirs[gains : gains + losses] = True, True
    # The mean and standard error of a change that is +1, -1 or 0 in the augmented table.
    shares = np.array([gains + 0.5, losses + 0.5, rows - gains - losses + 1]) / (rows + 2)
    change = stats.rv_discrete(values=([1, -1, 0], shares))
    expected = stats.norm.interval(0.95, change.mean(), change.std() / np.sqrt(rows + 2))
    assert difference_interval([ours], [theirs], rows, 1) == pytest.approx(expected)


def test_the_interval_of_a_test_set_in_time_order_covers_the_truth():
    rng, memory = np.random.default_rng(0), 0.97
    X, new = rng.normal(size=(200, 3)), rng.normal(size=(20_000, 3))

    def scored(rows):
        test = rows[:, 1:], rows[:, 0] + rows[:, 1] > 0
        return compare(X[:, 1:], X[:, 0] + X[:, 1] > 0, "identity", test=test, n_jobs=1)

    truth = scored(new)["identity"].accuracy
    series = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(20, 600, 3)), axis=1)
    results = [scored(rows[100:]) for rows in series]
    low, high = np.transpose([result["identity"].interval for result in results])
    assert np.count_nonzero((low < truth) & (truth < high)) >= 18
    assert "time order" in str(results[0])


def test_a_random_walk_is_a_few_observations_and_sorted_rows_all_count():
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(400, 5))
    walks, y = cells.cumsum(axis=0), cells[:, 0] + cells[:, 1]
    drifting = make_table(walks[:, 1:], walks[:, 0] > np.median(walks[:, 0]))
    assert Holdout(drifting, drifting).dependence.rows_as_one > 20
    for target in (y, y > 0):
        for key in (target, cells[:, 2]):
            order = np.argsort(key, kind="stable")
            table = make_table(cells[order, 1:], target[order])
            assert not Holdout(table, make_table(table.features + 1, table.labels)).dependence.found
