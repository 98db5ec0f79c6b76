"""V and VI from all of X. Terms are grouped and added as on one machine, so the distances keep their bits."""

from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np

from .. import _metrics
from .._runtime.threads import slices


def _terms(chunk: np.ndarray, group: int, origin: np.ndarray, term: Callable[..., np.ndarray]) -> list[np.ndarray]:
    return [term(np.subtract(chunk[rows], origin, order="C")) for rows in slices(len(chunk), group)]


def _total(rows: da.Array, origin: np.ndarray, term: Callable[..., np.ndarray]) -> np.ndarray:
    """Terms are computed side by side; only the running total goes from chunk to chunk."""
    group, total = max(1, _metrics._MOMENT_BYTES // 8 // rows.shape[1]), 0
    for chunk in rows.rechunk({0: group * max(1, rows.chunksize[0] // group)}).to_delayed().ravel():
        total = dask.delayed(sum)(dask.delayed(_terms)(chunk, group, origin, term), total)
    return dask.compute(total)[0]


def _scatter(rows: da.Array, full: bool) -> np.ndarray:
    origin = rows[0].compute().astype(np.float64)
    mean = origin + _total(rows, origin, lambda offsets: offsets.sum(axis=0)) / len(rows)
    subscripts = "ij,ik->jk" if full else "ij,ij->j"
    return _total(rows, mean, lambda offsets: np.einsum(subscripts, offsets, offsets)) / (len(rows) - 1)


def complete_parameters(metric: _metrics.MetricLike, parameters: dict[str, Any], rows: da.Array) -> dict[str, Any]:
    """Check the metric, and return parameters that leave no chunk anything to estimate from its own rows."""
    if callable(metric):
        return parameters
    name, (count, width) = _metrics.canonical_name(metric), rows.shape
    if name == "seuclidean" and parameters.get("V") is None and count > 1:
        parameters = parameters | {"V": _scatter(rows, full=False)}
    if name == "mahalanobis" and parameters.get("VI") is None and count > width:
        parameters = parameters | {"VI": np.linalg.inv(_scatter(rows, full=True)).T}
    _metrics.resolve(metric, parameters, [np.empty((0, width), rows.dtype)])  # Also refuses too few rows to estimate.
    return parameters
