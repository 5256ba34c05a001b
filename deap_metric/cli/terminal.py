"""Printing. Results go to standard output, and everything else to standard error."""

import re

import click

# Control codes move the cursor or retitle the window, and direction marks reorder what follows.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """Spell out the characters that a terminal would obey rather than show."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def show(text: object = "") -> None:
    """Print a result."""
    click.echo(printable(text))


def note(*lines: object) -> None:
    """Tell the user something on standard error, unless they asked for ``--quiet``."""
    if not click.get_current_context().params.get("quiet"):
        for line in lines:
            click.echo(printable(line), err=True)
