"""Evolve k-NN distance metrics and linguistic summaries of tables with DEAP."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use: numba and scikit-learn take seconds, which `--help` should not pay.
_HOMES = {
    "DiagonalMatrix": "metric.genomes",
    "EvolvedKNNClassifier": "metric.estimators.classifier",
    "EvolvedMetric": "metric.estimators.transformer",
    "FullMatrix": "metric.genomes",
    "GASettings": "metric.settings",
    "InputError": "errors",
    "KNNFitness": "metric.fitness",
    "SymmetricMatrix": "metric.genomes",
    "TableEncoder": "io.encoding",
    "compare": "metric.comparison",
    "evolve": "evolution.loop",
    "load": "metric.estimators.saving",
    "make_toolbox": "metric.toolbox",
    "read_table": "io.reading",
    "save": "metric.estimators.saving",
    "statistics": "evolution.logs",
}
_MODULES = {"datasets": "datasets", "plot": "metric.plot", "summaries": "summaries"}

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f".{_MODULES[name]}", __name__)
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
