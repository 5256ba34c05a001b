"""A table cut into training and test folds that never leak into each other.

A copy of a row is no new evidence, and would be its original's nearest neighbour. So only the
first of a set of copies takes part, and a test row that copies a training row is not scored.
Nor is one whose group, such as its patient, is among the training rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from deap_metric.checks import as_codes
from deap_metric.errors import InputError
from deap_metric.evolution.seeding import derive_seed
from deap_metric.io.matching import match_table, parting_advice
from deap_metric.io.ranges import find_gap_codes, measure_ranges, without_new_codes
from deap_metric.io.scaling import Matrix, Scaling
from deap_metric.io.table import Table
from deap_metric.metric.comparison.dependence import Dependence
from deap_metric.metric.comparison.scoring import Predictions, Responses, Scoring
from deap_metric.metric.dealing import deal, strata
from deap_metric.metric.fitness.folds import fold_ids
from deap_metric.metric.fitness.vote import Vote, winners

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
    holdout : Holdout
    split : Split
    raw_train, raw_test : ndarray
        The encoded rows, in their own units.
    feature_names : list of str
    origins : ndarray of int
        The position among the table's features of the one that each encoded column came from.
    scaling : Scaling
    """

    holdout: "Holdout"
    split: Split
    raw_train: Matrix
    raw_test: Matrix
    feature_names: list[str]
    origins: Positions
    scaling: Scaling

    @property
    def train_labels(self) -> np.ndarray:
        """The training rows' positions in `Holdout.classes`, or their numbers to predict."""
        return self.holdout.labels[self.split.train]

    @property
    def test_labels(self) -> np.ndarray:
        """The same for the test rows."""
        return self.holdout.test_labels[self.split.test]

    @property
    def train_groups(self) -> Positions | None:
        """The training rows' groups. One group cannot be split, so it counts as none."""
        groups = self.holdout.groups
        return None if groups is None or not np.ptp(own := groups[self.split.train]) else own

    @cached_property
    def train_rows(self) -> Matrix:
        """The training rows as a search gets them."""
        return self.scaling.standardise(self.raw_train, self.feature_names)

    @cached_property
    def test_rows(self) -> Matrix:
        """The test rows, scaled like `train_rows`."""
        return self.scaling.standardise(self.raw_test, self.feature_names)

    def vote(
        self, matrix: Matrix | None, k: int, n_jobs: int | None, scoring: Scoring
    ) -> Responses:
        """Predict each test row by k-NN, under a matrix or a diagonal for `train_rows`."""
        # On the raw rows, since standardising rounds, which would part distances that are tied.
        on_raw = self.scaling.weights * (1 if matrix is None else matrix)
        count = len(self.holdout.classes)
        vote = Vote(self.raw_train, self.train_labels, on_raw, class_count=count, n_jobs=n_jobs)
        if scoring.scorer is None or self.holdout.numeric:
            return {"predict": vote.predict(self.raw_test, k)}
        shares = vote.shares(self.raw_test, k)
        return {"predict": winners(shares, vote.class_sizes), "predict_proba": shares}

    def predictions(self, responses: Responses) -> Predictions:
        """Put a method's responses to the test rows beside the truth."""
        return Predictions(self.test_labels, responses, self.holdout.classes)

    def winsorised(self) -> Self:
        """Return this fold scaled as by our estimators, where a wild value flattens no feature."""
        if not self.holdout.scale or self.holdout.legacy:
            return self
        return replace(self, scaling=Scaling.measure(self.raw_train))

    def mapped(self, train: Matrix, test: Matrix) -> Self:
        """Return this fold with other numbers for its rows, which are not to be scaled."""
        return replace(self, raw_train=train, raw_test=test, scaling=_unscaled(train.shape[1]))


