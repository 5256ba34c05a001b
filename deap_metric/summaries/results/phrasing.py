"""Conditions, sentences and notes about one table, in the reader's language and labels."""

import re
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd

from deap_metric.errors import InputError, option
from deap_metric.summaries.results.language import Language
from deap_metric.summaries.results.measures import Measures
from deap_metric.summaries.results.statements import Statement
from deap_metric.summaries.vocabulary.conditions import (
    EVERYTHING,
    Comparison,
    Compound,
    Condition,
    Predicate,
)
from deap_metric.summaries.vocabulary.memberships import FuzzyTable
from deap_metric.summaries.vocabulary.terms import category_name

_WITH_UNIT = re.compile(r"(.*\S)\s+[(\[](.+)[)\]]", re.DOTALL)
_FEWEST_DIGITS, _MOST_DIGITS = 4, 17


class Label(NamedTuple):
    """What sentences call a column, with that name's grammatical form and the column's unit."""

    name: str
    form: str
    unit: str


class Phrasing:
    """Puts into words what is found in `table`, by its options' language, subject and labels."""

    def __init__(self, table: FuzzyTable) -> None:
        self.table, options = table, table.options
        self.language = Language(options.language, options.subject)
        self.say = self.language.say
        self._labels = {
            name: self._read_label(name, label)
            for column, label in (options.labels or {}).items()
            for name in table.names([column])
        }
        self._ranges: dict[Predicate, str] = {}
        self._given = self.names(table.given)

    def label(self, column: str) -> Label:
        """Return a column's label, which by default is its name."""
        return self._labels.get(column) or Label(column, self.language.noun(column)[1], "")

    def heading(self, column: str) -> str:
        """Return a column's label with its unit, for a table or an axis."""
        name, _, unit = self.label(column)
        return f"{name} ({unit})" if unit else name

    def names(self, columns: list[str], connective: str = "and") -> str:
        """Return, say, "temperature and time"."""
        return self.language.join([self.label(column).name for column in columns], connective)

    def phrase(self, condition: Condition, nested: bool = False) -> str:
        """Return, say, "high weight and origin = usa"."""
        if isinstance(condition, Predicate):
            return self._predicate(condition)
        if len(condition.parts) == 1 and condition.connective in ("and", "or"):
            return self.phrase(condition.parts[0], nested)
        parts = [self.phrase(part, nested=True) for part in condition.parts]
        if condition.connective not in ("and", "or"):
            quantifier, _ = self.language.quantifier(condition.connective, agree=False)
            return self.say("quantified", quantifier=quantifier, parts=", ".join(parts))
        text = self.language.join(parts, condition.connective)
        return f"({text})" if nested else text

    def statement(
        self, quantifier: str, where: Condition, summarizer: Condition, measures: Measures
    ) -> Statement:
        """Word a measured sentence, as in "Most of the cars with high weight have low mpg."."""
        # A sentence names the restriction too, so that it stays true when it is quoted alone.
        rows = where if self.table.where == EVERYTHING else _both(self.table.where, where)
        outcome = self.phrase(summarizer)
        if measures.usual_share is not None:
            direction = "more_often" if measures.share > measures.usual_share else "less_often"
            outcome = self.say(direction, summarizer=outcome, given=self._given)
        words, verb = self.language.quantifier(quantifier)
        text = self.say(
            "sentence" if rows == EVERYTHING else "filtered_sentence",
            quantifier=words,
            filter=self.phrase(rows),
            verb=verb,
            summarizer=outcome,
        )
        ranges = {
            self.phrase(predicate): self._range(predicate)
            for predicate in (*rows.predicates(), *summarizer.predicates())
            if not isinstance(predicate, Comparison)
            and not (self._is_exact(predicate) or self.table.is_relative(predicate))
        }
        return Statement(
            text[:1].upper() + text[1:], quantifier, where, summarizer, measures, ranges
        )

    def figures(self, measures: Measures) -> str:
        """Return a sentence's share and counts, beside the share to compare them with."""
        percent = self.language.percent
        if measures.usual_share is not None:
            reference = self.say("of_usual", share=percent(measures.usual_share), given=self._given)
        else:
            key = "of_all" if self.table.where == EVERYTHING else "of_restricted"
            where = self.phrase(self.table.where)
            reference = self.say(key, share=percent(measures.base_rate), where=where)
        figures = self.say(
            "figures",
            share=percent(measures.share),
            count=self.language.count(round(measures.rows)),
            matches=measures.plain_matches,
            rows=measures.plain_rows,
            reference=reference,
            truth=self.language.number(f"{measures.truth:.2f}"),
        )
        return self.say("untrue", figures=figures) if measures.truth < 0.5 else figures

    def table_notes(self, summarizer: Condition) -> list[str]:
        """Say which rows are described, and what "usual" stands for."""
        table, notes = self.table, []
        if table.where != EVERYTHING:
            where, rows = self.phrase(table.where), len(table) + table.lacking
            notes.append(self.say("restricted", where=where, rows=rows, whole=table.whole))
        notes += self.lacking_note(table.lacking, table.given)
        for one in filter(table.is_relative, summarizer.predicates()):
            notes.append(self.say("usual", column=self.label(one.column).name, given=self._given))
        return notes

    def lacking_note(self, rows: int, columns: list[str]) -> list[str]:
        """Say how many rows are left out for lack of a value in `columns`, if there are any."""
        count, names = self.language.count(rows), self.names(columns, "or")
        return [self.say("lacking", count=count, columns=names)] if rows else []

    def _read_label(self, column: str, label: object) -> Label:
        match label:
            case str() if with_unit := _WITH_UNIT.fullmatch(label.strip()):
                name, unit = with_unit.groups()
            case str() if label.strip():
                name, unit = label.strip(), ""
            case [str() as name, str() as unit] if name:
                pass
            case _:
                raise InputError(
                    f"{option('labels')}: the label of {column} is {label!r}. "
                    'Give a name, with any unit in brackets, such as "chromium (wt %)".'
                )
        return Label(*self.language.noun(name), unit)

    def _predicate(self, predicate: Predicate) -> str:
        (name, form, unit), term = self.label(predicate.column), str(predicate.term)
        if self._is_exact(predicate):
            if not self.table.column(predicate.column).variable.is_categorical:
                term = f"{self.language.number(term)} {unit}".rstrip()
            return (
                f"{name} {predicate.operator if isinstance(predicate, Comparison) else '='} {term}"
            )
        term = self.language.term(term, form)
        if isinstance(predicate, Comparison):
            return f"{name} {predicate.operator} {term}"
        key = "relative_predicate" if self.table.is_relative(predicate) else "predicate"
        return self.say(key, term=term, column=name, given=self._given)

    def _is_exact(self, predicate: Predicate) -> bool:
        """Tell whether a predicate spells out its values, so that it needs no range."""
        if predicate.term not in self.table.column(predicate.column).variable.terms:
            return True
        term = self.table.term(predicate)
        values = list(map(category_name, term.parameters))
        return term.is_crisp and values == [predicate.term]

    def _range(self, predicate: Predicate) -> str:
        """Say which cells belong at least half to a term."""
        if predicate not in self._ranges:
            cells = self.table.column(predicate.column).cells
            if isinstance(cells, pd.Categorical):
                text = ", ".join(self.table.term(predicate).parameters)
            elif (inside := self.table.membership(predicate, "plain")).any():
                least, greatest = map(self.language.number, _rounded_ends(cells, inside))
                text = self.say("range", least=least, greatest=greatest)
                unit = self.label(predicate.column).unit
                text = f"{least if least == greatest else text} {unit}".rstrip()
            else:
                text = self.say("empty_range")
            self._ranges[predicate] = text
        return self._ranges[predicate]


