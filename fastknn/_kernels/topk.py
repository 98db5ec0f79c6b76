"""The k smallest or largest values of each row."""

import functools
from typing import Any

import numpy as np
from numba import int64, uint8

from .._runtime.compiler import inline, variants
from .._runtime.cpu import LANES
from .ordering import kth_bounder, lanes_below, orderer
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
    load_rows,
    maximum,
    minimum,
    popcount,
    prefetch,
    select,
    splat,
    stack,
    store,
    store_tile,
    transposed,
    vector_type,
    view,
)

MOST_INSERTED = 32
_BLOCK = 2**15  # Values that stay in the cache between two passes.
_STRIDE = 64
_BYTES_AHEAD = 2048
_SQUARE, _HELD = LANES * LANES, MOST_INSERTED * LANES


def groups_for(k: int) -> int:
    """Return the number of interleaved groups whose minima bound the k-th value."""
    return -(-2 * k // LANES) * LANES


def capacity_for(k: int) -> int:
    """Return how many candidates are held before they are cut back to k."""
    return 2 * k + 4 * _STRIDE


@functools.cache
def _keying(dtype: np.dtype) -> tuple[Any, Any, np.dtype, Any, Any]:
    """Return the types to read values as and to copy them as, the dtype of their keys, and what makes those."""
    key_dtype, floating = np.dtype(np.int64 if dtype.itemsize == 8 else np.int32), dtype.kind == "f"
    last_key, magnitude_bits = 2 ** (8 * key_dtype.itemsize - 1) - 1, 2 ** (8 * dtype.itemsize - 1) - 1
    infinity = int(np.array(np.inf, dtype).view(f"i{dtype.itemsize}")) if floating else 0
    Keys, sign_place = vector_type(key_dtype), 8 * key_dtype.itemsize - 1
    unsigned_shift = -last_key - 1 if dtype.kind == "u" and dtype.itemsize >= 4 else 0

    @inline
    def keys_of(raw: Any, flip: int) -> Any:
        """Keys ascend from the best value to the worst, then NaN; `flip` is -1 for the largest first."""
        if floating:
            magnitude, sign = raw & magnitude_bits, (raw ^ flip) >> sign_place
            # A `select` for NaN would become a masked store, which is slow on AVX2.
            return maximum((magnitude ^ sign) - sign, (infinity - magnitude >> sign_place) ^ ~last_key)
        return raw ^ (unsigned_shift ^ flip)

    @inline
    def below_keys(raw: Any, flip: int) -> Any:
        """Return, more cheaply, numbers that do not exceed the keys."""
        return raw ^ select(raw < 0, magnitude_bits ^ flip, splat(Keys, flip)) if floating else keys_of(raw, flip)

    Value = element_type(f"i{dtype.itemsize}")
    return Value if floating else element_type(dtype), Value, key_dtype, keys_of, below_keys


@variants
def inserter(dtype: np.dtype) -> Any:
    Raw, Value, key_dtype, keys_of, _ = _keying(dtype)
    Key, Keys = element_type(key_dtype), vector_type(key_dtype)

    def insert_top(array: Bytes, length: int, k: int, largest: bool, values: Bytes, indices: I64s) -> None:
        """For short rows: each lane takes a row, and slides every value into its sorted list without a branch."""
        starts, square, best, places = stack(int64, LANES), stack(Key, _SQUARE), stack(Key, _HELD), stack(Key, _HELD)
        raw, rows, flip = view(array, Raw), len(indices) // k, -1 if largest else 0
        for first in range(0, rows, LANES):
            for lane in range(LANES):
                starts[lane] = min(first + lane, rows - 1) * length
            for at in range(length):
                if at % LANES == 0:
                    store_tile(square, 0, LANES, transposed(load_rows(Keys, raw, starts, at, length - at)))
                prefetch(raw, (first + LANES) * length + at * LANES)
                key = carried = keys_of(load(Keys, square, at % LANES * LANES), flip)
                carried_place = splat(Keys, at)
                for rank in range(0, min(at, k) * LANES, LANES):
                    held, held_place = load(Keys, best, rank), load(Keys, places, rank)
                    # Not a `select` of what was there, which would become a masked store.
                    exchange = select(key < held, carried_place ^ held_place, 0)
                    store(best, rank, minimum(carried, held))
                    store(places, rank, held_place ^ exchange)
                    carried, carried_place = maximum(carried, held), carried_place ^ exchange
                if at < k:
                    store(best, at * LANES, carried)
                    store(places, at * LANES, carried_place)
            for rank in range(k):
                for lane in range(min(LANES, rows - first)):
                    place = places[rank * LANES + lane]
                    indices[(first + lane) * k + rank] = place
                    view(values, Value)[(first + lane) * k + rank] = view(array, Value)[starts[lane] + place]

    return insert_top


@variants
def selector(dtype: np.dtype, paired: bool) -> Any:
    """Unless `paired`, a key and a position take 32 bits each and are ordered as one number."""
    Raw, Value, key_dtype, keys_of, below_keys = _keying(dtype)
    Key, Keys, kth_bound, order = (
        element_type(key_dtype),
        vector_type(key_dtype),
        kth_bounder(key_dtype),
        orderer(paired),
    )
    last_key, ahead, line = np.iinfo(key_dtype).max, _BYTES_AHEAD // dtype.itemsize, 64 // dtype.itemsize

    @inline
    def bound_from_minima(block: Any, minima: Any, k: int, flip: int) -> int:
        """The minima of groups are different values, so their k-th smallest is no less than the block's."""
        for at in range(0, len(minima), LANES):
            store(minima, at, splat(Keys, last_key))
        for first in range(0, len(block) - LANES + 1, len(minima)):
            for at in range(0, min(len(minima), len(block) - first - LANES + 1), LANES):
                prefetch(block, first + at + ahead)
                store(minima, at, minimum(load(Keys, minima, at), keys_of(load(Keys, block, first + at), flip)))
        return kth_bound(view(minima, uint8), k)

    @inline
    def cut_back(keys: Any, ids: Any, spare: Any, k: int) -> int:
        """Keep the best k, and return the new bound, which a later tie fails."""
        order(keys, ids, spare, k - 1, k)
        return max(keys[k - 1] if paired else keys[k - 1] >> 32, -last_key) - 1

    def select_top(
        array: Bytes, length: int, k: int, largest: bool, groups: int, values: Bytes, indices: I64s, work: I64s
    ) -> None:
        """Fill `values` and `indices` for each row. `work` holds four capacities and the groups."""
        capacity = (len(work) - groups) // 4
        keys, ids, spare = work[:capacity], work[capacity : 2 * capacity], work[2 * capacity : 4 * capacity]
        minima, flip = view(work[4 * capacity :], Key)[:groups], -1 if largest else 0
        for row_number in range(len(indices) // k):
            row = view(array, Raw)[row_number * length : (row_number + 1) * length]
            bound, count, first, crowded = last_key, 0, 0, True
            while first < length:
                # Blocks grow, so that each lets in a few times k however long the row is.
                size = max(min(3 * first + 2048, _BLOCK), 16 * groups)
                block, admitted = row[first : length if first + 2 * size > length else first + size], 0
                if crowded and len(block) >= max(groups - LANES // 2, k + LANES):
                    bound = min(bound, bound_from_minima(block, minima, k, flip))
                for start in range(0, len(block), _STRIDE):
                    if start + _STRIDE <= len(block):
                        least = splat(Keys, last_key)
                        for at in range(0, _STRIDE, line):
                            prefetch(block, start + at + ahead)
                        for at in range(0, _STRIDE, LANES):
                            least = minimum(least, below_keys(load(Keys, block, start + at), flip))
                        if not bits(least <= bound):
                            continue
                    for at in range(start, min(start + _STRIDE, len(block)), LANES):
                        some = keys_of(load(Keys, block, at, len(block) - at), flip)
                        chosen, places = (
                            bits(some <= bound) & lanes_below(len(block) - at),
                            lane_numbers(I64) + (first + at),
                        )
                        compress(
                            keys, count, convert(some, int64) if paired else convert(some, int64) << 32 | places, chosen
                        )
                        if paired:
                            compress(ids, count, places, chosen)
                        count, admitted = count + popcount(chosen), admitted + popcount(chosen)
                    if count > capacity - _STRIDE:
                        bound, count = cut_back(keys[:count], ids, spare, k), k
                # A block that gives most of the answers suggests sorted data, where the next will too.
                crowded = admitted > 6 * k + 16 or (crowded and first > 0 and admitted >= k)
                first += len(block)
                if first < length and count > k + (k >> 1):
                    bound, count = cut_back(keys[:count], ids, spare, k), k
            order(keys[:count], ids, spare, 0, k)
            for rank in range(k):
                place = indices[row_number * k + rank] = ids[rank] if paired else keys[rank] & 0xFFFFFFFF
                view(values, Value)[row_number * k + rank] = view(row, Value)[place]

    return select_top
