"""Time `compare` and the reports on long and wide tables, and the command from a cold start.

python experiments/benchmarks/compare.py tables [--quick]
python experiments/benchmarks/compare.py start [--release FOLDER]

FOLDER holds an earlier version of the package, to time beside this one.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import deap_metric as dm
from deap_metric.metric.report import comparison_report, model_report

ROOT = Path(__file__).parents[2]
RELEASED_METHODS = "identity,diagonal,symmetric,full,auto"


def table(rows: int, features: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, features))
    return X, X[:, :3].sum(axis=1) + rng.normal(size=rows) > 0


def timed(work: str, run: Callable[[], object]) -> object:
    """Print a row of the table, with the processor time of this process and its children."""
    started, before = time.perf_counter(), sum(os.times()[:4])
    result = run()
    seconds, processor = time.perf_counter() - started, sum(os.times()[:4]) - before
    print(f"| {work} | {seconds:.1f} | {processor:.1f} |", flush=True)
    return result


def start_up(name: str, package: Path, methods: list[str]) -> None:
    """Time the command on wine, first with nothing compiled and then again."""
    with tempfile.TemporaryDirectory() as folder:
        paths = os.pathsep.join([str(package), *sys.path[1:]])
        environment = os.environ | {"PYTHONPATH": paths, "NUMBA_CACHE_DIR": folder}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package keeps its bytecode.
        line = [sys.executable, "-m", "deap_metric", "compare", "wine", *methods]
        options = {"cwd": folder, "env": environment, "check": True, "capture_output": True}
        for run in ("first", "later"):
            timed(f"`compare wine`, {name}, {run} run", lambda: subprocess.run(line, **options))


def large_tables(shrink: int) -> None:
    dm.compare(*table(100, 10), "identity,diagonal,auto,model", patience=1)  # Loads the kernels.
    X, y = table(200_000 // shrink, 10)
    shape = f"{len(X):,} × 10"
    timed(f"`identity` on {shape}", lambda: dm.compare(X, y, "identity"))
    peer = make_pipeline(StandardScaler(), KNeighborsClassifier(1, n_jobs=-1))
    timed("scikit-learn's 1-NN on the same folds", lambda: cross_val_score(peer, X, y))

    X, y = table(100, 10_000)
    result = timed("`compare` on 100 × 10,000", lambda: dm.compare(X, y, random_state=0))
    timed("Its report", lambda: comparison_report(result))

    X, y = table(1_000_000 // shrink, 20)
    model = dm.EvolvedMetric(random_state=0).fit(X, y)
    timed(f"The report of a model of {len(X):,} × 20", lambda: model_report(model, X, y))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("tables", "start"))
    parser.add_argument("--quick", action="store_true", help="a fifth of the rows")
    parser.add_argument("--release", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    print("| Work | Seconds | Processor seconds |\n|---|---|---|")
    if arguments.part == "tables":
        large_tables(5 if arguments.quick else 1)
    else:
        start_up("five methods", ROOT, ["--genomes", RELEASED_METHODS])
        if arguments.release:
            start_up("the earlier version", arguments.release.absolute(), [])
        start_up("the default seven", ROOT, [])
