"""Finding a column, term or setting by its name."""

from collections.abc import Mapping
from typing import Any, TypeVar

from deap_metric.errors import InputError
from deap_metric.wording import listed, quoted, suggestion

Value = TypeVar("Value")


def look_up(choices: Mapping[str, Value], name: Any, kind: str) -> Value:
    """Return ``choices[name]``, or raise an error that suggests the nearest `kind` of thing."""
    if isinstance(name, str) and name in choices:
        return choices[name]
    advice = suggestion(str(name), choices) or f"Choose from {listed(choices)}."
    raise InputError(f"There is no {kind} {quoted(name)}. {advice}")
