"""fastknn.dask against the single-machine functions: on Dask's own threads, and on worker processes."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastknn as fk

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
fkd = pytest.importorskip("fastknn.dask")

CHUNKINGS = {
    "one chunk": -1,
    "many chunks": (11, -1),
    "uneven, with empty and tiny chunks": ((0, 1, 150, 0, 2, 47, 0), -1),
    "split across columns": ((120, 80), (1, 4, 1)),
}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def tied_rows(count=200, seed=0):
    """Few distinct rows, so most answers hang on the order of ties across chunks."""
    return np.random.default_rng(seed).integers(0, 2, (count, 6)).astype(np.float64)


def assert_same_neighbours(lazy, expected):
    for promised, found, wanted in zip(lazy, dask.compute(*lazy), expected, strict=True):
        assert (promised.shape, promised.dtype) == (wanted.shape, wanted.dtype)
        assert_array_equal(found, wanted, strict=True)


def assert_same_fit(found, expected):
    assert (found.centers.dtype, found.n_iter) == (expected.centers.dtype, expected.n_iter)
    assert_allclose(found.centers, expected.centers, rtol=1e-6 if found.centers.dtype == np.float32 else 1e-11)
    assert_array_equal(found.labels.compute(), expected.labels, strict=True)
    assert found.inertia == pytest.approx(expected.inertia, rel=1e-9, abs=0)


@pytest.mark.parametrize("chunks", CHUNKINGS.values(), ids=CHUNKINGS)
class TestAnyChunking:
    def test_queries(self, chunks):
        X, queries = tied_rows(), tied_rows(seed=1)
        expected = fk.knn(X, queries, 12)
        assert_same_neighbours(fkd.knn(da.from_array(X, chunks), queries, 12), expected)
        assert_same_neighbours(fkd.knn(X, da.from_array(queries, chunks), 12), expected)
        assert_same_neighbours(fkd.knn(da.from_array(X, chunks), da.from_array(queries, 90), 12), expected)

    @pytest.mark.parametrize(("k", "include_self"), [(1, False), (199, False), (3, True)])
    def test_self_query(self, chunks, k, include_self):
        X = tied_rows()
        found = fkd.knn(da.from_array(X, chunks), k=k, include_self=include_self)
        assert_same_neighbours(found, fk.knn(X, k=k, include_self=include_self))

    def test_kmeans(self, chunks):
        X = normal(200, 6)
        assert_same_fit(fkd.kmeans(da.from_array(X, chunks), 5, X[:5]), fk.kmeans(X, 5, X[:5]))


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "cosine"},
        {"metric": "inner_product"},
        {"metric": "minkowski", "p": 3},
        {"metric": lambda u, v, scale: scale * abs(u - v).max(), "scale": 2.0},
        {"algorithm": "tree"},
    ],
)
def test_metrics_and_options_reach_the_workers(options):
    X, queries = tied_rows() - tied_rows(seed=2), tied_rows(9, seed=1)
    assert_same_neighbours(fkd.knn(da.from_array(X, 70), queries, **options), fk.knn(X, queries, **options))


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_scales_are_estimated_from_all_rows_to_the_bit(metric):
    X = normal(100_000, 6) * np.linspace(1, 50, 100_000)[:, np.newaxis] + 1000
    found = fkd.knn(da.from_array(X, ((3, 60_000, 39_997), 4)), X[:7] + 1, metric=metric)
    assert_same_neighbours(found, fk.knn(X, X[:7] + 1, metric=metric))


@pytest.mark.parametrize("shape", [(6,), (0, 6)])
@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_one_query_or_none(shape, wrap):
    X, queries = tied_rows(), np.ones(shape)
    assert_same_neighbours(fkd.knn(da.from_array(X, 70), wrap(queries)), fk.knn(X, queries))
    labels = fkd.knn_classify(da.from_array(X, 70), X[:, 0], wrap(queries))
    assert_array_equal(labels.compute(), fk.knn_classify(X, X[:, 0], queries), strict=True)


def test_chunks_of_unknown_size():
    X = normal(200, 6)
    lazy = da.from_array(X, 70)
    assert_same_neighbours(fkd.knn(lazy[lazy[:, 0] > 0]), fk.knn(X[X[:, 0] > 0]))


@pytest.mark.parametrize("chunk_rows", [200, 100])
def test_search_is_lazy_and_measures_each_pair_once(chunk_rows):
    pairs = []
    X, queries = da.from_array(normal(200, 6), (chunk_rows, 6)), da.from_array(normal(4, 6), (2, 6))
    lazy = fkd.knn(X, queries, metric=lambda u, v: pairs.append(1) or abs(u - v).sum())
    assert not pairs
    dask.compute(*lazy)
    assert len(pairs) == 200 * 4


def test_dataframes_are_taken_unless_their_columns_are_in_another_order():
    pd, dd = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame(normal(200, 6), columns=list("abcdef"))
    lazy = dd.from_pandas(frame, npartitions=3)
    assert_same_neighbours(fkd.knn(lazy, lazy), fk.knn(frame, frame))
    with pytest.raises(ValueError, match="in another order"):
        fkd.knn(lazy, lazy[list("fedcba")])


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("wrap", [np.asarray, lambda y: da.from_array(y, 33)], ids=["local y", "distributed y"])
class TestVoting:
    @pytest.mark.parametrize("classes", [np.array([7, -1, 3]), np.array(["dog", "cat", "bird"], object)])
    def test_classify(self, weights, wrap, classes):
        X, y = tied_rows(), np.random.default_rng(1).choice(classes, 200)
        for queries in (None, normal(30, 6)):
            found = fkd.knn_classify(da.from_array(X, 70), wrap(y), queries, 4, weights)
            assert_array_equal(found.compute(), fk.knn_classify(X, y, queries, 4, weights), strict=True)

    @pytest.mark.parametrize("shape", [(200,), (200, 3)])
    def test_regress(self, weights, wrap, shape):
        X, y = tied_rows(), normal(*shape)
        found = fkd.knn_regress(da.from_array(X, 70), wrap(y), k=4, weights=weights)
        assert found.shape == shape
        assert_array_equal(found.compute(), fk.knn_regress(X, y, k=4, weights=weights), strict=True)


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda X: X.astype(np.float32), {}),
        (lambda X: (X * 30 + 120).astype(np.uint8), {}),
        (lambda X: X + 1e9, {"tol": 0}),
        (lambda X: X * 1e-150, {}),
        (lambda X: X * 1e150, {}),
        (lambda X: X[np.argsort(X[:, 0])], {"tol": 0.05}),
        (lambda X: X, {"max_iter": 2}),
        (lambda X: X, {"sample_weight": np.arange(200) // 70}),
        (lambda X: X * (np.arange(200) != 90)[:, np.newaxis], {"metric": "cosine"}),
    ],
    ids=["float32", "uint8", "far away", "tiny", "huge", "tol", "max_iter", "weights", "cosine"],
)
def test_kmeans_agrees_from_the_same_centres(change, options):
    X = change(normal(200, 6))
    assert_same_fit(fkd.kmeans(da.from_array(X, 70), 5, X[:5], **options), fk.kmeans(X, 5, X[:5], **options))


@pytest.mark.parametrize("values", [[8, 1, 3, 2, 8], [8, 1, 3, 2, -1e30]])
def test_empty_clusters_are_refilled_as_on_one_machine(values):
    X, init = np.array(values, np.float64)[:, np.newaxis], [[13], [3], [14]]
    assert_same_fit(fkd.kmeans(da.from_array(X, 2), 3, init, tol=0), fk.kmeans(X, 3, init, tol=0))


def test_seeding_finds_every_blob_whatever_the_chunks():
    truth = np.repeat(np.arange(25), 40)
    X = 30.0 * np.column_stack(np.divmod(truth, 5)) + normal(1000, 2)
    first, second = (fkd.kmeans(da.from_array(X, (size, 2)), 25, random_state=3) for size in (130, 500))
    labels = first.labels.compute()
    assert len(set(labels)) == len(set(zip(labels, truth, strict=True))) == 25
    assert_allclose(first.centers, second.centers, rtol=1e-12)


@pytest.mark.parametrize("init", ["k-means||", "random"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_seeding_never_picks_a_row_without_weight(init, metric):
    X, weights = normal(200, 6), da.arange(200, chunks=45) % 50 == 7
    fit = fkd.kmeans(da.from_array(X, 70), 4, init, n_init=2, sample_weight=weights, metric=metric, random_state=0)
    assert fit.inertia == pytest.approx(0, abs=1e-25)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_too_few_distinct_rows_warn(metric):
    X = np.repeat(normal(3, 6), 50, axis=0)
    with pytest.warns(fk.EmptyClusterWarning, match="3 of 5"):
        fit = fkd.kmeans(da.from_array(X, 70), 5, random_state=0, metric=metric, tol=0, max_iter=5)
    assert fit.inertia == pytest.approx(0, abs=1e-25)


GOOD = da.from_array(normal(200, 6), (70, 4))
BAD = da.where((da.arange(200) == 153)[:, np.newaxis] & (da.arange(6) == 5), np.nan, GOOD)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: fkd.knn(BAD.rechunk(70), GOOD), ValueError, "X has NaN in row 153, column 5"),
        (lambda: fkd.knn(GOOD, BAD.rechunk(70)), ValueError, "queries has NaN in row 153, column 5"),
        (lambda: fkd.knn(BAD.rechunk(70), metric="seuclidean"), ValueError, "X has NaN in row 153"),
        (lambda: fkd.kmeans(BAD.rechunk(70)), ValueError, "X has NaN in row 153"),
        (lambda: fkd.knn_classify(GOOD.rechunk(70), BAD[:, 5]), ValueError, "y has a missing label in row 153"),
        (lambda: fkd.knn_regress(GOOD.rechunk(70), BAD[:, 5]), ValueError, "y has NaN in row 153"),
        (lambda: fkd.knn_classify(GOOD, GOOD[1:, 0]), ValueError, "each of the 200 rows"),
        (lambda: fkd.knn_classify(GOOD, GOOD), ValueError, "y must have one"),
        (lambda: fkd.knn(GOOD, k=200), ValueError, "k=200 is too large: X has 200 rows"),
        (lambda: fkd.knn(GOOD, GOOD[:, :2]), ValueError, "queries has 2 columns and X has 6"),
        (lambda: fkd.knn(GOOD[:, 0]), ValueError, "X must be 2-dimensional"),
        (lambda: fkd.knn(GOOD.astype(complex)), TypeError, "complex numbers"),
        (lambda: fkd.knn(GOOD, metric="nearest"), ValueError, "Unknown Distance Metric"),
        (lambda: fkd.knn(GOOD[:6], metric="mahalanobis"), ValueError, "more than 6 rows"),
        (lambda: fkd.kmeans(GOOD, 201), ValueError, "n_samples=200 should be >= n_clusters=201"),
        (lambda: fkd.kmeans(GOOD, 2, np.ones((3, 6))), ValueError, "init has 3 rows"),
        (lambda: fkd.kmeans(GOOD, sample_weight=GOOD[:, 0]), ValueError, "sample_weight must be finite and not neg"),
        (lambda: fkd.kmeans(GOOD, sample_weight=0), ValueError, "zero sample_weight"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        dask.compute(call())


def test_missing_dask_gives_the_install_command():
    code = "import sys; sys.modules['dask'] = None; import fastknn.dask"
    assert 'pip install ".[dask]"' in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr.decode()


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    # The scheduler serves HTTP even without a dashboard; port 0 keeps it off Dask's well-known one.
    with distributed.LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


def test_worker_processes_give_the_same_answers(client):
    X, y = normal(20_000, 6), np.arange(20_000) % 7
    lazy = da.from_array(X, (3000, 4))
    assert_same_neighbours(fkd.knn(lazy, k=3), fk.knn(X, k=3))
    labels = fkd.knn_classify(lazy, da.from_array(y, 900), X[:50] + 1)
    assert_array_equal(labels.compute(), fk.knn_classify(X, y, X[:50] + 1))
    assert_same_fit(fkd.kmeans(lazy, 5, X[:5], max_iter=4), fk.kmeans(X, 5, X[:5], max_iter=4))


def test_tasks_start_no_threads_of_their_own(client):
    def kernel_threads():
        import threading

        return [thread.name for thread in threading.enumerate() if thread.name.startswith("fastknn")]

    client.run(fk.set_num_threads, 4)
    X = da.random.default_rng(0).normal(size=(100_000, 6), chunks=(50_000, 6))
    dask.compute(fkd.knn(X, X[:5000]))
    fkd.kmeans(X, 20, max_iter=2, random_state=0)
    assert list(client.run(kernel_threads).values()) == [[], []]


def test_the_client_never_receives_the_rows(client, monkeypatch):
    received, gather = [], client.gather

    def measured_gather(*arguments, **keywords):
        results = gather(*arguments, **keywords)
        received.append(dask.sizeof.sizeof(results))
        return results

    monkeypatch.setattr(client, "gather", measured_gather)
    X = da.random.default_rng(0).normal(size=(200_000, 6), chunks=(50_000, 6))
    fkd.kmeans(X, 5, max_iter=2, random_state=0)
    dask.compute(fkd.knn(X, np.zeros(6), metric="seuclidean"))
    assert 0 < sum(received) < X.nbytes / 100


@pytest.fixture
def kill_a_worker(client, tmp_path):
    """Return a function that makes one worker die as it finishes its second task of some name."""
    marker = str(tmp_path / "died")

    class Killer(distributed.WorkerPlugin):
        def __init__(self, prefix):
            self.prefix, self.finished = prefix, 0

        def transition(self, key, start, finish, **_):
            self.finished += start == "executing" and self.prefix in str(key)
            if self.finished == 2:
                try:
                    os.mkdir(marker)  # Only the first worker to get here succeeds.
                except FileExistsError:
                    return
                os._exit(1)

    before = set(client.run(os.getpid).values())
    yield lambda prefix: client.register_plugin(Killer(prefix), name="killer")
    assert os.path.exists(marker), "no worker died"
    while len(client.nthreads()) < 2:
        time.sleep(0.1)
    client.unregister_worker_plugin("killer")
    assert len(before - set(client.run(os.getpid).values())) == 1


def test_search_survives_the_death_of_a_worker(kill_a_worker):
    X = normal(20_000, 6)
    kill_a_worker("nearest")
    assert_same_neighbours(fkd.knn(da.from_array(X, (4000, 6))), fk.knn(X))


def test_kmeans_survives_the_death_of_a_worker(kill_a_worker):
    X = da.random.default_rng(0).normal(size=(20_000, 6), chunks=(4000, 6))
    undisturbed = fkd.kmeans(X, 5, max_iter=4, random_state=0)
    labels = undisturbed.labels.compute()
    kill_a_worker("sums")
    fit = fkd.kmeans(X, 5, max_iter=4, random_state=0)
    assert_array_equal(fit.centers, undisturbed.centers)
    assert_array_equal(fit.labels.compute(), labels)
    assert fit.inertia == undisturbed.inertia
