"""Count the studies that call one method different from itself under another name.

python experiments/benchmarks/false_alarms.py [--studies 200]
"""

import argparse

import numpy as np

import deap_metric as dm

TABLES, SEEDS = 4, 5


def draw(rng: np.random.Generator, test_set: bool) -> dict:
    """Return a table in which two of six features tell the class, through noise."""
    X = rng.normal(size=(180, 6))
    y = X[:, 0] + X[:, 1] + rng.normal(size=180) > 0
    return {"X": X[:90], "y": y[:90], "test": (X[90:], y[90:]) if test_set else None}


def alarms(number: int, test_set: bool) -> list[bool]:
    """Run one study, and say which of its tests find a difference."""
    rng = np.random.default_rng(number)
    tables = {f"table {at}": draw(rng, test_set) for at in range(TABLES)}
    seeds = range(SEEDS * number, SEEDS * (number + 1))
    methods = dict.fromkeys(("one", "two", "three"), "full")
    study = dm.study(
        tables, methods, seeds, evaluations=30, cv=3, settings=dm.GASettings(10), n_jobs=1
    )
    held_out, fitness = (
        bool((study.tests(measure=measure)["p_holm"] < 0.05).any())
        for measure in ("score", "training_fitness")
    )
    by_rank = study.ranking.alike != [list(study.ranking.ranks.index)]
    return [held_out, by_rank, held_out or by_rank, fitness]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200)
    count = parser.parse_args().studies
    print("| Held out | An arrow in the table | Ranks differ | Either | Training fitness |")
    print("|---|---|---|---|---|")
    for name, test_set in (("Three folds", False), ("A test set", True)):
        rates = np.mean([alarms(number, test_set) for number in range(count)], axis=0)
        print(f"| {name} | " + " | ".join(f"{rate:.1%}" for rate in rates) + " |", flush=True)
