"""The reducers of a search: exact distances in, the k best or those within a radius out."""

from typing import Any, NamedTuple

import numpy as np
from numba import float64, int32, int64

from .._runtime.compiler import inline, invoke, kernel
from .._runtime.cpu import LANES
from .exact import Rows
from .ordering import key_of, keys_of, lanes_below, order, value_of
from .simd import (
    F64,
    I64,
    Bytes,
    F64s,
    I32s,
    I64s,
    bits,
    compress,
    lane_numbers,
    load,
    lowest_bit,
    popcount,
    stack,
    view,
)

# What a task counts, in its `tally`.
VERIFIED, TIED, NON_FINITE, FOUND = range(4)
TALLIES = 4
WORK_ARRAYS = 6
_FEW_ROWS = 48


class Catalogue(NamedTuple):
    """The ids of a block's rows, and which of them a search may return. An empty array means the plain case."""

    first_id: int
    ids: I64s
    removed_at: I64s  # By row: the version of the index that removed it.
    version: int
    mask: Bytes  # By id.


class Answers(NamedTuple):
    """With `k`, each query's best so far, sorted. With `radii`, a list of finds whose distances are kept as keys."""

    k: int
    radii: F64s
    own_ids: I64s  # By query: the id to leave out.
    counts: I64s
    distances: F64s
    ids: I64s
    owners: I32s
    tally: I64s


class Search(NamedTuple):
    queries: Rows
    read: int
    data: Rows
    measure: int
    catalogue: Catalogue
    answers: Answers
    work: F64s  # Two rows, then WORK_ARRAYS arrays as long as a batch.


@inline
def work_array(search: Search, number: int, arrays: int) -> Any:
    start = 2 * search.data.width
    batch = (len(search.work) - start) // WORK_ARRAYS
    return search.work[start + number * batch : start + (number + arrays) * batch]


@inline
def _id_of(catalogue: Catalogue, row: int) -> int:
    return catalogue.ids[row] if len(catalogue.ids) else catalogue.first_id + row


@inline
def _is_allowed(catalogue: Catalogue, row: int) -> bool:
    if len(catalogue.removed_at) and catalogue.removed_at[row] <= catalogue.version:
        return False
    return not len(catalogue.mask) or catalogue.mask[_id_of(catalogue, row)] != 0


@inline
def allowed_lanes(catalogue: Catalogue, rows: Any, first: int, flags: int) -> int:
    """Clear the flags of masked and removed rows."""
    rest = flags if len(catalogue.removed_at) + len(catalogue.mask) else 0
    while rest:
        lane = lowest_bit(rest)
        rest &= rest - 1
        if not _is_allowed(catalogue, rows[first + lane] if len(rows) else first + lane):
            flags ^= 1 << lane
    return flags


@inline
def cutoff(answers: Answers, query: int) -> float:
    """Return the distance beyond which nothing can be an answer any more."""
    if not answers.k:
        return answers.radii[query]
    return answers.distances[(query + 1) * answers.k - 1] if answers.counts[query] == answers.k else np.inf


@inline
def _merge_best(answers: Answers, query: int, keys: Any, ids: Any) -> None:
    """Merge sorted pairs into a query's list, from the back, so that it needs no second list."""
    k, held, new = answers.k, answers.counts[query], len(keys)
    best, best_ids = answers.distances[query * k : (query + 1) * k], answers.ids[query * k : (query + 1) * k]
    answers.counts[query] = min(k, held + new)
    while new and held:
        old_key, old_id, key, its_id = key_of(best[held - 1]), best_ids[held - 1], keys[new - 1], ids[new - 1]
        old_is_last = (old_key > key) | ((old_key == key) & (old_id > its_id))
        if held + new <= k:
            best[held + new - 1] = value_of(old_key if old_is_last else key)
            best_ids[held + new - 1] = old_id if old_is_last else its_id
        held -= old_is_last
        new -= 1 - old_is_last
    for rank in range(new):
        best[rank], best_ids[rank] = value_of(keys[rank]), ids[rank]


@inline
def _list_finds(answers: Answers, query: int, keys: Any, ids: Any) -> None:
    """Count the finds, and list them if they fit. A task whose list was too short runs again."""
    first = answers.tally[FOUND]
    answers.tally[FOUND] += len(keys)
    answers.counts[query] += len(keys)
    if first + len(keys) <= len(answers.ids):
        for at in range(len(keys)):
            view(answers.distances, int64)[first + at] = keys[at]
            answers.ids[first + at], answers.owners[first + at] = ids[at], query


