import copy
import random
from operator import attrgetter

import numpy as np
import pytest
from deap import base, tools

from deap_metric import InputError, evolve
from deap_metric.evolution import fronts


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


@pytest.mark.parametrize("name", ["NSGA-II", "NSGA-III"])
def test_a_run_resumes_to_the_result_of_an_unbroken_one(schaffer, outcome, tmp_path, name):
    def run(generations, **options):
        schaffer.register("select", copy.deepcopy(SELECTIONS[name]))
        return evolve(schaffer, generations, population_size=10, random_state=0, **options)

    run(3, checkpoint=tmp_path / "run")
    resumed, unbroken = run(12, checkpoint=tmp_path / "run"), run(12)
    assert outcome(resumed) == outcome(unbroken)
    assert (resumed.front, resumed.reference) == (unbroken.front, unbroken.reference)


def test_a_crowded_tournament_prefers_the_earlier_front_and_then_more_room():
    costs = [(0, 10), (1, 9), (2, 8), (10, 0), (11, 11)]
    population = [Point([number]) for number in range(5)]
    for point, cost in zip(population, costs, strict=True):
        point.fitness.values = cost
    random.seed(0)
    wins = np.bincount(np.ravel(fronts.sel_crowded(population, 25_000))) / 1000
    # Of 25 ordered pairs, the two ends share 16, and the rest win 5, 3 and 1 in order of standing.
    assert wins == pytest.approx([8, 3, 5, 8, 1], abs=0.3)


def test_the_elite_that_outlives_its_offspring_is_taken_from_the_whole_front(schaffer):
    start = [Point([x]) for x in (0.0, 0.1, -0.05, 2.0, 1.0)]
    run = evolve(schaffer, 1, population=start, compete=False, elite=2, random_state=0)
    assert sorted(run.population[:2]) == [[0.0], [2.0]]


standing = attrgetter("fitness.front", "fitness.crowding_dist")


def scored(costs):
    population = [Point([number]) for number in range(len(costs))]
    for point, cost in zip(population, costs, strict=True):
        point.fitness.weights = (-1.0,) * len(cost)
        point.fitness.values = tuple(cost)
    return population


@pytest.mark.parametrize("objectives", [2, 3])
@pytest.mark.parametrize("seed", range(5))
def test_survivors_are_those_of_deaps_nsga2(objectives, seed):
    population = scored(np.random.default_rng(seed).random((60, objectives)))
    ours, deaps = (select(population, 40) for select in (fronts.sel_nsga2, tools.selNSGA2))
    # The ends of a front are equally uncrowded, so either selection may take any of them.
    assert sorted(map(standing, ours)) == sorted(map(standing, deaps))


@pytest.mark.parametrize(("objectives", "tolerance"), [(2, 0), (3, 0), (4, 0), (6, 0.05)])
def test_the_hypervolume_counts_the_dominated_cells_of_a_grid(objectives, tolerance):
    costs = np.random.default_rng(0).integers(0, 6, (30, objectives))
    cells = np.indices([5] * objectives).reshape(objectives, -1).T
    expected = (cells[:, None] >= costs).all(axis=2).any(axis=1).sum()
    volume = fronts.hypervolume(scored(costs), [5] * objectives)
    assert volume == pytest.approx(expected, rel=tolerance)


def test_the_front_is_of_all_ever_seen_and_its_hypervolume_is_logged(schaffer):
    seen, evaluate = [], schaffer.evaluate
    schaffer.register("evaluate", lambda one: seen.append(evaluate(one)) or seen[-1])
    run = evolve(schaffer, 30, population_size=12, reference=(4, 4), random_state=0)
    undominated = [
        a for a in set(seen) if not any(b != a and np.less_equal(b, a).all() for b in seen)
    ]
    assert [one.fitness.values for one in run.front] == sorted(undominated)
    volumes = run.logbook.select("hypervolume")
    assert volumes == sorted(volumes)
    # The area above the true front, (2 − √x)², is 16 − 8/3.
    assert 40 / 3 - 0.2 < volumes[-1] < 40 / 3
    assert "hypervolume" in str(run.logbook)


def test_patience_waits_on_the_hypervolume_not_on_the_first_objective(schaffer):
    start = [Point([0.0]), *(Point([-x / 10]) for x in range(1, 10))]
    run = evolve(schaffer, 1000, population=start, patience=5, reference=(4, 5), random_state=0)
    assert (run.stopped_by, run.best_generation) == ("patience", 0)
    assert run.generation > 20
    assert run.logbook[-1]["hypervolume"] < 1.0001 * run.logbook[-6]["hypervolume"]


def test_gains_beyond_the_default_reference_keep_a_run_going(schaffer):
    schaffer.register("evaluate", lambda one: (one[0], -one[0]))
    schaffer.register("vary", lambda parents: [Point([max(parents)[0] + 1])])
    run = evolve(schaffer, 20, population=[Point([0.0]), Point([1.0])], patience=2)
    assert (run.stopped_by, len(run.front)) == ("generations", 22)


def test_a_nan_joins_no_front(schaffer):
    evaluate = schaffer.evaluate
    schaffer.register("evaluate", lambda one: (np.nan, 0) if one[0] < 1 else evaluate(one))
    run = evolve(schaffer, 10, population_size=12, random_state=0)
    assert min(run.front)[0] >= 1
    assert np.isfinite(run.logbook.select("hypervolume")).all()


def test_a_reference_of_the_wrong_length_is_refused(schaffer):
    with pytest.raises(InputError, match="each of the 2 objectives"):
        evolve(schaffer, reference=[1])


def test_with_one_objective_the_front_is_the_best(toolbox):
    run = evolve(toolbox, 3, population_size=4)
    assert run.front == [run.best]
    assert "hypervolume" not in run.logbook[-1]
