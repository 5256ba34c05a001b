import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import huber

from deap_metric.kernels.simd.jit import kernel
from deap_metric.kernels.training import descent
from deap_metric.kernels.training.descent import Examples, Recipe, Schedule, descend

fill_gradient = kernel(descent._gradient.py_func)


def gradient(sample, count, matrix):
    matrix = matrix.astype(np.float32)
    work = descent._Work.of(matrix, 20, len(sample.rows))
    fill_gradient(sample, count, matrix, 0.2, work)
    return work.gradient


def loss(matrix, rows, tags, anchors, softness):
    """The loss that the module describes, written plainly in float64."""
    labels, blocks, weights = tags
    points = rows @ matrix.T
    points /= np.sqrt(np.square(points).sum(axis=1).mean())
    odds = (softness + cdist(points[:anchors], points, "sqeuclidean")) ** -8.0
    odds[blocks[:anchors, None] == blocks] = 0
    chances = (odds * (labels[:anchors, None] == labels)).sum(axis=1) / odds.sum(axis=1)
    return -weights[:anchors] @ np.log(chances + 0.1)


def table(rows, width, seed=0):
    rng = np.random.default_rng(seed)
    tags = [rng.integers(3, size=rows), rng.integers(5, size=rows), rng.uniform(0.5, 2, rows)]
    return rng.normal(size=(rows, width)).astype(np.float32), np.array(tags, dtype=np.float32)


def examples(rows, tags):
    return Examples(rows, *tags[:2].astype(np.int32), np.ones_like(tags[2]), tags[2], False)


@pytest.mark.parametrize("count", [37, 48])
def test_gradient_points_where_finite_differences_do(count):
    rows, tags = table(48, 4)
    rows[count:] = 0
    matrix = np.random.default_rng(1).normal(size=(4, 4))
    arguments = rows[:count].astype(float), tags[:, :count], 20, 0.2
    nudges = 1e-6 * np.eye(16).reshape(16, 4, 4)
    expected = [loss(matrix + h, *arguments) - loss(matrix - h, *arguments) for h in nudges]

    found = gradient(examples(rows, tags), count, matrix).ravel()

    np.testing.assert_allclose(
        found / np.linalg.norm(found), expected / np.linalg.norm(expected), atol=1e-4
    )


@pytest.mark.parametrize("rates", [(0.1, 0.0), (0.0, 0.1)])
def test_steps_find_the_one_useful_feature(rates):
    rows, tags = table(200, 5)
    tags[0] = rows[:, 2] > 0
    start = np.eye(5, dtype=np.float32)
    matrix = descend(
        examples(rows, tags), start, Recipe(1.0, *rates, 0.1, 0.0), Schedule(60, 50, 140, 0)
    )
    lengths = np.linalg.norm(matrix, axis=0)
    assert lengths[2] > 3 * np.delete(lengths, 2).max()


def test_identical_rows_leave_the_matrix_alone():
    _, tags = table(20, 3)
    same, start = examples(np.zeros((20, 3), np.float32), tags), np.eye(3, dtype=np.float32)
    matrix = descend(same, start, Recipe(1.0, 0.1, 0.1, 0.1, 0.0), Schedule(8, 5, 10, 0))
    np.testing.assert_allclose(matrix, start)


def test_the_gradient_for_numbers_points_where_finite_differences_do():
    rows, (_, blocks, weights) = table(48, 4)
    values = np.random.default_rng(2).normal(size=48).astype(np.float32)

    def huber_loss(matrix):
        points = rows.astype(float) @ matrix.T
        points /= np.sqrt(np.square(points).sum(axis=1).mean())
        odds = (0.2 + cdist(points[:20], points, "sqeuclidean")) ** -8.0
        odds[blocks[:20, None] == blocks] = 0
        return weights[:20] @ huber(1.0, odds @ values / odds.sum(axis=1) - values[:20])

    matrix, nudges = (
        np.random.default_rng(1).normal(size=(4, 4)),
        1e-6 * np.eye(16).reshape(16, 4, 4),
    )
    expected = [huber_loss(matrix + h) - huber_loss(matrix - h) for h in nudges]
    sample = Examples(rows, np.zeros(48, np.int32), blocks.astype(np.int32), values, weights, True)
    found = gradient(sample, 48, matrix)
    np.testing.assert_allclose(
        found.ravel() / np.linalg.norm(found), expected / np.linalg.norm(expected), atol=1e-4
    )
