"""Finding a column, term or setting by its name."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, TypeVar

from deap_metric.errors import InputError
from deap_metric.io.wording import listed, quoted

Value = TypeVar("Value")


def look_up(choices: Mapping[str, Value], name: Any, kind: str) -> Value:
    """Return ``choices[name]``, or raise an error that suggests the nearest `kind` of thing."""
    if isinstance(name, str) and name in choices:
        return choices[name]
    near = get_close_matches(str(name), list(choices), n=1)
    advice = f"Did you mean {quoted(near[0])}?" if near else f"Choose from {listed(choices)}."
    raise InputError(f"There is no {kind} {quoted(name)}. {advice}")
