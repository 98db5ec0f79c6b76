"""A user's function as the metric, compiled or not."""

import functools
import pickle
import types
import warnings

import naive
import numba
import numpy as np
import pytest
from scipy.spatial import distance as scipy_distance
from support import Plan, R, assert_same

import fastknn as fk
from fastknn import _plan, _user_metric

pytestmark = pytest.mark.filterwarnings("error:Numba cannot compile")
X, QUERIES = R(0).integers(0, 9, (2, 40, 3)) * 1.0
ONE, THREE = np.array([[1.0]]), np.array([[3.0]])
FACTOR = 1.0


@pytest.fixture
def compiled(monkeypatch):
    monkeypatch.setattr(_plan, "UNCOMPILED_PAIRS", 0)


@pytest.fixture(params=["compiled", "in Python"])
def either_way(request):
    if request.param == "compiled":
        request.getfixturevalue("compiled")


def uphill(u, v, downhill_cost=0.25):
    total = 0.0
    for at in range(len(u)):
        total += v[at] - u[at] if v[at] > u[at] else (u[at] - v[at]) * downhill_cost
    return total


@pytest.mark.kernel
@pytest.mark.usefixtures("either_way")
def test_an_asymmetric_function_serves_every_call():
    matrix, square = scipy_distance.cdist(QUERIES, X, uphill), scipy_distance.cdist(X, X, uphill)
    mask = np.arange(40) % 3 > 0
    with Plan(threads=3).forced():
        assert_same([fk.cdist(QUERIES, X, uphill), fk.cdist(QUERIES, X[:2], uphill)], [matrix, matrix[:, :2]])
        assert_same([fk.pairwise_distances(X, metric=uphill)], [square])
        assert_same([fk.pdist(X, uphill)], [scipy_distance.pdist(X, uphill)])
        assert_same(fk.knn(X, QUERIES, 4, uphill), naive.nearest(matrix, 4))
        assert_same(fk.knn(X, None, 4, uphill), naive.nearest(square, 4, ~np.eye(40, dtype=bool)))
        index = pickle.loads(pickle.dumps(fk.Index(X, uphill)))
        assert_same(index.query(QUERIES, 4, mask), naive.nearest(matrix, 4, mask))
        assert_same(index.query_radius(QUERIES, 2.5, flat=True), naive.within(matrix, 2.5))
        found = fk.silhouette_samples(X, mask, metric=uphill)
    np.testing.assert_allclose(found, naive.silhouettes(square, mask), atol=1e-14)


@pytest.mark.usefixtures("either_way")
def test_small_integers_reach_the_function_widened():
    assert fk.cdist(np.uint8([[10]]), np.uint8([[200]]), lambda u, v: u[0] - v[0]) == -190


@pytest.mark.usefixtures("compiled")
def test_keywords_may_change_between_calls():
    assert [fk.cdist(THREE, ONE, uphill, downhill_cost=cost).item() for cost in (0.25, 3.0)] == [0.5, 6]


@pytest.mark.usefixtures("compiled")
def test_a_changed_global_is_seen(monkeypatch):
    index = fk.Index(THREE, lambda u, v: FACTOR * v[0])
    assert index.query(ONE, 1)[0] == 3
    monkeypatch.setitem(globals(), "FACTOR", 2.0)
    assert index.query(ONE, 1)[0] == 6


@pytest.mark.usefixtures("compiled")
def test_changed_captures_are_seen():
    scale, weights, settings = 1.0, np.ones(1), types.ModuleType("settings")
    settings.shift = 0.0

    def captures(u, v):
        return v[0] * scale * weights[0] + settings.shift

    answers = [fk.cdist(ONE, THREE, captures).item()]
    scale = 2.0
    answers.append(fk.cdist(ONE, THREE, captures).item())
    weights[0] = 5.0
    answers.append(fk.cdist(ONE, THREE, captures).item())
    settings.shift = 1.0
    answers.append(fk.cdist(ONE, THREE, captures).item())
    assert answers == [3, 6, 30, 31]


