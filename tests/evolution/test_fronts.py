import random

import numpy as np
import pytest
from deap import base, tools

from deap_metric import evolve
from deap_metric.evolution.operators import assign_fronts, sel_crowded


class TwoCosts(base.Fitness):
    weights = (-1.0, -1.0)


class Point(list):
    def __init__(self, genes=()):
        super().__init__(genes)
        self.fitness = TwoCosts()


@pytest.fixture
def schaffer():
    """Schaffer's problem, whose front is every x from 0 to 2."""
    toolbox = base.Toolbox()
    toolbox.register("population", lambda n: [Point([random.uniform(-9, 9)]) for _ in range(n)])
    toolbox.register("evaluate", lambda one: (one[0] ** 2, (one[0] - 2) ** 2))
    toolbox.register("mate", tools.cxBlend, alpha=0.2)
    toolbox.register("mutate", tools.mutGaussian, mu=0, sigma=0.3, indpb=1)
    toolbox.register("select", tools.selNSGA2)
    return toolbox


SELECTIONS = {
    "NSGA-II": tools.selNSGA2,
    "crowded tournament": tools.selTournamentDCD,
    "wrapped crowded tournament": lambda pop, k: tools.selTournamentDCD(pop[:20], 20),
    "NSGA-III": tools.selNSGA3WithMemory(tools.uniform_reference_points(2, 20)),
    "SPEA2": tools.selSPEA2,
    "plain tournament": lambda pop, k: tools.selTournament(pop, k, 2),
}


@pytest.mark.parametrize("select", SELECTIONS.values(), ids=SELECTIONS)
def test_survivors_spread_over_the_whole_front(schaffer, select):
    schaffer.register("select", select)
    run = evolve(schaffer, 25, population_size=22, random_state=0)
    xs = np.sort(np.ravel(run.population))
    assert (xs[0], xs[-1]) == pytest.approx((0, 2), abs=0.15)
    assert np.diff(xs).max() < 0.5


def test_nsga2_resumes_to_the_result_of_an_unbroken_run(schaffer, outcome, tmp_path):
    options = {"population_size": 10, "random_state": 0}
    evolve(schaffer, 3, checkpoint=tmp_path / "run", **options)
    resumed = evolve(schaffer, 8, checkpoint=tmp_path / "run", **options)
    assert outcome(resumed) == outcome(evolve(schaffer, 8, **options))


def test_a_crowded_tournament_prefers_the_earlier_front_and_then_more_room():
    costs = [(0, 10), (1, 9), (2, 8), (10, 0), (11, 11)]
    population = [Point([number]) for number in range(5)]
    for point, cost in zip(population, costs, strict=True):
        point.fitness.values = cost
    assign_fronts(population)
    random.seed(0)
    wins = np.bincount(np.ravel(sel_crowded(population, 25_000))) / 1000
    # Of 25 ordered pairs, the two ends share 16, and the rest win 5, 3 and 1 in order of standing.
    assert wins == pytest.approx([8, 3, 5, 8, 1], abs=0.3)


def test_the_elite_that_outlives_its_offspring_is_taken_from_the_whole_front(schaffer):
    start = [Point([x]) for x in (0.0, 0.1, -0.05, 2.0, 1.0)]
    run = evolve(schaffer, 1, population=start, compete=False, elite=2, random_state=0)
    assert sorted(run.population[:2]) == [[0.0], [2.0]]
