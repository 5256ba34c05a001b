"""LAPACK's positive definite solver, from SciPy's build.

SciPy's own wrapper holds the GIL, so threads would take turns, and it copies a padded system.
"""

import ctypes

import numpy as np
from numba.extending import get_cython_function_address

from deap_metric.kernels.training.descent import Singles

_sposv = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 8)(
    get_cython_function_address("scipy.linalg.cython_lapack", "sposv")
)


def solve_positive(system: Singles, sides: np.ndarray) -> Singles | None:
    """Solve a symmetric system, or return None if it is not positive definite.

    Only the upper triangle of `system` is read. It may have columns of padding on its right, and
    is overwritten.
    """
    system = np.require(system, np.float32, ["C", "W"])
    solved, status = np.array(sides, np.float32, order="F"), ctypes.c_int()
    count, columns, stride = (
        ctypes.byref(ctypes.c_int(size)) for size in (*solved.shape, system.shape[1])
    )
    _sposv(
        b"L",
        count,
        columns,
        system.ctypes.data,
        stride,
        solved.ctypes.data,
        count,
        ctypes.byref(status),
    )
    return None if status.value else solved
