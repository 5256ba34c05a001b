"""Protoform 5: finding a table's summary, exhaustively or by the genetic algorithm."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from deap_metric.errors import InputError
from deap_metric.evolution.checkpoints import saved_settings
from deap_metric.evolution.loop import Evolution, evolve
from deap_metric.evolution.seeding import RandomState, resolve_seed
from deap_metric.storage import StrPath
from deap_metric.storage.identity import digest
from deap_metric.summaries.options import Names, Options
from deap_metric.summaries.results.phrasing import Phrasing
from deap_metric.summaries.results.summary import Summary
from deap_metric.summaries.search.description import describe
from deap_metric.summaries.search.genetic import SentenceList, make_toolbox
from deap_metric.summaries.search.scoring import Scorer, never
from deap_metric.summaries.search.selection import SummaryFitness
from deap_metric.summaries.search.space import Sentence
from deap_metric.summaries.vocabulary.conditions import ConditionLike
from deap_metric.summaries.vocabulary.model import Vocabulary

# Work is counted in cells read, not in seconds, so that a seed gives one result on any machine.
# Two cores read ten to a hundred billion cells a second.
_SMALL_WORK, _DEFAULT_WORK, _MOST_WORK = 5e10, 4e11, 1e13
_MOST_EXTENSIONS = 15_000
# Settings of `evolve` under which the improved individuals reach the next generation.
BREEDING: dict[str, Any] = {"cxpb": 0.5, "mutpb": 0.6, "compete": False}


def summarize(
    frame: pd.DataFrame,
    target: Names | ConditionLike = None,
    *,
    given: Names = None,
    where: ConditionLike = None,
    groups: Names | Literal[False] = None,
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
    rank_by: str = Options.rank_by,
    subject: str | None = None,
    language: StrPath = Options.language,
    labels: Mapping[Any, Any] | None = None,
    source: str | None = None,
    method: str = Options.method,
    generations: int = Options.generations,
    population_size: int = Options.population_size,
    callback: Callable[[Evolution], bool | None] | None = None,
    should_stop: Callable[[], bool] | None = None,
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
    target : name, names or condition, optional
        The column to describe. With several, a summarizer joins a term of each. A condition, such
        as ``"class is sick"`` or ``"stress > 300"``, asks about that one outcome. With no target,
        any column may be described by the others.
    given : name or names, optional
        Conditions to hold fixed. Sentences then say what is higher, lower or more frequent than is
        usual under a row's own conditions, and do not mention columns that merely follow them.
    where : condition, optional
        Describe only the rows that meet this, such as ``"Cr > 8 and cooling is air"``.
    groups : name, names or False, optional
        Rows that agree in these columns are not independent, such as the tests of one steel. By
        default they are any that the table shows, and with False there are none.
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
    rank_by : {"goodness", "total"}
        What the confirmed sentences are picked by: how much they tell, or their `total`.
    subject : str, optional
        What the sentences call the rows, in the plural.
    language : {"en", "es"} or path-like
        Or a TOML file with the wording of another language.
    labels : mapping, optional
        Readable names for columns, each with any unit in brackets: ``{"Cr": "chromium (wt %)"}``.
    source : str, optional
        What the page and the saved results call the table.
    method : {"auto", "exhaustive", "hybrid", "plain"}
        "auto" is exhaustive where that takes seconds. Otherwise it scores all short filters and
        starts the hybrid algorithm from the best of them, with a cap on its work. It samples a
        table that has far more rows than any test needs. Whatever the method, the
        summary is picked greedily from all the sentences scored.
    generations, population_size, callback, progress, checkpoint, random_state
        As for `evolve`. An exhaustive search has no use for them.
    should_stop : callable, optional
        Asked often during any search, perhaps from another thread. Once it returns True, the best
        summary so far is returned, marked as `stopped`.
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
    options = Options.among(locals())
    seed = None if random_state is None else resolve_seed(random_state)
    fitness, should_stop = _prepare(frame, options, checkpoint), should_stop or never
    scorer, space = fitness.scorer, fitness.scorer.space
    Phrasing(space.table)  # A mistake in the wording must not wait for the search to end.
    depth = _score_short_filters(scorer, should_stop)
    if depth == space.max_predicates or not space.possible:
        return describe(fitness, fitness.best(), "exhaustive")
    if should_stop() and method in ("auto", "exhaustive"):
        return describe(fitness, fitness.best(), "exhaustive", stopped=True)

    hybrid = method != "plain"
    toolbox = make_toolbox(fitness, improvement=hybrid, cleaning=hybrid)
    if depth:
        _extend_interactions(scorer, depth, should_stop)
        toolbox.register("population", _population_from, fitness.best(), toolbox.individual)

    def is_spent() -> bool:
        filters = len(scorer.visited)
        return method == "auto" and scorer.work(filters, filters) >= _DEFAULT_WORK

    run = evolve(
        toolbox,
        generations,
        population_size=population_size,
        callback=lambda run: bool(callback and callback(run)) or should_stop() or is_spent(),
        progress=progress,
        checkpoint=checkpoint,
        fingerprint=_fingerprint(fitness) if checkpoint else None,
        random_state=seed,
        **BREEDING,
    )
    stopped = run.stopped_by == "callback" and not is_spent()
    # The fittest individual may omit a fine sentence to make room for many that repeat it.
    return describe(fitness, fitness.best(), "hybrid" if hybrid else "plain", run.logbook, stopped)


def _prepare(frame: pd.DataFrame, options: Options, checkpoint: StrPath | None) -> SummaryFitness:
    """Return the evaluator, with the first release's numbering if the checkpoint is in that."""
    fitness = SummaryFitness.of(frame, options)
    if checkpoint is not None and Path(checkpoint).is_file():
        saved = saved_settings(checkpoint).get("data")
        if saved != _fingerprint(fitness)["data"]:
            older = SummaryFitness.of(frame, replace(options, first_release=True))
            return older if saved == _fingerprint(older)["data"] else fitness
    return fitness


