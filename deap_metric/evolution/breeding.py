"""How one generation of `evolve` comes from the last."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from deap import base, tools

from deap_metric.checks import check_count, check_number
from deap_metric.errors import InputError
from deap_metric.evolution import fronts
from deap_metric.evolution.fronts import has_several_objectives, sel_crowded
from deap_metric.evolution.operators import Individual, sel_fittest, vary
from deap_metric.evolution.seeding import seeded_step
from deap_metric.evolution.state import Evolution

Population = list[Individual]
Selection = Callable[[Population, int], Population]

# DEAP's users register these as `select`, but they choose survivors: from a population of k they
# would pick all k. Each is paired here with a choice of parents.
_PARENTS_FOR = {
    "sel_nsga2": sel_crowded,
    "selNSGA2": sel_crowded,
    "selSPEA2": sel_crowded,
    "selNSGA3": tools.selRandom,
    "selNSGA3WithMemory": tools.selRandom,
}


class Hooks(NamedTuple):
    """The optional names of a toolbox that `evolve` uses. One that is not registered is None.

    Attributes
    ----------
    vary : callable(population) -> offspring
        Replaces selection, crossover and mutation. It clones what it changes, and deletes the
        clone's fitness.
    survive : callable(individuals, k) -> individuals
        Picks the next generation when parents compete with offspring.
    generate, update : callable() -> offspring, and callable(population)
        Together they replace all breeding, as for `deap.cma`.
    encode, decode : callable(individual) -> JSON values, and back
        For checkpoints of individuals that are not sequences of numbers.
    get_state, set_state : callable() -> JSON values, and callable(values)
        For checkpoints of whatever the operators remember.
    """

    vary: Any
    survive: Any
    generate: Any
    update: Any
    encode: Any
    decode: Any
    get_state: Any
    set_state: Any

    @classmethod
    def of(cls, toolbox: base.Toolbox) -> Self:
        """Look the names up in `toolbox`."""
        return cls(*(getattr(toolbox, name, None) for name in cls._fields))

    @property
    def samples(self) -> bool:
        """Whether each generation is sampled from a strategy, and not bred from the last."""
        return bool(self.generate and self.update)


@dataclass(frozen=True)
class Breeder:
    """Selects, varies and replaces, with a toolbox's operators. `evolve` explains the fields."""

    toolbox: base.Toolbox
    hooks: Hooks
    cxpb: float
    mutpb: float
    elite: int
    compete: bool

    def __post_init__(self) -> None:
        check_number("cxpb", self.cxpb, 0, 1)
        check_number("mutpb", self.mutpb, 0, 1)
        check_count("elite", self.elite, 0)
        if not (self.hooks.samples or self.hooks.vary):
            _require(self.toolbox, "select", "mate", "mutate")

    def first(self, size: int) -> Population:
        """Return the first population. A strategy decides the size itself."""
        if self.hooks.samples:
            return list(self.hooks.generate())
        _require(self.toolbox, "population")
        return list(self.toolbox.population(n=size))

    def offspring(self, population: Population) -> Population:
        """Return the children of `population`, which is left as it is."""
        if self.hooks.samples:
            self.hooks.update(list(population))
            return list(self.hooks.generate())
        if self.hooks.vary:
            return list(self.hooks.vary(population))
        count = len(population) - (0 if self.compete else min(self.elite, len(population) - 1))
        select, _ = self._selections(population)
        if has_several_objectives(population) and select is not sel_crowded:
            fronts.assign_fronts(population)  # A user's selection may read `crowding_dist`.
        children = vary(select(population, count), self.toolbox, self.cxpb, self.mutpb)
        # An unchanged child would compete twice, as itself and as its parent.
        return [c for c in children if not c.fitness.valid] if self.compete else children

    def survivors(self, run: Evolution, children: Population) -> Population:
        """Return the generation that follows the run's population."""
        if self.hooks.samples:
            return children
        size, several = len(run.population), has_several_objectives(run.population)
        elite = min(self.elite, size - 1)
        if not self.compete:
            return (tools.selNSGA2 if several else sel_fittest)(run.population, elite) + children
        # Children come first so that they win ties, and the search drifts across plateaus.
        rivals = children + run.population
        _, survive = self._selections(rivals)
        if several and not children:
            return rivals
        if survive is None:
            return sel_fittest(rivals, size)
        # With several objectives no individual is the fittest, and the selection keeps the front.
        kept = sel_fittest(rivals, 0 if several else elite)
        others = [rival for rival in rivals if not any(rival is one for one in kept)]
        with seeded_step(run.seed, run.generation, "survive"):
            return kept + list(survive(others, size - len(kept)))

    def _selections(self, population: Population) -> tuple[Any, Selection | None]:
        """Return what chooses parents, and what chooses survivors if they are not the fittest."""
        select = getattr(self.toolbox, "select", None)
        if not has_several_objectives(population):
            return select, self.hooks.survive
        function = getattr(select, "func", select)
        name = getattr(function, "__name__", type(function).__name__)
        if name in _PARENTS_FOR:
            return _PARENTS_FOR[name], self.hooks.survive or select
        parents = sel_crowded if name == "selTournamentDCD" else select
        return parents, self.hooks.survive or fronts.sel_nsga2


def evaluate(toolbox: base.Toolbox, individuals: Iterable[Individual]) -> int:
    """Score the individuals that lack a fitness, and return how many there were."""
    _require(toolbox, "evaluate")
    unscored = [individual for individual in individuals if not individual.fitness.wvalues]
    for individual, values in zip(unscored, toolbox.map(toolbox.evaluate, unscored), strict=True):
        fitness = individual.fitness
        fitness.values = values
        if any(map(math.isnan, fitness.wvalues)):
            # NaN compares as greater than anything in DEAP, and would displace the true best.
            fitness.wvalues = (-math.inf,) * len(values)
    return len(unscored)


def _require(toolbox: base.Toolbox, *names: str) -> None:
    for name in names:
        if not hasattr(toolbox, name):
            raise InputError(f'The toolbox has no {name}. Add it: toolbox.register("{name}", ...).')
