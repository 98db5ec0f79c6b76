"""The register tile that every scan runs on: a few rows, one at a time, against a panel of rows in lanes."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba import float32, int32

from .._runtime.compiler import inline
from .._runtime.cpu import LANES, TILE_COLUMNS, TILE_ROWS
from .metrics import DOT, L1, L2, MAX
from .pack import CODE_ROUNDING, HALVED_RUN, Strips, is_halved
from .simd import (
    F32,
    cellwise,
    convert,
    dot_int8,
    dot_int16,
    element_type,
    fill,
    fma,
    load_row,
    maximum,
    sqrt,
    tile_type,
    vector_type,
    view,
)

PANEL = TILE_COLUMNS * LANES
TILE_SIZE = TILE_ROWS * PANEL
PanelFacts = tile_type(F32, 1, TILE_COLUMNS)


@inline
def _add_square(sums: Any, a: Any, b: Any) -> Any:
    gap = a - b
    return fma(gap, gap, sums)


STEPS = {
    L2: _add_square,
    L1: inline(lambda sums, a, b: sums + abs(a - b)),
    MAX: inline(lambda sums, a, b: maximum(sums, abs(a - b))),
    DOT: inline(lambda sums, a, b: fma(-a, b, sums)),
}
_CODE_STEPS = {
    1: inline(lambda sums, a, b: dot_int8(sums, a, b)),
    2: inline(lambda sums, a, b: dot_int16(sums, a, b)),
}
add = inline(lambda a, b: a + b)
_add_halves = inline(lambda sums, halves: dot_int16(sums, halves, 0x10001))


@inline
def _first_word(single: int, depth: int) -> int:
    return (single & -LANES) * depth + (single & (LANES - 1))


def tile_rows(level: np.dtype) -> int:
    return TILE_ROWS // 2 if level.itemsize == 8 else TILE_ROWS


@functools.cache
def accumulator(geometry: str, level: np.dtype, rows: int, columns: int) -> tuple[Any, Any]:
    """Return a tile type, and the helper that adds the data's columns `first:stop` to such a tile."""
    coded = level.kind == "i"
    step = _CODE_STEPS[level.itemsize] if coded else STEPS[geometry]
    Sums = tile_type(vector_type("int32" if coded else level), rows, columns)

    @inline
    def accumulate(sums: Any, singles: Any, single: int, panel: Any, depth: int, first: int, stop: int) -> Any:
        start = _first_word(single, depth)
        for at in range(first * LANES, stop * LANES, LANES):
            sums = cellwise(step, sums, load_row(Sums, panel, at, depth * LANES), singles[start + at :])
        return sums

    return Sums, accumulate


class Screen(NamedTuple):
    estimate: Any  # A tile of estimates for the singles from `single` on and the panel at `first`.
    may_reach: Any  # Which lanes of a cell of estimates may lie within `reach`.
    bounds: Any  # The least and the greatest length that a cell of estimates can stand for.
    rows: int


@functools.cache
def screen(geometry: str, level: np.dtype) -> Screen:
    coded, products, squared = level.kind == "i", geometry == DOT, geometry == L2
    Word, halved = int32 if coded else element_type(level), is_halved(level)
    Sums, accumulate = accumulator(geometry, level, tile_rows(level), TILE_COLUMNS)

    @inline
    def decode(sums: Any, step: Any, norm: Any, single_step: Any, single_norm: Any) -> Any:
        if not coded:
            return convert(sums, float32)
        if products:
            return convert(sums, float32) * -step * single_step
        return fma(convert(sums, float32) * (step * -2.0), single_step, norm + single_norm)

    @inline
    def estimate(singles: Strips, single: int, lanes: Strips, first: int) -> Any:
        sums = fill(Sums, 0)
        if coded:
            sums = cellwise(add, sums, singles.offset[single:])
        depth, words = lanes.depth, view(singles.words, Word)
        panel = view(lanes.words, Word)[first * depth :]
        sums = accumulate(sums, words, single, panel, depth, 0, min(depth, HALVED_RUN) if halved else depth)
        if halved:
            sums = cellwise(_add_halves, fill(Sums, 0), sums)
            for at in range(HALVED_RUN, depth, HALVED_RUN + 1):
                halves = cellwise(add, fill(Sums, 0), words[_first_word(single, depth) + at * LANES :])
                halves = accumulate(halves, words, single, panel, depth, at + 1, min(at + 1 + HALVED_RUN, depth))
                sums = cellwise(_add_halves, sums, halves)
        steps, norms = load_row(PanelFacts, lanes.step, first, LANES), load_row(PanelFacts, lanes.norm, first, LANES)
        return cellwise(decode, sums, steps, norms, singles.step[single:], singles.norm[single:])

    @inline
    def may_reach(estimates: Any, norm: Any, error: Any, single_norm: Any, single_error: Any, reach: Any) -> Any:
        if products:
            return estimates - fma(error, single_norm, norm * single_error) <= reach
        limit = error + (reach + single_error)
        return estimates <= limit * limit if squared else estimates <= limit

    @inline
    def bounds(estimates: Any, norm: Any, error: Any, single_norm: Any, single_error: Any, slack: float) -> Any:
        if products:
            doubt = fma(error, single_norm, norm * single_error)
            return estimates - doubt, estimates + doubt
        low = high = estimates
        if squared:
            low = high = sqrt(maximum(estimates, 0.0))
            if coded:
                high = sqrt(fma(norm + single_norm, 2 * CODE_ROUNDING, estimates))
        return low * (1.0 - slack) - (error + single_error), high * (1.0 + slack) + (error + single_error)

    return Screen(estimate, may_reach, bounds, tile_rows(level))
