"""How the accuracy benchmarks split a table and score a metric."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

MAX_ROWS = 1000
# The learner was designed without these, so their figures are reported apart.
SET_ASIDE = ("glass", "heart_statlog", "magic", "musk1", "pendigits", "wine_quality_red")


class Split(NamedTuple):
    """Standardised training rows with their labels, and test rows with theirs."""

    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray

    @classmethod
    def standardised(cls, train: pd.DataFrame, test: pd.DataFrame) -> "Split":
        """Split off the last column, and standardise the others on the training part."""
        X, X_test = (part.iloc[:, :-1].to_numpy(float) for part in (train, test))
        y, y_test = (part.iloc[:, -1].to_numpy(str) for part in (train, test))
        scaler = StandardScaler().fit(X)
        return cls(scaler.transform(X), y, scaler.transform(X_test), y_test)

    def accuracy(self, matrix: np.ndarray, k: int = 1, weights: str = "uniform") -> float:
        """Return the test accuracy, in percent, of scikit-learn's k-NN under `matrix`."""
        knn = KNeighborsClassifier(k, weights=weights).fit(self.X @ matrix.T, self.y)
        return 100 * knn.score(self.X_test @ matrix.T, self.y_test)


def parse_arguments(description: str) -> argparse.Namespace:
    """Read the folder of tables and the number of seeds from the command line."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="CSV files with a header, label last")
    parser.add_argument("--seeds", type=int, default=3)
    return parser.parse_args()


def tables(folder: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the name of each CSV file in `folder`, and a sample of its distinct rows."""
    for path in sorted(folder.glob("*.csv")):
        table = pd.read_csv(path).drop_duplicates()
        yield path.stem, table.sample(MAX_ROWS, random_state=0) if len(table) > MAX_ROWS else table


def folds() -> StratifiedKFold:
    """Return the four folds on which every table is scored."""
    return StratifiedKFold(4, shuffle=True, random_state=0)


def splits(folder: Path) -> Iterator[tuple[str, Split]]:
    """Yield the splits of each CSV file in `folder`, with the table's name."""
    for name, table in tables(folder):
        for train, test in folds().split(table, table.iloc[:, -1].astype(str)):
            yield name, Split.standardised(table.iloc[train], table.iloc[test])


def with_means(by_table: pd.DataFrame) -> pd.DataFrame:
    """Append the mean of all tables, and of the tuning and set-aside tables if there are both."""
    aside = by_table.index.isin(SET_ASIDE)
    parts = {"tuning": by_table[~aside], "set aside": by_table[aside]} if aside.any() else {}
    parts["all"] = by_table
    means = {f"mean, {name} ({len(part)})": part.mean() for name, part in parts.items()}
    return pd.concat([*list(parts.values())[:2], pd.DataFrame(means).T])
