"""What a comparison found, and its table for a terminal or a notebook."""

import json
from dataclasses import asdict, dataclass, field, replace
from html import escape
from typing import Any, Self

import numpy as np
import pandas as pd
from deap import tools
from numpy.typing import NDArray

from deap_metric.metric.comparison.holdout import Fold, Holdout
from deap_metric.metric.comparison.intervals import Interval, accuracy_interval, difference_interval
from deap_metric.metric.comparison.plan import BASELINE, Plan
from deap_metric.metric.comparison.scores import MOST_CLASSES_SHOWN, Scores
from deap_metric.storage import to_json
from deap_metric.wording import quoted


@dataclass(frozen=True, eq=False)
class FoldResult:
    """One method on one outer fold.

    Attributes
    ----------
    correct : array of bool
        Whether k-NN predicted each test row correctly.
    fitness, perfect : float
        The matrix's score on the training rows, and the best possible score.
    seconds : float
        The time taken to find the matrix.
    logbook : deap.tools.Logbook
        Every generation of the search, or none if there was no search. For the thesis's genomes
        `held_out` is the test accuracy of the best so far, which the search never sees.
    entries : array
        The matrix that acts on the scaled rows, or only its diagonal if it is diagonal.
    weights : array
        What each feature was multiplied by to scale it.
    """

    correct: NDArray[np.bool_] = field(repr=False)
    fitness: float
    perfect: float
    seconds: float
    logbook: tools.Logbook = field(repr=False)
    entries: NDArray[np.float64] = field(repr=False)
    weights: NDArray[np.float64] = field(repr=False)

    @property
    def accuracy(self) -> float:
        """The share of test rows predicted correctly."""
        return float(self.correct.mean())

    @property
    def training_fitness(self) -> float:
        """The score on the training rows as a share of a perfect one. It is not accuracy."""
        return self.fitness / self.perfect

    @property
    def scaled_matrix(self) -> NDArray[np.float64]:
        """M for the rows of `Comparison.fold`, in which weights of features can be compared."""
        return np.diag(self.entries) if self.entries.ndim == 1 else self.entries

    @property
    def matrix(self) -> NDArray[np.float64]:
        """M for the features in their own units, with categories one-hot encoded."""
        return self.scaled_matrix * self.weights


@dataclass(frozen=True)
class MethodResult(Scores):
    """One method over all outer folds. Scores are shares, from 0 to 1.

    Attributes
    ----------
    folds : list of FoldResult
    accuracy : float
        The mean held-out accuracy over the folds.
    commonest_share, balanced_accuracy, recall
        As in `Scores`, over the test rows of all folds.
    spread : float or None
        The accuracy's standard deviation over the folds; None with a single test set.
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
    spread: float | None
    interval: Interval
    difference: float
    difference_interval: Interval
    training_fitness: float
    seconds: float

    @classmethod
    def summarise(
        cls, folds: list[FoldResult], baseline: list[FoldResult], holdout: Holdout
    ) -> Self:
        """Sum up `folds` beside the baseline's."""
        outcomes, euclidean = ([fold.correct for fold in each] for each in (folds, baseline))
        accuracies = np.array([fold.accuracy for fold in folds])
        pooled = Scores.of(holdout.test_table.labels[holdout.tested], np.concatenate(outcomes))
        sizes = len(np.unique(holdout.tested)), holdout.test_to_train
        paired = (
            (0.0, 0.0) if folds == baseline else difference_interval(outcomes, euclidean, *sizes)
        )
        return cls(
            **asdict(replace(pooled, accuracy=float(accuracies.mean()))),
            folds=folds,
            spread=float(accuracies.std(ddof=1)) if len(folds) > 1 else None,
            interval=accuracy_interval(outcomes, *sizes),
            difference=float(np.mean(accuracies - [fold.accuracy for fold in baseline])),
            difference_interval=paired,
            training_fitness=float(np.mean([fold.training_fitness for fold in folds])),
            seconds=sum(fold.seconds for fold in folds),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the figures, with the accuracy of each fold, as JSON values."""
        figures = {name: value for name, value in vars(self).items() if name != "folds"}
        return json.loads(to_json(figures | {"fold_accuracies": [f.accuracy for f in self.folds]}))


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
        The data, with the rows of each fold in `splits` and the `seed` that repeats the run.
    plan : Plan
        The settings.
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
        rows, features = self.holdout.table.features.shape
        return {
            "rows": rows,
            "features": features,
            "classes": len(self.holdout.table.classes),
            "k": int(self.plan.k),
            "validation": self.holdout.description,
            "random_state": self.holdout.seed,
            "results": {name: result.to_dict() for name, result in self.results.items()},
            "order_effect": self.order_effect,
            "notes": self.notes,
        }

    def to_frame(self) -> pd.DataFrame:
        """Return one row a method, indexed by genome."""
        frame = pd.json_normalize([result.to_dict() for result in self.results.values()], sep=": ")
        for name, column in (("accuracy", "interval"), ("difference", "difference_interval")):
            frame[[f"{name}_low", f"{name}_high"]] = frame.pop(column).tolist()
        frame.index = pd.Index(self.results, name="genome")
        return frame.drop(columns="fold_accuracies").astype(float)

    def folds_frame(self) -> pd.DataFrame:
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
        return pd.DataFrame(records)

    def trace_frame(self) -> pd.DataFrame:
        """Return one row for each generation of each method and fold."""
        records = [
            {"genome": name, "fold": number, **record}
            for name, result in self.results.items()
            for number, fold in enumerate(result.folds)
            for record in fold.logbook
        ]
        return pd.DataFrame(records or {"genome": [], "fold": [], "gen": []})

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the printed tables, with text in their cells, by their captions."""
        results = self.results.items()
        figures = pd.DataFrame.from_dict({n: _cells(n, result) for n, result in results}, "index")
        recall = 100 * pd.DataFrame.from_dict({n: result.recall for n, result in results}, "index")
        hardest = recall.mean().nsmallest(MOST_CLASSES_SHOWN).index
        spread = ", ± their standard deviation" if len(self.holdout.splits) > 1 else ""
        guess = 100 * next(iter(self.results.values())).commonest_share
        caption = (
            f"{self.plan.k}-NN, in percent, on {self.holdout.description}{spread}. "
            f"Guessing the commonest class scores {guess:.1f}."
        )
        which = "each class" if len(hardest) == recall.shape[1] else "the hardest classes"
        recall = recall[hardest].map("{:.1f}".format).rename(columns=quoted)
        return {caption: figures, f"Recall of {which}:": recall}

    def __repr__(self) -> str:
        tables = [f"{text}\n{t.to_string(line_width=100)}" for text, t in self.tables().items()]
        return "\n".join([*tables, *self.notes])

    def _repr_html_(self) -> str:
        tables = [f"<p>{escape(text)}</p>{t.to_html()}" for text, t in self.tables().items()]
        return "".join([*tables, *(f"<p>{escape(note)}</p>" for note in self.notes)])


def _cells(name: str, result: MethodResult) -> dict[str, str]:
    spread = "" if result.spread is None else f" ± {100 * result.spread:4.1f}"
    low, high = result.difference_interval
    difference = f"{100 * result.difference:+z.1f} ({100 * low:+z.1f} to {100 * high:+z.1f})"
    return {
        "held-out accuracy": f"{100 * result.accuracy:.1f}{spread}",
        "balanced": f"{100 * result.balanced_accuracy:.1f}",
        "vs Euclidean (95%)": "" if name == BASELINE else difference,
        "training fitness": f"{100 * result.training_fitness:.1f}",
        "seconds": f"{result.seconds:.2f}",
    }
