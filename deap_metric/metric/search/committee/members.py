"""The individuals of the committee's search, and its operators.

References
----------
M. Jaderberg and others (2017), "Population based training of neural networks": a child inherits
what its parent learned, and trains on under other settings.
"""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from deap import base
from scipy.linalg import orthogonal_procrustes

from deap_metric.evolution.operators import FitnessMax, equal
from deap_metric.evolution.seeding import paused_step, rng
from deap_metric.io.scaling import Matrix
from deap_metric.kernels.training import curves
from deap_metric.kernels.training.kriging import Batch, Singles
from deap_metric.metric.search.committee.distances import Distance
from deap_metric.metric.search.committee.solving import Cells
from deap_metric.metric.search.committee.trials import Trials
from deap_metric.parallel import serial_blas, thread_map
from deap_metric.storage import pack_array, unpack_array

# A burst has this many steps on a table of up to this many rows, and more on a longer one.
STEPS, _ROWS_FOR_STEPS = 26, 2250
CHILDREN = 2

_BATCH_SIZE = 128
_SMALLEST_CELL = 2 * _BATCH_SIZE
_MOST_FEATURES_TO_MIX = 256
_MOST_SURVIVORS = 12
# What a gene of 1 stands for.
_SCALE_RATE, _BEND_RATE, _MIXING_RATE = 0.3, 0.2, 0.15


class Genes(NamedTuple):
    """The choices that gradients cannot make. Each gene runs from 0 to 1.

    Attributes
    ----------
    manhattan : float
        Above one half the distance is Manhattan, which suits thresholds and effects that add up.
        Below, it is Euclidean.
    smoothness : float
        How rounded a Euclidean similarity is at distance zero.
    mixing : float
        The learning rate of a full matrix after the curves. At 0 a member without one gets none.
    scaling, bending : float
        The learning rates of each curve's height and of its shape.
    locality : float
        At 0 a batch is drawn from the whole table, and at 1 from a few hundred rows that lie
        together, which shows fine structure.
    """

    manhattan: float
    smoothness: float
    mixing: float
    scaling: float
    bending: float
    locality: float


FOUNDERS = (
    Genes(1.0, 0.0, 0.0, 0.6, 0.7, 0.0),  # thresholds, and effects that add up
    Genes(0.0, 1.0, 0.4, 0.5, 0.15, 0.0),  # smooth functions of several features at once
)
# The founder that starts from a learned matrix learns only its width and its ridge.
_LINEAR = Genes(0.0, 0.5, 0.0, 0.0, 0.0, 0.0)


class Member(list[float]):
    """`Genes`, and the `distances` that they have trained so far, one for each fold."""

    def __init__(self, genes: Iterable[float], distances: Iterable[Distance]) -> None:
        super().__init__(genes)
        self.distances = tuple(distances)
        self.predictions: Singles | None = None
        self.fitness = FitnessMax()

    @property
    def genes(self) -> Genes:
        """The genes by name, within their bounds, so that DEAP's own operators may change them."""
        return Genes(*np.clip(self, 0, 1).tolist())

    def encode(self) -> dict[str, Any]:
        """Return what a checkpoint stores."""
        distances = [
            vars(one) | {"rises": pack_array(one.rises), "matrix": pack_array(one.matrix)}
            for one in self.distances
        ]
        return {"genes": list(self), "distances": distances}

    @classmethod
    def decode(cls, stored: dict[str, Any]) -> Self:
        """Rebuild a member from a checkpoint."""
        distances = (
            Distance(**one | {name: unpack_array(one[name]) for name in ("rises", "matrix")})
            for one in stored["distances"]
        )
        return cls(stored["genes"], distances)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Distances and predictions are replaced but never changed, so clones can share them.
        clone = copy.copy(self)
        clone.fitness = copy.deepcopy(self.fitness)
        return clone

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Member) or not super().__eq__(other):
            return False
        return equal(*([vars(one) for one in member.distances] for member in (self, other)))

    def __ne__(self, other: object) -> bool:
        return not self == other


def first_population(trials: Trials, matrices: Sequence[Matrix], n: int) -> list[Member]:
    """Return `n` trained members: one from the folds' `matrices`, if any, and then founders."""
    population = [Member(_LINEAR, _straight(trials, matrices))] if len(matrices) else []
    for position in range(n - len(population)):
        genes = FOUNDERS[position % len(FOUNDERS)]
        genes = genes if position < len(FOUNDERS) else redrawn(genes, 0.5)
        start = Distance(trials.first_rises, manhattan=genes.manhattan > 0.5)
        # A rounded similarity falls later, so it needs its rows further apart.
        width = 0.7 if start.manhattan else 0.7 + 0.8 * genes.smoothness
        start = start.with_width(width, trials.places)
        population.append(Member(genes, [start] * len(trials.training)))
    for member in population:
        train(member, trials)
    return population


def mut_train(member: Member, trials: Trials, indpb: float) -> tuple[Member]:
    """Draw each gene afresh with probability `indpb`, then train the distances further."""
    member[:] = redrawn(member.genes, indpb)
    train(member, trials)
    return (member,)


def redrawn(genes: Genes, indpb: float) -> Genes:
    """Draw some genes afresh, and always the locality: structure comes at more than one scale."""
    fresh = Genes(*(rng.random() for _ in genes))
    # Half of all members should go without a full matrix.
    fresh = fresh._replace(mixing=rng.choice([0.0, fresh.mixing]))
    pairs = zip(genes, fresh, strict=True)
    mixed = Genes(*(new if rng.random() < indpb else old for old, new in pairs))
    return mixed._replace(locality=fresh.locality**0.5)


