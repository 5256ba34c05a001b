"""What tells one method from another, so that a checkpoint never serves a stale result."""

import dis
import inspect
import sysconfig
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from deap_metric.storage.identity import describe, digest

_LIBRARY_FOLDERS = tuple(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))


def fingerprint(source: Any, within: tuple[int, ...] = ()) -> Any:
    """Describe an estimator by its parameters, and the user's code by its text and what it uses.

    `within` holds the ids of the values that led here, since functions may call each other.
    """
    if id(source) in within:
        return None
    inner = partial(fingerprint, within=(*within, id(source)))
    if inspect.isfunction(source) or inspect.isclass(source) or inspect.ismodule(source):
        if (text := _users_text(source)) is None:
            return describe(source)
        return {"code": digest(text)} | (
            inner(_used_by(source)) if inspect.isfunction(source) else {}
        )
    if hasattr(source, "get_params"):
        return {"class": type(source).__name__} | inner(source.get_params(deep=False))
    if isinstance(source, partial):
        return inner({"function": source.func, "arguments": source.args, **source.keywords})
    if isinstance(source, Mapping):
        return {str(name): inner(value) for name, value in source.items()}
    return list(map(inner, source)) if isinstance(source, list | tuple) else describe(source)


def _users_text(code: Any) -> str | None:
    """Return the text of a function, class or module, unless it is a library's or has none."""
    package = getattr(code, "__module__", code.__name__).partition(".")[0]
    try:
        if package == "deap_metric" or inspect.getfile(code).startswith(_LIBRARY_FOLDERS):
            return None
        return inspect.getsource(code)
    except (OSError, TypeError):  # It is built in, or was typed at a prompt.
        return None


def _used_by(function: FunctionType) -> dict[str, Any]:
    """Return the values that a function takes from outside itself, by name."""
    known = function.__globals__
    used = {name: known[name] for name in _names_in(function.__code__) if name in known}
    defaults = {"defaults": [function.__defaults__, function.__kwdefaults__]}
    return used | dict(inspect.getclosurevars(function).nonlocals) | defaults


def _names_in(code: CodeType) -> Iterator[str]:
    # Not `co_names`, which also lists attributes, and these may share a global's name.
    loads = (step for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    yield from (step.argval for step in loads)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
