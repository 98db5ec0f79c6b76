"""Each kind of job: fastknn's call, the peers' calls for the same answer, and how to check that it is the same.

Only peers that could win at a shape are run. They get their input already in the dtype and layout that they need,
unless `PEERS_CONVERT`: then every contender starts from the same object, as its user would.
"""

import functools
import heapq
import math
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import find_spec

import numpy as np
from pykdtree.kdtree import KDTree as PyKDTree
from scipy import linalg
from scipy.spatial import KDTree, distance
from sklearn import cluster, metrics, neighbors
from sklearn.model_selection import GridSearchCV
from sklearnex import cluster as intelex_cluster
from sklearnex import neighbors as intelex_neighbors

import fastknn as fk

# scikit-learn lists the loaded BLAS libraries once, on first use. If faiss's is among them it stops holding its own to
# one thread in parallel loops, and takes several times as long.
cluster.KMeans(1).fit([[0.0]])
import faiss  # noqa: E402

PEERS_CONVERT = False
_FAISS_METRICS = {"euclidean": faiss.METRIC_L2, "manhattan": faiss.METRIC_L1, "chebyshev": faiss.METRIC_Linf}
_FAISS_METRICS |= {"inner_product": faiss.METRIC_INNER_PRODUCT, "cosine": faiss.METRIC_INNER_PRODUCT}
_ORDERS = {"euclidean": 2, "manhattan": 1, "chebyshev": math.inf}


@dataclass
class Contest:
    ours: Callable
    peers: dict[str, Callable]
    check: Callable  # Takes our result, and may return a remark.
    beside: dict[str, Callable] = field(default_factory=dict)  # Timed and shown, but not peers.


def _single(array):
    return np.ascontiguousarray(array, np.float32)


def _floats(array):
    return array if PEERS_CONVERT or np.asarray(array).dtype in (np.float32, np.float64) else _single(array)


def _converted(convert, *arrays):
    """Return what gives a peer its arrays."""
    arrays_for_peer = lambda: [convert(array) for array in arrays]  # noqa: E731
    if not PEERS_CONVERT:
        arrays_for_peer = functools.cache(arrays_for_peer)
        arrays_for_peer()
    return arrays_for_peer


def _naive(queries, data, metric, **parameters):
    queries, data = np.asarray(queries, np.float64), np.asarray(data, np.float64)
    if metric == "inner_product":
        return -queries @ data.T
    if metric == "haversine":
        return metrics.pairwise.haversine_distances(queries, data)
    return distance.cdist(queries, data, "cityblock" if metric == "manhattan" else metric, **parameters)


def _check_neighbours(data, queries, k, metric):
    def check(result):
        asked = np.asarray(data if queries is None else queries)[:4]
        expected = np.sort(_naive(asked, data, metric), axis=1)[:, queries is None :][:, :k]
        np.testing.assert_allclose(result[0][:4], expected, rtol=1e-9, atol=1e-12)

    return check


def _faiss_search(data, queries, k, metric):
    if metric == "cosine":
        data, queries = data.copy(), queries.copy()
        faiss.normalize_L2(data)
        faiss.normalize_L2(queries)
    return faiss.knn(queries, data, k, _FAISS_METRICS[metric])


def _tree_search(data, queries, k):
    return PyKDTree(data).query(queries, k)


def search(data, queries, k, metric="euclidean"):
    X, Q, wanted = _floats(data), _floats(data if queries is None else queries), k + (queries is None)
    (rows, width), peers = X.shape, {}
    arrays, singles = _converted(np.ascontiguousarray, X, Q), _converted(_single, X, Q)

    def fitted(module, algorithm):
        return lambda: (
            module.NearestNeighbors(algorithm=algorithm, metric=metric, n_jobs=-1).fit(X).kneighbors(Q, wanted)
        )

    if metric == "haversine":
        peers["scikit-learn tree"] = fitted(neighbors, "ball_tree")
    elif width > 8 or rows * len(Q) < 2e9:
        if metric in _FAISS_METRICS:
            peers["faiss"] = lambda: _faiss_search(*singles(), wanted, metric)
        if metric != "inner_product":
            peers["scikit-learn"] = fitted(neighbors, "brute")
        if metric in (*_ORDERS, "cosine"):
            peers["intelex"] = fitted(intelex_neighbors, "brute")
    if width <= 10 and metric in _ORDERS:
        peers["SciPy"] = lambda: KDTree(X, balanced_tree=False).query(Q, wanted, p=_ORDERS[metric], workers=-1)
        if metric == "euclidean":
            peers["pykdtree"] = lambda: _tree_search(*arrays(), wanted)
    return Contest(lambda: fk.knn(data, queries, k, metric), peers, _check_neighbours(data, queries, k, metric))


