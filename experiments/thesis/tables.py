"""The study's tables and annex, as Markdown, CSV and LaTeX."""

from pathlib import Path

import pandas as pd

from deap_metric.metric.comparison import Comparison
from deap_metric.storage import write_atomic
from experiments.thesis.analysis import METHODS, best_matrix, summarise
from experiments.thesis.domains import Domain

Results = dict[Domain, list[Comparison]]

_SIGNIFICANT = 0.05
# A wider matrix fits no page, and is left to its CSV file.
_MAX_ANNEX_COLUMNS = 12


def write_tables(results: Results, folder: Path) -> None:
    """Write every table: figures in full as CSV, and rounded as LaTeX."""
    numbers = {domain: summarise(runs) for domain, runs in results.items() if runs}
    accuracies = {domain.key: table["accuracy"] for domain, table in numbers.items()}
    summary = pd.DataFrame(accuracies, index=list(METHODS)).T.reindex([d.key for d in results])
    summary["skipped"] = [domain.skipped for domain in results]
    write_atomic(folder / "summary.csv", summary.to_csv(index_label="domain"))
    write_atomic(folder / "summary.tex", _latex(summary_table(results)))
    for domain, table in numbers.items():
        folds = {run.holdout.seed: run.folds_frame() for run in results[domain]}
        by_seed = pd.concat(folds, names=["seed"]).droplevel(1)
        write_atomic(folder / f"{domain.key}.csv", table.to_csv())
        write_atomic(folder / f"{domain.key}-folds.csv", by_seed.to_csv())
        write_atomic(folder / f"{domain.key}.tex", _latex(_domain_table(table)))


def write_annex(results: Results, folder: Path) -> None:
    """Write each domain's best matrices."""
    pages, latex = ["# The best matrices"], []
    for domain, runs in results.items():
        if not runs:
            continue
        matrices = {name: best_matrix(runs, name) for name in METHODS if name != "identity"}
        file = f"{domain.key}-matrices.csv"
        write_atomic(folder / file, pd.concat(matrices, names=["genome", "row"]).to_csv())
        pages.append(f"## {domain.title}")
        if len(runs[0].holdout.table.schema.features) > _MAX_ANNEX_COLUMNS:
            pages.append(f"Too wide for a page: see [{file}]({file}).")
            continue
        for name, matrix in matrices.items():
            text = matrix.map("{:z.3g}".format)
            pages += [f"### {METHODS[name]}", markdown(text)]
            latex += [f"\\paragraph{{{domain.title}: {METHODS[name]}}}", _latex(text)]
    write_atomic(folder / "annex.md", "\n\n".join(pages) + "\n")
    write_atomic(folder / "annex.tex", "\n".join(latex))


def results_page(results: Results, protocol: str, images: str) -> str:
    """Return the summary and each domain's table and figure, whose path starts with `images`."""
    parts = [
        "## Results",
        f"Held-out accuracy of 1-NN in percent, ± its standard deviation over the seeds. ▲ and ▼ "
        f"mark a method above or below Euclidean at p < {_SIGNIFICANT}. {protocol}",
        markdown(summary_table(results, marks=("▲", "▼"))),
    ]
    for domain, runs in results.items():
        if runs:
            rows, features = runs[0].holdout.table.features.shape
            parts += [
                f"### {domain.title}",
                f"{rows:,} rows of {features} features, scored on {runs[0].holdout.description}.",
                markdown(_domain_table(summarise(runs))),
                f"![{domain.title}: accuracy, convergence and the rows]({images}{domain.key}.png)",
            ]
    return "\n\n".join(parts) + "\n"


def summary_table(results: Results, marks: tuple[str, str] = ("", "")) -> pd.DataFrame:
    """Return a row of text a domain, with `marks` beside significant gains and losses."""
    rows = []
    for domain, runs in results.items():
        cells = [f"skipped: {domain.skipped}", *[""] * (len(METHODS) - 1)]
        if runs:
            cells = [
                f"{_accuracy(row)} {marks[row.difference < 0] * (row.p < _SIGNIFICANT)}".strip()
                for row in summarise(runs).itertuples()
            ]
        rows.append([domain.title, *cells])
    return pd.DataFrame(rows, columns=["Domain", *METHODS.values()])


def markdown(table: pd.DataFrame) -> str:
    """Return a table of text as Markdown."""
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _domain_table(numbers: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Distance": METHODS[row.Index],
            "Held-out accuracy": _accuracy(row),
            "Against Euclidean": "" if pd.isna(row.p) else f"{100 * row.difference:+z.1f}",
            "p": "" if pd.isna(row.p) else "under 0.001" if row.p < 0.001 else f"{row.p:.3f}",
            "Training fitness": f"{100 * row.training_fitness:.1f}",
            "Seconds a seed": f"{row.seconds:.2f}",
        }
        for row in numbers.itertuples()
    )


def _accuracy(row: pd.Series) -> str:
    spread = "" if pd.isna(row.spread) else f" ± {100 * row.spread:.1f}"
    return f"{100 * row.accuracy:.1f}{spread}"


def _latex(table: pd.DataFrame) -> str:
    return table.to_latex(index=False, escape=True)
