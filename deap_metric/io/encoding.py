"""From a table with categories and gaps to an array of numbers."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from deap_metric.errors import InputError
from deap_metric.io.identifiers import MAX_CATEGORIES
from deap_metric.io.readers.cells import counterparts, spelling_key
from deap_metric.io.readers.sources import MAX_CELLS
from deap_metric.wording import listed, quoted


class TableEncoder(TransformerMixin, BaseEstimator):
    """Fill missing cells and one-hot encode text, learning both from the training rows alone.

    A missing number becomes its column's median, and a missing category the commonest one.
    A column of text becomes one column for each of its 100 commonest categories; any other
    category, seen in training or not, is zero in all of them. Columns keep their order.

    Attributes
    ----------
    fill_values_ : ndarray of shape (n_features_in_,)
        What stands in for a missing cell: a median, or a position among the categories.
    categories_ : dict
        The sorted categories of each column of text, by the column's position.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Set only when fitted on a DataFrame whose column names are strings.

    Examples
    --------
    >>> frame = pd.DataFrame({"size": [1.0, None, 3.0], "colour": ["red", "blue", "red"]})
    >>> TableEncoder().fit_transform(frame).tolist()
    [[1.0, 0.0, 1.0], [2.0, 1.0, 0.0], [3.0, 0.0, 1.0]]
    """

    def fit(self, X: pd.DataFrame | ArrayLike, y: object = None) -> Self:
        """Learn the medians and the categories of `X`."""
        frame = self._frame(X, reset=True)
        self.categories_: dict[int, list[str]] = {}
        self.fill_values_ = np.zeros(frame.shape[1])
        for position, kind in enumerate(frame.dtypes):
            if not pd.api.types.is_numeric_dtype(kind):
                common = _commonest(frame.iloc[:, position])
                self.categories_[position] = categories = sorted(common)
                self.fill_values_[position] = categories.index(common[0]) if common else -1
        self.fill_values_[self._numeric_positions()] = _medians(self._numbers(frame))
        return self

    def transform(self, X: pd.DataFrame | ArrayLike) -> np.ndarray:
        """Return `X` as a C-ordered array of finite float64 numbers."""
        check_is_fitted(self)
        frame = self._frame(X, reset=False)
        numeric = self._numeric_positions()
        numbers = np.array(self._numbers(frame), order="C")
        np.copyto(numbers, self.fill_values_[numeric], where=np.isnan(numbers))
        if not self.categories_:
            return numbers

        widths = np.ones(self.n_features_in_, dtype=int)
        widths[list(self.categories_)] = list(map(len, self.categories_.values()))
        if len(frame) * widths.sum() > MAX_CELLS:
            raise InputError(
                f"One column for each category would make more than {MAX_CELLS:,} cells. "
                "Leave out the columns with most categories, or use fewer rows."
            )
        starts = np.cumsum(widths) - widths
        encoded = np.zeros((len(frame), widths.sum()))
        encoded[:, starts[numeric]] = numbers
        for position, categories in self.categories_.items():
            offsets = _offsets(frame.iloc[:, position], categories, self.fill_values_[position])
            rows = np.flatnonzero(offsets >= 0)
            encoded[rows, starts[position] + offsets[rows]] = 1.0
        return encoded

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return a name for each output column: ``size``, ``colour=blue``, ``colour=red``."""
        check_is_fitted(self)
        default = [f"x{position}" for position in range(self.n_features_in_)]
        given = (
            getattr(self, "feature_names_in_", default)
            if input_features is None
            else input_features
        )
        names: list[str] = []
        for position, name in zip(range(self.n_features_in_), np.asarray(given), strict=True):
            if position in self.categories_:
                names += [f"{name}={category}" for category in self.categories_[position]]
            else:
                names.append(str(name))
        return np.array(names, dtype=object)

    def to_dict(self) -> dict[str, Any]:
        """Return the fitted state as JSON types."""
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        return {
            "names": None if names is None else names.tolist(),
            "fill_values": self.fill_values_.tolist(),
            "categories": [self.categories_.get(at) for at in range(self.n_features_in_)],
        }

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> Self:
        """Rebuild a fitted encoder from `to_dict`, or raise `InputError` if it is damaged."""
        encoder = cls()
        try:
            encoder.fill_values_ = check_array([state["fill_values"]], dtype=float)[0]
            encoder.n_features_in_ = len(encoder.fill_values_)
            encoder.categories_ = {}
            columns = zip(state["categories"], encoder.fill_values_, strict=True)
            for position, (categories, fill) in enumerate(columns):
                if categories is not None:
                    if categories != sorted(set(map(str, categories))) or fill >= len(categories):
                        raise ValueError("not a list of categories")
                    encoder.categories_[position] = categories
            if state["names"] is not None:
                names = np.array(list(map(str, state["names"])), dtype=object)
                encoder.feature_names_in_ = names.reshape(encoder.n_features_in_)
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError("The saved encoding is damaged. Fit the model again.") from error
        return encoder

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _frame(self, X: pd.DataFrame | ArrayLike, *, reset: bool) -> pd.DataFrame:
        if not isinstance(X, pd.DataFrame):
            array = validate_data(self, X, reset=reset, dtype=float, ensure_all_finite="allow-nan")
            return pd.DataFrame(array, copy=False)
        if X.empty:
            raise InputError(f"The table has shape {X.shape}. It needs a row and a column.")
        if not reset and hasattr(self, "feature_names_in_"):
            names = self.feature_names_in_.tolist()
            if missing := [name for name in names if name not in X.columns]:
                raise InputError(
                    f"The table lacks the training columns {listed(missing)}. Add them."
                )
            X = X if names == X.columns.tolist() else X[names]
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _numeric_positions(self) -> list[int]:
        return [at for at in range(self.n_features_in_) if at not in self.categories_]

    def _numbers(self, frame: pd.DataFrame) -> np.ndarray:
        numeric = frame.iloc[:, self._numeric_positions()] if self.categories_ else frame
        try:
            numbers = numeric.to_numpy(dtype=float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"A column of numbers in training now holds something else: {error}. Fix the cell."
            ) from error
        if (infinite := np.isinf(numbers).any(axis=0)).any():
            name = numeric.columns[infinite.argmax()]
            raise InputError(
                f"Column {quoted(name)} holds an infinite value. Fix or empty the cell."
            )
        return numbers


