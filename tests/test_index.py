"""An index that changes answers as a fresh search of its live rows would."""

import pickle
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import naive
import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from support import Plan, R, assert_same, exact_distances, make_rows, plans, seeds

import fastknn as fk
from fastknn._engine import shelf, tree


class LivingIndex(RuleBasedStateMachine):
    """`rows` and `alive` have an entry for every id given out."""

    def __init__(self):
        super().__init__()
        self.folder, self.patch, self.saves = tempfile.TemporaryDirectory(), pytest.MonkeyPatch(), 0
        self.patch.setattr(shelf, "_SMALL_PIECE_BYTES", 64)  # Else so few rows would always be one piece.

    def teardown(self):
        self.index = None
        self.patch.undo()
        self.folder.cleanup()

    @initialize(
        metric=st.sampled_from(["euclidean", "cosine", "inner_product"]),
        width=st.sampled_from([2, 11]),
        count=st.sampled_from([300, 0, 5]),
    )
    def create(self, metric, width, count):
        self.metric, self.rows, self.alive = metric, make_rows("ties", 0, count, width), np.ones(count, bool)
        self.index = fk.Index(self.rows, metric)

    @rule(
        seed=seeds,
        count=st.sampled_from([1, 0, 7, 100]),
        kind=st.sampled_from(["ties", "gaussian", "offset"]),
        dtype=st.sampled_from(["f4", "f8"]),
    )
    def add(self, seed, count, kind, dtype):
        added = make_rows(kind, seed, count, self.rows.shape[1], dtype)
        assert self.index.add(added).tolist() == list(range(len(self.rows), len(self.rows) + count))
        self.rows, self.alive = np.vstack([self.rows, added]), np.append(self.alive, np.ones(count, bool))

    @rule(seed=seeds, share=st.sampled_from([0.05, 0.3, 0.6, 1]))
    def remove(self, seed, share):
        ids = R(seed).permutation(np.flatnonzero(self.alive & (R(seed).random(len(self.alive)) < share)))
        self.index.remove(ids)
        self.alive[ids] = False

    @rule(seed=seeds)
    def remove_an_absent_id(self, seed):
        absent = R(seed).choice([-1, len(self.alive), *np.flatnonzero(~self.alive)[:3]])
        with pytest.raises(ValueError, match=f"id {absent} is not in the index"):
            self.index.remove([*np.flatnonzero(self.alive)[:2], absent])

    @rule(how=st.sampled_from(["file", "mapped file", "pickle"]))
    def save_and_load(self, how):
        if how == "pickle":
            self.index = pickle.loads(pickle.dumps(self.index))
        else:
            self.saves += 1
            path = Path(self.folder.name, str(self.saves))
            self.index.save(path)
            self.index = fk.Index.load(path, mmap=how == "mapped file")

    @precondition(lambda self: self.alive.any())
    @rule(plan=plans, seed=seeds, k=st.integers(1, 12), share=st.sampled_from([None, 0.1, 0.9]), own=st.booleans())
    def query(self, plan, seed, k, share, own):
        mask = None if share is None else R(seed).random(len(self.alive)) < share
        allowed = self.alive if mask is None else self.alive & mask
        k = min(k, int(allowed.sum()) - own)
        queries = self.rows[self.alive] if own else make_rows("ties", seed, 9, self.rows.shape[1])
        if k > 0 and len(queries) < 150:
            matrix = exact_distances(self.rows, queries, self.metric)
            allowed = allowed & ~np.eye(len(self.alive), dtype=bool)[self.alive] if own else allowed
            expected, asked = naive.nearest(matrix, k, allowed), None if own else queries
            with plan.forced():
                assert_same(self.index.query(asked, k, mask), expected)
                found = self.index.query_radius(asked, expected[0][:, -1], mask, flat=True)
            assert_same(found, naive.within(matrix, expected[0][:, -1], allowed))

    @invariant()
    def knows_its_rows(self):
        assert len(self.index) == self.alive.sum()
        assert_same([self.index.ids], [np.flatnonzero(self.alive)])


TestLivingIndex = pytest.mark.kernel(LivingIndex.TestCase)
TestLivingIndex.settings = settings(stateful_step_count=25)


