"""A figure for each domain, and the README's picture."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import deap_metric as dm
from deap_metric.metric.comparison import Comparison
from deap_metric.metric.genomes import GENOMES
from deap_metric.metric.plot.curves import Log, logs_of

METHODS = {
    "identity": "Euclidean",
    "diagonal": "Diagonal",
    "symmetric": "Symmetric",
    "full": "Full",
    "auto": "Default learner",
    "nca": "NCA",
}
_CLOSE_UP_ROWS = 16


def domain_figure(title: str, runs: list[Comparison]) -> Figure:
    """Draw the accuracies and the thesis's searches over all seeds, and one fold's rows."""
    figure = Figure((12, 7.2), layout="constrained")
    figure.suptitle(title, weight="bold")
    top, bottom = figure.subfigures(2, 1)
    scores, curves = top.subplots(1, 2)
    _accuracies(runs, scores).set_title("Mean over the seeds")
    generations = runs[0].plan.settings.generations
    logs = {
        METHODS[name]: [_essentials(log, generations) for run in runs for log in logs_of(run, name)]
        for name in GENOMES
    }
    dm.plot.convergence(logs, ax=curves).set_title("The genetic algorithm")

    given, close, mapped = bottom.subplots(1, 3, gridspec_kw={"wspace": 0.08})
    rows, labels, matrix = _first_fold(runs)
    near = np.argsort(np.linalg.norm(rows - rows.median(), axis=1))[:_CLOSE_UP_ROWS]
    _rows(given, "Training rows, as given", rows, labels)
    _rows(close, f"The {_CLOSE_UP_ROWS} most central", rows.iloc[near], labels[near])
    dm.plot.data(rows, labels, matrix, ax=mapped).set_title("Mapped by the default learner")
    return figure


def overview_figure(runs: list[Comparison]) -> Figure:
    """Draw the rotated random domain before and after, and the accuracies, in one strip."""
    figure = Figure((13, 3.7), layout="constrained")
    before, after, scores = figure.subplots(1, 3, width_ratios=(1, 1, 0.8))
    rows, labels, matrix = _first_fold(runs)
    _rows(before, "Two classes in rotated noise", rows, labels)
    _rows(after, "Under the evolved distance", rows, labels, matrix)
    for ax in (before, after):
        ax.set(aspect="auto", xlabel="principal component 1", ylabel="principal component 2")
    figure.legend(
        *before.get_legend_handles_labels(), title="class", loc="outside left upper", frameon=False
    )
    _accuracies(runs, scores).set(title="1-NN accuracy", ylabel="")
    return figure


def _accuracies(runs: list[Comparison], ax: Axes) -> Axes:
    table = pd.concat([run.to_frame() for run in runs]).groupby("genome", sort=False).mean()
    dm.plot.comparison(table, ax=ax).set_yticklabels(table.index.map(METHODS))
    return ax


def _essentials(log: Log, generations: int) -> Log:
    """Keep the best and its held-out accuracy, held to the end where a perfect run stopped."""
    padded = [*log, *[log[-1]] * (generations + 1 - len(log))]
    return [{"best": row["best"], "held_out": row["held_out"]} for row in padded]


def _first_fold(runs: list[Comparison]) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    fold = runs[0].fold(0)
    rows = pd.DataFrame(fold.train_rows, columns=fold.feature_names)
    return rows, runs[0].holdout.classes[fold.train_labels], runs[0]["auto"].folds[0].matrix


def _rows(
    ax: Axes, title: str, rows: pd.DataFrame, labels: np.ndarray, matrix: np.ndarray | None = None
) -> None:
    dm.plot.data(rows, labels, matrix, ax=ax).set_title(title)
    ax.get_legend().remove()
