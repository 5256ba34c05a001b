"""Is this the same run? One description of data and settings, one digest, and one check.

The checkpoints of `evolve`, the folders of `compare` and the run folders of the command line each
store a description, and give it to `require_same` before they resume.
"""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any

import numpy as np

from deap_metric.errors import InputError
from deap_metric.storage.documents import to_json
from deap_metric.storage.files import StrPath

_ADVICE = "Put them back as they were, or start afresh with another checkpoint path."
_LONGEST_VALUE_SHOWN = 40


def digest(*values: Any) -> str:
    """Return a hash of pandas tables, or of arrays and settings, that is alike on every machine.

    Stored files hold these hashes, so the way that they are made must not change.
    """
    if not all(hasattr(value, "iloc") for value in values):
        return hashlib.sha256(to_json(describe(values)).encode()).hexdigest()
    from pandas.util import hash_pandas_object  # Slow to import, but loaded if there are tables.

    hasher = hashlib.sha256()
    for table in values:
        hasher.update(ascii((table.shape, list(table.columns))).encode())
        hasher.update(hash_pandas_object(table, index=False).to_numpy().tobytes())
    return hasher.hexdigest()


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
        return describe({"function": value.func, "arguments": value.args, **value.keywords})
    if hasattr(value, "__qualname__"):
        return value.__qualname__
    if hasattr(value, "__array__"):
        return _hash_array(np.asarray(value))
    if hasattr(value, "fingerprint"):
        return {"class": type(value).__name__, "data": describe(value.fingerprint)}
    if is_dataclass(value):
        return {field.name: describe(getattr(value, field.name)) for field in fields(value)}
    return type(value).__name__


def require_same(
    path: StrPath,
    saved: Mapping[str, Any],
    current: Mapping[str, Any],
    *,
    older: bool = False,
    ignore: Collection[str] = (),
    advice: str = _ADVICE,
) -> None:
    """Raise `InputError`, naming the differences, unless two descriptions agree.

    Parameters
    ----------
    path : path-like
        The file or folder that holds `saved`.
    saved, current : mapping
        Descriptions, as `describe` makes them. A missing entry counts as None.
    older : bool, default False
        Whether `saved` is in an earlier version of its format. Entries have since been added,
        dropped and moved, so only those that both descriptions have are compared.
    ignore : collection of str
        The names of entries, at any depth, that may differ.
    advice : str
        What to do about a difference.
    """
    before = dict(_entries(saved, ignore))
    now = dict(_entries(json.loads(to_json(current)), ignore))
    names = [name for name in now if name in before] if older else now | before
    changes = [_change(name, before.get(name), now.get(name)) for name in names]
    if listed := "; ".join(list(filter(None, changes))[:3]):
        raise InputError(
            f"{path}: this was saved by a run with other data or settings ({listed}). {advice}"
        )


def _entries(description: Mapping[str, Any], ignore: Collection[str]) -> Iterator[tuple[str, Any]]:
    """Flatten nested mappings into dotted names and their values."""
    for key, value in description.items():
        if key not in ignore:
            if isinstance(value, dict):
                yield from ((f"{key}.{name}", item) for name, item in _entries(value, ignore))
            else:
                yield key, value


def _change(name: str, before: Any, now: Any) -> str | None:
    # The texts are compared too, because NaN does not equal itself.
    if before == now or to_json(before) == to_json(now):
        return None
    if max(len(repr(before)), len(repr(now))) > _LONGEST_VALUE_SHOWN:
        return f"{name} changed"
    return f"{name} was {before!r} and is now {now!r}"


def _hash_array(values: np.ndarray) -> str:
    hasher = hashlib.sha256(repr(values.shape).encode())
    if values.dtype.kind in "biuf":
        hasher.update(np.ascontiguousarray(values, dtype="<f8").reshape(-1).data)
    else:
        hasher.update(repr(values.tolist()).encode())
    return hasher.hexdigest()
