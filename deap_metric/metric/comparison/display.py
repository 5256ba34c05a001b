"""A comparison as a table, for a terminal or a notebook."""

from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from deap_metric.metric.comparison.results import Comparison, MethodResult

HEADER = ("genome", "held-out accuracy", "vs Euclidean (95%)", "training fitness", "seconds")


def caption(comparison: "Comparison") -> str:
    """Say what the figures are."""
    spread = ", ± their standard deviation" if len(comparison.holdout.splits) > 1 else ""
    return f"{comparison.plan.k}-NN, in percent, on {comparison.holdout.description}{spread}"


def cells(comparison: "Comparison") -> list[tuple[str, ...]]:
    """Return the table's rows as text, to go under `HEADER`."""
    return [_row(name, result) for name, result in comparison.results.items()]


def as_text(comparison: "Comparison") -> str:
    """Return the caption, the aligned table and the notes."""
    rows = [HEADER, *cells(comparison)]
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["  ".join([name.ljust(first), *map(str.rjust, rest, others)]) for name, *rest in rows]
    return "\n".join([caption(comparison), *lines, *comparison.notes])


def as_html(comparison: "Comparison") -> str:
    """Return the same as an HTML table."""
    head = "".join(_element("th", name) for name in HEADER)
    body = "".join(
        f"<tr>{_element('th', name)}{''.join(_element('td', cell) for cell in rest)}</tr>"
        for name, *rest in cells(comparison)
    )
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    notes = "".join(_element("p", note) for note in comparison.notes)
    return _element("p", caption(comparison)) + table + notes


def _row(name: str, result: "MethodResult") -> tuple[str, ...]:
    spread = "" if result.spread is None else f" ± {100 * result.spread:4.1f}"
    low, high = result.difference_interval
    difference = f"{100 * result.difference:+z.1f} ({100 * low:+z.1f} to {100 * high:+z.1f})"
    return (
        name,
        f"{100 * result.accuracy:.1f}{spread}",
        "" if name == "identity" else difference,
        f"{100 * result.training_fitness:.1f}",
        f"{result.seconds:.2f}",
    )


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text)}</{tag}>"