def planner(data, queries, k):
    """The peers are fastknn's own paths, forced."""
    peers = {name: functools.partial(fk.knn, data, queries, k, algorithm=name) for name in ("brute", "tree")}
    return Contest(lambda: fk.knn(data, queries, k), peers, _check_neighbours(data, queries, k, "euclidean"))


def built_index(data, queries, k):
    ours, flat, single = fk.Index(data), faiss.IndexFlatL2(data.shape[1]), _single(queries)
    flat.add(_single(data))
    peers = {"faiss": lambda: flat.search(single, k)}
    if data.shape[1] <= 10:
        tree = PyKDTree(data)
        peers["pykdtree"] = lambda: tree.query(queries, k)
    return Contest(lambda: ours.query(queries, k), peers, _check_neighbours(data, queries, k, "euclidean"))


def radius(data, queries, typical):
    """The radius is the median distance to neighbour number `typical`."""
    reach = float(np.median(fk.knn(data, queries[:200], typical)[0][:, -1])) * (1 + 1e-7)
    X, Q, singles = _floats(data), _floats(queries), _converted(_single, data, queries)

    def with_faiss():
        flat = faiss.IndexFlatL2(X.shape[1])
        rows, asked = singles()
        flat.add(rows)
        return flat.range_search(asked, reach**2)

    def check(result):
        assert [len(found) for found in result[1][:4]] == (_naive(queries[:4], data, "euclidean") <= reach).sum(
            1
        ).tolist()

    peers = {"scikit-learn": lambda: neighbors.NearestNeighbors(n_jobs=-1).fit(X).radius_neighbors(Q, reach)}
    if X.shape[1] <= 10:
        peers["SciPy"] = lambda: KDTree(X, balanced_tree=False).query_ball_point(Q, reach, workers=-1)
    else:
        peers["faiss"] = with_faiss
    return Contest(lambda: fk.Index(data).query_radius(queries, reach), peers, check)


def classify(data, labels, queries, k, truth=None):
    X, Q, singles = _floats(data), _floats(queries), _converted(_single, data, queries)

    def with_faiss():
        return [
            Counter(row).most_common(1)[0][0] for row in labels[_faiss_search(*singles(), k, "euclidean")[1]].tolist()
        ]

    def check(result):
        votes = labels[np.argsort(_naive(np.asarray(queries)[:4], data, "euclidean"), kind="stable")[:, :k]]
        assert result[:4].tolist() == [max(sorted(row), key=row.count) for row in votes.tolist()]
        return None if truth is None else f"{np.mean(result == truth):.2%} right"

    peers = {
        name: lambda module=module: module.KNeighborsClassifier(k, n_jobs=-1).fit(X, labels).predict(Q)
        for name, module in {"scikit-learn": neighbors, "intelex": intelex_neighbors}.items()
    }
    if X.shape[1] > 8 or len(X) * len(Q) < 2e9:
        peers["faiss"] = with_faiss
    return Contest(lambda: fk.knn_classify(data, labels, queries, k), peers, check)


def numpy_loop(data, queries, k):
    peers = {"NumPy loop": lambda: [np.argpartition(np.sum((data - q) ** 2, axis=1), k)[:k] for q in queries]}
    return Contest(lambda: fk.knn(data, queries, k), peers, _check_neighbours(data, queries, k, "euclidean"))