def _score_short_filters(scorer: Scorer, should_stop: Callable[[], bool]) -> int:
    """Score every filter up to the length that the method affords, and return that length."""
    space, method = scorer.space, scorer.space.options.method
    if method == "auto":
        return scorer.score_all(space.max_predicates, _SMALL_WORK, should_stop)
    if method != "exhaustive":
        return 0
    if scorer.work(sum(space.filter_counts), sum(space.filter_counts)) > _MOST_WORK:
        raise InputError(
            f"Scoring all {space.possible:,} sentences would take too long. "
            "Allow fewer predicates, or use the hybrid search."
        )
    return scorer.score_all(space.max_predicates, should_stop=should_stop)


def _extend_interactions(scorer: Scorer, depth: int, should_stop: Callable[[], bool]) -> None:
    """Extend the filters whose share most exceeds what their predicates predict one by one.

    Such a filter may be too weak for any summary, yet one predicate short of a sharp rule.
    """
    space = scorer.space
    base = logit(space.base_rates.clip(0.001, 0.999))
    gains = logit(scorer.single_shares.clip(0.001, 0.999)) - base
    for length in range(depth, space.max_predicates):
        found = sorted(one for one in scorer.scores if len(one.filter) == length)
        if not found or should_stop():
            return
        _, shares, supports = np.array([scorer.scores[one] for one in found]).T
        summarizers = np.array([one.summarizer for one in found])
        predicted = gains[np.array([one.filter for one in found]), summarizers[:, None]].sum(axis=1)
        interaction = (shares - expit(base[summarizers] + predicted)) * np.sqrt(supports)
        parents = dict.fromkeys(found[i].filter for i in np.argsort(-interaction, kind="stable"))
        affordable = min(_MOST_EXTENSIONS, _SMALL_WORK / scorer.work(1, 1))
        count = max(1, int(affordable / len(space.predicates)))
        scorer.sentences(
            one for parent in list(parents)[:count] for one in space.extensions(parent)
        )


def _population_from(start: list[Sentence], individual: Callable[[], Any], n: int) -> list[Any]:
    """Return `n` random individuals, the first of which begins with the sentences of `start`."""
    population: list[SentenceList] = [individual() for _ in range(n)]
    population[0][: len(start)] = start
    return population


def _fingerprint(fitness: SummaryFitness) -> dict[str, Any]:
    """Return all that must be unchanged for a search to resume."""
    space, groups = fitness.scorer.space, fitness.scorer.confirmation.groups
    options, vocabulary = space.options, space.table.vocabulary
    names = ["confirm", "alpha", "diversity", "method", "max_predicates", "min_support", "size"]
    return {name: getattr(options, name) for name in names} | {
        "data": digest(
            *space.lines, *space.outcomes, groups, vocabulary.quantifiers, vocabulary.t_norm
        ),
        "given": space.table.given,
        "ranking": list(options.weights) if options.rank_by == "total" else None,
    }
