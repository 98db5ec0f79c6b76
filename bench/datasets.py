"""The rows that the benchmarks run on."""

import os
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_sample_image


def real(name, field="X"):
    if "FASTKNN_DATA" not in os.environ:
        pytest.skip(f"set FASTKNN_DATA to the folder that holds {name}.npz")
    return np.load(Path(os.environ["FASTKNN_DATA"], f"{name}.npz"))[field]


def gaussian(rows, width, dtype="float32", seed=0):
    return np.random.default_rng(seed).standard_normal((rows, width), np.float32).astype(dtype, copy=False)


def uniform(rows, width, dtype="float64", seed=0):
    return np.random.default_rng(seed).random((rows, width), dtype)


def blobs(rows, width, centres, spread=1.0, dtype="float32", seed=0):
    random = np.random.default_rng(seed + 1)
    middles = random.uniform(-10, 10, (centres, width))
    return (middles[random.integers(centres, size=rows)] + spread * gaussian(rows, width, seed=seed)).astype(dtype)


def pixels():
    return load_sample_image("china.jpg").reshape(-1, 3).astype(np.float32) / 255


def split(rows, queries, shuffled=False):
    """Return the data and the last rows as queries."""
    rows = np.random.default_rng(0).permutation(rows) if shuffled else rows
    return rows[:-queries], rows[-queries:]


def hostile(kind, width, rows=50_000, queries=2_000):
    data, asked = split(gaussian(rows + queries, width), queries)
    if kind == "tight clusters":
        return split(blobs(rows + queries, width, 5, 1e-3), queries)
    if kind == "mostly duplicates":
        data[np.random.default_rng(1).random(rows) < 0.9] = data[0] / 4
    elif kind == "one huge outlier":
        data[rows // 2] = 1e15
    elif kind == "farthest first":
        data, asked = data[np.argsort(-np.linalg.norm(data, axis=1))], asked / 10
    return data, asked
