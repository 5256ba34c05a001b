"""Time DEAP's unmodified `eaSimple` on our toolbox, beside the same loop over scikit-learn.

python experiments/benchmarks/stock_loop.py diabetes.csv
python experiments/benchmarks/stock_loop.py diabetes.csv --objective mcc
"""

import argparse
import random
import statistics
import time

import numpy as np
import pandas as pd
from deap import algorithms, tools
from sklearn.metrics import accuracy_score, matthews_corrcoef
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import deap_metric as dm

POPULATION = 100
GENERATIONS = 100
REPEATS = 7
METRICS = {"hits": accuracy_score, "mcc": matthews_corrcoef}


def our_toolbox(X, y, objective):
    return dm.make_toolbox(X, y, genome="full", objective=objective)


def scikit_learn_toolbox(X, y, objective):
    def score(individual):
        rows = X @ individual.matrix.T
        return (METRICS[objective](y, cross_val_predict(KNeighborsClassifier(1), rows, y, cv=10)),)

    toolbox = our_toolbox(X, y, objective)
    toolbox.register("evaluate", score)
    toolbox.register("map", map)
    return toolbox


def free_toolbox(X, y, objective):
    """Scoring costs nothing here, which leaves the time of DEAP's loop and operators."""
    toolbox = our_toolbox(X, y, objective)
    toolbox.register("map", lambda _, individuals: [(one[0],) for one in individuals])
    return toolbox


def run(make, data, generations, seed):
    """Return the seconds of a whole run, with the making of its toolbox, and its evaluations."""
    random.seed(seed)
    started = time.perf_counter()
    toolbox = make(*data)
    _, logbook = algorithms.eaSimple(
        toolbox.population(n=POPULATION),
        toolbox,
        cxpb=0.6,
        mutpb=0.3,
        ngen=generations,
        stats=dm.statistics(),
        halloffame=tools.HallOfFame(1),
        verbose=False,
    )
    return time.perf_counter() - started, sum(logbook.select("nevals"))


def median_run(make, data):
    runs = [run(make, data, GENERATIONS, seed) for seed in range(REPEATS)]
    return map(statistics.median, zip(*runs, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", help="a CSV file of numbers with a header, and the label last")
    parser.add_argument(
        "--slow-generations",
        type=int,
        default=GENERATIONS,
        help="time scikit-learn over this many generations, and scale by the evaluations",
    )
    parser.add_argument("--objective", choices=METRICS, default="hits")
    arguments = parser.parse_args()
    frame = pd.read_csv(arguments.table)
    X = frame.iloc[:, :-1].to_numpy(float)
    y = np.unique(frame.iloc[:, -1], return_inverse=True)[1]
    data = X, y, arguments.objective

    run(our_toolbox, data, 1, seed=0)  # Loads or compiles the kernel.
    ours, evaluations = median_run(our_toolbox, data)
    loop, _ = median_run(free_toolbox, data)
    slow, slow_evaluations = run(scikit_learn_toolbox, data, arguments.slow_generations, seed=0)
    theirs = slow * evaluations / slow_evaluations

    print(f"{X.shape[0]} × {X.shape[1]}, {POPULATION} × {GENERATIONS}, {evaluations} evaluations")
    print(f"deap_metric      {ours:8.3f} s, of which DEAP's loop and operators {loop:.3f} s")
    print(f"scikit-learn     {theirs:8.3f} s, from {slow:.1f} s for {slow_evaluations} evaluations")
    print(f"ratio            {theirs / ours:8.0f}×")


if __name__ == "__main__":
    main()
