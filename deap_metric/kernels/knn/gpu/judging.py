"""Turn a scan's lists into verdicts, with the processor's own routines compiled for the GPU."""

import functools
import math
from typing import Any

import numpy as np

from deap_metric.kernels.knn import exact, projection, quantisation, verdicts
from deap_metric.kernels.knn.gpu import scan
from deap_metric.kernels.knn.gpu.device import BLOCK, QUAD, cuda, device_function, on_device
from deap_metric.kernels.knn.gpu.quantisation import accuracy_of
from deap_metric.kernels.knn.gpu.scan import CASE_ROW, CASE_SIZE
from deap_metric.kernels.knn.panels import NO_FOLD, Members
from deap_metric.kernels.knn.verdicts import CONTRAST, Ballot, Rule

_distance_range = on_device(quantisation.distance_range)
_closeness_at = on_device(quantisation.closeness_at)
_bounded_duel = on_device(verdicts.bounded_duel)
_sure_voters, _bounded_vote = on_device(verdicts.sure_voters), on_device(verdicts.bounded_vote)
_exact_distance, _keep = on_device(projection.exact_distance), on_device(exact.keep)
_exact_verdict, _hides_twins = on_device(verdicts.exact_verdict), on_device(verdicts.hides_twins)


@cuda.jit
def judge(
    rule: Rule,
    members: Members,
    tags: Any,
    norms: Any,
    notes: Any,
    rank: int,
    friend_places: int,
    tag_mask: int,
    lists: Any,
    cases: Any,
    case_counts: Any,
    out: Any,
) -> None:
    """Judge each row, and open a case for a doubtful one."""
    row, matrix = cuda.grid(2)
    if not tags[scan.SCORED, row]:
        return
    out[matrix, row] = np.nan
    if members.folds[row] < NO_FOLD:
        return
    quad, norm = lists[matrix, row], norms[matrix, row]
    closest, depth, accuracy = quad[0], quad.shape[1], accuracy_of(notes[matrix], rank, tag_mask)
    for place in range(1, QUAD):
        for index in range(depth):
            span = scan.list_span(index < friend_places, friend_places, depth)
            scan.insert(closest, span, quad[place, index])

    # A vote has no list of friends, and its k-th closest row sets both limits.
    friend = _distance_range(closest[(friend_places or depth - 1) - 1], norm, accuracy)
    foe = _distance_range(closest[depth - 1], norm, accuracy)
    near = far = min(friend[1], foe[1])
    if friend_places:
        hidden = _hides_twins(closest, tag_mask, friend_places)
        out[matrix, row] = (
            np.nan if hidden else _bounded_duel(rule.verdict, rule.width, friend, foe)
        )
    else:
        sure = _sure_voters(closest, tag_mask, norm, accuracy)
        out[matrix, row] = _bounded_vote(rule, members, row, closest, tag_mask, sure)
    if rule.verdict == CONTRAST:
        near, far = friend[1], foe[1]

    if math.isnan(out[matrix, row]):
        slot = cuda.atomic.add(case_counts, matrix, 1)
        if slot < cases.shape[1]:
            cases[matrix, slot, CASE_ROW], cases[matrix, slot, CASE_SIZE] = row, 0
            # The next scan names every row that is closer than the end of a list.
            for place in range(QUAD):
                quad[place, friend_places - 1] = _closeness_at(near, norm, accuracy)
                quad[place, depth - 1] = _closeness_at(far, norm, accuracy)


@functools.cache
def settle_kernel(room: int) -> Any:
    """Compile the settling of cases that have `room` for so many candidates."""

    @cuda.jit
    def settle(
        rule: Rule,
        members: Members,
        exact: Any,
        weights: Any,
        diagonal: Any,
        cases: Any,
        case_counts: Any,
        votes: Any,
        out: Any,
    ) -> None:
        """Settle a case at a time in each block."""
        block, matrix = cuda.blockIdx.x, cuda.blockIdx.y
        squares = cuda.shared.array(BLOCK, np.float64)
        distances = cuda.shared.array(room, np.float64)
        voters = cuda.shared.array(room, np.int64)
        for slot in range(block, min(case_counts[matrix], cases.shape[1]), cuda.gridDim.x):
            row, size = cases[matrix, slot, CASE_ROW], cases[matrix, slot, CASE_SIZE]
            if size > room:
                continue
            for place in range(size):
                other = cases[matrix, slot, scan.CASE_HEADER + place]
                pair = exact[row], exact[other]
                distance = _shared_distance(pair, weights[matrix], diagonal[matrix], squares)
                if cuda.threadIdx.x == 0:
                    _keep(voters, distances, place, size, other, distance)
            if cuda.threadIdx.x == 0:
                own = members.labels[row], members.folds[row], votes[matrix, block]
                ballot = Ballot(voters[:size], distances[:size], *own)
                out[matrix, row] = _exact_verdict(rule, members, ballot, True)

    return settle


@device_function
def _shared_distance(pair: Any, weights: Any, diagonal: bool, squares: Any) -> float:
    """Give thread 0 a pair's `exact_distance`, to the bit, with one axis for each thread."""
    thread, image, total = cuda.threadIdx.x, cuda.local.array(1, np.float64), 0.0
    axes = 1 if diagonal else weights.shape[1]
    for first in range(0, axes, cuda.blockDim.x):
        if first + thread < axes:
            column = weights[:, first + thread :]
            squares[thread] = _exact_distance(pair[0], pair[1], column, diagonal, image)
        cuda.syncthreads()
        for axis in range(min(cuda.blockDim.x, axes - first) if thread == 0 else 0):
            total += squares[axis]
        cuda.syncthreads()
    return total
