"""Vectors of float32 or int32 lanes as numba types, for use inside kernels.

A vector is LLVM's ``<LANES x float>``, so the same source compiles to AVX-512, AVX2, NEON or
SSE. Vectors have ``+ - * /``. Comparing two gives a mask, and masks have ``& |``.

A tile is `ROWS` vectors that stay in registers. Lane-by-lane operations take tiles too, and
apply a plain vector to each of a tile's rows, as numpy would. `tiles` loads and reduces them.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

from deap_metric.kernels.simd import jit
from deap_metric.kernels.simd.jit import intrinsic

Emitter = Callable[..., Any]


def _vector_unit() -> tuple[int, bool]:
    """Return the lanes of a vector on the processor that numba targets, and whether it is x86."""
    triple, _, features = jit.target_processor()
    if not triple.startswith("x86_64"):
        return 8, False  # NEON has 32 registers of four lanes, which serve as 16 pairs.
    return 16 if "+avx512bw" in features else 8 if "+avx2" in features else 4, True


LANES, IS_X86 = _vector_unit()
ROWS = LANES // 2  # Three tiles, and a few vectors, then fit in the registers.

_ELEMENTS = {types.float32: ir.FloatType(), types.int32: ir.IntType(32), types.bool_: ir.IntType(1)}


class Lanes(types.Type):
    """The numba type of a vector, a mask or a tile."""

    def __init__(self, element: Any, tiled: bool = False) -> None:
        self.element, self.tiled = element, tiled
        self.row_type = ir.VectorType(_ELEMENTS[element], LANES)
        super().__init__(f"{element}x{LANES}x{ROWS if tiled else 1}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        layout = ir.ArrayType(lanes.row_type, ROWS) if lanes.tiled else lanes.row_type
        super().__init__(manager, lanes, layout)


def padded(count: int, multiple: int) -> int:
    """Round `count` up to a multiple."""
    return -(-count // multiple) * multiple


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Allocate zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    block = np.zeros(size + 64, np.uint8)
    start = -block.ctypes.data % 64
    return block[start : start + size].view(dtype).reshape(shape)


def instruction(signature: Any, emit: Emitter) -> tuple[Any, Emitter]:
    """Describe to numba an operation that `emit(builder, *operands)` writes."""
    return signature, lambda context, builder, _, operands: emit(builder, *operands)


def lanewise(element: Any, operands: tuple[Lanes, ...], emit: Emitter) -> tuple[Any, Emitter]:
    """Describe an operation on vectors, repeated for each row if any operand is a tile."""
    tiled = any(operand.tiled for operand in operands)

    def emit_rows(builder: Any, *values: Any) -> Any:
        columns = [
            jit.unpack_tuple(builder, value) if operand.tiled else [value] * ROWS
            for operand, value in zip(operands, values, strict=True)
        ]
        rows = [emit(builder, *row) for row in zip(*columns, strict=True)]
        return jit.pack_array(builder, rows)

    return instruction(Lanes(element, tiled)(*operands), emit_rows if tiled else emit)


def address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    """Emit a pointer to the vector at a flat offset of a C-ordered array."""
    if array_type.layout != "C":
        raise TypeError(f"Vectors need a C-ordered array, not {array_type}.")
    data = jit.array_data(context, builder, array_type, array)
    row_type = Lanes(array_type.dtype).row_type
    return builder.bitcast(builder.gep(data, [offset]), row_type.as_pointer())


def shuffle(builder: Any, value: Any, lanes: list[int]) -> Any:
    """Emit a vector made of the given lanes of `value`."""
    return builder.shuffle_vector(value, value, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


def splat(builder: Any, scalar: Any) -> Any:
    """Emit a vector with `scalar` in every lane."""
    blank = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    return shuffle(builder, builder.insert_element(blank, scalar, ir.IntType(32)(0)), [0] * LANES)


def _by_element(on_floats: Emitter, on_integers: Emitter) -> Emitter:
    return lambda builder, a, b: (on_floats if a.type.element == ir.FloatType() else on_integers)(
        builder, a, b
    )


def _comparison(sign: str) -> Emitter:
    return _by_element(
        lambda builder, a, b: builder.fcmp_ordered(sign, a, b),
        lambda builder, a, b: builder.icmp_signed(sign, a, b),
    )


def lesser(builder: Any, a: Any, b: Any) -> Any:
    """Emit the lane-by-lane minimum."""
    return builder.select(_comparison("<")(builder, a, b), a, b)


def greater(builder: Any, a: Any, b: Any) -> Any:
    """Emit the lane-by-lane maximum."""
    return builder.select(_comparison(">")(builder, a, b), a, b)


_add = _by_element(ir.IRBuilder.fadd, ir.IRBuilder.add)


def reduce_lanes(builder: Any, value: Any, combine: Emitter) -> Any:
    """Emit the combination of all a vector's lanes."""
    step = LANES
    while step := step // 2:
        partners = shuffle(builder, value, [lane ^ step for lane in range(LANES)])
        value = combine(builder, value, partners)
    return builder.extract_element(value, ir.IntType(32)(0))


