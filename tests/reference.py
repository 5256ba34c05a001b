"""k-NN in plain float64 and exact fractions, one row at a time, for other tests to agree with."""

from fractions import Fraction

import numpy as np


def distances(rows, query, matrix=None):
    """Return |M(row − query)| for each row. Sums run left to right, so that ties are exact."""
    gaps = np.asarray(rows, float) - query
    matrix = np.ones(gaps.shape[1]) if matrix is None else np.asarray(matrix, float)
    images = gaps * matrix if matrix.ndim == 1 else (gaps[:, None] * matrix).cumsum(axis=2)[..., -1]
    return np.sqrt((images**2).cumsum(axis=1)[:, -1])


def votes(lengths, k):
    """Return each row's vote: one if nearer than the k-th, and a part of the rest if as near."""
    last = np.sort(lengths)[k - 1]
    nearer, tied = lengths < last, lengths == last
    return nearer + tied * Fraction(k - int(nearer.sum()), int(tied.sum()))


def tally(lengths, labels, k, class_count, weights=None):
    """Return each class's votes, as fractions."""
    cast, totals = votes(lengths, k), np.full(class_count, Fraction(0))
    for row in np.flatnonzero(cast):
        totals[labels[row]] += cast[row] * (1 if weights is None else Fraction(weights[row]))
    return totals


def winner(totals, class_sizes):
    """Return the class with most votes; of those, the commonest; of those, the first."""
    return max(range(len(totals)), key=lambda label: (totals[label], class_sizes[label]))


def shares(rows, labels, queries, k, matrix=None, weights=None):
    """Return each class's share of the vote, for labels from zero."""
    count = labels.max() + 1
    totals = [tally(distances(rows, query, matrix), labels, k, count, weights) for query in queries]
    return np.array([total / total.sum() for total in totals], float)


def predict(rows, targets, queries, k, matrix=None, weights=None):
    """Return each query's class, or its neighbours' mean if the targets are floats."""
    lengths = [distances(rows, query, matrix) for query in queries]
    if targets.dtype.kind == "f":
        scale = 1 if weights is None else weights
        return np.array(
            [np.average(targets, weights=votes(row, k).astype(float) * scale) for row in lengths]
        )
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
        lengths = distances(rows[others], rows[row], matrix)
        scale = None if weights is None else weights[others]
        totals = tally(lengths, labels[others], k, labels.max() + 1, scale)
        hits[row] = totals[label] > np.delete(totals, label).max()
    return hits
