"""What the workbench knows, with no widgets: a table, and its fuzzy model as edited so far.

Two rules keep a user's work. Every edit goes into one value, `Edits`, so it can be undone. And text
that cannot be read is kept as typed, and blocks a search until it is put right, so a search always
runs on what is on screen.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from deap_metric.errors import InputError, located
from deap_metric.summaries.options import Options
from deap_metric.summaries.vocabulary.columns import holds_numbers
from deap_metric.summaries.vocabulary.files import read_vocabulary
from deap_metric.summaries.vocabulary.memberships import FuzzyTable
from deap_metric.summaries.vocabulary.model import QUANTIFIERS, Quantifier, Variable, Vocabulary
from deap_metric.summaries.vocabulary.terms import Term, category_name
from deap_metric.wording import listed, quoted

# A name may hold "=" itself, so the one that counts is before a shape and its bracket.
_DEFINITION = re.compile(r"\s*(.*?)\s*=\s*(\w+\s*\(.*\))\s*(rows)?\s*")


class Mistake(NamedTuple):
    """Text that could not be read, and why."""

    text: str
    reason: str


@dataclass(frozen=True)
class Edits:
    """All that the user has done to the fuzzy model.

    Attributes
    ----------
    vocabulary : Vocabulary
        Only the terms that were typed or loaded, for this table or any other.
    terms : int
        How many terms the other columns get.
    mistakes : dict
        By column, and under None for the quantifiers.
    """

    vocabulary: Vocabulary
    terms: int = Options.terms
    mistakes: dict[str | None, Mistake] = field(default_factory=dict)


class Session:
    """A table and the edits of its fuzzy model.

    Attributes
    ----------
    frame : pandas.DataFrame
    source : str
        The table's name.
    columns : list of str
        Those that sentences can use.
    left_out : dict of str to str
        Why each other column cannot be used.
    table : FuzzyTable
        The frame under the edits.
    """

    def __init__(self, frame: pd.DataFrame, source: str, vocabulary: Vocabulary) -> None:
        self.edits = Edits(vocabulary)
        self._earlier: list[Edits] = []
        self.use(frame, source)

    def use(self, frame: pd.DataFrame, source: str, categorical: Sequence[str] = ()) -> None:
        """Take another table. The edits stay, and serve whichever of its columns they suit."""
        plain = FuzzyTable(frame, Options(categorical=categorical))
        self.columns, self.left_out = plain.describable()
        self.frame, self.source, self._plain = plain.frame, source, plain
        self._adopt(self.edits)

    @property
    def vocabulary(self) -> Vocabulary:
        """The terms of every column that can be described, with the quantifiers and operators."""
        return self.table.vocabulary_for(self.columns)

    @property
    def unsuited(self) -> list[str]:
        """The columns whose edited terms are for other values than this table has."""
        edited, used = self.edits.vocabulary.variables, self.table.vocabulary.variables
        return [name for name in self.columns if name in edited and name not in used]

    @property
    def can_undo(self) -> bool:
        """Whether there is an edit to take back."""
        return bool(self._earlier)

    def text(self, column: str | None) -> str:
        """Return a column's terms, or for None the quantifiers, as the user edits them."""
        if column in self.edits.mistakes:
            return self.edits.mistakes[column].text
        if column is not None:
            return _format(self.table.column(column).variable)
        return "\n".join(
            f"{name} = {one.term} rows" if one.absolute else f"{name} = {one.term}"
            for name, one in self.edits.vocabulary.quantifiers.items()
        )

    def type_quantifiers(self, text: str) -> None:
        """Take the quantifiers as they are typed."""
        self._type(None, text, lambda: {"quantifiers": _read_quantifiers(text)})

    def type_terms(self, column: str, text: str, like: str | None = None) -> None:
        """Take a column's terms as they are typed, with its own range or that of type `like`."""

        def read() -> dict[str, Any]:
            variables = self.edits.vocabulary.variables
            earlier = variables[like] if like else self.table.column(column).variable
            variable = Variable({name: term for name, term, _ in _lines(text)}, earlier.domain)
            if reason := self._misfit(column, variable):
                raise InputError(reason)
            return {"variables": variables | {column: variable}}

        self._type(column, text, read)

    def copy_terms(self, column: str, name: str) -> None:
        """Give a column the terms of another, or of a file's type."""
        self.type_terms(column, _format(self.edits.vocabulary.variables[name]), like=name)

    def set_term_count(self, count: int) -> None:
        """Choose how many terms the columns without edits get."""
        self._record(replace(self.edits, terms=count))

    def set_operators(self, **norms: Any) -> None:
        """Choose `t_norm` or `s_norm`."""
        self._record(replace(self.edits, vocabulary=replace(self.edits.vocabulary, **norms)))

    def reset(self, column: str | None) -> None:
        """Give a column its default terms back, or for None restore the default quantifiers."""
        variables = dict(self.edits.vocabulary.variables)
        variables.pop(column, None)  # type: ignore[arg-type]
        quantifiers = QUANTIFIERS.copy() if column is None else self.edits.vocabulary.quantifiers
        self._correct(column, variables=variables, quantifiers=quantifiers)

    def load(self, path: Path) -> list[str]:
        """Add a vocabulary file to the edits, and return sentences that say what changed."""
        old = self.edits.vocabulary
        new = read_vocabulary(path, base=replace(old, skipped={}))
        changed = [name for name, one in new.variables.items() if one != old.variables.get(name)]
        retyped = [*changed, None] if new.quantifiers != old.quantifiers else changed
        mistakes = {key: one for key, one in self.edits.mistakes.items() if key not in retyped}
        self._record(replace(self.edits, vocabulary=new, mistakes=mistakes))
        used = self.table.vocabulary.variables
        news = []
        if columns := [name for name in changed if name in used]:
            news.append(f"It gives new terms to {listed(columns)}.")
        if types := [name for name in changed if name not in used]:
            news.append(
                f'It adds {listed(types)} under "Copy terms of", for you to give to columns.'
            )
        if None in retyped:
            news.append(f"The quantifiers are now {listed(new.quantifiers)}.")
        for name, key in {
            '"And"': "t_norm",
            '"Or"': "s_norm",
            "The threshold": "threshold",
        }.items():
            if getattr(new, key) != getattr(old, key):
                news.append(f"{name} changed from {getattr(old, key)} to {getattr(new, key)}.")
        return [*(news or ["It changes nothing."]), *new.skipped.values()]

    def undo(self) -> None:
        """Take back the latest edit, reset or file."""
        if self._earlier:
            self._adopt(self._earlier.pop())

    def check(self) -> None:
        """Raise `InputError` if any text that bears on this table could not be read."""
        for column, (_, reason) in self.edits.mistakes.items():
            if column is None or column in self.columns:
                what = "The quantifiers" if column is None else f"The terms of {quoted(column)}"
                raise InputError(f"{what} cannot be used. {reason}")

    def search_options(self, restricted: bool) -> dict[str, Any]:
        """Return the arguments of `summarize` that stand for this table and its model.

        A search of `restricted` rows would make other default terms than those on screen.
        """
        self.check()
        vocabulary = self.table.vocabulary
        if restricted:
            # Categories mean the same in any rows, and terms would keep a column of subjects in.
            columns = map(self.table.column, self.columns)
            numeric = (not column.variable.is_categorical for column in columns)
            vocabulary = self.table.vocabulary_for(compress(self.columns, numeric))
        return {
            "frame": self.frame,
            "source": self.source,
            "categorical": self._plain.options.categorical,
            "terms": self.edits.terms,
            "vocabulary": vocabulary,
        }

    def _type(self, column: str | None, text: str, read: Callable[[], dict[str, Any]]) -> None:
        try:
            self._correct(column, **read())
        except InputError as error:
            mistakes = self.edits.mistakes | {column: Mistake(text, str(error))}
            self._record(replace(self.edits, mistakes=mistakes))

    def _correct(self, column: str | None, **changes: Any) -> None:
        mistakes = {key: one for key, one in self.edits.mistakes.items() if key != column}
        self._record(
            replace(
                self.edits, vocabulary=replace(self.edits.vocabulary, **changes), mistakes=mistakes
            )
        )

    def _record(self, edits: Edits) -> None:
        if edits != self.edits:
            self._earlier.append(self.edits)
        self._adopt(edits)

    def _adopt(self, edits: Edits) -> None:
        suited = {
            name: variable
            for name, variable in edits.vocabulary.variables.items()
            if name in self.columns and not self._misfit(name, variable)
        }
        vocabulary = replace(edits.vocabulary, variables=suited)
        options = replace(self._plain.options, vocabulary=vocabulary, terms=edits.terms)
        self.edits, self.table = edits, FuzzyTable(self.frame, options)

    def _misfit(self, column: str, variable: Variable) -> str | None:
        """Say why a variable cannot describe a column, if it cannot."""
        cells = self._plain.series(column)
        if not variable.is_categorical:
            if holds_numbers(cells):
                return None
            return 'This column holds text, so its terms are like red = category("red").'
        values = list(map(category_name, cells.dropna().unique()))
        if any(term(values).any() for term in variable.terms.values()):
            return None
        return f"The column has none of these categories. It holds {listed(values)}."


