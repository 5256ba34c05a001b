"""Files and rows that a command writes outside a run folder."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from deap_metric.cli import options
from deap_metric.cli.terminal import note
from deap_metric.errors import InputError
from deap_metric.wording import printable

if TYPE_CHECKING:
    import pandas as pd

_OTHER_FORMATS = {".arff", ".feather", ".gz", ".json", ".ods", ".parquet", ".tsv", ".xls", ".zip"}


def _check_suffix(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
    if path is not None and path.suffix.lower() in _OTHER_FORMATS:
        raise click.BadParameter(f"cannot write {path.suffix} files. Name a .csv or .xlsx file.")
    return path


overwrite = click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
output_options = options.bundle(
    click.option(
        "--output",
        "-o",
        type=options.FILE,
        callback=_check_suffix,
        help="A .csv or .xlsx file to write.  [default: CSV on standard output]",
    ),
    overwrite,
    options.as_json,
)


def check_output(path: Path | None, overwrite: bool, *inputs: Path | str | None) -> None:
    """Refuse a file that cannot be written, or whose writing would lose something."""
    from deap_metric import storage

    if path is None or (path.exists() and not path.is_file()):
        return
    if path.exists():
        inputs = (*inputs, click.get_current_context().meta.get("config"))
        if any(isinstance(source, Path) and path.samefile(source) for source in inputs):
            raise InputError(f"{path} is an input of this command. Write to another file.")
        if not overwrite:
            raise InputError(f"{path} exists. Choose another name, or add --overwrite.")
    storage.ensure_writable(path.parent)


def write_rows(rows: pd.DataFrame, path: Path | None, as_json: bool, source: Path | str) -> None:
    """Write `rows` to a file no more readable than their `source`, or print them as CSV or JSON."""
    from deap_metric import datasets, storage
    from deap_metric.io import export
    from deap_metric.storage.runs import strict_json

    is_workbook = path is not None and path.suffix.lower() == ".xlsx"
    if path is not None:
        content = export.to_xlsx(rows) if is_workbook else export.to_csv(rows)
        storage.write_atomic(path, content, [] if source in datasets.NAMES else [source])
        note(f"Saved in {path}")
    if as_json:
        columns = {name: column.to_numpy(copy=True) for name, column in rows.items()}
        click.echo(strict_json({"rows": len(rows), "columns": columns}))
    elif path is None:
        for chunk in export.csv_chunks(rows):
            click.echo(printable(chunk.decode()) if sys.stdout.isatty() else chunk, nl=False)
    is_csv = not is_workbook and (path is not None or not as_json)
    if is_csv and export.holds_formula(rows):
        note(
            "Text that a spreadsheet would run as a formula was given a leading apostrophe. "
            "--json and .xlsx files keep it exactly."
        )
