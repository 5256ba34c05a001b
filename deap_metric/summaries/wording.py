"""Sentences, ranges and figures in plain English."""

import numpy as np
import pandas as pd

from deap_metric.summaries.conditions import EVERYTHING, Condition, Predicate
from deap_metric.summaries.table import FuzzyTable
from deap_metric.summaries.terms import category_name


def sentence_text(
    table: FuzzyTable, subject: str, quantifier: str, where: Condition, summarizer: Condition
) -> str:
    """Return, say, "Most of the cars with high weight have low mpg."."""
    selected = "" if where == EVERYTHING else f" with {phrase(table, where)}"
    text = f"{quantifier} of the {subject}{selected} have {phrase(table, summarizer)}."
    return text[0].upper() + text[1:]


def phrase(table: FuzzyTable, condition: Condition, nested: bool = False) -> str:
    """Return, say, "high weight and origin = usa"."""
    if isinstance(condition, Predicate):
        if _names_a_value(table, condition):
            return f"{condition.column} = {condition.term}"
        return f"{condition.term} {condition.column}"
    parts = [phrase(table, part, nested=True) for part in condition.parts]
    if condition.connective not in ("and", "or"):
        return f"{condition.connective} of ({', '.join(parts)})"
    if len(parts) < 2:
        return "".join(parts)
    text = f"{', '.join(parts[:-1])} {condition.connective} {parts[-1]}"
    return f"({text})" if nested else text


def term_ranges(table: FuzzyTable, *conditions: Condition) -> dict[str, str]:
    """Say, for each term that is not a plain value, which cells belong at least half to it."""
    predicates = (predicate for condition in conditions for predicate in condition.predicates())
    return {
        phrase(table, predicate): _range(table, predicate)
        for predicate in predicates
        if not _names_a_value(table, predicate)
    }


def percent(share: float) -> str:
    """Write a share so that neither a few rows nor nearly all pass for none or all."""
    extreme = 0 < share < 0.0095 or 0.995 <= share < 1
    return f"{share:.1%}" if extreme else f"{share:.0%}"


def _names_a_value(table: FuzzyTable, predicate: Predicate) -> bool:
    term = table.term(predicate)
    crisp = term.shape in ("category", "singleton")
    return crisp and list(map(category_name, term.parameters)) == [predicate.term]


def _range(table: FuzzyTable, predicate: Predicate) -> str:
    column, term = table.column(predicate.column), table.term(predicate)
    if isinstance(column.cells, pd.Categorical):
        return ", ".join(term.parameters)
    members = column.cells[term(column.cells) >= 0.5]
    if not len(members):
        return "no row"
    ends = sorted({float(members.min()), float(members.max())})
    # Enough digits to tell the ends apart, however large an offset they share.
    offset = min(map(abs, ends)) / (ends[-1] - ends[0]) if len(ends) > 1 else 1
    digits = 4 + int(np.log10(max(offset, 1)))
    return " to ".join(_number(end, digits) for end in ends)


def _number(value: float, digits: int) -> str:
    return f"{value:.0f}" if 10**digits <= abs(value) + 0.5 < 1e15 else f"{value:.{digits}g}"
