"""Write two-class tables that each hold one difficulty, for `real_tables.py`.

python experiments/benchmarks/generated_tables.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

ROWS = 1500


def tables(rng: np.random.Generator) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the features of each table, and each row's chance of the second class."""
    X = rng.normal(size=(ROWS, 10))
    smooth = 2 * X[:, 0] - X[:, 1] + 1.5 * X[:, 2] * X[:, 3]
    rules = ((X[:, 0] > 0.8) & (X[:, 1] < 0.3)) | ((X[:, 2] < -0.5) & (X[:, 3] > 0))
    damaged = np.where(rng.random(X.shape) < 0.01, -999, X)
    drift = rng.normal(size=(ROWS, 10)).cumsum(axis=0) / 20
    return {
        "thresholds": (X, np.where(rules, 0.97, 0.03)),
        "skew": (np.exp(2 * X), expit(2 * smooth)),
        "noise_columns": (np.c_[X, rng.normal(size=(ROWS, 90))], expit(2 * smooth)),
        "rare_class": (X, expit(2 * smooth - 12)),
        "gaps": (np.where(rng.random(X.shape) < 0.15, np.nan, X), expit(2 * smooth)),
        "sentinels": (damaged, expit(2 * smooth)),
        "time_order": (np.c_[X, drift], expit(2 * smooth + 2 * drift[:, 0])),
        "pure_noise": (X, np.full(ROWS, 0.3)),
    }


def main() -> None:
    folder, rng = Path(sys.argv[1]), np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    for name, (X, chances) in tables(rng).items():
        frame = pd.DataFrame(X).add_prefix("x").assign(label=rng.random(ROWS) < chances)
        frame.to_csv(folder / f"{name}.csv", index=False)


if __name__ == "__main__":
    main()