def _both(first: Condition, second: Condition) -> Condition:
    """Join two conditions by "and", in one list."""
    parts: list[Condition] = []
    for one in (first, second):
        parts += one.parts if isinstance(one, Compound) and one.connective == "and" else [one]
    return Compound("and", tuple(dict.fromkeys(parts)))


def _rounded_ends(cells: np.ndarray, inside: np.ndarray) -> tuple[str, str]:
    """Round a range outward, to digits enough that it still holds only the cells `inside`."""
    members = cells[inside]
    least, greatest = float(members.min()), float(members.max())
    # Enough digits to tell the ends apart, however large an offset they share.
    offset = min(abs(least), abs(greatest)) / (greatest - least) if least < greatest else 1
    fewest = min(_FEWEST_DIGITS + int(np.log10(max(offset, 1))), _MOST_DIGITS)
    low, high = _rounded(least, fewest, ROUND_FLOOR), _rounded(greatest, fewest, ROUND_CEILING)
    near = cells[(cells >= float(low)) & (cells <= float(high)) & ~inside]
    for digits in range(fewest + 1, _MOST_DIGITS + 1):
        if ((near >= float(low)) & (near < least)).any():
            low = _rounded(least, digits, ROUND_FLOOR)
        if ((near <= float(high)) & (near > greatest)).any():
            high = _rounded(greatest, digits, ROUND_CEILING)
    return low, high


def _rounded(value: float, digits: int, direction: str) -> str:
    exact = Decimal(repr(value))
    last_place = exact.adjusted() + 1 - digits
    if abs(value) < 1e15:  # Whole digits cost no more room than the zeros in their place.
        last_place = min(last_place, 0)
    rounded = exact.quantize(Decimal(1).scaleb(last_place), direction).normalize()
    return f"{rounded:f}" if not value or 1e-4 <= abs(value) < 1e15 else f"{rounded:e}"
