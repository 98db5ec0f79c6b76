"""Threads, processes, the kernel cache, Ctrl-C and progress bars."""

import gc
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from support import Plan, R, assert_same, output_of, run_python, start_python

import fastknn as fk
from fastknn._runtime import threads

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX signals")
X = R(0).random((3000, 12), "f4")

# The cheapest kernel to compile. It prints how many kernels had to be.
ONE_KERNEL = """
    from numba.core import event
    with event.install_recorder("numba:compile") as recorded:
        try:
            fk.Index([[np.nan]])
        except ValueError as error:
            assert "NaN in row 0" in str(error)
            print("compiled" if recorded.buffer else "loaded")
"""


def test_import_compiles_nothing_and_leaves_the_extras_alone(tmp_path):
    program = """
        from fastknn._runtime.compiler import _kernels
        assert _kernels
        print([name for name, kernel in _kernels.items() if kernel.address])
        print([name for name in ("sklearn", "pandas", "matplotlib", "dask", "tqdm") if name in sys.modules])
    """
    assert run_python(program, NUMBA_CACHE_DIR=tmp_path).split() == ["[]", "[]"]
    assert not list(tmp_path.iterdir())


def test_a_second_process_loads_kernels_and_a_corrupt_one_is_compiled_again(tmp_path):
    assert run_python(ONE_KERNEL, NUMBA_CACHE_DIR=tmp_path) == "compiled"
    for file in filter(Path.is_file, tmp_path.rglob("*")):
        file.write_bytes(file.read_bytes()[:-9] + bytes(9))
    assert [run_python(ONE_KERNEL, NUMBA_CACHE_DIR=tmp_path) for _ in range(2)] == ["compiled", "loaded"]


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()  # Unlike permissions, a file in the way stops root too.
    assert run_python(ONE_KERNEL, NUMBA_CACHE_DIR=tmp_path / "file" / "cache") == "compiled"


@pytest.mark.stress
def test_eight_processes_share_one_empty_cache(tmp_path):
    program = """
        from numba.core import event
        X = np.random.default_rng(0).random((3000, 12), "f4")
        with event.install_recorder("numba:compile") as recorded:
            print(fk.knn(X)[1].sum(), bool(recorded.buffer))
    """
    processes = [start_python(program, NUMBA_CACHE_DIR=tmp_path) for _ in range(8)]
    assert [output_of(process).split()[0] for process in processes] == [str(fk.knn(X)[1].sum())] * 8
    assert run_python(program, NUMBA_CACHE_DIR=tmp_path) == f"{fk.knn(X)[1].sum()} False"


@pytest.mark.parametrize("algorithm", ["brute", "tree"])
def test_sixteen_threads_that_ask_one_row_at_a_time(algorithm):
    index = fk.Index(X, algorithm=algorithm)
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(index.query, X[:1000]))
    assert_same(map(np.vstack, zip(*answers, strict=True)), fk.knn(X, X[:1000]))


@pytest.mark.parametrize("algorithm", ["brute", "tree"])
def test_sixteen_threads_on_one_new_index(algorithm):
    index, together = fk.Index(X, algorithm=algorithm), threading.Barrier(16)

    def query(k):
        together.wait()
        return index.query(X[:300], k)

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(query, range(1, 17)))
    distances, indices = fk.knn(X, X[:300], 16)
    for k, found in enumerate(answers, 1):
        assert_same(found, (distances[:, :k], indices[:, :k]))


@posix_only
def test_a_forked_child_searches_on_threads_of_its_own():
    program = """
        import signal, threading
        fk.set_num_threads(3)
        X = np.random.default_rng(0).random((3000, 12), "f4")
        expected = fk.knn(X)[1]
        if not os.fork():
            signal.alarm(300)
            os._exit(0 if (fk.knn(X)[1] == expected).all() and threading.active_count() > 1 else 1)
        print(os.wait()[1], (fk.knn(X)[1] == expected).all())
    """
    assert run_python(program) == "0 True"


@posix_only
def test_a_fork_during_a_compile(tmp_path):
    program = """
        import signal, threading
        from numba.core import event

        class Listener(event.Listener):
            on_start = on_end = lambda self, event: compiling.set()

        compiling = threading.Event()
        event.register("numba:compile", Listener())
        threading.Thread(target=fk.Index, args=([[1.0]],)).start()
        compiling.wait()
        if not os.fork():
            signal.alarm(300)
            os._exit(len(fk.Index(np.float32([[1.0]]))) - 1)
        print(os.wait()[1])
    """
    assert run_python(program, NUMBA_CACHE_DIR=tmp_path) == "0"


def test_k_means_from_many_threads_at_once():
    def fit(seed):
        return fk.kmeans(X, 20, random_state=seed % 2)

    with ThreadPoolExecutor(8) as pool:
        fits = list(pool.map(fit, range(8)))
    for seed, found in enumerate(fits):
        assert_same(found, fit(seed))


def test_a_task_among_others_starts_no_threads_of_its_own():
    allowed = []
    with threads.limit_threads(3):
        threads.run(lambda _: allowed.append(fk.get_num_threads()), range(4), 3)
        threads.run(lambda _: allowed.append(fk.get_num_threads()), range(1), 3)
    assert allowed == [1, 1, 1, 1, 3]


