"""What a search or a query returns: statements, with their measures and their rows."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from deap import tools

from deap_metric.errors import InputError
from deap_metric.io.export import to_csv
from deap_metric.storage import StrPath, write_atomic
from deap_metric.summaries.results.statements import FIELDS, Statement, percent
from deap_metric.summaries.vocabulary.memberships import FuzzyTable
from deap_metric.summaries.vocabulary.model import Vocabulary
from deap_metric.wording import counted

FORMAT, VERSION = "deap-metric summary", 1

_MOST_PLOTS, _MOST_DETAILED, _EXAMPLE_ROWS = 16, 50, 8


@dataclass(frozen=True, repr=False)
class Summary:
    """A sequence of `Statement`, best first. Printed, it reads as English.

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
    """

    statements: list[Statement]
    table: FuzzyTable
    columns: list[str]
    method: str
    scored: int
    possible: int
    notes: list[str] = field(default_factory=list)
    goodness: float | None = None
    diversity: float | None = None
    fitness: float | None = None
    logbook: tools.Logbook | None = None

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
    def vocabulary(self) -> Vocabulary:
        """The terms, quantifiers and operators that were used, ready to edit or save."""
        return self.table.vocabulary(self.columns)

    @property
    def effort(self) -> str:
        """A line that says how many sentences were scored."""
        how = "" if self.method == "query" else f" by {self.method} search"
        return f"Scored {self.scored:,} of {counted(self.possible, 'possible sentence')}{how}."

    def details(self, statement: Statement) -> list[str]:
        """Return the lines that go under a sentence: its figures, ranges and look-alikes."""
        m = statement.measures
        figures = (
            f"{percent(m.share)} of {counted(round(m.rows), 'row')}, against "
            f"{percent(m.base_rate)} of all rows. Truth {m.truth:.2f}."
        )
        if m.truth < 0.5:
            figures = f"Not true: {figures}"
        if self.method == "query":
            figures += (
                f" T2 {m.imprecision:.2f}, T3 {m.covering:.2f}, T4 {m.appropriateness:.2f}, "
                f"T5 {m.length:.2f}, total {m.total:.2f}."
            )
        elif statement.p_value is None:
            figures += " Not confirmed."
        ranges = "; ".join(f"{term}: {values}" for term, values in statement.ranges.items())
        alike = statement.alike and f"Much the same rows have {', '.join(statement.alike)}."
        return [line for line in (figures, ranges, alike) if line]

    def rows(self, position: int, limit: int | None = None) -> pd.DataFrame:
        """Return the table's rows behind ``summary[position]``, the clearest examples first.

        Two columns are added: ``in_filter`` and ``in_summarizer``, the row's memberships.
        `limit` keeps only that many rows.
        """
        if not -len(self) <= position < len(self):
            raise InputError(f"No such sentence: the summary has {counted(len(self), 'sentence')}.")
        statement, table = self[position], self.table
        degrees = {
            "in_filter": table.membership(statement.filter),
            "in_summarizer": table.membership(statement.summarizer),
        }
        chosen = table.known(statement.summarizer)
        chosen &= table.membership(statement.filter, trimmed=True) > 0
        order = pd.DataFrame(degrees)[chosen].sort_values(list(degrees), ascending=False).index
        rows = table.frame.iloc[order[:limit]].copy()
        for name, degree in degrees.items():
            rows.insert(rows.shape[1], name, degree[order[:limit]], allow_duplicates=True)
        return rows

    def to_frame(self) -> pd.DataFrame:
        """Return one row a sentence. ``filter`` and ``summarizer`` are dicts of column to term."""
        return pd.DataFrame([statement.to_dict() for statement in self], columns=FIELDS)

    def to_dict(self) -> dict[str, Any]:
        """Return the whole summary as JSON values."""
        names = ("method", "scored", "possible", "goodness", "diversity", "fitness", "notes")
        return {
            "format": FORMAT,
            "version": VERSION,
            "rows": len(self.table),
            **{name: getattr(self, name) for name in names},
            "sentences": [statement.to_dict() for statement in self],
        }

    def to_csv(self) -> bytes:
        """Return `to_frame` as a CSV file for spreadsheets, with its dicts and lists as JSON."""
        frame = self.to_frame()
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
            title="Linguistic summary",
            summary=self,
            percent=percent,
            examples=[self.rows(at, _EXAMPLE_ROWS).rename(columns=str) for at in range(len(shown))],
            shares=plot.shares_figure(shown) if 0 < len(self) <= _MOST_DETAILED else None,
            terms={name: plot.terms_figure(self.table, name) for name in columns[:_MOST_PLOTS]},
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
