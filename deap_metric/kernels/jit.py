"""The decorators that compile our functions."""

from collections.abc import Callable
from typing import Any

import numba

_ROUTINE: dict[str, Any] = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` to serial code that releases the GIL and is cached on disk.

    Division by zero follows numpy: it gives infinity or NaN, and costs no check.

    numba judges a cached function by the date of its own file alone. After editing a function
    that kernels in other files call, delete ``kernels/__pycache__``.
    """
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
