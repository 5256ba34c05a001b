"""The default search: evolution whose mutation is a burst of gradient steps.

An individual holds one matrix for each of four folds, each trained without that fold's rows, and
five genes that say how to train. Its fitness is measured on the rows that each matrix never saw,
so selection favours what generalises. The result is a mean that favours the fittest.
"""

# ruff: noqa: F401

from deap_metric.kernels.training.descent import Recipe
from deap_metric.metric.search.candidates import Candidate, consensus, mut_descend
from deap_metric.metric.search.learner import make_search_toolbox
