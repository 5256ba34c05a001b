import json

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator

from deap_metric.errors import InputError
from deap_metric.io.encoding import TableEncoder
from deap_metric.io.imputing import MOST_COLUMNS
from deap_metric.storage import explain_damage


def table(rows, colours, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "a": rng.normal(size=rows),
            "colour": pd.Series(rng.choice(colours, rows), dtype=object),
            "b": rng.integers(0, 9, rows),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.2)


TRAIN = table(60, ["red", "green", "blue"], seed=0)
TEST = table(30, ["red", "blue", "unseen"], seed=1)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_it_agrees_with_scikit_learns_imputer_and_encoder(dtype):
    one_hot = make_pipeline(
        SimpleImputer(strategy="most_frequent"),
        OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    median = SimpleImputer(strategy="median")
    reference = make_column_transformer((median, ["a"]), (one_hot, ["colour"]), (median, ["b"]))
    both = pd.concat([TRAIN, TEST]).astype({"colour": dtype})
    encoder = TableEncoder().fit(both.iloc[:60])
    encoded = encoder.transform(both.iloc[60:])
    np.testing.assert_array_equal(encoded, reference.fit(TRAIN).transform(TEST))
    assert encoded.flags.c_contiguous
    assert encoder.get_feature_names_out().tolist() == [
        *("a", "colour=blue", "colour=green", "colour=red", "b")
    ]


def test_it_is_a_scikit_learn_transformer():
    check_estimator(TableEncoder(), on_skip=None)


def test_columns_are_matched_by_name():
    encoder = TableEncoder().fit(TRAIN)
    shuffled = TEST[["b", "colour", "a"]].assign(extra="x")
    np.testing.assert_array_equal(encoder.transform(shuffled), encoder.transform(TEST))
    with pytest.raises(InputError, match='lacks 1 column of the training table: "b"'):
        encoder.transform(TEST[["a", "colour"]])


def test_categories_that_another_reader_made_numbers_still_match():
    encoder = TableEncoder().fit(pd.DataFrame({"doors": ["02", "4", "4", "more"]}))
    encoded = encoder.transform(pd.DataFrame({"doors": [2.0, np.nan, 3.0]}))
    assert encoded.tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 0]]


def test_columns_without_values_in_training_are_harmless():
    empty = pd.DataFrame({"x": [np.nan] * 2, "c": pd.Series([None] * 2, dtype=object)})
    encoder = TableEncoder.from_dict(TableEncoder().fit(empty).to_dict())
    assert encoder.transform(pd.DataFrame({"x": [np.nan, 1], "c": ["a", None]})).tolist() == [
        [0],
        [1],
    ]


def test_only_the_commonest_categories_get_a_column():
    frame = pd.DataFrame({"c": [f"rare {n}" for n in range(500)] + ["usual"] * 2})
    names = TableEncoder().fit(frame).get_feature_names_out().tolist()
    assert len(names) == 100
    assert "c=usual" in names


@pytest.mark.parametrize(("cell", "message"), [("two", "something else"), (np.inf, "infinite")])
def test_a_numeric_column_must_stay_numeric(cell, message):
    with pytest.raises(InputError, match=message):
        TableEncoder().fit(TRAIN).transform(TEST.assign(a=cell))


def test_the_fitted_state_survives_json():
    encoder = TableEncoder().fit(TRAIN)
    restored = TableEncoder.from_dict(json.loads(json.dumps(encoder.to_dict(), allow_nan=False)))
    np.testing.assert_array_equal(restored.transform(TEST), encoder.transform(TEST))
    assert restored.get_feature_names_out().tolist() == encoder.get_feature_names_out().tolist()


@pytest.mark.parametrize(
    "damage",
    [
        {"names": ["a"]},
        {"fill_values": [0, 7, 0]},
        {"fill_values": [None, 0, 0]},
        {"categories": [None, "red", None]},
        {"categories": None},
    ],
)
def test_a_damaged_state_is_refused(damage):
    with pytest.raises(InputError, match="damaged"), explain_damage("file", "model"):
        TableEncoder.from_dict(TableEncoder().fit(TRAIN).to_dict() | damage)


