"""The k smallest or largest values of each row."""

from typing import Any

import numpy as np
from numba import int64, uint8

from .._runtime.compiler import inline, variants
from .._runtime.cpu import LANES
from .ordering import kth_bounder, lanes_below, order
from .simd import (
    I64,
    Bytes,
    I64s,
    bits,
    compress,
    convert,
    element_type,
    lane_numbers,
    load,
    minimum,
    popcount,
    prefetch,
    select,
    splat,
    store,
    vector_type,
    view,
)

_BLOCK = 2**15  # Values that stay in the cache between the two passes.
_STRIDE = 4 * LANES


def groups_for(k: int) -> int:
    """Return the number of interleaved groups whose minima bound the k-th value."""
    return -(-2 * k // LANES) * LANES


def capacity_for(k: int) -> int:
    """Return how many candidates are held before they are cut back to k."""
    return 2 * k + 4 * _STRIDE


@variants
def selector(dtype: np.dtype) -> Any:
    key_dtype = np.dtype(np.int64 if dtype.itemsize == 8 else np.int32)
    floating = dtype.kind == "f"
    Key, Keys, kth_bound = element_type(key_dtype), vector_type(key_dtype), kth_bounder(key_dtype)
    Raw = element_type(f"i{dtype.itemsize}" if floating else dtype)
    Value = element_type(f"i{dtype.itemsize}")
    last_key, item_size = np.iinfo(key_dtype).max, dtype.itemsize
    magnitude_bits = 2 ** (8 * dtype.itemsize - 1) - 1
    infinity = int(np.array(np.inf, dtype).view(f"i{dtype.itemsize}")) if floating else 0
    unsigned_shift = -last_key - 1 if dtype.kind == "u" and dtype.itemsize >= 4 else 0

    @inline
    def keys_of(raw: Any, flip: int) -> Any:
        """Make keys that ascend from the best value to the worst, and NaN; `flip` is -1 for the largest first."""
        if floating:
            magnitude = raw & magnitude_bits
            return select(magnitude > infinity, last_key, select((raw ^ flip) < 0, -magnitude, magnitude))
        return raw ^ (unsigned_shift ^ flip)

    @inline
    def bound_from_minima(block: Any, minima: Any, k: int, flip: int) -> int:
        """The minima of groups are different values, so their k-th smallest is no less than the block's."""
        for at in range(0, len(minima), LANES):
            store(minima, at, splat(Keys, last_key))
        for first in range(0, len(block) - LANES + 1, len(minima)):
            for at in range(0, min(len(minima), len(block) - first - LANES + 1), LANES):
                store(minima, at, minimum(load(Keys, minima, at), keys_of(load(Keys, block, first + at), flip)))
        return kth_bound(view(minima, uint8), k)

    def select_top(
        array: Bytes, length: int, k: int, largest: bool, groups: int, values: Bytes, indices: I64s, work: I64s
    ) -> None:
        """Fill `values` and `indices` for each row. `work` holds four capacities and the groups."""
        capacity = (len(work) - groups) // 4
        keys, ids, spare = work[:capacity], work[capacity : 2 * capacity], work[2 * capacity : 4 * capacity]
        minima = view(work[4 * capacity :], Key)[:groups]
        flip = -1 if largest else 0
        block_length = max(_BLOCK, 16 * groups)
        for row_number in range(len(indices) // k):
            row = view(array, Raw)[row_number * length : (row_number + 1) * length]
            bound, count, admitted = last_key, 0, k
            for first in range(0, length, block_length):
                block = row[first : min(first + block_length, length)]
                if 2 * admitted > k and len(block) >= max(groups - LANES // 2, k + LANES):
                    bound = min(bound, bound_from_minima(block, minima, k, flip))
                admitted = 0
                for start in range(0, len(block), _STRIDE):
                    if start + _STRIDE <= len(block):
                        least = keys_of(load(Keys, block, start), flip)
                        for at in range(0, _STRIDE, LANES):
                            prefetch(block, start + at + 2048 // item_size)
                            least = minimum(least, keys_of(load(Keys, block, start + at), flip))
                        if not bits(least <= bound):
                            continue
                    for at in range(start, min(start + _STRIDE, len(block)), LANES):
                        some = keys_of(load(Keys, block, at, len(block) - at), flip)
                        chosen = bits(some <= bound) & lanes_below(len(block) - at)
                        compress(ids, count, lane_numbers(I64) + (first + at), chosen)
                        compress(keys, count, convert(some, int64), chosen)
                        count += popcount(chosen)
                        admitted += popcount(chosen)
                    if count > capacity - _STRIDE:
                        order(keys[:count], ids[:count], spare, k - 1, k)
                        count = k
                        bound = max(keys[k - 1], -last_key) - 1  # A later tie loses.
            order(keys[:count], ids[:count], spare, 0, k)
            for rank in range(k):
                indices[row_number * k + rank] = ids[rank]
                view(values, Value)[row_number * k + rank] = view(row, Value)[ids[rank]]

    return select_top
