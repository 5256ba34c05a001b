import array
import functools
import multiprocessing
import pickle
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from deap import algorithms, base, cma, creator, tools
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import deap_metric as dm
from deap_metric.metric.genomes import FitnessMax
from deap_metric.metric.problem import Budget, Problem
from deap_metric.metric.toolbox import ToolboxSearch

RNG = np.random.default_rng(0)
X = RNG.uniform(size=(80, 3)) * [1, 1, 100]
y = (X[:, 0] + RNG.normal(0, 0.1, 80) < X[:, 1]).astype(int)
GENOMES = ["diagonal", "symmetric", "full"]


def reference_hits(matrix):
    return np.sum(cross_val_predict(KNeighborsClassifier(1), X @ matrix.T, y, cv=10) == y)


@pytest.fixture
def batches(monkeypatch):
    """The individuals of each batched call. Scoring one alone fails the test."""
    calls, batch = [], dm.KNNFitness.batch

    def spy(self, individuals):
        calls.append([one.tobytes() for one in individuals])
        return batch(self, individuals)

    monkeypatch.setattr(dm.KNNFitness, "batch", spy)
    monkeypatch.setattr(dm.KNNFitness, "__call__", lambda *_: pytest.fail("scored alone"))
    return calls


def simple(toolbox, **options):
    return algorithms.eaSimple(toolbox.population(n=20), toolbox, 0.6, 0.3, 8, **options)


def plus(toolbox, **options):
    return algorithms.eaMuPlusLambda(
        toolbox.population(n=20), toolbox, 20, 30, 0.6, 0.3, 8, **options
    )


def comma(toolbox, **options):
    return algorithms.eaMuCommaLambda(
        toolbox.population(n=20), toolbox, 20, 30, 0.6, 0.3, 8, **options
    )


def generate_update(toolbox, **options):
    strategy = cma.Strategy(toolbox.population(n=2)[1], sigma=0.01)
    toolbox.register("generate", strategy.generate, toolbox.individual)
    toolbox.register("update", strategy.update)
    return algorithms.eaGenerateUpdate(toolbox, 9, **options)


@pytest.mark.parametrize("genome", GENOMES)
@pytest.mark.parametrize("loop", [simple, plus, comma, generate_update])
def test_stock_loops_score_a_generation_in_one_call_and_no_genome_twice(batches, loop, genome):
    random.seed(0)
    np.random.seed(0)
    hall = tools.HallOfFame(1)
    toolbox = dm.make_toolbox(X, y, genome)
    _, logbook = loop(toolbox, stats=dm.statistics(), halloffame=hall, verbose=False)
    scored = [genes for batch in batches for genes in batch]
    assert 1 < len(batches) <= len(logbook)
    assert len(scored) == len(set(scored))
    assert hall[0].fitness.values == (reference_hits(hall[0].matrix),)
    assert max(logbook.select("max")) > reference_hits(np.eye(3))


def test_the_toolbox_is_plain_and_its_operators_are_deaps_own():
    toolbox = dm.make_toolbox(X, y)
    assert type(toolbox) is base.Toolbox
    assert (toolbox.select.func, toolbox.select.keywords) == (tools.selTournament, {"tournsize": 2})
    assert toolbox.mate.func is tools.cxOnePoint


@pytest.mark.parametrize(
    ("options", "sigma", "indpb"), [({}, 0.5, 1 / 9), ({"sigma": 3, "indpb": 1}, 3, 1)]
)
def test_mutation_is_mut_gaussian_kept_in_range(options, sigma, indpb):
    toolbox = dm.make_toolbox(X, y, **options)
    for seed in range(20):
        parent = toolbox.individual()
        random.seed(seed)
        (expected,) = tools.mutGaussian(list(parent), 0, sigma, indpb)
        random.seed(seed)
        assert toolbox.mutate(parent)[0].tolist() == np.clip(expected, -1, 1).tolist()


def test_a_win_probability_lets_the_worse_entrant_win():
    toolbox = dm.make_toolbox(X, y, win_probability=0.7)
    pair = toolbox.population(n=2)
    pair[0].fitness.values, pair[1].fitness.values = (1,), (0,)
    random.seed(0)
    share = np.mean([one is pair[0] for one in toolbox.select(pair, 10_000)])
    assert share == pytest.approx(0.6, abs=0.015)


