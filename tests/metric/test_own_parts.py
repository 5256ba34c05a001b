"""A researcher's own encodings and fitnesses in `make_toolbox`."""

import array
import pickle
import random

import numpy as np
import pytest
from deap import algorithms, cma, creator

import deap_metric as dm
from deap_metric.evolution.operators import FitnessMax
from deap_metric.metric.genomes import matrix_of
from deap_metric.metric.thesis import run_thesis_ga
from tests import reference

GENERATOR = np.random.default_rng(0)
X = GENERATOR.uniform(size=(90, 3))
y = (X[:, 0] < X[:, 1]).astype(int)
FOLDS = np.arange(90) % 5


def hits(matrix):
    return reference.cross_hits(X, y, FOLDS, 1, np.asarray(matrix, float)).sum()


def direction(angles):
    """One row: a unit vector, given by two angles."""
    a, b = np.pi * angles
    return [[np.cos(a) * np.cos(b), np.sin(a) * np.cos(b), np.sin(b)]]


def own_class(parent, **attributes):
    parent = creator.class_replacers.get(parent, parent)
    return creator.MetaCreator(
        "Own", parent, {"fitness": FitnessMax, "typecode": "d", **attributes}
    )


@pytest.mark.parametrize("parent", [None, list, array.array, np.ndarray])
def test_any_encoding_evolves_and_resumes(parent, tmp_path):
    def run(generations, **options):
        individual = parent and own_class(parent)
        toolbox = dm.make_toolbox(
            X, y, cv=FOLDS, decode=direction, n_genes=2, individual=individual
        )
        return dm.evolve(toolbox, generations, population_size=20, random_state=0, **options)

    run(4, checkpoint=tmp_path / "run")
    best = run(15, checkpoint=tmp_path / "run").best
    assert list(best) == list(run(15).best)
    assert np.array_equal(matrix_of(best), direction(np.array(best)))
    assert best.fitness.values == (hits(matrix_of(best)),)
    assert abs(matrix_of(best)[0] @ [1, -1, 0]) > 0.99 * np.sqrt(2)


def test_a_decoded_individual_pickles_and_a_vector_is_a_diagonal():
    toolbox = dm.make_toolbox(X, y, decode=np.square, n_genes=3, init=[0.5, 1, 0])
    first = pickle.loads(pickle.dumps(toolbox.population(n=2)[0]))
    assert np.array_equal(first.matrix, np.diag([0.25, 1, 0]))
    assert pickle.loads(pickle.dumps(toolbox)).evaluate(first) == toolbox.evaluate(first)


def test_two_encodings_with_equal_genes_share_no_scores():
    plain, flipped = (
        dm.make_toolbox(X, y, cv=FOLDS, decode=decode, n_genes=3) for decode in (np.abs, np.flip)
    )
    pair = [toolbox.individual([1, 1, 0]) for toolbox in (plain, flipped)]
    scores = [plain.map(plain.evaluate, [one])[0] for one in pair]
    assert scores == [(hits(np.diag([1, 1, 0])),), (hits(np.diag([0, 1, 1])),)]


def test_a_class_with_its_own_matrix_may_have_any_number_of_genes():
    own = own_class(list, matrix=property(lambda self: np.array(direction(np.array(self)))))
    toolbox = dm.make_toolbox(X, y, cv=FOLDS, individual=own, n_genes=2)
    best = dm.evolve(toolbox, 2, random_state=0).best
    assert (len(best), best.fitness.values) == (2, (hits(best.matrix),))


@pytest.mark.parametrize("genome", ["diagonal", "symmetric", "full"])
def test_a_bare_list_knows_its_matrix(genome):
    toolbox = dm.make_toolbox(X, y, genome, cv=FOLDS, individual=own_class(list))
    best = dm.evolve(toolbox, 2, random_state=0).best
    assert best.fitness.values == (hits(matrix_of(best)),)


@pytest.mark.parametrize("maker", ["toolbox", "genome", "creator", "list"])
def test_cma_works_with_n_components_and_resumes(maker, tmp_path):
    own = {"creator": own_class(dm.FullMatrix), "list": own_class(list)}.get(maker)

    def run(generations, **options):
        toolbox = dm.make_toolbox(X, y, cv=FOLDS, n_components=2, individual=own)
        strategy = cma.Strategy(toolbox.population(n=1)[0], sigma=0.3)
        make = toolbox.individual if maker == "toolbox" else own or dm.FullMatrix
        toolbox.register("generate", strategy.generate, make)
        toolbox.register("update", strategy.update)
        return dm.evolve(toolbox, generations, random_state=0, **options)

    run(3, checkpoint=tmp_path / "run")
    resumed = run(8, checkpoint=tmp_path / "run")
    assert resumed.logbook == run(8).logbook
    assert matrix_of(resumed.best).shape == (2, 3)
    assert resumed.best.fitness.values == (hits(matrix_of(resumed.best)),)


def triplets_in_order(individual):
    points = X @ individual.matrix.T
    anchors, friends, foes = points[y == 0][:15], points[y == 0][15:30], points[y == 1][:15]
    near, far = (np.linalg.norm(anchors - others, axis=1) for others in (friends, foes))
    return np.sum(near < far)


