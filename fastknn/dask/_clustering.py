"""k-means on Dask arrays."""

import math
import numbers
import warnings
from typing import Any

import numpy as np

from .._inputs import as_choice, as_count
from .._runtime.randomness import RandomLike, as_random
from ..clustering import EmptyClusterWarning, KMeansResult, _given_centres
from . import _arrays, _lloyd
from ._seeding import random_rows, spread_centres
from ._shards import Shards

_SEEDINGS = {"k-means||": spread_centres, "k-means++": spread_centres, "random": random_rows}


def kmeans(
    X: Any,
    n_clusters: int = 8,
    init: Any = "k-means||",
    *,
    n_init: int | str = "auto",
    max_iter: int = 300,
    tol: float = 1e-4,
    random_state: RandomLike = None,
    sample_weight: Any = None,
    metric: str = "euclidean",
) -> KMeansResult:
    """Cluster the rows of `X` with Lloyd's algorithm. From the same centres it agrees with `fastknn.kmeans`.

    Parameters
    ----------
    X : dask array or array_like of shape (n, d)
        In any chunks. It is computed once, and held on the workers during the call.
    n_clusters : int, default 8
    init : {"k-means||", "random"} or array_like of shape (n_clusters, d), default "k-means||"
        "k-means||" is the form of k-means++ that needs only a few passes; "k-means++" is taken to mean it.
    n_init, max_iter, tol, random_state, metric
        As in `fastknn.kmeans`.
    sample_weight : dask array or array_like of shape (n,), optional

    Returns
    -------
    KMeansResult
        Its `labels` are a dask array that stays on the workers.

    Warns
    -----
    EmptyClusterWarning
        If fewer than `n_clusters` clusters have rows.

    Examples
    --------
    >>> import dask.array as da
    >>> kmeans(da.from_array([[0], [2], [10], [12]], chunks=3), 2, init=[[0], [12]]).centers.ravel()
    array([ 1., 11.])
    """
    clusters, most_steps = as_count(n_clusters, "n_clusters"), as_count(max_iter, "max_iter")
    if not (isinstance(tol, numbers.Real) and 0 <= float(tol) < math.inf):
        raise ValueError(f"tol must be a finite number that is not negative, got {tol!r}")
    if callable(init):
        raise TypeError("init cannot be a function here; call it yourself, and pass the centres")
    seeding = _SEEDINGS[as_choice(init, "init", tuple(_SEEDINGS))] if isinstance(init, str) else None
    starts = (10 if seeding is random_rows else 1) if n_init == "auto" else as_count(n_init, "n_init")
    rows, random = _arrays.as_rows(X, "X"), as_random(random_state)
    if len(rows) < clusters:
        raise ValueError(f"n_samples={len(rows)} should be >= n_clusters={clusters}")
    shards = Shards(rows, sample_weight, as_choice(metric, "metric", ("euclidean", "cosine")))
    if seeding:
        seeds = [seeding(shards, clusters, random) for _ in range(starts)]
    else:
        seeds = [_given_centres(init, X, shards.like, clusters, shards.exponent)]
    tolerance = tol and tol * shards.variance()
    runs = (_lloyd.run(shards, centres, most_steps, tolerance) for centres in seeds)
    fit, sizes = min(runs, key=lambda run: run[0].inertia)
    if not sizes.all():
        message = f"Only {np.count_nonzero(sizes)} of {clusters} clusters have rows; X may have too few distinct rows."
        warnings.warn(message, EmptyClusterWarning, stacklevel=2)
    with np.errstate(over="ignore"):
        centres, inertia = np.ldexp(fit.centres, shards.exponent), float(np.ldexp(fit.inertia, 2 * shards.exponent))
    return KMeansResult(centres.astype(shards.like.dtype), fit.labels, inertia, fit.steps)
