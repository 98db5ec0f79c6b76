"""Filling distance matrices, a block to a task."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _plan
from .._kernels.matrix import BATCH, SUM_RUN, exact_filler, mender, mirrorer, tile_filler
from .._kernels.metrics import L2, MAX, STRAIGHT
from .._kernels.tile import PANEL
from .._metrics import Metric
from .._runtime import threads
from .._runtime.cpu import LANES
from .._runtime.memory import aligned, padded
from .._runtime.progress import SILENT, Progress
from .frames import NO_ROWS

_TILED = ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "inner_product", "cosine", "correlation")
_BAND_BYTES = 2**22
_SAMPLE, _SCATTERED = 24, 2654435761  # A large prime step meets no period in the rows.
# Nine tenths of what is promised. The rest is for centring, the root and the conversion.
_TOLERANCES = {_plan.FLOAT32: 0.9e-5, _plan.FLOAT64: 0.9e-12}


class Tiling(NamedTuple):
    """A kernel's `Form`. Without a centre, tiles sum direct differences."""

    rooted: bool
    factor: float
    centre: np.ndarray = np.empty(0)
    least_share: float = 0.0


def _sample(metric: Metric, array: np.ndarray) -> np.ndarray:
    return metric.ready(metric.rows(array[np.arange(_SAMPLE) * _SCATTERED % len(array)]))[0]


def _by_products(direct: Tiling, metric: Metric, left: np.ndarray, right: np.ndarray, precision: np.dtype) -> Tiling:
    """Return a tiling by products, unless a sample shows that too many entries would have to be mended."""
    roundings = min(metric.width, SUM_RUN) + metric.width / SUM_RUN + 6
    roundings *= 1 + (precision == _plan.FLOAT64)  # Norms are summed in float64, in the same runs.
    least_share = roundings * float(np.finfo(precision).eps) / 2 / (_TOLERANCES[precision] * (1 + direct.rooted))
    with np.errstate(all="ignore"):
        ours, theirs = _sample(metric, left), _sample(metric, right[::-1])
        centre = np.concatenate([ours, theirs]).mean(axis=0).astype(precision).astype(np.float64)
        ours, theirs = ours - centre, theirs - centre
        norms = (ours * ours).sum(axis=1)[:, np.newaxis] + (theirs * theirs).sum(axis=1)
        sound = norms - 2 * np.einsum("ij,kj", ours, theirs) > least_share * norms
    pays = least_share < 0.5 and sound.mean() > 1 - _plan.MOST_MENDED
    return direct._replace(centre=centre, least_share=least_share) if pays else direct


def tiling_for(metric: Metric, left: np.ndarray, right: np.ndarray, precision: np.dtype) -> Tiling | None:
    """Return None to measure each entry exactly. The number of threads has no say, so that it changes no bit."""
    rows, columns = len(left), len(right)
    if metric.name not in _TILED or (metric.weighted and not metric.prepared):
        return None
    if metric.width > (4096 if precision == _plan.FLOAT32 else 2**19):  # Sums would lose more than is promised.
        return None
    tiles = padded(rows, 8) * padded(columns, PANEL) * _plan.tile_pair(metric.width, precision)
    if tiles + (rows + columns) * metric.width / 4 + 20_000 >= rows * columns * _plan.exact_pair(metric):
        return None
    direct = Tiling(metric.geometry == L2 and metric.curve == STRAIGHT, 0.5 if metric.prepared else 1.0)
    if metric.geometry == L2 and _plan.tries_products(rows, columns, metric.width):
        return _by_products(direct, metric, left, right, precision)
    return direct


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
