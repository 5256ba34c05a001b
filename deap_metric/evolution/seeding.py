"""One seed for a run, although DEAP's operators draw from the global generators.

A run borrows the global generators and hands them back as it found them. Each of its steps
seeds them afresh from the run's seed and the step's number, under a lock. So steps of runs in
other threads may come between, and a checkpoint needs no generator state.

The lock cannot stop foreign threads from drawing, as those of a Dask worker do. So the operators
of the metric searches draw from `rng`, which during a step is private to it.
"""

import hashlib
import random
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np

from deap_metric.errors import InputError

RandomState = int | np.random.RandomState | np.random.Generator | None

_lock = threading.RLock()
_borrowed_states: list[tuple[Any, Any]] = []


class StepRandom(threading.local):
    """The functions of `random`, drawing from the current step's own stream.

    Outside a step, as under DEAP's stock loops, they are the global ones.
    """

    source: Any = random
    arrays: np.random.Generator | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.source, name)

    def numpy(self) -> np.random.Generator:
        """Return a NumPy generator that is seeded from this stream."""
        generator = self.arrays or np.random.default_rng(self.source.getrandbits(64))
        if self.source is not random:
            self.arrays = generator
        return generator


rng = StepRandom()


def resolve_seed(random_state: RandomState) -> int:
    """Return the seed given, one drawn from the generator given, or for None a fresh one."""
    if random_state is None:
        return secrets.randbits(32)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4), "little")
    if isinstance(random_state, Integral) and random_state >= 0:
        return int(random_state)
    raise InputError(
        f"random_state is {random_state!r}. Give a whole number from 0, a NumPy generator or None."
    )


def derive_seed(seed: int, *labels: int | str) -> int:
    """Return a 32-bit seed for the part of a run that `labels` name, alike on every machine."""
    name = "/".join(map(str, (seed, *labels)))
    return int.from_bytes(hashlib.blake2s(name.encode(), digest_size=4).digest(), "little")


@contextmanager
def borrowed_generators() -> Iterator[None]:
    """Put `random` and `numpy.random` back afterwards as they are now."""
    with _lock:
        _borrowed_states.append(_global_states())
    try:
        yield
    finally:
        # One stack for all threads: whichever run ends last restores what the first one found.
        with _lock:
            _restore(*_borrowed_states.pop())


@contextmanager
def seeded_step(seed: int, *labels: int | str) -> Iterator[None]:
    """Seed `rng` and the borrowed generators for a step, and keep other runs off them."""
    # Three seeds, since the three generators are one algorithm and would give related streams.
    with _lock:
        outer = rng.source, rng.arrays
        rng.source, rng.arrays = random.Random(derive_seed(seed, *labels)), None
        random.seed(derive_seed(seed, *labels, "random"))
        np.random.seed(derive_seed(seed, *labels, "numpy"))
        try:
            yield
        finally:
            rng.source, rng.arrays = outer


@contextmanager
def paused_step() -> Iterator[None]:
    """Let other runs take their steps during long work that draws nothing."""
    if rng.source is random:  # Not in a step, so nobody is kept waiting.
        yield
        return
    states = _global_states()
    _lock.release()
    try:
        yield
    finally:
        _lock.acquire()
        _restore(*states)


@contextmanager
def seeded(seed: int, *labels: int | str) -> Iterator[None]:
    """Run a block of DEAP code reproducibly, leaving the global generators as they were."""
    with borrowed_generators(), seeded_step(seed, *labels):
        yield


def _global_states() -> tuple[Any, Any]:
    return random.getstate(), np.random.get_state(legacy=False)


def _restore(python_state: Any, numpy_state: Any) -> None:
    random.setstate(python_state)
    np.random.set_state(numpy_state)
