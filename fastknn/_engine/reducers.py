"""Where a search's answers gather: the k nearest rows of each query, or all within its radius."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _plan
from .._kernels.answers import FOUND, TALLIES, group_finds, merge_answers, sort_finds
from .._runtime import memory, threads
from .frames import NO_ROWS
from .piece import NO_IDS

# Runs a kernel with these `Answers`, and tells whether it finished.
type Attempt = Callable[[tuple[Any, ...]], bool]
NO_DISTANCES = np.empty(0)
_SHORT_RUN = 64
_RADIUS_KEEP = 48  # What the planner takes a radius to hold.


class Nearest:
    """`own_ids` names, for each query, a row that is not its neighbour."""

    def __init__(self, distances: np.ndarray, ids: np.ndarray, own_ids: np.ndarray) -> None:
        self.distances, self.ids, self.own_ids = distances, ids, own_ids
        self.counts = np.zeros(len(ids), np.int64)
        self.k = ids.shape[1]
        self.keep = self.proof = self.k + (len(own_ids) > 0)

    def fork(self) -> "Nearest":
        """Return an empty twin for a thread that searches other rows for the same queries."""
        return Nearest(np.empty_like(self.distances), np.empty_like(self.ids), self.own_ids)

    def join(self, fork: Any) -> None:
        merge_answers(self._answers(NO_IDS), fork._answers(NO_IDS), np.empty(self.k, np.int64))

    def _answers(self, tally: np.ndarray) -> tuple[Any, ...]:
        return self.k, NO_DISTANCES, self.own_ids, self.counts, self.distances, self.ids, NO_ROWS, tally

    def attempt(self, queries: Any, run: Attempt, may_fail: bool = False) -> np.ndarray:
        """Return the attempt's tally. If it gives up, these queries' answers are as they were."""
        tally = np.zeros(TALLIES, np.int64)
        arrays = [self.counts, self.distances, self.ids] if may_fail else []
        saved = [array[queries].copy() for array in arrays[: 3 if may_fail and self.counts[queries].any() else 1]]
        if not run(self._answers(tally)):
            for array, before in zip(arrays, saved, strict=False):
                array[queries] = before
        return tally


class Within:
    """With `listing` off, only `counts` is filled."""

    keep, proof, k = _RADIUS_KEEP, 2**62, 0

    def __init__(self, radii: np.ndarray, own_ids: np.ndarray, listing: bool) -> None:
        self.radii, self.own_ids, self.listing = radii, own_ids, listing
        self.counts = np.zeros(len(radii), np.int64)
        self._lists: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._listed, self._room = 0, 2**16 * listing

    def fork(self) -> "Within":
        return Within(self.radii, self.own_ids, self.listing)

    def join(self, fork: Any, first_query: int = 0) -> None:
        self.counts[first_query : first_query + len(fork.counts)] += fork.counts
        for owners, _, _ in fork._lists if first_query else ():
            owners += first_query
        self._lists += fork._lists

    def attempt(self, queries: Any, run: Attempt, may_fail: bool = False) -> np.ndarray:
        before, room = self.counts[queries].copy(), self._room
        while True:
            tally = np.zeros(TALLIES, np.int64)
            keys, ids, owners = np.empty(room), np.empty(room, np.int64), np.empty(room, np.int32)
            finished = run((0, self.radii, self.own_ids, self.counts, keys, ids, owners, tally))
            found = int(tally[FOUND]) * self.listing
            if finished and found <= room:
                break
            self.counts[queries] = before
            if not finished:
                return tally
            self._require_room(found)
            room, self._room = found, 2 * found
        if found:
            self.add(owners[:found].copy(), keys[:found].copy(), ids[:found].copy())
        return tally

    def _require_room(self, found: int) -> None:
        memory.require(40 * (self._listed + found), "the rows within radius", "use count_only or a smaller radius")

    def add(self, owners: np.ndarray, keys: np.ndarray, ids: np.ndarray) -> None:
        """List finds that `counts` has counted."""
        self._require_room(len(ids))
        self._listed += len(ids)
        self._lists.append((owners, keys, ids))

    def sorted_finds(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return all distances, all ids, and the offsets at which each query's start."""
        offsets = np.concatenate([[0], np.cumsum(self.counts)])
        keys, ids, cursors = np.empty(offsets[-1], np.int64), np.empty(offsets[-1], np.int64), offsets.copy()
        while self._lists:
            group_finds(*self._lists.pop(), cursors, keys, ids)

        def sort(queries: slice) -> None:
            spare = np.empty(2 * self.counts[queries].max(), np.int64)
            sort_finds(offsets[queries.start : queries.stop + 1], keys, ids, spare)

        count, helpers = len(self.counts), _plan.threads_for(30 * len(ids))
        threads.run(
            sort, threads.slices(count, _plan.task_size(count, 30 + 30 * len(ids) / (count or 1), helpers)), helpers
        )
        return keys.view(np.float64), ids, offsets


def by_query(finds: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return an object array with each query's run of `finds`."""
    counts = np.diff(offsets)
    runs, sliced = np.empty(len(counts), object), np.ones(len(counts), np.bool_)
    # NumPy hands out the rows of a matrix several times faster than slices.
    for count in np.flatnonzero(np.bincount(counts[counts < _SHORT_RUN]) > _SHORT_RUN):
        (queries,) = np.nonzero(counts == count)
        matrix = finds[offsets[queries, np.newaxis] + np.arange(count)]
        runs[queries], sliced[queries] = np.fromiter(matrix, object, len(queries)), False
    slices = map(slice, offsets[:-1][sliced].tolist(), offsets[1:][sliced].tolist())
    runs[sliced] = np.fromiter(map(finds.__getitem__, slices), object)
    return runs


type Reducer = Nearest | Within
