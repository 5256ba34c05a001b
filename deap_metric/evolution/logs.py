"""The statistics that a logbook records each generation."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from statistics import fmean
from typing import Any

from deap import tools


def statistics() -> tools.Statistics:
    """Return DEAP `Statistics` of the fitness: `avg`, `std`, `min` and `max`.

    Each is a number, or with several objectives a list of one number an objective.
    Values that are NaN or infinite are left out. More fields can be registered as usual.

    Examples
    --------
    >>> statistics().fields
    ['avg', 'std', 'min', 'max']
    """
    stats = tools.Statistics(attrgetter("fitness.values"))
    for name, reduce in (("avg", fmean), ("std", _deviation), ("min", min), ("max", max)):
        stats.register(name, _per_objective, reduce)
    return stats


def to_records(logbook: tools.Logbook) -> list[dict[str, Any]]:
    """Return a logbook as one dict a generation, with each chapter as a dict inside it."""
    records = [dict(record) for record in logbook]
    for name, chapter in logbook.chapters.items():
        for record, entry in zip(records, to_records(chapter), strict=False):
            record[name] = entry
    return records


def from_records(records: Iterable[Mapping[str, Any]]) -> tools.Logbook:
    """Rebuild the logbook that `to_records` took apart."""
    logbook = tools.Logbook()
    for record in records:
        logbook.record(**record)
        logbook.header = logbook.header or list(record)
    return logbook


def _per_objective(
    reduce: Callable[[list[float]], float], fitnesses: Sequence[tuple[float, ...]]
) -> float | list[float]:
    # Plain Python: on a population's worth of numbers it beats NumPy's call overhead.
    columns = [list(filter(math.isfinite, column)) for column in zip(*fitnesses, strict=True)]
    results = [float(reduce(column)) if column else math.nan for column in columns]
    return results[0] if len(results) == 1 else results


def _deviation(values: list[float]) -> float:
    return math.dist(values, [fmean(values)] * len(values)) / math.sqrt(len(values))
