"""A fitness and the operators that DEAP lacks, for individuals of any kind."""

import copy
from array import array
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from deap import base

from deap_metric.evolution.seeding import rng

Individual = Any
"""Anything with a DEAP `fitness`."""

# Tuples compare in C, where `Fitness` objects compare, in the same order, in Python.
by_fitness = attrgetter("fitness.wvalues")


class FitnessMax(base.Fitness):
    """One objective, to be maximised."""

    weights = (1.0,)


class WeightedFitness(base.Fitness):
    """A fitness that is given its `weights`, so that no class need be made for them."""

    def __init__(self, weights: tuple[float, ...]) -> None:
        self.weights = weights

    def __deepcopy__(self, memo: object) -> "WeightedFitness":
        twin = WeightedFitness(self.weights)
        twin.wvalues = self.wvalues
        return twin


def sel_tournament(
    individuals: Sequence[Individual], k: int, *, size: int, win_probability: float
) -> list[Individual]:
    """Select `k` individuals by tournaments that the fittest entrant may lose.

    Each tournament draws `size` entrants with replacement. The fittest wins with
    `win_probability`; failing that the second fittest does, with the same probability, and so on.
    """
    entrants, draw = rng.choices(individuals, k=k * size), rng.random
    winners = []
    for start in range(0, k * size, size):
        ranked = sorted(entrants[start : start + size], key=by_fitness, reverse=True)
        rank = 0
        while rank < size - 1 and draw() >= win_probability:
            rank += 1
        winners.append(ranked[rank])
    return winners


def sel_fittest(individuals: Sequence[Individual], k: int) -> list[Individual]:
    """Select the `k` fittest, the earlier first among equals: DEAP's `selBest`, but quicker."""
    return sorted(individuals, key=by_fitness, reverse=True)[:k]


def cx_one_point(first: Individual, second: Individual) -> tuple[Individual, Individual]:
    """Swap the tails of two individuals, as DEAP's `cxOnePoint` does.

    Unlike that, it leaves individuals of one gene as they are, and is safe on NumPy arrays.
    """
    if len(first) > 1:
        cut = rng.randint(1, len(first) - 1)
        # A slice of a NumPy array is a view, which the first assignment would overwrite.
        first[cut:], second[cut:] = second[cut:], copy.copy(first[cut:])
    return first, second


def vary(
    parents: Sequence[Individual], toolbox: base.Toolbox, cxpb: float, mutpb: float
) -> list[Individual]:
    """Cross neighbours and then mutate, as DEAP's `varAnd` does.

    Unlike there, a child that comes out equal to its parent, in genes and in attributes, is the
    parent itself, with its fitness, so it costs no evaluation.
    """
    children = list(parents)
    clone, draw = toolbox.clone, rng.random
    for i in range(1, len(children), 2):
        if draw() < cxpb:
            children[i - 1], children[i] = toolbox.mate(clone(parents[i - 1]), clone(parents[i]))
    for i, parent in enumerate(parents):
        child = children[i]
        if draw() < mutpb:
            (child,) = toolbox.mutate(clone(parent) if child is parent else child)
        if child is parent or (equal(child, parent) and equal(*map(attributes, (child, parent)))):
            children[i] = parent
        else:
            del child.fitness.values
            children[i] = child
    return children


def attributes(individual: Individual) -> dict[str, Any]:
    """Return the data that an individual holds beside genes and fitness, such as step sizes."""
    names = getattr(individual, "__dict__", None) or individual.__slots__
    held = {name: getattr(individual, name, None) for name in names if name != "fitness"}
    return {name: value for name, value in held.items() if not callable(value)}


def equal(first: Any, second: Any) -> bool:
    """Compare with ``==``, even values that are or hold NumPy arrays."""
    if isinstance(first, np.ndarray):
        return np.array_equal(first, second)
    if isinstance(first, array) and isinstance(second, array):
        # Python compares arrays of floats by making an object of each item.
        return first.tobytes() == second.tobytes()
    try:
        return bool(first == second)
    except ValueError:
        if isinstance(first, dict):
            first, second = list(first.items()), list(second.items())
        return len(first) == len(second) and all(map(equal, first, second))
