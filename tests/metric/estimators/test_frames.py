import numpy as np
import pandas as pd
import polars as pl
import pytest

import deap_metric as dm


@pytest.fixture
def plants():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "noise": rng.normal(size=300),
            "soil": rng.choice(["clay", "peat", "sand"], 300),
            "length": rng.normal(size=300),
            "shaded": rng.random(300) < 0.5,
        }
    )
    kinds = np.where((frame["soil"] == "peat") ^ (frame["length"] > 0), "tall", "short")
    frame.loc[::17, "noise"] = np.nan
    frame.loc[::41, "soil"] = None
    return frame, kinds


def classifier(**options):
    return dm.EvolvedKNNClassifier(generations=1, random_state=0, **options)


def as_polars(frame):
    return pl.DataFrame(frame.astype(object).where(frame.notna(), None).to_dict("list"))


def test_categories_booleans_and_gaps_are_learned_from(plants):
    frame, kinds = plants
    model = classifier().fit(frame[:200], kinds[:200])
    assert model.score(frame[200:], kinds[200:]) > 0.88
    importances = pd.Series(model.feature_importances_, model.feature_names_in_)
    assert set(importances.nlargest(2).index) == {"soil", "length"}
    assert importances.sum() == pytest.approx(1)

    encoded = model.encode(frame)
    soils = ["soil=clay", "soil=peat", "soil=sand", "soil is missing"]
    assert list(encoded) == ["noise", "noise is missing", *soils, "length", "shaded"]
    np.testing.assert_allclose(model.transform(frame), encoded @ model.components_.T)
    np.testing.assert_array_equal(model.predict(encoded), model.predict(frame))


@pytest.mark.parametrize("convert", [pd.DataFrame, as_polars])
def test_columns_are_found_by_name_in_any_frame(plants, convert):
    frame, kinds = plants
    expected = classifier().fit(frame, kinds).predict_proba(frame)
    model = classifier().fit(convert(frame), kinds)
    shuffled = convert(frame.assign(spare=1).iloc[:, ::-1])
    np.testing.assert_array_equal(model.predict_proba(shuffled), expected)
    with pytest.raises(dm.InputError, match='"soil"'):
        model.predict(convert(frame.drop(columns="soil")))


def test_a_gap_in_an_array_is_predicted_from_its_row():
    rows = np.random.default_rng(0).normal(size=(200, 1)) * [2, 1]
    model = dm.EvolvedMetric(generations=0, random_state=0).fit(rows, rows[:, 0] > 0)
    np.testing.assert_allclose(model.transform([[np.nan, 1]]), model.transform([[2, 1]]), atol=0.02)


def test_a_given_matrix_needs_no_columns_for_gaps():
    rows = np.random.default_rng(0).normal(size=(60, 2))
    rows[::4, 1] = np.nan
    model = dm.EvolvedMetric.from_matrix(np.eye(2)).fit(rows, rows[:, 0] > 0)
    assert model.transform(rows).shape == (60, 2)


def test_row_numbers_are_left_out_unless_kept():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
    frame, labels = noise.assign(id=range(200)), np.arange(200) // 100
    with pytest.warns(UserWarning, match='left out "id".*keep'):
        model = classifier().fit(frame[::2], labels[::2])
    assert model.score(frame[1::2], labels[1::2]) < 0.65
    assert model.feature_importances_[2] == 0
    for rows in (noise, frame.to_numpy()):
        np.testing.assert_array_equal(model.predict(rows), model.predict(frame))

    kept = classifier(keep="id").fit(frame[::2], labels[::2])
    assert kept.score(frame[1::2], labels[1::2]) > 0.95
