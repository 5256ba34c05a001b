"""Time `KNNFitness(device="cuda")` beside PyTorch on the same card, and beside all CPU cores.

    python experiments/benchmarks/gpu.py

Every time runs from matrices in host memory to counts in host memory. PyTorch gets the best of
several layouts and block sizes, and need not be exact.
"""

import argparse
import itertools
import os
import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from sklearn.datasets import make_classification

from deap_metric import KNNFitness
from deap_metric.metric.fitness.folds import fold_ids

SHAPES = [(10_000, 16, 10), (3_500, 96, 2), (100_000, 32, 10)]
# Blocks of distances that stay in the card's cache, and ones that need few launches.
BLOCK_SIZES = 2**23, 2**29


class TorchHits:
    """1-NN hits by batched float32 matrix products and `min`."""

    def __init__(self, X: np.ndarray, y: np.ndarray, symmetric: bool, block_size: int) -> None:
        folds = fold_ids(y)
        order = np.argsort(folds, kind="stable")
        self.X = torch.tensor(X[order], dtype=torch.float32, device="cuda")
        self.y = torch.tensor(y[order], device="cuda")
        self.edges = np.searchsorted(folds[order], np.arange(folds.max() + 2)).tolist()
        self.symmetric, self.block_size = symmetric, block_size

    def __call__(self, matrices: np.ndarray) -> np.ndarray:
        batch = max(1, self.block_size // (self.edges[1] * len(self.X)))
        parts = torch.from_numpy(matrices).cuda().float().split(batch)
        return torch.cat([self.count(part) for part in parts]).cpu().numpy()

    def count(self, matrices: torch.Tensor) -> torch.Tensor:
        points, rows = self.X @ matrices.mT, len(self.X)
        # With the squared norms as further axes, one product gives the distances.
        norms = points.square().sum(2, keepdim=True)
        ones, zeros = torch.ones_like(norms), torch.zeros_like(norms)
        left = torch.cat([-2 * points, norms, ones, zeros, zeros], 2)
        right = torch.cat([points, ones, norms, zeros, zeros], 2)
        least = torch.full(points.shape[:2], torch.inf, device="cuda")
        nearest = torch.zeros(points.shape[:2], dtype=torch.long, device="cuda")

        def keep(part: slice, found: tuple[torch.Tensor, torch.Tensor], offset: int) -> None:
            nearest[:, part] = torch.where(
                found[0] < least[:, part], found[1] + offset, nearest[:, part]
            )
            least[:, part] = torch.minimum(found[0], least[:, part])

        # Either each fold meets the later ones once, for both, or it meets all the others.
        right = right if self.symmetric else torch.cat([right, right], 1)
        step = max(1, self.block_size // rows)
        for start, stop in itertools.pairwise(self.edges[:-1] if self.symmetric else self.edges):
            others = slice(stop, rows if self.symmetric else rows + start)
            for first in range(start, stop, step):
                part = slice(first, min(first + step, stop))
                distances = left[:, part] @ right[:, others].mT
                keep(part, distances.min(2), stop)
                if self.symmetric:
                    keep(others, distances.min(1), first)
        return (self.y[nearest % rows] == self.y).sum(1)


def milliseconds(score: Callable[[np.ndarray], np.ndarray], matrices: np.ndarray) -> float:
    """Return the median time of as many calls as fit in a second, after a warm-up."""
    score(matrices)
    times: list[float] = []
    while sum(times) < 1:
        start = time.perf_counter()
        score(matrices)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matrices", type=int, default=100)
    count = parser.parse_args().matrices
    print(f"{torch.cuda.get_device_name()}, {os.cpu_count()} cores; ms for {count} matrices")
    print("| shape | GPU | PyTorch | with TF32 | CPU | × PyTorch | × CPU | int8 TOP/s | k = 5 |")
    for rows, features, classes in SHAPES:
        X, y = make_classification(
            rows,
            features,
            n_informative=features // 2,
            n_redundant=0,
            n_classes=classes,
            random_state=0,
        )
        matrices = np.random.default_rng(0).uniform(-1, 1, (count, features, features))
        on_gpu, on_cpu = KNNFitness(X, y, device="cuda").hits, KNNFitness(X, y).hits
        gpu, cpu = milliseconds(on_gpu, matrices), milliseconds(on_cpu, matrices)
        voting = milliseconds(KNNFitness(X, y, k=5, device="cuda").hits, matrices)

        layouts = [
            TorchHits(X, y, *choice) for choice in itertools.product([True, False], BLOCK_SIZES)
        ]
        sample = matrices[: max(1, int(2e10 / rows**2))]
        exact = on_cpu(sample)
        np.testing.assert_array_equal(on_gpu(sample), exact)
        best = min(layouts, key=partial(milliseconds, matrices=sample))
        np.testing.assert_allclose(best(sample), exact, rtol=0.002)
        plain = milliseconds(best, matrices)
        torch.set_float32_matmul_precision("high")
        coarse = milliseconds(min(layouts, key=partial(milliseconds, matrices=sample)), matrices)
        torch.set_float32_matmul_precision("highest")

        # Four int8 multiply-adds, of two operations each, for every pair and axis.
        rate = 8 * count * rows**2 * features / gpu / 1e9
        print(
            f"| {rows:,} × {features} | {gpu:.2f} | {plain:.1f} | {coarse:.1f} | {cpu:.1f} "
            f"| {plain / gpu:.1f}× | {cpu / gpu:.1f}× | {rate:.0f} | {voting:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
