"""Inputs that other libraries get wrong, each with its right answer, on every path."""

import tracemalloc

import numpy as np
import pytest
from support import EVERY_PATH, Plan, R, assert_same

import fastknn as fk
from fastknn._engine import brute


@pytest.fixture(params=[None, *EVERY_PATH], ids=str)
def on_every_path(request):
    if request.param is None:
        yield
    else:
        with request.param.forced():
            yield


@pytest.mark.kernel
@pytest.mark.usefixtures("on_every_path")
class TestOnEveryPath:
    def test_far_from_the_origin(self):
        X = np.zeros((50, 16))
        X[:, 0] = 1.7e9 + np.arange(50)
        assert_same(fk.knn(X, X + 0.25 * np.eye(16)[0], 1), (np.full((50, 1), 0.25), np.arange(50)[:, None]))

    @pytest.mark.parametrize("batch", [1, 999, 1100])
    def test_each_row_finds_itself_in_a_batch_of_any_size(self, batch):
        X = (1000 + R(0).random((1100, 128))).astype("f4")
        assert_same(fk.knn(X, X[:batch], 1), (np.zeros((batch, 1)), np.arange(batch)[:, None]))

    @pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
    def test_identical_rows_are_at_zero(self, metric):
        X = R(0).normal(50, 10, (200, 20))
        assert not fk.cdist(X, X.copy(), metric).diagonal().any()
        assert not fk.pairwise_distances(X, X.copy(), metric).diagonal().any()
        found = fk.Index(X, metric).query_radius(X.copy(), 0, flat=True)
        assert_same(found, (np.zeros(200), np.arange(200), np.arange(201)))

    def test_cosine_tells_near_parallel_rows_apart(self):
        distances, indices = fk.knn(np.float32([[1, 3e-4], [1, 2e-4], [1, 1e-4]]), np.float32([1, 0]), 3, "cosine")
        assert indices.tolist() == [[2, 1, 0]]
        np.testing.assert_allclose(distances, [[0.5e-8, 2e-8, 4.5e-8]], rtol=1e-6)

    def test_a_zero_row_is_at_cosine_distance_one(self):
        zero, other = [[0.0, 0.0]], [[1.0, 2.0]]
        for A, B in (zero, other), (other, zero):
            assert fk.knn(A, B, 1, "cosine")[0] == fk.pairwise_distances(A, B, "cosine") == 1
            assert np.isnan(fk.cdist(A, B, "cosine"))
        assert np.isnan(fk.pdist(zero + other, "cosine"))

    @pytest.mark.parametrize(("dtype", "low", "high"), [("u1", 10, 200), ("i2", -30_000, 30_000)])
    def test_integers_do_not_wrap(self, dtype, low, high):
        A, B = np.array([[low, 0]], dtype), np.array([[high, 0]], dtype)
        assert fk.knn(A, B, 1)[0] == fk.knn(B, A, 1)[0] == fk.cdist(A, B) == high - low

    def test_no_overflow_on_the_way(self):
        X, origin = np.float32([[3e20], [1e20]]), np.float32([[0]])
        assert_same(fk.knn(X, origin, 1), (X[1:].astype(float), np.array([[1]])))
        assert_same([fk.pairwise_distances(X, origin)], [X])

    def test_ties_go_to_the_lower_index(self):
        X = np.tile([[1.0, 0], [0, 1], [-1, 0], [0, -1]], (25, 1))
        assert fk.knn(X, [0.0, 0.0], 3)[1].tolist() == [[0, 1, 2]]

    def test_a_duplicate_lists_its_copies_and_never_itself(self):
        distances, indices = fk.knn(np.repeat(R(0).random((5, 3)), 4, 0), k=3)
        assert not distances.any()
        assert indices.tolist() == [[j for j in range(20) if j // 4 == i // 4 and j != i] for i in range(20)]

    def test_a_radius_equal_to_a_returned_distance_finds_that_row(self):
        index, queries = fk.Index(R(0).normal(50, 10, (200, 20))), R(1).normal(50, 10, (200, 20))
        distances, indices = index.query(queries, 5)
        found = index.query_radius(queries, distances[:, -1], flat=True)
        assert_same(found[:2], (distances.ravel(), indices.ravel()))

    @pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product", "chebyshev", "hamming"])
    @pytest.mark.parametrize(("bad", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")])
    def test_nan_and_infinity_are_refused_with_their_row(self, metric, bad, word):
        clean, spoilt = R(0).random((2, 300, 5))
        spoilt[217, 3] = bad
        with pytest.raises(ValueError, match=f"X has {word} in row 217"):
            fk.knn(spoilt, clean[:9], 2, metric)
        with pytest.raises(ValueError, match=f"queries has {word} in row 217"):
            fk.knn(clean, spoilt, 2, metric)
        with pytest.raises(ValueError, match=f"queries has {word} in row 217"):
            fk.Index(clean, metric).query(spoilt, 2)

    def test_an_empty_cluster_is_refilled(self):
        X = np.array([[8.0], [1], [3], [2], [8]])
        fit = fk.kmeans(X, 3, [[13.0], [3], [14]])
        assert fit.inertia == 0.5
        assert fit.labels.tolist() == fk.pairwise_distances_argmin_min(X, fit.centers)[0].tolist()


def test_shuttle_distances_do_not_wrap(data_folder):
    X = np.load(data_folder / "shuttle.npz")["X"]
    extremes = X[np.concatenate([X.argmin(axis=0), X.argmax(axis=0)])]
    assert_same(fk.knn(X, extremes, 5), fk.knn(X.astype(float), extremes.astype(float), 5))


def test_threads_change_no_prediction():
    X, y = R(0).integers(0, 2, (3200, 16)).astype("f4"), R(1).integers(0, 3, 3000)
    answers = []
    for threads in 1, 2:
        with Plan(threads=threads).forced():
            answers.append((*fk.knn(X[:3000], X[3000:]), fk.knn_classify(X[:3000], y, X[3000:])))
    assert_same(*answers)


def test_copies_are_dropped_before_they_are_all_verified(monkeypatch):
    searched, drop = [], brute._without_copies
    monkeypatch.setattr(brute, "_without_copies", lambda *job: searched.append(drop(*job)) or searched[-1])
    fk.knn(np.repeat(R(0).random((5, 40), "f4"), 1000, 0), k=3, algorithm="brute")
    assert [piece.count for piece in searched] == [5 * 4]


def test_top_k():
    assert fk.topk(np.zeros(1000), 3, largest=False)[1].tolist() == [0, 1, 2]
    assert fk.topk(np.uint8([0, 5, 9]), 1)[1] == fk.topk([1, np.nan, 3], 1)[1] == 2


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_kmeans_refuses_nan_and_infinity_with_their_row(metric, bad):
    X = R(0).random((300, 5))
    X[217, 3] = bad
    for call in fk.kmeans, fk.kmeans_plusplus:
        with pytest.raises(ValueError, match=r"X has .* in row 217"):
            call(X, 3, metric=metric)


def test_more_neighbours_than_rows():
    with pytest.raises(ValueError, match=r"k=3.* 2 rows"):
        fk.knn(np.eye(2), np.eye(2), 3)


def test_float32_centres_label_float64_rows():
    X = R(0).random((100, 4), "f4")
    fit = fk.kmeans(X, 3, random_state=0)
    assert fk.pairwise_distances_argmin_min(X.astype("f8"), fit.centers)[0].tolist() == fit.labels.tolist()


def test_long_sums_do_not_drift():
    assert round(fk.kmeans(R(0).random((3_000_000, 1), dtype="f4"), 1).inertia) == 250_033


def test_a_cosine_self_query_needs_only_a_small_workspace():
    X = R(0).random((3000, 32))
    with Plan(threads=2).forced():
        fk.knn(X, metric="cosine")
        tracemalloc.start()
        try:
            fk.knn(X, metric="cosine")
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < 12e6  # The matrix would take 72 MB.


def test_an_index_answers_for_the_rows_as_they_were():
    X, added = R(0).random((2, 50, 3))
    index, queries = fk.Index(X), np.vstack([X, added])
    index.add(added)
    X += 5
    added += 5
    assert_same(index.query(queries, 1), (np.zeros((100, 1)), np.arange(100)[:, None]))


@pytest.mark.huge
def test_a_triangle_of_more_than_2_to_the_31_entries(tmp_path):
    count, path = 66_000, tmp_path / "distances"
    places = np.cumsum(R(0).integers(1, 100, count)).astype(float)
    try:
        out = fk.pdist(places[:, None], out=np.memmap(path, np.float64, "w+", shape=count * (count - 1) // 2))
        start = 0
        for row in range(count - 1):
            expected = places[row + 1 :] - places[row]
            assert np.array_equal(out[start : start + len(expected)], expected), row
            start += len(expected)
        assert start == len(out) > 2**31
    finally:
        path.unlink(missing_ok=True)
