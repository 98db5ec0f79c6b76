"""Every public call beside its fastest peer, on random shapes: `python -m bench.sweep [seed] [cases] [job]`."""

import math
import sys
import warnings

import numpy as np
import pandas as pd
from sklearn import cluster, metrics, neighbors
from sklearnex import cluster as intelex_cluster
from sklearnex import neighbors as intelex_neighbors

import fastknn as fk

from . import contests as run
from .datasets import blobs, gaussian, uniform
from .timing import HEADER, Match, summary

_MOST_VALUES, _MOST_WORK = 4e7, 6e9  # Keeps the slowest peer to seconds.


class Draw:
    """One case's random choices, and the words that describe them."""

    def __init__(self, seed):
        self.random, self.words = np.random.default_rng(seed), []

    def size(self, name, low, high):
        value = round(math.exp(self.random.uniform(math.log(low), math.log(max(high, low)))))
        self.words.append(f"{name}={value}")
        return value

    def one_of(self, *options):
        option = options[self.random.integers(len(options))]
        self.words.append(str(option))
        return option

    def rows(
        self, queries=0, pair_cost=8, most=5e6, dtypes=("float32", "float32", "float64", "float64", "uint8", "int32")
    ):
        """Return data and up to `queries` queries, held in one of the ways that people hold them."""
        width = self.size("d", 1, 4096)
        count = self.size("n", 10, min(most, _MOST_VALUES / width))
        most_queries = min(queries, _MOST_VALUES / width, _MOST_WORK / count / (width + pair_cost))
        total = count + (self.size("m", 1, most_queries) if queries else 0)
        kind, dtype = self.one_of("normal", "uniform", "blobs"), self.one_of(*dtypes)
        values = (
            blobs(total, width, 20) / 4
            if kind == "blobs"
            else (gaussian if kind == "normal" else uniform)(total, width)
        )
        values = (values if dtype[0] == "f" else np.clip(128 + 30 * values, 0, 255)).astype(dtype)
        hold = {"C": np.array, "Fortran": np.asfortranarray, "frame": pd.DataFrame}[
            self.one_of("C", "C", "Fortran", "frame")
        ]
        return hold(values[:count]), hold(values[count:])

    def k(self, rows, queries=1, most=300):
        return self.size("k", 1, min(most, len(rows) // 2, 5e6 / queries))

    def labels(self, count):
        codes = self.random.integers(self.one_of(2, 10, 1000), size=count)
        return codes if self.one_of("numbers", "strings") == "numbers" else np.char.add("class ", codes.astype(str))


def _same(expected):
    return lambda result: np.testing.assert_allclose(np.asarray(result, float), expected, rtol=1e-3, atol=1e-3)


def knn(draw):
    data, queries = draw.rows(1e6)
    metric = draw.one_of("euclidean", "euclidean", "euclidean", "cosine", "inner_product", "manhattan", "chebyshev")
    return run.search(data, queries, draw.k(data, len(queries)), metric)


def self_query(draw):
    data = draw.rows(most=12_000)[0]
    return run.search(data, None, draw.k(data, len(data), 50))


def index_query(draw):
    data, queries = map(np.ascontiguousarray, draw.rows(1e3, dtypes=("float32",)))
    return run.built_index(data, queries, draw.k(data, most=100))


def radius(draw):
    data, queries = map(np.asarray, draw.rows(1e5, dtypes=("float32", "float64")))
    return run.radius(data, queries, draw.k(data, 4 * len(queries), 100))


def classify(draw):
    data, queries = draw.rows(3e5)
    return run.classify(data, draw.labels(len(data)), queries, draw.k(data, len(queries), 30))


def neighbour_estimator(draw):
    data, queries = draw.rows(1e5, dtypes=("float32", "float64"))
    k, method = draw.k(data, len(queries), 30), draw.one_of("predict", "predict_proba", "regress", "kneighbors_graph")
    name = "KNeighborsRegressor" if method == "regress" else "KNeighborsClassifier"
    y = draw.random.random(len(data)) if method == "regress" else draw.labels(len(data))

    def with_module(module, **options):
        return lambda: getattr(getattr(module, name)(k, **options).fit(data, y), method.replace("regress", "predict"))(
            queries
        )

    def check(result):
        assert result.shape[0] == len(queries)

    peers = {"scikit-learn": with_module(neighbors, n_jobs=-1), "intelex": with_module(intelex_neighbors, n_jobs=-1)}
    return run.Contest(with_module(fk), peers, check)


def argmin(draw):
    data, queries = draw.rows(1e6, most=1e4)
    contest = run.search(data, queries, 1)
    contest.ours = lambda: (fk.pairwise_distances_argmin_min(queries, data)[1][:, None],)
    return contest


def matrix(draw):
    left, right = draw.rows(1e5, pair_cost=200, most=1e6)
    return run.matrix(left, right, draw.one_of("euclidean", "euclidean", "cosine", "manhattan"))


def scipy_matrix(draw):
    left, right = draw.rows(1e4, pair_cost=2000, most=1500)
    metric = draw.one_of("euclidean", "sqeuclidean", "cityblock", "chebyshev", "hamming", "canberra")
    return run.against_scipy(left, None if draw.one_of("cdist", "pdist") == "pdist" else right, metric)


def rbf_kernel(draw):
    left, right = draw.rows(1e4, pair_cost=300, most=1e5, dtypes=("float32", "float64"))
    peer = lambda: metrics.pairwise.rbf_kernel(left, right)  # noqa: E731
    return run.Contest(lambda: fk.rbf_kernel(left, right), {"scikit-learn": peer}, _same(peer()))


def topk(draw):
    length = draw.size("n", 10, 5e6)
    values = gaussian(draw.size("rows", 1, 2e7 / length), length) * 1000
    return run.smallest(
        values.astype(draw.one_of("float32", "float64", "int32", "int16")), draw.k(values[0], most=1000)
    )


def kmeans(draw):
    data = draw.rows(most=1e6)[0]
    clusters = draw.size("k", 2, min(1000, len(data) // 4, _MOST_WORK / 20 / len(data) / (data.shape[1] + 8)))
    return run.lloyd(data, clusters) if draw.one_of("steps", "fit") == "steps" else run.whole_fit(data, clusters)


def cluster_estimator(draw):
    data, queries = draw.rows(1e6, most=2000, dtypes=("float32", "float64"))
    clusters, method = draw.k(data, len(queries) / 5, 200), draw.one_of("predict", "transform", "score")
    start = np.asarray(data)[:clusters]
    modules = {"ours": fk, "scikit-learn": cluster, "intelex": intelex_cluster}
    fits = {name: module.KMeans(clusters, init=start, max_iter=1).fit(data) for name, module in modules.items()}
    calls = {name: lambda fit=fit: getattr(fit, method)(queries) for name, fit in fits.items()}

    def check(result):
        assert np.shape(result) == np.shape(calls["scikit-learn"]())

    return run.Contest(calls.pop("ours"), calls, check)


def seeding(draw):
    data = draw.rows(most=3e5, dtypes=("float64",))[0]
    clusters = draw.size("k", 2, min(500, len(data) // 2, _MOST_WORK / 20 / len(data) / (data.shape[1] + 8)))
    peer = lambda: cluster.kmeans_plusplus(np.asarray(data), clusters, random_state=0)[1]  # noqa: E731

    def check(result):
        assert result[0] == peer()[0] and len(set(result)) == clusters

    return run.Contest(lambda: fk.kmeans_plusplus(data, clusters, random_state=0)[1], {"scikit-learn": peer}, check)


def silhouette(draw):
    data = draw.rows(most=5_000, dtypes=("float64",))[0]
    return run.silhouette(data, np.arange(len(data)) % (1 + draw.k(data)))


JOBS = [knn, knn, knn, self_query, index_query, radius, classify, neighbour_estimator, argmin, matrix, scipy_matrix]
JOBS += [rbf_kernel, topk, kmeans, kmeans, cluster_estimator, seeding, silhouette]


def main(seed="0", count="90", only=""):
    run.PEERS_CONVERT = True
    jobs, outcomes = [job for job in JOBS if job.__name__ in only.split(",") or not only], {}
    for number in range(int(count)):
        draw, job = Draw([int(seed), number]), jobs[number % len(jobs)]
        match = Match(job(draw), pause=0.03)
        for _ in range(2):
            match.others_turns()
            match.our_turn()
        outcomes[f"{job.__name__} {' '.join(draw.words)}"] = match.outcome()
    print(
        HEADER,
        *(outcomes[name].row(name) for name in sorted(outcomes, key=lambda name: outcomes[name].ratio)),
        sep="\n",
    )
    quick = [outcome for outcome in outcomes.values() if outcome.times[outcome.peer] < 20e-6]
    others = [outcome for outcome in outcomes.values() if outcome not in quick]
    close = sum(outcome.seconds < outcome.times[outcome.peer] + 10e-6 for outcome in quick)
    twice, slower = sum(outcome.ratio >= 2 for outcome in others), sum(outcome.ratio < 1 for outcome in others)
    print(f"\n{summary(others)} {twice} are at 2x or more, and {slower} are slower than their peer.")
    print(f"In {len(quick)} more the peer takes under 20 µs; {close} of those are within 10 µs of it.")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
