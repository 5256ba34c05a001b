"""What a reader of held-out scores must know about the rows and their order."""

import math
from collections.abc import Sequence

import numpy as np

from deap_metric.io.matching import evidence_notes
from deap_metric.metric.comparison.holdout import Holdout, Split
from deap_metric.metric.comparison.scoring import Predictions, Scoring

# The order of the rows matters if it moves the score by both this share and this many errors.
_LEAST_GAP = 0.03
_LEAST_STANDARD_ERRORS = 2.5
# This many rows measure that gap well enough, so a larger table is sampled.
_ROWS_FOR_ORDER = 5_000
_NOTABLE_ROWS_AS_ONE = 1.5


def order_effect(
    holdout: Holdout, k: int, n_jobs: int | None, euclidean: Sequence[Predictions] = ()
) -> dict[str, float] | None:
    """Return the Euclidean accuracy or R² in file order and shuffled, if the two differ a lot.

    `euclidean` holds that distance's predictions on the folds of `holdout`, if they are known.
    """
    if (other := holdout.in_other_order()) is None:
        return None
    scoring = Scoring.of(None, holdout.numeric)

    def predict(splits: Sequence[Split]) -> list[Predictions]:
        folds = (holdout.fold_of(*split) for split in splits)
        return [fold.predictions(fold.vote(None, k, n_jobs, scoring)) for fold in folds]

    step = math.ceil(len(other.tested) / _ROWS_FOR_ORDER)
    sampled = [Split(train, test[::step]) for train, test in other.splits]
    ours, theirs = euclidean or predict(holdout.splits), predict(sampled)

    # McNemar's standard error, for any loss: on a small table two partitions differ by chance.
    tested = np.concatenate([split.test for split in sampled])
    _, here, there = np.intersect1d(holdout.tested, tested, return_indices=True)
    changes = Predictions.join(ours).losses[here] - Predictions.join(theirs).losses[there]
    chance = math.sqrt(np.square(changes).sum()) / len(changes)
    if not abs(changes.mean()) >= max(_LEAST_GAP, _LEAST_STANDARD_ERRORS * chance):
        return None
    in_order, shuffled = (theirs, ours) if holdout.shuffle else (ours, theirs)
    return {"file_order": scoring.over_folds(in_order), "shuffled": scoring.over_folds(shuffled)}


def order_notes(holdout: Holdout, effect: dict[str, float] | None) -> list[str]:
    """Put an `order_effect` in words, if there is one."""
    if not effect:
        return []
    scoring = Scoring.of(None, holdout.numeric)
    return [
        f"Euclidean {scoring.label} is {scoring.stated(effect['file_order'])} with folds in file "
        f"order and {scoring.stated(effect['shuffled'])} shuffled. If nearby rows share a time, "
        "subject or batch, trust file order; if the file is merely sorted, shuffle."
    ]


def notes_on(holdout: Holdout, effect: dict[str, float] | None) -> list[str]:
    """Tell of copies, of the rows' order, and of classes that a training fold lacks."""
    notes = evidence_notes(holdout.table, holdout.test_table if holdout.has_test_set else None)
    notes += order_notes(holdout, effect)
    if holdout.dependence.rows_as_one >= _NOTABLE_ROWS_AS_ONE:
        notes.append(
            "Neighbouring rows are alike, as in time order, so the intervals count them as fewer."
        )
    unseen = (~np.isin(holdout.test_labels[b], holdout.labels[a]) for a, b in holdout.splits)
    if not holdout.numeric and (count := sum(map(np.count_nonzero, unseen))):
        notes.append(
            f"Test rows of a class that their training fold lacks count as misses: {count:,}."
        )
    return notes
