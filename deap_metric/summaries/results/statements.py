"""One sentence of a summary, with its ranges and figures in plain English."""

from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from deap_metric.summaries.results.measures import Measures
from deap_metric.summaries.vocabulary.conditions import EVERYTHING, Condition, Predicate
from deap_metric.summaries.vocabulary.memberships import FuzzyTable
from deap_metric.summaries.vocabulary.terms import category_name
from deap_metric.wording import counted

FIELDS = [
    *("sentence", "quantifier", "filter", "summarizer"),
    *(measure.name for measure in fields(Measures)),
    *("goodness", "p_value", "ranges", "alike"),
]


@dataclass(frozen=True)
class Statement:
    """One sentence of a summary.

    Attributes
    ----------
    text, quantifier : str
    filter, summarizer : Predicate or Compound
    measures : Measures
    ranges : dict of str to str
        For each term, the values in the table that belong at least half to it.
    goodness : float or None
        The search's score. A query has none.
    p_value : float or None
        Corrected for the number of possible sentences. None unless the sentence is confirmed.
    alike : tuple of str
        Simple filters that pick much the same rows, and of which the sentence is as true.
    """

    text: str
    quantifier: str
    filter: Condition
    summarizer: Condition
    measures: Measures
    ranges: dict[str, str]
    goodness: float | None = None
    p_value: float | None = None
    alike: tuple[str, ...] = ()

    @property
    def columns(self) -> list[str]:
        """The columns that the sentence mentions, in its order."""
        return list(_terms(self.filter) | _terms(self.summarizer))

    def to_dict(self) -> dict[str, Any]:
        """Return the statement as one flat record of JSON values."""
        wording = (self.text, self.quantifier, _terms(self.filter), _terms(self.summarizer))
        extras = (self.goodness, self.p_value, self.ranges, list(self.alike))
        return dict(zip(FIELDS, (*wording, *asdict(self.measures).values(), *extras), strict=True))


def state(
    table: FuzzyTable, quantifier: str, where: Condition, summarizer: Condition, measures: Measures
) -> Statement:
    """Word a measured sentence, as in "Most of the cars with high weight have low mpg."."""
    selected = "" if where == EVERYTHING else f" with {phrase(table, where)}"
    subject = table.options.subject
    text = f"{quantifier} of the {subject}{selected} have {phrase(table, summarizer)}."
    ranges = {
        phrase(table, predicate): _range(table, predicate)
        for predicate in (*where.predicates(), *summarizer.predicates())
        if not _names_a_value(table, predicate)
    }
    return Statement(text[0].upper() + text[1:], quantifier, where, summarizer, measures, ranges)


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


def copies_note(originals: np.ndarray, treatment: str) -> list[str]:
    """Say how many rows are copies and how they were treated, if there are any."""
    copies = counted(int((~originals).sum()), "row")
    return [] if originals.all() else [f"Copies of other rows: {copies}. {treatment}"]


def percent(share: float) -> str:
    """Write a share so that neither a few rows nor nearly all pass for none or all."""
    extreme = 0 < share < 0.0095 or 0.995 <= share < 1
    return f"{share:.1%}" if extreme else f"{share:.0%}"


def _terms(condition: Condition) -> dict[str, Any]:
    """Map each column to its term, or to a list of them if it appears more than once."""
    terms: dict[str, list[str | None]] = {}
    for predicate in condition.predicates():
        terms.setdefault(predicate.column, []).append(predicate.term)
    return {column: found if len(found) > 1 else found[0] for column, found in terms.items()}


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