@kernel
def keep_answers(search: Search, query: int, chosen: I32s, first: int, count: int) -> None:
    """Take the distances to `count` rows from the first work array, and keep those that are answers."""
    answers, measured = search.answers, work_array(search, 0, 1)[:count]
    keys, ids = view(work_array(search, 1, 1), int64), view(work_array(search, 2, 1), int64)
    limit = cutoff(answers, query)
    own_id = answers.own_ids[query] if len(answers.own_ids) else -1
    full = answers.k and answers.counts[query] == answers.k
    last_id = answers.ids[(query + 1) * answers.k - 1] if full else 2**63 - 1
    kept = tied = non_finite = 0
    catalogue, looked_up = search.catalogue, stack(int64, LANES)
    for start in range(0, count, LANES):
        some = load(F64, measured, start, count - start)
        non_finite |= bits(~(abs(some) < np.inf))
        flags = bits(~(some > limit) if answers.k else some <= limit) & lanes_below(count - start)
        if not flags:
            continue
        flags = allowed_lanes(catalogue, chosen, start if len(chosen) else first + start, flags)
        rows = load(I64, chosen, start, count - start) if len(chosen) else lane_numbers(I64) + (first + start)
        some_ids = rows + catalogue.first_id
        if len(catalogue.ids):
            for lane in range(min(LANES, count - start)):
                looked_up[lane] = catalogue.ids[chosen[start + lane] if len(chosen) else first + start + lane]
            some_ids = load(I64, looked_up, 0)
        loses_tie = bits((some == limit) & (some_ids > last_id)) & flags
        flags &= ~(loses_tie | bits(some_ids == own_id))
        compress(keys, kept, keys_of(some), flags)
        compress(ids, kept, some_ids, flags)
        kept, tied = kept + popcount(flags), tied + popcount(loses_tie)
    answers.tally[VERIFIED] += count
    answers.tally[TIED] += tied
    answers.tally[NON_FINITE] |= non_finite
    if not answers.k:
        _list_finds(answers, query, keys[:kept], ids[:kept])
    elif kept:
        order(keys[:kept], ids[:kept], view(work_array(search, 3, 2), int64), 0, answers.k)
        _merge_best(answers, query, keys[: min(kept, answers.k)], ids)


@inline
def verify(search: Search, query: int, chosen: Any, first: int, count: int) -> None:
    """Measure the query, already read into the work, against `count` rows, and keep those that are answers."""
    width, measured = search.data.width, work_array(search, 0, 1)[:count]
    invoke(search.measure, search.work[:width], search.data, chosen, first, measured, search.work[width : 2 * width])
    keep_answers(search, query, chosen, first, count)


@kernel
def scan_unpacked(
    search: Search, glance: int, first_query: int, stop_query: int, chosen: I32s, first: int, stop: int
) -> None:
    """Verify these queries against these rows, counted in `chosen` if it is not empty: all, or what `glance` leaves."""
    batch, width, k = len(work_array(search, 0, 1)), search.data.width, search.answers.k
    block = max(min(batch, 2**17 // width), 2**15 // width, LANES)  # Rows that stay in the cache for all the queries.
    left, found = view(work_array(search, 5, 1), int32), stack(int64, 1)
    for block_start in range(first, stop, block):
        block_stop = min(block_start + block, stop)
        for query in range(first_query, stop_query):
            invoke(search.read, search.queries, query, search.work[:width])
            start = block_start
            while start < block_stop:
                # Batches start small: a cutoff found early spares the rest.
                count = min(batch, block_stop - start, max(3 * (start - first), (k + k // 2 + LANES) & -LANES))
                count = stop - start if stop - start <= min(batch, _FEW_ROWS, block_stop - start) else count
                some, limit = chosen[start : start + count] if len(chosen) else chosen, cutoff(search.answers, query)
                if not glance or limit == np.inf:
                    verify(search, query, some, start, count)
                else:
                    invoke(glance, search.work[:width], search.data, some, start, count, limit, left, found)
                    if found[0]:
                        verify(search, query, left[: found[0]], 0, found[0])
                start += count


@kernel
def merge_answers(into: Answers, other: Answers, keys: I64s) -> None:
    """Merge the k best of other rows into the same queries' lists."""
    for query in range(len(into.counts)):
        for rank in range(other.counts[query]):
            keys[rank] = key_of(other.distances[query * other.k + rank])
        _merge_best(into, query, keys[: other.counts[query]], other.ids[query * other.k :])


@kernel
def group_finds(owners: I32s, keys: I64s, ids: I64s, cursors: I64s, all_keys: I64s, all_ids: I64s) -> None:
    """Move a list of finds to where each query's cursor points."""
    for at in range(len(owners)):
        place = cursors[owners[at]]
        all_keys[place], all_ids[place] = keys[at], ids[at]
        cursors[owners[at]] = place + 1


@kernel
def sort_finds(offsets: I64s, keys: I64s, ids: I64s, spare: I64s) -> None:
    """Sort each query's finds, and turn their keys into distances in place."""
    for query in range(len(offsets) - 1):
        start, stop = offsets[query], offsets[query + 1]
        order(keys[start:stop], ids[start:stop], spare, 0, stop - start)
        for at in range(start, stop):
            view(keys, float64)[at] = value_of(keys[at])
