import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import model_selection as splitters

from deap_metric import InputError
from deap_metric.metric.fitness.folds import fold_ids

Y = np.arange(12) % 2


def ids_of(splits, rows):
    ids = np.full(rows, -1)
    for fold, (_, test) in enumerate(splits):
        ids[test] = fold
    return ids


@pytest.mark.parametrize("seed", range(10))
def test_a_count_gives_the_stratified_folds_of_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    y, count = rng.choice(list("zamb"), 60, p=[0.5, 0.3, 0.15, 0.05]), int(rng.integers(2, 11))
    with warnings.catch_warnings(action="ignore"):
        expected = ids_of(splitters.StratifiedKFold(count).split(y, y), len(y))
    assert_array_equal(fold_ids(y, count), expected)


def test_a_count_with_groups_gives_the_group_folds_of_scikit_learn():
    groups = np.random.default_rng(0).permutation(
        np.repeat(np.arange(9), [3, 1, 4, 9, 5, 2, 6, 8, 7])
    )
    y = np.arange(len(groups)) % 2
    expected = ids_of(splitters.GroupKFold(4).split(y, y, groups), len(y))
    assert_array_equal(fold_ids(y, 4, groups), expected)


def test_too_few_rows_or_groups_for_the_count_are_each_a_fold():
    assert sorted(fold_ids([0, 1, 0], 10)) == [0, 1, 2]
    assert len(set(fold_ids(Y, 10, np.arange(12) // 4))) == 3


def test_leave_one_out_leaves_out_a_row_or_a_group():
    assert_array_equal(fold_ids(Y, "loo"), np.arange(12))
    assert_array_equal(fold_ids(Y, "loo", np.arange(12) // 4), np.arange(12) // 4)


def test_a_splitter_its_splits_and_named_folds_agree():
    splitter = splitters.KFold(3, shuffle=True, random_state=0)
    expected = ids_of(splitter.split(Y), 12)
    for cv in splitter, splitter.split(Y), list(splitter.split(Y)), [f"day {i}" for i in expected]:
        assert_array_equal(fold_ids(Y, cv), expected)


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (1, None, "at least 2"),
        (2.5, None, "whole number"),
        ("ten", None, "Give a count"),
        ([0, 1], None, "each of the 12 rows"),
        ([7] * 12, None, "one fold"),
        (3, [0] * 12, "one fold"),
        (splitters.TimeSeriesSplit(3), None, "exactly once"),
        (splitters.RepeatedKFold(n_splits=2, n_repeats=2), None, "exactly once"),
        (splitters.KFold(50), None, "cannot split"),
        (np.arange(12) % 3, np.arange(12) // 4, "leak"),
    ],
)
def test_folds_that_cannot_work_are_refused(cv, groups, message):
    with pytest.raises(InputError, match=message):
        fold_ids(Y, cv, groups)
