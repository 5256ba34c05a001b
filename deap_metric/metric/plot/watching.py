"""A convergence curve that is redrawn while a search runs."""

import io
import sys
import time
from collections.abc import Sequence
from typing import Any, Self

from matplotlib.axes import Axes

from deap_metric.evolution.logs import statistics
from deap_metric.evolution.operators import Individual
from deap_metric.evolution.state import Evolution
from deap_metric.metric.plot.curves import convergence
from deap_metric.reporting.pages import axes_or_new

_MIN_PAUSE_SECONDS = 0.5
# A redraw costs more than many generations, so drawing gets a tenth of the time at most.
_PAUSE_PER_DRAWING_SECOND = 9


class LiveCurve:
    """A convergence curve that redraws itself, in a notebook or a window.

    Use it in a ``with`` block, which draws the last generations on leaving. Pass it to `evolve` as
    ``callback``, or to one of DEAP's own loops as ``stats``. Its axes are ``.ax``.

    Parameters
    ----------
    ax : Axes, optional
    **options
        Passed to `convergence`.

    Examples
    --------
    >>> with dm.plot.live() as curve:  # doctest: +SKIP
    ...     dm.evolve(toolbox, callback=curve)
    """

    def __init__(self, *, ax: Axes | None = None, **options: Any) -> None:
        self.ax = axes_or_new(ax, (7.2, 4.0))
        self._options = options
        self._statistics = statistics()
        self.fields = self._statistics.fields
        self._log: list[dict[str, Any]] = []
        self._drawn = 0
        self._next_drawing = 0.0
        self._second_scales: set[Axes] = set()
        self._output: Any = None

    def __call__(self, run: Evolution) -> None:
        """Take in a generation of `evolve`."""
        self._log = run.logbook
        if run.stopped_by or time.monotonic() >= self._next_drawing:
            self._draw()

    def compile(self, population: Sequence[Individual]) -> dict[str, Any]:
        """Take in a generation of a stock loop, and return what `statistics()` would."""
        self._log.append(self._statistics.compile(population))
        if time.monotonic() >= self._next_drawing:
            self._draw()
        return self._log[-1]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if len(self._log) > self._drawn:
            self._draw()

    def _draw(self) -> None:
        started = time.monotonic()
        for twin in self._second_scales:
            twin.remove()
        self.ax.clear()
        earlier = set(self.ax.figure.axes)
        convergence(self._log, ax=self.ax, **self._options)
        self._second_scales = set(self.ax.figure.axes) - earlier
        self._show(self.ax.figure.canvas.figure)
        self._drawn, now = len(self._log), time.monotonic()
        pause = max(_MIN_PAUSE_SECONDS, _PAUSE_PER_DRAWING_SECOND * (now - started))
        self._next_drawing = now + pause

    def _show(self, figure: Any) -> None:
        from matplotlib import pyplot

        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        if hasattr(shell, "kernel"):
            from IPython.display import DisplayHandle, Image

            png = io.BytesIO()
            figure.savefig(png, format="png")
            if self._output is None:
                # Left open, the figure would be shown a second time when the cell ends.
                pyplot.close(figure)
                self._output = DisplayHandle()
                self._output.display(Image(png.getvalue()))
            else:
                self._output.update(Image(png.getvalue()))
        elif figure.canvas.required_interactive_framework:
            pyplot.pause(0.001)
