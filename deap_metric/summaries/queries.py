"""Protoforms 0 to 4: sentences of which the user gives all, or all but a quantifier or terms."""

import math
from collections.abc import Sequence
from itertools import product

import pandas as pd

from deap_metric.errors import InputError
from deap_metric.summaries.conditions import ConditionLike, as_condition
from deap_metric.summaries.measures import EQUAL_WEIGHTS, Measures, check_weights, measure
from deap_metric.summaries.names import look_up
from deap_metric.summaries.summary import Statement, Summary
from deap_metric.summaries.table import FuzzyTable, Names
from deap_metric.summaries.vocabulary import Quantifier, Vocabulary
from deap_metric.summaries.wording import sentence_text, term_ranges

MOST_COMBINATIONS = 10_000


def query(
    frame: pd.DataFrame,
    summarizer: ConditionLike,
    where: ConditionLike = None,
    quantifier: str | None = None,
    *,
    vocabulary: Vocabulary | None = None,
    terms: int = 3,
    categorical: Names = None,
    weights: Sequence[float] = EQUAL_WEIGHTS,
    subject: str = "rows",
) -> Summary:
    """Measure "`quantifier` of the rows with `where` have `summarizer`", filling in any gaps.

    Parameters
    ----------
    frame : DataFrame
    summarizer, where : str, mapping or condition
        Such as ``"age is low and pay is high"``, ``"age is low or pay is ?"``,
        ``"most of (a is low, b is low, c is high)"`` or ``{"age": "low", "pay": None}``.
        Every term is tried in place of ``?`` or None.
    quantifier : str, optional
        By default, the truest is found.
    vocabulary, terms, categorical, weights, subject
        As for `summarize`.

    Returns
    -------
    Summary
        One statement for each choice of terms, the truest first; or with no `quantifier`, the
        largest share first. None is tested against chance.

    Examples
    --------
    >>> from deap_metric import datasets
    >>> query(datasets.load("diabetes_progression"), "progression is high", "bmi is high")[0].text
    'About half of the rows with high bmi have high progression.'
    """
    check_weights(weights)
    table = FuzzyTable(frame, vocabulary, terms, categorical)
    claim, selection = as_condition(summarizer), as_condition(where)
    if not any(claim.predicates()):
        raise InputError('The summarizer is empty. Give a condition such as "age is low".')
    quantifiers = table.given.quantifiers
    if quantifier is not None:
        quantifiers = {quantifier: look_up(quantifiers, quantifier, "quantifier")}
    predicates = [*selection.predicates(), *claim.predicates()]
    gaps = [table.column(p.column).variable.terms for p in predicates if p.term is None]
    if (combinations := math.prod(map(len, gaps))) > MOST_COMBINATIONS:
        raise InputError(
            f"The open terms combine in {combinations:,} ways, and a query tries "
            f"{MOST_COMBINATIONS:,} at most. Name more of them, or search with summarize."
        )

    statements = []
    for choice in map(iter, product(*gaps)):
        parts = selection.filled(choice), claim.filled(choice)
        measured = measure(table, list(quantifiers.values()), *parts, weights)
        name, measures = max(
            zip(quantifiers, measured, strict=True),
            key=lambda pair: _aptness(quantifiers[pair[0]], pair[1]),
        )
        text = sentence_text(table, subject, name, *parts)
        statements.append(Statement(text, name, *parts, measures, term_ranges(table, *parts)))
    statements.sort(key=lambda found: found.measures.share, reverse=True)
    if quantifier is not None:
        statements.sort(key=lambda found: found.measures.truth, reverse=True)
    columns = list(dict.fromkeys(predicate.column for predicate in predicates))
    scored = combinations * len(quantifiers)
    return Summary(statements, table, columns, "query", scored, scored)


def _aptness(quantifier: Quantifier, measures: Measures) -> tuple[float, bool, float]:
    """Rank by truth. Of equals, "few" suits a share below the base rate, and "some" one above."""
    suits = quantifier.denies == (measures.share <= measures.base_rate)
    return measures.truth, suits, quantifier.strength
