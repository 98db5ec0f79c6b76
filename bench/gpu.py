"""The GPU against PyTorch on the same card: `python -m bench.gpu`. Words after it choose the rows that hold them."""

import functools
import math
import sys

import cupy as cp
import numpy as np
import torch

import fastknn as fk
from fastknn._runtime import card

from .timing import ROUNDS, turn

_ENTRIES = (2**28, 2**31)  # In one of PyTorch's blocks. The faster size counts.
_STEPS = 20


def _seconds(calls):
    def finished(call):
        call()
        torch.cuda.synchronize()

    best = dict.fromkeys(calls, math.inf)
    for _ in range(ROUNDS):
        for name, call in calls.items():
            best[name] = min(best[name], turn(functools.partial(finished, call)))
    return best


def _gaussian(rows, width, seed=0):
    return torch.randn(rows, width, device="cuda", generator=torch.Generator("cuda").manual_seed(seed))


def _blobs(rows, width, centres, spread):
    owners = torch.from_numpy(np.random.default_rng(0).integers(centres, size=rows))
    return 6 * _gaussian(centres, width, 1)[owners] + spread * _gaussian(rows, width)


def _peaks():
    """Return the card's FLOP/s in float16 and in float64, and the bytes that a copy reads and writes each second."""
    halves, doubles = (cp.from_dlpack(_gaussian(8192, 8192).to(kind)) for kind in (torch.half, torch.double))
    source, target = cp.from_dlpack(_gaussian(2**20, 1024)), cp.empty((2**20, 1024), np.float32)
    calls = {"half": lambda: card.multiply(halves, halves), "double": lambda: card.multiply(doubles, doubles)}
    times = _seconds(calls | {"copy": lambda: cp.copyto(target, source)})
    return 2 * 8192**3 / times["half"], 2 * 8192**3 / times["double"], 2 * source.nbytes / times["copy"]


