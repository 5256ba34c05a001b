"""The data of a comparison, cut into training and test parts that never leak into each other."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deap_metric.checks import as_codes
from deap_metric.errors import InputError
from deap_metric.evolution.seeding import derive_seed
from deap_metric.io.scaling import deviations, require_standardised
from deap_metric.kernels.knn.neighbours import kneighbors
from deap_metric.metric.comparison.inputs import (
    Table,
    as_arrays_if_plain,
    as_table,
    default_names,
    encode_labels,
    like_training,
    table_fingerprint,
)
from deap_metric.metric.fitness.folds import fold_ids

Indices = NDArray[np.intp]
Rows = NDArray[np.float64]


class Split(NamedTuple):
    """The positions of a fold's training rows and test rows."""

    train: Indices
    test: Indices


@dataclass(frozen=True, eq=False, repr=False)
class Fold:
    """A training part and a test part, encoded and scaled by what the training part shows.

    Labels are positions in `Holdout.classes`. `scales` is what each feature was divided by.
    """

    train_rows: Rows
    train_labels: Indices
    train_groups: Indices | None
    test_rows: Rows
    test_labels: Indices
    feature_names: list[str]
    scales: Rows

    def outcomes(self, entries: Rows, k: int, n_jobs: int | None) -> NDArray[np.bool_]:
        """Predict each test row by k-NN under a matrix, or a diagonal, and say if it is right.

        As in scikit-learn, a tied vote goes to the class that sorts first.
        """
        train, test = (
            rows * entries if entries.ndim == 1 else rows @ entries.T
            for rows in (self.train_rows, self.test_rows)
        )
        _, neighbours = kneighbors(train, test, k, n_jobs=n_jobs)
        votes = np.sort(self.train_labels[neighbours], axis=1)
        counts = np.column_stack([(votes == vote[:, None]).sum(axis=1) for vote in votes.T])
        return votes[np.arange(len(votes)), counts.argmax(axis=1)] == self.test_labels


@dataclass(frozen=True, eq=False, repr=False)
class Holdout:
    """A table, its labels, and the outer folds.

    Attributes
    ----------
    table, labels
        The rows that `Split.train` indexes.
    test_table, test_labels
        The rows that `Split.test` indexes: the test set, or else the same objects as above.
    classes : array
        The labels as they were given, sorted. `labels` and `test_labels` are positions in it.
    splits : list of Split
    description : str
        How the rows were split, in words.
    """

    table: Table
    labels: Indices
    test_table: Table
    test_labels: Indices
    columns: list[str]
    classes: np.ndarray
    groups: Indices | None
    splits: list[Split]
    description: str
    scale: bool
    shuffle: bool
    reorderable: bool

    @classmethod
    def build(
        cls,
        X: Any,
        y: ArrayLike,
        *,
        groups: ArrayLike | None,
        test: tuple[Any, ArrayLike] | None,
        cv: Any,
        shuffle: bool,
        scale: bool,
        seed: int,
    ) -> "Holdout":
        """Check and split the data. `compare` explains the arguments."""
        table = as_table(X, "X")
        group_codes = None if groups is None else as_codes(groups, "groups", len(table))
        order = _row_order(len(table), shuffle, seed)
        if test is None:
            classes, (labels,) = encode_labels({"y": (y, len(table))})
            test_table, test_labels = table, labels
            splits = _outer_splits(labels, cv, group_codes, order)
            description = _describe(len(splits), cv, shuffle, groups is not None)
        else:
            if not isinstance(test, tuple | list) or len(test) != 2:
                raise InputError("test is not a pair. Give test=(X_test, y_test).")
            test_table = like_training(as_table(test[0], "The test set's X"), table)
            parts = {"y": (y, len(table)), "The test set's y": (test[1], len(test_table))}
            classes, (labels, test_labels) = encode_labels(parts)
            splits = [Split(order, np.arange(len(test_table)))]
            description = f"a test set of {len(test_table):,} rows"
        _require_two_classes(labels, splits)
        columns = list(map(str, getattr(table, "columns", default_names(table.shape[1]))))
        table, test_table = as_arrays_if_plain(table, test_table)
        reorderable = test is None and groups is None and isinstance(cv, Integral)
        return cls(
            table, labels, test_table, test_labels, columns, classes, group_codes, splits,
            description, bool(scale), bool(shuffle), reorderable,
        )  # fmt: skip

    @property
    def class_count(self) -> int:
        """The number of classes in the table."""
        return len(np.unique(self.labels))

    @property
    def largest_training_part(self) -> int:
        """The most rows that any fold trains on."""
        return max(len(split.train) for split in self.splits)

    @property
    def test_to_train(self) -> float:
        """The ratio of test rows to training rows."""
        return sum(len(s.test) for s in self.splits) / sum(len(s.train) for s in self.splits)

    @property
    def fingerprint(self) -> dict[str, Any]:
        """All here that bears on a result, for a checkpoint to verify."""
        has_test_set = self.test_table is not self.table
        return {
            "scale": self.scale,
            "shuffle": self.shuffle,
            "columns": self.columns,
            "X": table_fingerprint(self.table),
            "y": self.labels,
            "groups": self.groups,
            "test": has_test_set and [table_fingerprint(self.test_table), self.test_labels],
            "the folds": self.splits,
        }

    def in_other_order(self, seed: int) -> "Holdout | None":
        """Return this with `shuffle` turned over, or None if the caller fixed the folds."""
        if not self.reorderable:
            return None
        order = _row_order(len(self.labels), not self.shuffle, seed)
        splits = _outer_splits(self.labels, len(self.splits), None, order)
        return replace(self, splits=splits, shuffle=not self.shuffle)

    def fold(self, number: int) -> Fold:
        """Return a fold's rows, encoded and scaled."""
        train, test = self.splits[number]
        train_rows, test_rows = self.table.take(train, axis=0), self.test_table.take(test, axis=0)
        names = self.columns
        if not isinstance(train_rows, np.ndarray):
            train_rows, test_rows, names = _encode(train_rows, test_rows)
        scales = np.ones(len(names))
        if self.scale:
            train_rows, test_rows, scales = _standardise(train_rows, test_rows, names)
        groups = None if self.groups is None else self.groups[train]
        if groups is not None and groups.min() == groups.max():
            groups = None  # One group cannot be split by group; row order is the next safest.
        labels, test_labels = self.labels[train], self.test_labels[test]
        return Fold(train_rows, labels, groups, test_rows, test_labels, names, scales)


