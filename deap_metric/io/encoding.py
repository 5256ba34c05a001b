"""From a table with categories and gaps to an array of numbers."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from deap_metric.errors import InputError
from deap_metric.io import columns
from deap_metric.io.columns import Features
from deap_metric.io.identifiers import MAX_CATEGORIES
from deap_metric.io.imputing import Imputer
from deap_metric.io.ranges import (
    column_quantiles,
    find_gap_codes,
    measure_ranges,
    range_doubts,
    without_new_codes,
)
from deap_metric.io.readers.cells import counterparts, spelling_key
from deap_metric.io.readers.sources import MAX_CELLS
from deap_metric.io.table import Table
from deap_metric.wording import listed, quoted

# Fewer gaps prove nothing, and once standardised their indicator would outweigh all else.
_TELLING_GAPS = 5


class TableEncoder(TransformerMixin, BaseEstimator):
    """Fill missing cells and one-hot encode text, learning both from the training rows alone.

    A missing number becomes its column's median, and a missing category the commonest one.
    A column of text becomes one column for each of its 100 commonest categories; any other
    category, seen in training or not, is zero in all of them. Columns keep their order.

    It takes an array, or a frame of pandas, polars or the like, whose columns it finds by name.

    A value such as -999, which repeats and lies far outside all the rest of its column, is taken
    for a missing one. In later rows, a far -99, -999 or the like is one even if training had none.

    Parameters
    ----------
    indicators : bool, default False
        Whether each column that has gaps in training is followed by one that is 1 at its gaps.
        A missing category is then zero in all its column's categories.
    fewest_gaps : int, default 1
        The gaps that a column needs in training to get an indicator.
    gap_codes : bool, default True
        Whether to look for values that stand for gaps.
    predict_gaps : bool, default False
        Whether a missing number is predicted from the other numbers in its row. With fewer than
        30 rows or more than 128 columns, it is the median all the same.

    Attributes
    ----------
    fill_values_ : ndarray of shape (n_features_in_,)
        What stands in for a missing cell: a median, or a position among the categories.
    categories_ : dict
        The sorted categories of each column of text, by the column's position.
    gap_codes_ : ndarray of shape (codes, n_features_in_)
        The values that stand for a gap in each column, with NaN for none.
    imputer_ : Imputer or None
        What predicts the missing numbers.
    indicated_ : ndarray of bool
        Which input columns are followed by an indicator.
    origins_ : ndarray of int
        For each output column, the position of the input column that it came from.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Set only when fitted on a DataFrame whose column names are strings.

    Examples
    --------
    >>> frame = pd.DataFrame({"size": [1.0, None, 3.0], "colour": ["red", "blue", "red"]})
    >>> TableEncoder().fit_transform(frame).tolist()
    [[1.0, 0.0, 1.0], [2.0, 1.0, 0.0], [3.0, 0.0, 1.0]]
    """

    def __init__(
        self,
        *,
        indicators: bool = False,
        fewest_gaps: int = 1,
        gap_codes: bool = True,
        predict_gaps: bool = False,
    ) -> None:
        self.indicators = indicators
        self.fewest_gaps = fewest_gaps
        self.gap_codes = gap_codes
        self.predict_gaps = predict_gaps

    def fit(self, X: Any, y: object = None, names: Sequence[str] | None = None) -> Self:
        """Learn the medians and the categories of `X`, whose columns may be given `names`."""
        features = columns.as_columns(X)
        self._name_columns(list(names or columns.names_of(features)), columns.is_named(features))
        text = columns.text_positions(features)
        numbers = self._numbers(features, text)
        self.gap_codes_ = find_gap_codes(numbers) if self.gap_codes else numbers[:0].copy()
        numbers = self._without_codes(numbers)
        gaps = np.isnan(numbers).sum(axis=0)
        self.ranges_ = measure_ranges(numbers)
        self.fill_values_ = _medians(numbers)
        self.imputer_ = Imputer.fit(numbers) if self.predict_gaps else None
        self.categories_: dict[int, list[str]] = {}
        for position in text:
            common = _commonest(features.iloc[:, position])
            self.categories_[position] = categories = sorted(common)
            self.fill_values_[position] = categories.index(common[0]) if common else -1
            gaps[position] = features.iloc[:, position].isna().sum()
        self.indicated_: np.ndarray = (gaps >= self.fewest_gaps) & bool(self.indicators)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return `X` as a C-ordered array of finite float64 numbers."""
        return self.encode(X)

    def encode(self, X: Any, doubts: list[str] | None = None) -> NDArray[np.float64]:
        """Do what `transform` does, but give an array whatever `set_output` says.

        If `doubts` is given, sentences are added to it on what is unlike the training rows: new
        categories, another unit, or a code for gaps.
        """
        if not hasattr(self, "fill_values_"):  # The check itself takes longer than a row does.
            check_is_fitted(self)
        named = hasattr(self, "feature_names_in_")
        features = columns.select_columns(X, self._names, [self._names], named, type(self).__name__)
        numbers = self._without_codes(self._numbers(features, self.categories_))
        taken: list[str] = []
        if self.gap_codes:
            numbers, taken = without_new_codes(self.ranges_, numbers, self._names)
        if doubts is not None:
            doubts += taken + range_doubts(self.ranges_, numbers, self._names)
        gaps = np.isnan(numbers)
        if self.imputer_ and gaps.any():
            numbers = np.ascontiguousarray(self.imputer_.fill(numbers))
        else:
            numbers = np.ascontiguousarray(np.where(gaps, self.fill_values_, numbers))
        if not (self.categories_ or self.indicated_.any()):
            return numbers

        origins = self.origins_
        if len(numbers) * len(origins) > MAX_CELLS:
            raise InputError(
                f"One column for each category would make more than {MAX_CELLS:,} cells. "
                "Leave out the columns with most categories, or use fewer rows."
            )
        encoded = numbers.take(origins, axis=1)
        starts = np.searchsorted(origins, np.arange(self.n_features_in_ + 1))
        for position, categories in self.categories_.items():
            column = pd.DataFrame(features).iloc[:, position]
            gaps[:, position] = column.isna()
            fill = -1 if self.indicated_[position] else self.fill_values_[position]
            offsets, start = _offsets(column, categories, fill), starts[position]
            encoded[:, start : start + len(categories)] = offsets[:, None] == range(len(categories))
            if doubts is not None and len(unknown := column[offsets < 0].dropna().unique()):
                doubts.append(
                    f"The model has no category {listed(sorted(map(str, unknown)))} for "
                    f"{quoted(self._names[position])}, so those cells match none of its categories."
                )
        encoded[:, starts[1:][self.indicated_] - 1] = gaps[:, self.indicated_]
        return encoded

    @property
    def origins_(self) -> NDArray[np.intp]:
        """For each output column, the position of the input column that it came from."""
        widths = np.ones(self.n_features_in_, dtype=int)
        widths[list(self.categories_)] = list(map(len, self.categories_.values()))
        return np.repeat(np.arange(len(widths)), widths + self.indicated_)

    def notes(self) -> list[str]:
        """Say which values were taken for gaps in training."""
        codes = np.unique(self.gap_codes_[~np.isnan(self.gap_codes_)])
        return [f"took {code:g} for a missing value" for code in codes]

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return a name for each output column: ``size``, ``colour=blue``, ``colour=red``."""
        check_is_fitted(self)
        given = self._names if input_features is None else input_features
        names: list[str] = []
        for position, name in zip(range(self.n_features_in_), np.asarray(given), strict=True):
            if position in self.categories_:
                names += [f"{name}={category}" for category in self.categories_[position]]
            else:
                names.append(str(name))
            if self.indicated_[position]:
                names.append(f"{name} is missing")
        return np.array(names, dtype=object)

    def to_dict(self) -> dict[str, Any]:
        """Return the fitted state as JSON types."""
        check_is_fitted(self)
        return {
            "names": self._names if hasattr(self, "feature_names_in_") else None,
            "gap_codes": np.ma.masked_invalid(self.gap_codes_).tolist(),
            "finds_gap_codes": bool(self.gap_codes),
            "indicated": np.flatnonzero(self.indicated_).tolist(),
            "ranges": self.ranges_.tolist(),
            "fill_values": self.fill_values_.tolist(),
            "imputer": self.imputer_ and np.vstack(astuple(self.imputer_)).tolist(),
            "categories": [self.categories_.get(at) for at in range(self.n_features_in_)],
        }

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> Self:
        """Rebuild a fitted encoder from `to_dict`. Call it under `storage.explain_damage`."""
        encoder = cls(gap_codes=bool(state.get("finds_gap_codes")))
        encoder.fill_values_ = check_array([state["fill_values"]], dtype=float)[0]
        width = len(encoder.fill_values_)
        names = np.reshape(state["names"] or columns.names_of(np.empty((0, width))), width)
        encoder._name_columns(list(map(str, names)), state["names"] is not None)
        # The first release kept no ranges. Empty ones raise no doubts.
        ranges = state.get("ranges", np.zeros((4, width)))
        encoder.ranges_ = check_array(ranges, dtype=float).reshape(4, width)
        encoder.gap_codes_ = np.array(state.get("gap_codes", []), float).reshape(-1, width)
        encoder.indicated_ = np.isin(np.arange(width), state.get("indicated", []))
        encoder.indicators = bool(encoder.indicated_.any())
        encoder.imputer_ = None
        if state.get("imputer"):
            rows = check_array(state["imputer"], dtype=float).reshape(4 + width, width)
            low, high, centre, spreads = rows[:4]
            encoder.imputer_ = Imputer(low, high, centre, spreads, rows[4:])
            encoder.predict_gaps = True
        encoder.categories_ = {}
        pairs = zip(state["categories"], encoder.fill_values_, strict=True)
        for position, (categories, fill) in enumerate(pairs):
            if categories is not None:
                if categories != sorted(set(map(str, categories))) or fill >= len(categories):
                    raise ValueError("not a list of categories")
                encoder.categories_[position] = categories
        return encoder

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _name_columns(self, names: list[str], named: bool) -> None:
        self._names, self.n_features_in_ = names, len(names)
        if named:
            self.feature_names_in_ = np.array(names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _without_codes(self, numbers: NDArray[np.float64]) -> NDArray[np.float64]:
        for codes in self.gap_codes_:
            numbers = np.where(numbers == codes, np.nan, numbers)
        return numbers

    def _numbers(self, features: Features, text: Iterable[int]) -> NDArray[np.float64]:
        numbers = columns.numbers_of(features, text)
        if np.isinf(numbers).any():
            name = quoted(self._names[np.isinf(numbers).any(axis=0).argmax()])
            raise InputError(f"Column {name} holds an infinite value. Fix or empty the cell.")
        return numbers


def fit_encoder(table: Table, *, legacy: bool = False, indicators: bool = True) -> TableEncoder:
    """Fit the encoder that a search learns best from: gaps are predicted, and marked as evidence.

    With `legacy`, or a table read as release 0.1.0 read it, the rows come out as they did then.
    """
    if legacy or table.schema.legacy:
        encoder = TableEncoder(gap_codes=False)
    else:
        encoder = TableEncoder(indicators=indicators, fewest_gaps=_TELLING_GAPS, predict_gaps=True)
    return encoder.fit(table.features, names=table.schema.features)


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
    """Return each column's median, or 0 if it has no values."""
    # Just either side of a half: the middle value twice, or the two in the middle.
    below, above = column_quantiles(numbers, [0.5 - 1e-10, 0.5 + 1e-10])
    return np.nan_to_num(below / 2 + above / 2)
