"""The fitness of the default search: k-NN on rows that the matrices never saw."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deap_metric.checks import as_classes, as_features
from deap_metric.io.scaling import Matrix, Scaling
from deap_metric.metric.axes import principal_axes, symmetric_form
from deap_metric.metric.fitness import KNNFitness
from deap_metric.metric.search.parts import TrainingPart
from deap_metric.metric.search.splits import folds_and_blocks, searched_rows
from deap_metric.parallel import thread_map

# Wider margins reward a matrix for dropping dimensions, even where that costs hits.
_MARGIN_WIDTH = 0.02


class HeldOutFitness:
    """Score an individual's matrices, each on the fold that it was trained without.

    Calling it on an individual gives a share of the perfect score, as a 1-tuple.

    Parameters
    ----------
    X, y, k, cv, groups, objective, n_components, n_jobs, device
        As for `make_search_toolbox`.

    Attributes
    ----------
    parts : list of TrainingPart
        The rows outside each fold.
    rows, folds : ndarray
        The positions in X of the rows that are used, and the fold of each.
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        k: int = 1,
        cv: Any = None,
        groups: ArrayLike | None = None,
        objective: str = "margin",
        n_components: int | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        X = as_features(X)
        labels = as_classes(y, len(X))
        self.n_components, self.n_jobs = n_components, n_jobs
        self.rows = searched_rows(labels)
        folds, blocks = (ids[self.rows] for ids in folds_and_blocks(labels, cv, groups))
        self.folds = np.unique(folds, return_inverse=True)[1]
        X, labels = X[self.rows], labels[self.rows]
        self.scaling = Scaling.measure(X)
        self._tamed = self.scaling.winsorise(X)
        standardised = self.scaling.standardise(X)
        weights = class_weights(labels, objective)

        def prepare(fold: int) -> tuple[TrainingPart, KNNFitness]:
            held_out, kept = self.folds == fold, self.folds != fold
            part = TrainingPart(
                self._tamed[kept], labels[kept], blocks[kept], weights[kept], n_components
            )
            return part, KNNFitness(
                part.project(standardised),
                labels,
                k=min(k, int(kept.sum())),
                cv=held_out.astype(np.intp),
                rows=held_out,
                objective=objective,
                margin_width=_MARGIN_WIDTH,
                n_jobs=1,
                device=device,
            )

        prepared = thread_map(prepare, range(self.folds.max() + 1), n_jobs)
        self.parts = [part for part, _ in prepared]
        self._judges = [judge for _, judge in prepared]

    def __call__(self, individual: Any) -> tuple[float]:
        return self.batch([individual])[0]

    def batch(self, individuals: Sequence[Any]) -> list[tuple[float]]:
        """Score several individuals, in one kernel call a fold."""
        matrices = np.stack([individual.matrices for individual in individuals], axis=1)
        scores = thread_map(
            lambda fold: self._judges[fold].scores(matrices[fold]) / self._judges[fold].perfect,
            range(len(self._judges)),
            self.n_jobs,
        )
        shares = np.average(scores, axis=0, weights=np.bincount(self.folds))
        return [(share,) for share in shares.tolist()]

    def on_parts(self, matrix: Matrix) -> Matrix:
        """Turn a matrix for raw rows into an individual's matrices."""
        matrix = self.scaling.on_standardised(matrix)
        return np.array(
            [part.normalise(symmetric_form(part.project(matrix))) for part in self.parts]
        )

    def fold_matrices(self, matrices: Matrix) -> Matrix:
        """Rewrite each of an individual's matrices as one for raw rows."""
        pairs = zip(self.parts, matrices, strict=True)
        return np.array([self._for_raw_rows(matrix @ part.basis) for part, matrix in pairs])

    def matrix(self, matrices: Matrix) -> Matrix:
        """Return the mean of an individual's matrices, as one for raw rows.

        Its rows are ordered by how widely they spread the data.
        """
        if not self._wide:
            return self._for_raw_rows(matrices.mean(axis=0))
        # The parts have different axes, which must meet in one space to average.
        bases = np.array([part.basis for part in self.parts])
        axes, images = np.concatenate(bases), np.concatenate(matrices @ bases)
        overlaps, directions = np.linalg.eigh(axes @ axes.T)
        spanned = overlaps > 1e-9
        placement = (directions[:, spanned] * np.sqrt(overlaps[spanned])).T
        return self._for_raw_rows(placement @ images / len(bases))

    @property
    def _wide(self) -> bool:
        axes, features = self.parts[0].basis.shape
        return axes < features

    def _for_raw_rows(self, matrix: Matrix) -> Matrix:
        # n rows spread along n - 1 axes at most, and no further axis changes a neighbour.
        count = self.n_components or (len(self.rows) - 1 if self._wide else None)
        return principal_axes(matrix, self._tamed)[:count] @ matrix * self.scaling.weights


def class_weights(labels: np.ndarray, objective: str | None) -> Matrix:
    """Return how much each row counts: all alike, or for "balanced" all classes alike."""
    weights = 1 / np.bincount(labels)[labels] if objective == "balanced" else np.ones(len(labels))
    return weights / weights.mean()
