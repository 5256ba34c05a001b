"""Add up the votes of the neighbours that a search has found."""

from deap_metric.kernels.knn.panels import Doubles, Indices
from deap_metric.kernels.simd.jit import kernel


@kernel
def tally(
    counts: Indices,
    points: Indices,
    votes: Doubles,
    starts: Indices,
    columns: Indices,
    values: Doubles,
    out: Doubles,
) -> None:
    """Add up, for each query, its entries' `votes` times their points' rows of a CSR array."""
    first = 0
    for query in range(len(counts)):
        for entry in range(first, first + counts[query]):
            for place in range(starts[points[entry]], starts[points[entry] + 1]):
                out[query, columns[place]] += votes[entry] * values[place]
        first += counts[query]
