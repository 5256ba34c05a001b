"""Register tiles, and the 16-bit and 8-bit arithmetic that the scans do on them."""

from typing import Any

from llvmlite import ir
from numba import types

from deap_metric.kernels.simd import vector
from deap_metric.kernels.simd.jit import (
    declare_function,
    intrinsic,
    pack_array,
    target_processor,
    unpack_tuple,
)
from deap_metric.kernels.simd.vector import LANES, ROWS, Lanes, address, greater, instruction

_INTEGERS = Lanes(types.int32).row_type
_HALVES = ir.VectorType(ir.IntType(16), 2 * LANES)
# Whether one instruction multiplies and sums four bytes in each lane.
HAS_BYTE_DOT = {16: "+avx512vnni", 8: "+avxvnni"}.get(LANES) in target_processor()[2].split(",")


@intrinsic
def tile_of(typing: Any, row: Any) -> Any:
    """Make a tile with the same vector in every row."""
    signature = Lanes(row.element, tiled=True)(row)
    return instruction(signature, lambda builder, one: pack_array(builder, [one] * ROWS))


@intrinsic
def load_tile(typing: Any, array: Any, offset: Any) -> Any:
    """Read `ROWS` consecutive vectors at a flat `offset`, unchecked."""

    def emit(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        pointers = _consecutive(builder, address(context, builder, array, *operands))
        return pack_array(builder, [builder.load(p, align=4) for p in pointers])

    return Lanes(array.dtype, tiled=True)(array, types.intp), emit


@intrinsic
def store_tile(typing: Any, array: Any, offset: Any, tile: Any) -> Any:
    """Write `ROWS` consecutive vectors at a flat `offset`, unchecked."""

    def emit(context: Any, builder: Any, _: Any, operands: Any) -> None:
        pointers = _consecutive(builder, address(context, builder, array, *operands[:2]))
        for row, pointer in zip(unpack_tuple(builder, operands[2]), pointers, strict=True):
            builder.store(row, pointer, align=4)

    return types.void(array, types.intp, Lanes(array.dtype, tiled=True)), emit


@intrinsic
def broadcast_tile(typing: Any, array: Any, offset: Any) -> Any:
    """Read `ROWS` consecutive numbers at a flat `offset`, and fill one row with each."""

    def emit(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        element = context.get_data_type(array.dtype)
        first = builder.bitcast(address(context, builder, array, *operands), element.as_pointer())
        rows = [vector.splat(builder, builder.load(p)) for p in _consecutive(builder, first)]
        return pack_array(builder, rows)

    return Lanes(array.dtype, tiled=True)(array, types.intp), emit


@intrinsic
def column_max(typing: Any, tile: Any) -> Any:
    """Return the greatest of a tile's rows, lane by lane."""
    return _column_reduction(tile, greater)


@intrinsic
def column_min(typing: Any, tile: Any) -> Any:
    """Return the least of a tile's rows, lane by lane."""
    return _column_reduction(tile, vector.lesser)


@intrinsic
def column_sum(typing: Any, tile: Any) -> Any:
    """Return the sum of a float32 tile's rows, lane by lane."""
    return _column_reduction(tile, ir.IRBuilder.fadd)


@intrinsic
def row_sums(typing: Any, tile: Any) -> Any:
    """Return a tuple with the sum of each row of a float32 tile."""
    signature = types.UniTuple(tile.element, ROWS)(tile)

    def emit(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        rows = unpack_tuple(builder, operands[0])
        sums = [vector.reduce_lanes(builder, row, ir.IRBuilder.fadd) for row in rows]
        return context.make_tuple(builder, signature.return_type, sums)

    return signature, emit


@intrinsic
def raise_to_row_max(typing: Any, array: Any, offset: Any, tile: Any) -> Any:
    """Raise `ROWS` consecutive numbers at a flat `offset` to the greatest lane of each row."""

    def emit(context: Any, builder: Any, _: Any, operands: Any) -> None:
        # Each step halves the lanes of two rows and packs both into one vector.
        rows = unpack_tuple(builder, operands[2])
        while len(rows) > 1:
            rows = [_pair_max(builder, a, b) for a, b in zip(rows[::2], rows[1::2], strict=True)]
        maxima = vector.shuffle(builder, _pair_max(builder, rows[0], rows[0]), list(range(ROWS)))
        first = address(context, builder, array, *operands[:2])
        pointer = builder.bitcast(first, maxima.type.as_pointer())
        builder.store(greater(builder, builder.load(pointer, align=4), maxima), pointer, align=4)

    return types.void(array, types.intp, tile), emit


@intrinsic
def transpose(typing: Any, upper: Any, lower: Any) -> Any:
    """Transpose the square that two int32 tiles make."""
    signature = types.UniTuple(upper, 2)(upper, lower)

    def emit(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        rows = [row for tile in operands for row in unpack_tuple(builder, tile)]
        # Each step mixes pairs of rows by one instruction each. The first two interleave within
        # groups of four lanes, which transposes those but swaps rows 1 and 2. The rest move groups.
        for step in (1 << power for power in range(LANES.bit_length() - 1)):
            for row in (row for row in range(LANES) if not row & step):
                pair = rows[row], rows[row + step]
                rows[row], rows[row + step] = (
                    builder.shuffle_vector(*pair, _INTEGERS(_mixed_lanes(step, half)))
                    for half in (0, 1)
                )
        rows = [rows[row & -4 | (0, 2, 1, 3)[row % 4]] for row in range(LANES)]
        halves = [pack_array(builder, rows[first : first + ROWS]) for first in (0, ROWS)]
        return context.make_tuple(builder, signature.return_type, halves)

    return signature, emit


def _mixed_lanes(step: int, half: int) -> list[int]:
    """Return the lanes of two joined vectors that make one result of a step of `transpose`."""
    if step == 1:
        return [lane % 2 * LANES + (lane & -4) + 2 * half + lane % 4 // 2 for lane in range(LANES)]
    return [bool(lane & step) * LANES + (lane & ~step) + half * step for lane in range(LANES)]


@intrinsic
def pack_pairs(typing: Any, low: Any, high: Any) -> Any:
    """Pack two float32 vectors of whole numbers into the int16 halves of each int32 lane."""

    def emit(builder: Any, *halves: Any) -> Any:
        first, second = (builder.fptosi(half, _INTEGERS) for half in halves)
        return builder.or_(
            builder.and_(first, _INTEGERS([0xFFFF] * LANES)),
            builder.shl(second, _INTEGERS([16] * LANES)),
        )

    return vector.lanewise(types.int32, (low, high), emit)


@intrinsic
def dot_add(typing: Any, a: Any, b: Any, total: Any) -> Any:
    """Add to each lane of `total` the dot product of the int16 pairs in `a` and `b`.

    On x86 that is one or two instructions, for twice the work of a float32 multiply-add.
    """

    def emit(builder: Any, left: Any, right: Any, start: Any) -> Any:
        halves = [builder.bitcast(pairs, _HALVES) for pairs in (left, right)]
        return builder.add(start, (_x86_dot if vector.IS_X86 else _portable_dot)(builder, halves))

    return vector.lanewise(types.int32, (a, b, total), emit)


@intrinsic
def unpack_pairs(typing: Any, pairs: Any) -> Any:
    """Return the int16 halves of each int32 lane, as two float32 vectors."""
    floats = Lanes(types.float32)
    signature = types.UniTuple(floats, 2)(pairs)

    def emit(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        lowest = builder.shl(operands[0], _INTEGERS([16] * LANES))
        halves = (builder.ashr(value, _INTEGERS([16] * LANES)) for value in (lowest, operands[0]))
        values = [builder.sitofp(half, floats.row_type) for half in halves]
        return context.make_tuple(builder, signature.return_type, values)

    return signature, emit


@intrinsic
def pack_bytes(typing: Any, first: Any, second: Any) -> Any:
    """Pack two pairs of small int16 into the four bytes of each int32 lane, in some order."""

    def emit(builder: Any, even: Any, odd: Any) -> Any:
        even, odd = (builder.and_(pair, _INTEGERS([0x00FF00FF] * LANES)) for pair in (even, odd))
        return builder.or_(even, builder.shl(odd, _INTEGERS([8] * LANES)))

    return vector.lanewise(types.int32, (first, second), emit)


@intrinsic
def byte_dot_add(typing: Any, unsigned: Any, signed: Any, total: Any) -> Any:
    """Add to each lane of `total` the dot product of four unsigned and four signed bytes."""

    def emit(builder: Any, left: Any, right: Any, start: Any) -> Any:
        if HAS_BYTE_DOT:
            shape = ir.FunctionType(_INTEGERS, [_INTEGERS] * 3)
            name = f"llvm.x86.avx512.vpdpbusd.{32 * LANES}"
            return builder.call(declare_function(builder.module, shape, name), [start, left, right])
        top = _INTEGERS([24] * LANES)
        for shift in range(0, 32, 8):
            a, b = (builder.shl(value, _INTEGERS([shift] * LANES)) for value in (left, right))
            start = builder.add(start, builder.mul(builder.lshr(a, top), builder.ashr(b, top)))
        return start

    return vector.lanewise(types.int32, (unsigned, signed, total), emit)


@intrinsic
def span(typing: Any, lows: Any, highs: Any) -> Any:
    """Return the least of `lows` and the greatest of `highs`. Int32 lanes are pairs of int16."""
    signature = types.UniTuple(lows.element, 2)(lows, highs)

    def emit(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        wrap = _on_halves if lows.element == types.int32 else lambda combine: combine
        ends = (
            vector.reduce_lanes(builder, value, wrap(combine))
            for value, combine in zip(operands, (vector.lesser, greater), strict=True)
        )
        return context.make_tuple(builder, signature.return_type, list(ends))

    return signature, emit


@intrinsic
def gap_to(typing: Any, point: Any, low: Any, high: Any) -> Any:
    """Return how far each int16 of `point` lies beyond its range. Overflow only shortens a gap."""

    def emit(builder: Any, x: Any, lowest: Any, highest: Any) -> Any:
        return builder.sub(x, vector.lesser(builder, greater(builder, x, lowest), highest))

    return vector.lanewise(types.int32, (point, low, high), _on_halves(emit))


def _on_halves(emit: Any) -> Any:
    """Make an operation treat each int32 lane as two of int16."""

    def on_halves(builder: Any, *values: Any) -> Any:
        halves = (builder.bitcast(value, _HALVES) for value in values)
        return builder.bitcast(emit(builder, *halves), _INTEGERS)

    return on_halves


def _portable_dot(builder: Any, halves: list[Any]) -> Any:
    products = []
    for first in 0, 1:
        lanes = list(range(first, 2 * LANES, 2))
        factors = (builder.sext(vector.shuffle(builder, half, lanes), _INTEGERS) for half in halves)
        products.append(builder.mul(*factors))
    return builder.add(*products)


def _x86_dot(builder: Any, halves: list[Any]) -> Any:
    # LLVM fails to find this instruction in the portable form, which runs five times slower.
    name = {16: "avx512.pmaddw.d.512", 8: "avx2.pmadd.wd", 4: "sse2.pmadd.wd"}[LANES]
    shape = ir.FunctionType(_INTEGERS, [_HALVES] * 2)
    function = declare_function(builder.module, shape, f"llvm.x86.{name}")
    return builder.call(function, halves)


def _consecutive(builder: Any, first: Any) -> list[Any]:
    return [builder.gep(first, [ir.IntType(64)(row)]) for row in range(ROWS)]


def _column_reduction(tile: Lanes, combine: Any) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        rows = unpack_tuple(builder, value)
        while len(rows) > 1:  # In pairs, so that no step waits for more than a few others.
            rows = [combine(builder, a, b) for a, b in zip(rows[::2], rows[1::2], strict=True)]
        return rows[0]

    return instruction(Lanes(tile.element)(tile), emit)


def _pair_max(builder: Any, a: Any, b: Any) -> Any:
    """Emit the greater of each two neighbouring lanes, of `a` and then of `b`."""
    even, odd = (_INTEGERS(list(range(first, 2 * LANES, 2))) for first in (0, 1))
    return greater(builder, builder.shuffle_vector(a, b, even), builder.shuffle_vector(a, b, odd))
