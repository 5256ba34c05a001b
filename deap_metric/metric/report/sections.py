"""What a report shows of a learned distance: its features, its search, and the rows under it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from deap_metric.io.scaling import Matrix, Scaling
from deap_metric.metric import plot
from deap_metric.metric.axes import feature_importances
from deap_metric.metric.comparison import Comparison
from deap_metric.metric.plot.curves import Log
from deap_metric.metric.plot.inputs import largest
from deap_metric.reporting.pages import new_figure

# Each fold costs a pass over the table and an SVD, and a few are enough to show what is stable.
_MOST_FOLDS = 5
_MOST_CELLS = 10_000_000
_MOST_COLUMNS = 2_500
# A diagonal is drawn as a square matrix, which for 50,000 weights would fill 20 GB.
_WIDEST_DIAGONAL = 500
_FEATURES_LISTED, _LEVELS_LISTED, _AXES_LISTED = 30, 8, 24
_ROWS_DRAWN, _ROWS_A_CLASS, _CLASSES_KEPT = 1_200, 10, 12


class Feature(NamedTuple):
    """A line of the table of features.

    `low` and `high` are the range of its `share` over the folds. `weights` holds a list of colours
    for each of its columns of M: one, or one for each category.
    """

    name: str
    share: float
    low: float
    high: float
    weights: list[list[str]]


@dataclass(frozen=True)
class Section:
    """All that a page shows of one distance. `folds` is how many the features' shares come from.

    With `own_fitness`, the search's curve is not the training fitness that a comparison gives.
    """

    features: list[Feature]
    feature_count: int
    folds: int
    search: Figure | None
    own_fitness: bool
    before: Figure | None
    after: Figure | None
    sampled: str


def drawn(height: float, draw: Callable[..., Axes], *arguments: Any, **options: Any) -> Figure:
    """Return a page's figure of one plot."""
    figure = new_figure(height)
    draw(*arguments, **options, ax=figure.subplots())
    return figure


def sample_rows(labels: np.ndarray, numeric: bool) -> np.ndarray:
    """Choose the rows to draw, with a few of each of the larger classes however rare."""
    order = np.random.default_rng(0).permutation(len(labels))
    if numeric:
        return np.sort(order[:_ROWS_DRAWN])
    codes = pd.factorize(labels)[0][order]
    floors = (
        order[codes == code][:_ROWS_A_CLASS] for code in largest(np.bincount(codes), _CLASSES_KEPT)
    )
    return np.unique(np.concatenate([order[:_ROWS_DRAWN], *floors]))


