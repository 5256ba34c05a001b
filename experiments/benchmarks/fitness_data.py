"""The tables and the matrices on which the fitness is timed."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.preprocessing import scale

SHAPES = [(250, 2, 2), (768, 8, 2), (2310, 19, 7), (3500, 96, 2), (10_000, 16, 10), (20_000, 4, 2)]
POPULATION = 100


def data_sets(shapes: list[tuple[int, int, int]], tables: list[Path]) -> Iterator[tuple]:
    for rows, features, classes in shapes:
        options = {"n_informative": max(2, features // 2), "n_redundant": 0, "n_classes": classes}
        yield "generated", *make_classification(rows, features, random_state=0, **options)
    for path in tables:
        frame = pd.read_csv(path)
        yield (
            path.stem,
            scale(frame.iloc[:, :-1].to_numpy(float)),
            pd.factorize(frame.iloc[:, -1])[0],
        )


def populations(features: int) -> dict[str, np.ndarray]:
    rng, shape = np.random.default_rng(0), (POPULATION, features, features)
    near = np.eye(features) + 0.1 * rng.normal(size=shape) / np.sqrt(features)
    return {"near identity": near, "random": rng.uniform(-1, 1, shape)}
