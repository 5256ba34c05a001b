"""`deap-metric summarize`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from deap_metric.cli import options
from deap_metric.cli.options import valued
from deap_metric.cli.runs import RunCommand, open_run, resumes_first_release, run_options
from deap_metric.cli.terminal import note, show, shows_progress
from deap_metric.summaries.options import (
    METHODS,
    MOST_TERMS,
    RANKINGS,
    Options,
    read_labels,
    read_weights,
)

if TYPE_CHECKING:
    import pandas as pd

    from deap_metric.storage.runs import Run
    from deap_metric.summaries import Summary, Vocabulary

_ROWS_SHOWN = 20
_ROLES = ("given", "groups", "ignore", "categorical")
_SEARCH = (
    *("where", "size", "max_predicates", "min_support", "diversity", "confirm", "alpha"),
    *("rank_by", "method", "generations", "population_size", "n_jobs", "random_state"),
)


@click.command(cls=RunCommand, short_help="Describe a table in a few sentences.")
@options.data
@options.columns("--target", 'The column to describe, or one outcome, as in "class is sick".')
@options.columns("--given", "Conditions to hold fixed: compare with what is usual under them.")
@click.option("--where", metavar="CONDITION", help='The rows to describe, as in "Cr > 8".')
@options.columns("--groups", "Rows that agree in these columns are not independent.")
@click.option("--no-groups", is_flag=True, help="Do not look for such groups.")
@options.columns("--ignore", "Columns to leave out.")
@options.columns("--categorical", "Columns that hold categories though they look like numbers.")
@options.header
@options.sheet
@click.option("--subject", metavar="NOUN", help="What sentences call the rows.  [default: rows]")
@valued("--language", str, Options.language, "en, es, or a file of your own wording.", "NAME")
@click.option(
    "--label",
    "labels",
    metavar="COLUMN=NAME",
    multiple=True,
    help='A readable name: "Cr=chromium (wt %)".',
)
@valued("--rank-by", click.Choice(RANKINGS), Options.rank_by, "The search's score, or T1 to T5.")
@valued("--size", options.COUNT, Options.size, "The most sentences.", "N")
@valued("--max-predicates", options.COUNT, Options.max_predicates, "The longest filter.", "N")
@valued("--min-support", options.SHARE, Options.min_support, "A filter's least share of rows.")
@valued("--diversity", options.SHARE, Options.diversity, "Its weight against goodness.")
@valued("--confirm/--no-confirm", bool, Options.confirm, "Leave out what chance could explain.")
@valued("--alpha", options.SHARE, Options.alpha, "The most risk of reporting noise.")
@valued("--method", click.Choice(METHODS), Options.method, "The search.")
@valued("--generations", click.IntRange(min=0), Options.generations, "Generations to breed.", "N")
@valued(
    "--population population_size",
    options.COUNT,
    Options.population_size,
    "Summaries in a generation.",
    "N",
)
@valued("--terms", click.IntRange(2, MOST_TERMS), Options.terms, "Terms for each column.", "N")
@click.option("--vocabulary", type=options.FILE, help="Terms and operators, as TOML or .xfl.")
@click.option("--assign", metavar="COLUMN=TYPE", multiple=True, help="Give a column an .xfl type.")
@click.option("--t-norm", metavar="NAME", help='"And": min, prod, bounded_prod or drastic_prod.')
@click.option("--s-norm", metavar="NAME", help='"Or": max, sum, bounded_sum or drastic_sum.')
@valued("--weights", str, ",".join(map(str, Options.weights)), "Those of T1 to T5.", "NUMBERS")
@click.option("--summarizer", metavar="CONDITION", help='Ask about, say, "mpg is low".')
@click.option("--quantifier", metavar="NAME", help="Its quantifier.  [default: the truest]")
@click.option("--rows", type=options.COUNT, metavar="N", help="Show the rows behind sentence N.")
@run_options
def summarize(**typed: Any) -> None:
    """Describe a table in sentences that are true, distinct and more than chance.

    DATA is a file, - for standard input, or a built-in table such as diabetes_progression.
    COLUMNS are names or numbers with commas between, and FIRST..LAST is a run of columns.

    With --summarizer, it measures your own sentence instead, whose filter is --where. A CONDITION
    reads like "age is low and pay > 900", "age is low or pay is ?" or "most of (a is low, b is
    low, c is high)", and every term is tried in place of a question mark.
    """
    import pandas as pd

    from deap_metric.summaries.vocabulary.files import format_toml

    _check_mode(typed)
    vocabulary = _vocabulary(typed)
    frame, roles = _read(typed)
    with open_run(frame, pd.DataFrame({"vocabulary": [format_toml(vocabulary)]})) as run:
        summary = _find(frame, roles, typed | {"vocabulary": vocabulary}, run)
        if not typed["as_json"]:
            show(summary)
        if typed["rows"]:
            _show_rows(summary, typed, run)
        run.write("summary.csv", summary.to_csv())
        run.write("vocabulary.toml", format_toml(summary.vocabulary))
        if typed["report"]:
            run.write("report.html", summary.to_html())
        about = ("format", "version")
        run.write_results({k: v for k, v in summary.to_dict().items() if k not in about})


def _check_mode(typed: dict[str, Any]) -> None:
    if typed["summarizer"] is None and typed["quantifier"]:
        raise click.UsageError('--quantifier needs a --summarizer, such as "mpg is ?".')
    if typed["groups"] and typed["no_groups"]:
        raise click.UsageError("--groups and --no-groups contradict each other. Give one.")
    if typed["summarizer"] is not None and (typed["target"] or typed["groups"]):
        raise click.UsageError("--summarizer asks a question; --target and --groups are to search.")


def _vocabulary(typed: dict[str, Any]) -> Vocabulary:
    from dataclasses import replace

    from deap_metric.summaries import Vocabulary, read_vocabulary

    if typed["assign"] and not (typed["vocabulary"] and all("=" in x for x in typed["assign"])):
        raise click.UsageError("--assign takes COLUMN=TYPE, where TYPE is in the --vocabulary.")
    vocabulary = read_vocabulary(typed["vocabulary"]) if typed["vocabulary"] else Vocabulary()
    note(*vocabulary.skipped.values())
    vocabulary = vocabulary.assign(dict(text.rsplit("=", 1) for text in typed["assign"]))
    return replace(vocabulary, **{key: typed[key] for key in ("t_norm", "s_norm") if typed[key]})


def _read(typed: dict[str, Any]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the table, and the names of the columns in each role."""
    from deap_metric.io.columns import find_column, find_columns
    from deap_metric.io.reading import TableFile
    from deap_metric.summaries.vocabulary.conditions import as_condition, as_outcome
    from deap_metric.wording import counted

    source, choices = typed["data"], {key: typed[key] for key in ("header", "sheet")}
    file = TableFile(source, legacy=resumes_first_release(), **choices)
    names = file.names
    roles: dict[str, Any] = {role: find_columns(names, typed[role]) for role in _ROLES}
    roles["target"] = as_outcome(names, typed["target"])
    conditions = roles["target"], as_condition(typed["where"]), as_condition(typed["summarizer"])
    needed = [one.column for condition in conditions for one in condition.predicates()]
    needed += roles["groups"] + roles["given"]
    labels = {find_column(names, key): name for key, name in read_labels(typed["labels"]).items()}
    unread = [name for name in roles["ignore"] if name not in needed]
    frame = file.frame(unread, roles["categorical"])
    size = f"{counted(len(frame), 'row')} and {counted(frame.shape[1], 'column')}"
    note("; ".join([f"Read {size} from {source}", *frame.attrs.get("notes", ())]) + ".")
    if typed["no_groups"]:
        roles["groups"] = False
    for role in ("ignore", "categorical"):
        roles[role] = [name for name in roles[role] if name in frame]
    roles["labels"] = {name: label for name, label in labels.items() if name in frame}
    return frame, roles


