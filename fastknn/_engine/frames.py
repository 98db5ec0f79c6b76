"""Choosing the coordinates that a screen works in, and packing rows into them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _plan
from .._inputs import is_tidy, kernel_dtype
from .._kernels.metrics import DOT, L1
from .._kernels.pack import FLOOR, Frame, Strips, depth_of, packer
from .._kernels.simd import INT8_BIAS
from .._kernels.survey import SAMPLED_STRIPS, SIZES, WORK_STRIPS, surveyor
from .._kernels.tile import PANEL
from .._metrics import Metric
from .._runtime import threads
from .._runtime.cpu import LANES
from .._runtime.memory import aligned, padded

NO_ROWS = np.empty(0, np.int32)
_HAVERSINE_ERROR = 1e-7  # The formula's own, as a chord, where latitudes are out of range and its terms cancel.


def fits_float32(dtype: np.dtype) -> bool:
    return dtype.itemsize <= 2 or dtype.char == "f"


def precision_for(metric: Metric, *dtypes: np.dtype) -> np.dtype:
    """Return float32 if it holds these rows as they are."""
    small = all(map(fits_float32, dtypes))
    return _plan.FLOAT32 if small and not metric.prepared and not metric.weighted else _plan.FLOAT64


class Survey:
    """The middle and the typical size of some rows, by medians, so that outliers move neither."""

    def __init__(self, metric: Metric, array: np.ndarray, precision: np.dtype) -> None:
        assert metric.shape
        width, self.metric, self.precision = metric.frame_width, metric, precision
        self.columns = np.ones(width) if metric.shape.columns is None else metric.shape.columns
        sample = array if is_tidy(array) else array[:: max(1, len(array) // (SAMPLED_STRIPS * LANES))]
        self.centre, sizes = np.zeros(width), np.empty(SIZES)
        found = self.centre[: width * (metric.geometry != DOT)], sizes
        work = np.empty(WORK_STRIPS * width * LANES, precision), np.empty(width * LANES)
        stage = metric.stage(array.dtype, precision)
        surveyor(precision)(metric.rows(sample), len(sample), stage, self.columns, *found, *work)
        sizes.sort()
        self.size = min(sizes[SIZES // 2] or sizes[-1] or abs(self.centre).max() or 1.0, 1e308)
        # Within these limits no distance between rows that are not wild can overflow, or underflow unnoticed.
        most = 100 if precision == _plan.FLOAT32 else 400
        self.scale = 2.0 ** -min(max(math.frexp(self.size)[1], -most), most)


class Screen:
    """One level of precision in a survey's coordinates. `as_stored`: all rows fit the survey's precision."""

    def __init__(self, survey: Survey, level: np.dtype, as_stored: bool = True) -> None:
        metric = self.metric = survey.metric
        assert metric.shape
        width, products = metric.frame_width, metric.geometry == DOT
        self.level, self.scale = level, survey.scale
        self.precision = _plan.FLOAT64 if level == _plan.FLOAT64 else survey.precision
        self.depth = depth_of(width, level)
        self.bias = INT8_BIAS if level == _plan.INT8 else 0
        slack = (width + 16) * 2.0**-23
        uncentred = level == _plan.FLOAT64 or (level == self.precision and as_stored)
        rounding = 2.0**-22 if not uncentred else 2.0**-48 if metric.weighted else 0.0
        rounding = slack if products else rounding * math.sqrt(width) if metric.geometry == L1 else rounding
        floor = FLOOR * width + (_HAVERSINE_ERROR * survey.scale if metric.name == "haversine" else 0.0)
        centre = np.zeros(width) if uncentred else survey.centre
        self.frame = Frame(centre, survey.columns * survey.scale, slack, rounding, floor, products)
        self.stretch = 1.0 if products else metric.shape.high / metric.shape.low * (1 + 4 * slack)
        self.gain = survey.scale**2 if products else survey.scale / metric.shape.low * (1 + 4 * slack)

    def strips(self, count: int, spare_vectors: int = 0, allocate: Callable[..., np.ndarray] = aligned) -> Strips:
        """Allocate room for `count` packed rows, a multiple of LANES."""
        word_bytes = count * self.depth * max(self.level.itemsize, 4) + 4 * LANES * spare_vectors
        block = allocate(word_bytes + 16 * count, np.uint8)
        step, norm, error, offset = block[word_bytes:].view(np.float32).reshape(4, count)
        return Strips(block[:word_bytes], self.depth, step, norm, error, offset.view(np.int32))

    def packing(self, rows: Any, precision: np.dtype | None = None) -> tuple[Any, tuple[Any, ...]]:
        """Return the kernel that packs `rows`, and its first argument, which serves one thread."""
        precision, size = precision or self.precision, len(self.frame.centre) * LANES
        stage = self.metric.stage(kernel_dtype(rows[0].dtype), precision)
        job = (rows, self.frame, stage, aligned(size + 3 * LANES, precision), np.empty(size))
        return packer(self.level, precision).load(), job

    def pack_panels(self, rows: Any, chosen: np.ndarray, count: int) -> tuple[Strips, bool]:
        """Pack the first `count` rows for the lanes of a tile, and tell whether any is wild."""
        strips, wild = self.strips(padded(count, PANEL)), []
        word_bytes = len(strips.words) // len(strips.error)

        def pack_part(part: slice) -> None:
            pack, job = self.packing(rows)
            out = (strips.words[part.start * word_bytes :], self.depth, *(facts[part] for facts in strips[2:]))
            wild.append(pack(job, chosen, part.start, count, out, self.bias, 0))

        each = _plan.pack_row(self.metric)
        helpers = _plan.threads_for(count * each)
        parts = threads.slices(len(strips.error), _plan.task_size(count, each, helpers, PANEL))
        threads.run(pack_part, parts, helpers)
        return strips, any(wild)
