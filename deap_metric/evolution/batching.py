"""A `toolbox.map` that scores a whole generation in one call."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from deap_metric.evolution.operators import Individual

Values = tuple[float, ...]

# Enough for many generations of ordinary genomes, and for at least one of any size.
_MEMORY_BYTES = 2**24
_ENTRY_BYTES = 200


def batch_map(function: Callable[..., Any], *iterables: Iterable[Any]) -> list[Any]:
    """Map like the built-in, but hand an evaluator with a `batch` method all items at once.

    Register it as `toolbox.map`, and DEAP's stock loops score each generation in one call.
    A decorated evaluator, or one registered with extra arguments, is called item by item.
    """
    evaluator = _batch_evaluator(function)
    if evaluator is None or len(iterables) != 1:
        return list(map(function, *iterables))
    individuals = list(iterables[0])
    return list(evaluator.batch(individuals)) if individuals else []


class RememberingMap:
    """A `batch_map` that scores equal genomes once, within and across generations.

    It remembers for one evaluator, which must always give a genome the same score. Any other
    function goes to `batch_map`.

    Parameters
    ----------
    evaluator : object with a `batch` method
    key : callable
        Gives the bytes that identify an individual's genome, or None if it cannot tell.
    """

    # Without a `__dict__`, which `Toolbox.register` would copy and so keep old scores alive.
    __slots__ = ("_evaluator", "_key", "_scores")

    def __init__(self, evaluator: Any, key: Callable[[Individual], bytes | None]) -> None:
        self._evaluator = evaluator
        self._key = key
        self._scores: dict[bytes, Values] = {}

    def __call__(self, function: Callable[..., Any], *iterables: Iterable[Any]) -> list[Any]:
        if _batch_evaluator(function) is not self._evaluator or len(iterables) != 1:
            return batch_map(function, *iterables)
        individuals = list(iterables[0])
        keys = list(filter(None, map(self._key, individuals)))
        if len(keys) < len(individuals):
            return batch_map(function, individuals)
        scores = self._scores
        unseen = {key: one for key, one in zip(keys, individuals, strict=True) if key not in scores}
        if unseen:
            scores.update(zip(unseen, self._evaluator.batch(list(unseen.values())), strict=True))
            if len(scores) * (len(keys[0]) + _ENTRY_BYTES) > _MEMORY_BYTES:
                # A new dict, since another thread may be reading the old one.
                self._scores = {key: scores[key] for key in keys}
        return [scores[key] for key in keys]


def _batch_evaluator(function: Callable[..., Any]) -> Any:
    while isinstance(function, partial) and not function.args and not function.keywords:
        function = function.func
    # Decorators copy an evaluator's attributes but not its class, and must not be skipped.
    return function if callable(getattr(type(function), "batch", None)) else None
