"""Classification and regression. A label travels with its candidate, so no worker needs all of them."""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from .._engine.votes import inverse_distances, mean_targets, winning_codes
from .._inputs import as_choice, as_targets
from .._labels import encode_labels
from .._metrics import MetricLike
from ..voting import _WEIGHTS
from . import _arrays
from ._search import neighbours


def _one_for_each_row(y: Any, rows: da.Array, check: Callable[[Any, str, int], Any]) -> da.Array:
    array = _arrays.sized(y)
    if array.ndim not in (1, 2) or len(array) != len(rows):
        raise ValueError(f"y must have one entry for each of the {len(rows)} rows of X, but has shape {array.shape}")
    return _arrays.checked(_arrays.beside(rows, array), lambda chunk: check(chunk, "y", len(chunk)))


def _elect(labels: np.ndarray, places: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    classes, codes = encode_labels(labels, "y", len(labels))
    return classes[winning_codes(codes, len(classes), places, weights)]


def _decide(found: np.ndarray, rule: Callable[..., np.ndarray], weighted: bool) -> np.ndarray:
    targets = found["target"].reshape(found.size, *found.dtype["target"].shape)
    weights = inverse_distances(found["distance"].copy()) if weighted else None
    return _arrays.on_one_thread(rule, targets, np.arange(found.size).reshape(found.shape), weights)


def _predictions(found: da.Array, rule: Callable[..., np.ndarray], weighted: bool) -> da.Array:
    target = found.dtype["target"]
    axes = {"chunks": (found.chunks[0], target.shape)} if target.shape else {"drop_axis": 1}
    return found.map_blocks(_decide, rule, weighted, meta=np.empty((0, *target.shape), target.base), **axes)


def knn_classify(
    X: Any,
    y: Any,
    queries: Any = None,
    k: int = 5,
    weights: str = "uniform",
    metric: MetricLike = "euclidean",
    **options: Any,
) -> da.Array:
    """Predict each query's label by a vote of its `k` nearest rows, as `fastknn.knn_classify` does.

    Parameters
    ----------
    X, queries, k, metric, **options
        As in `fastknn.dask.knn`.
    y : dask array or array_like of shape (n,)
        Labels of any type, in any chunks.
    weights : {"uniform", "distance"}, default "uniform"

    Returns
    -------
    dask array of shape (m,)
        Lazy. A tied vote goes to the smallest label.
    """
    weighted, classes = as_choice(weights, "weights", _WEIGHTS) == "distance", None

    def labels_for(rows: da.Array) -> da.Array:
        nonlocal classes
        if _arrays.is_distributed(y):
            labels = _one_for_each_row(y, rows, encode_labels)
            return labels[:, 0] if labels.ndim == 2 else labels
        classes, codes = encode_labels(y, "y", len(rows))
        return _arrays.sized(codes)

    winners = _predictions(neighbours(X, queries, k, metric, labels_for, **options), _elect, weighted)
    return winners if classes is None else winners.map_blocks(classes.take, meta=classes[:0])


def knn_regress(
    X: Any,
    y: Any,
    queries: Any = None,
    k: int = 5,
    weights: str = "uniform",
    metric: MetricLike = "euclidean",
    **options: Any,
) -> da.Array:
    """Predict each query's target as the mean of those of its `k` nearest rows, as `fastknn.knn_regress` does.

    Parameters
    ----------
    X, queries, k, weights, metric, **options
        As in `fastknn.dask.knn_classify`.
    y : dask array or array_like of shape (n,) or (n, outputs)

    Returns
    -------
    dask array of shape (m,) or (m, outputs), float64
        Lazy.
    """
    weighted = as_choice(weights, "weights", _WEIGHTS) == "distance"

    def targets_for(rows: da.Array) -> da.Array:
        if _arrays.is_distributed(y):
            return _one_for_each_row(y, rows, as_targets).astype(np.float64)
        return _arrays.sized(as_targets(y, "y", len(rows)))

    return _predictions(neighbours(X, queries, k, metric, targets_for, **options), mean_targets, weighted)
