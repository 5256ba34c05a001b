"""The sentences that a search may form, numbered so that kernels can score them."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from deap_metric.errors import InputError
from deap_metric.kernels.fuzzy.sentences import EVERY_ROW, WIDTH, Indices, Lines, zero_lines
from deap_metric.summaries.vocabulary.conditions import EVERYTHING, Compound, Condition, Predicate
from deap_metric.summaries.vocabulary.memberships import FuzzyTable

MOST_SUMMARIZERS = 2_000
MOST_MEMBERSHIPS = 1_000_000_000
FEWEST_ROWS = 5

Filter = tuple[int, ...]
"""Numbers of predicates, ascending, each on another column."""


def extended(base: Filter, extra: int) -> Filter:
    """Return a filter with one more predicate."""
    return tuple(sorted((*base, extra)))


class Sentence(NamedTuple):
    """A gene: positions in a `SentenceSpace`'s quantifiers, predicates and summarizers."""

    quantifier: int
    filter: Filter
    summarizer: int


class SentenceSpace:
    """Every "Q of the R rows are S" whose R joins up to `max_predicates` predicates by "and".

    The table's options say which columns take part, and how.

    Attributes
    ----------
    quantifiers, predicates, summarizers : list
        What the numbers in a `Sentence` stand for. Predicates are numbered from 1.
    lines, outcomes : ndarray
        The rows' memberships in the predicates and in the summarizers, with the rows in `order`.
    originals : ndarray of bool
        Which of the table's rows are not copies of an earlier one.
    known, measured : ndarray
        For each predicate and each summarizer, the line of the rows that have its cells.
    claims, row_counts, base_rates : ndarray
        For each summarizer: its line, how many rows have its cells, and its share of them.
    column_of, topic_of : ndarray
        The position in `columns` of each predicate's and each summarizer's column.
    filter_counts : list of int
        How many filters there are of 0, 1, 2, ... predicates.
    """

    def __init__(self, table: FuzzyTable) -> None:
        self.table, self.options = table, table.options
        self.targets = table.names(self.options.target)
        usable, left_out = table.describable(next(iter(self.targets), None))
        self.left_out = {name: why for name, why in left_out.items() if name not in self.targets}
        self.columns = [name for name in usable if name not in self.targets]
        self.originals = table.originals(self.columns + self.targets[1:], *self.targets[:1])
        self.quantifiers = list(table.words.quantifiers)
        self.order = self._row_order()
        self._number_predicates()
        self._number_summarizers()
        totals = self.outcomes.sum(axis=1, dtype=float)
        self.row_counts = np.maximum(totals[self.measured], 1)
        self.base_rates = totals[self.claims] / self.row_counts
        self.filter_counts = self._count_filters(self.options.max_predicates)
        self.max_predicates = len(self.filter_counts) - 1

    @property
    def possible(self) -> int:
        """How many sentences the space holds."""
        if self.targets:
            return sum(self.filter_counts[1:]) * len(self.summarizers) * len(self.quantifiers)
        # A summarizer on a filter's own column is no sentence, so each pair is a longer filter
        # with one of its predicates singled out.
        counts = self._count_filters(self.max_predicates + 1)
        pairs = sum(length * count for length, count in enumerate(counts) if length > 1)
        return pairs * len(self.quantifiers)

    def conditions(self, sentence: Sentence) -> tuple[Condition, Condition]:
        """Return a sentence's filter and summarizer by name."""
        predicates = tuple(self.predicates[number] for number in sentence.filter)
        return Compound("and", predicates), self.summarizers[sentence.summarizer]

    def middling(self, condition: Condition) -> int:
        """Count a condition's terms that lie between others, as "medium" does."""
        return sum(self.table.is_middling(predicate) for predicate in condition.predicates())

    def padded(self, filters: Sequence[Filter]) -> Indices:
        """Return filters as the array that kernels take."""
        width = max(WIDTH, self.max_predicates)
        padding = (EVERY_ROW,) * width
        return np.array([(one + padding)[:width] for one in filters], np.int32).reshape(-1, width)

    def additions(self, base: Filter) -> list[int]:
        """Return the predicates whose column `base` does not use yet."""
        taken = (self.column_of[:, None] == self.column_of[[EVERY_ROW, *base]]).any(axis=1)
        return np.flatnonzero(~taken).tolist()

    def extensions(self, base: Filter) -> list[Filter]:
        """Return the filters that add one predicate to `base`."""
        return [extended(base, extra) for extra in self.additions(base)]

    def _row_order(self) -> np.ndarray:
        """Sort the rows by the target, which leaves most of its terms zero in any block of them."""
        if not self.targets:
            return np.arange(len(self.table))
        return self.table.column(self.targets[0]).cells.argsort(kind="stable")

    def _number_predicates(self) -> None:
        table = self.table
        found = [predicate for name in self.columns for predicate in self._supported(name)]
        used = dict.fromkeys(predicate.column for predicate in found)
        self.left_out |= {name: "no common value" for name in self.columns if name not in used}
        self.columns = list(used)
        gapped = [name for name in self.columns if not table.column(name).known.all()]

        self.predicates: list[Condition] = [EVERYTHING, *found]
        self.lines = self._lines(len(self.predicates) + len(gapped))
        for line, predicate in zip(self.lines, self.predicates, strict=False):
            line[: len(table)] = table.membership(predicate)[self.order]
        known_lines = {name: len(self.predicates) + offset for offset, name in enumerate(gapped)}
        for name, line in known_lines.items():
            self.lines[line, : len(table)] = table.column(name).known[self.order]
        positions = {name: position for position, name in enumerate(self.columns)}
        self.column_of = np.array([-1, *(positions[p.column] for p in found)])
        lines = [EVERY_ROW, *(known_lines.get(p.column, EVERY_ROW) for p in found)]
        self.known = np.array(lines, np.int32)

    def _number_summarizers(self) -> None:
        table = self.table
        if not self.targets:
            self._check_summarizers(len(self.predicates) - 1)
            self.summarizers, self.outcomes = self.predicates[1:], self.lines
            self.claims = np.arange(1, len(self.predicates), dtype=np.int32)
            self.measured, self.topic_of = self.known[1:], self.column_of[1:]
            return
        choices = [
            [Predicate(name, label) for label in table.column(name).variable.terms]
            for name in self.targets
        ]
        self._check_summarizers(math.prod(map(len, choices)))
        self.summarizers = [Compound("and", predicates) for predicates in product(*choices)]
        count = len(self.summarizers)
        self.outcomes = self._lines(count + 1)
        known = self.outcomes[0, : len(table)] = table.known(self.summarizers[0])[self.order]
        for line, summarizer in zip(self.outcomes[1:], self.summarizers, strict=True):
            line[: len(table)] = table.membership(summarizer)[self.order] * known
        self.claims = np.arange(1, count + 1, dtype=np.int32)
        self.measured, self.topic_of = np.zeros(count, np.int32), np.full(count, len(self.columns))

    def _supported(self, name: str) -> Iterator[Predicate]:
        column = self.table.column(name)
        for label, term in column.variable.terms.items():
            if column.membership(term).sum() >= FEWEST_ROWS:
                yield Predicate(name, label)

    def _lines(self, count: int) -> Lines:
        if count * len(self.table) > MOST_MEMBERSHIPS:
            raise InputError(
                f"{len(self.table):,} rows and {count:,} terms make more than "
                f"{MOST_MEMBERSHIPS:,} memberships. Sample the rows, or ignore some columns."
            )
        return zero_lines(count, len(self.table))

    def _check_summarizers(self, count: int) -> None:
        if count > MOST_SUMMARIZERS:
            raise InputError(
                f"There are {count:,} terms to summarise, and the limit is {MOST_SUMMARIZERS:,}. "
                "Name one target, or ignore some columns."
            )

    def _count_filters(self, longest: int) -> list[int]:
        """Count filters by length: the coefficients of Π (1 + terms · x) over the columns."""
        counts = [1] + [0] * min(longest, len(self.columns))
        for terms in np.bincount(self.column_of[1:]).tolist():
            for length in range(len(counts) - 1, 0, -1):
                counts[length] += terms * counts[length - 1]
        return counts
