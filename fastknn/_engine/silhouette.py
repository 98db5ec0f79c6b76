"""Mean distances from each row to each cluster, reduced from blocks of the matrix while they are in the cache."""

import math
from typing import Any

import numpy as np

from .. import _plan
from .._kernels.matrix import add_by_cluster
from .._metrics import Metric
from .._runtime import threads
from .._runtime.progress import Progress
from .matrix import entry_cost, fill_block, is_tiled

_BAND, _STRETCH = 192, 576  # Fixed, so that the order of the sums does not depend on the threads.
# The power of the rows' scale that each distance grows with.
_DEGREES = dict.fromkeys(("euclidean", "manhattan", "chebyshev", "minkowski"), 1) | {
    "sqeuclidean": 2,
    "inner_product": 2,
}


def _bring_into_range(metric: Metric, rows: np.ndarray) -> None:
    """Scale rows in place, which changes no silhouette, if sums of their distances could overflow or lose digits."""
    if rows.dtype.char == "d" and metric.name in _DEGREES:
        exponent, most = math.frexp(max(rows.max(), -rows.min()))[1], 900 // _DEGREES[metric.name]
        if abs(exponent) > most:
            np.ldexp(rows, most * (exponent > 0) - exponent, out=rows)


def _distances(metric: Any, left: np.ndarray, right: np.ndarray, tiled: bool, room: np.ndarray) -> np.ndarray:
    block = room[: len(left) * len(right)].reshape(len(left), len(right))
    if metric.compiled:
        fill_block(metric, left, right, (block, len(right), 1, 0), tiled, upper=False)
    else:
        block[:] = [metric.measure_in_python(row, right) for row in left]
    return block


def mean_distances(metric: Metric, array: np.ndarray, codes: np.ndarray, progress: bool) -> np.ndarray:
    """Return, for each row, the mean distance to the rest of its cluster and that to the nearest other cluster."""
    count, order, sizes = len(array), np.argsort(codes, kind="stable"), np.bincount(codes)
    grouped, codes, starts = array[order], codes[order], np.append(0, np.cumsum(sizes))
    _bring_into_range(metric, grouped)
    tiled, means = is_tiled(metric, count, count, _plan.FLOAT64), np.empty((2, count))

    def reduce_band(band: slice) -> None:
        rows = np.arange(band.stop - band.start)
        sums, room = np.zeros((len(rows), len(sizes))), np.empty(_BAND * _STRETCH)
        for part in threads.slices(count, _STRETCH):
            block = _distances(metric, grouped[band], grouped[part], tiled, room)
            if part.start <= band.start < part.stop:
                block[rows, rows + band.start - part.start] = 0.0
            first, columns = codes[part.start], part.stop - part.start
            edges = (starts[first : codes[part.stop - 1] + 2] - part.start).clip(0, columns)
            add_by_cluster(block, columns, edges, sums, first, len(sizes))
        with np.errstate(invalid="ignore"):
            means[0, order[band]] = sums[rows, codes[band]] / (sizes[codes[band]] - 1)
        sums[rows, codes[band]] = np.inf
        means[1, order[band]] = (sums / sizes).min(axis=1)
        bar.advance(len(rows) * count)

    helpers = _plan.threads_for(count * count * entry_cost(metric, _plan.FLOAT64, tiled)) if metric.compiled else 1
    with Progress(progress, count * count, "silhouette") as bar:
        threads.run(reduce_band, threads.slices(count, _BAND), helpers)
    return means
