import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import cluster as sklearn_cluster
from support import (
    LEVELS,
    Plan,
    R,
    assert_same,
    budgeted,
    exact_distances,
    kinds,
    make_rows,
    ordinary_kinds,
    plans,
    seeds,
    sizes,
)

import fastknn as fk

pytestmark = [pytest.mark.kernel, pytest.mark.filterwarnings("ignore::fastknn.EmptyClusterWarning")]
VARIANTS = budgeted(
    [("euclidean", "f8"), ("euclidean", "f4"), ("euclidean", "u1"), ("cosine", "f4"), ("cosine", "f8")],
    [(metric, dtype) for metric in ("euclidean", "cosine") for dtype in ("f8", "f4", "f2", "u1", "i2", "i8")],
)


@st.composite
def jobs(draw, metric, dtype, kinds=ordinary_kinds):
    """Draw rows, a number of clusters and perhaps weights."""
    count, seed = draw(sizes(260)), draw(seeds)
    X = make_rows(draw(kinds), seed, count, draw(sizes(33)), dtype)
    weights = R(seed).choice([0.0, 0.1, 1.0, 7.0], count) if draw(st.booleans()) else None
    if weights is not None:
        weights[0] = 1.0
    if metric == "cosine" and not X[0].any():
        X[0] = 1
    return X, draw(st.integers(1, min(count, 6)) | sizes(min(count, 65))), weights


def blobs(seed, count=600, width=5, clusters=8):
    random = R(seed)
    return random.normal(size=(clusters, width))[random.integers(0, clusters, count)] * 4 + random.normal(
        size=(count, width)
    )


def assert_labels_and_inertia_fit_the_centres(fit, X, weights=None, metric="euclidean"):
    assert fit.centers.dtype == (np.float32 if X.dtype == np.float32 else np.float64)
    np.testing.assert_array_equal(fit.labels, exact_distances(fit.centers, X, metric).argmin(axis=1))
    weights = np.ones(len(X)) if weights is None else weights
    inertia = naive.costs(X, fit.centers, metric)[np.arange(len(X)), fit.labels] @ weights
    doubt = 1e-12 * weights.sum() if metric == "cosine" else 1e-300
    assert fit.inertia == pytest.approx(float(inertia), rel=1e-11, abs=doubt)


@pytest.mark.parametrize(("metric", "dtype"), VARIANTS)
@given(data=st.data(), plan=plans, seed=seeds)
def test_each_step_is_lloyds(metric, dtype, data, plan, seed):
    X, clusters, weights = data.draw(jobs(metric, dtype))
    start = fk.kmeans_plusplus(X, clusters, sample_weight=weights, random_state=seed, metric=metric)[0]
    options = {"tol": 0, "sample_weight": weights, "metric": metric}
    shares, before = np.ones(len(X)) if weights is None else weights, None
    for steps in range(1, 5):
        with plan.forced():
            fit = fk.kmeans(X, clusters, start, max_iter=steps, **options)
        assert_labels_and_inertia_fit_the_centres(fit, X, weights, metric)
        if before is not None or metric == "euclidean":  # A cosine start is rounded again when it is normalised.
            labels = exact_distances(start, X).argmin(axis=1) if before is None else before.labels
            means = naive.lloyd_means(X, labels, clusters, shares, metric)
            if not np.isnan(means).any():  # Else a cluster was empty, and took a row from another.
                doubt = 1e-12 * (1e3 if metric == "cosine" else abs(X.astype(float)).max())
                np.testing.assert_allclose(fit.centers, means, rtol=np.finfo(fit.centers.dtype).eps, atol=doubt)
        before = fit


@pytest.mark.parametrize(("metric", "dtype"), VARIANTS)
@given(data=st.data(), plan=plans, seed=seeds, init=st.sampled_from(["k-means++", "random"]))
def test_a_seed_gives_the_same_bits_on_every_path(metric, dtype, data, plan, seed, init):
    X, clusters, weights = data.draw(jobs(metric, dtype, kinds))
    options = {"random_state": seed, "sample_weight": weights, "metric": metric, "n_init": 2, "max_iter": 30}
    expected = fk.kmeans(X, clusters, init, **options)
    assert_labels_and_inertia_fit_the_centres(expected, X, weights, metric)
    for each in [plan, Plan(one_call=True), *(Plan(level=level) for level in LEVELS)]:
        with each.forced():
            assert_same(fk.kmeans(X, clusters, init, **options), expected, each)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("width", [2, 40])
