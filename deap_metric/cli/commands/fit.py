"""`deap-metric fit`."""

from __future__ import annotations

import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from deap_metric.cli import options, outputs, tables
from deap_metric.cli.runs import RunCommand, open_run, run_options, show_json
from deap_metric.cli.search_options import changed_operators, ga_settings, search_options
from deap_metric.cli.terminal import note, show
from deap_metric.errors import InputError

if TYPE_CHECKING:
    from deap_metric.io.table import Table
    from deap_metric.metric.estimators.table_model import TableModel
    from deap_metric.storage.runs import Run

_BYTES_A_CELL = 11  # The model holds the training rows, as float64 in base64, and two indices.
_FEATURES_SHOWN = 5


@click.command(cls=RunCommand, short_help="Learn a distance and a classifier, and save them.")
@tables.training_options
@click.option("--model", type=options.FILE, help="A file for a copy of the run's model.json.")
@outputs.overwrite
@click.option(
    "--genome",
    type=click.Choice(["auto", "diagonal", "symmetric", "full"]),
    default="auto",
    show_default=True,
    help="The default learner, or one of the thesis's genomes.",
)
@click.option("-k", "--k", type=options.COUNT, metavar="N", help="Neighbours.  [default: chosen]")
@click.option(
    "--weights",
    type=click.Choice(["auto", "uniform", "distance", "linear", "quadratic"]),
    default="auto",
    show_default=True,
    help="How the neighbours' votes count.",
)
@click.option("--components", type=options.COUNT, metavar="N", help="Reduce to N dimensions.")
@options.shuffle
@search_options(left_to_learner=True)
@run_options
def fit(**given: Any) -> None:
    """Learn a distance and a k-NN classifier from all of DATA, and save them for predict.

    DATA is a text, ARFF, KEEL or xlsx file, or a built-in table such as wine or noisy_lines.

    The options from --sigma to --win-probability set the genetic algorithm of diagonal, symmetric
    and full.
    """
    if given["genome"] == "auto" and (unused := changed_operators(given)):
        note(f"The auto genome does not use {', '.join(unused)}. Choose another with --genome.")
    training, test = tables.load_training(given)
    space = _model_bytes(training)
    with open_run(*tables.contents(training, test), space=space) as run:
        _check_copy(run, given, space)
        from deap_metric.metric.estimators.saving import save
        from deap_metric.metric.estimators.table_model import TableModel

        if given["shuffle"]:
            training = _shuffled(training, given["seed"])
        started = time.perf_counter()
        model = TableModel(_classifier(given, run).fit(training, None))
        seconds = time.perf_counter() - started
        save(model, run.folder / "model.json", sources=[given["data"]])
        summary = _summarise(model, training, test) | {"seconds": seconds}
        read = tables.descriptions(training, test)
        _write_tables(run, model)
        if given["report"]:
            _write_report(run, model, training, read, summary["test_accuracy"])
        path = _copy_model(run, given)
        run.write_results({**summary, "read": read, "model": str(path.absolute())})
        if not given["as_json"]:
            _show_summary(summary, path)
    if given["as_json"]:
        show_json(run)
    note(f'Next: deap-metric predict "{path}" NEW_DATA')


def _model_bytes(training: Table) -> int:
    """Return about the model's size, unless it would be too large to save."""
    from deap_metric.storage.documents import MAX_DOCUMENT_BYTES

    size = _BYTES_A_CELL * len(training.features) * (tables.encoded_width(training) + 2)
    if size > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"A model holds its training rows, which here take {size / 2**30:.1f} GiB, and the "
            "limit is 1 GiB. Use fewer rows, or leave columns out with --ignore."
        )
    return size


