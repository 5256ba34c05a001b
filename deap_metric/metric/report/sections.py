"""What a report shows of a learned distance: its features, its search, and the rows under it."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from deap_metric.io.columns import as_columns
from deap_metric.io.scaling import Matrix, Scaling
from deap_metric.metric import plot
from deap_metric.metric.axes import feature_importances
from deap_metric.metric.comparison import Comparison
from deap_metric.metric.plot.curves import Log, logs_of
from deap_metric.metric.plot.inputs import largest
from deap_metric.metric.plot.scene import sample_rows
from deap_metric.reporting.pages import new_figure

# Each fold costs a pass over the table and an SVD, and a few are enough to show what is stable.
_MOST_FOLDS = 5
_MOST_CELLS = 10_000_000
_MOST_COLUMNS = 2_500
# A diagonal is drawn as a square matrix, which for 50,000 weights would fill 20 GB.
_WIDEST_DIAGONAL = 500
_FEATURES_LISTED, _LEVELS_LISTED, _AXES_LISTED = 30, 8, 24
_ROWS_DRAWN = 1_200
_HEIGHT = 3.6
_SHORTEST_CURVE = 3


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


class Clouds(NamedTuple):
    """Some training rows under the Euclidean and the learned distance, and words for those rows."""

    before: Figure
    after: Figure
    rows: str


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
    clouds: Clouds | None


def drawn(height: float, draw: Callable[..., Axes], *arguments: Any, **options: Any) -> Figure:
    """Return a page's figure of one plot."""
    figure = new_figure(height)
    draw(*arguments, **options, ax=figure.subplots())
    return figure


def comparison_sections(comparison: Comparison, names: Sequence[str]) -> dict[str, Section]:
    """Describe some of a comparison's distances. Only the first shows the rows."""
    if not names:
        return {}
    holdout, sections = comparison.holdout, {}
    features = holdout.table.schema.features
    affordable = min(_MOST_CELLS // holdout.table.features.size, _MOST_COLUMNS // len(features))
    folds = max(1, min(_MOST_FOLDS, affordable, len(holdout.splits)))
    shares = {name: np.zeros((folds, len(features))) for name in names}
    # Backwards, so that one fold is in memory at a time and the first is left for the pictures.
    for number in reversed(range(folds)):
        fold = comparison.fold(number)
        sample = sample_rows(fold.train_labels, holdout.numeric, _ROWS_DRAWN)
        rows = fold.scaling.standardise(fold.raw_train[sample])
        for name in names:
            matrix, kept = _square(comparison[name].folds[number].entries, rows)
            by_column = feature_importances(matrix, rows[:, kept])
            shares[name][number] = np.bincount(fold.origins[kept], by_column, len(features))
    for name in names:
        matrix, kept = _square(comparison[name].folds[0].entries, rows)
        clouds = None
        if name == names[0]:
            frame = pd.DataFrame(rows[:, kept], columns=np.array(fold.feature_names)[kept])
            labels = holdout.table.labels[fold.split.train[sample]]
            clouds = _clouds(frame, labels, matrix, holdout.numeric, len(fold.raw_train))
        logs = logs_of(comparison, name)
        # A search that is not of single matrices, or has a user's fitness, ends somewhere else.
        ends = [log[-1]["best"] if "held_out" in log[-1] else np.nan for log in logs]
        own = bool(logs) and not np.isclose(np.mean(ends), comparison[name].training_fitness)
        sections[name] = Section(
            features=_features(features, shares[name], matrix, fold.origins[kept]),
            feature_count=len(features),
            folds=folds,
            search=_search(logs, own, scoring=comparison.plan.scoring),
            own_fitness=own,
            clouds=clouds,
        )
    return sections


def model_section(model: Any, X: Any, y: np.ndarray, inputs: Sequence[str]) -> Section:
    """Describe a model's distance on its training rows, whose columns are called `inputs`."""
    schema = model.schema_
    numeric = schema.task == "regression"
    # Only the sample is encoded, so the page costs the same for any number of rows.
    sample = sample_rows(y, numeric, _ROWS_DRAWN)
    with warnings.catch_warnings(action="ignore"):  # It would say nothing that `fit` has not.
        rows = model.encode(as_columns(X).take(sample, axis=0)).to_numpy()
    used = pd.Index(schema.inputs).get_indexer(schema.features)
    names = [inputs[position] for position in used]
    origins = model.encoder_.origins_ if model.encoder_ else np.arange(len(used))
    # In their own units, features of small numbers would seem to have all the weight.
    scaling = Scaling.measure(rows, winsorise=False)
    matrix = scaling.on_standardised(model.components_)
    encoded = names if len(origins) == len(names) else model.encoded_names_
    frame = pd.DataFrame(scaling.standardise(rows), columns=encoded)
    return Section(
        features=_features(names, model.feature_importances_[None, used], matrix, origins),
        feature_count=len(names),
        folds=1,
        search=_search(
            [model.logbook_] if len(model.logbook_ or ()) >= _SHORTEST_CURVE else [],
            own_fitness=True,
        ),
        own_fitness=True,
        clouds=_clouds(frame, y[sample], matrix, numeric, len(y)),
    )


def _clouds(rows: pd.DataFrame, y: np.ndarray, matrix: Matrix, numeric: bool, count: int) -> Clouds:
    before, after = (drawn(_HEIGHT, plot.data, rows, y, m, numeric=numeric) for m in (None, matrix))
    which = "The" if len(rows) == count else f"{len(rows):,} of the {count:,}"
    return Clouds(before, after, f"{which} training rows")


def _search(logs: list[Log], own_fitness: bool, **options: Any) -> Figure | None:
    if not logs:
        return None
    figure = drawn(_HEIGHT, plot.convergence, logs, **options)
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
    is_square = len(matrix) == len(origins)
    if is_square and np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()):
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
