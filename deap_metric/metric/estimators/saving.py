"""Saved models: versioned JSON with a checksum, written atomically, that holds no pickle."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from deap_metric import __version__, storage
from deap_metric.errors import InputError
from deap_metric.io.encoding import TableEncoder
from deap_metric.io.ranges import measure_ranges
from deap_metric.io.table import Schema
from deap_metric.metric.estimators.classifier import EvolvedKNNClassifier
from deap_metric.metric.estimators.neighbours import EvolvedKNN
from deap_metric.metric.estimators.packing import pack, unpack
from deap_metric.metric.estimators.predictors import PlainKNN
from deap_metric.metric.estimators.regressor import EvolvedKNNRegressor
from deap_metric.metric.estimators.selector import EvolvedFeatureSelector
from deap_metric.metric.estimators.table_model import TableModel
from deap_metric.metric.estimators.transformer import EvolvedMetric
from deap_metric.storage.files import Sources

VERSION = 2
_ESTIMATORS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (EvolvedMetric, EvolvedKNNClassifier, EvolvedKNNRegressor, EvolvedFeatureSelector)
}
# A path from another machine is no use, and fitting a loaded model must not write to it.
_NOT_SAVED = "checkpoint"


def save(model: Any, path: storage.StrPath, *, sources: Sources = (None,)) -> None:
    """Save a fitted model. An older file is replaced only once the new one is whole.

    The file of a classifier or regressor holds its training rows, since k-NN predicts from them.
    It says so at its top, and only its owner may read it.

    Parameters
    ----------
    model : fitted estimator or TableModel
    path : path-like
    sources : list of path-like, optional
        The files that the rows came from. Whoever may read them all may then read the model.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> save(EvolvedKNNClassifier(random_state=0).fit(X, y), "iris.json")
    >>> load("iris.json").predict(X[:1])
    array([0])
    """
    estimator = model.estimator if isinstance(model, TableModel) else model
    if isinstance(estimator, EvolvedFeatureSelector) and not vars(estimator).get(
        "validation_", True
    ):
        # Its rows are not saved, so what it would work out from them later is worked out now.
        with suppress(InputError):  # A table may be too small to hold folds out.
            estimator.validate()
    packed = _pack_estimator(estimator)
    rows = len(estimator.predictor_.rows) if hasattr(estimator, "predictor_") else 0
    about = {"release": __version__, "holds_training_rows": rows, "table": model is not estimator}
    content = {**about, "estimator": packed}
    storage.write_document(path, "model", VERSION, content, sources if rows else ())


def load(path: storage.StrPath) -> Any:
    """Load a model that `save` or ``deap-metric fit`` wrote. Nothing in the file is run.

    Parameters
    ----------
    path : path-like
        The model's file, or the run folder of ``deap-metric fit``.

    Returns
    -------
    fitted estimator or TableModel

    Raises
    ------
    InputError
        If the file is missing, damaged, no model, or from a newer release.
    """
    path = Path(path, "model.json") if Path(path).is_dir() else path
    document = storage.read_document(path, "model", VERSION)
    with storage.explain_damage(path, "model"):
        packed = document["estimator"]
        if packed["class"] not in _ESTIMATORS or not all(map(_is_fitted, packed["fitted"])):
            raise ValueError("it holds something other than a model")
        parameters = {name: unpack(value) for name, value in packed["parameters"].items()}
        parameters.pop(_NOT_SAVED, None)
        estimator = _ESTIMATORS[packed["class"]](**parameters)
        vars(estimator).update({name: unpack(value) for name, value in packed["fitted"].items()})
        if document["version"] == 1:
            _upgrade(estimator, document.get("table"))
        _check_whole(estimator)
    return TableModel(estimator) if document.get("table") else estimator


def _pack_estimator(estimator: Any) -> dict[str, Any]:
    kind = type(estimator).__name__
    if _ESTIMATORS.get(kind) is not type(estimator):
        raise InputError(
            f"save takes an {' or '.join(_ESTIMATORS)}, then a path, and was given a {kind}. "
            "Save the estimator inside it, or use pickle or joblib."
        )
    fitted = {name: pack(value) for name, value in vars(estimator).items() if _is_fitted(name)}
    if not fitted:
        raise InputError(f"This {kind} is not fitted, so there is nothing to save. Call fit first.")
    parameters = {}
    for name, value in estimator.get_params(deep=False).items():
        try:
            parameters[name] = None if name == _NOT_SAVED else pack(value)
        except TypeError:
            warnings.warn(
                f"{name} is a {type(value).__name__}, which cannot be saved. The loaded model "
                f"predicts the same, but has the default {name} if it is fitted again.",
                stacklevel=3,
            )
    return {"class": kind, "parameters": parameters, "fitted": fitted}


def _upgrade(estimator: Any, table: dict[str, Any] | None) -> None:
    """Bring an estimator of version 1 up to date. It knew only numbers, and no `Predictor`."""
    state = vars(estimator)
    names = state.get("feature_names_in_")
    if table:
        schema = Schema.from_dict(table["schema"])
        encoder = TableEncoder.from_dict(table["encoder"])
    else:
        unnamed = (f"x{position}" for position in range(estimator.n_features_in_))
        features = tuple(unnamed if names is None else names)
        classes = tuple(map(str, state.get("classes_", ())))
        target = "label" if "label" not in features else max(features, key=len) + "_"
        schema = Schema(features, names is not None, target, features, (), classes, legacy=True)
        encoder = None
    if "train_rows_" in state:
        # Its rows were shuffled, to break ties.
        order = np.argsort(state.pop("train_order_"))
        rows, targets = state.pop("train_rows_")[order], state.pop("train_labels_")[order]
        vote = tuple(state.pop("voters_")), estimator.n_neighbors_, estimator.weights_
        estimator.predictor_ = PlainKNN(rows, targets, *vote)
        estimator.train_positions_ = np.arange(len(rows))
        estimator.copies_, estimator.train_index_ = np.empty((0, 2), np.intp), None
        estimator.class_sizes_ = np.bincount(targets)
        encoder = encoder or TableEncoder(gap_codes=False).fit(rows, names=schema.features)
        columns = np.searchsorted(encoder.origins_, range(len(schema.features)))
        encoder.ranges_ = measure_ranges(rows.take(columns, axis=1, mode="clip"))
    estimator._describe(schema, encoder, estimator.feature_importances_)


def _check_whole(estimator: Any) -> None:
    """Check what the checksum cannot: that whatever wrote the file wrote a whole model."""
    if not isinstance(estimator, EvolvedMetric):
        return
    arrays, whole = [estimator.components_], True
    if isinstance(estimator, EvolvedKNN):
        rows, targets = estimator.predictor_.rows, estimator.predictor_.targets
        arrays.append(rows)
        whole = targets.shape == estimator.train_positions_.shape == (len(rows),)
    if isinstance(estimator, EvolvedKNNClassifier):
        whole &= len(np.bincount(targets)) == len(estimator.classes_) == len(estimator.class_sizes_)
    width = (len(estimator.encoded_names_),)
    if not (whole and all(one.shape[1:] == width and np.isfinite(one).all() for one in arrays)):
        raise ValueError("its parts do not fit together")


def _is_fitted(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")
