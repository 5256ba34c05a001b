"""The tab that shows a summary."""

from html import escape

import ipywidgets as widgets

from deap_metric.summaries.results.summary import Summary
from deap_metric.summaries.workbench import parts

_ROWS_SHOWN = 10


class ResultsTab(widgets.VBox):
    """The sentences, the rows behind any of them, and links that save them."""

    def __init__(self, status: parts.Status) -> None:
        self.summary: Summary | None = None
        self.sentences = widgets.HTML("No run has finished yet.")
        self.choice = widgets.Dropdown(description="Rows behind", **parts.LABELLED)
        self.rows, self._links = widgets.HTML(), widgets.HTML()
        super().__init__([self.sentences, self._links, self.choice, self.rows])
        parts.on_change(self.choice, status, self._show_rows)

    def show(self, summary: Summary) -> None:
        """Replace what is shown."""
        self.summary = summary
        items = "".join(
            f"<li><b>{escape(statement.text)}</b><br>"
            f"{'<br>'.join(map(escape, summary.details(statement)))}</li>"
            for statement in summary
        )
        notes = "<br>".join(map(escape, [*summary.notes, summary.effort]))
        self.sentences.value = f'<div style="line-height: 1.5"><ol>{items}</ol>{notes}</div>'
        files: dict[str, str | bytes] = {
            "summary.csv": summary.to_csv(),
            "summary.json": summary.to_json(),
            "report.html": summary.to_html(),
        }
        self._links.value = f"Save {', '.join(parts.download(*file) for file in files.items())}"
        self.choice.options = [(f"sentence {i + 1}", i) for i in range(len(summary))]
        self.choice.value = 0 if len(summary) else None
        self._show_rows(self.choice.value)

    def _show_rows(self, position: int | None) -> None:
        self.rows.value = ""
        if self.summary is not None and position is not None:
            rows = self.summary.rows(position, _ROWS_SHOWN).rename(columns=str)
            names = [*self.summary[position].columns, "in_filter", "in_summarizer"]
            self.rows.value = parts.grid(rows[names])
