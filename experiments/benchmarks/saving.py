"""Time saving and loading a large classifier, and writing rows as CSV, beside their peers.

python experiments/benchmarks/saving.py [--rows 1000000] [--features 20] [--repeats 3]
"""

import argparse
import os
import tempfile
import timeit
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import skops.io

import deap_metric as dm
from deap_metric.io.export import to_csv

CSV_ROWS = 50_000


def large_classifier(X, y):
    """Fit on a few rows and then hold them all: only the model's size matters here."""
    model = dm.EvolvedKNNClassifier(n_neighbors=5, random_state=0).fit(X[:300], y[:300])
    model.predictor_ = replace(model.predictor_, rows=X, targets=y)
    model.train_positions_ = np.arange(len(X))
    del model.logbook_  # skops cannot store one.
    return model


def synced(dump):
    """Make a peer wait for the disk, as `dm.save` does."""

    def save(model, path):
        with path.open("wb") as file:
            dump(model, file)
            file.flush()
            os.fsync(file.fileno())

    return save


def load_with_skops(path):
    return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--features", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    def best(function, *arguments):
        return min(timeit.repeat(lambda: function(*arguments), number=1, repeat=args.repeats))

    X = np.random.default_rng(0).normal(size=(args.rows, args.features))
    y = (X[:, 0] > X[:, 1]).astype(int)
    model = large_classifier(X, y)
    formats = {
        "deap_metric": (dm.save, dm.load),
        "skops": (synced(skops.io.dump), load_with_skops),
        "joblib": (synced(joblib.dump), joblib.load),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, (save, load) in formats.items():
            path = Path(folder, name)
            saving, loading = best(save, model, path), best(load, path)
            size = path.stat().st_size / 1e6
            print(f"{name:12} save {saving:.2f} s, load {loading:.2f} s, {size:.0f} MB")

    frame = pd.DataFrame(X[:CSV_ROWS]).assign(label=np.where(y[:CSV_ROWS], "yes", "no"))
    ours, theirs = best(to_csv, frame), best(lambda: frame.to_csv(index=False))
    print(f"CSV of {len(frame):,} rows: {ours:.2f} s, pandas {theirs:.2f} s, {theirs / ours:.0f}×")


if __name__ == "__main__":
    main()
