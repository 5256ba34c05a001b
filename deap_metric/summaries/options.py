"""The options of a summary, with their defaults and their limits."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, Self

from deap_metric.checks import check_count, check_number, look_up
from deap_metric.errors import InputError
from deap_metric.wording import quoted

Names = str | Iterable[Any] | None
"""One column's name, or several."""

METHODS = ("auto", "exhaustive", "hybrid", "plain")
RANKINGS = ("goodness", "total")
MOST_TERMS, MOST_SENTENCES, MOST_PREDICATES = 7, 200, 8


@dataclass(frozen=True)
class Options:
    """Which sentences to form, how to judge them, and how to search. `summarize` explains each.

    Names of columns and the vocabulary are checked when they meet a table.

    `first_release` numbers the sentences as that release did, for its checkpoints: terms follow
    ranks alone, and no table is sampled.
    """

    target: Any = None
    given: Names = None
    where: Any = None
    groups: Names | Literal[False] = None
    ignore: Names = None
    categorical: Names = None
    vocabulary: Any = None
    terms: int = 3
    size: int = 12
    max_predicates: int = 3
    min_support: float = 0.01
    diversity: float = 0.15
    confirm: bool = True
    alpha: float = 0.05
    weights: Sequence[float] = (0.2,) * 5
    rank_by: str = "goodness"
    subject: str | None = None
    language: Any = "en"
    labels: Mapping[Any, Any] | None = None
    source: str | None = None
    method: str = "auto"
    generations: int = 300
    population_size: int = 12
    n_jobs: int | None = None
    first_release: bool = False

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """Pick the options out of a function's arguments."""
        return cls(
            **{one.name: arguments[one.name] for one in fields(cls) if one.name in arguments}
        )

    def __post_init__(self) -> None:
        look_up(dict.fromkeys(METHODS), self.method, "method")
        look_up(dict.fromkeys(RANKINGS), self.rank_by, "ranking")
        if not isinstance(self.labels, Mapping | None):
            raise InputError(f"labels is {self.labels!r}. Give a dict of columns to their names.")
        check_count("terms", self.terms, 2, MOST_TERMS)
        check_count("size", self.size, 1, MOST_SENTENCES)
        check_count("max_predicates", self.max_predicates, 1, MOST_PREDICATES)
        check_count("generations", self.generations, 0)
        check_count("population_size", self.population_size, 2, 10_000)
        check_number("min_support", self.min_support, 0, 1)
        check_number("diversity", self.diversity, 0, 1)
        check_number("alpha", self.alpha, 1e-100, 1)
        weights = list(self.weights) if isinstance(self.weights, Iterable) else [self.weights]
        for weight in weights:
            check_number("A weight", weight, 0, 1)
        if len(weights) != 5 or not math.isclose(sum(weights), 1, abs_tol=1e-6):
            raise InputError(f"The weights are {weights}. Give five, for T1 to T5, that sum to 1.")


def read_labels(lines: Iterable[str]) -> dict[str, str]:
    """Read columns' labels as a user types them, each as ``COLUMN=NAME``."""
    labels = {}
    for line in filter(str.strip, lines):
        column, sign, label = line.partition("=")
        if not sign:
            raise InputError(
                f'The label {quoted(line)} has no "=". Give COLUMN=NAME, as in Cr=chromium (wt %).'
            )
        labels[column.strip()] = label
    return labels


def read_weights(text: str) -> list[float]:
    """Read the weights of T1 to T5 as a user types them, with commas between."""
    try:
        return [float(weight) for weight in text.split(",")]
    except ValueError:
        raise InputError(
            f"The weights are {quoted(text)}. Give five numbers, such as 0.6,0.1,0.1,0.1,0.1."
        ) from None
