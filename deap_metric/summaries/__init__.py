"""Linguistic summaries of a table: sentences such as "most heavy cars have low mpg".

A sentence has the form "Q of the R rows are S": a quantifier, a filter and a summarizer.

References
----------
R. R. Yager (1982). A new approach to the summarization of data. Information Sciences 28.
J. Kacprzyk and S. Zadrożny (2005). Linguistic database summaries and their protoforms.
Information Sciences 173.
González Muro (2012), the thesis whose system this package builds.
"""

from importlib import import_module
from typing import Any

# Imported on first use: the command's help needs only the options, and ipywidgets is an extra.
_NAMES = {
    "results.queries": ["query"],
    "results.statements": ["Statement"],
    "results.summary": ["Summary"],
    "search.genetic": ["make_fitness", "make_toolbox"],
    "search.methods": ["summarize"],
    "vocabulary.files": ["read_vocabulary", "write_vocabulary"],
    "vocabulary.memberships": ["make_vocabulary"],
    "vocabulary.model": ["Quantifier", "Variable", "Vocabulary"],
    "vocabulary.terms": ["Term"],
}
_HOMES = {name: home for home, names in _NAMES.items() for name in names}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module(".results.plot", __name__)
    if home := "workbench.bench" if name == "Workbench" else _HOMES.get(name):
        return getattr(import_module(f".{home}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "Workbench", "plot"]
