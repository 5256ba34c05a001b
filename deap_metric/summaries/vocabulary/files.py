"""Vocabularies in files: our TOML, to read and write, and Xfuzzy's XFL3, to read."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import tomli_w

from deap_metric.checks import look_up
from deap_metric.errors import InputError, located
from deap_metric.io.readers.text import decode
from deap_metric.storage import StrPath, write_atomic
from deap_metric.storage.config import load_toml
from deap_metric.summaries.vocabulary.model import Quantifier, Variable, Vocabulary
from deap_metric.summaries.vocabulary.terms import Term
from deap_metric.summaries.vocabulary.xfl import parse_xfl
from deap_metric.wording import quoted

Value = TypeVar("Value")

VERSION = 1
MAX_BYTES = 2**22

_SETTINGS = ("t_norm", "s_norm", "threshold")
_KEYS = dict.fromkeys(
    ["version", *_SETTINGS, "quantifiers", "absolute_quantifiers", "terms", "ranges"]
)


def read_vocabulary(
    path: StrPath, operator_set: str | None = None, base: Vocabulary | None = None
) -> Vocabulary:
    """Read a vocabulary from a TOML file, or from Xfuzzy's ``.xfl``.

    Parameters
    ----------
    path : path-like
    operator_set : str, optional
        Which of an ``.xfl`` file's operator sets gives "and" and "or". By default, the first.
    base : Vocabulary, optional
        What the file adds to. Whatever it leaves out is kept from this.
    """
    text = read_text(path)
    with located(f"{path}, "):
        is_xfl = Path(path).suffix.lower() == ".xfl"
        return parse_xfl(text, operator_set, base) if is_xfl else parse_toml(text, base)


def read_text(path: StrPath) -> str:
    """Return the text of a file of words, which is small."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read this ({error.strerror}). Check the path.") from None
    text = decode(content)
    if text is None or len(content) > MAX_BYTES:
        raise InputError(f"{path}: this is not text of up to 4 MB. Check the path.")
    return text


def write_vocabulary(vocabulary: Vocabulary, path: StrPath) -> None:
    """Save a vocabulary as TOML."""
    if Path(path).suffix.lower() == ".xfl":
        raise InputError(f"{path}: a vocabulary is saved as TOML. End the name in .toml.")
    write_atomic(path, format_toml(vocabulary))


def format_toml(vocabulary: Vocabulary) -> str:
    """Return the text that `parse_toml` reads back."""
    variables, quantifiers = vocabulary.variables.items(), vocabulary.quantifiers.items()
    tables = {
        "quantifiers": {name: str(one.term) for name, one in quantifiers if not one.absolute},
        "absolute_quantifiers": {name: str(one.term) for name, one in quantifiers if one.absolute},
        "terms": {
            name: {label: str(term) for label, term in variable.terms.items()}
            for name, variable in variables
        },
        "ranges": {name: variable.domain for name, variable in variables if variable.domain},
    }
    settings = {name: getattr(vocabulary, name) for name in _SETTINGS}
    filled = {name: table for name, table in tables.items() if table}
    return tomli_w.dumps({"version": VERSION, **settings, **filled})


def parse_toml(text: str, base: Vocabulary | None = None) -> Vocabulary:
    """Read a vocabulary. Whatever it leaves out is as in `base`, or keeps its default."""
    try:
        document = load_toml(text)
    except ValueError as error:
        raise InputError(
            f'not valid TOML: {error}. Lines read like low = "falling(1, 5)".'
        ) from None
    if not document:
        raise InputError("nothing is defined. Check the path.")
    for key in document:
        look_up(_KEYS, key, "key")
    if document.get("version", VERSION) != VERSION:
        raise InputError(f"version: this release reads version {VERSION}. Upgrade deap-metric.")

    def section(key: str, read: Callable[[Any], Value]) -> dict[str, Value]:
        return _each({key: document.get(key, {})}, lambda table: _each(table, read))[key]

    quantifiers = section("quantifiers", lambda text: Quantifier(Term.parse(text)))
    quantifiers |= section("absolute_quantifiers", lambda text: Quantifier(Term.parse(text), True))
    variables = section("terms", lambda table: Variable(_each(table, Term.parse)))
    for name, domain in section("ranges", _domain).items():
        variables[name] = Variable(look_up(variables, name, "[terms] table for").terms, domain)
    settings = {name: document[name] for name in _SETTINGS if name in document}
    return (base or Vocabulary()).updated(variables, quantifiers, **settings)


def _each(table: Any, read: Callable[[Any], Value]) -> dict[str, Value]:
    """Read each value of a TOML table, putting its key before any error."""
    if not isinstance(table, dict):
        raise InputError(f"expected a table, but found {quoted(table)}.")
    values = {}
    for key, value in table.items():
        with located(f"{key}: "):
            values[key] = read(value)
    return values


def _domain(value: Any) -> tuple[float, float]:
    match value:
        case [int() | float() as low, int() | float() as high] if max(abs(low), abs(high)) < 1e308:
            return float(low), float(high)
    raise InputError(f"expected [least, greatest], but found {quoted(value)}.")
