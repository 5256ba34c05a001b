"""`study`: methods × tables × seeds, with the tests and the tables of a paper."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deap_metric.checks import check_choice, check_count
from deap_metric.errors import InputError, located
from deap_metric.io import export
from deap_metric.io.roles import make_table, read_dataset
from deap_metric.io.table import Table
from deap_metric.metric.comparison.folder import Folder
from deap_metric.metric.comparison.holdout import Holdout
from deap_metric.metric.comparison.intervals import Estimate
from deap_metric.metric.comparison.jobs import Job, run_jobs
from deap_metric.metric.comparison.plan import DEFAULT_GENOMES, Plan, file_name
from deap_metric.metric.comparison.results import Comparison
from deap_metric.metric.comparison.significance import (
    ALPHA,
    PairedTest,
    Ranking,
    effect_sizes,
    holm,
)
from deap_metric.metric.problem import Budget
from deap_metric.metric.settings import GASettings, as_settings
from deap_metric.reporting import typesetting
from deap_metric.storage import StrPath
from deap_metric.wording import counted, printable, quoted

_MOST_SEEDS = 10_000
_TABLE_KEYS = ("X", "y", "groups", "keep", "task", "test", "cv", "shuffle")


def study(
    tables: Any,
    methods: Any = DEFAULT_GENOMES,
    seeds: int | Iterable[int] = 10,
    *,
    evaluations: int | str | None = "auto",
    scoring: Any = None,
    k: int | None = None,
    cv: Any = 5,
    shuffle: bool = False,
    scale: bool = True,
    settings: GASettings | None = None,
    inner_cv: int | str = Plan.inner_cv,
    objective: Any = Plan.objective,
    patience: int | None = None,
    max_time: float | None = None,
    n_jobs: int | None = None,
    device: str = "cpu",
    scheduler: str | None = None,
    checkpoint: StrPath | None = None,
    progress: bool = False,
) -> "Study":
    """Compare methods on several tables, once for each seed, and test their differences.

    Parameters
    ----------
    tables : dict of tables by name, or list of paths and built-in names
        A table is a pair ``(X, y)``, a path, a built-in name, or a dict with `compare`'s `X`, `y`
        and any of its `groups`, `keep`, `task`, `test`, `cv` and `shuffle`. It may also be a
        function of the seed that returns one of those.
    methods : list of names, or dict of methods by name
        As for `compare`. The first is the one that the others are tested against.
    seeds : int or sequence of int, default 10
        A count stands for the seeds from 0. Each is the `random_state` of one comparison.
    evaluations : int, "auto" or None, default "auto"
        The budget of each search, which ends with the generation that reaches it. "auto" is the
        `settings`' population size times their generations. None counts generations instead.
    checkpoint : path-like, optional
        A folder that keeps the work done. Methods, tables and seeds may be added to it later.
    scoring, k, cv, shuffle, scale, settings, inner_cv, objective, patience, max_time, n_jobs, \
