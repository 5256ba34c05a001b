"""A table cut into training and test folds that never leak into each other.

A copy of a row is no new evidence, and would be its original's nearest neighbour. So only the
first of a set of copies takes part, and a test row that copies a training row is not scored.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deap_metric.checks import as_codes
from deap_metric.errors import InputError
from deap_metric.evolution.seeding import derive_seed
from deap_metric.io.scaling import Matrix, Scaling
from deap_metric.io.table import Table
from deap_metric.metric.fitness.folds import fold_ids
from deap_metric.metric.fitness.vote import Vote

Positions = NDArray[np.intp]


class Split(NamedTuple):
    """The positions of a fold's training rows and test rows."""

    train: Positions
    test: Positions


@dataclass(frozen=True, eq=False, repr=False)
class Fold:
    """Training and test rows, encoded and standardised by what the training rows show.

    Attributes
    ----------
    raw_train, raw_test : ndarray
        The encoded rows, in their own units.
    train_labels, test_labels : ndarray
        Positions in `Holdout.classes`.
    scaling : Scaling
    """

    raw_train: Matrix
    train_labels: Positions
    train_groups: Positions | None
    raw_test: Matrix
    test_labels: Positions
    feature_names: list[str]
    scaling: Scaling

    @cached_property
    def train_rows(self) -> Matrix:
        """The training rows as a search gets them."""
        return self.scaling.standardise(self.raw_train, self.feature_names)

    @cached_property
    def test_rows(self) -> Matrix:
        """The test rows, scaled like `train_rows`."""
        return self.scaling.standardise(self.raw_test, self.feature_names)

    def predict(self, matrix: Matrix, k: int, n_jobs: int | None) -> np.ndarray:
        """Predict each test row by k-NN, under a matrix or a diagonal for `train_rows`."""
        # On the raw rows, since standardising rounds, which would part distances that are tied.
        on_raw = matrix * self.scaling.weights
        return Vote(self.raw_train, self.train_labels, on_raw, n_jobs=n_jobs).predict(
            self.raw_test, k
        )


