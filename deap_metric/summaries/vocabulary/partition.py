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
# A gap is this wide, as a share of the range without its tails, and has a tail's rows on each side.
_GAP_WIDTH, _TAIL, _TAIL_ROWS = 0.2, 0.05, 8
# The share of the rows that may stray into a gap from each side.
_STRAYS = 0.005


def categorical_variable(cells: pd.Categorical) -> Variable:
    """Make a crisp term of each of the commonest categories."""
    common = cells.value_counts().nlargest(_MOST_CATEGORIES).index
    return Variable({name: Term("category", name) for name in sorted(common)})


def numeric_variable(numbers: Floats, count: int, gaps: bool = True) -> Variable:
    """Split numbers into up to `count` overlapping terms that hold about as many rows each.

    Terms follow ranks, so skew and outliers do not move them, and their memberships sum to 1.
    Equal values always share a term. With `gaps`, no term reaches across a wide gap in the values.
    """
    values, weights = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if len(values) <= max(count, _FEW_VALUES):
        return Variable({category_name(value): Term("singleton", value) for value in values})

    breaks = _gaps(values, weights)[: count - 1] if gaps else []
    ramps = _ramps(values, _capped(weights.astype(float), count), count, breaks)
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


def _gaps(values: Floats, weights: np.ndarray) -> list[int]:
    """Return the positions of the values after which a wide gap opens, the widest first.

    A gap must dwarf the spacing on both of its sides, which that of a long tail does not.
    """
    ends, tail = weights.cumsum() / weights.sum(), max(_TAIL, _TAIL_ROWS / weights.sum())

    def at(shares: Floats) -> np.ndarray:
        return np.searchsorted(ends, shares).clip(0, len(values) - 1)

    least, greatest = values[at(np.array([_TAIL, 1 - _TAIL]))]
    # Trying a cut at every few strays' worth of rows finds each gap, however long the column.
    cuts = np.unique(at(np.arange(tail, 1 - tail, _STRAYS / 2)))
    cuts = cuts[ends[cuts] <= 1 - tail]
    below, above = at(ends[cuts] - _STRAYS), np.maximum(at(ends[cuts] + _STRAYS), cuts + 1)
    width = values[above] - values[below]
    before = values[below] - values[np.minimum(at(ends[below] - tail / 2), below - 1).clip(0)]
    after = values[np.maximum(at(ends[above] + tail / 2), above + 1).clip(max=len(values) - 1)]
    beside = np.maximum(before, after - values[above])
    wide = np.flatnonzero((width >= _GAP_WIDTH * (greatest - least)) & (width > 3 * beside))
    found: list[int] = []
    for one in wide[np.argsort(-width[wide], kind="stable")]:
        cut = int(below[one] + np.diff(values[below[one] : above[one] + 1]).argmax())
        if all(abs(ends[cut] - ends[other]) >= tail for other in found):
            found.append(cut)
    return found


def _cuts(ends: Floats, count: int, breaks: list[int]) -> list[int]:
    """Return the position of each term's last value: at every break, and evenly between them."""
    edges = np.array([0, *ends[sorted(breaks)], 1])
    terms, room = np.ones(len(breaks) + 1, int), np.diff([-1, *sorted(breaks), len(ends) - 1])
    for _ in range(count - len(terms)):
        terms[np.argmax(np.diff(edges) / terms * (terms < room))] += 1
    shares = [
        start + (stop - start) * step / parts
        for (start, stop), parts in zip(pairwise(edges), terms, strict=True)
        for step in range(1, parts)
    ]
    return sorted({*breaks, *(int(np.abs(ends[:-1] - share).argmin()) for share in shares)})


def _ramps(
    values: Floats, weights: Floats, count: int, breaks: list[int]
) -> list[tuple[float, float]]:
    """Return where each term starts and ends its transition to the next."""
    ends = weights.cumsum() / weights.sum()
    cuts = _cuts(ends, count, breaks)
    # A transition takes a quarter of each of its two terms, whose middles stay fully true.
    reaches = np.diff([0, *ends[cuts], 1]) / 4
    ramps = []
    for cut, (below, above) in zip(cuts, pairwise(reaches), strict=True):
        start, stop = np.searchsorted(ends, [ends[cut] - below, ends[cut] + above])
        if cut in breaks:  # The gap itself is the transition.
            start, stop = cut, cut + 1
        ramps.append((float(values[start]), float(values[stop])))
    if cuts[0] == 0 and values[0] == 0:
        ramps[0] = (0.0, float(values[1]))  # None at all is unlike a little.
    digits = 2 - math.floor(math.log10(min(stop - start for start, stop in ramps)))
    return [(round(start, digits), round(stop, digits)) for start, stop in ramps]