@pytest.mark.parametrize("genome", GENOMES)
def test_the_first_population_holds_the_starting_matrices_and_stays_in_range(genome):
    small, large = np.diag([0.5, 0.25, 0.0]), np.diag([30.0, 10.0, 1.0])
    population = dm.make_toolbox(X, y, genome, init=[small, large]).population(n=200)
    first, second, identity, standardiser = (one.matrix for one in population[:4])
    assert np.array_equal(first, small)
    assert np.array_equal(second, large / 32)
    assert np.array_equal(identity, np.eye(3))
    assert (X @ standardiser.T).std(axis=0) == pytest.approx([X.std(axis=0).min()] * 3)
    assert np.min(population) == pytest.approx(-1, abs=0.05)
    assert np.abs(population).max() == 1


def test_init_may_be_one_matrix_or_an_individual_or_a_stack():
    matrix = np.diag([0.5, 0.25, 0.0])
    individual = dm.DiagonalMatrix.from_matrix(matrix)
    for init in (matrix, matrix.tolist(), individual, [individual], matrix[None]):
        assert np.array_equal(dm.make_toolbox(X, y, init=init).population(n=1)[0].matrix, matrix)


def test_a_constant_feature_gets_no_weight_from_the_standardiser():
    with_constant = np.column_stack([X, np.full(len(X), 0.1)])
    standardiser = dm.make_toolbox(with_constant, y, "diagonal").population(n=2)[1]
    assert (max(standardiser), standardiser[3]) == (1, 0)


def test_n_components_reduces_the_dimension():
    best = dm.evolve(dm.make_toolbox(X, y, n_components=2), 5, random_state=0).best
    assert best.matrix.shape == (2, 3)
    assert best.fitness.values == (reference_hits(best.matrix),)


@pytest.mark.parametrize("genome", GENOMES)
def test_one_feature_works(genome):
    population, _ = simple(dm.make_toolbox(X[:, :1], y, genome), verbose=False)
    assert {one.matrix.shape for one in population} == {(1, 1)}


def test_a_class_of_one_row_is_a_miss_and_no_error():
    rows, labels = [[0.0], [0.1], [5.0], [5.1], [9.0]], ["a", "a", "b", "b", "lonely"]
    assert dm.evolve(dm.make_toolbox(rows, labels, cv="loo"), 2).best.fitness.values == (4,)


