"""The generation loop: elitism, stopping rules, progress, a callback and checkpoints."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

from deap import base, tools

from deap_metric.checks import check_count
from deap_metric.errors import InputError
from deap_metric.evolution.breeding import Breeder, Sampler, evaluate
from deap_metric.evolution.checkpoints import Checkpoint
from deap_metric.evolution.logs import statistics
from deap_metric.evolution.operators import Individual, by_fitness
from deap_metric.evolution.seeding import (
    RandomState,
    borrowed_generators,
    resolve_seed,
    seeded_step,
)
from deap_metric.evolution.state import Evolution
from deap_metric.evolution.stopping import Limits
from deap_metric.storage import StrPath
from deap_metric.storage.identity import describe, digest, require_same

__all__ = ["Evolution", "evolve"]


def evolve(
    toolbox: base.Toolbox,
    generations: int = 100,
    *,
    population_size: int = 50,
    population: Sequence[Individual] | None = None,
    cxpb: float = 0.6,
    mutpb: float = 0.4,
    elite: int = 1,
    compete: bool = True,
    target: float | None = None,
    patience: int | None = None,
    max_time: float | None = None,
    stats: tools.Statistics | tools.MultiStatistics | None = None,
    callback: Callable[[Evolution], bool | None] | None = None,
    progress: bool = False,
    checkpoint: StrPath | None = None,
    fingerprint: Mapping[str, Any] | None = None,
    random_state: RandomState = None,
) -> Evolution:
    """Run a genetic algorithm on any DEAP toolbox, and return the best individual ever seen.

    Parameters
    ----------
    toolbox : deap.base.Toolbox
        With `population(n)`, `evaluate`, `select`, `mate` and `mutate`; or with `evaluate`,
        `generate` and `update`, as for `deap.cma`. These are used too, if registered:

        - `vary(population)` returns the offspring, in place of selection, crossover and mutation.
          It clones what it changes, and deletes the clone's fitness.
        - `survive(individuals, k)` picks the next generation when parents compete.
        - `encode(individual)` and `decode(values)` take to and from JSON, for checkpoints, an
          individual that is not a sequence of numbers.
        - `get_state()` and `set_state(values)` do so for whatever the operators remember.
    generations : int, default 100
        The most generations to breed after the first population.
    population_size : int, default 50
    population : sequence of individuals, optional
        A first population, in place of `toolbox.population`. It is copied.
    cxpb, mutpb : float, default 0.6 and 0.4
        The probabilities that a pair is crossed and that an individual is then mutated.
    elite : int, default 1
        How many of the fittest always survive.
    compete : bool, default True
        Whether the next generation is the fittest of parents and offspring together.
        If not, the offspring replace all parents but the elite.
    target : float, optional
        Stop once the first objective is this good.
    patience : int, optional
        Stop after this many generations without a new best.
    max_time : float, optional
        Start no generation after this many seconds of this call.
    stats : deap.tools.Statistics or MultiStatistics, default `statistics()`
    callback : callable, optional
        Called with the `Evolution` after every generation. It may add fields to
        `logbook[-1]`, and returns True to stop the run.
    progress : bool, default False
        Whether to show a progress bar.
    checkpoint : path-like, optional
        A file that is saved about twice a second. If it exists the run resumes from it, to the
        result of an unbroken run. Only `generations` and `max_time` may differ.
    fingerprint : mapping, optional
        The data and settings behind `evaluate`, by name, for a checkpoint to verify. Without it,
        a resumed run verifies that the saved population still gets the same scores.
    random_state : int, NumPy generator or None
        Fixes the run. The global generators are left as they were found.

    Returns
    -------
    Evolution
        With `best`, `population` and `logbook`.

    Examples
    --------
    >>> import deap_metric as dm
    >>> X, y = [[0, 0], [0, 9], [1, 1], [1, 8]], [0, 0, 1, 1]
    >>> toolbox = dm.make_toolbox(X, y, genome="diagonal", cv="loo")
    >>> dm.evolve(toolbox, target=4, random_state=0).best.fitness.values
    (4.0,)
    """
    started = time.monotonic()
    limits = Limits(generations, target, patience, max_time)
    size = population_size if population is None else len(population)
    check_count("population_size", size)
    samples = hasattr(toolbox, "generate") and hasattr(toolbox, "update")
    breeder = Sampler(toolbox) if samples else Breeder(toolbox, cxpb, mutpb, elite, compete)
    stats = statistics() if stats is None else stats

    store = None
    if checkpoint is not None:
        settings = {
            "population_size": size,
            "cxpb": cxpb,
            "mutpb": mutpb,
            "elite": elite,
            "compete": compete,
            "target": target,
            "patience": patience,
            **(fingerprint or {}),
            "population": population and digest([list(one) for one in population]),
        }
        store = _open_checkpoint(checkpoint, breeder, describe(settings))
    saved_seed = store.seed if store else None
    seed = resolve_seed(saved_seed if random_state is None else random_state)

    with borrowed_generators(), _progress_bar(progress, generations) as show, ExitStack() as end:
        if store:
            end.callback(store.flush)
        with seeded_step(seed, 0):
            first = list(map(toolbox.clone, population)) if population else breeder.first(size)
        if store and saved_seed is not None:
            run = store.restore(seed, template=first[0])
            _check_resumable(run, store, toolbox, generations, rescore=fingerprint is None)
            run.stopped_by = limits.reached(run, 0.0)
            steps = _later_generations(run, breeder, stats)
        else:
            run = _first_generation(first, toolbox, stats, seed)
            steps = _all_generations(run, breeder, stats)
        earlier_seconds = run.seconds
        for _ in steps:
            seconds = time.monotonic() - started
            run.seconds = earlier_seconds + seconds
            run.stopped_by = limits.reached(run, seconds)
            if callback and callback(run) and not run.stopped_by:
                run.stopped_by = "callback"
            if store:
                store.record(run)
            show(run)
    # A survivor may stand in the population twice, and callers may change what they get.
    run.population = list(map(toolbox.clone, run.population))
    return run


def _first_generation(
    population: list[Individual], toolbox: base.Toolbox, stats: tools.Statistics, seed: int
) -> Evolution:
    evaluations = evaluate(toolbox, population)
    best = toolbox.clone(max(population, key=by_fitness))
    run = Evolution(best, population, tools.Logbook(), seed)
    run.logbook.header = ["gen", "nevals", "best", *stats.fields]
    _record(run, evaluations, stats)
    return run


def _all_generations(
    run: Evolution, breeder: Breeder | Sampler, stats: tools.Statistics
) -> Iterator[None]:
    yield
    yield from _later_generations(run, breeder, stats)


def _later_generations(
    run: Evolution, breeder: Breeder | Sampler, stats: tools.Statistics
) -> Iterator[None]:
    """Advance `run` by a generation at each step, until something stops it."""
    while not run.stopped_by:
        run.generation += 1
        with seeded_step(run.seed, run.generation):
            children = breeder.offspring(run.population)
        # Outside the lock, so that runs in other threads breed or score meanwhile.
        evaluations = evaluate(breeder.toolbox, children)
        champion = max([run.best, *children], key=by_fitness)
        if champion is not run.best:
            run.best, run.best_generation = breeder.toolbox.clone(champion), run.generation
        # Seeding takes longer than sorting, and only a registered `survive` can draw.
        draws = hasattr(breeder.toolbox, "survive")
        with seeded_step(run.seed, run.generation, "survive") if draws else nullcontext():
            run.population = breeder.survivors(run.population, children)
        _record(run, evaluations, stats)
        yield


def _record(run: Evolution, evaluations: int, stats: tools.Statistics) -> None:
    record = {"gen": run.generation, "nevals": evaluations, "best": run.best.fitness.values[0]}
    run.logbook.record(**record | stats.compile(run.population))


def _open_checkpoint(
    path: StrPath, breeder: Breeder | Sampler, settings: dict[str, Any]
) -> Checkpoint:
    toolbox = breeder.toolbox
    if isinstance(breeder, Sampler) and not hasattr(toolbox, "get_state"):
        raise InputError(
            f"{path}: a checkpoint cannot see inside the strategy behind toolbox.generate. "
            "Register toolbox.get_state() and toolbox.set_state(values) for it."
        )
    operators = {name: tool for name, tool in vars(toolbox).items() if name not in ("map", "clone")}
    return Checkpoint(path, toolbox, settings | {"toolbox": describe(operators)})


def _check_resumable(
    run: Evolution, store: Checkpoint, toolbox: base.Toolbox, generations: int, rescore: bool
) -> None:
    if run.generation > generations:
        raise InputError(
            f"{store.path}: this checkpoint is at generation {run.generation}, past the "
            f"{generations} asked for. Ask for more, or start afresh with another checkpoint path."
        )
    if rescore:
        scores = _fresh_scores(toolbox, run.population)
        # Only an evaluator that agrees with itself can show that the data changed.
        if scores == _fresh_scores(toolbox, run.population):
            saved = digest(list(map(by_fitness, run.population)))
            require_same(store.path, {"the fitness": saved}, {"the fitness": digest(scores)})


def _fresh_scores(toolbox: base.Toolbox, population: list[Individual]) -> list[tuple[float, ...]]:
    copies = list(map(toolbox.clone, population))
    for copy in copies:
        del copy.fitness.values
    evaluate(toolbox, copies)
    return list(map(by_fitness, copies))


@contextmanager
def _progress_bar(shown: bool, generations: int) -> Iterator[Callable[[Evolution], None]]:
    if not shown:
        yield lambda run: None
        return
    from tqdm.auto import tqdm  # Slow to import, and most runs show no bar.

    with tqdm(total=generations, unit="generation") as bar:

        def show(run: Evolution) -> None:
            bar.set_postfix_str(f"best fitness {run.best.fitness.values[0]:.6g}", refresh=False)
            bar.update(run.generation - bar.n)

        yield show
