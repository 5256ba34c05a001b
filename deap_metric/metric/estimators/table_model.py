"""A model that was fitted on a file, whose labels were typed as text."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin


@dataclass(frozen=True, eq=False)
class TableModel:
    """What ``deap-metric fit`` saves for classes, and `load` returns for it.

    It is its `estimator`, whose methods and attributes it has, but for one thing: labels that
    spell numbers come back as numbers, as they do from ``pandas.read_csv``.

    Attributes
    ----------
    estimator : EvolvedKNNClassifier
    """

    estimator: Any
    score = ClassifierMixin.score  # On the labels that `predict` gives here.

    @property
    def classes_(self) -> np.ndarray:
        """The labels: numbers where those spell exactly what was typed, and otherwise text."""
        classes = self.estimator.classes_
        for kind in (np.int64, np.float64) if classes.dtype == object else ():
            with suppress(ValueError, OverflowError):
                numbers = classes.astype(kind)
                if np.isfinite(numbers).all() and (numbers.astype(str) == classes).all():
                    return numbers
        return classes

    def predict(self, X: Any) -> np.ndarray:
        """Return one of `classes_` for each row."""
        return self.estimator.predict(X).astype(self.classes_.dtype)

    def explain(self, X: Any, top: int | None = None) -> pd.DataFrame:
        """List the training rows behind each prediction, as the estimator does."""
        return self.estimator.explain(X, top).astype({"target": self.classes_.dtype})

    def __getattr__(self, name: str) -> Any:
        if name == "estimator" or name.startswith("_"):  # As pickle asks of a blank instance.
            raise AttributeError(name)
        return getattr(self.estimator, f"{name}_" if name in ("schema", "encoder") else name)