def python_loop(data, labels, queries, k):
    rows, names, asked = data.tolist(), labels.tolist(), queries.tolist()

    def vote(query):
        nearest = heapq.nsmallest(k, ((math.dist(query, row), at) for at, row in enumerate(rows)))
        return Counter(names[at] for _, at in nearest).most_common(1)[0][0]

    check = classify(data, labels, queries, k).check
    return Contest(
        lambda: fk.knn_classify(rows, names, asked, k), {"Python loop": lambda: list(map(vote, asked))}, check
    )


def matrix(left, right, metric="euclidean"):
    other = left if right is None else right
    X, Y, singles = _floats(left), None if right is None else _floats(right), _converted(_single, left, other)
    dtype = np.float32 if np.asarray(left).dtype == np.float32 else np.float64
    peers = {"scikit-learn": lambda: metrics.pairwise_distances(X, Y, metric)}
    if len(left) * other.size < 2e9:
        peers["SciPy"] = lambda: distance.cdist(left, other, "cityblock" if metric == "manhattan" else metric)
    if dtype == np.float32 and metric in _ORDERS:

        def with_faiss():
            found = faiss.pairwise_distances(*singles(), _FAISS_METRICS[metric])
            return np.sqrt(np.maximum(found, 0, out=found), out=found) if metric == "euclidean" else found

        peers["faiss"] = with_faiss

    def check(result):
        expected = _naive(np.asarray(left)[-4:], other, metric)
        np.testing.assert_allclose(result[-4:], expected, rtol=1e-5, atol=1e-5 * (metric not in _ORDERS))

    # SciPy's BLAS, since NumPy's takes AVX2 kernels on some CPUs with AVX-512 and would flatter fastknn.
    factors = np.asfortranarray(other, dtype), np.array(left, dtype, order="C").T
    multiply = linalg.get_blas_funcs("gemm", factors)
    beside = {"product": lambda: multiply(1, *factors), "fill": lambda: np.full((len(left), len(other)), 1, dtype)}
    return Contest(lambda: fk.pairwise_distances(left, right, metric), peers, check, beside)


def against_scipy(left, right, metric, **parameters):
    """`cdist`, or `pdist` without `right`."""
    name, arrays = ("pdist", (left,)) if right is None else ("cdist", (left, right))

    def check(result):
        expected = _naive(np.asarray(left)[:1], np.asarray(arrays[-1])[right is None :], metric, **parameters)[0]
        np.testing.assert_allclose(result.ravel()[: len(expected)], expected, rtol=1e-9, atol=1e-9)

    peers = {"SciPy": lambda: getattr(distance, name)(*arrays, metric, **parameters)}
    return Contest(lambda: getattr(fk, name)(*arrays, metric, **parameters), peers, check)


def smallest(values, k):
    peers = {"argpartition": lambda: np.argpartition(values, k - 1, axis=-1)[..., :k]}
    if values.dtype == np.float32:
        peers["faiss"] = lambda: faiss.kmin(np.atleast_2d(values), k)

    def check(result):
        np.testing.assert_array_equal(np.atleast_2d(result[0])[:2], np.sort(np.atleast_2d(values)[:2])[:, :k])

    return Contest(lambda: fk.topk(values, k, largest=False), peers, check)


def _check_clustering(data):
    def check(result):
        expected = _naive(np.asarray(data)[:100], result.centers, "sqeuclidean")
        np.testing.assert_allclose(expected[np.arange(len(expected)), result.labels[:100]], expected.min(1), rtol=1e-12)
        return f"{result.n_iter} steps, inertia {result.inertia:.5g}"

    return check


def lloyd(data, clusters, steps=20):
    """Every contender takes the same steps from the same centres: fewer than `steps` if Lloyd converges first."""
    X, singles = _floats(data), _converted(_single, data)
    start = 1.0 * np.asarray(X)[np.random.default_rng(0).choice(len(X), clusters, replace=False)]
    steps = fk.kmeans(data, clusters, start, max_iter=steps, tol=0).n_iter

    def with_faiss():
        options = {"niter": steps, "max_points_per_centroid": len(X), "min_points_per_centroid": 1}
        model, (single,) = faiss.Kmeans(X.shape[1], clusters, **options), singles()
        model.train(single, init_centroids=_single(start))
        return model.assign(single)

    peers = {
        name: lambda module=module: module.KMeans(clusters, init=start, n_init=1, max_iter=steps, tol=0).fit(X)
        for name, module in {"scikit-learn": cluster, "intelex": intelex_cluster}.items()
    }
    ours = lambda: fk.kmeans(data, clusters, start, max_iter=steps, tol=0)  # noqa: E731
    return Contest(ours, peers | {"faiss": with_faiss}, _check_clustering(data))


