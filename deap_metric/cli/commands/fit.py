"""`deap-metric fit`."""

from __future__ import annotations

import shutil
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from deap_metric.cli import options, outputs, tables
from deap_metric.cli.runs import RunCommand, open_run, run_options
from deap_metric.cli.search_options import changed_operators, ga_settings, search_options
from deap_metric.cli.terminal import note, show, shows_progress
from deap_metric.errors import InputError
from deap_metric.metric.choices import NUMERIC_OBJECTIVES

if TYPE_CHECKING:
    from deap_metric.io.table import Table
    from deap_metric.metric.comparison.validation import Validation
    from deap_metric.storage.runs import Run

_BYTES_A_CELL = 8  # The model holds the training rows, their targets and their positions.
_FEATURES_SHOWN = 5
_MANY_FEATURES, _MANY_CELLS = 512, 500_000
_LONG_SECONDS = 10


@click.command(
    cls=RunCommand, short_help="Learn to predict a class or a number, and save the model."
)
@tables.training_options
@click.option("--model", type=options.FILE, help="A file for a copy of the run's model.json.")
@outputs.overwrite
@options.valued("--genome", str, "auto", "The default learner, or a genome such as full.", "NAME")
@options.valued("-k --k n_neighbors", options.COUNT, None, "Neighbours.  [default: chosen]", "N")
@options.valued("--weights", str, "auto", "How votes count, such as uniform or distance.", "NAME")
@click.option(
    "--validate/--no-validate",
    default=None,
    help="Measure a held-out score.  [default: yes, unless it would repeat a very wide fit]",
)
@click.option("--class-weight", type=click.Choice(["balanced"]), help="Count all classes alike.")
@options.valued("--components n_components", options.COUNT, None, "Reduce to N dimensions.", "N")
@options.shuffle
@search_options(left_to_learner=True)
@run_options
def fit(**given: Any) -> None:
    """Learn a distance and a nearest-neighbour model from all of DATA, and save them for predict.

    DATA is a file, - for standard input, or a built-in table such as wine or noisy_lines.

    The target tells whether it holds classes or a number, unless --task does.

    The held-out score is the model's own on --test, or else that of the same fit repeated without
    each of five folds. The model holds the rows of DATA.

    The options from --sigma to --win-probability set the genetic algorithm of diagonal, symmetric
    and full.
    """
    from deap_metric.metric.genomes import GENOMES

    if given["genome"] not in GENOMES and (unused := changed_operators(given)):
        note(f"{', '.join(unused)} would apply only with --genome {' or '.join(GENOMES)}.")
    task = given["task"] or ("regression" if given["objective"] in NUMERIC_OBJECTIVES else None)
    training, test = tables.load_training(given | {"task": task})
    if given["class_weight"] and training.schema.task == "regression":
        raise InputError(
            "--class-weight is for classes, and the target is a number to predict. Leave it out, "
            "or pass --task classification."
        )
    space = _model_bytes(training)
    with open_run(*tables.contents(training, test), space=space) as run:
        _check_copy(run, given, space)
        import numpy as np

        from deap_metric.io.matching import evidence_notes
        from deap_metric.metric.estimators.saving import save
        from deap_metric.metric.estimators.table_model import TableModel

        note(*(doubts := evidence_notes(training, test)))
        read = tables.descriptions(training, test) + doubts
        order = np.random.default_rng(given["random_state"]).permutation(len(training))
        rows = training.take(order) if given["shuffle"] else training
        started = time.perf_counter()
        model = _estimator(given, run, training.schema.task).fit(rows, None)
        seconds = time.perf_counter() - started
        saved = TableModel(model) if training.schema.classes else model
        save(saved, run.folder / "model.json", sources=run.sources)
        tried = _validate(model, training, test, given, seconds)
        note(*tried.notes)
        read += tried.notes
        importances = _importances(model)
        _write_tables(run, model, importances)
        if given["report"]:
            from deap_metric.metric.report import model_report

            page = model_report(
                model,
                rows.features,
                rows.labels,
                title=Path(given["data"]).name,
                notes=read,
                settings=run.config,
                held_out=tried.scores,
                validation=tried.description,
                explained=tried.examples,
            )
            run.write("report.html", page)
        path = _copy_model(run, given)
        summary = {
            "task": training.schema.task,
            "rows": len(training),
            "features": len(training.schema.features),
            "classes": len(training.schema.classes) or None,
            "genome": model.genome,
            "k": model.n_neighbors_,
            "weights": model.weights_,
            "components": len(model.components_),
            "importances": dict(sorted(importances.items(), key=lambda pair: -pair[1])),
            "seconds": seconds,
            "validation": tried.description,
            "held_out": tried.scores and asdict(tried.scores),
            "interval_coverage": tried.coverage,
            "test_accuracy": getattr(tried.scores, "accuracy", None) if test else None,
        }
        run.write_results({**summary, "read": read, "model": str(path.absolute())})
        if not given["as_json"]:
            _show_summary(summary, model, tried, path)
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


