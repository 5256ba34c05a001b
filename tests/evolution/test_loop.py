import math
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from deap import base, cma, tools

from deap_metric import InputError, evolve


def generator_states():
    return random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2:]


def spy_on_scores(toolbox):
    scores, evaluate = [], toolbox.evaluate
    toolbox.register("evaluate", lambda one: scores.append(evaluate(one)) or scores[-1])
    return scores


@pytest.mark.parametrize(("compete", "elite"), [(True, 1), (False, 2), (False, 0)])
def test_the_best_ever_seen_is_returned_and_scores_the_same_again(toolbox, compete, elite):
    scores = spy_on_scores(toolbox)
    run = evolve(toolbox, 30, population_size=10, compete=compete, elite=elite, random_state=0)
    assert run.evaluations == len(scores)
    assert run.best.fitness.values == min(scores) == toolbox.evaluate(run.best)
    assert run.logbook[-1]["best"] < run.logbook[0]["best"] / 2
    assert len(run.population) == len(set(map(id, run.population))) == 10
    assert run.logbook.select("gen") == list(range(31))
    assert run.stopped_by == "generations"


@pytest.mark.parametrize(("elite", "kept"), [(1, True), (0, False)])
@pytest.mark.parametrize("compete", [True, False])
def test_the_elite_keeps_the_best_in_the_population(toolbox, compete, elite, kept):
    toolbox.register("survive", tools.selRandom)
    run = evolve(
        toolbox, 30, population_size=6, mutpb=1, compete=compete, elite=elite, random_state=0
    )
    assert (run.logbook.select("min") == run.logbook.select("best")) == kept


def test_parents_outlive_worse_offspring_only_if_they_compete(toolbox):
    toolbox.register("mutate", lambda one: (toolbox.point([gene + 1 for gene in one]),))
    options = {"population_size": 8, "cxpb": 0, "mutpb": 1, "random_state": 0}
    competing, replaced = (evolve(toolbox, 3, compete=c, **options).logbook for c in (True, False))
    assert competing[-1]["avg"] == pytest.approx(competing[0]["avg"])
    assert replaced[-1]["avg"] > replaced[0]["avg"] + 4


def test_unchanged_individuals_are_not_scored_again(toolbox):
    toolbox.register("mutate", lambda one: (one,))
    run = evolve(toolbox, 5, population_size=8, cxpb=0, mutpb=1, random_state=0)
    assert run.logbook.select("nevals") == [8, 0, 0, 0, 0, 0]


def test_a_nan_never_displaces_the_best(toolbox):
    toolbox.register("evaluate", lambda one: (math.nan if one[0] < 0.5 else one[0],))
    scores = spy_on_scores(toolbox)
    run = evolve(toolbox, 10, population_size=20, compete=False, random_state=0)
    assert np.isnan(scores).any()
    assert run.best.fitness.values[0] == np.nanmin(scores)
    assert all(map(math.isfinite, run.logbook.select("avg")))


def test_a_target_stops_the_run_in_the_direction_of_the_weight(toolbox):
    run = evolve(toolbox, 500, population_size=10, target=0.05, random_state=0)
    assert run.stopped_by == "target"
    assert run.logbook[-1]["best"] <= 0.05 < run.logbook[-2]["best"]


def test_patience_counts_generations_without_a_new_best(toolbox):
    run = evolve(toolbox, 500, population_size=10, patience=3, random_state=0)
    *_, before, last_gain, _, _, final = run.logbook.select("best")
    assert run.stopped_by == "patience"
    assert before > last_gain == final


def test_a_time_limit_stops_the_run(toolbox):
    run = evolve(toolbox, 10**9, population_size=4, max_time=0.05, random_state=0)
    assert run.stopped_by == "time"
    assert run.seconds >= 0.05


def test_the_callback_sees_every_generation_and_may_log_and_stop(toolbox):
    def callback(run):
        run.logbook[-1]["double"] = 2 * run.generation
        return run.generation == 3

    run = evolve(toolbox, population_size=4, callback=callback, random_state=0)
    assert run.stopped_by == "callback"
    assert run.logbook.select("double") == [0, 2, 4, 6]


def test_progress_goes_to_standard_error_and_only_on_request(toolbox, capsys):
    evolve(toolbox, 3, population_size=4)
    assert capsys.readouterr() == ("", "")
    evolve(toolbox, 3, population_size=4, progress=True)
    out, err = capsys.readouterr()
    assert not out
    assert "3/3" in err


def test_a_given_population_is_used_and_left_alone(toolbox):
    population = [toolbox.point([1.0, 2.0]), toolbox.point([0.0, 0.0])]
    run = evolve(toolbox, 3, population=population, random_state=0)
    assert run.best == [0.0, 0.0]
    assert population == [[1.0, 2.0], [0.0, 0.0]]
    assert not population[0].fitness.valid


