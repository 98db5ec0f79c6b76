"""Rows that a screen could not rule out, held with their bounds until they are ruled out or must be verified.

A query's `reach` is the length, in the screen's frame, beyond which a row cannot be an answer. It shrinks with the k-th
smallest upper bound, so most candidates leave without ever being measured.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import float32, int32, uint8

from .._runtime.compiler import inline, invoke, kernel
from .._runtime.cpu import LANES
from .answers import Search, cutoff, keep_answers, verify, work_array
from .metrics import CHORD, ROOT
from .ordering import kth_bound_32, lanes_below, mirror_negatives
from .simd import (
    F32,
    I32,
    F32s,
    F64s,
    I32s,
    I64s,
    bits,
    compress,
    load,
    popcount,
    reinterpret,
    select,
    store,
    view,
)


class Pool(NamedTuple):
    """The candidates of several queries, each in a slot of `capacity` entries."""

    low: F32s
    high: I32s  # As keys.
    rows: I32s
    capacity: int
    counts: I64s
    due: I64s  # The count at which to `make_room`.
    reach: F32s
    keep: int  # How many rows within a length prove that the answers are.
    patience: int
    stretch: float  # From the length of those rows to the reach.
    curve: int
    gain: float  # From a curved distance to the reach.


@inline
def _reach_of(pool: Pool, distance: float) -> float:
    if pool.curve == ROOT:
        distance = math.sqrt(distance)
    elif pool.curve == CHORD:
        distance = 2 * math.sin(min(distance, math.pi) / 2)
    reach = distance * pool.gain
    return reach * (1 + math.copysign(2.0**-22, reach))  # So that float32 cannot round it down.


@inline
def open_slot(pool: Pool, slot: int, search: Search, query: int) -> None:
    pool.counts[slot] = 0
    pool.due[slot] = min(pool.keep, pool.capacity - LANES)
    pool.reach[slot] = _reach_of(pool, cutoff(search.answers, query))


@inline
def admit(pool: Pool, slot: int, low: Any, high: Any, rows: Any, flags: int) -> None:
    at = slot * pool.capacity + pool.counts[slot]
    compress(pool.low, at, low, flags)
    compress(pool.high, at, mirror_negatives(reinterpret(high, int32)), flags)
    compress(pool.rows, at, rows, flags)
    pool.counts[slot] += popcount(flags)


@inline
def _kth_high(pool: Pool, slot: int) -> int:
    first = slot * pool.capacity
    return kth_bound_32(view(pool.high[first : first + pool.counts[slot]], uint8), pool.keep)


@kernel
def _drop_out_of_reach(low: F32s, high: I32s, rows: I32s, reach: float) -> int:
    kept = 0
    for at in range(0, len(low), LANES):
        rest = len(low) - at
        lows = load(F32, low, at, rest)
        flags = bits(lows <= reach) & lanes_below(rest)
        compress(high, kept, load(I32, high, at, rest), flags)
        compress(rows, kept, load(I32, rows, at, rest), flags)
        compress(low, kept, lows, flags)
        kept += popcount(flags)
    return kept


@inline
def _shrink(pool: Pool, slot: int, reach: float) -> None:
    if reach < pool.reach[slot]:
        pool.reach[slot] = reach
    first = slot * pool.capacity
    low = pool.low[first : first + pool.counts[slot]]
    pool.counts[slot] = _drop_out_of_reach(low, pool.high[first:], pool.rows[first:], pool.reach[slot])


@inline
def _length_of(key: int) -> float:
    return reinterpret(int32(mirror_negatives(key)), float32)


@kernel
def settle(pool: Pool, slot: int, search: Search, query: int) -> None:
    """Verify a slot's candidates and empty it. The likeliest go first, and their distances rule out most others."""
    first = slot * pool.capacity
    if pool.counts[slot]:
        invoke(search.read, search.queries, query, search.work[: search.data.width])
    if pool.counts[slot] > pool.keep + (pool.keep >> 3) + 4:
        bound, likeliest, count = _kth_high(pool, slot), view(work_array(search, 5, 1), int32), 0
        for at in range(first, first + pool.counts[slot], LANES):
            rest = first + pool.counts[slot] - at
            likely = load(I32, pool.high, at, rest) <= bound
            compress(likeliest, count, load(I32, pool.rows, at, rest), bits(likely) & lanes_below(rest))
            count += popcount(bits(likely) & lanes_below(rest))
            store(pool.low, at, select(likely, np.nan, load(F32, pool.low, at, rest)), rest)
        verify(search, query, likeliest[:count], 0, count)
        _shrink(pool, slot, _reach_of(pool, cutoff(search.answers, query)))
    if pool.counts[slot]:
        verify(search, query, pool.rows[first : first + pool.counts[slot]], 0, pool.counts[slot])
    pool.counts[slot] = 0
    reach = _reach_of(pool, cutoff(search.answers, query))
    if reach < pool.reach[slot]:
        pool.reach[slot] = reach


