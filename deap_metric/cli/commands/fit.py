"""`deap-metric fit`."""

from __future__ import annotations

import shutil
import time
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from deap_metric.cli import options, outputs, tables
from deap_metric.cli.runs import RunCommand, open_run, run_options
from deap_metric.cli.search_options import changed_operators, ga_settings, search_options
from deap_metric.cli.terminal import note, show
from deap_metric.errors import InputError

if TYPE_CHECKING:
    from deap_metric.io.table import Table
    from deap_metric.metric.comparison.scores import Scores
    from deap_metric.metric.estimators.table_model import TableModel
    from deap_metric.storage.runs import Run

_BYTES_A_CELL = 11  # The model holds the training rows, as float64 in base64, and two indices.
_FEATURES_SHOWN = 5
# On a larger table a fit is dear and one fold is many cells, so only one is held out.
_MOST_CELLS_FOR_ALL_FOLDS = 100_000


@click.command(cls=RunCommand, short_help="Learn a distance and a classifier, and save them.")
@tables.training_options
@click.option("--model", type=options.FILE, help="A file for a copy of the run's model.json.")
@outputs.overwrite
@options.valued("--genome", str, "auto", "The default learner, or a genome such as full.", "NAME")
@options.valued("-k --k n_neighbors", options.COUNT, None, "Neighbours.  [default: chosen]", "N")
@options.valued("--weights", str, "auto", "How votes count, such as uniform or distance.", "NAME")
@click.option("--validate/--no-validate", default=True, help="Measure held-out accuracy.")
@options.valued("--components n_components", options.COUNT, None, "Reduce to N dimensions.", "N")
@options.shuffle
@search_options(left_to_learner=True)
@run_options
def fit(**given: Any) -> None:
    """Learn a distance and a k-NN classifier from all of DATA, and save them for predict.

    DATA is a file, - for standard input, or a built-in table such as wine or noisy_lines.

    Held-out accuracy is the model's own on --test, or else that of the same fit repeated without
    each of five folds. The model holds the rows of DATA.

    The options from --sigma to --win-probability set the genetic algorithm of diagonal, symmetric
    and full.
    """
    if given["genome"] == "auto" and (unused := changed_operators(given)):
        note(f"The auto genome does not use {', '.join(unused)}. Choose another with --genome.")
    training, test = tables.load_training(given)
    space = _model_bytes(training)
    with open_run(*tables.contents(training, test), space=space) as run:
        _check_copy(run, given, space)
        import numpy as np

        from deap_metric.io.matching import evidence_notes
        from deap_metric.metric.estimators.saving import save
        from deap_metric.metric.estimators.table_model import TableModel

        note(*(doubts := evidence_notes(training, test)))
        read = tables.descriptions(training, test) + doubts
        if given["shuffle"]:
            order = np.random.default_rng(given["random_state"]).permutation(len(training))
            training = training.take(order)
        started = time.perf_counter()
        model = TableModel(_classifier(given, run).fit(training, None))
        seconds = time.perf_counter() - started
        save(model, run.folder / "model.json", sources=run.sources)
        scores, validation = None, "not measured, as asked"
        if given["validate"]:
            scores, validation = _held_out(model.estimator, training, test)
        _write_tables(run, model)
        if given["report"]:
            from deap_metric.metric.report import model_report

            page = model_report(
                model.estimator,
                training.features,
                training.labels,
                title=Path(given["data"]).name,
                notes=read,
                settings=run.config,
                held_out=scores,
                validation=validation,
            )
            run.write("report.html", page)
        path = _copy_model(run, given)
        summary = _summarise(model, training) | {
            "seconds": seconds,
            "validation": validation,
            "held_out": scores and asdict(scores),
            "test_accuracy": scores.accuracy if scores and test else None,
        }
        run.write_results({**summary, "read": read, "model": str(path.absolute())})
        if not given["as_json"]:
            _show_summary(summary, scores, path)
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

    # The options have the names of the estimator's parameters.
    model = EvolvedKNNClassifier(cv=given["inner_cv"], verbose=not given["quiet"])
    chosen = {name: given[name] for name in model.get_params() if given.get(name) is not None}
    settings = ga_settings(given) if changed_operators(given) else None
    return model.set_params(**chosen, settings=settings, checkpoint=run.checkpoints / "search")


def _held_out(fitted: Any, training: Table, test: Table | None) -> tuple[Scores | None, str]:
    """Score a model on rows that it never saw, and say which rows those were, or why not."""
    import numpy as np
    from sklearn.base import clone

    from deap_metric.metric.comparison.holdout import Holdout
    from deap_metric.metric.comparison.scores import Scores

    labels, predicted = [], []
    try:
        holdout = Holdout(training, test or training)
        splits = holdout.splits[: 1 if training.numbers.size > _MOST_CELLS_FOR_ALL_FOLDS else None]
        for train, tested in splits:
            model, rows = fitted, holdout.test_table.take(tested)
            if test is None:
                model = clone(fitted).set_params(checkpoint=None, verbose=False)
                model.fit(training.take(train), None)
            # `evidence_notes` has already said how a test table differs from the training rows.
            with warnings.catch_warnings(action="ignore"):
                predicted.extend(model.predict(rows.features))
            labels.extend(rows.labels)
    except InputError as error:  # The table may be too small to split. The model still stands.
        return None, f"not measured. {error}".rstrip(".")
    share = "" if len(splits) == len(holdout.splits) else "one of "
    return Scores.of(labels, np.equal(labels, predicted)), f"on {share}{holdout.description}"


def _summarise(model: TableModel, training: Table) -> dict[str, Any]:
    return {
        "rows": len(training),
        "features": training.features.shape[1],
        "classes": len(model.classes_),
        "genome": model.genome,
        "k": model.n_neighbors_,
        "weights": model.weights_,
        "components": len(model.components_),
        "importances": dict(sorted(model.importances.items(), key=lambda pair: -pair[1])),
    }


def _show_summary(summary: dict[str, Any], scores: Scores | None, path: Path) -> None:
    from deap_metric.wording import quoted

    leading = list(summary["importances"].items())[:_FEATURES_SHOWN]
    show(
        f"Fitted {summary['k']}-NN with {summary['weights']} votes and the {summary['genome']} "
        f"genome in {summary['seconds']:.1f} s."
    )
    show("Weightiest: " + ", ".join(f"{quoted(name)} {share:.0%}" for name, share in leading))
    show(f"Held-out accuracy {summary['validation']}" + (f": {scores}" if scores else "."))
    show(f"Model: {path}. It holds the training rows, so share it only as you would share them.")


def _write_tables(run: Run, model: TableModel) -> None:
    import pandas as pd

    from deap_metric.io import export

    importances = {"feature": model.importances.keys(), "importance": model.importances.values()}
    matrix = model.components_.diagonal() if model.genome == "diagonal" else model.components_
    export.write_matrix(run, "matrix", matrix, model.encoded_names_)
    export.write_csv(run, "importances.csv", pd.DataFrame(importances))
    export.write_csv(run, "trace.csv", pd.DataFrame(list(model.logbook_) or {"gen": []}))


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
    with original.open("rb") as source, storage.atomic_open(copy, run.sources) as target:
        shutil.copyfileobj(source, target)
    return copy
