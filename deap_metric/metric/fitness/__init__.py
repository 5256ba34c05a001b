"""The fitness of a matrix: folds, neighbours, their vote, and the objectives."""

# ruff: noqa: F401

from deap_metric.metric.fitness.knn import KNNFitness
