"""Print how fastknn.dask, on two single-threaded workers, compares with the local call and with dask-ml.

python bench/dask_ratios.py [search | kmeans]
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import fastknn as fk
import fastknn.dask as fkd

WORKERS = 2


def race(contenders: dict[str, Callable[[], Any]], repeats: int) -> tuple[list[float], list[Any]]:
    """Run the contenders in turn, and return each one's best time and its answer."""
    times, answers = dict.fromkeys(contenders, np.inf), {}
    for _ in range(repeats):
        for name, call in contenders.items():
            start = time.perf_counter()
            answers[name] = call()
            times[name] = min(times[name], time.perf_counter() - start)
    for name, seconds in times.items():
        print(f"  {name:<24}{seconds:7.2f} s")
    return list(times.values()), list(answers.values())


def gaussian(rows: int, width: int, chunks: int, seed: int) -> da.Array:
    shape = {"size": (rows, width), "chunks": (-(-rows // chunks), width)}
    array = da.random.default_rng(seed).standard_normal(dtype=np.float32, **shape).persist()
    wait(array)
    return array


def search(options: argparse.Namespace) -> None:
    X, queries = gaussian(1_000_000, 128, 4, seed=0), gaussian(options.queries, 128, 2, seed=1)
    local_X, local_queries = dask.compute(X, queries)
    print(f"10 nearest of {len(X):,} x 128 float32 rows, for {len(queries):,} queries")
    fk.knn(local_X, local_queries[:500], 10)  # Loads the kernels, here and on the workers.
    dask.compute(fkd.knn(X, queries[:500], 10))
    contenders = {
        "fastknn, 2 threads": lambda: fk.knn(local_X, local_queries, 10),
        "fastknn.dask": lambda: dask.compute(*fkd.knn(X, queries, 10)),
    }
    (local, spread), answers = race(contenders, options.repeats)
    np.testing.assert_array_equal(*answers)
    print(f"  fastknn.dask takes {spread / local:.2f}x the local time")


def kmeans(options: argparse.Namespace) -> None:
    from dask_ml.cluster import KMeans

    X, clusters = gaussian(1_000_000, 32, 4, seed=0), 100
    start = X[:clusters].compute()
    print(f"{options.steps} Lloyd steps on {len(X):,} x 32 float32 rows, from the same {clusters} centres")

    def contenders(steps: int) -> dict[str, Callable[[], Any]]:
        return {
            "fastknn.dask": lambda: fkd.kmeans(X, clusters, start, max_iter=steps, tol=0).centers,
            "dask-ml": lambda: KMeans(clusters, init=start, max_iter=steps, tol=0).fit(X).cluster_centers_,
        }

    for warm_up in contenders(1).values():
        warm_up()
    (ours, theirs), answers = race(contenders(options.steps), options.repeats)
    np.testing.assert_allclose(answers[0], answers[1], atol=0.05)  # dask-ml's float32 distances move a few rows.
    print(f"  fastknn.dask is {theirs / ours:.2f}x as fast as dask-ml")


def main() -> None:
    cases = {"search": search, "kmeans": kmeans}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", choices=cases, help="by default, both")
    parser.add_argument("--queries", type=int, default=60_000, help="enough for the local search to take 10 s")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    fk.set_num_threads(WORKERS)
    shape = {"n_workers": WORKERS, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**shape) as cluster, Client(cluster):
        for name in [options.case] if options.case else cases:
            cases[name](options)


if __name__ == "__main__":
    main()
