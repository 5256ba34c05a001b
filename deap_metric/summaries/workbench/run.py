"""The tab that starts a search and shows its course."""

import threading
import time
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets
from deap import tools
from matplotlib.figure import Figure

from deap_metric.evolution.state import Evolution
from deap_metric.reporting.pages import COLOURS, inline_figure
from deap_metric.summaries.options import METHODS, MOST_PREDICATES, Options
from deap_metric.summaries.workbench import parts
from deap_metric.summaries.workbench.parts import LABELLED

_SECONDS_BETWEEN_PLOTS = 0.7


class RunTab(widgets.VBox):
    """Settings, Start and Stop, and the fitness so far.

    `search` takes the settings as arguments of `summarize`. It runs on a thread of its own, so
    that Stop can be pressed.
    """

    def __init__(self, status: parts.Status, search: Callable[..., None]) -> None:
        self._status, self._search = status, search
        self._stopping, self._next_plot = threading.Event(), 0.0
        self._thread: threading.Thread | None = None

        def number(text: str, value: int, most: int) -> Any:
            return widgets.BoundedIntText(value, min=1, max=most, description=text, **LABELLED)

        self.settings = {
            "target": widgets.Dropdown(description="Target", **LABELLED),
            "groups": widgets.SelectMultiple(description="Groups", rows=4, **LABELLED),
            "ignore": widgets.SelectMultiple(description="Ignore", rows=4, **LABELLED),
            "method": widgets.Dropdown(description="Method", options=METHODS, **LABELLED),
            "size": number("Sentences", Options.size, 100),
            "max_predicates": number("Predicates", Options.max_predicates, MOST_PREDICATES),
            "generations": number("Generations", Options.generations, 100_000),
            "random_state": number("Seed", 1, 2**31 - 1),
            "confirm": widgets.Checkbox(True, description="Only confirmed sentences", **LABELLED),
        }
        self.start = parts.button("Start", status, self._start, button_style="primary")
        self.stop = parts.button("Stop", status, self._stopping.set, disabled=True)
        self.progress, self.curve = widgets.FloatProgress(0, max=1), widgets.HTML()
        controls = widgets.HBox([self.start, self.stop, self.progress])
        super().__init__([*self.settings.values(), controls, self.curve])

    def set_columns(self, columns: list[str], target: str | None) -> None:
        """Offer another table's columns."""
        self.settings["target"].options = [("any column", None), *((x, x) for x in columns)]
        self.settings["target"].value = target
        for name in ("groups", "ignore"):
            self.settings[name].value, self.settings[name].options = (), columns

    def wait(self) -> None:
        """Return once no search is running."""
        if self._thread is not None:
            self._thread.join()

    def _start(self) -> None:
        if self.start.disabled:  # A second click may arrive before the page is updated.
            return
        self._stopping.clear()
        self.start.disabled, self.stop.disabled = True, False
        self.progress.value, self.curve.value = 0, ""
        self._status.say("Searching…")
        settings = {name: widget.value for name, widget in self.settings.items()}
        self._thread = threading.Thread(target=self._work, args=[settings], daemon=True)
        self._thread.start()

    def _work(self, settings: dict[str, Any]) -> None:
        def watch(run: Evolution) -> bool:
            self.progress.value = run.generation / settings["generations"]
            stopping = self._stopping.is_set()
            if stopping or run.stopped_by or time.monotonic() > self._next_plot:
                self.curve.value = inline_figure(_curve(run.logbook), "Fitness")
                self._next_plot = time.monotonic() + _SECONDS_BETWEEN_PLOTS
            return stopping

        with self._status.errors():
            self._search(**settings, callback=watch)
            self.progress.value = 1
        self.start.disabled, self.stop.disabled = False, True


def _curve(logbook: tools.Logbook) -> Figure:
    figure = Figure((4.2, 2.4), layout="constrained")
    ax = figure.add_subplot(xlabel="Generation", ylabel="Fitness of the summary")
    generations, best, mean = logbook.select("gen", "best", "avg")
    ax.plot(generations, best, color=COLOURS[0], label="best")
    ax.plot(generations, mean, "--", color=COLOURS[1], label="mean")
    ax.legend(loc="lower right", frameon=False)
    return figure
