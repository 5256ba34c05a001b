"""The state of a run, which is also its result, and the rules that stop it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from deap import tools

from deap_metric.checks import check_count, check_number
from deap_metric.evolution.operators import Individual, by_fitness


@dataclass
class Evolution:
    """A run of `evolve`, as its callback sees it and as it is returned.

    Attributes
    ----------
    best : individual
        The fittest individual ever seen.
    population : list
        The latest generation.
    logbook : deap.tools.Logbook
        One record a generation: `gen`, `nevals`, `best` (the first objective of `best`) and the
        statistics.
    seed : int
        The `random_state` that repeats the run.
    generation : int
        The latest generation's number. The first population is generation 0.
    best_generation : int
        The generation in which `best` appeared.
    seconds : float
        Time spent, including that before a resume.
    stopped_by : str or None
        "target", "patience", "generations", "callback" or "time"; None while the run goes on.
    """

    best: Individual = field(repr=False)
    population: list[Individual] = field(repr=False)
    logbook: tools.Logbook = field(repr=False)
    seed: int
    generation: int = 0
    best_generation: int = 0
    seconds: float = 0.0
    stopped_by: str | None = None

    @property
    def evaluations(self) -> int:
        """How many individuals were sent to be scored."""
        return sum(self.logbook.select("nevals"))

    def keep_best(self, individuals: list[Individual], clone: Callable[[Any], Any]) -> None:
        """Make a copy of the fittest of `individuals` the best, if it beats the best so far."""
        champion = max(individuals, key=by_fitness, default=self.best)
        if self.best is None or by_fitness(champion) > by_fitness(self.best):
            self.best, self.best_generation = clone(champion), self.generation


@dataclass(frozen=True)
class Limits:
    """The stopping rules of `evolve`, which explains the fields."""

    generations: int
    target: float | None
    patience: int | None
    max_time: float | None

    def __post_init__(self) -> None:
        check_count("generations", self.generations, 0)
        if self.target is not None:
            check_number("target", self.target, -math.inf)
        if self.patience is not None:
            check_count("patience", self.patience)
        if self.max_time is not None:
            check_number("max_time", self.max_time)

    def reached(self, run: Evolution, seconds: float) -> str | None:
        """Return the name of the rule that stops `run` after `seconds`, if any does."""
        fitness = run.best.fitness
        if self.target is not None and fitness.wvalues[0] >= self.target * fitness.weights[0]:
            return "target"
        if self.patience is not None and run.generation - run.best_generation >= self.patience:
            return "patience"
        if run.generation >= self.generations:
            return "generations"
        if self.max_time is not None and seconds >= self.max_time:
            return "time"
        return None
