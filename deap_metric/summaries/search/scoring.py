"""Scoring sentences in threaded batches, each one once.

One pass over the rows gives a filter's share of every summarizer, and so the truth of every
quantifier. All those sentences count as scored.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from deap_metric.kernels.fuzzy.sentences import EVERY_ROW, NORM_CODES, Indices, joint_sums
from deap_metric.parallel import task_size, thread_count, thread_map
from deap_metric.summaries.search.confirmation import Confirmation, effect
from deap_metric.summaries.search.space import FEWEST_ROWS, Filter, Sentence, SentenceSpace
from deap_metric.summaries.vocabulary.terms import Floats

LEAST_TRUTH = 0.6
# What is left of a sentence's goodness after each further predicate, and after each term such as
# "medium": a reader learns most from short sentences that show a direction.
BREVITY, MIDDLING = 0.7, 0.7

# Reading a membership takes about as long as this many multiply-adds.
_CELL_WORK = 10
_MOST_SUMS = 2**16


class Score(NamedTuple):
    """What the search knows of a sentence that is fit to appear."""

    goodness: float
    share: float
    support: float


class Scorer:
    """Finds which sentences of a space are true, supported and confirmed, and how good they are.

    Attributes
    ----------
    scores : dict of Sentence to Score
        The sentences fit to appear, among those scored so far.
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
        self.norm = NORM_CODES[space.table.words.t_norm]
        self.scores: dict[Sentence, Score] = {}
        self.scored = 0
        self.single_shares = np.tile(space.base_rates, (len(space.predicates), 1))
        self.visited: list[Filter] = []
        self._found: dict[Filter, list[Sentence]] = {}
        self._complete_length = 0
        self._quantifiers = list(space.table.words.quantifiers.values())
        self._predicate_worth = MIDDLING ** np.array(list(map(space.middling, space.predicates)))
        self._summarizer_worth = MIDDLING ** np.array(list(map(space.middling, space.summarizers)))
        self._fewest_rows = np.maximum(FEWEST_ROWS, space.options.min_support * space.row_counts)

    def sentences(self, filters: Iterable[Sequence[int]]) -> list[Sentence]:
        """Return the sentences with these filters that are fit to appear, scoring new filters."""
        wanted = dict.fromkeys(map(tuple, filters))
        new = [one for one in wanted if len(one) > self._complete_length and one not in self._found]
        if new:
            self._score(self.space.padded(sorted(new)))  # Neighbours then share cached lines.
            for one in new:
                self._found.setdefault(one, [])
            self.visited += new
        return [sentence for one in wanted for sentence in self._found.get(one, ())]

    def singles(self) -> list[Sentence]:
        """Return the sentences fit to appear whose filter is one predicate."""
        return self.sentences((number,) for number in range(1, len(self.space.predicates)))

    def score_all(self, longest: int) -> None:
        """Score every filter of up to `longest` predicates, but for those with too few rows.

        No t-norm gains rows by another predicate, so such a filter is never extended.
        """
        self.scores, self._found, self.visited, self.scored = {}, {}, [], 0
        space = self.space
        # Predicates are numbered column by column, so those of later columns form one run.
        later = np.searchsorted(space.column_of, space.column_of, side="right")
        stems, step = space.padded([()]), max(1, 2**19 // len(space.predicates))
        for length in range(longest):
            supported = [stems[:0]]
            for start in range(0, len(stems), step):
                filters = _extended(stems[start : start + step], length, later)
                enough = self._score(filters)
                if length + 1 < longest:
                    supported.append(filters[enough])
            stems = np.concatenate(supported)
        self._complete_length = longest

    def _departures(self, filters: Indices) -> tuple[Floats, Floats, Floats]:
        """Return rows, rows that are the summarizer, and φ, by filter and summarizer.

        φ is the correlation of filter and summarizer. It grows with how far the share is from
        the base rate, and with how many rows that holds for.
        """
        sums = joint_sums(self.space.lines, filters, self.norm, self.space.outcomes, self.norm)
        rows, counts = sums[:, self.space.measured], sums[:, self.space.claims]
        support, base = rows / self.space.row_counts, self.space.base_rates
        spread = support * (1 - support) * base * (1 - base)
        phi = (counts / self.space.row_counts - support * base) / np.sqrt(np.maximum(spread, 1e-12))
        return rows, counts, phi.clip(-1, 1) * (spread > 1e-12)

    def batches(self, filters: Indices) -> list[Indices]:
        """Split filters among the threads."""
        cells = self.space.lines.shape[1] * (len(self.space.outcomes) + 4)
        step = task_size(len(filters), cells * _CELL_WORK, self.threads)
        step = min(step, max(1, _MOST_SUMS // len(self.space.outcomes)))
        return np.split(filters, range(step, len(filters), step))

    def _score(self, filters: Indices) -> np.ndarray:
        """Record the filters' good sentences, and tell which filters have enough rows."""
        supported = [np.empty(0, bool)]
        for enough, count, found in thread_map(self._judge, self.batches(filters), self.threads):
            supported.append(enough)
            self.scored += count
            for sentence, score in found:
                self.scores[sentence] = score
                self._found.setdefault(sentence.filter, []).append(sentence)
        return np.concatenate(supported)

    def _judge(self, filters: Indices) -> tuple[np.ndarray, int, list[tuple[Sentence, Score]]]:
        space = self.space
        rows, counts, phi = self._departures(filters)
        enough = rows >= self._fewest_rows
        shares = counts / np.maximum(rows, 1)
        departs = np.abs(effect(shares, space.base_rates)) >= self.confirmation.least_effects
        allowed = np.ones(rows.shape, bool)
        if not space.targets:
            allowed = (space.column_of[filters][:, :, None] != space.topic_of).all(axis=1)
        alone = filters[:, 1] == EVERY_ROW
        known = (enough & allowed)[alone]
        self.single_shares[filters[alone, 0]] = np.where(known, shares[alone], space.base_rates)
        which, summarizers = np.nonzero(enough & departs & allowed)
        signs = np.sign(phi[which, summarizers])
        tests = filters[which], summarizers, signs
        passed = ~np.isnan(self.confirmation.p_values(*tests, strict=space.options.confirm))
        which, summarizers = at = which[passed], summarizers[passed]
        found = self._quantify(filters[which], summarizers, rows[at], counts[at], phi[at])
        return enough.any(axis=1), int(allowed.sum()) * len(self._quantifiers), found

    def _quantify(
        self, filters: Indices, summarizers: np.ndarray, rows: Floats, counts: Floats, phi: Floats
    ) -> list[tuple[Sentence, Score]]:
        """Pair each confirmed filter and summarizer with the quantifiers that are true of it."""
        found: list[tuple[Sentence, Score]] = []
        lengths = (filters != EVERY_ROW).sum(axis=1)
        interest = np.abs(phi) * BREVITY ** (lengths - 1) * self._summarizer_worth[summarizers]
        interest *= self._predicate_worth[filters].prod(axis=1)
        shares, supports = counts / rows, rows / self.space.row_counts[summarizers]
        for number, quantifier in enumerate(self._quantifiers):
            truth = quantifier(counts, rows)
            # "Few" is news only below the base rate, and the others only above it.
            fits = np.flatnonzero((truth >= LEAST_TRUTH) & ((phi < 0) == quantifier.denies))
            goodness = truth * quantifier.strength * interest
            columns = (filters, lengths, summarizers, goodness, shares, supports)
            for predicates, length, summarizer, *score in zip(
                *(column[fits].tolist() for column in columns), strict=True
            ):
                sentence = Sentence(number, tuple(predicates[:length]), summarizer)
                found.append((sentence, Score(*score)))
        return found


def _extended(stems: Indices, length: int, later: np.ndarray) -> Indices:
    """Return each stem of `length` predicates with each predicate of a later column added."""
    firsts = later[stems[:, max(length - 1, 0)]]
    sizes = len(later) - firsts
    filters = np.repeat(stems, sizes, axis=0)
    filters[:, length] = np.arange(len(filters)) + np.repeat(len(later) - sizes.cumsum(), sizes)
    return filters
