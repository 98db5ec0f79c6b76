"""Every distance, defined once, in float64.

Each takes two rows `u` and `v`, their column `weights` (None if there are none) and one `constant`.
"""

import math
from typing import Any

import numpy as np
from numba import int64, uint8

from ..._runtime.compiler import inline
from ..simd import popcount, select, view
from .columns import SAFE_HIGH, SAFE_LOW, largest_of, power_of_two, products, sum_of, total_weight

_LARGEST = float(np.finfo(np.float64).max)


@inline
def _gaps_in(unit: float, a: Any, b: Any) -> Any:
    """Divide first only where the difference overflows: elsewhere the quotients might."""
    return select(abs(a - b) < np.inf, (a - b) / unit, a / unit - b / unit)


@inline
def _gap_in(unit: float, a: float, b: float) -> float:
    return (a - b) / unit if abs(a - b) < np.inf else a / unit - b / unit


_squared_gaps = sum_of(lambda a, b, w, unit: (a - b) * w * (a - b))
_gaps = sum_of(lambda a, b, w, unit: abs(a / unit - b / unit) * w)
_weighted_gaps = sum_of(lambda a, b, w, unit: _gaps_in(unit, a, b) * w)
_sizes = sum_of(lambda a, b, w, unit: abs(a / unit + b / unit) * w)
_unequal = sum_of(lambda a, b, w, unit: select(a != b, w, 0.0))
_both = sum_of(lambda a, b, w, unit: select((a != 0.0) & (b != 0.0), w, 0.0))
_only_first = sum_of(lambda a, b, w, unit: select((a != 0.0) & (b == 0.0), w, 0.0))
_only_one = sum_of(lambda a, b, w, unit: select((a != 0.0) ^ (b != 0.0), w, 0.0))
_neither = sum_of(lambda a, b, w, unit: select((a == 0.0) & (b == 0.0), w, 0.0))
_graded_only_one = sum_of(lambda a, b, w, unit: (a * (1.0 - b) + b * (1.0 - a)) * w)
_largest_gap = largest_of(lambda a, b, w, unit: select(w > 0.0, abs(a - b), 0.0))


@sum_of
def _rescaled_squared_gaps(a: Any, b: Any, w: Any, unit: float) -> Any:
    gap = _gaps_in(unit, a, b)
    return select((w == 0.0) & (gap == gap), 0.0, gap * w * gap)  # A column without weight may have overflowed.


@sum_of
def _relative_gaps(a: Any, b: Any, w: Any, unit: float) -> Any:
    shrink = select(abs(a) + abs(b) > SAFE_HIGH, 0.25, 1.0)
    size = abs(a * shrink) + abs(b * shrink)
    return select(size == 0.0, 0.0, abs(a * shrink - b * shrink) / size * w)


@inline
def euclidean(u: Any, v: Any, weights: Any, constant: float) -> float:
    total = _squared_gaps(u, v, weights, 1.0)
    if SAFE_LOW < total < SAFE_HIGH:
        return math.sqrt(total)
    largest = _largest_gap(u, v, weights, 1.0)
    unit = power_of_two(largest)
    return math.sqrt(_rescaled_squared_gaps(u, v, weights, unit)) * unit if largest else 0.0


@inline
def sqeuclidean(u: Any, v: Any, weights: Any, constant: float) -> float:
    total = _squared_gaps(u, v, weights, 1.0)
    if weights is None or total < np.inf:
        return total
    return _rescaled_squared_gaps(u, v, weights, 2.0) * 4.0


@inline
def manhattan(u: Any, v: Any, weights: Any, constant: float) -> float:
    total = _gaps(u, v, weights, 1.0)
    return total if total < np.inf else _gaps(u, v, weights, 2.0) * 2.0


@inline
def chebyshev(u: Any, v: Any, weights: Any, constant: float) -> float:
    return _largest_gap(u, v, weights, 1.0)


@inline
def _powered_gaps(u: Any, v: Any, weights: Any, p: float, unit: float) -> float:
    total = 0.0
    whole_power = int(p) if p < 16 and p == int(p) else 0
    for at in range(len(u)):
        gap = abs(_gap_in(unit, u[at], v[at]))
        weight = 1.0 if weights is None else weights[at]
        power = gap if whole_power else gap**p
        for _ in range(1, whole_power):
            power *= gap
        total += power * weight if weight else 0.0
    return total


@inline
def minkowski(u: Any, v: Any, weights: Any, p: float) -> float:
    total = _powered_gaps(u, v, weights, p, 1.0)
    if SAFE_LOW < total < SAFE_HIGH:
        return total ** (1.0 / p)
    largest = _largest_gap(u, v, weights, 1.0)
    unit = _LARGEST if largest == np.inf else largest
    return _powered_gaps(u, v, weights, p, unit) ** (1.0 / p) * unit if unit else 0.0


@inline
def inner_product(u: Any, v: Any, weights: Any, constant: float) -> float:
    total = products(u, v, weights, 1.0)
    if not abs(total) < np.inf:
        total = products(u, v, weights, 2.0**530) * 2.0**530 * 2.0**530
    return 0.0 - total


