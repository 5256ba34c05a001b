import numpy as np
import pandas as pd
import pytest

from deap_metric.io.copies import find_copies
from deap_metric.io.matching import evidence_notes, match_table
from deap_metric.io.near_copies import join_near_copies
from deap_metric.io.roles import make_table
from deap_metric.io.rounding import find_roundings, with_equal_targets

RNG = np.random.default_rng(0)
PARTY = RNG.integers(0, 2, (435, 1))
AGE = RNG.integers(18, 80, 300)
DISCRETE = {
    "four binary columns": RNG.integers(0, 2, (2000, 4)),
    "twelve binary columns": RNG.integers(0, 2, (1000, 12)),
    "passengers": RNG.integers(0, [4, 2, 2], (2201, 3)),
    "one-hot": np.hstack([np.eye(levels)[RNG.integers(0, levels, 1000)] for levels in (30, 20, 8)]),
    "sparse": RNG.random((1000, 60)) < 0.03,
    "votes": PARTY ^ (RNG.random((435, 16)) < 0.1),
    "correlated and rounded": (RNG.normal(size=(500, 1)) + RNG.normal(0, 0.1, (500, 3))).round(1),
    "one measurement": AGE[:, None],
    "one measurement in three forms": np.c_[AGE, AGE**2, -np.log(AGE)],
}
WIDE = {
    "two measurements": RNG.normal(size=(200, 2)),
    "rounded measurements": RNG.normal(size=(200, 8)).round(1),
    "categories": RNG.integers(0, 3, (200, 20)),
    "gaps": np.where(RNG.random((200, 9)) < 0.1, np.nan, RNG.normal(size=(200, 9))),
}


@pytest.mark.parametrize("rows", DISCRETE.values(), ids=DISCRETE)
def test_twins_by_chance_are_no_copies(rows):
    assert pd.DataFrame(rows).duplicated().sum() > 50
    np.testing.assert_array_equal(find_copies(rows), np.arange(len(rows)))


@pytest.mark.parametrize("rows", WIDE.values(), ids=WIDE)
@pytest.mark.parametrize("extra", [np.r_[0:200, 0:200], np.r_[0:10].repeat(15), np.r_[5:60]])
def test_repeated_and_oversampled_rows_point_to_their_original(rows, extra):
    origins = np.r_[0:200, extra]
    np.testing.assert_array_equal(find_copies(rows[origins], origins % 2), origins)


def test_a_repeated_discrete_table_keeps_its_chance_twins_apart():
    rows = RNG.integers(0, 2, (300, 7))
    copies = find_copies(np.repeat(rows, 3, axis=0))
    np.testing.assert_array_equal(copies, np.arange(0, 900, 3).repeat(3))


def test_twins_whose_targets_differ_are_separate_observations():
    towns = RNG.normal(size=(100, 5))[RNG.integers(0, 100, 500)]
    np.testing.assert_array_equal(find_copies(towns, RNG.integers(0, 2, 500)), np.arange(500))


def test_zero_equals_minus_zero_and_columns_are_not_interchangeable():
    rows = np.vstack([[0.0, 1.5, 2.5], [-0.0, 1.5, 2.5], [0.0, 2.5, 1.5], RNG.random((50, 3))])
    assert find_copies(rows)[:3].tolist() == [0, 0, 2]


def test_notes_count_copies_within_a_table_and_between_two():
    frame = pd.DataFrame(RNG.normal(size=(150, 3))).add_prefix("x")
    frame["colour"], labels = RNG.choice(["red", "blue"], 150), RNG.choice(["a", "b"], 150)
    train, test = np.r_[0:100, 0:7], np.r_[88:150]
    training = make_table(frame.iloc[train], labels[train])
    later = frame.iloc[test, ::-1].astype({"colour": "category"})
    within, between = evidence_notes(training, match_table(later, labels[test], training.schema))
    assert "7 of 107" in within
    assert "12 of 62" in between


@pytest.mark.parametrize("changed", [3, 20])
def test_a_copy_of_a_training_row_is_found_though_its_label_was_changed(changed):
    rows, labels = RNG.normal(size=(150, 4)), RNG.integers(0, 2, 150)
    training, later = make_table(rows[:100], labels[:100]), labels[70:].copy()
    later[:changed] ^= 1
    found = training.copies_in(match_table(rows[70:], later, training.schema))
    assert found.tolist() == [True] * 30 + [False] * 50


@pytest.mark.parametrize("rows", DISCRETE.values(), ids=DISCRETE)
def test_chance_twins_of_training_rows_are_no_copies(rows):
    labels, half = np.random.default_rng(0).integers(0, 2, len(rows)), len(rows) // 2
    training = make_table(rows[:half], labels[:half], keep=True)
    assert not training.copies_in(match_table(rows[half:], labels[half:], training.schema)).any()


def test_a_discrete_table_given_again_as_the_test_is_all_copies():
    rows, labels, order = (
        RNG.integers(0, 2, (300, 3)),
        RNG.integers(0, 2, 300),
        RNG.permutation(300),
    )
    training = make_table(rows, labels)
    assert training.copies_in(match_table(rows[order], labels[order], training.schema)).all()


