"""The thesis's hybrid genetic algorithm, as a DEAP toolbox.

An individual is a whole summary, and a gene is one sentence. Selection and crossover are DEAP's.
Two operators make the algorithm a hybrid: `improve`, a local search on the fittest individuals,
and `clean`, which replaces the sentences that count for nothing.

References
----------
González Muro (2012) names these parts. Their formulas and settings are ours.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from deap import base, tools

from deap_metric.errors import InputError
from deap_metric.evolution.batching import batch_map
from deap_metric.evolution.operators import FitnessMax, sel_fittest
from deap_metric.evolution.seeding import rng
from deap_metric.summaries.options import Names, Options
from deap_metric.summaries.search.description import describe
from deap_metric.summaries.search.scoring import Scorer
from deap_metric.summaries.search.selection import SummaryFitness
from deap_metric.summaries.search.space import Filter, Sentence, SentenceSpace, cohens_h, extended


class SentenceList(list[Sentence]):
    """A DEAP individual whose genes are sentences."""

    def __init__(self, sentences: Iterable[Sentence] = ()) -> None:
        super().__init__(sentences)
        self.fitness = FitnessMax()

    def __deepcopy__(self, memo: dict[int, Any]) -> "SentenceList":
        # Sentences are immutable, so the copy may share them.
        copy = type(self)(self)
        copy.fitness.wvalues = self.fitness.wvalues
        return copy


def make_fitness(frame: pd.DataFrame, target: Names = None, **options: Any) -> SummaryFitness:
    """Prepare the evaluator of summaries of a table. `summarize` explains the options."""
    return SummaryFitness.of(frame, Options(target, **options))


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
        Any of its operators can be registered over. `describe` turns an individual into sentences.
    """
    space = fitness.scorer.space
    if not space.possible:
        raise InputError("No sentence can be formed: the table needs more rows or columns.")
    toolbox = base.Toolbox()
    toolbox.register("sentence", random_sentence, space)
    toolbox.register("individual", tools.initRepeat, SentenceList, toolbox.sentence, fitness.size)
    toolbox.register("population", tools.initRepeat, list, toolbox.individual)
    toolbox.register("evaluate", fitness)
    toolbox.register("map", batch_map)
    toolbox.register("describe", describe, fitness)

    toolbox.register("mate", tools.cxUniform, indpb=0.5)
    toolbox.register("choose", tools.selTournament, tournsize=3)
    toolbox.register("improve", improve, fitness=fitness, reach=300)
    toolbox.register("mutate_sentences", mut_sentences, space=space, indpb=0.15)
    toolbox.register("select", toolbox.choose)
    toolbox.register("mutate", toolbox.mutate_sentences)
    if improvement:
        toolbox.register("select", sel_and_improve, toolbox=toolbox, count=3)
    if cleaning:
        weights = _cumulative_weights(fitness.scorer)
        toolbox.register("clean", clean, fitness=fitness, cum_weights=weights, draws=4)
        toolbox.register("mutate", mut_and_clean, toolbox=toolbox)

    toolbox.register("encode", list)
    toolbox.register("decode", _decode)
    toolbox.register("get_state", getattr, fitness.scorer, "visited")
    toolbox.register("set_state", fitness.scorer.sentences)
    return toolbox


def random_filter(space: SentenceSpace, cum_weights: Sequence[float] | None = None) -> Filter:
    """Draw a filter of any allowed length, of predicates drawn evenly or by `cum_weights`."""
    length = rng.randint(1, space.max_predicates)
    drawn = rng.choices(range(1, len(space.predicates)), cum_weights=cum_weights, k=length)
    return tuple(sorted({space.predicate_columns[number]: number for number in drawn}.values()))


def random_sentence(space: SentenceSpace) -> Sentence:
    """Draw a sentence with no regard to the data."""
    quantifier = rng.randrange(len(space.quantifiers))
    return Sentence(quantifier, random_filter(space), rng.randrange(len(space.summarizers)))


def mut_sentences(
    individual: SentenceList, space: SentenceSpace, indpb: float
) -> tuple[SentenceList]:
    """Change each sentence with probability `indpb`."""
    for position, sentence in enumerate(individual):
        if rng.random() < indpb:
            individual[position] = _changed(sentence, space)
    return (individual,)


