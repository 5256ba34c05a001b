"""Scoring sentences in threaded batches, each one once.

One pass over the rows gives a filter's share of every summarizer, and so the truth of every
quantifier. All those sentences count as scored.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from deap_metric.kernels.fuzzy.sentences import (
    EVERY_ROW,
    NORM_CODES,
    Indices,
    filter_rows,
    joint_sums,
    zero_lines,
)
from deap_metric.parallel import task_size, thread_count, thread_map
from deap_metric.summaries.results.measures import holds, summarizer_measures
from deap_metric.summaries.search.confirmation import Confirmation
from deap_metric.summaries.search.space import (
    FEWEST_ROWS,
    Filter,
    Sentence,
    SentenceSpace,
    cohens_h,
)
from deap_metric.summaries.vocabulary.terms import Floats

LEAST_TRUTH = 0.6
# At the least effect, 57.5% of rows are higher than usual, and "most" is this true of them.
_LEAST_RELATIVE_TRUTH = 0.55
# What is left of a sentence's goodness after each further predicate, and after each term such as
# "medium": a reader learns most from short sentences that show a direction.
BREVITY, MIDDLE_TERM = 0.7, 0.7

# Reading a membership takes about as long as this many multiply-adds.
_CELL_WORK = 10
_MOST_SUMS = 2**16
# With more summarizers than this, it pays to count a filter's rows before scoring it.
_MANY_SUMMARIZERS = 16
_FILTERS_AT_ONCE = 2**19


def never() -> bool:
    """Stand for `should_stop` in a search that runs to its end."""
    return False


class Score(NamedTuple):
    """What the search knows of a reportable sentence: one that is true, supported and confirmed."""

    goodness: float
    share: float
    support: float


class Scorer:
    """Finds which sentences of a space are true, supported and confirmed, and how good they are.

    Attributes
    ----------
    scores : dict of Sentence to Score
        The reportable sentences among those scored so far.
    scored : int
        How many sentences have been scored.
    visited : list of Filter
        The filters that `sentences` has scored.
    single_shares : ndarray
        Each summarizer's share under each predicate alone; until that is scored, its base rate.
    """

    def __init__(self, space: SentenceSpace) -> None:
        self.space, self.confirmation = space, Confirmation(space)
        self.threads = thread_count(space.options.n_jobs)
        self.norm = NORM_CODES[space.table.vocabulary.t_norm]
        self.scores: dict[Sentence, Score] = {}
        self.scored = 0
        self.single_shares = np.tile(space.base_rates, (len(space.predicates), 1))
        self.visited: list[Filter] = []
        self._found: dict[Filter, list[Sentence]] = {}
        self._complete_length = 0
        self._quantifiers = list(space.table.vocabulary.quantifiers.values())
        self._predicate_worth = MIDDLE_TERM ** np.array(
            list(map(space.middle_terms, space.predicates))
        )
        self._summarizer_worth = MIDDLE_TERM ** np.array(
            list(map(space.middle_terms, space.summarizers))
        )
        self._relative = len(space.targets) == 1 and space.table.is_relative(space.outcome)
        self._total = _Total(space) if space.options.rank_by == "total" else None
        self._fewest_rows = np.maximum(FEWEST_ROWS, space.options.min_support * space.row_counts)

    def sentences(self, filters: Iterable[Sequence[int]]) -> list[Sentence]:
        """Return the reportable sentences with these filters, scoring new filters."""
        wanted = dict.fromkeys(map(tuple, filters))
        new = [one for one in wanted if len(one) > self._complete_length and one not in self._found]
        if new:
            self._score(self.space.padded(sorted(new)))  # Neighbours then share cached lines.
            for one in new:
                self._found.setdefault(one, [])
            self.visited += new
        return [sentence for one in wanted for sentence in self._found.get(one, ())]

    def singles(self) -> list[Sentence]:
        """Return the reportable sentences whose filter is one predicate."""
        return self.sentences((number,) for number in range(1, len(self.space.predicates)))

    def score_all(
        self, longest: int, work: float = math.inf, should_stop: Callable[[], bool] = never
    ) -> int:
        """Score every filter of one predicate, of two, and so on up to `longest`.

        No t-norm gains rows by another predicate, so a filter with too few is never extended, and
        a predicate with too few is never added.

        Returns
        -------
        int
            The length up to which all are scored. It is less than `longest` if the next length
            would pass `work` cells in all, or once `should_stop` returns True.
        """
        self.scores, self._found, self.visited, self.scored = {}, {}, [], 0
        self._complete_length = 0
        parents, additions = self.space.padded([()]), np.arange(1, len(self.space.predicates))
        for length in range(longest):
            for filters in self._extended(parents, length, additions) if work < math.inf else ():
                work -= self.work(len(filters), len(self._with_rows(filters)))
                if length and work < 0:
                    return length
            supported = [parents[:0]]
            for filters in self._extended(parents, length, additions):
                enough = self._score(filters, should_stop)
                if should_stop():
                    return length
                if length + 1 < longest:
                    supported.append(enough)
            parents, self._complete_length = np.concatenate(supported), length + 1
            additions = additions if length else parents[:, 0].astype(np.intp)
        return longest

    def work(self, counted: int, scored: int) -> int:
        """Return the cells read to count the rows of some filters, and to score some of those.

        A filter's overhead outside the kernels is counted as 500 more rows.
        """
        return (len(self.space.order) + 500) * (4 * counted + len(self.space.outcomes) * scored)

    def _extended(self, parents: Indices, length: int, additions: np.ndarray) -> Iterator[Indices]:
        """Yield, in blocks, each filter of `parents` with each addition from a later column."""
        # Predicates are numbered column by column, so those of later columns form one run.
        columns, step = (
            self.space.predicate_columns,
            max(1, _FILTERS_AT_ONCE // max(1, len(additions))),
        )
        for start in range(0, len(parents), step):
            block = parents[start : start + step]
            last = columns[block[:, max(length - 1, 0)]]
            sizes = len(additions) - np.searchsorted(columns[additions], last, side="right")
            filters = np.repeat(block, sizes, axis=0)
            places = np.arange(len(filters)) + np.repeat(len(additions) - sizes.cumsum(), sizes)
            filters[:, length] = additions[places]
            yield filters

    def _with_rows(self, filters: Indices) -> Indices:
        """Drop filters with too few rows, where finding them is much quicker than scoring them."""
        lines = self.space.lines
        if len(self.space.outcomes) <= _MANY_SUMMARIZERS:
            return filters
        counts = thread_map(
            lambda part: joint_sums(lines, part, self.norm, lines[:1], self.norm)[:, 0],
            self.batches(filters, 1),
            self.threads,
        )
        return filters[np.concatenate(counts) >= self._fewest_rows.min(initial=math.inf)]

    def batches(self, filters: Indices, sums: int) -> list[Indices]:
        """Split among the threads filters that take `sums` sums each."""
        cells = self.space.lines.shape[1] * (sums + 4)
        step = task_size(len(filters), cells * _CELL_WORK, self.threads)
        step = min(step, max(1, _MOST_SUMS // sums))
        return np.split(filters, range(step, len(filters), step))

    def _score(self, filters: Indices, should_stop: Callable[[], bool] = never) -> Indices:
        """Record the filters' good sentences, and return the filters that have enough rows."""
        batches = self.batches(self._with_rows(filters), len(self.space.outcomes))
        judged = thread_map(
            lambda batch: self._judge(batch[:0] if should_stop() else batch), batches, self.threads
        )
        for _, count, found in judged:
            self.scored += count
            for sentence, score in found:
                self.scores[sentence] = score
                self._found.setdefault(sentence.filter, []).append(sentence)
        return np.concatenate([supported for supported, _, _ in judged])

    def _effects(self, filters: Indices) -> tuple[Floats, Floats, Floats, Floats]:
        """Return, by filter and summarizer: rows, those that are the summarizer, h and φ.

        Cohen's h is how far the share is from the base rate, or from what is usual under given
        conditions. φ, the correlation of filter and summarizer, grows with that distance and with
        how many rows it holds for.
        """
        space = self.space
        sums = joint_sums(space.lines, filters, self.norm, space.outcomes, self.norm)
        rows, counts = sums[:, space.summarizer_known], sums[:, space.summarizer_lines]
        support, base = rows / space.row_counts, space.base_rates
        usual = base
        if space.expected is not None:
            sums = joint_sums(space.lines, filters, self.norm, space.expected, NORM_CODES["prod"])
            usual = sums[:, space.summarizer_lines] / np.maximum(rows, 1)
        spread = support * (1 - support) * base * (1 - base)
        phi = (counts / space.row_counts - support * usual) / np.sqrt(np.maximum(spread, 1e-12))
        h = cohens_h(counts / np.maximum(rows, 1), usual)
        return rows, counts, h, phi.clip(-1, 1) * (spread > 1e-12)

    def _judge(self, filters: Indices) -> tuple[Indices, int, list[tuple[Sentence, Score]]]:
        """Return the filters with enough rows, the count of sentences, and the reportable ones."""
        space = self.space
        rows, counts, h, phi = self._effects(filters)
        enough = rows >= self._fewest_rows
        allowed = np.ones(rows.shape, bool)
        if not space.targets:
            allowed = (
                space.predicate_columns[filters][:, :, None] != space.summarizer_columns
            ).all(axis=1)
        alone = filters[:, 1] == EVERY_ROW
        shares = counts[alone] / np.maximum(rows[alone], 1)
        known = (enough & allowed)[alone]
        self.single_shares[filters[alone, 0]] = np.where(known, shares, space.base_rates)
        which, summarizers = np.nonzero(enough & allowed & (np.abs(h) >= space.least_effects))
        signs = np.sign(phi[which, summarizers])
        p_values = self.confirmation.p_values(
            filters[which], summarizers, signs, strict=space.options.confirm
        )
        passed = ~np.isnan(p_values)
        which, summarizers = which[passed], summarizers[passed]
        at = which, summarizers
        found = self._quantify(filters[which], summarizers, rows[at], counts[at], phi[at])
        return filters[enough.any(axis=1)], int(allowed.sum()) * len(self._quantifiers), found

    def _quantify(
        self, filters: Indices, summarizers: np.ndarray, rows: Floats, counts: Floats, phi: Floats
    ) -> list[tuple[Sentence, Score]]:
        """Pair each confirmed filter and summarizer with the quantifiers that are true of it."""
        found: list[tuple[Sentence, Score]] = []
        if not len(filters):
            return found
        lengths = (filters != EVERY_ROW).sum(axis=1)
        interest = np.abs(phi) * BREVITY ** (lengths - 1) * self._summarizer_worth[summarizers]
        interest *= self._predicate_worth[filters].prod(axis=1)
        shares, supports = counts / rows, rows / self.space.row_counts[summarizers]
        others = self._total.without_truth(filters, summarizers, self.norm) if self._total else 0
        least_truth = _LEAST_RELATIVE_TRUTH if self._relative else LEAST_TRUTH
        for number, quantifier in enumerate(self._quantifiers):
            # Half of any rows are higher than usual, so that "about half" of them are is no news.
            if self._relative and not quantifier.absolute and quantifier(1, 2) >= least_truth:
                continue
            truth = quantifier(counts, rows)
            # "Few" is news only below the base rate, and the others only above it.
            fits = np.flatnonzero((truth >= least_truth) & ((phi < 0) == quantifier.denies))
            goodness = truth * quantifier.strength * interest
            if self._total:
                goodness = self.space.options.weights[0] * truth + others
            columns = (filters, lengths, summarizers, goodness, shares, supports)
            for predicates, length, summarizer, *score in zip(
                *(column[fits].tolist() for column in columns), strict=True
            ):
                sentence = Sentence(number, tuple(predicates[:length]), summarizer)
                found.append((sentence, Score(*score)))
        return found


