"""Checks of settings, with errors that name the setting."""

import math
from collections.abc import Collection
from numbers import Integral, Real

from deap_metric.errors import InputError


def check_count(name: str, value: object, minimum: int = 1, maximum: float = math.inf) -> None:
    """Raise `InputError` unless `value` is a whole number from `minimum` to `maximum`."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not _in(value, minimum, maximum)
    ):
        raise InputError(f"{name} is {value!r}. Give a whole number {_span(minimum, maximum)}.")


def check_number(name: str, value: object, minimum: float = 0, maximum: float = math.inf) -> None:
    """Raise `InputError` unless `value` is a number from `minimum` to `maximum`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not _in(value, minimum, maximum):
        raise InputError(f"{name} is {value!r}. Give a number {_span(minimum, maximum)}.")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise `InputError` unless `value` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {value!r}. Choose from {', '.join(choices)}.")


def _in(value: Real, minimum: float, maximum: float) -> bool:
    return minimum <= float(value) <= maximum


def _span(minimum: float, maximum: float) -> str:
    return f"of at least {minimum:,}" if maximum == math.inf else f"from {minimum:,} to {maximum:,}"