@dataclass(frozen=True, eq=False, repr=False)
class Holdout:
    """A table and its outer folds. `compare` explains the fields.

    Attributes
    ----------
    table : Table
        The rows that `Split.train` indexes.
    test_table : Table
        The rows that `Split.test` indexes: the test set, or else `table` itself.
    legacy : bool
        True only to resume a version 1 checkpoint, whose searches were given the copies too, and
        the columns and the scaling of that version.
    """

    table: Table
    test_table: Table
    cv: Any = 5
    shuffle: bool = False
    scale: bool = True
    seed: int = 0
    legacy: bool = False

    @classmethod
    def of(cls, table: Table, test: Any, **fields: Any) -> Self:
        """Take a user's test set, if there is one. `fields` are the attributes from `cv` on."""
        if test is None:
            return cls(table, table, **fields)
        if not isinstance(test, tuple | list) or len(test) not in (2, 3):
            raise InputError("test is not a pair. Give test=(X_test, y_test), and then any groups.")
        X, y, groups = (*test, None)[:3]
        test_table = match_table(X, y, table.schema, groups=groups)
        if test_table.labels is None:
            raise InputError("The test set has no y. Give test=(X_test, y_test).")
        return cls(table, test_table, **fields)

    def __post_init__(self) -> None:
        if not self.numeric and not np.isin(self.test_labels, self.labels).any():
            raise InputError(
                "No label of the test set occurs in y. Spell the classes alike in both."
            )
        if self.has_test_set and self.table.groups_in(self.test_table).all():
            raise InputError(
                "Every test row is of a group that is also in training, so none is held out. "
                f"Test on other groups. {parting_advice(self.table.schema)}"
            )
        for number, (train, test) in enumerate(self.splits, 1):
            if not len(train) or not np.ptp(self.labels[train]):
                raise InputError(
                    f"The training rows of fold {number} all have one class or value, so there is "
                    "nothing to tell apart. Check the target, the groups and the folds."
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

    @property
    def numeric(self) -> bool:
        """Whether the target is a number to predict."""
        return self.table.schema.task == "regression"

    @cached_property
    def classes(self) -> np.ndarray:
        """The labels of both tables as they were given, sorted. Empty for a number."""
        if self.numeric:
            return np.empty(0)
        labels = np.concatenate([self.table.classes, self.test_table.classes], dtype=object)
        firsts = np.unique(as_codes(labels, "The label column of both sets"), return_index=True)[1]
        # scikit-learn takes numbers only in an array of numbers.
        return labels[firsts] if isinstance(labels[0], str) else np.array(labels[firsts].tolist())

    @cached_property
    def labels(self) -> np.ndarray:
        """Each training row's position in `classes`, or its number to predict."""
        return self._targets(self.table)

    @cached_property
    def test_labels(self) -> np.ndarray:
        """The same for each row of `test_table`."""
        return self._targets(self.test_table)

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

    @cached_property
    def dependence(self) -> Dependence:
        """That of the distinct `tested` rows, in the table's order."""
        rows = np.unique(self.tested)
        # Folds of whole groups allow for the groups, and shuffling says that order means nothing.
        if not self.has_test_set and (self.shuffle or self.groups is not None):
            return Dependence.none(len(rows))
        return Dependence.among(self.test_table, rows, stratified=not self.has_test_set)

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
            by_column = not self._is_finite and hasattr(table.features, "items")
            return [cells for _, cells in table.features.items()] if by_column else table.numbers

        return {
            "random_state": self.seed,
            "task": "regression" if self.numeric else None,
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
        return replace(self, shuffle=not self.shuffle, legacy=False)

    def fold(self, number: int) -> Fold:
        """Return a fold's rows, encoded and scaled."""
        return self.fold_of(*self.splits[number])

    def fold_of(self, train: Positions, test: Positions) -> Fold:
        """Return the fold of any training and test rows."""
        if not self._needs_encoder:
            names = list(self.table.schema.features)
            origins = np.arange(len(names))
            raw_train, raw_test = self.table.numbers[train], self.test_table.numbers[test]
        else:
            from deap_metric.io.encoding import fit_encoder  # scikit-learn is slow to import.

            cells, test_cells = self.table.take(train), self.test_table.take(test)
            encoder = fit_encoder(cells, legacy=self.legacy)
            names, origins = list(encoder.get_feature_names_out()), encoder.origins_
            raw_train, raw_test = map(encoder.encode, (cells.features, test_cells.features))
        scaling = _unscaled(len(names))
        if self.scale:
            # As scikit-learn's StandardScaler does, so that the baselines are the usual ones.
            scaling = Scaling.measure(raw_train, winsorise=False)
        return Fold(self, Split(train, test), raw_train, raw_test, names, origins, scaling)

    def _targets(self, table: Table) -> np.ndarray:
        if self.numeric:
            return table.labels
        positions = np.searchsorted(self.classes, table.classes.astype(self.classes.dtype))
        return positions[table.targets]

    @cached_property
    def _needs_encoder(self) -> bool:
        numbers, names = self.table.numbers, self.table.schema.features
        if not self._is_finite or len(find_gap_codes(numbers)):
            return True
        # The encoder also takes a code such as -999 for a gap if only the test set has it.
        later = self.test_table.numbers
        return self.has_test_set and bool(
            without_new_codes(measure_ranges(numbers), later, names)[1]
        )

    @cached_property
    def _is_finite(self) -> bool:
        """Whether both tables are finite numbers throughout."""
        return all(np.isfinite(table.numbers).all() for table in (self.table, self.test_table))

    @cached_property
    def _dealt(self) -> list[Split]:
        """Split the rows. Training keeps the order in which they were dealt."""
        rows = np.arange(len(self.table))
        kept = (self.table.copies == rows) | self.legacy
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
            if not counted:
                ids = fold_ids(strata(self.table), self.cv, self.groups)[order]
            elif self.legacy:
                groups = None if self.groups is None else self.groups[order]
                ids = fold_ids(self.labels[order], self.cv, groups)
            else:
                ids = deal(self.table, order, self.cv)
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
        """Return the test rows that copy no earlier row, and are of no training row's group."""
        originals = self.test_table.copies
        test = test[np.sort(np.unique(originals[test], return_index=True)[1])]
        if self.has_test_set:
            seen = self.table.copies_in(self.test_table) | self.table.groups_in(self.test_table)
            return test[~seen[test]]
        return test[~np.isin(originals[test], originals[train])]


def _unscaled(width: int) -> Scaling:
    """Return the scaling that changes nothing: −1 and 1 have the mean 0 and the deviation 1."""
    return Scaling.measure(np.outer([-1.0, 1.0], np.ones(width)), winsorise=False)
