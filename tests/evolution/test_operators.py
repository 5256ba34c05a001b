import random

import numpy as np
import pytest
from deap import algorithms, tools

from deap_metric.evolution.breeding import evaluate
from deap_metric.evolution.operators import (
    cx_one_point,
    equal,
    sel_fittest,
    sel_tournament,
    vary,
)


@pytest.mark.parametrize(
    ("size", "win_probability", "expected"),
    [
        (2, 0.7, 1 / 4 + 0.7 / 2),
        (2, 1.0, 3 / 4),
        (2, 0.0, 1 / 4),
        (1, 0.7, 1 / 2),
        (3, 0.7, 1 / 8 + 3 / 8 * 0.91 + 3 / 8 * 0.7),
    ],
)
def test_the_better_of_two_is_chosen_as_often_as_theory_says(
    toolbox, size, win_probability, expected
):
    better, worse = toolbox.point([0.0]), toolbox.point([1.0])
    evaluate(toolbox, [better, worse])
    random.seed(0)
    chosen = sel_tournament([worse, better], 20_000, size=size, win_probability=win_probability)
    assert len(chosen) == 20_000
    assert np.mean([one is better for one in chosen]) == pytest.approx(expected, abs=0.01)


def test_sel_fittest_is_deaps_sel_best(toolbox):
    population = [toolbox.point([gene]) for gene in (3, -1, 2, 1, 0, -2)]
    evaluate(toolbox, population)
    assert sel_fittest(population, 4) == tools.selBest(population, 4)


def test_vary_is_var_and_but_unchanged_children_keep_their_fitness(toolbox):
    random.seed(0)
    parents = toolbox.population(n=41)
    evaluate(toolbox, parents)
    originals = [list(parent) for parent in parents]
    random.seed(1)
    expected = algorithms.varAnd(parents, toolbox, 0.5, 0.5)
    random.seed(1)
    children = vary(parents, toolbox, 0.5, 0.5)
    assert children == expected
    assert parents == originals
    unchanged = [child == parent for child, parent in zip(children, parents, strict=True)]
    assert [child.fitness.valid for child in children] == unchanged
    assert sum(unchanged) > sum(child.fitness.valid for child in expected)


def test_individuals_that_hold_arrays_can_be_compared():
    assert equal([np.ones(2)], [np.ones(2)])
    assert not equal([np.ones(2)], [np.zeros(2)])
    assert not equal(np.ones(2), np.ones(3))


@pytest.mark.parametrize("container", [list, np.array])
def test_cx_one_point_is_deaps_even_on_numpy_arrays(container):
    for seed in range(5):
        random.seed(seed)
        expected = tools.cxOnePoint([1] * 4, [2] * 4)
        random.seed(seed)
        assert np.array_equal(cx_one_point(container([1] * 4), container([2] * 4)), expected)
