"""What a reader of a comparison must be told: above all, whether the order of the rows matters."""

import math

import numpy as np

from deap_metric.metric.comparison.holdout import Holdout
from deap_metric.metric.comparison.intervals import Outcomes
from deap_metric.metric.comparison.plan import Plan

_LEAST_GAP = 0.03
_LEAST_STANDARD_ERRORS = 2


def order_effect(
    holdout: Holdout, plan: Plan, outcomes: Outcomes, n_jobs: int | None
) -> dict[str, float] | None:
    """Return the Euclidean accuracy in file order and shuffled, if the two differ a lot."""
    other = holdout.in_other_order(plan.random_state)
    if other is None:
        return None
    folds = map(other.fold, range(len(other.splits)))
    others = [fold.outcomes(np.ones(len(fold.scales)), plan.k, n_jobs) for fold in folds]
    ours, theirs = (float(np.mean([o.mean() for o in each])) for each in (outcomes, others))
    # McNemar's standard error: on a small table any two partitions differ by chance.
    changed = np.count_nonzero(_by_row(holdout, outcomes) != _by_row(other, others))
    chance = math.sqrt(changed) / len(holdout.labels)
    if abs(ours - theirs) < max(_LEAST_GAP, _LEAST_STANDARD_ERRORS * chance):
        return None
    in_order, shuffled = (theirs, ours) if holdout.shuffle else (ours, theirs)
    return {"file_order": in_order, "shuffled": shuffled}


def write_notes(holdout: Holdout, effect: dict[str, float] | None) -> list[str]:
    """Return the notes that go under the table."""
    notes = []
    if effect:
        notes.append(
            f"Euclidean accuracy is {100 * effect['file_order']:.1f} with folds in file order and "
            f"{100 * effect['shuffled']:.1f} shuffled. If nearby rows share a time, subject or "
            "batch, trust file order; if the file is merely sorted, shuffle."
        )
    strangers = sum(
        np.count_nonzero(~np.isin(holdout.test_labels[split.test], holdout.labels[split.train]))
        for split in holdout.splits
    )
    if strangers:
        notes.append(
            f"Test rows of a class that their training part lacks count as misses: {strangers:,}."
        )
    return notes


def _by_row(holdout: Holdout, outcomes: Outcomes) -> np.ndarray:
    rows = np.concatenate([split.test for split in holdout.splits])
    return np.concatenate(outcomes)[np.argsort(rows)]
