"""Rows that are not independent observations: those of one group, and neighbours in time.

A test that took them as independent would count the same evidence many times, and confirm chance.

References
----------
M. S. Bartlett (1935). Some aspects of the time-correlation problem in regard to tests of
significance. Journal of the Royal Statistical Society 98: the variance of a correlation between
two series.
"""

import math

import numpy as np
import pandas as pd
from scipy import fft

from deap_metric.errors import InputError
from deap_metric.io.copies import find_twins
from deap_metric.kernels.fuzzy.sentences import Indices, Lines
from deap_metric.summaries.search.space import SentenceSpace
from deap_metric.summaries.vocabulary.columns import Column
from deap_metric.summaries.vocabulary.conditions import Condition
from deap_metric.summaries.vocabulary.terms import Floats

# With a smaller share of repeats than this, taking them as independent changes no test.
_LEAST_REPEATS = 0.1
_MANY_VALUES = 30
# Neighbours are alike if their correlation is this large, and this many standard errors.
_LEAST_CORRELATION, _LEAST_Z = 0.1, 3.0
# Neighbours that are this alike within a block of sorted rows drift, and so do the blocks' means.
_DRIFT = 0.6
_MOST_BLOCKS, _BLOCK_ROWS = 20, 30


def repeated_columns(space: SentenceSpace) -> list[str]:
    """Return the columns in which rows repeat each other, as a steel's tests do in its alloy.

    There are none if few rows repeat, or if they do so by chance or by design.
    """
    if not space.targets or space.options.first_release:
        return []
    sample, originals = space.sample, space.originals[space.order]
    # A column with a new value in almost every row is a reading, and would hide the repeats.
    counts = {name: len(np.unique(sample.column(name).numbers)) for name in space.columns}
    names = [name for name in counts if counts[name] <= (1 - _LEAST_REPEATS) * originals.sum()]
    if len(names) < 2:
        return []
    twins = find_twins(np.array([sample.column(name).numbers for name in names], float).T)
    firsts = twins == np.arange(len(twins))
    distinct = int(firsts.sum())
    # A designed experiment tries most combinations of its settings, and its replicates all count.
    is_design = 2 * distinct >= math.prod(counts[name] for name in names)
    if is_design or (originals & ~firsts).mean() < _LEAST_REPEATS:
        return []
    # Chance does not pair up the values of two columns that each have many.
    if sum(counts[name] >= max(_MANY_VALUES, distinct / 2) for name in names) >= 2:
        return names
    return names if (originals & ~sample.originals(names)).mean() >= _LEAST_REPEATS else []


def group_numbers(space: SentenceSpace, names: list[str]) -> Indices:
    """Return the group of each row that the search reads, or no entries for no columns."""
    if not names:
        return np.empty(0, np.int32)
    keys = pd.DataFrame({name: space.table.series(name).to_numpy() for name in names})
    # Rows that lack a key form one group, which errs on the side of caution.
    numbers = keys.groupby(names, dropna=False, sort=False).ngroup().to_numpy(np.int32)
    if numbers.max() == 0:
        raise InputError(f"All rows are in one group by {', '.join(names)}. Choose other groups.")
    return numbers[space.order]


def within_correlation(outcome: np.ndarray, groups: Indices) -> float:
    """Return the share of an outcome's variance that lies between groups."""
    sizes = np.bincount(groups)
    freedom = len(outcome) - np.count_nonzero(sizes)
    if freedom == 0 or outcome.var() == 0:
        return 0.0
    means = np.bincount(groups, outcome) / np.maximum(sizes, 1)
    within = np.sum((outcome - means[groups]) ** 2) / freedom
    return max(0.0, float(1 - within / outcome.var()))


