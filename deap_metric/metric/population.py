"""The individuals of a toolbox: their class and size, random ones, and the first population."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from deap_metric.checks import check_choice, check_count
from deap_metric.errors import InputError
from deap_metric.evolution.operators import Individual, WeightedFitness
from deap_metric.evolution.seeding import rng
from deap_metric.io.scaling import Matrix, Scaling
from deap_metric.metric import genomes
from deap_metric.metric.genomes import GENOMES, DecodedMatrix, Decoder, FullMatrix, MatrixGenome

MAX_GENES = 2**21
MAX_POPULATION_GENES = 2**27


@dataclass(frozen=True)
class Species:
    """An encoding of matrices of one shape, and the class whose instances carry it.

    Attributes
    ----------
    genome : type
        The `MatrixGenome` that reads the genes.
    shape : tuple of int
        The shape of the matrix.
    gene_count : int
    decoder : Decoder
        What `genome` does, for individuals that are bare genes.
    individual_class : type
        A `MatrixGenome`, or any sequence with a fitness, such as `creator` makes.
    fitness_weights : tuple of float, optional
        They overrule those of the class.
    """

    genome: type[MatrixGenome]
    shape: tuple[int, int]
    gene_count: int
    decoder: Decoder
    individual_class: type
    fitness_weights: tuple[float, ...] | None = None

    @classmethod
    def choose(
        cls, genome: str | None, features: int, n_components: int | None, individual: type | None
    ) -> Self:
        """Return the species of one of `GENOMES`, settling what the arguments leave open."""
        name = _genome_name(genome, individual)
        if n_components is not None:
            check_count("n_components", n_components, 1, features)
        rows = int(n_components or features)
        if name != "full" and rows != features:
            raise InputError(f'A {name} matrix is square. For n_components use genome="full".')
        counts = {"diagonal": rows, "symmetric": rows * (rows + 1) // 2, "full": rows * features}
        if counts[name] > MAX_GENES:
            raise InputError(
                f"A {name} matrix for {features:,} features has {counts[name]:,} genes, "
                f"and the limit is {MAX_GENES:,}. Use the diagonal or auto genome, or n_components."
            )
        kind, decoder = GENOMES[name], Decoder(partial(_read_genes, GENOMES[name], rows))
        return cls(kind, (rows, features), counts[name], decoder, individual or kind)

    @classmethod
    def decoded(
        cls, decode: Callable | None, n_genes: Any, features: int | None, individual: type | None
    ) -> Self:
        """Return the species whose genes `decode` reads, or else the `matrix` of `individual`."""
        check_count("n_genes", n_genes, 1, MAX_GENES)
        own = individual if individual and _class_has_matrix(individual) else None
        if own and decode is None:
            decode = partial(_read_genes, own, None)
        elif own or not callable(decode):
            raise InputError(
                "With n_genes, give either decode, a function from genes to a matrix, or an "
                "individual class that has a matrix of its own, but not both."
            )
        decoder = Decoder(decode)
        shape = decoder(trial_genes(n_genes)).shape
        if len(shape) != 2 or features not in (None, shape[1]):
            raise InputError(
                f"{n_genes} genes decode to an array of shape {shape}. Give a matrix of shape "
                f"(r, {features or 'features'}), or the entries of a diagonal one."
            )
        return cls(
            DecodedMatrix, (shape[0], shape[1]), n_genes, decoder, individual or DecodedMatrix
        )

    @property
    def is_bare(self) -> bool:
        """Whether individuals are only genes and a fitness, with no `matrix`."""
        return not _class_has_matrix(self.individual_class)

    def check_population(self, size: int) -> None:
        """Raise `InputError` if a population of `size` would take more than 1 GiB."""
        name = f"With {self.gene_count:,} genes each, the population's size"
        check_count(name, size, 0, MAX_POPULATION_GENES // self.gene_count)

    def starting_genes(self, X: Any, init: Any) -> list[Matrix]:
        """Return the genes of the user's matrices, the identity and the standardising diagonal.

        A user's encoding cannot be inverted, so there `init` holds genes, and is all there is.
        """
        if self.genome is DecodedMatrix:
            return [] if init is None else list(self._checked_genes(init))
        weights = Scaling.measure(X, winsorise=False).weights
        ones = np.ones(len(weights))
        diagonals = [ones, weights / weights.max() if weights.any() else ones]
        # Written out, a wide diagonal would take gigabytes.
        if self.genome is not genomes.DiagonalMatrix:
            diagonals = [self._genes(np.eye(*self.shape) * diagonal) for diagonal in diagonals]
        return [*map(self._genes, starting_matrices(init, len(weights))), *diagonals]

    def population(self, starts: Sequence[Matrix], n: int) -> list[Individual]:
        """Return `n` individuals: those with the genes in `starts`, then random ones."""
        self.check_population(n)
        return [self.individual(starts[i] if i < len(starts) else None) for i in range(n)]

    def individual(self, genes: Iterable[float] | None = None) -> Individual:
        """Return an individual with `genes`, or by default with genes uniform in [−1, 1]."""
        if genes is None:
            genes = rng.numpy().uniform(-1, 1, self.gene_count)
        if isinstance(genes, np.ndarray) and not issubclass(self.individual_class, MatrixGenome):
            genes = genes.tolist()
        individual = self.individual_class(genes)
        if self.fitness_weights:
            individual.fitness = WeightedFitness(self.fitness_weights)
        return self.label(individual)

    def as_genome(self, individual: Individual) -> Individual:
        """Return `individual` if it has a `matrix`, and otherwise a genome with its genes."""
        return individual if _holds_matrix(individual) else self.label(self.genome(individual))

    def label(self, individual: Individual) -> Individual:
        """Tell an individual how to read its genes, where they alone do not say."""
        if isinstance(individual, FullMatrix):
            fits = len(individual) == self.gene_count and self.shape[0] != self.shape[1]
            if fits and individual.n_components is None:
                individual.n_components = self.shape[0]
        elif type(individual) is DecodedMatrix or not _holds_matrix(individual):
            getattr(individual, "__dict__", {}).setdefault("decoder", self.decoder)
        return individual

    def key(self, individual: Individual) -> bytes | None:
        """Return bytes that settle an individual's matrix, or None if more than its genes might."""
        if type(individual) is DecodedMatrix and individual.decoder is self.decoder:
            return b"decoded" + individual
        return genomes.genome_key(individual)

    def _genes(self, matrix: Matrix) -> Matrix:
        """Return the genes of `matrix`, scaled into [−1, 1] if need be."""
        genes = np.array(self.genome.from_matrix(matrix))
        if matrix.shape != self.shape:
            raise InputError(f"A matrix in init has shape {matrix.shape}. Give {self.shape}.")
        largest = np.abs(genes).max()
        # A power of two scales exactly, so every neighbour stays what it was.
        return np.ldexp(genes, -math.frexp(largest)[1]) if largest > 1 else genes

    def _checked_genes(self, init: Any) -> Matrix:
        if np.ndim(init) not in (1, 2) or np.shape(init)[-1] != self.gene_count:
            raise InputError(
                f"init has shape {np.shape(init)}. With n_genes it holds genes, not matrices: "
                f"give {self.gene_count} numbers, or a list of such."
            )
        return np.array(init, dtype=np.float64, ndmin=2)


