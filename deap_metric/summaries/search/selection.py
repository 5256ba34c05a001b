"""The fitness of a whole summary, and the greedy choice of its sentences."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Self

import numpy as np
import pandas as pd

from deap_metric.kernels.fuzzy.sentences import NORM_CODES, filter_rows, joint_sums, zero_lines
from deap_metric.parallel import thread_map
from deap_metric.summaries.options import Options
from deap_metric.summaries.search.scoring import Scorer
from deap_metric.summaries.search.space import (
    LEAST_EFFECT,
    Sentence,
    SentenceSpace,
    cohens_h,
    fixed_sample,
)
from deap_metric.summaries.vocabulary.memberships import FuzzyTable
from deap_metric.summaries.vocabulary.terms import Floats

# Filters that overlap this much pick "the same rows".
SAME_ROWS = 0.6
# Overlaps only steer the choice, so a longer table is sampled for them.
_OVERLAP_ROWS = 16_384
_REMEMBERED = 10_000

Review = tuple[list[Sentence], float, float]


class _Candidates:
    """Reportable sentences, as arrays."""

    def __init__(self, fitness: "SummaryFitness", sentences: Sequence[Sentence]) -> None:
        scores = np.array([fitness.scorer.scores[one] for one in sentences]).reshape(-1, 3)
        self.goodness, self.share, self.support = scores.T
        self.filters = fitness.scorer.space.padded([one.filter for one in sentences])
        self.summarizer = np.array([one.summarizer for one in sentences], int)
        self.column = fitness.scorer.space.summarizer_columns[self.summarizer]
        self.base_rate = fitness.scorer.space.base_rates[self.summarizer]


class SummaryFitness:
    """Scores a list of sentences by their goodness and their diversity.

    Goodness is the sentences' mean. Diversity is one minus the mean of each sentence's largest
    overlap with another: the fuzzy Jaccard index of their filters. Both means are over `size`
    places, and a false, unconfirmed or repeated sentence leaves its place empty.
    The options' `diversity` is the weight of diversity, and goodness has the rest.
    """

    def __init__(self, scorer: Scorer) -> None:
        options = scorer.space.options
        self.scorer, self.size, self.diversity = scorer, options.size, options.diversity
        self._reviews: dict[frozenset[Sentence], Review] = {}
        self._lines = lines = scorer.space.lines
        if (count := len(scorer.space.order)) > _OVERLAP_ROWS:
            sample = fixed_sample(count, _OVERLAP_ROWS)
            self._lines = lines.take(sample, axis=1, out=zero_lines(len(lines), _OVERLAP_ROWS))

    @classmethod
    def of(cls, frame: pd.DataFrame, options: Options) -> Self:
        """Prepare a table: its memberships, then its sentences, then their scorer."""
        return cls(Scorer(SentenceSpace(FuzzyTable(frame, options))))

    def __call__(self, individual: Sequence[Sentence]) -> tuple[float]:
        """Return the fitness of one summary, as DEAP expects it."""
        _, goodness, diversity = self.review(individual)
        return ((1 - self.diversity) * goodness + self.diversity * diversity,)

    def batch(self, individuals: Sequence[Sequence[Sentence]]) -> list[tuple[float]]:
        """Return each summary's fitness, scoring all their new sentences in one batch."""
        self.scorer.sentences(gene.filter for individual in individuals for gene in individual)
        return list(map(self, individuals))

    def review(self, individual: Sequence[Sentence]) -> Review:
        """Return the sentences that count, best first, and the goodness and diversity."""
        self.scorer.sentences(gene.filter for gene in individual)
        reportable = frozenset(filter(self.scorer.scores.__contains__, individual))
        if (review := self._reviews.get(reportable)) is None:
            if len(self._reviews) >= _REMEMBERED:
                self._reviews.clear()
            review = self._reviews[reportable] = self._review(reportable)
        return list(review[0]), review[1], review[2]

    def _review(self, reportable: frozenset[Sentence]) -> Review:
        ranked = sorted(reportable, key=lambda one: (-self.scorer.scores[one].goodness, one))
        arrays = _Candidates(self, ranked)
        overlaps, repeats = self._compare(arrays, arrays)
        kept: list[int] = []
        for position, said in enumerate(repeats.tolist()):
            if len(kept) < self.size and not any(said[other] for other in kept):
                kept.append(position)
        distinctness = 1 - _largest_overlaps(overlaps[np.ix_(kept, kept)])
        sums = arrays.goodness[kept].sum(), distinctness.sum()
        return [ranked[i] for i in kept], float(sums[0] / self.size), float(sums[1] / self.size)

    def extend(
        self, chosen: Sequence[Sentence], offered: Iterable[Sentence], count: int
    ) -> list[Sentence]:
        """Add up to `count` of the `offered` to `chosen`, each time the one that gains most.

        All must be reportable, and the chosen must not repeat each other.
        """
        summary, offered = list(chosen), list(offered)
        candidates, present = _Candidates(self, offered), _Candidates(self, summary)
        overlaps, repeats = self._compare(candidates, present)
        free = ~repeats.any(axis=1)
        largest = _largest_overlaps(self._overlaps(present, present)[0])
        for remaining in range(count - 1, -1, -1):
            own = overlaps.max(axis=1, initial=0)
            variety = 1 - own - np.maximum(overlaps - largest, 0).sum(axis=1)
            gains = ((1 - self.diversity) * candidates.goodness + self.diversity * variety) * free
            if gains.max(initial=0) <= 0:
                break
            best = int(gains.argmax())
            summary.append(offered[best])
            if remaining:
                largest = np.append(np.maximum(largest, overlaps[best]), own[best])
                overlap, repeat = self._compare(candidates, _Candidates(self, summary[-1:]))
                overlaps, free = np.hstack([overlaps, overlap]), free & ~repeat[:, 0]
        return summary

    def best(self) -> list[Sentence]:
        """Pick a summary greedily from all the sentences scored so far."""
        offered = sorted(self.scorer.scores)
        # This test costs a regression, so only the sentences that would be picked take it.
        is_confounded = cache(self.scorer.confirmation.is_confounded)
        while True:
            summary = self.extend([], offered, self.size)
            if not (confounded := set(filter(is_confounded, summary))):
                return summary
            offered = [one for one in offered if one not in confounded]

    def alike(self, sentence: Sentence, offered: Sequence[Sentence]) -> list[Sentence]:
        """Return those of `offered` that say the same of much the same rows, the closest first."""
        same = [one for one in offered if one._replace(filter=sentence.filter) == sentence]
        overlaps = self._overlaps(_Candidates(self, same), _Candidates(self, [sentence]))[0][:, 0]
        close = (same[i] for i in np.argsort(-overlaps, kind="stable") if overlaps[i] >= SAME_ROWS)
        return [one for one in close if not set(one.filter) <= set(sentence.filter)]

    def _overlaps(self, first: _Candidates, second: _Candidates) -> tuple[Floats, Floats, Floats]:
        """Return for each pair the Jaccard index, and the part of either that is in the other."""
        lines, scorer = self._lines, self.scorer
        others = zero_lines(len(second.filters) + 1, lines.shape[1])
        filter_rows(lines, second.filters, scorer.norm, others)
        others[-1] = 1
        parts = thread_map(
            lambda filters: joint_sums(lines, filters, scorer.norm, others, NORM_CODES["min"]),
            scorer.batches(first.filters, len(others)),
            scorer.threads,
        )
        sums = np.concatenate(parts)
        both, mine = sums[:, :-1], np.maximum(sums[:, -1:], 1e-9)
        theirs = np.maximum(others[:-1].sum(axis=1), 1e-9)
        return np.minimum(both / (mine + theirs - both), 1), both / mine, both / theirs

    def _compare(self, first: _Candidates, second: _Candidates) -> tuple[Floats, np.ndarray]:
        """Return for each pair of sentences their overlap, and whether one repeats the other."""
        overlaps, first_inside, second_inside = self._overlaps(first, second)
        same_column = first.column[:, None] == second.column
        repeats = same_column & (overlaps >= SAME_ROWS)
        repeats |= same_column & np.where(
            first.goodness[:, None] <= second.goodness,
            _is_implied(first, second, first_inside),
            _is_implied(second, first, second_inside.T).T,
        )
        if not self.scorer.space.targets:
            # "High a has high b" and "low b has low a" tell of one relation.
            repeats |= (self._columns(first)[:, None] == self._columns(second)).all(axis=2)
        return overlaps, repeats

    def _columns(self, sentences: _Candidates) -> np.ndarray:
        columns = self.scorer.space.predicate_columns[sentences.filters]
        return np.sort(np.column_stack([columns, sentences.column]), axis=1)


def _is_implied(weaker: _Candidates, better: _Candidates, inside: Floats) -> np.ndarray:
    """Tell for each pair whether a reader of the better sentence would have guessed the weaker.

    That reader knows the share among the better sentence's rows, and hence among all others.
    What is left must be an effect of its own, or a third of the whole effect.
    """
    share, whole = weaker.share[:, None], cohens_h(weaker.share, weaker.base_rate)[:, None]
    outside = np.maximum(1 - better.support, 1e-9)
    elsewhere = (better.base_rate - better.share * better.support) / outside
    surprise = cohens_h(share, inside * better.share + (1 - inside) * elsewhere) * np.sign(whole)
    return np.where(
        weaker.summarizer[:, None] == better.summarizer,
        surprise < np.minimum(LEAST_EFFECT, np.abs(whole) / 3),
        # Of rows that are mostly high, it goes without saying that few are low.
        (whole < 0) & (better.share > better.base_rate) & (inside >= 0.5),
    )


def _largest_overlaps(overlaps: Floats) -> Floats:
    return (overlaps * (1 - np.eye(len(overlaps)))).max(axis=1, initial=0)
