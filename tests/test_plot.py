"""What the pictures show is read back from their artists."""

import io
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastknn as fk

Figure = pytest.importorskip("matplotlib.figure").Figure
plot = pytest.importorskip("fastknn.plot")

X = np.array([[0, 0], [1, 0], [0, 1], [9, 20], [10, 20], [10, 22]], np.float64)
Y = ["dog", "dog", "dog", "cat", "cat", "cat"]


@pytest.fixture
def ax():
    figure = Figure(figsize=(3, 2), dpi=50)
    yield figure.subplots()
    figure.savefig(io.BytesIO(), format="raw")  # Some faults show only in drawing.


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_neighbors_links_the_query_to_its_nearest(ax):
    assert plot.neighbors(X, Y, [9, 19], k=2, ax=ax) is ax
    points, links = ax.collections[:2]
    assert_array_equal(points.get_offsets(), X)
    assert_array_equal(links.get_segments(), [[[9, 19], [9, 20]], [[9, 19], [10, 20]]])
    assert legend(ax) == ["cat", "dog", "query", "2 nearest"]
    assert_array_equal(points.get_facecolors()[3], ax.get_legend().legend_handles[0].get_color())


@pytest.mark.parametrize(("options", "nearest"), [({}, [2, 2]), ({"metric": "minkowski", "p": 1}, [3, 0])])
def test_neighbors_uses_the_metric(ax, options, nearest):
    plot.neighbors([[2, 2], [3, 0]], None, [0, 0], k=1, ax=ax, **options)
    assert_array_equal(ax.collections[1].get_segments()[0][1], nearest)


def shade_at(ax, point):
    (image,) = ax.images
    left, right, bottom, top = image.get_extent()
    cells = image.get_array()
    assert image.origin == "lower"
    return cells[
        int((point[1] - bottom) / (top - bottom) * len(cells)), int((point[0] - left) / (right - left) * len(cells))
    ]


def test_each_point_lies_in_a_region_of_its_colour(ax):
    points = [[0, 0], [10, 0], [0, 50], [10, 50]]
    plot.decision_regions(points, ["b", "a", "d", "c"], k=1, resolution=40, ax=ax)
    assert_allclose([shade_at(ax, point) for point in points], ax.collections[0].get_facecolors())


def test_regions_of_another_classifier_keep_the_colours_of_y(ax):
    plot.decision_regions(X, Y, predict=lambda grid: ["dog"] * len(grid), resolution=10, ax=ax)
    assert_allclose(shade_at(ax, X[-1]), ax.collections[0].get_facecolors()[0])


def test_regions_of_points_on_a_line_have_an_area(ax):
    plot.decision_regions([[0, 5], [1, 5]], [0, 1], k=1, resolution=10, ax=ax)
    assert ax.get_ylim() == (4, 6)


@pytest.mark.parametrize("count", [3, 40])
def test_every_cluster_has_its_own_colour(ax, count):
    points = np.random.default_rng(0).random((200, 2))
    fit = fk.kmeans(points, count, random_state=0)
    plot.clusters(points, fit.labels, fit.centers, ax=ax)
    coloured = np.column_stack([fit.labels, ax.collections[0].get_facecolors()])
    assert len(np.unique(coloured, axis=0)) == len(np.unique(coloured[:, 1:], axis=0)) == count
    assert_array_equal(ax.collections[1].get_offsets(), fit.centers)
    assert legend(ax) == (["0", "1", "2", "centre"] if count == 3 else ["centre"])


def test_column_names_label_the_axes(ax):
    plot.clusters(pytest.importorskip("pandas").DataFrame(X, columns=["length", "width"]), ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_legend()) == ("length", "width", None)


@pytest.mark.parametrize(("draw", "field"), [(plot.elbow, "inertias"), (plot.scores, "silhouettes")])
def test_curves_against_the_number_of_clusters(ax, draw, field):
    choice = fk.choose_n_clusters(X, [1, 2, 3], random_state=0)
    curve, ring = draw(choice, ax=ax).lines
    assert_array_equal(curve.get_data(), [[1, 2, 3], getattr(choice, field)])
    assert_array_equal(ring.get_xydata(), [[2, getattr(choice, field)[1]]])


def test_scores_against_the_number_of_neighbours(ax):
    curve, ring = plot.scores(fk.choose_k(X, Y, [1, 5]), label="raw", ax=ax).lines
    assert_array_equal(curve.get_xydata(), [[1, 1.0], [5, 0.0]])
    assert_array_equal(ring.get_xydata(), [[1, 1.0]])
    assert legend(ax) == ["raw"]


def test_silhouette_shows_every_value_and_the_mean(ax):
    plot.silhouette(X, Y, metric="manhattan", ax=ax)
    values = fk.silhouette_samples(X, Y, metric="manhattan")
    assert [label.get_text() for label in ax.get_yticklabels()] == ["cat", "dog"]
    for band, own in zip(ax.collections, (values[3:], values[:3]), strict=True):
        assert set(band.get_paths()[0].vertices[:, 0]) == {0, *own}
    assert ax.lines[0].get_xdata()[0] == values.mean()


def test_without_an_axes_a_new_figure_is_made():
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    first, second = plot.clusters(X), plot.clusters(X)
    assert first.figure is not second.figure
    pyplot.close(first.figure)
    pyplot.close(second.figure)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda ax: plot.clusters(np.ones((4, 3)), ax=ax), ValueError, "must have 2 columns"),
        (lambda ax: plot.clusters([[0, np.nan]], ax=ax), ValueError, "NaN in row 0"),
        (lambda ax: plot.clusters(X, Y[1:], ax=ax), ValueError, "labels must have one label for each of the 6"),
        (lambda ax: plot.clusters(X, Y, [[1, 2, 3]], ax=ax), ValueError, "centers has 3 columns"),
        (lambda ax: plot.neighbors(X, Y, [0, 0], k=7, ax=ax), ValueError, "k=7 is too large"),
        (lambda ax: plot.decision_regions(X, Y, predict=lambda grid: grid[:, 0] > 0, ax=ax), ValueError, "not a label"),
        (lambda ax: plot.decision_regions(X, Y, predict=len, metric="l1", ax=ax), TypeError, "metric would have no"),
        (lambda ax: plot.scores([0.9, 0.8], ax=ax), TypeError, "result of choose_k"),
        (lambda ax: plot.elbow([0.9, 0.8], ax=ax), TypeError, "result of choose_n_clusters"),
    ],
)
def test_bad_input_is_named(ax, call, error, message):
    with pytest.raises(error, match=message):
        call(ax)


def test_missing_matplotlib_gives_the_install_command():
    code = "import sys; sys.modules['matplotlib'] = None; import fastknn.plot"
    assert 'pip install ".[plot]"' in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr.decode()
