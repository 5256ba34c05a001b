"""Individuals that spell a matrix M. The distance between rows a and b is the length of M(a − b).

They are flat ``array("d")`` subclasses. Every stock operator works on those, whereas DEAP's
crossovers swap views of NumPy arrays and so corrupt them; and they clone far faster than lists.
"""

import copy
import functools
import math
from array import array
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from deap import base
from numpy.typing import ArrayLike, NDArray

from deap_metric.errors import InputError
from deap_metric.evolution.operators import FitnessMax


class MatrixGenome(array):
    """What the genomes share: real genes, a `fitness`, and a `matrix`."""

    fitness: base.Fitness

    def __new__(cls, genes: Iterable[float] = (), *args: Any, **kwargs: Any) -> Self:
        if isinstance(genes, np.ndarray):
            if genes.ndim != 1:
                raise InputError(
                    f"Genes are a flat sequence, but these have shape {genes.shape}. "
                    f"For a matrix, use {cls.__name__}.from_matrix."
                )
            genes = genes.astype(np.float64, copy=False).tobytes()
        return super().__new__(cls, "d", genes)  # type: ignore[return-value]

    def __init__(self, genes: Iterable[float] = ()) -> None:
        # `creator.create` sets the user's own fitness before it calls this.
        if "fitness" not in vars(self):
            self.fitness = FitnessMax()

    @property
    def matrix(self) -> NDArray[np.float64]:
        """M, as a new array."""
        raise NotImplementedError

    @classmethod
    def from_matrix(cls, matrix: ArrayLike) -> Self:
        """Return the individual whose `matrix` is `matrix`."""
        raise NotImplementedError

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        clone: Any = array.__new__(type(self), "d", self)
        for name, value in vars(self).items():
            if name == "fitness":
                # Skips `copy.deepcopy`, which costs more than all the rest of a clone.
                clone.fitness = value.__deepcopy__(memo)
            else:
                setattr(clone, name, value if type(value) is int else copy.deepcopy(value, memo))
        return clone

    __copy__ = __deepcopy__

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self), (array("d", self),), vars(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.tolist()})"


class DiagonalMatrix(MatrixGenome):
    """A weight for each feature: d genes.

    Examples
    --------
    >>> DiagonalMatrix([0.1, -0.4]).matrix
    array([[ 0.1,  0. ],
           [ 0. , -0.4]])
    """

    @property
    def matrix(self) -> NDArray[np.float64]:
        """M, as a new d × d array."""
        matrix = np.zeros((len(self), len(self)))
        matrix.flat[:: len(self) + 1] = self
        return matrix

    @classmethod
    def from_matrix(cls, matrix: ArrayLike) -> Self:
        """Return the individual whose `matrix` is `matrix`, which must be diagonal."""
        square = _as_matrix(matrix, square=True)
        if np.count_nonzero(square) != np.count_nonzero(square.diagonal()):
            raise InputError("The matrix has entries off its diagonal. Use the full genome.")
        return cls(square.diagonal())


class SymmetricMatrix(MatrixGenome):
    """The upper triangle with its diagonal, row by row: d(d + 1) / 2 genes.

    Examples
    --------
    >>> SymmetricMatrix([0.1, 0.9, 0.5]).matrix
    array([[0.1, 0.9],
           [0.9, 0.5]])
    """

    @property
    def matrix(self) -> NDArray[np.float64]:
        """M, as a new d × d array."""
        return np.frombuffer(self)[_mirrored_positions(len(self))]

    @classmethod
    def from_matrix(cls, matrix: ArrayLike) -> Self:
        """Return the individual whose `matrix` is `matrix`, which must be symmetric."""
        square = _as_matrix(matrix, square=True)
        if np.abs(square - square.T).max() > 1e-12 * np.abs(square).max():
            raise InputError("The matrix is not symmetric. Use the full genome.")
        return cls(square[np.triu_indices(len(square))])


