"""The state of a run, which is also its result."""

from dataclasses import dataclass, field

from deap import tools

from deap_metric.evolution.operators import Individual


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
