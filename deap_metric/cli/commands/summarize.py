"""`deap-metric summarize`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from deap_metric.cli import options
from deap_metric.cli.options import valued
from deap_metric.cli.runs import RunCommand, open_run, run_options
from deap_metric.cli.terminal import note, show
from deap_metric.errors import InputError
from deap_metric.summaries.options import METHODS, MOST_TERMS, Options

if TYPE_CHECKING:
    import pandas as pd

    from deap_metric.storage.runs import Run
    from deap_metric.summaries import Summary, Vocabulary

_ROWS_SHOWN = 20
_ROLES = ("target", "groups", "ignore", "categorical")
_SEARCH = ("size", "max_predicates", "min_support", "diversity", "confirm", "alpha", "method")


@click.command(cls=RunCommand, short_help="Describe a table in a few sentences.")
@options.data
@options.columns("--target", "The column to describe.  [default: any]")
@options.columns("--groups", "Rows that agree in these columns are not independent.")
@options.columns("--ignore", "Columns to leave out.")
@options.columns("--categorical", "Columns that hold categories though they look like numbers.")
@options.header
@options.sheet
@valued("--subject", str, Options.subject, "What the sentences call the rows.", "NOUN")
@valued("--size", options.COUNT, Options.size, "The most sentences.", "N")
@valued("--max-predicates", options.COUNT, Options.max_predicates, "The longest filter.", "N")
@valued("--min-support", options.SHARE, Options.min_support, "A filter's least share of rows.")
@valued("--diversity", options.SHARE, Options.diversity, "Its weight against goodness.")
@valued("--confirm/--no-confirm", bool, Options.confirm, "Leave out what chance could explain.")
@valued("--alpha", options.SHARE, Options.alpha, "The most risk of reporting noise.")
@valued("--method", click.Choice(METHODS), Options.method, "The search.")
@valued("--generations", click.IntRange(min=0), Options.generations, "Generations to breed.", "N")
@valued("--population", options.COUNT, Options.population_size, "Summaries in a generation.", "N")
@valued("--terms", click.IntRange(2, MOST_TERMS), Options.terms, "Terms for each column.", "N")
@click.option("--vocabulary", type=options.FILE, help="Terms and operators, as TOML or .xfl.")
@click.option("--assign", metavar="COLUMN=TYPE", multiple=True, help="Give a column an .xfl type.")
@click.option("--t-norm", metavar="NAME", help='"And": min, prod, bounded_prod or drastic_prod.')
@click.option("--s-norm", metavar="NAME", help='"Or": max, sum, bounded_sum or drastic_sum.')
@valued("--weights", str, ",".join(map(str, Options.weights)), "Those of T1 to T5.", "NUMBERS")
@click.option("--summarizer", metavar="CONDITION", help='Ask about, say, "mpg is low".')
@click.option("--where", metavar="CONDITION", help="The filter of that question.")
@click.option("--quantifier", metavar="NAME", help="Its quantifier.  [default: the truest]")
@click.option("--rows", type=options.COUNT, metavar="N", help="Show the rows behind sentence N.")
@run_options
def summarize(**given: Any) -> None:
    """Describe a table in sentences that are true, distinct and more than chance.

    DATA is a file, - for standard input, or a built-in table such as diabetes_progression.
    COLUMNS are names or numbers with commas between, and FIRST..LAST is a run of columns.

    With --summarizer, it measures your own sentence instead. A CONDITION reads like "age is low
    and pay is high", "age is low or pay is ?" or "most of (a is low, b is low, c is high)", and
    every term is tried in place of a question mark.
    """
    import pandas as pd

    from deap_metric.summaries.vocabulary.files import format_toml

    _check_mode(given)
    vocabulary = _vocabulary(given)
    frame, roles = _read(given)
    with open_run(frame, pd.DataFrame({"vocabulary": [format_toml(vocabulary)]})) as run:
        summary = _find(frame, roles, given | {"vocabulary": vocabulary}, run)
        if not given["as_json"]:
            show(summary)
        if given["rows"]:
            _show_rows(summary, given, run)
        run.write("summary.csv", summary.to_csv())
        run.write("vocabulary.toml", format_toml(summary.vocabulary))
        if given["report"]:
            run.write("report.html", summary.to_html())
        about = ("format", "version")
        run.write_results({k: v for k, v in summary.to_dict().items() if k not in about})


def _check_mode(given: dict[str, Any]) -> None:
    if given["summarizer"] is None and (given["where"] or given["quantifier"]):
        raise click.UsageError('--where and --quantifier need a --summarizer, such as "mpg is ?".')
    if given["summarizer"] is not None and (given["target"] or given["groups"]):
        raise click.UsageError("--summarizer asks a question; --target and --groups are to search.")


def _vocabulary(given: dict[str, Any]) -> Vocabulary:
    from dataclasses import replace

    from deap_metric.summaries import Vocabulary, read_vocabulary

    if given["assign"] and not (given["vocabulary"] and all("=" in x for x in given["assign"])):
        raise click.UsageError("--assign takes COLUMN=TYPE, where TYPE is in the --vocabulary.")
    vocabulary = read_vocabulary(given["vocabulary"]) if given["vocabulary"] else Vocabulary()
    vocabulary = vocabulary.assign(dict(text.rsplit("=", 1) for text in given["assign"]))
    return replace(vocabulary, **{key: given[key] for key in ("t_norm", "s_norm") if given[key]})


def _read(given: dict[str, Any]) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """Return the table, and the names of the columns in each role."""
    from deap_metric.io.columns import find_columns
    from deap_metric.io.reading import TableFile, read_table
    from deap_metric.wording import counted

    source, choices = given["data"], {key: given[key] for key in ("header", "sheet")}
    names = TableFile(source, **choices).names
    roles = {role: find_columns(names, given[role]) for role in _ROLES}
    needed = {*roles["target"], *roles["groups"]}
    unread = [name for name in roles["ignore"] if name not in needed]
    frame = read_table(source, ignore=unread, categorical=roles["categorical"], **choices)
    size = f"{counted(len(frame), 'row')} and {counted(frame.shape[1], 'column')}"
    note("; ".join([f"Read {size} from {source}", *frame.attrs.get("notes", ())]) + ".")
    for role in ("ignore", "categorical"):
        roles[role] = [name for name in roles[role] if name in frame]
    return frame, roles


def _find(frame: pd.DataFrame, roles: dict[str, Any], given: dict[str, Any], run: Run) -> Summary:
    from deap_metric import summaries

    try:
        weights = [float(weight) for weight in given["weights"].split(",")]
    except ValueError:
        raise InputError("--weights takes five numbers, such as 0.6,0.1,0.1,0.1,0.1.") from None
    words = {key: given[key] for key in ("vocabulary", "terms", "subject")}
    words |= {"weights": weights}
    if given["summarizer"] is not None:
        question = given["summarizer"], given["where"], given["quantifier"]
        return summaries.query(frame, *question, categorical=roles["categorical"], **words)
    return summaries.summarize(
        frame,
        **roles,
        **words,
        **{key: given[key] for key in (*_SEARCH, "generations")},
        population_size=given["population"],
        progress=not given["quiet"] and sys.stderr.isatty(),
        checkpoint=run.checkpoints / "search.json",
        n_jobs=given["n_jobs"],
        random_state=given["random_state"],
    )


def _show_rows(summary: Summary, given: dict[str, Any], run: Run) -> None:
    from deap_metric.io import export

    number = given["rows"]
    if number > len(summary):
        note(f"There is no sentence {number}, so --rows shows nothing.")
        return
    rows = summary.rows(number - 1)
    rows = rows.set_axis(rows.index + 1).rename_axis("row")
    export.write_csv(run, "rows.csv", rows.reset_index(allow_duplicates=True))
    if not given["as_json"]:
        show(f"\nThe clearest rows behind sentence {number}. rows.csv has all {len(rows):,}.")
        show(rows.iloc[:_ROWS_SHOWN, :-2][summary[number - 1].columns].to_string())
