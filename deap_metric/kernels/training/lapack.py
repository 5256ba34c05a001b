"""LAPACK's positive definite solver, from SciPy's build.

SciPy's own wrapper holds the GIL, so threads would take turns, and it copies a padded system.
"""

import ctypes
from collections.abc import Callable

import numpy as np
from numba.extending import get_cython_function_address

from deap_metric.kernels.training.descent import Singles


def _routine(name: str, arguments: int) -> Callable[..., None]:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


_factorise = _routine("spotrf", 5)
_substitute = {"float32": _routine("spotrs", 8), "float64": _routine("dpotrs", 8)}


def solve_positive(system: Singles, sides: np.ndarray, precision: type) -> np.ndarray | None:
    """Solve a symmetric system, or return None if it is not positive definite.

    Only the upper triangle of `system` is read. It may have columns of padding on its right, and
    is overwritten. It is factorised in float32, and the factor is applied in `precision`.
    """
    system = np.require(system, np.float32, ["C", "W"])
    count, columns, stride = (
        ctypes.byref(ctypes.c_int(size)) for size in (*sides.shape, system.shape[1])
    )
    status = ctypes.pointer(ctypes.c_int())
    _factorise(b"L", count, system.ctypes.data, stride, status)
    if status.contents.value:
        return None
    with np.errstate(invalid="ignore"):  # The other triangle holds whatever was in memory.
        factor: np.ndarray = system.astype(precision, copy=False)
    solved: np.ndarray = np.array(sides, precision, order="F")
    _substitute[solved.dtype.name](
        b"L", count, columns, factor.ctypes.data, stride, solved.ctypes.data, count, status
    )
    return solved
