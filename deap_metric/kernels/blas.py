"""Keep BLAS on one thread while our own threads share out the cores."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import scipy.linalg  # noqa: F401 - loads the BLAS that numba calls, so that the controller finds it
from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)
_lock = threading.Lock()
_limits: list[Any] = []


@contextmanager
def serial_blas() -> Iterator[None]:
    """Limit BLAS to one thread, and restore its limit when the last such block ends."""
    with _lock:
        _limits.append(_controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        # One stack for all threads: whichever block ends last restores what the first one found.
        with _lock:
            _limits.pop().restore_original_limits()