@pytest.mark.parametrize("individual", [None, own_class(list)])
def test_a_fitness_over_triplets_needs_no_labels(individual):
    toolbox = dm.make_toolbox(X, fitness=triplets_in_order, individual=individual)
    run = dm.evolve(toolbox, 20, random_state=0)
    best = dm.FullMatrix.from_matrix(matrix_of(run.best))
    assert run.best.fitness.values == (triplets_in_order(best),)
    assert triplets_in_order(best) > triplets_in_order(dm.DiagonalMatrix([1, 1, 1]))


def test_an_own_fitness_is_batched_if_it_can_be_and_never_remembered():
    class Noisy:
        calls = 0

        def __call__(self, individual):
            return (0,)

        def batch(self, individuals):
            self.calls += 1
            return [(self.calls,)] * len(individuals)

    toolbox = dm.make_toolbox(X, fitness=Noisy())
    population = toolbox.population(n=2)
    assert [toolbox.map(toolbox.evaluate, population) for _ in "ab"] == [[(1,)] * 2, [(2,)] * 2]


def test_a_loss_is_minimised_with_no_rows_at_all():
    def loss(individual):
        return abs(individual.matrix[0, 2] - 0.5)

    toolbox = dm.make_toolbox(decode=direction, n_genes=2, fitness=loss, fitness_weights=[-1])
    assert dm.evolve(toolbox, 20, random_state=0).best.fitness.values[0] < 0.01


def test_several_objectives_need_no_creator_and_suit_every_loop():
    def two(individual):
        return individual[0], individual[0] ** 2 + individual[1] ** 2

    toolbox = dm.make_toolbox(X, genome="diagonal", fitness=two, fitness_weights=(1, -1))
    front = pickle.loads(pickle.dumps(dm.evolve(toolbox, 30, random_state=0).front))
    assert len(front) > 20
    assert np.median([abs(one[1]) for one in front]) < 0.05
    random.seed(0)
    plus, _ = algorithms.eaMuPlusLambda(
        toolbox.population(n=30), toolbox, 30, 30, 0.6, 0.4, 30, verbose=False
    )
    simple, _ = algorithms.eaSimple(toolbox.population(n=30), toolbox, 0.6, 0.2, 30, verbose=False)
    for population in (plus, simple):
        assert np.median([abs(one[1]) for one in population]) < 0.2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"decode": direction}, "n_genes is None"),
        ({"n_genes": 2}, "give either decode"),
        ({"decode": np.abs, "n_genes": 3, "individual": dm.FullMatrix}, "not both"),
        ({"decode": np.abs, "n_genes": 2}, r"shape \(2, 2\). Give a matrix of shape \(r, 3\)"),
        ({"decode": np.abs, "n_genes": 3, "genome": "full"}, "genome would have no effect"),
        ({"decode": direction, "n_genes": 2, "init": np.eye(3)}, "holds genes"),
        ({"fitness": len, "k": 5}, "k would have no effect"),
        ({"fitness": "mcc"}, "Give a function"),
        ({"fitness": lambda one: (1, 2), "fitness_weights": [1]}, "each of 2 objectives"),
    ],
)
def test_parts_that_do_not_fit_together_are_refused(options, message):
    with pytest.raises(dm.InputError, match=message):
        dm.make_toolbox(X, y, **options)


@pytest.mark.parametrize("objective", ["r2", "mae"])
def test_a_number_is_predicted_through_the_toolbox_and_the_thesiss_search(objective):
    numbers = np.sin(4 * X[:, 0]) + X[:, 1]
    toolbox = dm.make_toolbox(X, numbers, "diagonal", k=3, cv=FOLDS, objective=objective)
    settings, options = dm.GASettings(20, 15), {"k": 3, "cv": FOLDS, "objective": objective}
    for run in (
        dm.evolve(toolbox, 15, random_state=0),
        run_thesis_ga(X, numbers, "diagonal", settings, random_state=0, **options),
    ):
        errors = reference.cross_predict(X, numbers, FOLDS, 3, run.best.matrix) - numbers
        expected = {"r2": 1 - np.mean(errors**2) / numbers.var(), "mae": -np.abs(errors).mean()}
        assert run.best.fitness.values == pytest.approx((expected[objective],))
        assert abs(run.best[2]) < 0.3 * abs(run.best[0])


def test_a_list_of_objectives_gives_a_front_and_a_perfect_first_one_does_not_end_it():
    options = {"cv": FOLDS, "objective": ["hits", "margin"], "n_components": 1}
    for run in (
        dm.evolve(dm.make_toolbox(X, y, **options), 12, random_state=0),
        run_thesis_ga(X, y, "full", dm.GASettings(50, 12), random_state=0, **options),
    ):
        assert run.stopped_by == "generations"
        for one in run.front:
            margin = reference.margin(X, y, FOLDS, 1, one.matrix)
            assert one.fitness.values == pytest.approx((hits(one.matrix), margin), abs=1e-3)
