"""From a tile of products to the pairs that could be answers (docs/exactness.md has the bounds).

A tile's rows fall into interleaved groups. One pass leaves each query the two least lower bounds of each group, which
is nearly always all that is needed of the products. Bounds here leave out the query's own offset.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import float64

from ..._runtime.compiler import inline
from ..._runtime.gpu_compiler import gpu_variants
from ..ordering import LAST_KEY, key_of, value_of
from ..simd import (
    Bytes,
    F64s,
    I32s,
    I64s,
    atomic_add,
    element_type,
    fma,
    lane_min,
    load_aligned,
    minimum,
    prefetch,
    select,
    splat,
    store,
    vector_type,
    view,
)
from ..simd.nvvm import WIDEST_LOAD
from .answers import Heaps, Pairs
from .pack import Facts, Slack, arithmetic_of

_AHEAD = 3  # Rows. Memory is kept busy only if each thread has several loads under way.


class Tile(NamedTuple):
    """`products` has a line of `stride` for each row; `least`, `second` and `winners` have one for each group."""

    products: Bytes
    stride: int
    rows: int
    groups: int
    row_facts: Facts
    query_facts: Facts
    slack: Slack
    least: Bytes
    second: Bytes
    winners: I32s


class Curve(NamedTuple):
    """From an exact distance to a score: times `gain`, squared if `rooted`. Every reach is widened by `stretch`."""

    gain: float
    rooted: bool
    stretch: float


def _lower_bounds(level: np.dtype, lanes: int) -> tuple[Any, Any]:
    """Make the helpers that give the terms of `lanes` queries, and with them their bounds to a row."""
    Code, Real = element_type(level), element_type(arithmetic_of(level))
    Reals = vector_type(arithmetic_of(level), lanes)

    @inline
    def terms_of(tile: Tile, query: int) -> Any:
        lengths = load_aligned(Reals, view(tile.query_facts.lengths, Real), query)
        return lengths * tile.slack.gain, lengths * (-2 * tile.slack.cosine)

    @inline
    def bounds_to(tile: Tile, query: int, terms: Any, row: int) -> Any:
        products = load_aligned(Reals, view(tile.products, Code), row * tile.stride + query)
        length, offset = view(tile.row_facts.lengths, Real)[row], view(tile.row_facts.offsets, Real)[row]
        return fma(fma(products, terms[0], terms[1]), length, offset)

    return terms_of, bounds_to


def lanes_of(level: np.dtype) -> int:
    """Return how many queries a thread of `group_ranker` takes."""
    return WIDEST_LOAD // level.itemsize


@gpu_variants
def group_ranker(level: np.dtype) -> Any:
    lanes, Code, Real = lanes_of(level), element_type(level), element_type(arithmetic_of(level))
    Reals, Numbers = vector_type(arithmetic_of(level), lanes), vector_type("int32", lanes)
    terms_of, bounds_to = _lower_bounds(level, lanes)

    def rank_group(thread: int, tile: Tile) -> None:
        at, step = thread * lanes, tile.groups
        row, query = divmod(at, tile.stride)
        terms, winners = terms_of(tile, query), splat(Numbers, 0)
        least = second = splat(Reals, np.inf)
        while row < tile.rows:
            if row + _AHEAD * step < tile.rows:
                prefetch(view(tile.products, Code), (row + _AHEAD * step) * tile.stride + query)
            bounds = bounds_to(tile, query, terms, row)
            wins = bounds < least
            second, winners = minimum(select(wins, least, bounds), second), select(wins, row, winners)
            least, row = select(wins, bounds, least), row + step
        store(view(tile.least, Real), at, least)
        store(view(tile.second, Real), at, second)
        store(tile.winners, at, winners)

    return rank_group


@inline
def _spread(slack: Slack, length: float) -> float:
    """Return how far a row's share of an upper bound lies above its offset."""
    return 2 * (slack.square * length * length + slack.floor)


