"""What a comparison runs: the methods, their settings, and what they will cost."""

import re
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

from deap_metric.checks import check_count
from deap_metric.errors import InputError, option
from deap_metric.metric.catalogue import SEARCHES
from deap_metric.metric.comparison.fingerprints import fingerprint
from deap_metric.metric.comparison.holdout import Fold
from deap_metric.metric.comparison.methods import Method, methods_of
from deap_metric.metric.comparison.scoring import Scoring
from deap_metric.metric.genomes import GENOMES
from deap_metric.metric.population import Species
from deap_metric.metric.problem import Problem
from deap_metric.metric.settings import GASettings, as_settings
from deap_metric.storage.identity import digest

DEFAULT_GENOMES = tuple(name for name in SEARCHES if name != "nca")

# Past any of these, five folds of one of the thesis's genomes take minutes or learn nothing.
_MOST_FEATURES = 2_000
_MOST_GENES = 250_000
_MOST_PAIR_TERMS = 4_000_000_000
_FEWEST_FEATURES_COSTED = 10
# scikit-learn's NCA holds several n × n arrays: about 7 GB at this many rows.
_MOST_NCA_ROWS = 15_000


class Task(NamedTuple):
    """One method on one outer fold: the unit that runs in parallel and is saved."""

    method: str
    fold: int

    @property
    def stem(self) -> str:
        """What the names of this task's files start with."""
        return f"{file_name(self.method)}-{self.fold}"


@dataclass(frozen=True, eq=False)
class Plan:
    """The methods, and what each is asked to do. `compare` explains the fields."""

    methods: dict[str, Method]
    k: int
    scoring: Scoring
    settings: GASettings
    inner_cv: int | str = 10
    objective: Any = "hits"

    @classmethod
    def of(
        cls,
        methods: Any,
        numeric: bool,
        *,
        k: int | None,
        scoring: Any,
        settings: GASettings | None,
        inner_cv: int | str,
        objective: Any,
    ) -> Self:
        """Check a user's arguments, for a number to predict or for classes."""
        k = default_k(numeric) if k is None else k
        check_count("k", k)
        if inner_cv != "loo":
            check_count("inner_cv", inner_cv, 2)
        settings = as_settings(settings)
        named = methods_of(methods, settings, numeric)
        plan = cls(named, int(k), Scoring.of(scoring, numeric), settings, inner_cv, objective)
        if plan.every_method[plan.baseline].source != "identity":
            raise InputError('The name "identity" is the Euclidean baseline\'s. Choose another.')
        if numeric and "nca" in plan.built_in:
            raise InputError("nca needs classes, and the target is a number. Leave it out.")
        return plan

    @property
    def baseline(self) -> str:
        """The name of the Euclidean distance, from which every difference is measured."""
        return next((n for n, m in self.methods.items() if m.source == "identity"), "identity")

    @property
    def every_method(self) -> dict[str, Method]:
        """The methods with the baseline, which runs even if it is not shown."""
        return methods_of({self.baseline: "identity"}, self.settings, False) | self.methods

    @property
    def built_in(self) -> set[str]:
        """The built-in methods among them, by their own names."""
        return {m.source for m in self.methods.values() if isinstance(m.source, str)}

    @property
    def fingerprint(self) -> dict[str, Any]:
        """All here that bears on every method's result, for a checkpoint to verify."""
        scorer = self.scoring.scorer
        return {
            "k": self.k,
            "scoring": scorer and [self.scoring.name, fingerprint(scorer)],
            "settings": asdict(self.settings),
            "inner_cv": self.inner_cv,
            "objective": fingerprint(self.objective),
        }

    def problem(self, fold: Fold) -> Problem:
        """Pose a fold's training rows to a search.

        A search keeps its own folds and objective unless the caller changed them.
        """
        own_objective = isinstance(self.objective, str) and self.objective == Plan.objective
        return Problem.of(
            fold.train_rows,
            fold.train_labels,
            numeric=fold.holdout.numeric,
            classes=None if fold.holdout.numeric else fold.holdout.classes,
            groups=fold.train_groups,
            k=self.k,
            cv=None if self.inner_cv == Plan.inner_cv else self.inner_cv,
            objective=None if own_objective else self.objective,
        )

    def tasks(self, fold_count: int) -> list[Task]:
        """List the tasks. The later methods tend to take longest, so they start first."""
        return [Task(m, fold) for m in reversed(self.every_method) for fold in range(fold_count)]

    def check_size(self, rows: int, features: int) -> None:
        """Refuse a method that cannot hold training folds of this size."""
        for genome in self.built_in & set(GENOMES):
            species = Species.choose(genome, features, None, None)
            species.check_population(self.settings.population_size)
        if "nca" in self.built_in and rows > _MOST_NCA_ROWS:
            raise InputError(
                f"nca needs memory for every pair of rows, so its limit is {_MOST_NCA_ROWS:,} "
                f"training rows, and here are {rows:,}. Leave it out, or take a sample."
            )

    def peak_bytes(self, rows: int, features: int) -> int:
        """Estimate the memory of the largest task: copies of its rows, its pairs or its genes."""
        genes = max((_gene_counts(features).get(name, 0) for name in self.built_in), default=0)
        pairs = rows**2 if "nca" in self.built_in else 0
        return 8 * max(8 * rows * features, 4 * pairs, 6 * self.settings.population_size * genes)


def default_k(numeric: bool) -> int:
    """Return 1, or 5 for a number to predict, since one neighbour's carries all its noise."""
    return 5 if numeric else 1


def default_genomes(rows: int, features: int) -> tuple[list[str], list[str]]:
    """Return those of `DEFAULT_GENOMES` that take minutes at most, and a note on any others.

    The table's shape decides, not the machine, so that a run repeats anywhere.
    """
    too_long = rows**2 * max(features, _FEWEST_FEATURES_COSTED) > _MOST_PAIR_TERMS
    too_long |= features > _MOST_FEATURES
    slow = [name for name, n in _gene_counts(features).items() if too_long or n > _MOST_GENES]
    note = (
        f"Not compared, being slow on a table of this size: {', '.join(slow)}. "
        f"{option('methods')} runs any that you name, and {option('max_time')} bounds each search."
    )
    return [name for name in DEFAULT_GENOMES if name not in slow], [note] if slow else []


def file_name(name: str) -> str:
    """Turn a user's name for a method or a table into one that any disk takes, and no other has."""
    safe = re.sub("[^a-z0-9_]+", "_", name.lower())[:24]
    return safe if safe == name else f"{safe}_{digest(name)[:8]}"


def _gene_counts(features: int) -> dict[str, int]:
    return {"diagonal": features, "symmetric": features * (features + 1) // 2, "full": features**2}
