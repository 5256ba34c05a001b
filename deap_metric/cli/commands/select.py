"""`deap-metric select`."""

from __future__ import annotations

import math
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from deap_metric.cli import options, tables
from deap_metric.cli.options import valued
from deap_metric.cli.runs import RunCommand, open_run, run_options
from deap_metric.cli.terminal import note, show, shows_progress
from deap_metric.metric.choices import OBJECTIVES
from deap_metric.metric.settings import MAX_POPULATION
from deap_metric.wording import counted

if TYPE_CHECKING:
    from deap_metric.io.table import Table
    from deap_metric.metric.estimators.selector import EvolvedFeatureSelector
    from deap_metric.storage.runs import Run

_BYTES_A_CELL = 10  # In selected.csv.
# These options are the selector's parameters of the same names.
_PARAMETERS = (
    "max_features",
    "max_cost",
    "n_neighbors",
    "objective",
    "cv",
    "shuffle",
    "generations",
    "population_size",
    "patience",
    "max_time",
    "n_jobs",
    "random_state",
)


@click.command(cls=RunCommand, short_help="Choose the features with which k-NN does best.")
@tables.training_options
@valued("--max-features", options.COUNT, None, "The most features to choose.", "N")
@click.option(
    "--cost",
    "costs",
    metavar="COLUMN=COST",
    multiple=True,
    help="What a feature costs. Repeat it for each.  [default: 1]",
)
@valued("--max-cost", options.Number(0), None, "The most that the features may cost.", "COST")
@valued("-k --k n_neighbors", options.COUNT, 5, "Neighbours.", "N")
@valued("--folds cv", click.IntRange(2, 20), 5, "Folds to hold out.", "N")
@options.shuffle
@valued("--objective", click.Choice(OBJECTIVES), None, "What to maximise.  [default: brier or r2]")
@valued("--generations", click.IntRange(0), None, "Most generations.  [default: by size]", "N")
@valued("--population population_size", click.IntRange(2, MAX_POPULATION), None, "Subsets.", "N")
@valued("--patience", options.COUNT, None, "Stop after N generations with no gain.", "N")
@valued("--max-time", options.Number(0, min_open=True), None, "Stop each search then.", "SECONDS")
@run_options
def select(costs: tuple[str, ...], **given: Any) -> None:
    """Find the best features at each cost, and measure them on rows held out.

    DATA is a file, or a built-in table such as wine. Its target may be classes or a number.

    With --max-features or --max-cost, the best subset within them is chosen. With neither, it is
    the cheapest that is about as good as the best.
    """
    prices = dict(map(_parse_cost, costs))
    training, test = tables.load_training(given)
    from deap_metric.io.matching import evidence_notes
    from deap_metric.metric.estimators.selector import EvolvedFeatureSelector
    from deap_metric.metric.selection.summary import verdict

    evidence = evidence_notes(training, test)
    note(*evidence)
    parameters = {name: given[name] for name in _PARAMETERS}
    selector = EvolvedFeatureSelector(costs=prices, **parameters)
    cells = len(training) * (given["max_features"] or len(training.schema.features))
    with open_run(*tables.contents(training, test), space=_BYTES_A_CELL * cells) as run:
        selector.fit(training, None).validate(test, progress=shows_progress())
        # The notes on the test table are among both.
        found = [line for line in selector.notes_ if line not in evidence]
        if given["as_json"]:
            note(*found)
        else:
            show("\n".join([*_front_lines(selector), *verdict(selector), *found]))
        read = tables.descriptions(training, test) + evidence
        _write_results(run, selector, read + found)
        _write_selected(run, selector, training)
        if given["report"]:
            from deap_metric.metric.report import selection_report

            title = f"{Path(given['data']).name}: the features chosen"
            page = selection_report(selector, title=title, notes=read, settings=run.config)
            run.write("report.html", page)


def _parse_cost(typed: str) -> tuple[str, float]:
    name, _, number = typed.rpartition("=")
    try:
        if name and 0 <= float(number) < math.inf:
            return name, float(number)
    except ValueError:
        pass
    raise click.BadParameter(
        f'"{typed}" is not a name and a cost, as in age=2.5.', param_hint="--cost"
    )


def _front_lines(selector: EvolvedFeatureSelector) -> list[str]:
    """Return the front as aligned lines, with a star on the chosen subset, and then that one."""
    from deap_metric.metric.selection.summary import score_table

    table = score_table(selector)
    figures = table.drop(columns="Features").to_string(index=False).splitlines()
    stars = [" ", *selector.front_["chosen"].map({True: "*", False: " "})]
    lines = zip(stars, figures, ["Features", *table["Features"]], strict=True)
    chosen = selector.front_.loc[selector.front_["chosen"], "features"].item()
    total = counted(len(selector.schema_.features), "feature")
    choice = f"Chose {len(chosen)} of {total}: {', '.join(chosen)}."
    return [*(f"{star} {line}  {names}" for star, line, names in lines), "", choice]


def _write_results(run: Run, selector: EvolvedFeatureSelector, read: list[str]) -> None:
    from deap_metric.io import export
    from deap_metric.metric.estimators.saving import save

    front = selector.front_.join(selector.held_out().drop(columns="cost"))
    shares = selector.frequencies()[list(selector.schema_.features)]
    run.write_results(
        {
            "task": selector.schema_.task,
            "chosen": front.loc[front["chosen"], "features"].item(),
            "front": front.to_dict("records"),
            "frequencies": shares.to_dict(),
            "read": read,
        }
    )
    export.write_csv(run, "front.csv", front.assign(features=front["features"].map(", ".join)))
    export.write_csv(run, "frequencies.csv", shares.rename_axis("feature").reset_index())
    save(selector, run.folder / "model.json")


def _write_selected(run: Run, selector: EvolvedFeatureSelector, training: Table) -> None:
    """Write the table with only the chosen features, ready for the other commands."""
    import pandas as pd

    from deap_metric.io import export

    names = compress(training.schema.inputs, selector.support_)
    rows = pd.DataFrame(training.features)[list(names)].copy()
    if training.groups is not None:
        rows.insert(0, "group", training.groups, allow_duplicates=True)
    rows[training.schema.target] = training.labels
    export.write_csv(run, "selected.csv", rows)
