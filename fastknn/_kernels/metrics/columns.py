"""Sums and maxima over the columns of two rows.

Sums run in eight interleaved parts without fused multiply-adds, so their bits do not depend on the CPU's vectors. A
term's `unit` is 1, and compiles away, except on a second try after an overflow or an underflow.
"""

import math
from typing import Any

import numpy as np
from numba import float64, int64

from ..._runtime.compiler import inline
from ..simd import lane_max, lane_numbers, lane_sum, load, reinterpret, select, splat, vector_type

PARTS = 8
Parts = vector_type("float64", PARTS)
SAFE_LOW, SAFE_HIGH = 1e-280, 1e300  # Between these, a sum has lost nothing to underflow or overflow.
_EXPONENT_BITS = 0x7FF << 52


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


def sum_of(term: Any) -> Any:
    return _over_columns(inline(term))


def largest_of(term: Any) -> Any:
    @inline
    def finish(parts: Any) -> float:
        return np.nan if math.isnan(lane_sum(parts)) else lane_max(parts)

    return _over_columns(inline(term), _larger, finish)


products = sum_of(lambda a, b, w, unit: a / unit * w * (b / unit))
_weight_sum = sum_of(lambda a, b, w, unit: w)


@inline
def total_weight(row: Any, weights: Any) -> float:
    return float(len(row)) if weights is None else _weight_sum(row, row, weights, 1.0)


@inline
def power_of_two(magnitude: float) -> float:
    """Round down to a divisor that changes no digit."""
    return reinterpret(min(max(reinterpret(magnitude, int64) & _EXPONENT_BITS, 1 << 52), 0x7FE << 52), float64)
