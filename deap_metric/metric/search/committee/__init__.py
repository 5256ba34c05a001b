"""A committee of evolved distances with solved neighbour weights: the default predictor.

A member is a distance: a curve for each feature, perhaps a full matrix, and a norm. Gradient steps
train it so that kriging predicts held-out rows well, and its genes say how. Members breed by
what they add to the committee, which is the best blend of their held-out predictions.

`distances` defines a member's distance, `solving` turns one into predictions, `trials` scores it
on folds, `blending` weighs the members, `members` breeds them, and `model` is the result.
"""

from deap_metric.metric.search.committee.assembly import evolve_committee, make_committee_toolbox
from deap_metric.metric.search.committee.members import Genes, Member
from deap_metric.metric.search.committee.model import Committee

__all__ = ["Committee", "Genes", "Member", "evolve_committee", "make_committee_toolbox"]
