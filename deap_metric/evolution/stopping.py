"""When a run ends."""

import math
from dataclasses import dataclass

from deap_metric.checks import check_count, check_number
from deap_metric.evolution.state import Evolution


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
