"""What a comparison found, and its tables for a terminal or a notebook."""

import json
import math
from dataclasses import asdict, dataclass, field, replace
from html import escape
from typing import Any, Self

import numpy as np
import pandas as pd
from deap import tools

from deap_metric.errors import InputError
from deap_metric.io.scaling import Matrix
from deap_metric.metric.comparison import intervals
from deap_metric.metric.comparison.holdout import Fold, Holdout
from deap_metric.metric.comparison.intervals import Estimate, Interval
from deap_metric.metric.comparison.plan import Plan
from deap_metric.metric.comparison.scores import MOST_CLASSES_SHOWN, Errors, Scores, amount
from deap_metric.metric.comparison.scoring import Predictions, Scoring
from deap_metric.wording import printable, quoted


@dataclass(frozen=True, eq=False)
class FoldResult:
    """One method on one outer fold.

    Attributes
    ----------
    predictions : Predictions
        The test rows' `truth`, and what was `predicted` for them.
    score : float
        Their score, or NaN if the fold is too small to have one.
    fitness, perfect : float
        The matrix's fitness on the training rows, and the best possible. NaN for an estimator.
    seconds : float
        The time taken to fit.
    logbook : deap.tools.Logbook
        Every generation of the search, if there was one. Where an individual is a matrix,
        `held_out` is the test score of the best so far, which the search never sees.
    entries : array or None
        The matrix that acts on the scaled rows, or only its diagonal if it is diagonal.
    weights : array
        What each feature was multiplied by to scale it.
    """

    predictions: Predictions = field(repr=False)
    score: float
    fitness: float = math.nan
    perfect: float = math.nan
    seconds: float = 0.0
    logbook: tools.Logbook = field(default_factory=tools.Logbook, repr=False)
    entries: Matrix | None = field(default=None, repr=False)
    weights: Matrix | float = field(default=1.0, repr=False)

    @property
    def correct(self) -> np.ndarray:
        """Whether each test row's class was predicted."""
        return self.predictions.correct

    @property
    def accuracy(self) -> float:
        """The share of test rows whose class was predicted. NaN for a number to predict."""
        return float(self.correct.mean()) if len(self.predictions.classes) else math.nan

    @property
    def training_fitness(self) -> float:
        """The fitness on the training rows, with a count of hits as a share. It flatters."""
        return self.fitness / self.perfect if 1 < self.perfect < math.inf else self.fitness

    @property
    def evaluations(self) -> int:
        """How many individuals the search scored."""
        return sum(self.logbook.select("nevals"))

    @property
    def raw_entries(self) -> Matrix:
        """`entries` for the features in their own units."""
        return self._entries * self.weights

    @property
    def scaled_matrix(self) -> Matrix:
        """M for the rows of `Comparison.fold`, in which weights of features can be compared."""
        return np.diag(self._entries) if self._entries.ndim == 1 else self._entries

    @property
    def matrix(self) -> Matrix:
        """M for the features in their own units, with categories one-hot encoded."""
        return self.scaled_matrix * self.weights

    @property
    def _entries(self) -> Matrix:
        if self.entries is None:
            raise InputError("This method is an estimator, so it has no matrix to look at.")
        return self.entries