device, scheduler, progress
        As for `compare`.

    Returns
    -------
    Study

    Examples
    --------
    >>> result = study(["iris", "wine"], ["identity", "diagonal"], seeds=2, evaluations=100)
    >>> result.to_frame()["score"].round(2)["wine", "identity"].item()
    0.95
    """
    settings = as_settings(settings)
    if evaluations == "auto":
        evaluations = settings.population_size * max(1, settings.generations)
    if evaluations is not None:
        check_count("evaluations", evaluations)
        # A generation scores at least one individual unless the search has come to a standstill.
        settings = replace(settings, generations=int(evaluations))
    limit = None if evaluations is None else int(evaluations)
    budget = Budget(
        patience=patience, max_time=max_time, max_evaluations=limit, n_jobs=n_jobs, device=device
    )
    named, numbers, jobs = by_name(tables), _seeds(seeds), []
    for name, source in named.items():
        with located(f"The table {quoted(name)}: "):
            fixed = None if callable(source) else _arguments(source)
            for seed in numbers:
                given = {"cv": cv, "shuffle": shuffle} | (fixed or _arguments(source(seed)))
                path = checkpoint and Path(checkpoint, f"{file_name(name)}-{seed}")
                folder = Folder(path) if path else None
                holdout = Holdout.of(
                    given["X"],
                    given.get("test"),
                    cv=given["cv"],
                    shuffle=bool(given["shuffle"]),
                    scale=bool(scale),
                    seed=seed,
                    legacy=folder is not None and folder.legacy,
                )
                plan = Plan.of(
                    methods,
                    holdout.numeric,
                    k=k,
                    scoring=scoring,
                    settings=settings,
                    inner_cv=inner_cv,
                    objective=objective,
                )
                own, notes = replace(budget, checkpoint=path), list(holdout.table.description[1:])
                jobs.append(Job(holdout, plan, own, folder, f"{name}, seed {seed}, ", notes))
    done = iter(run_jobs(jobs, scheduler, progress))
    return Study({name: [next(done) for _ in numbers] for name in named}, limit)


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
                    estimate = Estimate.over_folds(changes, 0)
                    if measure == "score":
                        estimate = _held_out_difference(runs, method, against, estimate)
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


def _held_out_difference(
    runs: list[Comparison], method: str, against: str, over_seeds: Estimate
) -> Estimate:
    """Estimate how much better `method` predicts new rows. More seeds are not more rows."""
    holdout = runs[0].holdout
    pairs = [
        pair for run in runs for pair in zip(run[method].folds, run[against].folds, strict=True)
    ]
    changes = np.array([ours.score - theirs.score for ours, theirs in pairs])
    if len(holdout.splits) > 1 and np.isfinite(changes).all():
        return Estimate.over_folds(changes, holdout.test_to_train)
    # Every seed meets the same test rows, so the rows' error is added to that of the seeds.
    blocks = np.mean([run[method].jackknife - run[against].jackknife for run in runs], axis=0)
    over_rows = Estimate.over_blocks(over_seeds.mean, blocks)
    variance = over_rows.error**2 + over_seeds.error**2
    # Welch and Satterthwaite's degrees of freedom for a sum of two variances.
    parts = sum(part.error**4 / part.freedom for part in (over_rows, over_seeds) if part.freedom)
    freedom = variance**2 / parts if parts else over_rows.freedom
    return Estimate(over_seeds.mean, math.sqrt(variance), freedom)


def by_name(tables: Any) -> dict[str, Any]:
    """Return the tables by name. A file's name is its stem, or its path if stems repeat."""
    if not isinstance(tables, Mapping):
        paths = list(tables) if isinstance(tables, list | tuple) else [tables]
        if not all(isinstance(path, str | os.PathLike) for path in paths):
            raise InputError('Tables in memory need names. Give a dict, such as {"wine": (X, y)}.')
        stems = [Path(path).stem for path in paths]
        tables = dict(zip(stems if len(set(stems)) == len(stems) else paths, paths, strict=True))
    if not tables:
        raise InputError("There is no table to study. Give at least one.")
    return {str(name): source for name, source in tables.items()}


def _seeds(seeds: Any) -> list[int]:
    if not isinstance(seeds, Iterable):
        check_count("seeds", seeds, 1, _MOST_SEEDS)
        return list(range(seeds))
    numbers = list(seeds)
    for seed in numbers:
        check_count("A seed", seed, 0)
    if not 0 < len(set(numbers)) == len(numbers) <= _MOST_SEEDS:
        raise InputError(
            f"seeds is empty or repeats itself. Give 1 to {_MOST_SEEDS:,} different seeds."
        )
    return list(map(int, numbers))


def _arguments(source: Any) -> dict[str, Any]:
    """Return a table's own arguments to `compare`, with X as a `Table`."""
    if isinstance(source, str | os.PathLike):
        return {"X": read_dataset(source)}
    if isinstance(source, Table):
        return {"X": source}
    if isinstance(source, tuple | list) and len(source) == 2:
        source = {"X": source[0], "y": source[1]}
    if not isinstance(source, Mapping) or "X" not in source:
        raise InputError("This is not a table. Give (X, y), a path, or a dict with X and y.")
    for key in source:
        check_choice("A key", key, _TABLE_KEYS)
    roles = {key: source[key] for key in ("groups", "keep", "task") if key in source}
    return {**source, "X": make_table(source["X"], source.get("y"), **roles)}
