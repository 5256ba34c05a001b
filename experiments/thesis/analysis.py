"""One domain's comparisons, one a seed, summed up with spreads and paired tests."""

import numpy as np
import pandas as pd
from scipy import stats

from deap_metric.metric.comparison import Comparison

METHODS = {
    "identity": "Euclidean",
    "diagonal": "Diagonal",
    "symmetric": "Symmetric",
    "full": "Full",
    "auto": "Default learner",
    "nca": "NCA",
}
_TEST_BLOCKS = 20


def summarise(runs: list[Comparison]) -> pd.DataFrame:
    """Return a row a method: means over the seeds, their spread, and a test against Euclidean."""
    by_method = pd.concat([run.to_frame() for run in runs]).groupby("genome", sort=False)
    table = by_method[["accuracy", "difference", "training_fitness", "seconds"]].mean()
    table.insert(1, "spread", by_method["accuracy"].std())
    learned = table.index.drop("identity")
    table["p"] = pd.Series(holm([paired_test(runs, method) for method in learned]), learned)
    return table


def paired_test(runs: list[Comparison], method: str) -> float:
    """Return the two-sided p-value of a method's difference from the Euclidean distance."""
    holdout = runs[0].holdout
    changes = [
        ours.correct.astype(int) - theirs.correct
        for run in runs
        for ours, theirs in zip(run[method].folds, run["identity"].folds, strict=True)
    ]
    if len(holdout.splits) > 1:
        return t_test([change.mean() for change in changes], holdout.test_to_train)
    # Every seed meets the same test rows, so seeds are no new evidence, and rows in time order
    # are not independent. The units are blocks of consecutive rows, averaged over the seeds.
    blocks = np.array_split(np.mean(changes, axis=0), _TEST_BLOCKS)
    return t_test([block.mean() for block in blocks if len(block)], 0.0)


def t_test(differences: list[float], test_to_train: float) -> float:
    """Test a mean of zero, with Nadeau and Bengio's correction for shared training rows."""
    variance = np.var(differences, ddof=1) * (1 / len(differences) + test_to_train)
    if variance == 0:
        return float(differences[0] == 0)
    return 2 * stats.t.sf(abs(np.mean(differences)) / np.sqrt(variance), len(differences) - 1)


def holm(p_values: list[float]) -> np.ndarray:
    """Adjust p-values for being looked at together, by Holm's step-down rule."""
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)]


def best_matrix(runs: list[Comparison], method: str) -> pd.DataFrame:
    """Return the matrix of highest training fitness, scaled so that its largest entry is ±1."""
    folds = [fold for run in runs for fold in run[method].folds]
    matrix = max(folds, key=lambda fold: fold.training_fitness).matrix
    return pd.DataFrame(
        matrix / np.abs(matrix).max(), columns=runs[0].holdout.table.schema.features
    )
