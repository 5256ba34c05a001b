"""The individual, which is a whole summary, and the operators that DEAP lacks for it."""

import random
from collections.abc import Iterable, Sequence
from typing import Any

from deap import base

from deap_metric.evolution.operators import FitnessMax, sel_fittest
from deap_metric.summaries.fitness import SummaryFitness
from deap_metric.summaries.space import Filter, Sentence, SentenceSpace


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


def random_filter(space: SentenceSpace, cum_weights: Sequence[float] | None = None) -> Filter:
    """Draw a filter of any allowed length, of predicates drawn evenly or by `cum_weights`."""
    length = random.randint(1, space.max_predicates)
    drawn = random.choices(range(1, len(space.predicates)), cum_weights=cum_weights, k=length)
    return tuple(sorted({space.column_of[number]: number for number in drawn}.values()))


def random_sentence(space: SentenceSpace) -> Sentence:
    """Draw a sentence with no regard to the data."""
    quantifier = random.randrange(len(space.quantifiers))
    return Sentence(quantifier, random_filter(space), random.randrange(len(space.summarizers)))


def mut_sentences(
    individual: SentenceList, space: SentenceSpace, indpb: float
) -> tuple[SentenceList]:
    """Change each sentence with probability `indpb`."""
    for position, sentence in enumerate(individual):
        if random.random() < indpb:
            individual[position] = _changed(sentence, space)
    return (individual,)


def _changed(sentence: Sentence, space: SentenceSpace) -> Sentence:
    """Change the quantifier or a term, or add or drop a predicate."""
    quantifier, predicates, summarizer = sentence
    change = random.choice(["quantifier", "summarizer", "term", "add", "drop"])
    if change == "quantifier":
        quantifier = random.randrange(len(space.quantifiers))
    elif change == "summarizer":
        summarizer = random.randrange(len(space.summarizers))
    elif change == "add" and len(predicates) < space.max_predicates:
        predicates = _with(predicates, random.choice(space.additions(predicates)))
    else:
        old = random.choice(predicates)
        predicates = _without(predicates, old)
        if change == "term" or not predicates:
            same_column = (space.column_of == space.column_of[old]).nonzero()[0].tolist()
            predicates = _with(predicates, random.choice(same_column))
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
    position = random.randrange(len(individual))
    gene, space = individual[position], fitness.scorer.space
    shorter = [_without(gene.filter, predicate) for predicate in gene.filter]
    stem = random.choice(shorter + [gene.filter] * (len(gene.filter) < space.max_predicates))
    additions = space.additions(stem)
    near = [_with(stem, extra) for extra in random.sample(additions, min(reach, len(additions)))]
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


def _with(predicates: Filter, extra: int) -> Filter:
    return tuple(sorted((*predicates, extra)))


def _without(predicates: Filter, dropped: int) -> Filter:
    return tuple(predicate for predicate in predicates if predicate != dropped)