def _encode(train: Table, test: Table) -> tuple[Rows, Rows, list[str]]:
    from deap_metric.io.encoding import (
        TableEncoder,  # It imports scikit-learn, which takes a second.
    )

    encoder = TableEncoder().fit(train)
    names = list(map(str, encoder.get_feature_names_out()))
    return encoder.transform(train), encoder.transform(test), names


def _standardise(train: Rows, test: Rows, names: list[str]) -> tuple[Rows, Rows, Rows]:
    with np.errstate(over="ignore", invalid="ignore"):
        centre, spreads = train.mean(axis=0), deviations(train)
        scales = np.where(spreads > 0, spreads, 1.0)
        train, test = (train - centre) / scales, (test - centre) / scales
    require_standardised(train, names)
    require_standardised(test, names)
    return train, test, scales


def _row_order(rows: int, shuffle: bool, seed: int) -> Indices:
    if shuffle:
        return np.random.default_rng(derive_seed(seed, "shuffle")).permutation(rows)
    return np.arange(rows)


def _outer_splits(labels: Indices, cv: Any, groups: Indices | None, order: Indices) -> list[Split]:
    """Split the rows. A count or a splitter deals them in `order`, which training keeps."""
    if hasattr(cv, "get_n_splits"):
        # Not through fold ids, which cannot express a time series split or repeated folds.
        return _splitter_splits(labels, cv, groups, order)
    if isinstance(cv, Integral):
        ids = fold_ids(labels[order], cv, None if groups is None else groups[order])
    else:
        ids = fold_ids(labels, cv, groups)[order]
    return [Split(order[ids != fold], order[ids == fold]) for fold in range(ids.max() + 1)]


def _splitter_splits(
    labels: Indices, splitter: Any, groups: Indices | None, order: Indices
) -> list[Split]:
    ordered_groups = None if groups is None else groups[order]
    try:
        pairs = splitter.split(np.zeros((len(labels), 1)), labels[order], ordered_groups)
        splits = [Split(order[train], order[test]) for train, test in pairs]
    except ValueError as error:
        raise InputError(f"cv cannot split these rows: {error}") from error
    if groups is not None and any(np.isin(groups[s.test], groups[s.train]).any() for s in splits):
        raise InputError(
            "cv puts rows of one group in both training and test, which would leak it. "
            "Give a count or a splitter such as GroupKFold, or leave out groups."
        )
    return splits


def _require_two_classes(labels: Indices, splits: list[Split]) -> None:
    for number, split in enumerate(splits, 1):
        if len(np.unique(labels[split.train])) < 2:
            raise InputError(
                f"The training part of fold {number} holds fewer than two classes, so there is "
                "nothing to tell apart. Check the label column, the groups and the folds."
            )


def _describe(count: int, cv: Any, shuffle: bool, grouped: bool) -> str:
    if not isinstance(cv, Integral):
        return f"{count:,} folds"
    if grouped:
        return f"{count:,} folds of whole groups"
    return f"{count:,} shuffled folds" if shuffle else f"{count:,} folds in file order"
