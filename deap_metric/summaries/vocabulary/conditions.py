"""Filters and summarizers: predicates joined by "and", by "or" or under a quantifier."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import lark

from deap_metric.errors import InputError
from deap_metric.io.columns import find_columns
from deap_metric.summaries.options import Names
from deap_metric.summaries.vocabulary.terms import category_name

_GRAMMAR = r"""
?start: either
?either: both (_OR both)*
?both: part (_AND part)*
?part: name _IS term -> predicate
     | name _IS "?" -> predicate
     | name _DIFFERS term -> difference
     | name BOUND -> comparison
     | name _OF "(" either ("," either)* ")" -> quantified
     | "(" either ")"
name: WORD+ | QUOTED
term: TERM_WORD+ | QUOTED

_OR.2: /or(?![^\s(])/i
_AND.2: /and(?![^\s(])/i
_OF.2: /of(?=\s*\()/i
_IS.2: /is(?![^\s?])|==?/i
_DIFFERS.2: /!=|≠/
// A sign is a comparison only before a number that ends the predicate, so "age>50 is yes" works.
BOUND.2: /([<>]=?|[≤≥])\s*[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?(?=\s*($|[),]|(and|or)\b))/i
WORD: /[^\s(),="'?]((?![<>≤≥≠]|!=)[^\s(),="'?])*/
TERM_WORD: /[^\s(),="'?]+/
QUOTED: /"[^"]*"|'[^']*'/
%ignore /\s+/
"""
_MOST_BRACKETS = 100
_SIGNS_OF_A_CONDITION = re.compile(r"\sis\s|[<>=≤≥≠]", re.IGNORECASE)


@dataclass(frozen=True)
class Predicate:
    """A column and one of its terms; the term is None while it is still to be found."""

    column: str
    term: str | None

    def predicates(self) -> Iterator["Predicate"]:
        """Yield the predicate itself."""
        yield self

    def filled(self, terms: Iterator[str]) -> "Predicate":
        """Take the next of `terms` if the term is open."""
        return self if self.term is not None else replace(self, term=next(terms))


@dataclass(frozen=True)
class Comparison(Predicate):
    """A column compared by <, ≤, > or ≥ with the number in `term`, or by ≠ with any term."""

    operator: str


@dataclass(frozen=True)
class Compound:
    """Conditions joined by `connective`: "and", "or", or the name of a quantifier."""

    connective: str
    parts: tuple["Condition", ...]

    def predicates(self) -> Iterator[Predicate]:
        """Yield every predicate, from left to right."""
        for part in self.parts:
            yield from part.predicates()

    def filled(self, terms: Iterator[str]) -> "Compound":
        """Give each open term the next of `terms`."""
        return replace(self, parts=tuple(part.filled(terms) for part in self.parts))


Condition = Predicate | Compound
ConditionLike = Condition | Mapping[str, Any] | str | None

EVERYTHING = Compound("and", ())


def as_condition(given: ConditionLike) -> Condition:
    """Read a condition from text, or from a mapping of columns to terms that must all hold.

    Examples
    --------
    >>> as_condition("age is low or pay is ?").parts
    (Predicate(column='age', term='low'), Predicate(column='pay', term=None))
    """
    if isinstance(given, Condition):
        return given
    if isinstance(given, str):
        return _parse(given) if given.strip() else EVERYTHING
    if given is not None and not isinstance(given, Mapping):
        raise InputError(
            f'A {type(given).__name__} is not a condition. Write one as text, such as "age > 40".'
        )
    predicates = (
        Predicate(str(column), None if term is None else category_name(term))
        for column, term in (given or {}).items()
    )
    return Compound("and", tuple(predicates))


def as_outcome(names: Sequence[str], target: Any) -> Condition:
    """Return a target as a condition: as it was written, or with an open term for each column.

    Examples
    --------
    >>> as_outcome(["age", "class"], "class is sick").parts
    (Predicate(column='class', term='sick'),)
    """
    if isinstance(target, Condition | Mapping):
        return as_condition(target)
    texts = as_texts(target)
    try:
        return open_terms(find_columns(names, texts))
    except InputError:
        if len(texts) != 1 or not _SIGNS_OF_A_CONDITION.search(texts[0]):
            raise
    condition = as_condition(texts[0])
    return Compound("and", (condition,)) if isinstance(condition, Predicate) else condition


def open_terms(names: Iterable[str]) -> Condition:
    """Return the condition "a is ? and b is ?" for these columns."""
    return Compound("and", tuple(Predicate(name, None) for name in names))


def as_texts(given: Names) -> list[str]:
    """Return one column's name, or several, as a list of texts."""
    if given is None:
        return []
    several = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    return list(map(str, several))


def _parse(text: str) -> Condition:
    if text.count("(") > _MOST_BRACKETS:
        raise InputError(f"A condition may hold {_MOST_BRACKETS} brackets at most. Simplify it.")
    try:
        return _build(_parser().parse(text))
    except lark.UnexpectedInput as error:
        raise InputError(
            f'Cannot read the condition "{text}" near character {error.column}. Write it like '
            '"age is low and pay is high", "age > 40 or pay is ?" or "most of (a is low, b is '
            'high, c is low)", and put quotes around a name that holds brackets or commas.'
        ) from None


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, parser="lalr")


def _build(tree: Any) -> Condition:
    if tree.data == "predicate":
        column, *term = map(_name, tree.children)
        return Predicate(column, term[0] if term else None)
    if tree.data == "difference":
        return Comparison(_name(tree.children[0]), _name(tree.children[1]), "≠")
    if tree.data == "comparison":
        bound = tree.children[1].replace("<=", "≤").replace(">=", "≥")
        return Comparison(_name(tree.children[0]), bound[1:].strip(), bound[0])
    if tree.data == "quantified":
        return Compound(_name(tree.children[0]), tuple(map(_build, tree.children[1:])))
    return Compound("or" if tree.data == "either" else "and", tuple(map(_build, tree.children)))


def _name(tree: Any) -> str:
    first = tree.children[0]
    if first.type == "QUOTED":
        return str(first[1:-1])
    # A sign splits a word in two, which then have no space between them.
    spaced = (
        word if word.start_pos == before.end_pos else f" {word}"
        for before, word in pairwise(tree.children)
    )
    return str(first) + "".join(spaced)