@dataclass(frozen=True, eq=False, repr=False)
class Holdout:
    """A table and its outer folds. `compare` explains the fields.

    Attributes
    ----------
    table : Table
        The rows that `Split.train` indexes.
    test_table : Table
        The rows that `Split.test` indexes: the test set, or else `table` itself.
    deals_copies : bool
        True only to resume a version 1 checkpoint, whose searches were given the copies too.
    """

    table: Table
    test_table: Table
    cv: Any = 5
    shuffle: bool = False
    scale: bool = True
    seed: int = 0
    deals_copies: bool = False

    def __post_init__(self) -> None:
        if not np.isin(self.test_labels, self.labels).any():
            raise InputError(
                "No label of the test set occurs in y. Spell the classes alike in both."
            )
        for number, (train, test) in enumerate(self.splits, 1):
            if len(np.unique(self.labels[train])) < 2:
                raise InputError(
                    f"The training rows of fold {number} hold fewer than two classes, so there is "
                    "nothing to tell apart. Check the label column, the groups and the folds."
                )
            if not len(test):
                raise InputError(
                    f"All test rows of fold {number} are copies of training rows, so none is held "
                    "out. Test on other rows, or cross-validate with a new checkpoint or none."
                )

    @property
    def has_test_set(self) -> bool:
        """Whether the test rows are a table of their own."""
        return self.test_table is not self.table

    @cached_property
    def classes(self) -> np.ndarray:
        """The labels of both tables as they were given, sorted."""
        labels = np.concatenate([self.table.classes, self.test_table.classes], dtype=object)
        codes = as_codes(labels, "The label column of both sets")
        return labels[np.unique(codes, return_index=True)[1]]

    @cached_property
    def labels(self) -> Positions:
        """The position in `classes` of each row of `table`."""
        return np.searchsorted(self.classes, self.table.classes)[self.table.targets]

    @cached_property
    def test_labels(self) -> Positions:
        """The position in `classes` of each row of `test_table`."""
        return np.searchsorted(self.classes, self.test_table.classes)[self.test_table.targets]

    @cached_property
    def groups(self) -> Positions | None:
        """The number of each row's group."""
        return None if self.table.groups is None else as_codes(self.table.groups, "groups")

    @cached_property
    def splits(self) -> list[Split]:
        """The rows of each fold."""
        return [Split(train, self._new_rows(train, test)) for train, test in self._dealt]

    @cached_property
    def width(self) -> int:
        """The number of features once the categories are encoded."""
        return len(self.fold(0).feature_names)

    @property
    def tested(self) -> Positions:
        """The test rows of all folds, one fold after another."""
        return np.concatenate([split.test for split in self.splits])

    @property
    def most_training_rows(self) -> int:
        """The most rows that any fold trains on."""
        return max(len(split.train) for split in self.splits)

    @property
    def test_to_train(self) -> float:
        """The ratio of test rows to training rows."""
        return len(self.tested) / sum(len(split.train) for split in self.splits)

    @property
    def description(self) -> str:
        """How the rows were split, in words."""
        count = len(self.splits)
        if self.has_test_set:
            return f"a test set of {len(self.tested):,} rows"
        if not isinstance(self.cv, Integral):
            return f"{count:,} folds"
        if self.groups is not None:
            return f"{count:,} folds of whole groups"
        return f"{count:,} shuffled folds" if self.shuffle else f"{count:,} folds in file order"

    @property
    def fingerprint(self) -> dict[str, Any]:
        """All here that bears on a result, for a checkpoint to verify."""

        def cells(table: Table) -> Any:
            by_column = not self._is_numeric and hasattr(table.features, "items")
            return [cells for _, cells in table.features.items()] if by_column else table.numbers

        return {
            "scale": self.scale,
            "shuffle": self.shuffle,
            "columns": self.table.schema.features,
            "X": cells(self.table),
            "y": self.labels,
            "groups": self.groups,
            "test": self.has_test_set and [cells(self.test_table), self.test_labels],
            "the folds": self._dealt,
        }

    def in_other_order(self) -> "Holdout | None":
        """Return this with `shuffle` turned over, or None if the caller fixed the folds."""
        if self.has_test_set or self.groups is not None or not isinstance(self.cv, Integral):
            return None
        return replace(self, shuffle=not self.shuffle, deals_copies=False)

    def fold(self, number: int) -> Fold:
        """Return a fold's rows, encoded and scaled."""
        train, test = self.splits[number]
        if self._is_numeric:
            names = list(self.table.schema.features)
            raw_train, raw_test = self.table.numbers[train], self.test_table.numbers[test]
        else:
            from deap_metric.io.encoding import TableEncoder  # scikit-learn is slow to import.

            cells, test_cells = self.table.take(train), self.test_table.take(test)
            encoder = TableEncoder().fit(cells.features, names=self.table.schema.features)
            names = list(encoder.get_feature_names_out())
            raw_train, raw_test = map(encoder.encode, (cells.features, test_cells.features))
        groups = None if self.groups is None else self.groups[train]
        if groups is not None and groups.min() == groups.max():
            groups = None  # One group cannot be split by group, and row order is the next safest.
        # Measured on −1 and 1, every column has mean 0 and deviation 1, and so stays as it is.
        measured = raw_train if self.scale else np.outer([-1.0, 1.0], np.ones(len(names)))
        scaling = Scaling.measure(measured, winsorise=False)
        return Fold(
            raw_train, self.labels[train], groups, raw_test, self.test_labels[test], names, scaling
        )

    @cached_property
    def _is_numeric(self) -> bool:
        """Whether both tables are finite numbers throughout, and so need no encoder."""
        return all(np.isfinite(table.numbers).all() for table in (self.table, self.test_table))

    @cached_property
    def _dealt(self) -> list[Split]:
        """Split the rows. Training keeps the order in which they were dealt."""
        rows = np.arange(len(self.table))
        kept = (self.table.copies == rows) | self.deals_copies
        counted = isinstance(self.cv, Integral | str)
        # A splitter or fold ids describe all the rows, so there the copies are removed afterwards.
        order = rows[kept] if counted else rows
        if self.shuffle:
            generator = np.random.default_rng(derive_seed(self.seed, "shuffle"))
            order = order[generator.permutation(len(order))]
        if self.has_test_set:
            return [Split(order[kept[order]], np.arange(len(self.test_table)))]
        if hasattr(self.cv, "get_n_splits"):
            # Not through fold ids, which cannot express a time series split or repeated folds.
            splits = self._by_splitter(order)
        else:
            groups = None if self.groups is None else self.groups[order]
            if counted:
                ids = fold_ids(self.labels[order], self.cv, groups)
            else:
                ids = fold_ids(self.labels, self.cv, self.groups)[order]
            splits = [Split(order[ids != fold], order[ids == fold]) for fold in np.unique(ids)]
        return [Split(*(r[kept[r]] for r in split)) for split in splits if kept[split.test].any()]

    def _by_splitter(self, order: Positions) -> list[Split]:
        groups = self.groups
        try:
            in_order = self.labels[order], None if groups is None else groups[order]
            pairs = self.cv.split(np.zeros((len(order), 1)), *in_order)
            splits = [Split(order[train], order[test]) for train, test in pairs]
        except ValueError as error:
            raise InputError(f"cv cannot split these rows: {error}") from error
        if groups is not None and any(np.isin(groups[a], groups[b]).any() for a, b in splits):
            raise InputError(
                "cv puts rows of one group in both training and test, which would leak it. "
                "Give a count or a splitter such as GroupKFold, or leave out groups."
            )
        return splits

    def _new_rows(self, train: Positions, test: Positions) -> Positions:
        """Return the test rows that copy neither a training row nor an earlier test row."""
        originals = self.test_table.copies
        test = test[np.sort(np.unique(originals[test], return_index=True)[1])]
        if self.has_test_set:
            return test[~self.table.copies_in(self.test_table)[test]]
        return test[~np.isin(originals[test], originals[train])]
