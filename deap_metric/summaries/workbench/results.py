"""The tab that shows a summary."""

import ipywidgets as widgets

from deap_metric.io.export import to_csv
from deap_metric.reporting.pages import page_text
from deap_metric.summaries.results.summary import Summary
from deap_metric.summaries.workbench import parts
from deap_metric.summaries.workbench.files import Download

_ROWS_SHOWN = 10
_HOW_TO_READ = (
    "Under each sentence: the share of its rows that bear it out, beside the share to expect. "
    "Truth, from 0 to 1, is how well the quantifier describes that share. A row may belong partly "
    "to a term, so the first count is a rounded sum. The plain count is of the rows within the "
    "ranges shown. The report has every measure, with its meaning."
)


class ResultsTab(widgets.VBox):
    """The sentences, the rows behind any of them, and links that save them."""

    def __init__(self, status: parts.Status) -> None:
        self.summary: Summary | None = None
        self.sentences, self.rows = widgets.HTML("No run has finished yet."), widgets.HTML()
        self.choice = widgets.Dropdown(description="Rows behind")
        self.save_rows = Download("rows.csv", status, self._all_rows)
        self._links = parts.row(
            widgets.Label("Save"),
            Download("summary.csv", status, lambda: self._shown().to_csv()),
            Download("summary.json", status, lambda: self._shown().to_json()),
            Download("report.html", status, lambda: self._shown().to_html()),
        )
        choice = parts.explained(
            self.choice, "Rows that belong at all to its filter, numbered from 1 as in the table."
        )
        self._details = [
            widgets.HTML(_HOW_TO_READ).add_class("dm-help"),
            self._links,
            parts.fields(choice),
            self.rows,
            parts.row(widgets.Label("Save them all as"), self.save_rows),
        ]
        super().__init__([self.sentences])
        parts.on_change(self.choice, status, lambda _: self._show_rows())

    def show(self, summary: Summary) -> None:
        """Replace what is shown."""
        self.choice.options = []
        self.summary = summary
        items = "".join(
            f"<li><b>{page_text(statement.text)}</b><br>"
            f"{'<br>'.join(map(page_text, summary.details(statement)))}</li>"
            for statement in summary
        )
        notes = [f"<div>{page_text(note)}</div>" for note in (*summary.notes, summary.effort)]
        warning = f'<b class="dm-error">{notes.pop(0)}</b>' if summary.stopped else ""
        title = f"<h3>{page_text(summary.title)}</h3>"
        self.sentences.value = f"{title}{warning}<ol>{items}</ol>{''.join(notes)}"
        self.choice.options = [(f"sentence {at + 1}", at) for at in range(len(summary))]
        self.choice.value = 0 if summary else None
        self.children = [self.sentences, *(self._details if summary else [self._links])]

    def _show_rows(self) -> None:
        self.rows.value = ""
        if self.choice.value is not None:
            caption, cells = self._shown().examples(self.choice.value, _ROWS_SHOWN)
            self.rows.value = f"<div>{page_text(caption)}</div>{parts.grid(cells)}"

    def _shown(self) -> Summary:
        assert self.summary is not None, "The links appear only with a summary."
        return self.summary

    def _all_rows(self) -> bytes:
        rows = self._shown().numbered_rows(self.choice.value)
        return to_csv(rows.reset_index(allow_duplicates=True))
