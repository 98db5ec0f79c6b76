"""Search every chunk of rows for every chunk of queries, and merge the candidates in a tree."""

import functools
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from .. import search
from .._engine.search import ALGORITHMS, require_enough_rows
from .._inputs import as_choice, as_count, column_names
from .._metrics import MetricLike
from ..selection import topk
from . import _arrays
from ._moments import complete_parameters

_CANDIDATE_BYTES = 2**26  # What one task may return.


def _candidates(
    queries: list[np.ndarray],
    rows: list[np.ndarray],
    first: np.ndarray,
    targets: Any = None,
    *,
    find: Callable[..., Any],
    keep: int,
    record: np.dtype,
) -> np.ndarray:
    """Dask passes an array's chunks along the columns as a list; here there is one."""
    distances, places = _arrays.on_one_thread(find, rows[0], queries[0], min(keep, len(rows[0])))
    found = np.empty(places.shape, record)
    found["distance"], found["id"] = distances, places + first
    if targets is not None:
        found["target"] = (targets[0] if isinstance(targets, list) else targets)[places]
    return found


def _merge(found: np.ndarray, axis: Any, keepdims: bool, keep: int) -> np.ndarray:
    """Chunks arrive in the order of their rows, so a tie that goes to the lower position goes to the lower id."""
    order = _arrays.on_one_thread(topk, found["distance"], min(keep, found.shape[1]), largest=False)[1]
    return np.take_along_axis(found, order, axis=1)


def _as_found(found: np.ndarray, axis: Any, keepdims: bool) -> np.ndarray:
    return found


def _without_self(found: np.ndarray, block_info: Any) -> np.ndarray:
    own = found["id"] == np.arange(*block_info[0]["array-location"][0])[:, np.newaxis]
    own[:, -1] |= ~own.any(axis=1)  # Earlier copies of a row can crowd it out of its own list.
    return found[~own].reshape(len(found), -1)


def neighbours(
    X: Any,
    queries: Any,
    k: int,
    metric: MetricLike,
    targets_for: Callable[[da.Array], da.Array] | None = None,
    /,
    *,
    algorithm: str = "auto",
    include_self: bool = False,
    **parameters: Any,
) -> da.Array:
    """Return (m, k) records of a distance, an id and, if asked for, that row's target, which travels with it."""
    rows, k = _arrays.finite(_arrays.as_rows(X, "X"), "X"), as_count(k, "k")
    leaves_self_out = queries is None and not include_self
    require_enough_rows(k, len(rows), leaves_self_out, "X")
    as_choice(algorithm, "algorithm", ALGORITHMS)
    asked = rows
    if queries is not None:
        asked = _arrays.finite(_arrays.as_rows(queries, "queries", rows.shape[1], column_names(X)), "queries")
    fields: list[Any] = [("distance", np.float64), ("id", np.int64)]
    inputs = [rows, "xd", da.from_array(np.array(_arrays.first_rows(rows)), chunks=1), "x"]
    if targets_for:
        targets = _arrays.beside(rows, targets_for(rows))
        fields.append(("target", targets.dtype, targets.shape[1:]))
        inputs += [targets, "xt"[: targets.ndim]]
    record, keep = np.dtype(fields, align=True), k + leaves_self_out
    find = functools.partial(
        search.knn, metric=metric, algorithm=algorithm, **complete_parameters(metric, parameters, rows)
    )
    meta = np.empty((0, 0), record)
    found = da.blockwise(
        functools.partial(_candidates, find=find, keep=keep, record=record),
        "qx",
        _arrays.cut(asked, _CANDIDATE_BYTES // (keep * record.itemsize)),
        "qd",
        *inputs,
        adjust_chunks={"x": tuple(min(keep, size) for size in rows.chunks[0])},
        align_arrays=False,
        meta=meta,
    )
    merge = functools.partial(_merge, keep=keep)
    tree = {"split_every": _arrays.FAN_IN, "output_size": keep, "dtype": record, "meta": meta, "name": "nearest"}
    found = da.reduction(found, _as_found, merge, axis=1, keepdims=True, **tree)
    return found.map_blocks(_without_self, chunks=(found.chunks[0], (k,)), meta=meta) if leaves_self_out else found


def _field(found: np.ndarray, field: str) -> np.ndarray:
    return found[field].copy()


def knn(
    X: Any,
    queries: Any = None,
    k: int = 5,
    metric: MetricLike = "euclidean",
    *,
    algorithm: str = "auto",
    include_self: bool = False,
    **metric_params: Any,
) -> tuple[da.Array, da.Array]:
    """Find the `k` rows of `X` nearest to each query: the answer of `fastknn.knn`, to the bit.

    Parameters
    ----------
    X : dask array or array_like of shape (n, d)
        In any chunks.
    queries : dask array or array_like of shape (m, d) or (d,), optional
        By default each row of `X` is a query, and is left out of its own answer by index.
    k, metric, algorithm, include_self, **metric_params
        As in `fastknn.knn`. Estimating ``V`` or ``VI`` takes two passes over `X`, during this call.

    Returns
    -------
    distances : dask array of shape (m, k), float64
    indices : dask array of shape (m, k), int64
        Both are lazy. Compute them together, with ``dask.compute(distances, indices)``, to search only once.

    Examples
    --------
    >>> X = da.from_array([[0, 0], [3, 4], [6, 8]], chunks=1)
    >>> knn(X, [[7, 7]], k=2)[1].compute()
    array([[2, 1]])
    """
    found = neighbours(X, queries, k, metric, algorithm=algorithm, include_self=include_self, **metric_params)
    distances, ids = (found.map_blocks(_field, name, dtype=found.dtype[name]) for name in ("distance", "id"))
    return distances, ids
