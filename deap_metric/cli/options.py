"""Options that any command can use."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from deap_metric import datasets

F = TypeVar("F", bound=Callable[..., Any])


def bundle(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """Join option decorators into one, which lists them in the order given."""

    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def valued(names: str, kind: Any, default: Any, text: str, metavar: str | None = None) -> Any:
    """Return an option that takes one value. `names` holds its flags, then any Python name."""
    return click.option(*names.split(), type=kind, default=default, help=text, metavar=metavar)


def columns(name: str, text: str) -> Any:
    """Return an option that names columns, and may be repeated."""
    return click.option(name, metavar="COLUMNS", multiple=True, help=text)


class Number(click.FloatRange):
    """A finite number in a range. `click.FloatRange` lets "nan" through."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


class Source(click.ParamType):
    """A table: the `Path` of a file or, where no such file exists, a built-in name.

    "-" is standard input.
    """

    name = "table"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> Path | str:
        path = Path(value)
        if path.exists() and not path.is_dir():
            return path
        if value not in (*datasets.NAMES, "-"):
            problem = "is a folder" if path.is_dir() else "does not exist"
            names = ", ".join(datasets.NAMES)
            self.fail(f'"{value}" {problem}. Give a file or a built-in table: {names}.', param, ctx)
        return value


FILE = click.Path(dir_okay=False, path_type=Path)
COUNT = click.IntRange(min=1)
SHARE = Number(0, 1)

# Not required while parsing, since a resumed run remembers it. `RunCommand` asks for it.
data = click.argument("data", type=Source(), required=False)
header = click.option(
    "--header/--no-header",
    default=None,
    help="Whether the first row names the columns.  [default: detected]",
)
sheet = click.option(
    "--sheet", metavar="NAME", help="DATA's sheet, or its file in a zip.  [default: the largest]"
)
shuffle = click.option(
    "--shuffle/--no-shuffle", help="Shuffle the rows; else folds follow file order."
)
seed = valued("--seed random_state", click.IntRange(0, 2**32 - 1), 0, "Fixes the result.", "N")
jobs = valued("--jobs -j n_jobs", COUNT, None, "Cores to use.  [default: all]", "N")
as_json = click.option("--json", "as_json", is_flag=True, help="Print only one JSON object.")
quiet = click.option("--quiet", "-q", is_flag=True, help="Print no progress or notes.")
