"""Time `KNNFitness` from a cold start to a whole run, and beside an earlier version.

    python experiments/benchmarks/fitness_uses.py [--k 5] [--beside FOLDER] [TABLE.csv ...]

FOLDER holds an earlier version of the package. Times are milliseconds, once compiled, for:

- cold: making a fitness and scoring one random matrix;
- single: one more matrix, by itself;
- batch: each matrix of a population, near the identity and random in equal parts;
- run: each matrix that `eaSimple` scores, breeding included;
- confusion: as for batch, with `confusion` in place of `hits`.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import time
import timeit
from pathlib import Path

import numpy as np
from deap import algorithms
from fitness_data import SHAPES, data_sets, populations

import deap_metric as dm


def time_uses(X: np.ndarray, y: np.ndarray, k: int) -> dict[str, float]:
    def least(function, *arguments) -> float:
        return 1000 * min(timeit.repeat(lambda: function(*arguments), number=1, repeat=4))

    count = 100 if len(X) < 3000 else 10
    halves = [matrices[: count // 2] for matrices in populations(X.shape[1]).values()]
    batch, one, fitness = np.concatenate(halves), halves[1][:1], dm.KNNFitness(X, y, k)
    times = {
        "batch": least(fitness.hits, batch) / count,
        "cold": least(lambda: dm.KNNFitness(X, y, k).hits(one)),
        "single": least(fitness.hits, one),
    }
    random.seed(0)
    toolbox = dm.make_toolbox(X, y, genome="full", k=k)
    population, start = toolbox.population(n=count), time.perf_counter()
    log = algorithms.eaSimple(population, toolbox, 0.6, 0.3, 10, verbose=False)[1]
    times["run"] = 1000 * (time.perf_counter() - start) / sum(log.select("nevals"))
    if hasattr(fitness, "confusion"):
        times["confusion"] = least(fitness.confusion, batch) / count
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--k", type=int, default=1)
    parser.add_argument("--beside", metavar="FOLDER")
    parser.add_argument("--json", action="store_true", help="print the bare times")
    arguments = parser.parse_args()
    times = {
        f"{name} | {len(X):,} × {X.shape[1]}": time_uses(X, y, arguments.k)
        for name, X, y in data_sets(SHAPES, arguments.tables)
    }
    if arguments.json:
        print(json.dumps(times))
        return
    earlier = times
    if arguments.beside:
        command = [sys.executable, __file__, "--json", f"--k={arguments.k}", *arguments.tables]
        environment = os.environ | {"PYTHONPATH": arguments.beside}
        earlier = json.loads(subprocess.check_output(command, env=environment))

    gains: dict[str, list[float]] = {"cold": [], "single": [], "batch": [], "run": []}
    print("| data | shape |", *(f"{use} |" for use in gains), "confusion / batch |")
    for name, now in times.items():
        for use, series in gains.items():
            series.append(earlier[name][use] / now[use])
        cells = [
            f"{now[use]:.3g}" + (f" ({series[-1]:.1f}×)" if arguments.beside else "")
            for use, series in gains.items()
        ]
        print(f"| {name} |", " | ".join(cells), f"| {now['confusion'] / now['batch']:.2f} |")
    for use, series in gains.items() if arguments.beside else ():
        mean = statistics.geometric_mean(series)
        print(f"{use}: {mean:.2f}× the earlier speed, least {min(series):.2f}×")


if __name__ == "__main__":
    main()
