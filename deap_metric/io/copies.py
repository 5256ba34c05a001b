"""Tell copies of a row, which are one observation, from twins that arise by chance.

A *pattern* is a distinct row. Twins by chance need a crowded table: where two rows happen to agree
in every column, many more agree in half of them. Copies have no such near misses.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

# A pattern is isolated if it is expected to have fewer chance twins than this.
_EXPECTED_TWINS = 0.03
# The estimate takes halves of the columns to be independent, and may be this many times too low.
_MARGIN = 8
_SPLITS = 6
# With this many rows to a pattern, a table is discrete whatever its values look like.
_CROWDED = 12
# Past this many patterns, chance does not give all their counts a common factor.
_MANY_PATTERNS = 40
_CELLS_AT_ONCE = 1 << 16


def find_copies(rows: ArrayLike, targets: ArrayLike | None = None) -> NDArray[np.int64]:
    """Return, for each row, the position of the first row that it is a copy of, or its own.

    Parameters
    ----------
    rows : array of shape (n, d)
        Numbers, among which NaN equals NaN. Give categories as codes.
    targets : array of shape (n,), optional
        Numbers too. Copies share their target, and twins that often differ in it are no copies.

    Examples
    --------
    >>> find_copies([[0.31, 0.57, 0.11], [0.82, 0.13, 0.45], [0.31, 0.57, 0.11]]).tolist()
    [0, 1, 0]
    >>> find_copies([[0, 1], [1, 1], [0, 1], [1, 0]]).tolist()
    [0, 1, 2, 3]
    """
    rows = np.asarray(rows, dtype=np.float64)
    own = np.arange(len(rows))
    keys = _row_keys(rows)
    ordered = np.sort(keys)
    if (ordered[1:] != ordered[:-1]).all():
        return own
    _, firsts, patterns = np.unique(keys, return_index=True, return_inverse=True)
    if targets is not None:
        keys = keys + _cell_keys(np.reshape(targets, (-1, 1)), seed=1)[:, 0]
    _, originals, twins = np.unique(keys, return_index=True, return_inverse=True)
    counts = np.bincount(twins)

    if len(counts) >= _MANY_PATTERNS and (times := np.gcd.reduce(counts)) > 1:
        # The whole table was repeated, so each run of `times` twins is one observation.
        order = np.argsort(twins, kind="stable")
        own[order] = np.repeat(order[::times], times)
        return own
    if len(rows) > _CROWDED * len(firsts):
        return own
    repeated = np.bincount(patterns) > 1
    disputed = np.bincount(patterns[originals]) > 1
    copied = _beyond_chance(_expected_twins(rows[firsts]), repeated, disputed)
    return np.where(copied[patterns], originals[twins], own)


def find_twins(rows: NDArray[np.float64]) -> NDArray[np.int64]:
    """Return, for each row, the position of the first row that equals it, by chance or not."""
    _, firsts, patterns = np.unique(_row_keys(rows), return_index=True, return_inverse=True)
    return firsts[patterns]


def first_linked(count: int, first: np.ndarray, second: np.ndarray) -> NDArray[np.int64]:
    """Return, for each of `count` rows, the first row that a chain of these pairs links it to."""
    from scipy.sparse import coo_array, csgraph  # It is slow to import, and seldom needed.

    links = coo_array((np.ones(len(first)), (first, second)), (count, count))
    sets = csgraph.connected_components(links, directed=False)[1]
    return np.unique(sets, return_index=True)[1][sets]


def find_copies_across(
    rows: NDArray[np.float64],
    targets: NDArray[np.float64],
    later_rows: NDArray[np.float64],
    later_targets: NDArray[np.float64],
) -> NDArray[np.bool_]:
    """Tell which of `later_rows` are copies of `rows`, even if their targets were changed."""
    count, both = len(rows), np.r_[rows, later_rows]
    twins = find_twins(both)[count:]
    if not (twins < count).any():
        return twins < count
    # However discrete a table is, chance does not deal out just the same rows and targets again.
    given = np.r_[targets, later_targets]
    keys = _row_keys(np.c_[both, given])
    if count >= _MANY_PATTERNS and np.array_equal(np.sort(keys[:count]), np.sort(keys[count:])):
        return twins < count
    originals = find_copies(both, given)
    if (given[twins] != later_targets).any():
        originals = np.minimum(originals, find_copies(both, np.r_[targets, given[twins]]))
    return originals[count:] < count


def _beyond_chance(
    expected: NDArray[np.float64], repeated: NDArray[np.bool_], disputed: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return the isolated patterns if too many of them repeat for chance, and otherwise none."""
    isolated = expected < _EXPECTED_TWINS
    suspects = isolated & repeated
    # Copying strikes isolated and crowded patterns alike, whereas chance spares the isolated.
    rate = suspects.sum() / max(1, isolated.sum())
    crowded_rate = (repeated & ~isolated).sum() / max(1, (~isolated).sum())
    alike = rate > min(0.15, crowded_rate / 2) or isolated.mean() > 0.95
    too_many = suspects.sum() > _MARGIN * expected[isolated].sum()
    agree = disputed[suspects].sum() <= suspects.sum() / 3
    return suspects & bool(alike and too_many and agree)


@np.errstate(over="ignore", invalid="ignore")
def _expected_twins(patterns: NDArray[np.float64]) -> NDArray[np.float64]:
    """Estimate each pattern's chance twins from the others that agree with it in half its cells."""
    cells = _cell_keys(patterns)
    cells = cells[:, (cells != cells[0]).any(axis=0)]
    count, width = cells.shape
    # Columns that all rise or fall together, as age and its square do, are one measurement.
    steps = np.diff(patterns[np.lexsort(patterns.T[:2])], axis=0)
    if width < 2 or (count > _CROWDED and ((steps >= 0).all(0) | (steps <= 0).all(0)).all()):
        return np.ones(count)
    expected, random = np.zeros(count), np.random.default_rng(0)
    for split in range(_SPLITS):
        # The first split is in order, which keeps the columns of a one-hot category together.
        half = (random.permutation(width) if split else np.arange(width)) < width // 2
        first, second = (_matches(cells.sum(axis=1, where=side)) for side in (half, ~half))
        expected = np.maximum(expected, first * second / count)
    return expected


def _matches(keys: NDArray[np.uint64]) -> NDArray[np.float64]:
    """Count the other rows with each row's key. A low count may be luck, so it is raised."""
    _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    others = counts[groups] - 1
    return np.maximum(others, max(np.median(others), min(others.mean(), 1.0)))


def _row_keys(rows: NDArray[np.float64]) -> NDArray[np.uint64]:
    """Hash each row to 64 bits, in blocks that stay in the cache."""
    blocks = np.array_split(rows, 1 + rows.size // max(_CELLS_AT_ONCE, 8 * rows.shape[1]))
    return np.concatenate([_cell_keys(block).sum(axis=1) for block in blocks])


def _cell_keys(cells: ArrayLike, seed: int = 0) -> NDArray[np.uint64]:
    """Hash each cell with its column, by two rounds of multiplying and folding as in SplitMix64."""
    values = np.add(cells, 0.0, dtype=np.float64)  # Adding zero turns -0.0 into 0.0.
    values[np.isnan(values)] = np.nan  # NaN has many bit patterns.
    keys: NDArray[np.uint64] = values.view(np.uint64)
    keys += np.arange(1, 2 * keys.shape[1], 2, dtype=np.uint64) * np.uint64(
        0x9E3779B97F4A7C15 + seed
    )
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        keys ^= keys >> np.uint64(31)
        keys *= np.uint64(factor)
    return keys ^ (keys >> np.uint64(31))
