"""Terms made from a column's own values."""

import math
from itertools import pairwise

import numpy as np
import pandas as pd

from deap_metric.summaries.vocabulary.model import Variable
from deap_metric.summaries.vocabulary.terms import Floats, Term, category_name

LABELS = {
    1: ["nonzero"],
    2: ["low", "high"],
    3: ["low", "medium", "high"],
    4: ["very low", "low", "high", "very high"],
    5: ["very low", "low", "medium", "high", "very high"],
    6: ["very low", "low", "fairly low", "fairly high", "high", "very high"],
    7: ["very low", "low", "fairly low", "medium", "fairly high", "high", "very high"],
}
# With no more values than this, "cylinders = 8" says more than "high cylinders".
_FEW_VALUES = 5
# Rarer categories than the hundredth cannot cover 1% of the rows.
_MOST_CATEGORIES = 100


def categorical_variable(cells: pd.Categorical) -> Variable:
    """Make a crisp term of each of the commonest categories."""
    common = cells.value_counts().nlargest(_MOST_CATEGORIES).index
    return Variable({name: Term("category", name) for name in sorted(common)})


def numeric_variable(numbers: Floats, count: int) -> Variable:
    """Split numbers into up to `count` overlapping terms that hold about as many rows each.

    Terms follow ranks, so skew and outliers do not move them, and their memberships sum to 1.
    Equal values always share a term.
    """
    values, weights = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if len(values) <= max(count, _FEW_VALUES):
        return Variable({category_name(value): Term("singleton", value) for value in values})

    ramps = _ramps(values, _capped(weights.astype(float), count), count)
    terms = [
        Term("falling", *ramps[0]),
        *(Term("trapezoid", *up, *down) for up, down in pairwise(ramps)),
        Term("rising", *ramps[-1]),
    ]
    only_zero = values[0] == 0 and terms[0](values[1]) < 0.5
    labels = ["zero", *LABELS[len(terms) - 1]] if only_zero else LABELS[len(terms)]
    return Variable(dict(zip(labels, terms, strict=True)))


def _capped(weights: Floats, count: int) -> Floats:
    """Let no value weigh more than one term, so that a heavy tie leaves terms for the rest."""
    heaviest = np.sort(weights)[::-1][: count - 1]
    others = weights.sum() - np.concatenate([[0], heaviest.cumsum()])
    return np.minimum(weights, (others / (count - np.arange(count))).min())


def _ramps(values: Floats, weights: Floats, count: int) -> list[tuple[float, float]]:
    """Return where each term starts and ends its handover to the next."""
    ends = weights.cumsum() / weights.sum()
    cuts = sorted({int(np.abs(ends[:-1] - share / count).argmin()) for share in range(1, count)})
    # A handover takes a quarter of each of its two terms, whose middles stay fully true.
    reaches = np.diff([0, *ends[cuts], 1]) / 4
    ramps = [
        (
            float(values[np.searchsorted(ends, ends[cut] - below)]),
            float(values[np.searchsorted(ends, ends[cut] + above)]),
        )
        for cut, (below, above) in zip(cuts, pairwise(reaches), strict=True)
    ]
    if cuts[0] == 0 and values[0] == 0:
        ramps[0] = (0.0, float(values[1]))  # None at all is unlike a little.
    digits = 2 - math.floor(math.log10(min(stop - start for start, stop in ramps)))
    return [(round(start, digits), round(stop, digits)) for start, stop in ramps]
