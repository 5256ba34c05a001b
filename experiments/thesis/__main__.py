"""Rebuild the study of López Díaz (2010). From the root folder: python -m experiments.thesis"""

import argparse
import shutil
import sys
from pathlib import Path

import pandas as pd

import deap_metric as dm
from deap_metric.metric.comparison.study_results import Study
from deap_metric.reporting.typesetting import to_latex, to_markdown
from deap_metric.storage import ensure_writable, write_atomic
from experiments.thesis import domains, figures
from experiments.thesis.figures import METHODS

DOCS = Path(__file__).parents[2] / "docs"
MARKER = "<!-- python -m experiments.thesis --docs writes everything below this line. -->\n"

FULL = {"seeds": 10, "eeg_seeds": 1, "folds": 10, "settings": dm.GASettings(), "eeg_step": 1}
QUICK = {"seeds": 2, "eeg_seeds": 1, "folds": 3, "settings": dm.GASettings(20, 15), "eeg_step": 16}
# A wider matrix fits no page, and is left to its CSV file.
MOST_ANNEX_COLUMNS = 12


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m experiments.thesis", description=__doc__)
    add = parser.add_argument
    add("--quick", action="store_true", help="short searches, few folds and few EEG rows")
    add("--seeds", type=int, help="default 10, or 2 with --quick; for the EEG, 1")
    add("--domains", nargs="+", choices=domains.NAMES, default=domains.NAMES)
    add("--eeg", type=Path, metavar="FOLDER", help="recordings of BCI Competition III set V")
    add("--out", type=Path, metavar="FOLDER", help="default runs/thesis, or runs/thesis-quick")
    add("--fresh", action="store_true", help="discard the folder's checkpoints, and start again")
    add("--docs", action="store_true", help="also rewrite docs/measurements/thesis.md")
    options = parser.parse_args()
    options.eeg_seeds = options.seeds
    for name, value in (QUICK if options.quick else FULL).items():
        if getattr(options, name, None) is None:
            setattr(options, name, value)
    options.out = options.out or Path("runs", "thesis-quick" if options.quick else "thesis")
    return options


def run(tables: dict, seeds: int, options: argparse.Namespace) -> Study:
    """Study the tables as the thesis does: 1-NN on unscaled features, for so many generations."""
    checkpoints = options.out / "checkpoints"
    for key in tables if options.fresh else ():
        for folder in checkpoints.glob(f"{key}-*"):
            shutil.rmtree(folder)
    return dm.study(
        tables,
        list(METHODS),
        seeds,
        evaluations=None,
        k=1,
        cv=options.folds,
        scale=False,
        settings=options.settings,
        checkpoint=checkpoints,
        progress=sys.stderr.isatty(),
    )


def caption(study: Study) -> str:
    """Return the study's caption under the names that the page uses."""
    return study.caption.replace('"identity"', METHODS["identity"])


def summary(study: Study) -> pd.DataFrame:
    """Return the study's table under the names that the page uses."""
    return study.table().rename(index=domains.title, columns=METHODS).rename_axis("Domain")


def write_domain(study: Study, key: str, out: Path) -> str:
    """Write a domain's tables and figure, and return its section of the page."""
    numbers, runs = study.to_frame().loc[key], study[key]
    table = pd.DataFrame(
        {
            "Held-out accuracy": study.table().loc[key],
            "Against Euclidean": (100 * numbers["difference"]).map("{:+z.1f}".format, "ignore"),
            "p": numbers["p_holm"].map("{:.2g}".format, "ignore"),
            "Training fitness": (100 * numbers["training_fitness"]).map("{:.1f}".format),
            "Evaluations a fold": numbers["evaluations"].map("{:,.0f}".format),
        }
    )
    table = table.fillna("").rename(index=METHODS).rename_axis("Distance")
    by_seed = pd.concat({run.holdout.seed: run.folds_frame() for run in runs}, names=["seed"])
    write_atomic(out / f"{key}.csv", numbers.to_csv())
    write_atomic(out / f"{key}-folds.csv", by_seed.droplevel(1).to_csv())
    write_atomic(out / f"{key}.tex", to_latex(table))
    title, (rows, features) = domains.title(key), runs[0].holdout.table.features.shape
    figures.domain_figure(title, runs).savefig(out / f"{key}.png", dpi=90)
    return (
        f"### {title}\n\n{rows:,} rows of {features} features, scored on "
        f"{runs[0].holdout.description}.\n\n{to_markdown(table)}\n"
        f"![{title}: accuracy, convergence and the rows]({key}.png)\n"
    )


