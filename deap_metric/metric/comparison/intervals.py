"""95% intervals for held-out accuracy, and for its paired difference between two methods.

Two things make a score uncertain: how few the test rows are, and how much the folds disagree.
Each gives an interval, and the one reported spans both. A row that repeated folds test several
times is still one row, and counts by its mean outcome.

References
----------
Wilson (1927). Probable inference, the law of succession, and statistical inference.
Agresti and Min (2005). Simple improved confidence intervals for comparing matched proportions.
Nadeau and Bengio (2003). Inference for the generalization error.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

Interval = tuple[float, float]
Outcomes = Sequence[NDArray[np.bool_]]
"""For each fold, whether each of its test rows was predicted correctly."""

_Z = float(ndtri(0.975))


def accuracy_interval(outcomes: Outcomes, rows: int, test_to_train: float) -> Interval:
    """Span Wilson's interval over the distinct test `rows` and the t interval over the folds."""
    hits = rows * float(np.concatenate(outcomes).mean())
    centre = (hits + _Z**2 / 2) / (rows + _Z**2)
    margin = _Z * math.sqrt(hits * (1 - hits / rows) + _Z**2 / 4) / (rows + _Z**2)
    low, high = _span(centre, margin, [correct.mean() for correct in outcomes], test_to_train)
    return max(low, 0.0), min(high, 1.0)


def difference_interval(
    outcomes: Outcomes, baseline: Outcomes, rows: int, test_to_train: float
) -> Interval:
    """Span Agresti and Min's interval over the test `rows` and the t interval over the folds."""
    changes = [a.astype(np.int8) - b for a, b in zip(outcomes, baseline, strict=True)]
    pooled = np.concatenate(changes)
    # Half a row is added to each of the four cells, so agreement on a few rows is not certainty.
    gains, losses = (rows * float(np.mean(pooled == sign)) + 0.5 for sign in (1, -1))
    total = rows + 2
    centre = (gains - losses) / total
    margin = _Z * math.sqrt(gains + losses - (gains - losses) ** 2 / total) / total
    low, high = _span(centre, margin, [change.mean() for change in changes], test_to_train)
    return max(low, -1.0), min(high, 1.0)


def _span(centre: float, margin: float, scores: Sequence[float], test_to_train: float) -> Interval:
    """Widen an interval over the rows until it holds the t interval over the folds' `scores`."""
    mean, by_folds = float(np.mean(scores)), 0.0
    if len(scores) > 1:
        # Nadeau and Bengio's correction: folds share training rows, so they are not independent.
        variance = float(np.var(scores, ddof=1)) * (1 / len(scores) + test_to_train)
        by_folds = float(stdtrit(len(scores) - 1, 0.975)) * math.sqrt(variance)
    return min(centre - margin, mean - by_folds), max(centre + margin, mean + by_folds)
