"""`study`: a comparison for each of several tables and seeds."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from deap_metric.checks import check_choice, check_count
from deap_metric.errors import InputError, located
from deap_metric.io.table import Table
from deap_metric.metric.comparison.folder import Folder
from deap_metric.metric.comparison.jobs import Job, Request, run_jobs
from deap_metric.metric.comparison.plan import DEFAULT_GENOMES, Plan, file_name
from deap_metric.metric.comparison.study_results import Study
from deap_metric.metric.problem import Budget
from deap_metric.metric.settings import GASettings, as_settings
from deap_metric.storage import StrPath
from deap_metric.wording import quoted

_MOST_SEEDS = 10_000
_DATA_KEYS, _FOLD_KEYS = ("X", "y", "groups", "keep", "task"), ("cv", "shuffle")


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
) -> Study:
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
    request = Request.among(locals())
    named, numbers, jobs = by_name(tables), _seeds(seeds), []
    for name, source in named.items():
        with located(f"The table {quoted(name)}: "):
            fixed = None if callable(source) else _job_maker(source, request)
            for seed in numbers:
                folder = (
                    Folder(Path(checkpoint, f"{file_name(name)}-{seed}")) if checkpoint else None
                )
                job = (fixed or _job_maker(source(seed), request))(seed, folder)
                jobs.append(replace(job, title=f"{name}, seed {seed}, "))
    done = iter(run_jobs(jobs, scheduler, progress))
    return Study({name: [next(done) for _ in numbers] for name in named}, limit)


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


def _job_maker(source: Any, request: Request) -> Callable[[int, Folder | None], Job]:
    """Read a table once, and return what makes its job from a seed and a folder."""
    if isinstance(source, str | os.PathLike | Table):
        source = {"X": source}
    elif isinstance(source, tuple | list) and len(source) == 2:
        source = {"X": source[0], "y": source[1]}
    if not isinstance(source, Mapping) or "X" not in source:
        raise InputError("This is not a table. Give (X, y), a path, or a dict with X and y.")
    for key in source:
        check_choice("A key", key, (*_DATA_KEYS, "test", *_FOLD_KEYS))
    data, folds = ({k: source[k] for k in keys if k in source} for keys in (_DATA_KEYS, _FOLD_KEYS))
    return partial(replace(request, **folds).job, *request.table(**data), source.get("test"))
