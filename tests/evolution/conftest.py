import random

import pytest
from deap import base, tools


class FitnessMin(base.Fitness):
    weights = (-1.0,)


class Point(list):
    def __init__(self, genes=()):
        super().__init__(genes)
        self.fitness = FitnessMin()


def squared_length(point):
    return (sum(gene * gene for gene in point),)


@pytest.fixture
def toolbox():
    """DEAP's own operators, on lists, minimising the squared length."""
    toolbox = base.Toolbox()
    toolbox.register("point", Point)
    toolbox.register("individual", tools.initRepeat, Point, random.random, 4)
    toolbox.register("population", tools.initRepeat, list, toolbox.individual)
    toolbox.register("evaluate", squared_length)
    toolbox.register("select", tools.selTournament, tournsize=2)
    toolbox.register("mate", tools.cxOnePoint)
    toolbox.register("mutate", tools.mutGaussian, mu=0, sigma=0.3, indpb=0.3)
    return toolbox


@pytest.fixture
def outcome():
    """All of a run that should be repeatable."""
    return lambda run: (run.best, run.best.fitness.values, run.population, list(run.logbook))
