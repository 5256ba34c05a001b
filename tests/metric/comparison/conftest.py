import numpy as np
import pytest


@pytest.fixture(scope="session")
def data():
    """Three classes in two features, beside a loud feature of noise."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=120)
    X = rng.normal(size=(120, 3)) * [1, 1, 50] + np.array([[0, 0, 0], [2, 0, 0], [0, 2, 0]])[y]
    return X, y


@pytest.fixture(scope="session")
def outcome():
    """All of a comparison but its times."""
    return lambda comparison: {
        name: [
            (f.correct.tolist(), f.fitness, f.matrix.tolist(), list(f.logbook))
            for f in result.folds
        ]
        for name, result in comparison.results.items()
    }
