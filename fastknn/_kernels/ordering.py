"""Selecting and sorting, on integer keys that order as their values do. Equal keys order by their ids."""

from typing import Any

import numpy as np
from numba import float64, int32, int64

from .._runtime.compiler import inline, variants
from .._runtime.cpu import LANES
from .simd import (
    I64,
    Bytes,
    I64s,
    bits,
    compress,
    element_type,
    lane_max,
    lane_min,
    lane_numbers,
    load,
    maximum,
    minimum,
    popcount,
    reinterpret,
    select,
    splat,
    stack,
    store,
    vector_type,
    view,
)

LAST_KEY = 2**63 - 1
_RANKED = 16 + LANES  # Up to this many keys, comparing all pairs beats any method that branches.
_COUNTED = 32  # The same, for finding the k-th alone.
_PAIRS = 8
_Pairs = vector_type("int64", _PAIRS)
_DEPTH = 256


@inline
def key_of(distance: float) -> int:
    """Map a float64 to its key. Both zeros get one key, and NaN the last."""
    raw = reinterpret(distance + 0.0, int64)
    return raw ^ ((raw >> 63) & LAST_KEY) if distance == distance else LAST_KEY


@inline
def keys_of(distances: Any) -> Any:
    """`key_of` for a vector."""
    raw = reinterpret(distances + 0.0, int64)
    return select(distances == distances, raw ^ ((raw >> 63) & LAST_KEY), LAST_KEY)


@inline
def value_of(key: int) -> float:
    return reinterpret(key ^ ((key >> 63) & LAST_KEY), float64)


@inline
def mirror_negatives(raw: Any) -> Any:
    """Map the bits of float32 values to their keys, and back."""
    return raw ^ ((raw >> 31) & 0x7FFFFFFF)


@inline
def lanes_below(count: int) -> int:
    """Return the bits of the first `count` lanes, or of more lanes than a vector has."""
    return (1 << min(count, 32)) - 1


@variants
def kth_bounder(dtype: np.dtype) -> Any:
    Key, Keys, largest = element_type(dtype), vector_type(dtype), np.iinfo(dtype).max
    Pair = vector_type(dtype, 2 * LANES)

    def kth_bound(array: Bytes, k: int) -> int:
        """Return a key that at least `k` keys do not exceed, and few more unless they tie."""
        keys = view(array, Key)
        count = len(keys)
        if count <= _COUNTED and (k > 1 or count < LANES):
            least = splat(Pair, largest)
            for first in range(0, count, 2 * LANES):
                some, larger = load(Pair, keys, first, count - first), splat(Pair, 0)
                for at in range(count):
                    larger = select(keys[at] > some, larger + 1, larger)
                enough = (larger <= count - k) & (lane_numbers(Pair) < count - first)
                least = minimum(least, select(enough, some, largest))
            return lane_min(least)
        whole = count & -LANES
        last = load(Keys, keys, count - LANES)
        lows = highs = last
        for at in range(0, whole, LANES):
            lows, highs = minimum(lows, load(Keys, keys, at)), maximum(highs, load(Keys, keys, at))
        low, high = int64(lane_min(lows)), int64(lane_max(highs))
        while low < high and k > 1:
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            below = popcount(bits(last <= middle) >> (LANES - count + whole))
            for at in range(0, whole, LANES):
                below += popcount(bits(load(Keys, keys, at) <= middle))
            if k <= below <= k + (k >> 4):
                return middle
            low, high = (middle + 1, high) if below < k else (low, middle)
        return high if k > 1 else low

    return kth_bound


kth_bound_32 = kth_bounder(np.dtype(np.int32))


@variants
def orderer(paired: bool) -> Any:
    """Unless `paired`, the keys are distinct and `ids` is not touched."""

    @inline
    def before(key: Any, its_id: Any, other_key: Any, other_id: Any) -> Any:
        return (key < other_key) | ((key == other_key) & (its_id < other_id)) if paired else key < other_key

    @inline
    def sort_by_rank(keys: Any, ids: Any, ranks: Any, held_keys: Any, held_ids: Any) -> None:
        count, taken = len(keys), 0
        for first in range(0, count, LANES):
            some_keys, rank = load(I64, keys, first, count - first), splat(I64, 0)
            for at in range(count):
                rank = select(keys[at] < some_keys, rank + 1, rank)
            store(ranks, first, rank)
            store(held_keys, first, some_keys)
            if paired:
                store(held_ids, first, load(I64, ids, first, count - first))
        for at in range(count if paired else 0):
            taken |= 1 << ranks[at]
        for first in range(0, count if paired and popcount(taken) < count else 0, LANES):  # Some keys tie.
            some_keys, some_ids, rank = load(I64, held_keys, first), load(I64, held_ids, first), load(I64, ranks, first)
            for at in range(count):
                rank = select((keys[at] == some_keys) & (ids[at] < some_ids), rank + 1, rank)
            store(ranks, first, rank)
        for at in range(count):
            keys[ranks[at]] = held_keys[at]
            if paired:
                ids[ranks[at]] = held_ids[at]

    @inline
    def partition(keys: Any, ids: Any, spare: Any, seed: int) -> int:
        """Move what comes before a pivot to the front, and count it. Neither side is empty."""
        count, third = len(keys), len(keys) // 3
        a = (seed >> 8 & 0xFFFFFF) * third >> 24
        b, c = a + third, a + 2 * third
        a, b = (b, a) if before(keys[b], ids[b], keys[a], ids[a]) else (a, b)
        c = a if before(keys[c], ids[c], keys[a], ids[a]) else c
        b = c if before(keys[c], ids[c], keys[b], ids[b]) else b
        pivot_key, pivot_id = keys[b], ids[b]
        front = back = 0
        for at in range(0, count, _PAIRS):
            some_keys, some_ids = load(_Pairs, keys, at, count - at), load(_Pairs, ids, at, count - at)
            present = (1 << min(count - at, _PAIRS)) - 1
            early = bits(before(some_keys, some_ids, pivot_key, pivot_id)) & present
            compress(keys, front, some_keys, early)
            compress(spare[:count], back, some_keys, early ^ present)
            if paired:
                compress(ids, front, some_ids, early)
                compress(spare, count + back, some_ids, early ^ present)
            front += popcount(early)
            back += popcount(early ^ present)
        for at in range(0, back, _PAIRS):
            store(keys, front + at, load(_Pairs, spare, at, back - at), back - at)
            if paired:
                store(ids, front + at, load(_Pairs, spare, count + at, back - at), back - at)
        return front

    def order(keys: I64s, ids: I64s, spare: I64s, first: int, stop: int) -> None:
        """Put the right pairs, sorted, at `first:stop`, and all smaller ones before them.

        Ids are distinct. `spare` is twice as long as `keys`.
        """
        pending = stack(int64, _DEPTH)
        ranks, held_keys, held_ids = stack(int32, _RANKED), stack(int64, _RANKED), stack(int64, _RANKED)
        pending[0], pending[1], top = 0, len(keys), 2
        seed = len(keys)
        while top:
            top -= 2
            start, end = pending[top], pending[top + 1]
            while end > first and start < stop:
                if end - start <= _RANKED:
                    sort_by_rank(keys[start:end], ids[start:end], ranks, held_keys, held_ids)
                    break
                seed = seed * 1664525 + 1013904223
                middle = start + partition(keys[start:end], ids[start:end], spare, seed)
                if middle - start < end - middle:  # The larger side waits, which bounds the stack.
                    pending[top], pending[top + 1], end = middle, end, middle
                else:
                    pending[top], pending[top + 1], start = start, middle, middle
                top += 2

    return order


order = orderer(True)
