import copy
import pickle
import random
import warnings

import numpy as np
import pytest
from deap import base, creator, tools

from deap_metric import DiagonalMatrix, FullMatrix, InputError, SymmetricMatrix
from deap_metric.metric.genomes import genome_key

GENES = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]
SPELLINGS = [
    (DiagonalMatrix(GENES[:2]), [[0.1, 0], [0, 0.2]]),
    (SymmetricMatrix(GENES), [[0.1, 0.2, 0.3], [0.2, 0.4, 0.5], [0.3, 0.5, 0.6]]),
    (FullMatrix(GENES[:4]), [[0.1, 0.2], [0.3, 0.4]]),
    (FullMatrix(GENES, n_components=2), [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]]),
    (FullMatrix(GENES[:4], n_components=1), [[0.1, 0.2, 0.3, 0.4]]),
    *((cls([0.5]), [[0.5]]) for cls in (DiagonalMatrix, SymmetricMatrix, FullMatrix)),
]
COPIERS = {
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": lambda one: pickle.loads(pickle.dumps(one)),
    "old pickle": lambda one: pickle.loads(pickle.dumps(one, protocol=2)),
}


@pytest.fixture
def own_class():
    creator.create("TwoAims", base.Fitness, weights=(1.0, -1.0))
    creator.create("Own", FullMatrix, fitness=creator.TwoAims, notes=list)
    yield creator.Own
    del creator.TwoAims, creator.Own


@pytest.mark.parametrize(("individual", "matrix"), SPELLINGS)
def test_genes_spell_the_matrix_row_by_row_and_back(individual, matrix):
    assert individual.matrix.tolist() == matrix
    twin = type(individual).from_matrix(matrix)
    assert twin == individual
    assert twin.matrix.tolist() == matrix


@pytest.mark.parametrize(("individual", "matrix"), SPELLINGS)
def test_the_matrix_is_no_view_of_the_genes(individual, matrix):
    individual.matrix[:] = 9
    assert individual.matrix.tolist() == matrix


@pytest.mark.parametrize("copier", COPIERS.values(), ids=COPIERS)
def test_copies_keep_shape_and_fitness_and_share_nothing(copier):
    original = FullMatrix(GENES, n_components=2)
    original.fitness.values = (7,)
    twin = copier(original)
    assert (type(twin), twin.matrix.shape, twin.fitness.values) == (FullMatrix, (2, 3), (7,))
    twin[0] = 9
    del twin.fitness.values
    assert (original.tolist(), original.fitness.values) == (GENES, (7,))


@pytest.mark.parametrize("copier", [COPIERS["deepcopy"], COPIERS["pickle"]])
def test_creator_gives_a_genome_a_fitness_of_ones_own(own_class, copier):
    original = own_class.from_matrix([[1, 2, 3]])
    original.fitness.values = (5, 2)
    twin = copier(original)
    twin.notes.append("mine")
    assert (twin.fitness.wvalues, twin.matrix.tolist()) == ((5, -2), [[1, 2, 3]])
    assert original.notes == []


def test_genes_come_from_any_iterable():
    for genes in (range(3), iter([0, 1, 2]), np.arange(3), np.arange(6.0)[::2] / 2):
        assert DiagonalMatrix(genes).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("mate", "options"),
    [
        (tools.cxOnePoint, {}),
        (tools.cxTwoPoint, {}),
        (tools.cxUniform, {"indpb": 0.5}),
        (tools.cxBlend, {"alpha": 0.5}),
        (tools.cxSimulatedBinary, {"eta": 2}),
        (tools.cxSimulatedBinaryBounded, {"eta": 2, "low": -1, "up": 1}),
    ],
)
def test_stock_crossovers_act_as_they_do_on_lists(mate, options):
    others = [-gene for gene in GENES]
    random.seed(0)
    expected = mate(list(GENES), list(others), **options)
    random.seed(0)
    children = mate(SymmetricMatrix(GENES), SymmetricMatrix(others), **options)
    assert tuple(child.tolist() for child in children) == expected


@pytest.mark.parametrize(
    ("mutate", "options"),
    [
        (tools.mutGaussian, {"mu": 0, "sigma": 1}),
        (tools.mutPolynomialBounded, {"eta": 2, "low": -1, "up": 1}),
        (tools.mutShuffleIndexes, {}),
    ],
)
def test_stock_mutations_act_as_they_do_on_lists(mutate, options):
    random.seed(0)
    (expected,) = mutate(list(GENES), indpb=0.5, **options)
    random.seed(0)
    assert mutate(SymmetricMatrix(GENES), indpb=0.5, **options)[0].tolist() == expected


def test_the_hall_of_fame_keeps_distinct_copies_of_the_best():
    population = [DiagonalMatrix([gene]) for gene in (1, 3, 3, 2)]
    for one in population:
        one.fitness.values = (one[0],)
    hall = tools.HallOfFame(2)
    with warnings.catch_warnings(action="error"):
        hall.update(population)
    assert [one.fitness.values for one in hall] == [(3,), (2,)]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SymmetricMatrix([1, 2]).matrix, "triangle"),
        (lambda: FullMatrix(GENES).matrix, "square"),
        (lambda: FullMatrix(GENES, n_components=4).matrix, "4 rows"),
        (lambda: FullMatrix(np.eye(2)), "from_matrix"),
        (lambda: DiagonalMatrix.from_matrix([[1, 1], [0, 1]]), "off its diagonal"),
        (lambda: SymmetricMatrix.from_matrix([[1, 1], [0, 1]]), "not symmetric"),
        (lambda: SymmetricMatrix.from_matrix([[1, 1]]), r"shape \(1, 2\)"),
        (lambda: FullMatrix.from_matrix([[np.nan]]), "NaN"),
        (lambda: FullMatrix.from_matrix([[1], [1, 2]]), "not a table"),
    ],
)
def test_what_spells_no_matrix_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_equal_genes_of_different_genomes_have_different_keys():
    class Doubled(DiagonalMatrix):
        matrix = property(lambda self: 2 * np.diag(self))

    keys = [genome_key(cls([1, 2, 3])) for cls in (DiagonalMatrix, SymmetricMatrix, Doubled, list)]
    assert keys[0] == genome_key(DiagonalMatrix([1, 2, 3])) != keys[1]
    assert keys[2:] == [None, None]
