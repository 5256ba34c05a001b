import numpy as np
import pytest
from scipy import stats

from deap_metric.metric.comparison.intervals import accuracy_interval, difference_interval


def outcomes(*hits, rows=100):
    return [np.arange(rows) < count for count in hits]


@pytest.mark.parametrize("hits", [0, 37, 100])
def test_one_test_set_gets_wilsons_interval(hits):
    expected = stats.binomtest(hits, 100).proportion_ci(method="wilson")
    assert accuracy_interval(outcomes(hits), 0.25) == pytest.approx(tuple(expected), abs=1e-12)


def test_folds_that_disagree_get_the_corrected_t_interval():
    scores = np.array([0.4, 0.5, 0.7, 0.6, 0.3])
    expected = stats.t.interval(0.95, 4, 0.5, scores.std(ddof=1) * np.sqrt(1 / 5 + 1 / 4))
    folds = outcomes(40, 50, 70, 60, 30)
    assert accuracy_interval(folds, 0.25) == pytest.approx(expected)
    assert difference_interval(folds, outcomes(0, 0, 0, 0, 0), 0.25) == pytest.approx(expected)


def test_folds_that_agree_are_not_certainty():
    assert accuracy_interval(outcomes(10, 10, rows=10), 1)[0] < 0.9
    assert difference_interval(outcomes(5, 5, rows=10), outcomes(5, 5, rows=10), 1)[1] > 0.05


def test_the_paired_interval_covers_the_truth_about_95_times_in_100():
    draws = np.random.default_rng(0).uniform(size=(2000, 200))
    intervals = np.array(
        [difference_interval([u < 0.8], [(u > 0.05) & (u < 0.75) | (u > 0.97)], 1) for u in draws]
    )
    covered = (intervals[:, 0] <= 0.07) & (intervals[:, 1] >= 0.07)
    assert covered.mean() == pytest.approx(0.95, abs=0.02)
