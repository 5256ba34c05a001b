"""Whether a sentence is more than chance, given how many sentences could have been found.

References
----------
J. Cohen (1988). Statistical Power Analysis for the Behavioral Sciences, chapter 6: the effect h.
G. I. Webb (2007). Discovering significant patterns. Machine Learning 68: correcting for the whole
search space, and testing a rule against each of its generalisations.
B. R. Moulton (1986). Random group effects and the precision of regression estimates. Journal of
Econometrics 32.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from deap_metric.kernels.fuzzy.evidence import evidence
from deap_metric.kernels.fuzzy.sentences import EVERY_ROW, Indices, zero_lines
from deap_metric.summaries.search.groups import intraclass_correlation
from deap_metric.summaries.search.serial import serial_inflation
from deap_metric.summaries.search.space import Sentence, SentenceSpace
from deap_metric.summaries.vocabulary.terms import Floats

# A useless predicate could be added to any true sentence, so its test is corrected for this many.
_TRUE_SENTENCES = 10
_NOTABLE_INFLATION = 1.5
# A column names the groups if it has a category for nearly each.
_NAMED_SHARE = 0.9


class Confirmation:
    """Tests sentences of `space` so that noise yields any with probability `alpha` at most.

    The correction is Bonferroni's over all possible sentences, not those scored, for a search
    chooses what it scores. Filters of k predicates share ``alpha / 2**k``, so that the many long
    ones cost the few short ones little power.

    A copy of a row is no new observation, so the tests leave it out. Twins that arise by chance
    among few possible rows are observations, and stay.

    Under given conditions, the tests see each membership less what is usual for its row.

    Attributes
    ----------
    groups : ndarray
        The group of each row that the search reads, or no entries.
    """

    def __init__(self, space: SentenceSpace) -> None:
        self.space, alpha = space, space.options.alpha
        self._outcomes = space.outcomes
        if space.expected is not None:
            self._outcomes = space.outcomes - space.expected
            self._outcomes[1:] += np.outer(space.base_rates, space.outcomes[0])
        if not space.originals.all():
            self._outcomes = self._outcomes.copy()
            self._outcomes[:, np.flatnonzero(~space.originals[space.order])] = 0
        self.groups = space.groups[space.order] if space.grouping else space.groups
        self.group_count = int(self.groups.max(initial=-1)) + 1
        self._correlations = np.zeros(len(space.outcomes))
        if self.group_count:
            for line, known_line in zip(
                space.summarizer_lines, space.summarizer_known, strict=True
            ):
                known = self._outcomes[known_line, : len(self.groups)] > 0
                outcome = self._outcomes[line, : len(self.groups)][known]
                self._correlations[line] = intraclass_correlation(outcome, self.groups[known])
        self._inflation = serial_inflation(space, self._outcomes)
        self._names_a_group = self._group_names()
        # Residuals spread more under some conditions than others, as a risk does near 50%. With
        # each row as a group of its own, the sandwich estimate allows for that.
        self._ungrouped = np.arange(len(space.order) if space.table.given else 0, dtype=np.int32)

        summarizers = max(1, len(space.summarizers))
        # Tests by filter length. The further factor of 2 is for the two directions.
        self._tests = np.array(
            [2.0 ** (k + 1) * count * summarizers for k, count in enumerate(space.filter_counts)]
        )
        overall = -ndtri(alpha / self._tests)
        each = -ndtri(alpha / (_TRUE_SENTENCES * len(space.predicates) * summarizers))
        self._critical_z = np.column_stack([overall, np.minimum(overall, each)])

    @property
    def is_serial(self) -> bool:
        """Whether the rows' order takes so much from some test that the reader should know."""
        return bool(self._inflation.max(initial=1) >= _NOTABLE_INFLATION)

    def p_values(
        self, filters: Indices, summarizers: np.ndarray, signs: Floats, *, strict: bool = True
    ) -> Floats:
        """Return each sentence's corrected p-value, or NaN if it is not confirmed.

        Unless `strict`, only the size of each effect is judged, and not its significance.
        """
        space = self.space
        lengths = (filters != EVERY_ROW).sum(axis=1)
        summarizer_lines = np.column_stack(
            [space.summarizer_lines[summarizers], space.summarizer_known[summarizers]]
        )
        thresholds = np.column_stack(
            [self._critical_z[lengths] * strict, space.least_effects[summarizers]]
        )
        inflation, z = self._serial_inflation(filters, summarizers), np.empty(len(filters))
        by_row = self._is_by_row(filters)
        for chosen, groups in ((~by_row, self.groups), (by_row, self._ungrouped)):
            if chosen.any():
                z[chosen] = evidence(
                    space.lines,
                    space.predicate_known,
                    filters[chosen],
                    self._outcomes,
                    summarizer_lines[chosen],
                    signs[chosen],
                    thresholds[chosen],
                    inflation[chosen],
                    groups,
                    self._correlations,
                )
        return np.where(z >= 0, np.minimum(ndtr(-z) * self._tests[lengths], 1), np.nan)

    def is_confounded(self, sentence: Sentence) -> bool:
        """Tell whether a predicate matters only as a proxy for the given columns.

        An effect may be stronger at some conditions than at others. Among the rows of the rest of
        the filter, a column that follows the conditions would then seem to matter. So each
        predicate is tested again, against what is usual among those rows.
        """
        space, rows = self.space, len(self.space.order)
        if space.sample.usual is None or len(sentence.filter) < 2:
            return False
        line, summarizer = space.summarizer_lines[sentence.summarizer], sentence.summarizer
        denies = space.table.vocabulary.quantifiers[space.quantifiers[sentence.quantifier]].denies
        critical_z = self._critical_z[len(sentence.filter), 1] if space.options.confirm else 0.0
        inflation = self._serial_inflation(space.padded([sentence.filter]), np.array([summarizer]))
        (by_row,) = self._is_by_row(space.padded([sentence.filter]))
        thresholds = np.array([[critical_z, critical_z, space.least_effects[summarizer]]])
        for predicate in sentence.filter:
            rest = [
                space.predicate_known[one] if one == predicate else one for one in sentence.filter
            ]
            lines = zero_lines(2, rows)
            lines[0] = self._outcomes[0] * space.lines[rest].prod(axis=0)
            context, outcome = lines[0, :rows], space.outcomes[line, :rows]
            usual = space.sample.usual.mean(outcome, context)
            lines[1, :rows] = outcome - usual + np.average(outcome, weights=context)
            (z,) = evidence(
                space.lines,
                space.predicate_known,
                space.padded([(predicate,)]),
                lines,
                np.array([[1, 0]], np.int32),
                np.array([-1.0 if denies else 1.0]),
                thresholds,
                inflation,
                self._ungrouped if by_row else self.groups,
                self._correlations[[0, line]],
            )
            if z < 0:
                return True
        return False

    def _is_by_row(self, filters: Indices) -> np.ndarray:
        """Tell for each filter whether its tests take no account of groups."""
        return np.logical_or(self._names_a_group[filters].any(axis=1), not self.group_count)

    def _serial_inflation(self, filters: Indices, summarizers: np.ndarray) -> Floats:
        """Return how many times the rows' order widens the variance of each sentence's tests."""
        # A filter changes at least as often from row to row as its steadiest predicate.
        return self._inflation[filters, summarizers[:, None]].max(axis=1)

    def _group_names(self) -> np.ndarray:
        """Tell for each predicate whether it names one of the groups that repeats gave.

        A sentence about "school = North" claims nothing of other schools, so its rows all count.
        """
        space = self.space
        naming = [
            place
            for place, name in enumerate(space.columns)
            if space.grouping == "repeats"
            and name in space.group_columns
            and space.table.column(name).variable.is_categorical
            and space.table.series(name).nunique() >= _NAMED_SHARE * self.group_count
        ]
        return np.isin(space.predicate_columns, naming)
