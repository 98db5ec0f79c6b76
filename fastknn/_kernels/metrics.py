"""Every distance, defined once, in float64.

A definition takes two rows `u` and `v`, their column `weights` (None if there are none) and one `constant`. Sums run in
eight interleaved parts without fused multiply-adds, so their bits do not depend on the CPU's vectors.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import float64, int64, uint8

from .._runtime.compiler import inline
from .simd import lane_max, lane_numbers, lane_sum, load, popcount, reinterpret, select, splat, store, vector_type, view

PARTS = 8
Parts = vector_type("float64", PARTS)
_SAFE_LOW, _SAFE_HIGH = 1e-280, 1e300  # Between these, a sum has lost nothing to underflow or overflow.
_LARGEST = float(np.finfo(np.float64).max)
_EXPONENT_BITS = 0x7FF << 52

# Geometries: the norm, or the product, that a screen measures. A metric without one is always computed exactly.
L2, L1, MAX, DOT = "l2", "l1", "max", "dot"
# Curves: what turns a distance into a length in its geometry.
STRAIGHT, ROOT, CHORD = range(3)


@inline
def _plus(total: Any, term: Any) -> Any:
    return total + term


@inline
def _larger(largest: Any, term: Any) -> Any:
    return select((term > largest) | (term != term), term, largest)


def _over_columns(term: Any, combine: Any = _plus, finish: Any = lane_sum) -> Any:
    """Make `f(u, v, weights, unit)`, which combines `term(a, b, weight, unit)` over the columns."""

    @inline
    def over_columns(u: Any, v: Any, weights: Any, unit: float) -> float:
        whole = len(u) & -PARTS
        total = splat(Parts, 0.0)
        for at in range(0, whole, PARTS):
            total = combine(total, term(load(Parts, u, at), load(Parts, v, at), load(Parts, weights, at), unit))
        rest = len(u) - whole
        if rest:
            a, b, weight = load(Parts, u, whole, rest), load(Parts, v, whole, rest), load(Parts, weights, whole, rest)
            total = combine(total, select(lane_numbers(Parts) < rest, term(a, b, weight, unit), 0.0))
        return finish(total)

    return over_columns


def _sum(term: Any) -> Any:
    return _over_columns(inline(term))


def _largest(term: Any) -> Any:
    @inline
    def finish(parts: Any) -> float:
        return np.nan if math.isnan(lane_sum(parts)) else lane_max(parts)

    return _over_columns(inline(term), _larger, finish)


@inline
def _gaps_in(unit: float, a: Any, b: Any) -> Any:
    """Divide first only where the difference overflows: elsewhere the quotients might."""
    return select(abs(a - b) < np.inf, (a - b) / unit, a / unit - b / unit)


@inline
def _gap_in(unit: float, a: float, b: float) -> float:
    return (a - b) / unit if abs(a - b) < np.inf else a / unit - b / unit


# `unit` is 1, and compiles away, except on a second try after an overflow or an underflow.
_squared_gaps = _sum(lambda a, b, w, unit: (a - b) * w * (a - b))
_gaps = _sum(lambda a, b, w, unit: abs(a / unit - b / unit) * w)
_weighted_gaps = _sum(lambda a, b, w, unit: _gaps_in(unit, a, b) * w)
_products = _sum(lambda a, b, w, unit: a / unit * w * (b / unit))
_sizes = _sum(lambda a, b, w, unit: abs(a / unit + b / unit) * w)
_values = _sum(lambda a, b, w, unit: a * w)
_weight_sum = _sum(lambda a, b, w, unit: w)
_unequal = _sum(lambda a, b, w, unit: select(a != b, w, 0.0))
_both = _sum(lambda a, b, w, unit: select((a != 0.0) & (b != 0.0), w, 0.0))
_only_first = _sum(lambda a, b, w, unit: select((a != 0.0) & (b == 0.0), w, 0.0))
_only_one = _sum(lambda a, b, w, unit: select((a != 0.0) ^ (b != 0.0), w, 0.0))
_neither = _sum(lambda a, b, w, unit: select((a == 0.0) & (b == 0.0), w, 0.0))
_graded_only_one = _sum(lambda a, b, w, unit: (a * (1.0 - b) + b * (1.0 - a)) * w)
_largest_gap = _largest(lambda a, b, w, unit: select(w > 0.0, abs(a - b), 0.0))
_largest_value = _largest(lambda a, b, w, unit: abs(a))


@_sum
def _rescaled_squared_gaps(a: Any, b: Any, w: Any, unit: float) -> Any:
    gap = _gaps_in(unit, a, b)
    return select((w == 0.0) & (gap == gap), 0.0, gap * w * gap)  # A column without weight may have overflowed.


@_sum
def _relative_gaps(a: Any, b: Any, w: Any, unit: float) -> Any:
    shrink = select(abs(a) + abs(b) > _SAFE_HIGH, 0.25, 1.0)
    size = abs(a * shrink) + abs(b * shrink)
    return select(size == 0.0, 0.0, abs(a * shrink - b * shrink) / size * w)


@inline
def _weight(row: Any, weights: Any) -> float:
    return float(len(row)) if weights is None else _weight_sum(row, row, weights, 1.0)


@inline
def _power_of_two(magnitude: float) -> float:
    """Round down to a divisor that changes no digit."""
    return reinterpret(min(max(reinterpret(magnitude, int64) & _EXPONENT_BITS, 1 << 52), 0x7FE << 52), float64)


@inline
def euclidean(u: Any, v: Any, weights: Any, constant: float) -> float:
    total = _squared_gaps(u, v, weights, 1.0)
    if _SAFE_LOW < total < _SAFE_HIGH:
        return math.sqrt(total)
    largest = _largest_gap(u, v, weights, 1.0)
    unit = _power_of_two(largest)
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
    if _SAFE_LOW < total < _SAFE_HIGH:
        return total ** (1.0 / p)
    largest = _largest_gap(u, v, weights, 1.0)
    unit = _LARGEST if largest == np.inf else largest
    return _powered_gaps(u, v, weights, p, unit) ** (1.0 / p) * unit if unit else 0.0


@inline
def inner_product(u: Any, v: Any, weights: Any, constant: float) -> float:
    total = _products(u, v, weights, 1.0)
    if not abs(total) < np.inf:
        total = _products(u, v, weights, 2.0**530) * 2.0**530 * 2.0**530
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
    if _SAFE_LOW < total < _SAFE_HIGH:
        return math.sqrt(total)
    unit = _power_of_two(_largest_gap(u, v, None, 1.0))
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
        twice_share = 2.0 / (a + b) if a + b > _SAFE_LOW else 0.0
        if twice_share and a != b:
            total += (a * math.log(a * twice_share) if a else 0.0) + (b * math.log(b * twice_share) if b else 0.0)
    return math.sqrt(max(total, 0.0) / 2)


@inline
def hamming(u: Any, v: Any, weights: Any, constant: float) -> float:
    return _unequal(u, v, weights, 1.0) / _weight(u, weights)


@inline
def jaccard(u: Any, v: Any, weights: Any, constant: float) -> float:
    differing = _only_one(u, v, weights, 1.0)
    return differing / (differing + _both(u, v, weights, 1.0)) if differing else 0.0


@inline
def dice(u: Any, v: Any, weights: Any, constant: float) -> float:
    if weights is None:  # SciPy takes the values as they are only when there are no weights.
        differing, shared = _graded_only_one(u, v, weights, 1.0), _products(u, v, weights, 1.0)
    else:
        differing, shared = _only_one(u, v, weights, 1.0), _both(u, v, weights, 1.0)
    return differing / (2 * shared + differing)


@inline
def rogerstanimoto(u: Any, v: Any, weights: Any, constant: float) -> float:
    differing = _only_one(u, v, weights, 1.0)
    return 2 * differing / (_weight(u, weights) + differing)


@inline
def russellrao(u: Any, v: Any, weights: Any, constant: float) -> float:
    weight = _weight(u, weights)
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


@inline
def _rescale(row: Any, shift: float, factor: float) -> None:
    whole = len(row) & -PARTS
    for at in range(0, whole, PARTS):
        store(row, at, (load(Parts, row, at) - shift) * factor)
    for at in range(whole, len(row)):
        row[at] = (row[at] - shift) * factor


@inline
def _bring_near_one(row: Any) -> None:
    _rescale(row, 0.0, 1.0 / _power_of_two(_largest_value(row, row, None, 1.0)))


@inline
def _clear_unweighted(row: Any, weights: Any) -> int:
    """Zero the columns without weight, so that their size cannot matter, and return one that has weight."""
    weighted = 0
    if weights is not None:
        for at in range(len(row)):
            row[at] *= weights[at] > 0.0
            weighted = at if weights[at] > 0.0 else weighted
    return weighted


@inline
def to_direction(row: Any, weights: Any) -> None:
    """Scale a row to length 1. A zero row becomes NaN."""
    _clear_unweighted(row, weights)
    total = _products(row, row, weights, 1.0)
    if not _SAFE_LOW < total < _SAFE_HIGH:
        _bring_near_one(row)
        total = _products(row, row, weights, 1.0)
    _rescale(row, 0.0, 1.0 / math.sqrt(total))
    if weights is not None:
        for at in range(len(row)):
            row[at] *= math.sqrt(weights[at])


@inline
def to_centred_direction(row: Any, weights: Any) -> None:
    weighted = _clear_unweighted(row, weights)
    _bring_near_one(row)
    _rescale(row, row[weighted], 1.0)  # Makes a constant row exactly zero, which a rounded mean would not.
    _rescale(row, _values(row, row, weights, 1.0) / _weight(row, weights), 1.0)
    to_direction(row, weights)


@inline
def to_shares(row: Any, weights: Any) -> None:
    _bring_near_one(row)
    _rescale(row, 0.0, 1.0 / abs(_values(row, row, None, 1.0)))


@inline
def unchanged(row: Any, weights: Any) -> None:
    """For definitions that read single values, and so want both rows widened first."""


@inline
def keep_packed(row: Any, weights: Any) -> None:
    for at in range(len(row)):
        view(row, uint8)[at] = int(row[at])


@inline
def onto_sphere(row: Any, weights: Any) -> None:
    """Turn latitude and longitude into a point in space, or NaN where the angles are too large to be precise."""
    latitude, longitude = row[0], row[1]
    ring = math.cos(latitude) if abs(latitude) + abs(longitude) < 1e6 else np.nan
    row[0], row[1], row[2] = ring * math.cos(longitude), ring * math.sin(longitude), math.sin(latitude)


class Definition(NamedTuple):
    distance: Any
    geometry: str | None = None
    curve: int = STRAIGHT
    prepare: Any = None  # Applied to both rows, in float64, before `distance` and before a screen.
    prepare_query: Any = None  # Applied to `u` alone, in place of `prepare`.
    embed: Any = None  # Applied before a screen alone, in place of `prepare`.


DEFINITIONS = {
    "euclidean": Definition(euclidean, L2),
    "sqeuclidean": Definition(sqeuclidean, L2, ROOT),
    "manhattan": Definition(manhattan, L1),
    "chebyshev": Definition(chebyshev, MAX),
    "minkowski": Definition(minkowski, L2, prepare=unchanged),
    "inner_product": Definition(inner_product, DOT),
    "cosine": Definition(between_directions, L2, ROOT, to_direction),
    "correlation": Definition(between_directions, L2, ROOT, to_centred_direction),
    "haversine": Definition(haversine, L2, CHORD, unchanged, embed=onto_sphere),
    "mahalanobis": Definition(mahalanobis, L2, prepare=unchanged),
    "braycurtis": Definition(braycurtis),
    "canberra": Definition(canberra),
    "jensenshannon": Definition(jensenshannon, prepare=to_shares),
    "hamming": Definition(hamming),
    "jaccard": Definition(jaccard),
    "dice": Definition(dice),
    "rogerstanimoto": Definition(rogerstanimoto),
    "russellrao": Definition(russellrao),
    "sokalsneath": Definition(sokalsneath),
    "yule": Definition(yule),
    "packed_hamming": Definition(packed_hamming, prepare_query=keep_packed),
    "packed_jaccard": Definition(packed_jaccard, prepare_query=keep_packed),
}
