"""A table seen through a vocabulary: how far each row meets a condition."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from deap_metric.checks import look_up
from deap_metric.errors import InputError, option
from deap_metric.io.columns import as_columns, find_columns
from deap_metric.io.copies import find_copies
from deap_metric.io.identifiers import find_identifiers
from deap_metric.summaries.options import Names, Options
from deap_metric.summaries.vocabulary.conditions import Condition, Predicate
from deap_metric.summaries.vocabulary.model import Variable, Vocabulary
from deap_metric.summaries.vocabulary.partition import categorical_variable, numeric_variable
from deap_metric.summaries.vocabulary.terms import S_NORMS, T_NORMS, Floats, Term, category_name
from deap_metric.wording import listed

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")
_ODDITIES = ("mixed", "mixed-integer")
# Beyond this lie only infinity and the numbers that programs write for it.
_LARGEST = 1e300
_MOST_CLASSES = 100
_CODE_NAME = re.compile(r"(.*[ _.-])?(class|label|code|type|category|cluster)", re.IGNORECASE)


@dataclass(frozen=True)
class Column:
    """One column's terms and cells: numbers with NaN where missing, or categories."""

    variable: Variable
    cells: Floats | pd.Categorical
    known: NDArray[np.bool_]

    def membership(self, term: Term) -> Floats:
        """Return each row's membership in `term`."""
        if isinstance(self.cells, pd.Categorical):
            # A missing cell has code -1, which picks the last entry.
            return np.append(term(self.cells.categories), 0.0)[self.cells.codes]
        return term(self.cells)


