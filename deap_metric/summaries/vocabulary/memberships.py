"""A table seen through a vocabulary: how far each row meets a condition."""

import copy
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import product
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deap_metric.checks import look_up
from deap_metric.errors import InputError, located, option
from deap_metric.io.columns import as_columns, declared_categories, find_columns
from deap_metric.io.copies import find_copies
from deap_metric.io.identifiers import SORTED_SERIALS, find_identifiers
from deap_metric.io.rounding import find_roundings, made_equal
from deap_metric.summaries.options import Names, Options
from deap_metric.summaries.vocabulary.columns import (
    Column,
    EmptyColumnError,
    holds_numbers,
    read_column,
    simplified,
)
from deap_metric.summaries.vocabulary.conditions import (
    EVERYTHING,
    Comparison,
    Condition,
    Predicate,
    as_condition,
    as_texts,
    open_terms,
)
from deap_metric.summaries.vocabulary.model import Vocabulary
from deap_metric.summaries.vocabulary.terms import S_NORMS, T_NORMS, Floats, Term
from deap_metric.summaries.vocabulary.usual import RESIDUAL_TERMS, Usual
from deap_metric.wording import listed

Reading = Literal["fuzzy", "trimmed", "plain"]
"""Terms as they are; without their endless tails; or as ranges, which a row is in or is not."""

_MOST_CLASSES = 100
# The measures of one sentence read the same few predicates several times.
_REMEMBERED_CELLS, _REMEMBERED_PREDICATES = 16_000_000, 32


