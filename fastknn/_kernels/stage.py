"""Turning rows into strips: LANES rows with their values column by column, which is how tiles and trees read them."""

from typing import Any

import numpy as np
from numba import int64

from .._runtime.compiler import inline, variants
from .._runtime.cpu import LANES
from .exact import Rows, row_reader
from .metrics import DEFINITIONS
from .simd import Bytes, F64s, I32s, element_type, load_rows, prefetch, stack, store_tile, transposed, vector_type, view


@variants
def stager(name: str | None, weighted: bool, dtype: np.dtype, precision: np.dtype) -> Any:
    """`name` is the metric whose rows need preparing, or None for rows as they are stored."""
    element, Real, Reals = element_type(dtype), element_type(precision), vector_type(precision)
    item_size = dtype.itemsize
    read_row = row_reader(name and (DEFINITIONS[name].embed or DEFINITIONS[name].prepare), weighted, dtype)

    @inline
    def stored_rows(rows: Rows, starts: Any, width: int, spare: Any) -> Any:
        for lane in range(LANES):
            starts[lane] *= rows.width
        return view(rows.values, element)

    @inline
    def prepared_rows(rows: Rows, starts: Any, width: int, spare: Any) -> Any:
        for lane in range(LANES):
            read_row(rows, starts[lane], spare[lane * width : (lane + 1) * width])
            starts[lane] = lane * width
        return spare

    fetch = prepared_rows if name else stored_rows

    def stage(rows: Rows, chosen: I32s, first: int, stop: int, out: Bytes, spare: F64s) -> None:
        """Write the strip of rows `first:stop`, counted in `chosen` if it is not empty. The last row fills it up."""
        strip, starts = view(out, Real), stack(int64, LANES)
        width = len(strip) // LANES
        for lane in range(LANES):
            starts[lane] = min(first + lane, stop - 1)
        if len(chosen):
            for lane in range(LANES):
                starts[lane] = chosen[starts[lane]]
        values = fetch(rows, starts, width, spare)
        whole = width & -LANES
        line, ahead = 64 // item_size, (first + max(LANES, 4096 // (rows.width * item_size))) * rows.width
        for at in range(0, width, LANES):
            for later in range(at * LANES, 0 if len(chosen) else min(at + LANES, rows.width) * LANES, line):
                prefetch(view(rows.values, element), ahead + later)
            if at == whole:
                break
            store_tile(strip, at * LANES, LANES, transposed(load_rows(Reals, values, starts, at)))
        if whole < width:
            square = load_rows(Reals, values, starts, whole, width - whole)
            store_tile(strip, whole * LANES, LANES, transposed(square), width - whole)

    return stage
