"""The GPU against the CPU, to the bit, and its matrices against the naive loop."""

import contextlib
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import KINDS, R, Variant, assert_same, kinds, make_rows, problems, seeds, sizes

import fastknn as fk

try:
    fk.Index([[0.0]], device="cuda")
    import cupy as cp

    pytestmark = pytest.mark.gpu
except (ImportError, RuntimeError) as error:
    pytestmark = [pytest.mark.gpu, pytest.mark.skip(reason=str(error))]

VARIANTS = [
    *(Variant("euclidean", dtype) for dtype in ("f4", "f8", "f2", "u1", "i8", "?")),
    *(Variant(name, "f4") for name in ("cosine", "inner_product", "manhattan")),
    *(Variant(name) for name in ("sqeuclidean", "inner_product", "correlation", "chebyshev", "canberra", "braycurtis")),
    *(Variant(name, "u1") for name in ("hamming", "jaccard", "dice", "yule", "rogerstanimoto", "russellrao")),
    Variant("sokalsneath", "u1"),
    Variant("euclidean", given="w"),
    Variant("cosine", given="w"),
    Variant("seuclidean", given="V"),
    Variant("mahalanobis", given="VI"),
]
rooms = st.sampled_from([None, None, 2**22, 2**20])


@contextlib.contextmanager
def pretending(room):
    """Make the GPU seem to have `room` bytes free, so that small inputs are cut into blocks and tiles."""
    with pytest.MonkeyPatch.context() as patch:
        if room:
            patch.setattr("fastknn._runtime.card.available", lambda: room)
        yield


@contextlib.contextmanager
def limited_to(size):
    pool = cp.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(size=pool.total_bytes() + size)
    try:
        yield
    finally:
        pool.set_limit(size=0)


def fetched(arrays):
    assert all(isinstance(array, cp.ndarray) for array in arrays)
    return [array.get() for array in arrays]


def assert_same_clustering(X, clusters, **options):
    with warnings.catch_warnings(action="ignore", category=fk.EmptyClusterWarning):
        found, expected = (fk.kmeans(X, clusters, **options, device=device) for device in ("cuda", "cpu"))
    assert_same(map(np.asarray, found), map(np.asarray, expected))


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
@given(data=st.data(), room=rooms)
def test_neighbours_are_the_cpus(variant, data, room):
    X, queries, parameters = data.draw(problems(variant, most_rows=1100))
    k = data.draw(st.integers(1, min(len(X), 12)) | st.integers(1, len(X)))
    queries = None if k < len(X) < 300 and data.draw(st.booleans()) else queries
    with pretending(room):
        found = fk.knn(X, queries, k, variant.metric, device="cuda", **parameters)
    assert_same(found, fk.knn(X, queries, k, variant.metric, **parameters))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("width", "metric"), [(3, "euclidean"), (100, "euclidean"), (40, "cosine"), (40, "inner_product")]
)
def test_many_rows(kind, width, metric):
    rows = make_rows(kind, 0, 30_100, width, "f4")
    X, queries = rows[:30_000], rows[30_000:]
    assert_same(fk.knn(X, queries, 10, metric, device="cuda"), fk.knn(X, queries, 10, metric))


@pytest.mark.parametrize("width", [1, 7, 128, 1000, 20_000])
@pytest.mark.parametrize("level", [0, 1], ids=["float16", "float64"])
@pytest.mark.parametrize("signs", [(1, 1), (-1, 1)], ids=["positive", "mixed"])
def test_the_tensor_cores_keep_their_bound(width, level, signs):
    """Products of one sign let the errors of a sum that is cut off add up."""
    from fastknn._engine.gpu.blocks import Block, Blocks
    from fastknn._metrics import plain_metric
    from fastknn._runtime import card

    rows = R(width).uniform(0.5, 1, (64, width)) * R(1).choice(signs, (64, width))
    rows[::2] *= 10.0 ** R(2).uniform(-6, 0, (32, width))
    metric = plain_metric("inner_product", width)
    screen = Blocks(metric, rows, 2**30).screens[level]
    codes = Block(metric, rows).packed(screen).codes
    cosines = card.multiply(codes, codes).get().astype(np.longdouble) * screen.slack.gain / -2
    directions = rows / np.sqrt((rows.astype(np.longdouble) ** 2).sum(axis=1, keepdims=True))
    assert abs(cosines - directions @ directions.T).max() <= screen.slack.cosine


def test_the_screen_rules_out_nearly_everything(monkeypatch):
    from fastknn._engine.gpu.scan import Scan

    verify, listed = Scan._verify, []
    monkeypatch.setattr(Scan, "_verify", lambda self, count, *rest: (listed.append(count), verify(self, count, *rest)))
    fk.knn(R(0).normal(size=(50_000, 64)), R(1).normal(size=(200, 64)), 10, device="cuda")
    assert 200 * 10 <= sum(listed) < 200 * 20