def lloyd_beside_approximate(data, clusters):
    if not find_spec("superkmeans"):
        return lloyd(data, clusters)
    from superkmeans import SuperKMeans

    contest, single = lloyd(data, clusters), _single(data)
    exact_check, steps = contest.check, contest.ours().n_iter

    def approximate():
        options = {"iters": steps, "sampling_fraction": 1.0, "early_termination": False, "hierarchical": False}
        return SuperKMeans(clusters, single.shape[1], max_points_per_cluster=len(single), **options).train(single)

    def check(result):
        inertia = fk.knn(approximate(), single, 1, "sqeuclidean")[0].sum()
        return f"{exact_check(result)}; SuperKMeans, from its own start, {inertia:.5g}"

    contest.check, contest.beside = check, {"SuperKMeans": approximate}
    return contest


def whole_fit(data, clusters):
    X = _floats(data)
    peers = {
        name: lambda module=module: module.KMeans(clusters, random_state=0).fit(X)
        for name, module in {"scikit-learn": cluster, "intelex": intelex_cluster}.items()
    }
    return Contest(lambda: fk.kmeans(data, clusters, random_state=0), peers, _check_clustering(data))


def refine(data, clusters, best_known):
    X = data.astype(np.float64)

    def check(result):
        found = np.array([fk.kmeans(X, clusters, random_state=seed, refine=True).inertia for seed in range(10)])
        return f"{np.sum(found < 1.001 * best_known)} of 10 seeds within 0.1%, worst {found.max() / best_known - 1:.4%}"

    peers = {"scikit-learn, 10 starts": lambda: cluster.KMeans(clusters, n_init=10, random_state=0).fit(X)}
    return Contest(lambda: fk.kmeans(X, clusters, random_state=0, refine=True), peers, check)


def one_prediction(data, labels, query):
    ours, theirs = (module.KNeighborsClassifier().fit(data, labels) for module in (fk, neighbors))
    peers = {"scikit-learn": lambda: theirs.predict(query)}
    return Contest(
        lambda: ours.predict(query), peers, lambda result: np.testing.assert_equal(result, theirs.predict(query))
    )


def estimator_fit(data, clusters):
    theirs = lambda: cluster.KMeans(clusters, random_state=0).fit(data).labels_  # noqa: E731
    ours = lambda: fk.KMeans(clusters, random_state=0).fit(data).labels_  # noqa: E731
    return Contest(ours, {"scikit-learn": theirs}, lambda result: np.testing.assert_equal(result, theirs()))


def choice_of_k(data, labels):
    grid = GridSearchCV(neighbors.KNeighborsClassifier(), {"n_neighbors": range(1, 31)}, cv=5)

    def check(result):
        np.testing.assert_allclose(result.scores, grid.cv_results_["mean_test_score"], atol=3e-3)  # Ties differ.

    X = _floats(data)
    peers = {"GridSearchCV": lambda: grid.fit(X, labels)}
    return Contest(lambda: fk.choose_k(data, labels, range(1, 31), cv=5), peers, check)


def from_file(data, job):
    """The peer is fastknn itself, on the same rows in memory."""
    with tempfile.TemporaryFile() as file:
        data.tofile(file)
        mapped = np.memmap(file, data.dtype, "r", shape=data.shape)
    peers = {"in memory": lambda: job(data)}
    return Contest(lambda: job(mapped), peers, lambda result: np.testing.assert_equal(tuple(result), tuple(job(data))))


def silhouette(data, labels):
    X, expected = np.asarray(data, np.float64), []

    def check(result):
        assert math.isclose(result, expected[0], abs_tol=1e-7)

    peers = {"scikit-learn": lambda: expected.append(metrics.silhouette_score(X, labels))}
    return Contest(lambda: fk.silhouette_score(data, labels), peers, check)
