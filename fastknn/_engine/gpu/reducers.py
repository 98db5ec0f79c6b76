"""Where the answers of a block of queries gather on the GPU."""

from typing import Any

import cupy as cp
import numpy as np

from ..._kernels.gpu.answers import NONE, Finds, Heaps, Pairs, merge_finds, sort_heap
from ..._kernels.ordering import LAST_KEY
from ..._runtime import card
from .. import reducers
from ..piece import NO_IDS
from . import plan


def _heaps(keys: Any, own_ids: np.ndarray) -> Heaps:
    own = card.upload(own_ids) if len(own_ids) else cp.empty(0, np.int64)
    return Heaps(keys.shape[1], keys, cp.full_like(keys, LAST_KEY), cp.full(len(keys), NONE, np.int64), own)


def heaps_of(heaps: Heaps, queries: slice) -> Heaps:
    return Heaps(heaps.k, *(array[queries] for array in heaps[1:]))


class Nearest:
    """The k nearest. Unless `measured`, k is 1 and only its id is wanted, from a single block of rows."""

    def __init__(self, count: int, k: int, own_ids: np.ndarray = NO_IDS, measured: bool = True) -> None:
        self.heaps, self.measured = _heaps(cp.full((count, k), LAST_KEY, np.int64), own_ids), measured
        self.keep = self.proof = k + (len(own_ids) > 0)

    def take(self, queries: slice, heaps: Heaps, pairs: Pairs, finds: Finds) -> None:
        merge_finds(len(heaps.heads), heaps, finds)

    def sorted_answers(self) -> tuple[Any, Any]:
        sort_heap(len(self.heaps.heads), self.heaps)
        return self.heaps.keys.view(np.float64), self.heaps.ids


class Within:
    """Passes what is within each radius on to the host. A radius stands as the worst of a heap that never changes."""

    keep, proof, measured = plan.RADIUS_KEEP, 2**62, True

    def __init__(self, found: reducers.Within, queries: slice) -> None:
        raw = (found.radii[queries, np.newaxis] + 0.0).view(np.int64)
        self.heaps = _heaps(card.upload(raw ^ ((raw >> 63) & LAST_KEY)), found.own_ids[queries])
        self._found, self._first = found, queries.start

    def take(self, queries: slice, heaps: Heaps, pairs: Pairs, finds: Finds) -> None:
        chosen, first = cp.flatnonzero(finds.ids != NONE), self._first + queries.start
        if len(chosen):
            counts = cp.bincount(pairs.queries[chosen]).get()
            self._found.counts[first : first + len(counts)] += counts
            if self._found.listing:
                self._found.add(pairs.queries[chosen].get() + first, finds.keys[chosen].get(), finds.ids[chosen].get())


type Reducer = Nearest | Within
