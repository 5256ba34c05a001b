"""`deap-metric compare`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from deap_metric.cli import options, tables
from deap_metric.cli.runs import RunCommand, open_run, run_options, show_json
from deap_metric.cli.search_options import Folds, ga_settings, search_options
from deap_metric.cli.terminal import note, show

if TYPE_CHECKING:
    from deap_metric.io.table import Table
    from deap_metric.metric.comparison import Comparison
    from deap_metric.storage.runs import Run

_BYTES_AN_ENTRY = 32  # Once in a CSV file, and once in a checkpoint.


def _split_at_commas(_: click.Context, __: click.Parameter, typed: tuple[str, ...]) -> list[str]:
    return [name.strip() for text in typed for name in text.split(",")]


@click.command(cls=RunCommand, short_help="Measure what each kind of matrix gains on a table.")
@tables.training_options
@click.option(
    "--genomes",
    metavar="NAMES",
    multiple=True,
    callback=_split_at_commas,
    help="What to compare, with commas between. nca may be added.  [default: identity, auto, and "
    "those of diagonal, symmetric and full that the table is not too large for]",
)
@click.option(
    "-k", "--k", type=options.COUNT, default=1, show_default=True, metavar="N", help="Neighbours."
)
@click.option(
    "--folds",
    type=Folds(),
    default=5,
    show_default=True,
    metavar="N|loo",
    help="Folds of the held-out cross-validation, unless there is a --test table.",
)
@options.shuffle
@click.option(
    "--scale/--no-scale",
    default=True,
    show_default=True,
    help="Standardise the features on each training part.",
)
@search_options(left_to_learner=False)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@run_options
def compare(**given: Any) -> None:
    """Compare k-NN under the Euclidean distance and under evolved ones, on rows held out.

    DATA is a text, ARFF, KEEL or xlsx file, or a built-in table such as wine or noisy_lines.

    The options from --generations to --win-probability set the genetic algorithm of diagonal,
    symmetric and full. auto, the default learner, keeps its own settings.
    """
    settings = ga_settings(given)
    training, test = tables.load_training(given)
    from deap_metric.metric import comparison  # Slow, so a bad table is refused first.

    # A copy joins the reader's columns in one block, from which wide folds are cut far faster.
    training = replace(training, features=training.features.copy())
    genomes, left_out = given["genomes"], list[str]()
    if not genomes:
        genomes, left_out = comparison.default_genomes(
            len(training.features), tables.encoded_width(training)
        )
    note(*left_out)
    space = _space(training, genomes, given)
    with open_run(*tables.contents(training, test), space=space) as run:
        result = comparison.compare(
            training.features,
            training.labels,
            genomes,
            k=given["k"],
            cv=given["folds"],
            shuffle=given["shuffle"],
            groups=training.groups,
            test=None if test is None else (test.features, test.labels),
            scale=given["scale"],
            settings=settings,
            inner_cv=given["inner_folds"],
            objective=given["objective"],
            patience=given["patience"],
            max_time=given["max_time"],
            n_jobs=given["jobs"],
            device=given["device"],
            scheduler=given["scheduler"],
            checkpoint=run.checkpoints,
            progress=not given["quiet"],
            random_state=given["seed"],
        )
        if given["as_json"]:
            note(*result.notes)
        else:
            show(result)
        read = tables.descriptions(training, test) + left_out
        _write_results(run, result, read)
        _write_matrices(run, result, training)
        if given["report"]:
            _write_report(run, result, read, given["data"])
    if given["as_json"]:
        show_json(run)


def _space(training: Table, genomes: list[str], given: dict[str, Any]) -> int:
    """Return roughly the bytes that the matrices will take."""
    from deap_metric.io.export import WIDEST_SQUARE_DIAGONAL

    rows, features = training.features.shape
    folds = 1 if given["test"] else rows if given["folds"] == "loo" else min(rows, given["folds"])
    entries = features * min(features, WIDEST_SQUARE_DIAGONAL)
    return _BYTES_AN_ENTRY * entries * folds * len(set(genomes) - {"identity"})


def _write_results(run: Run, result: Comparison, read: list[str]) -> None:
    from deap_metric.io import export

    run.write_results({**result.to_dict(), "read": read})
    export.write_csv(run, "results.csv", result.to_frame().reset_index())
    export.write_csv(run, "folds.csv", result.folds_frame())
    export.write_csv(run, "trace.csv", result.trace_frame())


def _write_matrices(run: Run, result: Comparison, training: Table) -> None:
    from deap_metric.io import export

    learned = {name: method for name, method in result.results.items() if name != "identity"}
    names = list(training.schema.features)
    for number in range(len(result.holdout.splits) if learned else 0):
        if training.schema.categorical:  # Each training part has its own categories.
            names = result.fold(number).feature_names
        for genome, method in learned.items():
            fold = method.folds[number]
            export.write_matrix(
                run, f"matrices/{genome}-fold-{number}", fold.entries / fold.scales, names
            )


def _write_report(run: Run, result: Comparison, read: list[str], source: Path | str) -> None:
    from deap_metric.metric.report import comparison_report

    page = comparison_report(result, title=Path(source).name, notes=read, settings=run.config)
    run.write("report.html", page)
