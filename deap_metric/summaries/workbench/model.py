"""The tab that edits the fuzzy model."""

from dataclasses import replace
from pathlib import Path

import ipywidgets as widgets
import pandas as pd

from deap_metric.errors import InputError
from deap_metric.reporting.pages import inline_figure
from deap_metric.summaries.options import MOST_TERMS, Options
from deap_metric.summaries.results import plot
from deap_metric.summaries.vocabulary.files import format_toml, read_vocabulary
from deap_metric.summaries.vocabulary.memberships import FuzzyTable
from deap_metric.summaries.vocabulary.model import Quantifier, Variable, Vocabulary
from deap_metric.summaries.vocabulary.terms import S_NORMS, T_NORMS, Term
from deap_metric.summaries.workbench import parts
from deap_metric.summaries.workbench.parts import LABELLED

_ABSOLUTE = " rows"


class ModelTab(widgets.VBox):
    """Operators, quantifiers, and each column's terms.

    Terms that the user has loaded or edited are kept when the table changes.
    """

    def __init__(self, status: parts.Status, vocabulary: Vocabulary) -> None:
        self._status, self._own, self._frame = status, vocabulary, pd.DataFrame()
        self._columns: list[str] = []
        text = {**LABELLED, "layout": {"width": "40em"}, "rows": 5}
        self.t_norm = widgets.Dropdown(description="And", options=list(T_NORMS), **LABELLED)
        self.s_norm = widgets.Dropdown(description="Or", options=list(S_NORMS), **LABELLED)
        self.count = widgets.IntSlider(Options.terms, 2, MOST_TERMS, **LABELLED)
        self.count.description, self.count.continuous_update = "Default terms", False
        self.column = widgets.Dropdown(description="Column", **LABELLED)
        self.type = widgets.Dropdown(description="Copy terms of", **LABELLED)
        self.terms = widgets.Textarea(description="Terms", **text)
        self.quantifiers = widgets.Textarea(description="Quantifiers", **text)
        self.apply = parts.button("Apply", status, self._apply, button_style="primary")
        self.upload = parts.uploader("Load TOML or .xfl", status, self._load)
        self._plot, self._link = widgets.HTML(), widgets.HTML()
        hint = widgets.HTML(
            "One a line, such as <code>low = falling(10, 20)</code>. A quantifier over counts ends "
            "in rows: <code>about 5 = triangle(3, 5, 7) rows</code>."
        )
        choices = [self.t_norm, self.s_norm, self.count, self.column, self.type]
        editors = [self.terms, self.quantifiers, hint, self.apply, self._plot]
        super().__init__([widgets.HBox([self.upload, self._link]), *choices, *editors])
        self._show_model()
        parts.on_change(self.column, status, lambda _: self._show_column())
        parts.on_change(self.count, status, lambda _: self._show_column())
        parts.on_change(self.type, status, self._copy_terms)
        parts.on_change(self.t_norm, status, lambda name: self._change(t_norm=name))
        parts.on_change(self.s_norm, status, lambda name: self._change(s_norm=name))

    @property
    def vocabulary(self) -> Vocabulary:
        """The model as applied, with terms for every column that can be described."""
        return self._table().vocabulary(self._columns)

    def set_frame(self, frame: pd.DataFrame, columns: list[str]) -> None:
        """Show the terms of another table's columns."""
        self._frame, self._columns = frame, columns
        self.column.options = columns
        self.column.value = next(iter(columns), None)
        self._show_column()

    def _table(self) -> FuzzyTable:
        used = {name: kept for name, kept in self._own.variables.items() if name in self._columns}
        words = replace(self._own, variables=used)
        return FuzzyTable(self._frame, Options(vocabulary=words, terms=self.count.value))

    def _change(self, **changes: object) -> None:
        self._own = replace(self._own, **changes)  # type: ignore[arg-type]
        self._offer_download()

    def _load(self, path: Path) -> None:
        self._own = read_vocabulary(path)
        self._show_model()
        self._show_column()
        self._status.say(f'Loaded {path.name}. "Copy terms of" gives a column one of its types.')

    def _copy_terms(self, name: str | None) -> None:
        if name is not None:
            self.terms.value = _format(self._own.variables[name].terms)

    def _apply(self) -> None:
        quantifiers = {
            label: Quantifier(Term.parse(text.removesuffix(_ABSOLUTE)), text.endswith(_ABSOLUTE))
            for label, text in _lines(self.quantifiers.value).items()
        }
        name, variables = self.column.value, dict(self._own.variables)
        terms = {label: Term.parse(text) for label, text in _lines(self.terms.value).items()}
        source = variables.get(self.type.value or name)
        variables[name] = Variable(terms, source.domain if source else None)
        # Reading the column proves that the terms suit it, before anything is kept.
        FuzzyTable(self._frame, Options(vocabulary=Vocabulary(variables))).column(name)
        self._own = replace(self._own, variables=variables, quantifiers=quantifiers)
        self._show_model()
        self._show_column()
        self._status.say(f"Applied the quantifiers, and the terms of {name}.")

    def _show_model(self) -> None:
        own = self._own
        self.t_norm.value, self.s_norm.value = own.t_norm, own.s_norm
        self.type.options = [("", None), *((name, name) for name in own.variables)]
        self.quantifiers.value = "\n".join(
            f"{label} = {quantifier.term}{_ABSOLUTE * quantifier.absolute}"
            for label, quantifier in own.quantifiers.items()
        )

    def _show_column(self) -> None:
        self.type.value = None
        if (name := self.column.value) is None:
            return
        table = self._table()
        self.terms.value = _format(table.column(name).variable.terms)
        self._plot.value = inline_figure(plot.terms_figure(table, name), f"The terms of {name}")
        self._offer_download()

    def _offer_download(self) -> None:
        self._link.value = f"Save {parts.download('vocabulary.toml', format_toml(self.vocabulary))}"


def _format(terms: dict[str, Term]) -> str:
    return "\n".join(f"{label} = {term}" for label, term in terms.items())


def _lines(text: str) -> dict[str, str]:
    definitions = {}
    for number, line in enumerate(text.splitlines(), 1):
        # The spaces count, since a category's name may hold a bare "=".
        label, sign, definition = line.partition(" = ")
        if sign:
            definitions[label.strip()] = definition.strip()
        elif line.strip():
            raise InputError(f'Line {number} lacks " = ". Write it like low = falling(10, 20).')
    return definitions
