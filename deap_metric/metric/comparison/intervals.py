"""95% intervals for held-out accuracy, and for its paired difference between two methods.

Two things make a score uncertain: how few the test rows are, and how much the folds disagree.
Each gives an interval, and the one reported spans both.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Interval = tuple[float, float]
Outcomes = Sequence[NDArray[np.bool_]]
"""For each fold, whether each of its test rows was predicted correctly."""

_Z = 1.959963984540054


def accuracy_interval(outcomes: Outcomes, test_to_train: float) -> Interval:
    """Span Wilson's interval over the rows and the corrected t interval over the folds."""
    scores = [float(correct.mean()) for correct in outcomes]
    share, rows = float(np.mean(scores)), sum(map(len, outcomes))
    centre = (share * rows + _Z**2 / 2) / (rows + _Z**2)
    by_rows = _Z * math.sqrt(rows * share * (1 - share) + _Z**2 / 4) / (rows + _Z**2)
    by_folds = _fold_margin(scores, test_to_train)
    low, high = min(centre - by_rows, share - by_folds), max(centre + by_rows, share + by_folds)
    return max(low, 0.0), min(high, 1.0)


def difference_interval(outcomes: Outcomes, baseline: Outcomes, test_to_train: float) -> Interval:
    """Span the paired interval over the rows and the corrected t interval over the folds."""
    changes = [a.astype(np.int8) - b for a, b in zip(outcomes, baseline, strict=True)]
    differences = [float(change.mean()) for change in changes]
    pooled = np.concatenate(changes)
    # Agresti and Min's half a row in each cell, so that agreement on a few rows is not certainty.
    rows, disagreements = len(pooled) + 2, np.count_nonzero(pooled) + 1
    by_rows = _Z * math.sqrt(disagreements - int(pooled.sum()) ** 2 / rows) / rows
    margin = max(by_rows, _fold_margin(differences, test_to_train))
    mean = float(np.mean(differences))
    return max(mean - margin, -1.0), min(mean + margin, 1.0)


def _fold_margin(scores: Sequence[float], test_to_train: float) -> float:
    """Nadeau and Bengio's correction: folds share training rows, so they are not independent."""
    if len(scores) < 2:
        return 0.0
    from scipy.special import stdtrit  # Slow to import, and a test set never needs it.

    variance = float(np.var(scores, ddof=1)) * (1 / len(scores) + test_to_train)
    return float(stdtrit(len(scores) - 1, 0.975)) * math.sqrt(variance)
