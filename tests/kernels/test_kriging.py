import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.special import softmax

from deap_metric.kernels.simd.jit import kernel
from deap_metric.kernels.training import curves, kriging
from deap_metric.kernels.training.kriging import Batch, Form
from deap_metric.kernels.training.lapack import solve_positive
from deap_metric.metric.search.committee.distances import Knots

held_out_gradient = kernel(kriging.held_out_gradient.py_func)
FORMS = [Form(True, 0.0), Form(False, 0.0), Form(False, 0.7)]


def plain_similarities(a, b, form):
    distances = cdist(a.T, b.T, "cityblock" if form.manhattan else "euclidean")
    base = 1 / (1 + distances / 16)
    return base**16 * (1 + form.smoothness * distances * base)


def plain_loss(points, batch, form, ridge, sharpness):
    """Solve ordinary kriging afresh without each block, in float64."""
    alike, targets = plain_similarities(points, points, form), batch.targets.astype(float)
    predictions = np.empty_like(targets)
    for block in np.unique(batch.blocks):
        held = batch.blocks == block
        system = np.ones((np.sum(~held) + 1,) * 2)
        system[:-1, :-1] = alike[~held][:, ~held] + np.diag(ridge / batch.weights[~held])
        system[-1, -1] = 0
        sides = np.vstack([alike[~held][:, held], np.ones(held.sum())])
        predictions[held] = np.linalg.solve(system, sides)[:-1].T @ targets[~held]
    if targets.shape[1] == 1:
        return len(targets) / 2 * np.log(batch.weights @ (predictions - targets)[:, 0] ** 2)
    own = (softmax(sharpness * predictions, axis=1) * targets).sum(axis=1)
    return -batch.weights @ np.log(own + kriging.HOPELESS)


@pytest.mark.parametrize("form", FORMS)
def test_similarities_follow_the_formula_and_can_be_solved(form):
    points = np.random.default_rng(0).normal(size=(7, 128)).astype(np.float32) / 3
    found = kriging.similarities(points[:, :5].copy(), points, form, False)
    assert_allclose(found, plain_similarities(points[:, :5], points, form), rtol=1e-4)
    assert np.linalg.eigvalsh(plain_similarities(points, points, form)).min() > 0


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("count", [1, 77, 192])
def test_the_upper_triangle_alone_is_that_of_the_whole(form, count):
    points = np.random.default_rng(0).normal(size=(7, 192)).astype(np.float32) / 3
    found = kriging.similarities(points[:, :count].copy(), points, form, True)
    expected = plain_similarities(points[:, :count], points, form)
    assert_allclose(np.triu(found), np.triu(expected), rtol=1e-4)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("count", [64, 128])
def test_the_gradient_is_that_of_leaving_each_block_out(form, classes, count):
    rng = np.random.default_rng(1)
    points = rng.normal(size=(3, count)).astype(np.float32) / 2
    signal = points[0] + rng.normal(0, 0.3, count)
    targets = np.eye(3)[np.digitize(signal, [-0.3, 0.3])] if classes else signal[:, None]
    weights = rng.uniform(0.5, 2, count).astype(np.float32)
    batch = Batch(targets.astype(np.float32), weights, rng.integers(0, 6, count))
    along_points, *along_scalars = held_out_gradient(points, batch, form, 0.3, 4.0)

    def slope(move=0.0, ridge=0.0, sharpness=0.0, step=1e-6):
        ahead, behind = (
            plain_loss(
                points.astype(float) + by * move,
                batch,
                form,
                0.3 * np.exp(by * ridge),
                4 * np.exp(by * sharpness),
            )
            for by in (step, -step)
        )
        return (ahead - behind) / (2 * step)

    for move in rng.normal(size=(3, *points.shape)):
        error = 0.002 * float(np.linalg.norm(along_points))
        assert np.vdot(along_points, move) == pytest.approx(slope(move), abs=error)
    assert_allclose(along_scalars, [slope(ridge=1), slope(sharpness=1)], rtol=0.01, atol=1e-3)


def test_curves_are_straight_between_knots_and_flat_far_outside():
    rng = np.random.default_rng(2)
    rows = np.c_[
        rng.lognormal(size=300), rng.integers(0, 2, 300), np.ones(300), rng.poisson(1, 300)
    ]
    knots, rises = Knots.measure(rows)
    new = np.vstack([rows, rng.normal(0, 50, (40, 4))])
    found = curves.heights(knots.locate(new), np.arange(len(new)), rises)
    for column, (start, stop) in enumerate(zip(knots.starts, knots.starts[1:], strict=False)):
        at = np.append(knots.ends[start:stop, 0], knots.ends[stop - 1, 1])
        expected = np.interp(new[:, column], at, np.append(0, np.cumsum(rises[start:stop])))
        assert_allclose(found[column], expected, atol=1e-5)


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_a_padded_system_is_solved_as_numpy_solves_it(precision):
    rng = np.random.default_rng(0)
    root, sides = rng.normal(size=(50, 50)), rng.normal(size=(50, 3))
    system = root @ root.T + 10 * np.eye(50)
    padded = np.c_[system, np.full((50, 14), np.nan)]
    np.testing.assert_allclose(
        solve_positive(padded, sides, precision), np.linalg.solve(system, sides), atol=1e-5
    )
    assert solve_positive(-padded, sides, precision) is None
