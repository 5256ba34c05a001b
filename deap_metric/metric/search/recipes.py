"""The genes of the default search: how an individual's matrices are trained."""

from typing import NamedTuple

import numpy as np

from deap_metric.evolution.seeding import rng


class Recipe(NamedTuple):
    """Five genes that steer the gradient steps.

    Attributes
    ----------
    shrinkage : float
        Steps are taken on rows whitened by their within-class covariance plus this share of its
        mean eigenvalue. Near 0 that undoes any correlation; far above 1 it does nothing.
    turn : float
        How far a step moves the whole matrix, as a share of its size.
    stretch : float
        How far a step rescales each feature.
    softness : float
        The squared distance, as a share of the total variance, within which rows count alike.
    dropout : float
        The probability that a step hides a feature.
    """

    shrinkage: float
    turn: float
    stretch: float
    softness: float
    dropout: float


# Each suits another kind of table, and held-out rows decide which kind this is.
FOUNDERS = (
    Recipe(3.0, 0.1, 0.03, 0.5, 0.0),  # smooth classes
    Recipe(1e3, 0.05, 0.003, 0.05, 0.1),  # many weak features
    Recipe(1e3, 0.02, 0.14, 0.1, 0.05),  # useless features
    Recipe(0.003, 0.1, 0.01, 0.3, 0.0),  # noise that many features share
    Recipe(0.3, 0.07, 0.003, 0.01, 0.1),  # fine structure
    Recipe(1.0, 0.05, 0.14, 1.5, 0.0),  # noisy labels
    Recipe(1e-6, 0.03, 0.1, 0.03, 0.0),  # a faint signal between near copies of a feature
    Recipe(1e3, 0.03, 0.001, 0.02, 0.0),  # nearly Euclidean
)

LEAST = Recipe(1e-9, 1e-3, 1e-3, 1e-3, 0.0)
MOST = Recipe(1e3, 0.5, 0.5, 4.0, 0.3)


def bounded(genes: list[float]) -> Recipe:
    """Read any five genes as a recipe, so that DEAP's own operators may change them."""
    return Recipe(*np.clip(genes, LEAST, MOST).tolist())


def perturbed(recipe: Recipe, sigma: float) -> Recipe:
    """Multiply each gene by a log-normal factor."""
    return bounded([gene * rng.lognormvariate(0, sigma) for gene in recipe])
