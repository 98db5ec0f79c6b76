"""Every path of a search gives the bits of the exact routine, ranked naively."""

import itertools
import weakref

import naive
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import (
    EVERY_PATH,
    EXACTLY,
    KINDS,
    SCREENED_VARIANTS,
    Plan,
    R,
    Variant,
    any_dtype,
    assert_same,
    budgeted,
    exact_distances,
    kinds,
    make_rows,
    ordinary_kinds,
    plans,
    problems,
    seeds,
    sizes,
    usable_levels,
)

import fastknn as fk
from fastknn import _plan
from fastknn._engine import brute, job, tree

pytestmark = pytest.mark.kernel
some_variants = st.sampled_from(SCREENED_VARIANTS).flatmap(any_dtype)


def counts_up_to(most):
    return st.integers(1, min(most, 12)) | st.integers(1, most)


@pytest.mark.parametrize("variant", SCREENED_VARIANTS, ids=str)
@given(data=st.data(), plan=plans)
def test_every_path_finds_the_nearest(variant, data, plan):
    X, queries, parameters = data.draw(problems(data.draw(any_dtype(variant))))
    k = data.draw(counts_up_to(len(X)))
    expected = naive.nearest(exact_distances(X, queries, variant.metric, **parameters), k)
    assert_same(fk.knn(X, queries, k, variant.metric, **parameters), expected)
    for each in [plan, *EVERY_PATH, Plan(together=True)]:
        with each.forced():
            assert_same(fk.knn(X, queries, k, variant.metric, **parameters), expected, each)


@pytest.mark.parametrize("plan", EVERY_PATH, ids=str)
@given(variant=some_variants, data=st.data(), threads=st.sampled_from([1, 3]), seed=seeds)
def test_every_path_finds_all_within_a_radius_that_lies_on_a_row(plan, variant, data, threads, seed):
    X, queries, parameters = data.draw(problems(variant))
    matrix = exact_distances(X, queries, variant.metric, **parameters)
    radii = matrix[np.arange(len(queries)), R(seed).integers(0, len(X), len(queries))]
    expected = naive.within(matrix, radii)
    with plan._replace(threads=threads, steps_down=data.draw(st.booleans())).forced():
        index = fk.Index(X, variant.metric, **parameters)
        assert_same(index.query_radius(queries, radii, flat=True), expected)
        assert_same([index.query_radius(queries, radii, count_only=True)], [np.diff(expected[2])])


@given(variant=some_variants, data=st.data(), plan=plans, include_self=st.booleans())
def test_a_self_query_leaves_each_row_out_by_index(variant, data, plan, include_self):
    X, _, parameters = data.draw(problems(variant, most_rows=260, most_columns=33))
    assume(len(X) > 1)
    k, allowed = data.draw(counts_up_to(len(X) - 1)), include_self | ~np.eye(len(X), dtype=bool)
    matrix = exact_distances(X, X, variant.metric, **parameters)
    expected = naive.nearest(matrix, k, allowed)
    with plan.forced():
        assert_same(fk.knn(X, None, k, variant.metric, include_self=include_self, **parameters), expected)
        index, radii = fk.Index(X, variant.metric, **parameters), expected[0][:, -1]
        assert_same(index.query(k=k, include_self=include_self), expected)
        found = index.query_radius(None, radii, include_self=include_self, flat=True)
    assert_same(found, naive.within(matrix, radii, allowed))


