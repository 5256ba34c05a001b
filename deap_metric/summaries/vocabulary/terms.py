"""Fuzzy sets, and the operators that join them."""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit

from deap_metric.checks import look_up
from deap_metric.errors import InputError
from deap_metric.wording import quoted

Floats = NDArray[np.float64]
Norm = Callable[[Floats, Floats], Floats]

T_NORMS: dict[str, Norm] = {
    "min": np.minimum,
    "prod": np.multiply,
    "bounded_prod": lambda a, b: np.maximum(a + b - 1, 0),
    "drastic_prod": lambda a, b: np.where(np.maximum(a, b) >= 1, np.minimum(a, b), 0),
}
S_NORMS: dict[str, Norm] = {
    "max": np.maximum,
    "sum": lambda a, b: a + b - a * b,
    "bounded_sum": lambda a, b: np.minimum(a + b, 1),
    "drastic_sum": lambda a, b: np.where(np.minimum(a, b) <= 0, np.maximum(a, b), 1),
}


class Shape(NamedTuple):
    """A shape's parameters, the condition that they must meet, and what it looks like."""

    parameters: str
    condition: str
    meaning: str


SHAPES = {
    "trapezoid": Shape("a, b, c, d", "a ≤ b ≤ c ≤ d", "rises from a to b, and falls from c to d"),
    "triangle": Shape("a, b, c", "a ≤ b ≤ c", "rises from a, peaks at b, and ends at c"),
    "falling": Shape("a, b", "a ≤ b", "1 up to a, and 0 from b"),
    "rising": Shape("a, b", "a ≤ b", "0 up to a, and 1 from b"),
    "rectangle": Shape("a, b", "a ≤ b", "1 from a to b"),
    "singleton": Shape("a", "a finite", "1 at a alone"),
    "isosceles": Shape("centre, half-width", "a half-width of 0 or more", "an even triangle"),
    "slope": Shape("a, m", "m other than 0", "a line through 0 at a, with slope m, up to 1"),
    "bell": Shape("centre, width", "a width other than 0", "a Gaussian curve"),
    "sigma": Shape("centre, width", "a width other than 0", "a logistic curve"),
    "category": Shape('"value", ...', "at least one value", "1 for the values listed"),
}
_CORNERS: dict[str, Callable[..., tuple[float, float, float, float]]] = {
    "trapezoid": lambda a, b, c, d: (a, b, c, d),
    "triangle": lambda a, b, c: (a, b, b, c),
    "falling": lambda a, b: (-math.inf, -math.inf, a, b),
    "rising": lambda a, b: (a, b, math.inf, math.inf),
    "rectangle": lambda a, b: (a, a, b, b),
    "singleton": lambda a: (a, a, a, a),
    "isosceles": lambda a, b: (a - b, a, a, a + b),
    "slope": lambda a, m: _CORNERS["rising" if m > 0 else "falling"](*sorted([a, a + 1 / m])),
}


@dataclass(frozen=True, init=False)
class Term:
    """A fuzzy set over a column's values, or over shares for a quantifier.

    Parameters
    ----------
    shape : str
        A key of `SHAPES`. All but ``falling``, ``rising`` and ``category`` are Xfuzzy's.
    *parameters : float or str
        The shape's numbers, or the values that a ``category`` covers.

    Examples
    --------
    >>> Term("rising", 0.3, 0.8)([0.2, 0.55, 0.9]).round(2).tolist()
    [0.0, 0.5, 1.0]
    """

    shape: str
    parameters: tuple[Any, ...]

    def __init__(self, shape: str, *parameters: Any) -> None:
        names, condition, _ = look_up(SHAPES, shape, "shape")
        if not _fits(shape, parameters):
            given = ", ".join(map(repr, parameters))
            raise InputError(f"{shape}({given}) is not valid. Give {shape}({names}), {condition}.")
        kind = category_name if shape == "category" else float
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "parameters", tuple(map(kind, parameters)))

    @classmethod
    def parse(cls, text: str) -> "Term":
        """Read a term as `str` writes it, such as ``triangle(0, 5, 10)`` or ``category("usa")``."""
        match = re.fullmatch(r"\s*(\w+)\s*\((.*)\)\s*", str(text), re.DOTALL)
        parameters: list[Any] | None
        try:
            # JSON's strings suit names of categories, but its numbers lack ".5" and "+1".
            if match and match[1] != "category":
                parameters = [float(number) for number in match[2].split(",")]
            else:
                parameters = json.loads(f"[{match[2]}]") if match else None
        except (ValueError, RecursionError):
            parameters = None
        if not match or parameters is None:
            raise InputError(
                f"Cannot read the term {quoted(text)}. Write it like triangle(0, 0.5, 1) or "
                'category("usa").'
            )
        return cls(match[1], *parameters)

    def __str__(self) -> str:
        return f"{self.shape}({json.dumps(self.parameters, ensure_ascii=False)[1:-1]})"

    @property
    def has_tails(self) -> bool:
        """Whether the membership never reaches 0."""
        return self.shape in ("bell", "sigma")

    @property
    def is_crisp(self) -> bool:
        """Whether it names single values."""
        return self.shape in ("category", "singleton")

    def __call__(self, values: ArrayLike) -> Floats:
        """Return each value's membership; that of a missing value is 0."""
        if self.shape == "category":
            return np.isin(np.asarray(values, dtype=object), self.parameters).astype(float)
        x = np.asarray(values, dtype=float)
        with np.errstate(over="ignore", invalid="ignore"):
            if self.has_tails:
                scaled = (x - self.parameters[0]) / self.parameters[1]
                degree = np.exp(-(scaled**2)) if self.shape == "bell" else expit(scaled)
            else:
                a, b, c, d = _CORNERS[self.shape](*self.parameters)
                up = (x - a) / (b - a) if a < b else x >= a
                down = (d - x) / (d - c) if c < d else x <= d
                degree = np.minimum(up, down, dtype=float)
        return np.minimum(np.fmax(degree, 0.0), 1.0)

    def interval(self, threshold: float) -> tuple[float, float]:
        """Return where the membership is above 0, or above `threshold` if it has tails."""
        if not self.has_tails:
            a, _, _, d = _CORNERS[self.shape](*self.parameters)
            return a, d
        centre, width = self.parameters
        if self.shape == "bell":
            reach = abs(width) * math.sqrt(-math.log(threshold))
            return centre - reach, centre + reach
        edge = centre + width * logit(threshold)
        return (edge, math.inf) if width > 0 else (-math.inf, edge)


def category_name(value: Any) -> str:
    """Spell a value as a category, so that 1 and 1.0 are the same one."""
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 1e16:
        return str(int(value))
    return str(value)


def _fits(shape: str, parameters: tuple[Any, ...]) -> bool:
    if shape == "category":
        return bool(parameters)
    if len(parameters) != SHAPES[shape].parameters.count(",") + 1:
        return False
    if not all(
        isinstance(number, Real) and abs(cast(float, number)) < 1e308 for number in parameters
    ):
        return False
    if shape in ("slope", "bell", "sigma"):
        return bool(parameters[1] != 0)
    a, b, c, d = _CORNERS[shape](*parameters)
    return a <= b <= c <= d
