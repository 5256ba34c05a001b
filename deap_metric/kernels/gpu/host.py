"""The processor's part in a batch on the GPU: scaling the matrices, and settling the cases."""

import math

import numpy as np
from numpy.typing import NDArray

from deap_metric.kernels.jit import inline, kernel
from deap_metric.kernels.layout import Doubles, Floats, Integers, Table
from deap_metric.kernels.projection import error_weight, round_weights, set_weights
from deap_metric.kernels.search import Found, Space, rank_exactly
from deap_metric.kernels.verdicts import (
    DOUBTFUL,
    Rule,
    add_up,
    contrast,
    deciding_ranks,
    exact_vote,
)

Flags = NDArray[np.bool_]

# A case is a doubtful row (or -1), how many neighbours could matter, and as many as fit of those.
CASE_ROW, CASE_SIZE, CASE_HEADER = range(3)


@kernel
def weigh(
    table: Table,
    rank: int,
    matrices: Doubles,
    exact_weights: Doubles,
    weights: Floats,
    error_weights: Floats,
    diagonal: Flags,
) -> None:
    """Fill the last four arrays, for each of the `matrices`."""
    for index in range(len(matrices)):
        diagonal[index] = set_weights(table, matrices[index], rank, exact_weights[index])
        round_weights(exact_weights[index], diagonal[index], weights[index])
        for feature in range(0 if diagonal[index] else weights.shape[1]):
            error_weights[index, feature] = error_weight(weights[index], feature)


@kernel
def settle(
    table: Table,
    rule: Rule,
    found: Found,
    exact_weights: Doubles,
    diagonal: Flags,
    cases: Integers,
    scores: Floats,
    totals: Doubles,
) -> None:
    """Settle each matrix's cases and add up. Totals are NaN if a row is still doubtful."""
    votes = np.zeros((2, totals.shape[1]), np.int32)
    for index in range(len(scores)):
        space, verdicts = Space(table.exact, exact_weights[index], diagonal[index]), scores[index]
        for case in cases[index]:
            if case[CASE_ROW] >= 0 and case[CASE_SIZE] <= len(case) - CASE_HEADER:
                verdicts[case[CASE_ROW]] = _exact_score(table, rule, space, case, found, votes)
        add_up(table, rule, verdicts, totals[index])
        doubtful = 0
        for row in range(len(verdicts)):
            doubtful += verdicts[row] == DOUBTFUL
        if doubtful:
            totals[index, 0] = np.nan


@inline
def _exact_score(
    table: Table, rule: Rule, space: Space, case: Integers, found: Found, votes: Integers
) -> float:
    row = case[CASE_ROW]
    if rule.smooth:
        friends, foes = deciding_ranks(rule.k)
        friend = _kth_distance(table, space, case, np.bool_(True), friends, found)
        return contrast(friend, _kth_distance(table, space, case, np.bool_(False), foes, found))
    for place in range(case[CASE_SIZE]):
        found.rows[place] = case[CASE_HEADER + place]
    count = rank_exactly(space, table.exact[row], rule.k, found, np.int64(case[CASE_SIZE]))
    return 1.0 if exact_vote(found, count, rule.k, table.labels, table.labels[row], votes) else 0.0


@inline
def _kth_distance(
    table: Table, space: Space, case: Integers, friendly: bool, k: int, found: Found
) -> float:
    row, count = case[CASE_ROW], np.int64(0)
    for other in case[CASE_HEADER : CASE_HEADER + case[CASE_SIZE]]:
        if (table.labels[other] == table.labels[row]) == friendly:
            found.rows[count] = other
            count += 1
    count = rank_exactly(space, table.exact[row], k, found, count)
    return math.sqrt(found.distances[k - 1]) if count >= k else np.inf
