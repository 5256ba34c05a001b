"""One sentence of a summary, with all that was measured about it."""

from dataclasses import asdict, dataclass, fields
from typing import Any

from deap_metric.summaries.results.measures import Measures
from deap_metric.summaries.vocabulary.conditions import Comparison, Condition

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


def _terms(condition: Condition) -> dict[str, Any]:
    """Map each column to its term, or to a list of them if it appears more than once."""
    terms: dict[str, list[str | None]] = {}
    for predicate in condition.predicates():
        sign = f"{predicate.operator} " if isinstance(predicate, Comparison) else ""
        terms.setdefault(predicate.column, []).append(f"{sign}{predicate.term}")
    return {column: found if len(found) > 1 else found[0] for column, found in terms.items()}