class FuzzyTable:
    """A DataFrame with terms for its columns, each made when it is first needed.

    Parameters
    ----------
    frame : DataFrame
        Of pandas, polars or the like.
    options : Options
        Columns that its vocabulary does not name get terms made from their values.
    """

    def __init__(self, frame: pd.DataFrame, options: Options) -> None:
        vocabulary = options.vocabulary
        if isinstance(frame, str | os.PathLike):
            raise InputError(f"{frame} is a path, not a table. Load it with read_table.")
        frame = pd.DataFrame(as_columns(frame, "The table"))
        if not isinstance(vocabulary, Vocabulary | None):
            raise InputError(f"{vocabulary!r} is not a Vocabulary. Load it with read_vocabulary.")
        self.frame, self._plain = frame, _simplified(frame)
        self.options, self.words = options, vocabulary or Vocabulary()
        self._positions = {name: position for position, name in enumerate(self._plain)}
        if self.words.variables and self.words.variables.keys().isdisjoint(self._positions):
            raise InputError(
                f"The vocabulary describes {listed(self.words.variables)}, and the "
                f"table has no such column. Say which column takes which with {option('assign')}."
            )
        self._categorical = set(self.names(options.categorical))
        self._columns: dict[str, Column] = {}

    def __len__(self) -> int:
        return len(self.frame)

    def names(self, given: Names) -> list[str]:
        """Return the columns that one name or several mean, ``FIRST..LAST`` included."""
        several = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
        return [] if given is None else find_columns(list(self._positions), map(str, several))

    def series(self, name: str) -> pd.Series:
        """Return a column's cells."""
        return self._plain.iloc[:, look_up(self._positions, name, "column")]

    def column(self, name: str) -> Column:
        """Return a column with its terms."""
        if name not in self._columns:
            self._columns[name] = self._read(name)
        return self._columns[name]

    def term(self, predicate: Predicate) -> Term:
        """Return the fuzzy set that a predicate names."""
        terms = self.column(predicate.column).variable.terms
        return look_up(terms, predicate.term, f"{predicate.column} term")

    def is_middling(self, predicate: Predicate) -> bool:
        """Tell whether a predicate's term is a range that holds neither end of its column."""
        term, cells = self.term(predicate), self.column(predicate.column).cells
        if term.shape in ("category", "singleton"):
            return False
        return bool(term([np.nanmin(cells), np.nanmax(cells)]).max() < 0.5)

    def vocabulary(self, names: Iterable[str]) -> Vocabulary:
        """Return the given vocabulary, completed with the terms of the columns in `names`."""
        made = {name: self.column(name).variable for name in names}
        return replace(self.words, variables=made | self.words.variables)

    def describable(self, target: str | None = None) -> tuple[list[str], dict[str, str]]:
        """Return the columns that sentences can use, and why each of the others is left out.

        A `target` that holds classes also exposes names that repeat, each within one class.
        """
        classes = None
        if target is not None and self.series(target).nunique() <= _MOST_CLASSES:
            classes = pd.Series(pd.factorize(self.series(target))[0])
        ignored = set(self.names(self.options.ignore))
        chosen = self._categorical | self.words.variables.keys()
        identifiers = find_identifiers(self._plain, classes)
        usable, reasons = [], {}
        for name in self._positions:
            if name in ignored:
                continue
            if name in identifiers and name not in chosen:
                reasons[name] = identifiers[name]
            elif reason := self._lack(name):
                reasons[name] = reason
            else:
                usable.append(name)
        return usable, reasons

    def originals(self, names: Iterable[str], target: str | None = None) -> NDArray[np.bool_]:
        """Tell which rows are not copies of an earlier row, going by `names` and `target`."""
        rows = np.array([np.zeros(len(self)), *(self.series(x).factorize()[0] for x in names)]).T
        targets = None if target is None else self.series(target).factorize()[0]
        return find_copies(rows, targets) == np.arange(len(self))

    def known(self, condition: Condition) -> NDArray[np.bool_]:
        """Tell which rows have a value in every column of `condition`."""
        masks = (self.column(predicate.column).known for predicate in condition.predicates())
        return reduce(np.logical_and, masks, np.ones(len(self), bool))

    def membership(self, condition: Condition, *, trimmed: bool = False) -> Floats:
        """Return how far each row meets `condition`; `trimmed` cuts the tails off its terms."""
        if isinstance(condition, Predicate):
            term = self.term(condition)
            degrees = self.column(condition.column).membership(term)
            cut = trimmed and term.has_tails
            return degrees * (degrees > self.words.threshold) if cut else degrees
        parts = [self.membership(part, trimmed=trimmed) for part in condition.parts]
        if condition.connective == "and":
            return reduce(T_NORMS[self.words.t_norm], parts) if parts else np.ones(len(self))
        if condition.connective == "or":
            return reduce(S_NORMS[self.words.s_norm], parts)
        quantifier = look_up(self.words.quantifiers, condition.connective, "quantifier")
        # A missing cell would otherwise be evidence that "few of these" hold.
        return quantifier(np.sum(parts, axis=0), len(parts)) * self.known(condition)

    def _holds_codes(self, name: str) -> bool:
        if name in self._categorical:
            return True
        return bool(_CODE_NAME.fullmatch(name)) and not (self.series(name).dropna() % 1).any()

    def _lack(self, name: str) -> str | None:
        try:
            cells = self.column(name).cells[self.column(name).known]
        except _EmptyColumnError:
            return "empty"
        return "one value" if (cells == cells[0]).all() else None

    def _read(self, name: str) -> Column:
        series, variable = self.series(name), self.words.variables.get(name)
        numeric = infer_dtype(series) in _NUMBERS
        if variable and not variable.is_categorical and not numeric and series.notna().any():
            raise InputError(
                f'Column "{name}" does not hold numbers, but its terms are shapes over numbers. '
                "Fix the column, or give it category terms."
            )
        cells: Floats | pd.Categorical
        if variable.is_categorical if variable else not numeric or self._holds_codes(name):
            cells = _categories(series)
        else:
            cells = series.to_numpy(dtype=float, na_value=np.nan)
            if (unmeasured := np.abs(cells) > _LARGEST).any():
                cells = np.where(unmeasured, np.nan, cells)
        known = ~pd.isna(cells)
        if not known.any():
            raise _EmptyColumnError(f'Column "{name}" has no values. Choose another.')
        if isinstance(cells, pd.Categorical):
            return Column(variable or categorical_variable(cells), cells, known)
        return Column(variable or numeric_variable(cells, self.options.terms), cells, known)


class _EmptyColumnError(InputError):
    """A column that must be described has no values."""


def _simplified(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the frame with durations as seconds, and text in place of cells such as lists."""
    plain = frame.set_axis(list(map(str, frame.columns)), axis="columns")
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "m":
            plain.isetitem(position, frame.iloc[:, position].dt.total_seconds())
        elif dtype.kind == "O" and infer_dtype(cells := frame.iloc[:, position]) in _ODDITIES:
            plain.isetitem(position, cells.map(category_name, na_action="ignore"))
    return plain


def _categories(series: pd.Series) -> pd.Categorical:
    codes, distinct = pd.factorize(series)
    return pd.Categorical([*map(category_name, distinct), None])[codes]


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
    return table.vocabulary(table.describable()[0])
