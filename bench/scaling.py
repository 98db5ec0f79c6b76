"""Time and efficiency of large jobs at 1, 2, 4, 8 and 16 threads: `python -m bench.scaling [words]`."""

import os
import sys
from pathlib import Path

import numpy as np

import fastknn as fk
from fastknn._runtime import cpu

from .datasets import blobs, gaussian, split, uniform
from .timing import ROUNDS, turn

THREADS = (1, 2, 4, 8, 16)


def _search(rows, queries, k=10, metric="euclidean"):
    data, asked = split(rows, queries)
    return lambda: fk.knn(data, asked, k, metric)


def _lloyd(rows, clusters):
    return lambda: fk.kmeans(rows, clusters, rows[:clusters], max_iter=10, tol=0)


def _self_search(rows):
    return lambda: fk.knn(rows, k=10)


def _matrix(rows):
    out = np.zeros((len(rows) // 2,) * 2, rows.dtype)
    return lambda: fk.pairwise_distances(*split(rows, len(out)), out=out)


JOBS = {
    "search 500k x 128, 10k queries": lambda: _search(gaussian(510_000, 128), 10_000),
    "search 100k x 768, 10k queries": lambda: _search(gaussian(110_000, 768), 10_000),
    "manhattan 100k x 128, 5k queries": lambda: _search(gaussian(105_000, 128), 5_000, metric="manhattan"),
    "self-search 100k x 128": lambda: _self_search(gaussian(100_000, 128)),
    "tree 1M x 8, 200k queries": lambda: _search(uniform(1_200_000, 8), 200_000),
    "matrix 10k x 10k x 768": lambda: _matrix(gaussian(20_000, 768)),
    "10 Lloyd steps, 500k x 128, 1,000 clusters": lambda: _lloyd(blobs(500_000, 128, 1_000, 12), 1_000),
}


def _physical_cores():
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    return len({Path(siblings.format(number)).read_text() for number in os.sched_getaffinity(0)})


def main(words):
    cores = _physical_cores()
    print(f"{cpu.NAME}, {len(os.sched_getaffinity(0))} threads on {cores} cores\n")
    print(f"| job | {' | '.join(map(str, THREADS))} |\n| --- |{' ---: |' * len(THREADS)}")
    for name, build in JOBS.items():
        if words and not any(word in name for word in words):
            continue
        job, times = build(), dict.fromkeys(THREADS, np.inf)
        job()
        for _ in range(ROUNDS):
            for threads in THREADS:
                fk.set_num_threads(threads)
                times[threads] = min(times[threads], turn(job))
        cells = (f"{1e3 * taken:.0f} ({times[1] / taken / min(n, cores):.0%})" for n, taken in times.items())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
