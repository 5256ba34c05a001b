"""Protoform 5: finding a table's summary, exhaustively or by the genetic algorithm."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from deap_metric.errors import InputError
from deap_metric.evolution.loop import Evolution, evolve
from deap_metric.evolution.seeding import RandomState, resolve_seed
from deap_metric.storage import StrPath
from deap_metric.storage.identity import digest
from deap_metric.summaries.options import Names, Options
from deap_metric.summaries.results.summary import Summary
from deap_metric.summaries.search.description import describe
from deap_metric.summaries.search.genetic import SentenceList, make_toolbox
from deap_metric.summaries.search.scoring import Scorer
from deap_metric.summaries.search.selection import SummaryFitness
from deap_metric.summaries.search.space import Sentence, SentenceSpace
from deap_metric.summaries.vocabulary.model import Vocabulary

# Work is counted in cells read, not in seconds, so that a seed gives one result on any machine.
# Two cores read ten to a hundred billion cells a second.
_SMALL_WORK, _DEFAULT_WORK, _MOST_WORK = 5e10, 4e11, 1e13
_FOLLOWED_FILTERS = 15_000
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
    terms: int = Options.terms,
    size: int = Options.size,
    max_predicates: int = Options.max_predicates,
    min_support: float = Options.min_support,
    diversity: float = Options.diversity,
    confirm: bool = Options.confirm,
    alpha: float = Options.alpha,
    weights: Sequence[float] = Options.weights,
    subject: str = Options.subject,
    method: str = Options.method,
    generations: int = Options.generations,
    population_size: int = Options.population_size,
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
    fitness = SummaryFitness.of(frame, Options.among(locals()))
    seed = None if random_state is None else resolve_seed(random_state)
    space = fitness.scorer.space
    depth = _exhaustive_depth(space, method)
    fitness.scorer.score_all(depth)
    if depth == space.max_predicates or not space.possible:
        return describe(fitness, fitness.best(), "exhaustive")

    def stop(run: Evolution) -> bool:
        asked = callback is not None and bool(callback(run))
        spent = len(fitness.scorer.visited) * _cost(space) >= _DEFAULT_WORK
        return asked or (method == "auto" and spent)

    hybrid = method != "plain"
    toolbox = make_toolbox(fitness, improvement=hybrid, cleaning=hybrid)
    if depth:
        _follow_synergy(fitness.scorer, depth)
        toolbox.register("population", _population_from, fitness.best(), toolbox.individual)
    settings = {"confirm": confirm, "alpha": alpha, "diversity": diversity, "method": method}
    settings |= {"max_predicates": max_predicates, "min_support": min_support, "size": size}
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
    return describe(fitness, fitness.best(), "hybrid" if hybrid else "plain", run.logbook)


def _exhaustive_depth(space: SentenceSpace, method: str) -> int:
    """Return the length up to which every filter is to be scored."""
    work = [count * _cost(space) for count in space.filter_counts]
    if method == "auto":
        affordable = sum(cost <= _SMALL_WORK for cost in accumulate(work[1:]))
        return min(max(affordable, 1), space.max_predicates)
    if method == "exhaustive" and sum(work) > _MOST_WORK:
        raise InputError(
            f"Scoring all {space.possible:,} sentences would take too long. "
            "Allow fewer predicates, or use the hybrid search."
        )
    return space.max_predicates if method == "exhaustive" else 0


def _follow_synergy(scorer: Scorer, depth: int) -> None:
    """Extend the filters whose share most exceeds what their predicates promise one by one.

    Such a filter may be too weak for any summary, yet one predicate short of a sharp rule.
    """
    space = scorer.space
    base = logit(space.base_rates.clip(0.001, 0.999))
    gains = logit(scorer.single_shares.clip(0.001, 0.999)) - base
    for length in range(depth, space.max_predicates):
        found = sorted(one for one in scorer.scores if len(one.filter) == length)
        if not found:
            return
        _, shares, supports = np.array([scorer.scores[one] for one in found]).T
        claims = np.array([one.summarizer for one in found])
        promised = gains[np.array([one.filter for one in found]), claims[:, None]].sum(axis=1)
        synergy = (shares - expit(base[claims] + promised)) * np.sqrt(supports)
        stems = dict.fromkeys(found[i].filter for i in np.argsort(-synergy, kind="stable"))
        affordable = min(_FOLLOWED_FILTERS, _SMALL_WORK / _cost(space))
        count = max(1, int(affordable / len(space.predicates)))
        scorer.sentences(one for stem in list(stems)[:count] for one in space.extensions(stem))


def _cost(space: SentenceSpace) -> int:
    """Return the work of one filter. What happens outside the kernels is worth 500 rows."""
    return (len(space.table) + 500) * (len(space.outcomes) + 4)


def _population_from(start: list[Sentence], individual: Callable[[], Any], n: int) -> list[Any]:
    """Return `n` random individuals, the first of which begins with the sentences of `start`."""
    population: list[SentenceList] = [individual() for _ in range(n)]
    population[0][: len(start)] = start
    return population


def _digest(fitness: SummaryFitness) -> str:
    space, groups = fitness.scorer.space, fitness.scorer.confirmation.groups
    words = space.table.words.quantifiers, space.table.words.t_norm
    return digest(*space.lines, *space.outcomes, groups, *words)
