"""What a comparison runs: the methods and their settings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from deap_metric.checks import check_count
from deap_metric.errors import InputError
from deap_metric.evolution.state import Limits
from deap_metric.metric.settings import GASettings

METHODS = ("identity", "diagonal", "symmetric", "full", "auto", "nca")
DEFAULT_GENOMES = METHODS[:-1]

# At either limit, five folds of one of the thesis's genomes take about two minutes of one core.
_MOST_GENES = 250_000
_MOST_PAIR_TERMS = 4_000_000_000
_FEWEST_FEATURES_COSTED = 10


class Task(NamedTuple):
    """One method on one outer fold: the unit that runs in parallel and is saved."""

    method: str
    fold: int

    def search_checkpoint(self, folder: Path) -> Path:
        """Return where this task's search keeps its checkpoint."""
        return folder / f"{self.method}-{self.fold}-search"


@dataclass(frozen=True)
class Plan:
    """All that, with the data, decides a comparison's result. `compare` explains the fields."""

    genomes: tuple[str, ...]
    k: int
    inner_cv: int | str
    objective: str
    settings: GASettings
    patience: int | None
    max_time: float | None
    random_state: int

    def __post_init__(self) -> None:
        check_count("k", self.k)
        if self.inner_cv != "loo":
            check_count("inner_cv", self.inner_cv, 2)
        Limits(self.settings.generations, None, self.patience, self.max_time)

    def tasks(self, fold_count: int) -> list[Task]:
        """List the tasks, the longest first so that no core idles at the end.

        The identity always runs, since every difference is measured from it.
        """
        methods = [name for name in reversed(METHODS) if name in (*self.genomes, "identity")]
        return [Task(method, fold) for method in methods for fold in range(fold_count)]


def default_genomes(rows: int, features: int) -> tuple[list[str], list[str]]:
    """Return those of `DEFAULT_GENOMES` that take minutes at most, and a note on any others.

    The table's shape decides, not the machine, so that a run repeats anywhere.
    """
    genes = {"diagonal": features, "symmetric": features**2 // 2, "full": features**2}
    too_long = rows**2 * max(features, _FEWEST_FEATURES_COSTED) > _MOST_PAIR_TERMS
    slow = [name for name, count in genes.items() if too_long or count > _MOST_GENES]
    note = (
        f"Not compared, being slow on a table of this size: {', '.join(slow)}. "
        "--genomes (in Python, genomes=) runs any that you name, and --max-time bounds each search."
    )
    return [name for name in DEFAULT_GENOMES if name not in slow], [note] * bool(slow)


def method_names(genomes: str | Sequence[str]) -> tuple[str, ...]:
    """Check the names of the methods, given as a sequence or with commas between."""
    if isinstance(genomes, str):
        genomes = [name.strip() for name in genomes.split(",")]
    names = list(genomes) if isinstance(genomes, Iterable) else [genomes]
    unknown = [name for name in names if name not in METHODS]
    if unknown or not names:
        problem = f"{unknown[0]!r} is not a genome" if unknown else "No genome is named"
        raise InputError(f"{problem}. Choose from {', '.join(METHODS)}.")
    return tuple(dict.fromkeys(names))
