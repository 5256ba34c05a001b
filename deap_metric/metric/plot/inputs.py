"""What the plots accept as a metric, as rows and as names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deap_metric.errors import InputError

# A matrix, an individual with `.matrix`, or a fitted estimator with `.components_`.
Metric = Any


def as_matrix(metric: Metric, features: int | None = None) -> np.ndarray:
    """Return the metric's M, checked against the number of features if that is given."""
    if hasattr(metric, "fit") and not hasattr(metric, "components_"):
        raise InputError(f"This {type(metric).__name__} holds no matrix yet. Call fit first.")
    values: Any = getattr(metric, "components_", getattr(metric, "matrix", metric))
    # A population has two dimensions too, and would be drawn as a matrix of genes.
    if np.ndim(values) != 2 or any(hasattr(row, "fitness") for row in values):
        raise InputError(
            f"This {type(metric).__name__} is not one metric. Pass a matrix, a fitted estimator "
            "(a table's model.estimator), or one of our genomes, such as run.best, "
            "halloffame[0] or FullMatrix(genes)."
        )
    matrix = _as_table(values, "M")
    if features is not None and matrix.shape[1] != features:
        raise InputError(
            f"The matrix has {matrix.shape[1]} columns and X has {features} features. "
            "Pass the features that the matrix was evolved on."
        )
    return matrix


def as_rows(X: ArrayLike, y: ArrayLike | None = None) -> np.ndarray:
    """Return X as finite floats, checked against its labels if they are given."""
    rows = _as_table(X, "X")
    if y is not None and np.shape(y) != (len(rows),):
        raise InputError(
            f"X has {len(rows)} rows and y has shape {np.shape(y)}. Pass one label a row."
        )
    return rows


def names_of(count: int, given: Sequence[str] | None, *sources: object) -> list[str]:
    """Name the features: as `given`, else as a DataFrame or estimator does, else x0, x1, ..."""
    found = (getattr(s, "columns", getattr(s, "feature_names_in_", None)) for s in sources)
    known = [list(names) for names in found if names is not None]
    if any(names != known[0] for names in known):
        raise InputError(
            "X's columns are not those that the estimator was fitted on, in their order. "
            "Pass X[estimator.feature_names_in_]."
        )
    if given is None and not known:
        return [f"x{position}" for position in range(count)]
    names = known[0] if given is None else given
    if len(names) != count:
        raise InputError(f"There are {count} features and {len(names)} names. Pass one name each.")
    return [str(name) for name in names]


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of the `count` largest values, the largest first."""
    return np.argsort(-values, kind="stable")[:count]


def _as_table(values: Any, name: str) -> np.ndarray:
    try:
        table = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers only ({error}). Encode it first.") from error
    if table.ndim != 2 or table.size == 0:
        raise InputError(f"{name} must have rows and columns; its shape is {table.shape}.")
    if not np.isfinite(table).all():
        raise InputError(f"{name} holds NaN or infinity. Fill those cells before plotting.")
    return table
