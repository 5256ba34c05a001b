"""`deap-metric compare`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from deap_metric.cli import tables
from deap_metric.cli.runs import RunCommand, open_run, run_options
from deap_metric.cli.search_options import comparison_arguments, comparison_options
from deap_metric.cli.terminal import note, show

if TYPE_CHECKING:
    from deap_metric.io.table import Table
    from deap_metric.metric.comparison import Comparison
    from deap_metric.storage.runs import Run

_BYTES_AN_ENTRY = 32  # Once in a CSV file, and once in a checkpoint.


@click.command(cls=RunCommand, short_help="Measure what an evolved distance gains on a table.")
@tables.training_options
@comparison_options(
    "guess, identity, auto, model, and the genomes that the table is not too large for"
)
@run_options
def compare(methods: list[str], **given: Any) -> None:
    """Compare k-NN under evolved distances with guessing and with other models, on rows held out.

    DATA is a file, - for standard input, or a built-in table such as wine or noisy_lines.

    The options from --generations to --win-probability set the genetic algorithm of diagonal,
    symmetric and full. auto, the default learner, keeps its own settings, but for a changed
    --objective or --inner-folds.
    """
    arguments = comparison_arguments(given)
    training, test = tables.load_training(given)
    from deap_metric.metric import comparison  # Slow, so a bad table is refused first.
    from deap_metric.metric.catalogue import SEARCHES
    from deap_metric.metric.comparison.plan import default_genomes

    left_out: list[str] = []
    if not methods:
        genomes, left_out = default_genomes(len(training), tables.encoded_width(training))
        methods = ["guess", *genomes, "model"]
    note(*left_out)
    searches = len(set(methods) & set(SEARCHES) - {"identity"})
    space = _space(training, searches, 1 if test else given["cv"])
    with open_run(*tables.contents(training, test), space=space) as run:
        result = comparison.compare(
            training,
            methods=methods,
            test=(test, None) if test else None,
            checkpoint=run.checkpoints,
            **arguments,
            random_state=given["random_state"],
        )
        if given["as_json"]:
            note(*result.notes)
        else:
            show(result)
        read = tables.descriptions(training, test) + left_out
        run.write_results({**result.to_dict(), "read": read})
        _write_tables(run, result)
        if given["report"]:
            from deap_metric.metric.report import comparison_report

            title = f"{Path(given['data']).name}: the methods compared"
            page = comparison_report(result, title=title, notes=read, settings=run.config)
            run.write("report.html", page)


def _space(training: Table, methods: int, folds: int | str) -> int:
    """Return roughly the bytes that the matrices will take."""
    from deap_metric.io.export import WIDEST_SQUARE_DIAGONAL

    rows, features = training.features.shape
    matrices = methods * (rows if folds == "loo" else min(rows, int(folds)))
    return _BYTES_AN_ENTRY * matrices * features * min(features, WIDEST_SQUARE_DIAGONAL)


def _write_tables(run: Run, result: Comparison) -> None:
    from deap_metric.io import export

    export.write_csv(run, "results.csv", result.to_frame().reset_index())
    export.write_csv(run, "folds.csv", result.folds_frame())
    export.write_csv(run, "trace.csv", result.trace_frame())
    learned = result.distances
    for number in range(len(result.holdout.splits) if learned else 0):
        names = result.fold(number).feature_names  # Each training fold has its own categories.
        for name in learned:
            fold = result[name].folds[number]
            stem = f"matrices/{name}-fold-{number}"
            export.write_matrix(run, stem, fold.raw_entries, names)
