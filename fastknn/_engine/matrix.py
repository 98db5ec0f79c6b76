"""Filling distance matrices, a block to a task."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _plan
from .._kernels.exact import read_all
from .._kernels.matrix import exact_filler, mirrorer, tile_filler
from .._kernels.metrics import L2, MAX, STRAIGHT
from .._kernels.tile import PANEL
from .._metrics import Metric
from .._runtime import threads
from .._runtime.cpu import LANES
from .._runtime.memory import aligned, padded
from .._runtime.progress import SILENT, Progress
from .frames import NO_ROWS

_TILED = ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "inner_product", "cosine", "correlation")
_CACHED_BYTES = 400_000
_BAND_BYTES = 2**22
_BATCH = 512


def is_tiled(metric: Metric, rows: int, columns: int, precision: np.dtype) -> bool:
    """Decided by the shape alone, so that the number of threads changes no bit."""
    if metric.name not in _TILED or (metric.weighted and not metric.prepared):
        return False
    if metric.width > (4096 if precision == _plan.FLOAT32 else 2**19):  # Sums would lose more than is promised.
        return False
    tiles = padded(rows, 8) * padded(columns, PANEL) * _plan.tile_pair(metric.width, precision)
    return tiles + (rows + columns) * metric.width / 4 + 20_000 < rows * columns * _plan.exact_pair(metric)


def fill_block(metric: Metric, left: np.ndarray, right: np.ndarray, target: Any, tiled: bool, upper: bool) -> None:
    """Write the distances between two blocks of rows to a `Target`."""
    rows, columns, precision, width = metric.rows(left), metric.rows(right), target[0].dtype, metric.width
    odd = np.empty((2, (max(len(left), len(right)) + PANEL) // LANES + 1), np.int32) if tiled else (NO_ROWS, NO_ROWS)
    block: tuple[Any, ...] = rows, len(left), columns, len(right), upper, odd[0], odd[1]
    low = high = 0.0
    if tiled:
        held = min(max(_CACHED_BYTES // (width * precision.itemsize) // PANEL, 1) * PANEL, padded(len(right), PANEL))
        singles = padded(len(left), LANES) * width
        strips = aligned(singles + held * width, precision)
        stages = metric.stage(rows[0].dtype, precision), metric.stage(columns[0].dtype, precision)
        rooted, factor = metric.geometry == L2 and metric.curve == STRAIGHT, 0.5 if metric.prepared else 1.0
        work = strips[:singles], strips[singles:], np.empty(width * LANES)
        if tile_filler(metric.geometry, precision)(block, *stages, target, rooted, factor, *work):
            return
        if metric.geometry != MAX:  # Whose tile drops NaN, so that no odd row's entry can be trusted.
            limits = np.finfo(precision)
            low, high = float(limits.tiny / limits.eps) * width, float(limits.max)
            low = math.sqrt(low) if rooted else -1.0 if metric.prepared else low
    elif len(right) < 4 < len(left) and not upper and not target[3] and metric.name != "user":
        rows, columns, target = columns, rows, (target[0], target[2], target[1], 0)  # `measure` likes many rows.
        block = rows, len(right), columns, len(left), False, NO_ROWS, NO_ROWS
    if metric.prepared and not tiled and block[1] >= 4:  # Prepare each row once, not once for each pair.
        ready = np.empty(columns[0].shape)
        read_all(columns, metric.read(columns[0].dtype), ready)
        block, measure = (*block[:2], metric.rows(ready), *block[3:]), metric.measure(None)
    else:
        measure = metric.measure(columns[0].dtype)
    exact_filler(precision)(block, metric.read(rows[0].dtype), measure, target, low, high, np.empty(2 * width + _BATCH))


def entry_cost(metric: Metric, precision: np.dtype, tiled: bool) -> float:
    return 1.5 + _plan.tile_pair(metric.width, precision) if tiled else _plan.exact_pair(metric)


def _blocks(metric: Metric, rows: int, columns: int, each: float, upper: bool) -> tuple[list[tuple[slice, slice]], int]:
    """Cut a matrix into bands of rows, so that threads write different pages, and cut bands only if they must be."""
    helpers = _plan.threads_for(rows * columns * each + (rows + columns) * metric.width / 4)
    if (
        helpers == 1
        and (rows + columns) * metric.width * 8 < _BAND_BYTES
        and rows * columns * each < _plan.THREAD_START
    ):
        return [(slice(0, rows), slice(0, columns))], 1
    most = max(_BAND_BYTES // (8 * metric.width) // LANES, 1) * LANES
    height = _plan.task_size(rows, columns * each + metric.width, helpers * (4 if upper else 1), LANES, least=384)
    height = min(max(height, min(rows, 128)) if columns > 8 * rows else height, most)
    length = min(int(_plan.LONGEST_TASK / (height * each)) + 1, max(_BAND_BYTES // (8 * metric.width), PANEL))
    if rows < height * helpers and not upper:
        length = min(length, padded(-(-columns // helpers), PANEL))
    bands = threads.slices(rows, height)
    return [
        (band, part)
        for band in bands
        for part in threads.slices(columns, max(length, height * upper), band.start * upper)
    ], helpers


def fill_matrix(
    metric: Metric,
    left: np.ndarray,
    right: np.ndarray | None,
    out: np.ndarray,
    progress: bool = False,
    finish: Callable[[np.ndarray], Any] | None = None,
) -> None:
    """Fill a C-contiguous `out`. Without `right` it is the square of `left`, or its condensed triangle if 1-D.

    `finish` changes the entries in place, a run at a time.
    """
    condensed, other = out.ndim == 1, left if right is None else right
    rows, columns, flat = len(left), len(other), out.reshape(-1)
    if not out.size:
        return
    tiled = is_tiled(metric, rows, columns, out.dtype)
    each = entry_cost(metric, out.dtype, tiled)
    upper = condensed or (right is None and each > 3.5 and metric.name != "user" and rows > 4 * LANES)
    blocks, helpers = _blocks(metric, rows, columns, each, upper)

    def fill(block: tuple[slice, slice]) -> None:
        band, part = block
        i, j = band.start, part.start
        if condensed:
            target = flat, i * rows - (i + 1) * (i + 2) // 2 + j, 1, rows - i
        else:
            target = flat[i * columns + j :], columns, 1, 0
        fill_block(metric, left[band], other[part], target, tiled, upper and i == j)
        bar.advance((band.stop - i) * (part.stop - j))

    total = sum((band.stop - band.start) * (part.stop - part.start) for band, part in blocks) if progress else 0
    with Progress(True, total, "distances") if progress else SILENT as bar:
        threads.run(fill, blocks, helpers)
    if upper and not condensed:
        mirror, bands = mirrorer(out.dtype), threads.slices(rows, 16 * LANES)[::-1]
        threads.run(lambda band: mirror(flat, rows, band.start, band.stop), bands, helpers)
    if finish:
        threads.run(lambda band: finish(flat[band]), threads.slices(len(flat), 2**18), helpers)
