"""A classifier for tables as people keep them, with categories, gaps and spare columns."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from deap_metric.errors import InputError
from deap_metric.io.encoding import TableEncoder
from deap_metric.io.table import Schema, Table
from deap_metric.wording import quoted


@dataclass(frozen=True, eq=False)
class TableModel:
    """What ``deap-metric fit`` saves, and `load` returns for it.

    Its methods take a DataFrame that has the training features by name, in any order and among
    any other columns, or an array of just those features.

    Attributes
    ----------
    schema : Schema
        The training table's columns, and their roles.
    encoder : TableEncoder or None
        Fills gaps and encodes categories as in training.
    estimator : EvolvedKNNClassifier or EvolvedMetric
        Fitted on the encoded features.
    """

    schema: Schema
    encoder: TableEncoder | None
    estimator: Any

    @classmethod
    def train(cls, estimator: Any, dataset: Table) -> Self:
        """Fit an encoder, and then `estimator`, on a table."""
        model = cls(dataset.schema, TableEncoder().fit(dataset.features), estimator)
        estimator.fit(model.encode(dataset.features), dataset.labels, groups=dataset.groups)
        return model

    @classmethod
    def around(cls, estimator: Any) -> Self:
        """Describe the table that an estimator fitted in Python expects."""
        named = hasattr(estimator, "feature_names_in_")
        unnamed = (f"x{position}" for position in range(estimator.n_features_in_))
        features = tuple(estimator.feature_names_in_ if named else unnamed)
        target = "label"
        while target in features:
            target += "_"
        classes = tuple(map(str, getattr(estimator, "classes_", ())))
        schema = Schema((*features, target), named, target, features, (), classes)
        return cls(schema, None, estimator)

    @property
    def classes_(self) -> np.ndarray:
        """The labels: numbers where those spell exactly what was typed, and otherwise text."""
        classes = self.estimator.classes_
        if self.encoder is not None:
            for kind in (np.int64, np.float64):
                with suppress(ValueError, OverflowError):
                    numbers = classes.astype(kind)
                    if np.isfinite(numbers).all() and (numbers.astype(str) == classes).all():
                        return numbers
        return classes

    def predict(self, X: pd.DataFrame | ArrayLike) -> np.ndarray:
        """Return one of `classes_` for each row."""
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def predict_proba(self, X: pd.DataFrame | ArrayLike) -> np.ndarray:
        """Return each row's share of the vote for each of `classes_`."""
        return self.estimator.predict_proba(self.encode(X))

    def transform(self, X: pd.DataFrame | ArrayLike) -> np.ndarray:
        """Map the rows to where the Euclidean distance is the learned one."""
        return self.estimator.transform(self.encode(X))

    def encode(self, X: pd.DataFrame | ArrayLike) -> pd.DataFrame | np.ndarray:
        """Return the numbers that `estimator` takes for these rows."""
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
        if not any(isinstance(name, str) for name in frame.columns):
            frame = frame.set_axis(self._names_by_position(frame.shape[1]), axis="columns")
        if self.encoder is None:
            return self._without_gaps(frame[list(self.schema.features)])
        encoded = self.encoder.transform(frame)
        return pd.DataFrame(encoded, columns=self.encoder.get_feature_names_out(), copy=False)

    def _names_by_position(self, width: int) -> tuple[str, ...]:
        for names in (self.schema.features, self.schema.columns):
            if len(names) == width:
                return names
        raise InputError(
            f"X has {width:,} unnamed columns. Give the {len(self.schema.features):,} features in "
            "their training order, or a DataFrame with their names."
        )

    def _without_gaps(self, features: pd.DataFrame) -> pd.DataFrame | np.ndarray:
        if (gaps := features.isna().to_numpy()).any():
            row, column = np.unravel_index(gaps.argmax(), gaps.shape)
            raise InputError(
                f"Row {row + 1:,} has no value for {quoted(features.columns[column])}, and a model "
                "fitted in Python fills no gaps. Fill the cell, or use `deap-metric fit`."
            )
        return features if self.schema.has_header else features.to_numpy()
