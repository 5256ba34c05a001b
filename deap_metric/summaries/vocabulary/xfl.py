"""Vocabularies from Xfuzzy's XFL3 files.

Such a file describes a whole fuzzy system, of which a summary needs little. What it cannot use is
skipped, and only a mistake in what it does use is an error.
"""

import functools
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import lark

from deap_metric.checks import look_up
from deap_metric.errors import InputError, located
from deap_metric.summaries.vocabulary.model import Quantifier, Variable, Vocabulary
from deap_metric.summaries.vocabulary.terms import S_NORMS, SHAPES, T_NORMS, Term
from deap_metric.wording import quoted

# The thesis's tool keeps its quantifiers as one more type.
_QUANTIFIER_TYPES = ("quantifier", "quantifiers", "cuantificador")
_NORMS = {"and": ("t_norm", T_NORMS), "or": ("s_norm", S_NORMS)}
_OTHER_NAMES = {"mamdani": "min", "larsen": "prod"}
_FAMILIES = dict.fromkeys(["triangular", "sh_triangular", "rectangular"])
# Xfuzzy's own functions that have no `Term`. Neither have those of users' packages.
_UNREAD = ("parametric", "spline")


@dataclass
class _Type:
    """A type's range, terms and families. A function that is not read stands as its name."""

    domain: tuple[float, float] = (0.0, 1.0)
    terms: dict[str, Term | str] = field(default_factory=dict)
    families: dict[str, list[Term] | str] = field(default_factory=dict)


def parse_xfl(
    text: str, operator_set: str | None = None, base: Vocabulary | None = None
) -> Vocabulary:
    """Read a file's types as variables, and "and" and "or" from its first or named operator set."""
    types: dict[str, _Type] = {}
    operator_sets: dict[str, lark.Tree] = {}
    variables, skipped = {}, {}
    for block in _tree(text).children:
        name = str(block.children[0])
        with _at(block.children[0]):
            if name in (types if block.data == "type" else operator_sets):
                raise InputError(f"{name} is defined twice. Rename or remove one.")
        if block.data != "type":
            operator_sets[name] = block
            continue
        types[name] = found = _type(block, types)
        if terms := {label: one for label, one in found.terms.items() if isinstance(one, Term)}:
            with _at(block.children[0]):
                variables[name] = Variable(terms, found.domain)
        if unread := [
            f"{label} ({one})" for label, one in found.terms.items() if label not in terms
        ]:
            skipped[name] = f"Type {name} has terms that cannot be read: {', '.join(unread)}."
        elif not terms:
            skipped[name] = f"Type {name} has no terms."
    if not types and not operator_sets:
        raise InputError("no type is defined. Check that this is an Xfuzzy file.")

    chosen = next(iter(operator_sets), None) if operator_set is None else operator_set
    norms = {} if chosen is None else _norms(look_up(operator_sets, chosen, "operator set"))
    quantifiers: dict[str, Quantifier] = {}
    for name in [name for name in variables if name.lower() in _QUANTIFIER_TYPES]:
        for label, term in variables.pop(name).terms.items():
            quantifiers[label.replace("_", " ")] = Quantifier(term, types[name].domain[1] > 1)
    return (base or Vocabulary()).updated(variables, quantifiers, skipped=skipped, **norms)


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark.open("xfl.lark", rel_to=__file__, parser="lalr")


def _tree(text: str) -> Any:
    try:
        return _parser().parse(text)
    except lark.UnexpectedCharacters as error:
        line, found = error.line, quoted(error.char)
    except lark.UnexpectedToken as error:
        line, found = error.line, quoted(error.token) if error.token else "the end of the file"
    raise InputError(
        f"line {line}: did not expect {found}. Look for a missing semicolon, comma or bracket "
        "there or just before."
    )


def _at(token: lark.Token) -> AbstractContextManager[None]:
    return located(f"line {token.line}: ")


def _call(tree: Any) -> tuple[str, list[float]]:
    _, function, numbers = tree.children
    return str(function), list(map(float, numbers.children))


def _unread(call: Any, known: Collection[str]) -> str | None:
    """Return the name of a function that is valid in Xfuzzy, but is not among those `known`."""
    package, function, _ = call.children
    foreign = package not in (None, "xfl") and function not in known
    return str(function) if foreign or function in _UNREAD else None


def _norms(block: Any) -> dict[str, Any]:
    norms = {}
    for key, call in (member.children for member in block.children[1:]):
        if key in _NORMS:
            (setting, choices), (function, _) = _NORMS[key], _call(call)
            norms[setting] = _OTHER_NAMES.get(function, function)
            with _at(key):
                look_up(choices, norms[setting], f'operator for "{key}" called')
    return norms


def _type(block: Any, earlier: dict[str, _Type]) -> _Type:
    """Return a type, with what it inherits."""
    _, bounds, parent, *members = block.children
    found = _Type()
    if parent is not None:
        with _at(parent):
            inherited = look_up(earlier, parent, "earlier type")
        found = _Type(inherited.domain, dict(inherited.terms), dict(inherited.families))
    if bounds is not None:
        found.domain = (float(bounds.children[0]), float(bounds.children[1]))
    for member in members:
        label, definition, *index = member.children
        with _at(label):
            if member.data == "family_member":
                found.terms[str(label)] = _family_member(found.families, definition, *index)
                continue
            function, numbers = _call(definition)
            if member.data == "family":
                unread = _unread(definition, _FAMILIES)
                found.families[str(label)] = unread or _family(function, numbers, *found.domain)
            else:
                found.terms[str(label)] = _unread(definition, SHAPES) or Term(function, *numbers)
    return found


def _family(kind: str, points: list[float], least: float, greatest: float) -> list[Term]:
    look_up(_FAMILIES, kind, "family")
    if kind == "rectangular":
        return [Term("rectangle", *ends) for ends in pairwise([least, *points, greatest])]
    if kind == "triangular":
        peaks = [least, least, *points, greatest, greatest]
        return [Term("triangle", *peaks[i : i + 3]) for i in range(len(points) + 2)]
    if len(points) < 2:
        raise InputError("sh_triangular needs two points or more.")
    middle = [Term("triangle", *points[i : i + 3]) for i in range(len(points) - 2)]
    return [Term("falling", *points[:2]), *middle, Term("rising", *points[-2:])]


def _family_member(families: dict[str, list[Term] | str], name: str, index: str) -> Term | str:
    members = look_up(families, name, "family")
    if isinstance(members, str):
        return members
    if not 0 <= float(index) < len(members) or float(index) % 1:
        raise InputError(f"{name}[{index}] does not exist. Count from 0 to {len(members) - 1}.")
    return members[int(float(index))]
