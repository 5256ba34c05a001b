import json
import os
import pickle
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline

import deap_metric as dm
from deap_metric import storage
from deap_metric.metric.estimators.packing import pack, unpack
from deap_metric.metric.estimators.saving import VERSION
from deap_metric.metric.settings import GASettings

SAMPLES = Path(__file__).parent / "saved"
X, y = load_iris(return_X_y=True, as_frame=True)


def quick(kind=dm.EvolvedKNNClassifier, **parameters):
    return kind("full", generations=2, population_size=6, random_state=0, **parameters)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.mark.parametrize("kind", [dm.EvolvedMetric, dm.EvolvedKNNClassifier])
@pytest.mark.parametrize("genome", ["auto", "symmetric"])
def test_a_loaded_estimator_is_the_saved_one(path, kind, genome):
    settings = None if genome == "auto" else GASettings(sigma=0.2)
    model = kind(genome, generations=3, settings=settings, random_state=0).fit(X[::2], y[::2])
    dm.save(model, path)
    loaded = dm.load(path)
    assert type(loaded) is kind and loaded.get_params() == model.get_params()
    assert list(loaded.logbook_) == list(model.logbook_)
    for method in ("transform", "predict", "predict_proba", "kneighbors"):
        if hasattr(kind, method):
            np.testing.assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X))
    np.testing.assert_array_equal(clone(loaded).fit(X[::2], y[::2]).components_, model.components_)


@pytest.mark.parametrize(
    "value",
    [
        np.array([[0.1, -0.0], [1e-320, 1e308]]).T,
        np.array([np.nan, np.inf], dtype=np.float32),
        np.random.default_rng(0).normal(size=(500, 61)).T,
        np.arange(20_000, dtype=">i4"),
        np.array([2**64 - 1], dtype=np.uint64),
        np.array([True, False]),
        np.array(["+1", "ñ"]),
        np.array(["a", 1], dtype=object),
        np.array(["2020-01-01"], dtype="M8[D]"),
        np.empty((0, 3)),
        np.diag(np.arange(150.0))[None],
        np.tri(150),
        {1: (2, [None, float("-inf")]), "type": "array"},
    ],
)
def test_values_survive_strict_json_exactly(path, value):
    storage.write_document(path, "model", 1, {"value": pack(value)})
    indented = json.dumps(json.loads(path.read_text(), parse_constant=pytest.fail), indent=1)
    path.write_text(indented)
    restored = unpack(storage.read_document(path, "model", 1)["value"])
    np.testing.assert_equal(restored, value)
    if isinstance(value, np.ndarray):
        assert restored.dtype == value.dtype.newbyteorder("=") and restored.flags.writeable


def test_a_wide_diagonal_is_stored_without_its_zeros():
    assert len(storage.to_json(pack(np.eye(1000)))) < 10_000


def test_a_splitter_is_left_out_with_a_warning(path):
    model = quick(cv=StratifiedKFold(3)).fit(X, y)
    with pytest.warns(UserWarning, match="cv is a StratifiedKFold"):
        dm.save(model, path)
    np.testing.assert_array_equal(dm.load(path).predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("model", "message"), [(quick(), "not fitted"), (make_pipeline(quick()), "given a Pipeline")]
)
def test_what_cannot_be_saved_leaves_the_older_file(path, model, message):
    path.write_text("older")
    with pytest.raises(dm.InputError, match=message):
        dm.save(model, path)
    assert path.read_text() == "older"


def test_a_cut_or_changed_file_is_refused(path):
    dm.save(quick().fit(X[::10], y[::10]), path)
    content = path.read_bytes()
    places = range(0, len(content) - 2, 23)
    cut = [content[:at] for at in places]
    changed = [content[:at] + bytes([content[at] ^ 2]) + content[at + 1 :] for at in places]
    opened = 0
    for damaged in [*cut, *changed, pickle.dumps({"a": 1})]:
        path.write_bytes(damaged)
        try:
            dm.load(path)
        except dm.InputError as error:
            assert "model.json" in str(error)
        else:  # A float's last digit can change and still spell the same number.
            assert json.loads(damaged) == json.loads(content)
            opened += 1
    assert opened < 5


