"""A `toolbox.map` that scores a whole generation in one call."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from deap_metric.evolution.operators import Individual

# Enough for many generations of ordinary genomes, and for at least one of any size.
_MEMORY_BYTES = 2**24
_ENTRY_BYTES = 200


def batch_map(function: Callable[..., Any], *iterables: Iterable[Any]) -> list[Any]:
    """Map like the built-in, but hand an evaluator with a `batch` method all items at once.

    Register it as `toolbox.map`, and DEAP's stock loops score each generation in one call.
    An evaluator is called item by item if it is decorated, is registered with extra arguments,
    or overrides `__call__` and not `batch`.
    """
    evaluator = _batch_evaluator(function)
    if evaluator is None or len(iterables) != 1:
        return list(map(function, *iterables))
    individuals = list(iterables[0])
    return list(evaluator.batch(individuals)) if individuals else []


class RememberingMap:
    """A `batch_map` that scores equal genomes once, within and across generations.

    It remembers for one evaluator, which must give a genome the same score until one of its
    attributes is set. Any other function goes to `batch_map`.

    Parameters
    ----------
    evaluator : object with a `batch` method
    key : callable
        Gives the bytes that identify an individual's genome, or None if it cannot tell.
    """

    # Without a `__dict__`, which `Toolbox.register` would copy and so keep old scores alive.
    __slots__ = ("_evaluator", "_key", "_scores", "_settings")

    def __init__(self, evaluator: Any, key: Callable[[Individual], bytes | None]) -> None:
        self._evaluator = evaluator
        self._key = key
        self._scores: dict[bytes, tuple[float, ...]] = {}
        self._settings: list[Any] = []

    def __call__(self, function: Callable[..., Any], *iterables: Iterable[Any]) -> list[Any]:
        if _batch_evaluator(function) is not self._evaluator or len(iterables) != 1:
            return batch_map(function, *iterables)
        individuals = list(iterables[0])
        keys = list(filter(None, map(self._key, individuals)))
        if len(keys) < len(individuals):
            return batch_map(function, individuals)
        settings = list(vars(self._evaluator).values())
        if list(map(id, settings)) != list(map(id, self._settings)):
            self._scores, self._settings = {}, settings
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
    # The class is asked, since a decorator copies an evaluator's attributes and must not be
    # skipped. Nor must a subclass's `__call__`, of which an inherited `batch` knows nothing.
    owners = (cls for cls in type(function).__mro__ if vars(cls).keys() & {"batch", "__call__"})
    return function if "batch" in vars(next(owners, object)) else None