@kernel
def open_slots(pool: Pool, search: Search, first_slot: int, first_query: int, count: int) -> None:
    for number in range(count):
        open_slot(pool, first_slot + number, search, first_query + number)


@kernel
def settle_slots(pool: Pool, search: Search, first_slot: int, first_query: int, count: int) -> None:
    for number in range(count):
        settle(pool, first_slot + number, search, first_query + number)


@kernel
def settle_together(
    pool: Pool,
    search: Search,
    first_query: int,
    slots: int,
    read: int,
    measure: int,
    ends: I32s,
    askers: I32s,
    entries: I32s,
    distances: F64s,
) -> None:
    """Settle many full slots row by row, so that a row comes from memory once for all the queries that want it.

    `read` takes the data and `measure` the queries: a distance has the same bits either way round. `ends` is zeros.
    """
    width, measured = search.data.width, work_array(search, 0, 1)
    for slot in range(slots):
        if pool.counts[slot] >= pool.keep:
            _shrink(pool, slot, _length_of(_kth_high(pool, slot)) * pool.stretch)
        for entry in range(slot * pool.capacity, slot * pool.capacity + pool.counts[slot]):
            ends[pool.rows[entry] + 1] += 1
    for row in range(1, len(ends)):
        ends[row] += ends[row - 1]
    for slot in range(slots):
        for entry in range(slot * pool.capacity, slot * pool.capacity + pool.counts[slot]):
            at = ends[pool.rows[entry]]
            askers[at], entries[at], ends[pool.rows[entry]] = first_query + slot, entry, at + 1
    start = 0
    for row in range(len(ends) - 1):
        if start < ends[row]:
            invoke(read, search.data, row, search.work[:width])
        while start < ends[row]:
            count = min(ends[row] - start, len(measured))
            spare = search.work[width : 2 * width]
            invoke(
                measure, search.work[:width], search.queries, askers[start : start + count], 0, measured[:count], spare
            )
            for at in range(count):
                distances[entries[start + at]] = measured[at]
            start += count
    for slot in range(slots):
        first, count = slot * pool.capacity, pool.counts[slot]
        for at in range(count):
            measured[at] = distances[first + at]
        keep_answers(search, first_query + slot, pool.rows[first : first + count], 0, count)


@inline
def make_room(pool: Pool, slot: int, search: Search, query: int) -> None:
    if pool.counts[slot] >= pool.keep:
        _shrink(pool, slot, _length_of(_kth_high(pool, slot)) * pool.stretch)
    if pool.counts[slot] > (pool.capacity - LANES) * 3 // 4:
        settle(pool, slot, search, query)
    count = pool.counts[slot]
    pool.due[slot] = min(max(count + max(count >> 1, pool.patience), pool.keep), pool.capacity - LANES)