def sel_by_share(members: Sequence[Member], k: int, trials: Trials) -> list[Member]:
    """Select members in proportion to their shares in the best committee of them.

    So a weak member breeds if it corrects the others. The draws are evenly spaced, as in DEAP's
    `selStochasticUniversalSampling`.
    """
    edges = np.cumsum(trials.blend(members).shares)
    marks = (np.arange(k) + rng.random()) / k * edges[-1]
    return [members[position] for position in edges.searchsorted(marks)]


def offspring(population: Sequence[Member], toolbox: base.Toolbox) -> list[Member]:
    """Breed a few mutants. Each costs a burst of training, and crossover adds no accuracy."""
    children = [
        toolbox.mutate(toolbox.clone(parent))[0] for parent in toolbox.select(population, CHILDREN)
    ]
    for child in children:
        del child.fitness.values
    return children


def survivors(members: Sequence[Member], k: int, trials: Trials) -> list[Member]:
    """Let the population grow to a dozen, or to `k`; then keep those that the committee needs."""
    room = max(k, _MOST_SURVIVORS)
    if len(members) <= room:
        return list(members)
    scores = [member.fitness.values[0] for member in members]
    return [members[at] for at in np.lexsort((scores, trials.blend(members).shares))[::-1][:room]]


def train(member: Member, trials: Trials) -> None:
    """Give each of a member's distances a burst of gradient steps, as its genes say."""
    # Seeds are drawn before the threads start, so their number cannot change the result.
    seeds, genes = [rng.getrandbits(32) for _ in member.distances], member.genes

    def train_fold(fold: int) -> Distance:
        distance = _reshaped(member.distances[fold], genes, trials)
        return _descend(distance, genes, trials, trials.training[fold], seeds[fold])

    with serial_blas(), paused_step():
        member.distances = tuple(thread_map(train_fold, range(len(seeds)), trials.n_jobs))
    member.predictions = None


def _reshaped(old: Distance, genes: Genes, trials: Trials) -> Distance:
    """Give a distance the form that the genes ask for, and keep all that it has learned."""
    manhattan, features = genes.manhattan > 0.5, len(trials.places.starts) - 1
    # A rounded similarity of Manhattan distances may leave the system without a solution.
    new = replace(old, manhattan=manhattan, smoothness=0.0 if manhattan else genes.smoothness)
    if genes.mixing and not old.matrix.size and features <= _MOST_FEATURES_TO_MIX:
        new = replace(new, matrix=np.eye(features, dtype=np.float32))
    if manhattan != old.manhattan:
        new = new.with_width(old.width(trials.places), trials.places)
    return new


def _descend(
    distance: Distance, genes: Genes, trials: Trials, rows: np.ndarray, seed: int
) -> Distance:
    cell_size = round(len(rows) * min(1, _SMALLEST_CELL / len(rows)) ** genes.locality)
    points = distance.points(trials.places, rows)
    cells = Cells.build(points, cell_size, seed).members.astype(np.int64)
    mixes = genes.mixing > 0 and distance.matrix.shape[1] <= _MOST_FEATURES_TO_MIX
    schedule = curves.Schedule(
        steps=round(STEPS * max(1.0, len(trials.rows) / _ROWS_FOR_STEPS) ** 0.6),
        batch_size=_BATCH_SIZE,
        scale_rate=_SCALE_RATE * genes.scaling,
        bend_rate=_BEND_RATE * genes.bending,
        mixing_rate=_MIXING_RATE * genes.mixing if mixes else 0.0,
        seed=seed,
    )
    form, scalars = distance.form, np.array([distance.ridge, distance.sharpness])
    if genes.scaling or genes.bending or mixes:
        rises, matrix = distance.rises.copy(), distance.matrix.copy() if mixes else distance.matrix
        parameters = curves.Parameters(rises, matrix, scalars)
        curves.train(trials.places, trials.table, rows[cells], form, schedule, parameters)
    else:
        # Only the width can change, so the points serve as features and are not mapped again.
        widths, table = np.ones(len(points), np.float32), Batch(*(of[rows] for of in trials.table))
        parameters = curves.Parameters(widths, np.empty((0, 0), np.float32), scalars)
        curves.train(_as_places(points), table, cells, form, schedule, parameters)
        rises, matrix = distance.rises * widths[0], distance.matrix
    ridge, sharpness = scalars.tolist()
    return replace(distance, rises=rises, matrix=matrix, ridge=ridge, sharpness=sharpness)


def _as_places(points: Singles) -> curves.Places:
    """Put each axis on a curve of one segment, whose heights are the points if it rises by 1."""
    axes, count = points.shape
    segments = np.tile(np.arange(axes, dtype=np.int32), (count, 1))
    return curves.Places(segments, points.T.copy(), np.arange(axes + 1, dtype=np.int64))


def _straight(trials: Trials, matrices: Sequence[Matrix]) -> list[Distance]:
    """Return the distances that `matrices` give raw rows, as straight curves and a matrix."""
    knots = trials.knots
    lengths = knots.ends[:, 1] - knots.ends[:, 0]
    spans = np.add.reduceat(lengths, knots.starts[:-1])
    rises = lengths / np.repeat(np.where(spans > 0, spans, 1), np.diff(knots.starts))
    first, distances = matrices[0] * spans, []
    for matrix in matrices[: len(trials.training)]:
        # A rotation changes no distance, and lets the folds' matrices be averaged.
        aligned = orthogonal_procrustes((matrix * spans).T, first.T)[0].T @ (matrix * spans)
        # Columns of length 1 on average are what the learning rate is meant for.
        aligned *= np.sqrt(len(spans)) / (np.linalg.norm(aligned) or 1.0)
        distance = Distance(rises.astype(np.float32), aligned.astype(np.float32))
        distances.append(distance.with_width(1.1, trials.places))
    return distances
