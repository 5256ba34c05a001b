"""NumPy arrays as the content of a document, exactly."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

# Up to this size an array may be a list of numbers that people and other programs can read.
_READABLE_CELLS = 10_000
_BINARY_KINDS = "biufMm"
_LISTED_KINDS = "UO"


def pack_array(values: ArrayLike, *, readable: bool = False) -> dict[str, Any]:
    """Return an array as content for `write_document` or `to_json`.

    Numbers are kept as little-endian bytes, which are far quicker to write than digits, unless
    the array is small and `readable` asks for digits. Text and objects are listed as they are.
    """
    array = np.asarray(values)
    dtype = array.dtype.newbyteorder("<")
    about = {"type": "array", "dtype": dtype.str, "shape": array.shape}
    in_digits = readable and dtype.kind in "biuf" and array.size <= _READABLE_CELLS
    if dtype.kind in _LISTED_KINDS or (in_digits and np.isfinite(array).all()):
        return {**about, "values": array.ravel().tolist()}
    if dtype.kind not in _BINARY_KINDS:
        raise TypeError(f"an array of {array.dtype} cannot be saved")
    if array.size > _READABLE_CELLS and is_diagonal(array):
        entries = pack_array(array.diagonal(0, -2, -1), readable=readable)
        return {"type": "diagonal", "entries": entries}
    content = np.ascontiguousarray(array, dtype=dtype).reshape(-1).view(np.uint8)
    return {**about, "base64": content.data}


def unpack_array(packed: Mapping[str, Any]) -> np.ndarray:
    """Return the array that `pack_array` packed, from what a document holds."""
    if "float64" in packed:  # The spelling of version 1 checkpoints.
        packed = {"dtype": "<f8", "shape": packed["shape"], "base64": packed["float64"]}
    if "entries" in packed:
        entries = unpack_array(packed["entries"])
        array = np.zeros((*entries.shape, entries.shape[-1]), dtype=entries.dtype)
        np.einsum("...ii->...i", array)[:] = entries
        return array
    dtype = np.dtype(packed["dtype"])
    if dtype.kind not in _BINARY_KINDS + _LISTED_KINDS:
        raise TypeError(f"it holds an array of {dtype}")
    if "base64" in packed:
        content = packed["base64"]
        if isinstance(content, str):  # An attachment is bytes already.
            content = bytearray(base64.b64decode(content, validate=True))
        flat = np.frombuffer(content, dtype)
    else:
        flat = np.array(packed["values"], dtype=dtype)
    return flat.reshape(packed["shape"]).astype(dtype.newbyteorder("="), copy=False)


def is_diagonal(array: np.ndarray) -> bool:
    """Tell whether this is a diagonal matrix, or a stack of them: gigabytes of zeros if wide."""
    square = array.ndim >= 2 and array.shape[-2] == array.shape[-1]
    return square and np.count_nonzero(array) == np.count_nonzero(array.diagonal(0, -2, -1))