class FuzzyTable:
    """A DataFrame with terms for its columns, each made when it is first needed.

    Parameters
    ----------
    frame : DataFrame
        Of pandas, polars or the like.
    options : Options
        Columns that its vocabulary does not name get terms made from their values.

    Attributes
    ----------
    frame : pandas.DataFrame
        The rows that meet `where` and have a value in every `given` column.
    simplified : pandas.DataFrame
        The same, with durations as seconds and names as text.
    positions : ndarray
        Where those rows stand in the whole table.
    whole, lacking : int
        How many rows the whole table has, and how many were left out for lack of a given value.
    vocabulary : Vocabulary
    where : Condition
    given : list of str
    usual : Usual or None
        Regressions on the given columns, once `compare_with_usual` has made them.
    """

    def __init__(self, frame: pd.DataFrame, options: Options) -> None:
        if isinstance(frame, str | os.PathLike):
            raise InputError(f"{frame} is a path, not a table. Load it with read_table.")
        self.options, self.vocabulary = options, options.vocabulary or Vocabulary()
        if not isinstance(self.vocabulary, Vocabulary):
            raise InputError(
                f"{self.vocabulary!r} is not a Vocabulary. Load it with read_vocabulary."
            )
        self.frame = pd.DataFrame(as_columns(frame, "The table"))
        self.whole, self.positions = len(self.frame), np.arange(len(self.frame))
        self.simplified = simplified(self.frame)
        self._places = {name: place for place, name in enumerate(self.simplified.columns)}
        if self.vocabulary.variables and self.vocabulary.variables.keys().isdisjoint(self._places):
            raise InputError(
                f"The vocabulary describes {listed(self.vocabulary.variables)}, and the "
                f"table has no such column. Say which column takes which with {option('assign')}."
            )
        self._categorical = set(self.names(options.categorical))
        self._columns: dict[str, Column] = {}
        self._degrees: dict[Predicate, Floats] = {}
        self.names(options.labels)
        self.where, self.given = as_condition(options.where), self.names(options.given)
        self.lacking = 0
        if self.where != EVERYTHING or self.given:
            self._restrict()
        self.usual: Usual | None = None

    def __len__(self) -> int:
        return len(self.positions)

    def names(self, given: Names) -> list[str]:
        """Return the columns that one name or several mean, ``FIRST..LAST`` included."""
        return find_columns(list(self._places), as_texts(given))

    def series(self, name: str) -> pd.Series:
        """Return a column's cells."""
        return self.simplified.iloc[:, look_up(self._places, name, "column")]

    def column(self, name: str) -> Column:
        """Return a column with its terms."""
        if name not in self._columns:
            variable, codes = self.vocabulary.variables.get(name), name in self._categorical
            self._columns[name] = read_column(
                self.series(name), variable, self.options, codes=codes
            )
        return self._columns[name]

    def term(self, predicate: Predicate) -> Term:
        """Return the fuzzy set that a predicate names."""
        return self.column(predicate.column).term(predicate)

    def take(self, rows: np.ndarray) -> Self:
        """Return the rows at these positions, in the columns read so far and under their terms."""
        taken = copy.copy(self)
        taken._columns = {name: column.take(rows) for name, column in self._columns.items()}
        taken._places, taken._degrees, taken.positions = {}, {}, self.positions[rows]
        taken.usual = self.usual and self.usual.take(rows)
        return taken

    def compare_with_usual(self, summarizer: Condition, groups: np.ndarray | None = None) -> None:
        """Fit what is usual under the given columns, if there are any.

        Each numeric column that `summarizer` leaves open gets the terms "lower" and "higher".
        `groups` holds each row's group, if rows are not independent.
        """
        if not self.given:
            return
        self.usual = Usual({name: self.column(name) for name in self.given}, groups)
        for predicate in summarizer.predicates():
            if predicate.column in self.given:
                raise InputError(
                    f"Column {listed([predicate.column])} is given, so it cannot be described too. "
                    f"Leave it out of {option('given')}."
                )
            column = self.column(predicate.column)
            is_open = predicate.term is None or predicate.term in RESIDUAL_TERMS.terms
            if column.usual is not None:
                continue
            self.usual.refine(column)
            if is_open and column.is_continuous:
                self._columns[predicate.column] = self.usual.residuals(column)

    def is_relative(self, condition: Condition) -> bool:
        """Tell whether a condition compares a column with its usual value."""
        return any(self.column(one.column).usual is not None for one in condition.predicates())

    def is_middle_term(self, predicate: Predicate) -> bool:
        """Tell whether a predicate's term is a range that holds neither end of its column."""
        term = self.term(predicate)
        return not term.is_crisp and bool(term(self.column(predicate.column).ends).max() < 0.5)

    def fillings(self, condition: Condition) -> tuple[int, Iterator[Condition]]:
        """Return in how many ways a condition's open terms can be filled in, and those ways."""
        unfilled = (one for one in condition.predicates() if one.term is None)
        choices = [self.column(one.column).variable.terms for one in unfilled]
        return math.prod(map(len, choices)), map(condition.filled, map(iter, product(*choices)))

    def vocabulary_for(self, names: Iterable[str]) -> Vocabulary:
        """Return the given vocabulary, completed with the terms of the columns in `names`."""
        columns = {name: self.column(name) for name in names}
        made = {name: column.variable for name, column in columns.items() if column.usual is None}
        return replace(self.vocabulary, variables=made | self.vocabulary.variables)

    def identifiers(self, target: str | None = None) -> dict[str, str]:
        """Return what each column of names, dates or row numbers holds, unless it was asked for.

        A `target` that holds classes also exposes names that repeat, each within one class.
        """
        classes = None
        if target is not None:
            cells = self.series(target)
            # The first rows settle a target of numbers without a pass over all of them.
            if cells.head(1_000).nunique() <= _MOST_CLASSES and cells.nunique() <= _MOST_CLASSES:
                classes = pd.factorize(cells, use_na_sentinel=False)[0]
        chosen = self._categorical | self.vocabulary.variables.keys() | set(self.given)
        found = find_identifiers(self.simplified, classes, declared_categories(self.simplified))
        # A sentence about such numbers is true of the table, whatever they are.
        chosen |= {name for name, kind in found.items() if kind == SORTED_SERIALS}
        return {name: kind for name, kind in found.items() if name not in chosen}

    def describable(self, target: str | None = None) -> tuple[list[str], dict[str, str]]:
        """Return the columns that sentences can use, and why each of the others is left out."""
        ignored, identifiers = set(self.names(self.options.ignore)), self.identifiers(target)
        usable, reasons = [], {}
        for name in self._places:
            if name in ignored:
                continue
            if name in identifiers:
                reasons[name] = identifiers[name]
            elif reason := self._why_unusable(name):
                reasons[name] = reason
            else:
                usable.append(name)
        return usable, reasons

    def originals(self, names: Iterable[str], target: str | None = None) -> NDArray[np.bool_]:
        """Tell which rows are not copies of an earlier row, going by `names` and `target`."""
        columns = [self._numbers(name) for name in names] or [np.zeros(len(self))]
        rows = np.array(columns, float).T
        targets = np.zeros(len(self)) if target is None else self._numbers(target)
        rows, targets = made_equal(rows, targets, find_roundings(rows))
        # Copies agree in any mixture of the columns. If no rows do, a costlier search is spared.
        mixture = np.zeros(len(self))
        with np.errstate(all="ignore"):
            for place, column in enumerate(rows.T, 2):
                mixture += np.where(np.isnan(column), 0, column) * math.log(place + 0.5)
            if (np.diff(np.sort(mixture)) > 0).all():
                return np.ones(len(self), bool)
        return find_copies(rows, targets) == np.arange(len(self))

    def known(self, condition: Condition) -> NDArray[np.bool_]:
        """Tell which rows have a value in every column of `condition`."""
        masks = (self.column(predicate.column).known for predicate in condition.predicates())
        return reduce(np.logical_and, masks, np.ones(len(self), bool))

    def membership(self, condition: Condition, reading: Reading = "fuzzy") -> np.ndarray:
        """Return how far each row meets `condition`: from 0 to 1, or plainly as true or false."""
        if isinstance(condition, Predicate):
            degrees = self._predicate_degrees(condition)
            if reading == "trimmed" and self.term(condition).has_tails:
                return degrees * (degrees > self.vocabulary.threshold)
            return degrees >= 0.5 if reading == "plain" else degrees
        parts = [self.membership(part, reading) for part in condition.parts]
        plain = reading == "plain"
        if not parts:
            return np.ones(len(self), bool if plain else float)
        if condition.connective == "and":
            return reduce(T_NORMS["min" if plain else self.vocabulary.t_norm], parts)
        if condition.connective == "or":
            return reduce(S_NORMS["max" if plain else self.vocabulary.s_norm], parts)
        quantifier = look_up(self.vocabulary.quantifiers, condition.connective, "quantifier")
        # A missing cell would otherwise be evidence that "few of these" hold.
        degrees = quantifier(np.sum(parts, axis=0), len(parts)) * self.known(condition)
        return degrees >= 0.5 if plain else degrees

    def _predicate_degrees(self, predicate: Predicate) -> Floats:
        if (degrees := self._degrees.pop(predicate, None)) is None:
            column = self.column(predicate.column)
            degrees = column.membership(column.term(predicate))
            if isinstance(predicate, Comparison) and predicate.operator == "≠":
                degrees = column.known - degrees
        if len(self._degrees) > min(_REMEMBERED_CELLS // len(self), _REMEMBERED_PREDICATES):
            del self._degrees[next(iter(self._degrees))]
        self._degrees[predicate] = degrees
        return degrees

    def _restrict(self) -> None:
        """Keep the rows that meet `where` and have the given values. Terms are made from those."""
        with located(f"{option('where')}: "):
            if any(predicate.term is None for predicate in self.where.predicates()):
                raise InputError('it restricts the rows, so name a term in place of "?".')
            chosen = self.membership(self.where, "plain")
            if not chosen.any():
                raise InputError("no row meets this condition. Loosen it.")
        complete = chosen & self.known(open_terms(self.given))
        if not complete.any():
            raise InputError(f"No row has a value in all of {listed(self.given)}. Give fewer.")
        # "High" must mean in the sentences what it meant when it picked the rows.
        self.vocabulary = self.vocabulary_for(
            one.column
            for one in self.where.predicates()
            if one.term in self.column(one.column).variable.terms
        )
        self.lacking, self.positions = int((chosen & ~complete).sum()), np.flatnonzero(complete)
        self.frame, self.simplified = self.frame[complete], self.simplified[complete]
        self._columns, self._degrees = {}, {}

    def _numbers(self, name: str) -> np.ndarray:
        """Return a column as numbers that are equal where its cells are, making no terms for it."""
        if name in self._columns and self._columns[name].usual is None:
            return self._columns[name].numbers
        series = self.series(name)
        if holds_numbers(series):
            return series.to_numpy(dtype=float, na_value=np.nan)
        return pd.factorize(series)[0]

    def _why_unusable(self, name: str) -> str | None:
        try:
            least, greatest = self.column(name).ends
        except EmptyColumnError:
            return "empty"
        return "one value" if least == greatest else None


def make_vocabulary(
    frame: pd.DataFrame, terms: int = Options.terms, *, categorical: Names = None
) -> Vocabulary:
    """Make the default terms of a table's columns, to look at, edit or save.

    Parameters
    ----------
    frame : DataFrame
        Columns of names, dates or row numbers, and those with one value, get no terms.
    terms : int, default 3
        How many terms a numeric column gets, from 2 to 7.
    categorical : name or names, optional
        Numeric columns whose values are codes.
    """
    table = FuzzyTable(frame, Options(terms=terms, categorical=categorical))
    return table.vocabulary_for(table.describable()[0])
