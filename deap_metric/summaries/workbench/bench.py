"""The workbench itself, and its tab for the table."""

from typing import Any

import ipywidgets as widgets
import pandas as pd

from deap_metric import datasets
from deap_metric.io.reading import read_table
from deap_metric.summaries.options import Options
from deap_metric.summaries.results.summary import Summary
from deap_metric.summaries.search.methods import summarize
from deap_metric.summaries.vocabulary.memberships import FuzzyTable
from deap_metric.summaries.vocabulary.model import Vocabulary
from deap_metric.summaries.workbench import parts
from deap_metric.summaries.workbench.model import ModelTab
from deap_metric.summaries.workbench.results import ResultsTab
from deap_metric.summaries.workbench.run import RunTab
from deap_metric.wording import counted

_EXAMPLE = "diabetes_progression"
_TITLES = ("Table", "Fuzzy model", "Run", "Results")


class Workbench(widgets.VBox):
    """Load a table, edit its fuzzy model, watch a search and read the results, in Jupyter.

    Parameters
    ----------
    frame : DataFrame, optional
        By default, a built-in table.
    target : str, optional
        By default, the last column.
    vocabulary : Vocabulary, optional

    Attributes
    ----------
    frame : DataFrame
    vocabulary : Vocabulary
        As edited so far.
    summary : Summary or None
        The latest result. Reading it waits for a search that is running.
    """

    def __init__(
        self,
        frame: pd.DataFrame | None = None,
        target: str | None = None,
        vocabulary: Vocabulary | None = None,
    ) -> None:
        self.status = status = parts.Status()
        self.model = ModelTab(status, vocabulary or Vocabulary())
        self.run, self.results = RunTab(status, self._search), ResultsTab(status)
        self.built_in = widgets.Dropdown(
            description="Built-in table", options=datasets.NAMES, value=None, **parts.LABELLED
        )
        self.upload = parts.uploader("Load a file", status, lambda at: self._use(read_table(at)))
        self._preview = widgets.HTML()
        table = widgets.VBox([widgets.HBox([self.upload, self.built_in]), self._preview])
        self.tabs = widgets.Tab([table, self.model, self.run, self.results], titles=_TITLES)
        super().__init__([status, self.tabs])
        self._use(datasets.load(_EXAMPLE) if frame is None else frame, target)
        parts.on_change(self.built_in, status, lambda name: self._use(datasets.load(name)))

    @property
    def vocabulary(self) -> Vocabulary:
        return self.model.vocabulary

    @property
    def summary(self) -> Summary | None:
        self.run.wait()
        return self.results.summary

    def __repr__(self) -> str:
        # The inherited one spells out every widget, pictures included.
        return "Workbench()"

    def _use(self, frame: pd.DataFrame, target: str | None = None) -> None:
        table = FuzzyTable(frame, Options())
        usable, left_out = table.describable()
        default = table.names(target) or usable
        self.run.set_columns(table.names(frame.columns), default[-1] if default else None)
        self.frame, self._preview.value = frame, parts.grid(frame.head(8))
        self.model.set_frame(frame, usable)
        size = f"{counted(len(frame), 'row')} and {counted(frame.shape[1], 'column')}"
        reasons = (f"left out {name} ({why})" for name, why in left_out.items())
        self.status.say("; ".join([size, *frame.attrs.get("notes", ()), *reasons]) + ".")

    def _search(self, **settings: Any) -> None:
        summary = summarize(self.frame, vocabulary=self.vocabulary, **settings)
        self.results.show(summary)
        self.tabs.selected_index = _TITLES.index("Results")
        self.status.say(f"Found {counted(len(summary), 'sentence')}.")
