"""The screen on an NVIDIA GPU. Importing this package does not import CUDA; `gpu_scorer` does.

The GPU does what the processor's screen does, on the same int16 codes and under the same error
bounds, for a whole batch of matrices at once:

1. `quantisation` projects the rows and rounds them to codes.
2. `scan` measures every pair on the tensor cores, and keeps each row's closest.
3. `judging` decides each row from those, and opens a case for a doubtful one.
4. `scan` runs again on the cases, to name the few neighbours that could matter.
5. `judging` ranks those in float64.

The bounds, the float64 distance and the tie rule are the processor's own routines, compiled for
the GPU. Mixed rows, and rows that overflow the room for cases, go back to the processor.

Tensor cores multiply int8, so a code is split into a high and a low byte and takes four products.
That is twice the cost of float16, but integers are exact: nothing is assumed of how a GPU rounds.
"""

import threading
from typing import Any

from deap_metric.errors import InputError
from deap_metric.kernels.knn.scoring import Scorer
from deap_metric.kernels.simd.jit import cuda_versions

_LEAST_CAPABILITY = (8, 0)
# numba-cuda calls its driver ready as soon as one thread begins to start it.
_starting = threading.Lock()


def gpu_scorer(*data: Any) -> Scorer:
    """Return a `Scorer` of these data that has the GPU as its screen."""
    with _starting:
        _require_gpu()
        from deap_metric.kernels.knn.gpu.scorer import GPUScorer

        return GPUScorer(*data)


def _require_gpu() -> None:
    from numba import config, cuda

    if not config.ENABLE_CUDASIM:  # type: ignore[attr-defined]
        if getattr(cuda, "implementation", None) != "NVIDIA" or not cuda.is_available():
            raise InputError(
                'device is "cuda", but no NVIDIA GPU can be used. It needs one, its driver, and '
                'pip install ".[cuda]" in a clone. Otherwise use device="cpu".'
            )
        (driver, minor), (toolkit, _) = cuda_versions()
        if driver < toolkit:
            raise InputError(
                f'device is "cuda", but the NVIDIA driver supports only CUDA {driver}.{minor}, and '
                f'the kernels need CUDA {toolkit}. Update the driver, or use device="cpu".'
            )
        capability = cuda.get_current_device().compute_capability
        if capability < _LEAST_CAPABILITY:
            raise InputError(
                f'device is "cuda", but this GPU has compute capability {tuple(capability)}. '
                f'Use one of {_LEAST_CAPABILITY} or more (Ampere or later), or device="cpu".'
            )
