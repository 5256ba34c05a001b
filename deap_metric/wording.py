"""Users' text and counts, as they appear in messages."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_LONGEST_QUOTE = 60
_LONGEST_LIST = 5
# Control codes move the cursor or retitle the window, and direction marks reorder what follows.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """Spell out the characters that a terminal or a browser would obey rather than show."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def quoted(value: object) -> str:
    """Quote a cell or a name, shortened, with anything that could steer a terminal escaped."""
    text = str(value)
    text = text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."
    return '"' + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text) + '"'


def listed(values: Iterable[object]) -> str:
    """Quote the first few values and count the rest."""
    every = list(values)
    shown = ", ".join(map(quoted, every[:_LONGEST_LIST]))
    hidden = len(every) - _LONGEST_LIST
    return f"{shown} and {hidden:,} more" if hidden > 0 else shown


def suggestion(name: str, choices: Iterable[str]) -> str:
    """Ask whether the choice nearest to `name` was meant, or return "" if none is near."""
    near = get_close_matches(name, list(choices), n=1)
    return f"Did you mean {quoted(near[0])}?" if near else ""


def counted(count: int, noun: str) -> str:
    """Put a count before a noun: ``1 row``, ``1,200 rows``, ``3 classes``."""
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"
