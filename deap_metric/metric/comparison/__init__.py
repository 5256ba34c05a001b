"""Compare distances by the accuracy of k-NN on rows that no search saw."""

from deap_metric.metric.comparison.plan import DEFAULT_GENOMES, default_genomes
from deap_metric.metric.comparison.results import Comparison, FoldResult, MethodResult
from deap_metric.metric.comparison.run import compare

__all__ = [
    "DEFAULT_GENOMES",
    "Comparison",
    "FoldResult",
    "MethodResult",
    "compare",
    "default_genomes",
]