def _changed(sentence: Sentence, space: SentenceSpace) -> Sentence:
    """Change the quantifier or a term, or add or drop a predicate."""
    quantifier, predicates, summarizer = sentence
    change = rng.choice(["quantifier", "summarizer", "term", "add", "drop"])
    if change == "quantifier":
        quantifier = rng.randrange(len(space.quantifiers))
    elif change == "summarizer":
        summarizer = rng.randrange(len(space.summarizers))
    elif change == "add" and len(predicates) < space.max_predicates:
        predicates = extended(predicates, rng.choice(space.additions(predicates)))
    else:
        old = rng.choice(predicates)
        predicates = _without(predicates, old)
        if change == "term" or not predicates:
            same_column = (
                (space.predicate_columns == space.predicate_columns[old]).nonzero()[0].tolist()
            )
            predicates = extended(predicates, rng.choice(same_column))
    return Sentence(quantifier, predicates, summarizer)


def clean(
    individual: SentenceList, fitness: SummaryFitness, cum_weights: Sequence[float], draws: int
) -> tuple[SentenceList]:
    """Replace false, empty and repeated sentences.

    The replacements come from the filters at hand under other words, and from `draws` new ones.
    """
    kept, _, _ = fitness.review(individual)
    faulty = [i for i, gene in enumerate(individual) if gene not in kept or gene in individual[:i]]
    if faulty:
        filters = [individual[position].filter for position in faulty]
        filters += [random_filter(fitness.scorer.space, cum_weights) for _ in range(draws)]
        fresh = fitness.extend(kept, fitness.scorer.sentences(filters), len(faulty))[len(kept) :]
        for position, sentence in zip(faulty, fresh, strict=False):
            individual[position] = sentence
    return (individual,)


def improve(individual: SentenceList, fitness: SummaryFitness, reach: int) -> tuple[SentenceList]:
    """Move one sentence to whichever of `reach` neighbours serves the summary best.

    A neighbour has one predicate more, fewer or changed, with any quantifier and summarizer.
    """
    position = rng.randrange(len(individual))
    gene, space = individual[position], fitness.scorer.space
    shorter = [_without(gene.filter, predicate) for predicate in gene.filter]
    can_grow = len(gene.filter) < space.max_predicates
    parent = rng.choice([*shorter, gene.filter] if can_grow else shorter)
    additions = space.additions(parent)
    near = [extended(parent, extra) for extra in rng.sample(additions, min(reach, len(additions)))]
    offered = fitness.scorer.sentences([gene.filter, *filter(None, shorter), *near])
    others, _, _ = fitness.review(individual[:position] + individual[position + 1 :])
    for best in fitness.extend(others, offered, 1)[len(others) :]:
        individual[position] = best
    return (individual,)


def mut_and_clean(individual: SentenceList, toolbox: base.Toolbox) -> tuple[SentenceList]:
    """Apply `toolbox.mutate_sentences`, then `toolbox.clean`."""
    return toolbox.clean(*toolbox.mutate_sentences(individual))


def sel_and_improve(
    individuals: Sequence[SentenceList], k: int, toolbox: base.Toolbox, count: int
) -> list[SentenceList]:
    """Apply `toolbox.improve` to copies of the `count` fittest, and `toolbox.choose` the rest."""
    copies = map(toolbox.clone, sel_fittest(individuals, count))
    improved = [toolbox.improve(copy)[0] for copy in copies][:k]
    for individual in improved:
        individual.fitness.values = toolbox.evaluate(individual)
    return improved + toolbox.choose(individuals, k - len(improved))


def _cumulative_weights(scorer: Scorer) -> np.ndarray:
    """Weigh each predicate by the size of its effect alone."""
    scorer.singles()
    effects = np.abs(cohens_h(scorer.single_shares[1:], scorer.space.base_rates)).max(axis=1)
    # The floor keeps a chance for predicates that matter only in interactions.
    return np.cumsum(effects + effects.mean() / 10 + 1e-9)


def _decode(genes: Sequence[Any]) -> SentenceList:
    return SentenceList(Sentence(first, tuple(middle), last) for first, middle, last in genes)


def _without(predicates: Filter, dropped: int) -> Filter:
    return tuple(predicate for predicate in predicates if predicate != dropped)
