"""The decorators that compile our functions."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numba.extending

# numba's own annotation keeps the typing context as an argument, which callers never pass.
intrinsic: Any = numba.extending.intrinsic

_ROUTINE: dict[str, Any] = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` to serial code that releases the GIL and is cached on disk.

    Division by zero follows numpy: it gives infinity or NaN, and costs no check.
    """
    # numba notices a change only in the function's own file, and an upgrade leaves its cache
    # behind. It names the cache after the function, so the name carries a digest of all kernels.
    function.__qualname__ += f"_{_source_digest(Path(__file__).parents[1])}"
    try:
        return numba.njit(nogil=True, error_model="numpy", cache=True)(function)
    except RuntimeError:
        # Neither the install nor the home folder is writable, so each process compiles afresh.
        return numba.njit(nogil=True, error_model="numpy")(function)


def routine(function: Callable[..., Any]) -> Any:
    """Compile a `function` that only kernels call, and that allocates nothing.

    It counts no references: threads that share an array would otherwise fight over its counter.
    """
    return numba.njit(forceinline=False, **_ROUTINE)(function)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a `routine` into its callers, so that the vectors it takes stay in registers."""
    return numba.njit(forceinline=True, **_ROUTINE)(function)


@functools.cache
def _source_digest(folder: Path) -> str:
    sources = (path.read_bytes() for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]
