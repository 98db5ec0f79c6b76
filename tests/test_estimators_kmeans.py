"""The k-means estimators against scikit-learn's, and where they promise more."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster, datasets
from sklearn.exceptions import ConvergenceWarning

import fastknn as fk

X = datasets.make_blobs(600, n_features=4, centers=6, cluster_std=2.0, random_state=0)[0]
WEIGHTS = np.random.default_rng(0).random(600)
NAMES = ["KMeans", "MiniBatchKMeans"]


def assert_same_fit(ours, theirs):
    assert_array_equal(ours.labels_, theirs.labels_, strict=True)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, strict=True)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)
    for count in ("n_iter_", "n_steps_"):
        assert getattr(ours, count, None) == getattr(theirs, count, None)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("start", [{}, {"n_init": 3}, {"init": "random"}, {"init": X[:6]}])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("KMeans", {}),
        ("MiniBatchKMeans", {}),
        ("MiniBatchKMeans", {"batch_size": 50, "reassignment_ratio": 0.4}),
        ("MiniBatchKMeans", {"batch_size": 50, "tol": 1e-3, "max_no_improvement": None}),
    ],
)
def test_one_seed_gives_scikit_learns_fit(name, options, start, weights):
    ours, theirs = (
        getattr(library, name)(6, random_state=1, **start, **options).fit(X, sample_weight=weights)
        for library in (fk, cluster)
    )
    assert_same_fit(ours, theirs)
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-6)
    assert ours.score(X, sample_weight=weights) == pytest.approx(theirs.score(X, sample_weight=weights))


@pytest.mark.parametrize("containers", [[np.asarray], [np.asarray, sparse.csr_array], [sparse.csr_array, np.asarray]])
def test_a_stream_gives_scikit_learns_fit(containers):
    models = [library.MiniBatchKMeans(6, random_state=0, reassignment_ratio=0.3) for library in (fk, cluster)]
    for number, rows in enumerate(np.split(np.arange(600), 10)):
        for model in models:
            model.partial_fit(containers[number % len(containers)](X[rows]), sample_weight=WEIGHTS[rows])
        assert_same_fit(*models)


def test_a_batch_that_overflows_is_refused():
    with pytest.raises(ValueError, match="overflow"):
        fk.MiniBatchKMeans(1, init=[[0.0]]).partial_fit(np.full((9, 1), 1e308))


def test_inertia_is_estimated_without_labels():
    ours, theirs = (lib.MiniBatchKMeans(6, random_state=0, compute_labels=False).fit(X) for lib in (fk, cluster))
    assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert not hasattr(ours, "labels_")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", NAMES)
def test_predict_gives_the_labels_in_any_form(name, dtype):
    grid = np.random.default_rng(0).integers(0, 5, (300, 2)).astype(dtype)
    model = getattr(fk, name)(7, random_state=0).fit(grid)
    assert model.cluster_centers_.dtype == dtype
    for form in (grid, grid.astype(np.float64), grid.tolist(), np.asfortranarray(grid)):
        assert_array_equal(pickle.loads(pickle.dumps(model)).predict(form), model.labels_)
    assert model.score(grid) == pytest.approx(-model.inertia_, rel=1e-12)


@pytest.mark.parametrize("row_scale", [0.0, 1e-300, 1e-30, 1.0, 1e30, 1e300])
@pytest.mark.parametrize("centre_scale", [1e-300, 1.0, 1e30, 1e300])
def test_predict_is_a_search_of_the_centres_at_any_scale_and_batch_size(row_scale, centre_scale):
    model = fk.KMeans(6, random_state=0).fit(X)
    model.cluster_centers_, rows = model.cluster_centers_ * centre_scale, X * row_scale
    expected = fk.knn(model.cluster_centers_, rows, k=1)[1].ravel()
    assert_array_equal(model.predict(rows), expected)
    assert_array_equal(model.predict(rows[:9]), expected[:9])


@pytest.mark.parametrize("name", NAMES)
def test_sparse_rows_are_passed_on(name):
    ours, theirs = (getattr(lib, name)(6, random_state=0).fit(sparse.csr_array(X)) for lib in (fk, cluster))
    assert_same_fit(ours, theirs)
    narrow = getattr(fk, name)(6, random_state=0).fit(X.astype(np.float32))
    assert_array_equal(narrow.predict(sparse.csr_array(X)), narrow.labels_)


@pytest.mark.parametrize("name", NAMES)
def test_set_output_gives_a_frame(name):
    frame = pd.DataFrame(X, columns=list("abcd"), index=np.arange(600) + 7)
    model = getattr(fk, name)(2, random_state=0).set_output(transform="pandas")
    result = model.fit_transform(frame)
    assert result.columns.tolist() == [f"{name.lower()}0", f"{name.lower()}1"]
    assert result.index.equals(frame.index)
    assert result.equals(model.transform(frame))


def test_an_emptied_cluster_leaves_no_stale_labels():
    data = [[8.0], [1.0], [3.0], [2.0], [8.0]]
    model = fk.KMeans(3, init=[[13.0], [3.0], [14.0]]).fit(data)
    assert model.inertia_ == 0.5
    assert_array_equal(model.predict(data), model.labels_)


def test_too_few_distinct_rows_give_only_a_convergence_warning():
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)") as caught:
        fk.KMeans(3, random_state=0).fit([[0.0], [0.0], [1.0], [1.0]])
    assert [(each.category, each.filename) for each in caught] == [(ConvergenceWarning, __file__)]


def test_refine_escapes_a_bad_start():
    data = np.repeat([0.0, 10.0, 20.0], 10)[:, None] + np.tile(np.linspace(-1, 1, 10), 3)[:, None]
    plain, refined = (fk.KMeans(3, init=[[-0.5], [0.5], [15]], refine=refine).fit(data) for refine in (False, True))
    assert refined.inertia_ < plain.inertia_ / 10
    with pytest.raises(ValueError, match="no sparse X"):
        refined.fit(sparse.csr_array(data))


@pytest.mark.parametrize("name", NAMES)
def test_bad_input_is_named(name):
    kind, spoilt = getattr(fk, name), X.copy()
    spoilt[500, 1] = np.inf
    for method in (kind().fit, kind(1).fit(X).predict, kind(1).fit(X).transform):
        with pytest.raises(ValueError, match="X has infinity in row 500"):
            method(spoilt)
    with pytest.raises(ValueError, match="'n_clusters' parameter"):
        kind(1.0).fit(X)  # Equal to the 1 that has just passed.
    with pytest.raises(ValueError, match="sample_weight must be finite and not negative"):
        kind().fit(X, sample_weight=-WEIGHTS)