@pytest.mark.parametrize(("levels", "respell"), [("12", int), (["Yes", "No"], str.upper)])
def test_a_copy_is_found_though_its_category_is_spelled_otherwise(levels, respell):
    frame = pd.DataFrame(RNG.normal(size=(150, 3))).add_prefix("x")
    frame["kind"], labels = RNG.choice(list(levels), 150), RNG.integers(0, 2, 150)
    training, later = make_table(frame[:100], labels[:100]), frame[70:].copy()
    later["kind"] = later["kind"].map(respell)
    assert training.copies_in(match_table(later, labels[70:], training.schema)).sum() == 30


def test_a_specimen_measured_again_is_a_replicate_and_no_copy():
    specimens = np.r_[0:100, 0:100, 0:37]
    table = make_table(RNG.normal(size=(100, 4))[specimens], RNG.normal(size=237))
    np.testing.assert_array_equal(table.copies, np.arange(237))
    np.testing.assert_array_equal(table.replicates, specimens)


ROUNDINGS = {
    "fewer decimals": lambda rows: rows.round(2),
    "half away from zero": lambda rows: np.floor(rows * 100 + 0.5) / 100,
    "significant digits": np.vectorize(lambda cell: float(f"{cell:.3g}")),
    "by column": lambda rows: np.c_[rows[:, :2].round(1), rows[:, 2:].round(3)],
    "float32": lambda rows: rows.astype(np.float32),
}


@pytest.mark.parametrize("rounded", ROUNDINGS.values(), ids=ROUNDINGS)
@pytest.mark.parametrize("count", [4, 200])
def test_a_row_that_was_rounded_otherwise_is_a_copy(rounded, count):
    cells = np.random.default_rng(0).normal(5, 1, (250, 6)).round(4)
    cells[::7, 3] = np.nan
    both = np.r_[cells[:200], rounded(cells[:count])]
    for targets in (both[:, 0], both[np.r_[0:200, 0:count], 0] > 5):
        assert make_table(both[:, 1:], targets).copies.tolist() == [*range(200), *range(count)]
    training, later = make_table(cells[:200, 1:], cells[:200, 0]), rounded(cells[200 - count :])
    found = training.copies_in(match_table(later[:, 1:], later[:, 0], training.schema))
    assert found.tolist() == [True] * count + [False] * 50


@pytest.mark.parametrize("columns", [1, 2, 6])
@pytest.mark.parametrize("decimals", [1, 2, 4])
def test_rows_that_are_close_by_chance_are_no_roundings(columns, decimals):
    cells = np.random.default_rng(0).normal(size=(1000, columns))
    for rows in (cells, cells.cumsum(axis=0) / 10, np.maximum(cells - 0.5, 0)):
        assert find_roundings(rows.round(decimals)).tolist() == list(range(1000))


@pytest.mark.parametrize("settings", [[0.5, 1], [0.05, 0.1], [7, 7.4], [[0.5, 0.05], [1, 0.1]]])
@pytest.mark.parametrize(("columns", "decimals"), [(10, 2), (10, 0), (1, 3)])
def test_a_specimen_at_two_settings_is_not_rounded(settings, columns, decimals):
    specimens = np.random.default_rng(0).uniform(1, 90, (100, columns)).round(decimals)
    rows = np.c_[specimens.repeat(2, axis=0), np.tile(np.reshape(settings, (2, -1)), (100, 1))]
    assert find_roundings(rows).tolist() == list(range(200))


def test_only_a_rounded_row_with_the_same_target_takes_the_cells_of_its_original():
    found = with_equal_targets(np.array([0, 1, 0, 1]), np.array([2.718, 3.142, 2.72, 9.0]))
    assert found.tolist() == [0, 1, 0, 3]


NEAR_COPIES = {
    "a blank column": lambda rows, rng: np.c_[np.full(len(rows), np.nan), rows[:, 1:]],
    "a blank cell": lambda rows, rng: np.where(
        rng.integers(5, size=(len(rows), 1)) == range(5), np.nan, rows
    ),
    "jitter": lambda rows, rng: rows + rng.normal(0, 1e-4, rows.shape),
}


@pytest.mark.parametrize("alter", NEAR_COPIES.values(), ids=NEAR_COPIES)
def test_near_copies_both_count_but_share_a_fold_and_are_no_test_rows(alter):
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(250, 5)), rng.integers(2, size=250)
    table = make_table(np.r_[rows, alter(rows, rng)], np.tile(labels, 2))
    assert table.copies.tolist() == list(range(500))
    assert table.replicates.tolist() == 2 * list(range(250))
    training = make_table(rows[:200], labels[:200])
    later = match_table(alter(rows, rng)[150:], labels[150:], training.schema)
    assert training.copies_in(later).tolist() == [True] * 50 + [False] * 50


@pytest.mark.parametrize("columns", [2, 3, 8])
def test_rows_that_are_close_by_chance_are_no_near_copies(columns):
    rng = np.random.default_rng(0)
    cells, own = rng.normal(size=(3000, columns)), np.arange(3000)
    holed = np.where(rng.random(cells.shape) < 0.4, np.nan, cells.round(2))
    clusters = cells + 1e4 * rng.integers(3, size=(3000, 1))
    for rows in (cells, cells.cumsum(axis=0), holed, clusters):
        assert (join_near_copies(rows, own) == own).all()