@pytest.mark.parametrize(
    "edit",
    [
        lambda saved: saved.update({"class": "subprocess.Popen"}),
        lambda saved: saved["fitted"].update(__class__=1),
        lambda saved: saved["fitted"].pop("components_"),
        lambda saved: saved["fitted"]["components_"].update(shape=[2, 8]),
        lambda saved: saved["fitted"]["components_"].update(dtype="O", base64="AAAAAAAAAAA="),
        lambda saved: saved["fitted"]["classes_"].update(shape=[2], values=[0, 1]),
        lambda saved: saved["parameters"].update(colour="red"),
    ],
)
def test_a_well_formed_file_that_is_no_model_is_refused(path, edit):
    dm.save(quick().fit(X[::10], y[::10]), path)
    document = storage.read_document(path, "model", VERSION)
    edit(document["estimator"])
    storage.write_document(path, "model", VERSION, document)
    with pytest.raises(dm.InputError, match="damaged"):
        dm.load(path)


def test_a_newer_format_asks_for_an_upgrade(path):
    storage.write_document(path, "model", VERSION + 1, {})
    with pytest.raises(dm.InputError, match="Upgrade"):
        dm.load(path)


def test_the_models_of_version_1_still_open():
    rows = pd.DataFrame({"soil": ["clay", None], "length": [9.5, 0.5], "width": [np.nan, 2.0]})
    assert list(dm.load(SAMPLES / "table-model-1.json").predict(rows)) == ["+1", "-1"]
    points = [[9.5, 1.0], [0.5, 2.0]]
    assert list(dm.load(SAMPLES / "classifier-1.json").predict(points)) == [1, -1]
    metric = dm.load(SAMPLES / "metric-1.json")
    assert metric.transform(points).shape == (2, 2) and metric.feature_importances_.argmax() == 0


def test_a_model_of_version_1_gives_the_probabilities_that_it_gave_then(path):
    rows = load_wine(as_frame=True).data.iloc[[5, 61, 70, 133]]
    then = [
        [1, 0, 0],
        [0.0823385019, 0.9176614981, 0],
        [0.0527404318, 0.9472595682, 0],
        [0.0357128707, 0.0842706857, 0.8800164436],
    ]
    model = dm.load(SAMPLES / "shared-vote-1.json")
    np.testing.assert_allclose(model.predict_proba(rows), then, atol=1e-9)
    training = load_wine(as_frame=True).data[::4]
    assert model.kneighbors(training, 1)[1].ravel().tolist() == list(range(len(training)))
    dm.save(model, path)
    np.testing.assert_array_equal(dm.load(path).predict_proba(rows), model.predict_proba(rows))


def test_a_table_model_of_version_1_keeps_its_attributes(path):
    dm.save(dm.load(SAMPLES / "table-model-1.json"), path)
    model = dm.load(path)
    rows = pd.DataFrame({"soil": ["clay", None], "length": [9.5, 0.5], "width": [np.nan, 2.0]})
    encoded = model.encode(rows)
    assert list(encoded) == ["length", "width", "soil=clay", "soil=sand"]
    assert encoded.to_numpy().tolist() == [[9.5, 1.35, 1, 0], [0.5, 2, 1, 0]]
    assert list(model.estimator.predict(encoded)) == ["+1", "-1"]
    np.testing.assert_allclose(model.transform(rows)[:, 0], [1.8756597306, 0.0987189332])
    assert model.schema.features == ("length", "width", "soil")
    assert list(pickle.loads(pickle.dumps(model)).predict(rows)) == ["+1", "-1"]


def test_a_metric_of_version_1_refuses_gaps_that_it_cannot_fill():
    with pytest.raises(dm.InputError, match="nan"):
        dm.load(SAMPLES / "metric-1.json").transform([[1.0, np.nan]])


def test_a_model_with_categories_and_gaps_loads_whole(path):
    frame = X.mask(X == 5.1).assign(size=np.where(X.iloc[:, 2] > 3, "large", "small"))
    model = quick().fit(frame, y)
    dm.save(model, path)
    np.testing.assert_array_equal(dm.load(path).predict_proba(frame), model.predict_proba(frame))


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs POSIX file modes")
def test_a_file_that_holds_rows_says_so_and_is_private(path):
    dm.save(quick(n_neighbors=1).fit(X, y), path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert '"holds_training_rows":150' in path.read_text()[:100]

    shared, plain = path.with_name("metric.json"), path.with_name("plain")
    dm.save(quick(dm.EvolvedMetric).fit(X, y), shared)
    plain.touch()
    assert shared.stat().st_mode == plain.stat().st_mode
    assert '"holds_training_rows":0' in shared.read_text()[:100]