def test_joblib_workers():
    index, batches = fk.Index(X), np.split(X[:200], 2)
    expected = [index.query(batch) for batch in batches]
    answers = joblib.Parallel(2, max_nbytes=1000)(joblib.delayed(index.query)(batch) for batch in batches)
    for found, wanted in zip(answers, expected, strict=True):
        assert_same(found, wanted)


@posix_only
def test_ctrl_c_ends_a_long_call_and_the_next_one_works():
    """Each call would take many minutes, so only its being interrupted lets the child finish."""
    program = """
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).random((3_000_000, 12), "f4")
        for call in (
            lambda X: fk.knn(X, algorithm="brute")[1],
            lambda X: fk.kmeans(X, 50, random_state=0, n_init=len(X) // 2000).labels,
            lambda X: fk.silhouette_samples(X, np.arange(len(X)) % 2),
        ):
            expected = call(X[:3000])
            threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                call(X)
            except KeyboardInterrupt:
                print((call(X[:3000]) == expected).all())
    """
    assert run_python(program).split() == ["True"] * 3


CALLS_WITH_PROGRESS = {
    "knn": lambda **options: fk.knn(X, **options),
    "duplicates": lambda **options: fk.knn(np.repeat(X[:3], 1000, axis=0), **options),
    "mask": lambda **options: fk.Index(X).query(X[:99], 3, np.arange(3000) < 20, **options),
    "radius": lambda **options: fk.Index(X).query_radius(X[:99], 0.5, flat=True, **options),
    "cdist": lambda **options: [fk.cdist(X[:99], X, **options)],
    "pdist": lambda **options: [fk.pdist(X[:999], **options)],
    "function": lambda **options: [fk.pdist(X[:9], lambda u, v: 1.0, **options)],
    "silhouette": lambda **options: [fk.silhouette_samples(X[:999], X[:999, 0] > 0.5, **options)],
}


@pytest.mark.parametrize("path", ["exact", "scan", "tree"])
@pytest.mark.parametrize("call", CALLS_WITH_PROGRESS)
def test_a_progress_bar_ends_full_and_changes_nothing(capsys, call, path):
    with Plan(path, steps_down=True, threads=2).forced():
        expected = CALLS_WITH_PROGRESS[call]()
        assert capsys.readouterr() == ("", "")
        assert_same(CALLS_WITH_PROGRESS[call](progress=True), expected)
    assert "100%" in capsys.readouterr().err.split("\r")[-1]


def test_kmeans_progress_shows_the_inertia(capsys):
    fit = fk.kmeans(X, 5, random_state=0, progress=True)
    assert f"inertia={fit.inertia:.8g}" in capsys.readouterr().err
    assert_same(fit, fk.kmeans(X, 5, random_state=0))


def test_the_environment_sets_only_the_default_number_of_threads():
    program = "before = fk.get_num_threads(); fk.set_num_threads(40); print(before, fk.get_num_threads())"
    assert run_python(program, NUMBA_NUM_THREADS=None, OMP_NUM_THREADS="3,1") == "3 40"


@pytest.mark.parametrize(("count", "error"), [(0, ValueError), (1.5, TypeError)])
def test_a_bad_number_of_threads(count, error):
    with pytest.raises(error):
        fk.set_num_threads(count)


@pytest.mark.stress
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_does_not_grow_over_100_000_calls():
    def resident_after(rounds):
        for _ in range(rounds):
            index.query(X[0], 3)
            index.query_radius(X[0], 0.5)
            index.remove(index.add(X[1]))
            fk.knn(X[:50], X[:3])
            fk.cdist(X[:9], X[:9])
            fk.topk(X[0], 2)
            fk.kmeans(X[:30], 2, X[:2])
            fk.knn_classify(X[:9], np.arange(9), X[0])
            with Plan(threads=2).forced():
                fk.knn(X[:100], X[:20])
        gc.collect()
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    index = fk.Index(X)
    settled = resident_after(1000)
    assert resident_after(10_000) - settled < 2**20


@pytest.mark.stress
def test_after_warmup_no_call_compiles(tmp_path):
    script = """if True:
        import numpy as np, fastknn as fk
        from fastknn._runtime.compiler import Kernel
        fk.warmup()
        del Kernel._compile
        for dtype, width in [("f4", 3), ("f4", 200), ("f8", 3), ("f8", 40)]:
            X = np.random.default_rng(0).normal(size=(20_000, width)).astype(dtype)
            for metric in "euclidean", "sqeuclidean", "cosine", "manhattan", "chebyshev", "inner_product":
                for queries in X[:1], X[:5].astype("f8"), X[:900]:
                    fk.knn(X, queries, 5, metric), fk.pairwise_distances(queries, X[:700], metric)
                fk.pairwise_distances(X[:500], metric=metric), fk.Index(X, metric).query_radius(X[:99], 0.0)
            fk.knn(X, k=3), fk.knn(X[:9], X, 1), fk.topk(X, 2), fk.topk(X.T, 50)
            for metric in "euclidean", "cosine":
                fk.kmeans(X[:5000], 200, metric=metric, max_iter=3), fk.choose_n_clusters(X[:99], [2], metric=metric)
        print("done")
    """
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "done\n"
