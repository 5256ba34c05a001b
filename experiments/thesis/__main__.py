"""Rebuild the study of López Díaz (2010). From the root folder: python -m experiments.thesis"""

import argparse
import shutil
import sys
from pathlib import Path

from tqdm import tqdm

import deap_metric as dm
from deap_metric.metric.settings import GASettings
from deap_metric.storage import ensure_writable, write_atomic
from experiments.thesis import domains, figures, tables
from experiments.thesis.analysis import METHODS

DOCS = Path(__file__).parents[2] / "docs"
MARKER = "<!-- python -m experiments.thesis --docs writes everything below this line. -->\n"

FULL = {"seeds": 10, "folds": 10, "settings": GASettings(), "eeg_step": 1}
QUICK = {"seeds": 2, "folds": 3, "settings": GASettings(20, 15), "eeg_step": 16}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m experiments.thesis", description=__doc__)
    add = parser.add_argument
    add("--quick", action="store_true", help="short searches, few folds and few EEG rows")
    add("--seeds", type=int, help=f"default {FULL['seeds']}, or {QUICK['seeds']} with --quick")
    add("--domains", nargs="+", choices=domains.NAMES, default=domains.NAMES)
    add("--eeg", type=Path, metavar="FOLDER", help="recordings of BCI Competition III set V")
    add("--out", type=Path, metavar="FOLDER", help="default runs/thesis, or runs/thesis-quick")
    add("--fresh", action="store_true", help="discard the folder's checkpoints, and start again")
    add("--docs", action="store_true", help="also put the tables and figures in docs/thesis.md")
    options = parser.parse_args()
    if options.seeds is not None and options.seeds < 1:
        parser.error("--seeds must be at least 1")
    for name, value in (QUICK if options.quick else FULL).items():
        if getattr(options, name, None) is None:
            setattr(options, name, value)
    options.out = options.out or Path("runs", "thesis-quick" if options.quick else "thesis")
    return options


def run_study(options: argparse.Namespace) -> tables.Results:
    """Compare the methods on each domain and seed, resuming whatever the folder holds."""
    chosen = domains.choose(options.domains, options.eeg, options.eeg_step)
    checkpoints = ensure_writable(options.out / "checkpoints")
    work = [(d, seed) for d in chosen if not d.skipped for seed in range(options.seeds)]
    results: tables.Results = {domain: [] for domain in chosen}
    if options.fresh:
        for domain, seed in work:
            shutil.rmtree(checkpoints / f"{domain.key}-{seed}", ignore_errors=True)
    for domain, seed in (progress := tqdm(work, unit="run", disable=None)):
        progress.set_description(domain.title)
        comparison = dm.compare(
            **domain.arguments(seed),
            genomes=list(METHODS),
            cv=options.folds,
            scale=False,
            settings=options.settings,
            checkpoint=checkpoints / f"{domain.key}-{seed}",
            random_state=seed,
        )
        results[domain].append(comparison)
    return results


def write_results(results: tables.Results, options: argparse.Namespace) -> None:
    protocol = (
        f"Seeds: {options.seeds}. The genetic algorithm runs {options.settings.population_size} "
        f"individuals for at most {options.settings.generations} generations."
    )
    tables.write_tables(results, options.out)
    tables.write_annex(results, options.out)
    write_atomic(options.out / "results.md", tables.results_page(results, protocol, images=""))
    drawn = [domain for domain, runs in results.items() if runs]
    for domain in drawn:
        figure = figures.domain_figure(domain.title, results[domain])
        figure.savefig(options.out / f"{domain.key}.png", dpi=90)
    if options.docs:
        images = ensure_writable(DOCS / "images")
        for domain in drawn:
            shutil.copy(options.out / f"{domain.key}.png", images / f"thesis-{domain.key}.png")
            if domain.key == "random_rotated":
                figures.overview_figure(results[domain]).savefig(images / "overview.png", dpi=130)
        method, _, _ = (DOCS / "thesis.md").read_text(encoding="utf-8").partition(MARKER)
        page = tables.results_page(results, protocol, images="images/thesis-")
        write_atomic(DOCS / "thesis.md", f"{method}{MARKER}\n{page}")


def main() -> None:
    options = parse_arguments()
    try:
        results = run_study(options)
        write_results(results, options)
    except dm.InputError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. Run the command again, without --fresh, to resume.")
    print(tables.summary_table(results).to_string(index=False))
    print(f"Tables, figures and matrices are in {options.out}; start with results.md.")


if __name__ == "__main__":
    main()