def _find(frame: pd.DataFrame, roles: dict[str, Any], typed: dict[str, Any], run: Run) -> Summary:
    from deap_metric import summaries

    weights = read_weights(typed["weights"])
    shared = {key: typed[key] for key in ("vocabulary", "terms", "subject", "language")}
    shared |= {"weights": weights, "source": Path(typed["data"]).name}
    if typed["summarizer"] is not None:
        question = typed["summarizer"], typed["where"], typed["quantifier"]
        shared |= {role: roles[role] for role in ("given", "categorical", "labels")}
        return summaries.query(frame, *question, **shared)
    return summaries.summarize(
        frame,
        **roles,
        **shared,
        **{key: typed[key] for key in _SEARCH},
        progress=shows_progress(),
        checkpoint=run.checkpoints / "search.json",
    )


def _show_rows(summary: Summary, typed: dict[str, Any], run: Run) -> None:
    from deap_metric.io import export

    number = typed["rows"]
    if number > len(summary):
        note(f"There is no sentence {number}, so --rows shows nothing.")
        return
    rows = summary.numbered_rows(number - 1)
    export.write_csv(run, "rows.csv", rows.reset_index(allow_duplicates=True))
    if not typed["as_json"]:
        caption, examples = summary.examples(number - 1, _ROWS_SHOWN)
        show(f"\n{number}. {caption} (rows.csv)\n{examples.to_string(index=False)}")
