"""The individuals of a toolbox: their class and size, random ones, and the first population."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from deap_metric.checks import check_choice, check_count
from deap_metric.errors import InputError
from deap_metric.evolution.operators import Individual
from deap_metric.evolution.seeding import rng
from deap_metric.io.scaling import Matrix, Scaling
from deap_metric.metric.genomes import GENOMES, FullMatrix, MatrixGenome

MAX_GENES = 2**21
MAX_POPULATION_GENES = 2**27


@dataclass(frozen=True)
class Species:
    """A genome of a fixed size, and the class whose instances carry it.

    Attributes
    ----------
    genome : str
        "diagonal", "symmetric" or "full".
    shape : tuple of int
        The shape of the matrix.
    individual_class : type
        A `MatrixGenome`, or any sequence with a fitness, such as `creator` makes.
    """

    genome: str
    shape: tuple[int, int]
    individual_class: type

    @classmethod
    def choose(
        cls, genome: str | None, features: int, n_components: int | None, individual: type | None
    ) -> "Species":
        """Check the arguments of `make_toolbox`, and settle what they leave open."""
        genome = _genome_name(genome, individual)
        if genome != "full" and n_components not in (None, features):
            raise InputError(f'A {genome} matrix is square. For n_components use genome="full".')
        shape = (int(n_components or features), features)
        species = cls(genome, shape, individual or GENOMES[genome])
        if species.gene_count > MAX_GENES:
            raise InputError(
                f"A {genome} matrix for {features:,} features has {species.gene_count:,} genes, "
                f"and the limit is {MAX_GENES:,}. Use the diagonal or auto genome, or n_components."
            )
        return species

    @property
    def gene_count(self) -> int:
        """The length of an individual."""
        rows, columns = self.shape
        counts = {"diagonal": rows, "symmetric": rows * (rows + 1) // 2, "full": rows * columns}
        return counts[self.genome]

    def check_population(self, size: int) -> None:
        """Raise `InputError` if a population of `size` would take more than 1 GiB."""
        name = f"With {self.gene_count:,} genes each, the population's size"
        check_count(name, size, 0, MAX_POPULATION_GENES // self.gene_count)

    def as_genome(self, genes: Iterable[float]) -> MatrixGenome:
        """Return the `MatrixGenome` with these genes."""
        return self._build(GENOMES[self.genome], genes)

    def starting_genes(self, X: Matrix, init: Sequence[Matrix]) -> list[Matrix]:
        """Return the genes of the user's matrices, the identity and the standardising diagonal."""
        weights = Scaling.measure(X, winsorise=False).weights
        ones = np.ones(len(weights))
        diagonals = [ones, weights / weights.max() if weights.any() else ones]
        if self.genome != "diagonal":  # Written out, a wide diagonal would take gigabytes.
            diagonals = [self._genes(np.eye(*self.shape) * diagonal) for diagonal in diagonals]
        return [*map(self._genes, init), *diagonals]

    def population(self, starts: Sequence[Matrix], n: int) -> list[Individual]:
        """Return `n` individuals: those with the genes in `starts`, then random ones."""
        self.check_population(n)
        return [self.individual(starts[i] if i < len(starts) else None) for i in range(n)]

    def individual(self, genes: Iterable[float] | None = None) -> Individual:
        """Return an individual with `genes`, or by default with genes uniform in [−1, 1]."""
        if genes is None:
            genes = rng.numpy().uniform(-1, 1, self.gene_count)
        return self._build(self.individual_class, genes)

    def _genes(self, matrix: Matrix) -> Matrix:
        """Return the genes of `matrix`, scaled into [−1, 1] if need be."""
        genes = np.array(GENOMES[self.genome].from_matrix(matrix))
        if matrix.shape != self.shape:
            raise InputError(f"A matrix in init has shape {matrix.shape}. Give {self.shape}.")
        largest = np.abs(genes).max()
        # A power of two scales exactly, so every neighbour stays what it was.
        return np.ldexp(genes, -math.frexp(largest)[1]) if largest > 1 else genes

    def _build(self, cls: type, genes: Iterable[float]) -> Individual:
        if isinstance(genes, np.ndarray) and not issubclass(cls, MatrixGenome):
            genes = genes.tolist()
        individual = cls(genes)
        if isinstance(individual, FullMatrix) and self.shape[0] != self.shape[1]:
            individual.n_components = self.shape[0]
        return individual


def starting_matrices(init: object, features: int) -> list[Matrix]:
    """Return the matrices in `init`: one matrix, one individual, or a sequence of either."""
    if isinstance(init, str) or not isinstance(init, Iterable | None):
        raise InputError(f"init is {init!r}. Give a matrix, or a list of matrices.")
    given: Any = [] if init is None else getattr(init, "matrix", init)
    items = np.asarray(given) if hasattr(given, "__array__") else given
    matrices: list[Any] = [getattr(item, "matrix", item) for item in items]
    if matrices and np.asarray(matrices[0], dtype=object).ndim < 2:  # These are one matrix's rows.
        matrices = [matrices]
    matrices = [FullMatrix.from_matrix(matrix).matrix for matrix in matrices]
    for matrix in matrices:
        if matrix.shape[1] != features:
            raise InputError(f"A matrix in init has shape {matrix.shape}. Give (r, {features}).")
    return matrices


def _genome_name(genome: str | None, individual: type | None) -> str:
    if genome is not None:
        check_choice("genome", genome, GENOMES)
    if individual is None:
        return genome or "full"
    if not isinstance(individual, type) or not hasattr(individual([0.0]), "fitness"):
        raise InputError(
            f"individual is {individual!r}. Give a class whose instances have a fitness, such as "
            'creator.create("Individual", dm.FullMatrix, fitness=creator.FitnessMax) makes.'
        )
    implied = next((name for name, cls in GENOMES.items() if issubclass(individual, cls)), None)
    if genome and implied and genome != implied:
        raise InputError(
            f"genome is {genome!r}, but {individual.__name__} is a {implied} matrix. "
            "Leave genome out."
        )
    return genome or implied or "full"
