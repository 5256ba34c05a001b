"""Run the command line, as ``deap-metric`` or ``python -m deap_metric``."""

import atexit
import gc
import os


def run() -> None:
    """Run a command in a process of its own."""
    # The libraries make half a million lasting objects. At Python's usual pace, the collector
    # spends a good part of a short run on looking through them, on import and again on leaving.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # An idle thread of OpenBLAS spins for 2 to this power of cycles, by default 28, before it
    # sleeps. It is read once, when NumPy loads.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    from deap_metric.cli import main

    main()


if __name__ == "__main__":
    run()
