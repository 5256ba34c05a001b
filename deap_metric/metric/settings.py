"""The settings of the thesis's genetic algorithm. Light to import, for the command line's help."""

from dataclasses import dataclass

from deap_metric.checks import check_count, check_number
from deap_metric.errors import InputError

MAX_POPULATION = 100_000


@dataclass(frozen=True)
class GASettings:
    """The settings of the thesis's genetic algorithm.

    Parameters
    ----------
    population_size : int, default 50
    generations : int, default 100
    cxpb, mutpb : float, default 0.6 and 0.4
        The probabilities that a pair is crossed and that an individual is then mutated.
    sigma : float, default 0.5
        The standard deviation of a mutation's step.
    indpb : float, optional
        The probability that a mutation changes a gene. By default max(0.1, 1 / genes).
    tournament_size : int, default 2
    win_probability : float, default 0.7
        The probability that the fittest entrant wins a tournament.
    """

    population_size: int = 50
    generations: int = 100
    cxpb: float = 0.6
    mutpb: float = 0.4
    sigma: float = 0.5
    indpb: float | None = None
    tournament_size: int = 2
    win_probability: float = 0.7

    def __post_init__(self) -> None:
        check_count("population_size", self.population_size, 2, MAX_POPULATION)
        check_count("generations", self.generations, 0)
        check_number("cxpb", self.cxpb, 0, 1)
        check_number("mutpb", self.mutpb, 0, 1)
        check_number("sigma", self.sigma, 0, 1_000)
        if self.indpb is not None:
            check_number("indpb", self.indpb, 0, 1)
        check_count("tournament_size", self.tournament_size, 1, MAX_POPULATION)
        check_number("win_probability", self.win_probability, 0, 1)


def as_settings(settings: object) -> GASettings:
    """Return `settings`, checked, or the defaults for None."""
    if not isinstance(settings, GASettings | None):
        raise InputError(f"settings is {settings!r}. Give a GASettings.")
    return settings or GASettings()
