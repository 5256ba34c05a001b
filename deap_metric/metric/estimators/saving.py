"""Saved models: versioned JSON with a checksum, written atomically, that holds no pickle."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from deap_metric import __version__, storage
from deap_metric.errors import InputError
from deap_metric.io.encoding import TableEncoder
from deap_metric.io.table import Schema
from deap_metric.metric.estimators.classifier import EvolvedKNNClassifier
from deap_metric.metric.estimators.packing import pack, unpack
from deap_metric.metric.estimators.table_model import TableModel
from deap_metric.metric.estimators.transformer import EvolvedMetric
from deap_metric.metric.fitness.vote import WEIGHTS

VERSION = 1
_ESTIMATORS = {kind.__name__: kind for kind in (EvolvedMetric, EvolvedKNNClassifier)}
# A path from another machine is no use, and fitting a loaded model must not write to it.
_NOT_SAVED = {"checkpoint"}


def save(model: Any, path: storage.StrPath) -> None:
    """Save a fitted model. An older file is replaced only once the new one is whole.

    A classifier's file holds its training rows, since k-NN predicts from them.

    Parameters
    ----------
    model : EvolvedMetric, EvolvedKNNClassifier or TableModel
    path : path-like

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> save(EvolvedKNNClassifier(random_state=0).fit(X, y), "iris.json")
    >>> load("iris.json").predict(X[:1])
    array([0])
    """
    if isinstance(model, TableModel) and model.encoder is None:
        model = model.estimator
    content: dict[str, Any] = {"release": __version__}
    if isinstance(model, TableModel) and model.encoder is not None:
        content["table"] = {"schema": model.schema.to_dict(), "encoder": model.encoder.to_dict()}
        model = model.estimator
    storage.write_document(path, "model", VERSION, {**content, "estimator": _pack_estimator(model)})


def load(path: storage.StrPath) -> Any:
    """Load a model that `save` or ``deap-metric fit`` wrote. Nothing in the file is run.

    Parameters
    ----------
    path : path-like
        The model's file, or the run folder of ``deap-metric fit``.

    Returns
    -------
    EvolvedMetric, EvolvedKNNClassifier or TableModel

    Raises
    ------
    InputError
        If the file is missing, damaged, no model, or from a newer release.
    """
    path = Path(path, "model.json") if Path(path).is_dir() else path
    document = storage.read_document(path, "model", VERSION)
    with storage.explain_damage(path, "model"):
        estimator = _unpack_estimator(document["estimator"])
        if "table" not in document:
            return estimator
        table = document["table"]
        schema = Schema.from_dict(table["schema"])
        return TableModel(schema, TableEncoder.from_dict(table["encoder"]), estimator)


def _pack_estimator(estimator: Any) -> dict[str, Any]:
    kind = type(estimator).__name__
    if _ESTIMATORS.get(kind) is not type(estimator):
        raise InputError(
            f"save takes an {' or '.join(_ESTIMATORS)}, then a path, and was given a {kind}. "
            "Save the estimator inside it, or use pickle or joblib."
        )
    fitted = {name: value for name, value in vars(estimator).items() if _is_fitted_name(name)}
    if "components_" not in fitted:
        raise InputError(f"This {kind} is not fitted, so there is nothing to save. Call fit first.")
    return {
        "class": kind,
        "parameters": _pack_parameters(estimator),
        "fitted": {name: pack(value) for name, value in fitted.items()},
    }


def _pack_parameters(estimator: Any) -> dict[str, Any]:
    parameters = {}
    for name, value in estimator.get_params(deep=False).items():
        if name in _NOT_SAVED:
            continue
        try:
            parameters[name] = pack(value)
        except TypeError:
            warnings.warn(
                f"{name} is a {type(value).__name__}, which cannot be saved. The loaded model "
                f"predicts the same, but has the default {name} if it is fitted again.",
                stacklevel=4,
            )
    return parameters


def _unpack_estimator(packed: dict[str, Any]) -> Any:
    if packed["class"] not in _ESTIMATORS:
        raise ValueError(f"no model is called {packed['class']!r}")
    saved = packed["parameters"].items()
    parameters = {name: unpack(value) for name, value in saved if name not in _NOT_SAVED}
    estimator = _ESTIMATORS[packed["class"]](**parameters)
    for name, value in packed["fitted"].items():
        if not _is_fitted_name(name):
            raise ValueError(f"{name!r} is no part of a model")
        setattr(estimator, name, unpack(value))
    if not _is_consistent(estimator):
        raise ValueError("its parts do not fit together")
    return estimator


def _is_consistent(estimator: Any) -> bool:
    """Check what the checksum cannot: that whatever wrote the file wrote a whole model."""
    arrays = [estimator.components_]
    if isinstance(estimator, EvolvedKNNClassifier):
        arrays += [estimator.train_rows_, *estimator.voters_]
        labels = estimator.train_labels_
        if not (
            labels.shape == estimator.train_order_.shape == (len(estimator.train_rows_),)
            and 0 <= labels.min() <= labels.max() < len(estimator.classes_)
            and 1 <= estimator.n_neighbors_ <= len(labels)
            and estimator.weights_ in WEIGHTS
        ):
            return False
    width = (estimator.n_features_in_,)
    return all(array.shape[1:] == width and np.isfinite(array).all() for array in arrays)


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")