def test_a_registered_vary_replaces_the_stock_variation(toolbox):
    for name in ("select", "mate", "mutate"):
        toolbox.unregister(name)
    toolbox.register("vary", lambda parents: [toolbox.point([parents[0][0] / 2])])
    run = evolve(toolbox, 3, population=[toolbox.point([8.0])])
    assert run.logbook.select("best") == [64, 16, 4, 1]


def test_cma_runs_reproducibly(toolbox, outcome):
    def run():
        strategy = cma.Strategy([3.0, 3.0], sigma=1.0)
        sampler = base.Toolbox()
        sampler.register("evaluate", toolbox.evaluate)
        sampler.register("generate", strategy.generate, toolbox.point)
        sampler.register("update", strategy.update)
        return evolve(sampler, 40, random_state=0)

    assert outcome(run()) == outcome(run())
    assert run().best.fitness.values[0] < 1e-4


def test_one_seed_fixes_a_run_even_with_a_noisy_fitness(toolbox, outcome):
    toolbox.register("evaluate", lambda one: (one[0] + random.random() + np.random.random(),))
    first, again, other = (evolve(toolbox, 5, population_size=6, random_state=s) for s in (1, 1, 2))
    assert outcome(first) == outcome(again) != outcome(other)


def test_an_unseeded_run_tells_the_seed_that_repeats_it(toolbox, outcome):
    run = evolve(toolbox, 3, population_size=6)
    assert outcome(evolve(toolbox, 3, population_size=6, random_state=run.seed)) == outcome(run)


def test_the_global_generators_are_left_as_found_even_after_an_error(toolbox):
    before = generator_states()
    evolve(toolbox, 3, population_size=4, random_state=0)
    with pytest.raises(ZeroDivisionError):
        evolve(toolbox, 3, population_size=4, callback=lambda run: 1 / 0)
    assert generator_states() == before


def test_runs_in_threads_are_each_reproducible(toolbox, outcome):
    mutate = toolbox.mutate
    # Sleeping hands the interpreter to another thread in the middle of the variation.
    toolbox.register("mutate", lambda one: time.sleep(1e-4) or mutate(one))

    def run(seed):
        return outcome(evolve(toolbox, 10, population_size=8, random_state=seed))

    expected, before = list(map(run, range(4))), generator_states()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(4))) == expected
    assert generator_states() == before


def test_two_runs_can_evaluate_at_the_same_time(toolbox):
    both_inside = threading.Barrier(2, timeout=60)

    def meeting_map(function, items):
        both_inside.wait()
        return map(function, items)

    toolbox.register("map", meeting_map)
    with ThreadPoolExecutor(2) as pool:
        runs = pool.map(
            lambda seed: evolve(toolbox, 3, population_size=4, random_state=seed), [0, 1]
        )
        assert [run.generation for run in runs] == [3, 3]


@pytest.mark.parametrize(
    "bad",
    [
        {"generations": -1},
        {"population_size": 0},
        {"cxpb": 1.5},
        {"mutpb": math.nan},
        {"elite": 0.5},
        {"patience": 0},
        {"max_time": "long"},
        {"random_state": -1},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(toolbox, bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        evolve(toolbox, **bad)


def test_a_missing_operator_is_named(toolbox):
    toolbox.unregister("mate")
    with pytest.raises(InputError, match="no mate"):
        evolve(toolbox)


@pytest.mark.parametrize("wrap", [float, lambda value: np.full(2, value)], ids=["number", "array"])
def test_a_child_whose_attributes_alone_were_mutated_is_scored(toolbox, wrap):
    def halve(one):
        one.step = one.step / 2
        return (one,)

    first = toolbox.point([1.0])
    first.step = wrap(8.0)
    toolbox.register("mutate", halve)
    toolbox.register("evaluate", lambda one: (np.max(one.step),))
    run = evolve(toolbox, 3, population=[first], mutpb=1)
    assert run.logbook.select("best") == [8, 4, 2, 1]


def test_a_budget_of_evaluations_stops_the_run_and_may_be_raised(toolbox, outcome, tmp_path):
    options = {"population_size": 10, "random_state": 0}
    run = evolve(toolbox, max_evaluations=50, checkpoint=tmp_path / "run", **options)
    assert run.stopped_by == "evaluations"
    assert run.evaluations - run.logbook[-1]["nevals"] < 50 <= run.evaluations
    resumed = evolve(toolbox, max_evaluations=90, checkpoint=tmp_path / "run", **options)
    assert outcome(resumed) == outcome(evolve(toolbox, max_evaluations=90, **options))
