"""The middle and the sizes of some rows spread through an array, by medians, so that outliers move neither."""

from typing import Any

import numpy as np
from numba import float64, int32, uint8

from .._runtime.compiler import inline, invoke, variants
from .._runtime.cpu import LANES
from .exact import Rows
from .simd import (
    F64,
    I32,
    Bytes,
    F64s,
    convert,
    element_type,
    lane_min,
    load,
    maximum,
    minimum,
    select,
    splat,
    stack,
    store,
    vector_type,
    view,
)

SAMPLED_STRIPS, WORK_STRIPS, SIZES = 9, 6, 3 * LANES


@variants
def surveyor(precision: np.dtype) -> Any:
    Real, Reals = element_type(precision), vector_type(precision)

    @inline
    def finite(strips: Any, at: int) -> Any:
        some = load(Reals, strips, at)
        return select(abs(some) < np.inf, some, 0.0)

    @inline
    def median_of_three(strips: Any, at: int, size: int) -> Any:
        a, b, c = finite(strips, at), finite(strips, at + size), finite(strips, at + 2 * size)
        return maximum(minimum(a, b), minimum(maximum(a, b), c))

    def survey(
        rows: Rows, count: int, stage: int, columns: F64s, centre: F64s, sizes: F64s, work: Bytes, spare: F64s
    ) -> None:
        """Fill `centre`, unless it is empty and stands for the origin, and the halved `sizes` of some rows about it."""
        size, chosen, lanes = len(columns) * LANES, stack(int32, LANES), stack(Real, LANES)
        strips, medians = view(work, Real)[: 3 * size], view(work, Real)[3 * size :]
        for strip in range(SAMPLED_STRIPS):
            for lane in range(LANES):
                chosen[lane] = (lane * SAMPLED_STRIPS + strip) * count // (SAMPLED_STRIPS * LANES)
            invoke(stage, rows, chosen, 0, LANES, view(strips[strip % 3 * size :][:size], uint8), spare)
            for at in range(0, size if strip % 3 == 2 else 0, LANES):
                store(medians, strip // 3 * size + at, median_of_three(strips, at, size))
        for column in range(len(centre)):
            some, larger = median_of_three(medians, column * LANES, size), splat(I32, 0)
            store(lanes, 0, some)
            for lane in range(LANES):
                larger = select(lanes[lane] > some, larger + 1, larger)
            centre[column] = lane_min(select(larger < LANES // 2, some, np.inf))
        for strip in range(3):
            largest = splat(F64, 0.0)
            for column in range(len(columns)):
                half = convert(finite(strips, strip * size + column * LANES), float64) * 0.5
                largest = maximum(largest, abs(half - (0.5 * centre[column] if len(centre) else 0.0)) * columns[column])
            store(sizes, strip * LANES, largest)

    return survey
