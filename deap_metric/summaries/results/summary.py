"""What a search or a query returns: statements, with their measures and their rows."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from deap import tools

from deap_metric.errors import InputError
from deap_metric.io.export import to_csv
from deap_metric.storage import StrPath, write_atomic
from deap_metric.summaries.results.measures import holds
from deap_metric.summaries.results.phrasing import Phrasing
from deap_metric.summaries.results.statements import FIELDS, Statement
from deap_metric.summaries.vocabulary.memberships import FuzzyTable
from deap_metric.summaries.vocabulary.model import Vocabulary
from deap_metric.wording import counted

FORMAT, VERSION = "deap-metric summary", 2

_QUERY_MEASURES = ("imprecision", "covering", "appropriateness", "length", "total")
_MOST_PLOTS, _MOST_DETAILED, _EXAMPLE_ROWS = 16, 50, 8


@dataclass(frozen=True, repr=False)
class Summary:
    """A sequence of `Statement`, best first. Printed, it reads as sentences.

    Attributes
    ----------
    statements : list of Statement
    method : str
        "exhaustive", "hybrid", "plain" or "query".
    scored, possible : int
        How many sentences were scored, and how many there are.
    notes : list of str
        What was left out, and what the reader should know.
    goodness, diversity, fitness : float or None
        The search's scores of the whole summary.
    logbook : deap.tools.Logbook or None
        The course of a genetic search.
    stopped : bool
        Whether the user stopped the search before its end.
    """

    statements: list[Statement]
    phrasing: Phrasing
    columns: list[str]
    method: str
    scored: int
    possible: int
    notes: list[str] = field(default_factory=list)
    goodness: float | None = None
    diversity: float | None = None
    fitness: float | None = None
    logbook: tools.Logbook | None = None
    stopped: bool = False

    def __len__(self) -> int:
        return len(self.statements)

    def __iter__(self) -> Iterator[Statement]:
        return iter(self.statements)

    def __getitem__(self, position: int) -> Statement:
        return self.statements[position]

    def __repr__(self) -> str:
        sentences = [
            "\n    ".join([f"{number:2}. {statement.text}", *self.details(statement)])
            for number, statement in enumerate(self, 1)
        ]
        paragraphs = sentences, [*self.notes, self.effort]
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)

    @property
    def table(self) -> FuzzyTable:
        """The rows that are described, with their terms."""
        return self.phrasing.table

    @property
    def title(self) -> str:
        """A heading that names the table, if its name is known."""
        source = self.table.options.source
        return self.phrasing.say("title_of" if source else "title", source=source)

    @property
    def vocabulary(self) -> Vocabulary:
        """The terms, quantifiers and operators that were used, ready to edit or save."""
        return self.table.vocabulary_for(self.columns)

    @property
    def effort(self) -> str:
        """A line that says how many sentences were scored."""
        key = "query_effort" if self.method == "query" else "effort"
        method = self.phrasing.language.word(self.method)
        return self.phrasing.say(key, scored=self.scored, possible=self.possible, method=method)

    def details(self, statement: Statement) -> list[str]:
        """Return the lines that go under a sentence: its figures, ranges and look-alikes."""
        say, language = self.phrasing.say, self.phrasing.language
        figures = [self.phrasing.figures(statement.measures)]
        if self.method == "query":
            values = {name: getattr(statement.measures, name) for name in _QUERY_MEASURES}
            texts = {name: language.number(f"{value:.2f}") for name, value in values.items()}
            figures.append(say("measures", **texts))
        elif statement.p_value is None:
            figures.append(say("unconfirmed"))
        lines = [" ".join(figures)]
        if statement.ranges:
            lines.append("; ".join(f"{term}: {span}" for term, span in statement.ranges.items()))
        if statement.alike:
            lines.append(say("alike", filters=language.join(list(statement.alike))))
        return lines

    def rows(self, position: int, limit: int | None = None) -> pd.DataFrame:
        """Return the rows that belong at all to the filter of ``summary[position]``.

        The most typical come first: those within the filter's ranges, and of these the ones that
        are the summarizer, or under a quantifier such as "few" the ones that are not.

        Columns are added for any usual value, then ``in_ranges``, which sums to the plain count,
        and the memberships ``in_filter`` and ``in_summarizer``. `limit` keeps only so many rows.
        """
        return self._rows(position, self._behind(position)[:limit])

    def numbered_rows(self, position: int, limit: int | None = None) -> pd.DataFrame:
        """Return `rows` with an index that numbers them as in the whole table, from 1."""
        chosen = self._behind(position)[:limit]
        numbers = pd.Index(self.table.positions[chosen] + 1, name="row")
        return self._rows(position, chosen).set_axis(numbers)

    def examples(self, position: int, limit: int) -> tuple[str, pd.DataFrame]:
        """Return a caption such as "Typical rows: 10 of 281", and those rows as text to show."""
        phrasing, table, chosen = self.phrasing, self.table, self._behind(position)
        shown = chosen[:limit]
        cells = {phrasing.say("row"): table.positions[shown] + 1}
        for name in dict.fromkeys(table.given + self[position].columns):
            heading = phrasing.heading(name)
            cells[heading] = table.series(name).iloc[shown].to_numpy(object)
            if (usual := table.column(name).usual) is not None:
                cells[phrasing.say("usual_column", column=heading)] = _significant(usual[shown])

        def text(cell: object) -> str:
            if isinstance(cell, float):
                return "" if np.isnan(cell) else phrasing.language.number(f"{cell:.12g}")
            return str(cell)

        caption = phrasing.say("examples", shown=len(shown), rows=len(chosen))
        return caption, pd.DataFrame(cells, dtype=object).map(text)

    def _behind(self, position: int) -> np.ndarray:
        """Return the positions in `table` of a sentence's rows, the most typical first."""
        if not -len(self) <= position < len(self):
            raise InputError(f"No such sentence: the summary has {counted(len(self), 'sentence')}.")
        statement, table = self[position], self.table
        chosen = np.flatnonzero(table.known(statement.summarizer) & holds(table, statement.filter))
        outcome = table.membership(statement.summarizer)[chosen]
        typical = (
            1 - outcome if table.vocabulary.quantifiers[statement.quantifier].denies else outcome
        )
        in_ranges = table.membership(statement.filter, "plain")[chosen]
        fit = table.membership(statement.filter)[chosen] * (1 + typical)
        return chosen[np.lexsort([-fit, typical <= 0.5, ~in_ranges])]

    def _rows(self, position: int, chosen: np.ndarray) -> pd.DataFrame:
        statement, table = self[position], self.table
        usual = {f"usual_{name}": table.column(name).usual for name in statement.columns}
        added = usual | {
            "in_ranges": table.membership(statement.filter, "plain"),
            "in_filter": table.membership(statement.filter),
            "in_summarizer": table.membership(statement.summarizer),
        }
        rows = table.frame.iloc[chosen].copy()
        for name, values in added.items():
            if values is not None:
                rows.insert(rows.shape[1], name, values[chosen], allow_duplicates=True)
        return rows

    def to_frame(self) -> pd.DataFrame:
        """Return one row a sentence. ``filter`` and ``summarizer`` are dicts of column to term."""
        return pd.DataFrame([statement.to_dict() for statement in self], columns=FIELDS)

    def to_dict(self) -> dict[str, Any]:
        """Return the whole summary as JSON values."""
        names = ("method", "stopped", "scored", "possible", "goodness", "diversity", "fitness")
        table, phrasing = self.table, self.phrasing
        return {
            "format": FORMAT,
            "version": VERSION,
            "source": table.options.source,
            "rows": len(table),
            "where": phrasing.phrase(table.where) or None,
            "given": table.given,
            "language": phrasing.language.code,
            "rank_by": table.options.rank_by,
            **{name: getattr(self, name) for name in (*names, "notes")},
            "sentences": [statement.to_dict() for statement in self],
        }

    def to_csv(self) -> bytes:
        """Return `to_frame` as a CSV file for spreadsheets, with its dicts and lists as JSON."""
        frame = self.to_frame().assign(source=self.table.options.source, stopped=self.stopped)
        for name in ("filter", "summarizer", "ranges", "alike"):
            frame[name] = [json.dumps(cell, ensure_ascii=False) for cell in frame[name]]
        return to_csv(frame)

    def to_json(self) -> str:
        """Return `to_dict` as JSON text."""
        return json.dumps(self.to_dict(), indent=2) + "\n"

    def to_html(self) -> str:
        """Return a self-contained report, with plots."""
        # matplotlib is slow to import, and most summaries are only printed.
        from deap_metric.reporting.pages import render
        from deap_metric.summaries.results import plot

        shown = self.statements[:_MOST_DETAILED]
        columns = list(dict.fromkeys(name for statement in shown for name in statement.columns))
        return render(
            "summaries/results/report.html",
            title=self.title,
            lang=self.phrasing.language.code,
            summary=self,
            language=self.phrasing.language,
            examples=[self.examples(at, _EXAMPLE_ROWS) for at in range(len(shown))],
            shares=plot.shares_figure(shown, self.phrasing)
            if len(shown) == len(self) > 0
            else None,
            terms={
                self.phrasing.label(name).name: plot.terms_figure(self.phrasing, name)
                for name in columns[:_MOST_PLOTS]
                if self.table.column(name).usual is None
            },
        )

    def save(self, path: StrPath) -> None:
        """Write the summary to a .csv, .json or .html file.

        The page holds some of the table's rows, so at first only its owner may read it.
        """
        writers = {".csv": self.to_csv, ".json": self.to_json, ".html": self.to_html}
        if (suffix := Path(path).suffix.lower()) not in writers:
            raise InputError(f"{path}: a summary is saved as .csv, .json or .html. Use one.")
        sources = [None] if suffix == ".html" else []
        write_atomic(path, writers[suffix](), sources)  # type: ignore[arg-type]


def _significant(values: np.ndarray) -> list[float]:
    """Round fitted values to the four digits that a reader can use."""
    return [float(f"{value:.4g}") for value in values]
