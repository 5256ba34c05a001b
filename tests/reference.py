"""k-NN in plain float64 and exact fractions, one row at a time, for other tests to agree with."""

from fractions import Fraction

import numpy as np


def distances(rows, query, matrix=None):
    """Return |M(row − query)| for each row."""
    return np.sqrt(squares(rows, query, matrix))


def squares(rows, query, matrix=None):
    """Return |M(row − query)|² for each row. Sums run left to right, so that ties are exact."""
    gaps = np.asarray(rows, float) - query
    matrix = np.ones(gaps.shape[1]) if matrix is None else np.asarray(matrix, float)
    images = gaps * matrix if matrix.ndim == 1 else (gaps[:, None] * matrix).cumsum(axis=2)[..., -1]
    return (images**2).cumsum(axis=1)[:, -1]


def votes(lengths, k):
    """Return each row's vote: one if nearer than the k-th, and a part of the rest if as near."""
    last = np.sort(lengths)[k - 1]
    nearer, tied = lengths < last, lengths == last
    return nearer + tied * (k - nearer.sum()) / tied.sum()


def tally(lengths, labels, k, class_count, weights=None):
    """Return each class's votes, as fractions."""
    last = np.sort(lengths)[k - 1]
    nearer, tied = lengths < last, lengths == last
    share = Fraction(k - int(nearer.sum()), int(tied.sum()))
    whole, shared = (
        np.bincount(labels, rows * (1 if weights is None else weights), class_count)
        for rows in (nearer, tied)
    )
    return np.array([Fraction(a) + Fraction(b) * share for a, b in zip(whole, shared, strict=True)])


def winner(totals, class_sizes):
    """Return the class with most votes; of those, the commonest; of those, the first."""
    return max(range(len(totals)), key=lambda label: (totals[label], class_sizes[label]))


def shares(rows, labels, queries, k, matrix=None, weights=None):
    """Return each class's share of the vote, for labels from zero."""
    count = labels.max() + 1
    totals = [tally(squares(rows, query, matrix), labels, k, count, weights) for query in queries]
    return np.array([total / total.sum() for total in totals], float)


def predict(rows, targets, queries, k, matrix=None, weights=None):
    """Return each query's class, or its neighbours' mean if the targets are floats."""
    lengths = [squares(rows, query, matrix) for query in queries]
    if targets.dtype.kind == "f":
        scale = 1 if weights is None else weights
        return np.array([np.average(targets, weights=votes(row, k) * scale) for row in lengths])
    sizes = np.bincount(targets, weights)
    return np.array([winner(tally(row, targets, k, len(sizes), weights), sizes) for row in lengths])


def cross_predict(rows, targets, folds, k, matrix=None, weights=None):
    """Predict each row from the other folds."""
    predictions = np.empty_like(targets)
    for fold in np.unique(folds):
        held = folds == fold
        others = None if weights is None else weights[~held]
        predictions[held] = predict(rows[~held], targets[~held], rows[held], k, matrix, others)
    return predictions


def cross_hits(rows, labels, folds, k, matrix=None, weights=None):
    """Tell for each row whether its class wins the other folds' vote outright."""
    hits = np.empty(len(rows), bool)
    for row, label in enumerate(labels):
        others = folds != folds[row]
        lengths = squares(rows[others], rows[row], matrix)
        scale = None if weights is None else weights[others]
        totals = tally(lengths, labels[others], k, labels.max() + 1, scale)
        hits[row] = totals[label] > np.delete(totals, label).max()
    return hits


def margin(rows, labels, folds, k, matrix=None, width=0.1):
    """Return the mean of the margin's sigmoid, as the fitness's page defines it."""
    steps = []
    for row, label in enumerate(labels):
        others = folds != folds[row]
        lengths, friends = distances(rows[others], rows[row], matrix), labels[others] == label
        friend, foe = (
            np.sort(np.append(lengths[whom], [np.inf] * k))[rank]
            for whom, rank in ((friends, k // 2), (~friends, (k - 1) // 2))
        )
        if friend == foe == 0:
            twins = np.bincount(labels[others][lengths == 0])
            friend, foe = np.delete(twins, label).max(), twins[label]
        if np.isinf(friend) or np.isinf(foe):
            steps.append(-1 if np.isinf(friend) else 1)
        else:
            steps.append((foe - friend) / (foe + friend))
    return np.mean(0.5 + 0.5 * np.tanh(np.array(steps) / 2 / width) / np.tanh(0.5 / width))
