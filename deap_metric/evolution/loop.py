"""The generation loop: elitism, stopping rules, progress, a callback and checkpoints."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from typing import Any

from deap import base, tools

from deap_metric.checks import check_count
from deap_metric.evolution import seeding
from deap_metric.evolution.breeding import Breeder, Hooks, evaluate
from deap_metric.evolution.checkpoints import Checkpoint
from deap_metric.evolution.logs import statistics
from deap_metric.evolution.operators import Individual
from deap_metric.evolution.state import Evolution, Limits
from deap_metric.storage import StrPath
from deap_metric.storage.identity import digest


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
    max_evaluations: int | None = None,
    reference: Sequence[float] | None = None,
    stats: tools.Statistics | tools.MultiStatistics | None = None,
    callback: Callable[[Evolution], bool | None] | None = None,
    progress: bool | str = False,
    checkpoint: StrPath | None = None,
    fingerprint: Mapping[str, Any] | None = None,
    random_state: seeding.RandomState = None,
) -> Evolution:
    """Run a genetic algorithm on any DEAP toolbox, and return the best individual ever seen.

    Parameters
    ----------
    toolbox : deap.base.Toolbox
        With `population(n)`, `evaluate`, `select`, `mate` and `mutate`; or with `evaluate`,
        `generate` and `update`, as for `deap.cma`. `deap_metric.evolution.breeding.Hooks` lists
        the other names that are used if registered. If the fitness has several objectives,
        survivors are chosen by NSGA-II, or by `select` if that is `selNSGA3` or `selSPEA2`.
    generations : int, default 100
        The most generations to breed after the first population.
    population_size : int, default 50
    population : sequence of individuals, optional
        A first population, in place of `toolbox.population`. It is copied.
    cxpb, mutpb : float, default 0.6 and 0.4
        The probabilities that a pair is crossed and that an individual is then mutated.
    elite : int, default 1
        How many of the fittest always survive. Not used when several objectives compete.
    compete : bool, default True
        Whether the next generation is the fittest of parents and offspring together.
        If not, the offspring replace all parents but the elite.
    target : float, optional
        Stop once the first objective is this good.
    patience : int, optional
        Stop after this many generations without a new best, or with several objectives in which
        the hypervolume has grown by less than 0.01%.
    max_time : float, optional
        Start no generation after this many seconds of this call.
    max_evaluations : int, optional
        Start no generation once this many individuals have been sent to be scored.
    reference : sequence of float, optional
        With several objectives, the worst scores of interest, from which the hypervolume is
        measured. By default just beyond the worst of the first population. Runs that are to be
        compared need the same one.
    stats : deap.tools.Statistics or MultiStatistics, default `statistics()`
    callback : callable, optional
        Called with the `Evolution` after every generation. It may add fields to
        `logbook[-1]`, and returns True to stop the run.
    progress : bool or str, default False
        Whether to show a progress bar, or the label of one.
    checkpoint : path-like, optional
        A file that is saved about twice a second. If it exists the run resumes from it, to the
        result of an unbroken run. Only `generations`, `max_time` and `max_evaluations` may differ.
    fingerprint : mapping, optional
        The data and settings behind `evaluate`, by name, for a checkpoint to verify. Without it,
        a resumed run verifies that the saved population still gets the same scores.
    random_state : int, NumPy generator or None
        Fixes the run. The global generators are left as they were found.

    Returns
    -------
    Evolution
        With `best`, `front`, `population` and `logbook`.

    Examples
    --------
    >>> import deap_metric as dm
    >>> X, y = [[0, 0], [0, 9], [1, 1], [1, 8]], [0, 0, 1, 1]
    >>> toolbox = dm.make_toolbox(X, y, genome="diagonal", cv="loo")
    >>> dm.evolve(toolbox, target=4, random_state=0).best.fitness.values
    (4.0,)
    """
    started = time.monotonic()
    limits = Limits(generations, target, patience, max_time, max_evaluations)
    size = population_size if population is None else len(population)
    check_count("population_size", size)
    breeder = Breeder(toolbox, Hooks.of(toolbox), cxpb, mutpb, elite, compete)
    stats = statistics() if stats is None else stats
    store = None
    if checkpoint is not None:
        rates = {"cxpb": cxpb, "mutpb": mutpb, "elite": elite, "compete": compete}
        genes = population and digest([list(one) for one in population])
        start = {"population_size": size, "population": genes, "reference": reference}
        settings = {**rates, **start, "target": target, "patience": patience}
        store = Checkpoint(checkpoint, toolbox, settings, fingerprint)
    seed = seeding.resolve_seed(store.seed if store and random_state is None else random_state)

    run = Evolution(None, [], tools.Logbook(), seed, generation=-1)
    bar = _progress_bar(generations, progress) if progress else nullcontext(lambda run: None)
    with seeding.borrowed_generators(), bar as show, closing(store) if store else nullcontext():
        with seeding.seeded_step(seed, 0):
            children = list(map(toolbox.clone, population)) if population else breeder.first(size)
        if store and store.seed is not None:
            run = store.restore(seed, limits, reference, template=children[0])
        earlier_seconds = run.seconds

        while not run.stopped_by:
            run.generation += 1
            if run.generation > 0:
                with seeding.seeded_step(seed, run.generation):
                    children = breeder.offspring(run.population)
            # Scoring is outside any step, so that runs in other threads go on meanwhile.
            evaluations = evaluate(toolbox, children)
            figures = run.keep_best(children, toolbox.clone, reference)
            run.population = breeder.survivors(run, children) if run.generation else children

            record = {"gen": run.generation, "nevals": evaluations, **figures}
            run.logbook.header = run.logbook.header or [*record, *stats.fields]
            run.logbook.record(**record | stats.compile(run.population))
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


@contextmanager
def _progress_bar(generations: int, label: bool | str) -> Iterator[Callable[[Evolution], None]]:
    from tqdm.auto import tqdm  # Slow to import, and most runs show no bar.

    def show(run: Evolution) -> None:
        bar.set_postfix_str(f"best fitness {run.best.fitness.values[0]:.6g}", refresh=False)
        bar.update(run.generation - bar.n)

    with tqdm(
        desc=label if isinstance(label, str) else None, total=generations, unit="generation"
    ) as bar:
        yield show