def trial_genes(count: int) -> Matrix:
    """Return ordinary genes on which to try a user's function, without drawing from the run."""
    return np.random.default_rng(0).uniform(-1, 1, count)


def starting_matrices(init: object, features: int) -> list[Matrix]:
    """Return the matrices in `init`: one matrix, one individual, or a sequence of either."""
    if isinstance(init, str) or not isinstance(init, Iterable | None):
        raise InputError(f"init is {init!r}. Give a matrix, or a list of matrices.")
    given: Any = [] if init is None else genomes.matrix_of(init)
    items = np.asarray(given) if hasattr(given, "__array__") else given
    matrices: list[Any] = list(map(genomes.matrix_of, items))
    if matrices and np.asarray(matrices[0], dtype=object).ndim < 2:  # These are one matrix's rows.
        matrices = [matrices]
    matrices = [FullMatrix.from_matrix(matrix).matrix for matrix in matrices]
    for matrix in matrices:
        if matrix.shape[1] != features:
            raise InputError(f"A matrix in init has shape {matrix.shape}. Give (r, {features}).")
    return matrices


def _read_genes(kind: type, rows: int | None, genes: Matrix) -> Matrix:
    return (FullMatrix(genes, rows) if kind is FullMatrix else kind(genes.tolist())).matrix


def _class_has_matrix(individual: Any) -> bool:
    """Check a user's class of individuals, and tell whether they have a `matrix`."""
    if not isinstance(individual, type) or not hasattr(individual([0.0]), "fitness"):
        raise InputError(
            f"individual is {individual!r}. Give a class whose instances have a fitness, such as "
            'creator.create("Individual", dm.FullMatrix, fitness=creator.FitnessMax) makes.'
        )
    return _holds_matrix(individual([0.0]))


def _holds_matrix(individual: Individual) -> bool:
    # `hasattr` on the instance would build the matrix.
    return hasattr(type(individual), "matrix") or "matrix" in getattr(individual, "__dict__", ())


def _genome_name(genome: str | None, individual: type | None) -> str:
    if genome is not None:
        check_choice("genome", genome, GENOMES)
    if individual is None or not _class_has_matrix(individual):
        return genome or "full"
    implied = next((name for name, cls in GENOMES.items() if issubclass(individual, cls)), None)
    if genome and implied and genome != implied:
        raise InputError(
            f"genome is {genome!r}, but {individual.__name__} is a {implied} matrix. "
            "Leave genome out."
        )
    return genome or implied or "full"
