"""`deap-metric study`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from deap_metric.cli import options, tables
from deap_metric.cli.runs import RunCommand, open_run, run_options
from deap_metric.cli.search_options import comparison_arguments, comparison_options
from deap_metric.cli.terminal import note, show

if TYPE_CHECKING:
    from deap_metric.metric.comparison.study_results import Study
    from deap_metric.storage.runs import Run


@click.command(cls=RunCommand, short_help="Compare methods over tables and seeds, for a paper.")
@click.argument("data", type=options.Source(), nargs=-1)
@options.valued("--target", str, None, "Every table's target.  [default: the last]", "COLUMN")
@tables.task_option
@options.valued("--seeds", options.COUNT, 10, "How many seeds, counting up from --seed.", "N")
@options.valued(
    "--evaluations",
    options.COUNT,
    None,
    "Each search's budget.  [default: --population times --generations]",
    "N",
)
@comparison_options("identity,diagonal,symmetric,full,auto")
@run_options
def study(data: tuple[Path | str, ...], methods: list[str], seeds: int, **given: Any) -> None:
    """Run each method on each table of DATA for each seed, and test their differences.

    DATA is one or more files or built-in tables. The first method is the one that the others are
    tested against. Every search gets the same number of evaluations.
    """
    arguments = comparison_arguments(given)
    from deap_metric.io.roles import read_dataset
    from deap_metric.metric.comparison import study as studies
    from deap_metric.metric.comparison.plan import DEFAULT_GENOMES
    from deap_metric.metric.problem import predicts_numbers

    named = studies.by_name(data)
    task = given["task"] or ("regression" if predicts_numbers(given["objective"]) else None)
    read = {name: read_dataset(at, target=given["target"], task=task) for name, at in named.items()}
    note(*(lines := [line for table in read.values() for line in table.description]))
    with open_run(*tables.contents(*read.values())) as run:
        result = studies.study(
            read,
            methods or DEFAULT_GENOMES,
            range(given["random_state"], given["random_state"] + seeds),
            evaluations=given["evaluations"] or "auto",
            checkpoint=run.checkpoints,
            **arguments,
        )
        if not given["as_json"]:
            show(result)
        run.write_results({**result.to_dict(), "read": lines})
        _write_tables(run, result)
        if given["report"]:
            from deap_metric.metric.report import study_report

            run.write("report.html", study_report(result, notes=lines, settings=run.config))


def _write_tables(run: Run, result: Study) -> None:
    from deap_metric.io import export

    export.write_csv(run, "results.csv", result.to_frame().reset_index())
    export.write_csv(run, "seeds.csv", result.runs_frame())
    run.write("table.md", result.to_markdown())
    run.write("table.tex", result.to_latex())
