import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

from deap_metric import DiagonalMatrix, InputError
from deap_metric.evolution.seeding import seeded
from deap_metric.metric.thesis import GASettings, mut_gaussian_vectorised, run_thesis_ga
from deap_metric.metric.toolbox import mut_gaussian_clipped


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
