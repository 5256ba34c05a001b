"""Vocabularies from Xfuzzy's XFL3 files."""

import functools
from contextlib import AbstractContextManager
from itertools import pairwise
from typing import Any

import lark

from deap_metric.checks import look_up
from deap_metric.errors import InputError, located
from deap_metric.summaries.vocabulary.model import QUANTIFIERS, Quantifier, Variable, Vocabulary
from deap_metric.summaries.vocabulary.terms import S_NORMS, T_NORMS, Term
from deap_metric.wording import quoted

# The thesis's tool keeps its quantifiers as one more type.
_QUANTIFIER_TYPES = ("quantifier", "quantifiers", "cuantificador")
_NORMS = {"and": ("t_norm", T_NORMS), "or": ("s_norm", S_NORMS)}
_FAMILIES = dict.fromkeys(["triangular", "sh_triangular", "rectangular"])

Types = dict[str, Variable]


def parse_xfl(text: str, operator_set: str | None = None) -> Vocabulary:
    """Read a file's types as variables, and "and" and "or" from its first or named operator set."""
    types: Types = {}
    families: dict[str, dict[str, list[Term]]] = {}
    operator_sets: dict[str, dict[str, Any]] = {}
    for block in _tree(text).children:
        with _at(name := block.children[0]):
            if name in (types if block.data == "type" else operator_sets):
                raise InputError(f"{name} is defined twice. Rename or remove one.")
        if block.data == "type":
            types[str(name)], families[name] = _variable(block, types, families)
        else:
            operator_sets[str(name)] = _norms(block)
    if not types:
        raise InputError("no type is defined. Check that this is an Xfuzzy file.")

    norms = next(iter(operator_sets.values()), {})
    if operator_set is not None:
        norms = look_up(operator_sets, operator_set, "operator set")
    quantifiers: dict[str, Quantifier] = {}
    for name in [name for name in types if name.lower() in _QUANTIFIER_TYPES]:
        variable = types.pop(name)
        absolute = variable.domain is not None and variable.domain[1] > 1
        for label, term in variable.terms.items():
            quantifiers[label.replace("_", " ")] = Quantifier(term, absolute)
    return Vocabulary(types, quantifiers or QUANTIFIERS.copy(), **norms)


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
    *_, function, numbers = tree.children
    return str(function), list(map(float, numbers.children))


def _norms(block: Any) -> dict[str, Any]:
    norms = {}
    for key, call in (member.children for member in block.children[1:]):
        if key in _NORMS:
            setting, choices = _NORMS[key]
            norms[setting] = _call(call)[0]
            with _at(key):
                look_up(choices, norms[setting], f'operator for "{key}" called')
    return norms


def _variable(
    block: Any, types: Types, families: dict[str, dict[str, list[Term]]]
) -> tuple[Variable, dict[str, list[Term]]]:
    """Return a type, and the families that it declares or inherits."""
    name, bounds, parent, *members = block.children
    domain, terms, own_families = (0.0, 1.0), {}, {}
    if parent is not None:
        with _at(parent):
            inherited = look_up(types, parent, "earlier type")
        domain, terms = inherited.domain or domain, dict(inherited.terms)
        own_families = dict(families[parent])
    if bounds is not None:
        domain = (float(bounds.children[0]), float(bounds.children[1]))
    for member in members:
        label, *definition = member.children
        with _at(label):
            if member.data == "family":
                own_families[str(label)] = _family(*_call(definition[0]), *domain)
            elif member.data == "family_member":
                terms[str(label)] = _family_member(own_families, *definition)
            else:
                shape, numbers = _call(definition[0])
                terms[str(label)] = Term(shape, *numbers)
    with _at(name):
        return Variable(terms, domain), own_families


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


def _family_member(families: dict[str, list[Term]], name: str, index: str) -> Term:
    members = look_up(families, name, "family")
    if not 0 <= float(index) < len(members) or float(index) % 1:
        raise InputError(f"{name}[{index}] does not exist. Count from 0 to {len(members) - 1}.")
    return members[int(float(index))]
