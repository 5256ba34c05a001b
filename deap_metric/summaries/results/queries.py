"""Protoforms 0 to 4: sentences of which the user gives all, or all but a quantifier or terms."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from deap_metric.checks import look_up
from deap_metric.errors import InputError
from deap_metric.storage import StrPath
from deap_metric.summaries.options import Names, Options
from deap_metric.summaries.results.measures import Measures, measure
from deap_metric.summaries.results.phrasing import Phrasing
from deap_metric.summaries.results.summary import Summary
from deap_metric.summaries.vocabulary.conditions import Compound, ConditionLike, as_condition
from deap_metric.summaries.vocabulary.memberships import FuzzyTable
from deap_metric.summaries.vocabulary.model import Quantifier, Vocabulary

MOST_COMBINATIONS = 10_000


def query(
    frame: pd.DataFrame,
    summarizer: ConditionLike,
    where: ConditionLike = None,
    quantifier: str | None = None,
    *,
    given: Names = None,
    vocabulary: Vocabulary | None = None,
    terms: int = Options.terms,
    categorical: Names = None,
    weights: Sequence[float] = Options.weights,
    subject: str | None = None,
    language: StrPath = Options.language,
    labels: Mapping[Any, Any] | None = None,
    source: str | None = None,
) -> Summary:
    """Measure "`quantifier` of the rows with `where` have `summarizer`", filling in any gaps.

    Parameters
    ----------
    frame : DataFrame
    summarizer, where : str, mapping or condition
        Such as ``"age is low and pay is high"``, ``"age > 40 or pay is ?"``,
        ``"most of (a is low, b is low, c is high)"`` or ``{"age": "low", "pay": None}``.
        Every term is tried in place of ``?`` or None.
    quantifier : str, optional
        By default, the truest is found.
    given : name or names, optional
        Conditions to hold fixed. A numeric column of the summarizer may then be "lower" or
        "higher" than is usual, and any other share is shown beside the usual one.
    vocabulary, terms, categorical, weights, subject, language, labels, source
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
    # Here `where` is the sentence's filter, and every row counts towards the base rate.
    table = FuzzyTable(frame, Options.among(locals() | {"where": None}))
    phrasing = Phrasing(table)
    outcome, selection = as_condition(summarizer), as_condition(where)
    if not any(outcome.predicates()):
        raise InputError('The summarizer is empty. Give a condition such as "age is low".')
    quantifiers = table.vocabulary.quantifiers
    if quantifier is not None:
        quantifiers = {quantifier: look_up(quantifiers, quantifier, "quantifier")}
    table.compare_with_usual(outcome)
    sentence = Compound("and", (selection, outcome))
    combinations, fillings = table.fillings(sentence)
    if combinations > MOST_COMBINATIONS:
        raise InputError(
            f"The open terms combine in {combinations:,} ways, and a query tries "
            f"{MOST_COMBINATIONS:,} at most. Name more of them, or search with summarize."
        )

    statements = []
    for filled in fillings:
        assert isinstance(filled, Compound)
        parts = filled.parts[0], filled.parts[1]
        measured = measure(table, list(quantifiers.values()), *parts)
        name, measures = max(
            zip(quantifiers, measured, strict=True),
            key=lambda pair: _aptness(quantifiers[pair[0]], pair[1]),
        )
        statements.append(phrasing.statement(name, *parts, measures))
    statements.sort(key=lambda found: found.measures.share, reverse=True)
    if quantifier is not None:
        statements.sort(key=lambda found: found.measures.truth, reverse=True)
    columns = list(dict.fromkeys(predicate.column for predicate in sentence.predicates()))
    scored = combinations * len(quantifiers)
    notes = phrasing.table_notes(outcome)
    identifiers = table.identifiers()
    described = [name for name in map(str, table.frame.columns) if name not in identifiers]
    if copies := int((~table.originals(described)).sum()):
        notes.append(phrasing.say("copies", number=copies))
    return Summary(statements, phrasing, columns, "query", scored, scored, notes)


def _aptness(quantifier: Quantifier, measures: Measures) -> tuple[float, bool, float]:
    """Rank by truth. Of equals, "few" suits a share below the base rate, and "some" one above."""
    suits = quantifier.denies == (measures.lift <= 1)
    return measures.truth, suits, quantifier.strength
