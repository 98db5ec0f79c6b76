"""Blocks of a distance matrix: by tiles where the metric has a geometry, else one exact distance at a time."""

from typing import Any, NamedTuple

import numpy as np
from numba import float64, int32, int64, uint8

from .._runtime.compiler import inline, invoke, variants
from .._runtime.cpu import LANES, TILE_COLUMNS, TILE_ROWS
from .exact import Rows
from .metrics import DOT, MAX
from .ordering import lanes_below
from .simd import (
    F64,
    I32,
    Bytes,
    F64s,
    I32s,
    bits,
    cellwise,
    compress,
    convert,
    element_type,
    fill,
    fma,
    fold_cells,
    lane_numbers,
    load,
    load_row,
    load_rows,
    popcount,
    select,
    splat,
    sqrt,
    stack,
    store,
    store_tile,
    transposed,
    vector_type,
    view,
)
from .tile import TILE_SIZE, accumulator, add, tile_rows

BATCH = 512
SUM_RUN = 64  # Columns summed before the sum is set aside, which bounds its rounding error.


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


class Form(NamedTuple):
    """How sums become distances."""

    rooted: bool
    factor: float
    centre: F64s  # For products: what rows are taken from. The precision holds it exactly.
    least_share: float  # For products: of `|x|² + |y|²`, below which a squared distance is not accurate enough.


@inline
def _row_start(target: Target, i: int) -> int:
    return target.row_stride + i * target.order - i * (i + 3) // 2 if target.order else i * target.row_stride


@inline
def _first_needed(block: Block, target: Target, i: int) -> int:
    return i + (target.order > 0) if block.upper else 0


