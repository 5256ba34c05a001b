"""Rows in time order, whose neighbours are alike and so count as fewer observations."""

import math
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from deap_metric.io.order import autocorrelations, bartlett_factor
from deap_metric.kernels.fuzzy.sentences import Lines
from deap_metric.summaries.search.space import SentenceSpace
from deap_metric.summaries.vocabulary.columns import Column
from deap_metric.summaries.vocabulary.conditions import Condition
from deap_metric.summaries.vocabulary.terms import Floats

# With this many groups, the sandwich estimate allows for any order within them.
_MANY_GROUPS = 50
# Neighbours are alike if their correlation is this large, and this many standard errors.
_LEAST_CORRELATION, _LEAST_Z = 0.1, 3.0
# Neighbours that are this alike within a block of sorted rows drift, and so do the blocks' means.
_DRIFT = 0.6
_MOST_BLOCKS, _BLOCK_ROWS = 20, 30


def serial_inflation(space: SentenceSpace, outcomes: Lines) -> Floats:
    """Return, by predicate and summarizer, how many times the rows' order widens a test's variance.

    Two unrelated columns that both wander in time seem related. Bartlett's factor allows for that:
    one plus twice the sum, over all lags, of the product of their autocorrelations. It is 1 unless
    both have neighbours that are alike.

    Parameters
    ----------
    space : SentenceSpace
    outcomes : ndarray
        The summarizers' memberships as the tests see them, laid out as `space.outcomes`.
    """
    inflation = np.ones((len(space.predicates), len(space.summarizers)))
    groups = space.groups[space.order] if space.grouping in ("named", "subjects") else None
    if groups is not None and groups.max() + 1 >= _MANY_GROUPS:
        return inflation
    for rows in _time_orders(space):
        rows, same_group = rows[space.originals[space.order[rows]]], None
        if groups is not None:
            rows = rows[np.argsort(groups[rows], kind="stable")]
            same_group = np.diff(groups[rows]) == 0
        if len(rows) >= _BLOCK_ROWS:
            inflation = np.maximum(inflation, _inflation(space, outcomes, rows, same_group))
    return inflation


def _time_orders(space: SentenceSpace) -> Iterator[np.ndarray]:
    """Yield the search's rows as the table lists them, then by its dates or its row numbers."""
    listed = np.argsort(space.order)
    yield listed
    for kind in ("dates", "row numbers"):
        if names := [name for name, why in space.left_out.items() if why == kind]:
            cells = space.table.simplified.iloc[space.order[listed]]
            times = _time_ranks(cells[names[0]])
            order = np.lexsort([times, _series_numbers(cells, times)])
            if (np.diff(order) != 1).any():
                yield listed[order]
            return


def _time_ranks(cells: pd.Series) -> np.ndarray:
    """Rank dates or numbers. Text is read day first if that makes dates of more of it."""
    positions, times = pd.factorize(cells, use_na_sentinel=False)
    if cells.dtype.kind not in "iufM":
        with warnings.catch_warnings(action="ignore"):  # pandas warns of each format it guesses.
            readings = [
                pd.to_datetime(times.astype(str), errors="coerce", dayfirst=day_first, utc=True)
                for day_first in (False, True)
            ]
        times = max(readings, key=lambda dates: dates.notna().sum())
    return pd.Series(times).rank(method="first", na_option="bottom").to_numpy(int)[positions]


def _series_numbers(cells: pd.DataFrame, times: np.ndarray) -> np.ndarray:
    """Tell apart the series of a panel, such as shops: those that have one row for each time."""
    if times.max() < len(times):
        for _, column in cells.items():
            numbers, names = pd.factorize(column)
            long_enough = len(names) * _BLOCK_ROWS <= len(times)
            if long_enough and pd.Index(numbers * len(times) + times).is_unique:
                return numbers
    return np.zeros(len(times), int)


def _inflation(
    space: SentenceSpace, outcomes: Lines, rows: np.ndarray, same_group: np.ndarray | None
) -> Floats:
    """Return Bartlett's factors for the rows in one order."""
    inflation = np.ones((len(space.predicates), len(space.summarizers)))
    names = [*space.targets, *space.table.given, *space.columns]
    keys, blocks = _sorting({name: space.sample.column(name) for name in names}, rows, same_group)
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
                inflation[predicate, summarizer] = bartlett_factor(first, second)

    def on_keys(conditions: list[Condition]) -> list[bool]:
        return [any(one.column in keys for one in whole.predicates()) for whole in conditions]

    # Two columns by which the rows were sorted owe their order to that alone.
    inflation[np.ix_(on_keys(space.predicates), on_keys(space.summarizers))] = 1
    return inflation


def _sorting(
    columns: dict[str, Column], rows: np.ndarray, same_group: np.ndarray | None
) -> tuple[list[str], np.ndarray]:
    """Return the columns by which `rows` are sorted, and number the runs that are alike in them.

    Sorting makes neighbours alike too, but takes nothing from the evidence.
    """
    keys, same_block = [], np.ones(len(rows) - 1, bool) if same_group is None else same_group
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
    return autocorrelations(series)
