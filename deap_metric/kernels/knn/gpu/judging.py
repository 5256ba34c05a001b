"""Turn a scan's lists into scores, with the processor's own routines compiled for the card."""

import functools
import math
from typing import Any

import numpy as np

from deap_metric.kernels.knn import exact, projection, quantisation, verdicts
from deap_metric.kernels.knn.gpu.device import BLOCK, QUAD, cuda, device_function, on_device
from deap_metric.kernels.knn.gpu.encoding import accuracy_of
from deap_metric.kernels.knn.gpu.scan import (
    CASE_HEADER,
    CASE_ROW,
    CASE_SIZE,
    LABEL,
    SCORED,
    insert,
    list_span,
)
from deap_metric.kernels.knn.quantisation import FAR, TOUCHING, Accuracy
from deap_metric.kernels.knn.verdicts import DOUBTFUL

_distance_range, _row_slack = (
    on_device(quantisation.distance_range),
    on_device(quantisation.row_slack),
)
_bounded_hit, _bounded_vote = on_device(verdicts.bounded_hit), on_device(verdicts.bounded_vote)
_bounded_contrast, _contrast = on_device(verdicts.bounded_contrast), on_device(verdicts.contrast)
_exact_distance, _keep = on_device(projection.exact_distance), on_device(exact.keep)
_exact_vote, _row_score = on_device(verdicts.exact_vote), on_device(verdicts.row_score)


@cuda.jit
def judge(
    tags: Any,
    norms: Any,
    notes: Any,
    rank: int,
    friend_places: int,
    tag_mask: int,
    width: float,
    lists: Any,
    cases: Any,
    case_counts: Any,
    scores: Any,
) -> None:
    """Judge each row, and open a case for a doubtful one. `width` is zero unless for a margin."""
    row, matrix = cuda.grid(2)
    if not tags[SCORED, row]:
        return
    quad, norm = lists[matrix, row], norms[matrix, row]
    closest, depth, accuracy = quad[0], quad.shape[1], accuracy_of(notes[matrix], rank, tag_mask)
    for place in range(1, QUAD):
        for index in range(depth):
            span = list_span(index < friend_places, friend_places, depth)
            insert(closest, span, quad[place, index])

    # A vote has no list of friends, and its k-th closest row sets both limits.
    friend = _distance_range(closest[(friend_places or depth - 1) - 1], norm, accuracy)
    foe = _distance_range(closest[depth - 1], norm, accuracy)
    near = far = min(friend[1], foe[1])
    if not friend_places:
        score = _bounded_vote(closest, tags[LABEL, row], tag_mask, norm, accuracy)
    elif width:
        score, near, far = _bounded_contrast(friend, foe, width), friend[1], foe[1]
    else:
        score = _bounded_hit(friend, foe)
    scores[matrix, row] = score

    if score == DOUBTFUL:
        slot = cuda.atomic.add(case_counts, matrix, 1)
        if slot < cases.shape[1]:
            cases[matrix, slot, CASE_ROW], cases[matrix, slot, CASE_SIZE] = row, 0
            # The next scan names every row that is closer than the end of a list.
            for place in range(QUAD):
                quad[place, friend_places - 1] = _bar(near, norm, accuracy)
                quad[place, depth - 1] = _bar(far, norm, accuracy)


@functools.cache
def settle_kernel(room: int) -> Any:
    """Compile the settling of cases that have `room` for so many candidates."""
    classes = room + 1

    @cuda.jit
    def settle(
        exact: Any,
        labels: Any,
        weights: Any,
        diagonal: Any,
        k: int,
        margin_friends: int,
        cases: Any,
        case_counts: Any,
        scores: Any,
    ) -> None:
        """Settle a case at a time in each block. `margin_friends` is zero unless for a margin."""
        matrix, squares = cuda.blockIdx.y, cuda.shared.array(BLOCK, np.float64)
        measured = cuda.shared.array(room, np.float64)
        distances = cuda.shared.array(room, np.float64)
        voters = cuda.shared.array(room, np.int32)
        places = cuda.shared.array(room, np.int32)
        votes = cuda.shared.array((2, classes), np.int32)
        for slot in range(
            cuda.blockIdx.x, min(case_counts[matrix], cases.shape[1]), cuda.gridDim.x
        ):
            row, size = cases[matrix, slot, CASE_ROW], cases[matrix, slot, CASE_SIZE]
            if size > room:
                continue
            others = cases[matrix, slot, CASE_HEADER : CASE_HEADER + size]
            for place in range(size):
                pair = exact[row], exact[others[place]]
                distance = _shared_distance(pair, weights[matrix], diagonal[matrix], squares)
                if cuda.threadIdx.x == 0:
                    measured[place] = distance
            if cuda.threadIdx.x == 0:
                _renumber(labels, row, others, voters, votes)
                ranking = measured[:size], voters, places, distances
                if margin_friends:
                    friend = _kth_distance(ranking, True, margin_friends)
                    foe = _kth_distance(ranking, False, k + 1 - margin_friends)
                    scores[matrix, row] = _contrast(friend, foe)
                else:
                    count = 0
                    for place in range(size):
                        count = _keep(places, distances, count, k, place, measured[place])
                    scores[matrix, row] = _exact_vote(places, distances, count, k, voters, 0, votes)

    return settle


@cuda.jit
def add_up(
    tags: Any, class_starts: Any, width: float, finite: Any, scores: Any, totals: Any
) -> None:
    """Sum one class under one matrix in each block. NaN asks the host to look at the matrix."""
    label, matrix, thread = cuda.blockIdx.x, cuda.blockIdx.y, cuda.threadIdx.x
    parts, total = cuda.shared.array(BLOCK, np.float64), 0.0
    for row in range(class_starts[label] + thread, class_starts[label + 1], BLOCK):
        if tags[SCORED, row]:
            total += _row_score(scores[matrix, row], width > 0, width)
    parts[thread] = total
    cuda.syncthreads()
    if thread == 0:
        for other in range(1, BLOCK):
            total += parts[other]
        totals[matrix, label] = total if finite[matrix] else np.nan


@device_function
def _bar(limit: np.float32, norm: np.float32, accuracy: Accuracy) -> int:
    """Return a closeness that every row within the true distance `limit` exceeds."""
    if accuracy.growth >= 1:
        return int(FAR)
    reach = (np.float64(limit) + _row_slack(norm, accuracy)) / (1 - accuracy.growth)
    steps = 1.000001 * (reach + accuracy.noise) / accuracy.unit
    return int(max(TOUCHING - steps * steps / 2 - 2, FAR))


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


@device_function
def _renumber(labels: Any, row: int, others: Any, voters: Any, votes: Any) -> None:
    """Number a case's classes, the row's own as zero, so that their votes take little room."""
    votes[0, 0] = votes[1, 0] = 0
    for place in range(len(others)):
        first = 0
        while labels[others[first]] != labels[others[place]]:
            first += 1
        voters[place] = 0 if labels[others[place]] == labels[row] else first + 1
        votes[0, place + 1] = votes[1, place + 1] = 0


@device_function
def _kth_distance(ranking: Any, friendly: bool, k: int) -> float:
    measured, voters, places, distances = ranking
    count = 0
    for place in range(len(measured)):
        if (voters[place] == 0) == friendly:
            count = _keep(places, distances, count, k, place, measured[place])
    return math.sqrt(distances[k - 1]) if count >= k else np.inf
