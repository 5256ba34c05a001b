"""Printing. Results go to standard output, and everything else to standard error."""

import sys

import click

from deap_metric.wording import printable


def show(text: object = "") -> None:
    """Print a result."""
    click.echo(printable(text))


def shows_progress() -> bool:
    """Whether to draw progress bars, which would fill a log with their frames."""
    return not click.get_current_context().params.get("quiet") and sys.stderr.isatty()


def note(*lines: object) -> None:
    """Tell the user something on standard error, unless they asked for ``--quiet``."""
    if not click.get_current_context().params.get("quiet"):
        for line in lines:
            click.echo(printable(line), err=True)
