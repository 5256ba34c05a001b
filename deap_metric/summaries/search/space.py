"""The sentences that a search may form, numbered so that kernels can score them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deap_metric.errors import InputError, option
from deap_metric.kernels.fuzzy.sentences import EVERY_ROW, WIDTH, Indices, Lines, zero_lines
from deap_metric.summaries.search.groups import find_group_columns, group_numbers
from deap_metric.summaries.vocabulary.conditions import Compound, Condition, Predicate, as_outcome
from deap_metric.summaries.vocabulary.memberships import FuzzyTable
from deap_metric.summaries.vocabulary.terms import Floats

MOST_SUMMARIZERS = 2_000
MOST_MEMBERSHIPS = 1_000_000_000
FEWEST_ROWS = 5
# Cohen's "small" effect: from 33% to 43%, or from 2% to 6%. Large tables confirm far less.
LEAST_EFFECT = 0.2
# The given conditions explain the large differences, so a smaller one that remains is of interest.
_LEAST_EFFECT_GIVEN = 0.15
# A sample is large enough if the least effect, in the least filter, has this z-score.
_SAMPLE_Z = 6
# A column that the given ones explain this well is one of them under another name.
_FOLLOWS = 0.9
# Groups are looked for among this many rows at most.
_GROUPING_ROWS = 65_536

Filter = tuple[int, ...]
"""Numbers of predicates, ascending, each on another column."""


def cohens_h(share: Floats, other: Floats) -> Floats:
    """Return Cohen's h, a difference of shares that weighs the same near 0, 0.5 and 1."""
    return 2 * (np.arcsin(np.sqrt(share.clip(0, 1))) - np.arcsin(np.sqrt(other.clip(0, 1))))


def extended(base: Filter, extra: int) -> Filter:
    """Return a filter with one more predicate."""
    return tuple(sorted((*base, extra)))


