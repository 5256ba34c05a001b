"""The awkward inputs that every back end must get right."""

import os
import subprocess
import sys

import numpy as np
import pytest


def with_outliers(rng, X):
    X[rng.integers(len(X), size=3)] *= [[1e4], [1e9], [1e30]]
    return X


DATA = {
    "normal": lambda rng, X: X,
    "duplicates": lambda rng, X: X[rng.integers(len(X) // 3, size=len(X))],
    "grid": lambda rng, X: np.round(1.5 * X),
    "binary": lambda rng, X: (X > 0) * 1.0,
    "one crowd": lambda rng, X: X * (rng.random((len(X), 1)) < 0.7),
    "offset": lambda rng, X: X + 1e6,
    "offset grid": lambda rng, X: np.round(2 * X) + 1e6,
    "outliers": with_outliers,
    "scales": lambda rng, X: X * 10.0 ** rng.integers(-12, 12, X.shape[1]),
    "sizes": lambda rng, X: (1 + X / 50) * 10.0 ** rng.uniform(0, 5, (len(X), 1)),
    "near ties": lambda rng, X: np.round(X) + 1e-9 * rng.normal(size=X.shape),
    "far clusters": lambda rng, X: X + 1e7 * rng.integers(2, size=(len(X), 1)),
    "sparse": lambda rng, X: X * (rng.random(X.shape) < 0.05),
    "heavy tails": lambda rng, X: X / rng.normal(size=X.shape),
}


def make_case(kind, seed, rows, features, classes):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(rows) % classes)
    X = rng.normal(size=(rows, features)) + 0.7 * rng.normal(size=(classes, features))[y]
    square = (features, features)
    matrices = [
        np.eye(features),
        np.zeros(square),
        np.diag(rng.integers(-2, 3, features)),
        rng.integers(-1, 2, square),
        rng.uniform(-1, 1, square),
        np.outer(rng.normal(size=features), rng.normal(size=features)),
    ]
    folds = rng.permutation(np.arange(rows) % rng.choice([2, 10, rows]))
    return DATA[kind](rng, X), y, folds, np.array(matrices, dtype=float)


@pytest.fixture(scope="session")
def case():
    return make_case


@pytest.fixture(params=DATA)
def kind(request):
    return request.param


@pytest.fixture
def rerun(request):
    """Run some tests of the asking file in a new process, since numba reads its settings once."""

    def run(selection, **environment):
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
        command += [str(request.path), "-k", selection]
        return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)

    return run