@pytest.mark.parametrize("code", [-999, 9999, -99.9, 1e6, -32768])
def test_a_code_for_gaps_is_filled_as_a_gap_is(code):
    rng = np.random.default_rng(0)
    clean = np.c_[rng.normal(50, 5, (300, 20)), rng.integers(0, 2, 300)]
    gaps = rng.random(clean.shape) < 0.01
    gaps[:200, 0], gaps[250, 0] = False, True  # This column meets the code only after training.
    coded, empty = np.where(gaps, code, clean), np.where(gaps, np.nan, clean)
    encoder = TableEncoder.from_dict(TableEncoder().fit(coded[:200]).to_dict())
    np.testing.assert_array_equal(
        encoder.transform(coded), TableEncoder().fit(empty[:200]).transform(empty)
    )
    assert encoder.notes() == [f"took {code:g} for a missing value"]
    np.testing.assert_array_equal(TableEncoder(gap_codes=False).fit_transform(coded), coded)


def test_zeros_levels_ceilings_and_lone_outliers_are_no_codes():
    rng = np.random.default_rng(0)
    rare, noise = rng.random(300) < 0.1, rng.normal(size=300)
    columns = [
        np.where(rare, 0, 100 + noise),
        np.where(rare, 999, 0),
        rng.choice([0.1, 0.2, 50], 300, p=[0.2, 0.2, 0.6]),
        rng.lognormal(4, 1, 300).clip(max=99),
        np.r_[1e6, noise[1:]],
        rng.choice([1, 10, 100, 1000], 300),
    ]
    np.testing.assert_array_equal(TableEncoder().fit_transform(np.c_[*columns]), np.c_[*columns])


def test_indicators_follow_the_columns_that_had_gaps():
    frame = pd.DataFrame({"a": [1, None, 3], "b": [1, 2, 3], "c": ["x", "y", None], "d": "z"})
    encoder = TableEncoder.from_dict(TableEncoder(indicators=True).fit(frame).to_dict())
    names = ["a", "a is missing", "b", "c=x", "c=y", "c is missing", "d=z"]
    assert encoder.get_feature_names_out().tolist() == names
    assert encoder.origins_.tolist() == [0, 0, 1, 2, 2, 2, 3]
    assert encoder.transform(frame).tolist() == [
        [1, 0, 1, 1, 0, 0, 1],
        [2, 1, 2, 0, 1, 0, 1],
        [3, 0, 3, 0, 0, 1, 1],
    ]


def related(rows, columns):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(rows, 2)) @ rng.normal(size=(2, columns))
    return 100 + (factors + rng.normal(0, 0.1, factors.shape)) * np.arange(1, columns + 1)


def test_a_predicted_gap_is_the_regression_on_the_rest_of_its_row():
    clean = related(1_000, 6)
    encoder = TableEncoder(predict_gaps=True).fit(clean[:900])
    encoder = TableEncoder.from_dict(json.loads(json.dumps(encoder.to_dict())))
    later = clean[900:].copy()
    later[:, [1, 4]] = np.nan
    known = np.c_[np.ones(1_000), np.delete(clean, [1, 4], axis=1)]
    expected = known[900:] @ np.linalg.lstsq(known[:900], clean[:900, [1, 4]])[0]
    filled = encoder.transform(later)
    assert np.abs(filled[:, [1, 4]] - expected).mean() < 0.03 * expected.std()
    np.testing.assert_array_equal(filled[:, [0, 2, 3, 5]], later[:, [0, 2, 3, 5]])


def test_gaps_are_predicted_beside_codes_categories_and_wild_values():
    clean = related(500, 8)
    gaps = np.random.default_rng(1).random(clean.shape) < 0.1
    frame = pd.DataFrame(np.where(gaps, -999, clean)).add_prefix("x").assign(flat=1.0, kind="a")
    frame.loc[0, "x0"], gaps[0] = 1e9, False
    encoders = [TableEncoder(predict_gaps=flag).fit(frame) for flag in (True, False)]
    predicted, median = (np.abs(e.transform(frame)[:, :8] - clean)[gaps].mean() for e in encoders)
    assert predicted < median / 4
    one_by_one = [encoders[0].transform(frame[at : at + 1])[0] for at in range(40)]
    np.testing.assert_array_equal(one_by_one, encoders[0].transform(frame)[:40])


@pytest.mark.parametrize("shape", [(20, 4), (60, MOST_COLUMNS + 1)])
def test_a_short_or_wide_table_gets_medians(shape):
    rows = related(*shape)
    rows[0, 0] = np.nan
    filled = TableEncoder(predict_gaps=True).fit_transform(rows)
    assert filled[0, 0] == pytest.approx(np.median(rows[1:, 0]))


def test_millimetres_given_as_inches_are_doubted():
    rain, doubts = np.random.default_rng(0).uniform(50, 400, (200, 1)), []
    encoder = TableEncoder().fit(rain[:100])
    encoder.encode(rain[100:], doubts)
    assert not doubts
    encoder.encode(rain[100:] / 25.4, doubts)
    assert "same units" in doubts[0]
