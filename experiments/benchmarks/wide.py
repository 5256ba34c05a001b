"""Time `deap-metric fit` and `predict` on wide tables, beside an earlier version.

python experiments/benchmarks/wide.py [--release FOLDER]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from sklearn.datasets import make_classification

SHAPES = [(2000, 1000), (100, 10_000), (5000, 384)]
QUERIES = 100


def processor_seconds(package: Path, folder: Path, *words: str) -> float:
    path = os.pathsep.join([str(package), os.environ.get("PYTHONPATH", "")])
    line, before = [sys.executable, "-m", "deap_metric", *words], sum(os.times()[2:4])
    # An installed package keeps its bytecode.
    environment = os.environ | {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run(line, cwd=folder, env=environment, check=True, capture_output=True)
    return sum(os.times()[2:4]) - before


def measure(package: Path, rows: int, features: int) -> dict[str, float]:
    X, y = make_classification(rows + QUERIES, features, n_informative=10, random_state=0)
    table = pd.DataFrame(X).add_prefix("x").assign(label=y).round(3)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table[:rows].to_csv(folder / "train.csv", index=False)
        table[rows:].to_csv(folder / "new.csv", index=False)
        fitting = processor_seconds(package, folder, "fit", "train.csv", "--model", "model.json")
        predicting = processor_seconds(
            package, folder, "predict", "model.json", "new.csv", "-o", "labels.csv"
        )
        return {
            "fit, processor s": fitting,
            "predict, processor s": predicting,
            "model, MB": (folder / "model.json").stat().st_size / 1e6,
            "accuracy": 100 * (pd.read_csv(folder / "labels.csv").iloc[:, -1] == y[rows:]).mean(),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, metavar="FOLDER")
    release, packages = parser.parse_args().release, {"ours": Path(__file__).parents[2]}
    packages |= {"earlier": release.absolute()} if release else {}
    for package in packages.values():
        measure(package, 100, 20)  # Compiles.
    results = {
        f"{rows:,} × {features:,}, {name}": measure(package, rows, features)
        for rows, features in SHAPES
        for name, package in packages.items()
    }
    print(pd.DataFrame(results).T.to_markdown(floatfmt=".1f"))


if __name__ == "__main__":
    main()
