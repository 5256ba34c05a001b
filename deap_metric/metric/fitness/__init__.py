"""The fitness of a matrix: folds, neighbours, their vote, and the objectives."""

from deap_metric.metric.fitness.knn import KNNFitness

__all__ = ["KNNFitness"]
