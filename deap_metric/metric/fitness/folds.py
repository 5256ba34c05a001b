"""Give each row the number of its fold, from any of the ways to describe folds."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deap_metric.checks import as_codes, check_count
from deap_metric.errors import InputError
from deap_metric.metric.problem import Problem

Ids = NDArray[np.int64]


def fold_ids(y: ArrayLike, cv: Any = 10, groups: ArrayLike | None = None) -> Ids:
    """Return the fold of each row, as integers from zero.

    Parameters
    ----------
    y : array-like of shape (rows,)
        The class of each row.
    cv : int, "loo", splitter, list of (train, test) or array-like of shape (rows,)
        A count gives the folds of scikit-learn's ``StratifiedKFold``, in row order, or with
        `groups` those of ``GroupKFold``. With fewer rows or groups than folds, each is a fold.
        "loo" leaves out one row, or one group, at a time. A splitter must test each row once,
        against all the others. An array names the fold of each row.
    groups : array-like of shape (rows,), optional
        Rows of one group, such as one speaker's, share a fold.

    Examples
    --------
    >>> fold_ids(["a", "a", "a", "b", "b", "b"], cv=3)
    array([0, 1, 2, 0, 1, 2])
    """
    labels = as_codes(y, "y")
    group_ids = None if groups is None else as_codes(groups, "groups", len(labels))
    folds = np.unique(_assign(labels, cv, group_ids), return_inverse=True)[1].astype(np.int64)
    if not folds.any():
        raise InputError(
            "Every row is in one fold, so none has a neighbour. Give at least two folds or groups."
        )
    if group_ids is not None:
        firsts = np.unique(group_ids, return_index=True)[1][group_ids]
        if (strays := folds != folds[firsts]).any():
            raise InputError(
                f"cv splits the group of row {strays.argmax()} across folds, which would leak it. "
                "Give a count or a splitter such as GroupKFold, or leave out groups."
            )
    return folds


def strata_of(targets: np.ndarray) -> Ids:
    """Return the classes. Numbers to predict are one stratum, which gives the folds of `KFold`."""
    return np.zeros(len(targets), np.int64) if targets.dtype.kind == "f" else targets


def cast_voters(problem: Problem) -> tuple[Ids, Ids, Ids]:
    """Return the rows that vote, their folds, and the voter that stands for each row.

    Copies of a row would vouch for each other, so only one of them votes, and all share its fold.
    Where `cv` names the rows of each fold, every row is taken as given.
    """
    cv, groups = 10 if problem.cv is None else problem.cv, problem.groups
    labels = strata_of(problem.targets)
    if isinstance(cv, Iterable) and not isinstance(cv, str):
        return np.arange(len(labels)), fold_ids(labels, cv, groups), np.arange(len(labels))
    voters, sets, sizes = np.unique(problem.originals, return_inverse=True, return_counts=True)
    if np.isscalar(cv):
        groups = None if groups is None else groups[voters]
        return voters, fold_ids(labels[voters], cv, groups), sets
    # A splitter needs all the rows, and may put every first copy in the same fold. So the choice
    # goes round: the first of one set of copies, the second of the next, and so on.
    places = np.cumsum(sizes) - sizes + np.arange(len(sizes)) % sizes
    voters = np.argsort(sets, kind="stable")[places]
    return voters, fold_ids(labels, cv, groups)[voters], sets


def _assign(labels: Ids, cv: Any, groups: Ids | None) -> Ids:
    if isinstance(cv, str):
        if cv != "loo":
            raise InputError(f'cv is {cv!r}. Give a count, a splitter, fold ids or "loo".')
        return np.arange(len(labels)) if groups is None else groups
    if hasattr(cv, "split"):
        return _from_splits(cv.split(np.zeros((len(labels), 1)), labels, groups), len(labels))
    if not isinstance(cv, Iterable):
        check_count("cv", cv, minimum=2)
        count = min(cv, len(labels))
        if groups is None:
            return _stratified(labels, count)
        from sklearn.model_selection import GroupKFold  # It is slow to import.

        count = min(count, groups.max() + 1)
        return _assign(labels, GroupKFold(count), groups) if count > 1 else groups
    entries: Any = cv if hasattr(cv, "dtype") else list(cv)
    if isinstance(entries, list) and entries and isinstance(entries[0], tuple | list):
        return _from_splits(entries, len(labels))
    return as_codes(entries, "cv", len(labels))


def _stratified(labels: Ids, count: int) -> Ids:
    """Deal as ``StratifiedKFold`` does, which refuses small classes and is slow to import."""
    first_rows = np.unique(labels, return_index=True)[1][labels]
    order = np.argsort(first_rows, kind="stable")
    dealt = np.arange(len(labels)) % count
    folds = np.empty_like(labels)
    folds[order] = dealt[np.lexsort((dealt, first_rows[order]))]
    return folds


def _from_splits(splits: Iterable[Any], rows: int) -> Ids:
    folds, tested = np.zeros(rows, np.int64), np.zeros(rows, np.int64)
    complete = True
    try:
        for fold, (train, test) in enumerate(splits):
            folds[test] = fold
            tested[test] += 1
            complete &= folds[train].size + folds[test].size == rows
    except (ValueError, IndexError) as error:
        raise InputError(f"cv cannot split these {rows} rows: {error}") from error
    if not complete or (tested != 1).any():
        raise InputError(
            "cv must test each row exactly once, against all the other rows. "
            "Use a splitter such as KFold or GroupKFold, or give the fold of each row."
        )
    return folds