@pytest.mark.parametrize("variant", VARIANTS[:2] + VARIANTS[6:12] + VARIANTS[-4:] + VARIANTS[15:16], ids=str)
@given(data=st.data(), room=rooms)
def test_matrices_are_within_their_tolerance(variant, data, room):
    X, queries, parameters = data.draw(problems(variant))
    with pretending(room):
        found = fk.pairwise_distances(queries, X, variant.metric, device="cuda", **parameters)
    assert found.dtype == (np.float32 if variant.dtype == "f4" else np.float64)
    naive.assert_distances(found, queries, X, variant.metric, **parameters)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_square_matrix_is_symmetric_and_copies_are_at_zero(dtype):
    X = R(0).normal(size=(700, 300)).astype(dtype)
    X[600:] = X[:100]
    found = fk.pairwise_distances(X, device="cuda")
    assert (found == found.T).all() and np.count_nonzero(found == 0) == 700 + 200


def test_a_matrix_goes_where_it_is_told():
    X = R(0).normal(size=(50, 4))
    X[3, 1] = np.nan
    there, here = cp.empty((50, 50)), np.empty((50, 50))
    fk.pairwise_distances(X, out=there, ensure_all_finite=False, device="cuda")
    assert fk.pairwise_distances(cp.asarray(X), out=here, ensure_all_finite=False, device="cuda") is here
    for found in there.get(), here:
        np.testing.assert_allclose(found, fk.pairwise_distances(X, ensure_all_finite=False), rtol=1e-12)


@pytest.mark.parametrize(
    ("dtype", "metric"), [("f4", "euclidean"), ("f8", "euclidean"), ("u1", "euclidean"), ("f4", "cosine")]
)
@given(
    kind=kinds, seed=seeds, count=sizes(1100), width=sizes(40), clusters=sizes(40), weighted=st.booleans(), room=rooms
)
def test_lloyd_takes_the_cpus_steps(dtype, metric, kind, seed, count, width, clusters, weighted, room):
    X = make_rows(kind, seed, count + clusters, width, dtype)
    X[:clusters][~X[:clusters].any(axis=1)] = 1
    weights = np.append(1.0, R(seed).choice([0, 0.5, 3], len(X) - 1)) if weighted else None
    with pretending(room):
        assert_same_clustering(X, clusters, init=X[:clusters], max_iter=8, sample_weight=weights, metric=metric)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"refine": True},
        {"init": "random", "n_init": 3},
        {"metric": "cosine"},
        {"sample_weight": np.arange(20_000) % 3},
    ],
    ids=lambda options: next(iter(options), "default"),
)
def test_a_whole_fit_is_the_cpus(options):
    X = (R(0).normal(size=(20_000, 12)) + 4 * R(1).normal(size=(40, 12)).repeat(500, axis=0)).astype("f4")
    assert_same_clustering(X, 40, random_state=3, **options)


def test_seeding_ends_when_the_distinct_rows_do():
    assert_same_clustering(np.eye(3).repeat(400, axis=0), 5, random_state=0)


@pytest.mark.parametrize("place", ["host", "gpu"])
@pytest.mark.parametrize("metric", ["euclidean", "inner_product", "manhattan"])
def test_an_index_changes_as_the_cpus_does(place, metric, tmp_path):
    rows, put = np.round(3 * R(0).normal(size=(9_000, 6))).astype("f4"), cp.asarray if place == "gpu" else np.asarray
    ours, theirs = fk.Index(put(rows[:6_000]), metric, device="cuda"), fk.Index(rows[:6_000], metric)
    queries, radii = rows[:70] + 1, R(1).integers(0, 9, 70) * (-9 if metric == "inner_product" else 1)

    def assert_agree(index):
        mask = R(2).random(theirs.ids[-1] + 1) < 0.3
        for arguments in (queries, 7), (queries, 7, mask), (None, 2):
            assert_same(map(cp.asnumpy, index.query(*arguments)), theirs.query(*arguments))
        assert_same(index.query_radius(queries, radii, flat=True), theirs.query_radius(queries, radii, flat=True))
        assert_same(*([each.query_radius(queries, radii, mask, count_only=True)] for each in (index, theirs)))

    assert_agree(ours)
    assert_same([ours.add(rows[6_000:8_000])], [theirs.add(rows[6_000:8_000])])
    assert_same([ours.add(put(rows[8_000:]))], [theirs.add(rows[8_000:])])
    for ids in np.arange(0, 8_000, 7), np.setdiff1d(np.arange(5_000), np.arange(0, 8_000, 7)):
        ours.remove(put(ids))
        theirs.remove(ids)
        assert_agree(ours)
    ours.save(tmp_path / "index")
    for copy in fk.Index.load(tmp_path / "index", device="cuda"), pickle.loads(pickle.dumps(ours)):
        assert copy._gpu
        assert_agree(copy)


