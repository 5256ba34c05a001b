"""Tables of text as Markdown and as LaTeX, in which users' text never becomes markup."""

import re
from collections.abc import Callable

import pandas as pd

from deap_metric.wording import printable

# An underscore inside a word is no emphasis, and names are easier to read without its backslash.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "#$%&_{}"}
    # At the start of a row, these would be read as an argument of the last row's line break.
    | {char: f"{{{char}}}" for char in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "±": r"$\pm$",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
    }
)


def to_markdown(table: pd.DataFrame, bold: pd.DataFrame | None = None) -> str:
    """Return a table with its index as the first column. `bold` is a mask of its cells."""
    header, *rows = _cells(table, bold, lambda text: _MARKDOWN.sub(r"\\\g<0>", text), "**{}**")
    rule = ["---", *["---:"] * table.shape[1]]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def to_latex(table: pd.DataFrame, bold: pd.DataFrame | None = None) -> str:
    """Return what `to_markdown` does as a ``tabular``, which needs the booktabs package."""
    cells = _cells(table, bold, lambda text: text.translate(_LATEX), r"\textbf{{{}}}")
    header, *rows = (" & ".join(row) + r" \\" for row in cells)
    begin = rf"\begin{{tabular}}{{l{'r' * table.shape[1]}}}"
    lines = [begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def _cells(
    table: pd.DataFrame, bold: pd.DataFrame | None, escape: Callable[[str], str], emphasis: str
) -> list[list[str]]:
    def text(value: object) -> str:
        return escape(" ".join(printable(value).split()))

    body = table.map(text)
    if bold is not None:
        body = body.mask(bold, body.map(emphasis.format))
    header = [text(table.index.name or ""), *map(text, table.columns)]
    return [header, *([text(name), *cells] for name, *cells in body.itertuples(name=None))]