class FullMatrix(MatrixGenome):
    """Every entry, row by row: r × d genes.

    Parameters
    ----------
    genes : iterable of float
    n_components : int, optional
        The number of rows r. By default the matrix is square.

    Examples
    --------
    >>> FullMatrix([0.1, 0.9, 0.5], n_components=1).matrix
    array([[0.1, 0.9, 0.5]])
    """

    n_components: int | None = None

    def __init__(self, genes: Iterable[float] = (), n_components: int | None = None) -> None:
        super().__init__(genes)
        if n_components is None and isinstance(genes, FullMatrix):
            n_components = genes.n_components
        if n_components is not None:
            self.n_components = int(n_components)

    @property
    def matrix(self) -> NDArray[np.float64]:
        """M, as a new r × d array."""
        rows = self.n_components or math.isqrt(len(self))
        if not rows or (len(self) % rows if self.n_components else rows**2 != len(self)):
            shape = f"matrix of {rows} rows" if self.n_components else "square matrix"
            raise InputError(
                f"{len(self)} genes do not fill a {shape}. Check n_components, or make "
                "individuals with toolbox.individual."
            )
        return np.array(self).reshape(rows, -1)

    @classmethod
    def from_matrix(cls, matrix: ArrayLike) -> Self:
        """Return the individual whose `matrix` is `matrix`, of any shape r × d."""
        entries = _as_matrix(matrix, square=False)
        rows, columns = entries.shape
        return cls(entries.ravel(), n_components=None if rows == columns else rows)


@dataclass(frozen=True)
class Decoder:
    """A function from an array of genes to M, or to the entries of a diagonal M."""

    function: Callable[[NDArray[np.float64]], ArrayLike]

    def __call__(self, genes: ArrayLike) -> NDArray[np.float64]:
        matrix = np.asarray(self.function(np.array(genes, dtype=np.float64)), dtype=np.float64)
        return np.diag(matrix) if matrix.ndim == 1 else matrix

    def __deepcopy__(self, memo: object) -> Self:
        return self  # Clones share it, with whatever data the function holds.


class DecodedMatrix(MatrixGenome):
    """Genes in an encoding of the user's, which `make_toolbox(decode=...)` evolves."""

    decoder: Decoder

    @property
    def matrix(self) -> NDArray[np.float64]:
        """M, as the decoder gives it."""
        return self.decoder(self)


GENOMES: dict[str, type[MatrixGenome]] = {
    "diagonal": DiagonalMatrix,
    "symmetric": SymmetricMatrix,
    "full": FullMatrix,
}


_TAGS = {genome.matrix: name.encode() for name, genome in GENOMES.items()}


def matrix_of(individual: Any) -> Any:
    """Return M of any individual from a toolbox, a bare list too, or a matrix as it is."""
    decoder = getattr(individual, "decoder", None)
    matrix = getattr(individual, "matrix", individual)
    return decoder(individual) if matrix is individual and isinstance(decoder, Decoder) else matrix


def genome_key(individual: object) -> bytes | None:
    """Return bytes that settle an individual's matrix, or None if more than its genes might."""
    tag = _TAGS.get(getattr(type(individual), "matrix", None))  # type: ignore[arg-type]
    return tag and tag + individual  # type: ignore[operator]


@functools.lru_cache(maxsize=8)
def _mirrored_positions(gene_count: int) -> NDArray[np.intp]:
    """Return, for each entry of a symmetric matrix, the position of its gene."""
    size = math.isqrt(2 * gene_count)
    if size * (size + 1) != 2 * gene_count:
        raise InputError(
            f"{gene_count} genes do not fill a triangle. For d features, give d(d + 1) / 2 genes."
        )
    rows, columns = np.triu_indices(size)
    positions = np.empty((size, size), dtype=np.intp)
    positions[rows, columns] = positions[columns, rows] = np.arange(gene_count)
    return positions


def _as_matrix(matrix: ArrayLike, square: bool) -> NDArray[np.float64]:
    try:
        entries = np.asarray(matrix, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The matrix is not a table of numbers ({error}).") from error
    if entries.ndim != 2 or not entries.size or (square and len(entries) != entries.shape[1]):
        wanted = "(d, d)" if square else "(r, d)"
        raise InputError(f"The matrix has shape {entries.shape}. Give one of shape {wanted}.")
    if not np.isfinite(entries).all():
        raise InputError("The matrix holds NaN or infinity. Give finite numbers.")
    return entries
