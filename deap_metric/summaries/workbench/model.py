"""The tab that edits the fuzzy model. It only shows a `Session`, and passes edits on to it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import ipywidgets as widgets

from deap_metric.reporting.pages import inline_figure, page_text
from deap_metric.summaries.options import MOST_TERMS
from deap_metric.summaries.results import plot
from deap_metric.summaries.results.phrasing import Phrasing
from deap_metric.summaries.vocabulary.files import format_toml
from deap_metric.summaries.vocabulary.terms import S_NORMS, SHAPES, T_NORMS
from deap_metric.summaries.workbench import files, parts
from deap_metric.summaries.workbench.parts import explained
from deap_metric.summaries.workbench.session import Session

_SHAPES = "".join(
    f"<li><code>{name}({shape.parameters})</code>: {shape.meaning}</li>"
    for name, shape in SHAPES.items()
)


class ModelTab(widgets.VBox):
    """Each column's terms, the quantifiers and the operators."""

    def __init__(self, status: parts.Status, session: Session) -> None:
        self._status, self._session, self._showing = status, session, False
        self.column = widgets.Dropdown(description="Column")
        self.type = widgets.Dropdown(description="Copy terms of")
        self.count = widgets.Dropdown(description="Default terms", options=range(2, MOST_TERMS + 1))
        self.terms, self.quantifiers = parts.text_box("Terms", 6), parts.text_box("Quantifiers", 6)
        self.t_norm = widgets.Dropdown(description="And", options=list(T_NORMS))
        self.s_norm = widgets.Dropdown(description="Or", options=list(S_NORMS))
        self.upload = files.Upload("Load TOML or .xfl", status, self._load)
        self.apply = parts.button("Apply", status, self._apply, button_style="primary")
        self.undo = self._button("Undo", session.undo, "Took back the latest change.")
        self.reset_terms = self._button(
            "Reset these terms", lambda: session.reset(self.column.value), "Reset the terms."
        )
        self.reset_quantifiers = self._button(
            "Reset the quantifiers", lambda: session.reset(None), "Reset the quantifiers."
        )
        self.terms_plot, self.quantifiers_plot = widgets.HTML(), widgets.HTML()
        super().__init__(self._layout())
        self.show()
        self._on_edit(self.column, lambda _: None)
        self._on_edit(self.terms, lambda text: session.type_terms(self.column.value, text))
        self._on_edit(self.type, lambda name: session.copy_terms(self.column.value, name))
        self._on_edit(self.quantifiers, session.type_quantifiers)
        self._on_edit(self.count, session.set_term_count)
        self._on_edit(self.t_norm, lambda name: session.set_operators(t_norm=name))
        self._on_edit(self.s_norm, lambda name: session.set_operators(s_norm=name))

    def show(self) -> None:
        """Make every control agree with the session."""
        session, vocabulary, column = (
            self._session,
            self._session.edits.vocabulary,
            self.column.value,
        )
        if column not in session.columns:
            column = next(iter(session.columns), None)
        self._showing = True  # These values are not the user's edits.
        try:
            self.column.options, self.column.value = session.columns, column
            self.type.options = [("", None), *((name, name) for name in vocabulary.variables)]
            self.type.value, self.count.value = None, session.edits.terms
            self.t_norm.value, self.s_norm.value = vocabulary.t_norm, vocabulary.s_norm
            self.terms.value = "" if column is None else session.text(column)
            self.quantifiers.value = session.text(None)
        finally:
            self._showing = False
        self.undo.disabled = not session.can_undo
        self.terms.disabled = self.type.disabled = self.reset_terms.disabled = column is None
        self.terms_plot.value = "" if column is None else self._picture(column)
        self.quantifiers_plot.value = self._picture(None)

    def _layout(self) -> list[Any]:
        save = files.Download("vocabulary.toml", self._status, self._saved)
        terms = explained(
            self.terms,
            "One a line, such as <code>low = falling(10, 20)</code>. What you type is kept when "
            "you leave the box, and is what a search uses."
            f"<details><summary>The shapes</summary><ul>{_SHAPES}</ul></details>",
        )
        quantifiers = explained(
            self.quantifiers,
            "Words for how many rows, as shapes over shares from 0 to 1. One over counts ends in "
            "rows: <code>about 5 = triangle(3, 5, 7) rows</code>.",
        )
        return [
            parts.row(self.upload, self.undo, parts.row(widgets.Label("Save"), save)),
            parts.fields(
                explained(self.column, "Whose terms are shown below."),
                explained(self.type, "Gives this column the terms of another, or a file's type."),
                explained(
                    self.count, "How many terms are made for each column you have not edited."
                ),
            ),
            parts.fields(
                widgets.VBox([terms, parts.row(self.apply, self.reset_terms)]), self.terms_plot
            ),
            parts.fields(
                widgets.VBox([quantifiers, parts.row(self.reset_quantifiers)]),
                self.quantifiers_plot,
            ),
            parts.fields(
                explained(self.t_norm, "How memberships join: the least, or a kind of product."),
                explained(self.s_norm, 'The greatest, or a kind of sum. For outcomes with "or".'),
            ),
        ]

    def _picture(self, column: str | None) -> str:
        """Return a plot of a column's terms or of the quantifiers, or why there is none."""
        session = self._session
        if mistake := session.edits.mistakes.get(column):
            return f'<div role="alert" class="dm-error">{page_text(mistake.reason)}</div>'
        if column is None:
            figure = plot.quantifiers_figure(session.edits.vocabulary.quantifiers)
            return str(inline_figure(figure, "The quantifiers"))
        figure = plot.terms_figure(Phrasing(session.table), column)
        whose = "Your own" if column in session.table.vocabulary.variables else "The default"
        caption = f'<div class="dm-help">{whose} terms, over the column\'s values in grey.</div>'
        return str(inline_figure(figure, f"The terms of {column}")) + caption

    def _on_edit(self, widget: Any, edit: Callable[[Any], None]) -> None:
        def take(value: Any) -> None:
            if not self._showing:
                edit(value)
                self.show()

        parts.on_change(widget, self._status, take)

    def _button(self, text: str, edit: Callable[[], None], report: str) -> widgets.Button:
        def press() -> None:
            edit()
            self.show()
            self._status.say(report)

        return parts.button(text, self._status, press)

    def _apply(self) -> None:
        # Leaving a box has already applied it, so only the verdict remains.
        self._session.check()
        self._status.say("Applied the quantifiers and the terms.")

    def _load(self, name: str, content: bytes) -> None:
        with files.on_disk(name, content) as path:
            news = self._session.load(path)
        self.show()
        self._status.say(" ".join([f"Loaded {name}.", *news, "Undo takes it back."]))

    def _saved(self) -> str:
        """Return this table's vocabulary as TOML, with the edits that serve other tables too."""
        self._session.check()
        vocabulary = self._session.vocabulary
        variables = self._session.edits.vocabulary.variables | vocabulary.variables
        return format_toml(replace(vocabulary, variables=variables))
