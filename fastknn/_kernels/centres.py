"""Lloyd's update. Each cluster's sum is kept in two float64 parts, and only rows that moved change it.

A cluster meets its rows in their order whichever thread owns it, so its bits do not depend on the threads.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import float32, float64, int64

from .._runtime.compiler import inline, kernel, variants
from .assign import MOVE_FIELDS
from .exact import Rows, row_fetcher
from .metrics import DEFINITIONS, PARTS, Parts
from .simd import (
    F32s,
    F64s,
    I32s,
    convert,
    exact_fma,
    lane_max,
    lane_sum,
    load,
    maximum,
    prefetch,
    select,
    splat,
    stack,
    store,
)

# A cluster's totals. DEPARTED: the largest term ever taken out of its sums. CHANGED: since its centre last moved.
WEIGHT, WEIGHT_REST, MEMBERS, DEPARTED, DEPARTED_WEIGHT, CHANGED = range(6)
TOTALS = 8
_CANCELLATION = 2.0**40  # Taking out terms this much larger than what remains could show in the last digits.
_AHEAD, _BYTES_AHEAD, _BATCH = 6, 1024, 512


class Sums(NamedTuple):
    """For each cluster, `stride` leading parts and then as many remainders; `stride` is a multiple of PARTS."""

    parts: F64s
    stride: int
    totals: F64s


@inline
def part_of(row: Any, at: int) -> Any:
    return load(Parts, row, at) if at + PARTS <= len(row) else load(Parts, row, at, len(row) - at)


@inline
def add_exactly(leading: Any, rest: Any, term: Any) -> Any:
    total = leading + term
    taken = total - leading
    return total, rest + ((leading - (total - taken)) + (term - taken))


@inline
def _add_row(sums: Sums, cluster: int, row: Any, weight: float) -> None:
    """A negative weight takes the row out."""
    parts, totals = sums.parts[2 * cluster * sums.stride :], sums.totals[cluster * TOTALS :]
    largest = splat(Parts, 0.0)
    for at in range(0, len(row), PARTS):
        term = part_of(row, at) * weight
        leading, rest = add_exactly(load(Parts, parts, at), load(Parts, parts, sums.stride + at), term)
        store(parts, at, leading)
        store(parts, sums.stride + at, rest)
        largest = maximum(largest, abs(term))
    totals[WEIGHT], totals[WEIGHT_REST] = add_exactly(totals[WEIGHT], totals[WEIGHT_REST], weight)
    totals[MEMBERS] += math.copysign(1.0, weight)
    totals[CHANGED] = 1.0
    if weight < 0:
        totals[DEPARTED] = max(totals[DEPARTED], lane_max(largest))
        totals[DEPARTED_WEIGHT] = max(totals[DEPARTED_WEIGHT], -weight)


@variants
def transferrer(name: str, dtype: np.dtype) -> Any:
    fetch, item_size = row_fetcher(DEFINITIONS[name].prepare, False, dtype), dtype.itemsize

    def transfer(
        data: Rows,
        weights: F64s,
        moves: I32s,
        sums: Sums,
        first: int,
        stop: int,
        spare: F64s,
    ) -> None:
        """Apply a list of moves to clusters `first:stop`."""
        row_bytes, own = data.width * item_size, stack(int64, _BATCH)
        for batch in range(0, len(moves), _BATCH * MOVE_FIELDS):
            owned = 0
            for at in range(batch, min(batch + _BATCH * MOVE_FIELDS, len(moves)), MOVE_FIELDS):
                old, new = moves[at + 1], moves[at + 2]
                own[owned] = at
                owned += ((first <= old) & (old < stop)) | ((first <= new) & (new < stop))
            for number in range(-_AHEAD, owned):
                if number + _AHEAD < owned:
                    ahead = moves[own[number + _AHEAD]]
                    prefetch(weights, ahead)
                    for byte in range(0, min(row_bytes, _BYTES_AHEAD), 64):
                        prefetch(data.values, ahead * row_bytes + byte)
                row = int64(moves[own[number]]) if number >= 0 else 0
                if number >= 0 and weights[row]:
                    values = fetch(data, row, spare)
                    old, new = moves[own[number] + 1], moves[own[number] + 2]
                    if first <= old < stop:
                        _add_row(sums, old, values, -weights[row])
                    if first <= new < stop:
                        _add_row(sums, new, values, weights[row])

    return transfer


@kernel
def has_cancelled(sums: Sums) -> bool:
    """Return whether a sum or a weight is so much smaller than what left it that all must be added up afresh."""
    for cluster in range(len(sums.totals) // TOTALS):
        parts, totals = sums.parts[2 * cluster * sums.stride :], sums.totals[cluster * TOTALS :]
        if not totals[CHANGED] or not totals[MEMBERS]:
            continue
        at = 0  # One large column is enough, and it is usually the first.
        while at < sums.stride and abs(parts[at] + parts[sums.stride + at]) * _CANCELLATION < totals[DEPARTED]:
            at += 1
        if at == sums.stride or (totals[WEIGHT] + totals[WEIGHT_REST]) * _CANCELLATION < totals[DEPARTED_WEIGHT]:
            return True
    return False


@inline
def _write_mean(sums: Sums, cluster: int, mean: Any) -> None:
    parts, totals = sums.parts[2 * cluster * sums.stride :], sums.totals[cluster * TOTALS :]
    weight, weight_rest = add_exactly(totals[WEIGHT], 0.0, totals[WEIGHT_REST])
    inverse = 1.0 / weight
    for at in range(0, sums.stride, PARTS):
        total, rest = add_exactly(load(Parts, parts, at), splat(Parts, 0.0), load(Parts, parts, sums.stride + at))
        rough = total * inverse
        store(mean, at, rough + (exact_fma(-rough, weight, total) + (rest - rough * weight_rest)) * inverse)


@inline
def _squared_length(values: Any) -> float:
    total = splat(Parts, 0.0)
    for at in range(0, len(values), PARTS):
        total += load(Parts, values, at) * load(Parts, values, at)
    return lane_sum(total)


@inline
def move_centre(sums: Sums, cluster: int, centre: Any, spherical: bool, single: bool, mean: Any) -> float:
    """Move a centre that has changed to its mean, in float32 if `single`, and return the square of how far."""
    totals, width = sums.totals[cluster * TOTALS :], len(centre)
    if not totals[CHANGED] or not totals[MEMBERS]:
        return 0.0
    totals[CHANGED] = 0.0
    _write_mean(sums, cluster, mean)
    length = math.sqrt(_squared_length(mean)) if spherical else 1.0
    if not length:
        return 0.0
    for at in range(0, width, PARTS):
        new = load(Parts, mean, at) / length if spherical else load(Parts, mean, at)
        new = convert(convert(new, float32), float64) if single else new
        store(mean, at, new - load(Parts, centre, at, width - at))
        store(centre, at, new, width - at)
    return _squared_length(mean)


@kernel
def move_centres(sums: Sums, centres: F64s, spherical: bool, single: bool, drifts: F64s, mean: F64s) -> float:
    """Move every centre, and return the sum of the squared moves."""
    width, shift = len(centres) // len(drifts), 0.0
    for cluster in range(len(drifts)):
        squared = move_centre(sums, cluster, centres[cluster * width : (cluster + 1) * width], spherical, single, mean)
        drifts[cluster], shift = math.sqrt(squared), shift + squared
    return shift


@kernel
def wear_from_drifts(drifts: F64s, gain: float, floor: float, wear: F32s) -> None:
    """A margin loses what its own centre moved, and what the fastest of the others did."""
    fastest = second = 0.0
    for cluster in range(len(drifts)):
        fastest, second = max(fastest, drifts[cluster]), max(second, min(fastest, drifts[cluster]))
    for cluster in range(len(drifts)):
        wear[cluster] = (drifts[cluster] + (second if drifts[cluster] == fastest else fastest)) * gain + floor


@kernel
def count_empty(totals: F64s) -> int:
    empty = 0
    for at in range(MEMBERS, len(totals), TOTALS):
        empty += not totals[at]
    return empty


@variants
def cost_measurer(name: str, dtype: np.dtype) -> Any:
    distance, fetch = DEFINITIONS[name].distance, row_fetcher(DEFINITIONS[name].prepare, False, dtype)

    def measure_costs(data: Rows, centres: F64s, labels: I32s, first: int, out: F64s, spare: F64s) -> None:
        """Fill `out` with the distance of each row from `first` on to its own, prepared, centre."""
        for at in range(len(out)):
            centre = centres[labels[first + at] * data.width : (labels[first + at] + 1) * data.width]
            out[at] = distance(centre, fetch(data, first + at, spare), None, data.constant)

    return measure_costs


@variants
def moment_adder(name: str, dtype: np.dtype) -> Any:
    fetch, prepared = row_fetcher(DEFINITIONS[name].prepare, False, dtype), bool(DEFINITIONS[name].prepare)

    def add_moments(data: Rows, origin: F64s, first: int, stop: int, sums: F64s, spare: F64s) -> float:
        """Add the rows' offsets from `origin` to `sums`, and return the sum of their squares."""
        squares = splat(Parts, 0.0)
        for row in range(first, stop):
            values, row_squares = fetch(data, row, spare), splat(Parts, 0.0)
            for at in range(0, data.width, PARTS):
                offset = part_of(values, at) - part_of(origin, at)
                offset = select(offset == offset, offset, 0.0) if prepared else offset
                store(sums, at, load(Parts, sums, at) + offset)
                row_squares += offset * offset
            squares += row_squares
        return lane_sum(squares)

    return add_moments
