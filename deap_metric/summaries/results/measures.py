"""The measures of one sentence, in float64, as the reader sees them.

References
----------
González Muro (2012), section 1.1.1, which takes T1 from Zadeh and T2 to T5 from Kacprzyk and Yager.
L. A. Zadeh (1983). A computational approach to fuzzy quantifiers in natural languages. Computers
and Mathematics with Applications 9.
J. Kacprzyk and R. R. Yager (2001). Linguistic summaries of data using fuzzy logic. International
Journal of General Systems 30.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from deap_metric.summaries.vocabulary.conditions import Condition, Predicate
from deap_metric.summaries.vocabulary.memberships import FuzzyTable
from deap_metric.summaries.vocabulary.model import Quantifier
from deap_metric.summaries.vocabulary.terms import T_NORMS


@dataclass(frozen=True)
class Measures:
    """What the table says of "Q of the R rows are S".

    Rows that lack a value in a column of S take no part in any measure.

    Attributes
    ----------
    truth : float
        T1: how well Q describes `share`.
    support, rows : float
        The rows of R as a share of the table, and as a sum of memberships.
    share, base_rate, lift : float
        The share of R's rows that are S; that of all rows; and the first over the second.
    imprecision, covering, appropriateness, length : float
        T2 to T5.
    total : float
        The weighted mean of T1 to T5.
    """

    truth: float
    support: float
    rows: float
    share: float
    base_rate: float
    lift: float
    imprecision: float
    covering: float
    appropriateness: float
    length: float
    total: float


def measure(
    table: FuzzyTable, quantifiers: Sequence[Quantifier], where: Condition, summarizer: Condition
) -> list[Measures]:
    """Measure "Q of the `where` rows are `summarizer`", for each Q of `quantifiers`."""
    known = table.known(summarizer)
    inside, outcome = table.membership(where)[known], table.membership(summarizer)[known]
    rows, count = inside.sum(), T_NORMS[table.words.t_norm](inside, outcome).sum()
    share, base_rate = _ratio(count, rows), _ratio(outcome.sum(), known.sum())

    def holds(condition: Condition) -> np.ndarray:
        return table.membership(condition, trimmed=True)[known] > 0

    predicates, selected = list(summarizer.predicates()), holds(where)
    spans = [_span(table, predicate) for predicate in predicates]
    covering = _ratio((selected & holds(summarizer)).sum(), selected.sum())
    expected = math.prod(_ratio(holds(predicate).sum(), known.sum()) for predicate in predicates)
    imprecision, brevity = 1 - math.prod(spans) ** (1 / len(spans)), 2 * 0.5 ** len(predicates)
    others = imprecision, covering, abs(expected - covering), brevity
    counts = (_ratio(rows, known.sum()), float(rows), share, base_rate, _ratio(share, base_rate))
    truths = [float(quantifier(count, rows)) for quantifier in quantifiers]
    weights = table.options.weights
    return [Measures(t1, *counts, *others, float(np.dot(weights, (t1, *others)))) for t1 in truths]


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0


def _span(table: FuzzyTable, predicate: Predicate) -> float:
    """Return the share of its column's domain where a term is above 0."""
    column, term = table.column(predicate.column), table.term(predicate)
    if isinstance(column.cells, pd.Categorical):
        return float(term(column.cells.categories).mean())
    least, greatest = column.variable.domain or (np.nanmin(column.cells), np.nanmax(column.cells))
    if least == greatest:
        return float(term(least) > 0)
    start, stop = term.interval(table.words.threshold)
    return max(0.0, _ratio(min(stop, greatest) - max(start, least), greatest - least))
