"""Choosing how a matrix is filled: exactly, by tiles of differences, or by tiles of products."""

import math
from typing import NamedTuple

import numpy as np

from .. import _plan
from .._kernels.matrix import SUM_RUN
from .._kernels.metrics import L2, STRAIGHT
from .._kernels.tile import PANEL
from .._metrics import Metric
from .._runtime.memory import padded

_TILED = ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "inner_product", "cosine", "correlation")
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


def _round_centre(rows: np.ndarray) -> np.ndarray:
    """Return the mean with few digits, so that rows of whole numbers still give exact sums."""
    mean = rows.mean(axis=0)
    exponent = math.frexp(abs(rows - mean).mean())[1] - 3
    return np.ldexp(np.round(np.ldexp(mean, -exponent)), exponent)


def _by_products(direct: Tiling, metric: Metric, left: np.ndarray, right: np.ndarray, precision: np.dtype) -> Tiling:
    """Return a tiling by products, unless a sample shows that too many entries would have to be mended."""
    roundings = min(metric.width, SUM_RUN) + metric.width / SUM_RUN + 6
    roundings *= 1 + (precision == _plan.FLOAT64)  # Norms are summed in float64, in the same runs.
    least_share = roundings * float(np.finfo(precision).eps) / 2 / (_TOLERANCES[precision] * (1 + direct.rooted))
    with np.errstate(all="ignore"):
        ours, theirs = _sample(metric, left), _sample(metric, right[::-1])
        centre = _round_centre(np.concatenate([ours, theirs])).astype(precision).astype(np.float64)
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