def fixed_sample(rows: int, count: int) -> np.ndarray:
    """Return the positions of up to `count` of the rows: the same ones in every run, in order."""
    if count >= rows:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, count, replace=False))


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
    order : ndarray
        The table's rows that the search reads: all of them, or a sample of a very long table.
    sample : FuzzyTable
        Those rows, in that order.
    lines, outcomes : ndarray
        Their memberships in the predicates and in the summarizers.
    expected : ndarray or None
        Laid out as `outcomes`: the memberships that are usual under the given conditions.
    groups : ndarray
        The group of each of the table's rows, or no entries if they are independent.
    group_columns : list of str
        The columns in which a group's rows agree.
    grouping : {"named", "subjects", "repeats", None}
        Where those come from: the options, a column of subjects, or the values themselves.
    originals : ndarray of bool
        Which of the table's rows are not copies of an earlier one.
    predicate_known, summarizer_known : ndarray
        For each predicate and each summarizer, the line of the rows that have its cells.
    summarizer_lines, row_counts, base_rates : ndarray
        For each summarizer: its line, how many rows have its cells, and its share of them.
    least_effects : ndarray
        For each summarizer, the smallest change of share that is reported.
    predicate_columns, summarizer_columns : ndarray
        The position in `columns` of each predicate's and each summarizer's column.
    filter_counts : list of int
        How many filters there are of 0, 1, 2, ... predicates.
    """

    def __init__(self, table: FuzzyTable) -> None:
        self.table, self.options = table, table.options
        self.outcome = as_outcome(list(map(str, table.frame.columns)), self.options.target)
        self.targets = list(dict.fromkeys(one.column for one in self.outcome.predicates()))
        if table.given and not self.targets:
            raise InputError(f"{option('given')} needs a {option('target')}. Name one.")
        self._choose_columns()
        self._choose_groups()
        table.compare_with_usual(self.outcome, self.groups)
        self._leave_out_followers()
        self.quantifiers = list(table.vocabulary.quantifiers)
        self._read_rows(self._sample_size(LEAST_EFFECT))
        # Only now are the rare outcomes known, which need more rows than the others.
        usable = self.row_counts / len(self.order) * self.originals.mean()
        least = (self.least_effects * np.sqrt(usable)).min(initial=LEAST_EFFECT)
        if (rows := self._sample_size(least)) > 1.1 * len(self.order):
            self._read_rows(rows)
        self._keep_supported_columns()
        self.expected = self._expected() if table.usual else None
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

    def middle_terms(self, condition: Condition) -> int:
        """Count a condition's terms that lie between others, as "medium" does."""
        return sum(self.table.is_middle_term(predicate) for predicate in condition.predicates())

    def padded(self, filters: Sequence[Filter]) -> Indices:
        """Return filters as the array that kernels take."""
        width = max(WIDTH, self.max_predicates)
        padding = (EVERY_ROW,) * width
        return np.array([(one + padding)[:width] for one in filters], np.int32).reshape(-1, width)

    def additions(self, base: Filter) -> list[int]:
        """Return the predicates whose column `base` does not use yet."""
        taken = (self.predicate_columns[:, None] == self.predicate_columns[[EVERY_ROW, *base]]).any(
            axis=1
        )
        return np.flatnonzero(~taken).tolist()

    def extensions(self, base: Filter) -> list[Filter]:
        """Return the filters that add one predicate to `base`."""
        return [extended(base, extra) for extra in self.additions(base)]

    def _choose_columns(self) -> None:
        """Find the columns that filters may use, and the rows that are copies."""
        table, fixed = self.table, self.targets + self.table.given
        usable, left_out = table.describable(next(iter(self.targets), None))
        self.left_out = {name: why for name, why in left_out.items() if name not in fixed}
        self.columns = [name for name in usable if name not in fixed]
        self.originals = table.originals(self.columns + fixed[1:], *fixed[:1])

    def _choose_groups(self) -> None:
        """Take the groups that were named, or else any that the table shows."""
        table = self.table
        self.grouping: str | None = "named"
        given = self.options.groups
        names = [] if given is False else table.names(given)
        if not (names or given is False or self.options.first_release):
            self.grouping = "subjects"
            names = [name for name, why in self.left_out.items() if why == "subjects"][:1]
            if not names:
                rows = np.flatnonzero(self.originals)
                rows = rows[fixed_sample(len(rows), _GROUPING_ROWS)]
                self.grouping = "repeats"
                names = find_group_columns(table, self.columns + table.given, rows)
        self.grouping = self.grouping if names else None
        self.group_columns, self.groups = names, group_numbers(table, names)

    def _leave_out_followers(self) -> None:
        """Leave out the columns that the given ones all but determine."""
        table = self.table
        for name in self.columns:
            if table.usual and table.usual.explained(table.column(name)) > _FOLLOWS:
                self.left_out[name] = "follows what is given"
        self.columns = [name for name in self.columns if name not in self.left_out]

    def _keep_supported_columns(self) -> None:
        """Leave out the columns that gave no predicate, and number the others."""
        names = [one.column for predicate in self.predicates for one in predicate.predicates()]
        used = dict.fromkeys(names)
        self.left_out |= {name: "no common value" for name in self.columns if name not in used}
        self.columns = list(used)
        places = {name: place for place, name in enumerate(self.columns)}
        self.predicate_columns = np.array([-1, *map(places.get, names)])
        target = np.full(len(self.summarizers), len(self.columns))
        self.summarizer_columns = target if self.targets else self.predicate_columns[1:]

    def _sample_size(self, least_effect: float) -> int:
        """Return how many rows confirm any sentence that is large enough to report."""
        options, information = self.options, least_effect**2 * self.options.min_support
        # "About 50 rows" is true of a sample or of the table, never of both.
        counts_rows = any(one.absolute for one in self.table.vocabulary.quantifiers.values())
        if options.method != "auto" or options.first_release or counts_rows or not information:
            return len(self.table)
        ample = math.ceil(_SAMPLE_Z**2 / information)
        return ample if 2 * ample <= len(self.table) else len(self.table)

    def _read_rows(self, count: int) -> None:
        """Take the memberships of `count` rows."""
        order = fixed_sample(len(self.table), count)
        if self.targets:
            # Sorted by the target, most of its terms are zero in any block of rows.
            order = order[self.table.column(self.targets[0]).cells[order].argsort(kind="stable")]
        self.order, self.sample = order, self.table.take(order)
        self._number_predicates()
        self._number_summarizers()
        totals = self.outcomes.sum(axis=1, dtype=float)
        self.row_counts = np.maximum(totals[self.summarizer_known], 1)
        self.base_rates = base = totals[self.summarizer_lines] / self.row_counts
        # For a rare outcome, twice the base rate is a large enough effect.
        doubling = np.where(base < 0.5, cohens_h(2 * base, base), np.inf)
        least = _LEAST_EFFECT_GIVEN if self.table.given else LEAST_EFFECT
        self.least_effects = np.minimum(least, doubling)

    def _number_predicates(self) -> None:
        sample, rows = self.sample, len(self.order)
        offered = [
            Predicate(name, label)
            for name in self.columns
            for label in sample.column(name).variable.terms
        ]
        incomplete = [name for name in self.columns if not sample.column(name).known.all()]
        lines, found = self._lines(1 + len(offered) + len(incomplete)), list[Predicate]()
        lines[EVERY_ROW, :rows] = 1
        for predicate in offered:
            if (degrees := sample.membership(predicate)).sum() >= FEWEST_ROWS:
                found.append(predicate)
                lines[len(found), :rows] = degrees
        incomplete = list(dict.fromkeys(one.column for one in found if one.column in incomplete))
        known_lines = {name: line for line, name in enumerate(incomplete, len(found) + 1)}
        for name, line in known_lines.items():
            lines[line, :rows] = sample.column(name).known
        self.lines = lines[: 1 + len(found) + len(incomplete)]
        self.predicates: list[Condition] = [Compound("and", ()), *found]
        known = [EVERY_ROW, *(known_lines.get(one.column, EVERY_ROW) for one in found)]
        self.predicate_known = np.array(known, np.int32)

    def _number_summarizers(self) -> None:
        sample, rows = self.sample, len(self.order)
        if not self.targets:
            self._check_summarizers(len(self.predicates) - 1)
            self.summarizers, self.outcomes = self.predicates[1:], self.lines
            self.summarizer_known = self.predicate_known[1:]
        else:
            count, summarizers = sample.fillings(self.outcome)
            self._check_summarizers(count)
            self.summarizers, self.outcomes = list(summarizers), self._lines(count + 1)
            known = self.outcomes[0, :rows] = sample.known(self.outcome)
            for line, summarizer in zip(self.outcomes[1:], self.summarizers, strict=True):
                line[:rows] = sample.membership(summarizer) * known
            self.summarizer_known = np.zeros(count, np.int32)
        self.summarizer_lines = np.arange(1, len(self.summarizers) + 1, dtype=np.int32)

    def _expected(self) -> Lines:
        assert self.sample.usual is not None
        expected, rows = self._lines(len(self.outcomes)), len(self.order)
        known = self.outcomes[0, :rows]
        for line in self.summarizer_lines if known.any() else ():
            expected[line, :rows] = (
                self.sample.usual.mean(self.outcomes[line, :rows], known) * known
            )
        return expected

    def _lines(self, count: int) -> Lines:
        if count * len(self.order) > MOST_MEMBERSHIPS:
            raise InputError(
                f"{len(self.order):,} rows and {count:,} terms make more than "
                f"{MOST_MEMBERSHIPS:,} memberships. Sample the rows, or ignore some columns."
            )
        return zero_lines(count, len(self.order))

    def _check_summarizers(self, count: int) -> None:
        if count > MOST_SUMMARIZERS:
            raise InputError(
                f"There are {count:,} terms to summarise, and the limit is {MOST_SUMMARIZERS:,}. "
                "Name one target, or ignore some columns."
            )

    def _count_filters(self, longest: int) -> list[int]:
        """Count filters by length: the coefficients of Π (1 + terms · x) over the columns."""
        counts = [1] + [0] * min(longest, len(self.columns))
        for terms in np.bincount(self.predicate_columns[1:]).tolist():
            for length in range(len(counts) - 1, 0, -1):
                counts[length] += terms * counts[length - 1]
        return counts
