"""The values that a fitted model holds, as JSON. Nothing in a file is ever run or imported."""

import math
from collections.abc import Callable
from dataclasses import asdict, fields
from typing import Any

import numpy as np
from deap import tools

from deap_metric.evolution.logs import from_records, to_records
from deap_metric.io.encoding import TableEncoder
from deap_metric.io.table import Schema
from deap_metric.metric.catalogue import Fixed
from deap_metric.metric.estimators.predictors import PlainKNN
from deap_metric.metric.search.committee.distances import Distance, Knots
from deap_metric.metric.search.committee.model import Committee
from deap_metric.metric.search.committee.solving import Cells, Kriging
from deap_metric.metric.settings import GASettings
from deap_metric.storage import pack_array, unpack_array

# The dataclasses that a file may hold, by the names that it gives them.
_RECORDS: dict[str, type] = {
    "settings": GASettings,
    "fixed matrix": Fixed,
    "plain k-NN": PlainKNN,
    "committee": Committee,
    "knots": Knots,
    "kriging": Kriging,
    "distance": Distance,
    "cells": Cells,
}
_RECORD_NAMES = {kind: name for name, kind in _RECORDS.items()}


def pack(value: Any) -> Any:
    """Turn a value into content for `write_document`, in which every object names its ``type``.

    Raises
    ------
    TypeError
        If `unpack` could not rebuild the value.
    """
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "value": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tools.Logbook):
        return {"type": "logbook", "records": pack(to_records(value)), "header": pack(value.header)}
    if isinstance(value, Schema):
        return {"type": "schema", "fields": asdict(value)}
    if isinstance(value, TableEncoder):
        return {"type": "encoder", **value.to_dict()}
    if type(value) in _RECORD_NAMES:
        names = [field.name for field in fields(value) if field.init]
        return {
            "type": _RECORD_NAMES[type(value)],
            "fields": {n: pack(getattr(value, n)) for n in names},
        }
    if isinstance(value, list):
        return [pack(item) for item in value]
    if isinstance(value, tuple):
        return {"type": "tuple", "items": pack(list(value))}
    if isinstance(value, dict):
        return {"type": "dict", "keys": pack(list(value)), "values": pack(list(value.values()))}
    if hasattr(value, "__array__"):
        packed = pack_array(value, readable=True)
        return packed | {"values": pack(packed["values"])} if "values" in packed else packed
    raise TypeError(f"a {type(value).__name__} cannot be saved")


def unpack(value: Any) -> Any:
    """Rebuild what `pack` was given."""
    if isinstance(value, list):
        return [unpack(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value["type"] in _RECORDS:
        return _RECORDS[value["type"]](**{n: unpack(item) for n, item in value["fields"].items()})
    return _UNPACKERS[value["type"]](value)


def _unpack_logbook(packed: dict[str, Any]) -> tools.Logbook:
    logbook = from_records(unpack(packed["records"]))
    logbook.header = unpack(packed["header"])
    return logbook


_UNPACKERS: dict[str, Callable[[dict[str, Any]], Any]] = {
    "array": lambda packed: unpack_array(packed | {"values": unpack(packed.get("values"))}),
    "diagonal": unpack_array,
    "dict": lambda packed: dict(zip(unpack(packed["keys"]), unpack(packed["values"]), strict=True)),
    "encoder": TableEncoder.from_dict,
    "float": lambda packed: float(packed["value"]),
    "logbook": _unpack_logbook,
    "schema": lambda packed: Schema.from_dict(packed["fields"]),
    "tuple": lambda packed: tuple(unpack(packed["items"])),
}
