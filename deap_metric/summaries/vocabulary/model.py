"""The words of a summary: each column's terms, the quantifiers, and the fuzzy operators."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deap_metric.checks import look_up
from deap_metric.errors import InputError
from deap_metric.summaries.vocabulary.terms import S_NORMS, T_NORMS, Floats, Term


@dataclass(frozen=True)
class Variable:
    """The terms of one column.

    Parameters
    ----------
    terms : dict of str to Term
        All categories, or all shapes over numbers.
    domain : (float, float), optional
        The range that imprecision (T2) is measured against. By default, that of the data.
    """

    terms: dict[str, Term]
    domain: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if len({term.shape == "category" for term in self.terms.values()}) != 1:
            raise InputError("A variable needs terms: either all categories, or all over numbers.")
        if self.domain is not None and not -np.inf < self.domain[0] <= self.domain[1] < np.inf:
            raise InputError(f"The range {list(self.domain)} is not valid. Give [least, greatest].")

    @property
    def is_categorical(self) -> bool:
        """Whether the terms are categories."""
        return next(iter(self.terms.values())).shape == "category"


@dataclass(frozen=True)
class Quantifier:
    """A word for how many rows.

    Parameters
    ----------
    term : Term
        A fuzzy set over shares from 0 to 1, or over counts of rows if `absolute`.
    absolute : bool
    """

    term: Term
    absolute: bool = False

    def __post_init__(self) -> None:
        if self.term.shape == "category":
            raise InputError("A quantifier is a shape over numbers, not a category.")

    def __call__(self, count: ArrayLike, total: ArrayLike) -> Floats:
        """Return how true it is of `count` rows out of `total`. Of no rows, nothing is true."""
        count, total = np.asarray(count, dtype=float), np.asarray(total, dtype=float)
        with np.errstate(divide="ignore", invalid="ignore"):
            amount = count if self.absolute else np.minimum(count / total, 1)
        return np.where(total > 0, self.term(amount), 0.0)

    @cached_property
    def strength(self) -> float:
        """How much it claims, from 0 to 1: the square root of the share that it is centred on."""
        shares = np.linspace(0, 1, 1001)
        degrees = self.term(shares)
        if self.absolute or not degrees.any():
            return 0.5
        return float(np.sqrt(max(np.average(shares, weights=degrees), 0.01)))

    @cached_property
    def denies(self) -> bool:
        """Whether it says that rows are scarce, as "few" does."""
        return bool(self.term(0.0) > 0.5)


QUANTIFIERS = {
    "few": Quantifier(Term("falling", 0.1, 0.3)),
    "some": Quantifier(Term("trapezoid", 0.0, 0.01, 0.4, 0.5)),
    "about half": Quantifier(Term("trapezoid", 0.35, 0.45, 0.6, 0.7)),
    "most": Quantifier(Term("rising", 0.3, 0.8)),
    "almost all": Quantifier(Term("rising", 0.8, 0.95)),
}


@dataclass(frozen=True)
class Vocabulary:
    """A fuzzy model. Columns that it does not name get terms made from the data.

    Parameters
    ----------
    variables : dict of str to Variable
        By column name.
    quantifiers : dict of str to Quantifier
        By default few, some, about half, most and almost all.
    t_norm : {"min", "prod", "bounded_prod", "drastic_prod"}
        The meaning of "and".
    s_norm : {"max", "sum", "bounded_sum", "drastic_sum"}
        The meaning of "or".
    threshold : float
        What stands for "above 0" in T2 to T4, for bells and sigmoids, which never reach 0.
    skipped : dict of str to str
        For each type of an Xfuzzy file that was not read whole, what was left out and why.
    """

    variables: dict[str, Variable] = field(default_factory=dict)
    quantifiers: dict[str, Quantifier] = field(default_factory=QUANTIFIERS.copy)
    t_norm: str = "min"
    s_norm: str = "max"
    threshold: float = 0.3
    skipped: dict[str, str] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        look_up(T_NORMS, self.t_norm, "t-norm")
        look_up(S_NORMS, self.s_norm, "s-norm")
        if not self.quantifiers:
            raise InputError("The vocabulary has no quantifier. Give at least one.")
        if not (isinstance(self.threshold, float) and 0 < self.threshold < 1):
            raise InputError(f"The threshold is {self.threshold!r}. Give a number between 0 and 1.")

    def updated(
        self, variables: Mapping[str, Variable], quantifiers: Mapping[str, Quantifier], **rest: Any
    ) -> "Vocabulary":
        """Add what a file defines. Its quantifiers replace the defaults, but not the user's own."""
        own = {name: one for name, one in self.quantifiers.items() if one != QUANTIFIERS.get(name)}
        return replace(
            self,
            variables={**self.variables, **variables},
            quantifiers={**own, **quantifiers} if quantifiers else self.quantifiers,
            **rest,
        )

    def assign(self, types: Mapping[str, str]) -> "Vocabulary":
        """Give columns the terms of other variables, such as an Xfuzzy file's types.

        Parameters
        ----------
        types : mapping of column name to variable name
        """
        for name in types.values():
            if name in self.skipped and name not in self.variables:
                raise InputError(f"{self.skipped[name]} Choose another type.")
        given = {column: look_up(self.variables, name, "type") for column, name in types.items()}
        rest = {name: kept for name, kept in self.variables.items() if name not in types.values()}
        return replace(self, variables=rest | given)
