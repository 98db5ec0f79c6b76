"""Files are worked through in blocks."""

import sys

import numpy as np
import pytest
from support import Plan, R, assert_same, make_rows, run_python

import fastknn as fk
from fastknn import _plan


def mapped(path, array):
    np.save(path / "rows.npy", array)
    return np.load(path / "rows.npy", mmap_mode="r")


@pytest.mark.kernel
@pytest.mark.parametrize("path", ["glance", "scan", "tree"])
@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), ("u1", "C"), (">f8", "C"), ("f8", "F")])
def test_a_file_in_small_blocks_gives_the_answers_of_an_array(tmp_path, monkeypatch, path, dtype, order):
    def answers(X):
        index = fk.Index(X)
        index.remove([5, 700])
        index.add(X[:3])
        searches = *fk.knn(X, X[:40], 3), *fk.knn(X, k=2), *index.query(X[:40], 3)
        return *searches, *index.query_radius(X[:40], 2, flat=True), *fk.kmeans(X, 5, random_state=0, max_iter=5)

    X = np.asarray(make_rows("gaussian", 0, 900, 6, dtype), order=order)
    expected, matrix = answers(X), fk.cdist(X[:20], X)
    monkeypatch.setattr(_plan, "BLOCK_BYTES", 2**12)
    with Plan(path, threads=2, workspace=2**12).forced():
        assert_same(answers(mapped(tmp_path, X)), expected)
        np.testing.assert_allclose(fk.cdist(X[:20], mapped(tmp_path, X)), matrix, rtol=1e-12)


def test_a_writable_file_is_copied_into_an_index(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", float, (2, 1))
    index = fk.Index(X)
    X += 5
    assert index.query([0.0], 1)[0] == 0


CAPPED = """
    import numba, re, resource
    path, headroom = sys.argv[1], int(sys.argv[2])
    X = np.load(path, mmap_mode="r")
    planted = np.linspace(0, len(X) - 1, 40).astype(int)
    queries = np.array(X[planted])

    def work(X):
        found = fk.knn(X, queries, 2)[1][:, 0], fk.Index(X).query(queries, 2)[1][:, 0]
        nearest = fk.cdist(queries[:2], X).argmin(axis=1)
        return *found, nearest, fk.kmeans(X, 2, random_state=0, max_iter=3).labels

    fk.set_num_threads(2)
    numba.njit(lambda: 0)()  # The compiler and the threads' stacks are not what is measured.
    work(X[:20_000])
    used = int(re.search(r"VmData:\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024
    resource.setrlimit(resource.RLIMIT_DATA, (used + headroom, used + headroom))
    try:
        np.array(X)
    except MemoryError:
        once, indexed, nearest, labels = work(X)
        assert (once == planted).all() and (indexed == planted).all() and (nearest == planted[:2]).all()
        assert (labels[::2] == labels[0]).all() and (labels[1::2] != labels[0]).all()
        fk.Index(X).save(path + ".index")
        assert (fk.Index.load(path + ".index", mmap=True).query(queries, 2)[1][:, 0] == planted).all()
        print("done under the cap")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps private memory alone")
@pytest.mark.parametrize(
    "dtype", ["f4", *(pytest.param(each, marks=pytest.mark.stress) for each in ("u1", "f2", ">f8"))]
)
def test_a_file_four_times_larger_than_the_memory_left(tmp_path, dtype):
    headroom, width = 96 * 2**20, 1024 // np.dtype(dtype).itemsize
    try:
        X = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", dtype, (4 * headroom // 1024, width))
        for number, block in enumerate(np.split(X, 32)):
            block[:] = R(number).integers(0, 64, block.shape, np.uint8)
            block[::2] += 128
        assert run_python(CAPPED, tmp_path / "rows.npy", headroom) == "done under the cap"
    finally:
        for file in tmp_path.iterdir():
            file.unlink()