def write_annex(comparisons: dict, out: Path) -> None:
    """Write each method's matrix of highest training fitness, scaled to a largest entry of ±1."""
    pages, latex = ["# The best matrices\n"], []
    for key, runs in comparisons.items():
        matrices = {}
        for name in runs[0].distances:
            folds = [fold for run in runs for fold in run[name].folds]
            best = max(folds, key=lambda fold: fold.training_fitness).matrix
            matrices[name] = pd.DataFrame(
                best / abs(best).max(), columns=runs[0].fold(0).feature_names
            )
            if best.shape[1] <= MOST_ANNEX_COLUMNS:
                heading, text = (
                    f"{domains.title(key)}: {METHODS[name]}",
                    matrices[name].map("{:z.3g}".format),
                )
                pages += [f"## {heading}\n", to_markdown(text)]
                latex += [f"\\paragraph{{{heading}}}", to_latex(text)]
        write_atomic(
            out / f"{key}-matrices.csv", pd.concat(matrices, names=["genome", "row"]).to_csv()
        )
    write_atomic(out / "annex.md", "\n".join(pages))
    write_atomic(out / "annex.tex", "\n".join(latex))


def write_docs(page: str, comparisons: dict, out: Path) -> None:
    images = ensure_writable(DOCS / "images")
    for key in comparisons:
        shutil.copy(out / f"{key}.png", images / f"thesis-{key}.png")
        page = page.replace(f"({key}.png)", f"(../images/thesis-{key}.png)")
    if "random_rotated" in comparisons:
        figures.overview_figure(comparisons["random_rotated"]).savefig(
            images / "overview.png", dpi=130
        )
    path = DOCS / "measurements" / "thesis.md"
    method, _, _ = path.read_text(encoding="utf-8").partition(MARKER)
    write_atomic(path, f"{method}{MARKER}\n{page}")


def main() -> None:
    options = parse_arguments()
    out = options.out
    try:
        small, eeg, skipped = domains.choose(options.domains, options.eeg, options.eeg_step)
        # The EEG costs far more than the rest, so it is a study of its own with fewer seeds.
        parts = [(small, options.seeds), (eeg, options.eeg_seeds)]
        studies = [run(tables, seeds, options) for tables, seeds in parts if tables]
    except dm.InputError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. Run the command again, without --fresh, to resume.")
    if not studies:
        sys.exit("\n".join(skipped))
    tables = [f"{caption(study)}\n\n{to_markdown(summary(study))}" for study in studies]
    sections = [write_domain(study, key, out) for study in studies for key in study.comparisons]
    page = "\n".join(["## Results\n", *tables, *(f"{line}\n" for line in skipped), *sections])
    comparisons = {key: runs for study in studies for key, runs in study.comparisons.items()}
    scores = pd.concat(study.to_frame()["score"].unstack(sort=False) for study in studies)
    write_atomic(out / "summary.csv", scores.to_csv(index_label="domain"))
    write_atomic(out / "summary.tex", "\n".join(to_latex(summary(study)) for study in studies))
    write_atomic(out / "results.md", page)
    write_annex(comparisons, out)
    if options.docs:
        write_docs(page, comparisons, out)
    print(
        *studies,
        *skipped,
        f"Tables, figures and matrices are in {out}; start with results.md.",
        sep="\n",
    )


if __name__ == "__main__":
    main()
