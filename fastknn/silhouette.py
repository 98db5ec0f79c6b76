"""How well rows are clustered, and how many clusters to ask for."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _metrics
from ._engine.silhouette import mean_distances
from ._inputs import as_count, as_rows, require_finite
from ._labels import encode_labels
from ._metrics import MetricLike
from ._runtime.randomness import RandomLike, as_random
from ._user_metric import UserMetric
from .clustering import kmeans


def silhouette_samples(
    X: ArrayLike, labels: ArrayLike, *, metric: MetricLike = "euclidean", progress: bool = False, **kwds: Any
) -> np.ndarray:
    """Compute each row's silhouette, from all distances but without their matrix.

    Parameters
    ----------
    X : array_like of shape (n, d)
    labels : array_like of shape (n,)
        Of any type, with 2 to ``n - 1`` distinct values.
    metric : str or callable, default "euclidean"
        As in `cdist`. Sparse input and ``"precomputed"`` are passed on to scikit-learn.
    progress : bool, default False
        Show a progress bar.
    **kwds
        The metric's parameters.

    Returns
    -------
    ndarray of shape (n,), float64
        ``(b - a) / max(a, b)``, where `a` is the mean distance to the rest of the row's cluster and `b` that to the
        nearest other cluster; 0 for a row that is alone.
    """
    if metric in ("precomputed", "nan_euclidean") or hasattr(X, "toarray"):
        from sklearn import metrics

        return metrics.silhouette_samples(X, labels, metric=metric, **kwds)
    array = as_rows(X, "X")
    classes, codes = encode_labels(labels, "labels", len(array))
    if not 1 < len(classes) < len(array):
        raise ValueError(f"Number of labels is {len(classes)}. Valid values are 2 to n_samples - 1 (inclusive)")
    require_finite(array, "X")
    if callable(metric):
        resolved: _metrics.Metric = UserMetric(metric, kwds, [array], len(array) ** 2)
    else:
        resolved = _metrics.resolve(metric, kwds, [array])
    own, other = mean_distances(resolved, array, codes, progress)
    with np.errstate(invalid="ignore"):
        return np.nan_to_num((other - own) / np.maximum(own, other))


def _sample(count: int, sample_size: int, random_state: RandomLike) -> np.ndarray:
    return as_random(random_state).permutation(count)[: as_count(sample_size, "sample_size")]


def silhouette_score(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    metric: MetricLike = "euclidean",
    sample_size: int | None = None,
    random_state: RandomLike = None,
    progress: bool = False,
    **kwds: Any,
) -> float:
    """Compute the mean of `silhouette_samples`, like scikit-learn's function of this name.

    Parameters
    ----------
    X, labels, metric, progress, **kwds
        As in `silhouette_samples`.
    sample_size : int, optional
        Score only this many rows, drawn at random, among themselves.
    random_state : int, RandomState or Generator, optional
        For that draw.

    Returns
    -------
    float
        From -1 to 1; higher is better.
    """
    if sample_size is not None:
        array: Any = X.tocsr() if hasattr(X, "tocsr") else as_rows(X, "X")
        rows = _sample(array.shape[0], sample_size, random_state)
        labels = encode_labels(labels, "labels", array.shape[0])[1][rows]
        X = array[rows][:, rows] if metric == "precomputed" else array[rows]
    return float(silhouette_samples(X, labels, metric=metric, progress=progress, **kwds).mean())


class ClusterChoice(NamedTuple):
    """What `choose_n_clusters` returns.

    Attributes
    ----------
    best_k : int
        The number of clusters with the highest silhouette; the smallest, on a tie.
    ks : ndarray of int
        The numbers tried, ascending.
    inertias, silhouettes : ndarray of float64
        One for each of `ks`. The silhouette is NaN where the rows scored lie in one cluster, or each in its own.
    """

    best_k: int
    ks: np.ndarray
    inertias: np.ndarray
    silhouettes: np.ndarray


def choose_n_clusters(
    X: ArrayLike,
    ks: Iterable[int] = range(2, 11),
    *,
    metric: str = "euclidean",
    sample_size: int | None = None,
    random_state: RandomLike = None,
    refine: bool = True,
    **options: Any,
) -> ClusterChoice:
    """Cluster `X` for each of `ks`, and pick the number with the best silhouette.

    Parameters
    ----------
    X : array_like of shape (n, d)
    ks : iterable of int, default 2 to 10
    metric : {"euclidean", "cosine"}, default "euclidean"
    sample_size : int, optional
        Rows to compute each silhouette on. By default all, which takes time in proportion to ``n**2``.
    random_state : int, RandomState or Generator, optional
    refine : bool, default True
        As in `kmeans`. Without it, a poor local optimum at the right number can hide that number.
    **options
        Passed to `kmeans`.

    Returns
    -------
    ClusterChoice
        With `best_k`, `ks`, `inertias` and `silhouettes`.
    """
    array, tried = as_rows(X, "X"), np.array(sorted({as_count(k, "each of ks") for k in ks}), np.int64)
    if not len(tried) or not 1 < tried[-1] < len(array):
        raise ValueError(f"ks must reach at least 2 and stay below the {len(array)} rows of X, got {tried.tolist()}")
    inertias, silhouettes = np.full((2, len(tried)), np.nan)
    rows = slice(None) if sample_size is None else _sample(len(array), sample_size, random_state)
    for at, k in enumerate(tried):
        fit = kmeans(array, k, metric=metric, random_state=random_state, refine=refine, **options)
        inertias[at] = fit.inertia
        labels = fit.labels[rows]
        if 1 < np.count_nonzero(np.bincount(labels)) < len(labels):
            silhouettes[at] = silhouette_score(array[rows], labels, metric=metric)
    if np.isnan(silhouettes).all():
        raise ValueError("no number of clusters has a silhouette: X has one distinct row, or sample_size is too small")
    return ClusterChoice(int(tried[np.nanargmax(silhouettes)]), tried, inertias, silhouettes)
