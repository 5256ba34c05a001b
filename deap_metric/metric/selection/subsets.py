"""NSGA-II over subsets of features, which trades their score against their cost.

A child differs from its parent by one feature: added, dropped or swapped. Scoring is most of the
work, so each parent offers several children, and only the one that a surrogate favours is scored.
The surrogate is a ridge regression of the scores so far on which features were present.

References
----------
Jin (2011). Surrogate-assisted evolutionary computation: recent advances and future challenges.
"""

import itertools
import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import numpy as np
from deap import base
from numpy.typing import NDArray

from deap_metric.evolution.batching import batch_map
from deap_metric.evolution.fronts import sel_crowded, sel_nsga2
from deap_metric.evolution.operators import WeightedFitness, sel_fittest
from deap_metric.evolution.seeding import rng
from deap_metric.io.scaling import Matrix
from deap_metric.metric.selection.ranking import Rankings

Masks = NDArray[np.bool_]
"""For each subset, which of the candidate features it has."""

_FIRST_SINGLES = 4
# The feature in place p of the ranking is offered in proportion to 1 / (p + this).
_RANK_OFFSET = 8
# The subset that is chosen in the end is at the top of the front, where there is most to search.
_SHARE_FROM_LEADERS = 0.4
_LEADERS = 2
_CROSSOVER_RATE = 0.3
_DROP_RATE = 0.1
_SWAP_RATE = 0.4
_OFFERS = 8
_RIDGE = 1.0
# The scores of smaller subsets than this are far from a sum of their features' parts.
_ADDITIVE_SIZE = 5


class Subset(list[int]):
    """The numbers of some features, in order. Its score is maximised, and its cost minimised."""

    def __init__(self, features: Iterable[int] = ()) -> None:
        super().__init__(sorted(features))
        self.fitness = WeightedFitness((1.0, -1.0))

    def __deepcopy__(self, memo: object) -> "Subset":
        twin = Subset(self)
        twin.fitness.wvalues = self.fitness.wvalues
        return twin


@dataclass(frozen=True)
class Limits:
    """What each feature costs, and how many features and how much cost a subset may have."""

    costs: tuple[float, ...]
    max_features: int | None = None
    max_cost: float | None = None

    def cost(self, features: Iterable[int]) -> float:
        """Return the total cost, rounded so that 0.1 + 0.2 costs no more than 0.3."""
        return float(f"{math.fsum(self.costs[feature] for feature in features):.12g}")

    def allow(self, features: Collection[int]) -> bool:
        """Tell whether a subset has a feature and is within the limits."""
        is_affordable = self.max_cost is None or self.cost(features) <= self.max_cost
        return is_affordable and 0 < len(features) <= (self.max_features or len(features))


