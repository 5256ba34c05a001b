"""Measure the settings that the thesis leaves open, one change at a time.

python experiments/benchmarks/ga_settings.py diabetes.csv vehicle.csv ...
"""

import argparse

import numpy as np
import pandas as pd
from scipy.stats import sem
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

import deap_metric as dm

ROWS = 400
SEEDS = 2
CHANGES = {
    "defaults": {},
    "survivors by tournament": {"tournament_survivors": True},
    "offspring replace parents": {"compete": False},
    "25 individuals, 200 generations": {"population_size": 25, "generations": 200},
    "100 individuals, 50 generations": {"population_size": 100, "generations": 50},
    "cxpb 0.3, mutpb 0.7": {"cxpb": 0.3, "mutpb": 0.7},
    "cxpb 0.9, mutpb 0.2": {"cxpb": 0.9, "mutpb": 0.2},
    "indpb 0.03": {"indpb": 0.03},
    "indpb 0.3": {"indpb": 0.3},
}


def search(X, y, genome, seed, indpb=None, tournament_survivors=False, **options):
    toolbox = dm.make_toolbox(X, y, genome, win_probability=0.7, indpb=indpb)
    if tournament_survivors:
        toolbox.register("survive", toolbox.select)
    return dm.evolve(toolbox, target=len(y), random_state=seed, **options).best


def scores(frame, scale, change):
    """Yield the training fitness and held-out accuracy of each seed, fold and genome."""
    frame = frame.sample(min(len(frame), ROWS), random_state=0)
    X, y = frame.iloc[:, :-1].to_numpy(float), frame.iloc[:, -1].to_numpy()
    for seed in range(SEEDS):
        for train, test in StratifiedKFold(3, shuffle=True, random_state=seed).split(X, y):
            rows = StandardScaler(with_std=scale).fit(X[train]).transform(X)
            for genome in ("diagonal", "full"):
                best = search(rows[train], y[train], genome, seed, **change)
                points = rows @ best.matrix.T
                model = KNeighborsClassifier(1).fit(points[train], y[train])
                yield best.fitness.values[0] / len(train), model.score(points[test], y[test])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="+", help="CSV files of numbers, with the label last")
    real = [pd.read_csv(path) for path in parser.parse_args().tables]
    generated = [dm.datasets.load(name) for name in dm.datasets.GENERATORS]

    print("| Change | Real: training | held-out | Generated: training | held-out |")
    print("|---|---|---|---|---|")
    defaults = None
    for name, change in CHANGES.items():
        results = [
            100 * np.array([pair for frame in frames for pair in scores(frame, scale, change)])
            for frames, scale in ((real, True), (generated, False))
        ]
        columns = [column for result in results for column in result.T]
        if defaults is None:
            defaults, cells = columns, [f"{column.mean():.1f}" for column in columns]
        else:
            gains = map(np.subtract, columns, defaults)
            cells = [f"{gain.mean():+z.1f} ± {sem(gain):.1f}" for gain in gains]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
