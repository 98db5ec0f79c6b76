"""Classification and regression by nearest neighbours, in one call."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._engine.votes import inverse_distances, mean_targets, winning_codes
from ._inputs import as_choice, as_rows, as_targets
from ._labels import as_labels, encode_labels
from ._metrics import MetricLike
from .search import knn

_WEIGHTS = ("uniform", "distance")


def _row_count(X: Any) -> int:
    return X.shape[0] if len(getattr(X, "shape", ())) == 2 else len(as_rows(X, "X"))


def knn_classify(
    X: ArrayLike,
    y: ArrayLike,
    queries: ArrayLike | None = None,
    k: int = 5,
    weights: str = "uniform",
    metric: MetricLike = "euclidean",
    **options: Any,
) -> np.ndarray:
    """Predict each query's label by a vote of its `k` nearest rows.

    Parameters
    ----------
    X : array_like of shape (n, d)
    y : array_like of shape (n,)
        Labels of any type.
    queries : array_like of shape (m, d) or (d,), optional
        By default each row of `X` is predicted from the others.
    k : int, default 5
    weights : {"uniform", "distance"}, default "uniform"
        "distance" weighs a vote by 1 / distance; neighbours at distance 0, if any, decide alone.
    metric : str or callable, default "euclidean"
    **options
        Passed to `knn`: `algorithm`, `progress` and the metric's parameters.

    Returns
    -------
    ndarray of shape (m,)
        Labels from `y`. A tied vote goes to the smallest.

    Examples
    --------
    >>> knn_classify([[0], [1], [9]], ["cat", "cat", "dog"], [[2], [8]], k=1).tolist()
    ['cat', 'dog']
    """
    weighted = as_choice(weights, "weights", _WEIGHTS) == "distance"
    labels = as_labels(y, "y", _row_count(X))
    encoded = None if labels.dtype.kind in "USiub" else encode_labels(labels, "y", len(labels))  # Some may be missing.
    distances, neighbours = knn(X, queries, k, metric, **options)
    if not encoded and neighbours.size < len(labels):
        labels, neighbours = labels[neighbours.ravel()], np.arange(neighbours.size).reshape(neighbours.shape)
    classes, codes = encoded or encode_labels(labels, "y", len(labels))
    return classes[winning_codes(codes, len(classes), neighbours, inverse_distances(distances) if weighted else None)]


def knn_regress(
    X: ArrayLike,
    y: ArrayLike,
    queries: ArrayLike | None = None,
    k: int = 5,
    weights: str = "uniform",
    metric: MetricLike = "euclidean",
    **options: Any,
) -> np.ndarray:
    """Predict each query's target as the mean of those of its `k` nearest rows.

    Parameters
    ----------
    X, queries, k, weights, metric, **options
        As in `knn_classify`.
    y : array_like of shape (n,) or (n, outputs)

    Returns
    -------
    ndarray of shape (m,) or (m, outputs), float64
    """
    weighted = as_choice(weights, "weights", _WEIGHTS) == "distance"
    targets = as_targets(y, "y", _row_count(X))
    distances, neighbours = knn(X, queries, k, metric, **options)
    return mean_targets(targets, neighbours, inverse_distances(distances) if weighted else None)
