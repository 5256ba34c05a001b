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

from deap_metric.summaries.vocabulary.conditions import Comparison, Condition, Predicate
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
    plain_rows, plain_matches : int
        How many rows lie within the ranges of R's terms, and how many of those within S's too.
    usual_share : float or None
        The share that is usual for R's rows under the given conditions. None without any, or if S
        itself compares with what is usual.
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
    plain_rows: int
    plain_matches: int
    usual_share: float | None


def measure(
    table: FuzzyTable, quantifiers: Sequence[Quantifier], where: Condition, summarizer: Condition
) -> list[Measures]:
    """Measure "Q of the `where` rows are `summarizer`", for each Q of `quantifiers`."""
    known = table.known(summarizer)
    inside, outcome = table.membership(where) * known, table.membership(summarizer) * known
    rows, count = inside.sum(), T_NORMS[table.vocabulary.t_norm](inside, outcome).sum()
    share, base_rate = _ratio(count, rows), _ratio(outcome.sum(), np.count_nonzero(known))
    usual_share = None
    if table.usual and known.any() and not table.is_relative(summarizer):
        usual_share = _ratio(inside @ table.usual.mean(outcome, known).clip(0, 1), rows)

    selected, in_ranges = holds(table, where) & known, table.membership(where, "plain") & known
    matches = selected & holds(table, summarizer)
    covering = _ratio(np.count_nonzero(matches), np.count_nonzero(selected))
    imprecision, unrelated, length = summarizer_measures(table, summarizer)
    others = imprecision, covering, abs(unrelated - covering), length
    return [
        Measures(
            truth=truth,
            support=_ratio(rows, np.count_nonzero(known)),
            rows=float(rows),
            share=share,
            base_rate=base_rate,
            lift=_ratio(share, base_rate if usual_share is None else usual_share),
            imprecision=imprecision,
            covering=covering,
            appropriateness=others[2],
            length=length,
            total=float(np.dot(table.options.weights, (truth, *others))),
            plain_rows=int(np.count_nonzero(in_ranges)),
            plain_matches=int(np.count_nonzero(in_ranges & table.membership(summarizer, "plain"))),
            usual_share=usual_share,
        )
        for truth in (float(quantifier(count, rows)) for quantifier in quantifiers)
    ]


def summarizer_measures(table: FuzzyTable, summarizer: Condition) -> tuple[float, float, float]:
    """Return what no filter changes: T2, the T3 that unrelated columns would give, and T5."""
    predicates, known = list(summarizer.predicates()), table.known(summarizer)
    spans = [_span(table, predicate) for predicate in predicates]
    counts = [np.count_nonzero(holds(table, predicate) & known) for predicate in predicates]
    unrelated = math.prod([_ratio(count, np.count_nonzero(known)) for count in counts])
    return 1 - math.prod(spans) ** (1 / len(spans)), unrelated, 2 * 0.5 ** len(predicates)


def holds(table: FuzzyTable, condition: Condition) -> np.ndarray:
    """Tell which rows meet a condition at all."""
    return table.membership(condition, "trimmed") > 0


def _ratio(part: float | np.integer, whole: float | np.integer) -> float:
    return float(part / whole) if whole else 0.0


def _span(table: FuzzyTable, predicate: Predicate) -> float:
    """Return the share of its column's domain where a term is above 0."""
    if isinstance(predicate, Comparison) and predicate.operator == "≠":
        return 1 - _span(table, Predicate(predicate.column, predicate.term))
    column, term = table.column(predicate.column), table.term(predicate)
    if isinstance(column.cells, pd.Categorical):
        return float(term(column.cells.categories).mean())
    least, greatest = column.variable.domain or column.ends
    if least == greatest:
        return float(term(least) > 0)
    start, stop = term.interval(table.vocabulary.threshold)
    return max(0.0, _ratio(min(stop, greatest) - max(start, least), greatest - least))
