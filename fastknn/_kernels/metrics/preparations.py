"""What is done to a row, in place, before it is measured or screened."""

import math
from typing import Any

import numpy as np
from numba import uint8

from ..._runtime.compiler import inline
from ..simd import load, store, view
from .columns import PARTS, SAFE_HIGH, SAFE_LOW, Parts, largest_of, power_of_two, products, sum_of, total_weight

_values = sum_of(lambda a, b, w, unit: a * w)
_largest_value = largest_of(lambda a, b, w, unit: abs(a))


@inline
def _rescale(row: Any, shift: float, factor: float) -> None:
    whole = len(row) & -PARTS
    for at in range(0, whole, PARTS):
        store(row, at, (load(Parts, row, at) - shift) * factor)
    for at in range(whole, len(row)):
        row[at] = (row[at] - shift) * factor


@inline
def _bring_near_one(row: Any) -> None:
    _rescale(row, 0.0, 1.0 / power_of_two(_largest_value(row, row, None, 1.0)))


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
    total = products(row, row, weights, 1.0)
    if not SAFE_LOW < total < SAFE_HIGH:
        _bring_near_one(row)
        total = products(row, row, weights, 1.0)
    _rescale(row, 0.0, 1.0 / math.sqrt(total))
    if weights is not None:
        for at in range(len(row)):
            row[at] *= math.sqrt(weights[at])


@inline
def to_centred_direction(row: Any, weights: Any) -> None:
    weighted = _clear_unweighted(row, weights)
    _bring_near_one(row)
    _rescale(row, row[weighted], 1.0)  # Makes a constant row exactly zero, which a rounded mean would not.
    _rescale(row, _values(row, row, weights, 1.0) / total_weight(row, weights), 1.0)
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
