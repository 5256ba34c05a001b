"""Measure every pair of codes on the tensor cores.

Each thread of a quad sees a quarter of the other rows, and keeps its own lists for them: an array
(matrices, rows, QUAD, k + 1), laid out like the lists of the processor's `scan_near`. The first
`friend_places` entries list friends and the rest foes; for a vote, all list anyone.
"""

import functools
from typing import Any

import numpy as np

from deap_metric.kernels.knn.gpu import device
from deap_metric.kernels.knn.gpu.device import BLOCK, QUAD, TILE_ROWS, WARP, cuda
from deap_metric.kernels.knn.quantisation import FAR, TOUCHING

# What a scan does with a row that is closer than the end of a list.
KEEP_CLOSEST, KEEP_LISTS, NAME_CANDIDATES = range(3)
# A case is a doubtful row, how many neighbours could matter, and as many as fit of those.
CASE_ROW, CASE_SIZE, CASE_HEADER = range(3)
# The rows of `tags`.
LABEL, FOLD, SCORED, TAG = range(4)
# A block stages this many steps of other rows in shared memory at a time.
MOST_STEPS = 64

_RULED_OUT = np.int32(-TOUCHING // 2)  # as an offset, it leaves a pair below FAR
_ZERO = np.int32(0)


def block_rows(steps: int, action: int) -> int:
    """Return the rows of one block: more share each load, as long as they fit in registers."""
    per_thread = 2 if action != KEEP_CLOSEST or steps > 4 else 4 if steps > 1 else 8
    return per_thread * BLOCK // QUAD


@functools.cache
def scan_kernel(steps: int, half_empty: bool, action: int) -> Any:
    """Compile a scan. With a constant number of `steps`, a warp's rows stay in registers."""
    own_count, naming = block_rows(steps, action) * QUAD // BLOCK, action == NAME_CANDIDATES
    add_products = device.tensor_products(half_empty)
    tile_words, stage_tiles = steps * device.STEP_WORDS, MOST_STEPS // steps
    stage_rows, stage_words = stage_tiles * TILE_ROWS, stage_tiles * tile_words

    @device.device_function
    def closeness(codes: Any, upper: int, lower: int, staged: Any, other: int, offsets: Any) -> Any:
        """Return two rows against two others, with only the others' `offsets` added."""
        left, right = offsets
        sums = (_ZERO, _ZERO, _ZERO, _ZERO, _ZERO, _ZERO, _ZERO, _ZERO, left, right, left, right)
        for step in range(steps):
            word = step * device.STEP_WORDS
            sums = add_products(codes, upper + word, lower + word, staged, other + word, sums)
        return _join(sums, 0), _join(sums, 1), _join(sums, 2), _join(sums, 3)

    @device.lean_kernel
    def scan(
        all_codes: Any,
        all_offsets: Any,
        tags: Any,
        class_starts: Any,
        friend_places: int,
        tag_mask: int,
        all_lists: Any,
        cases: Any,
        case_counts: Any,
    ) -> None:
        """Scan all rows, or the cases. Blocks along y share out the other rows."""
        thread, part, matrix = cuda.grid(3)
        codes, offsets, lists = all_codes[matrix], all_offsets[matrix], all_lists[matrix]
        count = min(case_counts[matrix], cases.shape[1]) if naming else class_starts[-1]
        if (thread - cuda.threadIdx.x) // QUAD * own_count >= count:
            return
        lane, place, first = thread % WARP, thread % QUAD, thread // QUAD * own_count
        staged, depth = cuda.shared.array(stage_words, np.uint32), lists.shape[2]
        staged_tags = cuda.shared.array((stage_rows, 2), np.int32)
        rows, folds = cuda.local.array(own_count, np.uint32), cuda.local.array(own_count, np.int32)
        # A bar is the end of a list, less the row's own offset, so that no pair need add that.
        bars = cuda.local.array(own_count, np.int32)
        values = cuda.local.array((own_count, 2), np.int32)
        for own in range(own_count):
            # A whole warp must multiply, so spare threads repeat the last row, and write nothing.
            slot = min(first + own, count - 1)
            rows[own] = cases[matrix, slot, CASE_ROW] if naming else slot
            folds[own] = tags[FOLD, rows[own]]

        for label in range(len(class_starts) - 1):
            start, stop = class_starts[label], class_starts[label + 1]
            for own in range(own_count):
                end = list_span(tags[LABEL, rows[own]] == label, friend_places, depth)[1]
                bars[own] = lists[rows[own], place, end - 1] - offsets[rows[own]]
            origin = start // TILE_ROWS * TILE_ROWS + part * stage_rows
            for base in range(origin, stop, cuda.gridDim.y * stage_rows):
                tiles = min(stage_tiles, (stop - base + TILE_ROWS - 1) // TILE_ROWS)
                cuda.syncthreads()
                _stage_codes(codes[device.first_word(base, steps) :], tiles * tile_words, staged)
                _stage_tags(offsets, tags, (base, start, stop), staged_tags)
                cuda.syncthreads()
                for tile in range(tiles):
                    left = np.uint64(tile * TILE_ROWS + 2 * place)
                    right = np.uint64(tile * TILE_ROWS + 2 * place + 1)
                    for pair in range(own_count // 2):
                        a, b = 2 * pair, 2 * pair + 1
                        values[a, 0], values[a, 1], values[b, 0], values[b, 1] = closeness(
                            codes,
                            device.first_word(np.int64(rows[a]), steps) + place,
                            device.first_word(np.int64(rows[b]), steps) + place,
                            staged,
                            tile * tile_words + lane,
                            (staged_tags[left, 0], staged_tags[right, 0]),
                        )
                    for index in range(2 * own_count):
                        own, other = index >> 1, right if index & 1 else left
                        apart = staged_tags[other, 1] != folds[own]
                        value = values[own, index & 1] if apart else _RULED_OUT
                        if action == KEEP_CLOSEST:
                            bars[own] = max(bars[own], value)
                        elif value > bars[own] and first + own < count:
                            if naming:
                                _name(cases[matrix, first + own], base + np.int64(other))
                                continue
                            row = rows[own]
                            span = list_span(tags[LABEL, row] == label, friend_places, depth)
                            tag = tags[TAG, base + np.int64(other)] & tag_mask
                            entry = (value + offsets[row]) & ~tag_mask | tag
                            bars[own] = insert(lists[row, place], span, entry) - offsets[row]
            for own in range(own_count):
                if action == KEEP_CLOSEST and first + own < count:
                    end = list_span(tags[LABEL, rows[own]] == label, friend_places, depth)[1]
                    lists[rows[own], place, end - 1] = bars[own] + offsets[rows[own]]

    return scan


@cuda.jit
def clear(lists: Any, case_counts: Any) -> None:
    """Empty the lists and the cases."""
    row, matrix = cuda.grid(2)
    for place in range(QUAD):
        for entry in range(lists.shape[3]):
            lists[matrix, row, place, entry] = FAR
    if row == 0:
        case_counts[matrix] = 0


@device.device_function
def list_span(friend: bool, friend_places: int, depth: int) -> tuple[int, int]:
    """Return the entries of the list that a friend, or a foe, belongs in."""
    return (0, friend_places) if friend and friend_places else (friend_places, depth)


@device.device_function
def insert(entries: Any, span: tuple[int, int], entry: int) -> int:
    """Put an entry in the list that spans part of `entries`, and return the list's new end."""
    place = span[1] - 1
    if entry > entries[place]:
        while place > span[0] and entries[place - 1] < entry:
            entries[place] = entries[place - 1]
            place -= 1
        entries[place] = entry
    return entries[span[1] - 1]


@device.device_function
def _join(sums: Any, index: int) -> np.int32:
    return np.int32((sums[index] << 16) + (sums[index + 4] << 8) + sums[index + 8])


@device.device_function
def _stage_codes(codes: Any, count: int, staged: Any) -> None:
    # Four loads at a time are in flight: a step is that many words for each thread of a warp.
    thread = cuda.threadIdx.x
    for first in range(thread // WARP * device.STEP_WORDS + thread % WARP, count, 4 * BLOCK):
        for word in range(4):
            staged[np.uint64(first + word * WARP)] = codes[np.uint64(first + word * WARP)]


@device.device_function
def _stage_tags(offsets: Any, tags: Any, rows: tuple[int, int, int], staged: Any) -> None:
    """Stage the offset and fold of the rows from `base`, ruling out those outside their class."""
    base, start, stop = rows
    for index in range(cuda.threadIdx.x, len(staged), BLOCK):
        row = min(base + index, stop - 1)
        staged[index, 0] = offsets[row] if start <= base + index < stop else _RULED_OUT
        staged[index, 1] = tags[FOLD, row]


@device.device_function
def _name(case: Any, candidate: int) -> None:
    place = CASE_HEADER + cuda.atomic.add(case, CASE_SIZE, 1)
    if place < len(case):
        case[place] = candidate