def serial_inflation(space: SentenceSpace, outcomes: Lines, groups: Indices) -> Floats:
    """Return, by predicate and summarizer, how many times the rows' order widens a test's variance.

    Two unrelated columns that both wander in time seem related. Bartlett's factor allows for that:
    one plus twice the sum, over all lags, of the product of their autocorrelations. It is 1 unless
    both have neighbours that are alike.

    Parameters
    ----------
    space : SentenceSpace
    outcomes : ndarray
        The summarizers' memberships as the tests see them, laid out as `space.outcomes`.
    groups : ndarray
        Each row's group, or no entries. A group counts here by its first row.
    """
    inflation = np.ones((len(space.predicates), len(space.summarizers)))
    if space.groups:  # The groups are then the independent observations, in whatever order.
        return inflation
    rows = np.argsort(space.order)
    rows = rows[space.originals[space.order[rows]]]
    if len(groups):
        rows = rows[np.sort(np.unique(groups[rows], return_index=True)[1])]
    if len(rows) < _BLOCK_ROWS:
        return inflation
    names = [*space.targets, *space.table.given, *space.columns]
    keys, blocks = _sorting({name: space.sample.column(name) for name in names}, rows)
    if 2 * blocks[-1] >= len(rows):  # Sorting alone explains the order, as in a full design.
        return inflation

    def serial(lines: Lines, numbers: np.ndarray, known: np.ndarray) -> dict[int, Floats]:
        found = (
            _autocorrelations(lines[number, rows], lines[known_line, rows] > 0, blocks)
            for number, known_line in zip(numbers, known, strict=True)
        )
        return {place: lags for place, lags in enumerate(found) if len(lags)}

    if of_summarizers := serial(outcomes, space.summarizer_lines, space.summarizer_known):
        predicates = np.arange(len(space.predicates))
        for predicate, first in serial(space.lines, predicates, space.predicate_known).items():
            for summarizer, second in of_summarizers.items():
                lags = min(len(first), len(second))
                inflation[predicate, summarizer] += 2 * first[:lags] @ second[:lags]

    def on_keys(conditions: list[Condition]) -> list[bool]:
        return [any(one.column in keys for one in whole.predicates()) for whole in conditions]

    # Two columns by which the rows were sorted owe their order to that alone.
    inflation[np.ix_(on_keys(space.predicates), on_keys(space.summarizers))] = 1
    return inflation


def _sorting(columns: dict[str, Column], rows: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Return the columns by which `rows` are sorted, and number the runs that are alike in them.

    Sorting makes neighbours alike too, but takes nothing from the evidence.
    """
    keys, same_block = [], np.ones(len(rows) - 1, bool)
    while found := [name for name in columns if _is_sorted(columns[name], rows, same_block)]:
        keys += found
        values, block_rows = _values(columns[found[0]], rows), len(rows) / (1 + np.sum(~same_block))
        if len(np.unique(values)) > _MOST_BLOCKS:
            pieces = int(np.clip(block_rows // _BLOCK_ROWS, 1, _MOST_BLOCKS))
            edges = np.quantile(values, np.arange(1, pieces) / pieces)
            same_block &= np.diff(np.searchsorted(edges, values)) == 0
            break
        same_block &= np.diff(values) == 0
    return keys, np.concatenate([[0], np.cumsum(~same_block)])


def _is_sorted(column: Column, rows: np.ndarray, same_block: np.ndarray) -> bool:
    """Tell whether a column varies within the blocks, and is sorted within each."""
    # Its first rows rule out almost any column, without a pass over a long table.
    for count in (10 * _BLOCK_ROWS, len(rows)):
        steps = np.diff(_values(column, rows[:count]))[same_block[: count - 1]]
        if (steps > 0).any() and (steps < 0).any():
            return False
    return bool(steps.any())


def _values(column: Column, rows: np.ndarray) -> np.ndarray:
    """Return numbers that rise or fall if the rows are sorted: for categories, in order of use."""
    if column.variable.is_categorical:
        return pd.factorize(column.numbers[rows])[0]
    return pd.Series(column.numbers[rows]).ffill().bfill().fillna(0).to_numpy()


def _autocorrelations(values: np.ndarray, known: np.ndarray, blocks: np.ndarray) -> Floats:
    """Return a series' correlations with itself 1, 2, ... rows on, for as long as they are above 0.

    There are none if neighbours are no more alike than sorting or chance makes them.
    """
    values, weights = values.astype(float), known.astype(float)
    means = np.bincount(blocks, values * weights) / np.maximum(np.bincount(blocks, weights), 1)
    series = (values - means[blocks]) * weights
    # A column by which the rows are sorted may not vary within a block at all.
    squares = series @ series
    neighbours = series[1:] @ series[:-1] / squares if squares > 1e-6 else 1.0
    if neighbours < max(_LEAST_CORRELATION, _LEAST_Z / math.sqrt(len(series))):
        return np.empty(0)
    if neighbours > _DRIFT:
        series = (values - values @ weights / max(weights.sum(), 1)) * weights
    if not series.any():
        return np.empty(0)
    length = fft.next_fast_len(2 * len(series), real=True)
    covariances = fft.irfft(np.abs(fft.rfft(series, length)) ** 2, length)[: len(series)]
    return covariances[1 : np.argmax(covariances <= 0)] / covariances[0]
