"""Linguistic summaries of a table: sentences such as "most heavy cars have low mpg"."""

from importlib import import_module
from typing import Any

from deap_metric.summaries.queries import query
from deap_metric.summaries.search import summarize
from deap_metric.summaries.summary import Statement, Summary
from deap_metric.summaries.table import make_vocabulary
from deap_metric.summaries.terms import Term
from deap_metric.summaries.toolbox import make_fitness, make_toolbox
from deap_metric.summaries.vocabulary import Quantifier, Variable, Vocabulary
from deap_metric.summaries.vocabulary_files import read_vocabulary, write_vocabulary

__all__ = [
    "Quantifier",
    "Statement",
    "Summary",
    "Term",
    "Variable",
    "Vocabulary",
    "make_fitness",
    "make_toolbox",
    "make_vocabulary",
    "query",
    "read_vocabulary",
    "summarize",
    "write_vocabulary",
]


def __getattr__(name: str) -> Any:
    # Imported on first use: matplotlib is slow to load, and ipywidgets is an extra.
    if name == "plot":
        return import_module(".plot", __name__)
    if name == "Workbench":
        return import_module(".workbench", __name__).Workbench
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