@gpu_variants
def bucket_bounder(real: np.dtype) -> Any:
    Real = element_type(real)

    def bound_bucket(thread: int, tile: Tile, buckets: int, bounds: I64s) -> None:
        """Write the key of an upper bound that some row of a bucket of groups meets."""
        bucket, query = divmod(thread, tile.stride)
        reach, slack = np.inf, 4 * tile.slack.cosine * view(tile.query_facts.lengths, Real)[query]
        for at in range(bucket * tile.stride + query, tile.groups * tile.stride, buckets * tile.stride):
            lower = float64(view(tile.least, Real)[at])
            if -np.inf < lower < reach:
                length = float64(view(tile.row_facts.lengths, Real)[tile.winners[at]])
                reach = min(reach, lower + slack * length + _spread(tile.slack, length))
        bounds[thread] = key_of(reach)

    return bound_bucket


@inline
def _kth_bound(keys: Any, stride: int, count: int, k: int) -> int:
    """Return a key that at least `k` of `count` keys, `stride` apart, do not exceed, and few more unless they tie."""
    low, high = LAST_KEY, -LAST_KEY
    for at in range(count):
        low, high = min(low, keys[at * stride]), max(high, keys[at * stride])
    while low < high and k > 1:
        middle, below = (low >> 1) + (high >> 1) + (low & high & 1), 0
        for at in range(count):
            below += keys[at * stride] <= middle
        if k <= below <= k + (k >> 4):
            return middle
        low, high = (middle + 1, high) if below < k else (low, middle)
    return low


@gpu_variants
def reach_finder(real: np.dtype) -> Any:
    Real = element_type(real)

    def find_reach(query: int, tile: Tile, curve: Curve, heaps: Heaps, bounds: I64s, proof: int, reaches: F64s) -> None:
        """`proof` rows within a bound put the answers within it. A reach of NaN takes no row."""
        if query >= len(heaps.heads):
            reaches[query] = np.nan
            return
        offset, buckets = float64(view(tile.query_facts.offsets, Real)[query]), len(bounds) // tile.stride
        worst = value_of(heaps.keys[query * heaps.k]) * curve.gain
        reach = (worst * worst if curve.rooted else worst) + tile.slack.floor if worst == worst else np.inf
        if buckets >= proof:
            own = offset + _spread(tile.slack, float64(view(tile.query_facts.lengths, Real)[query]))
            reach = min(reach, value_of(_kth_bound(bounds[query:], tile.stride, buckets, proof)) + own)
        reaches[query] = reach * curve.stretch - offset if offset > -np.inf else np.inf

    return find_reach


@gpu_variants
def settler(real: np.dtype) -> Any:
    Real = element_type(real)

    def settle(query: int, tile: Tile, ids: I64s, heaps: Heaps, reaches: F64s) -> None:
        """If only one row is within reach, name it as the nearest without measuring it."""
        rivals = place = 0
        for at in range(query, tile.groups * tile.stride, tile.stride):
            if view(tile.least, Real)[at] <= reaches[query]:
                rivals, place = rivals + 1, at
        if rivals == 1 and view(tile.second, Real)[place] > reaches[query]:
            heaps.ids[query], reaches[query] = ids[tile.winners[place]], np.nan

    return settle


@gpu_variants
def sifter(level: np.dtype) -> Any:
    Real, (terms_of, bounds_to) = element_type(arithmetic_of(level)), _lower_bounds(level, 1)

    def sift(thread: int, first: int, tile: Tile, reaches: F64s, pairs: Pairs, listed: I64s) -> None:
        """List a group's rows within a query's reach. Those that do not fit are only counted."""
        at = first + thread
        group, query = divmod(at, tile.stride)
        reach = reaches[query]
        if not view(tile.least, Real)[at] <= reach:
            return
        if not view(tile.second, Real)[at] <= reach:
            place = atomic_add(listed, 0, 1)
            if place < len(pairs.rows):
                pairs.queries[place], pairs.rows[place] = query, tile.winners[at]
            return
        terms, members, count = terms_of(tile, query), (tile.rows - 1 - group) // tile.groups + 1, 0
        for member in range(members):
            count += lane_min(bounds_to(tile, query, terms, group + member * tile.groups)) <= reach
        place, row = atomic_add(listed, 0, count), group
        stop = place + count
        while place < stop <= len(pairs.rows):
            if lane_min(bounds_to(tile, query, terms, row)) <= reach:
                pairs.queries[place], pairs.rows[place] = query, row
                place += 1
            row += tile.groups

    return sift
