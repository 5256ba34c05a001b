"""Tests of whether a sentence's filter, and each predicate in it, changes the summarizer's share.

Every test compares the rows *inside* a filter with a wider *context*, by the contrast
``inside - fraction * context``, whose sum is zero. Memberships are multiplied whatever the
vocabulary's t-norm: under the minimum, a share exceeds the base rate even on pure noise.
"""

import math

import numpy as np
from numpy.typing import NDArray

from deap_metric.kernels.fuzzy.sentences import BLOCK, EVERY_ROW, Indices, Lines
from deap_metric.kernels.simd.jit import kernel
from deap_metric.kernels.simd.vector import LANES, broadcast, load, reduce_sum, store

Floats = NDArray[np.float64]

# A sentence about fewer groups than this describes those groups, not a kind of row.
_FEWEST_GROUPS = 3.0
_TINY = 1e-9


@kernel
def evidence(
    lines: Lines,
    known: Indices,
    filters: Indices,
    outcomes: Lines,
    summarizers: Indices,
    signs: Floats,
    thresholds: Floats,
    inflations: Floats,
    groups: Indices,
    correlations: Floats,
) -> Floats:
    """Return each sentence's z-score against the base rate, or -1 if it fails any test.

    Parameters
    ----------
    lines, known
        Memberships, and for each predicate the line of the rows where its column has a value.
    filters, summarizers, signs
        For each sentence: its predicates; the lines of `outcomes` that hold its summarizer and
        the rows where that is known; and 1 or -1, as it says more or less than the base rate.
    thresholds
        For each sentence: the z-score to reach against the base rate; that for each predicate;
        and the smallest change of share that counts, as Cohen's h.
    inflations
        For each sentence, how many times the rows' order widens the variance of its tests. The
        larger of this and the groups' design effect is taken.
    groups, correlations
        Each row's group, or no entries for independent rows; and for each line of `outcomes`, its
        correlation within groups.
    """
    result = np.full(len(filters), -1.0)
    inside, context = np.empty_like(lines[0]), np.empty_like(lines[0])
    by_group = np.empty((groups.max() + 1 if len(groups) else 0, 4))
    for index in range(len(filters)):
        predicates, outcome = filters[index], outcomes[summarizers[index, 0]]
        has_outcome = outcomes[summarizers[index, 1]]
        _product(lines, predicates, has_outcome, inside)
        # Predicates come first, as most sentences fail there. Position -1 is the base rate.
        for position in range(len(predicates) - 1, -2, -1):
            rest = predicates[:0]
            if position >= 0:
                if predicates[position] == EVERY_ROW:
                    continue
                # Rows that lack the column stay out, or its absence would pass for its value.
                rest = predicates.copy()
                rest[position] = known[predicates[position]]
            _product(lines, rest, has_outcome, context)
            critical_z = thresholds[index, 0 if position < 0 else 1]
            effect, z, fraction, share, variance = _compare(inside, context, outcome)
            inflation = inflations[index]
            if not (
                signs[index] * effect >= thresholds[index, 2]
                and z >= critical_z * math.sqrt(inflation)
            ):
                break
            if len(groups) and critical_z > 0:
                contrast = (fraction, share, variance, correlations[summarizers[index, 0]])
                design = _design_effect(inside, context, outcome, contrast, groups, by_group)
                inflation = max(inflation, design)
            z /= math.sqrt(inflation)
            if not z >= critical_z:
                break
            if position < 0:
                result[index] = z
    return result


@kernel
def _product(lines: Lines, predicates: Indices, start: Lines, out: Lines) -> None:
    for row in range(0, len(out), LANES):
        store(out, row, load(start, row))
    for predicate in predicates:
        if predicate != EVERY_ROW:
            for row in range(0, len(out), LANES):
                store(out, row, load(out, row) * load(lines, predicate * len(out) + row))


