import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial import distance as scipy_distance
from sklearn import metrics as sklearn_metrics
from support import (
    SCREENED_VARIANTS,
    Plan,
    R,
    any_dtype,
    assert_same,
    budgeted,
    kinds,
    longest_tasks,
    make_rows,
    problems,
    seeds,
    thread_counts,
)

import fastknn as fk
from fastknn._engine.tiling import tiling_for
from fastknn._metrics import Metric

pytestmark = pytest.mark.kernel
SCIPY_METRICS = sorted(scipy_distance._METRICS)
BOOLEAN = ["dice", "hamming", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
UNWEIGHTED = ["jensenshannon", "mahalanobis", "seuclidean"]


def as_scipy(metric):
    return {"zero_rows": np.nan} if metric in ("cosine", "correlation") else {}


def sample(metric, count, seed, width=11):
    rows = R(seed).random((count, width))
    return (rows < 0.4) * 1.0 if metric in BOOLEAN else rows


@pytest.mark.parametrize("variant", SCREENED_VARIANTS, ids=str)
@given(data=st.data(), threads=thread_counts, longest_task=longest_tasks, products=st.booleans())
def test_every_entry_is_accurate_for_any_thread_count(variant, data, threads, longest_task, products):
    B, A, parameters = data.draw(problems(data.draw(any_dtype(variant)), 150, 100))
    A, B = (B, A) if data.draw(st.booleans()) else (A, B)
    calls = [fk.cdist, fk.pairwise_distances] if A.dtype == np.float32 else [fk.cdist]
    with Plan(threads=threads, longest_task=longest_task, products=products).forced():
        found = [call(A, B, variant.metric, **parameters) for call in calls]
    assert [each.dtype for each in found] == [np.float64, np.float32][: len(calls)]
    naive.assert_distances(found[0], A, B, variant.metric, **parameters, **as_scipy(variant.metric))
    if len(calls) == 2:
        naive.assert_distances(found[1], A, B, variant.metric, **parameters)
    with Plan(threads=1, products=products).forced():
        assert_same([call(A, B, variant.metric, **parameters) for call in calls], found)


@given(
    variant=st.sampled_from(SCREENED_VARIANTS).flatmap(any_dtype),
    data=st.data(),
    threads=thread_counts,
    longest_task=longest_tasks,
    products=st.booleans(),
)
def test_rows_against_themselves(variant, data, threads, longest_task, products):
    X, _, parameters = data.draw(problems(variant, 150))
    with Plan(threads=threads, longest_task=longest_task, products=products).forced():
        square, condensed = fk.cdist(X, X, variant.metric, **parameters), fk.pdist(X, variant.metric, **parameters)
    unfolded = scipy_distance.squareform(condensed)
    np.fill_diagonal(unfolded, square.diagonal())
    for found in square, unfolded:
        naive.assert_distances(found, X, X, variant.metric, **parameters, **as_scipy(variant.metric))


@pytest.mark.parametrize("products", [False, True])
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("count", "width"), [(1301, 3), (901, 70)])
def test_matrices_of_several_blocks(count, width, threads, products):
    X = R(0).normal(size=(count, width))
    expected = scipy_distance.pdist(X)
    square = scipy_distance.squareform(expected)
    with Plan(threads=threads, products=products).forced():
        np.testing.assert_allclose(fk.pdist(X), expected, rtol=1e-12)
        np.testing.assert_allclose(fk.pairwise_distances(X), square, rtol=1e-12)
        np.testing.assert_allclose(fk.cdist(X[:5], X), square[:5], rtol=1e-12)
        np.testing.assert_allclose(fk.cdist(X, X[:3]), square[:, :3], rtol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@given(kind=kinds, seed=seeds, width=st.sampled_from([12, 63, 64, 65, 200, 1000]), level=st.booleans())
def test_products_are_accurate_however_much_cancels(metric, dtype, kind, seed, width, level):
    """Pairs run from far apart to identical. Rows of one value round the same way at every step."""
    A = make_rows(kind, seed, 70, 1 if level else width, dtype).repeat(width if level else 1, axis=1)
    with np.errstate(under="ignore"):
        B = (A * (1 - 0.7 ** np.arange(70))[:, np.newaxis]).astype(dtype)
    with Plan(products=True).forced():
        naive.assert_distances(fk.pairwise_distances(A, B, metric), A, B, metric)


@pytest.mark.parametrize(("dtype", "values"), [("f8", 256), ("f8", 2), ("f4", 16)])
def test_products_keep_whole_numbers_whole(dtype, values):
    A, B = (R(seed).integers(0, values, (90, 70)).astype(dtype) for seed in range(2))
    with Plan(products=True).forced():
        np.testing.assert_array_equal(fk.pairwise_distances(A, B, "sqeuclidean"), ((A[:, None] - B) ** 2).sum(axis=2))


@pytest.mark.parametrize(("spread", "by_products"), [(1, True), (1e-3, False)])
def test_products_are_taken_unless_clusters_are_tight(spread, by_products):
    X = 1e4 + R(0).normal(size=(3, 64))[np.arange(1500) % 3] + spread * R(1).normal(size=(1500, 64))
    tiling = tiling_for(Metric("euclidean", 64), X.astype("f4"), X.astype("f4"), np.dtype("f4"))
    assert (len(tiling.centre) > 0) == by_products


def test_an_odd_value_changes_no_bit_elsewhere_in_its_block():
    """Blocks follow the number of threads, and one that holds a tiny value has its small entries measured again."""
    X = (2e-12 * (1 + 1e-4 * R(0).normal(size=(900, 20)))).astype("f4")
    X[0, 0] = 1e-30
    answers = []
    for threads in 1, 3:
        with Plan(threads=threads).forced():
            answers.append([fk.pairwise_distances(X, X[1:100])])
    assert_same(*answers)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine", "inner_product"])
@pytest.mark.parametrize("width", [4096, 9000])
def test_long_float32_sums_of_equal_terms_stay_accurate(metric, width):
    A, B = (np.repeat(R(seed).random((count, 1), "f4"), width, axis=1) for seed, count in [(0, 16), (1, 48)])
    naive.assert_distances(fk.pairwise_distances(A, B, metric), A, B, metric)


@pytest.mark.parametrize(
    ("metric", "weighted"),
    [(metric, False) for metric in SCIPY_METRICS]
    + [
        (metric, True)
        for metric in budgeted(["cosine", "hamming", "dice", "minkowski", "chebyshev"], SCIPY_METRICS)
        if metric not in UNWEIGHTED
    ],
)
def test_scipy_metrics(metric, weighted):
    A, B = sample(metric, 20, 0), sample(metric, 31, 1)
    A[0], B[0], B[1] = 0, 0, A[1]
    options = ({"w": np.arange(11) / 3} if weighted else {}) | ({"p": 3} if metric == "minkowski" else {})
    with np.errstate(all="ignore"):
        expected = scipy_distance.cdist(A, B, metric, **options), scipy_distance.pdist(B, metric, **options)
    np.testing.assert_allclose(fk.cdist(A, B, metric, **options), expected[0], rtol=1e-12, atol=1e-15)
    np.testing.assert_allclose(fk.pdist(B, metric, **options), expected[1], rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("metric", [*BOOLEAN, "braycurtis", "canberra", "jensenshannon"])
def test_scipy_metrics_on_values_that_they_were_not_made_for(metric):
    A, B = make_rows("ties", 0, 20, 5), make_rows("ties", 1, 20, 5)
    with np.errstate(all="ignore"):
        expected = scipy_distance.cdist(A, B, metric)
    np.testing.assert_allclose(fk.cdist(A, B, metric), expected, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("metric", ["braycurtis", "canberra", "jensenshannon"])
@pytest.mark.parametrize("scale", [2.0**1023, 2.0**-1000])
def test_metrics_that_ignore_scale_do_so_at_the_ends_of_the_range(metric, scale):
    A, B = 1 + sample(metric, 5, 0) / 2, 1 + sample(metric, 6, 1) / 2
    np.testing.assert_allclose(fk.cdist(A * scale, B * scale, metric), scipy_distance.cdist(A, B, metric), rtol=1e-12)


@pytest.mark.parametrize(
    ("metric", "options"), [("euclidean", {}), ("sqeuclidean", {}), ("manhattan", {}), ("minkowski", {"p": 3})]
)
def test_a_gap_beyond_the_range_counts_only_by_its_weight(metric, options):
    A = np.array([[1.5e308, 1.0], [1e200, 1e-200]])
    for w in [0.0, 1.0], [0.01, 1.0]:
        weights = np.array(w)
        naive.assert_distances(fk.cdist(A, -A, metric, w=weights, **options), A, -A, metric, w=weights, **options)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_a_column_without_weight_changes_no_direction(metric):
    X = np.vstack([R(0).normal(size=(4, 3)), np.full(3, 0.1)]) * 1e-200
    w, padded = np.array([0, 2, 0.3, 1]), np.hstack([np.full((5, 1), 1e200), X])
    naive.assert_distances(fk.cdist(padded, padded, metric, w=w), X, X, metric, w=w[1:], zero_rows=np.nan)


def test_scipy_aliases():
    for alias, described in scipy_distance._METRIC_ALIAS.items():
        X = sample(described.canonical_name, 14, 0)
        for spelling in alias, alias.upper():
            np.testing.assert_allclose(fk.pdist(X, spelling), scipy_distance.pdist(X, alias), rtol=1e-9, err_msg=alias)


@pytest.mark.parametrize("p", [0.5, 1, 2, 2.5, 40, np.inf])
def test_minkowski_powers(p):
    X = sample("minkowski", 9, 0)
    np.testing.assert_allclose(fk.pdist(X, "minkowski", p=p), scipy_distance.pdist(X, "minkowski", p=p), rtol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine", "inner_product"])
@pytest.mark.parametrize("count", [3, 100])
def test_nan_spoils_its_own_entries_and_no_others(metric, count):
    A, B = R(0).random((count, 20)), R(1).random((count, 20))
    A[1, 3] = B[2, 19] = np.nan
    naive.assert_distances(fk.cdist(A, B, metric), A, B, metric, **as_scipy(metric))


GOOD = np.arange(12.0).reshape(4, 3) ** 2


@pytest.mark.parametrize(
    ("A", "B", "metric", "options"),
    [
        (GOOD[0], GOOD, "euclidean", {}),
        (GOOD, GOOD[0], "euclidean", {}),
        (GOOD[None], GOOD, "euclidean", {}),
        (GOOD, GOOD[:, :2], "euclidean", {}),
        (GOOD, GOOD, "no such metric", {}),
        (GOOD, GOOD, 3, {}),
        (GOOD, GOOD, "euclidean", {"p": 3}),
        (GOOD, GOOD, "euclidean", {"w": [1, 2]}),
        (GOOD, GOOD, "euclidean", {"w": [1, -2, 1]}),
        (GOOD, GOOD, "seuclidean", {"V": [1.0, 2.0]}),
        (GOOD[:1], GOOD[1:2], "mahalanobis", {}),
        (GOOD, GOOD, "euclidean", {"out": np.empty((4, 3))}),
        (GOOD, GOOD, "euclidean", {"out": np.empty((4, 4), "f4")}),
        (GOOD, GOOD, "euclidean", {"out": np.empty((4, 8))[:, ::2]}),
    ],
)
def test_cdist_raises_what_scipy_raises(A, B, metric, options):
    with pytest.raises((TypeError, ValueError)) as theirs:
        scipy_distance.cdist(A, B, metric, **options)
    with pytest.raises(theirs.type):
        fk.cdist(A, B, metric, **options)


def test_callables_get_their_keywords_and_any_objects():
    def longer(u, v, by):
        return abs(len(u[0]) - len(v[0])) * by

    for dtype in (object, str):
        words = np.array([["a"], ["three"], ["to"]], dtype)
        assert fk.pdist(words, longer, by=2).tolist() == [8, 2, 6]
        assert fk.cdist(words[:1], words, longer, by=1).tolist() == [[0, 4, 1]]


def test_out_is_filled_and_returned(tmp_path):
    expected = scipy_distance.cdist(GOOD, GOOD[:2])
    for out in np.empty((4, 2)), np.memmap(tmp_path / "out", np.float64, "w+", shape=(4, 2)):
        assert fk.cdist(GOOD, GOOD[:2], out=out) is out
        np.testing.assert_allclose(out, expected, rtol=1e-12)
    out = np.empty(6)
    assert fk.pdist(GOOD, out=out) is out
    np.testing.assert_allclose(out, scipy_distance.pdist(GOOD), rtol=1e-12)


def test_out_may_not_be_the_input():
    X = np.eye(3)
    with pytest.raises(ValueError, match="shares memory"):
        fk.cdist(X, X, out=X)


def test_no_rows_give_no_distances():
    assert fk.cdist(GOOD[:0], GOOD).shape == (0, 4)
    assert fk.cdist(GOOD, GOOD[:0]).shape == (4, 0)
    assert fk.pdist(GOOD[:1]).shape == fk.pdist(GOOD[:0]).shape == (0,)


@pytest.mark.filterwarnings("ignore:Data was converted to boolean")
@pytest.mark.parametrize(
    ("metric", "options"),
    [
        *((name, {}) for name in ("l1", "l2", "cosine", "haversine", "nan_euclidean", "dice", "russellrao")),
        ("euclidean", {"squared": True}),
        ("l2", {"squared": True}),
        ("euclidean", {"n_jobs": -2}),
        ("minkowski", {"p": 3}),
        (lambda u, v: abs(u - v).min(), {}),
    ],
)
def test_pairwise_distances_takes_scikit_learns_arguments(metric, options):
    X, Y = R(0).random((7, 2)), R(1).random((5, 2))
    X[0] = 0
    for other in Y, None:
        expected = sklearn_metrics.pairwise_distances(X, other, metric, **options)
        np.testing.assert_allclose(fk.pairwise_distances(X, other, metric, **options), expected, atol=1e-12)


def test_sparse_input_is_passed_to_scikit_learn():
    np.testing.assert_allclose(fk.pairwise_distances(sparse.csr_matrix(GOOD)), scipy_distance.cdist(GOOD, GOOD))


def test_ensure_all_finite():
    holed = np.array([[np.nan, 0.0], [1.0, 1.0]])
    with pytest.raises(ValueError, match="Y has NaN in row 0"):
        fk.pairwise_distances(holed[1:], holed)
    np.testing.assert_equal(fk.pairwise_distances(holed[1:], holed, ensure_all_finite="allow-nan"), [[np.nan, 0]])
    with pytest.raises(ValueError, match="X has infinity"):
        fk.pairwise_distances([[np.inf]], ensure_all_finite="allow-nan")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("gamma", [None, 0, 0.3])
def test_rbf_kernel(dtype, gamma):
    X = R(0).random((70, 9), dtype)
    for Y in X[:20], None:
        found = fk.rbf_kernel(X, Y, gamma)
        assert found.dtype == dtype
        squares = naive.distances(X, X if Y is None else Y, "sqeuclidean")
        expected = np.exp(-(1 / 9 if gamma is None else gamma) * squares)
        np.testing.assert_allclose(found, expected, rtol=1e-5 if dtype == "f4" else 1e-12)