def _estimator(given: dict[str, Any], run: Run, task: str) -> Any:
    from deap_metric.metric.estimators.classifier import EvolvedKNNClassifier
    from deap_metric.metric.estimators.regressor import EvolvedKNNRegressor

    kind = EvolvedKNNRegressor if task == "regression" else EvolvedKNNClassifier
    model = kind(cv=given["inner_cv"], verbose=shows_progress())
    # The options have the names of the estimator's parameters.
    chosen = {name: given[name] for name in model.get_params() if given.get(name) is not None}
    settings = ga_settings(given) if changed_operators(given) else None
    return model.set_params(**chosen, settings=settings, checkpoint=run.checkpoints / "search")


def _validate(
    model: Any, training: Table, test: Table | None, given: dict[str, Any], seconds: float
) -> Validation:
    from deap_metric.metric.comparison.validation import Validation, validate

    width = len(training.schema.features)
    is_very_wide = width > _MANY_FEATURES and width * len(training) > _MANY_CELLS
    if given["validate"] is False:
        return Validation("not measured, as asked")
    if given["validate"] is None and is_very_wide and not test:
        return Validation("not measured, since that takes another fit. Add --validate")
    if seconds > _LONG_SECONDS and not test:
        note("The model is saved. Fitting again to score rows held out; --no-validate skips this.")
    return validate(model, training, test, shuffle=given["shuffle"])


def _importances(model: Any) -> dict[str, float]:
    """Return each feature's importance by its name, without the columns that were left out."""
    shares = dict(zip(model.schema_.inputs, model.feature_importances_.tolist(), strict=True))
    return {name: shares[name] for name in model.schema_.features}


def _show_summary(summary: dict[str, Any], model: Any, tried: Validation, path: Path) -> None:
    from deap_metric.wording import quoted

    leading = list(summary["importances"].items())[:_FEATURES_SHOWN]
    show(f"Fitted {model.predictor_}, by the {model.genome} genome, in {summary['seconds']:.1f} s.")
    show("Weightiest: " + ", ".join(f"{quoted(name)} {share:.0%}" for name, share in leading))
    measure = "accuracy" if summary["classes"] else "score"
    show(f"Held-out {measure} {tried.description}" + (f": {tried.scores}" if tried.scores else "."))
    if tried.coverage is not None:
        show(f"The 90% intervals held {tried.coverage:.1%} of those rows.")
    show(f"Model: {path}. It holds the training rows, so share it only as you would share them.")


def _write_tables(run: Run, model: Any, importances: dict[str, float]) -> None:
    import pandas as pd

    from deap_metric.io import export
    from deap_metric.storage.arrays import is_diagonal

    matrix = model.components_.diagonal() if is_diagonal(model.components_) else model.components_
    export.write_matrix(run, "matrix", matrix, model.encoded_names_)
    shares = pd.DataFrame(importances.items(), columns=["feature", "importance"])
    export.write_csv(run, "importances.csv", shares)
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
