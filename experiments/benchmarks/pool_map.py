"""Time a generation's scoring with the toolbox's own `map` and with a process pool's.

python experiments/benchmarks/pool_map.py diabetes.csv
"""

import argparse
import multiprocessing
import timeit
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import deap_metric as dm

POPULATION = 100


@dataclass
class ThroughScikitLearn:
    """A slow fitness that holds the interpreter. A pool needs it to pickle, so it is no closure."""

    X: np.ndarray
    y: np.ndarray

    def __call__(self, individual):
        rows = self.X @ individual.matrix.T
        return (cross_val_score(KNeighborsClassifier(1), rows, self.y, cv=10).mean(),)


def milliseconds(toolbox, scoring_map):
    def score():
        return list(scoring_map(toolbox.evaluate, toolbox.population(n=POPULATION)))

    return 1_000 * min(timeit.repeat(score, number=1, repeat=4))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", help="a CSV file of numbers with a header, and the label last")
    frame = pd.read_csv(parser.parse_args().table)
    X, y = frame.iloc[:, :-1].to_numpy(float), pd.factorize(frame.iloc[:, -1])[0]
    toolboxes = {
        "`KNNFitness`": dm.make_toolbox(X, y),
        "`cross_val_score`": dm.make_toolbox(X, fitness=ThroughScikitLearn(X, y)),
    }
    print("| Fitness | The toolbox's `map` | `Pool.map` |\n|---|---|---|")
    with multiprocessing.get_context("spawn").Pool() as pool:
        for name, toolbox in toolboxes.items():
            own, pooled = (milliseconds(toolbox, one) for one in (toolbox.map, pool.map))
            print(f"| {name} | {own:,.1f} ms | {pooled:,.1f} ms |")


if __name__ == "__main__":
    main()
