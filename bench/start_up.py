"""Seconds from start-up to a first answer, with an empty cache and a warm one: `python -m bench.start_up`."""

import os
import subprocess
import sys
import tempfile
import time

_SET_UP = "import numpy as np, fastknn as fk; X = np.random.default_rng(0).normal(size=(20_000, 64)).astype('f4'); "
CALLS = [
    "fk.knn(X, X[:1000], 10)",
    "fk.knn(X[:, :3], None, 10)",
    "fk.knn(X, None, 10, 'cosine')",
    "fk.pairwise_distances(X[:2000])",
    "fk.topk(X, 5)",
    "fk.kmeans(X, 100, random_state=0)",
    "fk.kmeans(X[:5000], 20, random_state=0, refine=True)",
    "fk.warmup()",
]


def seconds(call, cache):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", _SET_UP + call], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
    return time.perf_counter() - start


def main():
    print("| call | empty cache, s | warm cache, s |\n| --- | ---: | ---: |")
    for call in CALLS:
        with tempfile.TemporaryDirectory() as cache:
            print(f"| `{call}` | {seconds(call, cache):.1f} | {seconds(call, cache):.1f} |", flush=True)


if __name__ == "__main__":
    main()
