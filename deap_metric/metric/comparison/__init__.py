"""Compare distances by the accuracy of k-NN on rows that no search saw."""

# ruff: noqa: F401

from deap_metric.metric.comparison.results import Comparison, FoldResult, MethodResult
from deap_metric.metric.comparison.run import compare
