"""The neighbour estimators against scikit-learn's, and where they promise more."""

import pickle
import pickletools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, neighbors
from sklearn.exceptions import DataConversionWarning, NotFittedError

import fastknn as fk

RANDOM = np.random.default_rng(0)
X, QUERIES = RANDOM.normal(size=(80, 3)), RANDOM.normal(size=(25, 3))
QUERIES[0] = X[5]
CODES, TARGETS = RANDOM.integers(0, 4, (80, 2)), RANDOM.normal(size=(80, 2))
WORDS = np.array(["d", "bb", "a", "c"])[CODES]


def both(name, y=None, data=X, **options):
    return [getattr(library, name)(**options).fit(data, y) for library in (fk, neighbors)]


def soft(distances):
    return 1 / (1 + distances)


@pytest.mark.parametrize("queries", [QUERIES, None], ids=["queries", "self"])
@pytest.mark.parametrize("weights", ["uniform", "distance", soft, None])
@pytest.mark.parametrize(("kind", "reach"), [("KNeighbors", {"n_neighbors": 4}), ("RadiusNeighbors", {"radius": 3})])
class TestPredictions:
    @pytest.mark.parametrize("y", [CODES[:, 0] * 1.0, WORDS[:, 0], WORDS[:, 0].astype(object), WORDS])
    def test_classifiers(self, kind, reach, weights, queries, y):
        ours, theirs = both(f"{kind}Classifier", y, weights=weights, **reach)
        assert_array_equal(ours.predict(queries), theirs.predict(queries), strict=True)
        assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), strict=True)
        assert_array_equal(ours.classes_, theirs.classes_, strict=True)

    @pytest.mark.parametrize("y", [TARGETS[:, 0], TARGETS[:, :1], TARGETS])
    def test_regressors(self, kind, reach, weights, queries, y):
        ours, theirs = both(f"{kind}Regressor", y, weights=weights, **reach)
        assert_allclose(ours.predict(queries), theirs.predict(queries), strict=True)


def test_negative_weights_are_counted_as_in_scikit_learn():
    ours, theirs = both("KNeighborsClassifier", CODES[:, 0], weights=lambda distances: 1 - distances)
    assert_array_equal(ours.predict(QUERIES), theirs.predict(QUERIES))


@pytest.mark.filterwarnings("ignore:Outlier label")
@pytest.mark.parametrize("radius", [0.5, 1e-9])
@pytest.mark.parametrize("label", [2, -1, "most_frequent"])
def test_rows_without_neighbours_get_the_outlier_label(label, radius):
    ours, theirs = both("RadiusNeighborsClassifier", CODES, radius=radius, outlier_label=label, weights="distance")
    assert_array_equal(ours.predict(QUERIES[1:]), theirs.predict(QUERIES[1:]))
    assert_allclose(ours.predict_proba(QUERIES[1:]), theirs.predict_proba(QUERIES[1:]))


def test_rows_without_neighbours_are_reported():
    with pytest.raises(ValueError, match=r"rows \[1\] of X"):
        fk.RadiusNeighborsClassifier().fit([[0.0]], [1]).predict([[0.0], [5.0]])
    with pytest.warns(UserWarning, match="no neighbors"):
        assert_array_equal(fk.RadiusNeighborsRegressor().fit([[0.0]], [7]).predict([[0.0], [5.0]]), [7, np.nan])


@pytest.mark.parametrize(
    "options",
    [
        {"p": 1, "algorithm": "kd_tree"},
        {"p": 3, "metric_params": {"w": [1.0, 2.0, 3.0]}},
        {"metric": "cosine", "n_jobs": -1},
        {"metric": "seuclidean", "metric_params": {"V": np.array([1.0, 2.0, 3.0])}, "n_jobs": 1},
        {"metric": lambda u, v: abs(u - v).max()},
        {"metric": "pyfunc", "metric_params": {"func": lambda u, v: abs(u - v).max()}},
    ],
)
def test_metrics_mean_what_they_do_in_scikit_learn(options):
    ours, theirs = both("NearestNeighbors", **options)
    assert (ours.effective_metric_, ours._tree) == (theirs.effective_metric_, None)
    assert ours.effective_metric_params_.keys() == theirs.effective_metric_params_.keys()
    assert_allclose(ours.kneighbors(QUERIES), theirs.kneighbors(QUERIES), atol=1e-12)


@pytest.mark.parametrize("metric", ["dice", "sokalmichener"])
def test_boolean_metrics_read_any_other_value_than_zero_as_true(metric):
    counts = np.random.default_rng(1).integers(0, 3, (30, 12)) * 2.0
    ours, theirs = both("NearestNeighbors", data=counts, metric=metric, algorithm="ball_tree")
    assert_allclose(ours.kneighbors(counts)[0], theirs.kneighbors(counts)[0])


@pytest.mark.parametrize("interface", ["spmatrix", "sparray"])
@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("name", ["KNeighborsTransformer", "RadiusNeighborsTransformer"])
def test_graphs(name, mode, interface):
    with config_context(sparse_interface=interface):
        graphs = [(model.fit_transform(X), model.transform(QUERIES)) for model in both(name, mode=mode)]
    for ours, theirs in zip(*graphs, strict=True):
        assert (type(ours), ours.nnz) == (type(theirs), theirs.nnz)
        assert_allclose(ours.toarray(), theirs.toarray())


def test_a_graph_starts_each_row_with_itself_even_among_duplicates():
    graph = fk.KNeighborsTransformer(n_neighbors=2).fit_transform(np.repeat(X[:5], 4, axis=0))
    assert_array_equal(graph.indices[::3], np.arange(20))
    assert_array_equal(graph.data, np.zeros(60))


