"""What a comparison found."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from deap import tools
from numpy.typing import NDArray

from deap_metric.metric.comparison import display
from deap_metric.metric.comparison.holdout import Fold, Holdout
from deap_metric.metric.comparison.intervals import Interval, accuracy_interval, difference_interval
from deap_metric.metric.comparison.plan import Plan

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class FoldResult:
    """One method on one outer fold.

    Attributes
    ----------
    correct : array of bool
        Whether k-NN predicted each test row correctly.
    fitness, perfect : float
        The matrix's score on the training part, and the best possible score.
    seconds : float
        The time taken to find the matrix and to predict with it.
    logbook : deap.tools.Logbook
        Every generation of the search, or none if there was no search. For the thesis's genomes
        `held_out` is the test accuracy of the best so far, which the search never sees.
    entries : array
        The matrix that acts on the scaled rows, or only its diagonal if it is diagonal.
    scales : array
        What each feature was divided by.
    """

    correct: NDArray[np.bool_] = field(repr=False)
    fitness: float
    perfect: float
    seconds: float
    logbook: tools.Logbook = field(repr=False)
    entries: NDArray[np.float64] = field(repr=False)
    scales: NDArray[np.float64] = field(repr=False)

    @property
    def accuracy(self) -> float:
        """The share of test rows predicted correctly."""
        return float(self.correct.mean())

    @property
    def training_fitness(self) -> float:
        """The score on the training part as a share of a perfect one. It is not accuracy."""
        return self.fitness / self.perfect

    @property
    def scaled_matrix(self) -> NDArray[np.float64]:
        """M for the rows of `Comparison.fold`, in which weights of features can be compared."""
        return np.diag(self.entries) if self.entries.ndim == 1 else self.entries

    @property
    def matrix(self) -> NDArray[np.float64]:
        """M for the features in their own units, with categories one-hot encoded."""
        return self.scaled_matrix / self.scales


@dataclass(frozen=True, eq=False)
class MethodResult:
    """One method over all outer folds. Scores are shares, from 0 to 1.

    Attributes
    ----------
    folds : list of FoldResult
    accuracy : float
        The mean held-out accuracy over the folds.
    spread : float or None
        Its standard deviation over the folds; None with a single test set.
    interval : (float, float)
        A 95% interval for `accuracy`.
    difference : float
        `accuracy` less that of the Euclidean distance on the same folds.
    difference_interval : (float, float)
        A paired 95% interval for `difference`.
    training_fitness : float
        The mean score on the rows that the search saw. It flatters, and is not accuracy.
    seconds : float
        The sum over the folds, which may have run at once.
    """

    folds: list[FoldResult] = field(repr=False)
    accuracy: float
    spread: float | None
    interval: Interval
    difference: float
    difference_interval: Interval
    training_fitness: float
    seconds: float

    @classmethod
    def summarise(
        cls, folds: list[FoldResult], baseline: list[FoldResult], test_to_train: float
    ) -> "MethodResult":
        """Sum up `folds` beside the identity's."""
        outcomes = [fold.correct for fold in folds]
        scores = np.array([fold.accuracy for fold in folds])
        paired = difference_interval(outcomes, [fold.correct for fold in baseline], test_to_train)
        return cls(
            folds=folds,
            accuracy=float(scores.mean()),
            spread=float(scores.std(ddof=1)) if len(folds) > 1 else None,
            interval=accuracy_interval(outcomes, test_to_train),
            difference=float(np.mean(scores - [fold.accuracy for fold in baseline])),
            difference_interval=(0.0, 0.0) if folds is baseline else paired,
            training_fitness=float(np.mean([fold.training_fitness for fold in folds])),
            seconds=sum(fold.seconds for fold in folds),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the figures, with the accuracy of each fold, as JSON values."""
        figures = {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in vars(self).items()
            if name != "folds"
        }
        return figures | {"fold_accuracies": [fold.accuracy for fold in self.folds]}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare`. Print it, or look a method up: ``comparison["full"].accuracy``.

    Attributes
    ----------
    results : dict of str to MethodResult
    order_effect : dict or None
        The Euclidean accuracy with folds in "file_order" and "shuffled", if they differ a lot.
    notes : list of str
        What a reader of the table should know.
    holdout : Holdout
        The data, with the rows of each fold in `splits`.
    plan : Plan
        The settings, with the `random_state` that repeats the run.
    """

    results: dict[str, MethodResult]
    order_effect: dict[str, float] | None
    notes: list[str]
    holdout: Holdout
    plan: Plan

    def __getitem__(self, method: str) -> MethodResult:
        return self.results[method]

    def fold(self, number: int) -> Fold:
        """Return an outer fold's rows, encoded and scaled as the methods got them."""
        return self.holdout.fold(number)

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as JSON values."""
        rows, features = self.holdout.table.shape
        return {
            "rows": rows,
            "features": features,
            "classes": self.holdout.class_count,
            "k": int(self.plan.k),
            "validation": self.holdout.description,
            "random_state": self.plan.random_state,
            "results": {name: result.to_dict() for name, result in self.results.items()},
            "order_effect": self.order_effect,
            "notes": self.notes,
        }

    def to_frame(self) -> "pd.DataFrame":
        """Return one row a method, indexed by genome."""
        records = [
            {
                "genome": name,
                "accuracy": result.accuracy,
                "spread": np.nan if result.spread is None else result.spread,
                "accuracy_low": result.interval[0],
                "accuracy_high": result.interval[1],
                "difference": result.difference,
                "difference_low": result.difference_interval[0],
                "difference_high": result.difference_interval[1],
                "training_fitness": result.training_fitness,
                "seconds": result.seconds,
            }
            for name, result in self.results.items()
        ]
        return _frame(records).set_index("genome")

    def folds_frame(self) -> "pd.DataFrame":
        """Return one row for each method and fold."""
        records = [
            {
                "genome": name,
                "fold": number,
                "train_rows": len(self.holdout.splits[number].train),
                "test_rows": len(fold.correct),
                "accuracy": fold.accuracy,
                "training_fitness": fold.training_fitness,
                "seconds": fold.seconds,
            }
            for name, result in self.results.items()
            for number, fold in enumerate(result.folds)
        ]
        return _frame(records)

    def trace_frame(self) -> "pd.DataFrame":
        """Return one row for each generation of each method and fold."""
        records = [
            {"genome": name, "fold": number, **record}
            for name, result in self.results.items()
            for number, fold in enumerate(result.folds)
            for record in fold.logbook
        ]
        return _frame(records or {"genome": [], "fold": [], "gen": []})

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)


def _frame(records: Any) -> "pd.DataFrame":
    import pandas as pd  # Slow to import, and comparing arrays does not need it.

    return pd.DataFrame(records)