@pytest.mark.usefixtures("compiled")
def test_a_replaced_helper_is_seen_even_at_the_address_of_the_old_one():
    def with_helper(u, v):
        return helper(v[0])

    for shift in range(3):
        helper = numba.njit(lambda value, shift=shift: value + shift)
        assert fk.cdist(ONE, THREE, with_helper) == 3 + shift


@pytest.mark.usefixtures("compiled")
def test_a_function_is_compiled_once_and_a_small_job_never(monkeypatch):
    compilations, compile_measurer = [], _user_metric.user_measurer
    monkeypatch.setattr(_user_metric, "user_measurer", lambda *job: compilations.append(1) or compile_measurer(*job))
    monkeypatch.setattr(_plan, "UNCOMPILED_PAIRS", 100)
    counts = []
    for rows in X[:5], X, X:
        fk.cdist(rows, rows, lambda u, v: u[0] + v[1])
        counts.append(len(compilations))
    assert counts == [0, 1, 1]


@pytest.mark.usefixtures("compiled")
def test_ctrl_c_during_a_compile_does_not_leave_the_function_slow(monkeypatch):
    def interrupted(*job):
        raise KeyboardInterrupt

    def total(u, v):
        return u[0] + v[0]

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_user_metric, "user_measurer", interrupted)
        fk.cdist(ONE, THREE, total)
    assert _user_metric.UserMetric(total, {}, [ONE], 1).compiled


@pytest.mark.usefixtures("compiled")
def test_a_function_that_numba_has_already_wrapped():
    assert_same([fk.cdist(QUERIES, X, numba.njit(uphill))], [scipy_distance.cdist(QUERIES, X, uphill)])


class Gap:
    def __init__(self, factor=1.0):
        self.factor = factor

    def __call__(self, u, v):
        return self.factor * abs(u - v).sum()


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize(
    "function",
    [lambda u, v: scipy_distance.cityblock(u, v), Gap(), Gap().__call__, functools.partial(uphill, downhill_cost=1)],
    ids=["calls Python", "object", "method", "partial"],
)
def test_what_cannot_be_compiled_still_works_and_says_so_once(function):
    expected = scipy_distance.cdist(QUERIES, X, "cityblock")
    with pytest.warns(RuntimeWarning, match="cannot compile") as caught:
        assert_same(fk.Index(X, function).query(QUERIES, 3), naive.nearest(expected, 3))
        assert_same([fk.cdist(QUERIES, X, function)], [expected])
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.usefixtures("either_way")
def test_an_error_in_the_function_reaches_the_caller():
    def past_the_end(u, v):
        return u[len(u)]

    with Plan(threads=3).forced():
        for call in fk.cdist, functools.partial(fk.knn, k=1):
            with pytest.raises(IndexError):
                call(X, QUERIES, metric=past_the_end)


@pytest.mark.usefixtures("either_way")
def test_a_function_that_writes_to_its_arguments_changes_nothing():
    def scribbles(u, v):
        u[0] -= v[0]
        v[0] = 0
        return abs(u[0])

    rows, queries = X.copy(), QUERIES.copy()
    with warnings.catch_warnings(action="ignore"):  # Numba refuses it, because it is given read-only rows.
        found = fk.cdist(queries, rows, scribbles)
    assert_same([found, rows, queries], [abs(QUERIES[:, :1] - X[:, 0]), X, QUERIES])


@pytest.mark.usefixtures("either_way")
def test_nan_from_the_function_ranks_last():
    found = fk.knn([[2.0], [0.0], [-1.0], [0.0]], ONE, 4, lambda u, v: v[0] if v[0] else np.nan)
    assert_same(found, (np.array([[-1, 2, np.nan, np.nan]]), np.array([[2, 0, 1, 3]])))
