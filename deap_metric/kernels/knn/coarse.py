"""A sweep's codes rounded again, to bytes, which some processors multiply twice as fast.

They serve only to rule pairs out. Clipping brings points no further apart, and rounding moves each
by a known length at most. So a reach that allows for that length loses no candidate.

Closeness is counted down from zero here, as no sum of bytes comes near overflowing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from deap_metric.kernels.knn.bands import NO_REACH, Bands
from deap_metric.kernels.knn.panels import Integers, Singles
from deap_metric.kernels.knn.quantisation import round_pair
from deap_metric.kernels.simd import tiles, vector
from deap_metric.kernels.simd.jit import inline, routine
from deap_metric.kernels.simd.vector import LANES, aligned, broadcast, load, maximum, minimum, store

_TOP = 127
# The instruction takes one factor unsigned. Flipping these bits adds 128 to each of four bytes.
_SIGN_BITS = np.int32(-0x7F7F7F80)
# Bytes span the mean of the points' largest coordinates, and this many standard deviations.
_DEVIATIONS = 1.5
# They pay if there are this many axes, and the reach is this many times their noise.
_LEAST_AXES, _REACH_PER_NOISE = 11 if tiles.HAS_BYTE_DOT else math.inf, 4


class Coarse(NamedTuple):
    """The rows of some bands, with four axes in each int32."""

    codes: Integers  # (panels, quads of axes, LANES), or no panels if bytes cannot pay
    offsets: Integers  # (quads, rows): as those of the bands, less what unsigned factors add
    panel_reaches: Integers
    strip: Integers  # (2, quads, LANES): the unsigned codes of one strip
    scale: Singles  # the bytes in one step of a code, and how far rounding may move a distance


def new_coarse(rows: int, rank: int) -> Coarse:
    """Allocate the bytes of a number of padded rows, if this processor gains by them."""
    quads = (rank + 3) // 4
    rows = rows if rank >= _LEAST_AXES else 0
    return Coarse(
        aligned((rows // LANES, quads, LANES), np.int32),
        aligned((quads, rows), np.int32),
        aligned((vector.padded(rows // LANES, LANES),), np.int32),
        aligned((2, quads, LANES), np.int32),
        np.zeros(2, np.float32),
    )


@routine
def fill(bands: Bands, out: Coarse) -> None:
    """Round the codes of sorted bands to bytes."""
    (panels, quads, _), pairs = out.codes.shape, bands.codes.shape[1]
    if not panels:
        return
    out.scale[0] = _TOP / _span(bands.codes)
    scale, worst, nothing = broadcast(out.scale[0]), broadcast(0), broadcast(np.int32(0))
    for panel in range(panels):
        moved, squares = broadcast(0), nothing
        for quad in range(quads):
            first = (panel * pairs + 2 * quad) * LANES
            low, moved = _clip_and_round(load(bands.codes, first), scale, moved)
            second = load(bands.codes, first + LANES) if 2 * quad + 1 < pairs else nothing
            high, moved = _clip_and_round(second, scale, moved)
            code = tiles.pack_bytes(low, high)
            # Halved, this is |b|² / 2 and the 128 Σb that an unsigned factor adds to a product.
            squares = tiles.byte_dot_add(broadcast(_SIGN_BITS), code, squares)
            squares = tiles.byte_dot_add(code ^ broadcast(_SIGN_BITS), code, squares)
            store(out.codes, (panel * quads + quad) * LANES, code)
            offsets = nothing - (squares >> broadcast(np.int32(1)))
            store(out.offsets, (quad * panels + panel) * LANES, offsets)
        worst = maximum(worst, moved)
    out.scale[1] = 2.001 * math.sqrt(vector.reduce_max(worst)) + 0.02
    for first in range(0, panels, LANES):
        store(out.panel_reaches, first, in_bytes(out, load(bands.panel_reaches, first)))


@inline
def pays(coarse: Coarse, reach: int) -> bool:
    """Tell whether a reach is so long that the noise of bytes adds few candidates."""
    length = math.sqrt(2.0 * (NO_REACH - reach)) * coarse.scale[0]
    return length > _REACH_PER_NOISE * coarse.scale[1]


@inline
def take_strip(coarse: Coarse, first: int, quads: int) -> Any:
    """Note a strip's unsigned codes, and return its offsets along some `quads`, in two vectors."""
    size, signs = coarse.codes.shape[1] * LANES, broadcast(_SIGN_BITS)
    offsets = coarse.offsets[quads - 1]
    left, right = load(offsets, first), load(offsets, first + LANES)
    for place in range(0, quads * LANES, LANES):
        a = load(coarse.codes, first // LANES * size + place)
        b = load(coarse.codes, first // LANES * size + size + place)
        store(coarse.strip, place, a ^ signs)
        store(coarse.strip, size + place, b ^ signs)
        left, right = tiles.byte_dot_add(signs, a, left), tiles.byte_dot_add(signs, b, right)
    return left, right


@inline
def in_bytes(coarse: Coarse, reaches: Any) -> Any:
    """Turn reaches into a closeness of bytes that all the pairs within them exceed."""
    halves = vector.to_floats(broadcast(NO_REACH) - reaches)
    lengths = vector.square_root(halves + halves) * broadcast(coarse.scale[0])
    lengths = minimum(lengths + broadcast(coarse.scale[1]), broadcast(2**15))
    return vector.to_integers(lengths * lengths * broadcast(-0.5001) - broadcast(2))


@inline
def _span(codes: Integers) -> float:
    """Return the code that the greatest byte stands for."""
    pairs, sums, squares = codes.shape[1], broadcast(0), broadcast(0)
    for panel in range(len(codes)):
        largest = broadcast(_TOP)
        for pair in range(pairs):
            x, y = tiles.unpack_pairs(load(codes, (panel * pairs + pair) * LANES))
            largest = maximum(largest, maximum(vector.absolute(x), vector.absolute(y)))
        sums, squares = sums + largest, vector.multiply_add(largest, largest, squares)
    mean = vector.reduce_sum(sums) / (len(codes) * LANES)
    variance = vector.reduce_sum(squares) / (len(codes) * LANES) - mean * mean
    return mean + _DEVIATIONS * math.sqrt(abs(variance))


@inline
def _clip_and_round(codes: Any, scale: Any, moved: Any) -> Any:
    """Return a pair of axes as small int16, and add the squares of their rounding to `moved`."""
    x, y = tiles.unpack_pairs(codes)
    x = maximum(minimum(x * scale, broadcast(_TOP)), broadcast(-_TOP))
    y = maximum(minimum(y * scale, broadcast(_TOP)), broadcast(-_TOP))
    return round_pair(x, y, moved)
