"""Frames and arrays follow the rules of files."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from deap_metric.errors import InputError
from deap_metric.io.encoding import TableEncoder
from deap_metric.io.roles import make_table, read_dataset
from deap_metric.io.scaling import Scaling
from deap_metric.io.targets import find_task

RNG = np.random.default_rng(0)
ROWS = 400
NOISE = RNG.normal(size=(ROWS, 2))
SORTED = np.arange(ROWS) // 200
CELLS = {
    "id": list(range(ROWS)),
    "size": [None if row % 50 == 7 else size for row, size in enumerate(NOISE[:, 0].tolist())],
    "colour": RNG.choice(["red", "blue", None], ROWS).tolist(),
}


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_any_frame_gives_the_numbers_and_notes_of_its_file(tmp_path, make):
    pd.DataFrame(CELLS).assign(label=SORTED).to_csv(tmp_path / "t.csv", index=False)
    tables = read_dataset(tmp_path / "t.csv"), make_table(make(CELLS), SORTED)
    assert tables[0].schema.features == tables[1].schema.features == ("size", "colour")
    assert tables[0].description[1] == tables[1].description[1]
    np.testing.assert_allclose(*(TableEncoder().fit_transform(t.features) for t in tables))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_later_frames_are_matched_by_name(make):
    table = make_table(make(CELLS), SORTED)
    later = make({"extra": CELLS["id"], "COLOUR": CELLS["colour"], "size": CELLS["size"]})
    encoder = TableEncoder().fit(table.features)
    assert encoder.origins_.tolist() == [0, 1, 1]
    for rows in (later, table.schema.select(later)):
        np.testing.assert_array_equal(encoder.transform(rows), encoder.transform(table.features))


@pytest.mark.parametrize("order", [np.arange(ROWS), RNG.permutation(ROWS)])
def test_row_numbers_in_an_array_are_left_out_unless_kept(order):
    X = np.c_[NOISE[:, 0], np.arange(ROWS), NOISE[:, 1]][order]
    table = make_table(X, SORTED[order])
    np.testing.assert_array_equal(table.features, NOISE[order])
    np.testing.assert_array_equal(table.schema.select(X), NOISE[order])
    assert make_table(X, SORTED[order], keep="x1").features.shape == X.shape


MEASUREMENTS = {
    "sorted": np.c_[np.sort(NOISE[:, 0]), NOISE[:, 1]],
    "a grid": np.indices((20, 20)).reshape(2, -1).T + 1,
    "one column": np.arange(ROWS)[:, None],
    "counted across": np.arange(2 * ROWS).reshape(ROWS, 2),
    "ranks": np.c_[RNG.normal(size=(ROWS, 3)).argsort(axis=0), NOISE],
}


@pytest.mark.parametrize("X", MEASUREMENTS.values(), ids=MEASUREMENTS)
def test_measurements_in_an_array_are_features(X):
    np.testing.assert_array_equal(make_table(X, SORTED).features, X)


def test_an_array_of_text_keeps_its_numbers():
    table = make_table([[0.5, "red"], [1.5, "blue"], [0.7, "red"]], ["a", "b", "a"])
    assert table.schema.categorical == ("x1",)
    assert table.numbers[:, 0].tolist() == [0.5, 1.5, 0.7]


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (NOISE[:, 0], SORTED, "Reshape"),
        (NOISE, SORTED[1:], "each of the 400 rows"),
        (NOISE, np.where(SORTED, np.nan, 0), "name nothing"),
        (NOISE, 0 * SORTED, "only one class"),
        (pd.DataFrame(NOISE, columns=["a", "a"]), SORTED, "several columns named"),
        ([[1, 2], [3]], [0, 1], "different lengths"),
    ],
)
def test_bad_arguments_are_named_without_flags(X, y, message):
    with pytest.raises(InputError, match=message) as caught:
        make_table(X, y)
    assert "--" not in str(caught.value)


def test_the_target_tells_the_task_unless_it_is_overruled():
    assert find_task(NOISE[:, 0]) == "regression"
    assert find_task(NOISE[:, 0].astype(str)) == find_task(SORTED) == "classification"
    assert make_table(NOISE, SORTED, task="regression").targets.dtype == float
    assert len(make_table(NOISE, NOISE[:, 0], task="classification").classes) == ROWS


def test_plain_scaling_is_the_z_score_and_winsorised_scaling_resists_an_outlier():
    X = np.c_[NOISE, np.full(ROWS, 0.1)]
    expected = np.c_[(NOISE - NOISE.mean(axis=0)) / NOISE.std(axis=0), np.zeros(ROWS)]
    np.testing.assert_allclose(Scaling.measure(X, winsorise=False).standardise(X), expected)
    X[0, 0] = 1e9
    assert Scaling.measure(X).spreads[0] < 3


TRAINING = np.c_[RNG.normal(2500, 500, 500), RNG.normal(size=500), RNG.lognormal(10, 1, 500)]


def doubts_about(rows):
    doubts = []
    TableEncoder().fit(TRAINING[:300]).encode(rows, doubts)
    return doubts


@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize("factor", [1000, 0.001])
def test_values_in_another_unit_are_doubted(column, factor):
    rows = TRAINING[300:].copy()
    rows[:, column] *= factor
    (doubt,) = doubts_about(rows)
    assert f'values of "x{column}" lie' in doubt


@pytest.mark.parametrize("column", range(3))
def test_a_code_for_gaps_is_doubted(column):
    rows = TRAINING[300:].copy()
    rows[::4, column] = -999
    (doubt,) = doubts_about(rows)
    assert f'-999 in "x{column}"' in doubt


def test_ordinary_rows_raise_no_doubt_in_any_number_but_one_odd_row_does():
    for size in (1, 5, 20, 200):
        assert not any(map(doubts_about, TRAINING[300:].reshape(-1, size, 3)))
    assert doubts_about([[2.5, 0, 20_000]])
