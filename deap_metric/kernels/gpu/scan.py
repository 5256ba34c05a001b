"""Measure every pair of codes on the tensor cores, and judge each row.

Each thread of a quad sees a quarter of the other rows, and keeps its own lists for them: an array
(matrices, rows, QUAD, k + 1), laid out like the lists of the processor's `scan_near`.
"""

import functools
from typing import Any

import numpy as np
from numba import cuda

from deap_metric.kernels import rounding, verdicts
from deap_metric.kernels.gpu.device import (
    QUAD,
    STEP_WORDS,
    TILE_ROWS,
    WARP,
    add_products,
    device_function,
    first_word,
    lean_kernel,
    on_device,
)
from deap_metric.kernels.gpu.host import CASE_HEADER, CASE_ROW, CASE_SIZE
from deap_metric.kernels.rounding import FAR, TOUCHING, Accuracy
from deap_metric.kernels.verdicts import DOUBTFUL

# What a scan does with a row that is closer than the end of a list.
KEEP_CLOSEST, KEEP_LISTS, NAME_CANDIDATES = range(3)

_OUT_OF_CLASS = np.int32(-TOUCHING // 2)
_ZERO = np.int32(0)

_distance_range, _read_accuracy, _row_slack = map(
    on_device, (rounding.distance_range, rounding.read_accuracy, rounding.row_slack)
)
_bounded_hit, _bounded_vote, _bounded_contrast = map(
    on_device, (verdicts.bounded_hit, verdicts.bounded_vote, verdicts.bounded_contrast)
)


def warp_rows(steps: int, action: int) -> int:
    """Return the rows of one warp: more share each load, as long as they fit in registers."""
    return TILE_ROWS * (2 if action != KEEP_CLOSEST else 8 if steps <= 2 else 4)


@functools.cache
def scan_kernel(steps: int, action: int) -> Any:
    """Compile a scan. With a constant number of `steps`, a warp's rows stay in registers."""
    owned = warp_rows(steps, action) // TILE_ROWS

    @device_function
    def closeness(codes: Any, upper: int, lower: int, other: int, left: int, right: int) -> Any:
        """Return two rows against two others, with the others' offsets `left` and `right`."""
        sums = (_ZERO, _ZERO, _ZERO, _ZERO, _ZERO, _ZERO, _ZERO, _ZERO, left, right, left, right)
        for step in range(steps):
            word = step * STEP_WORDS
            sums = add_products(codes, upper + word, lower + word, other + word, sums)
        return _join(sums, 0), _join(sums, 1), _join(sums, 2), _join(sums, 3)

    @lean_kernel
    def scan(
        all_codes: Any,
        all_offsets: Any,
        tags: Any,
        class_starts: Any,
        friend_places: int,
        tag_mask: int,
        lists: Any,
        cases: Any,
    ) -> None:
        """Scan all rows, or the doubtful ones. `tags` holds each row's label and fold."""
        thread, part, matrix = cuda.grid(3)
        codes, offsets, labels, folds = all_codes[matrix], all_offsets[matrix], tags[0], tags[1]
        lane, first = thread % WARP, thread // WARP * owned * TILE_ROWS
        place, depth = lane % QUAD, lists.shape[3]
        if action == NAME_CANDIDATES:
            if first >= cases.shape[1] or cases[matrix, first, CASE_ROW] < 0:
                return
        elif first >= class_starts[-1]:
            return

        rows, words = cuda.local.array(owned, np.int64), cuda.local.array(owned, np.int64)
        own_folds, bars = cuda.local.array(owned, np.int32), cuda.local.array(owned, np.int32)
        values = cuda.local.array((owned, 2), np.int32)
        for own in range(owned):
            slot = first + own * TILE_ROWS + lane // QUAD
            rows[own] = max(cases[matrix, slot, CASE_ROW], 0) if action == NAME_CANDIDATES else slot
            words[own], own_folds[own] = first_word(rows[own], steps) + place, folds[rows[own]]

        for label in range(len(class_starts) - 1):
            start, stop = class_starts[label], class_starts[label + 1]
            for own in range(owned):
                # A bar is the end of a list, less the row's own offset, so no pair need add that.
                end = _list_span(labels[rows[own]] == label, friend_places, depth)[1]
                bars[own] = lists[matrix, rows[own], place, end - 1] - offsets[rows[own]]
            parts = cuda.gridDim.y if action == NAME_CANDIDATES else 1
            other = (start // TILE_ROWS + part) * TILE_ROWS + 2 * place
            word = (start // TILE_ROWS + part) * steps * STEP_WORDS + lane
            tiles = np.int32((stop - 1) // TILE_ROWS - start // TILE_ROWS - part)
            while tiles >= 0:
                left, left_fold = _other_row(offsets, folds, other, start, stop)
                right, right_fold = _other_row(offsets, folds, other + 1, start, stop)
                for pair in range(owned // 2):
                    upper, lower = 2 * pair, 2 * pair + 1
                    tile = closeness(codes, words[upper], words[lower], word, left, right)
                    values[upper, 0], values[upper, 1], values[lower, 0], values[lower, 1] = tile
                for index in range(2 * owned):
                    own, value = index >> 1, values[index >> 1, index & 1]
                    apart = (right_fold if index & 1 else left_fold) != own_folds[own]
                    if action == KEEP_CLOSEST:
                        bars[own] = max(bars[own], value if apart else _OUT_OF_CLASS)
                    elif apart & (value > bars[own]):
                        if action == NAME_CANDIDATES:
                            _name(
                                cases[matrix, first + own * TILE_ROWS + lane // QUAD],
                                other + (index & 1),
                            )
                        else:
                            row = rows[own]
                            span = _list_span(labels[row] == label, friend_places, depth)
                            entry = (value + offsets[row]) & ~tag_mask | label & tag_mask
                            bars[own] = (
                                _insert(lists[matrix, row, place], span, entry) - offsets[row]
                            )
                other, word = other + parts * TILE_ROWS, word + parts * steps * STEP_WORDS
                tiles = np.int32(tiles - parts)
            if action == KEEP_CLOSEST:
                for own in range(owned):
                    end = _list_span(labels[rows[own]] == label, friend_places, depth)[1]
                    lists[matrix, rows[own], place, end - 1] = bars[own] + offsets[rows[own]]

    return scan


@cuda.jit
def clear(lists: Any, cases: Any, case_counts: Any) -> None:
    """Empty the lists and the cases."""
    index, matrix = cuda.grid(2)
    if index < lists.shape[1]:
        for place in range(QUAD):
            for entry in range(lists.shape[3]):
                lists[matrix, index, place, entry] = FAR
    if index < cases.shape[1]:
        cases[matrix, index, CASE_ROW], cases[matrix, index, CASE_SIZE] = -1, 0
    if index == 0:
        case_counts[matrix] = 0


@cuda.jit
def judge(
    tags: Any,
    norms: Any,
    notes: Any,
    friend_places: int,
    tag_mask: int,
    width: float,
    lists: Any,
    cases: Any,
    case_counts: Any,
    scores: Any,
) -> None:
    """Score each row, and open a case for a doubtful one. `width` is zero unless for a margin."""
    row, matrix = cuda.grid(2)
    if row >= scores.shape[1]:
        return
    quad, norm, accuracy = lists[matrix, row], norms[matrix, row], _read_accuracy(notes[matrix])
    closest, depth = quad[0], quad.shape[1]
    for place in range(1, QUAD):
        for index in range(depth):
            span = _list_span(index < friend_places, friend_places, depth)
            _insert(closest, span, quad[place, index])

    # For a vote, which has no list of friends, the k-th closest row sets both limits.
    friend = _distance_range(
        closest[friend_places - 1 if friend_places else depth - 2], norm, accuracy
    )
    foe = _distance_range(closest[depth - 1], norm, accuracy)
    near = far = min(friend[1], foe[1])
    if not friend_places:
        score = _bounded_vote(closest, tags[0, row], tag_mask, norm, accuracy)
    elif width:
        score, near, far = _bounded_contrast(friend, foe, width), friend[1], foe[1]
    else:
        score = _bounded_hit(friend, foe)
    scores[matrix, row] = score

    if score == DOUBTFUL:
        slot = cuda.atomic.add(case_counts, matrix, 1)
        if slot < cases.shape[1]:
            cases[matrix, slot, CASE_ROW] = row
            for place in range(QUAD):
                quad[place, friend_places - 1] = _bar(near, norm, accuracy)
                quad[place, depth - 1] = _bar(far, norm, accuracy)


@device_function
def _join(sums: Any, index: int) -> np.int32:
    return np.int32((sums[index] << 16) + (sums[index + 4] << 8) + sums[index + 8])


@device_function
def _other_row(offsets: Any, folds: Any, row: int, start: int, stop: int) -> Any:
    """Return a row's offset and fold. Outside the class, the offset leaves it below `FAR`."""
    inside = (start <= np.int32(row)) & (np.int32(row) < stop)
    offset, fold = offsets[np.uint64(row)], folds[np.uint64(row)]
    return offset if inside else _OUT_OF_CLASS, fold


@device_function
def _list_span(friend: bool, friend_places: int, depth: int) -> tuple[int, int]:
    return (0, friend_places) if friend and friend_places else (friend_places, depth)


@device_function
def _insert(entries: Any, span: tuple[int, int], entry: int) -> int:
    """Put an entry in the list that spans part of `entries`, and return the list's new end."""
    place = span[1] - 1
    if entry > entries[place]:
        while place > span[0] and entries[place - 1] < entry:
            entries[place] = entries[place - 1]
            place -= 1
        entries[place] = entry
    return entries[span[1] - 1]


@device_function
def _name(case: Any, candidate: int) -> None:
    if case[CASE_ROW] >= 0:
        place = CASE_HEADER + cuda.atomic.add(case, CASE_SIZE, 1)
        if place < len(case):
            case[place] = candidate


@device_function
def _bar(limit: np.float32, norm: np.float32, accuracy: Accuracy) -> int:
    """Return a closeness that every row within the true distance `limit` exceeds."""
    if accuracy.growth >= 1:
        return FAR
    reach = (np.float64(limit) + _row_slack(norm, accuracy)) / (1 - accuracy.growth)
    steps = 1.000001 * (reach + accuracy.noise) / accuracy.unit
    return int(max(TOUCHING - steps * steps / 2 - 2, FAR))
