"""The DEAP toolbox of the thesis's hybrid genetic algorithm."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from deap import base, tools

from deap_metric.errors import InputError
from deap_metric.evolution.batching import batch_map
from deap_metric.summaries import operators
from deap_metric.summaries.confirmation import Confirmation, effect
from deap_metric.summaries.description import describe
from deap_metric.summaries.fitness import SummaryFitness
from deap_metric.summaries.operators import SentenceList
from deap_metric.summaries.scoring import Scorer
from deap_metric.summaries.space import Sentence, SentenceSpace
from deap_metric.summaries.table import FuzzyTable, Names
from deap_metric.summaries.vocabulary import Vocabulary


def make_fitness(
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
    n_jobs: int | None = None,
) -> SummaryFitness:
    """Prepare the evaluator of summaries of a table. `summarize` explains the parameters."""
    table = FuzzyTable(frame, vocabulary, terms, categorical)
    space = SentenceSpace(
        table, target, ignore=ignore, max_predicates=max_predicates, min_support=min_support
    )
    scorer = Scorer(space, Confirmation(space, groups, alpha), confirm, n_jobs)
    return SummaryFitness(scorer, size, diversity)


def make_toolbox(
    fitness: SummaryFitness, *, improvement: bool = True, cleaning: bool = True
) -> base.Toolbox:
    """Return a plain toolbox that evolves summaries under DEAP's loops or `evolve`.

    Parameters
    ----------
    fitness : SummaryFitness
        From `make_fitness`.
    improvement : bool, default True
        Whether `select` applies `improve` to the fittest before `choose` picks the rest.
    cleaning : bool, default True
        Whether `mutate` applies `clean` after `mutate_sentences`.

    Returns
    -------
    deap.base.Toolbox
        Any of its operators can be registered over. `describe` turns an individual into English.
    """
    space = fitness.scorer.space
    if not space.possible:
        raise InputError("No sentence can be formed: the table needs more rows or columns.")
    toolbox = base.Toolbox()
    toolbox.register("sentence", operators.random_sentence, space)
    toolbox.register("individual", tools.initRepeat, SentenceList, toolbox.sentence, fitness.size)
    toolbox.register("population", tools.initRepeat, list, toolbox.individual)
    toolbox.register("evaluate", fitness)
    toolbox.register("map", batch_map)
    toolbox.register("describe", describe, fitness)

    toolbox.register("mate", tools.cxUniform, indpb=0.5)
    toolbox.register("choose", tools.selTournament, tournsize=3)
    toolbox.register("improve", operators.improve, fitness=fitness, reach=300)
    toolbox.register("mutate_sentences", operators.mut_sentences, space=space, indpb=0.15)
    toolbox.register("select", toolbox.choose)
    toolbox.register("mutate", toolbox.mutate_sentences)
    if improvement:
        toolbox.register("select", operators.sel_and_improve, toolbox=toolbox, count=3)
    if cleaning:
        weights = _cumulative_promise(fitness.scorer)
        toolbox.register("clean", operators.clean, fitness=fitness, cum_weights=weights, draws=4)
        toolbox.register("mutate", operators.mut_and_clean, toolbox=toolbox)

    toolbox.register("encode", list)
    toolbox.register("decode", _decode)
    toolbox.register("get_state", getattr, fitness.scorer, "visited")
    toolbox.register("set_state", _revisit, fitness.scorer)
    return toolbox


def _cumulative_promise(scorer: Scorer) -> np.ndarray:
    """Weigh each predicate by how much it tells alone."""
    scorer.sentences((number,) for number in range(1, len(scorer.space.predicates)))
    promise = np.abs(effect(scorer.single_shares[1:], scorer.space.base_rates)).max(axis=1)
    # The floor keeps a chance for predicates that tell only in company.
    return np.cumsum(promise + promise.mean() / 10 + 1e-9)


def _decode(genes: Sequence[Any]) -> SentenceList:
    return SentenceList(Sentence(first, tuple(middle), last) for first, middle, last in genes)


def _revisit(scorer: Scorer, filters: Sequence[Sequence[int]]) -> None:
    scorer.sentences(map(tuple, filters))
