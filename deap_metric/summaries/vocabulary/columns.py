"""One column of a table, as numbers or as categories, with its terms."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from operator import ge, gt, le, lt
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from deap_metric.checks import look_up
from deap_metric.errors import InputError
from deap_metric.summaries.options import Options
from deap_metric.summaries.vocabulary.conditions import Comparison, Predicate
from deap_metric.summaries.vocabulary.model import Variable
from deap_metric.summaries.vocabulary.partition import categorical_variable, numeric_variable
from deap_metric.summaries.vocabulary.terms import Floats, Term, category_name
from deap_metric.wording import quoted

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")
_ODDITIES = ("mixed", "mixed-integer")
# Beyond this lie only infinity and the numbers that programs write for it.
_LARGEST = 1e300
_CODE_NAME = re.compile(r"(.*[ _.-])?(class|label|code|type|category|cluster)", re.IGNORECASE)
_OPERATORS = {"<": lt, "≤": le, ">": gt, "≥": ge}


class EmptyColumnError(InputError):
    """A column that must be described has no values."""


@dataclass(frozen=True)
class Column:
    """One column's terms and cells.

    Attributes
    ----------
    variable : Variable
    cells : ndarray or pandas.Categorical
        Numbers with NaN where missing, or categories.
    known : ndarray of bool
        Which rows have a value.
    usual : ndarray, optional
        If the column is compared with what is usual under given conditions, that value for each
        row. The cells are then the residuals.
    """

    variable: Variable
    cells: Floats | pd.Categorical
    known: NDArray[np.bool_]
    usual: Floats | None = None

    @property
    def numbers(self) -> np.ndarray:
        """The cells, with categories as their codes."""
        return self.cells.codes if isinstance(self.cells, pd.Categorical) else self.cells

    @cached_property
    def ends(self) -> tuple[float, float]:
        """The least and the greatest of `numbers`."""
        values = self.numbers if self.known.all() else self.numbers[self.known]
        return float(values.min()), float(values.max())

    @property
    def is_continuous(self) -> bool:
        """Whether the column holds more than a few numbers, which its terms would name singly."""
        return not all(term.is_crisp for term in self.variable.terms.values())

    def take(self, rows: np.ndarray) -> Self:
        """Return the rows at these positions, with the same terms."""
        usual = None if self.usual is None else self.usual[rows]
        return replace(self, cells=self.cells[rows], known=self.known[rows], usual=usual)

    def term(self, predicate: Predicate) -> Term:
        """Return the set that a predicate names: a term, a single value or one side of a number.

        For "≠", it is the set that the row must not be in.
        """
        name, terms = predicate.term, self.variable.terms
        if isinstance(predicate, Comparison) and predicate.operator in _OPERATORS:
            return self._side(predicate)
        if name not in terms and self.variable.is_categorical:
            if name in pd.Categorical(self.cells).categories:
                return Term("category", name)
        elif name not in terms and np.isfinite(number := pd.to_numeric(name, errors="coerce")):
            return Term("singleton", float(str(name)) if number else 0)
        return look_up(terms, name, f"{predicate.column} term")

    def membership(self, term: Term) -> Floats:
        """Return each row's membership in `term`."""
        if isinstance(self.cells, pd.Categorical):
            # A missing cell has code -1, which picks the last entry.
            return np.append(term(self.cells.categories), 0.0)[self.cells.codes]
        return term(self.cells)

    def _side(self, comparison: Comparison) -> Term:
        bound, operator = float(str(comparison.term)), comparison.operator
        if isinstance(self.cells, pd.Categorical):
            codes = pd.to_numeric(self.cells.categories, errors="coerce")
            if codes.isna().any():
                raise InputError(
                    f"Column {quoted(comparison.column)} holds text, so it cannot be compared "
                    f'with {comparison.term}. Name a category after "is".'
                )
            # A term needs a category, and no code is spelled as empty text.
            return Term("category", "", *self.cells.categories[_OPERATORS[operator](codes, bound)])
        edge = np.nextafter(bound, {">": np.inf, "<": -np.inf}.get(operator, bound))
        return Term("rising" if operator in ">≥" else "falling", edge, edge)


def read_column(
    series: pd.Series, variable: Variable | None, options: Options, *, codes: bool = False
) -> Column:
    """Return a column under `variable`, or under terms made from its values.

    `codes` says that its numbers stand for categories.
    """
    name, numeric = str(series.name), holds_numbers(series)
    if variable and not variable.is_categorical and not numeric and series.notna().any():
        raise InputError(
            f"Column {quoted(name)} does not hold numbers, but its terms are shapes over numbers. "
            "Fix the column, or give it category terms."
        )
    if numeric and _CODE_NAME.fullmatch(name):
        codes = codes or not (series.dropna() % 1).any()
    cells: Floats | pd.Categorical
    if variable.is_categorical if variable else codes or not numeric:
        positions, distinct = pd.factorize(series)
        cells = pd.Categorical([*map(category_name, distinct), None])[positions]
    else:
        cells = np.ascontiguousarray(series.to_numpy(dtype=float, na_value=np.nan))
        if (unmeasured := np.abs(cells) > _LARGEST).any():
            cells = np.where(unmeasured, np.nan, cells)
    known = ~pd.isna(cells)
    if not known.any():
        raise EmptyColumnError(f"Column {quoted(name)} has no values. Choose another.")
    if isinstance(cells, pd.Categorical):
        return Column(variable or categorical_variable(cells), cells, known)
    variable = variable or numeric_variable(cells, options.terms, gaps=not options.first_release)
    return Column(variable, cells, known)


def holds_numbers(series: pd.Series) -> bool:
    """Tell whether every value of a column is a number."""
    return infer_dtype(series) in _NUMBERS


def simplified(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the frame with durations as seconds, and its names and odd cells as text."""
    plain = frame.set_axis(list(map(str, frame.columns)), axis="columns")
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "m":
            plain.isetitem(position, frame.iloc[:, position].dt.total_seconds())
        elif dtype.kind == "O" and infer_dtype(cells := frame.iloc[:, position]) in _ODDITIES:
            plain.isetitem(position, cells.map(category_name, na_action="ignore"))
    return plain
