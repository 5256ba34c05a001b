"""The tab that starts a search and shows its course."""

import threading
import time
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets
from deap import tools
from matplotlib.figure import Figure

from deap_metric.evolution.state import Evolution
from deap_metric.reporting.pages import COLOURS, inline_figure, new_figure
from deap_metric.summaries.options import (
    METHODS,
    MOST_PREDICATES,
    MOST_SENTENCES,
    RANKINGS,
    Options,
    read_labels,
    read_weights,
)
from deap_metric.summaries.results.language import LANGUAGES
from deap_metric.summaries.results.summary import Summary
from deap_metric.summaries.search.methods import summarize
from deap_metric.summaries.workbench import parts
from deap_metric.summaries.workbench.session import Session

_SECONDS_BETWEEN_PLOTS = 0.7
_SEVERAL = "Ctrl-click or Cmd-click adds or removes one."
# Each section's settings, with what they do.
_SECTIONS = {
    "The question": {
        "target": "The column that the sentences describe.",
        "outcome": "In place of the target, ask only about, say, <code>class is sick</code>.",
        "where": "Describe only the rows that meet this, such as <code>Cr &gt; 8</code>.",
        "given": f"Conditions to hold fixed: sentences say what is unusual under them. {_SEVERAL}",
        "groups": "Rows that agree in these columns, such as one patient's, are not independent.",
        "no_groups": "Take the rows as independent, even if the table shows groups.",
        "ignore": "Columns that no sentence may use.",
    },
    "The wording": {
        "language": "English or Spanish.",
        "subject": "What the rows are, in the plural, such as <code>steels</code>.",
        "labels": "Readable names, one a line: <code>Cr = chromium (wt %)</code>.",
    },
    "The search": {
        "method": "Auto scores every sentence if that is quick. Hybrid and plain are genetic.",
        "rank_by": "Goodness prefers short sentences about large effects. Total is T1 to T5.",
        "weights": "Of truth, imprecision, covering, appropriateness and length in the total.",
        "size": "The most sentences to report.",
        "max_predicates": "The most terms, such as high age, that pick a sentence's rows.",
        "generations": "How long a genetic search breeds.",
        "random_state": "The same seed gives the same genetic search.",
        "confirm": "Leave out the sentences that chance could explain.",
    },
}


class RunTab(widgets.VBox):
    """Settings, Start and Stop, and the fitness so far.

    The search runs on a thread of its own, so that Stop can be pressed. It works on the table and
    the model as they were at Start, and hands its summary to `finish`.
    """

    def __init__(
        self, status: parts.Status, session: Session, finish: Callable[[Summary], None]
    ) -> None:
        self._status, self._session, self._finish = status, session, finish
        self._stopping, self._next_plot = threading.Event(), 0.0
        self._thread: threading.Thread | None = None
        self.settings = _controls()
        self.start = parts.button("Start", status, self._start, button_style="primary")
        self.stop = parts.button("Stop", status, self._stopping.set, disabled=True)
        self.progress, self.curve = widgets.FloatProgress(0, max=1), widgets.HTML()
        self.progress.layout.width = "10rem"
        children = [parts.row(self.start, self.stop, self.progress), self.curve]
        for title, settings in _SECTIONS.items():
            boxes = (parts.explained(self.settings[name], text) for name, text in settings.items())
            children += [widgets.HTML(f"<h3>{title}</h3>"), parts.fields(*boxes)]
        super().__init__(children)

    def show_columns(self, target: str | None = None) -> None:
        """Offer the session's columns, keeping each choice that still names one."""
        names, choice = list(map(str, self._session.frame.columns)), self.settings["target"]
        target = target or choice.value
        choice.options = [("any column", None), *((name, name) for name in names)]
        choice.value = target if target in names else next(reversed(self._session.columns), None)
        for role in ("given", "groups", "ignore"):
            kept = [name for name in self.settings[role].value if name in names]
            self.settings[role].options, self.settings[role].value = names, kept

    def wait(self) -> None:
        """Return once no search is running."""
        if self._thread is not None:
            self._thread.join()

    def _arguments(self) -> dict[str, Any]:
        """Return the arguments of `summarize` for what is on screen."""
        chosen = {name: widget.value for name, widget in self.settings.items()}
        chosen["target"] = chosen.pop("outcome").strip() or chosen["target"]
        chosen["groups"] = False if chosen.pop("no_groups") else chosen["groups"]
        chosen["weights"] = read_weights(chosen["weights"])
        chosen["labels"] = read_labels(chosen["labels"].splitlines())
        return chosen | self._session.search_options(bool(chosen["where"] or chosen["given"]))

    def _start(self) -> None:
        if self.start.disabled:  # A second click may arrive before the page is updated.
            return
        arguments = self._arguments()
        self._stopping.clear()
        self.start.disabled, self.stop.disabled = True, False
        self.progress.value, self.curve.value = 0, ""
        self._status.say(f"Searching {arguments['source']}…")
        self._thread = threading.Thread(target=self._work, args=[arguments], daemon=True)
        self._thread.start()

    def _work(self, arguments: dict[str, Any]) -> None:
        def watch(run: Evolution) -> None:
            if run.stopped_by or self._stopping.is_set() or time.monotonic() > self._next_plot:
                self.progress.value = run.generation / arguments["generations"]
                self.curve.value = str(inline_figure(_curve(run.logbook), "Fitness"))
                self._next_plot = time.monotonic() + _SECONDS_BETWEEN_PLOTS

        with self._status.errors():
            summary = summarize(**arguments, callback=watch, should_stop=self._stopping.is_set)
            if not summary.stopped:
                self.progress.value = 1
            self._finish(summary)
        self.start.disabled, self.stop.disabled = False, True


def _controls() -> dict[str, Any]:
    def number(label: str, value: int, most: int) -> Any:
        return widgets.BoundedIntText(value, min=1, max=most, description=label)

    return {
        "target": widgets.Dropdown(description="Target"),
        "outcome": parts.text_box("One outcome"),
        "where": parts.text_box("Where"),
        "given": widgets.SelectMultiple(description="Given", rows=5),
        "groups": widgets.SelectMultiple(description="Groups", rows=5),
        "no_groups": widgets.Checkbox(description="No groups", indent=False),
        "ignore": widgets.SelectMultiple(description="Ignore", rows=5),
        "language": widgets.Dropdown(description="Language", options=LANGUAGES),
        "subject": parts.text_box("Subject"),
        "labels": parts.text_box("Labels", 3),
        "method": widgets.Dropdown(description="Method", options=METHODS),
        "rank_by": widgets.Dropdown(description="Rank by", options=RANKINGS),
        "weights": parts.text_box("Weights", value=", ".join(map(str, Options.weights))),
        "size": number("Sentences", Options.size, MOST_SENTENCES),
        "max_predicates": number("Predicates", Options.max_predicates, MOST_PREDICATES),
        "generations": number("Generations", Options.generations, 100_000),
        "random_state": number("Seed", 1, 2**31 - 1),
        "confirm": widgets.Checkbox(True, description="Only confirmed sentences", indent=False),
    }


def _curve(logbook: tools.Logbook) -> Figure:
    figure = new_figure(2.4)
    ax = figure.add_subplot(xlabel="Generation", ylabel="Fitness of the summary")
    generations, best, mean = logbook.select("gen", "best", "avg")
    ax.plot(generations, best, color=COLOURS[0], label="best")
    ax.plot(generations, mean, "--", color=COLOURS[1], label="mean")
    ax.legend(loc="lower right", frameon=False)
    return figure
