"""Time each plot and the report, drawing included, from small tables to very large ones."""

import io
import time

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import deap_metric as dm
from deap_metric.metric.report import model_report

# Rows, features and classes.
SHAPES = [(100, 4, 2), (10_000, 100, 10), (100_000, 1_000, 100)]
PLOTS = {
    "matrix": lambda model, X, y, ax: dm.plot.matrix(model.components_, ax=ax),
    "importances": lambda model, X, y, ax: dm.plot.importances(model.components_, X, ax=ax),
    "before_after": lambda model, X, y, ax: dm.plot.before_after(model, X, y, ax=ax),
    "ellipses": lambda model, X, y, ax: dm.plot.ellipses(model, X, y, ax=ax),
    "regions": lambda model, X, y, ax: dm.plot.regions(model, X, y, ax=ax),
}


def time_plots(rows: int, features: int, classes: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    y = np.arange(rows) % classes
    X = rng.normal(size=(rows, features)) + rng.normal(size=(classes, features))[y]
    # Only the model's shape bears on the time, so it is fitted briefly and given a dense matrix.
    model = dm.EvolvedMetric("diagonal", generations=1, population_size=2).fit(X[:1000], y[:1000])
    model.components_ = rng.normal(size=(features, features))
    seconds = {}
    for name, plot in PLOTS.items():
        started = time.perf_counter()
        ax = plot(model, X, y, Figure(layout="constrained").subplots())
        ax.figure.savefig(io.BytesIO(), format="png")
        seconds[name] = time.perf_counter() - started
    started = time.perf_counter()
    model_report(model, X, y)
    return seconds | {"model_report": time.perf_counter() - started}


if __name__ == "__main__":
    time_plots(*SHAPES[0])  # Imports and compiled kernels load here.
    table = {"{:,} × {:,}, {} classes".format(*shape): time_plots(*shape) for shape in SHAPES}
    print(pd.DataFrame(table).T.round(2).to_string())
