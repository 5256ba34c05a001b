"""Short descriptions of data and settings, by which a checkpoint knows its own run."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from deap import base

from deap_metric.errors import InputError
from deap_metric.storage import to_json

# These change how a run is carried out, never its result.
_NEUTRAL_OPERATORS = frozenset({"map", "clone"})


def digest(*values: Any) -> str:
    """Return a hash of arrays, tables and plain settings that is alike on every machine."""
    return hashlib.sha256(to_json(describe(values)).encode()).hexdigest()


def describe(value: Any) -> Any:
    """Reduce `value` to JSON: plain values stay, arrays become hashes, code becomes its name.

    Any other object is known by its class, and by its `fingerprint` attribute if it has one.
    """
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.generic):
        return describe(value.item())
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, partial):
        call = {"function": value.func, "arguments": value.args, **value.keywords}
        return describe(call)
    if hasattr(value, "__qualname__"):
        return value.__qualname__
    if hasattr(value, "__array__"):
        return _hash_array(np.asarray(value))
    if hasattr(value, "fingerprint"):
        return {"class": type(value).__name__, "data": describe(value.fingerprint)}
    if is_dataclass(value):
        return {field.name: describe(getattr(value, field.name)) for field in fields(value)}
    return type(value).__name__


def describe_toolbox(toolbox: base.Toolbox) -> dict[str, Any]:
    """Describe each registered operator that bears on a run's result."""
    return describe(
        {name: tool for name, tool in vars(toolbox).items() if name not in _NEUTRAL_OPERATORS}
    )


def require_same(path: Path, saved: Mapping[str, Any], current: Mapping[str, Any]) -> None:
    """Raise `InputError`, naming the first difference, unless two descriptions agree."""
    difference = _first_difference(saved, json.loads(to_json(current)), "")
    if difference:
        raise InputError(
            f"{path}: this checkpoint is from a run with other data or settings ({difference}). "
            "Put them back as they were, or start afresh with another checkpoint path."
        )


def _first_difference(saved: Any, current: Any, name: str) -> str | None:
    if isinstance(saved, dict) and isinstance(current, dict):
        differences = (
            _first_difference(saved.get(key), current.get(key), f"{name}.{key}".lstrip("."))
            for key in {**current, **saved}
        )
        return next(filter(None, differences), None)
    # The texts are compared too, because NaN does not equal itself.
    if saved == current or to_json(saved) == to_json(current):
        return None
    if max(len(repr(saved)), len(repr(current))) > 40:
        return f"{name} changed"
    return f"{name} was {saved!r} and is now {current!r}"


def _hash_array(values: np.ndarray) -> str:
    hasher = hashlib.sha256(repr(values.shape).encode())
    if values.dtype.kind in "biuf":
        hasher.update(np.ascontiguousarray(values, dtype="<f8").reshape(-1).data)
    else:
        hasher.update(repr(values.tolist()).encode())
    return hasher.hexdigest()
