"""The state of a run, which is also its result, and the rules that stop it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from deap import tools

from deap_metric.checks import check_count, check_number
from deap_metric.errors import InputError
from deap_metric.evolution import fronts
from deap_metric.evolution.operators import Individual, by_fitness

# A front of real numbers gains slivers for ever, which must not keep a run going.
_LEAST_HYPERVOLUME_GAIN = 1e-4


@dataclass
class Evolution:
    """A run of `evolve`, as its callback sees it and as it is returned.

    Attributes
    ----------
    best : individual
        The fittest individual ever seen. With several objectives, the best in the first of them.
    population : list
        The latest generation.
    logbook : deap.tools.Logbook
        One record a generation: `gen`, `nevals`, `best` (the first objective of `best`), with
        several objectives the `hypervolume` of `front`, and the statistics.
    seed : int
        The `random_state` that repeats the run.
    generation : int
        The latest generation's number. The first population is generation 0.
    best_generation : int
        The generation in which `best` appeared.
    seconds : float
        Time spent, including that before a resume.
    stopped_by : str or None
        "target", "patience", "generations", "evaluations", "callback" or "time". None while the
        run goes on.
    front : list
        Of all individuals ever seen, those that none dominates: one for each set of scores, best
        first in the first objective. With one objective it is ``[best]``.
    reference : list of float or None
        With several objectives, the point from which the hypervolume is measured.
    gain_generation : int
        The last generation that brought a new best, or with several objectives more hypervolume.
    """

    best: Individual = field(repr=False)
    population: list[Individual] = field(repr=False)
    logbook: tools.Logbook = field(repr=False)
    seed: int
    generation: int = 0
    best_generation: int = 0
    seconds: float = 0.0
    stopped_by: str | None = None
    front: list[Individual] = field(default_factory=list, repr=False)
    reference: list[float] | None = None
    gain_generation: int = 0

    @property
    def evaluations(self) -> int:
        """How many individuals were sent to be scored."""
        return sum(self.logbook.select("nevals"))

    def keep_best(
        self,
        individuals: list[Individual],
        clone: Callable[[Any], Any],
        reference: Sequence[float] | None = None,
    ) -> dict[str, float]:
        """Copy any of `individuals` that belong in `best` or `front`. Return the figures to log."""
        champion = max(individuals, key=by_fitness, default=self.best)
        if self.best is None or by_fitness(champion) > by_fitness(self.best):
            self.best, self.best_generation = clone(champion), self.generation
        figures = {"best": self.best.fitness.values[0]}
        if fronts.has_several_objectives([self.best]):
            return figures | {"hypervolume": self._extend_front(individuals, clone, reference)}
        self.front, self.gain_generation = [self.best], self.best_generation
        return figures

    def _extend_front(
        self,
        individuals: list[Individual],
        clone: Callable[[Any], Any],
        reference: Sequence[float] | None,
    ) -> float:
        if self.reference is None:
            self.reference = _checked_reference(reference, individuals)
        known = set(map(id, self.front))
        front = fronts.first_front(self.front + individuals)
        newcomers = [one for one in front if id(one) not in known]
        self.front = [one if id(one) in known else clone(one) for one in front]
        volume = fronts.hypervolume(self.front, self.reference)
        before = self.logbook[self.gain_generation].get("hypervolume", 0) if self.logbook else 0
        # A reference that we guessed may be too near, and a gain beyond it is still a gain.
        beyond = (
            reference is None and newcomers and fronts.leads(newcomers, self.reference).min() <= 0
        )
        if beyond or volume > before * (1 + _LEAST_HYPERVOLUME_GAIN):
            self.gain_generation = self.generation
        return volume


def _checked_reference(given: Sequence[float] | None, first: list[Individual]) -> list[float]:
    if given is None:
        return fronts.reference_beyond(first)
    count = len(first[0].fitness.weights)
    if np.shape(given) != (count,):
        raise InputError(
            f"reference is {given!r}. Give a number for each of the {count} objectives."
        )
    for value in given:
        check_number("A value in reference", value, -math.inf)
    return list(map(float, given))


@dataclass(frozen=True)
class Limits:
    """The stopping rules of `evolve`, which explains the fields."""

    generations: int
    target: float | None
    patience: int | None
    max_time: float | None
    max_evaluations: int | None = None

    def __post_init__(self) -> None:
        check_count("generations", self.generations, 0)
        if self.target is not None:
            check_number("target", self.target, -math.inf)
        if self.patience is not None:
            check_count("patience", self.patience)
        if self.max_time is not None:
            check_number("max_time", self.max_time)
        if self.max_evaluations is not None:
            check_count("max_evaluations", self.max_evaluations)

    def reached(self, run: Evolution, seconds: float) -> str | None:
        """Return the name of the rule that stops `run` after `seconds`, if any does."""
        fitness = run.best.fitness
        if self.target is not None and fitness.wvalues[0] >= self.target * fitness.weights[0]:
            return "target"
        if self.patience is not None and run.generation - run.gain_generation >= self.patience:
            return "patience"
        if run.generation >= self.generations:
            return "generations"
        if self.max_evaluations is not None and run.evaluations >= self.max_evaluations:
            return "evaluations"
        if self.max_time is not None and seconds >= self.max_time:
            return "time"
        return None
