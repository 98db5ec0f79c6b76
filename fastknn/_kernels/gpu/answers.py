"""Verifying listed pairs, and keeping each query's k best. The order of the list changes no answer."""

from typing import Any, NamedTuple

from numba import float64

from ..._runtime.compiler import inline
from ..._runtime.gpu_compiler import gpu_kernel, gpu_variants
from ..exact import Rows
from ..ordering import key_of, value_of
from ..simd import I32s, I64s, atomic_swap, view
from .exact import pair_measurer

NONE = -1


class Pairs(NamedTuple):
    queries: I32s
    rows: I32s


class Finds(NamedTuple):
    """By pair. One that is no answer has the id NONE; the others are linked into a list for each query."""

    keys: I64s
    ids: I64s
    links: I32s


class Heaps(NamedTuple):
    """For each query, `k` answers with the worst first, the start of its list of finds, and any id to leave out."""

    k: int
    keys: I64s
    ids: I64s
    heads: I64s
    own_ids: I64s


@inline
def _before(key: int, its_id: int, other_key: int, other_id: int) -> bool:
    return (key < other_key) | ((key == other_key) & (its_id < other_id))


@inline
def _replace_worst(keys: Any, ids: Any, key: int, its_id: int) -> None:
    at, child = 0, 1
    while child < len(keys):
        if child + 1 < len(keys) and _before(keys[child], ids[child], keys[child + 1], ids[child + 1]):
            child += 1
        if not _before(key, its_id, keys[child], ids[child]):
            break
        keys[at], ids[at] = keys[child], ids[child]
        at, child = child, 2 * child + 1
    keys[at], ids[at] = key, its_id


@gpu_variants
def verifier(*pairing: Any) -> Any:
    measure = pair_measurer(*pairing)

    def verify(pair: int, pairs: Pairs, queries: Rows, rows: Rows, ids: I64s, heaps: Heaps, finds: Finds) -> None:
        query, row = pairs.queries[pair], pairs.rows[pair]
        key, its_id, worst = key_of(measure(queries, query, rows, row)), ids[row], query * heaps.k
        is_own = len(heaps.own_ids) > 0 and heaps.own_ids[query] == its_id
        if is_own or not _before(key, its_id, heaps.keys[worst], heaps.ids[worst]):
            finds.ids[pair] = NONE
            return
        finds.keys[pair], finds.ids[pair], finds.links[pair] = key, its_id, atomic_swap(heaps.heads, query, pair)

    return verify


@gpu_kernel
def merge_finds(query: int, heaps: Heaps, finds: Finds) -> None:
    first, stop, pair = query * heaps.k, (query + 1) * heaps.k, heaps.heads[query]
    keys, ids = heaps.keys[first:stop], heaps.ids[first:stop]
    while pair != NONE:
        if _before(finds.keys[pair], finds.ids[pair], keys[0], ids[0]):
            _replace_worst(keys, ids, finds.keys[pair], finds.ids[pair])
        pair, heaps.heads[query] = finds.links[pair], NONE


@gpu_kernel
def sort_heap(query: int, heaps: Heaps) -> None:
    """Sort a query's answers, and turn their keys into distances in place."""
    keys, ids = heaps.keys[query * heaps.k :], heaps.ids[query * heaps.k :]
    for last in range(heaps.k - 1, -1, -1):
        worst_key, worst_id = keys[0], ids[0]
        if last:
            _replace_worst(keys[:last], ids[:last], keys[last], ids[last])
        view(keys, float64)[last], ids[last] = value_of(worst_key), worst_id