@pytest.mark.parametrize("path", ["exact", "glance", "scan", "tree"])
def test_queries_see_each_change_whole(path):
    """Rows come and go in batches of 40 copies, so a mixture of two states would show a part of a batch."""
    index, done = fk.Index(np.zeros((4000, 3))), threading.Event()

    def watch():
        while True:
            ids = index.query_radius([1.0, 1.0, 1.0], 0.5)[1][0]
            assert len(ids) in (0, 40, 80)
            assert set(np.bincount(ids // 40).tolist()) <= {0, 40}
            assert index.query([1.0, 1.0, 1.0], 40)[0].std() < 1e-9
            if done.is_set():
                return

    with Plan(path, express=True).forced(), ThreadPoolExecutor(3) as pool:
        done.set()
        watch()  # Compiles, so that the watchers start before the changes end.
        done.clear()
        watchers = [pool.submit(watch) for _ in range(3)]
        try:
            earlier = []
            for _ in range(150):
                later = index.add(np.ones((40, 3)))
                index.remove(earlier)
                earlier = later
        finally:
            done.set()
        for watcher in watchers:
            watcher.result()


def test_rows_added_from_many_threads_get_their_own_ids():
    index, rows = fk.Index(np.empty((0, 2))), R(0).random((200, 2))
    with ThreadPoolExecutor(8) as pool:
        ids = np.array(list(pool.map(index.add, rows)))
    assert_same(index.query(rows, 1), (np.zeros((200, 1)), ids))


def test_adding_rows_one_at_a_time_copies_each_only_a_few_times(monkeypatch):
    copied, piece = [], shelf._piece
    monkeypatch.setattr(shelf, "_piece", lambda array, *ids: copied.append(len(array)) or piece(array, *ids))
    index = fk.Index(np.zeros((5000, 1024)))
    for _ in range(1000):
        index.remove(index.add(np.zeros(1024)) - 5000)
    assert sum(copied[1:]) < 30 * 1000


def test_narrow_rows_get_a_tree_from_the_second_query_on(monkeypatch):
    built, build = [], tree.KDTree
    monkeypatch.setattr(tree, "KDTree", lambda *rows: built.append(True) or build(*rows))
    X = np.random.default_rng(0).random((100_000, 3))
    index, expected = fk.Index(X), fk.knn(X, X[0], 5)
    for trees in (0, 1, 1):
        np.testing.assert_array_equal(index.query(X[0], 5), expected)
        assert len(built) == trees


def test_added_rows_are_not_rounded_to_the_dtype_of_earlier_ones():
    index = fk.Index(np.uint8([[0], [255]]))
    index.add([[0.1]])
    index.add(np.int8([[-3]]))
    assert index.query([0.0], 4)[0].tolist() == [[0, 0.1, 3, 255]]


def test_an_estimated_scale_stays_when_rows_are_added():
    X = R(0).random((30, 3))
    index = fk.Index(X, "seuclidean")
    before = index.query(X, 3)
    index.add(X + 1000)
    assert_same(index.query(X, 3), before)


def test_copy_false_reads_the_rows_in_place():
    X = np.array([[0.0], [5.0]])
    index = fk.Index(X, copy=False)
    X[1] = 2
    assert index.query([0.0], 2)[0].tolist() == [[0, 2]]


def test_an_empty_index_finds_nothing():
    index = fk.Index(np.empty((0, 2)))
    assert index.query_radius([0, 0], 9, count_only=True).tolist() == [0]
    with pytest.raises(ValueError, match="0 rows"):
        index.query([0, 0], 1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda index: index.query([0.0] * 3, 1, [True] * 2), ValueError, "mask.* 3 ids"),
        (lambda index: index.query([0.0] * 3, 1, [0, 1, 2]), ValueError, "mask.*bool"),
        (lambda index: index.query([0.0] * 3, 2, [True, False, False]), ValueError, "k=2.*mask has 1 rows"),
        (lambda index: index.query_radius([0.0] * 3, -1), ValueError, "radius"),
        (lambda index: index.query_radius([0.0] * 3, np.nan), ValueError, "radius"),
        (lambda index: index.query_radius([0.0] * 3, [1, 2]), ValueError, "radius"),
        (lambda index: index.query_radius([0, np.nan, 0], 1), ValueError, "queries has NaN"),
        (lambda index: index.add([0.0] * 2), ValueError, "2 columns"),
        (lambda index: index.add([0, np.inf, 0]), ValueError, "X has infinity"),
        (lambda index: index.remove([True, False, True]), TypeError, "flatnonzero"),
        (lambda index: index.remove(1.0), TypeError, "integers"),
    ],
)
def test_a_refused_call_changes_nothing(call, error, message):
    index = fk.Index(np.eye(3))
    with pytest.raises(error, match=message):
        call(index)
    assert index.ids.tolist() == [0, 1, 2]


def test_many_radius_queries_each_get_their_own_finds():
    X, queries = R(0).random((400, 2)), R(1).random((3000, 2))
    index, radii = fk.Index(X), np.where(np.arange(3000) % 100, 0.04, 0.5)
    *flat, offsets = index.query_radius(queries, radii, flat=True)
    assert {0, 1, 2} < set(np.diff(offsets)) and np.diff(offsets).max() > 100
    for runs, whole in zip(index.query_radius(queries, radii), flat, strict=True):
        assert_same(list(runs), np.split(whole, offsets[1:-1]))