def test_bounds_that_wear_over_many_steps_change_no_label(level, width):
    X = R(0).normal(size=(6000, width))
    with Plan(level=level, threads=3).forced():
        fit = fk.kmeans(X, 50, X[:50], max_iter=25, tol=0)
    theirs = sklearn_cluster.KMeans(50, init=X[:50], max_iter=25, tol=0).fit(X)
    np.testing.assert_array_equal(fit.labels, theirs.labels_)
    np.testing.assert_allclose(fit.centers, theirs.cluster_centers_, atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"init": "random"}, {"n_init": 4}, {"tol": 0}, {"tol": 0.05}, {"max_iter": 2}], ids=str
)
def test_the_clustering_is_scikit_learns(seed, weighted, options):
    X, weights = blobs(seed), R(seed).random(600) + 0.1 if weighted else None
    theirs = sklearn_cluster.KMeans(11, random_state=seed, **options).fit(X, sample_weight=weights)
    fit = fk.kmeans(X, 11, random_state=seed, sample_weight=weights, **options)
    np.testing.assert_array_equal(fit.labels, theirs.labels_)
    np.testing.assert_allclose(fit.centers, theirs.cluster_centers_, atol=1e-11)
    assert (fit.inertia, fit.n_iter) == (pytest.approx(theirs.inertia_, rel=1e-11), theirs.n_iter_)


@given(plan=plans, seed=seeds, width=sizes(33), weighted=st.booleans(), trials=st.sampled_from([None, 1, 9, 32]))
def test_the_seeds_are_scikit_learns(plan, seed, width, weighted, trials):
    X = blobs(seed, 1500, width + 1)
    options = {"random_state": seed, "n_local_trials": trials}
    options["sample_weight"] = R(seed).random(len(X)) if weighted else None
    with plan.forced():
        assert_same(fk.kmeans_plusplus(X, 7, **options), sklearn_cluster.kmeans_plusplus(X, 7, **options))


def test_whole_weights_are_repeated_rows():
    X, weights = blobs(0), R(0).integers(0, 4, 600)
    weighted, repeated = fk.kmeans(X, 8, X[:8], sample_weight=weights, tol=0), np.repeat(X, weights, axis=0)
    np.testing.assert_allclose(weighted.centers, fk.kmeans(repeated, 8, X[:8], tol=0).centers, atol=1e-12)


@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**1000])
def test_the_scale_of_the_weights_changes_only_the_inertia(scale):
    X, weights = blobs(0), R(0).random(600)
    fit, scaled = (fk.kmeans(X, 8, random_state=0, sample_weight=each) for each in (weights, weights * scale))
    np.testing.assert_array_equal(scaled.labels, fit.labels)
    assert scaled.inertia / scale == pytest.approx(fit.inertia, rel=1e-12)


@pytest.mark.parametrize("scale", [2.0**-900, 2.0**-300, 2.0**300, 2.0**900])
def test_the_scale_of_the_rows_changes_no_label(scale):
    fit, scaled = (fk.kmeans(X, 8, random_state=0) for X in (blobs(0), blobs(0) * scale))
    assert_same((scaled.labels, scaled.centers / scale), (fit.labels, fit.centers))


def test_a_cost_that_overflows_counts_for_nothing_without_weight():
    assert fk.kmeans([[1.6e195], [4.5e195]], 1, sample_weight=[1, 0]).inertia == 0


def test_an_outlier_that_leaves_a_cluster_leaves_no_trace_in_its_mean():
    X = np.array([[1e40], [3e22], [0.1], [0.2], [0.3]])
    fit = fk.kmeans(X, 3, [[0.0], [1.9e40], [7e22]], tol=0)
    np.testing.assert_allclose(np.sort(fit.centers[:, 0]), [0.2, 3e22, 1e40], rtol=1e-15)


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("refine", [False, True])
def test_fewer_distinct_rows_than_clusters_end_at_once_with_a_warning(init, refine):
    X = np.repeat(R(0).random((3, 2)), 20, axis=0)
    with pytest.warns(fk.EmptyClusterWarning, match=r"\(3\).*\(5\)"):
        fit = fk.kmeans(X, 5, init, random_state=0, refine=refine)
    assert fit.inertia == 0
    assert fit.n_iter <= 3


def test_cosine_ignores_lengths_and_returns_directions():
    X = blobs(0)
    lengths = 2.0 ** R(0).integers(-30, 30, (600, 1))
    fit, stretched = (fk.kmeans(rows, 8, metric="cosine", random_state=0) for rows in (X, X * lengths))
    np.testing.assert_array_equal(stretched.labels, fit.labels)
    np.testing.assert_allclose(np.linalg.norm(fit.centers, axis=1), 1, rtol=1e-14)


