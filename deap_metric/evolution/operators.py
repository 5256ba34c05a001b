"""Operators that DEAP lacks, for individuals of any kind."""

import random
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from deap import base

Individual = Any
"""Anything with a DEAP `fitness`."""

# Tuples compare in C, where `Fitness` objects compare, in the same order, in Python.
by_fitness = attrgetter("fitness.wvalues")


def sel_tournament(
    individuals: Sequence[Individual], k: int, *, size: int, win_probability: float
) -> list[Individual]:
    """Select `k` individuals by tournaments that the fittest entrant may lose.

    Each tournament draws `size` entrants with replacement. The fittest wins with
    `win_probability`; failing that the second fittest does, with the same probability, and so on.
    """
    entrants = random.choices(individuals, k=k * size)
    winners = []
    for start in range(0, k * size, size):
        ranked = sorted(entrants[start : start + size], key=by_fitness, reverse=True)
        rank = 0
        while rank < size - 1 and random.random() >= win_probability:
            rank += 1
        winners.append(ranked[rank])
    return winners


def sel_fittest(individuals: Sequence[Individual], k: int) -> list[Individual]:
    """Select the `k` fittest, the earlier first among equals: DEAP's `selBest`, but quicker."""
    return sorted(individuals, key=by_fitness, reverse=True)[:k]


def vary(
    parents: Sequence[Individual], toolbox: base.Toolbox, cxpb: float, mutpb: float
) -> list[Individual]:
    """Cross neighbours and then mutate, as DEAP's `varAnd` does.

    Unlike there, a child that comes out equal to its parent is the parent itself, with its
    fitness, so it costs no evaluation.
    """
    children = list(parents)
    clone = toolbox.clone
    for i in range(1, len(children), 2):
        if random.random() < cxpb:
            children[i - 1], children[i] = toolbox.mate(clone(parents[i - 1]), clone(parents[i]))
    for i, parent in enumerate(parents):
        child = children[i]
        if random.random() < mutpb:
            (child,) = toolbox.mutate(clone(parent) if child is parent else child)
        if child is parent or same_genes(child, parent):
            children[i] = parent
        else:
            del child.fitness.values
            children[i] = child
    return children


def same_genes(first: Any, second: Any) -> bool:
    """Tell whether two individuals are equal, even if they are or hold NumPy arrays."""
    if isinstance(first, np.ndarray):
        return np.array_equal(first, second)
    try:
        return bool(first == second)
    except ValueError:
        return len(first) == len(second) and all(map(same_genes, first, second))
