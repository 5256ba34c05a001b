"""Compare distances by the accuracy of k-NN on rows that no search saw."""

from deap_metric.metric.comparison.results import Comparison, FoldResult, MethodResult
from deap_metric.metric.comparison.run import compare

__all__ = ["Comparison", "FoldResult", "MethodResult", "compare"]
