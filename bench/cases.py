"""The table of cases: (group, name) -> what builds the contest."""

import numpy as np

import fastknn as fk

from . import contests as run
from .datasets import blobs, gaussian, hostile, pixels, real, split, uniform

CASES = {}


def case(group, name, build):
    CASES[group, name] = build


for dtype in ("float32", "float64"):
    for width in (32, 128, 768, 2, 3, 8, 16):
        case(
            "matrix" if width > 16 else "narrow-matrix",
            f"4k x 5k x {width} {dtype}",
            lambda d=width, t=dtype: run.matrix(*split(gaussian(9_000, d, t), 5_000)),
        )
case("matrix", "4k x 5k x 128 cosine", lambda: run.matrix(*split(gaussian(9_000, 128), 5_000), "cosine"))
case("matrix", "2k x 2k x 64 manhattan", lambda: run.matrix(*split(gaussian(4_000, 64), 2_000), "manhattan"))
case("matrix", "5k x 256 with itself", lambda: run.matrix(gaussian(5_000, 256), None))
case("matrix", "pdist 4k x 64", lambda: run.against_scipy(gaussian(4_000, 64, "float64"), None, "euclidean"))

for metric in ("braycurtis", "canberra", "hamming", "jaccard", "jensenshannon", "seuclidean", "yule", "minkowski"):
    for width in (4, 64):
        given = {"minkowski": {"p": 2.5}, "seuclidean": {"V": np.arange(1.0, width + 1)}}.get(metric, {})
        case(
            "rare-metric",
            f"{metric} 1k x 1k x {width}",
            lambda m=metric, d=width, given=given: run.against_scipy(*split(uniform(2_000, d), 1_000), m, **given),
        )


def _looped(u, v):
    total = 0.0
    for at in range(len(u)):
        total += abs(u[at] - v[at]) ** 3
    return total


for name, function in {"loop": _looped, "NumPy calls": lambda u, v: np.sqrt(np.sum((u - v) ** 2))}.items():
    case("function", f"{name} 500 x 500 x 16", lambda f=function: run.against_scipy(*split(uniform(1_000, 16), 500), f))

for k in (1, 10, 100, 1_000):
    case("topk", f"200 x 100k, k={k}", lambda k=k: run.smallest(gaussian(200, 100_000), k))
    case("topk", f"one vector of 10M, k={k}", lambda k=k: run.smallest(gaussian(1, 10_000_000)[0], k))
