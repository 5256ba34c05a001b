"""Protoforms 0 to 4: sentences of which the user gives all, or all but a quantifier or terms."""

import math
from collections.abc import Sequence
from itertools import product

import pandas as pd

from deap_metric.checks import look_up
from deap_metric.errors import InputError
from deap_metric.summaries.options import Names, Options
from deap_metric.summaries.results.measures import Measures, measure
from deap_metric.summaries.results.statements import copies_note, state
from deap_metric.summaries.results.summary import Summary
from deap_metric.summaries.vocabulary.conditions import ConditionLike, as_condition
from deap_metric.summaries.vocabulary.memberships import FuzzyTable
from deap_metric.summaries.vocabulary.model import Quantifier, Vocabulary

MOST_COMBINATIONS = 10_000


def query(
    frame: pd.DataFrame,
    summarizer: ConditionLike,
    where: ConditionLike = None,
    quantifier: str | None = None,
    *,
    vocabulary: Vocabulary | None = None,
    terms: int = Options.terms,
    categorical: Names = None,
    weights: Sequence[float] = Options.weights,
    subject: str = Options.subject,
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
    table = FuzzyTable(frame, Options.among(locals()))
    claim, selection = as_condition(summarizer), as_condition(where)
    if not any(claim.predicates()):
        raise InputError('The summarizer is empty. Give a condition such as "age is low".')
    quantifiers = table.words.quantifiers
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
        measured = measure(table, list(quantifiers.values()), *parts)
        name, measures = max(
            zip(quantifiers, measured, strict=True),
            key=lambda pair: _aptness(quantifiers[pair[0]], pair[1]),
        )
        statements.append(state(table, name, *parts, measures))
    statements.sort(key=lambda found: found.measures.share, reverse=True)
    if quantifier is not None:
        statements.sort(key=lambda found: found.measures.truth, reverse=True)
    columns = list(dict.fromkeys(predicate.column for predicate in predicates))
    scored = combinations * len(quantifiers)
    notes = copies_note(table.originals(table.describable()[0]), "The counts include them.")
    return Summary(statements, table, columns, "query", scored, scored, notes)


def _aptness(quantifier: Quantifier, measures: Measures) -> tuple[float, bool, float]:
    """Rank by truth. Of equals, "few" suits a share below the base rate, and "some" one above."""
    suits = quantifier.denies == (measures.share <= measures.base_rate)
    return measures.truth, suits, quantifier.strength