def _torch_search(data, queries, k, metric, entries):
    data, queries = torch.as_tensor(data).cuda(), torch.as_tensor(queries).cuda()
    if metric == "cosine":
        data, queries = torch.nn.functional.normalize(data), torch.nn.functional.normalize(queries)
    blocks = queries.split(max(entries // len(data), 1))
    if metric == "cosine":
        return [(block @ data.T).topk(k) for block in blocks]
    return [torch.cdist(block, data, 1 if metric == "manhattan" else 2).topk(k, largest=False) for block in blocks]


def search(rows, queries, k=10, metric="euclidean", on_host=False, indexed=False):
    host = rows.cpu().numpy()
    data, asked = (host if on_host else rows)[:-queries], (host if on_host else rows)[-queries:]
    ours = functools.partial(fk.knn, data, asked, k, metric, device="cuda")
    ours = functools.partial(fk.Index(data, device="cuda").query, asked, k) if indexed else ours
    checked = slice(None, None, max(queries // 200, 1))
    for found, expected in zip(ours(), fk.knn(host[:-queries], host[-queries:][checked], k, metric), strict=True):
        np.testing.assert_array_equal(cp.asnumpy(found)[checked], expected)
    sizes = _ENTRIES[: 1 if metric == "manhattan" else 2]
    peers = {f"blocks of {size:.0e}": functools.partial(_torch_search, data, asked, k, metric, size) for size in sizes}
    return ours, peers, (metric != "manhattan") * 2 * math.prod(data.shape) * queries


def _torch_lloyd(rows, centres, nearest):
    for _ in range(_STEPS):
        labels = nearest(rows, centres)
        counts = torch.bincount(labels, minlength=len(centres))[:, None]
        centres = torch.where(counts > 0, torch.zeros_like(centres).index_add_(0, labels, rows) / counts, centres)
    return centres, nearest(rows, centres)


def lloyd(rows, clusters):
    ours = functools.partial(fk.kmeans, rows, clusters, rows[:clusters], max_iter=_STEPS, tol=0, device="cuda")
    found, expected = ours(), fk.kmeans(rows, clusters, rows[:clusters], max_iter=_STEPS, tol=0)
    assert found.n_iter == _STEPS
    for part, expected_part in zip(found, expected, strict=True):
        np.testing.assert_array_equal(cp.asnumpy(part), expected_part)
    forms = {
        "cdist": lambda rows, centres: torch.cdist(rows, centres).argmin(1),
        "addmm": lambda rows, centres: torch.addmm((centres**2).sum(1), rows, centres.T, alpha=-2).argmin(1),
    }
    peers = {name: functools.partial(_torch_lloyd, rows, rows[:clusters], form) for name, form in forms.items()}
    return ours, peers, 2 * rows.numel() * clusters * (_STEPS + 1)


def matrix(rows):
    left, right = rows.chunk(2)
    ours = functools.partial(fk.pairwise_distances, left, right, device="cuda")
    np.testing.assert_allclose(ours()[:50].get(), fk.cdist(left[:50], right), rtol=1e-5)
    return ours, {"cdist": lambda: torch.cdist(left, right)}, 0


CASES = {
    "knn 1M x 128, 10k queries": lambda: search(_gaussian(1_010_000, 128), 10_000),
    "knn 1M x 768, 10k queries": lambda: search(_gaussian(1_010_000, 768), 10_000),
    "Lloyd 1M x 128, 1,000 clusters, noise": lambda: lloyd(_gaussian(1_000_000, 128), 1_000),
    "Lloyd 1M x 128, 1,000 clusters, blobs": lambda: lloyd(_blobs(1_000_000, 128, 1_000, 12), 1_000),
    "knn 1M x 128, 10k queries, from the host": lambda: search(_gaussian(1_010_000, 128), 10_000, on_host=True),
    "knn 1M x 768, 10k queries, from the host": lambda: search(_gaussian(1_010_000, 768), 10_000, on_host=True),
    "knn 1M x 128, 10k queries, k=1,000": lambda: search(_gaussian(1_010_000, 128), 10_000, 1_000),
    "knn 300k x 384, 5k queries, cosine, k=100": lambda: search(_gaussian(305_000, 384), 5_000, 100, "cosine"),
    "knn 1M x 3, 10k queries": lambda: search(_gaussian(1_010_000, 3), 10_000),
    "knn 500k x 64, 5k queries, five tight clusters": lambda: search(_blobs(505_000, 64, 5, 1e-3), 5_000),
    "knn 100k x 64, 1k queries, manhattan": lambda: search(_gaussian(101_000, 64), 1_000, metric="manhattan"),
    "knn 10k x 64, 1k queries": lambda: search(_gaussian(11_000, 64), 1_000),
    "one query, index of 1M x 128": lambda: search(_gaussian(1_000_001, 128), 1, indexed=True),
    "Lloyd 2M x 16, 20 clusters, noise": lambda: lloyd(_gaussian(2_000_000, 16), 20),
    "Lloyd 200k x 768, 4,096 clusters, blobs": lambda: lloyd(_blobs(200_000, 768, 100, 30), 4_096),
    "matrix 20k x 20k x 128": lambda: matrix(_gaussian(40_000, 128)),
    "matrix 20k x 20k x 768": lambda: matrix(_gaussian(40_000, 768)),
}


def main(words):
    half, double, copy = _peaks()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, CuPy {cp.__version__}")
    print(
        f"Peaks: float16 {half / 1e12:.0f} TFLOP/s, float64 {double / 1e12:.0f} TFLOP/s, copy {copy / 1e12:.2f} TB/s\n"
    )
    print("| case | ms | PyTorch, ms | ratio | share of the float16 peak |\n| --- | ---: | --- | ---: | ---: |")
    for name, build in CASES.items():
        if words and not any(word in name for word in words):
            continue
        ours, peers, work = build()
        times = _seconds(peers | {"ours": ours})
        taken = times.pop("ours")
        share = f"{work / taken / half:.0%}" if work else ""
        others = ", ".join(f"{peer} {1e3 * seconds:.4g}" for peer, seconds in times.items())
        print(f"| {name} | {1e3 * taken:.4g} | {others} | {min(times.values()) / taken:.1f} | {share} |", flush=True)
        torch.cuda.empty_cache()
        cp.get_default_memory_pool().free_all_blocks()


if __name__ == "__main__":
    main(sys.argv[1:])
