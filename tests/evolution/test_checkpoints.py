import array
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from deap import base, cma, creator, tools

from deap_metric import InputError, evolve

OPTIONS = {"population_size": 6, "random_state": 3}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new folder" / "run.json"


@pytest.fixture
def resumed_and_unbroken(path):
    def both(toolbox, **options):
        unbroken = evolve(toolbox, 12, **OPTIONS, **options)
        evolve(toolbox, 5, checkpoint=path, **OPTIONS, **options)
        return evolve(toolbox, 12, checkpoint=path, **OPTIONS, **options), unbroken

    return both


def class_on(toolbox, parent, **attributes):
    """What `creator.create` makes, without the entry in its module."""
    parent = creator.class_replacers.get(parent, parent)
    fitness = type(toolbox.point().fitness)
    return creator.MetaCreator("Individual", parent, {"fitness": fitness, **attributes})


@pytest.mark.parametrize("options", [{}, {"compete": False}, {"patience": 4}], ids=str)
def test_a_resumed_run_equals_an_unbroken_one(toolbox, outcome, resumed_and_unbroken, options):
    resumed, unbroken = resumed_and_unbroken(toolbox, **options)
    assert outcome(resumed) == outcome(unbroken)
    assert resumed.stopped_by == unbroken.stopped_by
    assert resumed.logbook.header == unbroken.logbook.header


def test_a_noisy_fitness_resumes_too(toolbox, outcome, resumed_and_unbroken):
    toolbox.register("evaluate", lambda one: (one[0] + random.random(),))
    resumed, unbroken = resumed_and_unbroken(toolbox)
    assert outcome(resumed) == outcome(unbroken)


@pytest.mark.parametrize(
    ("parent", "typecode"), [(array.array, "d"), (array.array, "f"), (np.ndarray, None)]
)
def test_array_individuals_resume_in_their_class(toolbox, resumed_and_unbroken, parent, typecode):
    cls = class_on(toolbox, parent, typecode=typecode)
    toolbox.register("population", lambda n: [cls([random.random()] * 3) for _ in range(n)])
    toolbox.register("mate", tools.cxBlend, alpha=0.2)
    resumed, unbroken = resumed_and_unbroken(toolbox)
    assert np.array_equal(resumed.population, unbroken.population)
    assert type(resumed.best) is cls


def test_the_step_sizes_of_an_evolution_strategy_resume(toolbox, outcome, resumed_and_unbroken):
    cls = class_on(toolbox, list, strategy=None)

    def individual():
        one = cls([random.random(), random.random()])
        one.strategy = [0.5, 0.5]
        return one

    toolbox.register("population", tools.initRepeat, list, individual)
    toolbox.register("mutate", tools.mutESLogNormal, c=1.0, indpb=0.5)
    resumed, unbroken = resumed_and_unbroken(toolbox)
    assert outcome(resumed) == outcome(unbroken)
    assert resumed.best.strategy == unbroken.best.strategy


def test_other_individuals_need_encode_and_decode(toolbox, outcome, path, resumed_and_unbroken):
    toolbox.register("population", lambda n: [toolbox.point([(i,), (-i,)]) for i in range(n)])
    toolbox.register("evaluate", lambda one: (one[0][0] + one[1][0],))
    toolbox.register("mutate", tools.mutShuffleIndexes, indpb=0.5)
    with pytest.raises(InputError, match=r"toolbox\.encode"):
        evolve(toolbox, checkpoint=path)
    toolbox.register("encode", list)
    toolbox.register("decode", lambda genes: toolbox.point(map(tuple, genes)))
    resumed, unbroken = resumed_and_unbroken(toolbox)
    assert outcome(resumed) == outcome(unbroken)


def test_what_operators_remember_is_restored(toolbox, path):
    memory = {"calls": 0}
    toolbox.register("get_state", lambda: memory)
    toolbox.register("set_state", memory.update)
    evolve(toolbox, 2, checkpoint=path, callback=lambda run: memory.update(calls=7), **OPTIONS)
    memory["calls"] = 0
    evolve(toolbox, 2, checkpoint=path, **OPTIONS)
    assert memory == {"calls": 7}


def test_a_strategy_whose_state_is_hidden_is_refused(toolbox, path):
    strategy, sampler = cma.Strategy([1.0, 1.0], 1.0), base.Toolbox()
    sampler.register("generate", strategy.generate, toolbox.point)
    sampler.register("update", lambda population: strategy.update(population))
    with pytest.raises(InputError, match="get_state"):
        evolve(sampler, checkpoint=path)


def test_ctrl_c_loses_only_the_generation_in_hand(toolbox, outcome, path):
    def interrupt(run):
        if run.generation == 7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evolve(toolbox, 12, checkpoint=path, callback=interrupt, **OPTIONS)
    seen = []
    resumed = evolve(
        toolbox, 12, checkpoint=path, callback=lambda r: seen.append(r.generation), **OPTIONS
    )
    assert seen == [7, 8, 9, 10, 11, 12]
    assert outcome(resumed) == outcome(evolve(toolbox, 12, **OPTIONS))


def test_an_unseeded_run_resumes_with_its_saved_seed(toolbox, outcome, path):
    seed = evolve(toolbox, 3, population_size=6, checkpoint=path).seed
    resumed = evolve(toolbox, 6, population_size=6, checkpoint=path)
    assert outcome(resumed) == outcome(evolve(toolbox, 6, population_size=6, random_state=seed))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cxpb": 0.1}, "cxpb was 0.6 and is now 0.1"),
        ({"population_size": 7}, "population_size was 6"),
        ({"random_state": 4}, "random_state was 3"),
        ({"fingerprint": {"X": np.array([1.0, 2.0 + 1e-15])}}, "X changed"),
        ({"generations": 2}, "at generation 5"),
    ],
)
def test_changed_settings_are_refused_and_nothing_is_lost(toolbox, path, change, message):
    options = OPTIONS | {"generations": 5, "fingerprint": {"X": np.array([1.0, 2.0])}}
    evolve(toolbox, checkpoint=path, **options)
    before = path.read_bytes()
    with pytest.raises(InputError, match=message):
        evolve(toolbox, checkpoint=path, **options | change)
    assert path.read_bytes() == before