class SubsetOperators:
    """The operators of one run. They never make a subset twice.

    Parameters
    ----------
    rankings : Rankings
        The candidates, which are the features that may be chosen.
    limits : Limits
    size : int
        How many children are bred, and how many subsets survive, in each generation.
    """

    def __init__(self, rankings: Rankings, limits: Limits, size: int) -> None:
        self.rankings, self.limits, self.size = rankings, limits, size
        # The columns of a mask are in this order.
        self._features = np.array(rankings.together)
        self._columns = {feature: column for column, feature in enumerate(rankings.together)}
        self._costs = np.take(limits.costs, self._features)
        self.largest = min(limits.max_features or len(self._features), len(self._features))
        self._promise = 1 / (_RANK_OFFSET + np.arange(len(self._features)))
        self._made: dict[tuple[int, ...], Subset] = {}
        self._made_masks = np.zeros((0, len(self._features)), bool)

    def toolbox(self, evaluate: object) -> base.Toolbox:
        """Return a toolbox for `evolve`, with `evaluate` as its fitness."""
        toolbox = base.Toolbox()
        toolbox.register("population", self.population)
        toolbox.register("evaluate", evaluate)
        toolbox.register("map", batch_map)
        toolbox.register("vary", self.vary)
        toolbox.register("survive", self.survive)
        return toolbox

    def every_subset(self, most: int) -> list[Subset] | None:
        """Return all subsets within the limits, or None if there may be more than `most`."""
        sizes = range(1, self.largest + 1)
        if sum(math.comb(len(self._features), size) for size in sizes) > most:
            return None
        subsets = (itertools.combinations(self.rankings.together, size) for size in sizes)
        return list(map(Subset, filter(self.limits.allow, itertools.chain(*subsets))))

    def population(self, n: int) -> list[Subset]:
        """Return the best features alone, and the first few by each ranking and by price.

        Each is there for a reason, so their number does not depend on `n`.
        """
        cheapest = sorted(self.rankings.alone, key=self.limits.costs.__getitem__)
        sizes = np.unique(np.geomspace(1, self.largest, self.size).round().astype(int)).tolist()
        singles = [[feature] for feature in self.rankings.alone[:_FIRST_SINGLES]]
        leading = [order[:size] for order in (*self.rankings, cheapest) for size in sizes]
        return self._first_new([features] for features in singles + leading)

    def vary(self, population: list[Subset]) -> list[Subset]:
        """Return the most promising new child of each of `size` parents."""
        leaders, winners = sel_fittest(population, _LEADERS), sel_crowded(population, 2 * self.size)
        parents = [
            rng.choice(leaders) if rng.random() < _SHARE_FROM_LEADERS else winner
            for winner in winners[: self.size]
        ]
        offers = self._mutated(self._masks(parents), self._masks(winners[self.size :]))
        hopes = self._surrogate()(offers.reshape(-1, offers.shape[-1])).reshape(-1, _OFFERS)
        return self._first_new(
            (self._features[masks[offer]].tolist() for offer in order)
            for masks, order in zip(offers, np.argsort(-hopes, kind="stable"), strict=True)
        )

    def survive(self, subsets: list[Subset], k: int) -> list[Subset]:
        """Keep `size` subsets, however many the first population had."""
        return sel_nsga2(subsets, self.size) if len(subsets) > self.size else subsets

    def _mutated(self, parents: Masks, mates: Masks) -> Masks:
        """Return `_OFFERS` children of each parent, all by one kind of move."""
        generator = rng.numpy()
        children = parents[:, None].repeat(_OFFERS, axis=1)

        def pick(weights: np.ndarray) -> Masks:
            """Mark one feature of each child, in proportion to `weights`, unless all are zero."""
            totals = weights.cumsum(axis=-1)
            passed = totals > generator.random((*children.shape[:2], 1)) * totals[..., -1:]
            return np.diff(passed, prepend=False)

        moves = generator.random((len(parents), 1, 1))
        offered = (mates & ~parents)[:, None]
        crosses = offered.any(axis=-1, keepdims=True) & (
            generator.random((*children.shape[:2], 1)) < _CROSSOVER_RATE
        )
        added = pick(np.where(crosses, offered, ~children * self._promise)) & (moves >= _DROP_RATE)
        children &= ~(pick(children) & (moves < _DROP_RATE + _SWAP_RATE))
        # A child that is over a limit makes room for its new feature.
        while (crowded := self._over_limits(children | added) & children.any(axis=-1)).any():
            children &= ~(pick(children) & crowded[..., None])
        return children | added

    def _over_limits(self, masks: Masks) -> Masks:
        most_cost = math.inf if self.limits.max_cost is None else self.limits.max_cost
        return (masks.sum(axis=-1) > self.largest) | (masks @ self._costs > most_cost * (1 + 1e-12))

    def _surrogate(self) -> Callable[[Masks], Matrix]:
        """Return a hopeful guess of a subset's score: the prediction plus its standard error."""
        scores = np.array([subset.fitness.wvalues[0] for subset in self._made.values()])
        weights = np.minimum(self._made_masks.sum(axis=1) / _ADDITIVE_SIZE, 1) ** 2
        terms, scores = self._terms(self._made_masks), scores - scores.mean()
        weighted = terms.T * weights
        covariance = np.linalg.inv(weighted @ terms + _RIDGE * np.eye(terms.shape[1]))
        effects = covariance @ (weighted @ scores)
        noise = np.average((terms @ effects - scores) ** 2, weights=weights)

        def hope(masks: Masks) -> Matrix:
            new = self._terms(masks)
            return new @ effects + np.sqrt(noise * np.sum(new @ covariance * new, axis=1))

        return hope

    def _terms(self, masks: Masks) -> Matrix:
        """Return each feature's presence, and terms that speak for features not yet tried."""
        sizes = np.maximum(masks.sum(axis=1), 1)
        shared = [masks @ np.log(self._promise), sizes, np.log(sizes), np.ones(len(masks))]
        # Scaled up, these are hardly held back by the ridge.
        return np.column_stack([masks, 5 * np.transpose(shared)])

    def _masks(self, subsets: list[Subset]) -> Masks:
        masks = np.zeros((len(subsets), len(self._features)), bool)
        rows = [row for row, subset in enumerate(subsets) for _ in subset]
        masks[rows, [self._columns[feature] for subset in subsets for feature in subset]] = True
        return masks

    def _first_new(self, choices: Iterable[Iterable[list[int]]]) -> list[Subset]:
        """From each list of choices, make the first subset that is allowed and was never made."""
        subsets = []
        for choice in choices:
            for features in choice:
                key = tuple(sorted(features))
                if key not in self._made and self.limits.allow(key):
                    subsets.append(self._made.setdefault(key, Subset(key)))
                    break
        self._made_masks = np.vstack([self._made_masks, self._masks(subsets)])
        return subsets
