"""Printing. Results go to standard output, and everything else to standard error."""

import click

from deap_metric.wording import printable


def show(text: object = "") -> None:
    """Print a result."""
    click.echo(printable(text))


def note(*lines: object) -> None:
    """Tell the user something on standard error, unless they asked for ``--quiet``."""
    if not click.get_current_context().params.get("quiet"):
        for line in lines:
            click.echo(printable(line), err=True)