def _classifier(given: dict[str, Any], run: Run) -> Any:
    from deap_metric.metric.estimators.classifier import EvolvedKNNClassifier

    parameters = {
        "n_components": given["components"],
        "n_neighbors": given["k"],
        "weights": given["weights"],
        "population_size": given["population"],
        "generations": given["generations"],
        "cv": given["inner_folds"],
        "objective": given["objective"],
        "settings": None if given["genome"] == "auto" else ga_settings(given),
        "patience": given["patience"],
        "max_time": given["max_time"],
        "checkpoint": run.checkpoints / "search",
        "n_jobs": given["jobs"],
        "device": given["device"],
        "random_state": given["seed"],
        "verbose": not given["quiet"],
    }
    chosen = {name: value for name, value in parameters.items() if value is not None}
    return EvolvedKNNClassifier(given["genome"], **chosen)


def _shuffled(table: Table, seed: int) -> Table:
    import numpy as np

    order = np.random.default_rng(seed).permutation(len(table.labels))
    groups = None if table.groups is None else table.groups[order]
    return replace(
        table, features=table.features.iloc[order], labels=table.labels[order], groups=groups
    )


def _summarise(model: TableModel, training: Table, test: Table | None) -> dict[str, Any]:
    estimator = model.estimator
    hits = None if test is None else model.predict(test.features).astype(str) == test.labels
    return {
        "rows": len(training.features),
        "features": training.features.shape[1],
        "classes": len(model.classes_),
        "genome": estimator.genome,
        "k": estimator.n_neighbors_,
        "weights": estimator.weights_,
        "components": len(estimator.components_),
        "test_accuracy": None if hits is None else hits.mean(),
        "importances": dict(sorted(model.importances.items(), key=lambda pair: -pair[1])),
    }


def _show_summary(summary: dict[str, Any], path: Path) -> None:
    from deap_metric.wording import quoted

    leading = list(summary["importances"].items())[:_FEATURES_SHOWN]
    show(
        f"Fitted {summary['k']}-NN with {summary['weights']} votes and the {summary['genome']} "
        f"genome in {summary['seconds']:.1f} s."
    )
    show("Weightiest: " + ", ".join(f"{quoted(name)} {share:.0%}" for name, share in leading))
    if summary["test_accuracy"] is None:
        show(f"Held-out accuracy: not measured. Add --test, or run compare -k {summary['k']}.")
    else:
        show(f"Held-out accuracy: {summary['test_accuracy']:.1%} on the test table.")
    show(f"Model: {path}")


def _write_tables(run: Run, model: TableModel) -> None:
    import pandas as pd

    from deap_metric.io import export

    estimator = model.estimator
    names = estimator.encoded_names_
    importances = {"feature": model.importances.keys(), "importance": model.importances.values()}
    matrix = estimator.components_
    export.write_matrix(
        run, "matrix", matrix.diagonal() if estimator.genome == "diagonal" else matrix, names
    )
    export.write_csv(run, "importances.csv", pd.DataFrame(importances))
    export.write_csv(run, "trace.csv", pd.DataFrame(list(estimator.logbook_) or {"gen": []}))


def _write_report(
    run: Run, model: TableModel, training: Table, read: list[str], accuracy: float | None
) -> None:
    from deap_metric.metric.report import model_report

    page = model_report(
        model.estimator,
        model.encode(training.features),
        training.labels,
        title=Path(run.config["data"]).name,
        notes=read,
        settings=run.config,
        test_accuracy=accuracy,
    )
    run.write("report.html", page)


def _check_copy(run: Run, given: dict[str, Any], space: int) -> None:
    from deap_metric.storage.runs import require_space

    if (copy := given["model"]) is None:
        return
    if run.owns(copy):
        raise InputError(f"{copy} is one of this run's own files. Give --model another name.")
    outputs.check_output(copy, given["overwrite"], given["data"], given["test"])
    require_space(copy, space)


def _copy_model(run: Run, given: dict[str, Any]) -> Path:
    """Copy the model to ``--model``, if given, and return where to find it."""
    from deap_metric import storage

    original, copy = run.folder / "model.json", given["model"]
    if copy is None or copy.resolve() == original.resolve():
        return original
    _check_copy(run, given, original.stat().st_size)  # Another run may have taken the name since.
    with original.open("rb") as source, storage.atomic_open(copy) as target:
        shutil.copyfileobj(source, target)
    return copy
