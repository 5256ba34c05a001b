"""What a comparison runs: the methods, their settings, and what they will cost."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from deap_metric.checks import check_choice, check_count
from deap_metric.errors import InputError, option
from deap_metric.metric.catalogue import SEARCHES
from deap_metric.metric.comparison.holdout import Fold
from deap_metric.metric.genomes import GENOMES
from deap_metric.metric.population import Species
from deap_metric.metric.problem import Problem
from deap_metric.metric.settings import GASettings

DEFAULT_GENOMES = tuple(name for name in SEARCHES if name != "nca")
BASELINE = "identity"

# At either limit, five folds of one of the thesis's genomes take about two minutes of one core.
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
    def search_file(self) -> str:
        """The name of the checkpoint of this task's search."""
        return f"{self.method}-{self.fold}-search"


@dataclass(frozen=True)
class Plan:
    """The methods, and what each is asked to do. `compare` explains the fields."""

    genomes: tuple[str, ...]
    k: int
    settings: GASettings
    inner_cv: int | str = 10
    objective: str = "hits"

    def __post_init__(self) -> None:
        if self.inner_cv != "loo":
            check_count("inner_cv", self.inner_cv, 2)

    def problem(self, fold: Fold) -> Problem:
        """Pose a fold's training rows to a search.

        A search keeps its own folds and objective unless the caller changed them.
        """
        return Problem.of(
            fold.train_rows,
            fold.train_labels,
            groups=fold.train_groups,
            k=self.k,
            cv=None if self.inner_cv == Plan.inner_cv else self.inner_cv,
            objective=None if self.objective == Plan.objective else self.objective,
        )

    def tasks(self, fold_count: int) -> list[Task]:
        """List the tasks, the longest first so that no core idles at the end.

        The baseline always runs, since every difference is measured from it.
        """
        methods = [name for name in reversed(SEARCHES) if name in (*self.genomes, BASELINE)]
        return [Task(method, fold) for method in methods for fold in range(fold_count)]

    def check_size(self, rows: int, features: int) -> None:
        """Refuse a method that cannot hold training folds of this size."""
        for genome in set(self.genomes) & set(GENOMES):
            species = Species.choose(genome, features, None, None)
            species.check_population(self.settings.population_size)
        if "nca" in self.genomes and rows > _MOST_NCA_ROWS:
            raise InputError(
                f"nca needs memory for every pair of rows, so its limit is {_MOST_NCA_ROWS:,} "
                f"training rows, and here are {rows:,}. Leave it out, or take a sample."
            )

    def peak_bytes(self, rows: int, features: int) -> int:
        """Estimate the memory of the largest task: copies of its rows, its pairs or its genes."""
        genes = max(_gene_counts(features).get(name, 0) for name in self.genomes)
        pairs = rows**2 if "nca" in self.genomes else 0
        return 8 * max(8 * rows * features, 4 * pairs, 6 * self.settings.population_size * genes)


def default_genomes(rows: int, features: int) -> tuple[list[str], list[str]]:
    """Return those of `DEFAULT_GENOMES` that take minutes at most, and a note on any others.

    The table's shape decides, not the machine, so that a run repeats anywhere.
    """
    too_long = rows**2 * max(features, _FEWEST_FEATURES_COSTED) > _MOST_PAIR_TERMS
    slow = [name for name, n in _gene_counts(features).items() if too_long or n > _MOST_GENES]
    note = (
        f"Not compared, being slow on a table of this size: {', '.join(slow)}. "
        f"{option('genomes')} runs any that you name, and {option('max_time')} bounds each search."
    )
    return [name for name in DEFAULT_GENOMES if name not in slow], [note] if slow else []


def method_names(genomes: str | Sequence[str]) -> tuple[str, ...]:
    """Check the names of the methods, given as a sequence or with commas between."""
    if isinstance(genomes, str):
        genomes = [name.strip() for name in genomes.split(",")]
    names = list(genomes) if isinstance(genomes, Iterable) else [genomes]
    for name in names or [""]:
        check_choice("A genome", name, SEARCHES)
    return tuple(dict.fromkeys(names))


def _gene_counts(features: int) -> dict[str, int]:
    return {"diagonal": features, "symmetric": features**2 // 2, "full": features**2}