def test_a_changed_operator_is_refused(toolbox, path):
    evolve(toolbox, 2, checkpoint=path, **OPTIONS)
    toolbox.register("mutate", tools.mutGaussian, mu=0, sigma=0.9, indpb=0.3)
    with pytest.raises(InputError, match=r"mutate\.sigma was 0\.3"):
        evolve(toolbox, 4, checkpoint=path, **OPTIONS)


def test_data_hidden_in_a_closure_is_checked_by_scoring_again(toolbox, path):
    data = [1.0]
    toolbox.register("evaluate", lambda one: (abs(one[0] - data[0]),))
    evolve(toolbox, 2, checkpoint=path, **OPTIONS)
    data[0] = 2.0
    with pytest.raises(InputError, match="the fitness changed"):
        evolve(toolbox, 4, checkpoint=path, **OPTIONS)


def test_someone_elses_file_is_not_overwritten(toolbox, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("precious")
    with pytest.raises(InputError, match="not a deap-metric checkpoint"):
        evolve(toolbox, checkpoint=notes)
    assert notes.read_text() == "precious"


def test_an_unwritable_place_is_found_before_any_evaluation(toolbox, tmp_path):
    (tmp_path / "file").touch()
    toolbox.register("evaluate", lambda one: pytest.fail("work began"))
    with pytest.raises(InputError, match="cannot write"):
        evolve(toolbox, checkpoint=tmp_path / "file" / "run.json")


def test_the_saved_sample_of_version_1_resumes(toolbox, tmp_path):
    path = shutil.copy(Path(__file__).with_name("checkpoint-v1.json"), tmp_path)
    saved = json.loads(Path(path).read_text())["logbook"]
    run = evolve(toolbox, 4, checkpoint=path, fingerprint={}, **OPTIONS)
    assert run.logbook[:3] == saved
    assert run.generation == 4


SCRIPT = """
import random, sys, time
from deap import base, creator, tools
from deap_metric import evolve

creator.create("Fitness", base.Fitness, weights=(1.0,))
creator.create("Individual", list, fitness=creator.Fitness)
toolbox = base.Toolbox()
toolbox.register("individual", tools.initRepeat, creator.Individual, random.random, 5)
toolbox.register("population", tools.initRepeat, list, toolbox.individual)
toolbox.register("evaluate", lambda one: (sum(one),))
toolbox.register("select", tools.selTournament, tournsize=2)
toolbox.register("mate", tools.cxOnePoint)
toolbox.register("mutate", tools.mutGaussian, mu=0, sigma=1, indpb=0.3)

def report(run):
    print(run.generation, flush=True)
    if "slow" in sys.argv:
        time.sleep({4: 1, 8: 600}.get(run.generation, 0))

run = evolve(toolbox, 20, checkpoint=sys.argv[1], callback=report, random_state=0)
print(run.best, run.population, list(run.logbook))
"""


def test_a_killed_process_resumes_to_the_same_result(tmp_path):
    def command(*arguments):
        return [sys.executable, "-c", SCRIPT, *map(str, arguments)]

    with subprocess.Popen(
        command(tmp_path / "a", "slow"), stdout=subprocess.PIPE, text=True
    ) as victim:
        assert "8\n" in victim.stdout
        victim.kill()
    resumed = subprocess.check_output(command(tmp_path / "a"), text=True).splitlines()
    unbroken = subprocess.check_output(command(tmp_path / "b"), text=True).splitlines()
    assert 1 <= int(resumed[0]) <= 8
    assert resumed[-1] == unbroken[-1]


def one_plus_lambda(toolbox, lambda_):
    parent = toolbox.point([3.0] * 5)
    parent.fitness.values = toolbox.evaluate(parent)
    return cma.StrategyOnePlusLambda(parent, 1.0, lambda_=lambda_)


def multi_objective(toolbox, lambda_):
    two = type("Two", (base.Fitness,), {"weights": (-1.0, -1.0)})
    toolbox.register("point", creator.MetaCreator("Individual", list, {"fitness": two}))
    toolbox.register("evaluate", lambda one: (np.dot(one, one), (one[0] - 2) ** 2))
    parents = [toolbox.point([start, 1.0, 2.0]) for start in (-1.0, 0.5, 3.0)]
    for parent in parents:
        parent.fitness.values = toolbox.evaluate(parent)
    return cma.StrategyMultiObjective(parents, 1.0, mu=3, lambda_=lambda_)


def plain_cma(toolbox, lambda_):
    return cma.Strategy([3.0] * 20, 1.0, lambda_=lambda_)


@pytest.mark.parametrize("make", [plain_cma, one_plus_lambda, multi_objective])
def test_cma_resumes_with_no_state_written_by_hand(toolbox, outcome, path, make):
    def run(generations, lambda_=8, **options):
        strategy = make(toolbox, lambda_)
        toolbox.register("generate", strategy.generate, toolbox.point)
        toolbox.register("update", strategy.update)
        return evolve(toolbox, generations, random_state=0, **options)

    run(5, checkpoint=path)
    assert outcome(run(12, checkpoint=path)) == outcome(run(12))
    with pytest.raises(InputError, match="lambda_ was 8 and is now 9"):
        run(13, lambda_=9, checkpoint=path)
