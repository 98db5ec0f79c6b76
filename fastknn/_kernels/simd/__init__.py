"""The only LLVM code: spans of memory, vectors, register tiles of vectors, and shared counters."""

from .atomics import atomic_add, atomic_read, atomic_swap, claim, relax
from .instructions import INT8_BIAS, INT8_DOT, INT16_DOT, compress, dot_int8, dot_int16, prefetch
from .span import Bytes, F32s, F64s, I32s, I64s, as_array, element_type, stack, view
from .tile import cellwise, fill, fold_cells, load_row, load_rows, row_sums, store_tile, tile_type, transposed
from .vector import (
    F32,
    F64,
    I32,
    I64,
    bits,
    convert,
    exact_fma,
    fma,
    lane_max,
    lane_min,
    lane_numbers,
    lane_sum,
    load,
    load_aligned,
    lowest_bit,
    maximum,
    minimum,
    popcount,
    reinterpret,
    rint,
    select,
    splat,
    sqrt,
    store,
    vector_type,
)

__all__ = [
    "F32", "F64", "I32", "I64", "INT8_BIAS", "INT8_DOT", "INT16_DOT", "Bytes", "F32s", "F64s", "I32s", "I64s",
    "as_array", "atomic_add", "atomic_read", "atomic_swap", "bits", "cellwise", "claim", "compress", "convert",
    "dot_int8", "dot_int16", "element_type", "exact_fma", "fill", "fma", "fold_cells", "lane_max", "lane_min",
    "lane_numbers", "lane_sum", "load", "load_aligned", "load_row", "load_rows", "lowest_bit", "maximum", "minimum",
    "popcount", "prefetch", "reinterpret", "relax", "rint", "row_sums", "select", "splat", "sqrt", "stack", "store",
    "store_tile", "tile_type", "transposed", "vector_type", "view",
]  # fmt: skip
