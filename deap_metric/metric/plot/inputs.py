"""What the plots accept as a metric, as rows and as names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deap_metric.checks import as_features, as_matrices
from deap_metric.errors import InputError
from deap_metric.metric.genomes import matrix_of

# A matrix, an individual of a toolbox, or a fitted estimator with `.components_`.
Metric = Any


def as_matrix(metric: Metric, features: int | None = None) -> np.ndarray:
    """Return the metric's M, checked against the number of features if that is given."""
    if hasattr(metric, "fit") and not hasattr(metric, "components_"):
        raise InputError(f"This {type(metric).__name__} holds no matrix yet. Call fit first.")
    values: Any = metric.components_ if hasattr(metric, "components_") else matrix_of(metric)
    # A population has two dimensions too, and would be drawn as a matrix of genes.
    if np.ndim(values) != 2 or any(hasattr(row, "fitness") for row in values):
        raise InputError(
            f"This {type(metric).__name__} is not one metric. Pass a matrix, a fitted estimator, "
            "or an individual of a toolbox, such as run.best or halloffame[0]."
        )
    matrix = as_matrices([values], np.shape(values)[1])[0]
    if not np.isfinite(matrix).all():
        raise InputError("M holds NaN or infinity, so there is nothing to draw.")
    if features is not None and matrix.shape[1] != features:
        raise InputError(
            f"The matrix has {matrix.shape[1]} columns and X has {features} features. "
            "Pass the features that the matrix was evolved on."
        )
    return matrix


def as_rows(metric: Metric, X: Any, y: ArrayLike | None) -> np.ndarray:
    """Return X as the numbers on which the metric acts, checked against any labels."""
    rows = metric.encode(X).to_numpy() if hasattr(metric, "encoded_names_") else as_features(X)
    if y is not None and np.shape(y) != (len(rows),):
        raise InputError(
            f"X has {len(rows)} rows and y has shape {np.shape(y)}. Pass one label a row."
        )
    return rows


def names_of(count: int, given: Sequence[str] | None, metric: Metric, X: Any = None) -> list[str]:
    """Name the features: as `given`, else as the estimator or the frame does, else x0, x1, ..."""
    found = getattr(metric, "feature_names_in_", None), getattr(X, "columns", None)
    known = [list(names) for names in found if names is not None]
    if hasattr(metric, "encoded_names_"):  # Our estimators find their columns by name.
        known = [metric.encoded_names_]
    if any(names != known[0] for names in known):
        raise InputError(
            "X's columns are not those that the estimator was fitted on, in their order. "
            "Pass X[estimator.feature_names_in_]."
        )
    unnamed = [f"x{position}" for position in range(count)]
    names = next(iter(known), unnamed) if given is None else given
    if len(names) != count:
        raise InputError(f"There are {count} features and {len(names)} names. Pass one name each.")
    return [str(name) for name in names]


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of the `count` largest values, the largest first."""
    return np.argsort(-values, kind="stable")[:count]