def _reduction(operand: Lanes, combine: Emitter) -> tuple[Any, Emitter]:
    return instruction(operand.element(operand), partial(reduce_lanes, combine=combine))


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """Read `LANES` values at a flat `offset` of a C-ordered array, unchecked."""

    def emit(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        return builder.load(address(context, builder, array, *operands), align=4)

    return Lanes(array.dtype)(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write `LANES` values at a flat `offset` of a C-ordered array, unchecked."""

    def emit(context: Any, builder: Any, _: Any, operands: Any) -> None:
        builder.store(operands[2], address(context, builder, array, *operands[:2]), align=4)

    return types.void(array, types.intp, Lanes(array.dtype)), emit


@intrinsic
def broadcast(typing: Any, value: Any) -> Any:
    """Put a number in every lane. The lanes are float32, unless the number is an int32."""
    element = types.int32 if value == types.int32 else types.float32
    return instruction(Lanes(element)(element), splat)


@intrinsic
def broadcast_at(typing: Any, array: Any, offset: Any) -> Any:
    """Put the number at a flat `offset` of a C-ordered array in every lane, unchecked."""

    def emit(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        data = jit.array_data(context, builder, array, operands[0])
        return splat(builder, builder.load(builder.gep(data, [operands[1]])))

    return Lanes(array.dtype)(array, types.intp), emit


@intrinsic
def shift_in(typing: Any, first: Any, value: Any) -> Any:
    """Move each lane of `value` up by one, and take the lowest lane from `first`."""
    lanes = Lanes(types.int32).row_type([0, *range(LANES, 2 * LANES - 1)])
    return lanewise(value.element, (first, value), partial(ir.IRBuilder.shuffle_vector, mask=lanes))


@intrinsic
def to_floats(typing: Any, value: Any) -> Any:
    """Convert int32 lanes to float32."""
    floats = Lanes(types.float32).row_type
    return lanewise(types.float32, (value,), lambda builder, whole: builder.sitofp(whole, floats))


@intrinsic
def to_integers(typing: Any, value: Any) -> Any:
    """Convert float32 lanes to int32, towards zero."""
    integers = Lanes(types.int32).row_type
    return lanewise(types.int32, (value,), lambda builder, row: builder.fptosi(row, integers))


@intrinsic
def bits_of_floats(typing: Any, value: Any) -> Any:
    """Read float32 lanes as int32. Positive floats sort as these do."""
    integers = Lanes(types.int32).row_type
    return lanewise(types.int32, (value,), lambda builder, row: builder.bitcast(row, integers))


def _float_function(name: str, *operands: Lanes) -> tuple[Any, Emitter]:
    """Describe one of LLVM's own functions of float32 lanes."""
    row_type = operands[0].row_type

    def emit(builder: Any, *values: Any) -> Any:
        shape = ir.FunctionType(row_type, [row_type] * len(values))
        function = jit.declare_function(builder.module, shape, f"llvm.{name}.v{LANES}f32")
        return builder.call(function, values)

    return lanewise(types.float32, operands, emit)


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Compute ``a * b + c``, fused only where the processor has the instruction."""
    return _float_function("fmuladd", a, b, c)


@intrinsic
def absolute(typing: Any, value: Any) -> Any:
    """Drop the sign of each float32 lane."""
    return _float_function("fabs", value)


@intrinsic
def square_root(typing: Any, value: Any) -> Any:
    """Take the square root of each float32 lane."""
    return _float_function("sqrt", value)


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """Take the lesser of each pair of lanes; `b` if either is NaN."""
    return lanewise(a.element, (a, b), lesser)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """Take the greater of each pair of lanes; `b` if either is NaN."""
    return lanewise(a.element, (a, b), greater)


@intrinsic
def select(typing: Any, condition: Any, a: Any, b: Any) -> Any:
    """Take `a` in the lanes where the mask holds, and `b` elsewhere."""
    return lanewise(a.element, (condition, a, b), ir.IRBuilder.select)


@intrinsic
def bits(typing: Any, condition: Any) -> Any:
    """Turn a mask into an integer whose bit i is lane i, so zero means that no lane holds."""

    def emit(builder: Any, flags: Any) -> Any:
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))

    return instruction(types.int64(condition), emit)


@intrinsic
def lanes_of(typing: Any, flags: Any) -> Any:
    """Turn the `bits` of a mask back into the mask."""
    mask = Lanes(types.bool_)

    def emit(builder: Any, value: Any) -> Any:
        return builder.bitcast(builder.trunc(value, ir.IntType(LANES)), mask.row_type)

    return instruction(mask(types.int64), emit)


@intrinsic
def lowest_bit(typing: Any, flags: Any) -> Any:
    """Return the first lane that holds, given the nonzero `bits` of a mask."""
    signature = types.int64(types.int64)
    return instruction(signature, lambda builder, value: builder.cttz(value, ir.IntType(1)(1)))


@intrinsic
def reduce_min(typing: Any, value: Any) -> Any:
    """Return the least lane."""
    return _reduction(value, lesser)


@intrinsic
def reduce_max(typing: Any, value: Any) -> Any:
    """Return the greatest lane."""
    return _reduction(value, greater)


@intrinsic
def reduce_sum(typing: Any, value: Any) -> Any:
    """Return the sum of the lanes."""
    return _reduction(value, _add)


@intrinsic
def seldom(typing: Any, condition: Any) -> Any:
    """Return a condition, and have the compiler spend no registers on the code that it guards."""
    flag = ir.IntType(1)

    def emit(builder: Any, value: Any) -> Any:
        shape = ir.FunctionType(flag, [flag] * 2)
        expect = jit.declare_function(builder.module, shape, "llvm.expect.i1")
        return builder.call(expect, [value, flag(0)])

    return instruction(types.bool_(types.bool_), emit)


@intrinsic
def take_number(typing: Any, counter: Any) -> Any:
    """Return the int64 in an array of one, and add one to it before any other thread can."""

    def emit(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        data = jit.array_data(context, builder, counter, operands[0])
        return builder.atomic_rmw("add", data, ir.IntType(64)(1), "monotonic")

    return types.int64(counter), emit


def _define(symbol: Any, emit: Emitter, element: Any = None) -> None:
    """Give a binary operator its meaning. Its lanes are of `element`, or else its operands'."""

    def describe(a: Lanes, b: Lanes) -> tuple[Any, Emitter]:
        return lanewise(element or a.element, (a, b), emit)

    def result_type(a, b):  # type: ignore[no-untyped-def]  # numba binds the two by signature
        matched = isinstance(a, Lanes) and isinstance(b, Lanes) and a.element == b.element
        return describe(a, b)[0].return_type if matched else None

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return describe(*signature.args)[1](context, builder, signature, operands)

    type_callable(symbol)(lambda _: result_type)
    lower_builtin(symbol, Lanes, Lanes)(lower)


_define(operator.add, _add)
_define(operator.sub, _by_element(ir.IRBuilder.fsub, ir.IRBuilder.sub))
_define(operator.mul, _by_element(ir.IRBuilder.fmul, ir.IRBuilder.mul))
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(operator.rshift, ir.IRBuilder.ashr)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.or_, ir.IRBuilder.or_)
_define(operator.xor, ir.IRBuilder.xor)
_define(operator.lt, _comparison("<"), types.bool_)
_define(operator.le, _comparison("<="), types.bool_)
_define(operator.gt, _comparison(">"), types.bool_)
_define(operator.ge, _comparison(">="), types.bool_)
_define(operator.eq, _comparison("=="), types.bool_)
_define(operator.ne, _comparison("!="), types.bool_)
