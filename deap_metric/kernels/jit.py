"""The decorator that every compiled function goes through."""

from collections.abc import Callable
from typing import Any

import numba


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
