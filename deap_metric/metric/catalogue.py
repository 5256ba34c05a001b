"""The searches by name. Light to import, so that the command line's help can list them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from deap_metric.checks import check_choice
from deap_metric.errors import InputError
from deap_metric.evolution.seeding import resolve_seed
from deap_metric.io.scaling import Matrix, Scaling
from deap_metric.metric.genomes import GENOMES, FullMatrix, matrix_of
from deap_metric.metric.problem import Budget, Learned, Problem, Search
from deap_metric.metric.settings import GASettings, as_settings

SEARCHES = ("identity", *GENOMES, "auto", "nca")


def search_named(
    name: str, settings: GASettings | None = None, standardise: bool = False, brief: bool = False
) -> Search:
    """Return one of `SEARCHES`.

    Parameters
    ----------
    name : str
    settings : GASettings, optional
        For the thesis's genomes.
    standardise : bool, default False
        Whether the search is to see standardised rows. The default learner always does.
    brief : bool, default False
        Whether the default learner breeds one generation unless the budget says otherwise. That
        is enough for a matrix that only starts a committee.
    """
    # These load numba and scikit-learn, which takes seconds.
    from deap_metric.metric.search.learner import default_search
    from deap_metric.metric.thesis import ThesisSearch

    check_choice("search", name, SEARCHES)
    settings = as_settings(settings)
    if name == "auto":
        return partial(default_search, generations=1) if brief else default_search
    search = {"identity": identity, "nca": nca}.get(name) or ThesisSearch(name, settings)
    return Standardised(search) if standardise else search


def identity(problem: Problem, budget: Budget) -> Learned:
    """Learn nothing: the Euclidean distance, as a baseline."""
    return Learned(np.ones(problem.rows.shape[1]))


def nca(problem: Problem, budget: Budget) -> Learned:
    """Run scikit-learn's neighbourhood components analysis, as a baseline."""
    from sklearn.neighbors import NeighborhoodComponentsAnalysis

    seed = resolve_seed(budget.random_state) % 2**32
    learner = NeighborhoodComponentsAnalysis(problem.n_components, random_state=seed)
    return Learned(learner.fit(problem.rows, problem.targets).components_)


@dataclass(frozen=True, eq=False)
class Fixed:
    """Learn nothing, and return a matrix that was found elsewhere."""

    matrix: Matrix

    @classmethod
    def of(cls, source: Any) -> Self:
        """Take an individual, a matrix, or a vector that stands for a diagonal."""
        values = matrix_of(source)
        return cls(
            FullMatrix.from_matrix(np.diag(values) if np.ndim(values) == 1 else values).matrix
        )

    def __call__(self, problem: Problem, budget: Budget) -> Learned:
        if self.matrix.shape[-1] != (width := problem.rows.shape[1]):
            raise InputError(
                f"The matrix has {self.matrix.shape[-1]:,} columns, and X has {width:,} features, "
                "counting one for each category. Give the features that the matrix was made for."
            )
        return Learned(self.matrix)


@dataclass(frozen=True)
class Standardised:
    """Run a search on standardised rows, and return its matrix as one for the raw rows."""

    search: Search

    def __call__(self, problem: Problem, budget: Budget) -> Learned:
        scaling = Scaling.measure(problem.rows)
        init = tuple(map(scaling.on_standardised, problem.init))
        scaling.standardise(problem.rows)  # This refuses values that would overflow.
        # A product, not `standardise`'s quotient: version 1 checkpoints hold a hash of these bits.
        rows = (problem.rows - scaling.centre) * scaling.weights
        learned = self.search(replace(problem, rows=rows, init=init), budget)
        return replace(learned, matrix=learned.matrix * scaling.weights, by_fold=None)
