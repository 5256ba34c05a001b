"""What a search maximises: sums over the verdicts that the kernel gives on each row.

Every function here scores a whole batch, from verdicts of shape (matrices, rows). Sums run along
rows alone, so that a matrix's score is the same to the bit in any batch.

References
----------
.. [1] J. Cohen, "A coefficient of agreement for nominal scales", Educational and Psychological
   Measurement 20(1), 1960.
.. [2] J. Gorodkin, "Comparing two K-category assignments by a K-category correlation coefficient",
   Computational Biology and Chemistry 28(5-6), 2004.
"""

import inspect
import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from deap_metric.checks import as_costs, check_choice
from deap_metric.errors import InputError
from deap_metric.kernels.knn.panels import Doubles
from deap_metric.kernels.knn.verdicts import BRIER, CLASS, CONTRAST, HIT, MEAN
from deap_metric.metric.choices import CLASS_OBJECTIVES, NUMERIC_OBJECTIVES, OBJECTIVES


class Objective(NamedTuple):
    """The verdict that an objective needs of each row, and how it scores a batch of those."""

    verdict: int
    score: Callable[[Doubles], np.ndarray]
    best: Callable[[], float]
    ours: bool = True  # False for a user's function, which may not be safe to call from threads


class Truth:
    """The rows that are scored, which turn an objective's name or other form into an `Objective`.

    Parameters
    ----------
    targets : ndarray of shape (rows,)
        Floats, or positions in `classes`.
    classes : ndarray or None
        None for a numeric target.
    weights : ndarray of shape (rows,), optional
    """

    def __init__(self, targets: np.ndarray, classes: Any, weights: Doubles | None = None) -> None:
        self.targets, self.classes, self.weights = targets, classes, weights
        self.total = len(targets) if weights is None else float(weights.sum())
        if not self.total:
            raise InputError("Every scored row has a weight of zero. Give some of them weight.")

    def objective(self, given: Any, width: float = 0.1) -> Objective:
        """Read a name, a cost matrix or a function. `width` is that of the margin's step."""
        numeric = self.classes is None
        verdict = MEAN if numeric else CLASS
        if callable(given):
            score = self._by_function(given)
            return Objective(verdict, score, lambda: score(self.targets[None]).item(), ours=False)
        if not (numeric or isinstance(given, str) or np.isscalar(given) or given is None):
            costs = as_costs(given, self.classes)
            least = costs.min(axis=1)[self.targets]
            return Objective(
                CLASS, partial(self._cost, costs), lambda: 0 - self._mean(least).item()
            )
        names = NUMERIC_OBJECTIVES if numeric else CLASS_OBJECTIVES
        if isinstance(given, str) and given in OBJECTIVES and given not in names:
            kind = "numbers" if numeric else "classes"
            raise InputError(
                f'objective "{given}" is not for {kind}. Choose from {", ".join(names)}.'
            )
        check_choice("objective", given, names)
        named: dict[str, tuple[int, Callable[[Doubles], np.ndarray], float]] = {
            "hits": (HIT, self._hits, self.total),
            "balanced": (HIT, self._balanced, 1.0),
            "margin": (CONTRAST, partial(self._margin, width), 1.0),
            "f1": (CLASS, self._f1, 1.0),
            "mcc": (CLASS, self._mcc, 1.0),
            "kappa": (CLASS, self._kappa, 1.0),
            "brier": (BRIER, lambda errors: 0 - self._mean(errors), 0.0),
            "r2": (MEAN, self._r2, 1.0),
            "mae": (MEAN, lambda found: 0 - self._mean(np.abs(found - self.targets)), 0.0),
        }
        verdict, summary, best = named[given]
        return Objective(verdict, summary, lambda: best)

    def labels(self, predicted: np.ndarray) -> np.ndarray:
        """Return predictions in the terms of the caller's `y`."""
        return predicted if self.classes is None else self.classes[predicted.astype(np.intp)]

    def confusion(self, predicted: Doubles) -> np.ndarray:
        """Count the rows of each true class by their predicted one."""
        count = len(self.classes)
        cells = _count(predicted, count * self.targets, count**2)
        return cells.reshape(-1, count, count)

    def _sum(self, values: Doubles) -> Doubles:
        return self._weighted(values).sum(axis=-1)

    def _mean(self, values: Doubles) -> Doubles:
        return self._sum(values) / self.total

    @cached_property
    def _class_sizes(self) -> np.ndarray:
        return np.bincount(self.targets, self.weights, len(self.classes))

    @cached_property
    def _by_class(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.targets, kind="stable")
        return order, np.unique(self.targets[order], return_index=True)[1]

    def _hits(self, hits: Doubles) -> np.ndarray:
        return count_hits(hits) if self.weights is None else self._sum(hits)

    def _balanced(self, hits: Doubles) -> Doubles:
        # Dividing each class's sum, and not each row, keeps a perfect score at exactly 1.
        order, starts = self._by_class
        sizes = np.add.reduceat(self._weighted(np.ones(len(order)))[order], starts)
        correct = np.add.reduceat(self._weighted(hits).take(order, axis=1), starts, axis=1)
        return _ratio(correct, sizes).sum(axis=1) / np.count_nonzero(sizes)

    def _margin(self, width: float, contrasts: Doubles) -> Doubles:
        """Average a sigmoid of (foe − friend) / (foe + friend) / width, stretched to 0 to 1."""
        contrasts -= 0.5  # In place, since fresh memory would take longer than the arithmetic.
        contrasts /= width
        return 0.5 + 0.5 * self._mean(np.tanh(contrasts, out=contrasts)) / math.tanh(0.5 / width)

    def _weighted(self, values: np.ndarray) -> np.ndarray:
        return values if self.weights is None else values * self.weights

    def _tallies(self, predicted: Doubles) -> tuple[Doubles, Doubles]:
        """Return, for each class, the rows rightly predicted to be of it, and all that were."""
        count = len(self.classes)
        weights = None if self.weights is None else np.broadcast_to(self.weights, predicted.shape)
        cells = _count(predicted, count * (predicted == self.targets), 2 * count, weights) * 1.0
        return cells[:, count:], cells[:, :count] + cells[:, count:]

    def _f1(self, predicted: Doubles) -> Doubles:
        """Average F1 over the classes that are true or predicted of any row."""
        correct, claimed = self._tallies(predicted)
        both = claimed + self._class_sizes
        return _ratio(2 * correct, both).sum(axis=1) / np.count_nonzero(both, axis=1)

    def _agreement(self, predicted: Doubles) -> tuple[Doubles, Doubles, Doubles]:
        """Return the agreement beyond chance and by chance, in squared rows, and the claims."""
        correct, claimed = self._tallies(predicted)
        chance = (claimed * self._class_sizes).sum(axis=1)
        return correct.sum(axis=1) * self.total - chance, chance, claimed

    def _mcc(self, predicted: Doubles) -> Doubles:
        beyond, _, claimed = self._agreement(predicted)
        sizes = self._class_sizes * 1.0
        ours, true = ((n * (n.sum(-1, keepdims=True) - n)).sum(-1) for n in (claimed, sizes))
        return _ratio(beyond, np.sqrt(ours * true))

    def _kappa(self, predicted: Doubles) -> Doubles:
        beyond, chance, _ = self._agreement(predicted)
        return _ratio(beyond, self.total**2 - chance)

    def _r2(self, predicted: Doubles) -> Doubles:
        spread: Any = self._sum(np.square(self.targets - self._mean(self.targets)))
        # Where the scored targets are all equal, the error still ranks the matrices.
        spread = spread if np.ptp(self.targets) and spread else self.total
        return 1 - self._sum(np.square(predicted - self.targets)) / spread

    def _cost(self, costs: Doubles, predicted: Doubles) -> Doubles:
        return 0 - self._mean(costs.take(predicted.astype(np.intp) + len(costs) * self.targets))

    def _by_function(self, function: Callable[..., Any]) -> Callable[[Doubles], Doubles]:
        counted = slice(None) if self.weights is None else np.flatnonzero(self.weights)
        truth, options = self.labels(self.targets[counted]), {}
        if self.weights is not None and np.ptp(self.weights[counted]):
            if "sample_weight" not in inspect.signature(function).parameters:
                raise InputError(
                    "The rows have weights, but the objective has no sample_weight argument. "
                    "Give a function f(y_true, y_pred, sample_weight), or no weights."
                )
            options["sample_weight"] = self.weights[counted]

        def score(predicted: np.ndarray) -> float:
            value = function(truth.copy(), self.labels(predicted[counted]), **options)
            # A NaN fitness would displace the true best.
            if np.ndim(value) or np.asarray(value).dtype.kind not in "biuf" or np.isnan(value):
                raise InputError(f"The objective returned {value!r}. It must return one number.")
            return float(value)

        return lambda batch: np.array([score(predicted) for predicted in batch], float)


def count_hits(hits: Doubles) -> np.ndarray:
    """Return the number of hits under each matrix."""
    return hits.sum(axis=1).astype(np.int64)


def _count(values: Doubles, offsets: np.ndarray, size: int, weights: Any = None) -> np.ndarray:
    """Count each matrix's rows by their `values` plus `offsets`, which lie below `size`."""
    cells = values.astype(np.intp)
    cells += offsets
    cells += size * np.arange(len(cells))[:, None]
    flat = None if weights is None else weights.ravel()
    return np.bincount(cells.ravel(), flat, len(cells) * size).reshape(-1, size)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> Doubles:
    """Divide, giving zero where that is undefined, as scikit-learn's scores do."""
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 0)
