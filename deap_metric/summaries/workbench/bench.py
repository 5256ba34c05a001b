"""The workbench itself, and its tab for the table."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import ipywidgets as widgets
import pandas as pd

from deap_metric import datasets
from deap_metric.io.reading import CellError, read_table
from deap_metric.summaries.results.summary import Summary
from deap_metric.summaries.vocabulary.model import Vocabulary
from deap_metric.summaries.workbench import files, parts
from deap_metric.summaries.workbench.model import ModelTab
from deap_metric.summaries.workbench.results import ResultsTab
from deap_metric.summaries.workbench.run import RunTab
from deap_metric.summaries.workbench.session import Session
from deap_metric.wording import counted, listed, quoted

_EXAMPLE = "diabetes_progression"
_TITLES = ("Table", "Fuzzy model", "Run", "Results")
_STYLE = Path(__file__).with_name("bench.css").read_text("utf-8")
_PREVIEW_ROWS, _PREVIEW_COLUMNS = 8, 30


class Workbench(widgets.VBox):
    """Load a table, edit its fuzzy model, watch a search and read the results, in Jupyter.

    Parameters
    ----------
    frame : DataFrame, optional
        By default, a built-in table.
    target : str, optional
        By default, the last column.
    vocabulary : Vocabulary, optional
    source : str, default "your table"
        What the results call `frame`.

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
        source: str = "your table",
    ) -> None:
        if frame is None:
            frame, source = datasets.load(_EXAMPLE), _EXAMPLE
        self.session = session = Session(frame, source, vocabulary or Vocabulary())
        self.status = status = parts.Status()
        self.model, self.results = ModelTab(status, session), ResultsTab(status)
        self.run = RunTab(status, session, self._show_summary)
        self.built_in = widgets.Dropdown(
            description="Built-in table", options=datasets.NAMES, value=None
        )
        self.upload = files.Upload("Load a file", status, self._read)
        self.remedies, self._preview = parts.row(), widgets.HTML()
        upload_help = widgets.HTML("Delimited text, a workbook, ARFF or the like, of up to 200 MB.")
        choices = parts.fields(
            widgets.VBox([self.upload, upload_help.add_class("dm-help")]),
            parts.explained(
                self.built_in, "Tables to try. Your edits stay when the table changes."
            ),
        )
        table = widgets.VBox([self.remedies, choices, self._preview])
        self.tabs = widgets.Tab([table, self.model, self.run, self.results], titles=_TITLES)
        super().__init__([widgets.HTML(f"<style>{_STYLE}</style>"), status, self.tabs])
        self.add_class("dm-bench")
        self._show_table(*session.table.names(target)[-1:])
        parts.on_change(self.built_in, status, self._load_built_in)

    @property
    def frame(self) -> pd.DataFrame:
        return self.session.frame

    @property
    def vocabulary(self) -> Vocabulary:
        return self.session.vocabulary

    @property
    def summary(self) -> Summary | None:
        self.run.wait()
        return self.results.summary

    def __repr__(self) -> str:
        # The inherited one spells out every widget, pictures included.
        return "Workbench()"

    def _load_built_in(self, name: str | None) -> None:
        if name is not None:
            self.session.use(datasets.load(name), name)
            self.model.show()
            self._show_table()

    def _read(
        self, name: str, content: bytes, ignore: Sequence[str] = (), categorical: Sequence[str] = ()
    ) -> None:
        """Load an upload, or offer the ways round a cell that is no number."""
        self.remedies.children = []
        try:
            with files.on_disk(name, content) as path:
                frame = read_table(path, ignore=ignore, categorical=categorical)
        except CellError as error:
            again, column = partial(self._read, name, content), error.column
            remedies = {
                "Leave the column out": partial(again, [*ignore, column], categorical),
                "Read it as categories": partial(again, ignore, [*categorical, column]),
            }
            self.remedies.children = [
                parts.button(text, self.status, action) for text, action in remedies.items()
            ]
            advice = f"Fix the file, or choose what to do with {quoted(column)}."
            self.status.say(f"{name}, {error.problem}. {advice}", is_error=True)
            return
        self.session.use(frame, name, categorical)
        self.built_in.value = None
        self.model.show()
        self._show_table()

    def _show_table(self, target: str | None = None) -> None:
        session, frame = self.session, self.session.frame
        self.run.show_columns(target)
        self.remedies.children = []
        cells = frame.iloc[:_PREVIEW_ROWS, :_PREVIEW_COLUMNS].astype(object)
        self._preview.value = parts.grid(cells.map(_cell))
        size = f"{counted(len(frame), 'row')} and {counted(frame.shape[1], 'column')}"
        notes = [f"{session.source}: {size}", *frame.attrs.get("notes", ())]
        notes += [f"left out {name} ({why})" for name, why in session.left_out.items()]
        if session.unsuited:
            notes.append(
                f"your terms for {listed(session.unsuited)} do not suit it, and are set aside"
            )
        self.status.say("; ".join(notes) + ".")

    def _show_summary(self, summary: Summary) -> None:
        self.results.show(summary)
        self.tabs.selected_index = _TITLES.index("Results")
        found = f"{counted(len(summary), 'sentence')} about {summary.table.options.source}"
        self.status.say(f"Stopped, with {found} so far." if summary.stopped else f"Found {found}.")


def _cell(value: object) -> object:
    if isinstance(value, float):
        return "" if pd.isna(value) else f"{value:.6g}"
    return value
