"""What a study found, with the tests and the tables of a paper."""

import math
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from deap_metric.checks import check_choice
from deap_metric.io import export
from deap_metric.metric.comparison.intervals import Estimate
from deap_metric.metric.comparison.results import Comparison
from deap_metric.metric.comparison.significance import (
    ALPHA,
    PairedTest,
    Ranking,
    effect_sizes,
    held_out_difference,
    holm,
)
from deap_metric.reporting import typesetting
from deap_metric.wording import counted, printable, quoted


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The result of `study`. Print it, or look up a table's comparisons: ``study["wine"][0]``.

    Attributes
    ----------
    comparisons : dict of str to list of Comparison
        For each table, one a seed.
    evaluations : int or None
        The budget of each search.
    """

    comparisons: dict[str, list[Comparison]]
    evaluations: int | None

    def __getitem__(self, table: str) -> list[Comparison]:
        return self.comparisons[table]

    @property
    def methods(self) -> list[str]:
        """The methods' names."""
        return list(self._first.results)

    @property
    def notes(self) -> list[str]:
        """What a reader should know of each table, from its first seed."""
        return [
            f"{name}: {note}" for name, runs in self.comparisons.items() for note in runs[0].notes
        ]

    def runs_frame(self) -> pd.DataFrame:
        """Return one row for each table, method and seed. `evaluations` is a mean over folds."""
        records = [
            {
                "table": table,
                "method": method,
                "seed": run.holdout.seed,
                "score": run[method].score,
                "training_fitness": run[method].training_fitness,
                "evaluations": np.mean([fold.evaluations for fold in run[method].folds]),
                "seconds": run[method].seconds,
            }
            for table, runs in self.comparisons.items()
            for method in self.methods
            for run in runs
        ]
        return pd.DataFrame(records)

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each table and method: means over the seeds, and `tests`."""
        runs = self.runs_frame().drop(columns="seed").groupby(["table", "method"], sort=False)
        frame = runs.mean()
        frame.insert(1, "spread", runs["score"].std())
        return frame.join(self.tests())

    def tests(self, against: str | None = None, measure: str = "score") -> pd.DataFrame:
        """Test each method against one, on each table.

        Parameters
        ----------
        against : str, optional
            By default the first method.
        measure : {"score", "training_fitness"}, default "score"
            "score" asks which method predicts new rows better. "training_fitness" asks only which
            search climbs higher on these very rows, and takes the seeds as its observations.

        Returns
        -------
        DataFrame
            By table and method: the mean `difference`, the ends `low` and `high` of its 95%
            interval, `p`, `p_holm` (adjusted over all the rows), and the effect sizes `cohens_d`
            and `a12` over the seeds.
        """
        against = self.methods[0] if against is None else against
        check_choice("against", against, self.methods)
        check_choice("measure", measure, ("score", "training_fitness"))
        records = []
        for table, runs in self.comparisons.items():
            values = {m: np.array([getattr(run[m], measure) for run in runs]) for m in self.methods}
            for method in self.methods:
                changes = values[method] - values[against]
                if method != against and np.isfinite(changes).all():
                    estimate = (
                        held_out_difference(runs, method, against)
                        if measure == "score"
                        else Estimate.over_folds(changes, 0)
                    )
                    effects = effect_sizes(values[method], values[against])
                    records.append((table, method, *PairedTest.of(estimate), *effects))
        frame = pd.DataFrame(
            records, columns=["table", "method", *PairedTest._fields, "cohens_d", "a12"]
        )
        frame = frame.set_index(["table", "method"]).astype(float)
        frame.insert(len(PairedTest._fields), "p_holm", holm(frame["p"].to_numpy()))
        return frame

    @cached_property
    def ranking(self) -> Ranking:
        """The methods' mean ranks over the tables, with Friedman's test."""
        return Ranking.of(self._by_table(self.to_frame()["score"]))

    @property
    def caption(self) -> str:
        """What the cells of the printed table are."""
        plans = [runs[0].plan for runs in self.comparisons.values()]
        scores = " or ".join(dict.fromkeys(plan.scoring.label for plan in plans))
        unit = " in percent" if plans[0].scoring.is_share else ""
        seeds = len(next(iter(self.comparisons.values())))
        spread = (
            f", ± its standard deviation over {seeds:,} seeds" if seeds > 1 else ", for one seed"
        )
        budget = (
            f" Each search has {counted(self.evaluations, 'evaluation')}."
            if self.evaluations
            else ""
        )
        return (
            f"Held-out {scores}{unit}{spread}.{budget} ↑ and ↓ mark a method above or below "
            f"{quoted(self.methods[0])} at p < {ALPHA}, after Holm's correction."
        )

    def table(self) -> pd.DataFrame:
        """Return the printed table: a row for each table, and text in the cells."""
        return self._cells()[0]

    def to_markdown(self) -> str:
        """Return the printed table as Markdown, with each table's best score in bold."""
        return typesetting.to_markdown(*self._cells())

    def to_latex(self) -> str:
        """Return the same as a LaTeX ``tabular``, which needs the booktabs package."""
        return typesetting.to_latex(*self._cells())

    def to_csv(self) -> str:
        """Return `to_frame` as CSV that is safe to open in a spreadsheet."""
        return b"".join(export.csv_chunks(self.to_frame().reset_index())).decode()

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as JSON values."""
        frame = self.to_frame().reset_index().replace([np.inf, -np.inf], np.nan)
        ranking = self._ranking_if_any()
        return {
            "seeds": [run.holdout.seed for run in next(iter(self.comparisons.values()))],
            "evaluations": self.evaluations,
            "results": frame.astype(object).where(frame.notna(), None).to_dict("records"),
            "ranking": ranking and vars(ranking) | {"ranks": ranking.ranks.to_dict()},
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        cells = self.table().rename(index=printable, columns=printable).rename_axis(None)
        return "\n".join([self.caption, cells.to_string(line_width=100), *self._remarks()])

    def _repr_html_(self) -> str:
        first, *others = (f"<p>{escape(text)}</p>" for text in (self.caption, *self._remarks()))
        return first + self.table().rename_axis(None).to_html() + "".join(others)

    @property
    def _first(self) -> Comparison:
        return next(iter(self.comparisons.values()))[0]

    def _ranking_if_any(self) -> Ranking | None:
        return self.ranking if min(len(self.comparisons), len(self.methods)) > 1 else None

    def _remarks(self) -> list[str]:
        ranking = self._ranking_if_any()
        return [str(ranking), *self.notes] if ranking else self.notes

    def _by_table(self, column: pd.Series) -> pd.DataFrame:
        """Lay a column of `to_frame` out with a row a table and a column a method."""
        values = column.to_numpy().reshape(len(self.comparisons), -1)
        return pd.DataFrame(values, pd.Index(self.comparisons, name="Table"), self.methods)

    def _cells(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the printed table's text, and which of its cells are their row's best."""
        frame, texts = self.to_frame(), []
        for (table, _), row in frame.iterrows():
            write = self.comparisons[table][0].plan.scoring.text
            spread = "" if math.isnan(row["spread"]) else f" ± {write(row['spread'])}"
            mark = " ↑" if row["difference"] > 0 else " ↓"
            texts.append(write(row["score"]) + spread + (mark if row["p_holm"] < ALPHA else ""))
        cells, scores = self._by_table(pd.Series(texts)), self._by_table(frame["score"].round(12))
        best = scores.eq(scores.max(axis=1), axis=0)
        if ranking := self._ranking_if_any():
            ranks = ranking.ranks[self.methods].rename("Mean rank")
            cells = pd.concat([cells, ranks.map("{:.2f}".format).to_frame().T])
            best = pd.concat([best, (ranks == ranks.min()).to_frame().T])
        return cells.rename_axis("Table"), best