def _commonest(column: pd.Series) -> list[str]:
    """Return the categories to encode, commonest first, and alphabetically among equals."""
    codes, values = pd.factorize(column)
    totals = Counter[str]()
    for value, count in zip(values, np.bincount(codes + 1)[1:].tolist(), strict=True):
        totals[str(value)] += count
    return sorted(totals, key=lambda value: (-totals[value], value))[:MAX_CATEGORIES]


def _offsets(column: pd.Series, categories: list[str], fill: float) -> np.ndarray:
    """Return each row's position among the categories, or -1 for none of them."""
    codes, values = pd.factorize(column)
    if column.dtype.kind in "iuf":  # Whoever read this table made 1 or 1.0 of the category "01".
        keys, values = pd.to_numeric(categories, errors="coerce").tolist(), values.tolist()
    else:
        keys, values = categories, [str(value) for value in values]
        # A workbook's True is TRUE in its CSV export, and 1 becomes 1.0 beside a gap.
        values = list(map(counterparts(values, categories, spelling_key).get, values))
    positions = {key: position for position, key in enumerate(keys)}
    return np.array([*(positions.get(value, -1) for value in values), int(fill)])[codes]


def _medians(numbers: np.ndarray) -> np.ndarray:
    if not np.isnan(numbers).any():
        return np.median(numbers, axis=0)
    filled = (column[~np.isnan(column)] for column in numbers.T)
    return np.array([np.median(column) if len(column) else 0.0 for column in filled])
