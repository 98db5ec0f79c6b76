"""A screen for queries too few to pay for packing: the rows as they lie, in float32 where that holds them."""

from typing import Any

import numpy as np
from numba import int64

from .._runtime.compiler import inline, variants
from .._runtime.cpu import LANES
from .exact import Rows
from .metrics import DEFINITIONS, DOT
from .simd import (
    F64s,
    I32s,
    I64s,
    bits,
    cellwise,
    compress,
    element_type,
    fill,
    fma,
    lane_numbers,
    load,
    load_rows,
    popcount,
    prefetch,
    row_sums,
    sqrt,
    stack,
    tile_type,
    vector_type,
    view,
)
from .tile import STEPS

GLANCED = ("euclidean", "sqeuclidean", "manhattan", "inner_product", "cosine")
_add_product = inline(lambda sums, a, b: fma(a, b, sums))
_add_least_product = inline(lambda sums, a, b, slack: fma(abs(a * b), -slack, sums - a * b))


@variants
def glancer(name: str, dtype: np.dtype, precision: np.dtype) -> Any:
    height, element, item_size = LANES * 4 // precision.itemsize, element_type(dtype), dtype.itemsize
    Reals, Numbers, geometry = (
        vector_type(precision, height),
        vector_type("int32", height),
        str(DEFINITIONS[name].geometry),
    )
    Sums, step, cosine, products = tile_type(Reals, height, 1), STEPS[geometry], name == "cosine", geometry == DOT
    squared, epsilon, floor = (
        name == "euclidean",
        float(np.finfo(precision).eps),
        float(np.finfo(precision).tiny) * 2**30,
    )

    @inline
    def add(sums: Any, squares: Any, values: Any, query: Any, slack: float) -> Any:
        if cosine:
            return cellwise(_add_product, sums, values, query), cellwise(_add_product, squares, values, values)
        if products:
            return cellwise(_add_least_product, sums, values, query, slack), squares
        return cellwise(step, sums, values, query), squares

    def glance(
        query: F64s, rows: Rows, chosen: I32s, first: int, count: int, limit: float, out: I32s, found: I64s
    ) -> None:
        """List those of `count` rows, as `measure` names them, that may lie within `limit`. Count them in `found`."""
        width, values, starts = rows.width, view(rows.values, element), stack(int64, height)
        whole, slack, kept = width & -height, (width + 16) * epsilon, 0
        limit = limit * limit if squared else limit
        limit += (2 * slack if cosine else abs(limit) * slack) + floor
        ahead = 0 if len(chosen) or width * item_size > 1024 else max(height * width, 2048 // item_size)
        for start in range(0, count, height):
            for lane in range(height):
                starts[lane] = (first + min(start + lane, count - 1)) * width
            if len(chosen):
                for lane in range(height):
                    starts[lane] = chosen[min(start + lane, count - 1)] * width
            sums = squares = fill(Sums, 0)
            for at in range(0, whole, height):
                for line in range(0, height * height if ahead else 0, 64 // item_size):
                    prefetch(values, starts[0] + ahead + at * height + line)
                sums, squares = add(sums, squares, load_rows(Reals, values, starts, at), load(Reals, query, at), slack)
            if whole < width:
                last = load_rows(Reals, values, starts, whole, width - whole)
                sums, squares = add(sums, squares, last, load(Reals, query, whole, width - whole), slack)
            least = row_sums(sums)
            sound = abs(least) < np.inf
            if cosine:
                lengths = row_sums(squares)
                least, sound = 1.0 - least / sqrt(lengths), sound & (lengths > floor) & (lengths < np.inf)
            flags = bits(~(sound & (least > limit)) & (lane_numbers(Numbers) < count - start))
            if flags:
                numbers = (
                    load(Numbers, chosen, start, count - start)
                    if len(chosen)
                    else lane_numbers(Numbers) + (first + start)
                )
                compress(out, kept, numbers, flags)
                kept += popcount(flags)
        found[0] = kept

    return glance
