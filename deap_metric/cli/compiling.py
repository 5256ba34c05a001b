"""Telling the user why a first run is slow."""

import click

from deap_metric.cli.terminal import note
from deap_metric.kernels.simd.jit import CompileListener, listen_to_compiler


class _Notice(CompileListener):
    def __init__(self, ctx: click.Context) -> None:
        self._waiting = [ctx]

    def on_start(self, _: object) -> None:
        if self._waiting:  # numba compiles under a lock, so only one thread is ever here.
            with self._waiting.pop().scope(cleanup=False):
                note("Compiling for this machine. Later runs reuse the result, and start sooner.")

    def on_end(self, _: object) -> None:
        pass


def announce_compiling() -> None:
    """Print one note if the current command comes to need a kernel that is not cached."""
    ctx = click.get_current_context()
    ctx.with_resource(listen_to_compiler(_Notice(ctx)))
