"""Blocks of a distance matrix: by tiles where the metric has a geometry, else one exact distance at a time."""

from typing import Any, NamedTuple

import numpy as np
from numba import float64, int32, int64, uint8

from .._runtime.compiler import inline, invoke, kernel, variants
from .._runtime.cpu import LANES
from .exact import Rows
from .metrics import MAX
from .simd import (
    F64,
    Bytes,
    F64s,
    I32s,
    I64s,
    bits,
    cellwise,
    element_type,
    fill,
    lane_sum,
    load,
    load_rows,
    splat,
    sqrt,
    stack,
    store,
    store_tile,
    transposed,
    vector_type,
    view,
)
from .tile import PANEL, TILE_SIZE, accumulator, add, tile_rows

SUM_RUN = 128  # Columns summed before the sum is set aside, which bounds its rounding error.


class Target(NamedTuple):
    """Where a block's entry (i, j) goes: `i * row_stride + j * column_stride`, unless `order` is set.

    Then it is part of a condensed triangle of that order, and `row_stride` is where its entry (0, 0) would be.
    """

    values: Bytes
    row_stride: int
    column_stride: int
    order: int


class Block(NamedTuple):
    """If `upper`, the block starts on the diagonal, and nothing left of the diagonal is needed."""

    left: Rows
    rows: int
    right: Rows
    columns: int
    upper: bool
    odd_left: I32s  # By strip: bits of the rows whose entries a tile may get wrong. Empty if there are no tiles.
    odd_right: I32s


@inline
def _row_start(target: Target, i: int) -> int:
    return target.row_stride + i * target.order - i * (i + 3) // 2 if target.order else i * target.row_stride


@inline
def _first_needed(block: Block, target: Target, i: int) -> int:
    return i + (target.order > 0) if block.upper else 0


