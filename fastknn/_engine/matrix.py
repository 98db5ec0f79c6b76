"""Filling distance matrices, a block to a task."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _plan
from .._kernels.matrix import BATCH, exact_filler, mender, mirrorer, tile_filler
from .._kernels.metrics import MAX
from .._kernels.tile import PANEL
from .._metrics import Metric
from .._runtime import threads
from .._runtime.cpu import LANES
from .._runtime.memory import aligned, padded
from .._runtime.progress import SILENT, Progress
from .frames import NO_ROWS
from .tiling import Tiling, tiling_for

_BAND_BYTES = 2**22


def _fill_by_tiles(metric: Metric, block: tuple[Any, ...], target: Any, tiling: Tiling) -> None:
    rows, height, columns, length = block[:4]
    precision, width, by_products = target[0].dtype, metric.width, len(tiling.centre) > 0
    block += (*np.empty((2, (max(height, length) + PANEL) // LANES + 1), np.int32),)
    held = min(max(_plan.CACHED_BYTES // (width * precision.itemsize) // PANEL, 1) * PANEL, padded(length, PANEL))
    singles, panels = padded(height, LANES) * width, held * width
    room = aligned(singles + panels + held + height + LANES, precision)
    stages = metric.stage(rows[0].dtype, precision), metric.stage(columns[0].dtype, precision)
    work = room[:singles], room[singles : singles + panels], room[singles + panels :], np.empty(width * LANES)
    if tile_filler(metric.geometry, precision, by_products)(block, *stages, target, tiling, *work):
        return
    low = high = 0.0  # A tile of maxima drops NaN, so no entry of an odd row can be trusted.
    if by_products:
        low, high = 0.0, math.inf
    elif metric.geometry != MAX:
        limits = np.finfo(precision)
        low, high = float(limits.tiny / limits.eps) * width, float(limits.max)
        low = math.sqrt(low) if tiling.rooted else -1.0 if metric.prepared else low
    routines = metric.read(rows[0].dtype), metric.measure(columns[0].dtype)
    mender(precision)(block, *routines, target, low, high, np.empty(2 * width + BATCH))


def fill_block(
    metric: Metric, left: np.ndarray, right: np.ndarray, target: Any, tiling: Tiling | None, upper: bool
) -> None:
    """Write the distances between two blocks of rows to a `Target`."""
    if tiling:
        _fill_by_tiles(metric, (metric.rows(left), len(left), metric.rows(right), len(right), upper), target, tiling)
        return
    if len(right) < 4 < len(left) and not upper and not target[3] and metric.name != "user":
        left, right, target = right, left, (target[0], target[2], target[1], 0)  # `measure` likes many rows.
    rows, columns = metric.rows(left), metric.rows(right)
    if metric.prepared and len(left) >= 4:  # Prepare each row once, not once for each pair.
        columns, measure = metric.ready(columns), metric.measure(None)
    else:
        measure = metric.measure(columns[0].dtype)
    block, work = (rows, len(left), columns, len(right), upper, NO_ROWS, NO_ROWS), np.empty(2 * metric.width + BATCH)
    exact_filler(target[0].dtype)(block, metric.read(rows[0].dtype), measure, target, work)


def entry_cost(metric: Metric, precision: np.dtype, tiling: Tiling | None) -> float:
    return 1.5 + _plan.tile_pair(metric.width, precision) if tiling else _plan.exact_pair(metric)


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
    tiling = tiling_for(metric, left, other, out.dtype)
    each = entry_cost(metric, out.dtype, tiling)
    upper = condensed or (right is None and each > 3.5 and metric.name != "user" and rows > 4 * LANES)
    blocks, helpers = _blocks(metric, rows, columns, each, upper)

    def fill(block: tuple[slice, slice]) -> None:
        band, part = block
        i, j = band.start, part.start
        if condensed:
            target = flat, i * rows - (i + 1) * (i + 2) // 2 + j, 1, rows - i
        else:
            target = flat[i * columns + j :], columns, 1, 0
        fill_block(metric, left[band], other[part], target, tiling, upper and i == j)
        bar.advance((band.stop - i) * (part.stop - j))

    total = sum((band.stop - band.start) * (part.stop - part.start) for band, part in blocks) if progress else 0
    with Progress(True, total, "distances") if progress else SILENT as bar:
        threads.run(fill, blocks, helpers)
    if upper and not condensed:
        mirror, bands = mirrorer(out.dtype), threads.slices(rows, 16 * LANES)[::-1]
        threads.run(lambda band: mirror(flat, rows, band.start, band.stop), bands, helpers)
    if finish:
        threads.run(lambda band: finish(flat[band]), threads.slices(len(flat), 2**18), helpers)
