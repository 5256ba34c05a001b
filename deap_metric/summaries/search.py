"""Protoform 5: finding a table's summary, exhaustively or by the genetic algorithm."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from deap_metric.checks import check_count
from deap_metric.evolution.loop import Evolution, evolve
from deap_metric.evolution.seeding import RandomState, resolve_seed
from deap_metric.storage import StrPath
from deap_metric.storage.identity import digest
from deap_metric.summaries import effort
from deap_metric.summaries.description import describe
from deap_metric.summaries.fitness import SummaryFitness
from deap_metric.summaries.measures import EQUAL_WEIGHTS, check_weights
from deap_metric.summaries.names import look_up
from deap_metric.summaries.operators import SentenceList
from deap_metric.summaries.space import Sentence
from deap_metric.summaries.summary import Summary
from deap_metric.summaries.table import Names
from deap_metric.summaries.toolbox import make_fitness, make_toolbox
from deap_metric.summaries.vocabulary import Vocabulary

METHODS = ("auto", "exhaustive", "hybrid", "plain")
# Settings of `evolve` under which the improved individuals reach the next generation.
BREEDING: dict[str, Any] = {"cxpb": 0.5, "mutpb": 0.6, "compete": False}


def summarize(
    frame: pd.DataFrame,
    target: Names = None,
    *,
    groups: Names = None,
    ignore: Names = None,
    categorical: Names = None,
    vocabulary: Vocabulary | None = None,
    terms: int = 3,
    size: int = 12,
    max_predicates: int = 3,
    min_support: float = 0.01,
    diversity: float = 0.15,
    confirm: bool = True,
    alpha: float = 0.05,
    weights: Sequence[float] = EQUAL_WEIGHTS,
    subject: str = "rows",
    method: str = "auto",
    generations: int = 300,
    population_size: int = 12,
    callback: Callable[[Evolution], bool | None] | None = None,
    progress: bool = False,
    checkpoint: StrPath | None = None,
    n_jobs: int | None = None,
    random_state: RandomState = None,
) -> Summary:
    """Describe a table in a few sentences that are true, distinct and more than chance.

    Parameters
    ----------
    frame : DataFrame
        Columns of names, dates or row numbers are left out.
    target : name or names, optional
        The column to describe. With several, a summarizer joins a term of each. With none, any
        column may be described by the others.
    groups : name or names, optional
        Rows that agree in these columns are not independent, such as the tests of one steel.
    ignore : name or names, optional
        Columns that no filter may use.
    categorical : name or names, optional
        Numeric columns whose values are codes.
    vocabulary : Vocabulary, optional
        Terms, quantifiers and operators. Columns that it lacks get terms made from the data.
    terms : int, default 3
        How many terms to make for a numeric column, from 2 to 7.
    size : int, default 12
        The most sentences to return.
    max_predicates : int, default 3
        The most predicates in a filter, up to 8.
    min_support : float, default 0.01
        The least share of the rows that a filter must cover. It always needs five rows.
    diversity : float, default 0.15
        The weight of the sentences' diversity against their goodness.
    confirm : bool, default True
        Whether to leave out sentences that chance could explain.
    alpha : float, default 0.05
        The most probability of confirming any sentence about pure noise.
    weights : five floats, default equal
        The weights of T1 to T5 in each sentence's `total`.
    subject : str, default "rows"
        What the sentences call the rows.
    method : {"auto", "exhaustive", "hybrid", "plain"}
        "auto" is exhaustive where that takes seconds. Otherwise it scores all short filters and
        starts the hybrid algorithm from the best of them, with a cap on its work. Whatever the
        method, the summary is picked greedily from all the sentences scored.
    generations, population_size, callback, progress, checkpoint, random_state
        As for `evolve`. An exhaustive search has no use for them.
    n_jobs : int, optional
        Threads, by default one a core. The result does not depend on it.

    Returns
    -------
    Summary

    Examples
    --------
    >>> from deap_metric import datasets
    >>> summarize(datasets.load("diabetes_progression"), "progression")[0].summarizer.parts
    (Predicate(column='progression', term='high'),)
    """
    look_up(dict.fromkeys(METHODS), method, "method")
    check_weights(weights)
    check_count("generations", generations, 0)
    check_count("population_size", population_size, 2, 10_000)
    seed = None if random_state is None else resolve_seed(random_state)
    fitness = make_fitness(
        frame,
        target,
        groups=groups,
        ignore=ignore,
        categorical=categorical,
        vocabulary=vocabulary,
        terms=terms,
        size=size,
        max_predicates=max_predicates,
        min_support=min_support,
        diversity=diversity,
        confirm=confirm,
        alpha=alpha,
        n_jobs=n_jobs,
    )
    space = fitness.scorer.space
    depth = effort.exhaustive_depth(space, method)
    fitness.scorer.score_all(depth)
    if depth == space.max_predicates or not space.possible:
        return describe(fitness, fitness.best(), "exhaustive", weights=weights, subject=subject)

    def stop(run: Evolution) -> bool:
        asked = callback is not None and bool(callback(run))
        return asked or (method == "auto" and effort.is_spent(fitness.scorer))

    hybrid = method != "plain"
    toolbox = make_toolbox(fitness, improvement=hybrid, cleaning=hybrid)
    if depth:
        effort.follow_synergy(fitness.scorer, depth)
        toolbox.register("population", _population_from, fitness.best(), toolbox.individual)
    settings = {"confirm": confirm, "alpha": alpha, "diversity": diversity, "method": method}
    settings |= {"max_predicates": max_predicates, "min_support": min_support}
    run = evolve(
        toolbox,
        generations,
        population_size=population_size,
        callback=stop,
        progress=progress,
        checkpoint=checkpoint,
        fingerprint=settings | {"data": _digest(fitness)} if checkpoint else None,
        random_state=seed,
        **BREEDING,
    )
    # The fittest individual may omit a fine sentence to make room for many that repeat it.
    best, name = fitness.best(), "hybrid" if hybrid else "plain"
    return describe(fitness, best, name, weights=weights, subject=subject, logbook=run.logbook)


def _population_from(start: list[Sentence], individual: Callable[[], Any], n: int) -> list[Any]:
    """Return `n` random individuals, the first of which begins with the sentences of `start`."""
    population: list[SentenceList] = [individual() for _ in range(n)]
    population[0][: len(start)] = start
    return population


def _digest(fitness: SummaryFitness) -> str:
    space, groups = fitness.scorer.space, fitness.scorer.confirmation.groups
    words = space.table.given.quantifiers, space.table.given.t_norm
    return digest(*space.lines, *space.outcomes, groups, *words)