@inline
def _is_odd(flags: Any, row: int) -> bool:
    return flags[row // LANES] >> (row % LANES) & 1 != 0


@variants
def tile_filler(geometry: str, precision: np.dtype) -> Any:
    Real, Reals, rows = element_type(precision), vector_type(precision), tile_rows(precision)
    Sums, accumulate = accumulator(geometry, precision)
    run = 2**31 if geometry == MAX else SUM_RUN  # A maximum rounds nothing.
    limits = np.finfo(precision)
    smallest, greatest = float(limits.tiny) ** 0.5 / float(limits.eps), float(limits.max) ** 0.5 / 2**16

    @inline
    def stage_all(stage: int, source: Rows, first: int, stop: int, strips: Any, spare: Any, odd_rows: Any) -> bool:
        """Flag the rows with a value that could make a sum overflow or underflow. Return whether there are none."""
        size, ordinary = source.width * LANES, True
        for start in range(0, len(strips), size):
            strip, row, odd = strips[start : start + size], first + start // source.width, splat(Reals, 0.0) > 0.0
            invoke(stage, source, view(spare[:0], int32), row, stop, view(strip, uint8), spare)
            for at in range(0, size, LANES):
                value = abs(load(Reals, strip, at))
                odd |= ~(value < greatest) | ((value < smallest) & (value > 0.0))
            odd_rows[row // LANES] = bits(odd)
            ordinary &= not bits(odd)
        return ordinary

    def fill_by_tiles(
        block: Block,
        left_stage: int,
        right_stage: int,
        target: Target,
        rooted: bool,
        factor: float,
        left_strips: Bytes,
        right_strips: Bytes,
        spare: F64s,
    ) -> bool:
        """Fill a block, and return whether all its values were ordinary."""
        width, out, spilled = block.left.width, view(target.values, Real), stack(Real, TILE_SIZE)
        singles = view(left_strips, Real)[: -(-block.rows // LANES) * LANES * width]
        ordinary = stage_all(left_stage, block.left, 0, block.rows, singles, spare, block.odd_left)
        held = len(view(right_strips, Real)) // width
        for first in range(0, block.columns, held):
            count = min(held, block.columns - first)
            panels = view(right_strips, Real)[: -(-count // PANEL) * PANEL * width]
            ordinary &= stage_all(right_stage, block.right, first, first + count, panels, spare, block.odd_right)
            for group in range(0, block.rows, rows):
                skipped = max(_first_needed(block, target, group) - first, 0) // PANEL * PANEL
                for start in range(skipped, count, PANEL):
                    panel = panels[start * width :]
                    sums = accumulate(fill(Sums, 0), singles, group, panel, width, 0, min(run, width))
                    for at in range(run, width, run):
                        more = accumulate(fill(Sums, 0), singles, group, panel, width, at, min(at + run, width))
                        sums = cellwise(add, sums, more)
                    store_tile(spilled, 0, PANEL, sums)
                    stop = min(PANEL, count - start)
                    for row in range(min(rows, block.rows - group)):
                        i = group + row
                        place = _row_start(target, i) + first + start
                        skip = max(_first_needed(block, target, i) - first - start, 0)
                        for at in range(skip, stop, LANES):
                            some = load(Reals, spilled, row * PANEL + at, stop - at)
                            some = sqrt(some) if rooted else some * factor
                            if stop - at >= LANES:
                                store(out, place + at, some)
                            else:
                                store(out, place + at, some, stop - at)
        return ordinary

    return fill_by_tiles


@variants
def exact_filler(precision: np.dtype) -> Any:
    Real, double = element_type(precision), precision.itemsize == 8

    def fill_exactly(
        block: Block, read: int, measure: int, target: Target, low: float, high: float, work: F64s
    ) -> None:
        """Measure the entries of a block; after tiles, those of odd rows that are not between `low` and `high`."""
        width, out, mending = block.left.width, view(target.values, Real), len(block.odd_left) > 0
        query, spare, measured = work[:width], work[width : 2 * width], work[2 * width :]
        for first in range(0, block.columns, len(measured)):
            stop = min(first + len(measured), block.columns)
            for i in range(block.rows):
                invoke(read, block.left, i, query)
                place = _row_start(target, i)
                start = max(first, _first_needed(block, target, i))
                while start < stop:
                    count = 1 if mending else stop - start
                    odd = mending and (_is_odd(block.odd_left, i) or _is_odd(block.odd_right, start))
                    if not mending or (odd and not low < abs(out[place + start * target.column_stride]) < high):
                        none = view(work[:0], int32)
                        in_place = double and target.column_stride == 1
                        into = view(target.values, float64)[place + start :] if in_place else measured
                        invoke(measure, query, block.right, none, start, into[:count], spare)
                        for at in range(0 if in_place else count):
                            out[place + (start + at) * target.column_stride] = measured[at]
                    start += count

    return fill_exactly


@kernel
def add_by_cluster(block: F64s, columns: int, edges: I64s, sums: F64s, first: int, clusters: int) -> None:
    """Add each row's entries between `edges` to its sums of the clusters from `first` on."""
    for row in range(len(block) // columns):
        for run in range(len(edges) - 1):
            start, stop, total = row * columns + edges[run], row * columns + edges[run + 1], splat(F64, 0.0)
            whole = stop - (stop - start) % LANES
            for at in range(start, whole, LANES):
                total += load(F64, block, at)
            sums[row * clusters + first + run] += lane_sum(total + load(F64, block, whole, stop - whole))


@variants
def mirrorer(precision: np.dtype) -> Any:
    Real, Reals = element_type(precision), vector_type(precision)

    def mirror(values: Bytes, order: int, first: int, stop: int) -> None:
        """Fill the part of rows `first:stop` left of the diagonal from above it. `first` starts a strip."""
        out, starts = view(values, Real), stack(int64, LANES)
        whole = first + (stop - first) // LANES * LANES
        for j in range(0, whole, LANES):
            for lane in range(LANES):
                starts[lane] = (j + lane) * order
            for i in range(max(first, j + LANES), whole, LANES):
                store_tile(out, i * order + j, order, transposed(load_rows(Reals, out, starts, i)))
        for i in range(first, stop):
            for j in range(i & -LANES if i < whole else 0, i):
                out[i * order + j] = out[j * order + i]

    return mirror
