"""Distance matrices."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _metrics
from ._devices import adopted, finish, is_on_gpu, wants_gpu
from ._engine.matrix import fill_matrix
from ._inputs import as_matching_rows, as_rows, column_names, require_finite
from ._metrics import MetricLike
from ._runtime import memory
from ._runtime.progress import Progress
from ._runtime.threads import limit_threads, threads_from_jobs
from ._user_metric import UserMetric
from .search import search_arrays


def _operands(left: Any, right: Any, names: tuple[str, str], metric: MetricLike, gpu: bool = False) -> list[np.ndarray]:
    """Return one array or two. A function is also given text and objects."""
    try:
        first = as_rows(left, names[0], gpu)
        if right is None or right is left:
            return [first]
        return [first, as_matching_rows(right, names[1], first.shape[1], names[0], column_names(left), False, gpu)]
    except (TypeError, ValueError):
        arrays = [np.asarray(each) for each in (left, right) if each is not None] if callable(metric) else []
        if arrays and all(a.ndim == 2 and a.dtype.kind in "OUSTc" and a.shape[1] == arrays[0].shape[1] for a in arrays):
            return arrays
        raise


def _output(out: Any, shape: tuple[int, ...], dtype: Any, arrays: list[np.ndarray], gpu: bool = False) -> np.ndarray:
    if out is None and gpu and (resident := list(filter(is_on_gpu, arrays))):
        return np.empty_like(resident[0], dtype, "C", shape=shape)
    if out is None:
        size = shape[0] * (shape[1] if len(shape) == 2 else 1) * np.dtype(dtype).itemsize
        memory.require(size, f"an output of shape {shape}", "pass a np.memmap as out=, or use knn, which needs none")
        return np.empty(shape, dtype)
    if gpu and is_on_gpu(out):
        out = adopted(out)
    elif not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, got {type(out).__name__}")
    writable = is_on_gpu(out) or out.flags.writeable
    if out.shape != shape or out.dtype != dtype or not out.flags.c_contiguous or not writable:
        raise ValueError(
            f"out must be a writable, C-contiguous {np.dtype(dtype)} array of shape {shape}; "
            f"got {out.dtype} of shape {out.shape}"
        )
    if any(np.may_share_memory(out, array) for array in arrays if is_on_gpu(array) == is_on_gpu(out)):
        raise ValueError("out shares memory with the input; give it an array of its own")
    return out


def _fill_in_python(metric: UserMetric, arrays: list[np.ndarray], out: np.ndarray, progress: bool) -> None:
    done = 0
    with Progress(progress, out.size, "distances") as bar:
        for i, row in enumerate(arrays[0]):
            others = arrays[0][i + 1 :] if out.ndim == 1 else arrays[-1]
            out.reshape(-1)[done : done + len(others)] = metric.measure_in_python(row, others)
            done += len(others)
            bar.advance(len(others))


def _fill(
    arrays: list[np.ndarray],
    estimated_from: list[np.ndarray],
    metric: MetricLike,
    parameters: dict[str, Any],
    zero_rows: float,
    out: np.ndarray,
    progress: bool,
) -> np.ndarray:
    if callable(metric):
        resolved: Any = UserMetric(metric, parameters, arrays, out.size)
    else:
        resolved = _metrics.resolve(metric, parameters, estimated_from, False, zero_rows)
    if resolved.compiled:
        fill_matrix(resolved, arrays[0], arrays[1] if len(arrays) == 2 else None, np.asarray(out), progress)
    else:
        _fill_in_python(resolved, arrays, np.asarray(out), progress)
    return out


def _fill_on_gpu(arrays: list[Any], metric: str, parameters: dict[str, Any], out: Any, progress: bool) -> None:
    from ._engine.gpu import matrix

    resolved = _metrics.resolve(metric, parameters, arrays, False, 1.0)
    _metrics.require_gpu_support(resolved)
    matrix.fill_matrix(resolved, arrays[0], arrays[-1], out, progress)


def cdist(
    XA: ArrayLike,
    XB: ArrayLike,
    metric: MetricLike = "euclidean",
    *,
    out: np.ndarray | None = None,
    progress: bool = False,
    **kwargs: Any,
) -> np.ndarray:
    """Compute the distance between each row of `XA` and each row of `XB`, like SciPy's ``cdist``.

    Parameters
    ----------
    XA : array_like of shape (m, d)
    XB : array_like of shape (n, d)
    metric : str or callable, default "euclidean"
        Any name that SciPy takes, ``"manhattan"``, ``"inner_product"``, ``"haversine"``, or a function ``f(u, v)``.
    out : ndarray of shape (m, n), optional
        C-contiguous float64. It may be a ``np.memmap``.
    progress : bool, default False
        Show a progress bar.
    **kwargs
        The metric's parameters: ``p``, ``w``, ``V``, ``VI``, ``packed``, or a function's own.

    Returns
    -------
    ndarray of shape (m, n), float64
        NaN in the input gives NaN in the output.

    Raises
    ------
    MemoryError
        If the output is larger than the machine's memory.
    """
    if XB is None:
        raise ValueError("XB must be 2-dimensional, got None; for the distances within XA, use pdist")
    arrays = _operands(XA, XB, ("XA", "XB"), metric)
    out = _output(out, (len(arrays[0]), len(arrays[-1])), np.float64, arrays)
    return _fill(arrays, [arrays[0], arrays[-1]], metric, kwargs, np.nan, out, progress)


def pdist(
    X: ArrayLike,
    metric: MetricLike = "euclidean",
    *,
    out: np.ndarray | None = None,
    progress: bool = False,
    **kwargs: Any,
) -> np.ndarray:
    """Compute the distance between each pair of rows of `X`, like SciPy's ``pdist``.

    Parameters
    ----------
    X : array_like of shape (n, d)
    metric, out, progress, **kwargs
        As in `cdist`.

    Returns
    -------
    ndarray of shape (n * (n - 1) // 2,), float64
        The pairs (0, 1), (0, 2), ..., (1, 2), ..., which ``scipy.spatial.distance.squareform`` unfolds.
    """
    arrays = _operands(X, None, ("X", ""), metric)
    out = _output(out, (len(arrays[0]) * (len(arrays[0]) - 1) // 2,), np.float64, arrays)
    return _fill(arrays, arrays, metric, kwargs, np.nan, out, progress)


def _output_dtype(arrays: list[np.ndarray]) -> type:
    return np.float32 if all(array.dtype.char == "f" for array in arrays) else np.float64


def pairwise_distances(
    X: ArrayLike,
    Y: ArrayLike | None = None,
    metric: MetricLike = "euclidean",
    *,
    n_jobs: int | None = None,
    ensure_all_finite: bool | str = True,
    out: np.ndarray | None = None,
    progress: bool = False,
    device: str = "cpu",
    **kwds: Any,
) -> np.ndarray:
    """Compute the distance between each row of `X` and each row of `Y`, like scikit-learn's function of this name.

    Parameters
    ----------
    X : array_like of shape (m, d)
    Y : array_like of shape (n, d), optional
        `X` by default.
    metric : str or callable, default "euclidean"
        As in `cdist`. Sparse input, ``"nan_euclidean"`` and ``"precomputed"`` are passed on to scikit-learn.
    n_jobs : int, optional
        The number of threads. By default, all.
    ensure_all_finite : bool or "allow-nan", default True
        Whether to refuse NaN and infinity.
    out : ndarray of shape (m, n), optional
        C-contiguous, of the result's dtype. It may be a ``np.memmap``.
    progress : bool, default False
        Show a progress bar.
    device : {"cpu", "cuda"}, default "cpu"
        With "cuda", an NVIDIA GPU fills the matrix. If an input is on the GPU, the result is a CuPy array there.
    **kwds
        The metric's parameters.

    Returns
    -------
    ndarray of shape (m, n)
        float32 if both inputs are, else float64. A zero row is at cosine distance 1 from every other row.
    """
    gpu = wants_gpu(device)
    if gpu and callable(metric):
        _metrics.require_gpu_support(metric)
    if not gpu and (metric in ("nan_euclidean", "precomputed") or hasattr(X, "toarray") or hasattr(Y, "toarray")):
        from sklearn import metrics

        result = metrics.pairwise_distances(X, Y, metric, n_jobs=n_jobs, ensure_all_finite=ensure_all_finite, **kwds)
        if out is None:
            return result
        _output(out, result.shape, result.dtype, [])[...] = result
        return out
    arrays = _operands(X, Y, ("X", "Y"), metric, gpu)
    name = "" if callable(metric) else _metrics.canonical_name(metric)
    out = _output(out, (len(arrays[0]), len(arrays[-1])), _output_dtype(arrays), arrays, gpu)
    for array, label in zip(arrays, "XY", strict=False):
        if ensure_all_finite:
            require_finite(array, label, allow_nan=ensure_all_finite == "allow-nan")
    if name == "euclidean":
        metric = "sqeuclidean" if kwds.pop("squared", False) else metric
        kwds = {key: value for key, value in kwds.items() if key not in ("X_norm_squared", "Y_norm_squared")}
    if name == "dice":
        arrays = [array != 0 for array in arrays]
    with limit_threads(threads_from_jobs(n_jobs)):
        if gpu:
            _fill_on_gpu(arrays, str(metric), kwds, out, progress)
        else:
            _fill(arrays, arrays, metric, kwds, 1.0, out, progress)
    if len(arrays) == 1 and name not in ("", "inner_product"):
        np.fill_diagonal(out, 0)
    finish(out)
    return out


def pairwise_distances_argmin_min(
    X: ArrayLike,
    Y: ArrayLike,
    *,
    axis: int = 1,
    metric: MetricLike = "euclidean",
    metric_kwargs: dict[str, Any] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Find the nearest row of `Y` for each row of `X`, like scikit-learn's function of this name.

    Parameters
    ----------
    X : array_like of shape (m, d)
    Y : array_like of shape (n, d)
    axis : {0, 1}, default 1
        With 0, `X` and `Y` change places.
    metric : str or callable, default "euclidean"
        As in `cdist`.
    metric_kwargs : dict, optional
        The metric's parameters.

    Returns
    -------
    argmin : ndarray of shape (m,), int64
        A tie goes to the lower index.
    distances : ndarray of shape (m,), float64
    """
    if axis not in (0, 1):
        raise ValueError(f"axis must be 0 or 1, got {axis!r}")
    parameters = dict(metric_kwargs or {})
    if metric == "euclidean" and parameters.pop("squared", False):
        metric = "sqeuclidean"
    data, queries, names = (Y, X, ("Y", "X")) if axis else (X, Y, ("X", "Y"))
    distances, indices = search_arrays(data, queries, 1, metric, parameters, names=names)
    return indices[:, 0], distances[:, 0]


def rbf_kernel(X: ArrayLike, Y: ArrayLike | None = None, gamma: float | None = None) -> np.ndarray:
    """Compute ``exp(-gamma * |x - y|**2)`` for each row of `X` and of `Y`, like scikit-learn's function of this name.

    Parameters
    ----------
    X : array_like of shape (m, d)
    Y : array_like of shape (n, d), optional
        `X` by default.
    gamma : float, optional
        ``1 / d`` by default.

    Returns
    -------
    ndarray of shape (m, n)
        float32 if both inputs are, else float64.
    """
    arrays = _operands(X, Y, ("X", "Y"), "sqeuclidean")
    if gamma is not None and not (isinstance(gamma, numbers.Real) and 0 <= float(gamma) < np.inf):
        raise ValueError(f"gamma must be a finite number that is not negative, got {gamma!r}")
    factor = -1 / arrays[0].shape[1] if gamma is None else -float(gamma)
    out = _output(None, (len(arrays[0]), len(arrays[-1])), _output_dtype(arrays), arrays)
    for array, label in zip(arrays, "XY", strict=False):
        require_finite(array, label)
    metric, right = _metrics.resolve("sqeuclidean", {}, arrays), arrays[1] if len(arrays) == 2 else None
    fill_matrix(metric, arrays[0], right, out, finish=lambda part: np.exp(np.multiply(part, factor, part), part))
    return out
