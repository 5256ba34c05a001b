"""Two quick rankings of all features, which tell the search where to look first.

One judges each feature alone. That misses features that only tell in company, as in a parity, so
the other judges each with all the rest present: a feature gains if, among rows that are near each
other, those that differ in it also differ in their target. That is the gradient of a soft
nearest-neighbour score in the feature's weight, and a smooth form of Relief. The worst quarter are
dropped and the rest judged again, since each noisy feature that goes makes neighbours more telling.

References
----------
Kira and Rendell (1992). A practical approach to feature selection.
Moore and White (2007). Tuning ReliefF for genome-wide genetic analysis.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deap_metric.io.scaling import Matrix

Indices = NDArray[np.intp]

_MOST_ROWS = 3_000
_ROWS_AT_ONCE = 128
# In standard deviations. One wild value would otherwise outweigh a whole column.
_WIDEST_VALUE = 3.0
# A row that is nearer by one standard deviation of the squared distances counts e² times as much.
_SHARPNESS = 2.0
_SHARE_KEPT = 0.75
# Among this few features the neighbours already tell, so half are dropped at a time.
_FEW_FEATURES = 32
_BINS = 8


class Rankings(NamedTuple):
    """The features, the most promising first."""

    alone: list[int]
    together: list[int]


def rank_features(rows: Matrix, origins: Indices, targets: np.ndarray, folds: Indices) -> Rankings:
    """Rank the features by what they tell alone, and by what they tell together.

    Parameters
    ----------
    rows : ndarray of shape (n, columns)
        Standardised.
    origins : ndarray of shape (columns,)
        The feature to which each column belongs, numbered from zero.
    targets : ndarray of shape (n,)
        Integers for classes, or floats.
    folds : ndarray of shape (n,)
        Rows of one fold are not each other's neighbours.
    """
    sample = np.random.default_rng(0).permutation(len(rows))[:_MOST_ROWS]
    points = rows[sample].clip(-_WIDEST_VALUE, _WIDEST_VALUE).astype(np.float32)
    outcomes = _outcomes(targets[sample])
    alone = np.zeros(origins.max() + 1)
    np.add.at(alone, origins, _spread_between_bins(rows[sample], outcomes))
    alive, dropped = np.arange(len(alone)), []
    while len(alive) > 1:
        columns = np.isin(origins, alive)
        gains = _gains(points[:, columns], outcomes, folds[sample])
        order = alive[np.argsort(-np.bincount(origins[columns], gains)[alive], kind="stable")]
        share = _SHARE_KEPT if len(order) > _FEW_FEATURES else 0.5
        alive, worse = np.split(order, [int(len(order) * share)])
        dropped.append(worse)
    together = np.concatenate([alive, *reversed(dropped)])
    return Rankings(np.argsort(-alone, kind="stable").tolist(), together.tolist())


def _spread_between_bins(rows: Matrix, outcomes: NDArray[np.float32]) -> Matrix:
    """Cut each column at its quantiles, and return how much the target differs between the bins."""
    edges = np.sort(rows, axis=0)[len(rows) * np.arange(_BINS) // _BINS]
    bins = np.sum([rows > edge for edge in edges], axis=0, dtype=np.int8)
    spread = np.zeros(rows.shape[1])
    for number in range(_BINS + 1):
        members = (bins == number).astype(np.float32)
        spread += np.square(outcomes.T @ members).sum(axis=0) / np.maximum(members.sum(axis=0), 1)
    return spread


def _outcomes(targets: np.ndarray) -> NDArray[np.float32]:
    """Return centred vectors whose products say how alike two rows' targets are."""
    if targets.dtype.kind == "f":
        vectors = np.searchsorted(np.sort(targets), targets)[:, None] / len(targets)
    else:
        vectors = targets[:, None] == np.unique(targets)
    return (vectors - vectors.mean(axis=0)).astype(np.float32)


def _gains(points: NDArray[np.float32], outcomes: NDArray[np.float32], folds: Indices) -> Matrix:
    """Return how much each column's weight would raise the soft nearest-neighbour score."""
    squares = np.square(points)
    lengths = squares.sum(axis=1)
    gains = np.zeros(points.shape[1])
    for start in range(0, len(points), _ROWS_AT_ONCE):
        block = slice(start, start + _ROWS_AT_ONCE)
        # Minus the squared distances, but for a constant in each row that cancels below.
        nearness = 2 * points[block] @ points.T - lengths
        nearness *= _SHARPNESS / (nearness.std(axis=1, keepdims=True) + 1e-6)
        nearness[folds[block, None] == folds] = -1e4
        shares = np.exp(nearness - nearness.max(axis=1, keepdims=True))
        shares /= shares.sum(axis=1, keepdims=True)
        agreement = outcomes[block] @ outcomes.T
        agreement -= np.einsum("ij,ij->i", shares, agreement)[:, None]
        pulls = shares * agreement
        # Minus the sum of pull × (a − b)², without the term in a², since each row's pulls sum to 0.
        gains += 2 * np.einsum("ij,ij->j", points[block], pulls @ points)
        gains -= pulls.sum(axis=0) @ squares
    return gains
