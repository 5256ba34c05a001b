"""The statistical tests of a study. scipy gives every distribution, and Friedman's test.

References
----------
Nadeau and Bengio (2003). Inference for the generalization error.
Holm (1979). A simple sequentially rejective multiple test procedure.
Demšar (2006). Statistical comparisons of classifiers over multiple data sets.
Vargha and Delaney (2000). A critique and improvement of the CL common language effect size.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from deap_metric.errors import InputError
from deap_metric.io.table import Table
from deap_metric.metric.comparison.intervals import Estimate
from deap_metric.metric.comparison.results import Comparison

ALPHA = 0.05
_FEWEST_DRAWS = 5


class PairedTest(NamedTuple):
    """A mean difference, its 95% interval, and the two-sided p-value of its being zero."""

    difference: float
    low: float
    high: float
    p: float

    @classmethod
    def of(cls, estimate: Estimate) -> Self:
        """Apply the t test. One observation, which has no degrees of freedom, shows nothing."""
        mean, error, freedom = estimate
        if freedom < 1:
            return cls(mean, -math.inf, math.inf, 1.0)
        p = 2 * stats.t.sf(abs(mean) / error, freedom) if error else mean == 0
        return cls(mean, *estimate.interval, float(p))


def held_out_difference(runs: Sequence[Comparison], method: str, against: str) -> Estimate:
    """Estimate how much better `method` predicts new rows, from one table's run for each seed.

    As in `compare`, both the rows and the folds give an estimate, and the less sure one stands.
    But seeds that draw new rows are independent, so five or more of them are the test.
    """
    over_seeds = Estimate.over_folds([run[method].score - run[against].score for run in runs], 0)
    holdout, tables = runs[0].holdout, [run.holdout.table for run in runs]
    may_be_draws = len(runs) >= _FEWEST_DRAWS and not holdout.has_test_set
    if may_be_draws and all(map(_is_new_draw, tables, tables[1:])):
        return over_seeds
    # Every seed meets the same test rows, so the rows' error is added to that of the seeds.
    blocks = np.mean([run[method].jackknife - run[against].jackknife for run in runs], axis=0)
    over_rows = Estimate.over_blocks(over_seeds.mean, blocks).with_error_of(over_seeds)

    # A fold that several seeds share is one observation, as more seeds are not more rows.
    by_fold = defaultdict(list)
    for run in runs:
        folds = zip(run.holdout.splits, run[method].folds, run[against].folds, strict=True)
        for split, ours, theirs in folds:
            rows = id(run.holdout.table), np.sort(split.test).tobytes()
            by_fold[rows].append(ours.score - theirs.score)
    changes = list(map(np.mean, by_fold.values()))
    if len(holdout.splits) == 1 or not np.isfinite(changes).all():
        return over_rows
    over_folds = Estimate.over_folds(changes, holdout.test_to_train)._replace(mean=over_seeds.mean)
    return max(over_rows, over_folds, key=lambda estimate: estimate.interval[1])


def _is_new_draw(first: Table, second: Table) -> bool:
    """Tell a new sample from the same rows again, even resampled, jittered or with more columns."""
    if first.schema.categorical or np.array_equal(first.labels, second.labels):
        return False
    return not np.isin(second.numbers, first.numbers).any()


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Adjust p-values for being looked at together, by Holm's step-down rule."""
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)]


def effect_sizes(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, float]:
    """Compare two methods' runs by Cohen's d, and by Vargha and Delaney's A.

    d is the difference in standard deviations of a run, and NaN if runs do not vary. A is the
    chance that a run of ours beats one of theirs, with a tie counting half.
    """
    varies = np.ptp(ours) + np.ptp(theirs) > 0
    spread = math.sqrt((ours.var(ddof=1) + theirs.var(ddof=1)) / 2) if varies else math.nan
    wins = np.sign(ours[:, None] - theirs).mean()
    return float(ours.mean() - theirs.mean()) / spread, float(wins + 1) / 2


@dataclass(frozen=True, eq=False)
class Ranking:
    """The methods' order over several tables.

    Attributes
    ----------
    ranks : pandas.Series
        Each method's mean rank, the best first. 1 is best, and tied methods share their ranks.
    p : float
        Friedman's test of all methods being alike; for two methods, the sign test.
    critical_difference : float
        By Nemenyi's test, two mean ranks differ at the 5% level if they are this far apart.
    """

    ranks: pd.Series
    p: float
    critical_difference: float

    @classmethod
    def of(cls, scores: pd.DataFrame) -> Self:
        """Rank scores that have a row for each table and a column for each method."""
        tables, methods = scores.shape
        if min(tables, methods) < 2:
            raise InputError("Ranks need at least two tables and two methods. Study more of them.")
        # Equal scores that were summed in another order must still tie.
        ranks = scores.round(12).rank(axis=1, ascending=False)
        decided = ranks[ranks.nunique(axis=1) > 1]
        if decided.empty:
            p = 1.0
        elif methods == 2:
            p = stats.binomtest(int((decided.iloc[:, 0] == 1).sum()), len(decided)).pvalue
        else:
            p = stats.friedmanchisquare(*ranks.to_numpy().T).pvalue
        q = stats.studentized_range.ppf(1 - ALPHA, methods, np.inf) / math.sqrt(2)
        critical = q * math.sqrt(methods * (methods + 1) / (6 * tables))
        return cls(ranks.mean().sort_values(kind="stable"), float(p), float(critical))

    @property
    def alike(self) -> list[list[str]]:
        """The longest runs of methods, in order of rank, that the tests cannot tell apart."""
        reach = self.critical_difference if self.p < ALPHA else math.inf
        ends = np.searchsorted(self.ranks, self.ranks + reach)
        return [
            list(self.ranks.index[start:end])
            for start, end in enumerate(ends)
            if end - start > 1 and (start == 0 or end > ends[start - 1])
        ]

    def __str__(self) -> str:
        test = "The sign test" if len(self.ranks) == 2 else "Friedman's test"
        if self.p >= ALPHA:
            return f"{test} finds no order among the methods over these tables (p = {self.p:.2g})."
        return (
            f"{test} finds that the methods differ (p = {self.p:.2g}). Mean ranks differ if they "
            f"are {self.critical_difference:.2f} apart, by Nemenyi's test."
        )