for length, k in ((32, 1), (32, 5), (100, 10), (1_000, 100), (5_000, 1_000)):
    case("topk", f"rows of {length}, k={k}", lambda n=length, k=k: run.smallest(gaussian(10_000_000 // n, n), k))
for k in (10, 1_000):
    case("topk", f"best first, k={k}", lambda k=k: run.smallest(np.sort(gaussian(200, 100_000)), k))
    case("topk", f"best last, k={k}", lambda k=k: run.smallest(-np.sort(gaussian(200, 100_000)), k))
case("topk", "200 x 100k float64, k=10", lambda: run.smallest(gaussian(200, 100_000, "float64"), 10))

for rows, width, queries in ((100_000, 16, 2_000), (100_000, 128, 2_000), (50_000, 768, 1_000)):
    for dtype in ("float32", "float64"):
        for k in (1, 10, 100, 1_000):
            case(
                "search",
                f"Gaussian {rows // 1000}k x {width} {dtype}, k={k}",
                lambda n=rows, d=width, m=queries, t=dtype, k=k: run.search(*split(gaussian(n + m, d, t), m), k),
            )
for name, queries in {"mnist10k": 2_000, "sift10k": 2_000, "letter": 4_000, "shuttle": 14_500, "bunny": 7_000}.items():
    case("search", name, lambda name=name, m=queries: run.search(*split(real(name), m, name == "bunny"), 10))
case(
    "search", "cities haversine", lambda: run.search(*split(np.radians(real("cities")), 20_000, True), 10, "haversine")
)
for width, queries in ((2, 200_000), (3, 200_000), (8, 50_000)):
    case("search", f"uniform 1M x {width}", lambda d=width, m=queries: run.search(*split(uniform(10**6 + m, d), m), 10))
for metric in ("cosine", "inner_product", "manhattan"):
    case("search", f"{metric} 50k x 128", lambda m=metric: run.search(*split(gaussian(51_000, 128), 1_000), 10, m))
case("search", "self 20k x 128", lambda: run.search(gaussian(20_000, 128), None, 10))
case("search", "self mnist10k", lambda: run.search(real("mnist10k"), None, 10))
case("search", "self bunny", lambda: run.search(real("bunny"), None, 10))
case("search", "radius 100k x 64", lambda: run.radius(*split(gaussian(102_000, 64), 2_000), 30))
case("search", "radius 500k x 3", lambda: run.radius(*split(uniform(550_000, 3), 50_000), 30))
case("search", "one query, index of 1M x 128", lambda: run.built_index(*split(gaussian(1_000_001, 128), 1), 10))

for kind in ("tight clusters", "mostly duplicates", "one huge outlier", "farthest first"):
    for width in (3, 64):
        case("hostile", f"{kind} 50k x {width}", lambda kind=kind, d=width: run.search(*hostile(kind, d), 10))

for rows in (100_000, 1_000_000):
    case("growth", f"search {rows:,} x 128", lambda n=rows: run.search(*split(gaussian(n + 500, 128), 500), 10))
    case(
        "growth",
        f"search {rows:,} x 128 uint8",
        lambda n=rows: run.search(*split((uniform(n + 500, 128, "float32") * 255).astype(np.uint8), 500), 10),
    )


for rows, width, queries in (
    (500, 3, 20_000),
    (300_000, 3, 30),
    (300_000, 3, 600),
    (30_000, 6, 10_000),
    (200_000, 8, 5_000),
    (100_000, 12, 5_000),
):
    case(
        "planner",
        f"uniform {rows:,} x {width}, {queries:,} queries",
        lambda n=rows, d=width, m=queries: run.planner(*split(uniform(n + m, d), m), 10),
    )
for name, queries in {"letter": 4_000, "shuttle": 14_500}.items():
    case("planner", name, lambda name=name, m=queries: run.planner(*split(real(name), m), 10))


def _mnist():
    (data, queries), (labels, truth) = split(real("mnist10k"), 2_000), split(real("mnist10k", "y"), 2_000)
    return run.classify(data, labels, queries, 3, truth)


case("classify", "mnist10k, k=3", _mnist)
case("loop", "NumPy 20k x 64, 200 queries", lambda: run.numpy_loop(*split(gaussian(20_200, 64), 200), 10))
case(
    "loop",
    "Python letter, 100 queries",
    lambda: run.python_loop(real("letter")[:5_000], real("letter", "y")[:5_000], real("letter")[-100:], 5),
)

for name, (load, clusters, wide) in {
    "pixels, 64": (pixels, 64, False),
    "birch1, 100": (lambda: real("birch1").astype(np.float64), 100, False),
    "letter, 26": (lambda: real("letter").astype(np.float32), 26, False),
    "blobs 200k x 32, 100": (lambda: blobs(200_000, 32, 100, 4), 100, False),
    "blobs 100k x 128, 1000": (lambda: blobs(100_000, 128, 1_000, 6), 1_000, True),
    "mnist10k, 10": (lambda: real("mnist10k").astype(np.float32), 10, True),
    "mnist10k, 256": (lambda: real("mnist10k").astype(np.float32), 256, True),
    "noise 100k x 64, 100": (lambda: gaussian(100_000, 64), 100, False),
}.items():
    case(
        "lloyd", name, lambda load=load, k=clusters, f=run.lloyd_beside_approximate if wide else run.lloyd: f(load(), k)
    )
    case("whole-fit", name, lambda load=load, k=clusters: run.whole_fit(load(), k))
case("refine", "a3, 50", lambda: run.refine(real("a3"), 50, 2.8937415100e10))
case("refine", "birch1, 100", lambda: run.refine(real("birch1"), 100, 9.2772858282e13))
case("silhouette", "letter", lambda: run.silhouette(real("letter"), real("letter", "y")))

case("small", "one query, index of 1k x 32", lambda: run.built_index(*split(gaussian(1_001, 32), 1), 5))
case("small", "one query, index of 1M x 3", lambda: run.built_index(*split(uniform(1_000_001, 3), 1), 5))
case(
    "small",
    "predict one row, 200 x 8",
    lambda: run.one_prediction(uniform(200, 8), np.arange(200) % 3, uniform(1, 8, seed=1)),
)
case("small", "KMeans fit, 200 x 8, 8 clusters", lambda: run.estimator_fit(gaussian(200, 8, "float64"), 8))
case("small", "KMeans fit, 200 x 2, 3 clusters", lambda: run.estimator_fit(blobs(200, 2, 3, dtype="float64"), 3))
case("choose-k", "letter, k=1 to 30, 5 folds", lambda: run.choice_of_k(real("letter"), real("letter", "y")))

for name, job in {
    "search, 1,000 queries": lambda rows: fk.knn(rows, gaussian(1_000, 128, seed=1), 10),
    "10 Lloyd steps, 100 clusters": lambda rows: fk.kmeans(rows, 100, np.array(rows[:100]), max_iter=10),
    "whole fit, 100 clusters": lambda rows: fk.kmeans(rows, 100, random_state=0),
}.items():
    case("memmap", f"1M x 128, {name}", lambda job=job: run.from_file(blobs(1_000_000, 128, 100, 6), job))