def _tile_shape(precision: np.dtype) -> tuple[int, int]:
    """A vector of float64 takes two registers. Halving the columns, not the rows, spares the cache."""
    halves = precision.itemsize == 8 and TILE_COLUMNS % 2 == 0
    return (TILE_ROWS, TILE_COLUMNS // 2) if halves else (tile_rows(precision), TILE_COLUMNS)


@variants
def tile_filler(geometry: str, precision: np.dtype, by_products: bool) -> Any:
    """`by_products` takes a squared distance as `|x|² + |y|² - 2<x, y>`, and leaves NaN where too much cancels."""
    Real, Reals, (rows, columns) = element_type(precision), vector_type(precision), _tile_shape(precision)
    Sums, accumulate = accumulator(DOT if by_products else geometry, precision, rows, columns)
    run = 2**31 if geometry == MAX else SUM_RUN  # A maximum rounds nothing.
    limits, breadth = np.finfo(precision), columns * LANES
    smallest, greatest = float(limits.tiny) ** 0.5 / float(limits.eps), float(limits.max) ** 0.5 / 2**16

    @inline
    def stage_all(
        stage: int, source: Rows, first: int, stop: int, strips: Any, norms: Any, form: Form, spare: Any, odd_rows: Any
    ) -> bool:
        """Flag the rows with a value that could make a sum overflow or underflow. Return whether there are none."""
        width, ordinary = source.width, True
        for start in range(0, len(strips) // width, LANES):
            strip, row = strips[start * width : (start + LANES) * width], first + start
            invoke(stage, source, view(spare[:0], int32), row, stop, view(strip, uint8), spare)
            odd, squares, earlier = splat(Reals, 0.0) > 0.0, splat(F64, 0.0), splat(F64, 0.0)
            for column in range(width):
                value = load(Reals, strip, column * LANES)
                if by_products:
                    value -= form.centre[column]
                    store(strip, column * LANES, value)
                    squares = fma(convert(value, float64), convert(value, float64), squares)
                    if column % SUM_RUN == 0:
                        earlier, squares = earlier + squares, splat(F64, 0.0)
                odd |= ~(abs(value) < greatest) | ((abs(value) < smallest) & (abs(value) > 0.0))
            if by_products:
                store(norms, start, earlier + squares)
            odd_rows[row // LANES] = bits(odd)
            ordinary &= not bits(odd)
        return ordinary

    @inline
    def square_of(negated: Any, norm: Any, single_norm: Any, least_share: float) -> Any:
        norms = norm + single_norm
        square = fma(negated, 2.0, norms)
        return select(square > fma(norms, least_share, smallest * smallest), square, np.nan)

    is_doubtful = inline(lambda square: bits(square != square) != 0)
    root, scaled = inline(lambda sums: sqrt(sums)), inline(lambda sums, factor: sums * factor)

    def fill_by_tiles(
        block: Block,
        left_stage: int,
        right_stage: int,
        target: Target,
        form: Form,
        left_strips: Bytes,
        right_strips: Bytes,
        norms: Bytes,
        spare: F64s,
    ) -> bool:
        """Fill a block, and return whether no entry needs mending. `norms` has room for the rows of both strips."""
        width, out, spilled = block.left.width, view(target.values, Real), stack(Real, TILE_SIZE)
        singles, held = view(left_strips, Real), len(view(right_strips, Real)) // width
        right_norms, left_norms = view(norms, Real)[:held], view(norms, Real)[held:]
        ordinary = stage_all(left_stage, block.left, 0, block.rows, singles, left_norms, form, spare, block.odd_left)
        for first in range(0, block.columns, held):
            count = min(held, block.columns - first)
            panels, stop = view(right_strips, Real)[: -(-count // breadth) * breadth * width], first + count
            ordinary &= stage_all(
                right_stage, block.right, first, stop, panels, right_norms, form, spare, block.odd_right
            )
            for group in range(0, block.rows, rows):
                height, place = min(rows, block.rows - group), _row_start(target, group) + first
                skipped = max(_first_needed(block, target, group) - first, 0) // breadth * breadth
                whole_from = _first_needed(block, target, group + rows - 1) - first
                for start in range(skipped, count, breadth):
                    panel = panels[start * width :]
                    sums = accumulate(fill(Sums, 0), singles, group, panel, width, 0, min(run, width))
                    for at in range(run, width, run):
                        more = accumulate(fill(Sums, 0), singles, group, panel, width, at, min(at + run, width))
                        sums = cellwise(add, sums, more)
                    if by_products:
                        panel_norms = load_row(Sums, right_norms, start, LANES)
                        sums = cellwise(square_of, sums, panel_norms, left_norms[group:], form.least_share)
                        if fold_cells(is_doubtful, sums):
                            for column in range(columns):
                                block.odd_right[(first + start) // LANES + column] = -1
                            ordinary = False
                    sums = cellwise(root, sums) if form.rooted else cellwise(scaled, sums, form.factor)
                    whole = whole_from <= start <= count - breadth
                    if whole and not target.order:
                        store_tile(out, place + start, target.row_stride, sums, height)
                        continue
                    store_tile(spilled, 0, breadth, sums)
                    for row in range(height):
                        to, end = _row_start(target, group + row) + first + start, min(breadth, count - start)
                        if whole:
                            store_tile(out, to, 0, load_row(Sums, spilled, row * breadth, LANES))
                            continue
                        for at in range(max(_first_needed(block, target, group + row) - first - start, 0), end, LANES):
                            store(out, to + at, load(Reals, spilled, row * breadth + at, end - at), end - at)
        return ordinary

    return fill_by_tiles


@variants
def exact_filler(precision: np.dtype) -> Any:
    Real, double = element_type(precision), precision.itemsize == 8

    def fill_exactly(block: Block, read: int, measure: int, target: Target, work: F64s) -> None:
        width, out = block.left.width, view(target.values, Real)
        query, spare, measured = work[:width], work[width : 2 * width], work[2 * width :]
        in_place = double and target.column_stride == 1
        for first in range(0, block.columns, len(measured)):
            stop = min(first + len(measured), block.columns)
            for i in range(block.rows):
                place, start = _row_start(target, i), max(first, _first_needed(block, target, i))
                if start < stop:
                    into = view(target.values, float64)[place + start :] if in_place else measured
                    invoke(read, block.left, i, query)
                    invoke(measure, query, block.right, view(work[:0], int32), start, into[: stop - start], spare)
                    for at in range(0 if in_place else stop - start):
                        out[place + (start + at) * target.column_stride] = measured[at]

    return fill_exactly


@variants
def mender(precision: np.dtype) -> Any:
    Real, Reals = element_type(precision), vector_type(precision)

    def mend(block: Block, read: int, measure: int, target: Target, low: float, high: float, work: F64s) -> None:
        """Measure the entries of odd rows that tiles did not put between `low` and `high`."""
        width, out, chosen = block.left.width, view(target.values, Real), stack(int32, BATCH)
        query, spare, measured = work[:width], work[width : 2 * width], work[2 * width :]
        for first in range(0, block.columns, BATCH):
            stop = min(first + BATCH, block.columns)
            for i in range(block.rows):
                place, count = _row_start(target, i), 0
                every = -(block.odd_left[i // LANES] >> i % LANES & 1)
                start = max(first, _first_needed(block, target, i))
                for strip in range(start & -LANES, stop, LANES):
                    at = max(strip, start)
                    odd = (every | block.odd_right[strip // LANES]) >> (at - strip)
                    if odd and at < stop:
                        present = min(strip + LANES, stop) - at
                        sizes = abs(load(Reals, out, place + at, present))
                        flags = bits(~((sizes > low) & (sizes < high))) & odd & lanes_below(present)
                        compress(chosen, count, lane_numbers(I32) + at, flags)
                        count += popcount(flags)
                if count:
                    invoke(read, block.left, i, query)
                    invoke(measure, query, block.right, chosen[:count], 0, measured[:count], spare)
                    for at in range(count):
                        out[place + chosen[at]] = measured[at]

    return mend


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
