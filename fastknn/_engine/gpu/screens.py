"""The coordinates and the slack of each screen on the GPU, and packing rows for it."""

from typing import Any, NamedTuple

import cupy as cp
import numpy as np

from ..._devices import on_host
from ..._kernels.gpu.pack import CODE_LENGTH, SHARES, Facts, Frame, Slack, arithmetic_of, encoder, square_adder
from ..._kernels.gpu.screen import Curve
from ..._kernels.metrics import DOT, L2, PARTS, STRAIGHT
from ..._metrics import Metric
from ..._plan import FLOAT64
from ..._runtime import card
from ..._runtime.memory import padded
from ..frames import Survey
from .plan import ALIGNED_ROWS

FLOAT16 = np.dtype(np.float16)
_SURVEYED = 144
_FLOOR = 2.0**-100  # More than underflow can take from a score.
_EXACT_ROUNDING = 2.0**-20  # More than the exact routine's own error in a square, relative.


class Packed(NamedTuple):
    codes: Any
    facts: Facts
    wild: Any  # One flag: whether any row is.


class Products:
    """Bounds from the product of two rows' directions, rounded to `level`."""

    def __init__(self, survey: Survey, frame: Frame, level: np.dtype) -> None:
        metric, self.level, self._frame = survey.metric, level, frame
        assert metric.shape
        width, low, high = metric.width, metric.shape.low, metric.shape.high
        code_unit, unit = (float(np.finfo(dtype).eps) / 2 for dtype in (level, arithmetic_of(level)))
        # Tensor cores may cut off, not round, as they add float16 products.
        cosine = 3.01 * code_unit + (width + 16) * (6 if level == FLOAT16 else 2) * unit
        square = 0.0 if metric.signed else 16 * unit + (width / 4 + 32) * 2.0**-53
        self.slack = Slack(-2 / CODE_LENGTH**2, cosine, square, _FLOOR, float(not metric.signed))
        rooted, stretch = metric.curve == STRAIGHT, (high / low) ** 2 * (1 + _EXACT_ROUNDING)
        gain = survey.scale / low if rooted else (survey.scale / low) ** 2
        self.curve = Curve(2 * survey.scale**2, False, 1.0) if metric.signed else Curve(gain, rooted, stretch)

    def pack(self, rows: Any) -> Packed:
        array, depth = rows[0], len(self._frame.centre)
        count, squares = padded(len(array), ALIGNED_ROWS), cp.empty(len(array) * SHARES)
        facts = Facts(*(cp.empty(count, arithmetic_of(self.level)) for _ in Facts._fields))
        packed = Packed(cp.empty((count, depth), self.level), facts, cp.zeros(1, np.int64))
        square_adder(array.dtype)(len(squares), rows, self._frame, squares)
        encoder(array.dtype, self.level)(count * depth // PARTS, rows, self._frame, self.slack, squares, *packed)
        return packed


class Exact:
    """For a metric that no product bounds: the distance itself is the score. It notices no row that is not finite."""

    level, slack, curve = FLOAT64, Slack(1.0, 0.0, 0.0, 0.0, 0.0), Curve(1.0, False, 1.0)

    def pack(self, rows: Any) -> Packed:
        count = padded(len(rows[0]), ALIGNED_ROWS)
        return Packed(rows[0], Facts(cp.zeros(count), cp.ones(count)), cp.ones(1, np.int64))


type Screen = Products | Exact


def screens_for(metric: Metric, array: Any) -> list[Screen]:
    """Return the screens to try on these rows, the coarsest first."""
    if metric.geometry not in (L2, DOT) or not metric.shape:
        return [Exact()]
    survey = Survey(metric, on_host(array[:: max(1, len(array) // _SURVEYED)]), FLOAT64)
    lines = np.zeros((2, padded(metric.width, PARTS)))
    lines[:, : metric.width] = survey.centre, survey.columns * survey.scale
    frame = Frame(*card.upload(lines))
    return [Products(survey, frame, level) for level in (FLOAT16, FLOAT64)]
