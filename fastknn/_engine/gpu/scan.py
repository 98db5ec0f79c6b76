"""A block of queries against a block of rows: multiply, bound, list what is left, and verify it."""

from collections.abc import Callable, Iterator
from typing import Any

import cupy as cp
import numpy as np

from ..._kernels.gpu.answers import Finds, Heaps, Pairs, verifier
from ..._kernels.gpu.exact import exact_scorer
from ..._kernels.gpu.pack import Facts, arithmetic_of
from ..._kernels.gpu.screen import Tile, bucket_bounder, group_ranker, lanes_of, reach_finder, settler, sifter
from ..._runtime import card, threads
from ..._runtime.memory import padded
from . import plan
from .blocks import Block
from .reducers import Reducer, heaps_of
from .screens import Exact, Packed, Screen


def _doubling(stop: int, size: int, most: int) -> Iterator[slice]:
    """Cut `range(stop)` into growing parts, so that what the early ones find rules out most of the later."""
    first = 0
    while first < stop:
        size = min(size, most)
        yield slice(first, min(first + size, stop))
        first, size = first + size, 2 * size


def _aligned(part: slice) -> slice:
    return slice(part.start, padded(part.stop, plan.ALIGNED_ROWS))


def facts_of(packed: Packed, part: slice) -> Facts:
    return Facts(packed.facts.offsets[part], packed.facts.lengths[part])


class Scan:
    """`allowed` marks the rows that may be answers. `check` raises if the input is not finite."""

    def __init__(
        self,
        queries: Block,
        rows: Block,
        ids: Any,
        reducer: Reducer,
        room: int,
        allowed: Any = None,
        check: Callable[[], None] | None = None,
    ) -> None:
        self._queries, self._rows, self._ids, self._reducer = queries, rows, ids, reducer
        self._room, self._allowed, self._check = room, allowed, check
        self._packings: dict[Screen, tuple[Packed, Packed]] = {}
        most = min(plan.most_pairs(room), padded(queries.count * rows.count, 128))
        self._pairs = Pairs(cp.empty(most, np.int32), cp.empty(most, np.int32))

    def run(self, screens: list[Screen], queries: slice | None = None, rows: slice | None = None) -> None:
        """Search with the first screen, and with the next wherever that one rules out too little."""
        queries, rows = queries or slice(0, self._queries.count), rows or slice(0, self._rows.count)
        counts, terms = (queries.stop - queries.start, rows.stop - rows.start), self._rows.rows.width
        terms *= isinstance(screens[0], Exact)
        wide, high, members = plan.tile_shape(*counts, self._reducer.keep, screens[0].level, terms, self._room)
        for some_queries in threads.slices(queries.stop, wide, queries.start):
            for some_rows in threads.slices(rows.stop, high, rows.start):
                if not self._search_tile(screens[0], some_queries, some_rows, members, len(screens) > 1):
                    self.run(screens[1:], some_queries, some_rows)

    def _packed(self, screen: Screen) -> tuple[Packed, Packed]:
        if screen not in self._packings:
            queries, rows = self._queries.packed(screen), self._rows.packed(screen)
            if self._check and (queries.wild | rows.wild).item():
                self._check()
            if self._allowed is not None:
                offsets = cp.where(self._allowed, rows.facts.offsets[: len(self._allowed)], np.nan)
                rows = rows._replace(facts=Facts(offsets.astype(rows.facts.offsets.dtype), rows.facts.lengths))
            self._packings[screen] = queries, rows
        return self._packings[screen]

    def _ranked_tile(self, screen: Screen, queries: slice, rows: slice, members: int) -> Tile:
        (packed_queries, packed_rows), columns = self._packed(screen), _aligned(queries)
        stride, count = columns.stop - columns.start, rows.stop - rows.start
        if isinstance(screen, Exact):
            products, score = cp.empty((count, stride)), exact_scorer(*self._queries.pairing(self._rows))
            asked = self._queries.part(queries)
            score(products.size, asked, len(asked.values), stride, self._rows.part(rows), products)
        else:
            products = card.multiply(packed_rows.codes[rows], packed_queries.codes[columns])
        groups, real = -(-count // members), arithmetic_of(screen.level)
        least, second, winners = (cp.empty(groups * stride, dtype) for dtype in (real, real, np.int32))
        facts = facts_of(packed_rows, rows), facts_of(packed_queries, columns)
        tile = Tile(products, stride, count, groups, *facts, screen.slack, least, second, winners)
        group_ranker(screen.level)(groups * stride // lanes_of(screen.level), tile)
        return tile

    def _search_tile(self, screen: Screen, queries: slice, rows: slice, members: int, may_fail: bool) -> bool:
        tile, reducer, room = self._ranked_tile(screen, queries, rows, members), self._reducer, len(self._pairs.rows)
        real, heaps, reaches = arithmetic_of(screen.level), heaps_of(reducer.heaps, queries), cp.empty(tile.stride)
        buckets = plan.buckets(tile.groups, reducer.keep) * (tile.groups >= reducer.proof)
        bounds = cp.empty(buckets * tile.stride, np.int64)
        bucket_bounder(real)(len(bounds), tile, buckets, bounds)

        def sift(places: slice) -> int:
            reach_finder(real)(tile.stride, tile, screen.curve, heaps, bounds, reducer.proof, reaches)
            if not reducer.measured and tile.rows == self._rows.count:
                settler(real)(len(heaps.heads), tile, self._ids, heaps, reaches)
            listed = cp.zeros(1, np.int64)
            sifter(screen.level)(places.stop - places.start, places.start, tile, reaches, self._pairs, listed)
            return listed.item()

        listed = sift(slice(0, len(tile.least)))
        if may_fail and (listed > room or plan.needs_finer(listed, tile.stride, tile.rows, reducer.keep)):
            return False
        if listed <= room:
            self._verify(listed, queries, rows, heaps)
        else:
            for places in _doubling(len(tile.least), tile.stride, room // members):
                self._verify(sift(places), queries, rows, heaps)
        return True

    def _verify(self, listed: int, queries: slice, rows: slice, heaps: Heaps) -> None:
        verify = verifier(*self._queries.pairing(self._rows))
        for part in _doubling(listed, plan.expected_pairs(len(heaps.heads), self._reducer.keep), listed):
            pairs, count = Pairs(self._pairs.queries[part], self._pairs.rows[part]), part.stop - part.start
            finds = Finds(cp.empty(count, np.int64), cp.empty(count, np.int64), cp.empty(count, np.int32))
            verify(count, pairs, self._queries.part(queries), self._rows.part(rows), self._ids[rows], heaps, finds)
            self._reducer.take(queries, heaps, pairs, finds)
