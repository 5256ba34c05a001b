import io
from types import SimpleNamespace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.neighbors import KNeighborsClassifier

import deap_metric as dm
from deap_metric.metric.plot.scene import colour
from tests import reference

AWKWARD = ["<script>", "=1+1", "_x", "$x_1$"]
M = np.array([[0.9, -0.4], [0.1, 0.3]])
FITTED = SimpleNamespace(components_=M, feature_names_in_=["a", "b"])
PLOTS = {
    "data": lambda M, X, y, ax: dm.plot.data(X, y, M, ax=ax),
    "before_after": lambda M, X, y, ax: dm.plot.before_after(M, X, y, ax=ax),
    "ellipses": lambda M, X, y, ax: dm.plot.ellipses(M, X, y, ax=ax),
    "regions": lambda M, X, y, ax: dm.plot.regions(M, X, y, ax=ax),
    "importances": lambda M, X, y, ax: dm.plot.importances(M, X, ax=ax),
    "matrix": lambda M, X, y, ax: dm.plot.matrix(M, getattr(X, "columns", None), ax=ax),
}


def table(rows=60, features=2, classes=2):
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, features)), np.arange(rows) % classes


def points(ax):
    return np.vstack([collection.get_offsets() for collection in ax.collections])


def drawn_text(ax):
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    nodes = ElementTree.fromstring(svg.getvalue()).findall(".//{*}text")
    return {(node.text or "").lstrip("\u200b") for node in nodes}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", PLOTS)
def test_labels_and_names_stay_text(ax, name):
    X, y = table(features=4, classes=4)
    frame = pd.DataFrame(X, columns=AWKWARD)
    assert PLOTS[name](np.eye(4), frame, np.array(AWKWARD)[y], ax) is ax
    assert set(AWKWARD) <= drawn_text(ax)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", PLOTS)
def test_a_large_table_gives_a_bounded_picture(ax, name):
    X, y = table(rows=5000, features=60, classes=100)
    PLOTS[name](X[:5], X, y, ax)
    assert len(drawn_text(ax)) < 60
    for panel in [ax, *ax.child_axes]:
        assert sum(len(collection.get_offsets()) for collection in panel.collections) < 2200


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", PLOTS)
def test_the_zero_matrix_and_constant_features_can_be_drawn(ax, name):
    PLOTS[name](np.zeros((3, 3)), np.ones((6, 3)), [0, 1] * 3, ax)
    assert drawn_text(ax)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["before_after", "ellipses", "importances"])
def test_extreme_values_do_not_overflow(ax, name):
    X, y = table(features=3)
    PLOTS[name](np.eye(3), X * 1e200, y, ax)
    assert not any("nan" in text for text in drawn_text(ax))


def test_before_and_after_show_the_rows_and_their_images(ax):
    X, y = table()
    before, after = dm.plot.before_after(dm.FullMatrix.from_matrix(M), X, y, ax=ax).child_axes
    ordered = X[np.argsort(y, kind="stable")]
    np.testing.assert_allclose(points(before), ordered)
    np.testing.assert_allclose(points(after), ordered @ M.T)


def test_a_plane_in_many_dimensions_keeps_its_distances(ax):
    X, y = table(classes=1)
    lift = np.random.default_rng(1).normal(size=(5, 2))
    np.testing.assert_allclose(pdist(points(dm.plot.data(X, y, lift, ax=ax))), pdist(X @ lift.T))


def test_an_outlier_is_left_out_and_counted(ax):
    X, y = table()
    X[0] = 1e6
    dm.plot.data(X, y, ax=ax)
    assert "59 of 60 rows" in drawn_text(ax)
    assert max(ax.get_xlim()) < 10


def test_a_rare_class_survives_sampling(ax):
    X, y = table(rows=50_000, classes=1)
    y[123] = 1
    np.testing.assert_array_equal(dm.plot.data(X, y, ax=ax).collections[1].get_offsets(), X[[123]])


def test_ellipses_are_curves_of_equal_distance(ax):
    X, y = table()
    X *= [1, 5]
    dm.plot.ellipses(M, X, y, centre=(0.5, 1), ax=ax)
    angles = np.linspace(0, 6, 20)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    for ring, matrix in ((ax.patches[0], M), (ax.patches[-1], np.eye(2))):
        offsets = (ring.get_transform() - ax.transData).transform(circle) - (0.5, 1)
        quartile = np.quantile(np.linalg.norm((X - (0.5, 1)) @ matrix.T, axis=1), 0.25)
        np.testing.assert_allclose(np.linalg.norm(offsets @ matrix.T, axis=1), quartile)


@pytest.mark.parametrize("axes", [1, 2, 4])
@pytest.mark.parametrize("as_classifier", [False, True])
def test_regions_agree_with_scikit_learn(ax, axes, as_classifier):
    X, y = table(features=4)
    M = np.random.default_rng(1).normal(size=(axes, 4))
    model = KNeighborsClassifier(3).fit(X @ M.T, y)
    classifier = SimpleNamespace(components_=M, predict=lambda rows: model.predict(rows @ M.T))
    metric, k = (classifier, 1) if as_classifier else (M, 3)
    image = dm.plot.regions(metric, X, y, k=k, features=("x1", 0), ax=ax).images[0]
    pixels = np.asarray(image.get_array())
    left, right, bottom, top = image.get_extent()
    x2, x1 = np.meshgrid(*np.linspace([left, bottom], [right, top], len(pixels)).T)
    others = np.tile(np.median(X[:, 2:], axis=0), (x1.size, 1))
    expected = classifier.predict(np.column_stack([x1.ravel(), x2.ravel(), others]))
    palette = matplotlib.colors.to_rgba_array([colour(0), colour(1)])[:, :3]
    np.testing.assert_array_equal(pixels.reshape(-1, 3), palette[expected])


