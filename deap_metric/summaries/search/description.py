"""From a search's numbered sentences to a `Summary`."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from deap import tools

from deap_metric.errors import option
from deap_metric.summaries.results.measures import measure
from deap_metric.summaries.results.phrasing import Phrasing
from deap_metric.summaries.results.statements import Statement
from deap_metric.summaries.results.summary import Summary
from deap_metric.summaries.search.scoring import Scorer
from deap_metric.summaries.search.selection import SummaryFitness
from deap_metric.summaries.search.space import Sentence, SentenceSpace

_MOST_ALIKE = 3
_MOST_NAMED = 8


def describe(
    fitness: SummaryFitness,
    individual: Sequence[Sentence],
    method: str = "genetic",
    logbook: tools.Logbook | None = None,
    stopped: bool = False,
) -> Summary:
    """Measure and word an individual's sentences, leaving out the false and the repeated."""
    scorer, space = fitness.scorer, fitness.scorer.space
    phrasing = Phrasing(space.table)
    sound = [
        one for one in fitness.review(individual)[0] if not scorer.confirmation.is_confounded(one)
    ]
    kept, goodness, diversity = fitness.review(sound)
    simple = scorer.singles()
    statements = [_statement(fitness, phrasing, sentence, simple) for sentence in kept]
    if space.options.rank_by == "total":
        # The search's own totals are from float32, and perhaps from a sample.
        statements.sort(key=lambda one: -one.measures.total)
    headline = "stopped" if stopped else None if kept else _why_none(space)
    is_open = any(one.term is None for one in space.outcome.predicates())
    target = phrasing.names(space.targets) if is_open else phrasing.phrase(space.outcome)
    notes = [phrasing.say(headline, columns=target)] if headline else []
    return Summary(
        statements,
        phrasing,
        columns=[*space.targets, *space.columns],
        method=method,
        scored=scorer.scored,
        possible=space.possible,
        notes=notes + _notes(scorer, phrasing),
        goodness=goodness,
        diversity=diversity,
        fitness=fitness(kept)[0],
        logbook=logbook,
        stopped=stopped,
    )


def _statement(
    fitness: SummaryFitness, phrasing: Phrasing, sentence: Sentence, simple: list[Sentence]
) -> Statement:
    scorer, space, table = fitness.scorer, fitness.scorer.space, fitness.scorer.space.table
    name, parts = space.quantifiers[sentence.quantifier], space.conditions(sentence)
    quantifier = table.vocabulary.quantifiers[name]
    (measures,) = measure(table, [quantifier], *parts)
    (p_value,) = scorer.confirmation.p_values(
        space.padded([sentence.filter]),
        np.array([sentence.summarizer]),
        np.array([-1.0 if quantifier.denies else 1.0]),
    )
    alike = fitness.alike(sentence, simple)[:_MOST_ALIKE]
    return replace(
        phrasing.statement(name, *parts, measures),
        goodness=scorer.scores[sentence].goodness,
        p_value=None if math.isnan(p_value) else float(p_value),
        alike=tuple(phrasing.phrase(space.conditions(other)[0]) for other in alike),
    )


def _notes(scorer: Scorer, phrasing: Phrasing) -> list[str]:
    """Say what was left out, and how the sentences were tested."""
    space, say = scorer.space, phrasing.say
    notes = phrasing.table_notes(space.outcome)
    if left_out := [
        f"{phrasing.label(name).name} ({phrasing.language.word(why)})"
        for name, why in space.left_out.items()
    ]:
        notes.append(say("left_out", columns=_some(phrasing, left_out)))
    notes += phrasing.lacking_note(int((~space.table.known(space.outcome)).sum()), space.targets)
    if copies := int((~space.originals).sum()):
        notes.append(say("copies_in_tests", number=copies))
    if len(space.order) < len(space.table):
        notes.append(say("sampled", number=len(space.order)))
    if space.options.confirm and space.possible:
        undo = option("groups", False)
        if space.grouping == "subjects":
            notes.append(say("grouped", column=phrasing.names(space.group_columns), option=undo))
        elif space.grouping == "repeats":
            repeated = [phrasing.label(name).name for name in space.group_columns]
            notes.append(say("repeated", columns=_some(phrasing, repeated), option=undo))
        groups = scorer.confirmation.group_count
        if groups:
            notes.append(say("tested_by_group", number=groups))
        if scorer.confirmation.is_serial:
            notes.append(say("tested_in_order"))
        elif not groups:
            notes.append(say("tested_by_row"))
    return notes


def _some(phrasing: Phrasing, columns: list[str]) -> str:
    """List the first few columns, and count the rest."""
    first, rest = ", ".join(columns[:_MOST_NAMED]), len(columns) - _MOST_NAMED
    return phrasing.say("more", columns=first, number=rest) if rest > 0 else first


def _why_none(space: SentenceSpace) -> str:
    """Return the key of the text that says why a summary is empty."""
    if not space.possible:
        return "too_small"
    is_open = any(one.term is None for one in space.outcome.predicates())
    if space.targets and not is_open and space.base_rates.max() == 0:
        return "absent"
    if space.targets and not 0 < space.base_rates.max() < 1:
        return "constant"
    return "none_confirmed" if space.options.confirm else "none_found"