def test_groups_keep_twins_from_answering_for_each_other():
    rows, labels = np.repeat(X, 2, axis=0), np.repeat(y, 2)
    toolbox = dm.make_toolbox(rows, labels, groups=np.arange(160) // 2)
    assert toolbox.evaluate(toolbox.population(n=1)[0])[0] < 120


@pytest.mark.parametrize("parent", [dm.SymmetricMatrix, list, array.array, np.ndarray])
def test_a_class_made_with_creator_evolves_as_the_genome_does(parent):
    creator.create("Own", parent, fitness=FitnessMax, typecode="d")
    own = creator.Own
    del creator.Own
    random.seed(0)
    expected, _ = simple(dm.make_toolbox(X, y, "symmetric"), verbose=False)
    random.seed(0)
    population, _ = simple(dm.make_toolbox(X, y, "symmetric", individual=own), verbose=False)
    assert set(map(type, population)) == {own}
    assert np.array_equal(population, expected)


def test_nothing_is_written_into_creator():
    before = dict(vars(creator))
    dm.evolve(dm.make_toolbox(X, y), 1)
    assert vars(creator) == before


def test_a_penalty_applies_under_a_stock_loop():
    toolbox = dm.make_toolbox(X, y)
    toolbox.decorate("evaluate", tools.DeltaPenalty(lambda one: one[0] < 0, (-1,)))
    population = toolbox.population(n=20)
    algorithms.eaSimple(population, toolbox, 0, 0, 0, verbose=False)
    assert [one.fitness.values == (-1,) for one in population] == [
        one[0] >= 0 for one in population
    ]


def test_seeding_random_alone_fixes_a_stock_run_at_any_thread_count():
    def run(n_jobs):
        random.seed(5)
        np.random.seed(n_jobs)
        return simple(dm.make_toolbox(X, y, n_jobs=n_jobs), stats=dm.statistics(), verbose=False)

    assert run(1) == run(3)


def test_a_spawned_pool_gives_the_same_run():
    toolbox = pickle.loads(pickle.dumps(dm.make_toolbox(X, y, n_components=2)))
    expected = dm.evolve(toolbox, 3, random_state=0)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        toolbox.register("map", pool.map)
        assert dm.evolve(toolbox, 3, random_state=0).logbook == expected.logbook


def test_a_checkpoint_resumes_on_other_threads_but_not_on_other_data(tmp_path):
    def run(rows, generations, n_jobs=1, **options):
        toolbox = dm.make_toolbox(rows, y, n_components=2, n_jobs=n_jobs)
        return dm.evolve(toolbox, generations, random_state=0, **options)

    path = tmp_path / "run.json"
    run(X, 3, checkpoint=path)
    resumed, unbroken = run(X, 6, n_jobs=2, checkpoint=path), run(X, 6)
    assert (resumed.population, resumed.logbook) == (unbroken.population, unbroken.logbook)
    assert resumed.best.matrix.shape == (2, 3)
    # Two rows trade a hair's breadth, which changes no score and no starting matrix.
    nudged = X.copy()
    nudged[0, 2] = np.nextafter(nudged[0, 2], 0)
    with pytest.raises(dm.InputError, match="other data"):
        run(nudged, 9, checkpoint=path)


def test_the_toolbox_imports_neither_scikit_learn_nor_pandas():
    script = (
        "import sys, deap_metric as dm;"
        "dm.evolve(dm.make_toolbox([[0], [1], [2], [3]], [0, 0, 1, 1], cv=2), 1);"
        "print([name for name in ('sklearn', 'pandas') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"genome": "round"}, "Choose from diagonal"),
        ({"genome": "diagonal", "n_components": 2}, "square"),
        ({"n_components": 4}, "n_components is 4"),
        ({"init": np.eye(2)}, r"shape \(2, 2\)"),
        ({"init": "identity"}, "init is"),
        ({"individual": list}, "fitness"),
        ({"individual": dm.FullMatrix, "genome": "diagonal"}, "is a full matrix"),
        ({"sigma": -1}, "sigma"),
        ({"win_probability": 70}, "win_probability"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(dm.InputError, match=message):
        dm.make_toolbox(X, y, **options)


def test_sizes_that_would_exhaust_memory_are_refused():
    with pytest.raises(dm.InputError, match="100,000,000 genes"):
        dm.make_toolbox(np.eye(4, 10_000), [0, 0, 1, 1], cv=2)
    with pytest.raises(dm.InputError, match="population"):
        dm.make_toolbox(X, y).population(n=10**9)


def test_a_subclass_that_overrides_call_keeps_its_penalty():
    class Penalised(dm.KNNFitness):
        def __call__(self, individual):
            return (super().__call__(individual)[0] - 1000,)

    toolbox = dm.make_toolbox(X, y)
    toolbox.register("evaluate", Penalised(X, y))
    population = toolbox.population(n=4)
    expected = [(reference_hits(one.matrix) - 1000,) for one in population]
    assert toolbox.map(toolbox.evaluate, population) == expected


def test_a_list_with_its_own_matrix_is_scored_by_it():
    class Squares(list):
        def __init__(self, genes):
            super().__init__(genes)
            self.fitness = FitnessMax()

        @property
        def matrix(self):
            return np.diag(np.square(self))

    toolbox = dm.make_toolbox(X, y, "diagonal", individual=Squares)
    one = toolbox.individual([1, 1, 0.03])
    assert reference_hits(one.matrix) != reference_hits(np.diag(one))
    assert toolbox.map(toolbox.evaluate, [one]) == [(reference_hits(one.matrix),)]


def test_a_frames_identifier_is_refused():
    frame = pd.DataFrame({"id": np.arange(80), "a": X[:, 0], "b": X[:, 1]})
    with pytest.raises(dm.InputError, match='identifiers, in "id"'):
        dm.make_toolbox(frame, np.sort(y))
    assert dm.make_toolbox(frame.to_numpy(), np.sort(y)).individual().matrix.shape == (3, 3)


def test_any_function_that_returns_a_toolbox_is_a_search():
    def make(rows, targets):
        return dm.make_toolbox(rows, targets, "symmetric", sigma=0.1)

    budget = Budget(generations=3, population_size=6, random_state=0)
    learned = ToolboxSearch(make, dm.GASettings())(Problem.of(X, y), budget)
    run = dm.evolve(make(X, y), 3, population_size=6, random_state=0)
    assert np.array_equal(learned.matrix, run.best.matrix)
    assert learned.logbook == run.logbook


def test_a_function_that_makes_a_toolbox_gets_the_options_that_it_names_and_left_open():
    def make(rows, targets, k=1, cv=4, n_jobs=None):
        given.append((k, cv, n_jobs))
        return dm.make_toolbox(rows, targets)

    given, budget = [], Budget(generations=0, n_jobs=1)
    for function in (make, functools.partial(make, k=7)):
        ToolboxSearch(function, dm.GASettings())(Problem.of(X, y, k=3), budget)
    assert given == [(3, 4, 1), (7, 4, 1)]
