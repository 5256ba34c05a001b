"""What device code needs beyond numba-cuda: the tensor cores, and the processor's own routines."""

import functools
import operator
from importlib import import_module
from types import FunctionType
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config
from numba.extending import is_jitted

from deap_metric.kernels.knn import projection
from deap_metric.kernels.simd.jit import cuda_internals

# numba's annotations describe how these names are compiled, and not how a kernel uses them.
cuda: Any = import_module("numba.cuda")

SIMULATED = bool(config.ENABLE_CUDASIM)  # type: ignore[attr-defined]

WARP = 32
# The simulator starts a Python thread for each of a block's.
BLOCK = WARP if SIMULATED else 128
# A tensor core takes 8 rows by 32 axes at a step. Each row is spread over a quad of threads, and
# each thread holds four words of it, a warp apart in memory: the high bytes of four axes, the high
# bytes of four more, and then the low bytes of the same.
TILE_ROWS, STEP_AXES, QUAD = 8, 32, 4
STEP_WORDS = 4 * WARP
# The result, the rows, the others and the sums of a product, for one and two words of each row.
_OPERANDS = {
    1: "{$0, $1, $2, $3}, {$8, $9}, {$10}, {$4, $5, $6, $7}",
    2: "{$0, $1, $2, $3}, {$8, $9, $10, $11}, {$12, $13}, {$4, $5, $6, $7}",
}

device_function = cuda.jit(device=True)
# Left alone, the compiler spends so many registers that too few warps run to hide each load.
lean_kernel = cuda.jit if SIMULATED else cuda.jit(max_registers=128)


@functools.cache
def on_device(routine: Any) -> Any:
    """Compile a routine of the processor's for the GPU, along with the routines that it calls."""
    if routine is projection.times:
        return operator.mul if SIMULATED else cuda.libdevice.dmul_rn
    source = routine.py_func
    used = {name: source.__globals__.get(name) for name in source.__code__.co_names}
    callees = {name: on_device(value) for name, value in used.items() if is_jitted(value)}
    return device_function(FunctionType(source.__code__, {**source.__globals__, **callees}))


@device_function
def first_word(row: int, steps: int) -> int:
    """Return where a row's codes start. Its next step lies `STEP_WORDS` further on."""
    return (row >> 3) * steps * STEP_WORDS + (row & 7) * QUAD


def _simulate_products(
    codes: Any, upper: int, lower: int, others: Any, other: int, sums: Any
) -> Any:
    """Work out one thread's share of `add_products` from memory, as no warp is simulated."""

    def high_and_low(array: Any, word: int) -> Any:
        words = np.asarray(array)[word - word % QUAD + WARP * np.arange(4)[:, None] + range(QUAD)]
        return words.view(np.int8).reshape(2, STEP_AXES).astype(np.int64)

    left = other - other % WARP + 2 * (other % QUAD) * QUAD
    rows = [high_and_low(codes, word) for word in (upper, lower)]
    columns = [high_and_low(others, word) for word in (left, left + QUAD)]
    products = np.array([row @ column.T for row in rows for column in columns])
    parts = products[:, 0, 0], products[:, 0, 1] + products[:, 1, 0], products[:, 1, 1]
    return tuple(np.concatenate(parts) + sums)


def _emit_products(builder: Any, width: int, sums: Any, upper: Any, lower: Any, other: Any) -> Any:
    whole = ir.IntType(32)
    instruction = ir.InlineAsm(
        ir.FunctionType(ir.LiteralStructType([whole] * 4), [whole] * (4 + 3 * width)),
        f"mma.sync.aligned.m16n8k{16 * width}.row.col.s32.s8.s8.s32 {_OPERANDS[width]};",
        ",".join(["=r"] * 4 + ["r"] * (4 + 3 * width)),
    )
    high, low = 0, 2
    for a, b, first in (high, high, 0), (high, low, 4), (low, low, 8), (low, high, 4):
        rows = [row[a + word] for word in range(width) for row in (upper, lower)]
        operands = [*sums[first : first + 4], *rows, *other[b : b + width]]
        # It touches no memory, so loads may move past it, but the whole warp must reach it.
        result = builder.call(instruction, operands, attrs=("convergent", "readnone", "nounwind"))
        sums[first : first + 4] = [builder.extract_value(result, index) for index in range(4)]
    return sums


def tensor_products(half_empty: bool) -> Any:
    """Return ``add_products(codes, upper, lower, others, other, sums)``, for device code.

    With it a warp multiplies one step of 16 rows by 8 others. Each thread names its first words of
    two rows and of one other. It gets back its rows against others 2q and 2q + 1, where q is its
    place in its quad: four sums of high × high bytes, then four of high × low and low × high, then
    four of low × low. If the step is `half_empty`, its last 16 axes are skipped.
    """
    if SIMULATED:
        return _simulate_products
    # Only numba-cuda has these, and the simulator must run without it.
    cgutils, types, extending = cuda_internals()
    sums_type = types.UniTuple(types.int32, 12)

    def emit(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        groups = (cgutils.unpack_tuple(builder, group) for group in operands)
        return context.make_tuple(
            builder, sums_type, _emit_products(builder, 1 if half_empty else 2, *groups)
        )

    @extending.intrinsic
    def multiply(typing: Any, sums: Any, upper: Any, lower: Any, other: Any) -> Any:
        return sums_type(sums_type, upper, lower, other), emit

    @device_function
    def words(array: Any, first: int) -> Any:
        # Unsigned indices spare numba its test for negative ones.
        high = array[np.uint64(first)], array[np.uint64(first + WARP)]
        low = array[np.uint64(first + 2 * WARP)], array[np.uint64(first + 3 * WARP)]
        return high[0], high[1], low[0], low[1]

    @device_function
    def products(codes: Any, upper: int, lower: int, others: Any, other: int, sums: Any) -> Any:
        return multiply(sums, words(codes, upper), words(codes, lower), words(others, other))

    return products
