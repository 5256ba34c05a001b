"""What every command inherits: errors as messages, and options from a TOML file."""

import io
import sys
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import click

from deap_metric.cli.options import FILE
from deap_metric.cli.terminal import note
from deap_metric.errors import InputError, naming_flags
from deap_metric.wording import printable

INTERRUPTED = 130  # The shells' convention for a program ended by Ctrl-C.


class Program(click.Group):
    """A group of commands in which a user's mistake ends in a message, not a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A label that the console's code page lacks must not cost the user the result.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with warnings.catch_warnings():
                warnings.showwarning = partial(_show_once, set())
                return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            raise  # Click ends quietly, as `| head` expects.
        except click.UsageError as error:
            raise click.UsageError(printable(error.format_message()), error.ctx) from None
        except (InputError, OSError, MemoryError) as error:
            # Any other error is a fault of this program, and keeps its traceback.
            raise click.ClickException(printable(_explain(error))) from error


def _show_once(shown: set[str], message: Warning | str, *_: Any, **__: Any) -> None:
    """Each of a model's methods warns of the same rows, and a command may call several."""
    if str(message) not in shown:
        shown.add(str(message))
        click.echo(f"Warning: {printable(message)}", err=True)


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer rows or columns, a smaller --population, or fewer --jobs."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)


class Command(click.Command):
    """A command whose arguments and options can all be set in the file given to ``--config``."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.context_settings["show_default"] = True
        text = "A TOML file that sets any of these options. The command line overrides it."
        early: dict[str, Any] = {"is_eager": True, "expose_value": False, "callback": _load_config}
        self.params.append(click.Option(["--config"], type=FILE, help=text, **early))

    def invoke(self, ctx: click.Context) -> Any:
        # The library's messages name a parameter, by its Python name or by that of its flag.
        names = [(key, param.name) for key, param in parameters(self).items()]
        flags = {str(n): f"--{key}" for key, name in names for n in (key.replace("-", "_"), name)}
        with naming_flags(flags):
            return super().invoke(ctx)


def parameters(command: click.Command) -> dict[str, click.Parameter]:
    """Return a command's parameters by their keys in a TOML file: the option without ``--``."""
    exposed = (param for param in command.params if param.expose_value)
    return {max(param.opts, key=len).lstrip("-"): param for param in exposed}


def _spellings(command: click.Command) -> dict[str, click.Parameter]:
    """Return `parameters`, and each under its other long names, as ``methods`` for ``genomes``."""
    main = parameters(command)
    return main | {opt[2:]: one for one in main.values() for opt in one.opts if opt[:2] == "--"}


def _load_config(ctx: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path is None:
        return
    from deap_metric.storage.config import read_config

    ctx.meta["config"] = path
    program = ctx.find_root().command
    commands = program.commands if isinstance(program, click.Group) else {program.name: program}
    keys = {str(name): list(_spellings(command)) for name, command in commands.items()}
    own = _spellings(ctx.command)
    ctx.default_map = {}
    for key, value in read_config(path, str(ctx.command.name), keys).items():
        if key not in own:
            note(f'{path}: "{key}" is for another command, so {ctx.command.name} leaves it out.')
            continue
        try:
            ctx.default_map[str(own[key].name)] = _checked(ctx, own[key], value)
        except click.BadParameter as error:
            raise InputError(f'{path}, key "{key}": {error.message}') from None


def _checked(ctx: click.Context, param: click.Parameter, value: Any) -> str | list[str]:
    """Spell a TOML value as it would be typed, so that 2.5 or true is no whole number."""
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, list | dict) for item in items):
        raise click.BadParameter("expected a number, a text, true or false, but found a table.")
    several = param.multiple or param.nargs == -1
    if isinstance(value, list) and not several:
        raise click.BadParameter("expected one value, but found a list.")
    words = [str(item).lower() if isinstance(item, bool) else str(item) for item in items]
    typed = words if several else words[0]
    param.type_cast_value(ctx, typed)
    return typed