def test_regions_under_many_axes_are_those_of_the_same_distance_under_few(ax):
    X, y = table(features=4)
    rng = np.random.default_rng(1)
    few = rng.normal(size=(4, 4))
    many = np.linalg.qr(rng.normal(size=(150, 4))).Q @ few
    for matrix in few, many:
        dm.plot.regions(matrix, X, y, k=3, features=(2, 0), ax=ax)
    expected, found = (np.asarray(image.get_array()) for image in ax.images)
    assert len(np.unique(expected.reshape(-1, 3), axis=0)) == 2
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("k", [1, 2, 4, 5])
def test_regions_of_tied_rows_are_those_of_the_reference(ax, k):
    rng = np.random.default_rng(k)
    X, y = rng.integers(0, 3, (40, 2)).astype(float), rng.choice(3, 40, p=[0.2, 0.3, 0.5])
    image = dm.plot.regions(M, X, y, k=k, ax=ax).images[0]
    pixels, (left, right, bottom, top) = np.asarray(image.get_array()), image.get_extent()
    across, up = np.linspace([left, bottom], [right, top], len(pixels))[::25].T
    grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    palette = matplotlib.colors.to_rgba_array([colour(code) for code in range(3)])[:, :3]
    expected = palette[reference.predict(X, y, grid, k, M)]
    np.testing.assert_array_equal(pixels[::25, ::25].reshape(-1, 3), expected)


@pytest.mark.parametrize("plot", sorted(PLOTS.keys() - {"matrix"}))
def test_an_estimator_is_drawn_with_the_frame_that_it_was_fitted_on(ax, plot):
    X, y = table()
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(kind=np.where(y, "p", "q"))
    frame.loc[3, "a"] = np.nan
    model = dm.EvolvedKNNClassifier("diagonal", generations=1, n_neighbors=1, random_state=0)
    assert PLOTS[plot](model.fit(frame, y), frame, y, ax) is ax
    assert drawn_text(ax) & {"kind", "class"}


def test_a_wide_matrix_shows_its_heaviest_columns(ax):
    weights = np.arange(100.0)
    dm.plot.matrix(np.diag(weights), ax=ax)
    np.testing.assert_array_equal(ax.images[0].get_array(), np.diag(weights[70:]))
    assert {"x70", "x99", "feature (largest 30 of 100)"} <= drawn_text(ax)


def test_importances_take_each_feature_in_its_own_units(ax):
    X = np.array([[-1, -100], [1, 100], [-1, 100], [1, -100]])
    dm.plot.importances(np.diag([1, 0.02]), X, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x1", "x0"]
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([0.8, 0.2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: dm.plot.before_after(np.eye(3), X, y), "3 columns and X has 2"),
        (lambda X, y: dm.plot.data(X, y[1:]), "one label a row"),
        (lambda X, y: dm.plot.data(X * np.nan, y), "NaN"),
        (lambda X, y: dm.plot.data([["a", "b"]], [0]), "real numbers"),
        (lambda X, y: dm.plot.matrix(M, ["a"]), "2 features and 1 names"),
        (lambda X, y: dm.plot.matrix(KNeighborsClassifier()), "Call fit"),
        (lambda X, y: dm.plot.regions(M, X, y, features=("x1", "x9")), "two different features"),
        (lambda X, y: dm.plot.matrix([dm.FullMatrix(M.ravel())] * 3), "list is not one metric"),
        (lambda X, y: dm.plot.matrix(SimpleNamespace()), "not one metric"),
        (lambda X, y: dm.plot.data(pd.DataFrame(X, columns=["b", "a"]), y, FITTED), "their order"),
        (lambda X, y: dm.plot.regions(M, X, y, k=2.5), "whole number"),
        (lambda X, y: dm.plot.regions(M, X, y, k=61), "from 1 to 60"),
        (lambda X, y: dm.plot.ellipses([[1]], X[:, :1], y), "needs two features"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(dm.InputError, match=message):
        call(*table())


@pytest.mark.parametrize("plot", sorted(PLOTS))
def test_an_individual_of_any_encoding_is_drawn_for_a_number_too(ax, plot):
    X, _ = table()
    y = X.sum(axis=1)
    toolbox = dm.make_toolbox(X, y, decode=lambda genes: genes[0] * M, n_genes=1, objective="r2")
    assert PLOTS[plot](toolbox.individual([1.0]), X, y, ax) is ax
    assert ("target" in drawn_text(ax)) == (plot not in ("matrix", "importances"))


def test_regions_of_a_number_are_the_neighbours_mean(ax):
    X, _ = table()
    y = X.sum(axis=1)
    image = dm.plot.regions(M, X, y, k=3, ax=ax).images[0]
    left, _, bottom, _ = image.get_extent()
    (expected,) = reference.predict(X, y, np.array([[left, bottom]]), 3, M)
    low, high = np.quantile(y, [0.01, 0.99])
    assert tuple(image.get_array()[0, 0]) == matplotlib.colormaps["viridis"](
        (expected - low) / (high - low)
    )


def test_regions_hold_a_category_at_its_commonest_level(ax, monkeypatch):
    X, y = table()
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(kind=np.resize(list("pqrqs"), len(X)))
    model, asked = dm.EvolvedKNNClassifier(n_neighbors=1, generations=0).fit(frame, y), []
    monkeypatch.setattr(model, "predict", lambda rows: asked.append(rows) or np.zeros(len(rows)))
    dm.plot.regions(model, frame, y, features=("a", "b"), ax=ax)
    held = asked[0].filter(like="kind").drop_duplicates().to_dict("records")
    assert held == [{"kind=p": 0, "kind=q": 1, "kind=r": 0, "kind=s": 0}]
