"""The measures of one sentence, in float64 (González Muro 2012, section 1.1.1)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from deap_metric.checks import check_number
from deap_metric.errors import InputError
from deap_metric.summaries.conditions import Condition, Predicate
from deap_metric.summaries.table import FuzzyTable
from deap_metric.summaries.terms import T_NORMS
from deap_metric.summaries.vocabulary import Quantifier

EQUAL_WEIGHTS = (0.2,) * 5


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


def check_weights(weights: Sequence[float]) -> None:
    """Raise `InputError` unless there are five weights that sum to 1."""
    given: list[Any] = list(weights) if np.iterable(weights) else [weights]
    for weight in given:
        check_number("A weight", weight, 0, 1)
    if len(given) != 5 or not math.isclose(math.fsum(given), 1, abs_tol=1e-6):
        raise InputError(f"The weights are {given}. Give five, for T1 to T5, that sum to 1.")


def measure(
    table: FuzzyTable,
    quantifiers: Sequence[Quantifier],
    where: Condition,
    summarizer: Condition,
    weights: Sequence[float],
) -> list[Measures]:
    """Measure "Q of the `where` rows are `summarizer`", for each Q of `quantifiers`."""
    known = table.known(summarizer)
    inside, outcome = table.membership(where)[known], table.membership(summarizer)[known]
    rows, count = inside.sum(), T_NORMS[table.given.t_norm](inside, outcome).sum()
    share, base_rate = _ratio(count, rows), _ratio(outcome.sum(), known.sum())

    def holds(condition: Condition) -> np.ndarray:
        return table.membership(condition, trimmed=True)[known] > 0

    predicates, selected = list(summarizer.predicates()), holds(where)
    spans = [_span(table, predicate) for predicate in predicates]
    covering = _ratio((selected & holds(summarizer)).sum(), selected.sum())
    expected = math.prod(_ratio(holds(predicate).sum(), known.sum()) for predicate in predicates)
    others = (
        1 - math.prod(spans) ** (1 / len(spans)),
        covering,
        abs(expected - covering),
        2 * 0.5 ** len(predicates),
    )
    counts = (_ratio(rows, known.sum()), float(rows), share, base_rate, _ratio(share, base_rate))
    truths = [float(quantifier(count, rows)) for quantifier in quantifiers]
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
    start, stop = term.interval(table.given.threshold)
    return max(0.0, _ratio(min(stop, greatest) - max(start, least), greatest - least))