@dataclass(frozen=True, eq=False)
class MethodResult:
    """One method over all outer folds. It also has the attributes of its `figures`.

    Attributes
    ----------
    folds : list of FoldResult
    score : float
        The mean held-out score over the folds, or that of all their rows if a fold has none.
    spread : float or None
        Its standard deviation over the folds; None with a single test set.
    interval : (float, float)
        A 95% interval for `score`.
    difference : float
        `score` less that of the Euclidean distance on the same folds.
    difference_interval : (float, float)
        A paired 95% interval for `difference`.
    training_fitness : float
        The mean fitness on the rows that the search saw. It flatters. NaN for an estimator.
    seconds : float
        The sum over the folds, which may have run at once.
    figures : Scores or Errors
        `accuracy`, `commonest_share`, `balanced_accuracy` and `recall`; or `r2`, `mae` and
        `guess_mae`. They are over the test rows of all folds, but for the one that is `score`.
    jackknife : ndarray
        The score of all test rows without each block of them.
    """

    folds: list[FoldResult] = field(repr=False)
    score: float
    spread: float | None
    interval: Interval
    difference: float
    difference_interval: Interval
    training_fitness: float
    seconds: float
    figures: Scores | Errors
    jackknife: np.ndarray = field(repr=False)

    @classmethod
    def of(
        cls, folds: list[FoldResult], baseline: Self | None, holdout: Holdout, scoring: Scoring
    ) -> Self:
        """Sum up `folds` beside the Euclidean `baseline`, which is None for that itself."""
        parts = [fold.predictions for fold in folds]
        pooled, score = Predictions.join(parts), scoring.over_folds(parts)
        scores = np.array([fold.score for fold in folds])
        figures: Scores | Errors
        if holdout.numeric:
            figures = Errors.of(pooled.truth, pooled.predicted)
        else:
            figures = Scores.of(holdout.classes[pooled.truth], pooled.correct)
        if scoring.scorer is None:
            figures = replace(figures, **{scoring.name: score})  # type: ignore[arg-type]

        # A row that is tested several times is in one block each time.
        rows, places = np.unique(holdout.tested, return_inverse=True)
        blocks = holdout.dependence.blocks[places]
        kept = (blocks != block for block in np.unique(blocks) if len(rows) > 1)
        jackknife = np.array([scoring(pooled.take(mask)) for mask in kept])
        varies = len(folds) > 1 and np.isfinite(scores).all()
        result = cls(
            folds=folds,
            score=score,
            spread=float(scores.std(ddof=1)) if varies else None,
            interval=(score, score),
            difference=score - baseline.score if baseline else 0.0,
            difference_interval=(0.0, 0.0),
            training_fitness=float(np.mean([fold.training_fitness for fold in folds])),
            seconds=sum(fold.seconds for fold in folds),
            figures=figures,
            jackknife=jackknife,
        )
        result = replace(result, interval=result.interval_of(None, holdout, scoring))
        if baseline is None:
            return result
        return replace(result, difference_interval=result.interval_of(baseline, holdout, scoring))

    @property
    def guess(self) -> float:
        """The accuracy of always guessing the commonest class, or the R² of the mean."""
        return self.figures.commonest_share if isinstance(self.figures, Scores) else 0.0

    def interval_of(self, other: Self | None, holdout: Holdout, scoring: Scoring) -> Interval:
        """Return the 95% interval of the score, or of its difference from another method's."""
        ratio, dependence = holdout.test_to_train, holdout.dependence
        score, jackknife = self.score, self.jackknife
        scores = np.array([fold.score for fold in self.folds])
        if other is not None:
            score, jackknife = score - other.score, jackknife - other.jackknife
            scores -= [fold.score for fold in other.folds]
        low, high = intervals.span(Estimate.over_blocks(score, jackknife).interval, scores, ratio)
        if scoring.scorer is not None or holdout.numeric:
            return low, min(high, 1.0) if scoring.is_share and other is None else high

        outcomes, rows = [fold.correct for fold in self.folds], len(dependence.blocks)
        if other is None:
            exact = intervals.accuracy_interval(outcomes, rows / dependence.rows_as_one, ratio)
        else:
            theirs = [fold.correct for fold in other.folds]
            exact = intervals.difference_interval(outcomes, theirs, rows, ratio)
        if not dependence.found:
            return exact
        least = 0.0 if other is None else -1.0
        return max(min(low, exact[0]), least), min(max(high, exact[1]), 1.0)

    def to_dict(self) -> dict[str, Any]:
        """Return the figures, with the score of each fold, as JSON values. NaN becomes None."""
        apart = ("folds", "figures", "jackknife")
        own = {name: value for name, value in vars(self).items() if name not in apart}
        own["fold_scores"] = [fold.score for fold in self.folds]
        if isinstance(self.figures, Scores):
            own["fold_accuracies"] = [fold.accuracy for fold in self.folds]
        return json.loads(json.dumps(asdict(self.figures) | own), parse_constant=lambda _: None)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "figures":  # As pickle asks of a blank instance.
            raise AttributeError(name)
        return getattr(self.figures, name)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare`. Print it, or look a method up: ``comparison["full"].accuracy``.

    Attributes
    ----------
    results : dict of str to MethodResult
    order_effect : dict or None
        The Euclidean accuracy or R² with folds in "file_order" and "shuffled", if far apart.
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

    def difference_interval(self, method: str, other: str) -> Interval:
        """Return the paired 95% interval of one method's score less another's."""
        return self[method].interval_of(self[other], self.holdout, self.plan.scoring)

    @property
    def distances(self) -> list[str]:
        """The methods that learned a matrix."""
        learned = (n for n, result in self.results.items() if result.folds[0].entries is not None)
        return [name for name in learned if name != self.plan.baseline]

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as JSON values."""
        table = self.holdout.table
        return {
            "rows": len(table),
            "features": table.features.shape[1],
            "task": table.schema.task,
            "classes": len(table.schema.classes) or None,
            "k": self.plan.k,
            "scoring": self.plan.scoring.name,
            "validation": self.holdout.description,
            "random_state": self.holdout.seed,
            "results": {name: result.to_dict() for name, result in self.results.items()},
            "order_effect": self.order_effect,
            "notes": self.notes,
        }

    def to_frame(self) -> pd.DataFrame:
        """Return one row a method. The ends of an interval are in columns of their own."""
        frame = pd.json_normalize([result.to_dict() for result in self.results.values()], sep=": ")
        ends = {"score": "interval", "difference": "difference_interval"}
        if self.plan.scoring.scorer is None:
            ends[self.plan.scoring.name] = "interval"
        for name, column in ends.items():
            frame[[f"{name}_low", f"{name}_high"]] = frame[column].tolist()
        frame.index = pd.Index(self.results, name="genome")
        return frame.loc[:, ~frame.columns.str.match("fold_|(difference_)?interval")].astype(float)

    def folds_frame(self) -> pd.DataFrame:
        """Return one row for each method and fold."""
        records = [
            {
                "genome": name,
                "fold": number,
                "train_rows": len(split.train),
                "test_rows": len(split.test),
                **({} if self.holdout.numeric else {"accuracy": fold.accuracy}),
                "training_fitness": fold.training_fitness,
                "seconds": fold.seconds,
                "score": fold.score,
                "evaluations": fold.evaluations,
            }
            for name, result in self.results.items()
            for number, (fold, split) in enumerate(
                zip(result.folds, self.holdout.splits, strict=True)
            )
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
        results = list(self.results.values())
        names = list(map(printable, self.results))
        tables = {self._caption(): pd.DataFrame(map(self._cells, self.results), names)}
        if not self.holdout.numeric:
            recall = 100 * pd.DataFrame([result.recall for result in results], names)
            hardest = recall.mean().nsmallest(MOST_CLASSES_SHOWN).index
            which = "each class" if len(hardest) == recall.shape[1] else "the hardest classes"
            tables[f"Recall of {which}:"] = (
                recall[hardest].map("{:.1f}".format).rename(columns=quoted)
            )
        return tables

    def __repr__(self) -> str:
        tables = [f"{text}\n{t.to_string(line_width=100)}" for text, t in self.tables().items()]
        return "\n".join([*tables, *self.notes])

    def _repr_html_(self) -> str:
        tables = [f"<p>{escape(text)}</p>{t.to_html()}" for text, t in self.tables().items()]
        return "".join([*tables, *(f"<p>{escape(note)}</p>" for note in self.notes)])

    def _caption(self) -> str:
        first = next(iter(self.results.values()))
        unit = ", in percent" if self.plan.scoring.is_share else ""
        spread = "" if first.spread is None else ", ± their standard deviation"
        if self.holdout.numeric:
            guess = f"Guessing the median has a mean error of {amount(first.guess_mae)}."
        else:
            guess = f"Guessing the commonest class is right in {first.commonest_share:.1%} of rows."
        return (
            f"Scores on {self.holdout.description}{unit}{spread}.\n"
            f"Each distance is used by {self.plan.k}-NN. {guess}"
        )

    def _cells(self, name: str) -> dict[str, str]:
        result, scoring = self.results[name], self.plan.scoring
        spread = "" if result.spread is None else f" ± {scoring.text(result.spread):>4}"
        cells = {f"held-out {scoring.label}": scoring.text(result.score) + spread}
        if self.holdout.numeric:
            others = {"R²": f"{100 * result.r2:.1f}", "mean error": amount(result.mae)}
        else:
            shares = {"accuracy": result.accuracy, "balanced": result.balanced_accuracy}
            others = {label: f"{100 * share:.1f}" for label, share in shares.items()}
        cells |= {label: text for label, text in others.items() if label != scoring.label}
        gain = (scoring.text(x, "+") for x in (result.difference, *result.difference_interval))
        fitness = result.training_fitness
        # An estimator has no fitness, and an error or a cost is no share of anything.
        plain = "" if math.isnan(fitness) else amount(fitness)
        return cells | {
            "vs Euclidean (95%)": ""
            if name == self.plan.baseline
            else "{} ({} to {})".format(*gain),
            "training fitness": f"{100 * fitness:.1f}"
            if 1 <= result.folds[0].perfect < math.inf
            else plain,
            "seconds": f"{result.seconds:.2f}",
        }
