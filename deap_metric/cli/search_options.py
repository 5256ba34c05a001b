"""The options of the search, which `compare` and `fit` share."""

from collections.abc import Callable, Mapping
from typing import Any

import click

from deap_metric.cli import options
from deap_metric.cli.options import valued
from deap_metric.metric.choices import DEVICES, OBJECTIVES
from deap_metric.metric.settings import MAX_POPULATION, GASettings

DEFAULTS = GASettings()
_FIELDS = {
    "population": "population_size",
    "generations": "generations",
    "crossover_rate": "cxpb",
    "mutation_rate": "mutpb",
    "gene_rate": "indpb",
    "sigma": "sigma",
    "tournament_size": "tournament_size",
    "win_probability": "win_probability",
}


class Folds(click.IntRange):
    """A number of folds, or "loo" for leave-one-out."""

    name = "count of folds"

    def __init__(self) -> None:
        super().__init__(min=2)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if value == "loo" else super().convert(value, param, ctx)


def search_options(*, left_to_learner: bool) -> Callable[[Any], Any]:
    """Return the options. With `left_to_learner`, the genome decides the first four defaults."""

    def budget(name: str, kind: Any, default: Any, text: str, metavar: str | None = None) -> Any:
        if left_to_learner:
            return valued(name, kind, None, f"{text}  [default: the learner's]", metavar)
        return valued(name, kind, default, text, metavar)

    share, sizes = options.SHARE, click.IntRange(2, MAX_POPULATION)
    seconds = options.Number(0, min_open=True)
    return options.bundle(
        budget("--generations", click.IntRange(0), DEFAULTS.generations, "Most generations.", "N"),
        budget("--population", sizes, DEFAULTS.population_size, "Matrices a generation.", "N"),
        budget("--objective", click.Choice(OBJECTIVES), "hits", "What the search maximises."),
        budget("--inner-folds", Folds(), 10, "Folds of the fitness.", "N|loo"),
        valued("--sigma", options.Number(0), DEFAULTS.sigma, "Deviation of a mutation's step."),
        valued("--crossover-rate", share, DEFAULTS.cxpb, "Chance that a pair is crossed."),
        valued("--mutation-rate", share, DEFAULTS.mutpb, "Chance that a matrix is mutated."),
        valued(
            "--gene-rate",
            share,
            None,
            "Chance that a mutation moves each gene.  [default: 0.1, or 1/genes if more]",
        ),
        valued(
            "--tournament-size", options.COUNT, DEFAULTS.tournament_size, "Entrants to each.", "N"
        ),
        valued("--win-probability", share, DEFAULTS.win_probability, "Chance that the best wins."),
        valued("--patience", options.COUNT, None, "Stop after N generations with no gain.", "N"),
        valued("--max-time", seconds, None, "Stop each search after this long.", "SECONDS"),
        valued("--device", click.Choice(DEVICES), "cpu", "Where to score matrices."),
    )


def ga_settings(given: Mapping[str, Any]) -> GASettings:
    """Return the settings of the thesis's genetic algorithm that the options give."""
    return GASettings(**{_FIELDS[name]: given[name] for name in _FIELDS if given[name] is not None})


def changed_operators(given: Mapping[str, Any]) -> list[str]:
    """Return the options that only the thesis's genetic algorithm reads, and that were changed."""
    return [
        f"--{name.replace('_', '-')}"
        for name, field in _FIELDS.items()
        if name not in ("population", "generations") and given[name] != getattr(DEFAULTS, field)
    ]
