"""What device code needs beyond numba-cuda: the tensor cores, and the processor's own routines."""

import functools
from types import FunctionType
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, cuda
from numba.extending import is_jitted

SIMULATED = bool(config.ENABLE_CUDASIM)  # type: ignore[attr-defined]

WARP = 32
# A tensor core takes 8 rows by 16 axes at a step. Each row is spread over a quad of threads, and
# each thread holds two uint32 words of it: the high bytes of four axes, and a warp further on in
# memory, their low bytes.
TILE_ROWS, STEP_AXES, QUAD = 8, 16, 4
STEP_WORDS = 2 * WARP

# Operands 0 to 11 are the sums; then come the high and the low bytes of two rows and one other.
_PRODUCTS = "".join(
    f"mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {{{sums}}}, {{{rows}}}, {{{other}}}, {{{sums}}};"
    for sums, rows, other in [
        ("$0, $1, $2, $3", "$24, $26", "$28"),
        ("$4, $5, $6, $7", "$24, $26", "$29"),
        ("$8, $9, $10, $11", "$25, $27", "$29"),
        ("$4, $5, $6, $7", "$25, $27", "$28"),
    ]
)

device_function = cuda.jit(device=True)
# Left alone, the compiler spends so many registers that too few warps run to hide each load.
lean_kernel = cuda.jit if SIMULATED else cuda.jit(max_registers=128)


@functools.cache
def on_device(routine: Any) -> Any:
    """Compile a routine of the processor's for the card, along with the routines that it calls."""
    source = routine.py_func
    used = {name: source.__globals__.get(name) for name in source.__code__.co_names}
    callees = {name: on_device(value) for name, value in used.items() if is_jitted(value)}
    return device_function(FunctionType(source.__code__, {**source.__globals__, **callees}))


@device_function
def first_word(row: int, steps: int) -> int:
    """Return where a row's codes start. Its next step lies `STEP_WORDS` further on."""
    return (row >> 3) * steps * STEP_WORDS + (row & 7) * QUAD


def _simulate_products(codes: Any, upper: int, lower: int, other: int, sums: Any) -> Any:
    """Work out one thread's share of `add_products` from memory, as no warp is simulated."""

    def high_and_low(word: int) -> Any:
        first = word - word % QUAD
        planes = [codes[start : start + QUAD] for start in (first, first + WARP)]
        return np.array(planes).view(np.int8).astype(np.int64)

    left = other - other % WARP + 2 * (other % QUAD) * QUAD
    products = np.array(
        [
            high_and_low(row) @ high_and_low(word).T
            for row in (upper, lower)
            for word in (left, left + QUAD)
        ]
    )
    parts = products[:, 0, 0], products[:, 0, 1] + products[:, 1, 0], products[:, 1, 1]
    return tuple(np.concatenate(parts) + sums)


def _tensor_products() -> Any:
    from numba.cuda import cgutils, types
    from numba.cuda.extending import intrinsic

    sums_type = types.UniTuple(types.int32, 12)
    whole = ir.IntType(32)
    shape = ir.FunctionType(ir.LiteralStructType([whole] * 12), [whole] * 18)
    assembly = ir.InlineAsm(
        shape, _PRODUCTS, ",".join(["=&r"] * 12 + [*map(str, range(12))] + ["r"] * 6)
    )

    def emit(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        inputs = [value for group in operands for value in cgutils.unpack_tuple(builder, group)]
        # It touches no memory, so loads may move past it, but the whole warp must reach it.
        result = builder.call(assembly, inputs, attrs=("convergent", "readnone", "nounwind"))
        return context.make_tuple(builder, sums_type, cgutils.unpack_tuple(builder, result))

    @intrinsic
    def multiply(typing: Any, sums: Any, upper: Any, lower: Any, other: Any) -> Any:
        return sums_type(sums_type, upper, lower, other), emit

    @device_function
    def high_and_low(codes: Any, word: int) -> Any:
        # Unsigned indices spare numba its test for negative ones.
        return codes[np.uint64(word)], codes[np.uint64(word + WARP)]

    @device_function
    def products(codes: Any, upper: int, lower: int, other: int, sums: Any) -> Any:
        rows = high_and_low(codes, upper), high_and_low(codes, lower)
        return multiply(sums, rows[0], rows[1], high_and_low(codes, other))

    return products


# add_products(codes, upper, lower, other, sums): a warp multiplies one step of 16 rows by 8 others.
# Each thread names its words of two rows and of one other, and gets back its rows against others
# 2q and 2q + 1, where q is its place in its quad: four sums of high × high bytes, then four of
# high × low and low × high, then four of low × low.
add_products = _simulate_products if SIMULATED else _tensor_products()
