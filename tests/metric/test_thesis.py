import json
import random
import shutil
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from deap_metric import DiagonalMatrix, InputError, KNNFitness
from deap_metric.evolution.seeding import seeded
from deap_metric.metric.thesis import GASettings, mut_gaussian_vectorised, run_thesis_ga
from deap_metric.metric.toolbox import mut_gaussian_clipped
from deap_metric.storage import unpack_array


@pytest.fixture
def lines():
    """Two lines at 45°, on which a point's nearest neighbour is across the gap."""
    labels = np.arange(120) % 2
    along = 3.0 * (np.arange(120) // 2)
    rows = np.column_stack([along, labels]) + np.random.default_rng(0).uniform(-0.1, 0.1, (120, 2))
    return rows @ [[1, 1], [-1, 1]], labels


def test_a_full_matrix_learns_a_rotation_and_stops_at_a_perfect_score(lines):
    run = run_thesis_ga(*lines, "full", cv="loo", random_state=0)
    assert (run.best.fitness.values, run.stopped_by) == ((120,), "target")
    assert run.generation < 100


def test_a_diagonal_cannot_learn_a_rotation(lines):
    settings = GASettings(population_size=12, generations=20)
    run = run_thesis_ga(*lines, "diagonal", settings, cv="loo", random_state=0)
    assert run.best.fitness.values[0] < 90
    assert (run.generation, len(run.population)) == (20, 12)
    assert run.logbook.select("max") == run.logbook.select("best")


@pytest.mark.parametrize(
    "change",
    [
        {"cxpb": 0},
        {"mutpb": 1},
        {"sigma": 0.1},
        {"indpb": 1},
        {"tournament_size": 5},
        {"win_probability": 1},
    ],
    ids=str,
)
def test_every_setting_bears_on_the_run(lines, change):
    default, changed = (
        run_thesis_ga(*lines, "diagonal", GASettings(generations=3, **options), random_state=0)
        for options in ({}, change)
    )
    assert default.population != changed.population


@pytest.mark.parametrize(
    "bad", [{"population_size": 1}, {"generations": 1.5}, {"indpb": 2}], ids=str
)
def test_bad_settings_are_refused_when_made(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        GASettings(**bad)


def test_the_vectorised_mutation_is_distributed_as_deaps():
    with seeded(0):
        (ours,), (deaps,) = (
            mutate(DiagonalMatrix([0.4] * 20_000), mu=0, sigma=0.5, indpb=0.3)
            for mutate in (mut_gaussian_vectorised, mut_gaussian_clipped)
        )
    assert (min(ours), max(ours)) == (-1, 1)
    assert stats.ks_2samp(ours, deaps).pvalue > 0.05


def test_a_foreign_thread_that_draws_random_numbers_changes_nothing(lines):
    def run():
        return run_thesis_ga(*lines, "diagonal", GASettings(20, 40), random_state=0).population

    def disturb():
        while not done.is_set():
            random.random(), np.random.random()
            time.sleep(0)

    expected, done = run(), threading.Event()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(disturb)
        try:
            assert run() == expected
        finally:
            done.set()
            sys.setswitchinterval(interval)


def test_a_version_1_checkpoint_resumes_from_its_population_under_todays_scores(tmp_path):
    generator = np.random.default_rng(0)
    X = generator.integers(0, 3, (60, 3)).astype(float)
    y = (X[:, 0] + generator.integers(0, 2, 60) > 1).astype(int)
    path = Path(shutil.copy(Path(__file__).parent / "saved" / "thesis-checkpoint-1.json", tmp_path))
    saved = json.loads(path.read_text())

    def resume(generations, rows=X, **options):
        settings = GASettings(6, generations)
        return run_thesis_ga(rows, y, "symmetric", settings, checkpoint=path, **options)

    with pytest.raises(InputError, match="X changed"):
        resume(4, rows=X + 1)
    with pytest.raises(InputError, match="k was 1 and is now 3"):
        resume(4, k=3)
    restored, fitness = resume(2), KNNFitness(X, y)
    assert [list(one) for one in restored.population] == [
        unpack_array(one["genome"]["genes"]).tolist() for one in saved["population"]
    ]
    assert [one.fitness.values for one in restored.population] == fitness.batch(restored.population)
    assert restored.best.fitness.values == max(fitness.batch([restored.best, *restored.population]))
    assert resume(4).logbook[:3] == saved["logbook"]
    assert json.loads(path.read_text())["version"] == 2
    assert resume(5).generation == 5