class _Total:
    """The weighted sum of T2 to T5 for many sentences at once, as `measure` defines them."""

    def __init__(self, space: SentenceSpace) -> None:
        self._space, sample, rows = space, space.sample, len(space.order)
        fixed = [summarizer_measures(space.table, one) for one in space.summarizers]
        self._imprecision, self._unrelated, self._length = np.reshape(fixed, (-1, 3)).T
        self._holds = np.array([holds(sample, one) for one in space.summarizers])
        self._lines = zero_lines(len(space.predicates), rows)
        for line, predicate in zip(self._lines, space.predicates, strict=True):
            line[:rows] = sample.membership(predicate, "trimmed")

    def without_truth(self, filters: Indices, summarizers: np.ndarray, norm: int) -> Floats:
        """Return each sentence's total, less its part for T1."""
        space, rows = self._space, len(self._space.order)
        inside, covering = zero_lines(1, rows), np.empty(len(filters))
        for place, summarizer in enumerate(summarizers):
            filter_rows(self._lines, filters[place : place + 1], norm, inside)
            selected = (inside[0] * space.outcomes[space.summarizer_known[summarizer]] > 0)[:rows]
            matches = np.count_nonzero(selected & self._holds[summarizer])
            covering[place] = matches / (np.count_nonzero(selected) or 1)
        appropriateness = np.abs(self._unrelated[summarizers] - covering)
        others = (
            self._imprecision[summarizers],
            covering,
            appropriateness,
            self._length[summarizers],
        )
        return np.dot(space.options.weights[1:], others)
