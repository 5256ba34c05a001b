"""Compare distances by the accuracy of k-NN on rows that no search saw."""

from .plan import DEFAULT_GENOMES, METHODS, default_genomes
from .results import Comparison, FoldResult, MethodResult
from .run import compare

__all__ = [
    "DEFAULT_GENOMES",
    "METHODS",
    "Comparison",
    "FoldResult",
    "MethodResult",
    "compare",
    "default_genomes",
]
