"""Time `KNNFitness.hits` beside scikit-learn, faiss, pykdtree and plain numba loops.

    python experiments/benchmarks/fitness.py [--k 5] [--rounds 3] [--only-tables] [TABLE.csv ...]

A table has a header row and its label last, and is standardised. Times are milliseconds for one
matrix under 10-fold cross-validation, projection included. Each is the least of several passes
over all the tables, since faiss can be three times as slow in one pass as in the next.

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
CONTENDERS = {**PEERS, "ours": lambda X, y, folds, k: KNNFitness(X, y, k, folds).hits}
Times = dict[str, float]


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


def time_table(X: np.ndarray, y: np.ndarray, k: int, least: dict[str, Times]) -> None:
    """Lower each contender's `least` time on each population of one table."""
    scorers = {key: make(X, y, fold_ids(y), k) for key, make in CONTENDERS.items()}
    if X.shape[1] > PYKDTREE_FEATURES:
        del scorers["pykdtree"]
    known: Times = {}
    for kind, matrices in populations(X.shape[1]).items():
        times = least.setdefault(kind, {})
        # A peer that is far behind the best at its defaults will not come to lead.
        known = times or known
        limit = 3 * known[best_at_defaults(known)] if known else np.inf
        hopeful = {key for key in known if known[key] < limit} | {"ours", "faiss tuned"}
        for key in [key for key in scorers if key in hopeful or not known]:
            times[key] = min(times.get(key, np.inf), milliseconds(scorers[key], matrices))
        known = times
        # Peers break ties their own way, so they may count more.
        theirs = scorers[best_at_defaults(times)](matrices[:1])
        assert scorers["ours"](matrices[:1]) <= theirs + len(X) / 100


def best_at_defaults(times: Times) -> str:
    return min(times.keys() - {"ours", "faiss tuned"}, key=times.__getitem__)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--k", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3, help="passes over all the tables")
    parser.add_argument("--only-tables", action="store_true", help="skip the generated shapes")
    arguments = parser.parse_args()
    _, X, y = next(data_sets(SHAPES, []))
    for make in CONTENDERS.values():
        make(X, y, fold_ids(y), arguments.k)(populations(2)["random"][:2])
    peak = peak_rate()
    blas = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    print("BLAS kernels:", *sorted(blas))
    print(f"Peak: {peak / 1e6:.0f} billion int16 multiply-adds a second", flush=True)

    tables = list(data_sets([] if arguments.only_tables else SHAPES, arguments.tables))
    results: list[dict[str, Times]] = [{} for _ in tables]
    for _ in range(arguments.rounds):
        for (_, X, y), least in zip(tables, results, strict=True):
            time_table(X, y, arguments.k, least)

    print("| data | shape | population |", " | ".join(CONTENDERS), "| lead | tuned | peak |")
    leads: dict[str, list[float]] = {"at their defaults": [], "with faiss tuned": []}
    for (name, X, y), least in zip(tables, results, strict=True):
        for kind, times in least.items():
            best = times[best_at_defaults(times)]
            tuned = min(best, times.get("faiss tuned", np.inf))
            for series, peer in zip(leads.values(), (best, tuned), strict=True):
                series.append(peer / times["ours"])
            # Every pair once, and the projection. Pruning can take this past 100%.
            share = X.size * (len(X) / 2 + X.shape[1]) / times["ours"] / peak
            cells = [name, f"{len(X):,} × {X.shape[1]}, {y.max() + 1}", kind]
            cells += [f"{times[key]:.3g}" if key in times else "" for key in CONTENDERS]
            cells += [f"{series[-1]:.1f}×" for series in leads.values()]
            print("|", " | ".join(cells), f"| {share:.0%} |")
    for peers, series in leads.items():
        mean = statistics.geometric_mean(series)
        print(f"Peers {peers}: geometric mean {mean:.1f}×, least {min(series):.1f}×")


if __name__ == "__main__":
    main()