@inline
def between_directions(u: Any, v: Any, weights: Any, for_zero_rows: float) -> float:
    """Cosine distance of unit rows. Unlike `1 - <u, v>`, it is 0 for equal rows and keeps its digits near 0."""
    total = _squared_gaps(u, v, None, 1.0)
    return for_zero_rows if math.isnan(total) else total / 2


@inline
def _quadratic_form(u: Any, v: Any, matrix: Any, unit: float) -> float:
    width, total = len(u), 0.0
    for at in range(width):
        total += _gap_in(unit, u[at], v[at]) * _weighted_gaps(u, v, matrix[at * width :], unit)
    return total


@inline
def mahalanobis(u: Any, v: Any, matrix: Any, for_negative_forms: float) -> float:
    total = _quadratic_form(u, v, matrix, 1.0)
    if SAFE_LOW < total < SAFE_HIGH:
        return math.sqrt(total)
    unit = power_of_two(_largest_gap(u, v, None, 1.0))
    total = _quadratic_form(u, v, matrix, unit)
    return for_negative_forms if total < 0.0 else math.sqrt(total) * unit


@inline
def haversine(u: Any, v: Any, weights: Any, constant: float) -> float:
    north, east = math.sin((u[0] - v[0]) / 2), math.sin((u[1] - v[1]) / 2)
    share = north * north + math.cos(u[0]) * math.cos(v[0]) * (east * east)
    return 2 * math.asin(math.sqrt(1.0 if share > 1.0 else 0.0 if share < 0.0 else share))


@inline
def braycurtis(u: Any, v: Any, weights: Any, constant: float) -> float:
    gaps, sizes = _gaps(u, v, weights, 1.0), _sizes(u, v, weights, 1.0)
    return gaps / sizes if gaps + sizes < np.inf else _gaps(u, v, weights, 2.0**64) / _sizes(u, v, weights, 2.0**64)


@inline
def canberra(u: Any, v: Any, weights: Any, constant: float) -> float:
    return _relative_gaps(u, v, weights, 1.0)


@inline
def jensenshannon(u: Any, v: Any, weights: Any, constant: float) -> float:
    total = 0.0
    for at in range(len(u)):
        a, b = u[at], v[at]
        if not (a >= 0.0 and b >= 0.0):
            return np.inf
        twice_share = 2.0 / (a + b) if a + b > SAFE_LOW else 0.0
        if twice_share and a != b:
            total += (a * math.log(a * twice_share) if a else 0.0) + (b * math.log(b * twice_share) if b else 0.0)
    return math.sqrt(max(total, 0.0) / 2)


@inline
def hamming(u: Any, v: Any, weights: Any, constant: float) -> float:
    return _unequal(u, v, weights, 1.0) / total_weight(u, weights)


@inline
def jaccard(u: Any, v: Any, weights: Any, constant: float) -> float:
    differing = _only_one(u, v, weights, 1.0)
    return differing / (differing + _both(u, v, weights, 1.0)) if differing else 0.0


@inline
def dice(u: Any, v: Any, weights: Any, constant: float) -> float:
    if weights is None:  # SciPy takes the values as they are only when there are no weights.
        differing, shared = _graded_only_one(u, v, weights, 1.0), products(u, v, weights, 1.0)
    else:
        differing, shared = _only_one(u, v, weights, 1.0), _both(u, v, weights, 1.0)
    return differing / (2 * shared + differing)


@inline
def rogerstanimoto(u: Any, v: Any, weights: Any, constant: float) -> float:
    differing = _only_one(u, v, weights, 1.0)
    return 2 * differing / (total_weight(u, weights) + differing)


@inline
def russellrao(u: Any, v: Any, weights: Any, constant: float) -> float:
    weight = total_weight(u, weights)
    return (weight - _both(u, v, weights, 1.0)) / weight


@inline
def sokalsneath(u: Any, v: Any, weights: Any, constant: float) -> float:
    differing = 2 * _only_one(u, v, weights, 1.0)
    return differing / (differing + _both(u, v, weights, 1.0))


@inline
def yule(u: Any, v: Any, weights: Any, constant: float) -> float:
    crossed = _only_first(u, v, weights, 1.0) * _only_first(v, u, weights, 1.0)
    return 2 * crossed / (_both(u, v, weights, 1.0) * _neither(u, v, weights, 1.0) + crossed) if crossed else 0.0


@inline
def _count_bits(u: Any, v: Any) -> tuple[int, int]:
    """Count the bits that differ, and those set in either. `u` holds its bytes packed, as `keep_packed` leaves it."""
    a, b = view(u, int64), view(v, int64)
    differing = either = 0
    for at in range(len(b)):
        differing += popcount(a[at] ^ b[at])
        either += popcount(a[at] | b[at])
    for at in range(8 * len(b), len(v)):
        differing += popcount(view(u, uint8)[at] ^ v[at])
        either += popcount(view(u, uint8)[at] | v[at])
    return differing, either


@inline
def packed_hamming(u: Any, v: Any, weights: Any, constant: float) -> float:
    return _count_bits(u, v)[0] / (8 * len(v))


@inline
def packed_jaccard(u: Any, v: Any, weights: Any, constant: float) -> float:
    differing, either = _count_bits(u, v)
    return differing / either if either else 0.0
