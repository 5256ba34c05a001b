import numpy as np
from numpy.testing import assert_array_equal

from deap_metric.kernels.simd import tiles
from deap_metric.kernels.simd import vector as v
from deap_metric.kernels.simd.jit import kernel


@kernel
def exercise(data, out):
    a, b, two = v.load(data, 0), v.load(data, v.LANES), v.broadcast(2)
    v.store(out, 0, (a + b) * (a - b) / two)
    v.store(out, v.LANES, v.multiply_add(a, b, two))
    v.store(out, 2 * v.LANES, v.maximum(a, b) - v.minimum(a, b))
    v.store(out, 3 * v.LANES, v.select((a < b) & (a != two) | (a == b), a, two))
    return v.reduce_min(a), v.reduce_max(a), v.reduce_sum(a), v.bits(a >= b)


def test_every_operation_agrees_with_numpy():
    a, b = data = np.random.default_rng(0).integers(-3, 4, (2, v.LANES)).astype(np.float32)
    out = np.empty((4, v.LANES), np.float32)
    reductions = exercise(data, out)
    chosen = np.where((a < b) & (a != 2) | (a == b), a, 2)
    assert_array_equal(out, [(a + b) * (a - b) / 2, a * b + 2, abs(a - b), chosen])
    assert reductions == (a.min(), a.max(), a.sum(), (1 << np.flatnonzero(a >= b)).sum())


@kernel
def add_byte_products(words):
    unsigned, signed, total = v.load(words, 0), v.load(words, v.LANES), v.load(words, 2 * v.LANES)
    v.store(words, 2 * v.LANES, tiles.byte_dot_add(unsigned, signed, total))


def test_products_of_bytes_agree_with_numpy():
    cells = np.random.default_rng(0).integers(256, size=(3, v.LANES, 4), dtype=np.uint8)
    cells[0, 0], cells[1, 0] = 255, 128  # The greatest sum must not saturate.
    words = cells.view(np.int32)
    products = (cells[0].astype(int) * cells[1].view(np.int8)).sum(axis=1, dtype=np.int32)
    expected = words[2, :, 0] + products
    add_byte_products(words)
    assert_array_equal(words[2, :, 0], expected)
