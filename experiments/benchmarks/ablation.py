"""What each part of the default search adds to held-out 1-NN accuracy.

python experiments/benchmarks/ablation.py FOLDER_OF_CSV_FILES
"""

import random
from collections.abc import Callable

import numpy as np
import pandas as pd
from deap import base, tools
from protocol import Split, parse_arguments, splits, with_means

import deap_metric as dm
from deap_metric.evolution.seeding import rng
from deap_metric.metric.search import Recipe, consensus, make_search_toolbox
from deap_metric.metric.search import candidates as defaults
from deap_metric.metric.search.candidates import FOUNDERS, LEAST, MOST, founder
from deap_metric.metric.search.learner import GENERATIONS, POPULATION_SIZE


def evolved(toolbox: base.Toolbox, seed: int, generations: int = GENERATIONS) -> list:
    options = {"population_size": POPULATION_SIZE, "random_state": seed}
    return dm.evolve(toolbox, generations, **options).population


def best_of(toolbox: base.Toolbox, recipes: list[Recipe], steps: int) -> np.ndarray:
    """Train each recipe from its own start, with no breeding."""
    population = [founder(toolbox.evaluate.func, recipe, steps) for recipe in recipes]
    return toolbox.matrix(dm.evolve(toolbox, 0, population=population).population)


def whole_search(toolbox: base.Toolbox, seed: int) -> np.ndarray:
    return toolbox.matrix(evolved(toolbox, seed))


def starting_points_alone(toolbox: base.Toolbox, seed: int) -> np.ndarray:
    return best_of(
        toolbox, [recipe._replace(learning_rate=0, scale_learning_rate=0) for recipe in FOUNDERS], 1
    )


def first_population_alone(toolbox: base.Toolbox, seed: int) -> np.ndarray:
    return toolbox.matrix(evolved(toolbox, seed, generations=0))


def random_search(toolbox: base.Toolbox, seed: int) -> np.ndarray:
    """Spend the search's gradient steps on recipes drawn from the genes' whole range."""
    children = GENERATIONS * (POPULATION_SIZE // 2)
    steps = children * defaults.MUTATION_STEPS
    count = len(FOUNDERS) + round(steps / defaults.FOUNDER_STEPS)
    draws = np.random.default_rng(seed)
    scales = np.exp(draws.uniform(np.log(LEAST[:-1]), np.log(MOST[:-1]), (count, 4)))
    recipes = [Recipe(*genes, draws.uniform(0, MOST.dropout)) for genes in scales]
    return best_of(toolbox, recipes, defaults.FOUNDER_STEPS)


def with_crossover(toolbox: base.Toolbox, seed: int) -> np.ndarray:
    """Breed as many children, of which two in five are the mean of two parents."""

    def offspring(population: list) -> list:
        parents = toolbox.select(population, POPULATION_SIZE // 2)
        children = list(map(toolbox.clone, parents))
        for child in children:
            if rng.random() < 0.4:
                child.matrices = (child.matrices + rng.choice(population).matrices) / 2
                child.mutations += 1
            else:
                toolbox.mutate(child)
            del child.fitness.values
        return children

    toolbox.register("vary", offspring)
    return whole_search(toolbox, seed)


def fittest_alone(toolbox: base.Toolbox, seed: int) -> np.ndarray:
    return toolbox.matrix(tools.selBest(evolved(toolbox, seed), 1))


def one_fold_alone(toolbox: base.Toolbox, seed: int) -> np.ndarray:
    fitness = toolbox.evaluate.func
    return fitness.fold_matrices(consensus(evolved(toolbox, seed), fitness))[0]


VARIANTS: dict[str, tuple[Callable[[base.Toolbox, int], np.ndarray], str]] = {
    "The whole search": (whole_search, "margin"),
    "Whitened starting points alone": (starting_points_alone, "margin"),
    "The first population alone": (first_population_alone, "margin"),
    "Random recipes, as many gradient steps": (random_search, "margin"),
    "Crossover added": (with_crossover, "margin"),
    "Hits in place of the margin": (whole_search, "hits"),
    "The fittest, not the weighted mean": (fittest_alone, "margin"),
    "One fold's matrix, not the mean of four": (one_fold_alone, "margin"),
}


def measure(split: Split, seed: int) -> dict[str, float]:
    accuracies = {}
    for name, (search, objective) in VARIANTS.items():
        random.seed(seed)
        toolbox = make_search_toolbox(split.X, split.y, objective=objective)
        accuracies[name] = split.accuracy(search(toolbox, seed))
    return accuracies


def main() -> None:
    arguments = parse_arguments(__doc__)
    results = pd.DataFrame(
        {"table": name} | measure(split, seed)
        for name, split in splits(arguments.folder)
        for seed in range(arguments.seeds)
    )
    means = with_means(results.groupby("table").mean()).filter(like="mean, ", axis=0)
    print(means.T.to_markdown(floatfmt=".2f"))


if __name__ == "__main__":
    main()
