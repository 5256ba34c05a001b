"""The values that a fitted model holds, as JSON. Nothing in a file is ever run or imported."""

import math
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import pybase64
from deap import tools

from deap_metric.evolution.logs import from_records, to_records
from deap_metric.metric.settings import GASettings

# Up to this size an array is a list of numbers that people and other programs can read.
_READABLE_CELLS = 10_000
_BINARY_KINDS = "biufMm"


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
    if isinstance(value, GASettings):
        return {"type": "settings", "fields": asdict(value)}
    if isinstance(value, list):
        return [pack(item) for item in value]
    if isinstance(value, tuple):
        return {"type": "tuple", "items": pack(list(value))}
    if isinstance(value, dict):
        return {"type": "dict", "keys": pack(list(value)), "values": pack(list(value.values()))}
    if hasattr(value, "__array__"):
        return _pack_array(np.asarray(value))
    raise TypeError(f"a {type(value).__name__} cannot be saved")


def unpack(value: Any) -> Any:
    """Rebuild what `pack` was given."""
    if isinstance(value, list):
        return [unpack(item) for item in value]
    return _UNPACKERS[value["type"]](value) if isinstance(value, dict) else value


def _pack_array(array: np.ndarray) -> dict[str, Any]:
    dtype = array.dtype.newbyteorder("<")
    about = {"type": "array", "dtype": dtype.str, "shape": array.shape}
    if dtype.kind in "UO":
        return {**about, "values": pack(array.ravel().tolist())}
    if dtype.kind not in _BINARY_KINDS:
        raise TypeError(f"an array of {array.dtype} cannot be saved")
    if dtype.kind in "biuf" and array.size <= _READABLE_CELLS and np.isfinite(array).all():
        return {**about, "values": array.ravel().tolist()}
    if _is_diagonal(array):
        return {"type": "diagonal", "entries": _pack_array(array.diagonal(0, -2, -1))}
    content = np.ascontiguousarray(array, dtype=dtype).reshape(-1).view(np.uint8)
    return {**about, "base64": content.data}


def _is_diagonal(array: np.ndarray) -> bool:
    """Tell whether this is a diagonal matrix, or a stack of them: gigabytes of zeros if wide."""
    square = array.ndim >= 2 and array.shape[-2] == array.shape[-1]
    return square and np.count_nonzero(array) == np.count_nonzero(array.diagonal(0, -2, -1))


def _unpack_diagonal(packed: dict[str, Any]) -> np.ndarray:
    entries = _unpack_array(packed["entries"])
    positions = np.arange(entries.shape[-1])
    array = np.zeros((*entries.shape, len(positions)), dtype=entries.dtype)
    array[..., positions, positions] = entries
    return array


def _unpack_array(packed: dict[str, Any]) -> np.ndarray:
    dtype = np.dtype(packed["dtype"])
    if dtype.kind not in _BINARY_KINDS + "UO":
        raise TypeError(f"it holds an array of {dtype}")
    if "base64" in packed:
        flat = np.frombuffer(
            pybase64.b64decode_as_bytearray(packed["base64"], validate=True), dtype
        )
    else:
        flat = np.array(unpack(packed["values"]), dtype=dtype)
    return flat.reshape(packed["shape"]).astype(dtype.newbyteorder("="), copy=False)


def _unpack_logbook(packed: dict[str, Any]) -> tools.Logbook:
    logbook = from_records(unpack(packed["records"]))
    logbook.header = unpack(packed["header"])
    return logbook


_UNPACKERS: dict[str, Callable[[dict[str, Any]], Any]] = {
    "array": _unpack_array,
    "diagonal": _unpack_diagonal,
    "dict": lambda packed: dict(zip(unpack(packed["keys"]), unpack(packed["values"]), strict=True)),
    "float": lambda packed: float(packed["value"]),
    "logbook": _unpack_logbook,
    "settings": lambda packed: GASettings(**packed["fields"]),
    "tuple": lambda packed: tuple(unpack(packed["items"])),
}