def test_tensors_stay_on_the_gpu():
    torch = pytest.importorskip("torch")
    X = R(0).normal(size=(3_000, 20)).astype("f4")
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = (torch.tensor(X, device="cuda", requires_grad=True) * 1).T.contiguous().T
        found = fk.knn(tensor, tensor[:9], device=tensor.device)
    assert_same(fetched(found), fk.knn(X, X[:9]))
    assert torch.from_dlpack(found[1]).data_ptr() == found[1].data.ptr
    assert_same(fk.knn(tensor, tensor[:9]), fk.knn(X, X[:9]))
    assert_same(fetched(fk.knn(tensor.bfloat16(), device="cuda")), fk.knn(tensor.bfloat16().cpu()))
    assert_same(fetched(fk.kmeans(tensor, 4, tensor[:4], device="cuda")[:2]), fk.kmeans(X, 4, X[:4])[:2])
    np.testing.assert_allclose(*fetched([fk.pairwise_distances(tensor, device="cuda")]), fk.cdist(X, X), rtol=1e-5)


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean"])
def test_any_layout_gives_the_same(metric):
    X = R(0).normal(size=(40_000, 30))
    expected, wider = fk.knn(X, X[5], 4, metric), np.repeat(X, 2, axis=1)
    for held in np.asfortranarray(X), X.astype(">f8"), wider[:, ::2]:
        assert_same(fk.knn(held, X[5].tolist(), 4, metric, device="cuda"), expected)
    shifted = cp.asarray(np.append(0, X))[1:].reshape(X.shape)
    for held in cp.asarray(wider)[:, ::2], shifted:
        assert_same(fetched(fk.knn(held, held[5], 4, metric, device="cuda")), expected)


def test_no_queries_give_no_answers():
    X = R(0).normal(size=(9, 3))
    assert_same(fk.knn(X, X[:0], device="cuda"), fk.knn(X, X[:0]))
    assert fk.pairwise_distances(X[:0], X, device="cuda").shape == (0, 9)


def test_data_larger_than_the_gpus_memory(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", "f4", (600_000, 128))
    X[:] = R(0).standard_normal(X.shape, "f4")
    with limited_to(X.nbytes // 4):
        assert_same(fk.knn(X, X[:300], 10, device="cuda"), fk.knn(X, X[:300], 10))
        assert_same(fk.knn(X[:300], X, 2, device="cuda"), fk.knn(X[:300], X, 2))
        assert_same(fk.Index(X, "cosine", device="cuda").query(X[:9]), fk.knn(X, X[:9], metric="cosine"))
        assert_same_clustering(X, 5, max_iter=3, random_state=0)
        found = fk.pairwise_distances(X[:64], X, device="cuda")
    np.testing.assert_allclose(found, fk.pairwise_distances(X[:64], X), rtol=2e-5)


def test_threads_share_an_index_each_on_its_own_stream():
    X = R(0).normal(size=(20_000, 16))
    index = fk.Index(X, device="cuda")

    def query(first):
        with cp.cuda.Stream(non_blocking=True):
            return index.query(X[first : first + 50])

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(query, range(0, 1_000, 50)))
    assert_same(map(np.concatenate, zip(*found, strict=True)), fk.knn(X, X[:1_000]))


@pytest.mark.parametrize("place", ["host", "gpu"])
@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_what_is_not_finite_is_named(place, fault):
    clean = R(0).normal(size=(500, 4))
    faulty = clean.copy()
    faulty[321, 2] = fault
    faulty = cp.asarray(faulty) if place == "gpu" else faulty
    for call in (
        lambda: fk.knn(faulty, clean, device="cuda"),
        lambda: fk.knn(clean, faulty, metric="cosine", device="cuda"),
        lambda: fk.knn(faulty, clean, metric="manhattan", device="cuda"),
        lambda: fk.Index(faulty, device="cuda"),
        lambda: fk.Index(clean, device="cuda").query(faulty),
        lambda: fk.pairwise_distances(faulty, device="cuda"),
        lambda: fk.kmeans(faulty, 3, device="cuda"),
    ):
        with pytest.raises(ValueError, match="in row 321, column 2"):
            call()


@pytest.mark.parametrize(
    ("metric", "parameters"),
    [("haversine", {}), ("jensenshannon", {}), ("minkowski", {"p": 3}), ("hamming", {"packed": True}), (np.dot, {})],
)
def test_a_metric_without_the_cpus_bits_is_refused(metric, parameters):
    for call in fk.knn, fk.Index, fk.pairwise_distances:
        with pytest.raises(ValueError, match="device='cuda' does not take"):
            call(np.ones((9, 2), "u1"), metric=metric, device="cuda", **parameters)


def test_another_gpu_than_the_current_one_is_refused():
    with pytest.raises(ValueError, match="GPU 99 is not the current one"):
        fk.knn(np.eye(9), device="cuda:99")
