"""Single passes over rows: turning columns into them, finding what is not finite, and finding copies."""

from typing import Any

import numpy as np
from numba import int64, uint32

from .._runtime.compiler import inline, kernel, variants
from .._runtime.cpu import LANES
from .simd import (
    Bytes,
    I32s,
    I64s,
    bits,
    element_type,
    load,
    load_rows,
    lowest_bit,
    prefetch,
    splat,
    stack,
    store_tile,
    transposed,
    vector_type,
    view,
)

_TRANSPOSED_ROWS = 128
_STRETCH = 8 * LANES
_MIX = 0x2545F4914F6CDD1D


@variants
def transposer(dtype: np.dtype) -> Any:
    Real, Reals = element_type(dtype), vector_type(dtype)

    def transpose(columns: Bytes, stride: int, rows: Bytes, width: int) -> None:
        """Fill `rows` from columns that start `stride` values apart. Only bits move, so any dtype of this size does."""
        source, target, starts = view(columns, Real), view(rows, Real), stack(int64, LANES)
        count, whole = len(target) // width, width & -LANES
        for first in range(0, count, _TRANSPOSED_ROWS):
            stop = min(first + _TRANSPOSED_ROWS, count)
            for column in range(0, whole, LANES):
                for lane in range(LANES):
                    starts[lane] = (column + lane) * stride
                for row in range(first, stop, LANES):
                    for lane in range(LANES):
                        prefetch(source, starts[lane] + LANES * stride + row)
                    square = transposed(load_rows(Reals, source, starts, row, stop - row))
                    store_tile(target, row * width + column, width, square, stop - row)
            for column in range(whole, width):
                for row in range(first, stop):
                    target[row * width + column] = source[column * stride + row]

    return transpose


@variants
def non_finite_finder(dtype: np.dtype) -> Any:
    element, Reals = element_type(dtype), vector_type(np.promote_types(dtype, np.float32))

    def find_non_finite(array: Bytes, allow_nan: bool) -> int:
        """Return the position of the first NaN or infinity, or -1."""
        values = view(array, element)
        first = 0
        while first + _STRETCH <= len(values):
            zeros = splat(Reals, 0.0)
            for at in range(first, first + _STRETCH, 2 * LANES):
                zeros += load(Reals, values, at) * 0.0 + load(Reals, values, at + LANES) * 0.0
            if bits(zeros != 0.0):
                break
            first += _STRETCH
        for at in range(first, len(values), LANES):
            some = load(Reals, values, at) if at + LANES <= len(values) else load(Reals, values, at, len(values) - at)
            flags = bits(abs(some) == np.inf if allow_nan else ~(abs(some) < np.inf))
            if flags:
                return at + lowest_bit(flags)
        return -1

    return find_non_finite


@inline
def _hash(row: Any) -> int:
    words, mixed = view(row, uint32), 0
    for at in range(len(words)):
        mixed += (int64(words[at]) + at) * ((at + 1) * (at + 1) * _MIX | 1) ^ (int64(words[at]) >> 13)
    for at in range(4 * len(words), len(row)):
        mixed = mixed * 257 + row[at]
    return ((mixed ^ (mixed >> 32)) * _MIX) >> 32


@inline
def same_bytes(row: Any, other: Any) -> bool:
    differences = 0
    for at in range(len(row)):
        differences |= row[at] ^ other[at]
    return differences == 0


@inline
def _meet(values: Any, row_bytes: int, row: int, table: Any) -> Any:
    """Count a row in a hash table of (first copy, copies so far), and return its entry."""
    content, last_pair = values[row * row_bytes : (row + 1) * row_bytes], len(table) // 2 - 1
    pair = _hash(content) & last_pair
    while table[2 * pair + 1] and not same_bytes(content, values[table[2 * pair] * row_bytes :]):
        pair = (pair + 1) & last_pair
    entry = table[2 * pair : 2 * pair + 2]
    entry[0] = entry[0] if entry[1] else row
    entry[1] += 1
    return entry


def copy_table(rows: int) -> np.ndarray:
    return np.zeros(2 << (rows * 3 // 2).bit_length(), np.int32)


@kernel
def drop_copies(values: Bytes, row_bytes: int, rows: I32s, keep: int, table: I32s) -> int:
    """Keep, in order, only the first `keep` copies of each of `rows`, and count what is left."""
    kept = 0
    for at in range(len(rows)):
        rows[kept] = rows[at]
        kept += _meet(values, row_bytes, rows[at], table)[1] <= keep
    return kept


@kernel
def number_copies(values: Bytes, row_bytes: int, table: I32s, numbers: I64s, firsts: I64s) -> int:
    """Number the distinct rows in the order met, list where each is first, and count them."""
    distinct = 0
    for row in range(len(numbers)):
        first = _meet(values, row_bytes, row, table)[0]
        numbers[row], firsts[distinct] = distinct if first == row else numbers[first], row
        distinct += first == row
    return distinct
