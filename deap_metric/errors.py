"""The error for mistakes that the user can put right, and how its advice names an option."""

import sys
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile

from deap_metric.wording import quoted

# Not a context variable: a command's worker threads must name flags too.
_flags: dict[str, str] = {}


class InputError(ValueError):
    """Bad data, a bad file or a bad setting. The message says where, what, and what to do."""


class DataWarning(UserWarning):
    """Something about a user's rows that they should know, such as a category that is new."""


@contextmanager
def located(where: str) -> Iterator[None]:
    """Put `where`, such as a file's name or a line, before any `InputError` of the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}{error}") from None


def option(name: str, value: object = None) -> str:
    """Spell a parameter as the user would type it: in Python, or as a flag of the running command.

    Examples
    --------
    >>> option("k"), option("target", ...), option("keep", "id"), option("header", False)
    ('k', 'target=...', 'keep="id"', 'header=False')
    >>> with naming_flags({"keep": "--keep", "header": "--header"}):
    ...     option("keep", ...), option("keep", "id"), option("header", False)
    ('--keep', '--keep "id"', '--no-header')
    """
    typed = "..." if value is ... else quoted(value) if isinstance(value, str) else str(value)
    if name not in _flags:
        return name if value is None else f"{name}={typed}"
    if value is False:
        return _flags[name].replace("--", "--no-", 1)
    bare = value is None or value is ... or value is True
    return _flags[name] if bare else f"{_flags[name]} {typed}"


@contextmanager
def naming_flags(flags: Mapping[str, str]) -> Iterator[None]:
    """Make `option` name these flags, which are given by their parameters' names in Python."""
    _flags.update(flags)
    try:
        yield
    finally:
        _flags.clear()


def warn(message: str) -> None:
    """Give a warning at the user's own line, however deep in this package or in scikit-learn."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames)
    inside = list(takewhile({"deap_metric", "sklearn"}.__contains__, packages))
    warnings.warn(message, DataWarning, stacklevel=len(inside) + 1)
