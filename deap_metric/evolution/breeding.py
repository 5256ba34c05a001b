"""How one generation of `evolve` comes from the last."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from deap import base

from deap_metric.checks import check_count, check_number
from deap_metric.errors import InputError
from deap_metric.evolution.operators import Individual, sel_fittest, vary


@dataclass(frozen=True)
class Breeder:
    """Selects, varies and replaces, with a toolbox's operators. `evolve` explains the fields."""

    toolbox: base.Toolbox
    cxpb: float
    mutpb: float
    elite: int
    compete: bool

    def __post_init__(self) -> None:
        check_number("cxpb", self.cxpb, 0, 1)
        check_number("mutpb", self.mutpb, 0, 1)
        check_count("elite", self.elite, 0)
        own_variation = hasattr(self.toolbox, "vary")
        _require(self.toolbox, [] if own_variation else ["select", "mate", "mutate"])

    def first(self, size: int) -> list[Individual]:
        """Return the first population."""
        _require(self.toolbox, ["population"])
        return list(self.toolbox.population(n=size))

    def offspring(self, population: list[Individual]) -> list[Individual]:
        """Return the children of `population`, which is left as it is."""
        if hasattr(self.toolbox, "vary"):
            return list(self.toolbox.vary(population))
        count = len(population) - (0 if self.compete else self._elite_count(population))
        children = vary(self.toolbox.select(population, count), self.toolbox, self.cxpb, self.mutpb)
        # An unchanged child would compete twice, as itself and as its parent.
        return [c for c in children if not c.fitness.valid] if self.compete else children

    def survivors(self, parents: list[Individual], children: list[Individual]) -> list[Individual]:
        """Return the next generation."""
        elite = self._elite_count(parents)
        if not self.compete:
            return sel_fittest(parents, elite) + children
        # Children come first so that they win ties, and the search drifts across plateaus.
        rivals = children + parents
        if not hasattr(self.toolbox, "survive"):
            return sel_fittest(rivals, len(parents))
        kept = sel_fittest(rivals, elite)
        others = [rival for rival in rivals if not any(rival is one for one in kept)]
        return kept + list(self.toolbox.survive(others, len(parents) - elite))

    def _elite_count(self, population: list[Individual]) -> int:
        return min(self.elite, len(population) - 1)


@dataclass(frozen=True)
class Sampler:
    """Breeds with a toolbox's `generate` and `update`, as for `deap.cma`."""

    toolbox: base.Toolbox

    def first(self, size: int) -> list[Individual]:
        """Return the first population, whose size is the strategy's affair."""
        return list(self.toolbox.generate())

    def offspring(self, population: list[Individual]) -> list[Individual]:
        """Teach the strategy with `population`, and sample from it."""
        self.toolbox.update(list(population))
        return list(self.toolbox.generate())

    def survivors(self, parents: list[Individual], children: list[Individual]) -> list[Individual]:
        """Return the next generation."""
        return children


def evaluate(toolbox: base.Toolbox, individuals: Iterable[Individual]) -> int:
    """Score the individuals that lack a fitness, and return how many there were."""
    unscored = [individual for individual in individuals if not individual.fitness.wvalues]
    for individual, values in zip(unscored, toolbox.map(toolbox.evaluate, unscored), strict=True):
        fitness = individual.fitness
        fitness.values = values
        if any(map(math.isnan, fitness.wvalues)):
            # NaN compares as greater than anything in DEAP, and would displace the true best.
            fitness.wvalues = (-math.inf,) * len(values)
    return len(unscored)


def _require(toolbox: base.Toolbox, names: Sequence[str]) -> None:
    for name in ("evaluate", *names):
        if not hasattr(toolbox, name):
            raise InputError(f'The toolbox has no {name}. Add it: toolbox.register("{name}", ...).')
