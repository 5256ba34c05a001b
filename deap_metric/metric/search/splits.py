"""Which rows the search uses, and which of them must not help one another."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deap_metric.checks import check_count
from deap_metric.errors import InputError
from deap_metric.io.near_copies import find_replicates
from deap_metric.metric.dealing import deal_runs, strata
from deap_metric.metric.fitness.folds import fold_ids
from deap_metric.metric.fitness.vote import Neighbours, Vote
from deap_metric.metric.problem import FoldMatrices, Problem

Indices = NDArray[np.intp]

MAX_ROWS = 20_000
_FOLDS = 4
_MAX_FOLDS = 20
_BLOCKS_PER_FOLD = 6
_ROWS_KEPT_OF_EACH_CLASS = 20


def without_copies(problem: Problem) -> tuple[Indices, Problem]:
    """Return the positions of the rows that are no copies, and the problem of those rows.

    A row gets the greatest weight that any of its copies had.
    """
    rows = np.flatnonzero(problem.originals == np.arange(len(problem.rows)))
    if len(rows) == len(problem.rows):
        return rows, problem
    if problem.weights is not None:
        np.maximum.at(weights := problem.weights.copy(), problem.originals, problem.weights)
    cv = problem.cv
    if cv is not None and not np.isscalar(cv):
        cv = fold_ids(strata(problem), cv, problem.groups)[rows]
    kept = None if problem.weights is None else weights[rows]
    return rows, replace(problem.subset(rows), cv=cv, weights=kept)


def split(problem: Problem) -> tuple[Indices, Indices, Indices]:
    """Return the positions of the rows to search on, and each one's fold and block.

    Copies of a row are left out, since they would vouch for it and add nothing. So are rows of
    weight zero.
    """
    rows, distinct = without_copies(problem)
    labels = strata(distinct)
    if np.count_nonzero(distinct.importance) < 2:
        raise InputError("Only 1 sample counts, so none can be held out. Give more distinct rows.")
    known = distinct.replicates
    replicates = find_replicates(distinct.rows) if known is None else known
    cut = partial(deal_runs, distinct.rows, distinct.targets, replicates)
    folds, blocks = folds_and_blocks(labels, distinct.cv, distinct.groups, cut)
    sample = sampled(labels)
    sample = sample[distinct.importance[sample] > 0]
    if not np.ptp(folds[sample]):
        raise InputError("All rows that have a weight are in one fold. Give more rows a weight.")
    return rows[sample], np.unique(folds[sample], return_inverse=True)[1], blocks[sample]


def held_out_neighbours(
    problem: Problem, by_fold: FoldMatrices, k: int, n_jobs: int | None
) -> Iterator[tuple[Neighbours, Indices]]:
    """Yield each fold's neighbours under the matrix that never saw it, and the fold's rows."""
    classes = None if problem.numeric else problem.targets.max() + 1
    for fold, matrix in enumerate(by_fold.matrices):
        held, rest = (
            by_fold.rows[by_fold.folds == fold],
            problem.subset(by_fold.rows[by_fold.folds != fold]),
        )
        vote = Vote(
            rest.rows, rest.targets, matrix, rest.weights, class_count=classes, n_jobs=n_jobs
        )
        yield vote.neighbours(problem.rows[held], min(k, len(rest.rows))), held


def sampled(labels: Indices, most: int = MAX_ROWS) -> Indices:
    """Return all rows, or of a long table a sample in row order that keeps the rare classes."""
    if len(labels) <= most:
        return np.arange(len(labels))
    sizes = np.bincount(labels)
    least = min(_ROWS_KEPT_OF_EACH_CLASS, most / len(sizes))
    chances = np.maximum(most / len(labels), least / sizes)
    return np.flatnonzero(np.random.default_rng(0).random(len(labels)) < chances[labels])


def folds_and_blocks(
    labels: Indices, cv: Any, groups: ArrayLike | None, cut: Callable[[int], Indices]
) -> tuple[Indices, Indices]:
    """Return each row's fold, and its block: the rows that it may not learn from.

    A block is a group, or a fold of the user's, or else a run of one class's rows, since rows in
    time order are nearest to the rows beside them. `cut` makes a given number of runs. They are
    dealt to the folds in turn, so that each fold spans the whole of a sorted table.
    """
    count = _FOLDS if cv is None else cv
    if not isinstance(count, int | np.integer):
        blocks = fold_ids(labels, cv, groups)
        if groups is not None and blocks.max() == 1:
            # A matrix then trains within one fold, where only the groups keep rows apart.
            return blocks, fold_ids(labels, "loo", groups)
        return (blocks if blocks.max() < _MAX_FOLDS else blocks % _FOLDS), blocks
    check_count("cv", count, 2, _MAX_FOLDS)
    if groups is None:
        blocks = cut(int(count) * _BLOCKS_PER_FOLD)
        return blocks % count, blocks
    blocks = fold_ids(labels, "loo", groups)
    return fold_ids(labels, int(min(count, max(2, blocks.max() + 1))), groups), blocks


def runs(labels: Indices, count: int = _FOLDS * _BLOCKS_PER_FOLD) -> Indices:
    """Cut each class into `count` runs of rows, and return each row's run."""
    return fold_ids(labels, min(count, len(labels)), None) if len(labels) > 1 else labels * 0
