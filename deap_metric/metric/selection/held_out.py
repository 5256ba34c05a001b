"""Honest scores for a front: each subset is judged on rows that its search never saw.

The folds, the scores and their intervals are those of `compare`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from tqdm import tqdm

from deap_metric.errors import located
from deap_metric.io.table import Table
from deap_metric.metric.comparison.holdout import Holdout, Split
from deap_metric.metric.comparison.notes import notes_on, order_effect
from deap_metric.metric.comparison.results import FoldResult, MethodResult
from deap_metric.metric.comparison.scoring import Predictions, Scoring
from deap_metric.metric.fitness.vote import Vote
from deap_metric.metric.selection.search import Front, SubsetFitness, SubsetSearch

Predictor = Callable[[tuple[int, ...]], Predictions]
"""From some features to what k-NN on them predicts for one fold's test rows."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """A search's front with its rows, from which held-out scores are worked out when wanted.

    `folding` holds the arguments of `Holdout` that deal the folds. `table` may be a sample, of
    `distinct_rows`.
    """

    search: SubsetSearch
    table: Table
    front: Front
    folding: dict[str, Any]
    distinct_rows: int

    def validate(self, test: Table | None, progress: bool) -> dict[str, Any]:
        """Repeat the search without each fold, and return the `curve`, `frequencies` and `notes`.

        With a `test` table, the curve is that of the front itself on its rows.
        """
        folds = Holdout(self.table, self.table, **self.folding)
        holdout = folds if test is None else Holdout(self.table, test)
        search = self.search.quietly()
        with located("With a fold held out, "):
            fronts = [
                # In the table's order, in which the search keeps a row from those beside it.
                search(self.table.take(np.sort(split.train)))
                for split in tqdm(folds.splits, unit="fold", leave=False, disable=not progress)
            ]
        chosen = np.concatenate([front.chosen for front in fronts])
        counts = np.bincount(chosen, minlength=len(self.table.schema.features))
        notes = notes_on(holdout, order_effect(holdout, search.k, search.budget.n_jobs))
        if len(self.table) < self.distinct_rows:
            notes.append(
                f"The search and k-NN use a sample of {len(self.table):,} of the "
                f"{self.distinct_rows:,} rows."
            )
        return {
            "curve": self._curve(holdout, fronts if test is None else [self.front]),
            "frequencies": (counts / len(fronts)).tolist(),
            "notes": notes,
        }

    def _curve(self, holdout: Holdout, fronts: Sequence[Front]) -> list[dict[str, float]]:
        """Return the held-out figures at each cost on the front.

        Each fold uses its own best subset within that cost. So the figures are those of the way
        of choosing, since a subset that was chosen with all the rows has none left to be judged on.
        """
        predictors = [
            self._predictor(holdout, split, front)
            for split, front in zip(holdout.splits, fronts, strict=True)
        ]
        every_feature = tuple(range(len(self.table.schema.features)))
        baseline = _figures(holdout, [predict(every_feature) for predict in predictors])
        curve = []
        for subset, training in zip(self.front.subsets, self._training_scores(), strict=True):
            cost = subset.fitness.values[1]
            pairs = zip(fronts, predictors, strict=True)
            predictions = [predict(tuple(front.within(cost))) for front, predict in pairs]
            others = {"training": training, "all_features": baseline["held_out"]}
            curve.append({"cost": cost, **_figures(holdout, predictions), **others})
        return curve

    def _predictor(self, holdout: Holdout, split: Split, front: Front) -> Predictor:
        points, targets = front.points, holdout.labels[np.sort(split.train)]
        queries = points.of(holdout.test_table.take(split.test))

        @cache
        def predict(features: tuple[int, ...]) -> Predictions:
            columns = np.flatnonzero(np.isin(points.origins, features))
            rows = points.training.take(columns, axis=1)
            vote = Vote(rows, targets, n_jobs=self.search.budget.n_jobs)
            responses = {"predict": vote.predict(queries.take(columns, axis=1), self.search.k)}
            return Predictions(holdout.test_labels[split.test], responses, holdout.classes)

        return predict

    def _training_scores(self) -> list[float]:
        """Return the accuracy or R² of the front's subsets, on the rows that chose them."""
        table, points = self.table, self.front.points
        numeric = table.schema.task == "regression"
        knn = self.search.knn(
            points.training, table, self.front.inner_folds, "r2" if numeric else "hits"
        )
        scores = SubsetFitness(knn, points.origins, self.search.limits).batch(self.front.subsets)
        return [score / knn.perfect for score, _ in scores]


def _figures(holdout: Holdout, predictions: Sequence[Predictions]) -> dict[str, float]:
    scoring = Scoring.of(None, holdout.numeric)
    folds = [FoldResult(fold, scoring(fold)) for fold in predictions]
    result = MethodResult.of(folds, None, holdout, scoring)
    figures = dict(zip(("held_out", "low", "high"), (result.score, *result.interval), strict=True))
    other = "mae" if holdout.numeric else "balanced_accuracy"
    return figures | {other: getattr(result, other), "guess": result.guess}