@pytest.mark.parametrize("gathers", [False, True])
@given(variant=some_variants, data=st.data(), plan=plans, seed=seeds, share=st.sampled_from([0.02, 0.5, 0.95]))
def test_a_mask_hides_rows(gathers, variant, data, plan, seed, share):
    X, queries, parameters = data.draw(problems(variant))
    mask = R(seed).random(len(X)) < share
    mask[seed % len(X)] = True
    matrix = exact_distances(X, queries, variant.metric, **parameters)
    k = data.draw(counts_up_to(int(mask.sum())))
    expected = naive.nearest(matrix, k, mask)
    with plan.forced(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(_plan, "gathers_allowed_rows", lambda *work: gathers)
        index, radii = fk.Index(X, variant.metric, **parameters), expected[0][:, -1]
        assert_same(index.query(queries, k, mask), expected)
        assert_same(index.query_radius(queries, radii, mask, flat=True), naive.within(matrix, radii, mask))


@given(data=st.data(), plan=plans, seed=seeds, both=st.tuples(kinds, kinds), width=st.sampled_from([2, 9, 40]))
def test_queries_may_have_another_dtype_and_scale(data, plan, seed, both, width):
    dtypes = data.draw(st.tuples(*[st.sampled_from(budgeted(["f4", "f8"], ["f4", "f8", "u1", "i8", "f2"]))] * 2))
    metric = data.draw(st.sampled_from(["euclidean", "cosine", "inner_product", "manhattan"]))
    X, queries = make_rows(both[0], seed, 200, width, dtypes[0]), make_rows(both[1], seed + 1, 20, width, dtypes[1])
    expected = naive.nearest(exact_distances(X, queries, metric), 3)
    with plan.forced():
        index = fk.Index(X, metric)
        index.query(X[:1], 1)  # What this builds must not be taken for what the other dtype needs.
        assert_same(index.query(queries, 3), expected)
    for each in Plan(_plan.GLANCE), Plan(together=True):
        with each.forced():
            assert_same(fk.knn(X, queries, 3, metric), expected, each)


@pytest.mark.parametrize("alike", [True, False])
@given(data=st.data(), plan=plans, seed=seeds, both=st.tuples(kinds, kinds), count=sizes(70), width=sizes(33))
def test_lloyds_assignment_finds_the_nearest_row(alike, data, plan, seed, both, count, width):
    dtypes = data.draw(st.tuples(*[st.sampled_from(["f4", "f8", "u1"])] * 2))
    X = make_rows(both[0], seed, count, width, dtypes[0])
    queries = make_rows(both[not alike], seed, 150, width, dtypes[not alike])
    with plan._replace(assigns=True, express=False).forced():
        found = fk.knn(X, queries, 1)
    assert_same(found, naive.nearest(exact_distances(X, queries), 1))


@given(variant=some_variants, data=st.data(), plan=plans)
def test_an_index_asked_one_query_at_a_time(variant, data, plan):
    X, queries, parameters = data.draw(problems(variant, most_queries=17))
    k, index = data.draw(counts_up_to(len(X))), fk.Index(X, variant.metric, **parameters)
    with plan._replace(express=True).forced():
        found = [np.vstack(parts) for parts in zip(*(index.query(query, k) for query in queries), strict=True)]
    assert_same(found, naive.nearest(exact_distances(X, queries, variant.metric, **parameters), k))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("width", "dtype"), [(4, "f8"), (20, "f4")])
def test_every_kind_of_data_in_enough_rows_to_be_met_out_of_order(kind, width, dtype):
    rows = make_rows(kind, 0, 2524, width, dtype)
    X, queries = rows[24:], rows[:24]
    for metric in "euclidean", "manhattan", "cosine", "inner_product":
        distances, indices = naive.nearest(exact_distances(X, queries, metric), 30)
        for plan, k in itertools.product([*EVERY_PATH, Plan(steps_down=True, threads=3)], [2, 30]):
            with plan.forced():
                assert_same(fk.knn(X, queries, k, metric), (distances[:, :k], indices[:, :k]), (plan, metric, k))


@given(plan=plans, seed=seeds, kind=kinds, width=st.sampled_from([1, 3, 10]), k=st.sampled_from([1, 2, 300]))
def test_few_queries_on_many_rows(plan, seed, kind, width, k):
    rows = make_rows(kind, seed, 4503, width, "f4")
    expected = naive.nearest(exact_distances(rows[3:], rows[:3]), k)
    with plan.forced():
        assert_same(fk.knn(rows[3:], rows[:3], k), expected)


@pytest.mark.parametrize("kind", ["gaussian", "ties", "tight clusters", "duplicates", "outliers", "farthest first"])
@pytest.mark.parametrize(("count", "width"), [(70_000, 3), (12_000, 24)])
def test_jobs_large_enough_for_the_planner_to_choose(kind, count, width):
    rows = make_rows(kind, 0, count + 1300, width, "f4")
    X, queries = rows[:count], rows[count:]
    distances, indices = fk.knn(X, queries, 7)
    assert_same((distances[::260], indices[::260]), naive.nearest(exact_distances(X, queries[::260]), 7))
    assert_same(fk.Index(X, algorithm="brute").query(queries, 7), (distances, indices))
    with Plan(_plan.TREE, threads=3).forced():
        assert_same(fk.knn(X, queries, 7), (distances, indices))


@pytest.mark.parametrize("algorithm", ["brute", "tree"])
def test_a_large_self_query_agrees_with_one_that_lists_the_rows(algorithm):
    X = make_rows("gaussian", 1, 14_000, 3, "f4")
    distances, indices = fk.knn(X, X.copy(), 5)
    assert_same(fk.knn(X, k=4, algorithm=algorithm), (distances[:, 1:], indices[:, 1:]))


@pytest.mark.parametrize("plan", EVERY_PATH, ids=str)
def test_a_radius_may_find_more_than_fits_the_first_list(plan):
    X = make_rows("ties", 2, 700, 3, "f4")
    expected = naive.within(exact_distances(X, X[:200]), np.inf)
    with plan.forced():
        assert_same(fk.Index(X).query_radius(X[:200], np.inf, flat=True), expected)


def test_radius_answers_are_one_array_for_each_query():
    distances, indices = fk.Index([[0.0], [1.0], [3.0]]).query_radius([[0.0], [9.0], [2.0]], [1, 1, 2])
    assert [each.tolist() for each in distances] == [[0, 1], [], [1, 1, 2]]
    assert [each.tolist() for each in indices] == [[0, 1], [], [1, 2, 0]]


