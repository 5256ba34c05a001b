"""Time `KNNFitness.hits` beside scikit-learn, faiss, pykdtree and plain numba loops.

    python experiments/benchmarks/fitness.py [--k 5] [--only-tables] [TABLE.csv ...]

A table has a header row and its label last, and is standardised. Times are milliseconds for one
matrix under 10-fold cross-validation, projection included.

faiss brings an old OpenBLAS, which falls back to slow code on a processor that it does not know.
If the BLAS kernels that are printed differ, name the best in OPENBLAS_CORETYPE.
"""

import argparse
import statistics
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numba
import numpy as np
from fitness_data import SHAPES, data_sets, populations
from fitness_peers import PEERS, PYKDTREE_FEATURES
from threadpoolctl import threadpool_info

from deap_metric import KNNFitness
from deap_metric.kernels.simd.tiles import column_max, dot_add, load_tile
from deap_metric.kernels.simd.vector import LANES, ROWS, load, maximum, reduce_max
from deap_metric.metric.fitness.folds import fold_ids
from deap_metric.parallel import thread_count, thread_map

SECONDS = 0.1


def milliseconds(score: Callable[[np.ndarray], np.ndarray], matrices: np.ndarray) -> float:
    """Return the least time for one matrix, from as many of them as fit in `SECONDS`."""

    def each(count: int) -> float:
        start = time.perf_counter()
        score(matrices[:count])
        return (time.perf_counter() - start) / count

    time.sleep(0.02)  # The last contender's threads may still be spinning.
    threads = thread_count(None)
    first = each(threads)
    if first > SECONDS / threads:
        return 1000 * min(first, each(1))
    count = min(len(matrices), threads * int(SECONDS / first / threads))
    return 1000 * min(each(count) for _ in range(max(2, min(20, int(SECONDS / first / count)))))


@numba.njit(nogil=True)
def spin(codes: np.ndarray, rounds: int) -> int:
    """Do nothing but the screen's multiply-add, on two tiles of registers."""
    a, b, x, y = load_tile(codes, 0), load_tile(codes, 1), load(codes, 2), load(codes, 3)
    for _ in range(rounds):
        a, b = dot_add(a, x, a), dot_add(b, y, b)
    return reduce_max(column_max(maximum(a, b)))


def peak_rate() -> float:
    """Measure the int16 multiply-adds that all cores can do in a millisecond."""
    codes, rounds, threads = np.arange(2 * ROWS * LANES, dtype=np.int32), 10**7, thread_count(None)
    spin_all = partial(thread_map, lambda _: spin(codes, rounds), range(threads))
    seconds = min(timeit.repeat(spin_all, number=1, repeat=6))
    return threads * rounds * 4 * ROWS * LANES / seconds / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--k", type=int, default=1)
    parser.add_argument("--only-tables", action="store_true", help="skip the generated shapes")
    arguments = parser.parse_args()
    contenders = {**PEERS, "ours": lambda X, y, folds, k: KNNFitness(X, y, k, folds).hits}
    _, X, y = next(data_sets(SHAPES, []))
    for make in contenders.values():
        make(X, y, fold_ids(y), arguments.k)(populations(2)["random"][:2])
    peak = peak_rate()
    blas = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    print("BLAS kernels:", *sorted(blas))
    print(f"Peak: {peak / 1e6:.0f} billion int16 multiply-adds a second")
    print(
        "| data | shape | population |",
        *(f"{key} |" for key in contenders),
        "lead | tuned | peak |",
    )

    leads: dict[str, list[float]] = {"at their defaults": [], "with faiss tuned": []}
    for name, X, y in data_sets([] if arguments.only_tables else SHAPES, arguments.tables):
        scorers = {key: make(X, y, fold_ids(y), arguments.k) for key, make in contenders.items()}
        if X.shape[1] > PYKDTREE_FEATURES:
            del scorers["pykdtree"]
        for kind, matrices in populations(X.shape[1]).items():
            times = {key: milliseconds(score, matrices) for key, score in scorers.items()}
            best = min(times.keys() - {"ours", "faiss tuned"}, key=times.__getitem__)
            # Peers break ties their own way, so they may count more.
            assert scorers["ours"](matrices[:1]) <= scorers[best](matrices[:1]) + len(X) / 100
            tuned = min(times[best], times.get("faiss tuned", np.inf))
            for series, peer in zip(leads.values(), (times[best], tuned), strict=True):
                series.append(peer / times["ours"])
            # Every pair once, and the projection. Pruning can take this past 100%.
            share = X.size * (len(X) / 2 + X.shape[1]) / times["ours"] / peak
            cells = [name, f"{len(X):,} × {X.shape[1]}, {y.max() + 1}", kind]
            cells += [f"{times[key]:.3g}" if key in times else "" for key in contenders]
            cells += [f"{series[-1]:.1f}×" for series in leads.values()]
            print("|", " | ".join(cells), f"| {share:.0%} |", flush=True)
            # A peer that is far behind the best will not lead on the other population.
            scorers = {key: scorers[key] for key in times if times[key] < 3 * times[best]}
    for peers, series in leads.items():
        mean = statistics.geometric_mean(series)
        print(f"Peers {peers}: geometric mean {mean:.1f}×, least {min(series):.1f}×")


if __name__ == "__main__":
    main()