def comparison_sections(
    comparison: Comparison, logs: Mapping[str, list[Log]]
) -> dict[str, Section]:
    """Describe each of the distances that `logs` names. Only the first shows the rows."""
    holdout, sections = comparison.holdout, dict[str, Section]()
    cells = holdout.table.features
    affordable = min(_MOST_FOLDS, _MOST_CELLS // cells.size, _MOST_COLUMNS // cells.shape[1])
    shares: dict[str, list[pd.Series]] = {name: [] for name in logs}
    # Backwards, so that one fold is in memory at a time and the first is left for the pictures.
    for number in reversed(range(max(1, min(affordable, len(holdout.splits))) if logs else 0)):
        fold = comparison.fold(number)
        sample = sample_rows(fold.train_labels, holdout.numeric)
        rows = fold.scaling.standardise(fold.raw_train[sample])
        for name in logs:
            matrix, kept = _square(comparison[name].folds[number].entries, rows)
            share = pd.Series(feature_importances(matrix, rows[:, kept]))
            shares[name].append(share.groupby(fold.origins[kept]).sum())
    for name, own in logs.items():
        matrix, kept = _square(comparison[name].folds[0].entries, rows)
        labels = holdout.table.labels[fold.split.train[sample]]
        frame = pd.DataFrame(rows[:, kept], columns=np.array(fold.feature_names)[kept])
        by_fold = pd.DataFrame(shares[name], columns=range(cells.shape[1])).fillna(0).to_numpy()
        # A search that is not of single matrices, or has a user's fitness, ends somewhere else.
        ends = [log[-1]["best"] if "held_out" in log[-1] else np.nan for log in own]
        own_fitness = bool(own) and not np.isclose(np.mean(ends), comparison[name].training_fitness)
        sections[name] = Section(
            _features(holdout.table.schema.features, by_fold, matrix, fold.origins[kept]),
            cells.shape[1],
            len(by_fold),
            _search(own, own_fitness, scoring=comparison.plan.scoring),
            own_fitness,
            None if sections else drawn(3.6, plot.data, frame, labels, numeric=holdout.numeric),
            None
            if sections
            else drawn(3.6, plot.data, frame, labels, matrix, numeric=holdout.numeric),
            _sampled(len(sample), len(fold.raw_train)),
        )
    return sections


def model_section(
    model: Any, rows: Matrix, labels: np.ndarray, columns: Sequence[str], count: int
) -> Section:
    """Describe a model's distance from some of its `count` encoded training rows."""
    schema = model.schema_
    used = pd.Index(schema.inputs).get_indexer(schema.features)
    origins = model.encoder_.origins_ if model.encoder_ else np.arange(len(used))
    # In their own units, features of small numbers would seem to have all the weight.
    scaling = Scaling.measure(rows, winsorise=False)
    matrix, names = scaling.on_standardised(model.components_), [columns[at] for at in used]
    encoded = names if len(origins) == len(names) else model.encoded_names_
    frame, numeric = (
        pd.DataFrame(scaling.standardise(rows), columns=encoded),
        schema.task == "regression",
    )
    return Section(
        _features(names, model.feature_importances_[None, used], matrix, origins),
        len(names),
        1,
        _search([model.logbook_] if model.logbook_ else [], own_fitness=True),
        True,
        drawn(3.6, plot.data, frame, labels, numeric=numeric),
        drawn(3.6, plot.data, frame, labels, matrix, numeric=numeric),
        _sampled(len(rows), count),
    )


def _search(logs: list[Log], own_fitness: bool, **options: Any) -> Figure | None:
    if not logs:
        return None
    figure = drawn(3.6, plot.convergence, logs, **options)
    if own_fitness:
        figure.axes[0].set_ylabel("the search's own fitness")
    return figure


def _square(entries: Any, rows: Matrix) -> tuple[Matrix, np.ndarray]:
    """Return a matrix and the columns that it acts on: of a wide diagonal, the heaviest."""
    if entries.ndim == 2:
        return entries, np.arange(entries.shape[1])
    kept = np.sort(largest(np.abs(entries) * rows.std(axis=0), _WIDEST_DIAGONAL))
    return np.diag(entries[kept]), kept


def _features(
    names: Sequence[str], shares: Matrix, matrix: Matrix, origins: np.ndarray
) -> list[Feature]:
    """List the features that count most. `origins` gives the feature of each column of M."""
    if np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()) and len(matrix) == len(
        origins
    ):
        matrix = matrix.diagonal()[None]
    shown = matrix[np.sort(largest(np.linalg.norm(matrix, axis=1), _AXES_LISTED))]
    colours = matplotlib.colormaps["PuOr"](0.5 + 0.5 * shown.T / (np.abs(shown).max() or 1))
    return [
        Feature(
            names[at],
            shares[:, at].mean(),
            shares[:, at].min(),
            shares[:, at].max(),
            [list(map(to_hex, column)) for column in colours[origins == at][:_LEVELS_LISTED]],
        )
        for at in largest(shares.mean(axis=0), _FEATURES_LISTED)
    ]


def _sampled(shown: int, count: int) -> str:
    return "The training rows" if shown == count else f"{shown:,} of the {count:,} training rows"
