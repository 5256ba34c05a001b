"""Plots of searches and of learned metrics. Each takes ``ax=`` and returns a matplotlib `Axes`."""

# ruff: noqa: F401

from deap_metric.metric.plot.clouds import before_after, data
from deap_metric.metric.plot.curves import convergence
from deap_metric.metric.plot.fronts import frequencies, front
from deap_metric.metric.plot.matrices import importances, matrix
from deap_metric.metric.plot.planes import ellipses, regions
from deap_metric.metric.plot.scores import comparison, ranks
from deap_metric.metric.plot.watching import LiveCurve as live
