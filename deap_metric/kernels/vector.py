"""A vector of float32 lanes as a numba type, for use inside kernels.

The vector is LLVM's ``<LANES x float>``, so the same source compiles to AVX-512, AVX2, NEON or
SSE. Vectors have ``+ - * /``. Comparing two gives a mask, and masks have ``& |``.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable


def _vector_unit() -> tuple[int, int]:
    """Return the lanes of a vector, and how many vectors fit in the target's registers."""
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    if "+avx512f" in features:
        return 16, 32
    # NEON has 32 registers of four lanes, which serve as 16 pairs.
    if "+avx" in features or triple.startswith(("aarch64", "arm64")):
        return 8, 16
    return 4, 16


LANES, REGISTERS = _vector_unit()

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_FLAGS = ir.VectorType(ir.IntType(1), LANES)
_INDICES = ir.VectorType(ir.IntType(32), LANES)


class _Lanes(types.Type):
    def __init__(self, element: str) -> None:
        super().__init__(f"{element}x{LANES}")


vector, mask = _Lanes("float32"), _Lanes("bool")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, _FLOATS if lanes == vector else _FLAGS)


def _instruction(signature: Any, emit: Callable[..., Any]) -> tuple[Any, Callable[..., Any]]:
    """Describe to numba an operation that `emit(builder, *operands)` writes."""
    return signature, lambda context, builder, _, operands: emit(builder, *operands)


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), _FLOATS.as_pointer())


def _holds_lanes(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def _shuffle(builder: Any, value: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(_INDICES, lanes))


def _lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _greater(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _reduction(combine: Callable[..., Any]) -> tuple[Any, Callable[..., Any]]:
    def emit(builder: Any, value: Any) -> Any:
        step = LANES
        while step := step // 2:
            partners = _shuffle(builder, value, [lane ^ step for lane in range(LANES)])
            value = combine(builder, value, partners)
        return builder.extract_element(value, ir.IntType(32)(0))

    return _instruction(types.float32(vector), emit)


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """Read `LANES` values at a flat `offset` of a C-ordered float32 array, unchecked."""

    def emit(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        return builder.load(_address(context, builder, array, *operands), align=4)

    return (vector(array, types.intp), emit) if _holds_lanes(array) else None


@intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write `LANES` values at a flat `offset` of a C-ordered float32 array, unchecked."""

    def emit(context: Any, builder: Any, _: Any, operands: Any) -> None:
        builder.store(operands[2], _address(context, builder, array, *operands[:2]), align=4)

    return (types.void(array, types.intp, vector), emit) if _holds_lanes(array) else None


@intrinsic
def broadcast(typing: Any, value: Any) -> Any:
    """Put a number in every lane."""

    def emit(builder: Any, scalar: Any) -> Any:
        first = builder.insert_element(_FLOATS(ir.Undefined), scalar, ir.IntType(32)(0))
        return _shuffle(builder, first, [0] * LANES)

    return _instruction(vector(types.float32), emit)


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Compute ``a * b + c``, fused only where the processor has the instruction."""

    def emit(builder: Any, *operands: Any) -> Any:
        shape = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
        name = f"llvm.fmuladd.v{LANES}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), operands)

    return _instruction(vector(vector, vector, vector), emit)


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """Take the lesser of each pair of lanes; `b` if either is NaN."""
    return _instruction(vector(vector, vector), _lesser)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """Take the greater of each pair of lanes; `b` if either is NaN."""
    return _instruction(vector(vector, vector), _greater)


@intrinsic
def select(typing: Any, condition: Any, a: Any, b: Any) -> Any:
    """Take `a` in the lanes where the mask holds, and `b` elsewhere."""
    return _instruction(vector(mask, vector, vector), ir.IRBuilder.select)


@intrinsic
def bits(typing: Any, condition: Any) -> Any:
    """Turn a mask into an integer whose bit i is lane i, so zero means that no lane holds."""

    def emit(builder: Any, flags: Any) -> Any:
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))

    return _instruction(types.int64(mask), emit)


@intrinsic
def reduce_min(typing: Any, value: Any) -> Any:
    """Return the least lane."""
    return _reduction(_lesser)


@intrinsic
def reduce_max(typing: Any, value: Any) -> Any:
    """Return the greatest lane."""
    return _reduction(_greater)


@intrinsic
def reduce_sum(typing: Any, value: Any) -> Any:
    """Return the sum of the lanes."""
    return _reduction(ir.IRBuilder.fadd)


def _define(symbol: Any, operand: _Lanes, result: _Lanes, emit: Callable[..., Any]) -> None:
    """Give a binary operator its meaning on vectors or masks."""
    type_callable(symbol)(lambda _: lambda a, b: result if a == b == operand else None)
    lower_builtin(symbol, operand, operand)(_instruction(None, emit)[1])


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


_define(operator.add, vector, vector, ir.IRBuilder.fadd)
_define(operator.sub, vector, vector, ir.IRBuilder.fsub)
_define(operator.mul, vector, vector, ir.IRBuilder.fmul)
_define(operator.truediv, vector, vector, ir.IRBuilder.fdiv)
_define(operator.lt, vector, mask, _comparison("<"))
_define(operator.le, vector, mask, _comparison("<="))
_define(operator.gt, vector, mask, _comparison(">"))
_define(operator.ge, vector, mask, _comparison(">="))
_define(operator.eq, vector, mask, _comparison("=="))
_define(operator.ne, vector, mask, _comparison("!="))
_define(operator.and_, mask, mask, ir.IRBuilder.and_)
_define(operator.or_, mask, mask, ir.IRBuilder.or_)
