"""Choose five features with EvolvedFeatureSelector and with its peers, and score 5-NN on them.

python experiments/benchmarks/selection.py vehicle.csv sonar.csv ...
python experiments/benchmarks/selection.py --parity 500 1000 2000
"""

import argparse
import random
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import deap_metric as dm

FEATURES = 5
ROWS = 1_000
NOISE_FEATURES = 200


def ours(X, y, count, seed):
    return dm.EvolvedFeatureSelector(count, n_jobs=1, random_state=seed).fit(X, y).get_support()


def forward(X, y, count, seed):
    selector = SequentialFeatureSelector(KNeighborsClassifier(), n_features_to_select=count)
    return selector.fit(X, y).get_support()


def genetic(X, y, count, seed):
    from sklearn_genetic import GAFeatureSelectionCV

    random.seed(seed)
    np.random.seed(seed)
    selector = GAFeatureSelectionCV(KNeighborsClassifier(), max_features=count, verbose=False)
    return selector.fit(X, y).support_


METHODS = {"ours": ours, "forward": forward, "sklearn-genetic-opt": genetic}


def measure(path, method, seeds):
    """Return the mean held-out accuracy in percent, and processor seconds a fit."""
    table, results = pd.read_csv(path), []
    for seed in range(seeds):
        frame = table.sample(ROWS, random_state=seed) if len(table) > ROWS else table
        X, y = frame.iloc[:, :-1].to_numpy(float), pd.factorize(frame.iloc[:, -1])[0]
        for train, test in StratifiedKFold(3, shuffle=True, random_state=seed).split(X, y):
            rows = StandardScaler().fit(X[train]).transform(X)
            started = time.process_time()
            support = method(rows[train], y[train], FEATURES, seed)
            seconds = time.process_time() - started
            model = KNeighborsClassifier().fit(rows[train][:, support], y[train])
            results.append((100 * model.score(rows[test][:, support], y[test]), seconds))
    return np.mean(results, axis=0)


def compare_on(paths, methods, seeds):
    figures = {
        Path(path).stem: np.concatenate([measure(path, METHODS[name], seeds) for name in methods])
        for path in paths
    }
    columns = [f"{name}: {unit}" for name in methods for unit in ("%", "s")]
    table = pd.DataFrame.from_dict(figures, orient="index", columns=columns)
    table.loc["mean"] = table.mean()
    print(table.to_markdown(floatfmt=".2f"))


def finds_parity(method, rows, continuous, seed):
    """Hide three features, whose signs' parity is the class, among 200 of noise."""
    generator = np.random.default_rng(seed)
    shape = rows, NOISE_FEATURES + 3
    X = generator.normal(size=shape) if continuous else generator.choice([-1.0, 1.0], shape)
    planted = generator.choice(shape[1], 3, replace=False)
    return method(X, (X[:, planted] > 0).sum(axis=1) % 2, FEATURES, seed)[planted].all()


def parity(methods, seeds, sizes):
    found = {
        f"{name}, {'normal' if continuous else 'binary'} features": [
            sum(finds_parity(METHODS[name], rows, continuous, seed) for seed in range(seeds))
            for rows in sizes
        ]
        for name in methods
        for continuous in (False, True)
    }
    print(f"Runs of {seeds} that found all three, by the number of rows")
    print(pd.DataFrame.from_dict(found, orient="index", columns=sizes).to_markdown())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", help="CSV files of numbers, with the label last")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=1, help="samples of each table")
    parser.add_argument("--parity", nargs="+", type=int, metavar="ROWS", help="find a parity")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    table = dm.datasets.load("wine")
    ours(table.iloc[:, :-1], table.iloc[:, -1], FEATURES, 0)  # Loads or compiles the kernel.
    if arguments.parity:
        parity(arguments.methods, arguments.seeds, arguments.parity)
    else:
        compare_on(arguments.tables, arguments.methods, arguments.seeds)


if __name__ == "__main__":
    main()
