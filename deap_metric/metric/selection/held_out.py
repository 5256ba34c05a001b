"""Honest scores for a front: each subset is judged on rows that its search never saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from deap_metric.errors import InputError, located
from deap_metric.io.table import Table
from deap_metric.metric.comparison.intervals import Estimate, accuracy_interval, span
from deap_metric.metric.comparison.scores import Errors, Scores
from deap_metric.metric.fitness.vote import Vote
from deap_metric.metric.selection.ranking import Indices
from deap_metric.metric.selection.search import Front, SubsetFitness, SubsetSearch

ByFold = list[np.ndarray]


class Trial(NamedTuple):
    """A front, the rows from which it was found, and the rows on which it is judged."""

    front: Front
    training: Table
    test: Table


@dataclass(frozen=True, eq=False)
class Evidence:
    """A search's front with its rows, from which held-out scores are worked out when wanted."""

    search: SubsetSearch
    table: Table
    front: Front
    folds: Indices

    def repeat_in_folds(self, progress: bool) -> list[Trial]:
        """Run the whole search again without each fold."""
        search, trials = self.search.quietly(), []
        for fold in tqdm(
            np.unique(self.folds), unit="fold", leave=False, disable=None if progress else True
        ):
            training, test = (
                self.table.take(np.flatnonzero(side))
                for side in (self.folds != fold, self.folds == fold)
            )
            with located("With a fold held out, "):
                trials.append(Trial(search(training), training, test))
        return trials

    def trial_on(self, test: Table) -> Trial:
        """Judge the front itself, on those rows of another table that copy no training row."""
        rows = np.flatnonzero(~self.table.copies_in(test))
        if not len(rows):
            raise InputError("Every test row is a copy of a training row, so none is held out.")
        return Trial(self.front, self.table, test.take(rows))

    def curve(self, trials: Sequence[Trial]) -> list[dict[str, float]]:
        """Return the held-out figures at each cost on the front.

        Each trial uses its own best subset within that cost. So the figures are those of the way
        of choosing, since a subset that was chosen with all the rows has none left to be judged on.
        """
        predictors = [_predictor(trial, self.search) for trial in trials]
        every_feature = tuple(range(len(self.table.schema.features)))
        baselines = self._figures(trials, [predict(every_feature) for predict in predictors])
        curve = []
        for subset, training in zip(self.front.subsets, self._training_scores(), strict=True):
            cost = subset.fitness.values[1]
            pairs = zip(trials, predictors, strict=True)
            predictions = [predict(tuple(trial.front.within(cost))) for trial, predict in pairs]
            others = {"training": training, "all_features": baselines["held_out"]}
            curve.append({"cost": cost, **self._figures(trials, predictions), **others})
        return curve

    def frequencies(self, trials: Sequence[Trial]) -> list[float]:
        """Return for each feature the share of the trials that chose it."""
        chosen = np.concatenate([trial.front.chosen for trial in trials])
        return (
            np.bincount(chosen, minlength=len(self.table.schema.features)) / len(trials)
        ).tolist()

    def _training_scores(self) -> list[float]:
        """Return the accuracy or R² of the front's subsets, on the rows that chose them."""
        table, points = self.table, self.front.points
        numeric = table.schema.task == "regression"
        knn = self.search.knn(
            points.training, table, self.front.inner_folds, "r2" if numeric else "hits"
        )
        scores = SubsetFitness(knn, points.origins, self.search.limits).batch(self.front.subsets)
        return [score / knn.perfect for score, _ in scores]

    def _figures(self, trials: Sequence[Trial], predictions: list[np.ndarray]) -> dict[str, float]:
        measure = _r2_figures if self.table.schema.task == "regression" else _accuracy_figures
        test_to_train = len(trials[0].test) / len(trials[0].training)
        return measure([trial.test.labels for trial in trials], predictions, test_to_train)


def _predictor(trial: Trial, search: SubsetSearch) -> Callable[[tuple[int, ...]], np.ndarray]:
    """Return a function from some features to the labels that k-NN gives the trial's test rows."""
    points, training = trial.front.points, trial.training
    queries = points.of(trial.test)

    @cache
    def predict(features: tuple[int, ...]) -> np.ndarray:
        columns = np.flatnonzero(np.isin(points.origins, features))
        rows = points.training.take(columns, axis=1)
        vote = Vote(rows, training.targets, n_jobs=search.budget.n_jobs)
        predicted = vote.predict(queries.take(columns, axis=1), search.k)
        return predicted if vote.numeric else training.classes[predicted]

    return predict


def _accuracy_figures(
    truths: ByFold, predictions: ByFold, test_to_train: float
) -> dict[str, float]:
    outcomes = [truth == predicted for truth, predicted in zip(truths, predictions, strict=True)]
    scores = Scores.of(np.concatenate(truths), np.concatenate(outcomes))
    low, high = accuracy_interval(outcomes, sum(map(len, truths)), test_to_train)
    others = {"balanced_accuracy": scores.balanced_accuracy, "guess": scores.commonest_share}
    return {"held_out": scores.accuracy, "low": low, "high": high, **others}


def _r2_figures(truths: ByFold, predictions: ByFold, test_to_train: float) -> dict[str, float]:
    """Give R² an interval that spans one over the rows and one over the folds."""
    truth, predicted = np.concatenate(truths), np.concatenate(predictions)
    errors, variance = Errors.of(truth, predicted), truth.var() or np.nan
    # Each row's part in the error of R², which is a ratio of two means: the delta method.
    parts = ((truth - predicted) ** 2 - (1 - errors.r2) * (truth - truth.mean()) ** 2) / variance
    by_rows = Estimate(errors.r2, parts.std() / len(truth) ** 0.5, len(truth) - 1).interval
    by_fold = [
        1 - np.mean((a - b) ** 2) / variance for a, b in zip(truths, predictions, strict=True)
    ]
    low, high = span(by_rows, by_fold, test_to_train)
    return {"held_out": errors.r2, "low": low, "high": min(high, 1), "mae": errors.mae, "guess": 0}
