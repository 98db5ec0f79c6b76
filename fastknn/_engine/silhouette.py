"""Mean distances from each row to each cluster, reduced from blocks of the matrix while they are in the cache."""

import math
from typing import Any

import numpy as np

from .. import _plan
from .._kernels.silhouette import add_columns, add_rows
from .._metrics import Metric
from .._runtime import threads
from .._runtime.progress import Progress
from .matrix import entry_cost, fill_block
from .tiling import Tiling, tiling_for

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


def _distances(metric: Any, left: np.ndarray, right: np.ndarray, tiling: Tiling | None) -> np.ndarray:
    if not metric.compiled:
        return np.array([metric.measure_in_python(row, right) for row in left], np.float64)
    block = np.empty((len(left), len(right)))
    fill_block(metric, left, right, (block, len(right), 1, 0), tiling, upper=False)
    return block


def mean_distances(metric: Metric, array: np.ndarray, codes: np.ndarray, progress: bool) -> np.ndarray:
    """Return, for each row, the mean distance to the rest of its cluster and that to the nearest other cluster."""
    count, order, sizes = len(array), np.argsort(codes, kind="stable"), np.bincount(codes)
    grouped, codes, starts = array[order], codes[order].astype(np.int64), np.append(0, np.cumsum(sizes))
    _bring_into_range(metric, grouped)
    tiling, means = tiling_for(metric, grouped, grouped, _plan.FLOAT64), np.empty((2, count))
    each = entry_cost(metric, _plan.FLOAT64, tiling)
    helpers = _plan.threads_for(count * count * each) if metric.compiled else 1
    bands = threads.slices(count, _plan.silhouette_band(count, each))

    def add_block(band: slice, part: slice, band_sums: np.ndarray, part_sums: np.ndarray | None = None) -> None:
        block = _distances(metric, grouped[band], grouped[part], tiling)
        if band == part:
            np.fill_diagonal(block, 0.0)
        elif part_sums is not None:
            add_columns(block, np.empty(block.shape[1]), band.start, codes, starts, part_sums)
            bar.advance(block.size)
        add_rows(block, block.shape[1], part.start, codes, starts, band_sums)
        bar.advance(block.size)

    def take_means(band: slice, sums: np.ndarray) -> None:
        own = np.arange(len(sums)), codes[band]
        with np.errstate(invalid="ignore"):
            means[0, order[band]] = sums[own] / (sizes[codes[band]] - 1)
        sums[own] = np.inf
        means[1, order[band]] = np.divide(sums, sizes, out=sums).min(axis=1)

    def reduce_band(band: slice) -> None:
        sums = np.zeros((band.stop - band.start, len(sizes)))
        for part in bands:
            add_block(band, part, sums)
        take_means(band, sums)

    with Progress(progress, count * count, "silhouette") as bar:
        if metric.name == "user" or 8 * count * len(sizes) > _plan.BLOCK_BYTES:
            threads.run(reduce_band, bands, helpers)
            return means
        sums = np.zeros((count, len(sizes)))  # With every row's sums at hand, one block serves both of its sides.
        for pairs in threads.pairings(len(bands)):
            meetings = [(bands[one], bands[other]) for one, other in pairs]
            threads.run(lambda both: add_block(both[0], both[1], sums[both[0]], sums[both[1]]), meetings, helpers)
    take_means(slice(0, count), sums)
    return means
