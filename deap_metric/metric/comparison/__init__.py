"""Compare methods on rows that none of them saw: `compare` on one table, `study` on many."""

# ruff: noqa: F401

from deap_metric.metric.comparison.results import Comparison, FoldResult, MethodResult
from deap_metric.metric.comparison.run import compare