UNSCREENED = [
    Variant("canberra"),
    Variant("braycurtis"),
    Variant("hamming"),
    Variant("jaccard"),
    Variant("hamming", "u1", "packed"),
    Variant("jaccard", "u1", "packed"),
]


@pytest.mark.parametrize("variant", UNSCREENED, ids=str)
@given(data=st.data(), plan=plans)
def test_metrics_without_a_screen(variant, data, plan):
    X, queries, parameters = data.draw(problems(variant, 150, 20, 33, kinds if variant.given else ordinary_kinds))
    k = data.draw(counts_up_to(len(X)))
    expected = naive.nearest(exact_distances(X, queries, variant.metric, **parameters), k)
    with plan.forced():
        assert_same(fk.knn(X, queries, k, variant.metric, **parameters), expected)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_scales_come_from_the_rows_and_never_from_the_queries(metric):
    X, queries = R(0).normal(size=(60, 3)) * [1, 5, 25], R(1).normal(size=(9, 3)) * 100
    scales = {"V": X.var(axis=0, ddof=1)} if metric == "seuclidean" else {"VI": np.linalg.inv(np.cov(X.T))}
    expected = naive.nearest(naive.distances(queries, X, metric, **scales), 4)
    for distances, indices in fk.knn(X, queries, 4, metric), fk.Index(X, metric).query(queries, 4):
        np.testing.assert_allclose(distances, expected[0], rtol=1e-11)
        np.testing.assert_array_equal(indices, expected[1])


def test_rows_that_a_singular_vi_cannot_tell_apart_are_nearest():
    direction, steps = np.array([0.1, 0.7, 0.3]), R(0).random((50, 1))
    X = np.vstack([[[1.0, 1.0, 1.0]], steps * [3.0, 0.0, -1.0]])
    distances, indices = fk.knn(X, np.zeros(3), 51, "mahalanobis", VI=np.outer(direction, direction))
    assert indices[0, -1] == 0
    np.testing.assert_allclose(distances[0, :-1], 0, atol=1e-7)


def test_argmin_min_along_both_axes():
    A, B = make_rows("ties", 0, 30, 3), make_rows("ties", 1, 50, 3)
    matrix = naive.distances(A, B, "manhattan").astype(float)
    for axis in (0, 1):
        found = fk.pairwise_distances_argmin_min(A, B, axis=axis, metric="manhattan")
        assert_same(found, (matrix.argmin(axis=axis), matrix.min(axis=axis)))


@pytest.mark.parametrize("plan", EVERY_PATH, ids=str)
def test_a_forced_path_is_the_one_taken(plan, monkeypatch):
    taken, scanner, glancer, search = set(), brute.scanner, job.glancer, tree.KDTree.search
    monkeypatch.setattr(brute, "scanner", lambda *variant: taken.add(variant[1]) or scanner(*variant))
    monkeypatch.setattr(job, "glancer", lambda *variant: taken.add(_plan.GLANCE) or glancer(*variant))
    monkeypatch.setattr(tree.KDTree, "search", lambda *work: taken.add(_plan.TREE) or search(*work))
    if plan.path == _plan.SCAN and np.dtype(plan.level) not in usable_levels("l2"):
        pytest.skip(f"this CPU has no {np.dtype(plan.level)} screen")
    with plan.forced():
        fk.knn(R(0).random((500, 4)), R(1).random((5, 4)))
    assert taken == {_plan.EXACT: set(), _plan.SCAN: {np.dtype(plan.level)}}.get(plan.path, {plan.path})


@pytest.mark.parametrize(("name", "metric"), [("letter", "euclidean"), ("mnist10k", "euclidean"), ("bunny", "cosine")])
def test_real_data(data_folder, name, metric):
    rows = np.load(data_folder / f"{name}.npz")["X"]
    X, queries = rows[:-500], rows[-500:]
    distances, indices = fk.knn(X, queries, 10, metric)
    assert_same((distances[::100], indices[::100]), naive.nearest(exact_distances(X, queries[::100], metric), 10))


@given(
    seed=seeds, kind=kinds, count=st.sampled_from([49, 97, 300, 1500]), width=sizes(33), plan=plans, own=st.booleans()
)
def test_a_self_query_by_symmetry(seed, kind, count, width, plan, own):
    X, k = make_rows(kind, seed, count, width, "f4"), 1 + seed % 40
    with EXACTLY.forced():
        expected = fk.knn(X, k=k, include_self=own)
    with plan._replace(path=_plan.SCAN, mirrors=True, workspace=2**25).forced():
        assert_same(fk.knn(X, k=k, include_self=own), expected)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_small_calls_of_one_shape_share_no_rows(metric):
    X, queries = R(0).normal(size=(20, 5)), R(1).normal(size=(9, 5))
    for seed in range(3):
        X[:] = R(seed).normal(size=X.shape)
        assert_same(fk.knn(X, queries, 3, metric), naive.nearest(exact_distances(X, queries, metric), 3))
    held = weakref.ref(X)
    del X
    assert held() is None