def _format(variable: Variable) -> str:
    return "\n".join(f"{name} = {term}" for name, term in variable.terms.items())


def _lines(text: str) -> Iterator[tuple[str, Term, bool]]:
    """Yield each line's name and shape, and whether it ends in "rows"."""
    names = set()
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip():
            continue
        with located(f"Line {number}: "):
            if not (match := _DEFINITION.fullmatch(line)):
                raise InputError("write a name, = and a shape, like low = falling(10, 20).")
            name, shape, rows = match.groups()
            if not name:
                raise InputError("there is no name before =. Give one, such as low.")
            if name in names:
                raise InputError(f"{quoted(name)} is defined twice. Rename or remove one.")
            term = Term.parse(shape)
        names.add(name)
        yield name, term, bool(rows)
    if not names:
        raise InputError("Nothing is defined. Type a line, or press the reset button.")


def _read_quantifiers(text: str) -> dict[str, Quantifier]:
    quantifiers = {name: Quantifier(term, absolute) for name, term, absolute in _lines(text)}
    for name, quantifier in quantifiers.items():
        shares = np.union1d(np.linspace(0, 1, 101), np.clip(quantifier.term.parameters, 0, 1))
        degrees = quantifier.term(shares)
        if not quantifier.absolute and (degrees.max() < 0.5 or degrees.min() > 0.5):
            extent = "no" if degrees.max() < 0.5 else "every"
            raise InputError(
                f"{quoted(name)} would be true of {extent} share. Shares run from 0 to 1, so write "
                '60% as 0.6. For a count, end the line with "rows".'
            )
    return quantifiers
