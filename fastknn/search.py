"""Nearest neighbours in one call."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _metrics
from ._devices import wants_gpu
from ._engine.piece import NO_IDS, Piece
from ._engine.search import ALGORITHMS, Searched, nearest, require_enough_rows
from ._inputs import as_choice, as_count, as_matching_rows, as_rows, column_names, require_finite, tidy_if_small
from ._metrics import MetricLike
from ._user_metric import UserMetric


def search_arrays(
    X: Any,
    queries: Any,
    k: Any,
    metric: MetricLike,
    parameters: dict[str, Any],
    algorithm: str = "auto",
    include_self: bool = False,
    progress: bool = False,
    names: tuple[str, str] = ("X", "queries"),
    gpu: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """`knn`, for callers whose arrays go by other `names`."""
    data = tidy_if_small(as_rows(X, names[0], gpu))
    asked = data
    if queries is not None:
        asked = as_matching_rows(queries, names[1], data.shape[1], names[0], column_names(X), gpu=gpu)
    leaves_self_out = queries is None and not include_self
    k = as_count(k, "k")
    require_enough_rows(k, len(data), leaves_self_out, names[0])

    def check() -> None:
        require_finite(data, names[0])
        require_finite(asked, names[1])

    if callable(metric):
        if gpu:
            _metrics.require_gpu_support(metric)
        resolved: _metrics.Metric = UserMetric(metric, parameters, [data, asked], len(data) * len(asked))
    else:
        if _metrics.canonical_name(metric) in ("seuclidean", "mahalanobis"):
            check()
        resolved = _metrics.resolve(metric, parameters, [data])
        _metrics.require_dtype(resolved, asked)
        if gpu:
            _metrics.require_gpu_support(resolved)
    searched = Searched([Piece(data)], resolved, as_choice(algorithm, "algorithm", ALGORITHMS), check, on_gpu=gpu)
    return nearest(searched, asked, k, np.arange(len(data)) if leaves_self_out else NO_IDS, progress)


def knn(
    X: ArrayLike,
    queries: ArrayLike | None = None,
    k: int = 5,
    metric: MetricLike = "euclidean",
    *,
    algorithm: str = "auto",
    include_self: bool = False,
    progress: bool = False,
    device: str = "cpu",
    **metric_params: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """Find the `k` rows of `X` nearest to each query, exactly.

    Parameters
    ----------
    X : array_like of shape (n, d)
        The rows to search. It may be a ``np.memmap`` larger than memory.
    queries : array_like of shape (m, d) or (d,), optional
        By default each row of `X` is a query, and is left out of its own answer by index.
    k : int, default 5
    metric : str or callable, default "euclidean"
        Any name that SciPy's ``cdist`` takes, ``"manhattan"``, ``"inner_product"`` (which is ``-<x, y>``),
        ``"haversine"``, or a function ``f(u, v)``.
    algorithm : {"auto", "brute", "tree"}, default "auto"
        It changes only the time taken.
    include_self : bool, default False
        Without `queries`, let a row be its own neighbour.
    progress : bool, default False
        Show a progress bar.
    device : {"cpu", "cuda"}, default "cpu"
        With "cuda", an NVIDIA GPU gives the same result. If an input is on the GPU, the result is a CuPy array there.
    **metric_params
        ``p``, ``w``, ``V``, ``VI``, ``packed``, or a function's own. ``V`` and ``VI`` default to those of `X`.

    Returns
    -------
    distances : ndarray of shape (m, k), float64
        Ascending. A single 1-D query gives ``m = 1``.
    indices : ndarray of shape (m, k), int64
        Among equal distances the lower index comes first.

    Raises
    ------
    ValueError
        For NaN or infinity, mismatched widths, more neighbours than rows, or an unknown metric.

    Examples
    --------
    >>> knn([[0, 0], [3, 4], [6, 8]], [[0, 0]], k=2)
    (array([[0., 5.]]), array([[0, 1]]))
    """
    return search_arrays(X, queries, k, metric, metric_params, algorithm, include_self, progress, gpu=wants_gpu(device))