def test_radius_answers_are_sorted_and_leave_out_only_the_row_itself():
    model = fk.NearestNeighbors(radius=1.5).fit([[1.0], [0.0], [0.0], [9.0]])
    distances, indices = model.radius_neighbors()
    assert [each.tolist() for each in indices] == [[1, 2], [2, 0], [1, 0], []]
    assert [each.tolist() for each in distances] == [[1, 1], [0, 1], [0, 1], []]
    assert model.radius_neighbors_graph(mode="distance").data.tolist() == [1, 1, 0, 1, 0, 1]


def test_ties_go_to_the_lower_index_with_precomputed_distances_too():
    data = np.tile([[1.0, 0], [0, 1], [-1, 0], [0, -1]], (25, 1))
    assert fk.NearestNeighbors().fit(data).kneighbors([[0.0, 0.0]], 3, False).tolist() == [[0, 1, 2]]
    model = fk.NearestNeighbors(metric="precomputed").fit(fk.cdist(data, data))
    assert model.kneighbors(np.ones((1, 100)), 3, False).tolist() == [[0, 1, 2]]


def test_rows_far_from_the_origin():
    data = np.zeros((50, 16))
    data[:, 0] = 1.7e9 + np.arange(50)
    model = fk.KNeighborsRegressor(1).fit(data, np.arange(50))
    assert_array_equal(model.predict(data + np.eye(16)[0] / 4), np.arange(50))


@pytest.mark.parametrize(
    ("data", "queries", "metric"),
    [
        (sparse.csr_array(X), sparse.csr_array(QUERIES), "euclidean"),
        (sparse.csr_array(X), QUERIES, "cosine"),
        (X, sparse.csr_array(QUERIES), "euclidean"),
        (np.where(X > 2, np.nan, X), QUERIES, "nan_euclidean"),
        (abs(X[:, :1] - X[:, 0]), abs(QUERIES[:, :1] - X[:, 0]), "precomputed"),
    ],
)
def test_what_the_kernels_do_not_cover_still_works(data, queries, metric):
    ours, theirs = both("KNeighborsClassifier", WORDS[:, 0], data, metric=metric, algorithm="brute")
    assert_array_equal(pickle.loads(pickle.dumps(ours)).predict(queries), theirs.predict(queries))


def test_an_indefinite_mahalanobis_form_is_passed_on():
    form = np.diag([*np.ones(X.shape[1] - 1), -1e-4])
    options = {"metric": "mahalanobis", "metric_params": {"VI": form}, "algorithm": "brute"}
    ours, theirs = both("KNeighborsClassifier", WORDS[:, 0], X, **options)
    assert_array_equal(ours.kneighbors(QUERIES), theirs.kneighbors(QUERIES))


@pytest.mark.parametrize("name", ["KNeighborsClassifier", "KNeighborsRegressor"])
def test_later_changes_to_the_arrays_do_not_reach_the_fit(name):
    data, y = X.copy(), CODES[:, 0].astype(float)
    model = getattr(fk, name)().fit(data, y)
    data += 5
    y += 1
    assert_array_equal(model.predict(QUERIES), getattr(fk, name)().fit(X, CODES[:, 0]).predict(QUERIES))


def test_a_pickle_holds_the_rows_once_and_nothing_of_the_engine():
    data = np.random.default_rng(2).normal(size=(2000, 8))
    model = fk.NearestNeighbors().fit(data)
    expected, stored = model.kneighbors(data[:50]), pickle.dumps(model)
    modules = {text for _, text, _ in pickletools.genops(stored) if isinstance(text, str) and "fastknn." in text}
    assert modules == {type(model).__module__}
    assert len(stored) < 1.05 * data.nbytes
    assert_array_equal(pickle.loads(stored).kneighbors(data[:50]), expected)
    assert_array_equal(model.kneighbors(data[:50]), expected)


@pytest.mark.parametrize(
    "frame", [lambda a: pd.DataFrame(a, columns=list("abc")), lambda a: pl.DataFrame(a, list("abc"))]
)
def test_data_frames_keep_their_column_names(frame):
    model = fk.KNeighborsClassifier().fit(frame(X), pd.Series(WORDS[:, 0], dtype="category"))
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    predicted = model.predict(frame(QUERIES))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame(QUERIES)[["b", "a", "c"]])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(QUERIES)
    assert not hasattr(model.fit(X, WORDS[:, 0]), "feature_names_in_")
    assert_array_equal(model.predict(QUERIES.tolist()), predicted)


def test_bad_input_is_named():
    model = fk.KNeighborsClassifier().fit(X, CODES[:, 0])
    with pytest.raises(ValueError, match=r"^X has NaN in row 1, column 2"):
        model.predict([[0, 0, 0], [0, 0, np.nan]])
    with pytest.raises(ValueError, match="X has 2 features"):
        model.predict(QUERIES[:, :2])
    with pytest.raises(ValueError, match="n_neighbors = 81, n_samples_fit = 80"):
        model.kneighbors(QUERIES, 81)
    with pytest.raises(ValueError, match="returned"):
        model.set_params(weights=np.ravel).predict(QUERIES)
    with pytest.warns(DataConversionWarning):
        model.fit(X, CODES[:, :1])
    with pytest.raises(ValueError, match="continuous"):
        model.fit(X, TARGETS[:, 0])
    with pytest.raises(ValueError, match="missing label in row 79"):
        model.fit(X, ["a"] * 79 + [None])
    with pytest.raises(ValueError, match="missing label in row 79"):
        model.fit(X, pd.Series(["a"] * 79 + [np.nan]))
    with pytest.raises(NotFittedError):
        model.predict(QUERIES)
