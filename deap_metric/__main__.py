"""Run the command line, as ``deap-metric`` or ``python -m deap_metric``."""

import atexit
import gc

from deap_metric.cli import main


def run() -> None:
    """Run a command in a process of its own."""
    # The libraries make many lasting objects. At Python's usual pace, the collector spends a good
    # part of a short run on looking through them, as they are imported and again on leaving.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    main()


if __name__ == "__main__":
    run()
