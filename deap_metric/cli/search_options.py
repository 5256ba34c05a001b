"""The options of the search, which the commands share."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import click

from deap_metric.cli import options
from deap_metric.cli.options import valued
from deap_metric.cli.terminal import shows_progress
from deap_metric.errors import option
from deap_metric.metric.choices import DEVICES, OBJECTIVES
from deap_metric.metric.settings import MAX_POPULATION, GASettings

DEFAULTS = GASettings()
_COMPARISON_ARGUMENTS = (
    *("scoring", "k", "cv", "shuffle", "scale", "inner_cv", "objective", "patience", "max_time"),
    *("n_jobs", "device", "scheduler"),
)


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
        budget(
            "--population population_size", sizes, DEFAULTS.population_size, "Individuals.", "N"
        ),
        budget("--objective", click.Choice(OBJECTIVES), "hits", "What the search maximises."),
        budget("--inner-folds inner_cv", Folds(), 10, "Folds of the fitness.", "N|loo"),
        valued("--sigma", options.Number(0), DEFAULTS.sigma, "Deviation of a mutation's step."),
        valued("--crossover-rate cxpb", share, DEFAULTS.cxpb, "Chance that a pair is crossed."),
        valued("--mutation-rate mutpb", share, DEFAULTS.mutpb, "Chance that a matrix is mutated."),
        valued("--gene-rate indpb", share, None, "A gene's chance.  [default: max(0.1, 1/genes)]"),
        valued("--tournament-size", options.COUNT, DEFAULTS.tournament_size, "Entrants.", "N"),
        valued("--win-probability", share, DEFAULTS.win_probability, "Chance that the best wins."),
        valued("--patience", options.COUNT, None, "Stop after N generations with no gain.", "N"),
        valued("--max-time", seconds, None, "Stop each search after this long.", "SECONDS"),
        valued("--device", click.Choice(DEVICES), "cpu", "Where to score matrices."),
    )


def comparison_options(default_methods: str) -> Callable[[Any], Any]:
    """Return the options of `compare` and `study`, whose help names their default methods."""
    return options.bundle(
        click.option(
            "--genomes",
            "--methods",
            "methods",
            metavar="NAMES",
            multiple=True,
            callback=lambda _, __, typed: [n.strip() for text in typed for n in text.split(",")],
            help="What to compare, with commas between. nca, forest and boosting are offered too."
            f"  [default: {default_methods}]",
        ),
        valued("--scoring", str, None, "A scikit-learn scorer.  [default: accuracy or r2]", "NAME"),
        valued("-k --k", options.COUNT, None, "Neighbours.  [default: 1, or 5 for a number]", "N"),
        valued("--folds cv", Folds(), 5, "Folds to hold out in turn.", "N|loo"),
        options.shuffle,
        click.option("--scale/--no-scale", default=True, help="Standardise each training fold."),
        search_options(left_to_learner=False),
        click.option(
            "--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers."
        ),
    )


def comparison_arguments(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `compare` and `study` that their shared options give."""
    shared = {name: given[name] for name in _COMPARISON_ARGUMENTS}
    return shared | {"settings": ga_settings(given), "progress": shows_progress()}


def ga_settings(given: Mapping[str, Any]) -> GASettings:
    """Return the settings of the thesis's genetic algorithm that the options give."""
    return GASettings(**{name: given[name] for name in asdict(DEFAULTS) if given[name] is not None})


def changed_operators(given: Mapping[str, Any]) -> list[str]:
    """Return the options that only the thesis's genetic algorithm reads, and that were changed."""
    changed = [name for name, default in asdict(DEFAULTS).items() if given[name] != default]
    return [option(name) for name in changed if name not in ("population_size", "generations")]
