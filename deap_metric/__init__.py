"""Evolve k-NN distance metrics and linguistic summaries of tables with DEAP."""

from deap_metric.lazy import import_on_use

__version__ = "0.1.0"

# numba and scikit-learn take seconds to import, which `--help` should not pay.
_NAMES = {
    "errors": ["DataWarning", "InputError"],
    "evolution.logs": ["statistics"],
    "evolution.loop": ["evolve"],
    "io.encoding": ["TableEncoder"],
    "io.reading": ["read_table"],
    "metric.comparison": ["compare"],
    "metric.comparison.study": ["study"],
    "metric.estimators.classifier": ["EvolvedKNNClassifier"],
    "metric.estimators.regressor": ["EvolvedKNNRegressor"],
    "metric.estimators.saving": ["load", "save"],
    "metric.estimators.selector": ["EvolvedFeatureSelector"],
    "metric.estimators.transformer": ["EvolvedMetric"],
    "metric.fitness": ["KNNFitness"],
    "metric.genomes": ["DiagonalMatrix", "FullMatrix", "SymmetricMatrix"],
    "metric.settings": ["GASettings"],
    "metric.toolbox": ["make_toolbox"],
}
_MODULES = {"datasets": "datasets", "plot": "metric.plot", "summaries": "summaries"}

__getattr__, __dir__ = import_on_use(__name__, _NAMES, _MODULES)
__all__ = __dir__()
