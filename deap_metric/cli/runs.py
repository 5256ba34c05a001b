"""Commands that leave a run folder, and can be resumed from it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from deap_metric.cli import options
from deap_metric.cli.command import Command, parameters
from deap_metric.cli.terminal import note
from deap_metric.datasets import NAMES
from deap_metric.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from deap_metric.storage.runs import Run

_LATEST = "latest"
_REPORT_BYTES = 2_000_000
_TABLES = ("data", "test")
# These say where and how a run works, not what it finds, so a resumed run may change them.
_OUTPUTS = {"model", "overwrite", "report"}
_INCIDENTAL = _OUTPUTS | {"device", "jobs", "json", "out", "quiet", "scheduler"}

run_options = options.bundle(
    options.seed,
    options.jobs,
    click.option(
        "--out",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="FOLDER",
        help="A new or empty folder for this run's files.  [default: a new one in ./runs]",
    ),
    click.option("--report/--no-report", default=True, help="Write report.html."),
    click.option(
        "--resume",
        is_flag=False,
        flag_value=_LATEST,
        metavar="[FOLDER]",
        help="Continue an interrupted run: the one in FOLDER or --out, or the latest in ./runs.",
    ),
    options.as_json,
    options.quiet,
)


class RunCommand(Command):
    """A command with a DATA argument and `run_options`, which works inside `open_run`.

    With ``--resume``, the options that the user leaves out are those of the interrupted run.
    """

    def invoke(self, ctx: click.Context) -> Any:
        from deap_metric.storage import runs

        # A configuration file's `resume = true` or `false` arrives as text.
        if ctx.params["resume"] not in (None, "false"):
            ctx.params.update(resume=True, out=_folder_to_resume(ctx))
            _adopt(ctx, runs.read_record(ctx.params["out"], str(self.name))["options"])
        else:
            ctx.params["resume"] = False
            runs.check_new_folder(ctx.params["out"])
        if not ctx.params["data"]:
            raise click.UsageError("Missing argument 'DATA': a file or a built-in table.", ctx)
        return super().invoke(ctx)


@contextmanager
def open_run(*tables: pd.DataFrame, space: int = 0) -> Iterator[Run]:
    """Start the current command's run, or reopen it for ``--resume``.

    With ``--json``, the run's results are printed when the block ends.

    Parameters
    ----------
    *tables : DataFrame
        All the data that the run depends on. A resumed run is refused if it has changed.
    space : int
        About how many bytes the run will write, to find a full disk before the long work.
    """
    from deap_metric.cli.compiling import announce_compiling
    from deap_metric.storage import runs
    from deap_metric.storage.identity import digest, require_same

    announce_compiling()
    ctx = click.get_current_context()
    command, chosen, folder = str(ctx.command.name), _chosen(ctx), ctx.params["out"]
    record = {"command": command, "options": chosen, "data": digest(*tables)}
    runs.require_space(folder or runs.ROOT, space + _REPORT_BYTES)
    if ctx.params["resume"]:
        saved = runs.read_record(folder, command)
        advice = "Undo the change, or leave --resume out to start a new run."
        # An older release's record lacks the options that were added since.
        require_same(folder, _decisive(saved), _decisive(record), older=True, advice=advice)
        run = runs.Run.reopen(folder, command)
    else:
        config = {key: value for key, value in chosen.items() if key not in _INCIDENTAL}
        name = "-".join([command, *(Path(source).stem for source in _tables(ctx, "data"))])
        run = runs.Run.create(folder, name, record | {"config": config})
    run.sources = [source for source in _tables(ctx, *_TABLES) if source not in NAMES]
    try:
        with run:
            if run.finished:
                note(f"That run had finished. Its results are in {run.folder}")
                _show_json(ctx, run)
                ctx.exit()
            yield run
    except BaseException as error:
        refused_again = ctx.params["resume"] and isinstance(error, InputError)
        if run.folder.exists() and not run.finished and not refused_again:
            note(f'\nTo continue this run: deap-metric {command} --resume "{run.folder}"')
        raise
    note(f"Saved in {run.folder}")
    _show_json(ctx, run)


def _tables(ctx: click.Context, *keys: str) -> list[Any]:
    """Return the files and built-in names in some parameters, each of which may hold several."""
    values = (ctx.params.get(key) or () for key in keys)
    return [one for value in values for one in (value if isinstance(value, tuple) else [value])]


def resumes_first_release() -> bool:
    """Whether release 0.1.0 began the current run, so that its tables are read as then."""
    from deap_metric.storage import runs

    ctx = click.get_current_context()
    if not ctx.params.get("resume"):
        return False
    # Every later release records this option.
    return "sheet" not in runs.read_record(ctx.params["out"], str(ctx.command.name))["options"]


def _show_json(ctx: click.Context, run: Run) -> None:
    if ctx.params["as_json"]:
        click.echo(run.results_path.read_bytes().strip())


def _chosen(ctx: click.Context) -> dict[str, Any]:
    """Return the command's options by key, in the types that JSON and TOML hold."""

    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return str(value.absolute()) if isinstance(value, Path) else value

    chosen = {key: ctx.params[str(param.name)] for key, param in parameters(ctx.command).items()}
    return {key: plain(value) for key, value in chosen.items() if key not in ("out", "resume")}


def _is_given(ctx: click.Context, param: click.Parameter) -> bool:
    return ctx.get_parameter_source(str(param.name)) is not ParameterSource.DEFAULT


def _folder_to_resume(ctx: click.Context) -> Path:
    from deap_metric.storage import runs

    if ctx.params["resume"] not in (_LATEST, "true"):
        return Path(ctx.params["resume"])
    if ctx.params["out"] is not None:
        return ctx.params["out"]
    records = runs.find_runs(str(ctx.command.name))
    if not records:
        raise InputError(
            f"./{runs.ROOT} holds no {ctx.command.name} run to resume. "
            "Name the run's folder after --resume, or leave --resume out to start one."
        )
    typed = {key for key, param in parameters(ctx.command).items() if _is_given(ctx, param)}
    given = {key: value for key, value in _chosen(ctx).items() if key in typed - _INCIDENTAL}

    def fit(folder: Path) -> tuple[bool, bool, str]:
        record = records[folder]
        agrees = all(record["options"].get(key) == value for key, value in given.items())
        return agrees, not record["finished"], record["started"]

    return max(records, key=fit)


def _adopt(ctx: click.Context, saved: dict[str, Any]) -> None:
    """Fill the options that were left out with those of the interrupted run."""
    for key, param in parameters(ctx.command).items():
        # The cluster, card or cores of the first attempt may be why it was interrupted.
        afresh = key in _INCIDENTAL - _OUTPUTS or _is_given(ctx, param)
        if not afresh and saved.get(key) is not None:
            ctx.params[str(param.name)] = param.type_cast_value(ctx, saved[key])


def _decisive(record: dict[str, Any]) -> dict[str, Any]:
    """Return what decides a run's result. A table is known by its content, so it may move."""
    options = record["options"].items()
    kept = {f"--{key}": value for key, value in options if key not in (*_INCIDENTAL, *_TABLES)}
    return kept | {"the data": record["data"]}