def test_a_callable_init_and_a_generator():
    X = blobs(0)
    assert_same(fk.kmeans(X, 4, lambda rows, count, random_state: rows[:count]), fk.kmeans(X, 4, X[:4]))
    assert_same(fk.kmeans(X, 4, random_state=R(3)), fk.kmeans(X, 4, random_state=R(3)))


@given(variant=st.sampled_from(VARIANTS), data=st.data(), seed=seeds)
def test_refining_never_does_harm(variant, data, seed):
    X, clusters, weights = data.draw(jobs(*variant))
    options = {"random_state": seed, "sample_weight": weights, "metric": variant[0]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fastknn._engine.kmeans.refine._MOST_RANDOM_ROUNDS", 5)
        fit = fk.kmeans(X, clusters, refine=True, **options)
    assert fit.inertia <= fk.kmeans(X, clusters, **options).inertia
    assert_labels_and_inertia_fit_the_centres(fit, X, weights, variant[0])


@pytest.mark.parametrize("seed", range(5))
def test_refining_reaches_the_best_known_inertia_of_the_points(data_folder, seed):
    X = np.loadtxt(data_folder / "points.csv", delimiter=",", skiprows=1)
    assert fk.kmeans(X, 5, random_state=seed, refine=True).inertia == pytest.approx(31460.75, abs=0.01)


def test_refining_finds_every_cluster_of_a3(data_folder):
    a3 = np.load(data_folder / "a3.npz")
    X = a3["X"].astype(float)
    best = fk.kmeans(X, 50, [X[a3["y"] == label].mean(axis=0) for label in range(1, 51)], tol=0).inertia
    assert sum(fk.kmeans(X, 50, random_state=seed, refine=True).inertia < 1.001 * best for seed in range(10)) >= 9


@pytest.mark.parametrize("weighted", [False, True])
def test_updates_keep_each_centre_at_the_mean_of_all_its_rows(weighted):
    X, weights = blobs(0), R(0).random(600) if weighted else np.ones(600)
    centres, counts, labels = X[:6].copy(), None, np.empty(0, int)
    for batch in np.split(np.arange(600), [200, 202, 202, 400]):
        labels = np.append(labels, naive.costs(X[batch], centres).argmin(axis=1))
        centres, counts = fk.kmeans_update(
            centres, counts, X[batch], sample_weight=weights[batch] if weighted else None
        )
    np.testing.assert_allclose(centres, naive.lloyd_means(X, labels, 6, weights), atol=1e-12)
    np.testing.assert_allclose(counts, np.bincount(labels, weights), rtol=1e-12)


def test_an_update_leaves_its_arguments_and_unfed_centres_alone():
    centres, counts = np.array([[0.0], [100.0]]), np.array([3.0, 5.0])
    assert_same(fk.kmeans_update(centres, counts, [[4.0]]), (np.array([[1.0], [100.0]]), np.array([4.0, 5.0])))
    assert (centres.tolist(), counts.tolist()) == ([[0], [100]], [3, 5])


@pytest.mark.parametrize(("far", "near"), [(1e-250, 1e200), (1e300, 1e-290)])
def test_an_update_may_bring_rows_of_another_scale(far, near):
    centres = fk.kmeans_update([[near], [-near]], [1, 1], [[far]])[0]
    np.testing.assert_allclose(centres, [[(near + far) / 2], [-near]], rtol=1e-15)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n_clusters": 0}, ValueError, "n_clusters"),
        ({"n_clusters": 5}, ValueError, "4.*n_clusters=5"),
        ({"n_clusters": 2.0}, TypeError, "n_clusters"),
        ({"init": "best"}, ValueError, "init"),
        ({"init": np.ones((3, 4))}, ValueError, "init has 3 rows"),
        ({"init": np.ones((2, 3))}, ValueError, "init has 3 columns"),
        ({"init": np.full((2, 4), np.nan)}, ValueError, "init has NaN"),
        ({"init": np.zeros((2, 4)), "metric": "cosine"}, ValueError, "init has a row of zeros"),
        ({"n_init": 0}, ValueError, "n_init"),
        ({"max_iter": 0}, ValueError, "max_iter"),
        ({"tol": -1}, ValueError, "tol"),
        ({"metric": "manhattan"}, ValueError, "metric"),
        ({"random_state": "seed"}, TypeError, "random_state"),
        ({"sample_weight": [1, 1]}, ValueError, "sample_weight"),
        ({"sample_weight": [1, 1, -1, 1]}, ValueError, "sample_weight"),
        ({"sample_weight": [0, 0, 0, 0]}, ValueError, "sample_weight"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        fk.kmeans(np.eye(4), **{"n_clusters": 2} | options)
