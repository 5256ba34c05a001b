"""From a search's numbered sentences to a `Summary`."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from deap import tools

from deap_metric.summaries.results.measures import measure
from deap_metric.summaries.results.statements import Statement, copies_note, phrase, state
from deap_metric.summaries.results.summary import Summary
from deap_metric.summaries.search.selection import SummaryFitness
from deap_metric.summaries.search.space import Sentence, SentenceSpace
from deap_metric.wording import counted

_MOST_ALIKE = 3
_MOST_NAMED = 8


def describe(
    fitness: SummaryFitness,
    individual: Sequence[Sentence],
    method: str = "genetic",
    logbook: tools.Logbook | None = None,
) -> Summary:
    """Measure and word an individual's sentences, leaving out the false and the repeated."""
    scorer, space = fitness.scorer, fitness.scorer.space
    kept, goodness, diversity = fitness.review(individual)
    simple = scorer.singles()
    statements = [_statement(fitness, sentence, simple) for sentence in kept]
    return Summary(
        statements,
        space.table,
        columns=[*space.targets, *space.columns],
        method=method,
        scored=scorer.scored,
        possible=space.possible,
        notes=_notes(fitness, bool(kept)),
        goodness=goodness,
        diversity=diversity,
        fitness=fitness(kept)[0],
        logbook=logbook,
    )


def _statement(fitness: SummaryFitness, sentence: Sentence, simple: list[Sentence]) -> Statement:
    scorer, space, table = fitness.scorer, fitness.scorer.space, fitness.scorer.space.table
    name, parts = space.quantifiers[sentence.quantifier], space.conditions(sentence)
    quantifier = table.words.quantifiers[name]
    (measures,) = measure(table, [quantifier], *parts)
    (p_value,) = scorer.confirmation.p_values(
        space.padded([sentence.filter]),
        np.array([sentence.summarizer]),
        np.array([-1.0 if quantifier.denies else 1.0]),
    )
    alike = fitness.alike(sentence, simple)[:_MOST_ALIKE]
    return replace(
        state(table, name, *parts, measures),
        goodness=scorer.scores[sentence].goodness,
        p_value=None if math.isnan(p_value) else float(p_value),
        alike=tuple(phrase(table, space.conditions(other)[0]) for other in alike),
    )


def _notes(fitness: SummaryFitness, found: bool) -> list[str]:
    scorer, space = fitness.scorer, fitness.scorer.space
    notes = [] if found else [_why_none(space)]
    if left_out := [f"{name} ({why})" for name, why in space.left_out.items()]:
        more = f" and {len(left_out) - _MOST_NAMED:,} more" if left_out[_MOST_NAMED:] else ""
        notes.append(f"Left out: {', '.join(left_out[:_MOST_NAMED])}{more}.")
    if space.targets and (lacking := int((~space.table.known(space.summarizers[0])).sum())):
        notes.append(f"Left out: {counted(lacking, 'row')} with no {' or '.join(space.targets)}.")
    notes += copies_note(space.originals, "The counts include them, but the tests do not.")
    if space.options.confirm and space.possible:
        groups = scorer.confirmation.group_count
        units = counted(groups, "group") if groups else "the rows"
        notes.append(f"Tested against chance, taking {units} as independent.")
    return notes


def _why_none(space: SentenceSpace) -> str:
    if not space.possible:
        return "No sentence can be formed: the table has too few rows or columns."
    if space.base_rates.max() >= 1 and space.targets:
        return f"No sentence can be formed: {' and '.join(space.targets)} never varies."
    if space.options.confirm:
        return "No sentence is confirmed: nothing that was tried stands out from chance."
    return "No sentence has enough rows and differs from the base rate."