@kernel
def _compare(inside: Lines, context: Lines, outcome: Lines) -> tuple[float, ...]:
    """Return Cohen's h and |z|, then the context's fraction inside, its share and its variance."""
    # Sums of products of r (inside), w (context) and s (outcome).
    r = w = rr = rw = ww = rs = ws = wss = 0.0
    for start in range(0, len(inside), BLOCK):
        v_r = v_w = v_rr = v_rw = v_ww = v_rs = v_ws = v_wss = broadcast(0)
        for row in range(start, min(start + BLOCK, len(inside)), LANES):
            a, b, s = load(inside, row), load(context, row), load(outcome, row)
            v_r, v_w, v_rr, v_rw, v_ww = v_r + a, v_w + b, v_rr + a * a, v_rw + a * b, v_ww + b * b
            v_rs, v_ws, v_wss = v_rs + a * s, v_ws + b * s, v_wss + b * s * s
        r, w, rs = r + reduce_sum(v_r), w + reduce_sum(v_w), rs + reduce_sum(v_rs)
        rr, rw, ww = rr + reduce_sum(v_rr), rw + reduce_sum(v_rw), ww + reduce_sum(v_ww)
        ws, wss = ws + reduce_sum(v_ws), wss + reduce_sum(v_wss)
    fraction, share, share_inside = r / w, ws / w, min(max(rs / r, 0.0), 1.0)
    variance = wss / w - share**2
    contrast_variance = variance * (rr - 2 * fraction * rw + fraction**2 * ww)
    if not (contrast_variance > _TINY and _TINY < share < 1 - _TINY and fraction < 1 - _TINY):
        return 0.0, 0.0, fraction, share, variance
    effect = 2 * (math.asin(math.sqrt(share_inside)) - math.asin(math.sqrt(share)))
    squared = (
        (rs - fraction * ws) ** 2 / contrast_variance * _g_test_ratio(fraction, share, share_inside)
    )
    return effect, math.sqrt(squared), fraction, share, variance


@kernel
def _g_test_ratio(fraction: float, share: float, share_inside: float) -> float:
    """Return G² over Pearson's χ², at most 1: the normal tail is too thin for rare outcomes."""
    share_outside = (share - fraction * share_inside) / (1 - fraction)
    deviance = 2 * fraction * _divergence(share_inside, share)
    deviance += 2 * (1 - fraction) * _divergence(share_outside, share)
    pearson = fraction / (1 - fraction) * (share_inside - share) ** 2 / (share * (1 - share))
    return max(0.0, deviance / pearson) if deviance < pearson else 1.0


@kernel
def _divergence(p: float, q: float) -> float:
    p = min(max(p, _TINY), 1 - _TINY)
    return p * math.log(p / q) + (1 - p) * math.log((1 - p) / (1 - q))


@kernel
def _design_effect(
    inside: Lines,
    context: Lines,
    outcome: Lines,
    contrast: tuple[float, float, float, float],
    groups: Indices,
    by_group: Floats,
) -> float:
    """Return how many times the groups widen a test's variance.

    Moulton's factor holds with few groups but assumes one correlation; the sandwich estimate
    assumes nothing but needs many groups. The larger of the two is taken.
    """
    fraction, share, variance, correlation = contrast
    # For each group: its rows inside, its weights, their squares, and its weighted residuals.
    by_group[:] = 0.0
    for row in range(len(groups)):
        if context[row] > 0:
            group, weight = groups[row], inside[row] - fraction * context[row]
            by_group[group, 0] += inside[row]
            by_group[group, 1] += weight
            by_group[group, 2] += weight * weight
            by_group[group, 3] += weight * (outcome[row] - share)
    size = squares = total = 0.0
    for group in range(len(by_group)):
        size += by_group[group, 0]
        squares += by_group[group, 2]
        total += by_group[group, 3]
    concentration = between = sandwich = 0.0
    for group in range(len(by_group)):
        # One over this is Kish's effective number of groups inside the filter.
        concentration += (by_group[group, 0] / size) ** 2
        between += by_group[group, 1] ** 2
        sandwich += (by_group[group, 3] - total * by_group[group, 2] / squares) ** 2
    if 1 / concentration < min(_FEWEST_GROUPS, len(by_group) / 2):
        return math.inf
    moulton = 1 - correlation + correlation * between / squares
    return max(1.0, moulton, sandwich / (variance * squares))
