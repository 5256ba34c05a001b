import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from deap_metric.evolution.seeding import paused_step, rng, seeded


def draws(seed):
    with seeded(seed):
        return random.random(), np.random.random(), rng.random()


def test_a_paused_step_lets_another_run_in_and_then_draws_as_if_alone():
    with seeded(0), ThreadPoolExecutor(1) as pool:
        with paused_step():
            other = pool.submit(draws, 1).result(timeout=20)
            random.random(), np.random.random()
        own = random.random(), np.random.random(), rng.random()
    assert (own, other) == (draws(0), draws(1))
